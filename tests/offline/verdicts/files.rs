//! Judging without a cluster: snapshots, two renders, and values that are not final.

use crate::support::root;
use crate::support::verdicts::{checked, claim, gist, job, with_live};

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
    let expected = ["immutable spec.storageClassName", "accepted", "new", "unchecked stringData.pin", "blocked"];
    assert_eq!(objects.iter().map(gist).collect::<Vec<_>>(), expected);
    assert!(objects[4]["namespace"].is_null());

    let newer = with_live(&sandbox.read("live.yaml").replace("holdfast/v1", "holdfast/v2"));
    newer.holdfast().words("--live live.yaml").stdin(claim("")).exits(2).stderr_has("a newer holdfast wrote it");
}

#[test]
fn the_digests_of_a_snapshot_of_the_first_release_are_still_compared() {
    let fixture = |name: &str| std::fs::read_to_string(root().join("tests/fixtures/verdicts").join(name)).unwrap();
    let (sandbox, applied) = (with_live(&fixture("snapshot-0.1.0.yaml")), fixture("snapshot-0.1.0-manifests.yaml"));
    let gists = |manifests: &str, status| {
        Vec::from_iter(checked(&sandbox, "--live live.yaml --strict", manifests, status).iter().map(gist))
    };
    assert_eq!(gists(&applied, 0), ["accepted", "accepted"]);
    for (old, expected) in [
        ("old-argument", ["immutable spec.template.spec.containers[0].args", "accepted"]),
        ("old-variable", ["immutable spec.template.spec.containers[0].env[0].value", "accepted"]),
        ("old-data", ["accepted", "immutable data"]),
    ] {
        assert_eq!(gists(&applied.replace(old, "new"), 1), expected);
    }
}

#[test]
fn two_renders_show_conflicts_and_admit_what_they_cannot_see() {
    let check = |before: &str, after: &str, status| {
        let sandbox = with_live(before);
        sandbox
            .holdfast()
            .words("check --previous live.yaml")
            .stdin(after)
            .exits(status)
            .stdout_has("Only two renders were compared");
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
