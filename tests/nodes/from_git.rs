//! The Job that `holdfast flux --image` writes, with its own rights. Helm and kubectl stand in for Flux's controllers.

use serde_json::json;

use crate::ledger::Ledger;
use crate::merge::{Merge, flux};
use crate::support::kill::{kill, nth, rotating};
use crate::support::{Helm, eventually};

#[test]
fn a_job_moves_a_claim_once_and_leaves_git_in_a_safe_order() {
    let ledger = Ledger::install("git-claim", Helm::V4, "extras=true");
    let merge =
        Merge::of(&ledger, &json!({"extras": true, "class": "fast"}), "--move-data --consent pvc/git-claim/data");
    ledger.while_writing(|| {
        merge.start_job();
        let logs = merge.await_job("Complete");
        assert!(!logs.contains("cannot") && !merge.is_held(), "{logs}");
        ledger.helm("upgrade app ./app --set extras=true,class=fast").ok();
    });
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "fast");
    assert_eq!(merge.condition("Reconciling")["reason"], "Done");
    flux(&ledger, "--check").ok();
    ledger.kubectl("get events").ok().stdout_has("Replacing").stdout_has("HoldLifted");

    let claim = ledger.get("pvc/data")["metadata"]["uid"].take();
    ledger.kubectl("delete job --cascade=foreground").arg(&merge.name).ok();
    merge.start_job();
    assert!(merge.await_job("Complete").contains("has run before"));
    assert_eq!(ledger.get("pvc/data")["metadata"]["uid"], claim);

    let file = ledger.sandbox.dir().join(format!("prod/{}.yaml", merge.name));
    for _ in 0..2 {
        flux(&ledger, "--in-place").ok();
        assert!(file.exists() && !ledger.sandbox.read("prod/release.yaml").contains("valuesFrom"));
    }
    ledger.kubectl("apply -f prod/release.yaml").ok();
    flux(&ledger, "--in-place").ok();
    assert!(!file.exists());

    let backup = ledger.holdfast("status -o json").ok().json()["backups"][0]["name"].take();
    ledger.holdfast("restore --yes --consent pvc/data").arg(backup.as_str().unwrap()).ok();
    ledger.await_serving();
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "slow");
}

#[test]
fn the_next_pod_ends_a_killed_move_of_a_stateful_set() {
    let ledger = Ledger::install("git-set", Helm::V3, "replicas=2");
    let merge = Merge::of(
        &ledger,
        &json!({"replicas": 2, "class": "late"}),
        "--move-data --consent StatefulSet/git-set/ledger",
    );
    ledger.while_writing(|| {
        assert!(kill(&ledger.sandbox, nth(rotating(24)), |sandbox| merge.job_command(sandbox)));
        assert!(merge.is_held());
        merge.start_job();
        eventually("its status tells of a step", || !merge.condition("Reconciling").is_null());
        ledger.kubectl(&format!("delete pod --grace-period 1 -l job-name={}", merge.name)).ok();
        merge.await_job("Complete");
        ledger.helm("upgrade app ./app --set replicas=2,class=late").ok();
    });
    for claim in ["data-ledger-0", "data-ledger-1"] {
        assert_eq!(ledger.volume(claim)["spec"]["storageClassName"], "late");
    }
    ledger.holdfast("status").ok();
}

#[test]
fn a_job_hands_pods_over_to_a_new_selector() {
    let ledger = Ledger::install("git-selector", Helm::V4, "replicas=2");
    let merge = Merge::of(&ledger, &json!({"replicas": 2, "label": "books"}), "");
    ledger.while_writing(|| {
        merge.start_job();
        let logs = merge.await_job("Complete");
        assert!(!logs.contains("cannot"), "{logs}");
        ledger.helm("upgrade app ./app --set replicas=2,label=books").ok();
    });
    assert_eq!(ledger.serving_pods("app=books"), 2);
}

#[test]
fn a_job_that_gives_up_leaves_the_application_serving_and_the_applier_held() {
    let ledger = Ledger::install("git-failed", Helm::V4, "size=2Gi");
    let merge = Merge::of(&ledger, &json!({"class": "fast"}), "--move-data --consent pvc/git-failed/data");
    ledger.while_writing(|| {
        ledger.kubectl("create quota full --hard persistentvolumeclaims=1").ok();
        ledger.kubectl("wait quota/full --for jsonpath={.status.used.persistentvolumeclaims}=1").ok();
        merge.start_job();
        assert!(merge.await_job("Failed").contains("quota"), "the log of the pod that gave up stays");
    });
    let failure = merge.condition("Failed")["message"].to_string();
    assert!(failure.contains("quota") && failure.contains("stays held"), "{failure}");
    assert!(merge.is_held());
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "slow");
    ledger
        .kubectl("get events --field-selector reason=GaveUp")
        .ok()
        .stdout_has("helmrelease/app")
        .stdout_has("stays held");
}

#[test]
fn a_job_grows_the_claims_of_a_stateful_set() {
    let ledger = Ledger::new("git-grow", Helm::V4);
    let mut class = ledger.get("storageclass/slow");
    class["metadata"] = json!({"name": "growing"});
    class["allowVolumeExpansion"] = true.into();
    ledger.kubectl("create -f -").stdin(class.to_string()).ok();
    ledger.helm("install app ./app --set replicas=1,class=growing --wait").ok();
    let merge = Merge::of(&ledger, &json!({"replicas": 1, "class": "growing", "size": "3Gi"}), "");
    merge.start_job();
    merge.await_job("Complete");
    ledger.helm("upgrade app ./app --set replicas=1,class=growing,size=3Gi").ok();
    assert_eq!(ledger.get("pvc/data-ledger-0")["spec"]["resources"]["requests"]["storage"], "3Gi");
    assert_eq!(ledger.pods_started("ledger-"), 1);
}
