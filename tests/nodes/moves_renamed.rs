//! A new name for a workload or a claim, which needs no copy.

use crate::ledger::{Ledger, MOVE, upgrade};
use crate::support::{Helm, Output, eventually};

/// The command on the line after these words, without its program.
fn printed(output: &Output, words: &str) -> String {
    let rest = output.stderr.split_once(words).unwrap_or_else(|| panic!("{output}")).1;
    rest.trim_start().lines().next().unwrap().strip_prefix("helm ").unwrap().to_owned()
}

#[test]
fn a_renamed_set_keeps_its_volumes_there_and_back() {
    let ledger = Ledger::install("rename-set", Helm::V3, "replicas=2");
    let folders = |set: &str| [0, 1].map(|ordinal| ledger.folder(&format!("data-{set}-{ordinal}")));
    let old = folders("ledger");
    let stopped = ledger.helm("holdfast upgrade app ./app --set replicas=2,name=books").exits(1);
    stopped.stderr_has("data-books-0, data-books-1, with no copy").never_shows("--renamed");

    let mut way_back = String::new();
    ledger.while_writing(|| {
        let output = ledger.helm(&upgrade("replicas=2,name=books", "sts/ledger")).ok();
        way_back = printed(output.stderr_has("Nothing is copied"), "To go back:");
    });
    ledger.assert_renamed_on("slow", &["data-books-0", "data-books-1"]);
    assert_eq!(
        (folders("books"), ledger.pods_started("holdfast-"), ledger.pods_started("ledger-")),
        (old.clone(), 0, 2)
    );

    ledger.while_writing(|| drop(ledger.helm(&format!("{way_back} --yes")).ok()));
    ledger.assert_renamed_on("slow", &["data-ledger-0", "data-ledger-1"]);
    assert_eq!(folders("ledger"), old);
}

#[test]
fn a_deployment_becomes_a_set_and_a_plain_rollback_waits_for_its_data() {
    let ledger = Ledger::install("rename-kind", Helm::V4, "class=slow");
    let old = ledger.folder("data");
    ledger.while_writing(|| drop(ledger.helm(&upgrade("replicas=1", "pvc/data")).ok()));
    ledger.assert_renamed_on("slow", &["data-ledger-0"]);

    ledger.helm("rollback app 1").ok();
    eventually("the old Deployment's pod waits for its claim", || {
        let pods = ledger.all("pods");
        pods.len() == 1 && pods[0]["status"]["conditions"][0]["reason"] == "Unschedulable"
    });
    ledger.helm(&format!("holdfast upgrade app ./app --set class=slow {MOVE} --consent pvc/data-ledger-0")).ok();
    ledger.await_serving();
    ledger.while_writing(|| {});
    assert_eq!(ledger.folder("data"), old);
}

#[test]
fn a_renamed_claim_goes_back_under_helm_3_and_its_paused_deployment_serves() {
    let ledger = Ledger::install("rename-claim", Helm::V3, "class=slow");
    let old = ledger.folder("data");
    ledger.kubectl("rollout pause deployment/ledger").ok();
    let mut way_back = String::new();
    ledger.while_writing(|| {
        way_back = printed(&ledger.helm(&upgrade("claim=books", "pvc/data")).ok(), "To go back:");
        assert_eq!(ledger.get("deployment/ledger")["spec"]["paused"], true);
        eventually("its pod runs", || ledger.serving_pods("app=ledger") == 1);
        ledger.kubectl("rollout resume deployment/ledger").ok();
    });
    ledger.helm("rollback app 1").exits(1);
    assert_eq!(ledger.folder("books"), old);

    ledger.helm("upgrade app ./app --set claim=books").ok();
    ledger.while_writing(|| drop(ledger.helm(&format!("{way_back} --yes")).ok()));
    ledger.assert_renamed_on("slow", &["data"]);
    assert_eq!(ledger.folder("data"), old);
}

#[test]
fn the_old_workload_serves_again_if_helm_fails() {
    let ledger = Ledger::install("rename-fails", Helm::V4, "replicas=1");
    let old = ledger.folder("data-ledger-0");
    for failure in ["fails=pre-upgrade", "fails=post-upgrade"] {
        let flags = if failure.contains("post") { "sts/ledger --rollback-on-failure" } else { "sts/ledger" };
        ledger
            .while_writing(|| drop(ledger.helm(&upgrade(&format!("replicas=1,name=books,{failure}"), flags)).exits(1)));
        assert_eq!(
            (Vec::from_iter(ledger.claims()), ledger.folder("data-ledger-0")),
            (vec!["data-ledger-0".into()], old.clone())
        );
    }
}
