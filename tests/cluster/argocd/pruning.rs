//! What a sync prunes, and what goes with an Application, in a comparison of two commits.

use super::{CASCADES, PRUNES, Repo, application};
use crate::support::flux::claim;
use crate::support::repository::{eventful, stopped};

fn with_option(option: &str) -> String {
    format!(", annotations: {{argocd.argoproj.io/sync-options: {option}}}")
}

#[test]
fn a_dropped_claim_stops_the_change_wherever_a_sync_can_prune_it() {
    let spares = "  syncPolicy: {automated: {prune: true}, syncOptions: [Prune=false]}\n";
    for (policy, metadata, status) in [
        (PRUNES, String::new(), 1),
        ("", String::new(), 1),
        ("  syncPolicy: {automated: {}}\n", String::new(), 0),
        (spares, String::new(), 0),
        (spares, with_option("Prune=true"), 1),
        (PRUNES, with_option("Prune=false"), 0),
        (PRUNES, with_option("Delete=false"), 1),
        (PRUNES, ", annotations: {helm.sh/resource-policy: keep}".to_owned(), 1),
    ] {
        let repo = Repo::offline();
        repo.apps(&application("shop", "path: plain", policy));
        repo.put("plain/all.yaml", &(claim("stays", "slow") + &claim(&format!("goes{metadata}"), "slow")));
        repo.commit();
        repo.put("plain/all.yaml", &claim("stays", "slow"));
        assert_eq!(stopped(&repo.report("--base HEAD", status)).len(), status as usize, "{policy} {metadata}");
        repo.argocd("--base HEAD --consent pvc/shop/goes").ok();
    }
}

#[test]
fn a_deleted_application_takes_its_objects_along_only_with_the_finalizer() {
    for (finalizer, metadata, lost) in [
        (CASCADES, String::new(), &["data"][..]),
        (CASCADES, with_option("Prune=false"), &["data"]),
        (CASCADES, with_option("Delete=false"), &[]),
        (CASCADES, ", annotations: {helm.sh/resource-policy: keep}".to_owned(), &[]),
        ("", String::new(), &[]),
    ] {
        let repo = Repo::offline();
        let stays = application("stays", "path: charts/shop", "");
        repo.apps(&(stays.clone() + &application(&format!("team{CASCADES}"), "path: team", PRUNES)));
        repo.put("team/all.yaml", &application(&format!("shop{finalizer}"), "path: plain", PRUNES));
        repo.put("plain/all.yaml", &claim(&format!("data{metadata}"), "slow"));
        repo.commit();
        repo.apps(&stays);
        assert_eq!(stopped(&repo.report("--base HEAD", i32::from(!lost.is_empty()))), lost, "{finalizer} {metadata}");
    }
}

#[test]
fn another_destination_or_release_name_leaves_the_data_behind() {
    let repo = Repo::offline();
    let shop = application("shop", "path: charts/shop", PRUNES);
    repo.apps(&shop);
    repo.commit();
    for (old, new) in
        [("namespace: shop", "namespace: other"), ("charts/shop", "charts/shop, helm: {releaseName: other}")]
    {
        repo.apps(&shop.replace(old, new));
        assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["shop"]);
    }
    repo.apps(&shop.replace("kubernetes.default.svc", "east.example.com"));
    repo.argocd("--base HEAD").exits(1).stdout_has("starts without its data");
    repo.apps(&shop.replace("server: 'https://kubernetes.default.svc'", "name: in-cluster"));
    repo.argocd("--base HEAD").ok();
}

#[test]
fn a_renamed_application_meets_the_objects_of_the_old_one() {
    let repo = Repo::offline();
    repo.apps(&application("old", "path: plain", PRUNES));
    repo.put("plain/all.yaml", &claim("data", "slow"));
    repo.commit();
    repo.apps(&application("new", "path: plain", PRUNES));
    repo.argocd("--base HEAD").ok();
    repo.put("plain/all.yaml", &claim("data", "fast"));
    assert_eq!(eventful(&repo.report("--base HEAD --on-change abort", 1)), ["PersistentVolumeClaim data immutable"]);
}

#[test]
fn an_ignored_field_is_no_conflict_only_where_the_sync_respects_that() {
    let repo = Repo::offline();
    let rule = "  ignoreDifferences: [{kind: PersistentVolumeClaim, jqPathExpressions: [.spec.storageClassName]}]\n";
    repo.apps(&application("shop", "path: charts/shop", rule));
    repo.commit();
    repo.put("charts/shop/values.yaml", "class: fast");
    repo.argocd("--base HEAD --on-change abort").exits(1);
    let respects = format!("{rule}  syncPolicy: {{syncOptions: [RespectIgnoreDifferences=true]}}\n");
    repo.apps(&application("shop", "path: charts/shop", &respects));
    repo.argocd("--base HEAD --on-change abort").ok();
}
