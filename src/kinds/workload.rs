//! The controllers whose pods go with them: Deployments, DaemonSets, Jobs and the like.

use serde_json::Value;

use super::deletion::{Assessor, Deleter, Propagation};
use super::{Family, Kind, Read, definition};
use crate::model::labels::{Labels, labels, labels_at, meets};
use crate::model::object::{at, has_condition, items, text};
use crate::model::path::FieldPath;

/// The labels by which a Job's generated selector names its uid.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

const CONTROLLER: Kind = Kind {
    group: "apps",
    family: Family::Controller,
    pod_template: Some("/spec/template"),
    // With this strategy, its pods must not run beside their successors.
    propagation: |own| match text(own, "/spec/strategy/type") {
        "Recreate" => Propagation::Foreground,
        _ => Propagation::Background,
    },
    hazards: |deletion| {
        deletion.note("Downtime: all its pods are stopped, and it serves nothing until the new ones are ready.");
        note_replicas(deletion);
        Ok(())
    },
    ..Kind::PLAIN
};

pub(super) const KINDS: &[Kind] = &[
    Kind { name: "Deployment", ..CONTROLLER },
    Kind { name: "DaemonSet", ..CONTROLLER },
    Kind { name: "ReplicaSet", ..CONTROLLER },
    Kind { group: "", name: "ReplicationController", ..CONTROLLER },
    Kind { group: "batch", name: "CronJob", pod_template: Some("/spec/jobTemplate/spec/template"), ..CONTROLLER },
    Kind {
        group: "batch",
        name: "Job",
        family: Family::Job,
        propagation: |_| Propagation::Foreground,
        hazards: job_hazards,
        restore: restore_job,
        ..CONTROLLER
    },
    Kind { group: "argoproj.io", name: "Rollout", pod_template: Some("/spec/template"), ..definition::CUSTOM },
];

/// The metadata and spec of the pods that an object runs; null if it runs none.
pub(crate) fn pod_template(object: &Value) -> &Value {
    Kind::of(object).pod_template.map_or(&Value::Null, |pointer| at(object, pointer))
}

pub(crate) fn pod_labels(object: &Value) -> Labels {
    labels(pod_template(object))
}

/// Whether a Job or a Pod has run to its end.
pub(crate) fn has_ended(object: &Value) -> bool {
    match Family::of(object) {
        Family::Pod => ["Succeeded", "Failed"].contains(&text(object, "/status/phase")),
        Family::Job => has_condition(object, "Complete") || has_condition(object, "Failed"),
        _ => false,
    }
}

/// Gives a workload's pod template the labels that the live selector asks for, and keeps its others.
pub(crate) fn fit_template(manifest: &mut Value, live: &Value) {
    let template = FieldPath::of(&["spec", "template", "metadata", "labels"]);
    let pointer = template.pointer();
    let (wanted, old) = (labels_at(manifest, &pointer), labels_at(live, &pointer));
    let selector = manifest["spec"]["selector"].clone();
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        template.key(key).put(manifest, Some(value.clone()));
    }
    for expression in items(&selector, "/matchExpressions").iter().filter(|expression| !meets(expression, &wanted)) {
        let key = text(expression, "/key");
        template.key(key).put(manifest, old.get(key).cloned());
    }
}

/// An autoscaler's count survives an update, but not a create.
pub(super) fn note_replicas(deletion: &mut Assessor) {
    let running = deletion.object["spec"]["replicas"].as_u64().unwrap_or(1);
    if deletion.successor["spec"]["replicas"].is_null() && running != 1 {
        deletion.note(format!("The manifest sets no replicas, so it starts with 1 where it has {running}."));
    }
}

fn job_hazards(deletion: &mut Assessor) -> Read {
    deletion.note(match (deletion.by(Deleter::Restore), has_ended(deletion.object)) {
        (true, _) => "Its pods are deleted with it.",
        (false, true) => "Its pods and their logs are deleted with it, and the new Job runs again.",
        (false, false) => "It has not ended. Its pods are stopped, and the new Job starts from the beginning.",
    });
    Ok(())
}

/// A Job that had ended must not run again.
fn restore_job(job: &mut Value) {
    if job["spec"]["manualSelector"] != true {
        FieldPath::of(&["spec", "selector"]).remove(job);
        for label in JOB_UID_LABELS {
            FieldPath::of(&["metadata", "labels", label]).remove(job);
            FieldPath::of(&["spec", "template", "metadata", "labels", label]).remove(job);
        }
    }
    if has_ended(job) {
        job["spec"]["suspend"] = true.into();
    }
}
