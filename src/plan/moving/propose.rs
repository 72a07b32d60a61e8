//! Gathers the moves of a run, and tells what each means.

use anyhow::Result;
use serde_json::Value;

use super::candidates::{MoveCandidate, candidates};
use super::propose_claim::{Feasible, Proposed};
use super::sharing::Changeover;
use super::{ClaimMove, DataMove, holders, job, propose_roll, restart, sharing, steps, writers_of};
use crate::kinds::deletion::Deleter;
use crate::kinds::workload::{counts_ready_pods, wanted_pods};
use crate::kinds::writers::{Writers, is_or_scales};
use crate::kinds::{Family, stateful_set};
use crate::model::object::{ObjectId, name, uid};
use crate::plan::journal::Readiness;
use crate::plan::note::{Note, Obstacle, ids};
use crate::plan::recreate::PlanInput;
use crate::plan::replace::early_hooks;
use crate::plan::replacement::Replacement;
use crate::plan::review::{Exchange, Review, Reviewer};
use crate::plan::{Facts, Intent, Section};
use crate::run::Operation;

/// The moves that a run would make.
#[derive(Default)]
pub(in crate::plan) struct MoveProposal {
    /// With the claims of all turns as its present ones.
    pub(in crate::plan) data_move: DataMove,
    /// The workloads that it stops, or their successors.
    pub(in crate::plan) stopped: Vec<Readiness>,
    /// The moves whose earlier staging claims have to go first.
    pub(in crate::plan) stranded_copies: Vec<ClaimMove>,
    reviews: Vec<(ObjectId, Review)>,
    /// One for each claim of the move.
    surroundings: Vec<ClaimSurroundings>,
}

struct ClaimSurroundings {
    /// The target as the server would store it.
    stored: Value,
    writers: Writers,
    changeover: Changeover,
}

impl MoveProposal {
    pub(in crate::plan) fn new(facts: &Facts, input: &PlanInput, stream: &[Value]) -> Result<Self> {
        let mut proposal = Self::default();
        let all = candidates(facts, input, stream)?;
        let mut accepted = Vec::new();
        let mut exchanges = Vec::new();
        for candidate in &all {
            if let Some(obstacle) = first_obstacle(input, candidate, &all) {
                proposal.reviews.push((ObjectId::of(&candidate.source), Review::refused(obstacle)));
                continue;
            }
            let target = target_of(input, candidate);
            exchanges.push(Exchange::new(candidate.source.clone(), target.write(), true));
            accepted.push((candidate, target));
        }
        let moving = ids(exchanges.iter().map(|exchange| &exchange.current));
        let reviews = Reviewer { facts, deleter: Deleter::Recreate, stream, moving: &moving }.review(&exchanges)?;
        for ((candidate, target), mut review) in accepted.into_iter().zip(reviews) {
            if review.obstacles.is_empty() {
                let writers = writers_of(facts, std::slice::from_ref(&candidate.source), Writers::all)?;
                if !proposal.add(Proposed { facts, input, candidate, target, writers }, stream, &mut review)? {
                    continue;
                }
            }
            proposal.reviews.push((ObjectId::of(&candidate.source), review));
        }
        let running = proposal.running_workloads();
        let mut obstacles = propose_roll::add_sets(facts, input, stream, &running, &mut proposal.data_move)?;
        let mut restarts = restart::add_templates(facts, input, stream, &running, &mut proposal.data_move)?;
        proposal.explain(input, &mut obstacles, &mut restarts)?;
        Ok(proposal)
    }

    /// Adds the claim's move, or what stands in its way to the review. It is false if a move would change nothing.
    fn add(&mut self, proposed: Proposed, stream: &[Value], review: &mut Review) -> Result<bool> {
        let Feasible { claim, stored, has_stranded_copy } = match proposed.claim_move(review.volume.take())? {
            Ok(Some(feasible)) => feasible,
            Ok(None) => return Ok(false),
            Err(obstacle) => {
                review.obstacles.push(obstacle);
                return Ok(true);
            }
        };
        let Proposed { facts, input, writers, .. } = proposed;
        let changeover = sharing::changeover(facts, input, stream, (&claim.source, &claim.target.body), &writers)?;
        let changeover = changeover.map_err(|obstacle| review.obstacles.push(obstacle)).unwrap_or_default();
        // No claim then has the source's data when the applier starts.
        if claim.target.left_to_applier || name(&claim.source) != name(&claim.target.body) {
            review.obstacles.extend(input.lookups.obstacle(&claim.id()));
        }
        for predecessor in &changeover.predecessors {
            if !self.data_move.retires(predecessor) {
                self.data_move.predecessors.push(predecessor.clone());
            }
        }
        for workload in writers.running().filter(|workload| counts_ready_pods(workload)) {
            self.await_pods_of(workload, &changeover, stream);
        }
        if has_stranded_copy {
            self.stranded_copies.push(claim.clone());
        }
        self.data_move.claims.push(claim);
        self.surroundings.push(ClaimSurroundings { stored, writers, changeover });
        Ok(true)
    }

