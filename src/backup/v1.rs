//! The stored form of a backup, `holdfast/v1`. Every later release must open it, so no key here is ever renamed or
//! removed, and a new one has a default. `format.rs` converts to and from the working types.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const API_VERSION: &str = "holdfast/v1";
pub(super) const KIND: &str = "Backup";
pub(super) const VERSION: u64 = 1;

/// The `spec` of a `Backup` object.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredBackup {
    pub(super) version: u64,
    pub(super) cluster: StoredCluster,
    pub(super) state: StoredState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rollback: Option<StoredRevision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) upgrade: Option<StoredRevision>,
    pub(super) entries: Vec<StoredEntry>,
    #[serde(default)]
    pub(super) handover: StoredHandover,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) migration: Option<StoredMigration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) selecting: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) stopped: Vec<StoredReadiness>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) home: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) approval: Option<StoredApproval>,
    #[serde(default)]
    pub(super) recorded: bool,
    #[serde(default)]
    pub(super) saves: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredCluster {
    pub(super) uid: Option<String>,
    pub(super) server: String,
    pub(super) context: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StoredState {
    Replacing,
    Replaced,
    Finished,
    Restoring,
    Restored,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRevision {
    pub(super) release: String,
    pub(super) namespace: String,
    pub(super) revision: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredEntry {
    pub(super) old: Value,
    pub(super) replacement: StoredReplacement,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) volume: Option<Value>,
    #[serde(default)]
    pub(super) old_volume: StoredFate,
    #[serde(default)]
    pub(super) clear_finalizers: bool,
    #[serde(default)]
    pub(super) goes_first: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) growth: Vec<StoredGrowth>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) contents: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) displaced: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) replicas: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) earlier_volume: Option<Value>,
    #[serde(default)]
    pub(super) deleted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) successor: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) awaits_pods: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredReplacement {
    pub(super) body: Value,
    pub(super) manager: String,
    pub(super) server_side: bool,
    pub(super) left_to_applier: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StoredFate {
    #[default]
    Keep,
    Release,
    Delete,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredGrowth {
    pub(super) claim: String,
    pub(super) size: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredHandover {
    pub(super) moves: Vec<StoredWorkload>,
    pub(super) bridges: Vec<StoredBridge>,
    pub(super) under_way: bool,
    pub(super) goes_back: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredWorkload {
    pub(super) from: Value,
    pub(super) next: StoredReplacement,
    pub(super) managers: Vec<Value>,
    pub(super) replica_sets: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) current_template: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredBridge {
    pub(super) object: Value,
    pub(super) during: Value,
    pub(super) after: Value,
    pub(super) selectors: Vec<Value>,
    /// Without any, it is for all of them.
    #[serde(default)]
    pub(super) workloads: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredMigration {
    pub(super) transfers: Vec<StoredTransfer>,
    pub(super) stage: StoredStage,
    pub(super) paused: Vec<Value>,
    pub(super) goes_back: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) standstill: Option<StoredStandstill>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) roll: Option<StoredRoll>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) changes: Vec<StoredChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) predecessors: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) retired: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRoll {
    pub(super) sets: Vec<StoredRolledSet>,
    pub(super) done: Vec<StoredTransfer>,
    pub(super) later: Vec<Vec<StoredTransfer>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredRolledSet {
    pub(super) set: Value,
    pub(super) is_touched: bool,
    pub(super) replacing: Option<StoredWorkload>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredChange {
    pub(super) workload: Value,
    pub(super) key: String,
    pub(super) before: Value,
    pub(super) after: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StoredStage {
    /// On the way back, the writers have yet to be paused.
    Copying,
    Pausing,
    Switching,
    Resuming,
    Ended,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredStandstill {
    pub(super) since: String,
    pub(super) ended: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredTransfer {
    pub(super) source: Value,
    pub(super) old: Value,
    pub(super) target: StoredReplacement,
    pub(super) staging: Value,
    pub(super) new: Option<Value>,
    pub(super) job: Value,
    pub(super) live: bool,
    pub(super) begun: bool,
    pub(super) set: Option<Value>,
    pub(super) templates: Option<(String, String)>,
    pub(super) old_volume: StoredFate,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) known: Option<StoredWriters>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) stated: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) job_as_user: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) new_set: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) leaves_placeholder: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredWriters {
    pub(super) workloads: Vec<String>,
    pub(super) replicas: u64,
    pub(super) claims: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredReadiness {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    pub(super) pods: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredApproval {
    pub(super) digest: String,
    pub(super) manifests: String,
    pub(super) objects: Vec<String>,
}
