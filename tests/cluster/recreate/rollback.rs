//! A rollback is judged as Helm makes it, and the one that follows a failure is Helm's own.

use super::helm::{STUCK_HOOK, install, plain, statuses, upgrade};
use super::manifests::*;
use super::shop::Shop;
use crate::support::Helm;

fn mode(shop: &Shop) -> serde_json::Value {
    shop.get("configmap/settings")["data"]["mode"].take()
}

#[test]
fn a_rollback_to_a_kept_object_is_stopped_where_helm_would_fail_halfway() {
    for helm in Helm::BOTH {
        let shop = Shop::new("kept-back");
        let kept = secret("hush").replace("name: keys", "name: keys, annotations: {helm.sh/resource-policy: keep}");
        install(&shop, helm, &(settings("old", false) + &kept));
        upgrade(&shop, &shop.sandbox, helm, &settings("new", false), "").ok();
        if helm == Helm::V3 {
            plain(&shop, helm, "holdfast rollback app 1").exits(1).stderr_has("not in the last revision: Secret");
            assert_eq!(statuses(&shop, helm), ["superseded", "deployed"]);
            upgrade(&shop, &shop.sandbox, helm, &(settings("old", false) + &kept), "").ok();
        } else {
            plain(&shop, helm, "holdfast rollback app 1").ok();
        }
        assert_eq!(mode(&shop), "old");
    }
}

#[test]
fn a_hook_that_would_fail_a_rollback_stops_it_first() {
    let shop = Shop::new("hook-back");
    let annotations =
        "annotations: {helm.sh/hook: 'pre-upgrade,pre-rollback', helm.sh/hook-delete-policy: hook-failed}";
    let chart = settings("old", false) + &secret("hush").replace("name: keys", &format!("name: keys, {annotations}"));
    install(&shop, Helm::V3, &chart);
    plain(&shop, Helm::V3, "upgrade app ./app").ok();
    plain(&shop, Helm::V3, "holdfast rollback app 1").exits(1).stderr_has("Secret");
    assert_eq!(statuses(&shop, Helm::V3), ["superseded", "deployed"]);
    plain(&shop, Helm::V3, "holdfast rollback app 1 --no-hooks").ok();
}

#[test]
fn a_revision_goes_back_by_its_own_way_of_applying() {
    let shop = Shop::new("method-back");
    install(&shop, Helm::V3, &settings("old", false));
    shop.sandbox.holdfast().with_helm(Helm::V4).words("install helm").ok();
    upgrade(&shop, &shop.sandbox, Helm::V4, &settings("new", false), "--server-side=true").ok();
    shop.kubectl(r#"patch configmap settings -p '{"data": {"mode": "by-hand"}}'"#).ok();
    plain(&shop, Helm::V4, "holdfast rollback app 1 --server-side=true").exits(1).stderr_has("kubectl-patch");
    plain(&shop, Helm::V4, "holdfast rollback app 1").ok();
    assert_eq!(mode(&shop), "old");
}

#[test]
fn the_rollback_after_a_failure_has_the_upgrades_flags_and_prunes_no_history() {
    let shop = Shop::new("flags-back");
    install(&shop, Helm::V3, &settings("old", true));
    for _ in 0..9 {
        plain(&shop, Helm::V3, "upgrade app ./app").ok();
    }
    shop.sandbox.holdfast().with_helm(Helm::V4).words("install helm").ok();
    let flags = "--rollback-on-failure --timeout 3s --history-max 0 --server-side=true --force-conflicts";
    upgrade(&shop, &shop.sandbox, Helm::V4, &(settings("new", true) + STUCK_HOOK), flags).exits(1);
    let history = statuses(&shop, Helm::V4);
    assert_eq!((history.len(), &history[11], mode(&shop)), (12, &"deployed".into(), "old".into()));
}
