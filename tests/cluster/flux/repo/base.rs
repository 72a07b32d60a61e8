//! `--base`, which needs no cluster.

use serde_json::Value;

use super::{Repo, eventful, release, stopped};
use crate::support::flux::claim;

fn judged(report: &Value) -> Vec<&str> {
    report["flux"]["applied"].as_array().unwrap().iter().map(|own| own["name"].as_str().unwrap()).collect()
}

#[test]
fn only_what_a_change_touches_is_judged() {
    let repo = Repo::offline("");
    let values = |class: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: values}}, data: {{values.yaml: 'class: {class}'}}}}\n"
        )
    };
    let releases = release("shop", "  valuesFrom: [{kind: ConfigMap, name: values}]\n") + &release("cart", "");
    repo.base(&(values("slow") + &releases));
    repo.commit();
    repo.put("apps/staging/kustomization.yaml", "resources: [../base]\nnamePrefix: other-\n");
    assert_eq!(judged(&repo.report("--base HEAD", 0)), [""; 0]);

    repo.base(&(values("fast") + &releases));
    let report = repo.report("--base HEAD --strict", 1);
    assert_eq!(
        (judged(&report), eventful(&report)),
        (vec!["apps", "shop"], vec!["PersistentVolumeClaim shop immutable".to_owned()])
    );

    repo.base(&(values("slow") + &releases));
    repo.put("charts/shop/values.yaml", "class: fast\n");
    let report = repo.report("--base HEAD", 1);
    assert_eq!(
        (judged(&report), eventful(&report)),
        (vec!["cart", "shop"], vec!["PersistentVolumeClaim cart immutable".to_owned()])
    );
    repo.flux("--base nowhere").exits(2).stderr_has("--base nowhere");
    repo.flux("--base=--output=x").exits(2);
}

#[test]
fn a_branch_is_compared_with_the_merge_base_and_an_earlier_commit_with_the_base_itself() {
    let repo = Repo::offline("");
    repo.commit();
    repo.git("branch change");
    repo.base(&(release("shop", "") + &claim("later", "slow")));
    repo.commit();
    repo.git("checkout --quiet change");
    assert_eq!(stopped(&repo.report("--base main", 1)), ["later"]);

    repo.put("charts/shop/values.yaml", "class: slow\nunused: true\n");
    assert_eq!(judged(&repo.report("--base main", 0)), ["shop"]);
    repo.commit();
    assert_eq!(judged(&repo.report("--base main", 0)), ["shop"]);
}

#[test]
fn a_pin_outlasts_later_changes_and_is_missed_when_it_goes() {
    let repo = Repo::offline("");
    let base = |class: &str, more: &str| {
        repo.base(&(release("shop", &format!("  values: {{class: {class}, {more}}}\n")) + &claim("plain", class)))
    };
    base("slow", "");
    repo.commit();
    base("fast", "");
    repo.flux("--base HEAD --in-place --on-change pin").ok();
    repo.flux("--base HEAD --strict").ok();
    repo.commit();

    base("fast", "unrelated: true");
    repo.flux("--base HEAD --in-place").ok();
    assert_eq!(repo.changed(), ["apps/base/all.yaml"]);
    repo.git("checkout HEAD~ -- apps/prod clusters");
    repo.flux("--base HEAD")
        .exits(1)
        .stdout_has("lacks the pin of PersistentVolumeClaim shop/shop")
        .stdout_has("shop/plain");
}

#[test]
fn a_pin_that_only_the_cluster_called_for_is_not_taken_for_needless() {
    let repo = Repo::offline(&claim("shop", "old"));
    repo.commit();
    repo.flux("--in-place").ok();
    repo.flux("--base HEAD").ok();
}

#[test]
fn a_pruned_claim_and_the_claims_of_a_pruned_or_renamed_release_need_consent() {
    let repo = Repo::offline("");
    let stays = release("cart", "");
    repo.base(&format!("{stays}{}{}", release("shop", ""), claim("plain", "slow")));
    repo.commit();
    for rest in [String::new(), release("shop", "  releaseName: store\n")] {
        repo.base(&format!("{stays}{rest}"));
        let report = repo.report("--base HEAD", 1);
        assert_eq!(stopped(&report), ["plain", "shop"]);
        repo.flux("--base HEAD --consent pvc/plain,pvc/shop").exits(1);
        repo.flux("--base HEAD --consent pvc/shop/plain,pvc/shop/shop").ok();
    }
    repo.git("rm --force clusters/prod/apps.yaml");
    repo.flux("--base HEAD").exits(1).stdout_has("it goes with HelmRelease shop/cart");
}

#[test]
fn a_pruned_custom_resource_that_may_hold_data_needs_consent() {
    let repo = Repo::offline("");
    let stays = claim("plain", "slow");
    for (api_version, kind) in [("postgresql.cnpg.io/v1", "Cluster"), ("argoproj.io/v1alpha1", "Application")] {
        repo.base(&format!(
            "{stays}---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: db}}, spec: {{}}}}\n"
        ));
        repo.commit();
        repo.base(&stays);
        assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["db"]);
        repo.flux(&format!("--base HEAD --consent {kind}/shop/db")).ok();
    }
}
