//! What `write`, `splice` and `to_yaml` produce.

use serde_json::json;

use super::*;

fn written(text: &str, index: usize, value: Value) -> String {
    Stream::read(text).unwrap().write(&BTreeMap::from([(index, value)]))
}

/// Checks that splicing the value of each second text into the first gives that text, under both line endings.
fn assert_splices(table: &[(&str, &str)]) {
    for (before, after) in table {
        for ending in ["\n", "\r\n"] {
            let (before, after) = (before.replace('\n', ending), after.replace('\n', ending));
            assert_eq!(Stream::read(&before).unwrap().splice(&BTreeMap::from([(0, one(&after))])), after);
        }
    }
}

#[test]
fn strings_that_look_like_other_types_are_quoted() {
    let others = "on y N 0644 089 0o7 0X1f 0b-1 1e3 1_000 1_ 0_x1 .5_0 .inf 2001-01-01 2001-01-01T10:00:00Z << ~ null";
    for text in others.split(' ').chain([""]) {
        let yaml = to_yaml(&json!({text: text}));
        assert_eq!(yaml.matches(['"', '\'']).count(), 4, "{yaml}");
        assert_eq!(one(&yaml), json!({text: text}));
    }
}

#[test]
fn a_changed_document_keeps_its_leading_comments_and_line_endings() {
    let text = "\u{feff}a:   1 # x\r\n--- # y\r\n# Source: t.yaml\r\nb:   1\r\n...\r\n---\r\nc:   1";
    assert_eq!(written(text, 1, json!({"b": "on", "d": 2})), text.replace("b:   1", "b: \"on\"\r\nd: 2"));
    assert_eq!(written(text, 1, json!({"b": 1})), text);
    assert_eq!(written("--- {a: 1}\n", 0, json!({"a": 2})), "--- \na: 2\n");
}

#[test]
fn no_written_line_looks_like_a_separator() {
    assert_eq!(to_yaml(&json!({"---a": 1, "---b": {"c": 1}})), "\"---a\": 1\n\"---b\":\n  c: 1\n");
}

#[test]
fn json_stays_json() {
    assert_eq!(written("{\"a\":1}{\"b\": 1}\n", 0, json!({"a": "\u{85}"})), "{\"a\":\"\\u0085\"}{\"b\": 1}\n");
    assert_eq!(written("{\n\t\"a\": 1\n}\n", 0, json!({"a": 2})), "{\n  \"a\": 2\n}\n");
}

#[test]
fn a_list_is_rewritten_around_its_changed_item() {
    let text = "apiVersion: v1\nkind: PodList\nitems: [{a: 1}, {a: 2}]\n";
    let output = written(text, 1, json!({"apiVersion": "v1", "kind": "Pod", "a": 3}));
    assert_eq!(one(&output), one(&text.replace('2', "3")));
}

#[test]
fn only_the_changed_item_of_a_list_is_written_afresh() {
    let yaml = "kind: List\nitems:\n  - a:   1 # c\n  # d\n  - b:   [1]\n  # e\n  - c:   1\n";
    let json = "{\"kind\":\"List\",\"items\":[\n  {\"a\":  1},\n  {\n    \"b\":   [1]\n  }\n]}\n";
    for (text, old, new) in [(yaml, "b:   [1]", "b: 2\n    k: 3"), (json, "\"b\":   [1]", "\"b\": 2,\n    \"k\": 3")] {
        for ending in ["\n", "\r\n"] {
            let output = written(&text.replace('\n', ending), 1, json!({"b": 2, "k": 3}));
            assert_eq!(output, text.replace(old, new).replace('\n', ending));
        }
    }
}

#[test]
fn the_text_around_a_changed_item_is_not_copied() {
    let copied = |pieces: Vec<Cow<str>>| String::from_iter(pieces.into_iter().filter(|p| matches!(p, Cow::Owned(_))));
    let (items, new) = ("items:\n- a: 1\n- b: 1 # c\n- c: 1\n", json!({"b": 2}));
    let list = format!("kind: List\n{items}");
    assert_eq!(copied(Stream::read(&list).unwrap().write_pieces(&BTreeMap::from([(1, new.clone())]))), "- b: 2\n");

    let list = format!("kind: ResourceList\n{items}");
    let changes = [
        ItemChange { place: &FieldPath::of(&["items"]).index(1), read: &json!({"b": 1}), new: &new },
        ItemChange { place: &FieldPath::of(&["results"]), read: &Value::Null, new: &json!([1]) },
    ];
    assert_eq!(copied(Stream::read(&list).unwrap().splice_list(&changes)), "- b: 2 # c\nresults:\n- 1\n");
}

