//! Releases after the newest server that the tests start, and fields that holdfast does not know.

use crate::support::Sandbox;
use crate::support::verdicts::{checked, definition, gist, job, store};

/// The verdict and its fields, between two renders.
fn judged(before: &str, after: &str, version: &str, status: i32) -> String {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    gist(checked(&sandbox, &format!("--previous before.yaml --strict {version}"), after, status).last().unwrap())
}

fn with_pod_field(field: &str) -> String {
    job("image: shop").replace("restartPolicy: Never", &format!("restartPolicy: Never\n      {field}"))
}

#[test]
fn a_change_in_an_unknown_field_of_a_frozen_subtree_is_never_accepted() {
    let [one, two, none] = ["orbit: {height: 1}", "orbit: {height: 2}", ""].map(with_pod_field);
    for version in ["", "--kube-version 1.40", "--live before.yaml --kube-version 1.34"] {
        for after in [&two, &none] {
            assert!(judged(&one, after, version, 2).starts_with("unchecked spec.template.spec.orbit"), "{version}");
        }
    }
    assert!(judged(&none, &one, "--kube-version 1.40", 2).starts_with("unchecked spec.template.spec.orbit"));
    assert_eq!(judged(&one, &one, "--kube-version 1.40", 0), "accepted");
}

#[test]
fn a_field_whose_gate_is_on_is_as_fixed_as_the_rest() {
    let [before, after] = ["", "hostnameOverride: till"].map(with_pod_field);
    assert_eq!(judged(&before, &after, "--kube-version 1.34", 0), "accepted");
    for version in ["--kube-version 1.35", "--kube-version 1.37", ""] {
        assert_eq!(judged(&before, &after, version, 1), "immutable spec.template.spec.hostnameOverride");
    }
}

#[test]
fn a_suspended_jobs_resources_may_change_from_1_36() {
    let [small, large] = ["1", "2"].map(|cpu| job(&format!("image: shop, resources: {{requests: {{cpu: {cpu}}}}}")));
    let refused = "immutable spec.template.spec.containers[0].resources.requests.cpu";
    assert_eq!(judged(&small, &large, "--kube-version 1.35", 1), refused);
    assert_eq!(judged(&small, &large, "--kube-version 1.36", 0), "accepted");
    let [small, large] = [small, large].map(|job| job.replace("suspend: true", "suspend: false"));
    assert_eq!(judged(&small, &large, "--kube-version 1.37", 1), refused);
}

#[test]
fn a_release_newer_than_the_rules_gets_one_note() {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", "{apiVersion: v1, kind: List, items: []}");
    let notes = |version: &str| {
        let run = sandbox.holdfast().words("check -o json --live live.yaml --kube-version").arg(version);
        run.stdin(job("image: shop")).ok().json()["notes"].take()
    };
    assert_eq!(notes("1.37"), serde_json::json!([]));
    let note = "The rules describe Kubernetes up to 1.37; this is 1.38, and no dry run confirms them.";
    assert_eq!(notes("1.38"), serde_json::json!([note]));
}

#[test]
fn a_rule_may_ask_whether_a_list_includes_a_value() {
    let zones = "zones: {type: array, items: {type: string}, x-kubernetes-validations: \
                 [{rule: 'oldSelf.all(zone, self.includes(zone))'}]}";
    let stream =
        |zones_now: &str| definition("shop.test", zones) + &store("shop.test", "", &format!("zones: [{zones_now}]"));
    assert_eq!(judged(&stream("a"), &stream("b, a"), "", 0), "accepted");
    assert_eq!(judged(&stream("a"), &stream("b"), "", 1), "immutable spec.zones");
}
