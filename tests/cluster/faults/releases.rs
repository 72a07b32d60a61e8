//! Finding the Helm record that an upgrade starts from.

use serde_json::json;

use super::{check, verdicts};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{ControlPlane, Helm, Output, Sandbox};

fn map(fields: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, {fields}}}\n")
}

const MUTABLE: &str = "data: {a: x}";
const FROZEN: &str = "immutable: true, data: {a: x, b: x}";
/// Refused only where the last manifest had `b`, so that Helm removes it.
const DROPPED: &str = "immutable: true, data: {a: x}";

fn upgrade(namespace: &str, driver: &str, fields: &str) -> Output {
    let sandbox = ControlPlane::shared().sandbox();
    sandbox.chart("chart", &map(fields));
    sandbox.helm(Helm::V3).words("upgrade --install shop chart -n").arg(namespace).env("HELM_DRIVER", driver).output()
}

/// A release with a revision for each of `revisions`.
fn release(driver: &str, revisions: &[&str]) -> String {
    let namespace = ControlPlane::shared().namespace("faults");
    for fields in revisions {
        let output = upgrade(&namespace, driver, fields);
        assert_eq!(output.code, 0, "{output}");
    }
    namespace
}

fn judge_drop(sandbox: &Sandbox, namespace: &str, driver: &str) -> Output {
    let run = check(sandbox, namespace, &map(DROPPED)).words("--applier helm3 --release shop --probe none");
    run.env("HELM_DRIVER", driver).output()
}

#[test]
fn only_the_deployed_and_the_newest_record_are_downloaded() {
    let namespace = release("", &[MUTABLE, MUTABLE, FROZEN]);
    for _ in 0..2 {
        assert_eq!(upgrade(&namespace, "", DROPPED).code, 1);
    }
    let proxy = Proxy::start(ControlPlane::shared(), |_| Fault::None);
    assert_eq!(verdicts(&judge_drop(&proxy.sandbox, &namespace, "")), ["immutable"]);
    let fetched: Vec<u32> = (1..=6).filter(|n| proxy.count(&format!("sh.helm.release.v1.shop.v{n}")) > 0).collect();
    assert_eq!(fetched, [3, 5, 6]);
}

#[test]
fn a_stale_list_of_records_is_found_out() {
    let (plane, namespace) = (ControlPlane::shared(), release("", &[MUTABLE]));
    let (_, old) = plane.request("GET", &format!("/api/v1/namespaces/{namespace}/secrets"), "", "");
    assert_eq!(upgrade(&namespace, "", FROZEN).code, 0);
    for stale in [old, json!({"metadata": {}, "items": []})] {
        let proxy = Proxy::start(plane, move |seen| match seen.target.contains("resourceVersion=0") {
            true => Fault::Answer(200, "", stale.to_string()),
            false => Fault::None,
        });
        assert_eq!(verdicts(&judge_drop(&proxy.sandbox, &namespace, "")), ["immutable"]);
        assert_eq!(proxy.count("owner%3Dhelm"), 2);
    }
}

#[test]
fn records_in_config_maps_are_read() {
    let namespace = release("configmap", &[FROZEN]);
    let proxy = Proxy::start(ControlPlane::shared(), |_| Fault::None);
    assert_eq!(verdicts(&judge_drop(&proxy.sandbox, &namespace, "configmap")), ["immutable"]);
    assert!(proxy.count("/configmaps/sh.helm.release.v1.shop.v1") > 0);
    assert_eq!(proxy.count("/secrets"), proxy.count("owner%3Dholdfast"));
}

#[test]
fn a_record_that_cannot_be_read_clears_nothing() {
    let (plane, namespace) = (ControlPlane::shared(), release("", &[FROZEN]));
    let user = plane.user();
    user.allow(Some(&namespace), "get", "configmaps");
    let forbidden = judge_drop(&user.sandbox, &namespace, "");
    let elsewhere = judge_drop(&plane.sandbox(), &namespace, "sql");
    let path = format!("/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.shop.v1");
    assert_eq!(
        plane.request("PATCH", &path, "application/merge-patch+json", r#"{"stringData": {"release": "?"}}"#).0,
        200
    );
    for output in [forbidden, elsewhere, judge_drop(&plane.sandbox(), &namespace, "")] {
        assert!(matches!(verdicts(&output)[0].as_str(), "immutable" | "unchecked"), "{output}");
    }
}
