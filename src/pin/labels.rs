//! Label selectors, and the pod labels that they are matched with.

use serde_json::{Map, Value};

use crate::object::{ObjectId, at, items, text};
use crate::path::FieldPath;

pub(super) type Labels = Map<String, Value>;

/// Where a workload of this kind has the labels of its pods.
pub(super) fn pod_labels_pointer(id: &ObjectId) -> Option<&'static str> {
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Pod") => Some("/metadata/labels"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/metadata/labels"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController")
        | ("argoproj.io", "Rollout") => Some("/spec/template/metadata/labels"),
        _ => None,
    }
}

pub(super) fn labels_at(object: &Value, pointer: &str) -> Labels {
    at(object, pointer).as_object().cloned().unwrap_or_default()
}

/// Whether labels meet one of a selector's `matchExpressions`.
pub(super) fn meets(expression: &Value, labels: &Labels) -> bool {
    let value = labels.get(text(expression, "/key"));
    let listed = value.is_some_and(|value| items(expression, "/values").contains(value));
    match text(expression, "/operator") {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        _ => value.is_none(),
    }
}

/// Whether a LabelSelector selects these labels.
pub(super) fn selects(selector: &Value, labels: &Labels) -> bool {
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && items(selector, "/matchExpressions").iter().all(|expression| meets(expression, labels))
}

/// Gives a workload's pod template the labels that the live selector asks for, and keeps its others.
pub(super) fn fit_template(manifest: &mut Value, live: &Value) {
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
