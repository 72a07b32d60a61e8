//! What one run is about, and how far it has got. `backup/` stores it.
//!
//! It holds what was intended, and the objects as they were. Whether a single step was done is read from the cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::handover::Handover;
use super::moving::DataMove;
use super::replacement::Replacement;
use super::saved::is_copy_of;
use super::{Facts, locks};
use crate::kinds::{claim, holds_data, workload};
use crate::model::helm::{ReleaseId, Revision, release_of};
use crate::model::object::{ObjectId, is_terminating, name, text, uid};
use crate::model::words::first_few;
use crate::policy::OldVolume;

#[derive(Clone)]
pub(crate) struct Journal {
    pub(crate) cluster: ClusterIdentity,
    pub(crate) progress: Progress,
    /// The revision that the saved objects belong to.
    pub(crate) rollback: Option<Revision>,
    /// The revision that Helm was last started to make.
    pub(crate) upgrade: Option<Revision>,
    /// It comes before all else.
    pub(crate) data_move: DataMove,
    /// In the order in which they are created.
    pub(crate) entries: Vec<JournalEntry>,
    /// What is left to do of handing pods over.
    pub(crate) handover: Handover,
    /// The Services, policies and budgets of the manifests that selected those pods, as they were.
    pub(crate) selecting: Vec<Value>,
    /// The workloads that a move stops, and that must be ready again before the run succeeds.
    pub(crate) stopped: Vec<Readiness>,
    /// The namespace that gets a copy of the backup while the run is unfinished.
    pub(crate) home: Option<String>,
    pub(crate) approval: Option<Approval>,
}

/// The part of a journal that is about replaced objects.
#[derive(Clone, Default)]
pub(crate) struct Replacements {
    pub(crate) entries: Vec<JournalEntry>,
    pub(crate) handover: Handover,
    pub(crate) selecting: Vec<Value>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClusterIdentity {
    /// That of the namespace kube-system, if the user may read it.
    pub(crate) uid: Option<String>,
    pub(crate) server: String,
    pub(crate) context: String,
}

/// The one record of where a run is going, and how far it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) heading: Heading,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heading {
    Forward,
    /// To the old objects. Data that has moved stays on its new volumes, and a copy that is not in use is given up.
    ObjectsBack,
    /// To the old objects, and then to the old volumes.
    AllBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// The application runs as it did, on its old volumes.
    Copying,
    /// Writers may be paused. The claims are as they were.
    Pausing,
    /// Every copy is verified, and claims may be missing.
    Switching,
    /// The claims have their volumes. Writers may be paused, or may have written.
    Resuming,
    /// Objects may be missing.
    Replacing,
    /// Pods may have no owner, and selectors may pick a temporary label.
    HandingOver,
    /// Every replacement stands. Claims may be left to grow, and old volumes to dispose of.
    Replaced,
    Ended,
}

/// One replaced object.
#[derive(Clone)]
pub(crate) struct JournalEntry {
    /// As the server had it before holdfast's first write.
    pub(crate) old: Value,
    pub(crate) replacement: Replacement,
    /// A claim's volume, as it was.
    pub(crate) volume: Option<Value>,
    pub(crate) old_volume: OldVolume,
    pub(crate) clear_finalizers: bool,
    /// Whether it goes before all others, and takes its pods along.
    pub(crate) goes_first: bool,
    pub(crate) growth: Vec<Growth>,
    /// A CRD's custom resources.
    pub(crate) contents: Vec<Value>,
    /// What a restore removed to make room for `old`, with its volume or contents.
    pub(crate) displaced: Vec<Value>,
    /// The count of replicas that carries over, since the manifest has none.
    pub(crate) replicas: Option<u64>,
    /// The volume that an earlier revision's claim had, and that the new claim is to bind.
    pub(crate) earlier_volume: Option<Value>,
    /// Whether this run has sent the delete.
    pub(crate) deleted: bool,
    /// The uid of what this run, or its Helm, created in the old object's place.
    pub(crate) successor: Option<String>,
    /// Whether holdfast stops its pods, and the new ones need nothing that has yet to be applied.
    pub(crate) awaits_pods: bool,
}

