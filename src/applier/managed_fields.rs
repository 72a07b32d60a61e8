//! Who owns which fields, as `metadata.managedFields` records it.

use serde_json::{Map, Value, json};

use crate::model::object::{LAST_APPLIED, text};
use crate::model::path::{FieldPath, PathStep};
use crate::schema::{ListType, Shape, ShapeForm};

/// One entry of `managedFields`.
#[derive(Clone)]
struct ManagerEntry {
    manager: String,
    applied: bool,
    on_subresource: bool,
    mine: bool,
    /// Whether it records the applier's client-side updates, whose fields pass to its first server-side apply.
    inherited: bool,
    fields: Value,
}

/// Every manager of an object.
#[derive(Clone, Default)]
pub(super) struct ManagedFields {
    entries: Vec<ManagerEntry>,
}

/// The same place in the field sets of several managers.
#[derive(Clone, Default)]
pub(super) struct FieldSets<'a>(Vec<(&'a str, &'a Value)>);

impl ManagedFields {
    pub(super) fn take_from(object: &mut Value) -> Self {
        let Some(Value::Array(entries)) = FieldPath::of(&["metadata", "managedFields"]).remove(object) else {
            return Self::default();
        };
        let entry = |mut entry: Value| ManagerEntry {
            manager: text(&entry, "/manager").to_owned(),
            applied: entry["operation"] == "Apply",
            on_subresource: entry["subresource"].is_string(),
            mine: false,
            inherited: false,
            fields: entry.get_mut("fieldsV1").map(Value::take).unwrap_or_default(),
        };
        Self { entries: entries.into_iter().map(entry).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn main(&self) -> impl Iterator<Item = &ManagerEntry> {
        self.entries.iter().filter(|entry| !entry.on_subresource)
    }

    pub(super) fn applies(&self, manager: &str) -> bool {
        self.main().any(|entry| entry.applied && entry.manager == manager)
    }

    pub(super) fn updates(&self, manager: &str) -> bool {
        self.main().any(|entry| !entry.applied && entry.manager == manager)
    }

    /// The only manager that has applied, if no other has.
    pub(super) fn sole_applier(&self) -> Option<&str> {
        let mut appliers = self.main().filter(|entry| entry.applied);
        appliers.next().filter(|_| appliers.next().is_none()).map(|entry| entry.manager.as_str())
    }

    /// Marks the applier's own entries. To server-side apply, an update under the same name is another manager's.
    pub(super) fn claim(&mut self, manager: &str, server_side: bool) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.on_subresource) {
            entry.mine = entry.manager == manager && (entry.applied || !server_side);
        }
    }

    /// Marks the updates of this manager as the applier's to inherit, and with `by_annotation` those of whoever wrote
    /// kubectl's annotation.
    pub(super) fn inherit(&mut self, manager: &str, by_annotation: bool) {
        let annotation = format!("f:{LAST_APPLIED}");
        for entry in self.entries.iter_mut().filter(|entry| !entry.on_subresource && !entry.applied) {
            let annotated = entry.fields["f:metadata"]["f:annotations"].get(&annotation).is_some();
            entry.inherited = entry.manager == manager || (by_annotation && annotated);
        }
    }

    /// Whether the applier has inherited entries that are, or are not yet, its own.
    pub(super) fn inherits(&self, migrated: bool) -> bool {
        self.entries.iter().any(|entry| entry.inherited && entry.mine == migrated)
    }

    /// Makes the inherited entries the applier's own (`csaupgrade.UpgradeManagedFields`).
    pub(super) fn migrate(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.mine |= entry.inherited);
    }

    /// The JSON patch that makes `manager` the only owner of these places of `live`, so that its next apply removes
    /// them. None if the object's own entries are not known.
    pub(super) fn hand_over(
        &self,
        manager: &str,
        live: &Value,
        shape: Shape,
        places: &[FieldPath],
    ) -> Option<Vec<Value>> {
        if self.entries.iter().all(|entry| entry.manager.is_empty()) {
            return None;
        }
        let root = FieldPath::of(&["metadata", "managedFields"]);
        let own = self.entries.iter().position(|entry| entry.mine && entry.applied);
        let mut fields = own.map_or_else(|| json!({}), |at| self.entries[at].fields.clone());
        let (mut tests, mut changes) = (Vec::new(), Vec::new());
        let mut change = |at: usize, path: &FieldPath, value: Option<Value>| {
            let test = json!({"op": "test", "path": root.index(at).key("manager").pointer(), "value": self.entries[at].manager});
            tests.extend((!tests.contains(&test)).then_some(test));
            let path = root.index(at).key("fieldsV1").join(path).pointer();
            changes.push(match value {
                Some(value) => json!({"op": "add", "path": path, "value": value}),
                None => json!({"op": "remove", "path": path}),
            });
        };
        for place in places {
            let member = member(place, live, shape)?;
            for (at, entry) in self.entries.iter().enumerate() {
                if Some(at) != own && member.get(&entry.fields).is_some() {
                    change(at, &member, None);
                }
            }
            let mut prefixes = (1..=member.steps().len()).map(|n| FieldPath::from_iter(member.steps()[..n].to_vec()));
            let Some(missing) = prefixes.find(|prefix| prefix.get(&fields).is_none()) else { continue };
            member.put(&mut fields, Some(json!({})));
            own.into_iter().for_each(|at| change(at, &missing, missing.get(&fields).cloned()));
        }
        if own.is_none() {
            let entry = json!({
                "manager": manager, "operation": "Apply", "apiVersion": live["apiVersion"],
                "fieldsType": "FieldsV1", "fieldsV1": fields,
            });
            changes.push(json!({"op": "add", "path": root.key("-").pointer(), "value": entry}));
        }
        Some([tests, changes].concat())
    }

    /// Takes the applier for the sole owner of what it last sent.
    pub(super) fn assume(&mut self, previous: &Value, shape: Shape) {
        let fields = fields_of(previous, shape);
        let manager = String::new();
        self.entries.push(ManagerEntry {
            manager,
            applied: true,
            on_subresource: false,
            mine: true,
            inherited: false,
            fields,
        });
    }

    /// The applier's own field sets, or those of all others.
    pub(super) fn field_sets(&self, mine: bool) -> FieldSets<'_> {
        let entries = self.entries.iter().filter(|entry| entry.mine == mine);
        FieldSets(entries.map(|entry| (entry.manager.as_str(), &entry.fields)).collect())
    }

    /// The part of the live object that the applier owns, which stands in for its last manifest.
    pub(super) fn sent(&self, object: &Value, shape: Shape) -> Option<Value> {
        let entries = self.entries.iter().filter(|entry| entry.mine || entry.inherited);
        let mine = FieldSets(entries.map(|entry| (entry.manager.as_str(), &entry.fields)).collect());
        (!mine.is_empty()).then(|| extract(object, shape, &mine))
    }
}

