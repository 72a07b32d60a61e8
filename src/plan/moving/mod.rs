//! Moves claims to new volumes, with their data.
//!
//! A Job fills a staging claim while the application runs. Its writers are paused for the rest of the copy and for the
//! switch, which gives the staging claim's volume to a claim of the final name. They then go on as they were, and only
//! after that is anything else replaced or upgraded.

pub(super) mod back;
mod candidates;
pub(crate) mod job;
mod known;
mod propose;
mod safeguards;
mod sharing;
pub(super) mod steps;

use anyhow::Result;
use serde_json::Value;

use super::note::OldData;
use super::replacement::Replacement;
use super::review::Assessed;
use super::{Facts, volume};
use crate::kinds::volume::is_reserved_for;
use crate::kinds::writers::Writers;
use crate::kinds::{claim, references, stateful_set};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, finalizers, is_terminating, name, namespace, text, uid};
use crate::policy::OldVolume;
use crate::run::Target;

pub(super) use candidates::candidates;
pub(crate) use known::KnownWriters;
pub(super) use propose::MoveProposal;

/// Kubernetes removes this finalizer itself once no pod uses the claim.
const IN_USE: &str = "kubernetes.io/pvc-protection";

/// The moves of one run. They share one downtime.
#[derive(Clone, Default)]
pub(crate) struct DataMove {
    pub(crate) claims: Vec<ClaimMove>,
    /// The workloads and autoscalers that are paused, as they were before.
    pub(crate) paused: Vec<Value>,
    /// Set until it is proved that nothing has written to the sources since their last copy.
    pub(crate) standstill: Option<Standstill>,
}

/// How far it is proved that no pod has had the claims since their writers stopped.
#[derive(Clone)]
pub(crate) struct Standstill {
    /// The resourceVersion of pods up to which it is proved.
    pub(crate) since: String,
    /// The uids of the pods that had ended when it began.
    pub(crate) ended: Vec<String>,
}

/// One claim's move.
#[derive(Clone)]
pub(crate) struct ClaimMove {
    pub(crate) source: Value,
    /// The source's volume, as it was.
    pub(crate) old: Value,
    pub(crate) target: Replacement,
    /// The claim that is filled. The Jobs have its name.
    pub(crate) staging: Value,
    /// Its volume as it was, once the copy is verified.
    pub(crate) new: Option<Value>,
    pub(crate) job: Value,
    /// Whether the first copy can be made while the application runs.
    pub(crate) live: bool,
    /// Whether the staging claim was found empty, so that all it holds is ours.
    pub(crate) begun: bool,
    /// The StatefulSet whose template made the source, with its metadata alone.
    pub(crate) set: Option<Value>,
    /// The old and the new name of that template.
    pub(crate) templates: Option<(String, String)>,
    pub(crate) old_volume: OldVolume,
    /// None in a backup of a version that did not note it.
    pub(crate) known: Option<KnownWriters>,
    /// The keys of the source's labels and annotations that its last manifest stated.
    pub(crate) stated: Vec<String>,
}

impl DataMove {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// The objects that it is about, for Leases and for finding the run again.
    pub(super) fn owners(&self) -> impl Iterator<Item = &Value> + Clone {
        self.claims.iter().map(ClaimMove::owner)
    }

    /// What it leaves in their place.
    pub(super) fn successors(&self) -> impl Iterator<Item = &Value> {
        self.claims.iter().map(ClaimMove::successor)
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

    /// A workload, with the names that its claims have on the new volumes.
    pub(crate) fn switched(&self, workload: &Value) -> Value {
        self.renamed(workload, |old, new| (old, new))
    }

    /// A workload, with the names that its claims have on the old volumes.
    pub(crate) fn switched_back(&self, workload: &Value) -> Value {
        self.renamed(workload, |old, new| (new, old))
    }

    fn renamed(&self, workload: &Value, order: for<'a> fn(&'a str, &'a str) -> (&'a str, &'a str)) -> Value {
        let mut renamed = workload.clone();
        for claim in self.claims.iter().filter(|claim| namespace(&claim.source) == namespace(workload)) {
            let (from, to) = order(name(&claim.source), name(&claim.target.body));
            references::rename_claim(&mut renamed, from, to);
            if let Some((old, new)) = &claim.templates
                && ObjectId::of(claim.owner()) == ObjectId::of(workload)
            {
                let (from, to) = order(old, new);
                stateful_set::rename_template(&mut renamed, from, to);
            }
        }
        renamed
    }
}

impl ClaimMove {
    /// What the operator's consent names.
    pub(super) fn owner(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.source)
    }

    /// What it names on the way back.
    fn successor(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.target.body)
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::of(&self.source)
    }

    pub(super) fn image(&self) -> &str {
        text(&self.job["spec"]["template"]["spec"]["containers"][0], "/image")
    }

    /// The claim of the target's name, if it has the new volume or is about to bind it.
    pub(crate) fn moved_claim(&self, facts: &Facts) -> Result<Option<Value>> {
        let Some(new) = &self.new else { return Ok(None) };
        let Some(now) = facts.by_name(&self.target.body)? else { return Ok(None) };
        let has_new = match claim::volume_name(&now) {
            "" => facts.reread(new)?.is_some_and(|volume| is_reserved_for(&volume, &now)),
            bound => bound == name(new),
        };
        Ok(if has_new { Some(now) } else { None })
    }

    /// The claim that the application is leaving, if it still exists.
    pub(crate) fn leaving(&self, facts: &Facts, goes_back: bool) -> Result<Option<Value>> {
        if goes_back { self.moved_claim(facts) } else { facts.reread(&self.source) }
    }

    /// The permissions to delete the claim that is left and the staging claim, as far as those still exist.
    pub(crate) fn assessed(&self, facts: &Facts, goes_back: bool) -> Result<Vec<Assessed>> {
        let going = [self.leaving(facts, goes_back)?, facts.by_name(&self.staging)?];
        Ok(going.iter().flatten().map(Assessed::by_journal).collect())
    }

    /// The permission to delete the StatefulSet whose claim template is renamed, as it is while it is paused.
    pub(crate) fn assessed_set(&self, paused: &Value) -> Option<Assessed> {
        if ObjectId::of(self.set.as_ref()?) == ObjectId::of(paused) { Some(Assessed::by_journal(paused)) } else { None }
    }

    pub(crate) fn old_data(&self, target: &Target) -> OldData {
        let removal = volume::removal(&self.old, target);
        OldData { claim: self.id(), volume: name(&self.old).to_owned(), fate: self.old_volume, removal }
    }
}

/// All that uses any of these claims. `of_claim` is one of [`Writers`]' ways to look.
pub(crate) fn writers_of(
    facts: &Facts,
    claims: &[Value],
    of_claim: fn(&Value, &dyn Reader) -> Result<Writers, ServerError>,
) -> Result<Writers> {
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
