//! The bounds on a move's downtime, and what a try that fails leaves to the next.

use serde_json::json;

use crate::ledger::{Ledger, upgrade};
use crate::moves_guarded::disturbed;
use crate::support::proxy::Seen;
use crate::support::{Helm, eventually};

/// Stops the processes of the pod that copies, as storage does that hangs.
const HANG: &str = r#"
    uid=$(kubectl get pods -l holdfast/copy -o 'jsonpath={.items[0].metadata.uid}')
    for file in $(grep -ls "$uid/containers/" /proc/[0-9]*/mountinfo); do
      process=${file%/mountinfo}
      [ "$(readlink $process/ns/mnt)" = "$(readlink /proc/self/ns/mnt)" ] || kill -STOP ${process#/proc/} || true
    done"#;

fn pauses_writer(seen: &Seen) -> bool {
    seen.method == "PATCH" && seen.path().ends_with("/deployments/ledger")
}

#[test]
fn a_downtime_that_is_or_gets_too_long_leaves_the_copy_to_the_next_try() {
    let ledger = Ledger::install("bounded", Helm::V4, "class=slow");
    ledger.shell(&ledger.folder("data"), "echo precious >row");
    let words = |limit: &str| upgrade("class=fast", &format!("pvc/data --max-downtime {limit}"));
    let staging = || ledger.claims().into_iter().find(|claim| claim.starts_with("holdfast-")).unwrap();

    ledger.helm(&words("100ms")).exits(2).stderr_has("would be down for about").stderr_has("it was not stopped");
    assert_eq!(ledger.pods_started("ledger-"), 1);
    let copy = ledger.folder(&staging());
    let status = ledger.holdfast("status -o json").ok().json();
    assert!(status["claims"].to_string().contains(&staging()), "{status}");

    let output = disturbed(&ledger, &words("15s"), pauses_writer, HANG);
    assert_eq!(output.stderr_has("gave up at the --max-downtime of 15s").stderr_has("on its old volumes").code, 2);
    ledger.await_serving();

    ledger.while_writing(|| drop(ledger.helm(&words("1m")).ok()));
    ledger.assert_on("fast", &["data"]);
    assert_eq!((ledger.shell(&copy, "cat row"), ledger.folder("data")), ("precious\n".to_owned(), copy));
}

#[test]
fn a_pod_has_its_grace_period_and_keda_is_paused_meanwhile() {
    let ledger = Ledger::install("bounded-grace", Helm::V3, "stopSeconds=28");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "scaledobjects.keda.sh"},
        "spec": {"group": "keda.sh", "scope": "Namespaced", "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]},
    });
    ledger.kubectl("apply -f -").stdin(definition.to_string()).ok();
    let scaled = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "ledger"},
        "spec": {"scaleTargetRef": {"name": "ledger"}}});
    eventually("the kind is served", || ledger.kubectl("create -f -").stdin(scaled.to_string()).output().code == 0);
    let owner = json!({"apiVersion": scaled["apiVersion"], "kind": "ScaledObject", "name": "ledger", "controller": true,
        "uid": ledger.get("scaledobject/ledger")["metadata"]["uid"]});
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "keda-hpa-ledger", "ownerReferences": [owner]},
        "spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "ledger"}},
    });
    ledger.kubectl("create -f -").stdin(autoscaler.to_string()).ok();

    let deletes_claim = |seen: &Seen| seen.method == "DELETE" && seen.path().contains("/persistentvolumeclaims/");
    let words = upgrade("stopSeconds=28,class=fast", "pvc/data --holdfast-wait 25s --max-downtime 25s");
    let output = disturbed(&ledger, &words, deletes_claim, "kubectl get scaledobject ledger -o json >paused.json");
    assert_eq!(output.stderr_has("resumed ScaledObject").code, 0, "{output}");
    assert!(ledger.sandbox.read("paused.json").contains(r#""autoscaling.keda.sh/paused-replicas": "0""#));
    assert!(ledger.get("scaledobject/ledger")["metadata"]["annotations"].is_null());
    ledger.assert_on("fast", &["data"]);
}
