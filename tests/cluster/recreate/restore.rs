//! `holdfast restore`.

use serde_json::{Value, json};

use super::claims::{CONSENT, shop_with_claim};
use super::manifests::*;
use super::shop::{Shop, reclaim_policy, state, uid};
use super::stateful::settled;
use crate::support::{eventually, root};

#[test]
fn a_claim_binds_its_volume_again_and_the_replacements_data_stays() {
    let shop = shop_with_claim("rebind");
    shop.recreate(CONSENT, &claim("new")).ok();
    shop.await_bound(1);
    let replacement = shop.uid("pvc/data");
    shop.restore("").exits(1).stderr_has("--consent PersistentVolumeClaim/re-rebind/data");
    shop.restore(&format!("{CONSENT} --dry-run")).ok();
    shop.holdfast(&format!("restore {CONSENT}"), "").arg(shop.backup()).exits(2).stderr_has("add --yes");
    assert_eq!(shop.uid("pvc/data"), replacement);

    shop.restore(CONSENT).ok();
    let (claim, volume) = (shop.get("pvc/data"), shop.get("pv/NS-old"));
    assert_eq!(
        (&claim["status"]["phase"], &claim["spec"]["volumeName"]),
        (&json!("Bound"), &volume["metadata"]["name"])
    );
    assert_eq!((reclaim_policy(&volume), &volume["spec"]["claimRef"]["uid"]), ("Delete", &uid(&claim).into()));
    assert_eq!(reclaim_policy(&shop.get("pv/NS-new")), "Retain");

    shop.restore("").ok().stderr_has("It is already back");
    assert_eq!((shop.uid("pvc/data"), state(&shop.backup())), (uid(&claim), "restored".into()));
}

#[test]
fn a_service_gets_its_address_back() {
    let shop = Shop::new("readdress");
    shop.apply(&service("type: NodePort, ports: [{port: 80}]"));
    let before = shop.get("service/front")["spec"].clone();
    shop.recreate("", &service("clusterIP: None, ports: [{port: 80}]")).ok();
    shop.restore("").ok();
    assert_eq!(shop.get("service/front")["spec"], before);
}

#[test]
fn a_completed_job_does_not_run_again() {
    let shop = Shop::new("completed");
    shop.apply(&job(1));
    let pod = shop.await_pods(1)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    shop.kubectl(&format!(
        r#"patch pod {pod} --subresource status --type merge -p '{{"status":{{"phase":"Succeeded"}}}}'"#
    ))
    .ok();
    shop.kubectl("wait --for condition=Complete --timeout 2m job/migrate").ok();
    shop.recreate("", &job(2)).ok().stderr_has("the new Job runs again");
    shop.restore("").ok().stderr_has("comes back suspended");
    eventually("the Job is seen", || shop.get("job/migrate")["status"]["conditions"][0]["type"] == "Suspended");
    assert_eq!(shop.list("pods"), Vec::<Value>::new());
    assert_eq!(shop.get("job/migrate")["spec"]["template"]["spec"]["containers"][0]["image"], "example/migrate:1");
}

#[test]
fn a_stateful_set_comes_back_with_its_pods_and_claims_and_its_applier_owns_it() {
    let shop = Shop::new("set-back");
    let apply = |manifests: String| shop.kubectl("apply --server-side -f -").stdin(shop.fill(&manifests)).ok();
    apply(disks(true) + &stateful_set("a", "1Gi") + "  minReadySeconds: 7\n");
    let (before, spec) = (settled(&shop), shop.get("statefulset/db")["spec"].clone());
    shop.recreate("", &stateful_set("a", "2Gi")).ok();
    assert_eq!(settled(&shop), before);
    shop.restore("").ok();
    assert_eq!((settled(&shop), shop.get("statefulset/db")["spec"].clone()), (before, spec));
    apply(stateful_set("a", "1Gi").replace("example/app:1", "example/app:2"));
    assert_eq!(shop.get("statefulset/db")["spec"]["minReadySeconds"], Value::Null);
}

fn version_1() -> Value {
    serde_json::from_slice(&std::fs::read(root().join("tests/cluster/recreate/version-1.backup.json")).unwrap())
        .unwrap()
}

/// The fixture is what the first release wrote. It is never regenerated.
#[test]
fn a_version_1_backup_opens_but_only_in_its_own_cluster() {
    let shop = Shop::new("fixture");
    let mut backup = version_1();
    let restore = |backup: &Value| {
        shop.sandbox.write("old.json", backup.to_string());
        shop.holdfast("restore --yes old.json", "")
    };
    restore(&backup).exits(2).stderr_has("the backup is of another cluster");
    assert_eq!(shop.find("secret/keys"), None);

    backup["spec"]["cluster"]["uid"] = shop.uid("namespace/kube-system").into();
    // The volume stands in the cluster as the recreation left it.
    let mut volume = backup["spec"]["entries"][1]["volume"].clone();
    volume["metadata"] = json!({"name": volume["metadata"]["name"]});
    volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain".into();
    backup["spec"]["entries"][1]["volume"]["metadata"]["uid"] =
        uid(&shop.plane.create("/api/v1/persistentvolumes", &volume)).into();
    restore(&backup).ok().never_shows("hush");
    assert_eq!(shop.get("secret/keys")["data"]["token"], "Zmlyc3QtaHVzaA==");
    assert_eq!(shop.get("pvc/data")["status"]["phase"], "Bound");
    assert_eq!(shop.get("statefulset/db")["spec"]["replicas"], 2);
}

#[test]
fn a_newer_or_damaged_backup_is_refused_without_quoting_it() {
    let shop = Shop::new("damaged");
    let (mut newer, mut damaged) = (version_1(), version_1());
    newer["spec"]["version"] = 2.into();
    damaged["spec"]["entries"][0]["replacement"] = "second-hush".into();
    for (text, said) in [
        (newer.to_string(), "it has version 2"),
        (damaged.to_string(), "damaged at spec.entries[0].replacement"),
        (version_1().to_string()[..900].to_owned(), "is damaged"),
        (secret("first-hush"), "no backup"),
    ] {
        shop.sandbox.write("old.json", text);
        shop.holdfast("restore --yes old.json", "").exits(2).stderr_has(said).never_shows("hush");
    }
}
