//! Plans the way back to a journal's old objects. Their replacements are removed with the same care as they were.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::handover::steps::Found;
use super::handover::{self, HandedWorkload, Handover, HandoverProposal};
use super::journal::{Current, Heading, Journal, JournalEntry, Readiness, Replacements, Stage};
use super::moving::back::Cause;
use super::note::{Note, Obstacle};
use super::review::{Exchange, Review, Reviewer};
use super::{Act, Facts, FailureScope, Intent, Phase, Plan, Section, Steps, changes, finish, moving, saved, volume};
use crate::kinds::Family;
use crate::kinds::deletion::Deleter;
use crate::kinds::volume::reclaim_policy;
use crate::kinds::workload::{counts_ready_pods, has_ended};
use crate::model::object::{ObjectId, name, uid};
use crate::run::Request;

/// What is put back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Every object, whatever has its name now, and the old volumes.
    Backup,
    /// The same, as far as a restore that was killed had been cleared to go.
    Interrupted,
    /// What a failed run has replaced. It deletes only what that run created, and takes no moved data back.
    Run,
    /// The same, and the old volumes, where nothing has run on the moved data.
    RunWithData,
    /// As `Run`, but `helm rollback` follows, and rolls the pods.
    RunBeforeRollback,
    /// What a failed run has left missing. The replacements stay.
    Missing,
}

impl Extent {
    fn follows_failure(self) -> bool {
        !matches!(self, Self::Backup | Self::Interrupted)
    }
}

/// One entry's way back.
struct Comeback<'a> {
    entry: &'a JournalEntry,
    current: Current,
    review: Review,
    /// Whether it is outside the extent.
    stays: bool,
}

struct Undo<'a> {
    facts: &'a Facts<'a>,
    run: &'a Request,
    journal: &'a Journal,
    extent: Extent,
    /// One for each entry.
    comebacks: Vec<Comeback<'a>>,
    handover: Handover,
}

/// Its steps put back all that can be, whatever stands in the way of the rest.
pub(crate) fn plan(facts: &Facts, run: &Request, journal: &Journal, extent: Extent) -> Result<Plan> {
    let facts = &facts.for_one_plan();
    let (saved, here) = (&journal.cluster, facts.identity()?);
    ensure!(
        saved.is(&here),
        "the backup is of another cluster: it was made in context {} ({}), and this is context {} ({})",
        saved.context,
        saved.server,
        here.context,
        here.server
    );
    let mut steps = Steps::new(Phase::Undoing);
    let mut plan = Plan { leases: journal.leases(), ..Plan::default() };
    let is_rolling = journal.data_move.roll.is_under_way();
    let mut journal = journal.clone();
    if is_rolling {
        let turn = journal.data_move.claims.clone();
        journal = moving::back::stop_roll(&mut steps, facts, &journal, Cause::Restore, run)?;
        plan.sections.extend(moving::back::unused_copies(&turn, &journal));
    }
    let journal = &journal;
    let mut undo = Undo { facts, run, journal, extent, comebacks: Vec::new(), handover: Handover::default() };
    undo.look_at_entries()?;
    undo.review_removals()?;
    undo.keep_handover_together();

    plan.sections.extend(undo.comebacks.iter().map(Comeback::section));
    let mut takes_data_back = false;
    if !extent.follows_failure() || extent == Extent::RunWithData {
        let has_consent = |object: &Value| extent == Extent::RunWithData || undo.has_consent(object);
        let data = moving::back::sections(facts, run, journal, &has_consent, is_rolling || undo.is_handing_over())?;
        takes_data_back = !data.is_empty() && data.iter().all(|section| section.obstacles.is_empty());
        plan.sections.extend(data);
    }
    plan.steps = undo.steps(steps, takes_data_back, plan.is_refused())?.into_list();
    Ok(plan)
}

/// Whether a plan of this module finds every object in place.
pub(crate) fn is_idle(plan: &Plan) -> bool {
    let is_in_place = |note: &Note| matches!(note, Note::NeverDeleted | Note::AlreadyBack);
    let is_idle =
        |section: &Section| matches!(section.intent, Intent::Leave(_)) || section.notes.iter().any(is_in_place);
    plan.sections.iter().all(is_idle)
}

/// Whether it leaves an object that is not the old one.
pub(crate) fn leaves_others(plan: &Plan) -> bool {
    plan.sections.iter().any(|section| matches!(section.intent, Intent::Leave(_)))
}

