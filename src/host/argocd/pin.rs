//! A pin in Argo CD's form: an entry of `ignoreDifferences`, which `RespectIgnoreDifferences=true` makes a sync obey.
//! It names fields and holds no value.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::ignore::RESPECT;
use crate::host::gitops::operations::{self, PatchOperation};
use crate::model::object::{ObjectId, annotation, items, remove_annotation, set_annotation, text};
use crate::model::path::{FieldPath, PathStep};
use crate::model::words::short_digest;
use crate::resolve::record::PINNED;

/// An entry with this pointer is holdfast's.
const MARK: &str = "/metadata/annotations/holdfast~1pinned";
/// The same, for a pin that is released before the change that needs it.
const MARK_AHEAD: &str = "/metadata/annotations/holdfast~1pinned-ahead";
/// On an Application, says that holdfast has added the sync option.
const ADDED: &str = "holdfast/added-sync-option";
/// How the name starts that holdfast gives a source.
const SOURCE_NAME: &str = "holdfast-";
/// What a pin in an ApplicationSet's template names for the Applications that it is not for.
pub(super) const NO_OBJECT: &str = "-";
/// The lists in which Argo CD holds one item's field, and leaves the rest to the manifest.
const MERGED_LISTS: [&str; 2] = ["containers", "initContainers"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct IgnorePin {
    pub(super) id: ObjectId,
    pub(super) pointers: BTreeSet<String>,
    pub(super) is_ahead: bool,
}

impl IgnorePin {
    /// The pin that holds the fields in which `pinned` differs from `rendered`.
    pub(super) fn between(id: &ObjectId, rendered: &Value, pinned: &Value) -> Self {
        let mut pointers = BTreeSet::new();
        for operation in operations::between(&without_record(rendered), &without_record(pinned)) {
            let (PatchOperation::Add { path, .. } | PatchOperation::Remove { path }) = operation else { continue };
            let pointer = holdable(&path).pointer();
            // The server keeps a Secret's text in `data`.
            if id.is_secret() {
                pointers.insert(pointer.replacen("/stringData", "/data", 1));
            }
            pointers.insert(pointer);
        }
        Self { id: id.clone(), pointers, is_ahead: false }
    }

    /// The entry as a pin, if it is holdfast's.
    pub(super) fn recognise(entry: &Value) -> Option<Self> {
        let listed = items(entry, "/jsonPointers").iter().filter_map(Value::as_str);
        let mut pointers = BTreeSet::from_iter(listed.map(str::to_owned));
        let is_ahead = pointers.remove(MARK_AHEAD);
        let id = ObjectId::new(
            text(entry, "/group"),
            text(entry, "/kind"),
            entry["namespace"].as_str(),
            text(entry, "/name"),
        );
        (pointers.remove(MARK) || is_ahead).then_some(Self { id, pointers, is_ahead })
    }

    /// Those of an Application, or of an ApplicationSet's template.
    pub(super) fn all_in(application: &Value) -> Vec<Self> {
        let pins = items(application, "/spec/ignoreDifferences").iter().filter_map(Self::recognise);
        pins.filter(|pin| pin.id.name != NO_OBJECT).collect()
    }

    pub(super) fn entry(&self) -> Value {
        let ObjectId { group, kind, namespace, name } = &self.id;
        let names =
            [("group", Some(group)), ("kind", Some(kind)), ("namespace", namespace.as_ref()), ("name", Some(name))];
        let names =
            names.into_iter().filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_empty())?.as_str())));
        let mut entry = Value::from_iter(names);
        let mark = if self.is_ahead { MARK_AHEAD } else { MARK };
        entry["jsonPointers"] = self.pointers.iter().map(String::as_str).chain([mark]).collect();
        entry
    }

    pub(super) fn holds_like(&self, other: &Self) -> bool {
        self.id == other.id && self.pointers == other.pointers
    }
}

pub(super) fn without_record(manifest: &Value) -> Value {
    let mut bare = manifest.clone();
    remove_annotation(&mut bare, PINNED);
    bare
}

