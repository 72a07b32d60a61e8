//! From an outcome to the changes of an intent, and from those back to manifests.

use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, IntendedField, ObjectName};
use crate::applier::Method;
use crate::kinds::Family;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::object::{LAST_APPLIED, ObjectId, remove_annotation, set_namespace, text};
use crate::model::outcome::{Action, ConflictKind, Judged, Outcome};
use crate::model::path::{FieldPath, PathStep};
use crate::model::redact::Redactor;
use crate::policy::mark;
use crate::resolve::record::PINNED;
use crate::run::Request;
use crate::schema::{self, Shape};

const SELECTOR: [&str; 2] = ["spec", "selector"];
const POD_LABELS: [&str; 4] = ["spec", "template", "metadata", "labels"];
/// The kinds that select pods, each with what it selects them by.
const SELECTING: [(&str, &[&str]); 3] =
    [("Service", &SELECTOR), ("PodDisruptionBudget", &SELECTOR), ("NetworkPolicy", &["spec"])];

/// The changes that do what the outcome marks, or why no Job can.
pub(crate) fn changes_of(
    outcome: &Outcome,
    manifests: &[Manifest],
    live: &Live,
) -> Result<Vec<IntendedChange>, String> {
    if !outcome.successions.is_empty() || outcome.removed.iter().any(|removed| removed.moves) {
        return Err("a Job moves no data to another name".to_owned());
    }
    let mut changes = Vec::new();
    for object in outcome.with_action(Action::Recreate) {
        changes.push(replacement_of(object, object.edited.as_ref().unwrap_or(&manifests[object.index].value), live)?);
    }
    let mut namespaces = changes.iter().filter_map(|change| change.object.namespace.as_deref());
    let first = namespaces.next();
    if changes.iter().any(|change| change.object.id().is_secret()) && namespaces.any(|other| Some(other) != first) {
        return Err("its backup would hold a Secret, and it works in more than one namespace".to_owned());
    }
    let relabels = |change: &IntendedChange| change.fields.iter().any(|field| field.path == POD_LABELS);
    if changes.iter().any(relabels) {
        for object in outcome.objects.iter().filter(|object| object.action != Action::Recreate && !object.skipped) {
            let keys = SELECTING.iter().find(|(kind, _)| *kind == object.id.kind && is_built_in(&object.id));
            if let (Some((_, keys)), Some(last)) = (keys, last_applied(&object.id, live)) {
                let manifest = object.edited.as_ref().unwrap_or(&manifests[object.index].value);
                changes.push(change(ChangeAction::Follow, object, vec![field(&FieldPath::of(keys), &last, manifest)]));
            }
        }
    }
    Ok(changes)
}

fn is_built_in(id: &ObjectId) -> bool {
    schema::resource(&id.group, &id.kind).is_some()
}

fn replacement_of(object: &Judged, manifest: &Value, live: &Live) -> Result<IntendedChange, String> {
    let (id, family) = (&object.id, Family::of(manifest));
    let needs_wide_rights = matches!(family, Family::Namespace | Family::Definition | Family::Binding | Family::Volume);
    if needs_wide_rights || !is_built_in(id) || family == Family::Pod {
        return Err(format!("a Job replaces no {}", id.kind));
    }
    if object.conflict != ConflictKind::Update {
        return Err(format!("a Job replaces only what keeps its name and its data, and {id} does not"));
    }
    if family == Family::Job {
        return Ok(change(ChangeAction::Delete, object, Vec::new()));
    }
    let last = last_applied(id, live).ok_or_else(|| format!("nothing tells what was last applied to {id}"))?;
    let mut paths = Vec::new();
    for path in object.findings.iter().map(|finding| whole_field(&finding.path, family)) {
        let follows = (path == FieldPath::of(&SELECTOR) && family.runs_pods()).then(|| FieldPath::of(&POD_LABELS));
        for path in [path].into_iter().chain(follows) {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    if family == Family::Config {
        paths.retain(|path| *path == FieldPath::of(&["type"]));
    } else if paths.iter().any(|path| path.steps().is_empty() || *path == FieldPath::of(&["spec", "template"])) {
        return Err(format!("{id} would need more than its fixed fields"));
    }
    let action = if family == Family::Config { ChangeAction::Unlock } else { ChangeAction::Replace };
    Ok(change(action, object, paths.iter().map(|path| field(path, &last, manifest)).collect()))
}

/// The field of the spec that a path lies in. A claim's size and class can change only together.
fn whole_field(path: &FieldPath, family: Family) -> FieldPath {
    let pod_labels = FieldPath::of(&POD_LABELS);
    if path.is_within(&pod_labels) {
        return pod_labels;
    }
    let is_in_spec = path.is_within(&FieldPath::of(&["spec"]));
    let depth = if is_in_spec && family != Family::Claim { 2 } else { 1 };
    path.steps().iter().take_while(|step| matches!(step, PathStep::Key(_))).take(depth).cloned().collect()
}

fn change(action: ChangeAction, object: &Judged, fields: Vec<IntendedField>) -> IntendedChange {
    IntendedChange { action, object: ObjectName::new(&object.api_version, &object.id), fields }
}

fn field(path: &FieldPath, last: &Value, manifest: &Value) -> IntendedField {
    let keys = path.pointer().split('/').skip(1).map(str::to_owned).collect();
    let [from, to] = [last, manifest].map(|object| path.get(object).cloned().unwrap_or_default());
    IntendedField { path: keys, from, to }
}

pub(crate) fn path_of(field: &IntendedField) -> FieldPath {
    FieldPath::of(&Vec::from_iter(field.path.iter().map(String::as_str)))
}

/// The first field at which the changes spell out free text, which may be a password.
pub(crate) fn free_text(changes: &[IntendedChange]) -> Option<String> {
    let redactor = Redactor::new(false, Vec::new);
    changes.iter().find_map(|change| {
        let id = change.object.id();
        let is_free = |field: &&IntendedField| {
            [&field.from, &field.to]
                .into_iter()
                .any(|value| redactor.keep(&id, &path_of(field), Some(value)).is_masked())
        };
        change.fields.iter().find(is_free).map(|field| format!("{} of {id}", path_of(field)))
    })
}

/// What its applier last sent for an object, without what the server or anybody else has set.
fn last_applied(id: &ObjectId, live: &Live) -> Option<Value> {
    if live.origin == Origin::Render {
        return live.previous(id);
    }
    let mut object = live.get(id).present()?;
    let shape = Shape::of(text(&object, "/apiVersion"), &id.kind)?;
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
    mark::remove(&mut value);
    for key in [PINNED, LAST_APPLIED] {
        remove_annotation(&mut value, key);
    }
    for field in &change.fields {
        let wanted = if end == End::To { &field.to } else { &field.from };
        path_of(field).put(&mut value, Some(wanted.clone()).filter(|wanted| !wanted.is_null()));
    }
    if change.action == ChangeAction::Unlock && end == End::To {
        FieldPath::of(&["immutable"]).remove(&mut value);
    }
    Some(Manifest { value, source: None, line: 1 })
}
