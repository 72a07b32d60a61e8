//! What cannot be rendered or followed fails a change that may touch it, and no other.

use super::{Repo, eventful, kustomization, release};
use crate::support::flux::claim;

pub(super) fn oci_source(name: &str, reference: &str) -> String {
    format!(
        "---\n{{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {{name: {name}, namespace: flux-system}}, \
         spec: {{url: 'oci://127.0.0.1:9/{name}', ref: {{{reference}}}}}}}\n"
    )
}

#[test]
fn a_change_that_breaks_a_release_or_a_kustomization_fails() {
    let repo = Repo::offline("");
    repo.commit();
    for broken in [
        release("shop", "  values: {class: '['}\n"),
        release("shop", "").replace("charts/shop", "charts/shp"),
        release("shop", "").replace("name: flux-system", "name: other"),
    ] {
        repo.base(&broken);
        assert_eq!(eventful(&repo.report("--base HEAD", 2)), ["HelmRelease shop unchecked"]);
    }
    let told = repo.flux("--base HEAD").exits(2).stdout;
    let skip = told.lines().find_map(|line| line.split_once("unjudged:")).unwrap().1;
    repo.flux("--base HEAD --strict").words(skip).ok();

    repo.put("apps/prod/kustomization.yaml", "resources: [absent.yaml]\n");
    assert_eq!(eventful(&repo.report("--base HEAD", 2)), ["Kustomization apps unchecked"]);
}

#[test]
fn what_a_change_cannot_touch_is_counted_and_fails_only_a_strict_run() {
    let repo = Repo::offline("");
    let from = |name: &str| {
        kustomization(name, "", "").replace("GitRepository, name: flux-system", &format!("OCIRepository, name: {name}"))
    };
    let lost = |version: &str| {
        let sources = oci_source("fixed", &format!("tag: {version}")) + &oci_source("floating", "tag: latest");
        sources + &from("fixed") + &from("floating") + &kustomization("broken", "broken", "")
    };
    repo.put("clusters/prod/lost.yaml", &lost("1.0.0"));
    repo.put("broken/kustomization.yaml", "resources: [absent.yaml]\n");
    repo.commit();
    repo.base(&(release("shop", "") + &claim("more", "slow")));
    let unchecked = ["broken", "fixed", "floating"].map(|name| format!("Kustomization {name} unchecked"));
    let mut found = eventful(&repo.report("--base HEAD", 0));
    found.sort();
    assert_eq!(found, unchecked);
    repo.flux("--base HEAD --strict").exits(2);

    for (file, content, touched) in [
        ("clusters/prod/lost.yaml", lost("2.0.0"), "fixed"),
        ("broken/more.yaml", claim("more", "slow"), "broken,Kustomization/flux-system/floating"),
        ("published/claim.yaml", claim("more", "slow"), "floating"),
    ] {
        repo.commit();
        repo.put(file, &content);
        repo.flux("--base HEAD").exits(2);
        repo.flux(&format!("--base HEAD --skip Kustomization/flux-system/{touched}")).ok();
    }
}

#[test]
fn pruning_what_cannot_be_followed_fails() {
    let repo = Repo::offline("");
    repo.put("clusters/prod/lost.yaml", &kustomization("lost", "data", "").replace("GitRepository", "Bucket"));
    repo.commit();
    repo.git("rm --quiet clusters/prod/lost.yaml");
    repo.flux("--base HEAD").exits(2).stdout_has("Kustomization flux-system/lost is pruned");
    repo.flux("--base HEAD --strict --skip Kustomization/flux-system/lost").ok();
}

/// kustomize-controller dry-runs the whole manifest before it applies those rules.
#[test]
fn a_kustomizations_ignore_rules_lift_no_conflict() {
    let repo = Repo::offline(&claim("data", "slow"));
    repo.apps("prod", "  targetNamespace: shop\n  ignore: [{paths: [/spec/storageClassName]}]\n");
    repo.base(&claim("data", "fast"));
    assert_eq!(eventful(&repo.report("--on-change abort", 1)), ["PersistentVolumeClaim data immutable"]);
}
