//! The annotation that records an object's pins: a JSON object from each field to the value that was wanted.

use serde_json::{Map, Value};

pub(crate) use crate::live::withheld::PINNED;
use crate::model::object::{ObjectId, annotation, remove_annotation, set_annotation};
use crate::model::path::FieldPath;
use crate::model::redact::{Redactor, TOO_LONG};

/// All annotations of an object share 256 KiB, and kubectl stores them twice.
const MAX_VALUE_BYTES: usize = 2048;

pub(crate) fn is_on(object: &Value) -> bool {
    annotation(object, PINNED).is_some()
}

/// The pinned fields, each with the value that was wanted; null if the field was to be left out.
pub(crate) fn read(object: &Value) -> Vec<(FieldPath, Value)> {
    entries(object).into_iter().filter_map(|(path, wanted)| Some((path.parse().ok()?, wanted))).collect()
}

fn entries(object: &Value) -> Map<String, Value> {
    annotation(object, PINNED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn write(manifest: &mut Value, entries: Map<String, Value>) {
    if entries.is_empty() {
        remove_annotation(manifest, PINNED);
    } else {
        set_annotation(manifest, PINNED, &Value::from(entries).to_string());
    }
}

pub(crate) fn add(manifest: &mut Value, redactor: &Redactor, id: &ObjectId, path: &FieldPath, wanted: Option<&Value>) {
    put(manifest, path, redactor.keep(id, path, wanted).value().clone());
}

/// Whether a pin has given the manifest its name.
pub(crate) fn has_name(manifest: &Value) -> bool {
    entries(manifest).contains_key("metadata.name")
}

/// `wanted` has been through [`Redactor::keep`].
pub(super) fn put(manifest: &mut Value, path: &FieldPath, mut wanted: Value) {
    if wanted.to_string().len() > MAX_VALUE_BYTES {
        wanted = TOO_LONG.into();
    }
    let mut entries = entries(manifest);
    entries.insert(path.to_string(), wanted);
    write(manifest, entries);
}

/// Drops the entries that a manifest, kept in a file with its record, has come to agree with.
pub(crate) fn prune(manifest: &mut Value) {
    let mut entries = entries(manifest);
    let before = entries.len();
    let agrees = |path: &str, wanted: &Value| {
        !wanted.is_null() && path.parse().is_ok_and(|path: FieldPath| path.get(manifest) == Some(wanted))
    };
    entries.retain(|path, wanted| !agrees(path, wanted));
    if entries.len() < before {
        write(manifest, entries);
    }
}