impl Undo<'_> {
    /// Whether the operator lets an object that holds data be removed.
    fn has_consent(&self, object: &Value) -> bool {
        match self.extent {
            Extent::Interrupted => self.journal.displaces(object),
            Extent::Backup => self.journal.displaces(object) || self.run.consents_to(object),
            Extent::Run | Extent::RunWithData | Extent::RunBeforeRollback | Extent::Missing => {
                self.run.consents_to(object)
            }
        }
    }

    fn is_handing_over(&self) -> bool {
        self.journal.progress.stage == Stage::HandingOver
    }

    fn look_at_entries(&mut self) -> Result<()> {
        let handed_over = self.journal.handover.workload_ids();
        for entry in &self.journal.entries {
            let mut comeback = Comeback::new(self.facts, entry, self.extent, &self.journal.entries)?;
            // Halfway through a hand-over the old owner can be paused, going or gone, and its pods still need one.
            let lacks_successor = !matches!(comeback.current, Current::Other(_));
            if self.is_handing_over() && lacks_successor && handed_over.contains(&entry.id()) {
                comeback.stays = false;
                comeback.review.obstacles.clear();
            }
            self.comebacks.push(comeback);
        }
        Ok(())
    }

    /// Reviews the removal of each object that has an old one's name, and plans to hand its pods back.
    fn review_removals(&mut self) -> Result<()> {
        let reviewer = Reviewer { facts: self.facts, deleter: Deleter::Restore, stream: &[], moving: &[] };
        let mut places = Vec::new();
        let mut exchanges = Vec::new();
        for (at, comeback) in self.comebacks.iter().enumerate() {
            if let Some(now) = comeback.displaced() {
                places.push(at);
                exchanges.push(Exchange::new(now.clone(), saved::creation(&comeback.entry.old), self.has_consent(now)));
            }
        }
        let mut proposal = HandoverProposal::default();
        if self.is_handing_over() {
            proposal.handover = self.journal.handover.reversed(self.facts)?;
        } else {
            let mut workloads = Vec::new();
            for (at, may_keep_pods) in reviewer.may_keep_pods(&exchanges)?.into_iter().enumerate() {
                let (now, old) = (&exchanges[at].current, &self.comebacks[places[at]].entry.old);
                if may_keep_pods && self.extent == Extent::RunBeforeRollback {
                    workloads.push(HandedWorkload::back_to_stand_in(now, old));
                } else if may_keep_pods {
                    workloads.push(HandedWorkload::back(self.facts, now.clone(), old)?);
                }
            }
            proposal = HandoverProposal::new(self.facts, workloads, &self.journal.selecting)?;
        }
        let handed_over = proposal.handover.workload_ids();
        for exchange in &mut exchanges {
            exchange.hands_over = handed_over.contains(&ObjectId::of(&exchange.current));
        }
        for (at, review) in places.into_iter().zip(reviewer.review(&exchanges)?) {
            self.comebacks[at].review = review;
        }
        for comeback in &mut self.comebacks {
            comeback.explain(self.extent);
            comeback.review.notes.extend(proposal.notes.remove(&comeback.entry.id()).unwrap_or_default());
        }
        self.handover = Handover { goes_back: true, ..proposal.handover };
        Ok(())
    }

    /// The workloads of a hand-over go together or not at all, since they share their bridges.
    fn keep_handover_together(&mut self) {
        let handed_over = self.handover.workload_ids();
        let mut members = Vec::from_iter(&mut self.comebacks);
        members.retain(|comeback| handed_over.contains(&comeback.entry.id()));
        let Some(blocked) = members.iter().find(|comeback| !comeback.is_possible()) else { return };
        let blocked = blocked.entry.id();
        for comeback in members.into_iter().filter(|comeback| comeback.is_possible()) {
            comeback.review.obstacles.push(Obstacle::GoesBackWith(blocked.clone()));
        }
        self.handover = Handover::default();
    }

    fn steps(&self, mut steps: Steps, takes_data_back: bool, is_refused: bool) -> Result<Steps> {
        let mut journal = self.journal.clone();
        if takes_data_back && journal.has_moved_data() && journal.progress.stage == Stage::Resuming {
            moving::steps::resume(&mut steps, &journal.data_move, journal.progress.heading);
            steps.add(Act::Record(journal.progress.heading.at(Stage::Replacing)));
            journal.progress.stage = Stage::Replacing;
        }
        let heading = match self.extent {
            // The run goes on, so a rerun must not take it for a restore.
            Extent::Missing => Heading::Forward,
            _ if takes_data_back => moving::back::heading(self.facts, &journal)?,
            _ if journal.progress.heading == Heading::AllBack => Heading::AllBack,
            _ => Heading::ObjectsBack,
        };
        if journal.progress.stage >= Stage::Replaced {
            journal.progress.stage = Stage::Replacing;
        }
        self.prepare(&mut steps, heading, journal.progress.stage);
        self.put_all_back(&mut steps, heading)?;
        if self.handover.has_work() {
            journal.progress.stage = Stage::Replacing;
        }
        if takes_data_back {
            moving::back::steps(&mut steps, &journal, heading, Cause::Restore, self.run);
            journal.progress.stage = Stage::Replacing;
        }
        steps.phase = Phase::Undoing;
        if is_refused && heading == Heading::AllBack && !takes_data_back {
            return Ok(steps);
        }
        if is_refused || self.extent == Extent::Missing {
            // The operator has yet to clear the way for the rest, so the run stays unfinished.
            steps.add(Act::Record(Heading::Forward.at(journal.progress.stage)));
        } else if self.extent.follows_failure() {
            steps.add(Act::Record(heading.at(Stage::Ended)));
        } else {
            steps.add(Act::Close(heading.at(Stage::Ended)));
            finish::await_ready(&mut steps, self.workloads_put_back(takes_data_back));
        }
        Ok(steps)
    }

    /// Notes in the journal what is about to be removed.
    fn prepare(&self, steps: &mut Steps, heading: Heading, stage: Stage) {
        let mut entries = self.journal.entries.clone();
        let mut removes_any = false;
        for (entry, Comeback { review, .. }) in entries.iter_mut().zip(&self.comebacks) {
            let Some(assessed) = &review.assessed else { continue };
            removes_any = true;
            for object in [assessed.object()].into_iter().chain(&review.volume).chain(&review.contents) {
                if entry.displaced.iter().all(|saved| uid(saved) != uid(object)) {
                    entry.displaced.push(object.clone());
                }
            }
        }
        let is_left_halfway = self.is_handing_over() && !self.handover.has_work();
        let handover = if is_left_halfway { self.journal.handover.clone() } else { self.handover.clone() };
        steps.phase = Phase::Undoing;
        steps.add(Act::PrepareUndo(Box::new(Replacements { entries, handover, selecting: Vec::new() })));
        // What a restore removes can be saved nowhere else. After a failure, only what the manifests have is removed.
        if removes_any && !self.extent.follows_failure() {
            steps.add(Act::Save(heading.at(stage)));
        } else {
            steps.add(Act::Record(heading.at(stage)));
        }
    }

    fn put_all_back(&self, steps: &mut Steps, heading: Heading) -> Result<()> {
        let handed_over = self.handover.workload_ids();
        let mut going_back = Vec::from_iter(self.comebacks.iter().enumerate());
        going_back.retain(|(_, comeback)| comeback.is_possible() && !comeback.stays);
        for (at, comeback) in going_back.iter().rev().filter(|(_, comeback)| comeback.review.goes_first) {
            comeback.make_room(steps, *at, self.clears_finalizers());
        }
        let (early, late): (Vec<_>, Vec<_>) =
            going_back.into_iter().partition(|(_, comeback)| Family::of(&comeback.entry.old) < Family::Service);
        for (at, comeback) in early {
            comeback.put_back(steps, at, self.clears_finalizers());
        }
        if self.handover.has_work() {
            let found =
                if self.is_handing_over() { Found::read(self.facts, &self.handover)? } else { Found::default() };
            steps.scope = FailureScope::Handover;
            steps.add(Act::Record(heading.at(Stage::HandingOver)));
            handover::steps::all(steps, &self.handover, &found);
            steps.add(Act::Record(heading.at(Stage::Replacing)));
            steps.phase = Phase::Undoing;
        }
        for (at, comeback) in late {
            if handed_over.contains(&comeback.entry.id()) {
                comeback.restart_pods(steps, at);
            } else {
                comeback.put_back(steps, at, self.clears_finalizers());
            }
        }
        steps.scope = FailureScope::Plan;
        Ok(())
    }

    fn clears_finalizers(&self) -> bool {
        self.run.policy.clear_finalizers && !self.extent.follows_failure()
    }

    fn workloads_put_back(&self, takes_data_back: bool) -> Vec<Readiness> {
        let mut workloads = if takes_data_back { self.journal.stopped.clone() } else { Vec::new() };
        for Comeback { entry, current, .. } in self.comebacks.iter().filter(|comeback| comeback.is_possible()) {
            if counts_ready_pods(&entry.old) && !matches!(current, Current::Old(_)) {
                workloads.push(Readiness::of(&entry.old));
            }
        }
        workloads
    }
}

