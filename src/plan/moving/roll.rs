//! A move in several turns, in which a StatefulSet goes on serving while one replica after another moves.
//!
//! The set is created again with its new claim templates, and keeps its pods. For each replica, a scheduling gate is in
//! its pod template just long enough to hold the successor of the evicted pod. Between those times the set is at rest:
//! it has its own strategy, so a pod that is lost comes back as it would have.

use serde_json::{Value, json};

use super::{ClaimMove, DataMove};
use crate::kinds::{pod, stateful_set};
use crate::model::object::{ObjectId, name, namespace};
use crate::plan::handover::HandedWorkload;

/// The turns other than the present one. It is empty for a move of one turn, and once the last has ended.
#[derive(Clone, Default)]
pub(crate) struct Roll {
    pub(crate) sets: Vec<RolledSet>,
    /// The claims of the earlier turns, which the application has on their new volumes.
    pub(crate) done: Vec<ClaimMove>,
    pub(crate) later: Vec<Vec<ClaimMove>>,
}

#[derive(Clone)]
pub(crate) struct RolledSet {
    /// As the plan found it.
    pub(crate) set: Value,
    /// Whether holdfast may have changed it.
    pub(crate) is_touched: bool,
    /// Set while it is being created again.
    pub(crate) replacing: Option<HandedWorkload>,
}

/// The replica whose turn it is.
pub(crate) struct Replica {
    /// The place of its set among the roll's.
    pub(crate) set: usize,
    pub(crate) pod: ObjectId,
}

/// What a roll leaves of a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SetShape {
    /// All its replicas have moved.
    New,
    /// The same command goes on after this, so no replica has to go back from a new pod template.
    Interrupted,
    Old,
}

impl Roll {
    pub(crate) fn is_under_way(&self) -> bool {
        !self.sets.is_empty() || !self.done.is_empty() || !self.later.is_empty()
    }

    pub(super) fn replica_of(&self, claim: &ClaimMove) -> Option<Replica> {
        let (template, _) = claim.templates.as_ref()?;
        let set = self.sets.iter().position(|rolled| ObjectId::of(&rolled.set) == ObjectId::of(claim.owner()))?;
        let pod_name = name(&claim.source).strip_prefix(template.as_str())?.strip_prefix('-')?;
        Some(Replica { set, pod: ObjectId::new("", pod::KIND, namespace(&claim.source), pod_name) })
    }
}

impl DataMove {
    /// None in a turn in which whole workloads are paused.
    pub(crate) fn replica(&self) -> Option<Replica> {
        self.roll.replica_of(self.claims.first()?)
    }

    /// The same move, with the claims of its first turn as the present ones. A set's last replica comes first, as in a
    /// rollout. The workloads that are paused come last, since a successor of one starts only after the whole move.
    pub(in crate::plan) fn in_turns(mut self) -> Self {
        let mut turns = Vec::<(Option<Replica>, Vec<ClaimMove>)>::new();
        for claim in std::mem::take(&mut self.claims) {
            let replica = self.roll.replica_of(&claim);
            let pod = replica.as_ref().map(|replica| replica.pod.clone());
            match turns.iter_mut().find(|(known, _)| known.as_ref().map(|known| &known.pod) == pod.as_ref()) {
                Some((_, claims)) => claims.push(claim),
                None => turns.push((replica, vec![claim])),
            }
        }
        turns.sort_by_key(|(replica, _)| {
            std::cmp::Reverse(replica.as_ref().map(|Replica { set, pod }| (*set, pod.name.len(), pod.name.clone())))
        });
        let mut turns = turns.into_iter().map(|(_, claims)| claims);
        self.claims = turns.next().unwrap_or_default();
        self.roll.later = turns.collect();
        self
    }

    /// Takes in what an interrupted run has moved, so that one restore takes all back.
    pub(in crate::plan) fn follow(&mut self, earlier: Self) {
        self.roll.done = earlier.claims;
        self.changes.splice(..0, earlier.changes);
        self.retired = earlier.retired;
    }

    pub(crate) fn begin_next_turn(&mut self) {
        let next = self.roll.later.remove(0);
        self.roll.done.extend(std::mem::replace(&mut self.claims, next));
    }

    /// Leaves the claims that have moved, and with `keeps_turn` those of the present turn in any case.
    pub(crate) fn end_roll(&mut self, keeps_turn: bool) {
        let mut claims = std::mem::take(&mut self.roll).done;
        if keeps_turn {
            claims.append(&mut self.claims);
        }
        self.claims = claims;
    }

    /// The pod template that a set gets with its new volumes, if that is not the one that it had.
    pub(crate) fn new_template(&self, set: usize) -> Option<Value> {
        let old = &self.roll.sets[set].set;
        let new = self.switched(old)["spec"]["template"].take();
        if new == old["spec"]["template"] { None } else { Some(new) }
    }

    /// The lowest place of a running replica that has moved. With `counts_turn`, the present one counts as moved.
    fn lowest_moved(&self, set: usize, counts_turn: bool) -> Option<u64> {
        let present = if counts_turn { &self.claims[..] } else { &[] };
        let replicas = self.roll.done.iter().chain(present).filter_map(|claim| self.roll.replica_of(claim));
        let own = replicas.filter(|replica| replica.set == set);
        own.filter_map(|replica| stateful_set::place_of(&self.roll.sets[set].set, &replica.pod.name)).min()
    }

    /// The pod template and the strategy of a set at rest. A partition keeps a new template from the replicas that
    /// have yet to move.
    pub(crate) fn at_rest(&self, set: usize, counts_turn: bool) -> Value {
        let old = &self.roll.sets[set].set;
        let mut spec = json!({"template": old["spec"]["template"], "updateStrategy": old["spec"]["updateStrategy"]});
        if let (Some(template), Some(lowest)) = (self.new_template(set), self.lowest_moved(set, counts_turn)) {
            spec["template"] = template;
            spec["updateStrategy"]["rollingUpdate"]["partition"] = lowest.max(stateful_set::partition(old)).into();
        }
        spec
    }

    /// The same, with the claim templates, as the roll leaves them. `has_moved` is about the present turn.
    pub(crate) fn after_roll(&self, set: usize, shape: SetShape, has_moved: bool) -> Value {
        let old = &self.roll.sets[set].set;
        let mut spec = if shape == SetShape::New { self.switched(old) } else { old.clone() }["spec"].take();
        if shape == SetShape::Interrupted {
            spec["template"] = self.at_rest(set, has_moved)["template"].take();
        }
        spec
    }
}
