//! One view of a field's type, whether it comes from the built-in table or a CRD's schema.
//!
//! In the table, `kind` lines name a resource and its root type, `type` lines open a struct, and indented lines are
//! its fields: a name, a type (`*` optional, `[]` list, `{}` map), then how it merges. `patch=KEY`, `patch-set` and
//! `retain` are for strategic merge; `keys=A,B`, `set` and `atomic` for server-side apply; `since=N` is the first
//! minor release that has the field, and `of=A,B` lists the values that it takes.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde_json::Value;

use super::Resource;
use crate::model::object::items;
use crate::model::version::KubeVersion;

/// The sort of value that a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShapeForm {
    Struct,
    Map,
    List,
    String,
    Bool,
    Int,
    Bytes,
    Quantity,
    IntOrString,
    Time,
    Any,
}

/// How two versions of a list are merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ListType<'a> {
    Atomic,
    Set,
    Keyed(Vec<&'a str>),
}

/// The type of a value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape<'a> {
    /// A field of the table, below this many of its list and map layers.
    Builtin(&'static ShapeField, usize),
    /// A node of a CRD's schema.
    Custom(&'a Value),
    Unknown,
}

#[derive(Debug)]
pub(crate) struct ShapeField {
    optional: bool,
    /// The form at each depth: lists and maps, then what they hold.
    forms: Vec<ShapeForm>,
    base: &'static str,
    /// The struct that `base` names, looked up once.
    inner: OnceLock<Option<&'static Struct>>,
    notes: Vec<&'static str>,
}

#[derive(Debug, Default)]
struct Struct {
    atomic: bool,
    fields: Vec<(&'static str, ShapeField)>,
}

#[derive(Default)]
pub(super) struct ShapeTable {
    pub(super) resources: Vec<Resource>,
    structs: HashMap<&'static str, Struct>,
}

pub(super) static TABLE: LazyLock<ShapeTable> = LazyLock::new(|| {
    let mut table = ShapeTable::default();
    let mut open = "";
    for line in include_str!("builtin.txt").lines().chain(include_str!("meta.txt").lines()) {
        match *line.split(' ').collect::<Vec<&str>>() {
            ["kind", api_version, kind, plural, scope, root] => {
                let (namespaced, root) = (scope == "namespaced", ShapeField::new(root, &[]));
                table.resources.push(Resource { api_version, kind, plural, namespaced, root });
            }
            ["type", name, ref notes @ ..] => {
                open = name;
                table.structs.entry(name).or_default().atomic = notes.contains(&"atomic");
            }
            ["", name, kind, ref notes @ ..] => {
                table.structs.entry(open).or_default().fields.push((name, ShapeField::new(kind, notes)));
            }
            _ => {}
        }
    }
    table
});

static METADATA: LazyLock<ShapeField> = LazyLock::new(|| ShapeField::new("meta.ObjectMeta", &[]));

impl ShapeField {
    fn new(kind: &'static str, notes: &[&'static str]) -> Self {
        let layer = |c: char| [('[', ShapeForm::List), ('{', ShapeForm::Map)].into_iter().find(|(open, _)| *open == c);
        let base = kind.trim_start_matches(['*', '[', ']', '{', '}']);
        let innermost = match base {
            "string" => ShapeForm::String,
            "bool" => ShapeForm::Bool,
            "int" => ShapeForm::Int,
            "bytes" => ShapeForm::Bytes,
            "quantity" => ShapeForm::Quantity,
            "int-or-string" => ShapeForm::IntOrString,
            "time" => ShapeForm::Time,
            "any" | "raw" => ShapeForm::Any,
            _ => ShapeForm::Struct,
        };
        let forms: Vec<_> = kind.chars().filter_map(layer).map(|(_, form)| form).chain([innermost]).collect();
        Self { optional: kind.starts_with('*'), forms, base, inner: OnceLock::new(), notes: notes.to_vec() }
    }

    fn note(&self, prefix: &str) -> Option<&'static str> {
        self.notes.iter().find_map(|note| note.strip_prefix(prefix))
    }
}

impl<'a> Shape<'a> {
    /// The shape of a built-in kind in this version.
    pub(crate) fn of(api_version: &str, kind: &str) -> Option<Self> {
        let resource = super::resources().find(|known| known.kind == kind && known.api_version == api_version)?;
        Some(Self::Builtin(&resource.root, 0))
    }

    /// The shape of every object's `metadata`.
    pub(crate) fn metadata() -> Self {
        Self::Builtin(&METADATA, 0)
    }

    pub(crate) fn form(self) -> ShapeForm {
        match self {
            Self::Builtin(field, depth) => field.forms[depth],
            Self::Custom(schema) => match schema["type"].as_str() {
                Some("object") if schema["additionalProperties"].is_object() => ShapeForm::Map,
                Some("object") => ShapeForm::Struct,
                Some("array") => ShapeForm::List,
                _ => ShapeForm::Any,
            },
            Self::Unknown => ShapeForm::Any,
        }
    }

