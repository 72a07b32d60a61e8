//! From the changes of an intent back to manifests.

use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, JobIntent};
use crate::applier::Method;
use crate::kinds::{Family, references, stateful_set};
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::helm;
use crate::model::object::{LAST_APPLIED, ObjectId, remove_annotation, set_namespace, text};
use crate::model::path::FieldPath;
use crate::policy::mark;
use crate::resolve::record::PINNED;
use crate::run::Request;
use crate::schema::Shape;

/// What its applier last sent for an object, without what the server or anybody else has set.
pub(super) fn last_applied(id: &ObjectId, live: &Live) -> Option<Value> {
    if live.origin == Origin::Render {
        return live.previous(id);
    }
    let mut object = live.get(id).present()?;
    let shape = Shape::of(text(&object, "/apiVersion"), &id.kind).unwrap_or(Shape::Unknown);
    let method = Method::of(id, Some(&mut object), shape, live, &Request::default());
    let mut sent = method.last_sent(&object, shape)?;
    // A claim that a move has made names its volume, which no manifest does.
    if Family::of(&object) == Family::Claim {
        FieldPath::of(&["spec", "volumeName"]).remove(&mut sent);
    }
    // `stringData` is not stored, so no manager's fields tell of it.
    if id.is_secret() {
        FieldPath::of(&["stringData"]).remove(&mut sent);
        FieldPath::of(&["data"]).put(&mut sent, object.get("data").cloned());
    }
    json_patch::merge(
        &mut sent,
        &json!({"apiVersion": object["apiVersion"], "kind": id.kind, "metadata": {"name": id.name}}),
    );
    set_namespace(&mut sent, id.namespace.as_deref());
    Some(sent)
}

/// Which value of each field a manifest gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    From,
    To,
}

/// The live object as it was applied, with the change's fields. None if nothing tells how it was applied.
pub(super) fn manifest_at(end: End, change: &IntendedChange, live: &Live) -> Option<Manifest> {
    let mut value = last_applied(&change.object.id(), live)?;
    if end == End::To {
        for (old, new) in &change.templates {
            stateful_set::rename_template(&mut value, old, new);
        }
        if change.action == ChangeAction::Unlock {
            FieldPath::of(&["immutable"]).remove(&mut value);
        }
    }
    Some(with_fields(value, end, change))
}

/// The claim that gets the data of a move, unless a StatefulSet's template makes it. It keeps the old one's metadata
/// until the applier updates it.
pub(super) fn target_of(change: &IntendedChange, live: &Live) -> Option<Manifest> {
    let id = change.target_for(&change.object.id()).filter(|_| !change.fields.is_empty())?;
    let mut value = last_applied(&change.object.id(), live).unwrap_or_default();
    json_patch::merge(&mut value, &bare(&change.object.api_version, &id));
    helm::stamp(&mut value, &Value::Null, change.release_id().as_ref());
    Some(with_fields(value, End::To, change))
}

/// As much of an expected workload as tells which claims it has.
pub(super) fn outline_of(change: &IntendedChange) -> Manifest {
    with_fields(bare(&change.object.api_version, &change.object.id()), End::To, change)
}

/// Has a workload that is replaced mount the claims that get the data.
pub(super) fn follow_moves(workload: &mut Value, intent: &JobIntent) {
    let namespace = ObjectId::of(workload).namespace;
    for change in intent.changes.iter().filter(|change| change.object.namespace == namespace) {
        if let Some(to) = &change.to {
            references::rename_claim(workload, &change.object.name, to);
        }
    }
}

fn bare(api_version: &str, id: &ObjectId) -> Value {
    json!({"apiVersion": api_version, "kind": id.kind, "metadata": {"name": id.name, "namespace": id.namespace}})
}

fn with_fields(mut value: Value, end: End, change: &IntendedChange) -> Manifest {
    mark::remove(&mut value);
    for key in [PINNED, LAST_APPLIED] {
        remove_annotation(&mut value, key);
    }
    for field in &change.fields {
        let wanted = if end == End::To { &field.to } else { &field.from };
        field.field_path().put(&mut value, Some(wanted.clone()).filter(|wanted| !wanted.is_null()));
    }
    Manifest { value, source: None, line: 1 }
}
