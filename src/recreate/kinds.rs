//! What a recreation needs to know of each kind: its order, its pods, and how it is deleted.

use serde_json::Value;

use super::api::{name, namespace};
use crate::object::{ObjectId, at, items, text};
use crate::schema;

pub(super) const CLAIM: &str = "PersistentVolumeClaim";
pub(super) const VOLUME: &str = "PersistentVolume";

/// The kinds that a recreation tells apart, in the order in which they are created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Namespace,
    Definition,
    Other,
    Binding,
    /// A ConfigMap or a Secret.
    Config,
    Volume,
    Claim,
    Service,
    Custom,
    StatefulSet,
    /// A Deployment, a DaemonSet, or the like: its pods do not outlive it.
    Controller,
    Job,
    Pod,
}

impl Kind {
    pub(super) fn of(object: &Value) -> Self {
        let id = ObjectId::of(object);
        match (id.group.as_str(), id.kind.as_str()) {
            ("", "Namespace") => Self::Namespace,
            ("", "ConfigMap" | "Secret") => Self::Config,
            ("", VOLUME) => Self::Volume,
            ("", CLAIM) => Self::Claim,
            ("", "Service") => Self::Service,
            ("", "Pod") => Self::Pod,
            ("apps", "StatefulSet") => Self::StatefulSet,
            ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") | ("", "ReplicationController") => Self::Controller,
            ("batch", "CronJob") => Self::Controller,
            ("batch", "Job") => Self::Job,
            ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Self::Binding,
            _ if id.is_definition() => Self::Definition,
            (group, kind) if schema::resource(group, kind).is_none() => Self::Custom,
            _ => Self::Other,
        }
    }

    pub(super) fn runs_pods(self) -> bool {
        self >= Self::StatefulSet
    }

    /// Whether what it owns is deleted with it. Nothing could adopt those pods or endpoints.
    pub(super) fn cascades(self) -> bool {
        matches!(self, Self::Controller | Self::Job | Self::Pod | Self::Service)
    }
}

/// Whether Helm had better create the object itself. Pods must not start before the hooks have run and their
/// configuration is updated, and Helm 3's patch would take from a new claim the defaults that the old manifest set.
pub(crate) fn awaits_hooks(object: &Value) -> bool {
    Kind::of(object).runs_pods() || matches!(Kind::of(object), Kind::Claim | Kind::Custom)
}

/// The `propagationPolicy` for deleting an object.
pub(super) fn propagation(object: &Value) -> &'static str {
    match Kind::of(object) {
        // These must not run beside their successors.
        Kind::Job => "Foreground",
        Kind::Controller if text(object, "/spec/strategy/type") == "Recreate" => "Foreground",
        // The server holds these two by a finalizer of their own until they are empty.
        Kind::Namespace | Kind::Definition => "Background",
        kind if kind.cascades() => "Background",
        _ => "Orphan",
    }
}

fn pod_spec(object: &Value) -> &Value {
    match text(object, "/kind") {
        "Pod" => &object["spec"],
        "CronJob" => at(object, "/spec/jobTemplate/spec/template/spec"),
        _ => at(object, "/spec/template/spec"),
    }
}

/// Whether a workload's pods mount, read or run as the other object.
pub(super) fn uses(workload: &Value, other: &Value) -> bool {
    let keys: &[(&str, &str)] = match text(other, "/kind") {
        "ConfigMap" => &[("configMap", "name"), ("configMapRef", "name"), ("configMapKeyRef", "name")],
        "Secret" => &[
            ("secret", "secretName"),
            ("secret", "name"),
            ("secretRef", "name"),
            ("secretKeyRef", "name"),
            ("imagePullSecrets", "name"),
        ],
        "ServiceAccount" => &[("", "serviceAccountName")],
        CLAIM => &[("persistentVolumeClaim", "claimName")],
        _ => return false,
    };
    namespace(workload) == namespace(other) && refers("", pod_spec(workload), keys, name(other))
}

fn refers(parent: &str, value: &Value, keys: &[(&str, &str)], wanted: &str) -> bool {
    keys.iter().any(|(outer, key)| *outer == parent && value[key] == wanted)
        || items(value, "").iter().any(|item| refers(parent, item, keys, wanted))
        || value.as_object().into_iter().flatten().any(|(key, inner)| refers(key, inner, keys, wanted))
}

/// Whether a Job or a Pod has run to its end.
pub(super) fn has_ended(object: &Value) -> bool {
    let ends =
        |condition: &Value| ["Complete", "Failed"].contains(&text(condition, "/type")) && condition["status"] == "True";
    match Kind::of(object) {
        Kind::Pod => ["Succeeded", "Failed"].contains(&text(object, "/status/phase")),
        Kind::Job => items(object, "/status/conditions").iter().any(ends),
        _ => false,
    }
}

/// Up to five objects by kind and name, and the number of the rest.
pub(super) fn listing<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<_> =
        objects.into_iter().map(|object| format!("{} {}", text(object, "/kind"), name(object))).collect();
    if names.len() > SHOWN {
        let rest = format!("and {} more", names.len() - SHOWN);
        names.splice(SHOWN.., [rest]);
    }
    names.join(", ")
}