impl<'a> Comeback<'a> {
    fn new(facts: &Facts, entry: &'a JournalEntry, extent: Extent, all: &[JournalEntry]) -> Result<Self> {
        let current = entry.current(facts)?;
        let stays = match &current {
            Current::Other(_) if extent == Extent::Missing => true,
            Current::Other(_) | Current::Nothing | Current::Terminating => extent.follows_failure() && !entry.deleted,
            Current::Old(_) | Current::Copy(_) => false,
        };
        let mut review = Review::default();
        if !stays && !current.is_in_place() {
            let obstacle = match &current {
                _ if !extent.follows_failure() => None,
                Current::Other(now) if !entry.has_created(now) => Some(Obstacle::CreatedByOther),
                // The failed run has already waited for it.
                Current::Terminating => Some(Obstacle::StillBeingDeleted),
                _ => None,
            };
            review.obstacles.extend(loss(facts, entry, all)?.or(obstacle));
        }
        Ok(Self { entry, current, review, stays })
    }

    /// The object that must go to make room.
    fn displaced(&self) -> Option<&Value> {
        match &self.current {
            Current::Other(now) if self.is_possible() && !self.stays => Some(now),
            _ => None,
        }
    }

    fn is_possible(&self) -> bool {
        self.review.obstacles.is_empty()
    }

