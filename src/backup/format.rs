//! Converts between a backup's bytes, its stored form and the working types.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::Backup;
use super::v1::*;
use crate::kinds::workload::counts_ready_pods;
use crate::model::helm::Revision;
use crate::model::object::{ObjectId, group_and_version, uid};
use crate::plan::handover::{Bridge, HandedWorkload, Handover};
use crate::plan::journal::{
    Approval, ClusterIdentity, Growth, Heading, Journal, JournalEntry, Progress, Readiness, Stage,
};
use crate::plan::moving::{ClaimMove, DataMove, KnownWriters, Roll, RolledSet, SpecChange, Standstill};
use crate::plan::replacement::Replacement;
use crate::policy::OldVolume;

/// serde's messages are dropped, since they quote values.
pub(super) fn read(path: &Path, bytes: &[u8]) -> Result<Backup> {
    let mut object: Value = serde_json::from_slice(bytes)
        .map_err(|error| anyhow!("it is no backup, or is damaged at line {}", error.line()))?;
    ensure!(object["apiVersion"] == API_VERSION && object["kind"] == KIND, "it is no {API_VERSION} {KIND}");
    let version = object["spec"]["version"].as_u64().unwrap_or(VERSION);
    ensure!(version <= VERSION, "it has version {version}, and this holdfast reads up to {VERSION}; upgrade it");
    let stored: StoredBackup = serde_path_to_error::deserialize(object["spec"].take())
        .map_err(|error| anyhow!("it is damaged at spec.{}", error.path()))?;
    let saved = stored.entries.iter().flat_map(|entry| entry.volume.iter().chain([&entry.old]));
    ensure!(saved.map(uid).all(|uid| !uid.is_empty()), "it is damaged: a saved object has no uid");
    let StoredHandover { moves, bridges, .. } = &stored.handover;
    let has_workloads =
        |bridge: &StoredBridge| !moves.is_empty() && bridge.workloads.iter().all(|at| *at < moves.len());
    ensure!(bridges.iter().all(has_workloads), "it is damaged at spec.handover.bridges");
    Ok(Backup { path: path.to_owned(), has_copy: stored.recorded, saves: stored.saves, journal: journal_of(stored) })
}

pub(super) fn write(backup: &Backup) -> Vec<u8> {
    let annotations = json!({"config.kubernetes.io/local-config": "true"});
    let metadata = json!({"name": backup.name().to_lowercase(), "annotations": annotations});
    let object =
        json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": stored_of(backup.clone())});
    format!("{object:#}\n").into_bytes()
}

fn journal_of(stored: StoredBackup) -> Journal {
    let progress = progress_of(&stored);
    let mut data_move = DataMove::default();
    // A move that has gone back all the way leaves nothing to do.
    if let Some(migration) = stored.migration.filter(|moved| !(moved.goes_back && moved.stage == StoredStage::Ended)) {
        data_move = DataMove {
            claims: all(migration.transfers),
            paused: migration.paused,
            standstill: migration.standstill.map(Into::into),
            roll: migration.roll.map(Into::into).unwrap_or_default(),
            changes: all(migration.changes),
            predecessors: migration.predecessors,
            retired: migration.retired,
        };
    }
    let mut stopped: Vec<Readiness> = all(stored.stopped);
    if stopped.is_empty() {
        stopped.extend(data_move.paused.iter().filter(|paused| counts_ready_pods(paused)).map(Readiness::of));
    }
    let StoredHandover { moves, bridges, goes_back, .. } = stored.handover;
    let mut handover = Handover { workloads: all(moves), bridges: all(bridges), goes_back };
    for bridge in handover.bridges.iter_mut().filter(|bridge| bridge.workloads.is_empty()) {
        bridge.workloads.extend(0..handover.workloads.len());
    }
    Journal {
        cluster: stored.cluster.into(),
        progress,
        rollback: stored.rollback.map(Into::into),
        upgrade: stored.upgrade.map(Into::into),
        data_move,
        entries: all(stored.entries),
        handover,
        selecting: stored.selecting,
        stopped,
        home: stored.home,
        approval: stored.approval.map(Into::into),
    }
}

/// The stored form keeps the progress in five keys.
fn progress_of(stored: &StoredBackup) -> Progress {
    let migration = stored.migration.as_ref().filter(|migration| !migration.transfers.is_empty());
    let data_goes_back = migration.is_some_and(|migration| migration.goes_back);
    let heading = match stored.state {
        _ if data_goes_back => Heading::AllBack,
        StoredState::Restoring | StoredState::Restored => Heading::ObjectsBack,
        StoredState::Replacing | StoredState::Replaced | StoredState::Finished => Heading::Forward,
    };
    let stage = match (stored.state, migration.map(|migration| migration.stage)) {
        (StoredState::Finished | StoredState::Restored, _) => Stage::Ended,
        (StoredState::Replaced, _) => Stage::Replaced,
        _ if stored.handover.under_way => Stage::HandingOver,
        (_, Some(StoredStage::Copying)) if !data_goes_back => Stage::Copying,
        (_, Some(StoredStage::Pausing)) => Stage::Pausing,
        (_, Some(StoredStage::Switching)) => Stage::Switching,
        (_, Some(StoredStage::Resuming)) => Stage::Resuming,
        (_, Some(StoredStage::Copying | StoredStage::Ended) | None) => Stage::Replacing,
    };
    heading.at(stage)
}

