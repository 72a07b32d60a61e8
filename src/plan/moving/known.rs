//! What a plan knew of a claim's writers. A copy can take hours, and no claim is switched if there is more by then.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{ClaimMove, DataMove};
use crate::kinds::workload::wanted_pods;
use crate::kinds::writers::{Writers, is_autoscaler, is_stopped};
use crate::kinds::{claim, stateful_set};
use crate::model::object::{ObjectId, namespace, uid};
use crate::plan::Facts;

#[derive(Clone, Default)]
pub(crate) struct KnownWriters {
    /// The workloads that were running, each by its kind, namespace and name.
    pub(crate) workloads: Vec<String>,
    /// The replicas of the StatefulSet that made the claim.
    pub(crate) replicas: u64,
    /// The uids of that set's bound claims.
    pub(crate) claims: Vec<String>,
}

impl KnownWriters {
    pub(super) fn new(facts: &Facts, writers: &Writers, set: Option<&Value>) -> Result<Self> {
        let workloads = writers.running().map(|workload| ObjectId::of(workload).to_string()).collect();
        let Some(set) = set.and_then(|set| find(&writers.pausable, set)) else {
            return Ok(Self { workloads, ..Self::default() });
        };
        let claims = bound_claims(facts, set)?.iter().map(|claim| uid(claim).to_owned()).collect();
        Ok(Self { workloads, replicas: wanted_pods(set), claims })
    }

    pub(in crate::plan) fn has(&self, workload: &Value) -> bool {
        self.workloads.contains(&ObjectId::of(workload).to_string())
    }
}

impl DataMove {
    /// Fails if these writers, as they are before the pause, are more than the plan knew.
    pub(crate) fn ensure_known(&self, facts: &Facts, writers: &[Value]) -> Result<()> {
        for workload in writers.iter().filter(|writer| !is_autoscaler(writer) && !is_stopped(writer)) {
            let is_known = |claim: &ClaimMove| claim.known.as_ref().is_none_or(|known| known.has(workload));
            ensure!(self.claims.iter().any(is_known), "{} has started since the plan", ObjectId::of(workload));
        }
        let mut checked = Vec::new();
        for claim in &self.claims {
            let (Some(set), Some(known)) = (&claim.set, &claim.known) else { continue };
            let Some(set) = find(writers, set).filter(|set| !checked.contains(&uid(set))) else { continue };
            checked.push(uid(set));
            let id = ObjectId::of(set);
            ensure!(wanted_pods(set) <= known.replicas, "{id} has been scaled up since the plan");
            for bound in bound_claims(facts, set)? {
                ensure!(
                    known.claims.iter().any(|known| known == uid(&bound)),
                    "{id} has got {} since the plan, and its data would stay behind",
                    ObjectId::of(&bound)
                );
            }
        }
        Ok(())
    }
}

fn find<'a>(writers: &'a [Value], set: &Value) -> Option<&'a Value> {
    writers.iter().find(|writer| ObjectId::of(writer) == ObjectId::of(set))
}

fn bound_claims(facts: &Facts, set: &Value) -> Result<Vec<Value>> {
    let claims = facts.all("v1", claim::KIND, namespace(set))?;
    Ok(claims.iter().filter(|claim| claim::is_bound(claim) && stateful_set::has_claim(set, claim)).cloned().collect())
}
