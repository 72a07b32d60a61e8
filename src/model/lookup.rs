//! Questions about live state, and their answers. A missing answer never reads as absent or empty.

use std::rc::Rc;

use serde_json::Value;

use super::helm::ReleaseId;
use super::object::ObjectId;

/// What is known of one object. A missing answer never reads as absent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lookup {
    /// The object, as the server stores it.
    Present(Value),
    /// There is no such object.
    Absent,
    /// Why holdfast cannot tell.
    Unknown(String),
}

impl Lookup {
    /// The object, if it is known to exist.
    pub(crate) fn present(self) -> Option<Value> {
        match self {
            Self::Present(object) => Some(object),
            Self::Absent | Self::Unknown(_) => None,
        }
    }
}

/// What is known of all the objects of a kind.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum List {
    Known(Rc<[Value]>),
    /// Why not: the right that the user lacks, or what a file does not hold.
    Unknown(String),
}

/// One thing to look up, in a wave with others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Query {
    /// An object of the stream; failing to read it is an error. Its id has a namespace unless its kind is known
    /// to have none. For a custom kind, its scope and its definition are looked up too.
    Object { api_version: String, id: ObjectId },
    /// An object that bears on a verdict. If the user may not read it, it is unknown.
    Related { api_version: String, id: ObjectId },
    /// Every object of a kind in a namespace, or with none in the whole cluster, if the user may list them.
    All { api_version: String, kind: String, namespace: Option<String> },
    /// The record that the next upgrade of a Helm release starts from. If the user may not read it, it is unknown.
    Release(ReleaseId),
}

impl Query {
    /// None for an object without a name, which an unset reference gives.
    pub(crate) fn related(api_version: &str, id: ObjectId) -> Option<Self> {
        (!id.name.is_empty()).then(|| Self::Related { api_version: api_version.to_owned(), id })
    }

    pub(crate) fn all(api_version: &str, kind: &str, namespace: Option<&str>) -> Self {
        Self::All { api_version: api_version.into(), kind: kind.into(), namespace: namespace.map(Into::into) }
    }
}

/// Whom the server takes the client for.
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
}

/// The server could not be asked. The text names the cause and holds no object's content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(pub(crate) String);

/// Reads live state one question at a time, where each answer decides the next question.
pub(crate) trait Reader {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError>;

    /// The objects of a kind in a namespace, or with none in the whole cluster.
    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError>;

    /// Everything in a namespace but its events. An object may have only its type and its metadata.
    fn contents(&self, namespace: &str) -> Result<List, ServerError>;

    /// None where there is no server to tell.
    fn user(&self) -> Result<Option<User>, ServerError>;

    /// Whether the answers come from a plain file of objects, which someone may have exported with kinds left out.
    fn is_export(&self) -> bool {
        false
    }
}