/// A claim that is to grow with its template.
#[derive(Clone)]
pub(crate) struct Growth {
    pub(crate) claim: String,
    pub(crate) size: Value,
}

/// How many ready pods a workload had.
#[derive(Clone)]
pub(crate) struct Readiness {
    pub(crate) api_version: String,
    pub(crate) id: ObjectId,
    pub(crate) pods: u64,
}

/// What `--approve` has allowed, so that the same command can go on after a kill.
#[derive(Clone)]
pub(crate) struct Approval {
    pub(crate) digest: String,
    /// The digest of the manifests alone.
    pub(crate) manifests: String,
    /// The objects that the plan replaces, each by its kind, namespace and name.
    pub(crate) objects: Vec<String>,
}

/// What has an entry's name now.
pub(crate) enum Current {
    Old(Value),
    /// The old object, which is being deleted.
    Terminating,
    Nothing,
    /// The copy of the old object that a restore made.
    Copy(Value),
    Other(Value),
}

impl ClusterIdentity {
    /// One cluster can have several addresses, and one address can serve several clusters in turn.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(this), Some(that)) => this == that,
            (None, _) | (_, None) => self.server == other.server,
        }
    }
}

impl Heading {
    pub(crate) fn at(self, stage: Stage) -> Progress {
        Progress { heading: self, stage }
    }
}

impl Readiness {
    pub(crate) fn of(workload: &Value) -> Self {
        let api_version = text(workload, "/apiVersion").to_owned();
        Self { api_version, id: ObjectId::of(workload), pods: workload::ready_pods(workload) }
    }
}

impl Current {
    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self, Self::Old(_) | Self::Copy(_))
    }
}

impl JournalEntry {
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
            awaits_pods: false,
        }
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::of(&self.old)
    }

    pub(crate) fn has_created(&self, object: &Value) -> bool {
        self.successor.as_deref() == Some(uid(object))
    }

    /// Whether its replacement has another name, and is refused while the old object stands.
    pub(crate) fn is_renamed(&self) -> bool {
        ObjectId::of(&self.replacement.body) != self.id()
    }

    pub(crate) fn current(&self, facts: &Facts) -> Result<Current> {
        let mut found = facts.by_name(&self.old)?;
        if found.is_none() && self.is_renamed() {
            found = facts.by_name(&self.replacement.body)?;
        }
        Ok(match found {
            None => Current::Nothing,
            Some(now) if uid(&now) == uid(&self.old) && is_terminating(&now) => Current::Terminating,
            Some(now) if uid(&now) == uid(&self.old) => Current::Old(now),
            Some(now) if is_copy_of(&now, &self.old) && !is_terminating(&now) => Current::Copy(now),
            Some(now) => Current::Other(now),
        })
    }

    /// Whether the new claim is to bind the old one's volume.
    pub(crate) fn reuses_volume(&self) -> bool {
        self.volume.as_ref().is_some_and(|volume| name(volume) == claim::volume_name(&self.replacement.body))
    }

    /// The volume that the old claim leaves behind, unless that is replaced too.
    pub(crate) fn lasting_volume(&self, all: &[Self]) -> Option<&Value> {
        self.volume.as_ref().filter(|volume| all.iter().all(|other| uid(&other.old) != uid(volume)))
    }

    /// The volume to which `old_volume` applies.
    pub(crate) fn disposable_volume(&self, all: &[Self]) -> Option<&Value> {
        if self.reuses_volume() { None } else { self.lasting_volume(all) }
    }
}

impl Journal {
    pub(super) fn new(cluster: ClusterIdentity, rollback: Option<Revision>) -> Self {
        Self {
            cluster,
            progress: Heading::Forward.at(Stage::Replacing),
            rollback,
            upgrade: None,
            data_move: DataMove::default(),
            entries: Vec::new(),
            handover: Handover::default(),
            selecting: Vec::new(),
            stopped: Vec::new(),
            home: None,
            approval: None,
        }
    }

    /// Moves on, and lets go of what only an earlier stage needed.
    pub(crate) fn enter(&mut self, progress: Progress) {
        if progress.stage != Stage::Switching {
            self.data_move.standstill = None;
        }
        if self.progress.stage == Stage::HandingOver && progress.stage != Stage::HandingOver {
            self.handover = Handover::default();
        }
        self.progress = progress;
    }

