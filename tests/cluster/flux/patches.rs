//! What the patches do under real kustomize.

use serde_json::{Value, json};

use super::{build, post_render};
use crate::support::flux::{claim, each, flux, job, offline, post_renderers, release, settings};
use crate::support::tools;

const ASKED: &str = "--on-change pin --commit-free-text";

/// The HelmRelease that the command prints, and the manifests after its post-renderers.
fn rescue(spec: &str, live: &str, rendered: &str) -> (String, String) {
    let sandbox = offline(&release("shop", spec), live);
    let file = flux(&sandbox, ASKED).stdin(rendered).ok().stdout;
    let manifests = post_render(&sandbox, &file, rendered);
    (file, manifests)
}

fn class_of(manifests: &str, namespace: Option<&str>, name: &str) -> Value {
    let is_it =
        |object: &Value| object["metadata"]["name"] == name && object["metadata"]["namespace"].as_str() == namespace;
    holdfast::manifest::parse(manifests).unwrap().into_iter().find(is_it).unwrap()["spec"]["storageClassName"].take()
}

#[test]
fn a_target_matches_its_own_object_alone() {
    let others = ["a-b", "a.b2", "xa.b"];
    let rendered: String = others.iter().chain(&["a.b"]).map(|name| claim(name, "fast")).collect();
    let (_, manifests) = rescue("", &claim("a.b", "slow"), &rendered);
    assert_eq!(class_of(&manifests, None, "a.b"), "slow");
    assert!(others.iter().all(|name| class_of(&manifests, None, name) == "fast"), "{manifests}");
}

#[test]
fn namesakes_in_two_namespaces_are_told_apart() {
    let name = |namespace: Option<&str>| namespace.map_or("data".to_owned(), |name| format!("data, namespace: {name}"));
    for (pinned, other) in
        [(None, Some("b")), (Some("b"), None), (Some("default"), Some("shop")), (Some("shop"), Some("default"))]
    {
        let rendered = claim(&name(pinned), "fast") + &claim(&name(other), "fast");
        let (_, manifests) = rescue("", &claim(&name(pinned), "slow"), &rendered);
        assert_eq!([class_of(&manifests, pinned, "data"), class_of(&manifests, other, "data")], ["slow", "fast"]);
    }
    let twins = claim("data", "fast") + &claim("data, namespace: default", "fast");
    let sandbox = offline(&release("shop", ""), &claim("data", "slow"));
    flux(&sandbox, "").stdin(twins).exits(1).stderr_has("kustomize cannot tell it from another");
}

#[test]
fn a_cluster_scoped_object_is_matched_whatever_namespace_it_states() {
    let class = |provisioner: &str| {
        format!(
            "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: a, namespace: shop}}\nprovisioner: {provisioner}\n"
        )
    };
    let (_, manifests) = rescue("", &class("example.com/old"), &class("example.com/new"));
    assert_eq!(each(&manifests, "/provisioner"), ["example.com/old"]);
}

#[test]
fn the_record_is_added_with_or_without_annotations_and_wipes_none() {
    let sandbox = offline(&release("shop", ""), &claim("data", "slow"));
    let file = flux(&sandbox, "").stdin(claim("data", "fast")).ok().stdout;
    let record = r#"{"spec.storageClassName":"fast"}"#;
    for (metadata, annotations) in [
        ("data", json!({"holdfast/pinned": record})),
        ("data, annotations: null", json!({"holdfast/pinned": record})),
        (
            "data, annotations: {helm.sh/resource-policy: keep}",
            json!({"holdfast/pinned": record, "helm.sh/resource-policy": "keep"}),
        ),
    ] {
        assert_eq!(
            each(&post_render(&sandbox, &file, &claim(metadata, "fast")), "/metadata/annotations"),
            [annotations]
        );
    }
}

#[test]
fn pinned_text_stays_the_same_text_and_gives_substitution_nothing_to_find() {
    let live = json!({
        "script": "echo ${HOME} $$ \\ \"a\" 'b'\n\ttab\n", "on": "yes", "mode": "0644", "json": "{\"a\": 1}",
        "odd": "é\u{2028}\u{1b}# x: y", "empty": "",
    });
    let mut rendered: Value = live.as_object().unwrap().keys().map(|key| (key.as_str(), "new ${X}")).collect();
    rendered["added"] = "x".into();
    let (file, manifests) = rescue("", &settings(&live), &settings(&rendered));
    assert_eq!(each(&manifests, "/data"), [live]);
    assert!(!file.contains("${") && !file.contains("$$"), "{file}");
}

