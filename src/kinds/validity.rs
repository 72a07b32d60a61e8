//! The rows of `validity.yaml`, applied to the parts of an object that change.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::cel;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::schema::{Shape, ShapeForm};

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
    #[serde(default)]
    pub(crate) together: bool,
    #[serde(default)]
    entrywise: bool,
    pub(crate) reason: String,
}

pub(crate) static CHECKS: LazyLock<Vec<Check>> =
    LazyLock::new(|| crate::manifest::embedded(include_str!("validity.yaml")));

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

    /// False if the row is about each entry of a map, and holds for those that change.
    fn may_break(&self, old: &Value, new: &Value) -> bool {
        let changed = |key: &String| {
            let entries = new[key].as_object().into_iter().flatten().filter(|(name, value)| old[key][name] != **value);
            (key.clone(), Value::from_iter(entries.map(|(name, value)| (name, value.clone()))))
        };
        !self.entrywise || self.is_broken_by(&self.fields.iter().map(changed).collect())
    }

    /// A row that cannot be evaluated has met a mistyped value, which is reported as such.
    pub(crate) fn is_broken_by(&self, node: &Value) -> bool {
        node.is_object() && matches!(cel::holds(&self.holds, &[("self", node)]), Ok(false))
    }
}

/// What `new` gets wrong and `old` does not.
#[derive(Default)]
pub(crate) struct Errors {
    pub(crate) violations: Vec<Violation>,
    /// Fields set to a value that they do not take, each with the values that it does.
    pub(crate) misspelt: Vec<(FieldPath, &'static str)>,
}

/// Both objects are normalized.
pub(crate) fn errors(old: &Value, new: &Value, shape: Shape, version: KubeVersion) -> Errors {
    let mut found = Errors::default();
    found.walk(old, new, shape, &FieldPath::default(), version);
    found
}

/// Whether the server stores this field of a struct without validating it.
fn is_taken_on_trust(parent: Shape, key: &str, version: KubeVersion) -> bool {
    match (parent.name(), key) {
        ("apps.StatefulSetSpec", "volumeClaimTemplates") | ("batch.JobTemplateSpec", "metadata") => true,
        ("apps.StatefulSetSpec", "template") => version < KubeVersion(34),
        _ => false,
    }
}

impl Errors {
    fn walk(&mut self, old: &Value, new: &Value, shape: Shape, path: &FieldPath, version: KubeVersion) {
        match (shape.form(), new) {
            (ShapeForm::Struct, Value::Object(map)) => {
                for check in CHECKS.iter().filter(|check| check.types.iter().any(|name| name == shape.name())) {
                    let changed = |node: &Value| check.keys(node).iter().any(|key| old[key] != new[key]);
                    if (old.is_null() || changed(new) || changed(old))
                        && check.may_break(old, new)
                        && check.is_broken_by(new)
                        && !check.is_broken_by(old)
                    {
                        self.violations.push(Violation { check, node: path.clone() });
                    }
                }
                for (key, value) in map.iter().filter(|(key, value)| old[key] != **value) {
                    if !is_taken_on_trust(shape, key, version) {
                        self.walk(&old[key], value, shape.under(key), &path.key(key), version);
                    }
                }
            }
            (ShapeForm::List, Value::Array(list)) => {
                for (index, item) in list.iter().enumerate().filter(|(index, item)| old[index] != **item) {
                    self.walk(&old[index], item, shape.item(), &path.index(index), version);
                }
            }
            // A newer server may take more values.
            (ShapeForm::String, Value::String(text)) if !text.is_empty() && version <= KubeVersion::NEWEST => {
                let refuses = |choices: &&str| !choices.split(',').any(|choice| choice == text);
                self.misspelt.extend(shape.choices().filter(refuses).map(|choices| (path.clone(), choices)));
            }
            _ => {}
        }
    }
}
