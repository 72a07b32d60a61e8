//! Live state as a file: a versioned snapshot, or objects as kubectl prints them.

use serde_json::Value;

use super::withheld::SnapshotKey;
use super::{Live, Origin};
use crate::manifest::{ReadError, Stream};
use crate::model::object::{ObjectId, text};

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
        Self::read_with(file, None)
    }

    /// [`Live::read`], with the key of a snapshot's digests.
    pub(crate) fn read_with(file: &str, key: Option<SnapshotKey>) -> Result<Self, LiveError> {
        let stream = Stream::read(file)?;
        if stream.is_blank() {
            let why = "the file of live state is empty; did its export fail? For a cluster that has none of the \
                       objects, give a snapshot or a List without items";
            return Err(LiveError::Content(why.to_owned()));
        }
        Self::from_objects_with(stream.manifests().iter().map(|manifest| &manifest.value), key)
    }

    /// Takes snapshots, or plain objects.
    pub fn from_objects<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, LiveError> {
        Self::from_objects_with(objects, None)
    }

    /// [`Live::from_objects`], with the key of a snapshot's digests.
    pub(crate) fn from_objects_with<'a>(
        objects: impl IntoIterator<Item = &'a Value>,
        key: Option<SnapshotKey>,
    ) -> Result<Self, LiveError> {
        let mut live = Self { origin: Origin::List, key, ..Self::default() };
        for object in objects {
            let id = ObjectId::of(object);
            if is_snapshot(object) {
                live.add_snapshot(object).map_err(LiveError::Content)?;
            } else if text(object, "/apiVersion").starts_with("holdfast/") {
                return Err(LiveError::Content(format!("expected the kind Snapshot, found {:?}", id.kind)));
            } else if id.kind.is_empty() || id.name.is_empty() || text(object, "/apiVersion").is_empty() {
                return Err(LiveError::Content("an object lacks its apiVersion, kind or metadata.name".to_owned()));
            } else {
                live.add(object);
            }
        }
        if let (Origin::List, [only]) = (live.origin, Vec::from_iter(live.namespaces()).as_slice()) {
            live.namespace = Some((*only).clone());
        }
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
    object["kind"] == "Snapshot" && text(object, "/apiVersion").starts_with("holdfast/")
}