    /// A successor must have as many ready pods as its predecessor had.
    fn await_pods_of(&mut self, workload: &Value, changeover: &Changeover, stream: &[Value]) {
        let own = Readiness::of(workload);
        let mut awaited = vec![own.clone()];
        if self.data_move.retires(workload) {
            let is_successor = |manifest: &&Value| changeover.successors.contains(&ObjectId::of(manifest));
            let successors = stream.iter().filter(is_successor).filter(|manifest| counts_ready_pods(manifest));
            awaited.extend(successors.map(|successor| Readiness { pods: own.pods, ..Readiness::of(successor) }));
        }
        for readiness in awaited {
            if self.stopped.iter().all(|known| known.id != readiness.id) {
                self.stopped.push(readiness);
            }
        }
    }

    /// The workloads that have pods on the claims, and go on after the move.
    fn running_workloads(&self) -> Vec<Value> {
        let mut running = Vec::<Value>::new();
        for workload in self.surroundings.iter().flat_map(|around| around.writers.running()) {
            if !self.data_move.retires(workload) && running.iter().all(|known| uid(known) != uid(workload)) {
                running.push(workload.clone());
            }
        }
        running
    }

    /// What is known of a workload is told at the first claim that it uses.
    fn explain(
        &mut self,
        input: &PlanInput,
        obstacles: &mut Vec<(ObjectId, Obstacle)>,
        restarts: &mut Vec<(ObjectId, Note)>,
    ) -> Result<()> {
        let limit = steps::max_downtime(input.run)?;
        for (claim, around) in self.data_move.claims.iter().zip(&self.surroundings) {
            let Some((_, review)) = self.reviews.iter_mut().find(|(id, _)| *id == claim.id()) else { continue };
            let users = ids(&around.writers.pausable);
            // The assessment's last note tells of the pods that have ended, which the move deletes.
            let ended_pods = if around.writers.ended.is_empty() { None } else { review.notes.pop() };
            review.notes = way_of_data(claim, &around.stored);
            review.notes.extend(downtime(input, &self.data_move, claim, around));
            if around.writers.running().next().is_some() {
                review.notes.push(Note::LimitsDowntime(limit));
            }
            review.notes.extend(restarts.extract_if(.., |(id, _)| users.contains(id)).map(|(_, note)| note));
            review.notes.push(Note::CarriesMetadata { is_retained: claim.retains_volume() });
            review.notes.extend(ended_pods);
            review.notes.extend(claim.leftovers(&input.run.target));
            review.obstacles.extend(obstacles.extract_if(.., |(id, _)| users.contains(id)).map(|(_, found)| found));
        }
        Ok(())
    }

    pub(in crate::plan) fn is_empty(&self) -> bool {
        self.reviews.is_empty()
    }

    /// Whether the data moves from a claim of this name, or to one.
    pub(in crate::plan) fn has_claim(&self, id: &ObjectId) -> bool {
        self.reviews.iter().any(|(claim, _)| claim == id)
            || self.data_move.claims.iter().any(|claim| ObjectId::of(&claim.target.body) == *id)
    }

    /// The claims whose data is to move, and the StatefulSets of those.
    pub(in crate::plan) fn objects(&self) -> Vec<ObjectId> {
        let claims = self.reviews.iter().map(|(claim, _)| claim.clone());
        claims.chain(self.data_move.owners().map(ObjectId::of)).collect()
    }

    pub(in crate::plan) fn sections(&self) -> impl Iterator<Item = Section> {
        self.reviews.iter().map(|(claim, review)| review.section(Intent::MoveData(claim.clone())))
    }
}