fn stored_of(Backup { journal, has_copy, saves, .. }: Backup) -> StoredBackup {
    let Progress { heading, stage } = journal.progress;
    let state = match (heading, stage) {
        (Heading::Forward, Stage::Ended) => StoredState::Finished,
        (Heading::Forward, Stage::Replaced) => StoredState::Replaced,
        (Heading::Forward, _) => StoredState::Replacing,
        (Heading::ObjectsBack | Heading::AllBack, Stage::Ended) => StoredState::Restored,
        (Heading::ObjectsBack | Heading::AllBack, _) => StoredState::Restoring,
    };
    let Handover { workloads, bridges, goes_back } = journal.handover;
    let under_way = stage == Stage::HandingOver;
    StoredBackup {
        version: VERSION,
        cluster: journal.cluster.into(),
        state,
        rollback: journal.rollback.map(Into::into),
        upgrade: journal.upgrade.map(Into::into),
        entries: all(journal.entries),
        handover: StoredHandover { moves: all(workloads), bridges: all(bridges), under_way, goes_back },
        migration: migration_of(journal.data_move, journal.progress),
        selecting: journal.selecting,
        stopped: all(journal.stopped),
        home: journal.home,
        approval: journal.approval.map(Into::into),
        recorded: has_copy,
        saves,
    }
}

fn migration_of(data_move: DataMove, progress: Progress) -> Option<StoredMigration> {
    if data_move.is_empty() {
        return None;
    }
    let goes_back = progress.heading == Heading::AllBack;
    let stage = match progress.stage {
        Stage::Copying => StoredStage::Copying,
        Stage::Pausing => StoredStage::Pausing,
        Stage::Switching => StoredStage::Switching,
        Stage::Resuming => StoredStage::Resuming,
        Stage::Replacing | Stage::HandingOver | Stage::Replaced | Stage::Ended if goes_back => StoredStage::Copying,
        Stage::Replacing | Stage::HandingOver | Stage::Replaced | Stage::Ended => StoredStage::Ended,
    };
    let DataMove { claims, paused, standstill, roll, changes, predecessors, retired } = data_move;
    Some(StoredMigration {
        transfers: all(claims),
        stage,
        paused,
        goes_back,
        standstill: standstill.map(Into::into),
        roll: if roll.is_under_way() { Some(roll.into()) } else { None },
        changes: all(changes),
        predecessors,
        retired,
    })
}

fn all<From: Into<To>, To>(list: Vec<From>) -> Vec<To> {
    list.into_iter().map(Into::into).collect()
}

fn all_of_each<From: Into<To>, To>(lists: Vec<Vec<From>>) -> Vec<Vec<To>> {
    lists.into_iter().map(all).collect()
}

/// Converts both ways between a stored type and a working type whose fields have the same names. The fields after the
/// semicolon are converted by the function beside them.
macro_rules! same_fields {
    ($stored:ident, $working:ident: $($plain:ident),*; $($nested:ident by $convert:expr),*) => {
        impl From<$stored> for $working {
            fn from(value: $stored) -> Self {
                Self { $($plain: value.$plain,)* $($nested: $convert(value.$nested),)* }
            }
        }

        impl From<$working> for $stored {
            fn from(value: $working) -> Self {
                Self { $($plain: value.$plain,)* $($nested: $convert(value.$nested),)* }
            }
        }
    };
}

fn if_any<From: Into<To>, To>(value: Option<From>) -> Option<To> {
    value.map(Into::into)
}

same_fields!(StoredCluster, ClusterIdentity: uid, server, context;);
same_fields!(StoredRevision, Revision: release, namespace, revision;);
same_fields!(StoredReplacement, Replacement: body, manager, server_side, left_to_applier;);
same_fields!(StoredGrowth, Growth: claim, size;);
same_fields!(StoredBridge, Bridge: object, during, after, selectors, workloads;);
same_fields!(StoredStandstill, Standstill: since, ended;);
same_fields!(StoredWriters, KnownWriters: workloads, replicas, claims;);
same_fields!(StoredChange, SpecChange: workload, key, before, after;);
same_fields!(StoredRolledSet, RolledSet: set, is_touched; replacing by if_any);
same_fields!(StoredRoll, Roll: ; sets by all, done by all, later by all_of_each);
same_fields!(StoredApproval, Approval: digest, manifests, objects;);
same_fields!(StoredWorkload, HandedWorkload: from, managers, replica_sets, current_template; next by Into::into);
same_fields!(StoredEntry, JournalEntry:
    old, volume, clear_finalizers, goes_first, contents, displaced, replicas, earlier_volume, deleted, successor,
    awaits_pods;
    replacement by Into::into, old_volume by Into::into, growth by all
);
same_fields!(StoredTransfer, ClaimMove:
    source, old, staging, new, job, live, begun, set, templates, stated, job_as_user, new_set, leaves_placeholder;
    target by Into::into, old_volume by Into::into, known by if_any
);

impl From<StoredFate> for OldVolume {
    fn from(fate: StoredFate) -> Self {
        match fate {
            StoredFate::Keep => Self::Keep,
            StoredFate::Release => Self::Release,
            StoredFate::Delete => Self::Delete,
        }
    }
}

impl From<OldVolume> for StoredFate {
    fn from(fate: OldVolume) -> Self {
        match fate {
            OldVolume::Keep => Self::Keep,
            OldVolume::Release => Self::Release,
            OldVolume::Delete => Self::Delete,
        }
    }
}

impl From<StoredReadiness> for Readiness {
    fn from(StoredReadiness { api_version, kind, namespace, name, pods }: StoredReadiness) -> Self {
        let id = ObjectId::new(group_and_version(&api_version).0, &kind, namespace.as_deref(), &name);
        Self { api_version, id, pods }
    }
}

impl From<Readiness> for StoredReadiness {
    fn from(Readiness { api_version, id, pods }: Readiness) -> Self {
        Self { api_version, kind: id.kind, namespace: id.namespace, name: id.name, pods }
    }
}
