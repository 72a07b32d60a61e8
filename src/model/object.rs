//! What names an object, and access to the parts that every object has.

use std::fmt;

use serde_json::Value;

use super::path::FieldPath;
use super::words::first_few;

/// What tells one object from all others. The API version is no part of it: one object is served under several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    /// The API group; empty for the core group.
    pub group: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
    /// None for a cluster-scoped object.
    pub namespace: Option<String>,
    /// Empty for an object with only a `generateName`.
    pub name: String,
}

impl ObjectId {
    /// The id with these parts.
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() }
    }

    /// The id that an object states. [`Live::locate`](crate::Live::locate) gives it its final namespace.
    pub fn of(object: &Value) -> Self {
        let namespace = Some(text(object, "/metadata/namespace")).filter(|name| !name.is_empty());
        let (group, _) = group_and_version(text(object, "/apiVersion"));
        Self::new(group, text(object, "/kind"), namespace, text(object, "/metadata/name"))
    }

    /// Whether the object is of this group and kind.
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    /// Whether a manifest that states this id is for the object. `namespace` is that of manifests that name none.
    pub(crate) fn stands_for(&self, object: &Self, namespace: &str) -> bool {
        let stated = self.namespace.as_deref().unwrap_or(namespace);
        object.is(&self.group, &self.kind)
            && object.name == self.name
            && object.namespace.as_deref().is_none_or(|actual| actual == stated)
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn is_definition(&self) -> bool {
        self.is(DEFINITION_GROUP, DEFINITION_KIND)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// Where kubectl keeps a copy of the whole manifest, Secret values and all.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(crate) const DEFINITION_GROUP: &str = "apiextensions.k8s.io";
pub(crate) const DEFINITION_KIND: &str = "CustomResourceDefinition";

/// Splits `apps/v1`. The core group is empty.
pub(crate) fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The string at a JSON pointer, or `""`.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    at(object, pointer).as_str().unwrap_or_default()
}

/// The items of the list at a JSON pointer, or none.
pub(crate) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    at(object, pointer).as_array().map_or(&[], Vec::as_slice)
}

/// The value at a JSON pointer of plain keys, or null.
pub(crate) fn at<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    pointer.split('/').skip(1).fold(object, |value, key| &value[key])
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn set_annotation(object: &mut Value, key: &str, value: &str) {
    FieldPath::of(&["metadata", "annotations", key]).put(object, Some(value.into()));
}

/// Removes an annotation, and the map if that leaves it empty.
pub(crate) fn remove_annotation(object: &mut Value, key: &str) {
    let annotations = FieldPath::of(&["metadata", "annotations"]);
    if annotations.key(key).remove(object).is_some() && at(object, "/metadata/annotations") == &serde_json::json!({}) {
        annotations.remove(object);
    }
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(crate) fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub(crate) fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub(crate) fn namespace(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str()
}

pub(crate) fn set_namespace(object: &mut Value, namespace: Option<&str>) {
    FieldPath::of(&["metadata", "namespace"]).put(object, namespace.map(Value::from));
}

pub(crate) fn owner_references(object: &Value) -> &[Value] {
    items(object, "/metadata/ownerReferences")
}

/// The reference to the owner that manages the object.
pub(crate) fn controller_of(object: &Value) -> Option<&Value> {
    owner_references(object).iter().find(|owner| owner["controller"] == true)
}

/// The object that one of `dependent`'s owner references names.
pub(crate) fn owner_id(reference: &Value, dependent: &Value) -> ObjectId {
    let (group, _) = group_and_version(text(reference, "/apiVersion"));
    ObjectId::new(group, text(reference, "/kind"), namespace(dependent), text(reference, "/name"))
}

pub(crate) fn finalizers(object: &Value) -> Vec<&str> {
    items(object, "/metadata/finalizers").iter().filter_map(Value::as_str).collect()
}

/// What keeps a terminating object from going.
pub(crate) fn held_by(object: &Value) -> String {
    match finalizers(object).join(", ") {
        none if none.is_empty() => "no finalizer holds it".to_owned(),
        finalizers => format!("held by {finalizers}"),
    }
}

pub(crate) fn has_condition(object: &Value, wanted: &str) -> bool {
    items(object, "/status/conditions")
        .iter()
        .any(|condition| condition["type"] == wanted && condition["status"] == "True")
}

/// The first few objects by kind and name.
pub(crate) fn listing<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    first_few(objects.into_iter().map(|object| format!("{} {}", text(object, "/kind"), name(object))))
}

/// Sets a field of the map at a JSON pointer, if there is such a map and it lacks the field.
pub(crate) fn set_default(object: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.entry(key).or_insert(value);
    }
}

/// The items of the list at a JSON pointer, to change them.
pub(crate) fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Gives `new` the fields of `old`'s spec that it lacks.
pub(crate) fn carry_spec(new: &mut Value, old: &Value, keys: &[&str]) {
    for (key, value) in keys.iter().filter_map(|key| Some((key, old["spec"].get(key)?))) {
        set_default(new, "/spec", key, value.clone());
    }
}

/// Merges mappings key by key; anything else in `over` replaces what was there.
pub(crate) fn merge(base: &mut Value, over: &Value) {
    let (Some(base), Some(over)) = (base.as_object_mut(), over.as_object()) else { return };
    for (key, value) in over {
        match base.get_mut(key) {
            Some(inner) if inner.is_object() && value.is_object() => merge(inner, value),
            Some(_) | None => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
