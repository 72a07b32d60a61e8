//! Input that would cost too much is refused, and large honest input is not.

use serde_json::json;

use super::*;
use crate::manifest::error::ErrorKind;
use crate::manifest::limits::ReadBudget;

fn refusal(text: &str) -> String {
    parse(text).map(|_| ()).unwrap_err().to_string()
}

#[test]
fn nesting_is_read_and_written_up_to_its_limit() {
    let forms = [
        |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("{}1{}", "{a: ".repeat(depth), "}".repeat(depth)),
        |depth| format!("{}1", "- ".repeat(depth)),
    ];
    for nested in forms {
        let deepest = one(&nested(MAX_DEPTH));
        assert_eq!(one(&to_yaml(&deepest)), deepest);
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(refusal(&nested(depth)).contains("limit of 120 levels"));
        }
    }
}

#[test]
fn aliases_cannot_nest_past_the_limit() {
    let (open, close) = ("[".repeat(100), "]".repeat(100));
    assert!(refusal(&format!("a: &a {open}{close}\nb: {open}*a{close}")).contains("line 2: values are nested"));
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs: String = (1..30).map(level).collect();
    assert!(refusal(&format!("k0: &a0 x\n{laughs}")).contains("limit of 500000 keys and values"));
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1_000));
    assert!(refusal(&wide).contains("limit of 64 MiB"));
}

#[test]
fn oversized_input_is_refused_unread() {
    assert_eq!(refusal(&"\0".repeat(MAX_INPUT_BYTES + 1)), "line 1: the input is larger than the limit of 128 MiB");
}

#[test]
fn both_readers_stop_at_the_node_limit() {
    let mut nearly_spent = ReadBudget::default();
    nearly_spent.nodes = crate::manifest::limits::MAX_NODES - 4;
    for (text, expected) in [(r#"{"a": [1]}"#, None), (r#"{"a": [1, 2]}"#, Some(ErrorKind::TooManyNodes))] {
        assert_eq!(yaml::read(text, 1, &mut { nearly_spent }).err().map(|error| error.kind), expected);
        assert_eq!(json::read(text, 1, &mut { nearly_spent }).err().map(|error| error.kind), expected);
    }
}

#[test]
fn the_limit_on_one_object_holds_for_each_item_of_a_list() {
    let half = format!("[{}0]", "0,".repeat(crate::manifest::MAX_OBJECT_NODES / 2));
    for (key, expected) in [("items", None), ("spec", Some(ErrorKind::TooManyObjectNodes))] {
        let text = format!(r#"{{"{key}": [{half}, {half}]}}"#);
        assert_eq!(yaml::read(&text, 1, &mut ReadBudget::default()).err().map(|error| error.kind), expected);
        assert_eq!(json::read(&text, 1, &mut ReadBudget::default()).err().map(|error| error.kind), expected);
    }
}

#[test]
fn every_item_of_a_large_list_can_be_spliced_and_located() {
    let list = |size: usize| -> String {
        let item = |n: usize| format!("- metadata: {{name: n{n}}}\n  size: {size} # kept\n");
        format!("kind: List\nitems:\n{}", (0..5_000).map(item).collect::<String>())
    };
    let text = list(1);
    let stream = Stream::read(&text).unwrap();
    let changed = (0..5_000).map(|n| (n, json!({"metadata": {"name": format!("n{n}")}, "size": 2}))).collect();
    assert!(stream.splice(&changed) == list(2));
    assert!((0..5_000).all(|n| stream.line_of(n, &FieldPath::of(&["size"])) == 4 + 2 * n));
}

#[test]
fn long_manifests_may_hold_fewer_nodes() {
    let fits = |bytes: usize, nodes: usize| {
        let mut budget = ReadBudget::to_judge(bytes);
        (0..nodes / 1000).all(|_| {
            budget.start_object();
            budget.add_nodes(1000).is_ok()
        })
    };
    assert!(fits(0, 2_000_000) && !fits(128, 2_000_000));
    assert!(fits(128_000_000, 1_000_000) && !fits(128_000_000, 1_001_000));
}
