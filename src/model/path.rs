//! Paths to fields of an object, written as `spec.containers[0].image` or `metadata.labels["a.b/c"]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PathStep {
    /// A field of an object, or a key of a map.
    Key(String),
    /// A position in a list.
    Index(usize),
    /// Every item of a list or value of a map, written `[*]`. Only patterns hold it.
    Any,
}

/// Where a field is in an object. The empty path is the object itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(Vec<PathStep>);

/// Text that is not a field path.
#[derive(Debug, thiserror::Error)]
#[error(r#"{0:?} is not a field path such as spec.ports[0].name or metadata.labels["a.b/c"]"#)]
pub struct PathError(String);

impl FieldPath {
    /// The path made of these keys.
    pub fn of(keys: &[&str]) -> Self {
        keys.iter().map(|key| PathStep::Key((*key).to_owned())).collect()
    }

    /// The steps, outermost first.
    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// This path with one more step.
    pub fn then(&self, step: PathStep) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }

    /// This path with one more key.
    pub fn key(&self, key: &str) -> Self {
        self.then(PathStep::Key(key.to_owned()))
    }

    /// This path with one more list position.
    pub fn index(&self, index: usize) -> Self {
        self.then(PathStep::Index(index))
    }

    /// This path followed by another.
    pub fn join(&self, rest: &FieldPath) -> Self {
        self.0.iter().chain(&rest.0).cloned().collect()
    }

    /// The path without its last step.
    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, rest)| Self(rest.to_vec()))
    }

    /// The last step, if it is a key.
    pub fn last_key(&self) -> Option<&str> {
        match self.0.last()? {
            PathStep::Key(key) => Some(key),
            PathStep::Index(_) | PathStep::Any => None,
        }
    }

    /// This path in every item of the lists on its way.
    pub(crate) fn pattern(&self) -> Self {
        self.0
            .iter()
            .map(|step| if matches!(step, PathStep::Index(_)) { PathStep::Any } else { step.clone() })
            .collect()
    }

    /// Whether one of the steps is this key.
    pub(crate) fn passes(&self, key: &str) -> bool {
        self.0.iter().any(|step| matches!(step, PathStep::Key(own) if own == key))
    }

    /// Whether this path is `outer` or lies inside it.
    pub fn is_within(&self, outer: &FieldPath) -> bool {
        self.0.len() >= outer.0.len() && self.overlaps(outer)
    }

    /// Whether either path lies inside the other.
    pub(crate) fn overlaps(&self, other: &FieldPath) -> bool {
        let alike = |(a, b): (&PathStep, &PathStep)| a == b || *a == PathStep::Any || *b == PathStep::Any;
        self.0.iter().zip(&other.0).all(alike)
    }

    /// The value at this path.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            PathStep::Key(key) => value.get(key),
            PathStep::Index(index) => value.get(index),
            PathStep::Any => None,
        })
    }

    /// The value at this path, to change it.
    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            PathStep::Key(key) => value.get_mut(key),
            PathStep::Index(index) => value.get_mut(index),
            PathStep::Any => None,
        })
    }

    /// Writes `value` here, making the maps on the way, or removes the field if there is no value.
    /// Returns false if a list item or a scalar is in the way.
    pub fn put(&self, root: &mut Value, value: Option<Value>) -> bool {
        let Some(value) = value else {
            self.remove(root);
            return true;
        };
        let slot = self.0.iter().try_fold(root, |at, step| match step {
            PathStep::Key(key) => {
                if at.is_null() {
                    *at = Value::Object(Map::new());
                }
                Some(at.as_object_mut()?.entry(key).or_insert(Value::Null))
            }
            PathStep::Index(index) => at.get_mut(index),
            PathStep::Any => None,
        });
        slot.map(|slot| *slot = value).is_some()
    }

    /// Takes the value at this path out, keeping the order of its siblings.
    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        match (self.parent()?.get_mut(root)?, self.0.last()?) {
            (Value::Object(map), PathStep::Key(key)) => map.shift_remove(key),
            (Value::Array(list), PathStep::Index(index)) if *index < list.len() => Some(list.remove(*index)),
            _ => None,
        }
    }

    /// The paths that this pattern stands for in any of `roots`. A path without `[*]` stands for itself.
    pub(crate) fn expand(&self, roots: &[&Value]) -> Vec<FieldPath> {
        self.0.iter().fold(vec![Self::default()], |paths, step| {
            let mut longer = Vec::new();
            for path in paths {
                if *step != PathStep::Any {
                    longer.push(path.then(step.clone()));
                    continue;
                }
                for value in roots.iter().filter_map(|root| path.get(root)) {
                    match value {
                        Value::Array(list) => longer.extend((0..list.len()).map(|index| path.index(index))),
                        Value::Object(map) => longer.extend(map.keys().map(|key| path.key(key))),
                        _ => {}
                    }
                }
            }
            longer.sort();
            longer.dedup();
            longer
        })
    }

    /// The path as an RFC 6901 pointer.
    pub fn pointer(&self) -> String {
        let token = |step: &PathStep| match step {
            PathStep::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            PathStep::Index(index) => format!("/{index}"),
            PathStep::Any => "/*".to_owned(),
        };
        self.0.iter().map(token).collect()
    }
}

