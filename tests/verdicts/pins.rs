//! Pins that leave a working release, and the refusal of those that would not.

use serde_json::{Value, json};

use super::{checked, deployment, gist, job};
use crate::support::{ControlPlane, Sandbox, assert_snapshot, eventually};

fn service(name: &str, selector: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {{ports: [{{port: 80}}], selector: {{{selector}}}}}\n"
    )
}

fn guards(selector: &str) -> String {
    format!(
        "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: shop}}\n\
         spec: {{maxUnavailable: 1, selector: {{matchLabels: {{{selector}}}}}}}\n\
         ---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: shop}}\n\
         spec: {{podSelector: {{}}, ingress: [{{from: [{{podSelector: {{matchLabels: {{{selector}}}}}}}]}}]}}\n"
    )
}

/// The output of a pin, where `before` is all that is known of the cluster.
fn pinned(before: &str, after: &str) -> Vec<Value> {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    let output = sandbox.holdfast().words("--previous before.yaml --on-change pin").stdin(after).ok();
    holdfast::manifest::parse(&output.stdout).unwrap()
}

fn refusal(before: &str, after: &str) -> String {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    sandbox.holdfast().words("--previous before.yaml --on-change pin").stdin(after).exits(1).no_stdout().stderr.clone()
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
fn a_new_service_follows_a_pin_and_keeps_its_run_time_labels() {
    let before = deployment("shop", "app: shop, version: v1", "app: shop, version: v1");
    let after = before.replace("v1}", "v2}") + &service("leader", "app: shop, version: v2, role: leader");
    let output = pinned(&before, &after);
    assert_eq!(output[1]["spec"]["selector"], json!({"app": "shop", "version": "v1", "role": "leader"}));
    assert!(output[1]["metadata"]["annotations"]["holdfast/pinned"].as_str().unwrap().contains("v2"));
}

#[test]
fn a_selector_that_already_fits_is_left_alone() {
    let before = deployment("shop", "app: shop", "app: shop") + &service("shop", "app: shop");
    let after = deployment("shop", "app: shop, tier: web", "app: shop, tier: web") + &service("shop", "app: shop");
    let output = pinned(&before, &after);
    assert_eq!(output[0]["spec"]["template"]["metadata"]["labels"], json!({"app": "shop", "tier": "web"}));
    assert_eq!(output[1], holdfast::manifest::parse(&service("shop", "app: shop")).unwrap()[0]);
}

#[test]
fn a_pin_that_would_send_traffic_to_other_pods_is_refused() {
    let before = deployment("shop", "app: shop", "app: shop") + &service("shop", "app: shop");
    let after = deployment("shop", "app: shop, part: web", "app: shop, part: web")
        + &deployment("worker", "app: shop, part: worker", "app: shop, part: worker")
        + &service("shop", "app: shop, part: web");
    assert!(refusal(&before, &after).contains("no spec.selector of Service default/shop selects just the pods"));
}

#[test]
fn a_binding_is_not_pinned_to_a_role_that_the_upgrade_removes() {
    let role =
        |name: &str| format!("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: {name}}}\n");
    let binding = |role: &str| {
        format!(
            "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {{name: shop}}\nroleRef: {{kind: Role, name: {role}}}\n"
        )
    };
    let (before, after) = (binding("clerk") + &role("clerk"), binding("boss") + &role("boss"));
    assert!(refusal(&before, &after).contains("it would stay bound to Role default/clerk, which this upgrade removes"));
    assert_eq!(pinned(&before, &(after + &role("clerk")))[0]["roleRef"]["name"], "clerk");
}

#[test]
fn claim_templates_are_not_pinned_away_from_under_a_mount() {
    let set = |claim: &str| {
        deployment("shop", "app: shop", "app: shop")
            .replace("Deployment", "StatefulSet")
            .replace("image: shop", &format!("image: shop, volumeMounts: [{{name: {claim}, mountPath: /data}}]"))
            + &format!(
                "  volumeClaimTemplates: [{{metadata: {{name: {claim}}}, spec: {{accessModes: [ReadWriteOnce]}}}}]\n"
            )
    };
    assert!(refusal(&set("orders"), &set("books")).contains("the new pods mount \"books\""));
}

#[test]
fn a_pinned_job_is_said_not_to_run_again() {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", job("image: 'shop:1'"));
    let object = checked(&sandbox, "--previous before.yaml --on-change pin", &job("image: 'shop:2'"), 0).remove(0);
    assert_eq!(gist(&object), "immutable spec.template.spec.containers[0].image");
    assert!(object["warnings"][0].as_str().unwrap().contains("will not run again"));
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
