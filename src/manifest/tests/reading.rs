//! Scalars, input forms, Lists and errors. The expected scalars are what kubectl 1.34 reads.

use serde_json::json;

use super::*;

#[test]
fn scalars_have_the_types_that_kubectl_gives_them() {
    let table = [
        ("y, Yes, ON, true, n, No, OFF, False", json!([true, true, true, true, false, false, false, false])),
        ("~, null, Null, NULL, !!null ''", json!([null, null, null, null, null])),
        ("0644, 0o644, 0x1F, 0X1f, 0b101, -0b11, 0b-1, 089, 0_8", json!([420, 420, 31, 31, 5, -3, -1, 89, 8])),
        ("1_000, 1_, +1, -0, -0.0, 1e3, 1.0, 1., +.5e1", json!([1000, 1, 1, 0, 0, 1000, 1, 1, 5])),
        (".5, .5_0, -.5, 1.5e-7, 1e21, 18446744073709551615", json!([0.5, 0.5, -0.5, 1.5e-7, 1e21, u64::MAX])),
        ("'1', \"on\", ! 1, !foo 1, !!str 1, !!binary aGk=", json!(["1", "on", "1", "1", "1", "hi"])),
        ("!!int '1', !!float 1, !!bool 'yes', !<tag:yaml.org,2002:str> 1", json!([1, 1, true, "1"])),
        ("'a !x, b', a !x, \"!,\"", json!(["a !x, b", "a !x", "!,"])),
    ];
    for (written, expected) in table {
        assert_eq!(one(&format!("[{written}]")), expected, "{written}");
    }
    for text in "yEs nULL 1:30 2001-01-01 1234e567 _1 ._5 .e1 0x 0x-1 0o8 0x1p2 +inf -nan 1Gi = << 1.2.3".split(' ') {
        assert_eq!(one(&format!("v: {text}")), json!({"v": text}));
    }
}

