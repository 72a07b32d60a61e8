//! The rows of `validity.yaml`, applied to the parts of an object that change.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::cel;
use crate::path::FieldPath;
use crate::schema::{Form, Shape};

/// One thing that must hold of a struct. The head of `validity.yaml` describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub(crate) id: String,
    pub(super) types: Vec<String>,
    fields: Vec<String>,
    pub(super) holds: String,
    #[serde(default)]
    pub(crate) exclusive: bool,
    pub(crate) reason: String,
}

pub(super) static CHECKS: LazyLock<Vec<Check>> = LazyLock::new(|| super::embedded(include_str!("validity.yaml")));

/// A struct that breaks a row.
#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) check: &'static Check,
    pub(crate) node: FieldPath,
}

impl Check {
    /// The keys of this struct that the row is about.
    pub(crate) fn keys<'a>(&'a self, node: &'a Value) -> Vec<&'a str> {
        match (self.fields.as_slice(), node.as_object()) {
            ([all], Some(map)) if all == "*" => map.keys().map(String::as_str).collect(),
            (fields, _) => fields.iter().map(String::as_str).collect(),
        }
    }

    /// The field to report.
    pub(crate) fn path(&self, node: &FieldPath) -> FieldPath {
        self.fields.first().filter(|key| *key != "*").map_or_else(|| node.clone(), |key| node.key(key))
    }

    /// A row that cannot be evaluated has met a mistyped value, which is reported as such.
    fn is_broken_by(&self, node: &Value) -> bool {
        node.is_object() && matches!(cel::holds(&self.holds, &[("self", node)]), Ok(false))
    }
}

/// The rows that `new` breaks and `old` does not. Both are settled.
pub(crate) fn violations(old: &Value, new: &Value, shape: Shape) -> Vec<Violation> {
    let mut found: Vec<Violation> = Vec::new();
    walk(old, new, shape, &FieldPath::default(), &mut found);
    found
}

fn walk(old: &Value, new: &Value, shape: Shape, path: &FieldPath, found: &mut Vec<Violation>) {
    match (shape.form(), new) {
        (Form::Struct, Value::Object(map)) => {
            for check in CHECKS.iter().filter(|check| check.types.iter().any(|name| name == shape.name())) {
                let changed = |node: &Value| check.keys(node).iter().any(|key| old[key] != new[key]);
                if (old.is_null() || changed(new) || changed(old))
                    && check.is_broken_by(new)
                    && !check.is_broken_by(old)
                {
                    found.push(Violation { check, node: path.clone() });
                }
            }
            // The server does not validate a StatefulSet's claim templates.
            for (key, value) in map.iter().filter(|(key, value)| old[key] != **value && *key != "volumeClaimTemplates")
            {
                walk(&old[key], value, shape.under(key), &path.key(key), found);
            }
        }
        (Form::List, Value::Array(list)) => {
            for (index, item) in list.iter().enumerate().filter(|(index, item)| old[index] != **item) {
                walk(&old[index], item, shape.item(), &path.index(index), found);
            }
        }
        _ => {}
    }
}

/// The fields that `new` changes to a value that they do not take, each with the values that it does.
pub(crate) fn misspelt(old: &Value, new: &Value, shape: Shape, path: &FieldPath) -> Vec<(FieldPath, &'static str)> {
    match new {
        _ if old == new || path.last_key() == Some("volumeClaimTemplates") => Vec::new(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, value)| misspelt(&old[key], value, shape.under(key), &path.key(key))).collect()
        }
        Value::Array(list) => list
            .iter()
            .enumerate()
            .flat_map(|(at, item)| misspelt(&old[at], item, shape.item(), &path.index(at)))
            .collect(),
        Value::String(text) if !text.is_empty() => {
            let refuses = |choices: &&str| !choices.split(',').any(|choice| choice == text);
            shape.choices().filter(refuses).map(|choices| (path.clone(), choices)).into_iter().collect()
        }
        _ => Vec::new(),
    }
}
