//! What a strategic merge patch makes of a list in which several items have one merge key, such as a TCP and a UDP
//! port. The client pairs such items one by one, but the patch can only name the key: the server writes each change to
//! the first item that has it, and a deletion takes them all. Mirrors `diffListsOfMaps` and `mergeSlice`.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::go_sort;
use super::managed_fields::identity;
use super::merge::{strategic, without_nulls};
use crate::model::path::FieldPath;
use crate::schema::{ListType, Shape};

/// A list of the manifest that the patch does not bring about.
#[derive(Clone, Debug)]
pub(crate) struct ListFault {
    /// The item's path in the manifest; the list's if it is keyless.
    pub(crate) item: FieldPath,
    pub(crate) key: &'static str,
    pub(crate) effect: ListEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListEffect {
    /// The patch is refused, since the changed items are not in the order of the manifest.
    Refused,
    /// The patch cannot be made, since an item of one of the three lists lacks the key.
    Keyless,
    /// The patch passes, and the item is missing or has other values.
    Lost { until_next_apply: bool },
}

/// The three versions of a list.
pub(super) struct Lists<'a> {
    pub(super) previous: &'a [Value],
    pub(super) wanted: &'a [Value],
    pub(super) live: &'a [Value],
    pub(super) key: &'static str,
    pub(super) shape: Shape<'a>,
}

/// The changes to a list's items, each with its key.
type ListPatch<'a> = Vec<(&'a Value, Value)>;

impl<'a> Lists<'a> {
    pub(super) fn repeat_a_key(&self) -> bool {
        let repeats = |list: &[Value]| {
            let mut seen = HashSet::new();
            list.len() > 1 && list.iter().map(|item| &item[self.key]).any(|key| !key.is_null() && !seen.insert(key))
        };
        !self.live.is_empty() && [self.previous, self.wanted, self.live].into_iter().any(repeats)
    }

    /// The server drops an empty key, so a manifest's `name: ""` is enough for the next patch to fail.
    pub(super) fn lack_a_key(&self) -> bool {
        let mut items = [self.previous, self.wanted, self.live].into_iter().flatten();
        !self.live.is_empty() && items.any(|item| item.is_object() && item.get(self.key).is_none())
    }

    /// The list that the server stores; the manifest's own if the patch is refused.
    pub(super) fn merge(&self) -> Vec<Value> {
        self.patched().unwrap_or_else(|_| self.wanted.iter().map(without_nulls).collect())
    }

    /// The positions of the manifest's items that do not come about.
    pub(super) fn faults(&self) -> Vec<(usize, ListEffect)> {
        let merged = match self.patched() {
            Ok(merged) => merged,
            Err(at) => return vec![(at, ListEffect::Refused)],
        };
        let again = Lists { previous: self.wanted, live: &merged, ..*self };
        let still_lost = if merged.is_empty() { Ok(Vec::new()) } else { again.patched().map(|list| self.lost(&list)) };
        let until_next_apply = still_lost.is_ok_and(|lost| lost.is_empty());
        self.lost(&merged).into_iter().map(|at| (at, ListEffect::Lost { until_next_apply })).collect()
    }

    /// Of the items that mean the same thing, such as two variables of one name, only the last counts.
    fn lost(&self, merged: &[Value]) -> Vec<usize> {
        let list_type = self.shape.apply_list_type();
        let is_like = |a: &Value, b: &Value| identity(a, self.shape, &list_type) == identity(b, self.shape, &list_type);
        let is_lost = |at: &usize| {
            let item = &self.wanted[*at];
            if !self.is_repeated(&item[self.key]) || self.wanted[at + 1..].iter().any(|later| is_like(later, item)) {
                return false;
            }
            let Some(stored) = merged.iter().rfind(|other| is_like(other, item)) else { return true };
            let others = self.wanted.iter().chain(self.previous).filter(|other| is_like(other, item));
            let mut fields = others.filter_map(Value::as_object).flatten();
            !has_values_of(stored, item)
                || fields.any(|(key, value)| {
                    item[key].is_null() && stored.get(key) == Some(value) && self.shape.key_default(key).is_null()
                })
        };
        (0..self.wanted.len()).filter(is_lost).collect()
    }

    fn is_repeated(&self, key: &Value) -> bool {
        let count = |list: &[Value]| list.iter().filter(|item| item[self.key] == *key).count();
        [self.previous, self.wanted, self.live].into_iter().any(|list| count(list) > 1)
    }

    fn position(&self, list: &[Value], key: &Value) -> Option<usize> {
        list.iter().position(|item| item[self.key] == *key)
    }

