//! What keeps a HelmRelease or a Kustomization back while a Job works: it reads a ConfigMap that only the Job makes.

use serde_json::{Value, json};

use crate::model::gitops;
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;
use crate::recreation::job::intent::is_run_name;

/// Whether an item of `valuesFrom` or `substituteFrom` is a hold. It gives nothing, so a check leaves it out.
pub(super) fn is_hold(item: &Value) -> bool {
    item["kind"] == "ConfigMap" && is_run_name(text(item, "/name"))
}

pub(super) fn list_path(applier: &Value) -> FieldPath {
    let is_release = gitops::is_helm_release(&ObjectId::of(applier));
    FieldPath::of(if is_release { &["spec", "valuesFrom"] } else { &["spec", "postBuild", "substituteFrom"] })
}

/// The name of the Job that an applier waits for.
pub(super) fn of(applier: &Value) -> Option<&str> {
    items(applier, &list_path(applier).pointer()).iter().find(|item| is_hold(item)).map(|item| text(item, "/name"))
}

/// The applier with this hold, or with none.
pub(super) fn with(applier: &Value, name: Option<&str>) -> Value {
    let (path, mut changed) = (list_path(applier), applier.clone());
    if of(applier) == name {
        return changed;
    }
    let mut list = items(applier, &path.pointer()).to_vec();
    list.retain(|item| !is_hold(item));
    list.extend(name.map(|name| json!({"kind": "ConfigMap", "name": name})));
    path.put(&mut changed, (!list.is_empty()).then(|| list.into()));
    if changed["spec"]["postBuild"] == json!({}) {
        FieldPath::of(&["spec", "postBuild"]).remove(&mut changed);
    }
    changed
}
