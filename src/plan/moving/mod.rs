//! Moves claims to new volumes or to new names, with their data.
//!
//! A Job fills a staging claim while the application runs. Its writers are paused for the rest of the copy and for the
//! switch, which gives the staging claim's volume to a claim of the final name. They then go on, and only after that is
//! anything else replaced or upgraded. A claim that only gets a new name needs no Job, and keeps its volume.
//!
//! The claims that share one downtime make a turn. Each replica of a StatefulSet has a turn of its own.

pub(super) mod back;
mod candidates;
mod claim_move;
pub(crate) mod job;
mod known;
mod propose;
mod propose_claim;
mod propose_roll;
mod restart;
mod roll;
mod safeguards;
mod sharing;
pub(super) mod steps;

use anyhow::Result;
use serde_json::{Value, json};

use super::Facts;
use crate::kinds::writers::{Writers, is_or_scales};
use crate::kinds::{references, stateful_set};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, finalizers, is_terminating, name, namespace, uid};

pub(super) use candidates::candidates;
pub(crate) use claim_move::{BEGUN, ClaimMove};
pub(crate) use known::KnownWriters;
pub(super) use propose::MoveProposal;
pub(crate) use roll::{Replica, Roll, RolledSet, SetShape};
pub(crate) use steps::max_downtime;

/// Kubernetes removes this finalizer itself once no pod uses the claim.
const IN_USE: &str = "kubernetes.io/pvc-protection";

/// The moves of one run.
#[derive(Clone, Default)]
pub(crate) struct DataMove {
    /// Those of the present turn, which the journal's stage is about. After the last turn, all that have moved.
    pub(crate) claims: Vec<ClaimMove>,
    /// The workloads and autoscalers that are paused, as they were before.
    pub(crate) paused: Vec<Value>,
    /// Set until it is proved that nothing has written to the sources since their last copy.
    pub(crate) standstill: Option<Standstill>,
    pub(crate) roll: Roll,
    /// What workloads get along with their new volumes.
    pub(crate) changes: Vec<SpecChange>,
    /// The workloads that a successor of another name or kind follows, as the plan found them. They stay stopped.
    pub(crate) predecessors: Vec<Value>,
    /// Those and their autoscalers, as they were before the pause, once the switch has been made.
    pub(crate) retired: Vec<Value>,
}

/// How far it is proved that no pod has had the claims since their writers stopped.
#[derive(Clone)]
pub(crate) struct Standstill {
    /// The resourceVersion of pods up to which it is proved.
    pub(crate) since: String,
    /// The uids of the pods that had ended when it began.
    pub(crate) ended: Vec<String>,
}

/// A workload's pod template or its claim templates, before the move and after.
#[derive(Clone)]
pub(crate) struct SpecChange {
    /// With its name and namespace alone.
    pub(crate) workload: Value,
    /// The field of its spec.
    pub(crate) key: String,
    pub(crate) before: Value,
    pub(crate) after: Value,
}

impl SpecChange {
    fn new(live: &Value, key: &str, after: Value) -> Self {
        let metadata = json!({"name": name(live), "namespace": namespace(live)});
        let workload = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
        Self { workload, key: key.to_owned(), before: live["spec"][key].clone(), after }
    }
}

impl DataMove {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// The claims of all turns, in their order.
    pub(crate) fn all_claims(&self) -> impl Iterator<Item = &ClaimMove> + Clone {
        self.roll.done.iter().chain(&self.claims).chain(self.roll.later.iter().flatten())
    }

    /// The objects that it is about, for Leases and for finding the run again.
    pub(super) fn owners(&self) -> impl Iterator<Item = &Value> + Clone {
        self.all_claims().map(ClaimMove::owner)
    }

    /// What it leaves in their place.
    pub(crate) fn successors(&self) -> impl Iterator<Item = &Value> {
        self.all_claims().map(ClaimMove::successor)
    }

