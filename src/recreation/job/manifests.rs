//! The objects that run an intent: its ConfigMap, an account with its roles, and the Job.

use serde_json::{Value, json};

use super::intent::{JobIntent, is_run_name};
use super::rights;
use crate::kinds::binding::GROUP as RBAC;
use crate::model::object::{self, text};

pub(super) const CONTAINER: &str = "holdfast";
const KEY: &str = "intent.yaml";
const NOBODY: u32 = 65_534;

pub(crate) fn of(intent: &JobIntent, image: &str) -> Vec<Value> {
    let (name, home) = (intent.name.as_str(), intent.namespace.as_str());
    let metadata = |namespace: Option<&str>, name: &str| match namespace {
        Some(namespace) => json!({"name": name, "namespace": namespace}),
        None => json!({"name": name}),
    };
    let own = metadata(Some(home), name);
    let stored = metadata(Some(home), &intent_name(name));
    let mut all = vec![
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": stored, "data": {KEY: intent.text()}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own}),
    ];
    for (namespace, rules) in rights::of(intent) {
        let (api_version, kind) = (format!("{RBAC}/v1"), if namespace.is_some() { "Role" } else { "ClusterRole" });
        all.push(
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata(namespace, name), "rules": rules}),
        );
        all.push(json!({
            "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata(namespace, name),
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        }));
    }
    // It has no time to live, or its applier would create it again and again.
    all.push(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": own, "spec": {"template": template(name, image)}}),
    );
    all
}

/// The `ownerReferences` with which an object goes when this one does.
pub(super) fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (object::name(owner), object::uid(owner));
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}])
}

fn template(name: &str, image: &str) -> Value {
    json!({
        "metadata": {"annotations": {
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "sidecar.istio.io/inject": "false",
            "linkerd.io/inject": "disabled",
        }},
        "spec": {
            "restartPolicy": "Never", "serviceAccountName": name, "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": NOBODY, "runAsGroup": NOBODY, "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": CONTAINER, "image": image, "args": ["job", format!("/intent/{KEY}"), "--backup-dir", "/backups"],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
                },
                "volumeMounts": [{"name": "intent", "mountPath": "/intent"}, {"name": "backups", "mountPath": "/backups"}],
            }],
            "volumes": [{"name": "intent", "configMap": {"name": intent_name(name)}}, {"name": "backups", "emptyDir": {}}],
        },
    })
}

/// That of the ConfigMap with the intent of the Job that has this name.
pub(crate) fn intent_name(job: &str) -> String {
    format!("{job}-intent")
}

/// The text of the intent in an object, if it is such a ConfigMap.
pub(crate) fn intent_in(object: &Value) -> Option<&str> {
    let is_one = object["kind"] == "ConfigMap" && is_run_name(text(object, "/metadata/name"));
    object["data"][KEY].as_str().filter(|_| is_one)
}

/// Such a ConfigMap with another text.
pub(crate) fn with_intent(object: &Value, text: &str) -> Value {
    let mut changed = object.clone();
    changed["data"][KEY] = text.into();
    changed
}
