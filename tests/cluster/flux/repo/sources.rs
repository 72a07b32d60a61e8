//! Sources that holdfast cannot fetch: those that `--source` gives, and the bootstrap artifact.

use super::status::oci_source;
use super::{Repo, eventful, kustomization, stopped};
use crate::support::flux::claim;

fn from_artifact(repo: &Repo, files: &[&str]) {
    for file in files {
        repo.put(file, &repo.get(file).replace("GitRepository", "OCIRepository"));
    }
}

#[test]
fn the_bootstrap_artifact_is_taken_for_the_repository() {
    let repo = Repo::offline("");
    from_artifact(&repo, &["clusters/prod/sync.yaml", "clusters/prod/apps.yaml"]);
    repo.put("clusters/prod/source.yaml", &oci_source("flux-system", "tag: latest"));
    repo.base(&(claim("one", "slow") + &claim("two", "slow")));
    repo.commit();
    assert!(eventful(&repo.report("--base HEAD --strict", 0)).is_empty());
    repo.base(&claim("one", "slow"));
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["two"]);
    repo.flux("--base HEAD").exits(1).stdout_has("OCIRepository flux-system/flux-system is taken to hold ./");

    repo.put("clusters/prod/source.yaml", &oci_source("flux-system", "tag: 1.0.0"));
    repo.flux("--base HEAD").exits(2).stdout_has("--source oci://127.0.0.1:9/flux-system=DIR");
}

#[test]
fn the_bootstrap_artifact_can_be_a_folder_around_the_clusters() {
    let repo = Repo::offline("");
    let source = |text: String| text.replace("GitRepository", "OCIRepository");
    repo.put(
        "k8s/prod/sync.yaml",
        &source(kustomization("flux-system", "prod", "") + &kustomization("apps", "shop", "")),
    );
    repo.put("k8s/shop/all.yaml", &claim("data", "slow"));
    repo.commit();
    repo.put("k8s/shop/all.yaml", &claim("data", "fast"));
    let check = repo.holdfast().words("flux --repo repo --path k8s/prod --base HEAD");
    check.exits(1).stdout_has("storageClassName").stdout_has("taken to hold ./k8s");
}

#[test]
fn a_given_folder_stands_for_an_artifact_inside_the_repository_or_beside_it() {
    let repo = Repo::offline(&claim("data", "slow"));
    let apps = kustomization("published", "", "  targetNamespace: shop\n");
    let apps = apps.replace("GitRepository, name: flux-system", "OCIRepository, name: published");
    repo.put("clusters/prod/published.yaml", &(oci_source("published", "tag: latest") + &apps));
    repo.put("published/all.yaml", &claim("data", "slow"));
    repo.commit();
    repo.put("published/all.yaml", &claim("data", "fast"));
    repo.write("beside/all.yaml", claim("data", "fast"));
    let conflict = ["PersistentVolumeClaim data immutable"];
    let given = "--source oci://127.0.0.1:9/published";
    assert_eq!(eventful(&repo.report(&format!("--base HEAD {given}=repo/published"), 1)), conflict);
    assert_eq!(eventful(&repo.report(&format!("{given}/=beside"), 1)), conflict);
    repo.flux(&format!("{given}=absent")).exits(2).stderr_has("--source oci://127.0.0.1:9/published=absent");
    repo.flux("--source beside").exits(2).stderr_has("it takes a URL");
}

#[test]
fn a_given_folder_stands_for_a_chart_of_a_registry() {
    let repo = Repo::offline("");
    let chart = "{kind: OCIRepository, name: chart, namespace: flux-system}";
    repo.put("clusters/prod/chart.yaml", &oci_source("chart", "tag: 1.0.0"));
    repo.base(&format!("{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: shop}}, spec: {{chartRef: {chart}}}}}"));
    repo.commit();
    repo.put("charts/shop/values.yaml", "class: fast\n");
    let report = repo.report("--base HEAD --source oci://127.0.0.1:9/chart=repo/charts/shop", 1);
    assert_eq!(eventful(&report), ["PersistentVolumeClaim shop immutable"]);
}
