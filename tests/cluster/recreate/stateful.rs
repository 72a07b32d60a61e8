//! A StatefulSet's pods and claims outlive it.

use serde_json::Value;

use super::manifests::*;
use super::shop::{Shop, uid, uids};
use crate::support::{assert_snapshot, eventually};

/// Waits for the set of [`stateful_set`] to own two bound claims, and gives the uids of its pods and claims.
pub(super) fn settled(shop: &Shop) -> (Vec<String>, Vec<String>) {
    let pods = shop.await_pods(2);
    let set = shop.uid("statefulset/db");
    let claims = || shop.list("persistentvolumeclaims").into_iter().filter(|claim| claim["metadata"]["name"] != "data");
    let is_settled = |claim: &Value| {
        assert_eq!(claim["metadata"]["deletionTimestamp"], Value::Null);
        claim["status"]["phase"] == "Bound" && claim["metadata"]["ownerReferences"][0]["uid"] == set
    };
    eventually("the set owns its claims", || claims().filter(is_settled).count() == 2);
    (uids(&pods), uids(&Vec::from_iter(claims())))
}

pub(super) fn size(shop: &Shop, claim: &str) -> Value {
    shop.get(claim)["spec"]["resources"]["requests"]["storage"].clone()
}

fn shop_with_set(name: &str, expands: bool) -> (Shop<'static>, (Vec<String>, Vec<String>)) {
    let shop = Shop::new(name);
    shop.apply(&(disks(expands) + &stateful_set("a", "1Gi")));
    let before = settled(&shop);
    (shop, before)
}

#[test]
fn its_pods_are_adopted_and_its_claims_grow_despite_when_deleted_delete() {
    let (shop, before) = shop_with_set("grow", true);
    let plan = shop.refuses(shop.recreate("--dry-run", &stateful_set("a", "2Gi")), 0, "statefulset/db");
    let shown = &plan.stderr[plan.stderr.find("The plan").unwrap()..];
    let digest = shown.split_whitespace().find(|word| word.starts_with("sha256:")).unwrap();
    assert_snapshot("recreate_plan", &shown.replace(digest, "DIGEST"));

    shop.recreate("", &stateful_set("a", "2Gi")).ok();
    assert_eq!(settled(&shop), before);
    let set = shop.uid("statefulset/db");
    eventually("the pods are adopted", || {
        shop.list("pods").iter().all(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == set)
    });
    assert_eq!([size(&shop, "pvc/disk-db-0"), size(&shop, "pvc/disk-db-1")], ["2Gi", "2Gi"]);
}

#[test]
fn claims_whose_class_cannot_expand_stay_and_the_plan_says_so() {
    let (shop, before) = shop_with_set("fixed", false);
    shop.recreate("", &stateful_set("a", "2Gi")).ok().stderr_has("stays at 1Gi: its storage class does not allow");
    assert_eq!((settled(&shop), size(&shop, "pvc/disk-db-0")), (before, "1Gi".into()));
}

#[test]
fn pods_that_the_new_selector_misses_get_its_labels_and_their_claims_stay() {
    let (shop, (pods, claims)) = shop_with_set("selector", false);
    shop.recreate("", &stateful_set("b", "1Gi")).ok().never_shows("Downtime");
    let (now, same_claims) = settled(&shop);
    // The rollout begins with the last pod, and waits for it.
    assert_eq!((&now[0], same_claims), (&pods[0], claims));
    assert_eq!(shop.get("pod/db-0")["metadata"]["labels"]["app"], "b");
}

#[test]
fn pods_that_lack_a_new_templates_volume_are_removed() {
    let (shop, (pods, _)) = shop_with_set("template", false);
    let logs =
        "  - {metadata: {name: logs}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n";
    shop.recreate("", &(stateful_set("a", "1Gi") + logs)).ok();
    assert!(shop.await_pods(2).iter().all(|pod| !pods.contains(&uid(pod))));
    shop.get("pvc/logs-db-1");
}

#[test]
fn a_successor_that_would_scale_claims_away_needs_consent() {
    let (shop, _) = shop_with_set("scaled", true);
    let smaller = stateful_set("a", "2Gi").replace("replicas: 2", "replicas: 1");
    shop.refuses(shop.recreate("", &smaller), 1, "statefulset/db")
        .stderr_has("deletes PersistentVolumeClaim disk-db-1");
}

#[test]
fn a_misspelt_class_in_a_template_deletes_nothing() {
    let (shop, _) = shop_with_set("template-typo", true);
    let typo = stateful_set("a", "1Gi").replace("NS-disks", "NS-disk");
    shop.refuses(shop.recreate("", &typo), 1, "statefulset/db").stderr_has("There is no StorageClass");
}

#[test]
fn pods_that_a_partition_holds_back_get_no_new_version_by_a_replacement() {
    let shop = Shop::new("canary");
    let set = |size: &str, image: &str| {
        let strategy = "  updateStrategy: {rollingUpdate: {partition: 1}}\n  serviceName:";
        stateful_set("a", size).replace("  serviceName:", strategy).replace("example/app:1", image)
    };
    shop.apply(&(disks(true) + &set("1Gi", "example/app:1")));
    settled(&shop);
    let current = || shop.get("statefulset/db")["status"]["currentRevision"].take();
    let first = current();
    // First with a new image of its own, and then in the middle of that rollout.
    for size in ["2Gi", "3Gi"] {
        shop.recreate("", &set(size, "example/app:2")).ok().stderr_has("keeps the current revision");
        assert_eq!(current(), first);
        assert_eq!(shop.get("statefulset/db")["spec"]["updateStrategy"]["rollingUpdate"]["partition"], 1);
    }
    let relabelled = set("3Gi", "example/app:2").replace("app: a", "app: b");
    shop.recreate("", &relabelled).ok();
    let held_back = shop.get("pod/db-0");
    assert_eq!(held_back["metadata"]["labels"]["controller-revision-hash"], current());
    shop.kubectl("delete pod db-0").ok();
    eventually("the pod is back", || shop.find("pod/db-0").is_some());
    assert_eq!(shop.get("pod/db-0")["spec"]["containers"][0]["image"], "example/app:1");
    assert_eq!(shop.get("statefulset/db")["spec"]["template"]["spec"]["containers"][0]["image"], "example/app:2");
}
