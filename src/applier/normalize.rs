//! Decodes a built-in object as the server does: types, zero values, quantities and defaults.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::path::{FieldPath, PathStep};
use crate::model::quantity::Quantity;
use crate::model::redact::is_withheld;
use crate::model::version::KubeVersion;
use crate::schema::{Shape, ShapeForm};

/// Something in an object that the server cannot decode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DecodeError {
    /// A field that the kind does not have.
    Undeclared(FieldPath),
    /// A value that the field does not take, with its JSON type if that is what is wrong.
    Mistyped { path: FieldPath, expected: &'static str, found: Option<&'static str> },
}

/// The release in which something changes for a field, by its struct and its name.
#[derive(Deserialize)]
struct Releases(HashMap<String, HashMap<String, KubeVersion>>);

impl Releases {
    fn is_after(&self, parent: Shape, key: &str, version: KubeVersion) -> bool {
        self.0.get(parent.name()).and_then(|fields| fields.get(key)).is_some_and(|since| version < *since)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Table {
    defaults: HashMap<String, Map<String, Value>>,
    kept_empty: Releases,
    enabled_since: Releases,
}

pub(crate) static TABLE: LazyLock<Table> = LazyLock::new(|| crate::manifest::embedded(include_str!("defaults.yaml")));

/// Whether a server of this version drops the field of this struct unless a feature gate was turned on.
pub(crate) fn is_gated(parent: Shape, key: &str, version: KubeVersion) -> bool {
    version <= KubeVersion::NEWEST && TABLE.enabled_since.is_after(parent, key, version)
}

/// Normalizes the value at `path` in place. A undecodable value stays as it is.
pub(super) fn normalize(
    value: &mut Value,
    shape: Shape,
    path: &FieldPath,
    version: KubeVersion,
    decode_errors: &mut Vec<DecodeError>,
) {
    Walk { path: path.steps().to_vec(), version, decode_errors }.value(value, shape);
}

struct Walk<'a> {
    path: Vec<PathStep>,
    version: KubeVersion,
    decode_errors: &'a mut Vec<DecodeError>,
}

impl Walk<'_> {
    fn here(&self) -> FieldPath {
        self.path.iter().cloned().collect()
    }

    fn inside(&mut self, step: impl FnOnce() -> PathStep, value: &mut Value, shape: Shape) {
        if !matches!((shape.form(), &*value), (ShapeForm::String, Value::String(_)) | (ShapeForm::Any, _)) {
            self.path.push(step());
            self.value(value, shape);
            self.path.pop();
        }
    }

    fn value(&mut self, value: &mut Value, shape: Shape) {
        let form = shape.form();
        let expected = match (form, &mut *value) {
            (ShapeForm::Any, _) | (ShapeForm::Bool, Value::Bool(_)) => return,
            (ShapeForm::String | ShapeForm::Time | ShapeForm::IntOrString, Value::String(_)) => return,
            (ShapeForm::Int | ShapeForm::IntOrString, Value::Number(number)) if number.is_i64() => return,
            (_, Value::String(text)) if is_withheld(text) => return,
            (ShapeForm::String, Value::Null) => return *value = "".into(),
            (ShapeForm::Quantity | ShapeForm::Int, Value::Null) => return self.retry(value, 0.into(), shape),
            (ShapeForm::Struct, Value::Null) => return self.retry(value, Map::new().into(), shape),
            (_, Value::Null) => return,
            (ShapeForm::Struct, Value::Object(map)) => return self.fields(map, shape),
            (ShapeForm::Map, Value::Object(map)) => {
                return map
                    .iter_mut()
                    .for_each(|(key, item)| self.inside(|| PathStep::Key(key.clone()), item, shape.under(key)));
            }
            (ShapeForm::List, Value::Array(list)) => {
                return list
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, item)| self.inside(|| PathStep::Index(at), item, shape.item()));
            }
            (ShapeForm::Bytes, Value::String(text)) => match BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => return *text = BASE64_STANDARD.encode(bytes),
                Err(_) => "base64 text",
            },
            (ShapeForm::Quantity, _) => match Quantity::of(value) {
                Some(quantity) => return *value = quantity.in_whole_millis().to_string().into(),
                None => "a quantity such as 500m or 2Gi",
            },
            (ShapeForm::Struct | ShapeForm::Map, _) => "an object",
            (ShapeForm::List, _) => "a list",
            (ShapeForm::String | ShapeForm::Time | ShapeForm::Bytes, _) => "a string",
            (ShapeForm::Bool, _) => "a boolean",
            (ShapeForm::Int, _) => "an integer",
            (ShapeForm::IntOrString, _) => "an integer or a string",
        };
        let found = (form != ShapeForm::Bytes || !value.is_string()).then(|| type_name(value));
        self.decode_errors.push(DecodeError::Mistyped { path: self.here(), expected, found });
    }

    fn retry(&mut self, value: &mut Value, zero: Value, shape: Shape) {
        *value = zero;
        self.value(value, shape);
    }

    fn fields(&mut self, map: &mut Map<String, Value>, shape: Shape) {
        let version = self.version;
        let is_zero = |value: &Value, key: &str, field: Shape| match (field.form(), value) {
            (ShapeForm::List, Value::Array(list)) => list.is_empty(),
            (ShapeForm::Map, Value::Object(map)) => map.is_empty() && !TABLE.kept_empty.is_after(shape, key, version),
            _ if field.is_optional() => false,
            (ShapeForm::Struct, Value::Object(map)) => map.is_empty(),
            (ShapeForm::Quantity, _) => value == "0",
            (ShapeForm::Bool, _) => value == false,
            (ShapeForm::Int | ShapeForm::IntOrString, _) => value == 0,
            (ShapeForm::String | ShapeForm::Bytes, _) => value == "",
            _ => false,
        };
        // A struct that is not optional is there even if it is left out, and so are its defaults.
        let is_hollow = |field: Shape| field.form() == ShapeForm::Struct && !field.is_optional();
        for (key, _) in shape.fields().filter(|(_, field)| is_hollow(*field)) {
            map.entry(key).or_insert(Value::Null);
        }
        map.retain(|key, value| match shape.field(key).filter(|field| field.exists_in(self.version)) {
            None => {
                self.decode_errors.push(DecodeError::Undeclared(self.here().key(key)));
                false
            }
            Some(field) if value.is_null() && !is_hollow(field) => false,
            Some(field) => {
                self.inside(|| PathStep::Key(key.clone()), value, field);
                !is_zero(value, key, field)
            }
        });
        for (key, default) in TABLE.defaults.get(shape.name()).into_iter().flatten() {
            if !map.contains_key(key) {
                let value = map.entry(key).or_insert_with(|| default.clone());
                self.inside(|| PathStep::Key(key.clone()), value, shape.under(key));
            }
        }
        super::defaults::default(shape.name(), map);
    }
}

/// A value's JSON type, for a message.
fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