    /// The error is the position of an item that the order of the patch passes over.
    fn patched(&self) -> Result<Vec<Value>, usize> {
        let (mut changes, mut removals, mut deleted) = (ListPatch::new(), ListPatch::new(), Vec::new());
        for (item, wanted) in self.pairs(self.live) {
            let Some(wanted) = wanted else { continue };
            changes.extend(additions(item.unwrap_or(&Value::Null), wanted).map(|patch| (&wanted[self.key], patch)));
        }
        for pair in self.pairs(self.previous) {
            match pair {
                (Some(old), Some(new)) => removals.extend(deletions(old, new).map(|patch| (&new[self.key], patch))),
                (Some(old), None) => deleted.push(&old[self.key]),
                (None, _) => {}
            }
        }
        self.check_order(&mut changes)?;
        self.check_order(&mut removals)?;

        let mut merged = Vec::from_iter(self.live.iter().filter(|item| !deleted.contains(&&item[self.key])).cloned());
        // A change that finds only the directive to delete its key is folded into that, and so has no effect.
        changes.retain(|(key, _)| !deleted.contains(key) || removals.iter().any(|(other, _)| other == key));
        let is_idle = changes.is_empty() && removals.is_empty() && deleted.is_empty();
        // The changes to a key are folded into its first removal, so its other removals come after them.
        let (first, later): (Vec<_>, Vec<_>) =
            removals.chunk_by(|a, b| a.0 == b.0).map(|of_key| (&of_key[0], &of_key[1..])).unzip();
        for (key, patch) in first.into_iter().chain(&changes).chain(later.into_iter().flatten()) {
            let at = self.position(&merged, key).unwrap_or_else(|| {
                merged.push(Map::from_iter([(self.key.to_owned(), (*key).clone())]).into());
                merged.len() - 1
            });
            json_patch::merge(&mut merged[at], patch);
        }
        let keys = |list: &'a [Value]| list.iter().map(|item| &item[self.key]);
        if is_idle && keys(self.live).eq(keys(self.wanted)) {
            return Ok(merged);
        }
        for item in merged.iter_mut().filter(|item| !self.is_repeated(&item[self.key])) {
            let find = |list: &'a [Value]| self.position(list, &item[self.key]).map(|at| &list[at]);
            if let (Some(wanted), Some(live)) = (find(self.wanted), find(self.live)) {
                *item = strategic(find(self.previous).unwrap_or(&Value::Null), wanted, live, self.shape.item());
            }
        }
        Ok(self.in_order(merged))
    }

    /// Each item of `old` beside the manifest's item that the client takes it for.
    fn pairs(&self, old: &'a [Value]) -> Vec<(Option<&'a Value>, Option<&'a Value>)> {
        let sorted = |list: &'a [Value]| {
            let text = |key: &Value| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            let keys = Vec::from_iter(list.iter().map(|item| text(&item[self.key])));
            go_sort::order(&keys).into_iter().map(move |at| (keys[at].clone(), &list[at])).peekable()
        };
        let (mut old, mut pairs) = (sorted(old), Vec::new());
        for (key, wanted) in sorted(self.wanted) {
            while let Some((_, item)) = old.next_if(|(old_key, _)| *old_key < key) {
                pairs.push((Some(item), None));
            }
            pairs.push((old.next_if(|(old_key, _)| *old_key == key).map(|(_, item)| item), Some(wanted)));
        }
        pairs.extend(old.map(|(_, item)| (Some(item), None)));
        pairs
    }

    /// Sorts a patch by where each key first comes, and holds it to the manifest (`validatePatchWithSetOrderList`).
    fn check_order(&self, patch: &mut ListPatch) -> Result<(), usize> {
        patch.sort_by_key(|(key, _)| self.position(self.wanted, key));
        let (mut from, mut passed_over) = (0, 0);
        for (key, _) in patch {
            let at = from + self.position(&self.wanted[from..], key).ok_or(passed_over)?;
            if self.position(self.wanted, key) != Some(at) {
                passed_over = at;
            }
            from = at + 1;
        }
        Ok(())
    }

    /// `normalizeElementOrder`, which brings the items of one key together.
    fn in_order(&self, merged: Vec<Value>) -> Vec<Value> {
        let place = |list: &[Value], item: &Value| self.position(list, &item[self.key]);
        let (mut own, mut others): (Vec<_>, Vec<_>) =
            merged.into_iter().partition(|item| place(self.wanted, item).is_some());
        own.sort_by_key(|item| place(self.wanted, item));
        others.sort_by_key(|item| place(self.live, item));
        let (mut others, mut ordered) = (others.into_iter().peekable(), Vec::new());
        for item in own {
            while let Some(other) = others.next_if(|other| place(self.live, other) < place(self.live, &item)) {
                ordered.push(other);
            }
            ordered.push(item);
        }
        ordered.extend(others);
        ordered
    }
}

/// The merge key of a list that a strategic merge patch takes item by item.
pub(super) fn merge_key(shape: Shape) -> Option<&'static str> {
    let Shape::Builtin(field, depth) = shape else { return None };
    let ListType::Keyed(keys) = Shape::Builtin(field, depth).patch_list_type() else { return None };
    keys.first().copied()
}

/// What `wanted` adds to `live` or changes in it, if anything.
fn additions(live: &Value, wanted: &Value) -> Option<Value> {
    let (Value::Object(live), Value::Object(wanted)) = (live, wanted) else {
        return (live != wanted).then(|| wanted.clone());
    };
    let changed = |(key, value): (&String, &Value)| {
        Some((key.clone(), live.get(key).map_or_else(|| Some(value.clone()), |present| additions(present, value))?))
    };
    Some(Map::from_iter(wanted.iter().filter_map(changed))).filter(|patch| !patch.is_empty()).map(Value::from)
}

/// A null for each field of `previous` that `wanted` lacks, if there is one.
fn deletions(previous: &Value, wanted: &Value) -> Option<Value> {
    let (previous, wanted) = (previous.as_object()?, wanted.as_object()?);
    let dropped = |(key, value): (&String, &Value)| {
        Some((key.clone(), wanted.get(key).map_or(Some(Value::Null), |kept| deletions(value, kept))?))
    };
    Some(Map::from_iter(previous.iter().filter_map(dropped))).filter(|patch| !patch.is_empty()).map(Value::from)
}

/// Whether the stored item says what the manifest's does. The server stores no zero values.
fn has_values_of(stored: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(map) => map.iter().all(|(key, value)| has_values_of(&stored[key], value)),
        _ => {
            stored == wanted
                || wanted.is_null()
                || (stored.is_null() && (wanted == "" || wanted == false || wanted == 0))
        }
    }
}
