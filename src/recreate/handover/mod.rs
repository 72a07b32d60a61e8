//! Hands a workload's pods to its successor, so that they serve until it rolls them by its own strategy.
//!
//! All that a hand-over will do is in the backup before it begins. Each step can be repeated, and the whole can be
//! reversed from any point.

mod bridge;
mod plan;
mod run;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::Api;
use super::replacement::Replacement;
use super::saved;
use crate::kinds::workload::{self, HASH_LABEL, pod_labels};
use crate::kinds::{Family, stateful_set};
use crate::model::labels::{labels, selects};
use crate::model::object::{ObjectId, is_terminating, name, namespace, owner_references, uid};
use bridge::Bridge;

pub(super) use bridge::is_bridged;
pub(super) use plan::Proposal;
pub(crate) use run::run;
pub(super) use run::set_labels;

/// The hand-overs of one run. They are made together, since one selector can pick the pods of several workloads.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Handover {
    moves: Vec<Move>,
    bridges: Vec<Bridge>,
    /// From just before its first write until just after its last.
    under_way: bool,
    /// Whether it leads to the backup's old objects.
    goes_back: bool,
}

/// One workload and its successor.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Move {
    from: Value,
    next: Replacement,
    /// The `managedFields` that the successor gets, if they are not those of its creation.
    managers: Vec<Value>,
    /// A Deployment's ReplicaSets that have pods. Their selectors are fixed too, so each is replaced by a copy.
    replica_sets: Vec<Value>,
}

impl Handover {
    pub(crate) fn is_under_way(&self) -> bool {
        self.under_way
    }

    pub(super) fn moves(&self, id: &ObjectId) -> bool {
        self.moves.iter().any(|own| own.id() == *id)
    }

    /// Whether it changes this object's selectors.
    pub(super) fn bridges(&self, object: &Value) -> bool {
        self.bridges.iter().any(|bridge| uid(&bridge.object) == uid(object))
    }

    pub(super) fn has_work(&self) -> bool {
        !self.moves.is_empty()
    }

    /// A restore's hand-over, as the backup holds it in place of the earlier one.
    pub(super) fn taking_over_from(&self, earlier: &Self) -> Self {
        Self { under_way: earlier.under_way, goes_back: true, ..self.clone() }
    }

    /// What takes the pods to the old objects from wherever this one stopped.
    pub(super) fn taking_back(&self, api: &Api) -> Result<Self> {
        if self.goes_back {
            // The restore verifies each workload anew.
            let mut same = self.clone();
            for own in &mut same.moves {
                own.from = api.reread(&own.from)?.unwrap_or_else(|| own.from.take());
            }
            return Ok(same);
        }
        let reverse = |own: &Move| {
            let successor = api.get_by_name(&own.from)?.filter(|now| uid(now) != uid(&own.from));
            let from = successor.unwrap_or_else(|| own.next.body.clone());
            Ok(Move { replica_sets: own.replica_sets.clone(), ..Move::back(api, from, &own.from)? })
        };
        let moves = self.moves.iter().map(reverse).collect::<Result<_>>()?;
        Ok(Self { moves, bridges: self.bridges.iter().map(Bridge::reversed).collect(), ..self.clone() })
    }
}

impl Move {
    /// To the replacement itself, which begins to roll at once.
    pub(super) fn to_replacement(from: &Value, next: &Replacement) -> Self {
        Self { from: from.clone(), next: next.clone(), managers: Vec::new(), replica_sets: Vec::new() }
    }

    /// To a stand-in: the live object with the immutable fields of `next`. For Helm, the rest is an ordinary update.
    pub(super) fn to_stand_in(from: &Value, next: &Value) -> Self {
        let mut managers = saved::managers(from);
        if next["spec"]["replicas"].is_null() {
            saved::disown_replicas(&mut managers);
        }
        let body = saved::body_of(&workload::stand_in(from, next));
        Self { from: from.clone(), next: Replacement::own(body), managers, replica_sets: Vec::new() }
    }

    /// To a copy of a saved object.
    pub(super) fn back(api: &Api, from: Value, old: &Value) -> Result<Self> {
        let next = Replacement::own(saved::owned_creation(api, old)?.body);
        Ok(Self { from, next, managers: saved::managers(old), replica_sets: Vec::new() })
    }

    /// To a stand-in for a saved object, which `helm rollback` will roll once the configuration is back.
    pub(super) fn back_to_stand_in(from: &Value, old: &Value) -> Self {
        let mut own = Self::to_stand_in(from, old);
        saved::mark_as_copy(&mut own.next.body, old);
        if let Some(replicas) = old["spec"].get("replicas") {
            own.next.body["spec"]["replicas"] = replicas.clone();
        }
        own
    }

    fn id(&self) -> ObjectId {
        ObjectId::of(&self.from)
    }

    fn is_deployment(&self) -> bool {
        self.from["kind"] == workload::DEPLOYMENT
    }

    fn is_stateful(&self) -> bool {
        Family::of(&self.from) == Family::StatefulSet
    }

    /// Whether the pods get the successor's labels. A StatefulSet with the same selector adopts them as they are.
    fn relabels(&self) -> bool {
        !self.is_stateful() || !workload::has_same_selector(&self.from, &self.next.body)
    }

    /// Whether the successor runs the same pods, but for their labels.
    fn keeps_template(&self) -> bool {
        let mut template = self.from["spec"]["template"].clone();
        template["metadata"]["labels"] = pod_labels(&self.next.body).into();
        template == self.next.body["spec"]["template"]
    }

    /// Whether a pod is one of those that move, before its owner has gone or after.
    fn has_pod(&self, pod: &Value) -> bool {
        if namespace(pod) != namespace(&self.from) {
            return false;
        }
        if self.is_stateful() {
            return stateful_set::has_pod(&self.from, pod);
        }
        let is_own = |owner: &Value| {
            owner["uid"] == uid(&self.from) || self.replica_sets.iter().any(|set| owner["uid"] == uid(set))
        };
        let own_labels = labels(pod);
        let is_of_kind = match self.is_deployment() {
            true => self.replica_sets.iter().any(|set| labels(set).get(HASH_LABEL) == own_labels.get(HASH_LABEL)),
            false => own_labels.contains_key(workload::REVISION_LABEL),
        };
        is_of_kind
            && owner_references(pod).iter().filter(|owner| owner["controller"] == true).all(is_own)
            && [&self.from, &self.next.body].iter().any(|own| selects(&own["spec"]["selector"], &own_labels))
    }

    /// Notes which of the Deployment's ReplicaSets have pods, and gives the others.
    fn sort_replica_sets(&mut self, all: &[Value], pods: &[Value]) -> Vec<Value> {
        let owned = all.iter().filter(|set| is_owned_by(set, &self.from) && !is_terminating(set)).cloned();
        let (active, idle): (Vec<_>, Vec<_>) =
            owned.partition(|set| set["spec"]["replicas"] != 0 || pods.iter().any(|pod| is_owned_by(pod, set)));
        self.replica_sets.retain(|known| active.iter().all(|set| name(set) != name(known)));
        self.replica_sets.extend(active);
        idle
    }
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    owner_references(object).iter().any(|reference| reference["uid"] == uid(owner))
}

/// The merge patch that turns one value into another.
fn difference(from: &Value, to: &Value) -> Value {
    let (Some(from), Some(to)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let dropped = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), difference(from.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(dropped.chain(changed).collect())
}
