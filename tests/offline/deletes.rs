//! The ways in which an applier deletes, as files show them, and the consent that allows each.

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::verdicts::{config_map, named_claim, with_live};

fn check(before: &str, after: &str, flags: &str, status: i32) -> Value {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words("check --previous before.yaml -o json").words(flags).stdin(after).exits(status).json()
}

fn causes(report: &Value) -> Vec<String> {
    let removed = report["removed"].as_array().unwrap().iter().filter(|object| object["action"] == "abort");
    removed
        .map(|object| format!("{} {}", object["name"].as_str().unwrap(), object["cause"].as_str().unwrap()))
        .collect()
}

fn set(spec: &str, when_scaled: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db}}\nspec:\n  {spec}\n  serviceName: db\n  \
         persistentVolumeClaimRetentionPolicy: {{whenScaled: {when_scaled}}}\n  selector: {{matchLabels: {{app: db}}}}\n  \
         template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: db, image: db}}]}}}}\n  \
         volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}]\n"
    )
}

fn custom(api_version: &str, kind: &str, metadata: &str) -> String {
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: main, {metadata}}}, spec: {{size: 1}}}}\n"
    )
}

fn stays() -> String {
    config_map("settings", "", "a")
}

#[test]
fn fewer_replicas_need_consent_where_their_claims_go() {
    let before = set("replicas: 3", "Delete");
    let scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: db}, \
                  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}}\n";
    for (after, lost) in [
        (set("replicas: 2", "Delete"), "data-db-2"),
        (set("replicas: 0", "Delete"), "data-db-0"),
        (set("", "Delete"), "data-db-1"),
        (set("replicas: 3\n  ordinals: {start: 1}", "Delete"), "data-db-0"),
        (before.clone() + scaler, "data-db-2"),
    ] {
        assert_eq!(causes(&check(&before, &after, "", 1)), [format!("{lost} scaled-down")], "{after}");
        check(&before, &after, "--skip sts/db", 1);
        check(&before, &after, "--consent sts/db", 0);
    }
    check(&before, &set("replicas: 1", "Retain"), "", 0);
    check(&before, &set("replicas: 4", "Delete"), "", 0);
    check(&set("replicas: 3", "Retain"), &set("replicas: 1", "Delete"), "", 1);
}

#[test]
fn a_hook_that_holds_data_needs_consent_between_two_renders() {
    let hook = |events: &str| {
        let annotations = format!("data, annotations: {{helm.sh/hook: '{events}', helm.sh/resource-policy: keep}}");
        stays() + &named_claim(&annotations, "slow", "1Gi")
    };
    let (each_time, once) = (hook("pre-install,pre-upgrade"), hook("pre-install"));
    assert_eq!(causes(&check(&each_time, &each_time, "--applier helm4", 1)), ["data hook"]);
    check(&each_time, &each_time, "--applier helm4 --consent pvc/data", 0);
    check(&once, &once, "--applier helm4", 0);
    check(&stays(), &each_time, "--applier helm4", 0);
}

#[test]
fn a_removed_custom_resource_may_hold_data_unless_its_kind_is_known_not_to() {
    for (api_version, kind, status) in [
        ("postgresql.cnpg.io/v1", "Cluster", 1),
        ("fluxcd.controlplane.io/v1", "ResourceSet", 1),
        ("argoproj.io/v1alpha1", "Application", 1),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", 1),
        ("monitoring.coreos.com/v1", "Prometheus", 1),
        ("monitoring.coreos.com/v1", "ServiceMonitor", 0),
        ("gateway.networking.k8s.io/v1", "HTTPRoute", 0),
        ("policy/v1beta1", "PodSecurityPolicy", 0),
    ] {
        let before = stays() + &custom(api_version, kind, "");
        check(&before, &stays(), "", status);
        check(&before, &stays(), &format!("--consent {kind}/main"), 0);
    }
}

#[test]
fn an_export_tells_what_a_pruner_has_that_the_manifests_lack() {
    let tracked =
        |kind: &str, name: &str| format!("annotations: {{argocd.argoproj.io/tracking-id: 'shop:/{kind}:shop/{name}'}}");
    let same = |marks: &str| (marks.to_owned(), marks.to_owned());
    for ((on_settings, on_claim), status) in [
        (same("labels: {applyset.kubernetes.io/part-of: one}"), 1),
        (same("annotations: {meta.helm.sh/release-name: shop}"), 1),
        (same("labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}"), 1),
        ((tracked("ConfigMap", "settings"), tracked("PersistentVolumeClaim", "data")), 1),
        // A copy of another object's id, another set's claim, and no pruner at all.
        (same(&tracked("ConfigMap", "settings")), 0),
        (
            (
                "labels: {applyset.kubernetes.io/part-of: one}".into(),
                "labels: {applyset.kubernetes.io/part-of: two}".into(),
            ),
            0,
        ),
        (same(""), 0),
    ] {
        let live = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings, namespace: shop, {on_settings}}}}}\n{}  \
             volumeName: disk\nstatus: {{phase: Bound}}\n",
            named_claim(&format!("data, namespace: shop, {on_claim}"), "slow", "1Gi")
        );
        let filter = |flags: &str| with_live(&live).holdfast().words("--live live.yaml").words(flags).stdin(stays());
        filter("").exits(status);
        filter("--no-prune").ok();
        filter("--consent pvc/data").ok();
    }
}

#[test]
fn consent_with_no_namespace_is_for_the_runs_own() {
    let before = stays() + &named_claim("data", "slow", "1Gi") + &named_claim("data, namespace: prod", "slow", "1Gi");
    let report = check(&before, &stays(), "-n staging --consent pvc/data", 1);
    let stopped = report["removed"].as_array().unwrap().iter().filter(|object| object["action"] == "abort");
    assert_eq!(Vec::from_iter(stopped.map(|object| &object["namespace"])), ["prod"]);
    check(&before, &stays(), "--consent pvc/data --consent pvc/prod/data", 0);
}

#[test]
fn flags_add_to_the_policys_consents_and_skips() {
    let claims = |class: &str| String::from_iter(["a", "b", "c", "d"].map(|name| named_claim(name, class, "1Gi")));
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", claims("slow"));
    sandbox.write(
        "policy.yaml",
        "{apiVersion: holdfast/v1, kind: Policy, spec: {onChange: recreate, consent: [pvc/a], skip: [pvc/c]}}",
    );
    let run = |flags: &str| {
        sandbox.holdfast().words("check --previous before.yaml --policy policy.yaml").words(flags).stdin(claims("fast"))
    };
    run("--consent pvc/b").exits(1);
    run("--consent pvc/b --skip pvc/d").ok();
}
