//! Kills a run after each of its writes, and finds nothing lost after a rerun.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::claims::{CONSENT, shop_with_claim};
use super::helm::{install, upgrade};
use super::manifests::*;
use super::shop::{RECREATE, Shop, backups, reclaim_policy, state};
use super::stateful::{settled, size};
use crate::support::kill::{after_each_write, kill, nth};
use crate::support::proxy::{Fault, Proxy, Seen};
use crate::support::{Helm, Sandbox};

fn before() -> String {
    claim("old") + &stateful_set("a", "1Gi") + &balancer("a") + &secret("first-hush")
}

/// The claim moves, the set hands its pods over and grows, and the Service must keep its address.
fn after() -> String {
    claim("new") + &stateful_set("b", "2Gi") + &balancer("b") + &secret("second-hush")
}

/// What must come through: the set's claims, and the Service's allocations.
fn valuables(shop: &Shop) -> (Vec<String>, Value, Value) {
    let spec = shop.get("service/front")["spec"].clone();
    (settled(shop).1, spec["clusterIP"].clone(), spec["ports"].clone())
}

fn stocked(name: &str) -> Shop<'static> {
    let shop = Shop::new(name);
    shop.apply(&(storage() + &disks(true) + &before()));
    shop.await_bound(3);
    shop.sandbox.write("after.yaml", shop.fill(&after()));
    shop
}

