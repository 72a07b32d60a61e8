//! Prunes and defaults an object. Mirrors the `pruning` and `defaulting` packages of apiextensions-apiserver.

use serde_json::{Map, Value};

use crate::cel::Typed;
use crate::model::path::{FieldPath, PathStep};

const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Defaults inside defaults multiply. They stop at this [`weight`], which no object that a server stores reaches.
pub(super) const MAX_WEIGHT: usize = 16 << 20;

pub(super) fn normalize(object: &mut Value, schema: &Value) -> Vec<FieldPath> {
    let mut pruner = FieldPruner { at: Vec::new(), pruned: Vec::new() };
    pruner.prune(object, schema, false);
    fill(object, schema, &mut 0);
    pruner.pruned
}

struct FieldPruner {
    at: Vec<PathStep>,
    pruned: Vec<FieldPath>,
}

impl FieldPruner {
    /// A list that preserves unknown fields does so for its items: that is `inherited`.
    fn prune(&mut self, value: &mut Value, schema: &Value, inherited: bool) {
        let preserves = inherited || schema["x-kubernetes-preserve-unknown-fields"] == true;
        match value {
            Value::Object(fields) => self.prune_fields(fields, schema, preserves),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.at.push(PathStep::Index(index));
                    self.prune(item, &schema["items"], preserves);
                    self.at.pop();
                }
            }
            _ => {}
        }
    }

    fn prune_fields(&mut self, fields: &mut Map<String, Value>, schema: &Value, preserves: bool) {
        let is_resource = self.at.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        fields.retain(|key, field| {
            let own = Typed::schema_of(schema, key);
            if is_resource && RESOURCE_FIELDS.contains(&key.as_str()) || own.is_null() && preserves {
                return true;
            }
            self.at.push(PathStep::Key(key.clone()));
            if own.is_null() {
                self.pruned.push(self.at.iter().cloned().collect());
            } else {
                self.prune(field, own, false);
            }
            self.at.pop();
            !own.is_null()
        });
    }
}

/// Replaces each null that is not allowed by its default, or else drops it, and adds the defaults of absent fields.
fn fill(value: &mut Value, schema: &Value, added: &mut usize) {
    if !schema.is_object() {
        return;
    }
    if is_stray_null(value, schema) {
        *value = default(schema, added).unwrap_or_default();
    }
    match value {
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if !fields.contains_key(key)
                    && let Some(default) = default(property, added)
                {
                    *added += key.len();
                    fields.insert(key.clone(), default);
                }
            }
            fields.retain(|key, field| {
                let own = Typed::schema_of(schema, key);
                fill(field, own, added);
                !is_stray_null(field, own)
            });
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, &schema["items"], added)),
        _ => {}
    }
}

fn default(schema: &Value, added: &mut usize) -> Option<Value> {
    let default = schema.get("default").filter(|default| !default.is_null() && *added <= MAX_WEIGHT)?;
    *added += weight(default);
    Some(default.clone())
}

/// Roughly the bytes that a value takes in memory.
pub(super) fn weight(value: &Value) -> usize {
    32 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

fn is_stray_null(value: &Value, schema: &Value) -> bool {
    value.is_null() && schema.is_object() && schema["nullable"] != true
}
