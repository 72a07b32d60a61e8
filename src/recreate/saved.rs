//! Creates a saved object again, as near to what it was as the server allows.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, MANAGER, write_of};
use super::replacement::strip_servers_own;
use crate::kinds::{Family, Kind};
use crate::live::server::{Verb, Write};
use crate::model::object::{
    annotation, finalizers, items, owner_id, owner_references, remove_annotation, set_annotation, text, uid,
};
use crate::model::path::FieldPath;

/// On a restored object, with the uid of the saved one: a rerun knows by it that the object is back.
const RESTORED_FROM: &str = "holdfast/restored-from";

pub(super) fn is_copy_of(object: &Value, saved: &Value) -> bool {
    annotation(object, RESTORED_FROM) == Some(uid(saved))
}

pub(super) fn is_copy(object: &Value) -> bool {
    annotation(object, RESTORED_FROM).is_some()
}

/// The create that brings a saved object back.
pub(super) fn creation(saved: &Value) -> Write {
    let mut body = body_of(saved);
    mark_as_copy(&mut body, saved);
    write_of(saved, Verb::Create, body)
}

pub(super) fn mark_as_copy(body: &mut Value, saved: &Value) {
    set_annotation(body, RESTORED_FROM, uid(saved));
}

/// A live object, as a create can send it.
pub(super) fn body_of(saved: &Value) -> Value {
    let mut body = saved.clone();
    strip_servers_own(&mut body);
    remove_annotation(&mut body, RESTORED_FROM);
    (Kind::of(saved).restore)(&mut body);
    // A custom resource without a status subresource keeps its status as data. Every other status is ignored.
    if Family::of(saved) != Family::Custom {
        FieldPath::of(&["status"]).remove(&mut body);
    }
    let mut finalizers = finalizers(saved);
    finalizers.retain(|own| !["orphan", "foregroundDeletion"].contains(own));
    FieldPath::of(&["metadata", "finalizers"]).put(&mut body, (!finalizers.is_empty()).then(|| json!(finalizers)));
    body
}

/// [`creation`], with the owners that there are now.
pub(super) fn owned_creation(api: &Api, saved: &Value) -> Result<Write> {
    let mut write = creation(saved);
    let owners = current_owners(api, saved)?;
    FieldPath::of(&["metadata", "ownerReferences"]).put(&mut write.body, (!owners.is_empty()).then(|| json!(owners)));
    Ok(write)
}

/// Creates the object, and gives it as the server stored it.
pub(super) fn create(api: &Api, saved: &Value) -> Result<Value> {
    let write = owned_creation(api, saved)?;
    let created = api.create(&write)?;
    api.say(&format!("restored {}", write.id));
    Ok(created)
}

/// An object whose owners have all gone is collected at once, so each reference follows its name or is dropped.
fn current_owners(api: &Api, saved: &Value) -> Result<Vec<Value>> {
    let mut owners = Vec::new();
    for reference in owner_references(saved) {
        let api_version = text(reference, "/apiVersion");
        let id = owner_id(reference, saved);
        let owner = if api.may("get", api_version, &id)? { api.get(api_version, &id)? } else { None };
        owners.extend(owner.map(|owner| {
            let mut reference = reference.clone();
            reference["uid"] = uid(&owner).into();
            reference
        }));
    }
    Ok(owners)
}

/// Whether holdfast has set a field of the object that still has that value.
pub(super) fn has_own_fields(object: &Value) -> bool {
    items(object, "/metadata/managedFields").iter().any(|entry| entry["manager"] == MANAGER)
}

/// Whether holdfast has set this field of the object's spec, and it still has that value.
pub(super) fn has_set(object: &Value, key: &str) -> bool {
    let mut entries = items(object, "/metadata/managedFields").iter();
    entries.any(|entry| entry["manager"] == MANAGER && entry["fieldsV1"]["f:spec"][format!("f:{key}")].is_object())
}

/// Hands the fields that holdfast wrote back to their managers, so that the applier can change and drop them.
/// No write can do that along with the fields themselves.
pub(super) fn restore_managers(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    let (had, has) = (managers(saved), managers(now));
    let ours = |all: &[Value]| all.iter().find(|entry| entry["manager"] == MANAGER).cloned();
    if !had.is_empty() && ours(&has).is_some() && ours(&has) != ours(&had) {
        api.patch(now, json!({"metadata": {"managedFields": had}}))?;
    }
    Ok(())
}

pub(super) fn managers(object: &Value) -> Vec<Value> {
    items(object, "/metadata/managedFields").to_vec()
}

/// An empty list would change nothing.
pub(super) fn set_managers(api: &Api, now: &Value, wanted: &[Value]) -> Result<()> {
    if !wanted.is_empty() && managers(now) != wanted {
        api.patch(now, json!({"metadata": {"managedFields": wanted}}))?;
    }
    Ok(())
}

/// An apply that omits `replicas` resets it only if its manager owns it.
pub(super) fn disown_replicas(managers: &mut [Value]) {
    for entry in managers.iter_mut().filter(|entry| entry["operation"] == "Apply") {
        FieldPath::of(&["fieldsV1", "f:spec", "f:replicas"]).remove(entry);
    }
}
