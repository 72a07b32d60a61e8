//! What the appliers do, as far as files tell.

use crate::support::verdicts::{checked, definition, gist, store, with_live};

#[test]
fn a_null_that_the_schema_allows_counts_as_a_value() {
    let properties = "proxy: {type: string, nullable: true}, \
                      zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}";
    let crd =
        definition("shop.test", properties).replace("properties: {proxy", "required: [proxy], properties: {proxy");
    let sandbox = with_live(&(crd + &store("shop.test", "", "proxy: null, zone: north")));
    let after = store("shop.test", "", "proxy: null, zone: south");
    let objects = checked(&sandbox, "--applier server --live live.yaml --on-change pin", &after, 0);
    assert_eq!(gist(&objects[0]), "immutable spec.zone");
}

#[test]
fn a_unicode_class_decides_for_ascii_text_only() {
    let crd = definition("shop.test", r"host: {type: string, pattern: '^[\p{L}.]+$'}");
    let sandbox = with_live(&(crd + &store("shop.test", "", "host: a.test")));
    for (host, status, verdict) in [("b.test", 0, "accepted"), ("b_test", 1, "invalid"), ("é.test", 0, "unchecked")] {
        let after = store("shop.test", "", &format!("host: {host}"));
        assert_eq!(checked(&sandbox, "--live live.yaml", &after, status)[0]["verdict"], verdict);
    }
}

#[test]
fn a_large_new_object_is_refused_only_if_something_tells_that_the_applier_is_kubectl() {
    let object = |name: &str, more: &str| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, {more}}}\n")
    };
    let big = object("big", &format!("data: {{a: {}}}", "x".repeat(300_000)));
    let sandbox =
        with_live(&object("small, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}", ""));
    assert!(checked(&sandbox, "--live live.yaml", &big, 0)[0]["fields"].to_string().contains("--server-side"));
    checked(&sandbox, "--live live.yaml --applier client", &big, 1);
    checked(&sandbox, "--live live.yaml", &(big + &object("small", "")), 1);
}
