//! Keeps Secret values, environment values and control characters out of everything that is shown.

use std::fmt;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::model::object::{LAST_APPLIED, ObjectId, items};
use crate::model::path::{FieldPath, Step};

/// Stands in for a value that is not shown.
pub(crate) const HIDDEN: &str = "(hidden)";
/// Stands for a live value of which nothing is known, such as one that a snapshot withholds. Digests start with it.
pub(crate) const WITHHELD: &str = "holdfast-withheld";
/// A value or a server's message is cut after this many characters.
const MAX_SHOWN: usize = 400;
/// A shorter secret is masked only as a whole word, or every `1` and `a` in a message would go.
const MIN_SUBSTRING: usize = 6;

/// A value that is safe to show. Only a [`Redactor`] makes one that holds anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    value: Value,
    masked: bool,
}

impl Shown {
    /// The value with its hidden parts replaced; null if the field is not set.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether the field is not set.
    pub fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    /// Whether any part of the value was hidden.
    pub(crate) fn is_masked(&self) -> bool {
        self.masked
    }

    /// Hides all of a value that is set.
    pub(crate) fn hide(&mut self) {
        if !self.is_absent() {
            *self = Self { value: HIDDEN.into(), masked: true };
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Null => f.write_str("(not set)"),
            hidden if self.masked && hidden == HIDDEN => f.write_str(HIDDEN),
            value => f.write_str(&printable(&shorten(&value.to_string()))),
        }
    }
}

/// Knows what must not be shown in one run.
pub(crate) struct Redactor<'a> {
    show_env: bool,
    find_secrets: Box<dyn Fn() -> Vec<Value> + Sync + 'a>,
    values: OnceLock<Vec<String>>,
}

impl<'a> Redactor<'a> {
    /// `find_secrets` gives the run's Secret objects, rendered and live. Most runs never call it.
    pub(crate) fn new(show_env: bool, find_secrets: impl Fn() -> Vec<Value> + Sync + 'a) -> Self {
        Self { show_env, find_secrets: Box::new(find_secrets), values: OnceLock::new() }
    }

    /// The value at `path` of an object, as it may be shown.
    pub(crate) fn show(&self, id: &ObjectId, path: &FieldPath, value: Option<&Value>) -> Shown {
        self.shown(id, path, value, self.show_env)
    }

    /// The value as it may be stored in an annotation or a committed file, which `--show-env` does not extend to.
    pub(crate) fn keep(&self, id: &ObjectId, path: &FieldPath, value: Option<&Value>) -> Shown {
        self.shown(id, path, value, false)
    }

    fn shown(&self, id: &ObjectId, path: &FieldPath, value: Option<&Value>, show_env: bool) -> Shown {
        let whole = value.unwrap_or(&Value::Null);
        let value = self.mask(id, path, whole, show_env);
        Shown { masked: value != *whole, value }
    }

    fn mask(&self, id: &ObjectId, path: &FieldPath, value: &Value, show_env: bool) -> Value {
        match value {
            Value::Null => Value::Null,
            Value::Object(map) => {
                map.iter().map(|(key, item)| (key.clone(), self.mask(id, &path.key(key), item, show_env))).collect()
            }
            Value::Array(list) => {
                list.iter().enumerate().map(|(index, item)| self.mask(id, &path.index(index), item, show_env)).collect()
            }
            _ if is_secret_value(id, path) || path.passes(LAST_APPLIED) => HIDDEN.into(),
            _ if !show_env && is_env_value(path) => HIDDEN.into(),
            Value::String(text) if is_withheld(text) => HIDDEN.into(),
            Value::String(text) if self.leaks(path, value) => scrub(text, self.secret_values().iter()).into(),
            _ => value.clone(),
        }
    }

    /// Text that the server or a webhook wrote about `objects`. Nothing that it says of a Secret is shown, since a
    /// webhook can print a value in any encoding.
    pub(crate) fn server_text(&self, id: &ObjectId, message: &str, objects: &[&Value]) -> String {
        if id.is_secret() {
            return "its message is not shown, since it can hold the Secret's values".to_owned();
        }
        let mut values = self.secret_values().to_vec();
        if !self.show_env {
            objects.iter().for_each(|object| env_values(object, &FieldPath::default(), &mut values));
        }
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        shorten(scrub(message, values.iter()).lines().next().unwrap_or_default())
    }

