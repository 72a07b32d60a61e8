//! Custom resources: their CRD's rules, the CRD's own changes, and fields that a policy declares.

use super::{checked, gist};
use crate::support::{ControlPlane, Sandbox, eventually};

const FIXED: &str = "x-kubernetes-validations: [{rule: self == oldSelf}]";

/// A CRD for the kind Store, with these properties of its spec.
pub(crate) fn definition(group: &str, properties: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: stores.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Store, plural: stores}}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{{properties}}}}}}}}}}}
"
    )
}

fn store(group: &str, metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: {group}/v1\nkind: Store\nmetadata: {{name: first, {metadata}}}\nspec: {{{spec}}}\n")
}

/// Installs the CRD and one Store in a namespace of the group's name, and gives the flag for it.
fn install(group: &str, properties: &str, metadata: &str, spec: &str) -> String {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace(&group.replace('.', "-"));
    plane.apply("default", &definition(group, properties));
    let apply = || plane.kubectl("apply -f - -n").arg(&namespace).stdin(store(group, metadata, spec)).output();
    eventually("the kind is served", || apply().code == 0);
    format!("-n {namespace}")
}

#[test]
fn a_crd_that_the_run_applies_first_is_the_one_that_counts() {
    let (group, sandbox) = ("first.test", ControlPlane::shared().sandbox());
    let (open, fixed) =
        ("region: {type: string}", format!("region: {{type: string, {FIXED}}}, size: {{type: string}}"));
    let flags = install(group, &fixed, "", "region: north");
    let moved = store(group, "", "region: south");
    assert_eq!(gist(&checked(&sandbox, &flags, &moved, 1)[0]), "immutable spec.region");
    assert_eq!(gist(&checked(&sandbox, &flags, &(definition(group, open) + &moved), 0)[1]), "accepted");
    assert_eq!(
        gist(&checked(&sandbox, &flags, &format!("{moved}---\n{}", definition(group, open)), 1)[0]),
        "immutable spec.region"
    );

    ControlPlane::shared().apply("default", &definition(group, open));
    assert_eq!(gist(&checked(&sandbox, &format!("{flags} --probe none"), &moved, 0)[0]), "accepted");
    assert_eq!(gist(&checked(&sandbox, &flags, &(definition(group, &fixed) + &moved), 1)[1]), "immutable spec.region");
}

#[test]
fn a_crd_that_gains_a_defaulted_immutable_field_breaks_nothing() {
    let (group, sandbox) = ("gains.test", ControlPlane::shared().sandbox());
    let flags = install(group, "size: {type: string}", "", "size: small");
    let grown =
        definition(group, &format!("size: {{type: string}}, currency: {{type: string, default: EUR, {FIXED}}}"));
    let check =
        |spec: &str, status| gist(&checked(&sandbox, &flags, &(grown.clone() + &store(group, "", spec)), status)[1]);
    assert_eq!(check("size: large", 0), "accepted");
    assert_eq!(check("size: large, currency: EUR", 0), "accepted");
    assert_eq!(check("size: large, currency: USD", 1), "immutable spec.currency");
}

#[test]
fn a_terminating_crd_blocks_new_objects_and_names_what_holds_it() {
    let (group, plane) = ("going.test", ControlPlane::shared());
    let flags = install(group, "size: {type: string}", "finalizers: [shop.test/audit]", "");
    plane.kubectl("delete --wait=false crd stores.going.test").ok();
    plane.kubectl("wait --for=condition=Terminating --timeout=2m crd/stores.going.test").ok();
    let second = store(group, "", "").replace("first", "second");
    eventually("creates are refused", || {
        plane.kubectl(&format!("create --dry-run=server -f - {flags}")).stdin(&second).output().code != 0
    });
    for probe in ["none", "all"] {
        let object = checked(&plane.sandbox(), &format!("{flags} --probe {probe}"), &second, 1).remove(0);
        assert_eq!(gist(&object), "blocked");
        assert!(
            object["fields"][0]["reason"]
                .as_str()
                .unwrap()
                .contains("Store going-test/first (held by shop.test/audit)"),
            "{object}"
        );
    }
}

#[test]
fn a_crd_that_may_not_be_read_leaves_the_verdict_to_the_dry_run() {
    let (group, plane) = ("hidden.test", ControlPlane::shared());
    let flags =
        install(group, &format!("region: {{type: string, {FIXED}}}, size: {{type: string}}"), "", "region: north");
    let user = plane.user();
    user.allow(Some("hidden-test"), "get,create,patch", "stores.hidden.test");
    let moved = store(group, "", "region: south, size: large");
    assert_eq!(gist(&checked(&user.sandbox, &format!("{flags} --probe none"), &moved, 0)[0]), "unchecked");
    assert_eq!(
        gist(&checked(&user.sandbox, &format!("{flags} --probe suspects"), &moved, 1)[0]),
        "immutable spec.region"
    );
    let pinned = user.sandbox.holdfast().words(&format!("{flags} --on-change pin")).stdin(&moved).ok();
    pinned.stdout_has("region: north").stdout_has("size: large");
    plane.apply("hidden-test", &pinned.stdout);
}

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