#[test]
fn an_apostrophe_may_be_escaped_inside_double_quotes_only() {
    assert_eq!(one(r#"["a\'b", "\\'", "\\\'", 'c\', d\'e]"#), json!(["a'b", r"\'", r"\'", r"c\", r"d\'e"]));
    assert_eq!(parse("a: \"\\'\"\nb: c: d").unwrap_err().line, 2);
    assert_eq!(parse("# no document\r\u{feff}# \\'"), Ok(vec![]));
}

#[test]
fn keys_are_typed_and_then_printed() {
    let read = one("{on: a, 010: a, 1.0: a, 0.1234567891: a, 1e6: a, 1e-5: a, -.inf: a, .nan: a, '<<': a}");
    let keys: Vec<_> = read.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["true", "8", "1", "0.12345679", "1e+06", "1e-05", "-.inf", ".nan", "<<"]);
}

#[test]
fn every_form_of_input_gives_the_values_of_a_clean_file() {
    let expected = vec![json!({"a": "é/😀\n"}), json!({"b": [1]})];
    for text in [
        "a: |\n  é/😀\n---\nb:\n- 1\n",
        "a: |\r\n  é/😀\r\n---\r\nb:\r\n- 1",
        "\u{feff}a: |\n  é/😀\n---\n\u{feff}b: [1]\n",
        "\u{feff}---\na: |\n  é/😀\n\u{feff}---\nb: [1]\n",
        "a: |\n  é/😀\n\u{feff}# licence\n\n%YAML 1.1\n---\nb: [1]\n\u{feff}",
        "%YAML 1.2\n--- # one\na: \"é/😀\\n\" # c\n...\n%YAML 1.1\n---#two\nb: [1]\n...\n",
        "---\n---\n# only\n---\nnull\n---\n  a: |\n    é/😀\n--- \t\n~\n--- {b: [1]}\n---",
        "a: old\na: |\n  é/😀\n---\n!!merge <<: {b: [1.0]}",
        "{\n\t\"a\": \"\\u00e9\\/\\ud83d\\ude00\\n\"\n}\n{\n\t\"b\": [1.0]\n}\n",
        "\u{feff}{\"a\":\"é/😀\\n\"}\u{feff}{\"b\":0,\"b\":[1]}null",
        "# c\n{\"a\": \"é/\\ud83d\\ude00\\n\"} # c\n---\n{\"b\": [1,], }",
    ] {
        assert_eq!(parse(text).as_ref(), Ok(&expected), "{text:?}");
        assert_eq!(Stream::read(text).unwrap().write(&BTreeMap::new()), text);
    }
    assert_eq!(one("a: |\n  no final newline"), json!({"a": "no final newline\n"}));
    assert_eq!(one("\u{ff21}: 1"), json!({"\u{ff21}": 1}));
    assert_eq!(parse(""), Ok(vec![]));
}

#[test]
fn a_document_reads_the_same_wherever_the_parser_refills_its_buffer() {
    let tail = "b: \"é\\u00e9\\\r\n  😀\"\r\nc: !!str &x 'it''s'\r\nd: >-\r\n  x\r\n\r\n  y\r\ne: [a:b, *x, -1]\r\n";
    for padding in events::CHUNK_BYTES - tail.len() - 8..events::CHUNK_BYTES {
        assert_eq!(one(&format!("a: 1 #{}\n{tail}", "x".repeat(padding))), one(&format!("a: 1\n{tail}")));
    }
}

#[test]
fn a_merge_overrides_earlier_keys_and_its_first_mapping_wins() {
    let read = one("a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {p: 0, <<: [*a, *b], q: 3}");
    assert_eq!(read["c"], json!({"p": 1, "q": 3, "r": 2}));
    assert_eq!(one("a: &x [&x 1]\nb: *x")["b"], json!(1));
}

#[test]
fn lists_are_unwrapped_and_typed_lists_type_their_items() {
    let text = "# Source: c/t.yaml\nkind: List\nitems:\n- kind: A\n- null\n- apiVersion: v1\n  kind: PodList\n  \
        items: [{x: 1}]\n---\nkind: List\nitems:\n---\nkind: ResourceList\nitems: [{}]\n---\nkind: AllowList\n";
    let found = Stream::read(text).unwrap().into_manifests();
    let summary: Vec<_> =
        found.iter().map(|m| (m.value["kind"].as_str().unwrap(), m.line, m.source.is_some())).collect();
    assert_eq!(summary, [("A", 4, true), ("Pod", 6, true), ("ResourceList", 13, false), ("AllowList", 16, false)]);
    assert_eq!(found[1].value, json!({"apiVersion": "v1", "kind": "Pod", "x": 1}));
}

#[test]
fn the_source_comes_from_either_helm() {
    let text = "---\n# Source: empty.yaml\n---\n# Source: c/a.yaml\r\n# note\na: 1\n---\n\
        metadata: {annotations: {postrenderer.helm.sh/postrender-filename: c/b.yaml}}\n---\nc: 1\n";
    let sources: Vec<_> = Stream::read(text).unwrap().into_manifests().into_iter().map(|m| m.source).collect();
    assert_eq!(sources, [Some("c/a.yaml".to_owned()), Some("c/b.yaml".to_owned()), None]);
}

#[test]
fn a_path_has_the_line_of_its_deepest_written_part() {
    let text = "a: 1\n---\n# c\nb: 1\nspec:\n  l:\n  - p\n  - k: 1\n    on: 2\n---\n{\"kind\": \"List\",\n\
        \t\"items\": [\n{},\n{\"e\": \"\\ud83d\\ude00\",\n\"f\": 1}]}";
    let stream = Stream::read(text).unwrap();
    for (index, path, line) in [(1, "spec.l[1].true", 9), (1, "spec.l[7]", 6), (1, "no", 4), (3, "f", 15), (3, "g", 14)]
    {
        assert_eq!(stream.line_of(index, &path.parse().unwrap()), line, "{path}");
    }
    assert_eq!(stream.manifests()[3].line, 14);
}

#[test]
fn an_error_names_its_line_and_never_quotes_the_input() {
    for (text, line, cause) in [
        ("a: 1\n---\nb: hunter2: c", 3, "mapping values are not allowed"),
        ("a: 1\nb: \"hunter2\nc: 1\n", 3, "quoted scalar that starts on line 2"),
        ("a: 1\nb: *hunter2", 2, "no anchor"),
        ("a: &hunter2 1\n---\nb: *hunter2", 3, "no anchor"),
        ("a: &hunter2 [*hunter2]", 1, "inside the value"),
        ("a: !!int hunter2", 1, "its tag"),
        ("a: !!binary hunter2", 1, "base64"),
        ("a: 1\nb: [!hunter2, c]", 2, "before a comma"),
        ("a: {b: !<hunter2,x>, c: 1}", 1, "before a comma"),
        ("a: 1\nb: hunter2\u{1b}", 2, "control characters"),
        ("a: .inf", 1, "infinity"),
        ("~: hunter2", 1, "key is null"),
        ("a: {{ hunter2 }}", 1, "unrendered"),
        ("<<: hunter2", 1, "merge key"),
        ("a: 1\r---\rb: hunter2", 1, "line feed"),
        ("a: 1\n---\nhunter2", 3, "found a string"),
        ("kind: List\nitems:\n- [hunter2]", 3, "found a list"),
        ("{\"a\": 1}\n{\"b\":\n hunter2}", 3, "invalid JSON"),
    ] {
        let message = Stream::read(text).err().unwrap_or_else(|| panic!("{text:?}")).to_string();
        assert!(message.starts_with(&format!("line {line}: ")) && message.contains(cause), "{text:?}: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn what_kubectl_cannot_read_is_named_by_its_line_and_never_quoted() {
    for (text, line, cause) in [
        ("a: 1\n---\nb: [-s,\n  hunter2?full=1]", 4, "bare `?`"),
        ("a: {b: hunter2?}", 1, "bare `?`"),
        ("a: \"hunter2\n  \\/\"", 2, r"escape `\/`"),
        ("a: 1\n---\n{\"b\": \"hunter2\\/\"}", 3, r"escape `\/`"),
        ("---\n{\"b\": \"hunter2\\ud83d\\ude00\"}", 2, "JSON's escapes"),
        ("---\n{\"b\": \"hunter2\u{85}\"}", 2, "folds"),
        ("a: 1\n--- {b: hunter2}", 2, "separator"),
        ("a: 1\n---hunter2: 1", 2, "separator"),
        ("a: 1\n...\nb: hunter2", 3, "would drop"),
        ("%YAML 1.1\n---\na: hunter2", 1, "directives"),
        ("# c\n\u{feff}a: hunter2", 2, "byte order mark"),
        ("{\"a\": 1}\n{\"a\": 2}\n---\nb: hunter2", 3, "two JSON values"),
        ("a:\n\u{feff}- hunter2", 2, "byte order mark"),
        ("a: [!b\n\u{feff}hunter2]", 2, "byte order mark"),
        ("l: &l [{a: hunter2}]\n<<: *l", 2, "alias of a list"),
        ("18446744073709551615: hunter2", 1, "so large"),
        ("a: !!timestamp hunter2", 1, "!!timestamp"),
    ] {
        let found = Stream::read(text).unwrap().unreadable();
        let [message] = &Vec::from_iter(found.iter().map(ToString::to_string))[..] else {
            panic!("{text:?}: {found:?}")
        };
        assert!(message.starts_with(&format!("line {line}: ")) && message.contains(cause), "{text:?}: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
    for text in
        ["a: b?c\nd: ['e?', \"\\\\/\", ? f]\ng: h\\/", "{\"a\": \"\\/\"}\n{\"b\": 1}", "{\"a\": \"\\/\"}\n---\nb: 1"]
    {
        assert_eq!(Stream::read(text).unwrap().unreadable(), [], "{text:?}");
    }
}

#[test]
fn a_document_that_is_written_afresh_is_readable() {
    let stream = Stream::read("a: [b?]\n---\nc: [d?]\n---\nkind: List\nitems:\n- e: [f?]\n- g: 1\n").unwrap();
    let lines = |changed: &[usize]| {
        let changed = BTreeMap::from_iter(changed.iter().map(|index| (*index, json!({"h": ["i?"]}))));
        Vec::from_iter(stream.unreadable_after(&changed).iter().map(|found| found.line))
    };
    assert_eq!(lines(&[]), [1, 3, 7]);
    assert_eq!(lines(&[0, 3]), [3, 7]);
    assert_eq!(lines(&[0, 1, 2]), [0; 0]);
}
