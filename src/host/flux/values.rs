//! Composes a release's values from `valuesFrom` and `values`, as helm-controller does.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::hold::is_hold;
use super::release::HelmRelease;
use crate::live::withheld;
use crate::manifest;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at, items, merge};
use crate::model::path::{FieldPath, PathStep};
use crate::model::redact::is_withheld;

/// Stands for a value that cannot be read. A field that has it is unchecked, like any with a placeholder.
const UNREAD: &str = "${unread}";
/// Helm's limit on a list index in `--set`.
const MAX_INDEX: usize = 65_536;
/// From here on, a template prints a float as `1e+06`.
const PRINTS_WITH_EXPONENT: u64 = 1_000_000;

#[derive(Deserialize)]
enum ValuesKind {
    Secret,
    ConfigMap,
}

/// One item of `valuesFrom`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValuesReference {
    kind: ValuesKind,
    name: String,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    literal: bool,
}

/// What one item of `valuesFrom` or `substituteFrom` gives.
#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    /// Which of the two.
    pub(super) list: &'static str,
    pub(crate) id: ObjectId,
    /// Where the content goes; empty for a whole values file.
    path: FieldPath,
    /// None for an optional source that does not exist. The error says why it cannot be read, and quotes none of it.
    pub(crate) content: Result<Option<Value>, String>,
    /// Whether it is a Secret that Flux can read, although holdfast cannot.
    pub(crate) is_hidden: bool,
}

impl Source {
    /// A Secret of variables, which bears on what may be shown and gives no values itself.
    pub(super) fn of_variables(id: ObjectId, content: Result<Value, String>) -> Self {
        Self { list: "substituteFrom", id, path: FieldPath::default(), content: content.map(Some), is_hidden: false }
    }

    /// Whether it may give any value that nothing after it sets.
    pub(crate) fn is_whole_file(&self) -> bool {
        self.path.steps().is_empty()
    }
}

/// What a chart is rendered with.
#[derive(Clone)]
pub(crate) struct Values {
    pub(crate) file: Value,
    /// Arguments of `--set`. Helm reads a number in a file as a float, but Flux keeps a `targetPath`'s an integer.
    pub(crate) integers: Vec<String>,
}

/// Reads each item of `valuesFrom`, in order, from the objects that `find` gives.
pub(crate) fn sources(release: &HelmRelease, find: impl Fn(&ObjectId) -> Lookup) -> Result<Vec<Source>, String> {
    let read = |(index, item): (usize, &Value)| {
        let wrong = |problem: String| format!("spec.valuesFrom[{index}]: {problem}");
        let reference: ValuesReference =
            ValuesReference::deserialize(item).map_err(|error| wrong(error.to_string()))?;
        let kind = match reference.kind {
            ValuesKind::Secret => "Secret",
            ValuesKind::ConfigMap => "ConfigMap",
        };
        let id = ObjectId::new("", kind, Some(&release.namespace), &reference.name);
        let path = target_path(reference.target_path.as_deref().unwrap_or_default())
            .ok_or_else(|| wrong("targetPath is not a path such as a.b[0].c".to_owned()))?;
        let found = find(&id);
        let is_hidden = id.is_secret()
            && match &found {
                Lookup::Present(object) => withheld::is_in(object),
                Lookup::Absent => false,
                Lookup::Unknown(_) => true,
            };
        let content = reference.content(found, path.steps().is_empty());
        Ok(Source { list: "valuesFrom", is_hidden: is_hidden && content.is_err(), id, path, content })
    };
    items(release.object, "/spec/valuesFrom").iter().enumerate().filter(|(_, item)| !is_hold(item)).map(read).collect()
}

