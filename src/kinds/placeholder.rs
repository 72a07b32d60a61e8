//! The claim that keeps the old name of a renamed one, and never gets a volume.
//!
//! Without it, a rollback or an old manifest would make an empty claim of that name, and the application would start
//! on it. With it, the pod waits.

use serde_json::{Value, json};

use super::claim;
use crate::model::helm::{self, RESOURCE_POLICY};
use crate::model::object::{ObjectId, annotation, name, namespace};

/// With the name of the claim that has the data.
const RENAMED_TO: &str = "holdfast/renamed-to";

/// `old` is the claim as it was, and `new_name` the name that its data has now.
pub(crate) fn of(old: &Value, new_name: &str) -> Value {
    let annotations = json!({RENAMED_TO: new_name, RESOURCE_POLICY: "keep"});
    let mut placeholder = json!({
        "apiVersion": "v1", "kind": claim::KIND, "spec": old["spec"],
        "metadata": {"name": name(old), "namespace": namespace(old), "annotations": annotations},
    });
    // No volume has this name, which `kubectl get` shows.
    placeholder["spec"]["volumeName"] = format!("holdfast-renamed-to-{new_name:.200}").into();
    helm::stamp(&mut placeholder, old, None);
    placeholder
}

pub(crate) fn is(claim: &Value) -> bool {
    renamed_to(claim).is_some()
}

/// The claim that has the data; None if this is no placeholder.
pub(crate) fn renamed_to(claim: &Value) -> Option<ObjectId> {
    let new_name = annotation(claim, RENAMED_TO)?;
    if claim::is_bound(claim) { None } else { Some(ObjectId::new("", claim::KIND, namespace(claim), new_name)) }
}
