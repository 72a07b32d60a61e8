//! The merges that kubectl and Helm work out on the client. A missing manifest or field is null.

use serde_json::{Map, Value};

use super::repeated::{ListEffect, ListFault, Lists, merge_key};
use crate::model::path::{FieldPath, PathStep};
use crate::schema::{ListType, Shape};

/// The result of `strategicpatch.CreateThreeWayMergePatch`, applied to the live object.
pub(super) fn strategic(previous: &Value, manifest: &Value, live: &Value, shape: Shape) -> Value {
    match (manifest, live) {
        (Value::Object(wanted), Value::Object(map)) => {
            let clears_others = shape.retains_keys() && wanted.values().any(|value| !value.is_null());
            let keeps = |key: &str| !clears_others && previous.get(key).is_none();
            combine(wanted, map, keeps, |key, value, item| {
                (!value.is_null()).then(|| strategic(&previous[key], value, item, shape.under(key)))
            })
        }
        (Value::Array(wanted), Value::Array(list)) if shape.patch_list_type() != ListType::Atomic => {
            let previous = as_list(previous);
            let lists = merge_key(shape).map(|key| Lists { previous, wanted, live: list, key, shape });
            match lists.filter(Lists::repeat_a_key) {
                Some(lists) => lists.merge().into(),
                None => merge_lists(previous, wanted, list, shape),
            }
        }
        (_, Value::Null) => without_nulls(manifest),
        _ => manifest.clone(),
    }
}

/// Where [`strategic`] fails or loses an item, since a merge key is used twice or is missing.
pub(super) fn list_faults(previous: &Value, manifest: &Value, live: &Value, shape: Shape) -> Vec<ListFault> {
    let inside = |step: PathStep, faults: Vec<ListFault>| {
        let outer = FieldPath::from_iter([step]);
        faults.into_iter().map(move |fault| ListFault { item: outer.join(&fault.item), ..fault })
    };
    let mut faults = Vec::new();
    match (manifest, live) {
        (Value::Object(wanted), Value::Object(_)) => {
            for (key, value) in wanted.iter().filter(|(_, value)| value.is_object() || value.is_array()) {
                let found = list_faults(&previous[key], value, &live[key], shape.under(key));
                if !found.is_empty() {
                    faults.extend(inside(PathStep::Key(key.clone()), found));
                }
            }
        }
        (Value::Array(wanted), Value::Array(live)) => {
            let Some(key) = merge_key(shape) else { return faults };
            let lists = Lists { previous: as_list(previous), wanted, live, key, shape };
            if lists.lack_a_key() {
                return vec![ListFault { item: FieldPath::default(), key, effect: ListEffect::Keyless }];
            } else if lists.repeat_a_key() {
                let fault = |(at, effect)| ListFault { item: FieldPath::default().index(at), key, effect };
                return lists.faults().into_iter().map(fault).collect();
            }
            let nests = |item: &Value| item.as_object().is_some_and(|map| map.values().any(Value::is_array));
            for (at, item) in wanted.iter().enumerate().filter(|(_, item)| nests(item)) {
                let [previous, live] = [lists.previous, live]
                    .map(|list| list.iter().find(|other| other[key] == item[key]).unwrap_or(&Value::Null));
                faults.extend(inside(PathStep::Index(at), list_faults(previous, item, live, shape.item())));
            }
        }
        _ => {}
    }
    faults
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The result of `jsonmergepatch.CreateThreeWayJSONMergePatch`: a null deletes only when it is new.
pub(super) fn three_way(previous: &Value, manifest: &Value, live: &Value) -> Value {
    let (Value::Object(wanted), Value::Object(map)) = (manifest, live) else { return without_null_keys(manifest) };
    combine(
        wanted,
        map,
        |key| previous.get(key).is_none(),
        |key, value, item| match value {
            Value::Null => (previous.get(key) == Some(value) && map.contains_key(key)).then(|| item.clone()),
            _ => Some(three_way(&previous[key], value, item)),
        },
    )
}

/// The live object after the merge patch between the two manifests.
pub(super) fn two_way(previous: &Value, manifest: &Value, live: &Value) -> Value {
    let mut merged = live.clone();
    json_patch::merge(&mut merged, &merge_patch(previous, manifest));
    merged
}

/// The manifest, with what the server keeps through a PUT.
pub(super) fn replace(manifest: &Value, live: &Value) -> Value {
    let mut merged = manifest.clone();
    for key in ["uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        FieldPath::of(&["metadata", key]).put(&mut merged, live["metadata"].get(key).cloned());
    }
    merged
}

/// The RFC 7386 patch that turns one object into another.
pub(crate) fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    changed
        .map(|(key, value)| (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)))
        .chain(removed)
        .collect()
}

/// The value without its null fields, at any depth.
pub(super) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k.clone(), without_nulls(v))).collect()
        }
        Value::Array(list) => list.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}

/// The same, but for lists, which a merge patch takes as they are.
fn without_null_keys(value: &Value) -> Value {
    let mut kept = Value::Null;
    json_patch::merge(&mut kept, value);
    kept
}

/// A map with `merge` of each wanted key, and the live keys that `keeps` lets stay.
fn combine(
    wanted: &Map<String, Value>,
    live: &Map<String, Value>,
    keeps: impl Fn(&str) -> bool,
    merge: impl Fn(&str, &Value, &Value) -> Option<Value>,
) -> Value {
    let from_live = live.iter().filter_map(|(key, item)| match wanted.get(key) {
        Some(value) => Some((key.clone(), merge(key, value, item)?)),
        None => keeps(key).then(|| (key.clone(), item.clone())),
    });
    let added = wanted.iter().filter(|(key, _)| !live.contains_key(*key));
    from_live.chain(added.filter_map(|(key, value)| Some((key.clone(), merge(key, value, &Value::Null)?)))).collect()
}

/// The manifest's items come in its order; one that only the live list has goes before the first of them that
/// followed it there (`mergeSortedSlice`).
fn merge_lists(previous: &[Value], wanted: &[Value], live: &[Value], shape: Shape) -> Value {
    let list_type = shape.patch_list_type();
    let key = |item: &Value| if let ListType::Keyed(keys) = &list_type { item[keys[0]].clone() } else { item.clone() };
    let keyed = |list: &[Value]| Vec::from_iter(list.iter().map(key));
    let (previous_keys, wanted_keys, live_keys) = (keyed(previous), keyed(wanted), keyed(live));
    let foreign = |at: &usize| !wanted_keys.contains(&live_keys[*at]) && !previous_keys.contains(&live_keys[*at]);
    let mut others = (0..live.len()).filter(foreign).peekable();
    let mut merged = Vec::new();
    for (item, key) in wanted.iter().zip(&wanted_keys) {
        let position = |keys: &[Value]| keys.iter().position(|other| other == key);
        let in_live = position(&live_keys);
        while let Some(other) = others.next_if(|other| in_live.is_some_and(|at| *other < at)) {
            merged.push(live[other].clone());
        }
        let before = position(&previous_keys).map_or(&Value::Null, |at| &previous[at]);
        merged.push(strategic(before, item, in_live.map_or(&Value::Null, |at| &live[at]), shape.item()));
    }
    merged.extend(others.map(|other| live[other].clone()));
    merged.into()
}
