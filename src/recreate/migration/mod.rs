//! Moves claims to new volumes, with their data.
//!
//! A Job fills a staging claim while the application runs. Its writers are paused for the rest of the copy and for the
//! switch, which gives the staging claim's volume to a claim of the final name. They then go on as they were, and only
//! after that is anything else replaced or upgraded.

mod back;
mod copy;
mod job;
mod known;
mod pause;
mod plan;
mod progress;
mod run;
mod safeguards;
mod sharing;
mod standstill;
mod switch;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::replacement::Replacement;
use crate::kinds::volume::provisioner;
use crate::model::object::{ObjectId, finalizers, name};
use crate::model::words::shell_word;
use crate::policy::OldVolume;
use known::Known;
use standstill::Standstill;

pub(super) use back::Return;
pub(super) use plan::{Proposal, candidates};
pub(super) use run::{discard, finish};
pub(crate) use run::{recover, run};

/// Kubernetes removes this finalizer itself once no pod uses the claim.
const IN_USE: &str = "kubernetes.io/pvc-protection";

/// The moves of one run. They share one downtime.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Migration {
    transfers: Vec<Transfer>,
    stage: Stage,
    /// What is paused, as it was before.
    paused: Vec<Value>,
    /// Whether it leads to the old volumes. Nothing is copied then.
    goes_back: bool,
    /// Set until it is proved that nothing has written to the sources since their last copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standstill: Option<Standstill>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// The application runs as it did.
    #[default]
    Copying,
    /// Writers may be paused. The claims are as they were.
    Pausing,
    /// Every copy is verified, and claims may be missing.
    Switching,
    /// The claims have their volumes. Writers may be paused, or may have written.
    Resuming,
    Ended,
}

/// One claim's move.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transfer {
    source: Value,
    /// The source's volume, as it was.
    old: Value,
    target: Replacement,
    /// The claim that is filled. The Jobs have its name.
    staging: Value,
    /// Its volume as it was, once the copy is verified.
    new: Option<Value>,
    job: Value,
    /// Whether the first copy can be made while the application runs.
    live: bool,
    /// Whether the staging claim was found empty, so that all it holds is ours.
    begun: bool,
    /// The StatefulSet whose template made the source, with its metadata alone.
    set: Option<Value>,
    /// The old and the new name of that template.
    templates: Option<(String, String)>,
    old_volume: OldVolume,
    /// None in a backup of a version that did not note it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    known: Option<Known>,
    /// The keys of the source's labels and annotations that its last manifest stated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stated: Vec<String>,
    /// Only the run that is told to clears them.
    #[serde(skip)]
    clears_finalizers: bool,
}

impl Migration {
    pub(crate) fn is_empty(&self) -> bool {
        self.transfers.is_empty()
    }

    /// Whether the application is on the new volumes, or is about to be.
    pub(crate) fn has_moved(&self) -> bool {
        !self.is_empty() && !self.goes_back && self.stage >= Stage::Resuming
    }

    /// Whether an interrupted run may have left Jobs running, writers paused or claims missing.
    pub(crate) fn is_under_way(&self) -> bool {
        !self.is_empty() && self.stage != Stage::Ended
    }

    /// The objects that it is about, for Leases and for finding the run again.
    pub(super) fn owners(&self) -> impl Iterator<Item = &Value> + Clone {
        self.transfers.iter().map(Transfer::owner)
    }

    /// What it leaves in their place.
    pub(super) fn successors(&self) -> impl Iterator<Item = &Value> {
        self.transfers.iter().map(Transfer::successor)
    }

    /// The workloads and autoscalers that it may have paused.
    pub(super) fn paused(&self) -> &[Value] {
        &self.paused
    }

    pub(super) fn keep_volumes(&mut self) {
        self.transfers.iter_mut().for_each(|transfer| transfer.old_volume = OldVolume::Keep);
    }

    /// A rerun may come long after, so an old volume goes only if its own policy still says so.
    pub(super) fn renew_disposal(&mut self, policy: impl Fn(&Value) -> OldVolume) {
        for transfer in self.transfers.iter_mut().filter(|own| policy(own.owner()) != own.old_volume) {
            transfer.old_volume = OldVolume::Keep;
        }
    }

    /// Takes from this run's policy whether the finalizers of each claim may be cleared.
    pub(crate) fn renew_clearing(&mut self, policy: impl Fn(&Value) -> bool) {
        for transfer in &mut self.transfers {
            transfer.clears_finalizers = policy(transfer.owner());
        }
    }

    /// Where the old data is. `cluster` holds the flags that point kubectl at the cluster.
    pub(crate) fn old_volumes(&self, cluster: &str) -> Vec<String> {
        self.transfers.iter().map(|transfer| transfer.old_volume_note(cluster)).collect()
    }
}

impl Transfer {
    /// What the operator's consent names.
    fn owner(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.source)
    }

    /// What it names on the way back.
    fn successor(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.target.body)
    }

    fn id(&self) -> ObjectId {
        ObjectId::of(&self.source)
    }

    fn old_volume_note(&self, cluster: &str) -> String {
        let (volume, word) = (name(&self.old), shell_word(name(&self.old)));
        let opening = format!("The old data of {} is on volume {volume}, which", self.id());
        match (self.old_volume, provisioner(&self.old)) {
            (OldVolume::Keep, Some(_)) => format!(
                "{opening} is kept. To erase it:  kubectl patch pv {word} -p \
                 '{{\"spec\":{{\"persistentVolumeReclaimPolicy\":\"Delete\"}}}}'{cluster}"
            ),
            (OldVolume::Keep, None) => {
                format!("{opening} is kept. To remove it, but not its storage:  kubectl delete pv {word}{cluster}")
            }
            (OldVolume::Release, _) => format!("{opening} is released to any claim once all has succeeded."),
            (OldVolume::Delete, _) => format!("{opening} is DELETED once all has succeeded."),
        }
    }
}

/// The finalizers that can keep a deleted claim for as long as their controllers like, as a list for people.
fn holders(claim: &Value) -> Option<String> {
    let mut holders = finalizers(claim);
    holders.retain(|finalizer| *finalizer != IN_USE);
    if holders.is_empty() { None } else { Some(holders.join(", ")) }
}

/// Why a claim cannot be switched: no pod can mount it from its deletion until it has gone.
fn obstacle_of_finalizers(claim: &Value) -> Option<String> {
    Some(format!(
        "It is held by {}, and its writers would be down until that lets go. Run this again once it has, or with \
         --clear-finalizers.",
        holders(claim)?
    ))
}
