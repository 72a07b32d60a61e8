//! The two syntaxes of an ApplicationSet's templates.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::{Captures, Regex};
use serde_json::{Map, Value};

use crate::model::free_text::spelling;
use crate::render::templates::{self, Dialect};

static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\{\{(.*?)\}\}").expect("the pattern is a valid one"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// `{{ path.basename }}`, with parameters that are flat and are text.
    Plain,
    /// `{{ .path.basename }}`, with parameters that are nested.
    Go,
}

impl Syntax {
    /// Each value with its parameters in it. Every text and every key is a template of its own.
    pub(super) fn fill(self, jobs: &[(&Value, &Value)]) -> Result<Vec<Value>> {
        let mut texts = Vec::new();
        for (value, parameters) in jobs {
            map_texts(value, &mut |text| {
                texts.push((text, *parameters));
                String::new()
            });
        }
        let results = match self {
            Self::Go => templates::evaluate(&texts, Dialect::ApplicationSet)?,
            Self::Plain => texts.iter().map(|(text, parameters)| replace_tags(text, parameters)).collect(),
        };
        let mut results = results.into_iter();
        Ok(jobs.iter().map(|(value, _)| map_texts(value, &mut |_| results.next().unwrap_or_default())).collect())
    }

    /// Nested parameters in this syntax's form.
    pub(super) fn shape(self, parameters: Value) -> Value {
        match self {
            Self::Go => parameters,
            Self::Plain => flat(&parameters).into(),
        }
    }
}

/// A tag that is no parameter stays as it is.
fn replace_tags(text: &str, parameters: &Value) -> String {
    let value = |tag: &Captures| parameters[tag[1].trim()].as_str().unwrap_or(&tag[0]).to_owned();
    TAG.replace_all(text, value).into_owned()
}

fn map_texts<'a>(value: &'a Value, each: &mut impl FnMut(&'a str) -> String) -> Value {
    match value {
        Value::String(text) => each(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, each)).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (each(key), map_texts(value, each))).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
    }
}

/// Each scalar as text, under its keys and indexes with dots between them.
pub(super) fn flat(parameters: &Value) -> Map<String, Value> {
    let members: Vec<_> = match parameters {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let mut all = Map::new();
    for (key, value) in members {
        if value.is_object() || value.is_array() {
            all.extend(flat(value).into_iter().map(|(inner, text)| (format!("{key}.{inner}"), text)));
        } else {
            all.insert(key, spelling(value).into());
        }
    }
    all
}

/// A name as an object can have it. Mirrors `SanitizeName`.
pub(super) fn normalize(name: &str) -> String {
    let replaced = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    format!("{replaced:.253}").trim_matches(['-', '.']).to_owned()
}
