//! The backup's format. Every later release must open version 1, so fields are only ever added, with defaults.

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use super::replacement::Replacement;
use super::saved::is_copy_of;
use super::verify::Growth;
use crate::model::object::{ObjectId, is_terminating, uid};
use crate::policy::OldVolume;

const API_VERSION: &str = "holdfast/v1";
const KIND: &str = "Backup";
const VERSION: u64 = 1;

/// The `spec` of a `Backup` object.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Backup {
    version: u64,
    pub(super) cluster: Identity,
    pub(crate) state: State,
    /// The one that the saved objects belong to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rollback: Option<Revision>,
    /// The one that Helm was last started to make.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) upgrade: Option<Revision>,
    /// In the order in which they are created.
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    /// That of the namespace kube-system, if the user may read it.
    pub(super) uid: Option<String>,
    pub(super) server: String,
    pub(super) context: String,
}

/// A revision of a Helm release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) release: String,
    pub(crate) namespace: String,
    pub(crate) revision: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// Objects may be missing.
    Replacing,
    /// Every replacement stands. Claims may be left to grow, and old volumes to dispose of.
    Replaced,
    Finished,
    /// Objects may be missing.
    Restoring,
    Restored,
}

/// One replaced object.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    /// As the server had it before holdfast's first write.
    pub(super) old: Value,
    pub(super) replacement: Replacement,
    /// A claim's volume, as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) volume: Option<Value>,
    #[serde(default)]
    pub(super) old_volume: OldVolume,
    #[serde(default)]
    pub(super) clear_finalizers: bool,
    /// Whether it goes before all others, and takes its pods along.
    #[serde(default)]
    pub(super) goes_first: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) growth: Vec<Growth>,
    /// A CRD's custom resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) contents: Vec<Value>,
    /// What a restore removed to make room for `old`, with its volume or contents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) displaced: Vec<Value>,
}

/// What has an entry's name now.
pub(super) enum Current {
    Old(Value),
    /// The old object, which is being deleted.
    Terminating,
    Nothing,
    /// The copy of the old object that a restore made.
    Copy(Value),
    Other(Value),
}

impl Identity {
    /// One cluster can have several addresses, and one address can serve several clusters in turn.
    pub(super) fn is(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(own), Some(other)) => own == other,
            (None, _) | (_, None) => self.server == other.server,
        }
    }
}

impl Entry {
    pub(super) fn id(&self) -> ObjectId {
        ObjectId::of(&self.old)
    }

    pub(super) fn current(&self, api: &Api) -> Result<Current> {
        Ok(match api.get_by_name(&self.old)? {
            None => Current::Nothing,
            Some(now) if uid(&now) == uid(&self.old) && is_terminating(&now) => Current::Terminating,
            Some(now) if uid(&now) == uid(&self.old) => Current::Old(now),
            Some(now) if is_copy_of(&now, &self.old) && !is_terminating(&now) => Current::Copy(now),
            Some(now) => Current::Other(now),
        })
    }
}

impl Backup {
    pub(super) fn new(cluster: Identity, rollback: Option<Revision>, entries: Vec<Entry>) -> Self {
        Self { version: VERSION, cluster, state: State::Replacing, rollback, upgrade: None, entries }
    }

    /// serde's messages are dropped, since they quote values.
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let mut object: Value = serde_json::from_slice(bytes)
            .map_err(|error| anyhow!("it is no backup, or is damaged at line {}", error.line()))?;
        ensure!(object["apiVersion"] == API_VERSION && object["kind"] == KIND, "it is no {API_VERSION} {KIND}");
        let version = object["spec"]["version"].as_u64().unwrap_or(VERSION);
        ensure!(version <= VERSION, "it has version {version}, and this holdfast reads up to {VERSION}; upgrade it");
        let backup: Self = serde_path_to_error::deserialize(object["spec"].take())
            .map_err(|error| anyhow!("it is damaged at spec.{}", error.path()))?;
        let saved = backup.entries.iter().flat_map(|entry| entry.volume.iter().chain([&entry.old]));
        ensure!(saved.map(uid).all(|uid| !uid.is_empty()), "it is damaged: a saved object has no uid");
        Ok(backup)
    }

    pub(super) fn to_bytes(&self, name: &str) -> Result<Vec<u8>> {
        let metadata = json!({"name": name, "annotations": {"config.kubernetes.io/local-config": "true"}});
        let object = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": self});
        Ok(format!("{object:#}\n").into_bytes())
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.state, State::Finished | State::Restored)
    }

    /// The Secrets that it holds, for a redactor.
    pub(crate) fn secrets(&self) -> Vec<Value> {
        let objects = self.entries.iter().flat_map(|entry| [&entry.old, &entry.replacement.body]);
        objects.filter(|object| ObjectId::of(object).is_secret()).cloned().collect()
    }

    /// Whether a restore has already been cleared to remove this object.
    pub(crate) fn displaces(&self, object: &Value) -> bool {
        self.entries.iter().flat_map(|entry| &entry.displaced).any(|saved| uid(saved) == uid(object))
    }

    /// Whether it holds an object that one of these manifests names.
    pub(crate) fn concerns<'a>(&self, mut manifests: impl Iterator<Item = &'a Value>, namespace: &str) -> bool {
        let saved: Vec<_> = self.entries.iter().map(Entry::id).collect();
        manifests.any(|manifest| {
            let stated = ObjectId::of(manifest);
            let home = stated.namespace.as_deref().unwrap_or(namespace);
            saved.iter().any(|id| {
                id.is(&stated.group, &stated.kind)
                    && id.name == stated.name
                    && id.namespace.as_deref().is_none_or(|own| own == home)
            })
        })
    }
}
