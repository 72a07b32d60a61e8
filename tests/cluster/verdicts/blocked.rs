//! What blocks an object although no field is immutable, and where a success would be false.

use crate::support::verdicts::{checked, claim, deployment, gist};
use crate::support::{ControlPlane, assert_snapshot, eventually};

fn map(name: &str, metadata: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, {metadata}}}\n")
}

#[test]
fn an_owner_reference_that_blocks_deletion_needs_the_printed_rule() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("owner-blocked");
    let user = plane.user();
    user.allow(Some(&namespace), "get,create,patch", "configmaps");
    let owner = "{apiVersion: apps/v1, kind: Deployment, name: shop, uid: '1', blockOwnerDeletion: true}";
    let manifest = map("cache", &format!("ownerReferences: [{owner}]"));
    let output = user.sandbox.holdfast().args(["-n", &namespace]).stdin(&manifest).exits(1);
    assert_snapshot("blocked_owner_reference", &output.stderr);
    let object = checked(&user.sandbox, &format!("-n {namespace}"), &manifest, 1).remove(0);
    assert_eq!(gist(&object), "blocked metadata.ownerReferences[0].blockOwnerDeletion");

    let rule = holdfast::manifest::parse(object["remedies"][0]["means"].as_str().unwrap()).unwrap();
    user.allow_rules(Some(&namespace), &rule.into());
    assert_eq!(gist(&checked(&user.sandbox, &format!("-n {namespace}"), &manifest, 0)[0]), "new");
}

#[test]
fn a_terminating_namespace_blocks_new_objects_and_names_what_holds_it() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("going");
    let held = map("held", "finalizers: [shop.test/audit]");
    plane.apply(&namespace, &held);
    plane.kubectl("delete namespace --wait=false").arg(&namespace).ok();
    eventually("the namespace tells what holds it", || {
        plane.get("default", &format!("namespace/{namespace}")).to_string().contains("shop.test/audit")
    });
    let manifests = format!("{held}---\n{}", map("fresh", ""));
    for probe in ["none", "all"] {
        let objects = checked(&plane.sandbox(), &format!("-n {namespace} --probe {probe}"), &manifests, 1);
        assert_eq!([gist(&objects[0]), gist(&objects[1])], ["accepted", "blocked"]);
        assert_eq!(objects[0]["action"], "abort");
        assert!(objects[0]["fields"].to_string().contains("It is being deleted (held by shop.test/audit)"));
        assert!(objects[1]["fields"][0]["reason"].as_str().unwrap().contains("shop.test/audit"));
    }
    let user = plane.user();
    user.allow(None, "get,create", "configmaps");
    assert_eq!(
        gist(&checked(&user.sandbox, &format!("-n {namespace} --probe suspects"), &map("fresh", ""), 1)[0]),
        "blocked"
    );
}

#[test]
fn a_field_that_another_manager_owns_blocks_only_an_applier_that_does_not_force() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("scaled");
    let manifest = deployment("shop", "app: shop", "app: shop");
    plane.kubectl("apply --server-side --field-manager helm -f - -n").arg(&namespace).stdin(&manifest).ok();
    plane.kubectl("scale deployment/shop --replicas 2 -n").arg(&namespace).ok();
    for probe in ["none", "suspects"] {
        let check = |words: &str, manifest: &str, status| {
            gist(&checked(&plane.sandbox(), &format!("-n {namespace} --probe {probe} {words}"), manifest, status)[0])
        };
        assert_eq!(check("", &manifest, 1), "blocked spec.replicas");
        assert_eq!(check("--force-conflicts", &manifest, 0), "accepted");
        assert_eq!(check("", &manifest.replace("replicas: 1", "replicas: 2"), 0), "accepted");
        assert_eq!(
            check("", &deployment("shop", "app: till", "app: till"), 1),
            "immutable spec.selector spec.replicas"
        );
    }
}

#[test]
fn a_leftover_default_is_never_recreated_for_and_its_command_clears_it() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("leftover");
    let before = deployment("shop", "app: shop", "app: shop");
    let after = before.replace("replicas: 1", "strategy: {type: Recreate}");
    let apply = |manifest: &str| plane.kubectl("apply --server-side -f - -n").arg(&namespace).stdin(manifest);
    apply(&before).ok();
    apply(&after).exits(1);
    let output = plane.sandbox().holdfast().args(["--on-change", "recreate", "-n", &namespace]).stdin(&after).exits(1);
    assert_snapshot("leftover", &output.stderr);

    let object = checked(&plane.sandbox(), &format!("-n {namespace} --on-change recreate"), &after, 1).remove(0);
    assert_eq!(gist(&object), "immutable spec.strategy.rollingUpdate");
    plane.sandbox().run("sh").args(["-c", object["remedies"][0]["means"].as_str().unwrap()]).ok();
    assert_eq!(gist(&checked(&plane.sandbox(), &format!("-n {namespace}"), &after, 0)[0]), "accepted");
    apply(&after).ok();
}

#[test]
fn a_service_that_stays_headless_and_a_lost_claim_are_warned_of() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("false-success");
    let service =
        "---\napiVersion: v1\nkind: Service\nmetadata: {name: shop}\nspec: {clusterIP: None, ports: [{port: 80}]}\n";
    let lost = claim("volumeName: gone-for-good")
        .replace("namespace: shop", "annotations: {pv.kubernetes.io/bind-completed: 'yes'}");
    plane.apply(&namespace, &format!("{lost}{service}"));
    eventually("the claim is lost", || plane.get(&namespace, "pvc/orders")["status"]["phase"] == "Lost");
    let after = format!("{lost}{}", service.replace("clusterIP: None, ", ""));
    let output = plane.sandbox().holdfast().args(["-n", &namespace]).stdin(&after).ok();
    assert_eq!(output.stdout, after);
    assert_snapshot("false_success", &output.stderr);
    plane.apply(&namespace, &after);
    assert_eq!(plane.get(&namespace, "service/shop")["spec"]["clusterIP"], "None");
}

#[test]
fn an_address_that_another_service_holds_is_invalid() {
    let plane = ControlPlane::shared();
    let (own, other) = (plane.namespace("address-wanted"), plane.namespace("address-held"));
    let service = |spec: &str| {
        format!("apiVersion: v1\nkind: Service\nmetadata: {{name: shop}}\nspec: {{ports: [{{port: 80}}], {spec}}}\n")
    };
    plane.apply(&own, &service(""));
    plane.apply(&other, &service(""));
    let wanted = service(&format!("clusterIP: {}", plane.get(&other, "service/shop")["spec"]["clusterIP"]));
    let object = checked(&plane.sandbox(), &format!("-n {own} --on-change recreate"), &wanted, 1).remove(0);
    assert_eq!(gist(&object), "invalid spec.clusterIP spec.clusterIPs[0]");
    assert!(object["fields"][0]["reason"].as_str().unwrap().contains(&format!("{other}/shop has this address")));
}
