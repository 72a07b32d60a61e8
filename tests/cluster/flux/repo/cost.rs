//! Under `--base`, what a change cannot reach is not built, and all that it can reach is.

use super::{Repo, eventful, kustomization, release};
use crate::support::flux::claim;

const APPS: [&str; 5] = ["a", "b", "c", "d", "e"];

fn settings(name: &str, key: &str, value: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{key}: '{value}'}}}}\n")
}

/// Each application has a Kustomization and a release. Some take a part from elsewhere.
fn fleet() -> Repo {
    let repo = Repo::offline("");
    let mut all = kustomization("settings", "settings", "  targetNamespace: flux-system\n");
    for app in APPS {
        let from = if app == "d" { ", substituteFrom: [{kind: ConfigMap, name: variables}]" } else { "" };
        let spec = format!("  targetNamespace: flux-system\n  postBuild: {{substitute: {{APP: {app}}}{from}}}\n");
        all += &kustomization(app, &format!("apps/{app}"), &spec);
        repo.put(&format!("apps/{app}/all.yaml"), &release(app, ""));
    }
    repo.put("clusters/prod/apps.yaml", &all);
    repo.put(
        "settings/all.yaml",
        &(settings("c-values", "values.yaml", "class: slow") + &settings("variables", "CLASS", "slow")),
    );
    repo.put("shared/kustomization.yaml", "resources: [claim.yaml]\n");
    repo.put("shared/claim.yaml", &claim("'${APP}-shared'", "slow"));
    for app in ["a", "b"] {
        repo.put(&format!("apps/{app}/kustomization.yaml"), "resources: [all.yaml, ../../shared]\n");
    }
    repo.put("apps/c/all.yaml", &release("c", "  valuesFrom: [{kind: ConfigMap, name: '${APP}-values'}]\n"));
    repo.put("apps/d/all.yaml", &release("d", "  values: {class: '${CLASS}'}\n"));
    repo.put("apps/e/all.yaml", &release("e", "  valuesFrom: [{kind: ConfigMap, name: own}]\n"));
    let generator =
        "configMapGenerator: [{name: own, files: [values.yaml=own.yaml], options: {disableNameSuffixHash: true}}]";
    repo.put("apps/e/kustomization.yaml", &format!("resources: [all.yaml]\n{generator}\n"));
    repo.put("apps/e/own.yaml", "class: slow\n");
    std::fs::remove_file(repo.dir().join("repo/clusters/prod/sync.yaml")).unwrap();
    repo.commit();
    repo
}

#[test]
fn a_change_to_one_application_builds_that_one() {
    let repo = fleet();
    // The cluster's folder, and the one that has the variables.
    assert_eq!(repo.renders(repo.flux("--base HEAD"), 0), [0, 2]);
    repo.put("apps/a/all.yaml", &release("a", "  values: {class: fast}\n"));
    assert_eq!(repo.renders(repo.flux("--base HEAD"), 1), [2, 4]);
}

#[test]
fn a_change_to_what_applications_share_reaches_each_that_uses_it() {
    let repo = fleet();
    for (file, old, reached) in [
        ("shared/claim.yaml", "slow", &["a-shared", "b-shared"][..]),
        ("settings/all.yaml", "class: slow", &["c"]),
        ("settings/all.yaml", "CLASS: 'slow", &["d"]),
        ("apps/e/own.yaml", "slow", &["e"]),
        ("charts/shop/values.yaml", "slow", &["a", "b"]),
    ] {
        repo.put(file, &repo.get(file).replace(old, &old.replace("slow", "fast")));
        let conflicts = Vec::from_iter(reached.iter().map(|name| format!("PersistentVolumeClaim {name} immutable")));
        assert_eq!(eventful(&repo.report("--base HEAD", 1)), conflicts, "{file}");
        repo.git("checkout .");
    }
}
