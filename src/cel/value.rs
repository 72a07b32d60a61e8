//! The values of CEL. Cloning one is cheap, and objects stay in the JSON they came from.

use std::net::IpAddr;
use std::rc::Rc;

use serde_json::Value;

use super::compare::equal;
use super::library::Url;
use super::{Budget, Fault, Typed};

pub(super) type Evaluated<'a> = Result<Val<'a>, Fault>;

#[derive(Clone)]
pub(super) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Rc<str>),
    Bytes(Rc<[u8]>),
    /// With the schema of the set or map list that it extends, which decides how it compares.
    List(Rc<Vec<Val<'a>>>, Option<&'a Value>),
    Map(Rc<Vec<(Val<'a>, Val<'a>)>>),
    /// A JSON array, read on demand.
    Array(Typed<'a>),
    /// A JSON object, read on demand.
    Object(Typed<'a>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'static str),
    Timestamp(jiff::Timestamp),
    /// In nanoseconds.
    Duration(i64),
    /// With whether the server would call it an integer, which depends on its spelling.
    Quantity(Rc<crate::model::quantity::Quantity>, bool),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(IpAddr, u8),
    Semver(Rc<semver::Version>),
    Format(&'static str),
}

impl<'a> Val<'a> {
    pub(super) fn text(text: &str) -> Self {
        Self::Str(text.into())
    }

    pub(super) fn list(items: Vec<Self>) -> Self {
        Self::List(Rc::new(items), None)
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::List(..) | Self::Array(_))
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Object(_))
    }

    pub(super) fn truth(&self) -> Result<bool, Fault> {
        if let Self::Bool(truth) = self { Ok(*truth) } else { Err(Fault::NO_OVERLOAD) }
    }

    /// What an optional holds.
    pub(super) fn content(&self) -> Result<Option<Self>, Fault> {
        if let Self::Optional(content) = self { Ok(content.as_deref().cloned()) } else { Err(Fault::NO_OVERLOAD) }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Str(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(..) | Self::Array(_) => "list",
            Self::Map(_) | Self::Object(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Quantity(..) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(..) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
        }
    }

    pub(super) fn size(&self) -> Option<usize> {
        match self {
            Self::Str(text) => Some(text.chars().count()),
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(items, _) => Some(items.len()),
            Self::Map(entries) => Some(entries.len()),
            Self::Array(array) => array.json.as_array().map(Vec::len),
            Self::Object(object) => object.json.as_object().map(serde_json::Map::len),
            _ => None,
        }
    }

    /// The length of the text in a value, which is what scanning it costs.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Str(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Url(url) => url.bytes(),
            Self::Semver(version) => version.pre.len(),
            _ => 0,
        }
    }

    /// The schema of a list in which order does not count.
    pub(super) fn unordered(&self) -> Option<&'a Value> {
        match self {
            Self::List(_, schema) => *schema,
            Self::Array(array) => array.is_unordered().then_some(array.schema),
            _ => None,
        }
    }

    pub(super) fn item(&self, index: usize, budget: &Budget) -> Result<Option<Self>, Fault> {
        match self {
            Self::List(items, _) => Ok(items.get(index).cloned()),
            Self::Array(array) => array.item(index).map(|item| item.read(budget)).transpose(),
            _ => Err(Fault::NO_OVERLOAD),
        }
    }

    pub(super) fn items(&self, budget: &Budget) -> Result<Rc<Vec<Self>>, Fault> {
        match self {
            Self::List(items, _) => budget.spend(items.len()).map(|()| Rc::clone(items)),
            Self::Array(array) => {
                budget.spend(self.size().unwrap_or(0))?;
                array.items().map(|item| item.read(budget)).collect::<Result<_, _>>().map(Rc::new)
            }
            _ => Err(Fault::NO_OVERLOAD),
        }
    }

    pub(super) fn keys(&self, budget: &Budget) -> Result<Vec<Self>, Fault> {
        budget.spend(self.size().unwrap_or(0))?;
        match self {
            Self::Map(entries) => Ok(entries.iter().map(|(key, _)| key.clone()).collect()),
            Self::Object(object) => {
                object.fields().map(|(key, _)| budget.spend_bytes(key.len()).map(|()| Self::text(key))).collect()
            }
            _ => Err(Fault::NO_OVERLOAD),
        }
    }

    /// The value of a map under `key`.
    pub(super) fn find(&self, key: &Val, budget: &Budget) -> Result<Option<Self>, Fault> {
        budget.spend_bytes(key.bytes())?;
        match (self, key) {
            (Self::Object(object), Val::Str(key)) => object.find(key).map(|found| found.read(budget)).transpose(),
            (Self::Object(_), _) => Ok(None),
            (Self::Map(entries), _) => {
                for (own, value) in entries.iter() {
                    if equal(own, key, budget)? {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
            _ => Err(Fault::NO_OVERLOAD),
        }
    }
}
