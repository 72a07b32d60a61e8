//! What the core asks of an API server: reads and dry runs, never a write.

use serde_json::Value;

use crate::live::{Live, ReleaseId};
use crate::object::ObjectId;

/// One thing to look up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    /// An object of the stream; failing to read it is an error. Its id has a namespace unless its kind is known
    /// to have none. For a custom kind, its scope and its definition are looked up too.
    Object { api_version: String, id: ObjectId },
    /// An object that bears on a verdict. If the user may not read it, it is unknown.
    Context { api_version: String, id: ObjectId },
    /// Every object of a kind in a namespace, or of a cluster-scoped kind, if the user may list them.
    All { api_version: String, kind: String, namespace: Option<String> },
    /// The record that the next upgrade of a Helm release starts from. If the user may not read it, it is unknown.
    Release(ReleaseId),
}

/// How an object is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Replace,
    MergePatch,
    Apply { force: bool },
}

/// A write, to be sent as a dry run.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) api_version: String,
    pub(crate) id: ObjectId,
    pub(crate) verb: Verb,
    pub(crate) manager: String,
    /// Whether an unknown field is refused (`fieldValidation=Strict`) or only warned of.
    pub(crate) strict: bool,
    pub(crate) body: Value,
}

/// The server's answer. Its text can hold Secret values: show it only through `report::redact`.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) code: u16,
    /// The object, or a `Status`; a body that is not JSON is the `message` of one.
    pub(crate) body: Value,
}

/// The server could not be asked. The text names the cause and holds no object's content.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(pub(crate) String);

/// Keeps the network out of the core, which also builds for WASM.
pub(crate) trait Server {
    /// Adds what is wanted to `live`, and the server's version if `live` has none.
    fn look_up(&self, wants: &[Want], live: &mut Live) -> Result<(), ServerError>;

    /// Dry-runs the writes side by side, and gives the replies in order. Every refusal is a reply, and so is a 500
    /// that names a fault of the request or a failed webhook; overload and broken connections are retried.
    fn dry_run(&self, writes: &[Write]) -> Result<Vec<Reply>, ServerError>;
}