/// What stands in the way before anything is asked of the server.
fn first_obstacle(input: &PlanInput, candidate: &MoveCandidate, all: &[MoveCandidate]) -> Option<Obstacle> {
    let MoveCandidate { source, manifest, templates, .. } = candidate;
    if manifest.is_null() {
        return Some(Obstacle::UnclearSuccessor { claim: name(source).to_owned() });
    }
    let mut others = all.iter().filter(|other| uid(&other.source) != uid(source));
    if others.any(|other| ObjectId::of(&other.manifest) == ObjectId::of(manifest)) {
        return Some(Obstacle::SharedSuccessor { claim: name(manifest).to_owned() });
    }
    // A set that stays is changed too, so consent for one of its claims will not do.
    if !(input.run.consents_to(candidate.owner()) || (templates.is_none() && input.run.consents_to(source))) {
        return Some(Obstacle::StopsWriters(ObjectId::of(candidate.owner())));
    }
    None
}

/// The claim that is to have the data.
fn target_of(input: &PlanInput, candidate: &MoveCandidate) -> Replacement {
    let MoveCandidate { source, manifest, templates, new_set, .. } = candidate;
    if templates.is_some() || new_set.is_some() {
        return Replacement::by_holdfast(manifest.clone());
    }
    let mut target = Replacement::new(manifest, source, input.live, input.run);
    // A client-side Helm would try to take from the new claim what the last revision stated and the server fills in.
    let last = input.live.previous(&ObjectId::of(manifest)).unwrap_or_default();
    let is_dropped = |key: &&str| !last["spec"][key].is_null() && manifest["spec"][key].is_null();
    let would_lose_field = !target.server_side && ["storageClassName", "volumeName"].iter().any(is_dropped);
    // Helm before 4.2 fails to roll back to an object that exists and that its last revision lacks.
    let would_be_stranger = input.run.applier.operation == Operation::Rollback && last.is_null();
    target.left_to_applier = input.run.applier.creates_successors && (would_lose_field || would_be_stranger);
    target
}

/// `stored` is the target as the server would store it.
fn way_of_data(claim: &ClaimMove, stored: &Value) -> Vec<Note> {
    if !claim.copies() {
        return vec![Note::PassesVolume { volume: name(&claim.old).to_owned(), claim: name(stored).to_owned() }];
    }
    let mut notes = vec![
        Note::Copies { volume: claim.old.clone(), claim: stored.clone() },
        Note::CopyJob { image: claim.image().to_owned(), user: job::user_of(&claim.job) },
    ];
    if claim.begun {
        notes.push(Note::GoesOnFromCopy { staging: name(&claim.staging).to_owned() });
    }
    notes
}

/// What does not serve while a claim moves.
fn downtime(input: &PlanInput, data_move: &DataMove, claim: &ClaimMove, around: &ClaimSurroundings) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut paused = around.writers.pausable.clone();
    if let Some(replica) = data_move.roll.replica_of(claim) {
        let set = &data_move.roll.sets[replica.set].set;
        paused.retain(|writer| !is_or_scales(writer, &ObjectId::of(set)));
        if stateful_set::place_of(set, &replica.pod.name).is_some() {
            notes.push(Note::EvictsReplica { pod: replica.pod, for_whole_copy: !claim.live });
        }
    }
    match ids(&paused) {
        ids if ids.is_empty() && notes.is_empty() => notes.push(Note::NoWriters),
        ids if ids.is_empty() => {}
        ids if !claim.copies() => notes.push(Note::PausesForSwitch(ids)),
        ids if claim.live => notes.push(Note::PausesAfterFirstCopy(ids)),
        ids => notes.push(Note::PausesForWholeCopy(ids)),
    }
    for set in paused.iter().filter(|writer| Family::of(writer) == Family::StatefulSet && wanted_pods(writer) > 1) {
        notes.push(Note::StopsAllReplicas { set: ObjectId::of(set), replicas: wanted_pods(set) });
    }
    if !around.changeover.predecessors.is_empty() {
        notes.push(Note::StaysStopped {
            predecessors: ids(&around.changeover.predecessors),
            successors: around.changeover.successors.clone(),
            hooks: if input.run.applier.creates_successors { Some(early_hooks(input)) } else { None },
        });
    }
    let holders = holders(&claim.source);
    if !holders.is_empty() {
        notes.push(Note::ClearsFinalizers(holders));
    }
    if claim.target.left_to_applier {
        notes.push(Note::ClaimAwaitsHooks);
    }
    notes
}