impl<'a> FieldSets<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn under(&self, key: &str) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        let key = format!("f:{key}");
        Self(self.0.iter().filter_map(|(manager, node)| Some((*manager, node.get(&key)?))).collect())
    }

    /// The claims on the list item with this identity.
    pub(super) fn on_item(&self, identity: &Value) -> Self {
        let names = |name: &str| {
            name.get(2..).and_then(|json| serde_json::from_str::<Value>(json).ok()).as_ref() == Some(identity)
        };
        let find = |node: &'a Value| node.as_object()?.iter().find(|(name, _)| names(name)).map(|(_, item)| item);
        Self(self.0.iter().filter_map(|(manager, node)| Some((*manager, find(node)?))).collect())
    }

    /// The managers that own this very node, and not just something inside it.
    pub(super) fn holders(&self) -> impl Iterator<Item = &'a str> + '_ {
        let holds = |node: &Value| node.as_object().is_some_and(|inside| inside.is_empty() || inside.contains_key("."));
        self.0.iter().filter(move |(_, node)| holds(node)).map(|(manager, _)| *manager)
    }

    /// Whether anything inside this node is claimed.
    pub(super) fn go_deeper(&self) -> bool {
        self.0.iter().any(|(_, node)| node.as_object().is_some_and(|inside| inside.keys().any(|key| key != ".")))
    }
}

/// What tells an item of a list from the others under server-side apply.
pub(super) fn identity(item: &Value, list: Shape, list_type: &ListType) -> Value {
    let ListType::Keyed(keys) = list_type else { return item.clone() };
    let part = |key: &&str| {
        let value = item.get(key).filter(|value| !value.is_null()).map_or_else(|| list.key_default(key), Value::clone);
        (!value.is_null()).then(|| ((*key).to_owned(), value))
    };
    Value::Object(keys.iter().filter_map(part).collect())
}

/// How a field set names this place of an object. None inside something that is owned whole.
fn member(place: &FieldPath, mut value: &Value, mut shape: Shape) -> Option<FieldPath> {
    let mut member = FieldPath::default();
    for step in place.steps() {
        let name;
        (name, value, shape) = match (step, shape.apply_list_type()) {
            (PathStep::Key(key), _) if !shape.is_atomic() => (format!("f:{key}"), &value[key], shape.under(key)),
            (PathStep::Index(at), ListType::Set) => (format!("v:{}", value[at]), &value[at], shape.item()),
            (PathStep::Index(at), list_type @ ListType::Keyed(_)) => {
                let mut keys = identity(&value[at], shape, &list_type);
                keys.sort_all_objects();
                (format!("k:{keys}"), &value[at], shape.item())
            }
            _ => return None,
        };
        member = member.key(&name);
    }
    Some(member)
}

fn extract(value: &Value, shape: Shape, field_sets: &FieldSets) -> Value {
    match value {
        Value::Object(map) if field_sets.go_deeper() => {
            let owned = map
                .iter()
                .map(|(key, item)| (key, item, field_sets.under(key)))
                .filter(|(.., under)| !under.is_empty());
            owned.map(|(key, item, under)| (key.clone(), extract(item, shape.under(key), &under))).collect()
        }
        Value::Array(list) if field_sets.go_deeper() && shape.apply_list_type() != ListType::Atomic => {
            let list_type = shape.apply_list_type();
            let owned = list.iter().map(|item| (item, field_sets.on_item(&identity(item, shape, &list_type))));
            // Items that share an identity are owned whole.
            let part = |(item, on): (&Value, FieldSets)| {
                if on.go_deeper() { extract(item, shape.item(), &on) } else { item.clone() }
            };
            owned.filter(|(_, on)| !on.is_empty()).map(part).collect()
        }
        Value::Object(_) if matches!(shape.form(), ShapeForm::Struct | ShapeForm::Map) && !shape.is_atomic() => {
            Map::new().into()
        }
        _ => value.clone(),
    }
}

fn fields_of(value: &Value, shape: Shape) -> Value {
    let list_type = shape.apply_list_type();
    let mut fields = match value {
        Value::Object(map) if !shape.is_atomic() => {
            map.iter().map(|(key, item)| (format!("f:{key}"), fields_of(item, shape.under(key)))).collect()
        }
        Value::Array(list) if list_type != ListType::Atomic => list
            .iter()
            .map(|item| (format!("k:{}", identity(item, shape, &list_type)), fields_of(item, shape.item())))
            .collect(),
        _ => Map::new(),
    };
    fields.insert(".".to_owned(), Map::new().into());
    fields.into()
}
