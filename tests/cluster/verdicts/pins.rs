//! Pins that leave a working release.

use serde_json::{Value, json};

use crate::support::verdicts::{deployment, service};
use crate::support::{ControlPlane, assert_snapshot, eventually};

fn guards(selector: &str) -> String {
    format!(
        "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: shop}}\n\
         spec: {{maxUnavailable: 1, selector: {{matchLabels: {{{selector}}}}}}}\n\
         ---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: shop}}\n\
         spec: {{podSelector: {{}}, ingress: [{{from: [{{podSelector: {{matchLabels: {{{selector}}}}}}}]}}]}}\n"
    )
}

#[test]
fn everything_that_selects_a_pinned_workload_keeps_its_old_and_new_pods() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("selector-pin");
    let release = |labels: &str| deployment("shop", labels, labels) + &service("shop", labels) + &guards(labels);
    let pods = |labels: &Value| {
        let terms: Vec<String> =
            labels.as_object().unwrap().iter().map(|(k, v)| format!("{k}={}", v.as_str().unwrap())).collect();
        plane.kubectl("get pods -o name -n").args([&namespace, "-l", &terms.join(",")]).ok().stdout.lines().count()
    };
    plane.apply(&namespace, &release("app: shop, version: v1"));
    let after = release("name: shop, version: v2");
    for upgrade in 0..2 {
        let output = plane.sandbox().holdfast().args(["--on-change", "pin", "-n", &namespace]).stdin(&after).ok();
        if upgrade == 0 {
            assert_snapshot("pin_selector", &output.stderr);
        }
        plane.apply(&namespace, &output.stdout);
        eventually("a successor runs beside the old pod", || pods(&json!({"app": "shop"})) == 2);
        assert_eq!(pods(&json!({"name": "shop"})), 1);
        assert_eq!(pods(&plane.get(&namespace, "service/shop")["spec"]["selector"]), 2);
        assert_eq!(pods(&plane.get(&namespace, "pdb/shop")["spec"]["selector"]["matchLabels"]), 2);
        let peer = &plane.get(&namespace, "networkpolicy/shop")["spec"]["ingress"][0]["from"][0];
        assert_eq!(pods(&peer["podSelector"]["matchLabels"]), 2);
    }
    let agreed = plane.sandbox().holdfast().args(["-n", &namespace]).stdin(release("app: shop, version: v1")).ok();
    plane.apply(&namespace, &agreed.stdout);
    plane.sandbox().holdfast().args(["pins", "--fail", "-n", &namespace]).ok();
}

#[test]
fn a_required_field_that_another_manager_changed_is_pinned_and_not_dropped() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("grown-by-hand");
    let manifest = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: orders}\n\
                    spec: {accessModes: [ReadWriteOnce], storageClassName: '', resources: {requests: {storage: 1Gi}}}\n";
    plane.kubectl("create -f - -n").arg(&namespace).stdin(manifest.replace("1Gi", "3Gi")).ok();
    let apply = |manifest: &str| plane.kubectl("apply --server-side -f - -n").arg(&namespace).stdin(manifest).ok();
    apply(&manifest.replace(", resources: {requests: {storage: 1Gi}}", ""));
    let output = plane.sandbox().holdfast().args(["--on-change", "pin", "-n", &namespace]).stdin(manifest).ok();
    apply(&output.stdout_has("storage: 3Gi").stdout);
}
