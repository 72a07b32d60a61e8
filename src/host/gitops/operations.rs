//! The JSON 6902 operations that turn one manifest into another, with a test before each use of a list index.

use serde_json::{Map, Value};

use crate::model::path::FieldPath;
use crate::model::redact::printable;

/// The fields that can tell a list's items apart, best first. None holds a Secret's or a variable's value.
const IDENTITIES: [&[&str]; 6] =
    [&["name"], &["metadata", "name"], &["mountPath"], &["containerPort"], &["port"], &["key"]];

/// One operation, with what it displaces.
#[derive(Debug, PartialEq)]
pub(crate) enum PatchOperation {
    /// Fails the build if another item has come to be at an index.
    Test {
        path: FieldPath,
        value: Value,
    },
    /// Sets a key, whether or not the chart still does, or inserts an item.
    Add {
        path: FieldPath,
        value: Value,
        rendered: Option<Value>,
    },
    Remove {
        path: FieldPath,
    },
    Move {
        from: FieldPath,
        path: FieldPath,
    },
}

pub(crate) fn between(rendered: &Value, pinned: &Value) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    compare(&FieldPath::default(), rendered, pinned, &mut operations);
    operations
}

fn compare(path: &FieldPath, rendered: &Value, pinned: &Value, operations: &mut Vec<PatchOperation>) {
    match (rendered, pinned) {
        _ if rendered == pinned => {}
        (Value::Object(old), Value::Object(new)) => compare_maps(path, old, new, operations),
        (Value::Array(old), Value::Array(new)) if let Some(identity) = identity(old, new) => {
            compare_lists(path, &identity, old, new, operations);
        }
        _ => {
            let rendered = Some(rendered.clone()).filter(|value| !value.is_null());
            operations.push(PatchOperation::Add { path: path.clone(), value: pinned.clone(), rendered });
        }
    }
}

fn compare_maps(
    path: &FieldPath,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
    operations: &mut Vec<PatchOperation>,
) {
    // Sorted, so that the patch does not depend on whether a value came from a manifest or from the server.
    let keys: std::collections::BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    for key in keys {
        match (old.get(key).unwrap_or(&Value::Null), new.get(key)) {
            (Value::Null, None) => {}
            (_, None) => operations.push(PatchOperation::Remove { path: path.key(key) }),
            (rendered, Some(pinned)) => compare(&path.key(key), rendered, pinned, operations),
        }
    }
}

/// The field that names every item once, if the items that both lists have are in one order.
fn identity(old: &[Value], new: &[Value]) -> Option<FieldPath> {
    IDENTITIES.into_iter().map(FieldPath::of).find(|field| {
        let (Some(old), Some(new)) = (names(field, old), names(field, new)) else { return false };
        !old.is_empty() && old.iter().filter(|name| new.contains(name)).eq(new.iter().filter(|name| old.contains(name)))
    })
}

fn names<'a>(field: &FieldPath, list: &'a [Value]) -> Option<Vec<&'a Value>> {
    let name = |item: &'a Value| field.get(item).filter(|name| name.is_string() || name.is_number());
    let names = list.iter().map(name).collect::<Option<Vec<&Value>>>()?;
    names.iter().enumerate().all(|(index, name)| !names[..index].contains(name)).then_some(names)
}

fn compare_lists(path: &FieldPath, identity: &FieldPath, old: &[Value], new: &[Value], into: &mut Vec<PatchOperation>) {
    let twin = |item: &Value, list: &[Value]| list.iter().position(|other| identity.get(other) == identity.get(item));
    let test = |index: usize, item: &Value| PatchOperation::Test {
        path: path.index(index).join(identity),
        value: identity.get(item).cloned().unwrap_or_default(),
    };
    for (index, item) in old.iter().enumerate().rev().filter(|(_, item)| twin(item, new).is_none()) {
        into.extend([test(index, item), PatchOperation::Remove { path: path.index(index) }]);
    }
    for (index, item) in new.iter().enumerate() {
        match twin(item, old).map(|at| &old[at]) {
            Some(rendered) if rendered == item => {}
            Some(rendered) => {
                into.push(test(index, item));
                compare(&path.index(index), rendered, item, into);
            }
            None => {
                into.extend(index.checked_sub(1).map(|before| test(before, &new[before])));
                into.push(PatchOperation::Add { path: path.index(index), value: item.clone(), rendered: None });
            }
        }
    }
}

/// The operations as the YAML of a patch.
pub(crate) fn write(operations: &[PatchOperation]) -> String {
    let item = |operation: &PatchOperation| {
        let (name, path, value) = match operation {
            PatchOperation::Test { path, value } => ("test", path, Some(value)),
            PatchOperation::Add { path, value, .. } => ("add", path, Some(value)),
            PatchOperation::Remove { path } => ("remove", path, None),
            PatchOperation::Move { from, path } => {
                return format!("- op: move\n  from: {}\n  path: {}\n", pointer(from), pointer(path));
            }
        };
        let pointer = pointer(path);
        let value = value.map(|value| format!("  value: {}\n", inline(value))).unwrap_or_default();
        format!("- op: {name}\n  path: {pointer}\n{value}")
    };
    operations.iter().map(item).collect()
}

fn pointer(path: &FieldPath) -> String {
    let pointer = path.pointer();
    let is_plain = pointer.chars().all(|c| c.is_ascii_alphanumeric() || "/~._-".contains(c));
    if is_plain { pointer } else { inline(&pointer.into()) }
}

/// A value on one line of YAML. A `$` is written as an escape, which reads the same whether or not Flux's post-build
/// substitution runs over the HelmRelease; `$${` would be right only if it does.
pub(crate) fn inline(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let escape = |c: char| match c {
        '$' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    let is_simple = |text: &str| text.chars().all(|c| matches!(c, ' '..='~') && !"$'".contains(c));
    match value.as_str() {
        Some(text) if text.contains('"') && is_simple(text) => format!("'{text}'"),
        Some(_) | None => printable(&sorted.to_string()).chars().map(escape).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_operations_lead_from_any_list_to_any_other() {
        let item = |name: &str, value: u8| json!({"name": name, "value": value});
        let lists = [
            json!(null),
            json!([]),
            json!(["a", "b"]),
            json!([item("a", 1)]),
            json!([item("a", 1), item("a", 2)]),
            json!([item("a", 2), item("b", 1), item("c", 1)]),
            json!([item("c", 2), item("a", 1)]),
            json!([item("d", 1), item("b", 2), item("e", 1)]),
        ];
        for (old, new) in lists.iter().flat_map(|old| lists.iter().map(move |new| (old, new))) {
            let (mut rendered, pinned) = (json!({"a/b~": old, "gone": 1}), json!({"a/b~": new, "new": {"x": 1}}));
            let text = write(&between(&rendered, &pinned));
            let patch: json_patch::Patch =
                serde_json::from_value(crate::manifest::parse(&text).unwrap().remove(0)).unwrap();
            json_patch::patch(&mut rendered, &patch).unwrap();
            assert_eq!(rendered, pinned, "{text}");
        }
    }
}
