//! Composes a release's values from `valuesFrom` and `values`, as helm-controller does.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::release::HelmRelease;
use crate::manifest;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at, items};
use crate::model::path::{FieldPath, Step};
use crate::model::redact::is_withheld;

/// Helm's limit on a list index in `--set`.
const MAX_INDEX: usize = 65_536;

#[derive(Deserialize)]
enum Kind {
    Secret,
    ConfigMap,
}

/// One item of `valuesFrom`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    kind: Kind,
    name: String,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    literal: bool,
}

/// What one item of `valuesFrom` gives.
pub(crate) struct Source {
    pub(crate) id: ObjectId,
    /// Where the content goes; empty for a whole values file.
    path: FieldPath,
    /// None for an optional source that does not exist. The error says why it cannot be read, and quotes none of it.
    pub(crate) content: Result<Option<Value>, String>,
}

/// Reads each item of `valuesFrom`, in order, from the objects that `find` gives.
pub(crate) fn sources(release: &HelmRelease, find: impl Fn(&ObjectId) -> Lookup) -> Result<Vec<Source>, String> {
    let read = |(index, item): (usize, &Value)| {
        let wrong = |problem: String| format!("spec.valuesFrom[{index}]: {problem}");
        let reference: Reference = Reference::deserialize(item).map_err(|error| wrong(error.to_string()))?;
        let kind = match reference.kind {
            Kind::Secret => "Secret",
            Kind::ConfigMap => "ConfigMap",
        };
        let id = ObjectId::new("", kind, Some(&release.namespace), &reference.name);
        let path = target_path(reference.target_path.as_deref().unwrap_or_default())
            .ok_or_else(|| wrong("targetPath is not a path such as a.b[0].c".to_owned()))?;
        let content = reference.content(find(&id), path.steps().is_empty());
        Ok(Source { id, path, content })
    };
    items(release.object, "/spec/valuesFrom").iter().enumerate().map(read).collect()
}

impl Reference {
    fn content(&self, found: Lookup, is_file: bool) -> Result<Option<Value>, String> {
        let missing = |why: String| if self.optional { Ok(None) } else { Err(why) };
        let object = match found {
            Lookup::Present(object) => object,
            Lookup::Absent => return missing("it does not exist".to_owned()),
            Lookup::Unknown(why) => return Err(why),
        };
        let key = self.values_key.as_deref().filter(|key| !key.is_empty()).unwrap_or("values.yaml");
        let text = match (&self.kind, object["stringData"][key].as_str(), object["data"][key].as_str()) {
            (_, Some(text), _) | (_, None, Some(text)) if is_withheld(text) => {
                return Err("its values are withheld from the snapshot".to_owned());
            }
            (Kind::Secret, Some(text), _) | (Kind::ConfigMap, _, Some(text)) => text.to_owned(),
            (Kind::Secret, None, Some(encoded)) => {
                let bytes = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok();
                bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or(format!("{key} is not text in base64"))?
            }
            (_, _, None) => return missing(format!("it has no key {key}")),
        };
        let content = match (is_file, self.literal) {
            (true, _) => values_file(&text).ok_or("is not a YAML mapping"),
            (false, true) => Ok(text.into()),
            (false, false) => set_value(&text).ok_or("has a comma that is not escaped; set `literal: true`"),
        };
        content.map(Some).map_err(|problem| format!("{key} {problem}"))
    }
}

fn values_file(text: &str) -> Option<Value> {
    let first = manifest::parse(text).ok()?.into_iter().next().unwrap_or_else(|| json!({}));
    first.is_object().then_some(first)
}

/// The values that the chart is rendered with.
pub(crate) fn compose(release: &HelmRelease, sources: &[Source]) -> Result<Value, String> {
    let mut values = json!({});
    let mut inline: Value = at(release.object, "/spec/values").as_object().cloned().unwrap_or_default().into();
    for Source { id, path, content } in sources {
        let content = content.as_ref().map_err(|why| format!("cannot read {id} of valuesFrom: {why}"))?;
        match content {
            None => {}
            Some(file) if path.steps().is_empty() => merge(&mut values, file),
            Some(value) => {
                set(&mut values, path, value);
                // Inline values beat a values file, but not a targetPath.
                let list: FieldPath = path.steps().iter().take_while(|s| matches!(s, Step::Key(_))).cloned().collect();
                if list.get(&inline).is_some() {
                    set(&mut inline, path, value);
                }
            }
        }
    }
    merge(&mut values, &inline);
    Ok(values)
}

