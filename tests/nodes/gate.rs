//! The gate in a pod, as its chart makes it, with the chart's own certificate.

use holdfast::manifest::parse;
use serde_json::{Value, json};

use crate::ledger::{Ledger, upgrade};
use crate::namespace::Namespace;
use crate::support::kill::kill;
use crate::support::proxy::Seen;
use crate::support::{Helm, eventually, root};

/// Gives the gate's own namespace. It guards no other test's.
fn install_gate(guarded: &str) -> Namespace {
    let home = Namespace::new("gate", Helm::V4, "");
    let values =
        "template gate --set image.repository=local.test/holdfast,image.tag=1,replicas=1,webhook.timeoutSeconds=30";
    let mut objects = parse(&home.helm(values).arg(root().join("charts/holdfast-gate")).ok().stdout).unwrap();
    for object in &mut objects {
        for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            webhook["namespaceSelector"]["matchLabels"] = json!({"kubernetes.io/metadata.name": guarded});
        }
    }
    home.kubectl("apply -f -").stdin(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).ok();
    home.kubectl("rollout status deployment/gate --timeout 5m").ok();
    home
}

#[test]
fn it_stops_a_conflict_and_an_uninstall_and_lets_a_move_and_consent_through() {
    let ledger = Ledger::install("gated", Helm::V4, "class=slow");
    let gate = install_gate(&ledger.name);
    eventually("the server calls the gate", || ledger.kubectl("delete pvc data --dry-run=server").output().code != 0);
    ledger.helm("upgrade app ./app --set class=fast").exits(1).stderr_has("holdfast stopped the upgrade");
    ledger.while_writing(|| {
        let words = upgrade("class=fast", "pvc/data");
        let deletes_claim =
            |seen: &Seen| seen.method == "DELETE" && seen.path().ends_with("/persistentvolumeclaims/data");
        assert!(kill(&ledger.sandbox, deletes_claim, |sandbox| ledger.helm_in(sandbox, &words)));
        ledger.helm("upgrade app ./app --set class=fast").exits(1).stderr_has("has not ended");
        ledger.helm(&words).ok();
    });
    ledger.assert_on("fast", &["data"]);

    let records = ledger.folder("data").join("records");
    ledger.helm("uninstall app").exits(1);
    assert!(ledger.get("pvc/data")["metadata"]["deletionTimestamp"].is_null() && records.exists());
    gate.kubectl("logs deployment/gate").ok().stdout_has("PersistentVolumeClaim gated/data, by admin: refused");

    let uid = ledger.get("pvc/data")["metadata"]["uid"].take();
    ledger.kubectl("annotate pvc data").arg(format!("holdfast/consent={}", uid.as_str().unwrap())).ok();
    ledger.kubectl("delete pvc data").ok();
    eventually("the volume is erased", || !records.exists());
}
