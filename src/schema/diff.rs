//! Finds where two normalized objects differ, and the same place in two versions of an object.

use serde_json::Value;

use crate::model::path::{FieldPath, PathStep};
use crate::schema::{ListType, Shape};

/// The deepest paths at or under `path` where the objects differ, leaving out those within `except`.
/// A list whose items do not pair up by position is one difference.
pub(crate) fn differences(
    old: &Value,
    new: &Value,
    root: Shape,
    path: &FieldPath,
    except: &[FieldPath],
) -> Vec<FieldPath> {
    let mut found = Vec::new();
    walk(path.get(old), path.get(new), shape_at(root, path), path, except, &mut found);
    found
}

fn walk(
    old: Option<&Value>,
    new: Option<&Value>,
    shape: Shape,
    path: &FieldPath,
    except: &[FieldPath],
    found: &mut Vec<FieldPath>,
) {
    if old == new || except.iter().any(|excepted| path.is_within(excepted)) {
        return;
    }
    // To the server, an absent struct that is not optional is an empty one.
    let hollow = shape.form() == crate::schema::ShapeForm::Struct && !shape.is_optional();
    match (old, new) {
        (Some(Value::Array(old)), Some(Value::Array(new))) if pair_up(old, new, shape) => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                walk(Some(old), Some(new), shape.item(), &path.index(index), except, found);
            }
        }
        (Some(Value::Object(_)), Some(Value::Object(_))) => walk_maps(old, new, shape, path, except, found),
        (Some(Value::Object(_)), None) | (None, Some(Value::Object(_))) if hollow => {
            walk_maps(old, new, shape, path, except, found);
        }
        _ => found.push(path.clone()),
    }
}

fn walk_maps(
    old: Option<&Value>,
    new: Option<&Value>,
    shape: Shape,
    path: &FieldPath,
    except: &[FieldPath],
    found: &mut Vec<FieldPath>,
) {
    let (old, new) = (old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null));
    let removed = old.as_object().into_iter().flat_map(|map| map.keys()).filter(|key| new.get(key).is_none());
    for key in new.as_object().into_iter().flat_map(|map| map.keys()).chain(removed) {
        if old.get(key) != new.get(key) {
            walk(old.get(key), new.get(key), shape.under(key), &path.key(key), except, found);
        }
    }
}

fn pair_up(old: &[Value], new: &[Value], shape: Shape) -> bool {
    let keys = keys_of(shape);
    let pair = |(old, new): (&Value, &Value)| old.is_object() && keys.iter().all(|key| old[key] == new[key]);
    old.len() == new.len() && old.iter().zip(new).all(pair)
}

/// The fields that tell a list's items apart. A manifest may leave out the later keys of a built-in list.
fn keys_of(list: Shape<'_>) -> Vec<&str> {
    match (list.patch_list_type(), list.apply_list_type()) {
        (ListType::Keyed(keys), _) | (_, ListType::Keyed(keys)) => keys,
        _ => Vec::new(),
    }
}

/// The shape of the value at `path`.
pub(crate) fn shape_at<'a>(root: Shape<'a>, path: &FieldPath) -> Shape<'a> {
    path.steps().iter().fold(root, |shape, step| match step {
        PathStep::Key(key) => shape.under(key),
        PathStep::Index(_) | PathStep::Any => shape.item(),
    })
}

/// The path in `to` of what `path` names in `from`, where keyed lists may be in another order.
/// None if `to` lacks a list item on the way.
pub(crate) fn translate(path: &FieldPath, from: &Value, to: &Value, root: Shape) -> Option<FieldPath> {
    let (mut from, mut to, mut shape) = (from, to, root);
    let mut steps = Vec::new();
    for step in path.steps() {
        steps.push(match step {
            PathStep::Key(key) => {
                (from, to, shape) = (&from[key], &to[key], shape.under(key));
                step.clone()
            }
            PathStep::Index(index) => {
                let (keys, item) = (keys_of(shape), &from[index]);
                let same = |other: &Value| {
                    other.is_object() == item.is_object()
                        && keys.iter().all(|key| other[key].is_null() || item[key].is_null() || other[key] == item[key])
                };
                let found = match to.get(index) {
                    Some(other) if same(other) => *index,
                    _ if keys.is_empty() => return None,
                    _ => to.as_array()?.iter().position(same)?,
                };
                (from, to, shape) = (item, &to[found], shape.item());
                PathStep::Index(found)
            }
            PathStep::Any => return None,
        });
    }
    Some(steps.into_iter().collect())
}