#[test]
fn a_shifted_list_fails_the_build_and_no_other_variable_is_written() {
    let env = |mode: &str| format!("[{{name: TOKEN, value: unrelated}}, {{name: MODE, value: {mode}}}]");
    let sandbox = offline(&release("shop", ""), &job(&env("old")));
    let file = flux(&sandbox, ASKED)
        .stdin(job(&env("newer")))
        .ok()
        .never_shows("unrelated")
        .never_shows("newer")
        .stdout
        .clone();
    let manifests = post_render(&sandbox, &file, &job(&env("newer")));
    assert_eq!(each(&manifests, "/spec/template/spec/containers/0/env/1/value"), ["old"]);

    let shifted = build(&sandbox, &post_renderers(&file)[0], &job(&env("newer").replace('[', "[{name: FIRST}, ")));
    assert_eq!(shifted.code, 1, "{shifted}");
    shifted.stderr_has("/env/1/name");
}

const OWN: &str = "  postRenderers:
    - kustomize:
        images: [{name: migrate, newTag: '2'}]
    - kustomize:
        patches:
          - target: {kind: PersistentVolumeClaim}
            patch: '[{\"op\": \"replace\", \"path\": \"/spec/storageClassName\", \"value\": \"slow\"}]'
";

#[test]
fn the_users_patches_and_images_are_applied_before_judging() {
    let (file, manifests) = rescue(OWN, &(claim("data", "slow") + &job("[]")), &(claim("data", "fast") + &job("[]")));
    assert_eq!(each(&post_renderers(&file)[2]["kustomize"]["patches"][0].to_string(), "/target/kind"), ["Job"]);
    assert_eq!(file.matches("holdfast~1pinned").count(), 1, "{file}");
    assert!(manifests.contains("image: migrate:1"), "{manifests}");
}

#[test]
fn kubectl_stands_in_for_kustomize_and_neither_is_needed_without_post_renderers() {
    let sandbox = offline(&release("shop", OWN), &claim("data", "slow"));
    let run = || flux(&sandbox, "--check").env("PATH", sandbox.dir()).stdin(claim("data", "fast"));
    run().exits(2).stderr_has("cannot run kustomize");
    sandbox.write("release.yaml", release("shop", ""));
    run().exits(1);
    sandbox.write("release.yaml", release("shop", OWN));
    std::os::unix::fs::symlink(tools::program("kube", "kubectl"), sandbox.dir().join("kubectl")).unwrap();
    run().ok();
}

#[test]
fn common_metadata_is_judged_and_no_patch_pretends_to_undo_it() {
    let spec = "  commonMetadata: {labels: {team: b}, annotations: {owner: b}}\n";
    let (file, manifests) = rescue(spec, &claim("data", "slow"), &claim("data", "fast"));
    assert_eq!(each(&manifests, "/spec/storageClassName"), ["slow"]);
    assert_eq!(file.matches("- op:").count(), 2, "{file}");

    let sandbox = offline(&release("shop", spec), &claim("data, labels: {team: a}", "slow"));
    let policy = "apiVersion: holdfast/v1\nkind: Policy\nspec:\n  immutable:\n    - {kind: PersistentVolumeClaim, fields: [metadata.labels.team]}\n";
    sandbox.write("policy.yaml", policy);
    flux(&sandbox, "--policy policy.yaml").stdin(claim("data", "slow")).exits(1).stderr_has("spec.commonMetadata");
}

#[test]
fn hooks_are_not_pinned() {
    let hook = claim("data, annotations: {helm.sh/hook: pre-upgrade}", "fast");
    assert_eq!(rescue("", &claim("data", "slow"), &hook).0, release("shop", ""));
}

#[test]
fn a_forced_client_side_upgrade_sends_whole_objects() {
    let bound = claim("data", "slow") + "  volumeName: disk\n";
    let volume = |method: &str| {
        let spec = format!("  upgrade: {{force: true, serverSideApply: {method}}}\n");
        each(&rescue(&spec, &bound, &claim("data", "slow")).1, "/spec/volumeName")
    };
    assert_eq!(volume("disabled"), ["disk"]);
    assert_eq!(volume("enabled"), [Value::Null]);
}
