//! A saved object as it is created again, and the field managers of a live one.

use anyhow::Result;
use serde_json::{Value, json};

use super::replacement::strip_server_fields;
use super::{Facts, MANAGER, write_of};
use crate::kinds::{Family, Kind};
use crate::live::server::{Verb, Write};
use crate::model::object::{
    annotation, finalizers, items, owner_id, owner_references, remove_annotation, set_annotation, text, uid,
};
use crate::model::path::FieldPath;

/// On a restored object, with the uid of the saved one: a rerun knows by it that the object is back.
const RESTORED_FROM: &str = "holdfast/restored-from";

pub(crate) fn is_copy_of(object: &Value, saved: &Value) -> bool {
    annotation(object, RESTORED_FROM) == Some(uid(saved))
}

pub(crate) fn is_copy(object: &Value) -> bool {
    annotation(object, RESTORED_FROM).is_some()
}

/// The create that brings a saved object back.
pub(crate) fn creation(saved: &Value) -> Write {
    let mut body = body_of(saved);
    mark_as_copy(&mut body, saved);
    write_of(saved, Verb::Create, body)
}

pub(super) fn mark_as_copy(body: &mut Value, saved: &Value) {
    set_annotation(body, RESTORED_FROM, uid(saved));
}

/// A live object, as a create can send it.
pub(crate) fn body_of(saved: &Value) -> Value {
    let mut body = saved.clone();
    strip_server_fields(&mut body);
    remove_annotation(&mut body, RESTORED_FROM);
    (Kind::of(saved).restore)(&mut body);
    // A custom resource without a status subresource keeps its status as data. Every other status is ignored.
    if Family::of(saved) != Family::Custom {
        FieldPath::of(&["status"]).remove(&mut body);
    }
    let mut lasting = finalizers(saved);
    lasting.retain(|finalizer| !["orphan", "foregroundDeletion"].contains(finalizer));
    set_list(&mut body, "finalizers", lasting.into_iter().map(Value::from).collect());
    body
}

/// The same, for an object that is created again and goes on standing for the saved one that it was a copy of.
pub(crate) fn body_with_origin(live: &Value) -> Value {
    let mut body = body_of(live);
    if let Some(origin) = annotation(live, RESTORED_FROM) {
        set_annotation(&mut body, RESTORED_FROM, origin);
    }
    body
}

/// [`creation`], with the owners that there are now.
pub(crate) fn owned_creation(facts: &Facts, saved: &Value) -> Result<Write> {
    let mut write = creation(saved);
    set_list(&mut write.body, "ownerReferences", current_owners(facts, saved)?);
    Ok(write)
}

fn set_list(object: &mut Value, key: &str, list: Vec<Value>) {
    let value = if list.is_empty() { None } else { Some(json!(list)) };
    FieldPath::of(&["metadata", key]).put(object, value);
}

/// An object whose owners have all gone is collected at once, so each reference follows its name or is dropped.
fn current_owners(facts: &Facts, saved: &Value) -> Result<Vec<Value>> {
    let mut owners = Vec::new();
    for reference in owner_references(saved) {
        let api_version = text(reference, "/apiVersion");
        let id = owner_id(reference, saved);
        if facts.may("get", api_version, &id)?
            && let Some(owner) = facts.read(api_version, &id)?
        {
            let mut reference = reference.clone();
            reference["uid"] = uid(&owner).into();
            owners.push(reference);
        }
    }
    Ok(owners)
}

pub(crate) fn managers(object: &Value) -> &[Value] {
    items(object, "/metadata/managedFields")
}

/// The fields that holdfast has set, and that still have those values.
pub(crate) fn fields_of_holdfast(object: &Value) -> Option<&Value> {
    managers(object).iter().find(|entry| entry["manager"] == MANAGER)
}

/// Whether holdfast has set this field of the object's spec, and it still has that value.
pub(crate) fn has_set(object: &Value, key: &str) -> bool {
    let mut entries = managers(object).iter();
    entries.any(|entry| entry["manager"] == MANAGER && entry["fieldsV1"]["f:spec"][format!("f:{key}")].is_object())
}

/// An apply that omits `replicas` resets it only if its manager owns it.
pub(crate) fn disown_replicas(managers: &mut [Value]) {
    for entry in managers.iter_mut().filter(|entry| entry["operation"] == "Apply") {
        FieldPath::of(&["fieldsV1", "f:spec", "f:replicas"]).remove(entry);
    }
}
