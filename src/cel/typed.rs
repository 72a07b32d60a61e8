//! JSON seen through its schema, which decides the CEL type of each part. Mirrors `UnstructuredToVal`.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use serde_json::Value;

use super::library::time;
use super::value::{Evaluated, Val};
use super::{Budget, Fault};

const INT_OR_STRING: &str = "integer or string";
const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// The server validates `format: byte` with the standard alphabet, yet decodes it for rules with this one.
const BYTES: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::URL_SAFE, PAD.with_decode_allow_trailing_bits(true));

/// A value and its schema, which is `null` where nothing is declared.
#[derive(Clone, Copy)]
pub(crate) struct Typed<'a> {
    pub(crate) json: &'a Value,
    pub(crate) schema: &'a Value,
}

impl<'a> Typed<'a> {
    pub(super) fn bare(json: &'a Value) -> Self {
        Self { json, schema: &Value::Null }
    }

    /// The schema of a field or of a map's values.
    pub(crate) fn schema_of(schema: &'a Value, key: &str) -> &'a Value {
        schema["properties"].get(key).unwrap_or_else(|| &schema["additionalProperties"])
    }

    pub(crate) fn field(self, key: &str) -> Option<Self> {
        Some(Self { json: self.json.get(key)?, schema: Self::schema_of(self.schema, key) })
    }

    pub(crate) fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        let typed =
            move |(key, json): (&'a String, _)| (&**key, Self { json, schema: Self::schema_of(self.schema, key) });
        self.json.as_object().into_iter().flatten().map(typed)
    }

    pub(crate) fn item(self, index: usize) -> Option<Self> {
        Some(Self { json: self.json.get(index)?, schema: &self.schema["items"] })
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let schema = &self.schema["items"];
        self.json.as_array().into_iter().flatten().map(move |json| Self { json, schema })
    }

    pub(crate) fn list_type(self) -> &'a str {
        self.schema["x-kubernetes-list-type"].as_str().unwrap_or("atomic")
    }

    pub(crate) fn is_unordered(self) -> bool {
        matches!(self.list_type(), "set" | "map")
    }

    /// What tells `item` from the other items of this set or map list.
    pub(crate) fn identity(self, item: &Value) -> String {
        let plain = |part: &Value| whole_number(part).map_or_else(|| part.clone(), Value::from);
        let mut identity = match self.schema["x-kubernetes-list-map-keys"].as_array() {
            Some(keys) => keys.iter().filter_map(Value::as_str).map(|key| plain(&item[key])).collect(),
            None => plain(item),
        };
        identity.sort_all_objects();
        identity.to_string()
    }

    /// A field as a rule names it. In an object, unlike a map, names are escaped and null means absent.
    pub(super) fn find(self, name: &str) -> Option<Self> {
        if self.schema.get("properties").is_none() {
            return self.field(name);
        }
        self.field(&unescape(name)).filter(|field| !field.json.is_null())
    }

    pub(crate) fn declared_type(self) -> Option<&'a str> {
        if self.schema["x-kubernetes-int-or-string"] == true {
            Some(INT_OR_STRING)
        } else {
            self.schema["type"].as_str()
        }
    }

    pub(crate) fn actual_type(self) -> &'static str {
        match self.json {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) if whole_number(self.json).is_some() => "integer",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        }
    }

    pub(crate) fn has_declared_type(self) -> bool {
        match (self.declared_type(), self.actual_type()) {
            (None, _) | (Some("number"), "integer") | (Some(INT_OR_STRING), "integer" | "string") => true,
            (Some(_), "null") => self.schema["nullable"] == true,
            (Some(declared), actual) => declared == actual,
        }
    }

    /// A string that rules see as a string.
    pub(super) fn plain_text(self) -> Option<&'a str> {
        self.json.as_str().filter(|_| self.schema["format"].is_null() && self.has_declared_type())
    }

    /// Fails on a stored value that is older than its schema and does not fit it.
    pub(super) fn read(self, budget: &Budget) -> Evaluated<'a> {
        if !self.has_declared_type() {
            return Err(Fault::Runtime("a value has the wrong type"));
        }
        Ok(match self.json {
            Value::Null => Val::Null,
            Value::Bool(truth) => Val::Bool(*truth),
            Value::Array(_) => Val::Array(self),
            Value::Object(_) => Val::Object(self),
            Value::Number(number) => match whole_number(self.json).filter(|_| self.schema["type"] != "number") {
                Some(int) => Val::Int(int),
                None => Val::Double(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => {
                budget.spend_bytes(text.len())?;
                let format = if self.schema["type"] == "string" { self.schema["format"].as_str() } else { None };
                formatted(text, format).ok_or(Fault::Runtime("a value breaks its format"))?
            }
        })
    }
}

/// A client sends `2.0` as `2`.
fn whole_number(value: &Value) -> Option<i64> {
    let is_whole = |double: &f64| double.fract() == 0.0 && double.abs() < i64::MAX as f64;
    value.as_i64().or_else(|| value.as_f64().filter(is_whole).map(|double| double as i64))
}

fn formatted<'a>(text: &str, format: Option<&str>) -> Option<Val<'a>> {
    match format {
        Some("duration") => time::schema_duration(text).map(Val::Duration),
        Some("date") => time::date(text).map(Val::Timestamp),
        Some("date-time") => time::rfc3339(text).map(Val::Timestamp),
        Some("byte") => BYTES.decode(text).ok().map(|b| Val::Bytes(b.into())),
        _ => Some(Val::text(text)),
    }
}

/// The property that a CEL identifier stands for.
pub(super) fn unescape(name: &str) -> Cow<'_, str> {
    const ESCAPES: [(&str, &str); 4] =
        [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];
    if !name.contains("__") {
        return name.into();
    }
    let word = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(word) = word.filter(|word| RESERVED.contains(word)) {
        return word.into();
    }
    let mut plain = String::new();
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        let letter = &rest[..next.len_utf8()];
        let (written, meant) = ESCAPES.into_iter().find(|(code, _)| rest.starts_with(code)).unwrap_or((letter, letter));
        plain.push_str(meant);
        rest = &rest[written.len()..];
    }
    plain.into()
}
