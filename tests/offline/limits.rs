//! Input past a limit is refused, with the limit's name, by a process whose memory is capped.

use crate::support::verdicts::definition;
use crate::support::{Output, tools};

fn capped(live: &str, input: &str) -> Output {
    let sandbox = crate::support::verdicts::with_live(live);
    let script = "ulimit -v 1000000; ulimit -t 60; exec \"$0\" --live live.yaml --strict";
    sandbox.run("sh").args(["-c", script]).arg(tools::holdfast()).stdin(input).exits(2)
}

const HEAD: &str = "apiVersion: shop.test/v1\nkind: Store\nmetadata: {name: first, namespace: shop}\n";

#[test]
fn deep_nesting_is_refused_in_yaml_and_in_json() {
    let limit = holdfast::manifest::MAX_DEPTH.to_string();
    capped("", &format!("{HEAD}spec: {}", "[".repeat(1_000_000))).no_stdout().stderr_has(&limit);
    capped("", &format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000))).no_stdout().stderr_has(&limit);
}

#[test]
fn an_object_of_millions_of_values_is_refused() {
    let limit = holdfast::manifest::MAX_OBJECT_NODES.to_string();
    capped("", &format!("{HEAD}spec:\n{}", "- {a: 0}\n".repeat(4_000_000))).no_stdout().stderr_has(&limit);
}

#[test]
fn more_small_objects_than_fit_in_memory_are_refused() {
    let object = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}"#;
    capped("", &format!("---\n{object}\n").repeat(200_000)).no_stdout().stderr_has("limit of 50000 objects");
    let list = format!("kind: ResourceList\nitems:\n{}", "- {kind: ConfigMap}\n".repeat(50_001));
    capped("", &list).no_stdout().stderr_has("limit of 50000 objects").stderr_has("line 50003");
    let wide = format!("---\n{{\"spec\":[{}0]}}\n", "0,".repeat(900_000));
    capped("", &wide.repeat(8)).no_stdout().stderr_has("limit of 2000000 keys and values");
}

#[test]
fn aliases_that_multiply_are_refused() {
    for seed in ["x".to_owned(), "x".repeat(100_000)] {
        let levels = (1..30).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9)));
        capped("", &format!("{HEAD}l0: &l0 [{seed}]\n{}", levels.collect::<String>())).no_stdout().stderr_has("alias");
    }
}

#[test]
fn documents_that_are_read_side_by_side_share_one_limit() {
    // Each copies 32 KiB, so the limit is reached with the last alias of document 2048.
    let document = format!("a: &a {}\nb: [{}]\n---\n", "x".repeat(1024), "*a, ".repeat(31));
    assert_eq!(holdfast::manifest::parse(&document.repeat(2048)).unwrap().len(), 2048);
    let error = holdfast::manifest::parse(&(document.repeat(2100) + "[")).unwrap_err();
    assert_eq!(error.line, 2048 * 3 + 1, "{error}");
}

#[test]
fn a_rule_that_takes_too_much_work_leaves_the_object_unchecked() {
    let rule = "self.all(a, self.all(b, self.all(c, oldSelf.all(d, a + b + c + d >= 0))))";
    let property =
        format!("sizes: {{type: array, items: {{type: integer}}, x-kubernetes-validations: [{{rule: '{rule}'}}]}}");
    let store = |count: usize| format!("---\n{HEAD}spec: {{sizes: {:?}}}\n", Vec::from_iter(0..count));
    let live = definition("shop.test", &property) + &store(999);
    capped(&live, &store(1000)).no_stdout().stderr_has("could not be checked").stderr_has("steps");
}
