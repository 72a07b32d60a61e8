//! Live state as a file: a versioned snapshot, or objects as kubectl prints them.

use serde_json::Value;

use super::{Live, Origin};
use crate::manifest::{ReadError, Stream};

/// A file of live state that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    /// The file is not YAML.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// What is wrong with its content.
    #[error("{0}")]
    Content(String),
}

impl Live {
    /// Reads a snapshot, or objects as `kubectl get -o yaml|json` writes them.
    pub fn read(file: &str) -> Result<Self, LiveError> {
        Self::from_objects(Stream::read(file)?.manifests().iter().map(|manifest| &manifest.value))
    }

    /// Takes snapshots, or plain objects.
    pub fn from_objects<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, LiveError> {
        let mut live: Self = Self { origin: Origin::List, ..Self::default() };
        objects.into_iter().for_each(|object| live.add(object));
        Ok(live)
    }

    /// The state of a cluster of which only the manifests last applied are known; add them with
    /// [`Live::add_previous`].
    pub fn from_previous_only() -> Self {
        Self { origin: Origin::Render, ..Self::default() }
    }
}

/// Whether an object is a snapshot.
pub(crate) fn is_snapshot(object: &Value) -> bool {
    object["kind"] == "Snapshot" && crate::object::text(object, "/apiVersion").starts_with("holdfast/")
}