impl FromIterator<PathStep> for FieldPath {
    fn from_iter<I: IntoIterator<Item = PathStep>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Key(key) if bare(key) && position == 0 => f.write_str(key)?,
                PathStep::Key(key) if bare(key) => write!(f, ".{key}")?,
                PathStep::Key(key) => write!(f, "[{}]", Value::from(key.as_str()))?,
                PathStep::Index(index) => write!(f, "[{index}]")?,
                PathStep::Any => f.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    /// Also reads the API server's spellings: a leading dot, `['key']` and `[key]`.
    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (step, after) = next_step(rest).ok_or_else(|| PathError(text.to_owned()))?;
            steps.push(step);
            rest = after;
        }
        if steps.is_empty() { Err(PathError(text.to_owned())) } else { Ok(Self(steps)) }
    }
}

fn next_step(text: &str) -> Option<(PathStep, &str)> {
    let Some(inner) = text.strip_prefix('[') else {
        let text = text.strip_prefix('.').unwrap_or(text);
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let step = if key == "*" { PathStep::Any } else { PathStep::Key(key.to_owned()) };
        return (!key.is_empty() && !key.contains([']', ' '])).then_some((step, rest));
    };
    if inner.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((PathStep::Key(key), inner[strings.byte_offset()..].strip_prefix(']')?));
    }
    if let Some(quoted) = inner.strip_prefix('\'') {
        return quoted.split_once("']").map(|(key, rest)| (PathStep::Key(key.to_owned()), rest));
    }
    let (inside, rest) = inner.split_once(']')?;
    let step: PathStep = match inside {
        "*" | "" => PathStep::Any,
        _ => inside.parse().map_or_else(|_| PathStep::Key(inside.to_owned()), PathStep::Index),
    };
    Some((step, rest))
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_path_reads_back_as_it_is_written() {
        for text in ["spec.ports[0].name", r#"metadata.labels["a.b/c"]"#, r#"data["q\"]"].x"#, "spec.items[*].id"] {
            assert_eq!(text.parse::<FieldPath>().unwrap().to_string(), text);
        }
        assert_eq!(".data['a.b']".parse::<FieldPath>().unwrap(), FieldPath::of(&["data", "a.b"]));
        for bad in ["", "a..b", "a[0", "a b"] {
            assert!(bad.parse::<FieldPath>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_pattern_expands_over_both_sides() {
        let pattern: FieldPath = "l[*].x".parse().unwrap();
        let found = pattern.expand(&[&json!({"l": [1]}), &json!({"l": [1, 2]})]);
        assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>(), ["l[0].x", "l[1].x"]);
        assert!(found[1].is_within(&pattern));
    }

    #[test]
    fn put_makes_maps_and_refuses_to_overwrite_a_scalar_on_the_way() {
        let mut value = json!({"a": null, "s": 1});
        assert!(FieldPath::of(&["a", "b"]).put(&mut value, Some(json!(2))));
        assert!(!FieldPath::of(&["s", "b"]).put(&mut value, Some(json!(2))));
        assert_eq!(value, json!({"a": {"b": 2}, "s": 1}));
    }
}
