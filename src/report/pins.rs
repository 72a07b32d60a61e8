//! The list of the pins that live objects record.

use serde_json::{Value, json};

use crate::model::helm::ReleaseId;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::redact::{HIDDEN, printable};

/// The version of the JSON list's format.
const VERSION: u32 = 1;

pub(crate) struct PinnedObject {
    pub(crate) id: ObjectId,
    pub(crate) api_version: String,
    /// Each pinned field, with the value that the manifest wanted, safe to show.
    pub(crate) fields: Vec<(FieldPath, Value)>,
    pub(crate) release: Option<ReleaseId>,
}

/// What a search has found.
#[derive(Default)]
pub(crate) struct Pins {
    pub(crate) objects: Vec<PinnedObject>,
    /// The kinds that could not be read.
    pub(crate) unreadable: Vec<String>,
}

impl PinnedObject {
    /// Whether the pin keeps an object that the manifests drop.
    pub(crate) fn is_dropped(&self) -> bool {
        self.fields.iter().any(|(path, wanted)| wanted.is_null() && is_name(path))
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let line = |(path, wanted): &(FieldPath, Value)| match wanted {
            Value::Null if is_name(path) => "the manifests drop it, and it stays in the release".to_owned(),
            Value::Null => format!("{path}: the manifest wants it unset"),
            wanted if wanted == HIDDEN => format!("{path}: the manifest wants another value"),
            wanted => format!("{path}: the manifest wants {wanted}"),
        };
        self.fields.iter().map(line).collect()
    }

    pub(super) fn json(&self) -> Value {
        let fields: Value = self.fields.iter().map(|(path, wanted)| json!({"path": path, "wanted": wanted})).collect();
        let ObjectId { kind, namespace, name, .. } = &self.id;
        json!({"apiVersion": self.api_version, "kind": kind, "namespace": namespace, "name": name, "fields": fields})
    }
}

fn is_name(path: &FieldPath) -> bool {
    *path == FieldPath::of(&["metadata", "name"])
}

/// `namespace` is the one that was searched, if not all were.
pub(crate) fn text(pins: &Pins, namespace: Option<&str>) -> String {
    let mut lines = Vec::new();
    for object in &pins.objects {
        lines.push(object.id.to_string());
        lines.extend(object.lines().iter().map(|line| format!("  {line}")));
    }
    let scope = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
    lines.push(match pins.objects.len() {
        0 => format!("No pin was found{scope}."),
        1 => format!("1 object is pinned{scope}."),
        count => format!("{count} objects are pinned{scope}."),
    });
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub(crate) fn json(pins: &Pins) -> Value {
    let objects: Value = pins.objects.iter().map(PinnedObject::json).collect();
    json!({"version": VERSION, "objects": objects, "unreadable": pins.unreadable})
}
