//! Where `--in-place` writes, and what kustomize then builds for each cluster.

use holdfast::manifest::parse;
use serde_json::{Value, json};

use super::{Repo, kustomization, release};
use crate::support::flux::claim;
use crate::support::verdicts::deployment;

const MIRROR: &str = "  postRenderers: [{kustomize: {images: [{name: shop, newName: mirror.example/shop}]}}]\n";

fn renderers(built: &[Value]) -> Vec<Value> {
    built.iter().find(|own| own["kind"] == "HelmRelease").unwrap()["spec"]["postRenderers"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

/// Pins, and shows that these files changed, that the check then passes, and that a rerun changes nothing.
#[track_caller]
fn pin(repo: &Repo, files: &[&str]) {
    repo.commit();
    repo.flux("--check").exits(1);
    repo.flux("--in-place").ok();
    assert_eq!(repo.changed(), files);
    repo.commit();
    repo.flux("--check").ok();
    repo.flux("--in-place").ok();
    assert_eq!(repo.changed(), [""; 0]);
}

#[test]
fn a_shared_release_is_pinned_in_the_overlay_and_keeps_its_own_post_renderers() {
    for own in ["", MIRROR] {
        let repo = Repo::offline(&claim("shop", "old"));
        repo.base(&release("shop", own));
        let overlay = "\u{feff}# Production.\r\nresources: [../base]\r\n";
        repo.put("apps/prod/kustomization.yaml", overlay);
        let staging = repo.built_apps("staging");
        pin(&repo, &["apps/prod/kustomization.yaml"]);
        let mut now = renderers(&repo.built_apps("prod"));
        assert!(now.pop().unwrap().to_string().contains("storageClassName"));
        assert_eq!((now, repo.built_apps("staging")), (renderers(&staging), staging));

        repo.put("charts/shop/values.yaml", "class: old\n");
        pin(&repo, &["apps/prod/kustomization.yaml"]);
        assert_eq!(repo.get("apps/prod/kustomization.yaml"), overlay);
    }
}

#[test]
fn post_renderers_that_the_base_gets_later_are_not_lost() {
    let repo = Repo::offline(&claim("shop", "old"));
    pin(&repo, &["apps/prod/kustomization.yaml"]);
    repo.base(&release("shop", MIRROR));
    repo.kustomize().words("build repo/apps/prod").exits(1);
    pin(&repo, &["apps/prod/kustomization.yaml"]);
    assert_eq!(renderers(&repo.built_apps("prod")).len(), 2);
}

#[test]
fn a_release_of_one_cluster_is_pinned_in_its_own_file_unless_an_overlay_would_replace_that() {
    let patch = format!(
        "patches:\n- patch: |\n    apiVersion: helm.toolkit.fluxcd.io/v2\n    kind: HelmRelease\n    metadata: {{name: own}}\n    spec:\n    {MIRROR}"
    );
    for (patches, file, count) in [("", "apps/prod/own.yaml", 1), (patch.as_str(), "apps/prod/kustomization.yaml", 2)] {
        let repo = Repo::offline(&claim("own", "old"));
        repo.put("apps/prod/own.yaml", &release("own", ""));
        repo.put("apps/prod/kustomization.yaml", &format!("resources: [own.yaml]\n{patches}"));
        pin(&repo, &[file]);
        assert_eq!(renderers(&repo.built_apps("prod")).len(), count);
    }
}

#[test]
fn a_folder_that_another_cluster_applies_too_is_left_alone() {
    let elsewhere = [
        ("clusters/staging/apps.yaml", kustomization("apps", "apps/prod", "")),
        ("clusters/staging/apps.yaml", kustomization("apps", "apps/${STAGE}", "")),
        ("apps/staging/kustomization.yaml", "resources: [../prod]\n".to_owned()),
    ];
    for (file, content) in elsewhere {
        let repo = Repo::offline(&claim("shop", "old"));
        repo.put(file, &content);
        pin(&repo, &["clusters/prod/apps.yaml"]);
        assert_eq!(renderers(&repo.built_apps("prod")).len(), 1);
    }
}

#[test]
fn a_kustomizations_objects_get_their_pins_as_its_patches_however_deep_it_is() {
    let repo = Repo::offline(&(claim("plain", "old") + &claim("p-deep", "old")));
    let inner = kustomization("inner", "inner", "  targetNamespace: shop\n  namePrefix: p-\n");
    repo.base(&(claim("plain", "new") + &inner));
    repo.put("inner/kustomization.yaml", "resources: [claim.yaml]\n");
    repo.put("inner/claim.yaml", &claim("deep", "new"));
    pin(&repo, &["apps/prod/kustomization.yaml", "clusters/prod/apps.yaml"]);
    let built = repo.built_apps("prod");
    let [plain, inner] =
        ["plain", "inner"].map(|name| built.iter().find(|own| own["metadata"]["name"] == name).unwrap());
    assert_eq!([plain, &repo.built(inner)[0]].map(|own| &own["spec"]["storageClassName"]), [&json!("old"); 2]);
    assert!(repo.built_apps("staging").iter().all(|own| !own.to_string().contains("holdfast")));
}

#[test]
fn one_folder_that_two_kustomizations_apply_gets_no_pin_of_either() {
    let repo = Repo::offline(&claim("shop", "old"));
    repo.put("clusters/prod/again.yaml", &kustomization("again", "apps/prod", "  targetNamespace: other\n"));
    pin(&repo, &["clusters/prod/apps.yaml"]);
}

#[test]
fn the_cluster_folders_own_objects_are_pinned_in_its_kustomization() {
    let repo = Repo::offline(&claim("top", "old"));
    repo.put("clusters/prod/top.yaml", &claim("top, namespace: shop", "new"));
    pin(&repo, &["clusters/prod/sync.yaml"]);
    assert_eq!(parse(&repo.get("clusters/prod/sync.yaml")).unwrap()[0]["spec"]["patches"][0]["target"]["name"], "top");
}

#[test]
fn a_pin_that_the_kustomization_would_undo_is_refused_and_nothing_is_written() {
    let repo = Repo::offline(&(deployment("web", "app: web", "app: web") + &claim("shop", "old")));
    repo.base(&(deployment("web", "app: web", "app: web") + &release("shop", "")));
    repo.put(
        "apps/prod/kustomization.yaml",
        "resources: [../base]\nlabels: [{pairs: {stage: prod}, includeSelectors: true}]\n",
    );
    repo.commit();
    repo.flux("--in-place").exits(1).stderr_has("keep the live value:  not possible");
    assert_eq!(repo.changed(), [""; 0]);
}

#[test]
fn pins_in_a_shared_file_stay_while_they_fit_and_are_never_rewritten() {
    let repo = Repo::offline(&claim("shop", "old"));
    repo.holdfast()
        .words("flux --release repo/apps/base/all.yaml repo/charts/shop -n shop --live live.yaml --in-place")
        .ok();
    repo.flux("--check").ok();
    repo.put("charts/shop/values.yaml", "class: old\n");
    repo.commit();
    repo.flux("--in-place").exits(2).stderr_has("apps/base/all.yaml");
    assert_eq!(repo.changed(), [""; 0]);
}

#[test]
fn a_patch_is_not_taken_for_a_release() {
    let repo = Repo::offline(&claim("shop", "old"));
    repo.put("apps/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: more/values.yaml}]\n");
    repo.put("apps/prod/more/values.yaml", &crate::support::flux::release("shop", ""));
    let words = "flux --release repo/apps/prod/more/values.yaml repo/charts/shop --live live.yaml --in-place";
    repo.holdfast().words(words).exits(2).stderr_has("is a patch of");
}
