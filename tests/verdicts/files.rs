//! Judging without a cluster: snapshots, two renders, and values that are not final.

use super::{checked, claim, gist, job};
use crate::support::{ControlPlane, Sandbox, root};

fn with_live(live: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", live);
    sandbox
}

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
fn a_snapshot_of_the_first_version_opens_whole() {
    let sandbox = with_live(&std::fs::read_to_string(root().join("tests/fixtures/verdicts/snapshot-v1.yaml")).unwrap());
    let manifests = [
        claim(""),
        job("image: shop, env: [{name: MODE, value: fast}]"),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}".to_owned(),
        "{apiVersion: v1, kind: Secret, metadata: {name: keys}, immutable: true, stringData: {pin: x}}".to_owned(),
        "{apiVersion: shop.test/v1, kind: Mall, metadata: {name: east}}".to_owned(),
    ];
    let objects = checked(&sandbox, "--live live.yaml", &manifests.join("\n---\n"), 1);
    let expected = ["immutable spec.storageClassName", "accepted", "new", "unchecked stringData.pin", "new"];
    assert_eq!(objects.iter().map(gist).collect::<Vec<_>>(), expected);
    assert!(objects[4]["namespace"].is_null());

    let newer = with_live(&sandbox.read("live.yaml").replace("holdfast/v1", "holdfast/v2"));
    newer.holdfast().words("--live live.yaml").stdin(claim("")).exits(2).stderr_has("a newer holdfast wrote it");
}

#[test]
fn two_renders_show_conflicts_and_admit_what_they_cannot_see() {
    let check = |before: &str, after: &str, status| {
        let sandbox = with_live(before);
        sandbox.holdfast().words("check --previous live.yaml").stdin(after).exits(status).stdout_has("Blind spots");
        gist(&checked(&sandbox, "--previous live.yaml", after, status)[0])
    };
    let (slow, none) = (claim("storageClassName: slow"), claim(""));
    assert_eq!(check(&slow, &claim("storageClassName: fast"), 1), "immutable spec.storageClassName");
    assert_eq!(check(&slow, &none, 1), "immutable spec.storageClassName");
    assert_eq!(check(&none, &claim("volumeMode: Filesystem"), 0), "accepted");
    assert_eq!(check(&none, &slow, 0), "unchecked spec.storageClassName");
    assert_eq!(check(&slow, &slow.replace("1Gi", "2Gi"), 0), "unchecked spec.resources.requests.storage");
    assert_eq!(check(&job("image: shop"), &slow, 0), "new");
    let service = |spec: &str| {
        format!("apiVersion: v1\nkind: Service\nmetadata: {{name: shop}}\nspec: {{ports: [{{port: 80}}], {spec}}}\n")
    };
    assert_eq!(check(&service(""), &service("clusterIP: None"), 1), "immutable spec.clusterIP");
    assert_eq!(check(&service(""), &service("type: NodePort"), 0), "accepted");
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
fn a_placeholder_in_an_immutable_secret_is_no_conflict() {
    let secret = |fields: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: keys, namespace: shop}}\nimmutable: true\n{fields}\n")
    };
    let sandbox = with_live(&secret("data: {pin: MTIzNA==}"));
    for (fields, path) in [("stringData: {pin: '${PIN}'}", "stringData.pin"), ("data: {pin: '${PIN}'}", "data.pin")] {
        assert_eq!(
            gist(&checked(&sandbox, "--live live.yaml --on-change recreate", &secret(fields), 0)[0]),
            format!("unchecked {path}")
        );
    }
}

#[test]
fn a_script_that_always_had_variables_is_taken_as_it_is() {
    let live =
        job("image: shop, args: ['cd ${HOME}; run 1']").replace("name: migrate", "name: migrate, namespace: shop");
    let object =
        checked(&with_live(&live), "--live live.yaml --on-change recreate", &live.replace("run 1", "run 2"), 0)
            .remove(0);
    assert_eq!(
        (gist(&object).as_str(), &object["action"]),
        ("immutable spec.template.spec.containers[0].args", &"recreate".into())
    );
}

#[test]
fn a_list_over_several_namespaces_does_not_make_an_object_without_one_new() {
    let sandbox =
        with_live(&format!("{0}---\n{1}", claim("storageClassName: slow"), claim("").replace("shop", "till")));
    let manifest = claim("storageClassName: fast").replace(", namespace: shop", "");
    assert_eq!(gist(&checked(&sandbox, "--live live.yaml", &manifest, 0)[0]), "unchecked");
    assert_eq!(
        gist(&checked(&sandbox, "--live live.yaml -n shop", &manifest, 1)[0]),
        "immutable spec.storageClassName"
    );
}

#[test]
fn a_live_object_that_names_no_namespace_is_in_the_runs() {
    let sandbox = with_live(&claim("storageClassName: slow").replace(", namespace: shop", ""));
    let object = checked(&sandbox, "--live live.yaml -n shop", &claim("storageClassName: fast"), 1).remove(0);
    assert_eq!(gist(&object), "immutable spec.storageClassName");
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
    with_live("")
        .holdfast()
        .words("--live live.yaml")
        .stdin(&manifest)
        .ok()
        .stderr_has("The file of live state is empty");
    let misspelt = with_live("apiVersion: holdfast/v1\nkind: snapshot\nmetadata: {name: live}\n");
    misspelt.holdfast().words("--live live.yaml").stdin(&manifest).exits(2).stderr_has("expected the kind Snapshot");

    let manifest = manifest.replace("PersistentVolumeClaim", "PersistentvolumeClaim");
    let object = checked(&with_live(&claim("")), "--live live.yaml", &manifest, 0).remove(0);
    assert_eq!(gist(&object), "unchecked kind");
    assert!(object["fields"][0]["reason"].as_str().unwrap().ends_with("Did you mean PersistentVolumeClaim?"));
    assert_eq!(gist(&checked(&ControlPlane::shared().sandbox(), "", &manifest, 1)[0]), "invalid kind");
}
