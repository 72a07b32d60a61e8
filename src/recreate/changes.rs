//! What a restore would take back, for its plan. It shows no value but an image or a count of replicas.

use serde_json::Value;

use super::backup::Entry;
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;
use crate::model::words::first_few;

const SHOWN: [&str; 2] = ["image", "replicas"];

/// The plan's lines about the object that has taken the entry's name.
pub(super) fn describe(entry: &Entry, now: &Value) -> Vec<String> {
    let written = &entry.replacement.body;
    let since = differences(now, written).into_iter().filter(|path| path.get(written).is_some_and(is_set));
    let since = Vec::from_iter(since.filter(|path| path.get(now).is_some()).map(|path| path.to_string()));
    let mut back = differences(now, &entry.old);
    let is_shown = |path: &FieldPath| {
        path.is_within(&FieldPath::of(&["spec"])) && SHOWN.iter().any(|key| path.last_key() == Some(key))
    };
    back.sort_by_key(|path| !is_shown(path));
    let show = |path: &FieldPath| match (path.get(now), path.get(&entry.old)) {
        (Some(from), Some(to)) if is_shown(path) => format!("{path} from {from} to {to}"),
        _ => path.to_string(),
    };
    let line = |opening: &str, all: Vec<String>| (!all.is_empty()).then(|| format!("{opening}: {}.", first_few(all)));
    let lines =
        [line("It has changed since the backup", since), line("These go back", back.iter().map(show).collect())];
    lines.into_iter().flatten().collect()
}

fn is_set(value: &Value) -> bool {
    !value.is_null()
}

fn differences(a: &Value, b: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    compare(a, b, &FieldPath::default(), &mut found);
    found
}

fn compare(a: &Value, b: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            let keys = left.keys().chain(right.keys().filter(|key| !left.contains_key(*key)));
            let counts = |key: &&String| !path.steps().is_empty() || !["metadata", "status"].contains(&key.as_str());
            keys.filter(counts).for_each(|key| compare(&a[key], &b[key], &path.key(key), found));
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).for_each(|at| compare(&a[at], &b[at], &path.index(at), found));
        }
        _ if a == b || Quantity::of(a).is_some_and(|amount| Some(amount) == Quantity::of(b)) => {}
        _ => found.push(path.clone()),
    }
}
