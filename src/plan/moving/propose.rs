//! Finds out whether each claim's data can move, and dry-runs what that takes.

use anyhow::Result;
use serde_json::{Value, json};

use super::candidates::{MoveCandidate, candidates};
use super::{ClaimMove, DataMove, KnownWriters, holders, job, safeguards, sharing, writers_of};
use crate::kinds::deletion::Deleter;
use crate::kinds::workload::counts_ready_pods;
use crate::kinds::writers::{COPY_LABEL, Writers};
use crate::kinds::{claim, pod, volume};
use crate::live::server::Verb;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, name, namespace, uid};
use crate::model::path::FieldPath;
use crate::model::words::short_digest;
use crate::plan::journal::Readiness;
use crate::plan::note::{Note, Obstacle, ids};
use crate::plan::recreate::PlanInput;
use crate::plan::replacement::Replacement;
use crate::plan::review::{Exchange, Review, Reviewer, missing_right};
use crate::plan::{Facts, Intent, Section, write_of};

/// Annotations by which an applier would take the staging claim for its own, and prune it.
const APPLIER_ANNOTATIONS: [&str; 6] =
    ["helm.sh/", "kubectl.kubernetes.io/", "argoproj.io/", "k14s.io/", "fluxcd.io/", "holdfast/"];

/// The moves that a run would make.
#[derive(Default)]
pub(in crate::plan) struct MoveProposal {
    pub(in crate::plan) data_move: DataMove,
    /// The workloads that it stops.
    pub(in crate::plan) stopped: Vec<Readiness>,
    reviews: Vec<(ObjectId, Review)>,
}

/// One claim, while its move is worked out.
struct Proposed<'a> {
    facts: &'a Facts<'a>,
    input: &'a PlanInput<'a>,
    candidate: &'a MoveCandidate,
    target: Replacement,
    writers: Writers,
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
                let proposed = Proposed { facts, input, candidate, target, writers };
                if !proposal.add(&proposed, stream, &mut review)? {
                    continue;
                }
            }
            proposal.reviews.push((ObjectId::of(&candidate.source), review));
        }
        Ok(proposal)
    }

    /// Adds the claim's move, or what stands in its way to the review. It is false if a move would change nothing.
    fn add(&mut self, proposed: &Proposed, stream: &[Value], review: &mut Review) -> Result<bool> {
        let Proposed { facts, input, writers, .. } = proposed;
        let claim = match proposed.claim_move(review)? {
            Ok(Some(claim)) => claim,
            Ok(None) => return Ok(false),
            Err(obstacle) => {
                review.obstacles.push(obstacle);
                return Ok(true);
            }
        };
        review.obstacles.extend(sharing::obstacle(facts, input, stream, &claim.target.body, writers)?);
        // No claim then has the source's name when the applier starts.
        if claim.target.left_to_applier || name(&claim.source) != name(&claim.target.body) {
            review.obstacles.extend(input.lookups.obstacle(&claim.id()));
        }
        for workload in writers.running().filter(|workload| counts_ready_pods(workload)) {
            if self.stopped.iter().all(|known| known.id != ObjectId::of(workload)) {
                self.stopped.push(Readiness::of(workload));
            }
        }
        self.data_move.claims.push(claim);
        Ok(true)
    }

    pub(in crate::plan) fn is_empty(&self) -> bool {
        self.reviews.is_empty()
    }

    pub(in crate::plan) fn has_claim(&self, id: &ObjectId) -> bool {
        self.reviews.iter().any(|(claim, _)| claim == id)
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
    let MoveCandidate { source, manifest, .. } = candidate;
    if manifest.is_null() {
        return Some(Obstacle::UnclearSuccessor { claim: name(source).to_owned() });
    }
    let mut others = all.iter().filter(|other| uid(&other.source) != uid(source));
    if others.any(|other| ObjectId::of(&other.manifest) == ObjectId::of(manifest)) {
        return Some(Obstacle::SharedSuccessor { claim: name(manifest).to_owned() });
    }
    if !input.run.consents_to(candidate.owner()) {
        return Some(Obstacle::StopsWriters(ObjectId::of(candidate.owner())));
    }
    None
}

/// The claim that is to have the data.
fn target_of(input: &PlanInput, MoveCandidate { source, manifest, set, .. }: &MoveCandidate) -> Replacement {
    if set.is_some() {
        return Replacement::by_holdfast(manifest.clone());
    }
    let mut target = Replacement::new(manifest, source, input.live, input.run);
    // A client-side Helm would try to take from the new claim what the last revision stated and the server fills in.
    let last = input.live.previous(&ObjectId::of(manifest)).unwrap_or_default();
    let is_dropped = |key: &&str| !last["spec"][key].is_null() && manifest["spec"][key].is_null();
    target.left_to_applier = input.run.applier.creates_successors
        && !target.server_side
        && ["storageClassName", "volumeName"].iter().any(is_dropped);
    target
}

