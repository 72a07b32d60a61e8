//! Custom resources: rules that cannot be evaluated, and fields that a policy declares.

use crate::support::Sandbox;
use crate::support::verdicts::{checked, definition, gist, store};

fn offline(properties: &str, live: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", definition("shop.test", properties) + &store("shop.test", "namespace: shop", live));
    sandbox
}

#[test]
fn a_rule_that_cannot_be_evaluated_is_unchecked() {
    let sandbox =
        offline("size: {type: string, x-kubernetes-validations: [{rule: 'self.novel(oldSelf)'}]}", "size: small");
    let larger = store("shop.test", "", "size: large");
    assert_eq!(gist(&checked(&sandbox, "--live live.yaml", &larger, 0)[0]), "unchecked spec.size");
    sandbox.holdfast().words("--live live.yaml --strict").stdin(&larger).exits(2).no_stdout();
}

#[test]
fn a_policy_declares_fields_that_only_a_webhook_guards() {
    let sandbox = offline(
        "disks: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
        "disks: [{class: slow, size: 1}]",
    );
    let policy = "apiVersion: holdfast/v1\nkind: Policy\nspec:\n  immutable: [{kind: Store.shop.test, fields: ['spec.disks[*].class']}]\n";
    sandbox.write("policy.yaml", policy);
    let check = |spec: &str, status| {
        gist(&checked(&sandbox, "--live live.yaml --policy policy.yaml", &store("shop.test", "", spec), status)[0])
    };
    assert_eq!(check("disks: [{class: slow, size: 2}]", 0), "accepted");
    assert_eq!(check("disks: [{class: fast, size: 2}]", 1), "immutable spec.disks[0].class");
    assert_eq!(check("disks: [{class: slow, size: 1}, {class: fast}]", 0), "accepted");
}
