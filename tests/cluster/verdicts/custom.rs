//! Custom resources: their CRD's rules, and the CRD's own changes.

use crate::support::verdicts::{checked, definition, gist, store};
use crate::support::{ControlPlane, eventually};

const FIXED: &str = "x-kubernetes-validations: [{rule: self == oldSelf}]";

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
