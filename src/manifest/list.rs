//! Takes the objects out of a `List`, and puts a changed one back.

use serde_json::Value;

use super::Manifest;
use super::error::{ErrorKind, ReadError};
use crate::model::helm;
use crate::model::path::FieldPath;

/// What the API server leaves out of the items of a typed list.
const TYPE_KEYS: [&str; 2] = ["apiVersion", "kind"];

/// The objects of a document, each with its path there. Items of an inner List get the line of that List.
pub(super) fn unwrap(document: Manifest, item_lines: &[usize]) -> Result<Vec<(FieldPath, Manifest)>, ReadError> {
    let mut found = Vec::new();
    collect(document, FieldPath::default(), item_lines, &mut found)?;
    Ok(found)
}

fn collect(
    mut manifest: Manifest,
    path: FieldPath,
    item_lines: &[usize],
    found: &mut Vec<(FieldPath, Manifest)>,
) -> Result<(), ReadError> {
    let not_an_object = |found: &'static str| Err(ErrorKind::NotAnObject(found).at(manifest.line));
    match manifest.value {
        Value::Object(_) => {}
        Value::Null => return Ok(()),
        Value::Array(_) => return not_an_object("a list"),
        Value::String(_) => return not_an_object("a string"),
        Value::Number(_) => return not_an_object("a number"),
        Value::Bool(_) => return not_an_object("a boolean"),
    }
    if let Some(source) = manifest.value["metadata"]["annotations"][helm::FILENAME].as_str() {
        manifest.source = Some(source.to_owned());
    }
    let Some(item_kind) = item_kind(&manifest.value).map(str::to_owned) else {
        found.push((path, manifest));
        return Ok(());
    };
    let Value::Array(items) = manifest.value["items"].take() else { return Ok(()) };
    let item_type = [manifest.value["apiVersion"].as_str(), Some(&item_kind)];
    for (index, mut value) in items.into_iter().enumerate() {
        if let Some(item) = value.as_object_mut().filter(|_| !item_kind.is_empty()) {
            for (key, implied) in TYPE_KEYS.into_iter().zip(item_type).rev() {
                if let Some(implied) = implied.filter(|_| !item.contains_key(key)) {
                    item.shift_insert(0, key.to_owned(), implied.into());
                }
            }
        }
        let line = item_lines.get(index).copied().unwrap_or(manifest.line);
        collect(Manifest { value, source: manifest.source.clone(), line }, path.key("items").index(index), &[], found)?;
    }
    Ok(())
}

/// Whether a value stands for its items, and is no object itself.
pub(crate) fn is_list(value: &Value) -> bool {
    item_kind(value).is_some()
}

/// `Pod` for a `PodList`, and the empty string for a `List`. A template that loops over nothing leaves `items` null.
fn item_kind(value: &Value) -> Option<&str> {
    let kind = value["kind"].as_str()?.strip_suffix("List").filter(|kind| *kind != "Resource")?;
    let is_list = value.get("items").map_or(kind.is_empty(), |items| items.is_array() || items.is_null());
    is_list.then_some(kind)
}

/// `changed` as the `written` item that was read as `read` would hold it: without the type that only its list gave it.
pub(super) fn as_written(changed: &Value, read: &Value, written: &Value) -> Value {
    let mut new = changed.clone();
    for key in TYPE_KEYS.into_iter().filter(|key| written.get(key).is_none()) {
        if let Some(map) = new.as_object_mut().filter(|map| map.get(key) == read.get(key)) {
            map.shift_remove(key);
        }
    }
    new
}

/// Adds an item to the list at `place`, which may be absent or null.
pub(crate) fn append(root: &mut Value, place: &FieldPath, item: Value) {
    match place.get_mut(root) {
        Some(Value::Array(items)) => items.push(item),
        _ => drop(place.put(root, Some(Value::Array(vec![item])))),
    }
}