    /// Whether a Secret's value is in the part of this value that is free text, and not a name or a label.
    pub(crate) fn leaks(&self, path: &FieldPath, value: &Value) -> bool {
        let names =
            ["labels", "matchLabels", "selector", "image", "apiVersion", "kind"].iter().any(|key| path.passes(key))
                || path.last_key().is_some_and(|key| key == "name" || key == "namespace" || key.ends_with("Name"));
        match value {
            Value::Object(map) => map.iter().any(|(key, item)| self.leaks(&path.key(key), item)),
            Value::Array(list) => list.iter().any(|item| self.leaks(&path.index(0), item)),
            Value::String(text) if !names => self.secret_values().iter().any(|secret| match secret.len() {
                MIN_SUBSTRING.. => text.contains(secret),
                _ => is_env_value(path) && !secret.is_empty() && text == secret,
            }),
            _ => false,
        }
    }

    pub(crate) fn shows_env(&self) -> bool {
        self.show_env
    }

    pub(crate) fn knows_secrets(&self) -> bool {
        !self.secret_values().is_empty()
    }

    fn secret_values(&self) -> &[String] {
        self.values.get_or_init(|| {
            let secrets = (self.find_secrets)();
            let maps = secrets.iter().flat_map(|secret| [&secret["data"], &secret["stringData"]]);
            let mut values = Vec::new();
            for value in maps.filter_map(Value::as_object).flat_map(|map| map.values().filter_map(Value::as_str)) {
                let decoded = BASE64_STANDARD.decode(value).unwrap_or_default();
                values.extend([value.to_owned(), BASE64_STANDARD.encode(value)]);
                values.extend(String::from_utf8(decoded).map(|text| text.trim().to_owned()));
            }
            values.sort_by_key(|value| std::cmp::Reverse(value.len()));
            values
        })
    }
}

/// Whether this text stands for a value that was withheld.
pub(crate) fn is_withheld(text: &str) -> bool {
    text.starts_with(WITHHELD)
}

/// Everything in a Secret is taken for its value, except the fields that are known to hold none.
pub(crate) fn is_secret_value(id: &ObjectId, path: &FieldPath) -> bool {
    let open = match path.steps() {
        [Step::Key(key)] => ["apiVersion", "kind", "type", "immutable"].contains(&key.as_str()),
        [Step::Key(key), ..] => key == "metadata" && !path.passes("annotations"),
        _ => false,
    };
    id.is_secret() && !open
}

/// Whether the path is in `env`, and is not a variable's name or a reference.
pub(crate) fn is_env_value(path: &FieldPath) -> bool {
    let is_env = |step: &Step| matches!(step, Step::Key(key) if ["env", "extraEnv", "envVars"].contains(&key.as_str()));
    let in_metadata = path.passes("labels") || path.passes("matchLabels") || path.passes("annotations");
    let selects = path.passes("selector") || path.passes("nodeSelector") || path.passes("parameters");
    path.steps().iter().any(is_env)
        && !(in_metadata || selects || path.passes("valueFrom") || path.last_key() == Some("name"))
}

fn env_values(value: &Value, path: &FieldPath, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, item)| env_values(item, &path.key(key), found)),
        Value::Array(_) => items(value, "").iter().for_each(|item| env_values(item, &path.index(0), found)),
        Value::String(text) if is_env_value(path) => found.push(text.clone()),
        Value::Number(number) if is_env_value(path) => found.push(number.to_string()),
        _ => {}
    }
}

/// The text with each of the values masked, as written or as JSON and Go quote them.
fn scrub<'v>(text: &str, values: impl Iterator<Item = &'v String>) -> String {
    let mut text = text.to_owned();
    for value in values.filter(|value| !value.is_empty()) {
        let json = Value::from(value.as_str()).to_string();
        let quoted = &json[1..json.len() - 1];
        let go = quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        for spelling in [value, quoted, &go] {
            let in_word = |c: Option<char>| spelling.len() < MIN_SUBSTRING && c.is_some_and(char::is_alphanumeric);
            let mut pieces = text.split(spelling);
            let mut masked = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let keep = in_word(masked.chars().next_back()) || in_word(piece.chars().next());
                masked.extend([if keep { spelling } else { HIDDEN }, piece]);
            }
            text = masked;
        }
    }
    text
}

fn shorten(text: &str) -> String {
    text.char_indices().nth(MAX_SHOWN).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// One line of text with every character that a terminal acts on, or that reorders text, written as a JSON escape.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if acts(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