    fn section(&self) -> Section {
        let id = self.entry.id();
        self.review.section(if self.stays { Intent::Leave(id) } else { Intent::Restore(id) })
    }

    fn explain(&mut self, extent: Extent) {
        let (entry, notes) = (self.entry, &mut self.review.notes);
        match &self.current {
            _ if self.stays => return,
            Current::Old(_) => return notes.push(Note::NeverDeleted),
            Current::Copy(_) => return notes.push(Note::AlreadyBack),
            Current::Terminating => notes.push(Note::StillGoing),
            Current::Nothing => notes.push(Note::Missing),
            Current::Other(now) => {
                notes.insert(0, Note::DisplacesReplacement);
                if !extent.follows_failure() {
                    notes.extend(changes::notes(entry, now));
                }
            }
        }
        if let Some(volume) = &entry.volume {
            let reclaim_policy = reclaim_policy(volume).to_owned();
            notes.push(Note::BindsSavedVolume { volume: name(volume).to_owned(), reclaim_policy });
        }
        if !entry.contents.is_empty() {
            notes.push(Note::RestoresContents(entry.contents.len()));
        }
        if has_ended(&entry.old) {
            notes.push(Note::ComesBackSuspended);
        }
        if !entry.growth.is_empty() {
            notes.push(Note::StaysGrown);
        }
    }

    /// Adds the steps that free the old object's name.
    fn make_room(&self, steps: &mut Steps, at: usize, clears_finalizers: bool) {
        if self.current.is_in_place() {
            return;
        }
        let old = &self.entry.old;
        steps.scope = FailureScope::Object(at);
        let going = match &self.review.assessed {
            Some(assessed) => {
                steps.add_for(assessed.object(), Act::Displace(assessed.clone()));
                assessed.object()
            }
            None => old,
        };
        let clears_finalizers = clears_finalizers || self.entry.clear_finalizers;
        steps.add_for(going, Act::AwaitGone { object: going.clone(), clears_finalizers });
        if Family::of(old) == Family::StatefulSet {
            steps.add_for(old, Act::StopOrphans { next: old.clone(), all: self.review.goes_first });
            steps.add_for(old, Act::StopSurplusPods(at));
        }
    }

    fn put_back(&self, steps: &mut Steps, at: usize, clears_finalizers: bool) {
        let old = &self.entry.old;
        if !self.review.goes_first {
            self.make_room(steps, at, clears_finalizers);
        }
        steps.scope = FailureScope::Object(at);
        if !self.current.is_in_place() {
            if let Some(volume) = &self.entry.volume {
                steps.add_for(volume, Act::ReserveVolume { volume: volume.clone(), claim: old.clone() });
            }
            steps.add_for(old, Act::Restore(at));
        }
        steps.add_for(old, Act::CompleteRestore(at));
    }

    /// The pods that a StatefulSet has got back may have the volumes or the DNS names of its replacement.
    fn restart_pods(&self, steps: &mut Steps, at: usize) {
        if let Current::Other(replacement) = &self.current
            && Family::of(replacement) == Family::StatefulSet
        {
            steps.scope = FailureScope::Handover;
            steps.add_for(&self.entry.old, Act::RestartForVolumes(at));
            finish::restart_for_service(steps, at, replacement, &self.entry.old);
        }
    }
}

/// Why an entry can never come back.
fn loss(facts: &Facts, entry: &JournalEntry, all: &[JournalEntry]) -> Result<Option<Obstacle>> {
    if Family::of(&entry.old) == Family::Pod && has_ended(&entry.old) {
        return Ok(Some(Obstacle::WouldRunAgain));
    }
    match entry.lasting_volume(all) {
        Some(saved) if !volume::can_come_back(facts, saved, &entry.old)? => {
            Ok(Some(Obstacle::VolumeIsGone(name(saved).to_owned())))
        }
        _ => Ok(None),
    }
}
