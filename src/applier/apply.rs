//! Server-side apply: merges a manifest into the live object and prunes what only the applier owned.
//! Mirrors `Updater.Apply` of structured-merge-diff.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::managed_fields::{FieldSets, ManagedFields, identity};
use crate::model::path::{FieldPath, PathStep};
use crate::schema::{ListType, Shape, ShapeForm};

/// A field that the manifest changes and another manager owns.
#[derive(Clone, Debug)]
pub(crate) struct FieldConflict {
    /// The path in the manifest.
    pub(crate) path: FieldPath,
    pub(crate) manager: String,
}

pub(super) fn apply(
    manifest: &Value,
    live: &Value,
    shape: Shape,
    managed_fields: &ManagedFields,
    conflicts: &mut Vec<FieldConflict>,
) -> Value {
    let place = MergePlace { shape, mine: managed_fields.field_sets(true), others: managed_fields.field_sets(false) };
    MergeWalk { path: Vec::new(), conflicts }.merge(manifest, live, &place)
}

/// The items of a manifest that have the identity of an earlier one. Server-side apply cannot decode such a list.
pub(crate) fn repeated_items(value: &Value, shape: Shape) -> Vec<FieldPath> {
    let mut found = Vec::new();
    let mut look = |step: &dyn Fn() -> PathStep, item: &Value, shape: Shape| {
        found.extend(repeated_items(item, shape).iter().map(|path| FieldPath::from_iter([step()]).join(path)));
    };
    let nests = |value: &Value| value.is_object() || value.is_array();
    match value {
        _ if shape.form() == ShapeForm::Any => {}
        Value::Object(map) => {
            for (key, item) in map.iter().filter(|(_, item)| nests(item)) {
                look(&|| PathStep::Key(key.clone()), item, shape.under(key));
            }
        }
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(at, item)| look(&|| PathStep::Index(at), item, shape.item()));
            let list_type = if list.len() > 1 { shape.apply_list_type() } else { ListType::Atomic };
            if list_type != ListType::Atomic {
                let mut seen = HashSet::new();
                let again = (0..list.len()).filter(|at| !seen.insert(identity(&list[*at], shape, &list_type)));
                found.extend(again.map(|at| FieldPath::default().index(at)));
            }
        }
        _ => {}
    }
    found
}

/// A node's type and owners.
struct MergePlace<'a> {
    shape: Shape<'a>,
    mine: FieldSets<'a>,
    others: FieldSets<'a>,
}

impl MergePlace<'_> {
    fn under(&self, key: &str) -> Self {
        Self { shape: self.shape.under(key), mine: self.mine.under(key), others: self.others.under(key) }
    }

    fn item(&self, identity: &Value) -> Self {
        Self { shape: self.shape.item(), mine: self.mine.on_item(identity), others: self.others.on_item(identity) }
    }

    /// What is left of a live value that the manifest no longer has. A struct's field counts as owned by whoever
    /// owns anything inside it (`EnsureNamedFieldsAreMembers`), so it goes whole, defaults included.
    fn prune(&self, live: &Value, is_field: bool) -> Option<Value> {
        let held = |field_sets: &FieldSets| {
            if is_field { !field_sets.is_empty() } else { field_sets.holders().next().is_some() }
        };
        if held(&self.mine) && !held(&self.others) {
            return None;
        }
        if !self.mine.go_deeper() {
            return Some(live.clone());
        }
        let list_type = self.shape.apply_list_type();
        Some(match live {
            Value::Object(map) => {
                let is_struct = self.shape.form() == ShapeForm::Struct;
                map.iter()
                    .filter_map(|(key, item)| Some((key.clone(), self.under(key).prune(item, is_struct)?)))
                    .collect()
            }
            Value::Array(list) if list_type != ListType::Atomic => list
                .iter()
                .filter_map(|item| self.item(&identity(item, self.shape, &list_type)).prune(item, false))
                .collect(),
            _ => live.clone(),
        })
    }
}