    /// The name of a built-in struct, such as `core.PodSpec`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Builtin(field, depth) if depth + 1 == field.forms.len() => field.base,
            Self::Builtin(..) | Self::Custom(_) | Self::Unknown => "",
        }
    }

    fn as_struct(self) -> Option<&'static Struct> {
        let (Self::Builtin(field, _), ShapeForm::Struct) = (self, self.form()) else { return None };
        *field.inner.get_or_init(|| TABLE.structs.get(field.base))
    }

    /// The shape under a key; none if a built-in struct has no such field.
    pub(crate) fn field(self, key: &str) -> Option<Self> {
        match (self, self.form()) {
            (Self::Builtin(field, depth), ShapeForm::Map) => Some(Self::Builtin(field, depth + 1)),
            (Self::Builtin(..), ShapeForm::Struct) => {
                self.fields().find(|(name, _)| *name == key).map(|(_, shape)| shape)
            }
            (Self::Custom(schema), ShapeForm::Map) => Some(Self::Custom(&schema["additionalProperties"])),
            (Self::Custom(schema), _) => Some(match &schema["properties"][key] {
                _ if key == "metadata" && schema["properties"][key]["properties"]["labels"].is_null() => {
                    Self::metadata()
                }
                Value::Null => Self::Unknown,
                property => Self::Custom(property),
            }),
            _ => Some(Self::Unknown),
        }
    }

    /// The shape under a key, or an unknown one.
    pub(crate) fn under(self, key: &str) -> Self {
        self.field(key).unwrap_or(Self::Unknown)
    }

    /// The fields of a built-in struct.
    pub(crate) fn fields(self) -> impl Iterator<Item = (&'static str, Self)> {
        let fields = self.as_struct().into_iter().flat_map(|found| &found.fields);
        fields.map(|(name, field)| (*name, Self::Builtin(field, 0)))
    }

    /// All the keys that a struct can have; none if it takes any.
    pub(crate) fn keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::Builtin(..) => self.as_struct().map(|_| self.fields().map(|(name, _)| name).collect()),
            Self::Custom(schema) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
                Some(schema["properties"].as_object()?.keys().map(String::as_str).chain(["metadata"]).collect())
            }
            Self::Custom(_) | Self::Unknown => None,
        }
    }

    /// The shape of a list's items.
    pub(crate) fn item(self) -> Self {
        match (self, self.form()) {
            (Self::Builtin(field, depth), ShapeForm::List) => Self::Builtin(field, depth + 1),
            (Self::Custom(schema), ShapeForm::List) => Self::Custom(&schema["items"]),
            _ => Self::Unknown,
        }
    }

    /// Whether the server tells the zero value (`false`, `0`, `""`, `{}`) from an absent field.
    pub(crate) fn is_optional(self) -> bool {
        !matches!(self, Self::Builtin(field, 0) if !field.optional)
    }

    /// Whether a server of this version knows the field.
    pub(crate) fn exists_in(self, version: KubeVersion) -> bool {
        let Self::Builtin(field, 0) = self else { return true };
        field.note("since=").and_then(|minor| minor.parse().ok()).is_none_or(|since: u32| since <= version.0)
    }

    /// The values that a built-in field takes, with commas between them, if they are listed.
    pub(crate) fn choices(self) -> Option<&'static str> {
        let Self::Builtin(field, _) = self else { return None };
        field.note("of=")
    }

    /// How a strategic merge patch treats this list.
    pub(crate) fn patch_list_type(self) -> ListType<'a> {
        match self {
            Self::Builtin(field, 0) if field.notes.contains(&"patch-set") => ListType::Set,
            Self::Builtin(field, 0) => field.note("patch=").map_or(ListType::Atomic, |key| ListType::Keyed(vec![key])),
            Self::Builtin(..) | Self::Custom(_) | Self::Unknown => ListType::Atomic,
        }
    }

    /// How server-side apply treats this list.
    pub(crate) fn apply_list_type(self) -> ListType<'a> {
        match self {
            Self::Builtin(field, 0) if field.notes.contains(&"set") => ListType::Set,
            Self::Builtin(field, 0) => field
                .note("keys=")
                .map_or_else(|| self.patch_list_type(), |keys| ListType::Keyed(keys.split(',').collect())),
            Self::Custom(schema) => match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => ListType::Set,
                Some("map") => ListType::Keyed(
                    items(schema, "/x-kubernetes-list-map-keys").iter().filter_map(Value::as_str).collect(),
                ),
                _ => ListType::Atomic,
            },
            Self::Builtin(..) | Self::Unknown => ListType::Atomic,
        }
    }

    /// The value that server-side apply takes for a list key that an item leaves out.
    pub(crate) fn key_default(self, key: &str) -> Value {
        match self.item() {
            Self::Custom(schema) => schema["properties"][key]["default"].clone(),
            Self::Builtin(..) if key == "protocol" => "TCP".into(),
            Self::Builtin(..) | Self::Unknown => Value::Null,
        }
    }

    /// Whether server-side apply replaces this map or struct as a whole.
    pub(crate) fn is_atomic(self) -> bool {
        match self {
            Self::Builtin(field, depth) => {
                (depth == 0 && field.notes.contains(&"atomic"))
                    || self.name() == "raw"
                    || self.as_struct().is_some_and(|s| s.atomic)
            }
            Self::Custom(schema) => schema["x-kubernetes-map-type"] == "atomic",
            Self::Unknown => false,
        }
    }

    /// Whether a strategic merge patch that changes this struct clears the fields that the manifest lacks.
    pub(crate) fn retains_keys(self) -> bool {
        matches!(self, Self::Builtin(field, depth) if depth + 1 == field.forms.len() && field.notes.contains(&"retain"))
    }
}
