//! Who owns which fields, as `metadata.managedFields` records it.

use serde_json::{Map, Value};

use crate::model::object::text;
use crate::model::path::FieldPath;
use crate::schema::{Form, ListType, Shape};

/// One entry of `managedFields`.
struct Entry {
    manager: String,
    applied: bool,
    on_subresource: bool,
    mine: bool,
    fields: Value,
}

/// Every manager of an object.
#[derive(Default)]
pub(super) struct ManagedFields {
    entries: Vec<Entry>,
    pub(super) migrates: bool,
}

/// The same place in the field sets of several managers.
#[derive(Clone, Default)]
pub(super) struct FieldSets<'a>(Vec<(&'a str, &'a Value)>);

impl ManagedFields {
    pub(super) fn take_from(object: &mut Value) -> Self {
        let Some(Value::Array(entries)) = FieldPath::of(&["metadata", "managedFields"]).remove(object) else {
            return Self::default();
        };
        let entry = |mut entry: Value| Entry {
            manager: text(&entry, "/manager").to_owned(),
            applied: entry["operation"] == "Apply",
            on_subresource: entry["subresource"].is_string(),
            mine: false,
            fields: entry.get_mut("fieldsV1").map(Value::take).unwrap_or_default(),
        };
        Self { entries: entries.into_iter().map(entry).collect(), migrates: false }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn main(&self) -> impl Iterator<Item = &Entry> {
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
    pub(super) fn claim(&mut self, manager: &str, server_side: bool, inherits: Option<&str>) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.on_subresource) {
            let inherited = !entry.applied && inherits == Some(&entry.manager);
            entry.mine = inherited || (entry.manager == manager && (entry.applied || !server_side));
            self.migrates |= inherited && server_side;
        }
    }

    /// Takes the applier for the sole owner of what it last sent.
    pub(super) fn assume(&mut self, previous: &Value, shape: Shape) {
        let fields = fields_of(previous, shape);
        self.entries.push(Entry { manager: String::new(), applied: true, on_subresource: false, mine: true, fields });
    }

    /// The applier's own field sets, or those of all others.
    pub(super) fn field_sets(&self, mine: bool) -> FieldSets<'_> {
        let entries = self.entries.iter().filter(|entry| entry.mine == mine);
        FieldSets(entries.map(|entry| (entry.manager.as_str(), &entry.fields)).collect())
    }

    /// The part of the live object that the applier owns, which stands in for its last manifest.
    pub(super) fn sent(&self, object: &Value, shape: Shape) -> Option<Value> {
        let mine = self.field_sets(true);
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
            owned.filter(|(_, on)| !on.is_empty()).map(|(item, on)| extract(item, shape.item(), &on)).collect()
        }
        Value::Object(_) if matches!(shape.form(), Form::Struct | Form::Map) && !shape.is_atomic() => Map::new().into(),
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
