//! Tells whoever finds a workload stopped why it is: in an annotation, and in an Event.

use serde_json::{Value, json};

use super::events;
use crate::cluster::api::Api;
use crate::kinds::workload::{DEPLOYMENT, REPLICA_SET};
use crate::model::object::{annotation, namespace};
use crate::plan::trace::STOPPED;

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

pub(super) fn record_event(api: &Api, workload: &Value, reason: &str) {
    events::record(api, workload, "Normal", "StoppedByHoldfast", reason);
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
