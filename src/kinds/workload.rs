//! The controllers whose pods go with them: Deployments, DaemonSets, Jobs and the like.

use serde_json::{Value, json};

use super::deletion::{Assessor, Deleter, Propagation, Severity};
use super::{Family, Kind, Read, definition, stateful_set};
use crate::model::labels::{Labels, labels, labels_at, meets};
use crate::model::object::{ObjectId, annotation, at, has_condition, items, set_annotation, text};
use crate::model::path::FieldPath;

pub(crate) const DEPLOYMENT: &str = "Deployment";
pub(crate) const DAEMON_SET: &str = "DaemonSet";
pub(crate) const REPLICA_SET: &str = "ReplicaSet";
pub(crate) const REVISION: &str = "ControllerRevision";
pub(crate) const JOB: &str = "Job";
pub(crate) const CRON_JOB: &str = "CronJob";
/// Tells a Deployment's ReplicaSets and their pods apart.
pub(crate) const HASH_LABEL: &str = "pod-template-hash";
/// The revision of a StatefulSet's or a DaemonSet's pod.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";
/// The generation of the template that a DaemonSet's pod was made from.
pub(crate) const GENERATION_LABEL: &str = "pod-template-generation";
/// On a successor that is only assessed, never sent: it takes the running pods over.
const TAKES_PODS: &str = "holdfast/takes-pods";

/// The labels by which a Job's generated selector names its uid.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

const CONTROLLER: Kind = Kind {
    group: "apps",
    family: Family::Controller,
    pod_template: Some("/spec/template"),
    // With this strategy, its pods must not run beside their successors.
    propagation: |workload| match text(workload, "/spec/strategy/type") {
        "Recreate" => Propagation::Foreground,
        _ => Propagation::Background,
    },
    hazards: |deletion| {
        if !takes_pods(deletion.successor) {
            deletion.add(
                Severity::Downtime,
                "all its pods are stopped, and it serves nothing until the new ones are ready.",
            );
        } else if text(deletion.successor, "/spec/strategy/type") == "Recreate" {
            deletion.add(
                Severity::Downtime,
                "its successor takes its pods over, but its strategy, Recreate, stops them all.",
            );
        } else {
            deletion.note("Its pods keep running, and its successor rolls them by its own strategy.");
        }
        note_replicas(deletion);
        Ok(())
    },
    ..Kind::PLAIN
};