    /// Whether any data of the present turn is copied.
    pub(crate) fn copies(&self) -> bool {
        self.claims.iter().any(ClaimMove::copies)
    }

    /// The sources that still exist.
    fn sources(&self, facts: &Facts) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for claim in &self.claims {
            found.extend(facts.reread(&claim.source)?);
        }
        Ok(found)
    }

    /// Whether a source has gone or is going. Until then, nothing depends on the copies.
    pub(super) fn is_committed(&self, facts: &Facts) -> Result<bool> {
        let intact = self.sources(facts)?.iter().filter(|claim| !is_terminating(claim)).count();
        Ok(intact < self.claims.len())
    }

    /// Whether all that keeps the switch from going on is another controller's finalizer on a deleted source.
    pub(super) fn is_held(&self, facts: &Facts) -> Result<bool> {
        let is_held = |claim: &Value| is_terminating(claim) && !holders(claim).is_empty();
        Ok(self.standstill.is_none() && self.sources(facts)?.iter().any(is_held))
    }

    /// Whether a workload or an autoscaler stays paused after the switch.
    pub(crate) fn retires(&self, writer: &Value) -> bool {
        let is_beside = |predecessor: &&Value| namespace(predecessor) == namespace(writer);
        self.predecessors.iter().filter(is_beside).any(|predecessor| is_or_scales(writer, &ObjectId::of(predecessor)))
    }

    /// A workload as it runs on the new volumes.
    pub(crate) fn switched(&self, workload: &Value) -> Value {
        self.changed(workload, false)
    }

    /// A workload as it runs on the old volumes.
    pub(crate) fn switched_back(&self, workload: &Value) -> Value {
        self.changed(workload, true)
    }

    fn changed(&self, workload: &Value, goes_back: bool) -> Value {
        let id = ObjectId::of(workload);
        let mut changed = workload.clone();
        for claim in self.claims.iter().filter(|claim| namespace(&claim.source) == namespace(workload)) {
            let (from, to) = in_order(name(&claim.source), name(&claim.target.body), goes_back);
            references::rename_claim(&mut changed, from, to);
            if let Some((old, new)) = &claim.templates
                && ObjectId::of(claim.owner()) == id
            {
                let (from, to) = in_order(old, new, goes_back);
                stateful_set::rename_template(&mut changed, from, to);
            }
        }
        for change in self.changes.iter().filter(|change| ObjectId::of(&change.workload) == id) {
            let (from, to) = in_order(&change.before, &change.after, goes_back);
            // What someone else has set meanwhile stays.
            if workload["spec"][&change.key] == *from {
                changed["spec"][&change.key] = to.clone();
            }
        }
        changed
    }
}

fn in_order<T>(old: T, new: T, goes_back: bool) -> (T, T) {
    if goes_back { (new, old) } else { (old, new) }
}

/// One of [`Writers`]' ways to look.
pub(crate) type FindWriters = fn(&Value, &dyn Reader) -> Result<Writers, ServerError>;

/// All that uses any of these claims.
pub(crate) fn writers_of(facts: &Facts, claims: &[Value], of_claim: FindWriters) -> Result<Writers> {
    let nothing_read = Live::default();
    let reader = Cached::new(&nothing_read, Some(facts));
    let mut all = Writers::default();
    for claim in claims {
        let Writers { pausable, pods, ended, hazards } = of_claim(claim, &reader)?;
        for workload in pausable {
            if all.pausable.iter().all(|known| uid(known) != uid(&workload)) {
                all.pausable.push(workload);
            }
        }
        all.pods.extend(pods);
        all.ended.extend(ended);
        all.hazards.extend(hazards);
    }
    Ok(all)
}

/// The finalizers that can keep a deleted claim for as long as their controllers like. No pod can mount it meanwhile.
fn holders(claim: &Value) -> Vec<String> {
    finalizers(claim).into_iter().filter(|finalizer| *finalizer != IN_USE).map(str::to_owned).collect()
}
