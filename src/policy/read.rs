//! Reads a policy from a `Policy` object, or from a ConfigMap whose keys are flag names.

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::Policy;
use crate::manifest::{ReadError, Stream};
use crate::model::object::text;
use crate::model::path::{FieldPath, PathStep};
use crate::model::words::closest;

pub(crate) const REPEATED: &str = "this key is given twice, and only one would count";

/// A policy that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    /// The file is not YAML.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The file holds something else.
    #[error("a policy is one object: `apiVersion: holdfast/v1` with `kind: Policy`, or a ConfigMap of flag names")]
    NotAPolicy,
    /// A key or value is wrong.
    #[error("{}{path}: {problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Wrong {
        /// The line, where the policy came from a file.
        line: Option<usize>,
        /// The key.
        path: FieldPath,
        /// What is wrong, and what was probably meant.
        problem: String,
    },
}

impl Policy {
    /// Reads a policy file.
    pub fn read(file: &str) -> Result<Self, PolicyError> {
        let stream = Stream::read(file)?;
        let [manifest] = stream.manifests() else { return Err(PolicyError::NotAPolicy) };
        if let Some((path, line)) = stream.repeated_key(0, &FieldPath::default()) {
            return Err(PolicyError::Wrong { line: Some(line), path, problem: REPEATED.to_owned() });
        }
        Self::from_object(&manifest.value).map_err(|error| match error {
            PolicyError::Wrong { path, problem, .. } => {
                PolicyError::Wrong { line: Some(stream.line_of(0, &path)), path, problem }
            }
            other => other,
        })
    }

    /// Both policies as one. This one's keys win, and its rules and other lists come first.
    pub(crate) fn over(self, earlier: Self) -> Self {
        let mut keys = self.written;
        for (key, value) in earlier.written {
            match (keys.entry(key), value) {
                (Entry::Occupied(mut own), Value::Array(more)) => {
                    own.get_mut().as_array_mut().into_iter().for_each(|list| list.extend_from_slice(&more));
                }
                (entry, value) => drop(entry.or_insert(value)),
            }
        }
        decode(keys.into(), str::to_owned).expect("each key has been decoded before")
    }

    /// Reads a policy from an object, such as a function's configuration.
    pub(crate) fn from_object(object: &Value) -> Result<Self, PolicyError> {
        let word = |key: &str, allowed: &[&str]| {
            wrong(FieldPath::of(&[key]), unknown("value", object[key].as_str().unwrap_or_default(), allowed))
        };
        match (text(object, "/apiVersion"), text(object, "/kind")) {
            ("holdfast/v1", "Policy") => from_spec(body(object, "spec")?),
            ("v1", "ConfigMap") => from_flags(body(object, "data")?),
            ("holdfast/v1", _) => Err(word("kind", &["Policy"])),
            (_, "Policy") => Err(word("apiVersion", &["holdfast/v1"])),
            _ => Err(PolicyError::NotAPolicy),
        }
    }
}

/// The value of `key`, which must be the object's only key beside those that every object has.
fn body<'a>(object: &'a Value, key: &str) -> Result<&'a Value, PolicyError> {
    let allowed = ["apiVersion", "kind", "metadata", key];
    let mut keys = object.as_object().into_iter().flat_map(Map::keys);
    match keys.find(|found| !allowed.contains(&found.as_str())) {
        Some(stray) if key == "spec" && from_spec(&serde_json::json!({stray: object[stray]})).is_ok() => {
            Err(wrong(FieldPath::of(&[stray]), "this key belongs under `spec`".to_owned()))
        }
        Some(stray) => Err(wrong(FieldPath::of(&[stray]), unknown("key", stray, &allowed))),
        None => Ok(&object[key]),
    }
}

fn from_spec(spec: &Value) -> Result<Policy, PolicyError> {
    decode(spec.clone(), str::to_owned).map_err(|(path, problem)| wrong(FieldPath::of(&["spec"]).join(&path), problem))
}

fn from_flags(data: &Value) -> Result<Policy, PolicyError> {
    let Some(flags) = data.as_object() else {
        return if data.is_null() { Ok(Policy::default()) } else { Err(PolicyError::NotAPolicy) };
    };
    let mut spec = Map::new();
    for (flag, value) in flags {
        let key = heck::AsLowerCamelCase(flag).to_string();
        let value = match (key.as_str(), value.as_str()) {
            ("consent" | "skip" | "markFor" | "renamed", Some(list)) => list.split(',').map(str::trim).collect(),
            (
                "strict" | "noPrune" | "showEnv" | "showValues" | "verbose" | "clearFinalizers" | "moveData"
                | "allAtOnce",
                Some(word),
            ) => crate::manifest::parse(word).ok().and_then(|mut read| read.pop()).unwrap_or(Value::Null),
            _ => value.clone(),
        };
        if spec.insert(key, value).is_some() {
            return Err(wrong(FieldPath::of(&["data", flag]), REPEATED.to_owned()));
        }
    }
    let as_flag = |key: &str| heck::AsKebabCase(key).to_string();
    decode(spec.into(), as_flag).map_err(|(path, problem)| {
        let flag = path.steps().first().map_or_else(String::new, |step| match step {
            PathStep::Key(key) => as_flag(key),
            PathStep::Index(_) | PathStep::Any => String::new(),
        });
        wrong(FieldPath::of(&["data", &flag]), problem)
    })
}

/// Decodes a spec. `spell` writes a key as the file does.
fn decode(mut spec: Value, spell: fn(&str) -> String) -> Result<Policy, (FieldPath, String)> {
    if spec.is_null() {
        return Ok(Policy::default());
    }
    if spec["kubeVersion"].is_number() {
        let why = "put the version in quotes: YAML reads 1.30 as the number 1.3";
        return Err((FieldPath::of(&["kubeVersion"]), why.to_owned()));
    }
    if let Some(keys) = spec.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    let written = spec.as_object().cloned().unwrap_or_default();
    let policy: Policy = serde_path_to_error::deserialize(spec).map_err(|error| {
        let path: FieldPath = error.path().to_string().parse().unwrap_or_default();
        let message = error.into_inner().to_string();
        // serde names the unknown word and then the known ones, each in backticks.
        let words: Vec<_> = message.split('`').skip(1).step_by(2).collect();
        let problem = match words.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                let known: Vec<_> = known.iter().map(|key| spell(key)).collect();
                unknown("key", &spell(key), &known.iter().map(String::as_str).collect::<Vec<&str>>())
            }
            Some((value, known)) if message.starts_with("unknown variant") => unknown("value", value, known),
            _ if message.ends_with(" string") => format!("{message}; put it in quotes"),
            _ => message.clone(),
        };
        (path, problem)
    })?;
    match policy.rules.iter().enumerate().find_map(|(index, rule)| Some((index, rule.defect()?))) {
        Some((index, defect)) => Err((FieldPath::of(&["rules"]).index(index), defect.to_owned())),
        None => Ok(Policy { written, ..policy }),
    }
}

fn wrong(path: FieldPath, problem: String) -> PolicyError {
    PolicyError::Wrong { line: None, path, problem }
}

fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("unknown {what} {word:?}; did you mean {meant:?}?"),
        None => format!("unknown {what} {word:?}; use one of {}", known.join(", ")),
    }
}
