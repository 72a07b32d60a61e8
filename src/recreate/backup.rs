//! The backup's format. Every later release must open version 1, so fields are only ever added, with defaults.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use super::handover::Handover;
use super::lease;
use super::migration::Migration;
use super::replacement::Replacement;
use super::saved::is_copy_of;
use super::verify::Growth;
use crate::kinds::holds_data;
pub(crate) use crate::model::helm::Revision;
use crate::model::helm::{ReleaseId, release_of};
use crate::model::object::{ObjectId, is_terminating, uid};
use crate::model::words::first_few;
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
    /// What is left to do of handing pods over.
    #[serde(default)]
    pub(crate) handover: Handover,
    /// The claims whose data moves. That comes before all else.
    #[serde(default, skip_serializing_if = "Migration::is_empty")]
    pub(crate) migration: Migration,
    /// The Services, policies and budgets of the manifests that selected those pods, as they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) selecting: Vec<Value>,
    /// The namespace that gets a copy while the run is unfinished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) home: Option<String>,
    /// Whether that copy was written. If it is then missing, another machine has ended the run.
    #[serde(default)]
    pub(super) recorded: bool,
    /// How often it was saved, which tells the later of two copies.
    #[serde(default)]
    pub(super) saves: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    /// That of the namespace kube-system, if the user may read it.
    pub(super) uid: Option<String>,
    pub(super) server: String,
    pub(super) context: String,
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
    /// The count of replicas that carries over, since the manifest has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) replicas: Option<u64>,
    /// The volume that an earlier revision's claim had, and that the new claim is to bind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) earlier_volume: Option<Value>,
    /// Whether this run has sent the delete.
    #[serde(default)]
    pub(super) deleted: bool,
    /// The uid of what this run, or its Helm, created in the old object's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) successor: Option<String>,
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
    pub(super) fn new(old: Value, replacement: Replacement) -> Self {
        Self {
            old,
            replacement,
            volume: None,
            old_volume: OldVolume::Keep,
            clear_finalizers: false,
            goes_first: false,
            growth: Vec::new(),
            contents: Vec::new(),
            displaced: Vec::new(),
            replicas: None,
            earlier_volume: None,
            deleted: false,
            successor: None,
        }
    }

    pub(super) fn has_created(&self, object: &Value) -> bool {
        self.successor.as_deref() == Some(uid(object))
    }

    pub(super) fn id(&self) -> ObjectId {
        ObjectId::of(&self.old)
    }

    /// Whether its replacement has another name, and is refused while the old object stands.
    pub(super) fn is_renamed(&self) -> bool {
        ObjectId::of(&self.replacement.body) != self.id()
    }

    pub(super) fn current(&self, api: &Api) -> Result<Current> {
        let mut found = api.get_by_name(&self.old)?;
        if found.is_none() && self.is_renamed() {
            found = api.get_by_name(&self.replacement.body)?;
        }
        Ok(match found {
            None => Current::Nothing,
            Some(now) if uid(&now) == uid(&self.old) && is_terminating(&now) => Current::Terminating,
            Some(now) if uid(&now) == uid(&self.old) => Current::Old(now),
            Some(now) if is_copy_of(&now, &self.old) && !is_terminating(&now) => Current::Copy(now),
            Some(now) => Current::Other(now),
        })
    }
}

impl Backup {
    pub(super) fn new(cluster: Identity, rollback: Option<Revision>) -> Self {
        Self {
            version: VERSION,
            cluster,
            state: State::Replacing,
            rollback,
            upgrade: None,
            entries: Vec::new(),
            handover: Handover::default(),
            migration: Migration::default(),
            selecting: Vec::new(),
            home: None,
            recorded: false,
            saves: 0,
        }
    }

    pub(super) fn note_deleted(&mut self, object: &Value) {
        self.entries.iter_mut().filter(|entry| uid(&entry.old) == uid(object)).for_each(|entry| entry.deleted = true);
    }

    pub(super) fn note_successor(&mut self, created: &Value) {
        for entry in
            self.entries.iter_mut().filter(|entry| ObjectId::of(&entry.replacement.body) == ObjectId::of(created))
        {
            entry.successor = Some(uid(created).to_owned());
        }
    }

    /// The objects that it is about, as they were.
    fn objects(&self) -> impl Iterator<Item = &Value> + Clone {
        self.migration.owners().chain(self.entries.iter().map(|entry| &entry.old))
    }

    /// The Leases that a run must hold to work on it.
    pub(crate) fn leases(&self) -> BTreeSet<ObjectId> {
        lease::of_objects(self.objects())
    }

    /// What it is about, for people.
    pub(crate) fn topic(&self) -> String {
        match self.upgrade.as_ref().or(self.rollback.as_ref()) {
            Some(Revision { release, namespace, .. }) => format!("release {release} in namespace {namespace}"),
            None => first_few(BTreeSet::from_iter(self.objects().map(|own| ObjectId::of(own).to_string()))),
        }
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
    pub(crate) fn concerns<'a>(&self, manifests: impl Iterator<Item = &'a Value>, namespace: &str) -> bool {
        names_any(manifests, namespace, self.objects().chain(self.migration.successors()))
    }

    /// Whether it is a run of this release, or has touched an object that one of these manifests names.
    pub(crate) fn bears_on<'a>(
        &self,
        manifests: impl Iterator<Item = &'a Value> + Clone,
        namespace: &str,
        release: Option<&ReleaseId>,
    ) -> bool {
        let beside = self.migration.paused().iter().chain(&self.selecting);
        release.is_some_and(|release| self.is_of(release))
            || self.concerns(manifests.clone(), namespace)
            || names_any(manifests, namespace, beside)
    }

    fn is_of(&self, release: &ReleaseId) -> bool {
        let mut revisions = self.upgrade.iter().chain(&self.rollback);
        revisions.any(|revision| revision.release == release.name && revision.namespace == release.namespace)
            || self.objects().any(|object| release_of(object).as_ref() == Some(release))
    }

    /// The namespace of its copy in the cluster, if it has one.
    pub(crate) fn copy_namespace(&self) -> Option<&str> {
        if self.recorded { self.home.as_deref() } else { None }
    }

    /// The replacements that hold data.
    pub(crate) fn data_holders(&self) -> Vec<ObjectId> {
        let holding = self.entries.iter().map(Entry::id).filter(holds_data);
        let all = BTreeSet::from_iter(holding.chain(self.migration.successors().map(ObjectId::of)));
        all.into_iter().collect()
    }
}

/// Whether a manifest names one of the objects. `namespace` is that of the manifests that state none.
fn names_any<'a, 'b>(
    mut manifests: impl Iterator<Item = &'a Value>,
    namespace: &str,
    objects: impl Iterator<Item = &'b Value>,
) -> bool {
    let saved = Vec::from_iter(objects.map(ObjectId::of));
    manifests.any(|manifest| {
        let stated = ObjectId::of(manifest);
        let home = stated.namespace.as_deref().unwrap_or(namespace);
        saved.iter().any(|id| {
            id.is(&stated.group, &stated.kind)
                && id.name == stated.name
                && id.namespace.as_deref().is_none_or(|saved_in| saved_in == home)
        })
    })
}
