//! Pins that leave a working release.

use serde_json::{Value, json};

use crate::support::verdicts::{deployment, service};
use crate::support::{ControlPlane, Sandbox, assert_snapshot, eventually};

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

#[test]
fn what_a_selector_would_take_in_is_read_from_the_namespace_or_a_snapshot_and_never_guessed() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("selector-strangers");
    plane.apply(&namespace, &deployment("web", "app: shop", "app: shop"));
    let pods = || plane.kubectl("get pods -o name -n").arg(&namespace).ok().stdout.lines().count();
    eventually("its own pod runs", || pods() == 1);
    let after = deployment("web", "app: web", "app: web") + &service("web", "app: web");
    let (admin, user) = (plane.sandbox(), plane.user());
    let run = |sandbox: &Sandbox, words: &str| sandbox.holdfast().words(words).args(["-n", &namespace]).stdin(&after);
    let by_snapshot = || {
        let offline = Sandbox::offline();
        offline.write("live.yaml", &run(&admin, "snapshot").ok().stdout);
        run(&offline, "--live live.yaml --on-change pin --strict").output()
    };
    run(&admin, "").exits(1).stderr_has("--on-change pin");
    assert_eq!(by_snapshot().stdout_has("app: shop").code, 0);

    user.allow(Some(&namespace), "get", "services,deployments.apps");
    let refused = run(&user.sandbox, "").exits(1);
    assert!(!refused.stderr_has("`list` on pods").stderr.contains("--on-change pin"), "{refused}");

    plane.kubectl("run debug --image shop --labels app=shop -n").arg(&namespace).ok();
    let takes_in = format!("it would take in Pod {namespace}/debug");
    run(&admin, "--on-change pin").exits(1).stderr_has(&takes_in).stderr_has("--on-change recreate");
    assert_eq!(by_snapshot().stderr_has(&takes_in).code, 1);
}

#[test]
fn a_pin_is_not_suggested_if_admission_refuses_what_must_follow_it() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("follower-refused");
    let release = |labels: &str| deployment("web", labels, labels) + &service("web", labels);
    plane.apply(&namespace, &release("app: old"));
    let guard = format!(
        "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {{name: {namespace}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}}]
  validations: [{{expression: object.spec.selector.app != 'old', message: the old app is retired}}]
---
apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\nmetadata: {{name: {namespace}}}
spec: {{policyName: {namespace}, validationActions: [Deny]}}\n"
    );
    plane.apply(&namespace, &guard);
    let relabel = || plane.kubectl("label service/web try=1 --dry-run=server -n").arg(&namespace).output();
    eventually("the policy is in force", || relabel().code != 0);
    let told = plane.sandbox().holdfast().args(["-n", &namespace]).stdin(release("app: new")).exits(1);
    told.stderr_has("would have to follow the pin").stderr_has("--on-change recreate");
    assert!(!told.stderr.contains("--on-change pin"), "{told}");
}