/// The path, or the list around it that Argo CD takes only as a whole.
fn holdable(path: &FieldPath) -> FieldPath {
    let steps = path.steps();
    let is_merged = |at: usize| {
        let is_listed = matches!(&steps[at - 1], PathStep::Key(key) if MERGED_LISTS.contains(&key.as_str()));
        is_listed && at + 1 < steps.len()
    };
    let end = (1..steps.len()).find(|at| matches!(steps[*at], PathStep::Index(_)) && !is_merged(*at));
    steps[..end.unwrap_or(steps.len())].iter().cloned().collect()
}

/// The entries of `ignoreDifferences` that are the user's.
pub(super) fn users_rules(application: &Value) -> Vec<Value> {
    let all = items(application, "/spec/ignoreDifferences").iter();
    all.filter(|entry| IgnorePin::recognise(entry).is_none()).cloned().collect()
}

/// The Application, or the template, with these entries in the place of holdfast's. If it `renames_source`, its source
/// gets a name that is new with these pins.
pub(super) fn with_entries(application: &Value, entries: Vec<Value>, renames_source: bool) -> Value {
    let mut changed = application.clone();
    let mut options = items(application, "/spec/syncPolicy/syncOptions").to_vec();
    if entries.is_empty() && annotation(application, ADDED).is_some() {
        options.retain(|option| option != RESPECT);
        remove_annotation(&mut changed, ADDED);
    } else if !entries.is_empty() && !options.contains(&RESPECT.into()) {
        options.push(RESPECT.into());
        set_annotation(&mut changed, ADDED, RESPECT);
    }
    put_list(&mut changed, &["spec", "syncPolicy", "syncOptions"], options);
    if changed["spec"]["syncPolicy"] == json!({}) && application["spec"]["syncPolicy"] != json!({}) {
        FieldPath::of(&["spec", "syncPolicy"]).remove(&mut changed);
    }
    if let Some(path) = nameable_source(application) {
        if entries.is_empty() {
            path.remove(&mut changed);
        } else if renames_source {
            let digest = short_digest(&Value::from(entries.clone()).to_string());
            path.put(&mut changed, Some(format!("{SOURCE_NAME}{digest:.6}").into()));
        }
    }
    put_list(&mut changed, &["spec", "ignoreDifferences"], [users_rules(application), entries].concat());
    changed
}

fn put_list(object: &mut Value, keys: &[&str], list: Vec<Value>) {
    let path = FieldPath::of(keys);
    if path.get(object).map_or(&[][..], |own| items(own, "")) != list {
        path.put(object, (!list.is_empty()).then(|| list.into()));
    }
}

/// The `name` of a source to which the user has given none. Argo CD shows it, and does nothing else with it.
pub(super) fn nameable_source(application: &Value) -> Option<FieldPath> {
    let several =
        (0..items(application, "/spec/sources").len()).map(|at| FieldPath::of(&["spec", "sources"]).index(at));
    let first = several.chain([FieldPath::of(&["spec", "source"])]).find(|path| {
        let source = path.get(application).filter(|source| source.is_object());
        source.is_some_and(|source| source["name"].as_str().is_none_or(|name| name.starts_with(SOURCE_NAME)))
    });
    first.map(|path| path.key("name"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_the_last_pin_out_gives_the_application_as_it_was() {
        let id = ObjectId::new("", "PersistentVolumeClaim", Some("shop"), "data");
        let pin = IgnorePin { id, pointers: ["/spec/storageClassName".to_owned()].into(), is_ahead: false };
        let own = json!({"kind": "Deployment", "jsonPointers": ["/spec/replicas"]});
        for spec in [
            json!({"source": {"path": "a"}}),
            json!({"sources": [{"name": "own"}, {"ref": "values"}], "syncPolicy": {"automated": {}}}),
            json!({"ignoreDifferences": [own], "syncPolicy": {"syncOptions": [RESPECT]}}),
        ] {
            let application = json!({"metadata": {"name": "shop"}, "spec": spec});
            let pinned = with_entries(&application, vec![pin.entry()], true);
            assert_eq!(IgnorePin::all_in(&pinned), std::slice::from_ref(&pin));
            assert!(items(&pinned, "/spec/syncPolicy/syncOptions").contains(&RESPECT.into()));
            assert_eq!(with_entries(&pinned, Vec::new(), false), application);
        }
    }
}
