//! Claims and volumes, which go only with consent and leave their data behind.

use serde_json::Value;

use super::manifests::*;
use super::shop::{Shop, reclaim_policy, state, uid};
use crate::support::eventually;

pub(super) const CONSENT: &str = "--consent pvc/data";

pub(super) fn shop_with_claim(name: &str) -> Shop<'static> {
    let shop = Shop::new(name);
    shop.apply(&(storage() + &claim("old")));
    shop.await_bound(1);
    shop
}

fn make_stuck(shop: &Shop) {
    shop.kubectl(
        r#"patch pvc data --type json -p '[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]'"#,
    )
    .ok();
    shop.kubectl("delete pvc data --wait=false").ok();
}

fn class_of_claim(shop: &Shop) -> String {
    shop.get("pvc/data")["spec"]["storageClassName"].as_str().unwrap().replace(&shop.name, "NS")
}

#[test]
fn a_blanket_recreate_touches_nothing_when_a_claim_conflicts() {
    let shop = shop_with_claim("blanket");
    shop.apply(&deployment("a"));
    let deployment_was = shop.uid("deployment/web");
    let after = deployment("b")
        + &claim("new").replace("{name: data}", "{name: data, annotations: {holdfast/recreate: 'true'}}");
    shop.refuses(shop.recreate("--consent pvc/other", &after), 1, "pvc/data").stderr_has("needs consent by name");
    assert_eq!(shop.uid("deployment/web"), deployment_was);
}

#[test]
fn the_old_volume_is_retained_and_named() {
    let shop = shop_with_claim("keep");
    let old = shop.uid("pvc/data");
    shop.recreate(CONSENT, &claim("new")).ok().stderr_has("kept PersistentVolume re-keep-old");
    shop.await_bound(1);
    assert_eq!(class_of_claim(&shop), "NS-new");
    eventually("the volume is released", || shop.get("pv/NS-old")["status"]["phase"] == "Released");
    let volume = shop.get("pv/NS-old");
    assert_eq!((reclaim_policy(&volume), &volume["spec"]["claimRef"]["uid"]), ("Retain", &old.into()));
}

#[test]
fn consent_alone_replaces_nothing() {
    let shop = shop_with_claim("same");
    shop.refuses(shop.recreate(CONSENT, &claim("old")), 0, "pvc/data").stderr_has("nothing to replace");
    let empty = Shop::new("first");
    empty.recreate(CONSENT, &claim("new")).ok().stderr_has("nothing to replace");
    assert_eq!(empty.find("pvc/data"), None);
}

#[test]
fn a_rule_by_name_can_release_the_old_volume() {
    let shop = shop_with_claim("release");
    let rule = "{match: {kind: pvc, name: data}, onChange: recreate, oldVolume: release}";
    shop.sandbox.write("policy.yaml", format!("{{apiVersion: holdfast/v1, kind: Policy, spec: {{rules: [{rule}]}}}}"));
    shop.holdfast("recreate --yes --policy policy.yaml", &claim("new")).ok();
    eventually("the volume is free", || shop.get("pv/NS-old")["status"]["phase"] == "Available");
    assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Retain");
}

#[test]
fn the_old_volume_is_deleted_only_as_the_policy_says() {
    let flags = format!("{CONSENT} --old-volume delete");
    let shop = shop_with_claim("delete");
    shop.recreate(&flags, &claim("new")).ok().stderr_has("is DELETED");
    eventually("the volume is gone", || shop.find("pv/NS-old").is_none());
    shop.restore(CONSENT).exits(1).stderr_has("is deleted, or belongs to another claim");
    assert_eq!(class_of_claim(&shop), "NS-new");

    let shop = shop_with_claim("provisioned");
    shop.kubectl("annotate pv NS-old pv.kubernetes.io/provisioned-by=disk.example.com").ok();
    shop.recreate(&flags, &claim("new")).ok().stderr_has("disk.example.com now deletes");
    assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Delete");
}

