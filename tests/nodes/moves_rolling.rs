//! A StatefulSet whose replicas move one at a time.

use serde_json::{Value, json};

use crate::ledger::{Ledger, MOVE, upgrade};
use crate::support::Helm;
use crate::support::kill::kill;
use crate::support::proxy::Seen;

const CLAIMS: [&str; 3] = ["data-ledger-0", "data-ledger-1", "data-ledger-2"];

fn images(ledger: &Ledger) -> Vec<String> {
    let image = |pod: &Value| pod["spec"]["containers"][0]["image"].as_str().unwrap().replace("local.test/", "");
    ledger.all("pods").iter().map(image).collect()
}

#[test]
fn a_partition_and_the_current_revision_survive() {
    let ledger = Ledger::install("roll-partition", Helm::V3, "replicas=3,minAvailable=2");
    ledger.helm("upgrade app ./app --set replicas=3,minAvailable=2,partition=2,tag=2").ok();
    ledger.await_serving();
    let revisions = || ["currentRevision", "updateRevision"].map(|key| ledger.get("sts/ledger")["status"][key].take());
    let (before, started) = (revisions(), ledger.pods_started("ledger-"));

    let values = "replicas=3,minAvailable=2,partition=2,tag=2,class=late";
    ledger.while_writing(|| drop(ledger.helm(&upgrade(values, "sts/ledger")).ok()));
    ledger.assert_on("late", &CLAIMS);
    assert_eq!((revisions(), ledger.pods_started("ledger-")), (before, started + 3));
    assert_eq!(images(&ledger), ["busybox:1", "busybox:1", "busybox:2"]);
    assert_eq!(ledger.get("sts/ledger")["spec"]["updateStrategy"]["rollingUpdate"]["partition"], 2);
}

#[test]
fn the_manuals_rights_are_enough_and_a_new_image_restarts_each_replica_once() {
    let ledger = Ledger::new("roll-rights", Helm::V4);
    ledger.kubectl(&format!("apply -f {}", ledger.render("replicas=2"))).ok();
    ledger.await_serving();
    let page = std::fs::read_to_string(crate::support::root().join("docs/move-data.md")).unwrap();
    let roles = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    ledger.kubectl("apply -f -").stdin(roles).ok();
    ledger.kubectl("create serviceaccount mover").ok();
    ledger.kubectl("create rolebinding mover --role holdfast-move --serviceaccount roll-rights:mover").ok();
    ledger
        .kubectl("create clusterrolebinding mover --clusterrole holdfast-move --serviceaccount roll-rights:mover")
        .ok();
    let mut config = ledger.sandbox.kubectl().words("config view --raw -o json").ok().json();
    config["users"][0]["user"] = json!({"token": ledger.kubectl("create token mover").ok().stdout.trim()});
    ledger.sandbox.write("mover.json", config.to_string());

    let manifests = ledger.render("replicas=2,class=fast,tag=2");
    ledger.while_writing(|| {
        ledger.holdfast(&format!("recreate --kubeconfig mover.json {MOVE} --consent sts/ledger {manifests}")).ok();
        ledger.kubectl(&format!("apply -f {manifests}")).ok();
    });
    ledger.assert_on("fast", &CLAIMS[..2]);
    assert_eq!((images(&ledger), ledger.pods_started("ledger-")), (vec!["busybox:2".to_owned(); 2], 4));
}

#[test]
fn a_held_replica_never_starts_empty_and_a_restore_brings_all_back() {
    let ledger = Ledger::install("roll-killed", Helm::V4, "replicas=2");
    let folders = || Vec::from_iter(CLAIMS[..2].iter().map(|claim| ledger.folder(claim)));
    let old = folders();
    ledger.shell(&old[0], "echo precious >row");
    let words = upgrade("replicas=2,class=late", "sts/ledger --backup-dir backups");
    let deletes_claim = |seen: &Seen| seen.method == "DELETE" && seen.path().ends_with("/data-ledger-0");
    assert!(kill(&ledger.sandbox, deletes_claim, |sandbox| ledger.helm_in(sandbox, &words)));
    assert_eq!(ledger.serving_pods("app=ledger"), 1);
    assert_eq!(ledger.get("pod/ledger-0")["spec"]["schedulingGates"], json!([{"name": "holdfast/moving"}]));

    let backup = ledger.shell(ledger.sandbox.dir(), "ls backups/*.backup.json");
    ledger.holdfast(&format!("restore --yes --consent sts/ledger {backup}")).ok();
    ledger.await_serving();
    ledger.assert_on("slow", &CLAIMS[..2]);
    assert_eq!((ledger.shell(&old[0], "cat row"), folders()), ("precious\n".to_owned(), old));
    ledger.helm("upgrade app ./app --set replicas=2").ok();
}

#[test]
fn a_budget_with_no_room_stops_the_plan_unless_all_replicas_may_stop() {
    let ledger = Ledger::install("roll-budget", Helm::V3, "replicas=2,minAvailable=2");
    let words = upgrade("replicas=2,minAvailable=2,class=fast", "sts/ledger");
    ledger.helm(&words).exits(1).stderr_has("PodDisruptionBudget ledger lets no replica be evicted");
    ledger.while_writing(|| {
        ledger.helm(&format!("{words} --all-at-once")).ok().stderr_has("All 2 replicas");
    });
    ledger.assert_on("fast", &CLAIMS[..2]);
}