impl ValuesReference {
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
            (ValuesKind::Secret, Some(text), _) | (ValuesKind::ConfigMap, _, Some(text)) => text.to_owned(),
            (ValuesKind::Secret, None, Some(encoded)) => {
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

/// The release's values, over the `preserved` ones. Mirrors `ChartValuesFromReferences` of fluxcd/pkg.
pub(crate) fn compose(release: &HelmRelease, sources: &[Source], preserved: &[Value]) -> Result<Values, String> {
    let mut values = json!({});
    let mut inline: Value = at(release.object, "/spec/values").as_object().cloned().unwrap_or_default().into();
    for source @ Source { id, path, .. } in sources {
        let content = match &source.content {
            Ok(content) => content.clone(),
            Err(_) if source.is_hidden => (!source.is_whole_file()).then(|| UNREAD.into()),
            Err(why) => return Err(format!("cannot read {id} of valuesFrom: {why}")),
        };
        match &content {
            None => {}
            Some(file) if path.steps().is_empty() => merge(&mut values, file),
            Some(value) => {
                let reaches_inline = is_shared(path, &values, &inline);
                merge(&mut values, &inline);
                set(&mut values, path, value);
                if reaches_inline {
                    set(&mut inline, path, value);
                }
            }
        }
    }
    merge(&mut values, &inline);
    let mut file = json!({});
    preserved.iter().chain([&values]).for_each(|layer| merge(&mut file, layer));
    let mut integers = Vec::new();
    for Source { id, path, content, .. } in sources.iter().filter(|source| !source.path.steps().is_empty()) {
        let Some(number) =
            content.iter().flatten().find(|value| path.get(&file) == Some(value)).and_then(Value::as_i64)
        else {
            continue;
        };
        // Arguments show in the process list. As text, a Secret's long number at least prints as an integer does.
        if !id.is_secret() {
            integers.push(format!("{}={number}", set_path(path)));
        } else if number.unsigned_abs() >= PRINTS_WITH_EXPONENT {
            set(&mut file, path, &number.to_string().into());
        }
    }
    Ok(Values { file, integers })
}

/// Whether a `targetPath` writes into the inline values too, and so outlasts their last merge. Flux's merge shares
/// with them each list, and each map that nothing before has written to.
fn is_shared(path: &FieldPath, before: &Value, inline: &Value) -> bool {
    (1..path.steps().len()).any(|depth| {
        let outer: FieldPath = path.steps()[..depth].iter().cloned().collect();
        match (outer.get(inline), &path.steps()[depth]) {
            (Some(Value::Array(list)), PathStep::Index(index)) => *index < list.len(),
            (Some(Value::Object(_)), _) => !outer.get(before).is_some_and(Value::is_object),
            _ => false,
        }
    })
}

/// A path as the left side of Helm's `--set`.
fn set_path(path: &FieldPath) -> String {
    let step = |step: &PathStep| match step {
        PathStep::Key(key) => key
            .chars()
            .fold(".".to_owned(), |text, c| text + if r"\.,=[".contains(c) { "\\" } else { "" } + &c.to_string()),
        PathStep::Index(index) => format!("[{index}]"),
        PathStep::Any => String::new(),
    };
    String::from_iter(path.steps().iter().map(step))[1..].to_owned()
}

fn set(root: &mut Value, path: &FieldPath, value: &Value) {
    let slot = path.steps().iter().fold(root, |at, step| match step {
        PathStep::Key(key) => {
            if !at.is_object() {
                *at = json!({});
            }
            &mut at[key]
        }
        PathStep::Index(index) => {
            let mut list = at.as_array_mut().map(std::mem::take).unwrap_or_default();
            list.resize(list.len().max(index + 1), Value::Null);
            *at = list.into();
            &mut at[index]
        }
        PathStep::Any => at,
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
    if !text.is_empty() {
        for part in split_escaped(text, '.').iter() {
            let mut pieces = part.split('[');
            steps.push(PathStep::Key(pieces.next().filter(|key| !key.is_empty())?.to_owned()));
            for piece in pieces {
                steps.push(PathStep::Index(piece.strip_suffix(']')?.parse().ok().filter(|index| *index <= MAX_INDEX)?));
            }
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
