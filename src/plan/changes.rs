//! What a restore would take back. Its plan shows no value but an image or a count of replicas.

use serde_json::Value;

use super::journal::JournalEntry;
use super::note::Note;
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;

const SHOWN: [&str; 2] = ["image", "replicas"];

/// The notes about the object that has taken the entry's name.
pub(super) fn notes(entry: &JournalEntry, now: &Value) -> Vec<Note> {
    let written = &entry.replacement.body;
    let mut edited = differences(now, written);
    edited.retain(|path| path.get(written).is_some_and(|value| !value.is_null()) && path.get(now).is_some());

    let mut paths = differences(now, &entry.old);
    paths.sort_by_key(|path| !is_shown(path));
    let mut going_back = Vec::new();
    for path in paths {
        let values = if is_shown(&path) { path.get(now).cloned().zip(path.get(&entry.old).cloned()) } else { None };
        going_back.push((path, values));
    }

    let mut notes = Vec::new();
    if !edited.is_empty() {
        notes.push(Note::ChangedSinceBackup(edited));
    }
    if !going_back.is_empty() {
        notes.push(Note::GoesBack(going_back));
    }
    notes
}

fn is_shown(path: &FieldPath) -> bool {
    path.is_within(&FieldPath::of(&["spec"])) && SHOWN.iter().any(|key| path.last_key() == Some(key))
}

fn differences(left: &Value, right: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    compare(left, right, &FieldPath::default(), &mut found);
    found
}

fn compare(left: &Value, right: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    match (left, right) {
        (Value::Object(left_fields), Value::Object(right_fields)) => {
            let added = right_fields.keys().filter(|key| !left_fields.contains_key(*key));
            for key in left_fields.keys().chain(added) {
                let is_bookkeeping = path.steps().is_empty() && ["metadata", "status"].contains(&key.as_str());
                if !is_bookkeeping {
                    compare(&left[key], &right[key], &path.key(key), found);
                }
            }
        }
        (Value::Array(left_items), Value::Array(right_items)) if left_items.len() == right_items.len() => {
            for at in 0..left_items.len() {
                compare(&left[at], &right[at], &path.index(at), found);
            }
        }
        _ if left == right || Quantity::of(left).is_some_and(|amount| Some(amount) == Quantity::of(right)) => {}
        _ => found.push(path.clone()),
    }
}
