//! Prunes and defaults an object. Mirrors the `pruning` and `defaulting` packages of apiextensions-apiserver.

use serde_json::{Map, Value};

use crate::path::{FieldPath, Step};
use crate::rules::cel::Typed;

const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub(super) fn settle(object: &mut Value, schema: &Value) -> Vec<FieldPath> {
    let mut pruner: Pruner = Pruner { at: Vec::new(), pruned: Vec::new() };
    pruner.prune(object, schema, false);
    fill(object, schema);
    pruner.pruned
}

struct Pruner {
    at: Vec<Step>,
    pruned: Vec<FieldPath>,
}

impl Pruner {
    /// A list that preserves unknown fields does so for its items: that is `inherited`.
    fn prune(&mut self, value: &mut Value, schema: &Value, inherited: bool) {
        let preserves: bool = inherited || schema["x-kubernetes-preserve-unknown-fields"] == true;
        match value {
            Value::Object(fields) => self.prune_fields(fields, schema, preserves),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.at.push(Step::Index(index));
                    self.prune(item, &schema["items"], preserves);
                    self.at.pop();
                }
            }
            _ => {}
        }
    }

    fn prune_fields(&mut self, fields: &mut Map<String, Value>, schema: &Value, preserves: bool) {
        let is_resource: bool = self.at.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        fields.retain(|key, field| {
            let own: &Value = Typed::schema_of(schema, key);
            if is_resource && RESOURCE_FIELDS.contains(&key.as_str()) || own.is_null() && preserves {
                return true;
            }
            self.at.push(Step::Key(key.clone()));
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
fn fill(value: &mut Value, schema: &Value) {
    if !schema.is_object() {
        return;
    }
    if is_stray_null(value, schema) {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if !property["default"].is_null() && !fields.contains_key(key) {
                    fields.insert(key.clone(), property["default"].clone());
                }
            }
            fields.retain(|key, field| {
                let own: &Value = Typed::schema_of(schema, key);
                fill(field, own);
                !is_stray_null(field, own)
            });
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, &schema["items"])),
        _ => {}
    }
}

fn is_stray_null(value: &Value, schema: &Value) -> bool {
    value.is_null() && schema.is_object() && schema["nullable"] != true
}
