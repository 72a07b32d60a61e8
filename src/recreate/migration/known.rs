//! What a plan knew of a claim's writers. A copy can take hours, and no claim is switched if there is more by then.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Migration, Transfer};
use crate::kinds::writers::{AUTOSCALER, Writers, is_stopped};
use crate::kinds::{claim, stateful_set};
use crate::model::object::{ObjectId, namespace, uid};
use crate::recreate::api::Api;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Known {
    /// The workloads that were running, each by its kind, namespace and name.
    workloads: Vec<String>,
    /// The replicas of the StatefulSet that made the claim.
    replicas: u64,
    /// The uids of that set's bound claims.
    claims: Vec<String>,
}

impl Known {
    pub(super) fn new(api: &Api, writers: &Writers, set: Option<&Value>) -> Result<Self> {
        let workloads = writers.running().map(|workload| ObjectId::of(workload).to_string()).collect();
        let Some(set) = set.and_then(|set| find(&writers.pausable, set)) else {
            return Ok(Self { workloads, ..Self::default() });
        };
        let claims = bound_claims(api, set)?.iter().map(|claim| uid(claim).to_owned()).collect();
        Ok(Self { workloads, replicas: replicas(set), claims })
    }

    pub(super) fn has(&self, workload: &Value) -> bool {
        self.workloads.contains(&ObjectId::of(workload).to_string())
    }
}

impl Migration {
    /// Fails if these writers, as they are before the pause, are more than the plan knew.
    pub(super) fn ensure_known(&self, api: &Api, writers: &[Value]) -> Result<()> {
        for workload in writers.iter().filter(|writer| writer["kind"] != AUTOSCALER && !is_stopped(writer)) {
            let is_known = |transfer: &Transfer| transfer.known.as_ref().is_none_or(|known| known.has(workload));
            ensure!(self.transfers.iter().any(is_known), "{} has started since the plan", ObjectId::of(workload));
        }
        let mut seen = Vec::new();
        for transfer in &self.transfers {
            let (Some(set), Some(known)) = (&transfer.set, &transfer.known) else { continue };
            let Some(set) = find(writers, set).filter(|set| !seen.contains(&uid(set))) else { continue };
            seen.push(uid(set));
            let id = ObjectId::of(set);
            ensure!(replicas(set) <= known.replicas, "{id} has been scaled up since the plan");
            for claim in bound_claims(api, set)? {
                let is_known = known.claims.iter().any(|known| known == uid(&claim));
                ensure!(
                    is_known,
                    "{id} has got {} since the plan, and its data would stay behind",
                    ObjectId::of(&claim)
                );
            }
        }
        Ok(())
    }
}

fn find<'a>(writers: &'a [Value], set: &Value) -> Option<&'a Value> {
    writers.iter().find(|writer| ObjectId::of(writer) == ObjectId::of(set))
}

fn replicas(set: &Value) -> u64 {
    set["spec"]["replicas"].as_u64().unwrap_or(1)
}

fn bound_claims(api: &Api, set: &Value) -> Result<Vec<Value>> {
    let claims = api.all(claim::KIND, namespace(set))?;
    Ok(claims.iter().filter(|claim| claim::is_bound(claim) && stateful_set::has_claim(set, claim)).cloned().collect())
}