#[test]
fn a_list_with_a_line_that_only_a_carriage_return_ends_is_edited_whole() {
    let change = ItemChange { place: &FieldPath::of(&["results"]), read: &Value::Null, new: &json!([1]) };
    let output = Stream::read("kind: ResourceList\nitems:\n- a: 1\r...").unwrap().splice_list(&[change]).concat();
    assert_eq!(one(&output), json!({"kind": "ResourceList", "items": [{"a": 1}], "results": [1]}));
}

#[test]
fn a_byte_order_mark_between_items_does_not_stop_a_splice() {
    let wanted = json!({"l": [2, null]});
    let stream = Stream::read("l:\n- 1\n\u{feff}# c\n-\n").unwrap();
    assert_eq!(one(&stream.splice(&BTreeMap::from([(0, wanted.clone())]))), wanted);
}

#[test]
fn a_spliced_scalar_keeps_its_comment_and_its_quotes() {
    assert_splices(&[
        ("# top\na:   x  # c\nb: 'é'\nc: \"x\"", "# top\na:   z z  # c\nb: 'it''s'\nc: \"z\""),
        ("a: x\nb: # c\nc: !!str 1\n", "a: \"on\"\nb: 1 # c\nc: 2\n"),
        ("a: | # c\n    x\n\nb: >\n  x\nc: 1\n", "a: |- # c\n    p\n\n    q\n\nb: 1\nc: 1\n"),
        ("a: 1\na: 2 # c\n", "a: 1\na: 3 # c\n"),
        ("a: [x, {b: , c: 1}] # c\n", "a: [\"p, q\", {b: 1 , c: 1}] # c\n"),
    ]);
}

#[test]
fn keys_and_items_are_spliced_in_and_out_of_block_style() {
    assert_splices(&[
        ("a:\n    b: 1 # c\n# d\nd: 1", "a:\n    b: 1 # c\n    e:\n      f: 1\n# d\nd: 1\ng: 2"),
        ("a: 1 # c\nb:\n  c: 1\nb: 2\n# d\nd: 1\n", "a: 1 # c\n# d\nd: 1\n"),
        ("l:\n- a: 1\n  # b\n  b: 2 # c\n", "l:\n- # b\n  b: 2 # c\n"),
        ("l:\n  - a # a\n  - b # b\n  - c # c\n", "l:\n  - z\n  - a # a\n  - c # c\n  - d: 1\n    e: 2\n"),
        ("l:\n- name: a # a\n- name: b # b\n  v: 1\n", "l:\n- name: b # b\n  v: 2\n"),
        ("a: {} # c\nb:\n  c: 1\nd: 1 # d\n", "a: # c\n  k: 1\nb: {}\nd: 1 # d\n"),
        ("a: |+\n  x\n\n", "a: |+\n  x\n\nb: 1\n"),
    ]);
}

#[test]
fn keys_and_items_are_spliced_in_and_out_of_flow_style_and_json() {
    assert_splices(&[
        ("a: { b: 1, c: 2, d: 3 } # c\n", "a: { c: 2, e: [1] } # c\n"),
        ("a: {\"\\'\": 1, b: , c: 1}\n", "a: {\"\\'\": 1, b: , }\n"),
        ("a: [ p, q ]\n", "a: [ o, p, q, r ]\n"),
        ("a: [\n  p, # p\n  q\n]\n", "a: [\n  p, # p\n  \n]\n"),
        (
            "{\n\t\"a\":\"\\ud83d\\ude00\",\n\t\"b\":1,\n\t\"c\":1\n}\n",
            "{\n\t\"a\":\"\\ud83d\\ude00\",\n\t\"b\":2,\n\t\"d\":[1]\n}\n",
        ),
    ]);
}

#[test]
fn a_splice_under_an_anchor_reaches_only_the_aliases_that_should_change() {
    assert_splices(&[
        ("a: &x {k: 1} # a\nb: *x # b\n", "a: &x {k: 2} # a\nb: *x # b\n"),
        ("a: &x 1 # a\nb: *x # b\n", "a: &x 2 # a\nb: 1 # b\n"),
        ("a: &x {k: 1} # a\nb: *x # b\n", "a: &x {k: 1} # a\nb: # b\n  k: 2\n"),
        ("a: &x {k: 1} # a\nb: {<<: *x} # b\n", "a: 0 # a\nb: {k: 1} # b\n"),
        ("a: &x 1\nb: *x # b\n", "b: 1 # b\n"),
        ("a: &x {k: 1} # a\nb:\n  <<: *x # b\n", "a: &x {k: 1} # a\nb:\n  <<: *x # b\n  k: 2\n"),
        ("a: &x {k: 1} # a\nb:\n  <<: *x\n  m: 1\n", "a: &x {k: 1} # a\nb:\n  m: 1\n"),
    ]);
}
