//! One object's pins as a kustomize patch: its target, its text, and how it is told from the user's patches.

use serde_json::{Value, json};

use crate::host::gitops::operations::{self, PatchOperation};
use crate::manifest;
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;
use crate::render::kustomize::pattern;
use crate::resolve::record::PINNED;

pub(crate) const HEADER: &str = "# Written by `holdfast flux`, which replaces this patch on each run.\n";
const FREE_TEXT: &str = "# It carries free text from the live object.\n";
/// An empty pattern would match every group.
const CORE_GROUP: &str = "^$";

/// An item of a list of kustomize patches that holdfast wrote.
#[derive(Clone, Debug)]
pub(crate) struct Patch {
    pub(super) target: Value,
    pub(super) text: String,
}

impl Patch {
    /// The item as a patch, if it is holdfast's: one that writes the record of pins.
    pub(crate) fn recognise(item: &Value) -> Option<Self> {
        let patch = Self { target: item["target"].clone(), text: text(item, "/patch").to_owned() };
        let record = record_path().pointer();
        let records = |operation: &Value| operation["op"] == "add" && operation["path"] == *record;
        items(&patch.operations(), "").iter().any(records).then_some(patch)
    }

    pub(super) fn operations(&self) -> Value {
        manifest::parse(&self.text).ok().and_then(|mut documents| documents.pop()).unwrap_or_default()
    }

    pub(crate) fn item(&self) -> Value {
        json!({"target": self.target, "patch": self.text})
    }

    /// Whether the target matches an object that is rendered with this id.
    pub(crate) fn is_for(&self, stated: &ObjectId) -> bool {
        let own = self.object();
        own.is(&stated.group, &stated.kind)
            && own.name == stated.name
            && own.namespace.is_none_or(|namespace| namespace == stated.namespace.as_deref().unwrap_or("default"))
    }

    /// Pins a manifest that has no pins yet, if the patch is for it and fits it.
    pub(crate) fn apply(&self, stated: &ObjectId, manifest: &mut Value) {
        if self.is_for(stated) && record_path().get(manifest).is_none() {
            let mut pinned = manifest.clone();
            record_path().put(&mut pinned, Some("".into()));
            let operations = serde_json::from_value::<json_patch::Patch>(self.operations());
            if operations.is_ok_and(|operations| json_patch::patch(&mut pinned, &operations).is_ok()) {
                *manifest = pinned;
            }
        }
    }

    /// Whether both do the same, however they are spelt.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.target == other.target && self.operations() == other.operations()
    }

    pub(crate) fn has_target_of(&self, other: &Self) -> bool {
        self.target == other.target
    }

    /// Whether both keep the same live values, whatever they record of the values that were wanted.
    pub(crate) fn keeps_like(&self, other: &Self) -> bool {
        let record = record_path().pointer();
        let edits = |patch: &Self| {
            let mut operations = items(&patch.operations(), "").to_vec();
            operations.retain(|operation| operation["path"] != *record);
            operations
        };
        self.has_target_of(other) && edits(self) == edits(other)
    }

    /// The object that the target names.
    pub(crate) fn object(&self) -> ObjectId {
        let part = |key: &str| self.target[key].as_str().map(|pattern| pattern.replace("\\x24", "$").replace('\\', ""));
        ObjectId {
            group: part("group").filter(|group| group != CORE_GROUP).unwrap_or_default(),
            kind: part("kind").unwrap_or_default(),
            namespace: part("namespace"),
            name: part("name").unwrap_or_default(),
        }
    }
}

pub(super) fn record_path() -> FieldPath {
    FieldPath::of(&["metadata", "annotations", PINNED])
}

/// The target that matches one object of the stream and no other. `stated` is its id as it is rendered.
pub(crate) fn target(stated: &ObjectId, is_namespaced: bool, stream: &[ObjectId]) -> Result<Value, String> {
    // kustomize takes an object without a namespace for one in `default`, whatever the release's namespace is.
    let seen = |id: &ObjectId| id.namespace.clone().unwrap_or_else(|| "default".to_owned());
    let namesakes: Vec<_> =
        stream.iter().filter(|id| id.is(&stated.group, &stated.kind) && id.name == stated.name).collect();
    if namesakes.iter().filter(|id| !is_namespaced || seen(id) == seen(stated)).count() > 1 {
        return Err("kustomize cannot tell it from another rendered object of the same name".to_owned());
    }
    let group = if stated.group.is_empty() { CORE_GROUP.to_owned() } else { pattern(&stated.group) };
    let mut target = json!({"group": group, "kind": pattern(&stated.kind), "name": pattern(&stated.name)});
    if is_namespaced && (stated.namespace.is_some() || namesakes.len() > 1) {
        target["namespace"] = pattern(&seen(stated)).into();
    }
    Ok(target)
}

/// The text of a patch.
pub(super) fn write(operations: &[PatchOperation], has_free_text: bool) -> String {
    HEADER.to_owned() + if has_free_text { FREE_TEXT } else { "" } + &operations::write(operations)
}
