//! Creates a saved object again, as near to what it was as the server allows.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, MANAGER, namespace, uid, write_of};
use super::kinds::{Kind, has_ended};
use super::replacement::strip_servers_own;
use crate::object::{ObjectId, annotation, group_and_version, items, remove_annotation, set_annotation, text};
use crate::path::FieldPath;
use crate::server::{Verb, Write};

/// On a restored object, with the uid of the saved one: a rerun knows by it that the object is back.
const RESTORED_FROM: &str = "holdfast/restored-from";
/// With these, the volume controller would take a new claim for one that has lost its volume.
const BINDING_RECORDS: [&str; 2] = ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"];
/// The labels by which a Job's generated selector names its uid.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

pub(super) fn is_copy_of(object: &Value, saved: &Value) -> bool {
    annotation(object, RESTORED_FROM) == Some(uid(saved))
}

/// The create that brings a saved object back.
pub(super) fn creation(saved: &Value) -> Write {
    let mut body = saved.clone();
    strip_servers_own(&mut body);
    set_annotation(&mut body, RESTORED_FROM, uid(saved));
    let mut set = |keys: &[&str], value: Option<Value>| FieldPath::of(keys).put(&mut body, value);
    // A custom resource without a status subresource keeps its status as data. Every other status is ignored.
    if Kind::of(saved) != Kind::Custom {
        set(&["status"], None);
    }
    let of_deletion = |finalizer: &&Value| *finalizer == "orphan" || *finalizer == "foregroundDeletion";
    let finalizers: Vec<_> = items(saved, "/metadata/finalizers").iter().filter(|own| !of_deletion(own)).collect();
    set(&["metadata", "finalizers"], (!finalizers.is_empty()).then(|| json!(finalizers)));
    match Kind::of(saved) {
        Kind::Job => {
            if saved["spec"]["manualSelector"] != true {
                set(&["spec", "selector"], None);
                for label in JOB_UID_LABELS {
                    set(&["metadata", "labels", label], None);
                    set(&["spec", "template", "metadata", "labels", label], None);
                }
            }
            if has_ended(saved) {
                set(&["spec", "suspend"], Some(json!(true)));
            }
        }
        Kind::Pod => drop(set(&["spec", "ephemeralContainers"], None)),
        // Its claim has another uid by now, so with any other policy it would be reclaimed at once.
        Kind::Volume => drop(set(&["spec", "persistentVolumeReclaimPolicy"], Some(json!("Retain")))),
        Kind::Claim => BINDING_RECORDS.iter().for_each(|key| remove_annotation(&mut body, key)),
        _ => {}
    }
    write_of(saved, Verb::Create, body)
}

/// Creates the object, and gives it as the server stored it.
pub(super) fn create(api: &Api, saved: &Value) -> Result<Value> {
    let mut write = creation(saved);
    let owners = current_owners(api, saved)?;
    FieldPath::of(&["metadata", "ownerReferences"]).put(&mut write.body, (!owners.is_empty()).then(|| json!(owners)));
    let created = api.create(&write)?;
    api.say(&format!("restored {}", write.id));
    Ok(created)
}

/// An object whose owners have all gone is collected at once, so each reference follows its name or is dropped.
fn current_owners(api: &Api, saved: &Value) -> Result<Vec<Value>> {
    let mut owners = Vec::new();
    for reference in items(saved, "/metadata/ownerReferences") {
        let api_version = text(reference, "/apiVersion");
        let group = group_and_version(api_version).0;
        let id = ObjectId::new(group, text(reference, "/kind"), namespace(saved), text(reference, "/name"));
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

/// Hands the fields that holdfast wrote back to their managers, so that the applier can change and drop them.
/// No write can do that along with the fields themselves.
pub(super) fn restore_managers(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    let managers = |object: &Value| items(object, "/metadata/managedFields").to_vec();
    let (had, has) = (managers(saved), managers(now));
    let ours = |all: &[Value]| all.iter().find(|entry| entry["manager"] == MANAGER).cloned();
    if !had.is_empty() && ours(&has).is_some() && ours(&has) != ours(&had) {
        api.patch(now, json!({"metadata": {"managedFields": had}}))?;
    }
    Ok(())
}
