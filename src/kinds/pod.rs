//! Pods, and what a pod spec names.

use serde_json::{Value, json};

use super::deletion::{Propagation, Severity};
use super::{Family, Kind, claim, workload};
use crate::model::object::{at, carry_spec, items, items_mut, name, namespace, set_default, text};
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;

pub(crate) const KIND: &str = "Pod";

/// The fields by which a pod spec names other objects: their kind, and the last two keys of each path.
pub(crate) const REFERENCES: [(&str, &[(&str, &str)]); 6] = [
    ("ConfigMap", &[("configMap", "name"), ("configMapRef", "name"), ("configMapKeyRef", "name")]),
    (
        "Secret",
        &[
            ("secret", "secretName"),
            ("secret", "name"),
            ("secretRef", "name"),
            ("secretKeyRef", "name"),
            ("imagePullSecrets", "name"),
        ],
    ),
    ("ServiceAccount", &[("spec", "serviceAccountName")]),
    ("PriorityClass", &[("spec", "priorityClassName")]),
    ("RuntimeClass", &[("spec", "runtimeClassName")]),
    (claim::KIND, &[("persistentVolumeClaim", "claimName")]),
];

pub(super) const KINDS: &[Kind] = &[Kind {
    name: KIND,
    family: Family::Pod,
    decode,
    update: Some(update),
    quota_usage,
    pod_template: Some(""),
    propagation: |_| Propagation::Background,
    hazards: |deletion| {
        deletion.add(Severity::Downtime, "it is stopped, and is down until the new pod is ready.");
        Ok(())
    },
    restore: |pod| drop(FieldPath::of(&["spec", "ephemeralContainers"]).remove(pod)),
    ..Kind::PLAIN
}];

/// How long it may take to stop.
pub(crate) fn grace_seconds(pod: &Value) -> u64 {
    pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30)
}

pub(super) fn is_scheduled(pod: &Value) -> bool {
    !text(pod, "/spec/nodeName").is_empty() || pod["status"]["phase"] == "Running"
}

/// Whether a claim is the one that Kubernetes made for an ephemeral volume of this pod.
pub(super) fn has_ephemeral_volume(pod: &Value, claim: &Value) -> bool {
    let makes = |volume: &Value| name(claim) == format!("{}-{}", name(pod), text(volume, "/name"));
    pod["kind"] == KIND
        && items(pod, "/spec/volumes").iter().any(|volume| volume["ephemeral"].is_object() && makes(volume))
}

/// The containers of a pod spec, init containers included.
pub(crate) fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(spec, "/containers").iter().chain(items(spec, "/initContainers"))
}

/// Whether a pod, or the pods of a workload, mount, read or run as the other object.
pub(crate) fn uses(workload: &Value, other: &Value) -> bool {
    (namespace(other).is_none() || namespace(workload) == namespace(other))
        && names(workload, text(other, "/kind"), name(other))
}

/// Whether a pod's spec, or that of a workload's pods, names an object of this kind and name.
pub(crate) fn names(workload: &Value, kind: &str, name: &str) -> bool {
    let fields = REFERENCES.iter().find(|(referred, _)| *referred == kind);
    fields.is_some_and(|(_, fields)| refers("spec", &workload::pod_template(workload)["spec"], fields, name))
}

fn refers(parent: &str, value: &Value, fields: &[(&str, &str)], wanted: &str) -> bool {
    fields.iter().any(|(outer, key)| *outer == parent && value[key] == wanted)
        || items(value, "").iter().any(|item| refers(parent, item, fields, wanted))
        || value.as_object().into_iter().flatten().any(|(key, inner)| refers(key, inner, fields, wanted))
}

fn decode(pod: &mut Value) {
    let on_host = pod["spec"]["hostNetwork"] == true;
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in items_mut(pod, list) {
            for (resource, limit) in at(container, "/resources/limits").as_object().cloned().unwrap_or_default() {
                if at(container, "/resources/requests").get(&resource).is_none() {
                    FieldPath::of(&["resources", "requests", &resource]).put(container, Some(limit));
                }
            }
            if on_host {
                for port in items_mut(container, "/ports") {
                    set_default(port, "", "hostPort", port["containerPort"].clone());
                }
            }
        }
    }
    set_default(pod, "/spec", "enableServiceLinks", true.into());
}

/// The Priority and DefaultTolerationSeconds admission plugins also act on updates.
fn update(new: &mut Value, old: &Value) {
    decode(new);
    carry_spec(new, old, &["priority", "preemptionPolicy"]);
    let mut tolerations = items(new, "/spec/tolerations").to_vec();
    for taint in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |toleration: &Value| {
            ["", taint].contains(&text(toleration, "/key")) && ["", "NoExecute"].contains(&text(toleration, "/effect"))
        };
        if !tolerations.iter().any(covers) && items(old, "/spec/tolerations").iter().any(covers) {
            tolerations
                .push(json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        }
    }
    FieldPath::of(&["spec", "tolerations"]).put(new, (!tolerations.is_empty()).then(|| tolerations.into()));
}

fn quota_usage(pod: &Value, resource: &str) -> Option<Quantity> {
    let (side, name) = match resource.split_once('.') {
        Some((side @ ("requests" | "limits"), name)) => (side, name),
        _ => ("requests", resource),
    };
    // A limit stands in for a request that is not given.
    let amount =
        |container: &Value| [side, "limits"].iter().find_map(|side| Quantity::of(&container["resources"][side][name]));
    let running: Option<i128> = items(pod, "/spec/containers")
        .iter()
        .filter_map(amount)
        .map(|quantity| quantity.0)
        .reduce(i128::saturating_add);
    items(pod, "/spec/initContainers").iter().filter_map(amount).chain(running.map(Quantity)).max()
}
