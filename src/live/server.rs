//! What the core asks of an API server: reads and dry runs, never a write.

use serde_json::Value;

use super::Live;
use super::status::Status;
use crate::model::lookup::{List, Query, Reader, ServerError};
use crate::model::object::ObjectId;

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

/// The server's answer to a write: the object, or why not.
pub(crate) type Reply = Result<Value, Status>;

/// Keeps the network out of the core, which also builds for WASM.
pub(crate) trait Server: Reader {
    /// Adds what is wanted to `live`, and the server's version if `live` has none.
    fn look_up(&self, queries: &[Query], live: &mut Live) -> Result<(), ServerError>;

    /// Lists the kinds side by side, in a namespace or with none in the whole cluster. Each is an API version and a
    /// name. The objects have only their type and metadata.
    fn list_metadata(&self, kinds: &[(&str, &str)], namespace: Option<&str>) -> Result<Vec<List>, ServerError>;

    /// Whether the server has a kind in this very version.
    fn serves(&self, api_version: &str, kind: &str) -> Result<bool, ServerError>;

    /// Dry-runs the writes side by side, and gives the replies in order. Every refusal is a reply, and so is a 500
    /// that names a fault of the request or a failed webhook; overload and broken connections are retried.
    fn dry_run(&self, writes: &[Write]) -> Result<Vec<Reply>, ServerError>;
}