#[test]
fn a_lost_claim_is_replaced_and_a_volume_that_is_anothers_is_left_alone() {
    let shop = shop_with_claim("lost");
    shop.apply(&claim("none").replace("{name: data}", "{name: other}"));
    let other = shop.uid("pvc/other");
    let patch = format!(r#"{{"spec":{{"claimRef":{{"name":"other","uid":"{other}"}}}}}}"#);
    shop.kubectl("patch pv NS-old --type merge -p").arg(patch).ok();
    eventually("the claim is lost", || shop.get("pvc/data")["status"]["phase"] == "Lost");

    shop.recreate(&format!("{CONSENT} --old-volume delete"), &claim("new")).ok().stderr_has("belongs to another claim");
    assert_eq!(class_of_claim(&shop), "NS-new");
    let volume = shop.get("pv/NS-old");
    assert_eq!((reclaim_policy(&volume), &volume["metadata"]["deletionTimestamp"]), ("Delete", &Value::Null));
}

#[test]
fn a_stuck_claim_loses_its_finalizers_only_on_request() {
    let shop = shop_with_claim("stuck");
    shop.apply(&deployment("a"));
    let (old, web) = (shop.uid("pvc/data"), shop.uid("deployment/web"));
    make_stuck(&shop);
    let after = claim("new") + &deployment("b");
    let output = shop.recreate(&format!("{CONSENT} --wait 2s"), &after).exits(2);
    output.stderr_has("gave up after 2s").stderr_has("held by example.com/hold").stderr_has("--clear-finalizers");
    assert_eq!((shop.uid("pvc/data"), shop.uid("deployment/web")), (old, web));
    assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Retain");

    shop.recreate(&format!("{CONSENT} --wait 5s --clear-finalizers"), &after)
        .ok()
        .stderr_has("waiting for PersistentVolumeClaim");
    assert_eq!((class_of_claim(&shop), state(&shop.backup())), ("NS-new".into(), "finished".into()));
}

#[test]
fn a_claim_in_use_is_neither_deleted_nor_stripped_of_its_finalizers() {
    let shop = shop_with_claim("in-use");
    shop.apply(&mounting("a"));
    shop.schedule(&shop.await_pods(1)[0]);
    let flags = format!("{CONSENT} --wait 1s --clear-finalizers");
    shop.refuses(shop.recreate(&flags, &claim("new")), 1, "pvc/data").stderr_has("scale that down first");

    make_stuck(&shop);
    shop.recreate(&flags, &claim("new")).exits(2).stderr_has("is in use by Pod web-");
    assert_eq!(shop.get("pvc/data")["metadata"]["finalizers"].as_array().unwrap().len(), 2);
}

#[test]
fn a_workload_that_is_replaced_too_lets_go_of_the_claim_first() {
    let shop = shop_with_claim("holder");
    // With no grace period the pod goes although there is no kubelet.
    let web = |app| mounting(app) + "      terminationGracePeriodSeconds: 0\n";
    shop.apply(&web("a"));
    shop.schedule(&shop.await_pods(1)[0]);
    let log = shop.recreate(CONSENT, &(claim("new") + &web("b"))).ok().stderr;
    let steps =
        ["deleted Deployment", "deleted PersistentVolumeClaim", "created PersistentVolumeClaim", "created Deployment"];
    assert!(steps.map(|step| log.find(step).unwrap()).is_sorted(), "{log}");
}

#[test]
fn a_class_that_does_not_exist_deletes_nothing() {
    let shop = shop_with_claim("typo");
    shop.refuses(shop.recreate(CONSENT, &claim("nwe")), 1, "pvc/data").stderr_has("There is no StorageClass");
    shop.recreate(CONSENT, &(class("next", false) + &claim("next"))).ok();
}

#[test]
fn a_claim_that_names_its_old_volume_binds_it_again() {
    let shop = shop_with_claim("reuse");
    let old = shop.uid("pvc/data");
    let selecting =
        claim("old") + "  volumeName: NS-old\n  selector: {matchExpressions: [{key: a, operator: DoesNotExist}]}\n";
    shop.recreate(&format!("{CONSENT} --old-volume delete"), &selecting)
        .ok()
        .stderr_has("binds volume re-reuse-old again");
    shop.await_bound(1);
    assert_ne!(shop.uid("pvc/data"), old);
    assert_eq!(shop.get("pv/NS-old")["spec"]["claimRef"]["uid"], shop.uid("pvc/data"));
}

#[test]
fn a_volume_goes_only_with_its_claim_and_both_come_back() {
    let shop = shop_with_claim("volume");
    let moved = volume("old", "old").replace("volumeHandle: old", "volumeHandle: moved");
    shop.refuses(shop.recreate("--consent pv/NS-old", &moved), 1, "pv/NS-old").stderr_has("is bound to it");

    let consent = format!("{CONSENT} --consent pv/NS-old");
    shop.recreate(&consent, &(moved + &claim("new"))).ok();
    assert_eq!(shop.get("pv/NS-old")["spec"]["csi"]["volumeHandle"], "moved");
    shop.await_bound(1);
    shop.restore(&consent).ok();
    let (volume, claim) = (shop.get("pv/NS-old"), shop.get("pvc/data"));
    assert_eq!((&volume["spec"]["csi"]["volumeHandle"], reclaim_policy(&volume)), (&"old".into(), "Delete"));
    assert_eq!(volume["spec"]["claimRef"]["uid"], uid(&claim));
}