    pub(crate) fn take_in(&mut self, replacements: Replacements) {
        self.entries = replacements.entries;
        self.handover = replacements.handover;
        self.selecting.extend(replacements.selecting);
    }

    pub(crate) fn keep_volumes(&mut self) {
        for entry in &mut self.entries {
            entry.old_volume = OldVolume::Keep;
        }
        let DataMove { claims, roll, .. } = &mut self.data_move;
        for claim in claims.iter_mut().chain(&mut roll.done) {
            claim.old_volume = OldVolume::Keep;
        }
    }

    /// The names of the volumes that it has taken from their claims, or is about to give to one.
    pub(crate) fn volumes(&self) -> Vec<String> {
        let replaced = self.entries.iter().flat_map(|entry| entry.volume.iter().chain(&entry.earlier_volume));
        let moved = self.data_move.all_claims().flat_map(|claim| claim.new.iter().chain([&claim.old]));
        replaced.chain(moved).map(|volume| name(volume).to_owned()).collect()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.progress.stage == Stage::Ended
    }

    /// Whether the application is on the new volumes, or is about to be.
    pub(crate) fn has_moved_data(&self) -> bool {
        let Progress { heading, stage } = self.progress;
        !self.data_move.is_empty() && heading != Heading::AllBack && stage >= Stage::Resuming
    }

    /// The entry of the object that has this name.
    pub(crate) fn entry_named(&mut self, object: &Value) -> Option<&mut JournalEntry> {
        let (wanted, id) = (name(object), ObjectId::of(object));
        self.entries.iter_mut().find(|entry| entry.old["metadata"]["name"] == wanted && entry.id() == id)
    }

    /// The objects that it is about, as they were.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Value> + Clone {
        self.data_move.owners().chain(self.entries.iter().map(|entry| &entry.old))
    }

    /// The Leases that a run must hold to work on it.
    pub(crate) fn leases(&self) -> BTreeSet<ObjectId> {
        locks::for_objects(self.objects())
    }

    /// What it is about, for people.
    pub(crate) fn topic(&self) -> String {
        match self.upgrade.as_ref().or(self.rollback.as_ref()) {
            Some(Revision { release, namespace, .. }) => format!("release {release} in namespace {namespace}"),
            None => first_few(BTreeSet::from_iter(self.objects().map(|object| ObjectId::of(object).to_string()))),
        }
    }

    /// The Secrets that it holds.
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
        names_any(manifests, namespace, self.objects().chain(self.data_move.successors()))
    }

    /// Whether it is a run of this release, or has touched an object that one of these manifests names.
    pub(crate) fn bears_on<'a>(
        &self,
        manifests: impl Iterator<Item = &'a Value> + Clone,
        namespace: &str,
        release: Option<&ReleaseId>,
    ) -> bool {
        let touched = self.data_move.paused.iter().chain(&self.selecting);
        release.is_some_and(|release| self.is_of(release))
            || self.concerns(manifests.clone(), namespace)
            || names_any(manifests, namespace, touched)
    }

    fn is_of(&self, release: &ReleaseId) -> bool {
        let mut revisions = self.upgrade.iter().chain(&self.rollback);
        revisions.any(|revision| revision.release == release.name && revision.namespace == release.namespace)
            || self.objects().any(|object| release_of(object).as_ref() == Some(release))
    }

    /// The replacements that hold data.
    pub(crate) fn data_holders(&self) -> Vec<ObjectId> {
        let replaced = self.entries.iter().map(JournalEntry::id).filter(holds_data);
        let all = BTreeSet::from_iter(replaced.chain(self.data_move.successors().map(ObjectId::of)));
        all.into_iter().collect()
    }
}

/// Whether a manifest names one of the objects. `namespace` is that of the manifests that state none.
fn names_any<'a, 'b>(
    manifests: impl Iterator<Item = &'a Value>,
    namespace: &str,
    objects: impl Iterator<Item = &'b Value>,
) -> bool {
    let saved = Vec::from_iter(objects.map(ObjectId::of));
    manifests.map(ObjectId::of).any(|stated| saved.iter().any(|id| stated.stands_for(id, namespace)))
}
