//! Tells whoever finds a workload stopped why it is: in an annotation, and in an Event.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::cluster::api::Api;
use crate::kinds::workload::{DEPLOYMENT, REPLICA_SET};
use crate::live::server::Verb;
use crate::model::object::{annotation, name, namespace, uid};
use crate::model::words::short_digest;
use crate::plan::trace::STOPPED;
use crate::plan::{MANAGER, write_of};

/// The merge patch that notes why a workload is stopped.
pub(super) fn mark(reason: &str) -> Value {
    json!({"metadata": {"annotations": {STOPPED: reason}}})
}

pub(super) fn unmark() -> Value {
    json!({"metadata": {"annotations": {STOPPED: null}}})
}

pub(super) fn is_marked(object: &Value) -> bool {
    annotation(object, STOPPED).is_some()
}

/// A user who may not create Events still has the annotation.
pub(super) fn record_event(api: &Api, workload: &Value, reason: &str) {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let unique = short_digest(&format!("{} {}", uid(workload), workload["metadata"]["resourceVersion"]));
    let event = json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("holdfast.{unique}"), "namespace": namespace(workload)},
        "involvedObject": {
            "apiVersion": workload["apiVersion"], "kind": workload["kind"],
            "namespace": namespace(workload), "name": name(workload), "uid": uid(workload),
        },
        "type": "Normal", "reason": "StoppedByHoldfast", "message": reason, "source": {"component": MANAGER},
        "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    if let Err(error) = api.send("create", &write_of(&event, Verb::Create, event.clone())) {
        log::debug!("{error:#}");
    }
}

/// A Deployment's controller copies its annotations to its ReplicaSet, from where `kubectl rollout undo` would bring
/// the mark back. One that stays there does no other harm.
pub(super) fn unmark_replica_sets(api: &Api, workload: &Value) {
    if workload["kind"] != DEPLOYMENT {
        return;
    }
    let sets = api.selected("apps/v1", REPLICA_SET, namespace(workload), &workload["spec"]["selector"]);
    for set in sets.unwrap_or_default().iter().filter(|set| is_marked(set)) {
        if let Err(error) = api.patch(set, unmark()) {
            log::debug!("{error:#}");
        }
    }
}
