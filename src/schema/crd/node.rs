//! Walks a new object together with the parts of the old one that correlate with it.

use std::collections::HashMap;

use serde_json::Value;

use super::{SchemaViolation, ViolationKind};
use crate::cel::Typed;
use crate::model::path::{FieldPath, PathStep};

/// A value of the new object. It borrows its parent, so a path is only built when there is something to report.
#[derive(Clone, Copy)]
pub(super) struct SchemaNode<'a> {
    pub(super) new: Typed<'a>,
    pub(super) old: Option<Typed<'a>>,
    parent: Option<(&'a SchemaNode<'a>, SchemaPlace<'a>)>,
    ratcheting: bool,
}

#[derive(Clone, Copy)]
enum SchemaPlace<'a> {
    Key(&'a str),
    Index { new: usize, old: usize },
}

impl<'a> SchemaNode<'a> {
    pub(super) fn root(new: Typed<'a>, old: Option<Typed<'a>>, ratcheting: bool) -> Self {
        Self { new, old, parent: None, ratcheting }
    }

    /// The same value under a branch of `allOf`, `anyOf`, `oneOf` or `not`, inside which nothing is forgiven.
    pub(super) fn under(&self, schema: &'a Value) -> Self {
        Self { new: Typed { json: self.new.json, schema }, ratcheting: false, ..*self }
    }

    /// Visits each field or item that has a schema. Only the items of a map list correlate, by their keys.
    pub(super) fn each_child(&self, mut visit: impl FnMut(&SchemaNode)) {
        let mut child = |new: Typed, old: Option<Typed>, place: SchemaPlace| {
            if new.schema.is_object() {
                visit(&SchemaNode { new, old, parent: Some((self, place)), ratcheting: self.ratcheting });
            }
        };
        for (key, field) in self.new.fields() {
            child(field, self.old.and_then(|old| old.field(key)), SchemaPlace::Key(key));
        }
        let positions = self.old.map(positions).unwrap_or_default();
        for (index, item) in self.new.items().enumerate() {
            let twin = if positions.is_empty() { None } else { positions.get(&self.new.identity(item.json)).copied() };
            let old = self.old.zip(twin).and_then(|(old, twin)| old.item(twin));
            child(item, old, SchemaPlace::Index { new: index, old: twin.unwrap_or(index) });
        }
    }

    /// Whether ratcheting excuses this value: it is unchanged, or it has no twin and what holds it is unchanged.
    pub(super) fn is_forgiven(&self) -> bool {
        // The root holds metadata, which has no schema and so never counts as unchanged.
        let Some((parent, _)) = self.parent else { return false };
        if !self.ratcheting {
            return false;
        }
        self.old.map_or_else(|| parent.is_forgiven(), |old| unchanged(self.new, old))
    }

    pub(super) fn violation(&self, kind: ViolationKind, inside: &FieldPath, message: String) -> SchemaViolation {
        let node = self.path(false);
        SchemaViolation { path: node.join(inside), node, old_node: self.old.map(|_| self.path(true)), message, kind }
    }

    fn path(&self, in_old: bool) -> FieldPath {
        self.parent.map_or_else(FieldPath::default, |(parent, place)| {
            parent.path(in_old).then(match place {
                SchemaPlace::Key(key) => PathStep::Key(key.to_owned()),
                SchemaPlace::Index { new, old } => PathStep::Index(if in_old { old } else { new }),
            })
        })
    }
}

/// Where each item of a map list is, by its keys. The first of two duplicates counts.
fn positions(list: Typed) -> HashMap<String, usize> {
    let items: &[Value] = list.json.as_array().filter(|_| list.list_type() == "map").map_or(&[], Vec::as_slice);
    items.iter().enumerate().rev().map(|(index, item)| (list.identity(item), index)).collect()
}

/// Mirrors `CorrelatedObject.CachedDeepEqual`, to which a field without a schema has always changed.
fn unchanged(new: Typed, old: Typed) -> bool {
    match (new.json, old.json) {
        _ if !new.schema.is_object() => false,
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && new.fields().all(|(key, field)| old.field(key).is_some_and(|old| unchanged(field, old)))
        }
        (Value::Array(a), Value::Array(b)) if new.list_type() == "map" => {
            let positions = positions(old);
            let twin = |item: Typed| old.item(*positions.get(&new.identity(item.json))?);
            a.len() == b.len() && new.items().all(|item| twin(item).is_some_and(|old| unchanged(item, old)))
        }
        (a, b) => same_json(a, b),
    }
}

/// Equality in which `2.0` is `2`, as it is by the time a client has sent it.
pub(super) fn same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_json(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_json(a, b)))
        }
        _ => a == b,
    }
}
