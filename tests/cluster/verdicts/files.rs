//! Snapshots, values that are not final and slips, held against a server.

use crate::support::ControlPlane;
use crate::support::verdicts::{checked, claim, gist, job, with_live};

#[test]
fn a_snapshot_tells_absent_objects_from_those_that_it_does_not_cover() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("covered");
    let map = |name: &str| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    plane.apply(&namespace, &map("there"));
    let sandbox = with_live(
        &plane
            .sandbox()
            .holdfast()
            .args(["snapshot", "-n", &namespace])
            .stdin(map("there") + &map("absent"))
            .ok()
            .stdout,
    );
    let all = map("there") + &map("absent") + &map("added");
    assert_eq!(
        checked(&sandbox, "--live live.yaml", &all, 0).iter().map(gist).collect::<Vec<_>>(),
        ["accepted", "new", "unchecked"]
    );
    checked(&sandbox, "--live live.yaml --strict", &all, 2);
    sandbox
        .holdfast()
        .words("--live live.yaml -n elsewhere")
        .stdin(&all)
        .exits(2)
        .stderr_has("covers none of the objects");
}

#[test]
fn a_value_that_awaits_substitution_is_named_and_never_recreated_for() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("placeholders");
    plane.apply(&namespace, &job("image: 'shop:1', resources: {limits: {cpu: 1}}"));
    let image = "spec.template.spec.containers[0].image";
    for probe in ["none", "all"] {
        let check = |manifest: &str, status| {
            let object = checked(
                &plane.sandbox(),
                &format!("-n {namespace} --probe {probe} --on-change recreate"),
                manifest,
                status,
            )
            .remove(0);
            assert_ne!(object["action"], "recreate", "{object}");
            gist(&object)
        };
        let with = |image: &str, cpu: &str| job(&format!("image: {image}, resources: {{limits: {{cpu: {cpu}}}}}"));
        assert_eq!(check(&with("'shop:${TAG}'", "1"), 0), format!("unchecked {image}"));
        assert_eq!(check(&with("04da6b54-80e4-46f7-96ec-b56ff0331ba9", "1"), 0), format!("unchecked {image}"));
        assert_eq!(
            check(&with("'shop:1'", "'${CPU:=1}'"), 0),
            "unchecked spec.template.spec.containers[0].resources.limits.cpu"
        );
        assert_eq!(check(&with("'till:${TAG}'", "1"), 1), format!("immutable {image}"));
        assert_eq!(check(&with("{}", "1"), 1), format!("invalid {image}"));
        assert_eq!(check(&with("'shop:1'", "1").replace("migrate", "'${NAME}'"), 0), "unchecked metadata.name");
    }
}

#[test]
fn kubectl_keeps_the_annotations_that_others_added() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("annotated");
    let manifest =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: shop}\nspec: {containers: [{name: main, image: 'shop:1'}]}\n";
    let profile = "annotations: {container.apparmor.security.beta.kubernetes.io/main: unconfined}, name:";
    plane.kubectl("create -f - -n").arg(&namespace).stdin(manifest.replacen("name:", profile, 1)).ok();
    plane.apply(&namespace, manifest);
    let after = manifest.replace("shop:1", "shop:2");
    assert_eq!(gist(&checked(&plane.sandbox(), &format!("-n {namespace} --probe none"), &after, 0)[0]), "accepted");
    plane.apply(&namespace, &after);
}

#[test]
fn slips_that_would_make_every_object_look_new_are_named() {
    let manifest = claim("storageClassName: fast");
    with_live("\n").holdfast().words("--live live.yaml").stdin(&manifest).exits(2).stderr_has("live state is empty");
    let misspelt = with_live("apiVersion: holdfast/v1\nkind: snapshot\nmetadata: {name: live}\n");
    misspelt.holdfast().words("--live live.yaml").stdin(&manifest).exits(2).stderr_has("expected the kind Snapshot");

    let manifest = manifest.replace("PersistentVolumeClaim", "PersistentvolumeClaim");
    let object = checked(&with_live(&claim("")), "--live live.yaml", &manifest, 0).remove(0);
    assert_eq!(gist(&object), "unchecked kind");
    assert!(object["fields"][0]["reason"].as_str().unwrap().ends_with("Did you mean PersistentVolumeClaim?"));
    assert_eq!(gist(&checked(&ControlPlane::shared().sandbox(), "", &manifest, 1)[0]), "invalid kind");
}
