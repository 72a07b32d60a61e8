//! Takes the objects out of a `List`, and puts a changed one back.

use serde_json::Value;

use super::Manifest;
use super::error::{ErrorKind, ReadError};
use crate::model::helm;
use crate::model::path::{FieldPath, PathStep};

/// What the API server leaves out of the items of a typed list.
const TYPE_KEYS: [&str; 2] = ["apiVersion", "kind"];

/// The objects of a document, each with its path there. Items of an inner List get the line of that List.
pub(super) fn unwrap(document: Manifest, item_lines: &[usize]) -> Result<Vec<(FieldPath, Manifest)>, ReadError> {
    let Manifest { mut value, source, line } = document;
    let source = template_of(&value).or(source);
    let items = if item_kind(&value).is_some() { take_items(&mut value) } else { vec![(FieldPath::default(), value)] };
    let mut found = Vec::new();
    for (path, value) in items {
        let line = match path.steps().get(1) {
            Some(PathStep::Index(index)) => item_lines.get(*index).copied().unwrap_or(line),
            _ => line,
        };
        let other = match value {
            Value::Null => continue,
            Value::Object(_) => {
                found.push((path, Manifest { source: template_of(&value).or_else(|| source.clone()), value, line }));
                continue;
            }
            Value::Array(_) => "a list",
            Value::String(_) => "a string",
            Value::Number(_) => "a number",
            Value::Bool(_) => "a boolean",
        };
        return Err(ErrorKind::NotAnObject(other).at(line));
    }
    Ok(found)
}

fn template_of(object: &Value) -> Option<String> {
    object["metadata"]["annotations"][helm::FILENAME].as_str().map(str::to_owned)
}

/// Moves out the items of a List or a ResourceList, and those of the Lists among them, and leaves null in their place.
/// Each comes with its path, and need not be an object.
pub(crate) fn take_items(list: &mut Value) -> Vec<(FieldPath, Value)> {
    let mut found = Vec::new();
    collect(list, &FieldPath::default(), &mut found);
    found
}

fn collect(list: &mut Value, path: &FieldPath, found: &mut Vec<(FieldPath, Value)>) {
    let kind = item_kind(list).unwrap_or_default().to_owned();
    let api_version = list["apiVersion"].as_str().map(str::to_owned);
    for (index, item) in list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
        if !kind.is_empty() {
            imply_type(item, [api_version.as_deref(), Some(&kind)]);
        }
        let path = path.key("items").index(index);
        if item_kind(item).is_some() {
            collect(item, &path, found);
        } else {
            found.push((path, item.take()));
        }
    }
}

fn imply_type(item: &mut Value, implied: [Option<&str>; 2]) {
    let Some(item) = item.as_object_mut() else { return };
    for (key, value) in TYPE_KEYS.into_iter().zip(implied).rev() {
        if let Some(value) = value
            && !item.contains_key(key)
        {
            item.shift_insert(0, key.to_owned(), value.into());
        }
    }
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