/// Merges mappings key by key; anything else in `over` replaces what was there.
pub(super) fn merge(base: &mut Value, over: &Value) {
    let (Some(base), Some(over)) = (base.as_object_mut(), over.as_object()) else { return };
    for (key, value) in over {
        match base.get_mut(key) {
            Some(inner) if inner.is_object() && value.is_object() => merge(inner, value),
            Some(_) | None => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn set(root: &mut Value, path: &FieldPath, value: &Value) {
    let slot = path.steps().iter().fold(root, |at, step| match step {
        Step::Key(key) => {
            if !at.is_object() {
                *at = json!({});
            }
            &mut at[key]
        }
        Step::Index(index) => {
            let mut list = at.as_array_mut().map(std::mem::take).unwrap_or_default();
            list.resize(list.len().max(index + 1), Value::Null);
            *at = list.into();
            &mut at[index]
        }
        Step::Any => at,
    });
    *slot = value.clone();
}

/// Splits at each separator that no backslash escapes, and drops the backslashes.
fn split_escaped(text: &str, separator: char) -> Vec<String> {
    let (mut parts, mut part): (Vec<String>, String) = Default::default();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => part.extend(chars.next()),
            _ if c == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.into_iter().chain([part]).collect()
}

/// The left side of Helm's `--set`.
fn target_path(text: &str) -> Option<FieldPath> {
    let mut steps = Vec::new();
    for part in split_escaped(text, '.').iter().filter(|_| !text.is_empty()) {
        let mut pieces = part.split('[');
        steps.push(Step::Key(pieces.next().filter(|key| !key.is_empty())?.to_owned()));
        for piece in pieces {
            steps.push(Step::Index(piece.strip_suffix(']')?.parse().ok().filter(|index| *index <= MAX_INDEX)?));
        }
    }
    (steps.len() <= manifest::MAX_DEPTH).then(|| steps.into_iter().collect())
}

/// The right side of Helm's `--set`, or of `--set-string` if it is in quotes. Helm's own flags would show a Secret's
/// value in the process list.
fn set_value(text: &str) -> Option<Value> {
    let quoted = ['\'', '"'].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
    let text = if quoted { text.trim_matches(['\'', '"']) } else { text };
    let typed = |word: &String| match word.to_ascii_lowercase().as_str() {
        _ if quoted => word.as_str().into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits.len() > 1 && digits.starts_with('0') => word.as_str().into(),
        other => other.parse::<i64>().map_or_else(|_| word.as_str().into(), Value::from),
    };
    match (text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')), &split_escaped(text, ',')[..]) {
        (Some(list), _) => Some(split_escaped(list, ',').iter().map(typed).collect()),
        (None, [word]) => Some(typed(word)),
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_value_is_read_as_helm_reads_set() {
        for (text, value) in [
            ("TRUE", json!(true)),
            ("12", json!(12)),
            ("012", json!("012")),
            ("1.5", json!("1.5")),
            ("'12'", json!("12")),
            (r"a\,b", json!("a,b")),
            ("{a,2}", json!(["a", 2])),
        ] {
            assert_eq!(set_value(text), Some(value), "{text}");
        }
        assert_eq!(set_value("a,b"), None);
    }

    #[test]
    fn a_target_path_makes_maps_and_lists() {
        let mut values = json!({"a": 1});
        set(&mut values, &target_path(r"a.b\.c[1].d").unwrap(), &json!("x"));
        assert_eq!(values, json!({"a": {"b.c": [null, {"d": "x"}]}}));
        for bad in ["a..b", "[0]", "a[x]", "a[99999]"] {
            assert!(target_path(bad).is_none(), "{bad}");
        }
    }
}