pub(super) const KINDS: &[Kind] = &[
    Kind {
        name: DEPLOYMENT,
        // No manager owns these defaults, so a server-side apply of another strategy leaves them behind.
        assume_live: |deployment| {
            let options = FieldPath::of(&["spec", "strategy", "rollingUpdate"]);
            if text(deployment, "/spec/strategy/type") == "RollingUpdate" && options.get(deployment).is_none() {
                options.put(deployment, Some(json!({"maxSurge": "25%", "maxUnavailable": "25%"})));
            }
        },
        ..CONTROLLER
    },
    Kind { name: DAEMON_SET, ..CONTROLLER },
    Kind { name: REPLICA_SET, ..CONTROLLER },
    Kind { group: "", name: "ReplicationController", ..CONTROLLER },
    Kind { group: "batch", name: CRON_JOB, pod_template: Some("/spec/jobTemplate/spec/template"), ..CONTROLLER },
    Kind {
        group: "batch",
        name: JOB,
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

/// Whether it is of a kind that replaces its pods one by one, and can adopt running ones.
pub(crate) fn rolls(object: &Value) -> bool {
    [DEPLOYMENT, DAEMON_SET, stateful_set::KIND].iter().any(|kind| ObjectId::of(object).is("apps", kind))
}

/// Whether it is of a kind that keeps pods running, and counts those that are ready.
pub(crate) fn counts_ready_pods(object: &Value) -> bool {
    matches!(Family::of(object), Family::Controller | Family::StatefulSet) && object["kind"] != CRON_JOB
}

pub(crate) fn ready_pods(workload: &Value) -> u64 {
    let status = &workload["status"];
    status["readyReplicas"].as_u64().or(status["numberReady"].as_u64()).unwrap_or(0)
}

pub(crate) fn wanted_pods(workload: &Value) -> u64 {
    workload["spec"]["replicas"].as_u64().or(workload["status"]["desiredNumberScheduled"].as_u64()).unwrap_or(1)
}

/// Whether a StatefulSet or a DaemonSet may be replacing its pods, and would not stop by itself before the last.
pub(crate) fn is_replacing_pods(workload: &Value) -> bool {
    if workload["spec"]["updateStrategy"]["type"] == "OnDelete" || stateful_set::holds_pods_back(workload) {
        return false;
    }
    let status = &workload["status"];
    let updated = status["updatedReplicas"].as_u64().or(status["updatedNumberScheduled"].as_u64()).unwrap_or(0);
    is_behind(workload) || updated < wanted_pods(workload)
}

/// Whether it is a paused Deployment that has pods of two versions.
pub(super) fn is_paused_halfway(workload: &Value) -> bool {
    let count = |key: &str| workload["status"][key].as_u64().unwrap_or(0);
    workload["spec"]["paused"] == true && (1..count("replicas")).contains(&count("updatedReplicas"))
}

/// Whether its controller has yet to see its spec.
pub(crate) fn is_behind(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] != workload["metadata"]["generation"]
}

/// A successor, for the assessment of a deletion.
pub(crate) fn successor(manifest: &Value, takes_pods: bool) -> Value {
    let mut successor = manifest.clone();
    if takes_pods {
        set_annotation(&mut successor, TAKES_PODS, "true");
    }
    successor
}

pub(super) fn takes_pods(successor: &Value) -> bool {
    annotation(successor, TAKES_PODS).is_some()
}

pub(crate) fn has_same_selector(a: &Value, b: &Value) -> bool {
    let requirements = |workload: &Value| {
        let expressions = items(workload, "/spec/selector/matchExpressions").iter();
        let expressions = expressions.map(|workload| {
            (workload["key"].clone(), workload["operator"].clone(), items(workload, "/values").to_vec())
        });
        (labels_at(workload, "/spec/selector/matchLabels"), Vec::from_iter(expressions))
    };
    requirements(a) == requirements(b)
}

/// The fields of its spec that no update can change.
fn fixed_fields(workload: &Value) -> &'static [&'static str] {
    if Family::of(workload) == Family::StatefulSet { stateful_set::FIXED } else { &["selector"] }
}

pub(crate) fn is_fixed(workload: &Value, field: &FieldPath) -> bool {
    fixed_fields(workload).iter().any(|key| field.is_within(&FieldPath::of(&["spec", key])))
}

/// The live workload with only that much of `next` which no update can give it.
pub(crate) fn stand_in(live: &Value, next: &Value) -> Value {
    let mut stand_in = live.clone();
    for path in fixed_fields(live).iter().map(|key| FieldPath::of(&["spec", key])) {
        path.put(&mut stand_in, path.get(next).cloned());
    }
    if !has_same_selector(live, next) {
        stand_in["spec"]["template"]["metadata"]["labels"] = pod_labels(next).into();
    }
    stand_in
}

/// An autoscaler's count survives an update, but not a create.
pub(crate) fn unstated_replicas(live: &Value, manifest: &Value) -> Option<u64> {
    let is_lost = Family::of(live).runs_pods() && manifest["spec"]["replicas"].is_null();
    live["spec"]["replicas"].as_u64().filter(|running| is_lost && *running != 1)
}

pub(super) fn note_replicas(deletion: &mut Assessor) {
    if let Some(running) = unstated_replicas(deletion.object, deletion.successor) {
        deletion
            .note(format!("The manifest sets no replicas, so it has 1 until holdfast scales it back to {running}."));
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