#[track_caller]
fn assert_replaced(shop: &Shop) {
    assert_eq!(shop.get("pvc/data")["spec"]["storageClassName"], shop.fill("NS-new"));
    assert_eq!(shop.get("secret/keys")["data"]["token"], "c2Vjb25kLWh1c2g=");
    assert_eq!(shop.get("service/front")["spec"]["loadBalancerClass"], "example.com/b");
    assert!(shop.list("pods").iter().all(|pod| pod["metadata"]["labels"]["app"] == "b"));
    assert_eq!([size(shop, "pvc/disk-db-0"), size(shop, "pvc/disk-db-1")], ["2Gi", "2Gi"]);
    let volume = shop.get("pv/NS-old");
    assert_eq!((reclaim_policy(&volume), &volume["spec"]["claimRef"]), ("Retain", &Value::Null));

    assert_eq!(state(&shop.backup()), "finished");
    let backup: Value = serde_json::from_slice(&std::fs::read(shop.backup()).unwrap()).unwrap();
    let entries = &backup["spec"]["entries"];
    assert_eq!(entries[0]["old"]["data"]["token"], "Zmlyc3QtaHVzaA==");
    assert_eq!(reclaim_policy(&entries[1]["volume"]), "Delete");
    assert_eq!(entries[3]["old"]["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
}

#[track_caller]
fn assert_restored(shop: &Shop) {
    let volume = shop.get("pv/NS-old");
    assert_eq!((reclaim_policy(&volume), &volume["spec"]["claimRef"]["uid"]), ("Delete", &shop.uid("pvc/data").into()));
    assert_eq!(shop.get("secret/keys")["data"]["token"], "Zmlyc3QtaHVzaA==");
    assert_eq!(shop.get("service/front")["spec"]["loadBalancerClass"], "example.com/a");
    assert_eq!(shop.get("statefulset/db")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
    assert!(shop.list("pods").iter().all(|pod| pod["metadata"]["labels"]["app"] == "a"));
    assert_eq!(state(&shop.backup()), "restored");
}

const FLAGS: &str = "--consent pvc/data --old-volume release";

#[test]
fn a_rerun_finishes_a_recreation_killed_after_any_write() {
    after_each_write(18, 1, |writes| {
        let shop = stocked("killed");
        let (had, words) = (valuables(&shop), format!("{RECREATE} {FLAGS} after.yaml"));
        let killed = kill(&shop.sandbox, nth(writes), |sandbox| shop.holdfast_in(sandbox, &words, ""));
        shop.holdfast(&words, "").ok();
        assert_eq!(valuables(&shop), had, "after {writes} writes");
        assert_replaced(&shop);
        killed
    });
}

#[test]
fn a_restore_undoes_a_recreation_killed_after_any_write() {
    after_each_write(18, 1, |writes| {
        let shop = stocked("undone");
        let (had, words) = (valuables(&shop), format!("{RECREATE} {FLAGS} after.yaml"));
        let killed = kill(&shop.sandbox, nth(writes), |sandbox| shop.holdfast_in(sandbox, &words, ""));
        shop.restore(CONSENT).ok();
        assert_eq!(valuables(&shop), had, "after {writes} writes");
        assert_restored(&shop);
        killed
    });
}

#[test]
fn a_rerun_finishes_a_restore_killed_after_any_write() {
    after_each_write(19, 1, |writes| {
        let shop = stocked("re-restored");
        let had = valuables(&shop);
        shop.recreate(CONSENT, &after()).ok();
        shop.await_bound(3);
        settled(&shop);
        let words = format!("restore --yes {CONSENT}");
        let killed =
            kill(&shop.sandbox, nth(writes), |sandbox| shop.holdfast_in(sandbox, &words, "").arg(shop.backup()));
        shop.restore(CONSENT).ok();
        assert_eq!(valuables(&shop), had, "after {writes} writes");
        assert_restored(&shop);
        assert_eq!(reclaim_policy(&shop.get("pv/NS-new")), "Retain");
        killed
    });
}

fn installed(name: &str, helm: Helm) -> Shop<'static> {
    let shop = Shop::new(name);
    shop.apply(&(storage() + &disks(true)));
    install(&shop, helm, &before());
    shop.await_bound(3);
    shop
}

fn a_rerun_finishes_an_upgrade_killed_after_any_write(helm: Helm) {
    after_each_write(15, 1, |writes| {
        let shop = installed("helm-killed", helm);
        let had = valuables(&shop);
        let run = |sandbox: &Sandbox| upgrade(&shop, sandbox, helm, &after(), FLAGS);
        let killed = kill(&shop.sandbox, nth(writes), run);
        run(&shop.sandbox).ok();
        assert_eq!(valuables(&shop), had, "after {writes} writes");
        assert_replaced(&shop);
        killed
    });
}

#[test]
fn a_rerun_finishes_a_helm_3_upgrade_killed_after_any_write() {
    a_rerun_finishes_an_upgrade_killed_after_any_write(Helm::V3);
}

#[test]
fn a_rerun_finishes_a_helm_4_upgrade_killed_after_any_write() {
    a_rerun_finishes_an_upgrade_killed_after_any_write(Helm::V4);
}

#[test]
fn a_pending_release_is_freed_from_another_machine_and_a_restore_still_goes_back() {
    let shop = installed("helm-pending", Helm::V4);
    let had = valuables(&shop);
    let run = |sandbox: &Sandbox| upgrade(&shop, sandbox, Helm::V4, &after(), FLAGS);
    assert!(kill(&shop.sandbox, |seen| seen.method == "POST" && seen.path().ends_with("/secrets"), run));
    run(&shop.sandbox).words("--backup-dir elsewhere").ok().stderr_has("Helm was killed during revision 2");
    shop.await_bound(3);
    shop.restore(CONSENT).ok().stderr_has("helm rollback app 1 ");
    shop.sandbox.helm(Helm::V4).words("rollback app 1 -n").arg(&shop.name).ok();
    assert_eq!(valuables(&shop), had);
    assert_restored(&shop);
}

#[test]
fn a_rerun_that_no_longer_asks_for_it_deletes_nothing_and_undoes_the_precautions() {
    let shop = shop_with_claim("withdrawn");
    let old = shop.uid("pvc/data");
    shop.sandbox.write("after.yaml", shop.fill(&claim("new")));
    let words = format!("{RECREATE} {CONSENT} after.yaml");
    // The first patch only marks the volume.
    assert!(kill(
        &shop.sandbox,
        |seen| seen.method == "PATCH" && seen.repeats == 1,
        |sandbox| shop.holdfast_in(sandbox, &words, "")
    ));
    assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Retain");

    shop.recreate("", &deployment("a")).ok().stderr_has("an earlier recreation has not ended");
    shop.recreate("", &claim("new")).exits(1).stderr_has("An interrupted run has not ended");
    shop.recreate("", &claim("old")).ok().stderr_has("leave PersistentVolumeClaim");
    assert_eq!((shop.uid("pvc/data"), reclaim_policy(&shop.get("pv/NS-old"))), (old, "Delete"));
    assert_eq!(state(&backups(&shop.sandbox)[0]), "restored");
}

#[test]
fn a_rerun_deletes_the_old_volume_only_if_it_is_still_told_to() {
    let shop = shop_with_claim("second-thoughts");
    shop.sandbox.write("after.yaml", shop.fill(&claim("new")));
    let words = format!("{RECREATE} {CONSENT} --old-volume delete after.yaml");
    assert!(kill(&shop.sandbox, |seen| seen.method == "POST", |sandbox| shop.holdfast_in(sandbox, &words, "")));
    shop.recreate(CONSENT, &claim("new")).ok().stderr_has("kept PersistentVolume");
    assert_eq!(shop.get("pv/NS-old")["metadata"]["deletionTimestamp"], Value::Null);
}

#[test]
fn a_rerun_finishes_a_workload_and_the_claim_that_it_held() {
    after_each_write(7, 1, |writes| {
        let shop = shop_with_claim("killed-holder");
        let web = |app| mounting(app) + "      terminationGracePeriodSeconds: 0\n";
        shop.apply(&web("a"));
        shop.schedule(&shop.await_pods(1)[0]);
        shop.sandbox.write("after.yaml", shop.fill(&(claim("new") + &web("b"))));
        let words = format!("{RECREATE} {CONSENT} after.yaml");
        let killed = kill(&shop.sandbox, nth(writes), |sandbox| shop.holdfast_in(sandbox, &words, ""));
        shop.holdfast(&words, "").ok();
        assert_eq!(shop.get("deployment/web")["spec"]["selector"]["matchLabels"]["app"], "b");
        assert_eq!(shop.get("pvc/data")["spec"]["storageClassName"], shop.fill("NS-new"));
        assert_eq!(reclaim_policy(&shop.get("pv/NS-old")), "Retain");
        killed
    });
}

#[test]
fn a_recreation_first_ends_a_restore_that_was_killed() {
    let shop = shop_with_claim("mid-restore");
    shop.recreate(CONSENT, &claim("new")).ok();
    shop.await_bound(1);
    let words = format!("restore --yes {CONSENT}");
    let reserves = |seen: &Seen| seen.method == "PATCH" && seen.path().ends_with("-old");
    assert!(kill(&shop.sandbox, reserves, |sandbox| shop.holdfast_in(sandbox, &words, "").arg(shop.backup())));
    assert_eq!(shop.find("pvc/data"), None);
    shop.recreate("", &claim("old")).ok().stderr_has("was interrupted, and comes first");
    assert_eq!(shop.get("pv/NS-old")["spec"]["claimRef"]["uid"], shop.uid("pvc/data"));
    assert_eq!(state(&shop.backup()), "restored");
}

#[test]
fn a_run_that_is_under_way_is_not_taken_over() {
    let shop = Shop::new("locked");
    shop.apply(&deployment("a"));
    let (second, name, said) = (shop.sandbox.clone(), shop.name.clone(), Arc::new(Mutex::new(String::new())));
    let heard = said.clone();
    let proxy = Proxy::start(shop.plane, move |seen| {
        if seen.method == "DELETE" && seen.target.contains("/deployments/") && seen.is_write() && seen.repeats == 0 {
            *said.lock().unwrap() =
                second.holdfast().words(RECREATE).args(["-n", &name]).stdin(deployment("b")).output().stderr;
        }
        Fault::None
    });
    let first = shop.sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig"));
    shop.holdfast_in(&first, RECREATE, &deployment("b")).ok();
    assert!(heard.lock().unwrap().contains("another holdfast is working on"), "{heard:?}");
}