struct MergeWalk<'a> {
    path: Vec<PathStep>,
    conflicts: &'a mut Vec<FieldConflict>,
}

impl MergeWalk<'_> {
    fn merge(&mut self, manifest: &Value, live: &Value, place: &MergePlace) -> Value {
        let list_type = place.shape.apply_list_type();
        let granular = !place.shape.is_atomic();
        let merged = match (manifest, live) {
            (Value::Object(wanted), Value::Object(map)) if granular => self.merge_maps(wanted, map, place),
            (Value::Null, Value::Object(map)) if granular && !map.is_empty() => {
                self.merge_maps(&Map::new(), map, place)
            }
            (Value::Array(wanted), Value::Array(list)) if list_type != ListType::Atomic => {
                self.merge_lists(wanted, list, place)
            }
            (Value::Null, Value::Array(list)) if list_type != ListType::Atomic => self.merge_lists(&[], list, place),
            _ => {
                let path = || self.path.iter().cloned().collect();
                if manifest != live && !live.is_null() {
                    let rivals = place.others.holders();
                    self.conflicts
                        .extend(rivals.map(|manager| FieldConflict { path: path(), manager: manager.to_owned() }));
                }
                return manifest.clone();
            }
        };
        // Removing a container's last item leaves null, not an empty container (`RemoveItems`).
        let size = |value: &Value| value.as_object().map(Map::len).or(value.as_array().map(Vec::len));
        if size(&merged) == Some(0) && size(live) != Some(0) { Value::Null } else { merged }
    }

    fn inside(&mut self, step: PathStep, manifest: &Value, live: &Value, place: &MergePlace) -> Value {
        self.path.push(step);
        let merged = self.merge(manifest, live, place);
        self.path.pop();
        merged
    }

    fn merge_maps(&mut self, wanted: &Map<String, Value>, live: &Map<String, Value>, place: &MergePlace) -> Value {
        let mut merged = Map::with_capacity(live.len());
        for (key, item) in live {
            let kept = match wanted.get(key) {
                // Most of a manifest is as it is live, and then nobody's ownership matters.
                Some(value) if value == item => Some(item.clone()),
                Some(value) => Some(self.inside(PathStep::Key(key.clone()), value, item, &place.under(key))),
                None => place.under(key).prune(item, place.shape.form() == ShapeForm::Struct),
            };
            merged.extend(kept.map(|kept| (key.clone(), kept)));
        }
        merged.extend(wanted.iter().filter(|(key, _)| !live.contains_key(*key)).map(|(k, v)| (k.clone(), v.clone())));
        merged.into()
    }

    /// The manifest's items come in its order; an item that only the live list has keeps its place before the next
    /// shared item that is still in order (`visitListItems`).
    fn merge_lists(&mut self, wanted: &[Value], live: &[Value], place: &MergePlace) -> Value {
        let list_type = place.shape.apply_list_type();
        let identities = |list: &[Value]| list.iter().map(|item| identity(item, place.shape, &list_type)).collect();
        let (wanted_ids, live_ids): (Vec<Value>, Vec<Value>) = (identities(wanted), identities(live));
        let mut merged = Vec::new();
        let mut next_live = 0;
        for index in 0..=wanted.len() {
            let next_shared = wanted_ids[index..].iter().find(|id| live_ids.contains(id));
            while let Some(id) = live_ids.get(next_live).filter(|id| Some(*id) != next_shared) {
                if !wanted_ids.contains(id) {
                    merged.extend(place.item(id).prune(&live[next_live], false));
                }
                next_live += 1;
            }
            let Some(id) = wanted_ids.get(index) else { break };
            // Live items that share an identity are replaced together, and not merged.
            let only = |found: &usize| !live_ids[found + 1..].contains(id);
            merged.push(match live_ids.iter().position(|other| other == id).filter(only) {
                Some(found) => self.inside(PathStep::Index(index), &wanted[index], &live[found], &place.item(id)),
                None => wanted[index].clone(),
            });
            next_live += usize::from(live_ids.get(next_live) == Some(id));
        }
        merged.into()
    }
}
