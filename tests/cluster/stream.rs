//! Objects that pass or fail only together. kubectl itself then confirms each verdict.

mod reading;

use serde_json::json;

use crate::support::proxy::{Fault, Proxy};
use crate::support::verdicts::{config_map, named_claim, node_port};
use crate::support::{ControlPlane, eventually};

/// Checks a stream, then applies it, and asserts that both end with this status.
#[track_caller]
fn agrees(namespace: &str, stream: &str, status: i32, says: &str) {
    let plane = ControlPlane::shared();
    plane.sandbox().holdfast().words("check --strict -n").arg(namespace).stdin(stream).exits(status).stdout_has(says);
    plane.kubectl("apply -f - -n").arg(namespace).stdin(stream).exits(status);
}

fn quota(storage: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {{hard: {{requests.storage: {storage}}}}}\n"
    )
}

fn with_quota(name: &str) -> String {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace(name);
    plane.apply(&namespace, &quota("10Gi"));
    eventually("the quota is counted", || plane.get(&namespace, "quota/q")["status"]["used"].is_object());
    namespace
}

fn pod(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {{containers: [{{name: main, image: app}}], {spec}}}\n"
    )
}

#[test]
fn claims_that_each_fit_a_quota_do_not_fit_it_together() {
    let claims = named_claim("a", "none", "6Gi") + &named_claim("b", "none", "6Gi");
    agrees(&with_quota("quota-sum"), &claims, 1, "requests.storage would be 12Gi");
}

#[test]
fn a_quota_that_is_raised_first_lets_a_claim_in() {
    let (namespace, sandbox) = (with_quota("quota-raised"), ControlPlane::shared().sandbox());
    let claim = named_claim("a", "none", "16Gi");
    // The new limit holds only once its controller has seen it, so kubectl's own result is a matter of timing.
    for (stream, status) in
        [(quota("20Gi") + &claim, 0), (quota("12Gi") + &claim, 1), (claim.clone() + &quota("20Gi"), 1)]
    {
        sandbox.holdfast().words("check --strict -n").arg(&namespace).stdin(stream).exits(status);
    }
}

#[test]
fn a_node_port_is_free_only_after_its_service_has_given_it_up() {
    let namespace = ControlPlane::shared().namespace("ports");
    agrees(&namespace, &(node_port("a", 30031) + &node_port("b", 30031)), 1, "is applied first");
    agrees(&namespace, &(node_port("b", 30031) + &node_port("a", 30032)), 1, "already allocated");
    agrees(&namespace, &(node_port("a", 30033) + &node_port("b", 30032)), 0, "No conflict");
}

#[test]
fn a_limit_that_the_stream_lifts_first_stops_nothing() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("limits");
    let range = |max: &str| {
        let limits = json!([{"type": "PersistentVolumeClaim", "max": {"storage": max}}]);
        format!("---\napiVersion: v1\nkind: LimitRange\nmetadata: {{name: sizes}}\nspec: {{limits: {limits}}}\n")
    };
    let level = |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {namespace}, labels: {labels}}}\n")
    };
    plane.apply(&namespace, &(range("1Gi") + &level("restricted")));
    let (claim, pod) = (named_claim("a", "none", "5Gi"), pod("plain", ""));
    let refuses = |object: &str, says: &str| {
        plane.kubectl("create --dry-run=server -f - -n").arg(&namespace).stdin(object).output().stderr.contains(says)
    };
    eventually("admission knows both", || refuses(&claim, "usage per") && refuses(&pod, "violates PodSecurity"));
    for (stream, status) in [
        (range("10Gi") + &claim, 0),
        (range("2Gi") + &claim, 1),
        (level("privileged") + &pod, 0),
        (level("baseline") + &pod, 2),
        (level("restricted") + &pod, 1),
    ] {
        plane.sandbox().holdfast().words("check --strict -n").arg(&namespace).stdin(stream).exits(status);
    }
}

#[test]
fn only_a_field_that_names_an_earlier_object_explains_a_refusal() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("namesake");
    let class = |name: &str| {
        format!("---\napiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {{name: {name}}}\nvalue: 10\n")
    };
    agrees(&namespace, &(config_map("high", "", "a") + &pod("high", "priorityClassName: high")), 1, "no PriorityClass");
    agrees(
        &namespace,
        &(pod("early", "priorityClassName: stream-late") + &class("stream-late")),
        1,
        "no PriorityClass",
    );
    agrees(&namespace, &(class("stream-first") + &pod("second", "priorityClassName: stream-first")), 0, "No conflict");
}

#[test]
fn a_gateways_page_is_no_verdict() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("gateway");
    plane.apply(&namespace, &config_map("settings", "", "a"));
    for (code, body) in [(408, "<html>gateway</html>"), (403, r#"{"error": "blocked"}"#), (404, "<html>gateway</html>")]
    {
        let page = move || Fault::Answer(code, "", body.into());
        let proxy = Proxy::start(plane, move |seen| if seen.method == "PATCH" { page() } else { Fault::None });
        let run = proxy.sandbox.holdfast().words("--probe all --on-change pin -n").arg(&namespace);
        run.stdin(config_map("settings", "", "b")).exits(2).no_stdout().stderr_has("is not the Kubernetes API's");
    }
}
