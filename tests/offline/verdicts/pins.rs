//! What follows a pin, and the refusal of pins that would break a release.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::verdicts::{checked, deployment, gist, job, service};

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