fn staging_of(source: &Value, target: &Value) -> Value {
    let digest = short_digest(&format!("{} {} {}", uid(source), name(target), target["spec"]));
    let name = format!("holdfast-{:.30}-{digest}", name(target).replace('.', "-"));
    let mut annotations = target["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| APPLIER_ANNOTATIONS.iter().all(|part| !key.contains(part)));
    let mut staging = json!({"apiVersion": "v1", "kind": claim::KIND, "spec": target["spec"], "metadata": {
        "name": name, "namespace": namespace(source), "labels": {COPY_LABEL: name}, "annotations": annotations,
    }});
    for key in ["dataSource", "dataSourceRef"] {
        FieldPath::of(&["spec", key]).remove(&mut staging);
    }
    staging
}

impl Proposed<'_> {
    /// Gives the move, or what stands in its way. None if it would change nothing.
    fn claim_move(&self, review: &mut Review) -> Result<Result<Option<ClaimMove>, Obstacle>> {
        let Self { facts, input, candidate, target, writers } = self;
        let MoveCandidate { source, set, templates, .. } = candidate;
        let Some(old) = review.volume.take() else { return Ok(Err(Obstacle::LostItsVolume)) };
        let staging = staging_of(source, &target.body);
        let mut stored = match facts.by_name(&staging)? {
            Some(stored) => stored,
            None => match facts.dry_run(&write_of(&staging, Verb::Create, staging.clone()))? {
                Ok(stored) => stored,
                Err(status) => return Ok(Err(Obstacle::NoSecondVolume { why: facts.refusal(&staging, &status) })),
            },
        };
        stored["metadata"]["name"] = name(&target.body).into();
        if set.is_some() && claim::is_alike(source, &stored) {
            return Ok(Ok(None));
        }
        let (old_volume, clears_finalizers) = input.run.policy.disposal_for(candidate.owner(), &[FieldPath::default()]);
        let held = [holders(source), holders(&stored)].into_iter().find(|finalizers| !finalizers.is_empty());
        if !clears_finalizers && let Some(finalizers) = held {
            return Ok(Err(Obstacle::HeldByFinalizers(finalizers)));
        }
        if let Some(obstacle) = unbindable(facts, &stored)? {
            return Ok(Err(obstacle));
        }
        let image = input.run.policy.copy_image.as_deref().unwrap_or(job::DEFAULT_IMAGE);
        let job = match job::admitted(facts, source, &staging, writers, image)? {
            Ok(job) => job,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        if let Some(obstacle) = self.missing_right(&staging)? {
            return Ok(Err(obstacle));
        }
        let claim = ClaimMove {
            source: source.clone(),
            old,
            target: target.clone(),
            staging,
            new: None,
            job,
            live: !claim::is_for_one_pod(source) || writers.pods.is_empty(),
            begun: false,
            set: set.clone(),
            templates: templates.clone(),
            old_volume,
            known: Some(KnownWriters::new(facts, writers, set.as_ref())?),
            stated: safeguards::stated_keys(source, input.live),
        };
        // The assessment's last note tells of the pods that have ended, which the move deletes.
        let ended_pods = if writers.ended.is_empty() { None } else { review.notes.pop() };
        review.notes = self.explain(&claim, stored);
        review.notes.extend(ended_pods);
        review.notes.push(Note::OldData(claim.old_data(&input.run.target)));
        Ok(Ok(Some(claim)))
    }

    fn missing_right(&self, staging: &Value) -> Result<Option<Obstacle>> {
        // A set whose template is renamed is created again.
        if let MoveCandidate { set: Some(set), templates: Some((old, new)), .. } = self.candidate
            && old != new
        {
            for verb in ["create", "delete"] {
                if let Some(obstacle) = missing_right(self.facts, verb, set)? {
                    return Ok(Some(obstacle));
                }
            }
        }
        if !self.facts.may("patch", "v1", &ObjectId::new("", volume::KIND, None, name(staging)))? {
            return Ok(Some(Obstacle::MayNotPatchNewVolume));
        }
        if !self.facts.may("watch", "v1", &ObjectId::new("", pod::KIND, namespace(staging), ""))? {
            return Ok(Some(Obstacle::MayNotWatchPods));
        }
        Ok(None)
    }

    /// `stored` is the target as the server would store it.
    fn explain(&self, claim: &ClaimMove, stored: Value) -> Vec<Note> {
        let paused = ids(&self.writers.pausable);
        let mut notes = vec![
            Note::Copies { volume: claim.old.clone(), claim: stored },
            Note::CopyJob { image: claim.image().to_owned(), user: job::user_of(&claim.job) },
        ];
        notes.push(match paused {
            paused if paused.is_empty() => Note::NoWriters,
            paused if claim.live => Note::PausesAfterFirstCopy(paused),
            paused => Note::PausesForWholeCopy(paused),
        });
        let holders = holders(&claim.source);
        if !holders.is_empty() {
            notes.push(Note::ClearsFinalizers(holders));
        }
        notes.push(Note::CarriesMetadata { is_retained: volume::is_retained(&claim.old) });
        if claim.target.left_to_applier {
            notes.push(Note::ClaimAwaitsHooks);
        }
        notes
    }
}

/// Why a staging claim would stay Pending, beyond a class that does not exist.
fn unbindable(facts: &Facts, staging: &Value) -> Result<Option<Obstacle>> {
    let named = claim::volume_name(staging);
    if !named.is_empty() {
        let volume = facts.read("v1", &claim::volume_id(staging))?;
        let is_free = volume.is_some_and(|volume| volume["spec"]["claimRef"].is_null());
        let can_bind = is_free || claim::is_bound(staging);
        return Ok(if can_bind { None } else { Some(Obstacle::NamedVolumeIsTaken(named.to_owned())) });
    }
    if !claim::storage_class(staging).is_empty() {
        return Ok(None);
    }
    let List::Known(volumes) = facts.list("v1", volume::KIND, None)? else { return Ok(None) };
    let fits = |volume: &Value| claim::storage_class(volume).is_empty() && volume["status"]["phase"] == "Available";
    Ok(if volumes.iter().any(fits) { None } else { Some(Obstacle::NoClass) })
}
