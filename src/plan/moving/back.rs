//! The way from the new volumes to the old ones. Nothing is copied on it.

use anyhow::Result;
use serde_json::Value;

use super::steps::{clears_finalizers, end_roll, pause, resume, suspend, switch};
use super::{ClaimMove, SetShape, holders, sharing};
use crate::kinds::deletion::Deleter;
use crate::kinds::{claim, placeholder};
use crate::model::object::{ObjectId, name, uid};
use crate::plan::journal::{Heading, Journal, Progress, Stage};
use crate::plan::note::{Note, Obstacle};
use crate::plan::review::{Exchange, Review, Reviewer};
use crate::plan::{Act, Facts, Intent, Phase, Section, Steps, saved, volume};
use crate::run::Request;

/// Whether the claims have to be switched back, or have never left their old volumes.
pub(in crate::plan) fn heading(facts: &Facts, journal: &Journal) -> Result<Heading> {
    let has_left = match journal.progress.stage {
        _ if journal.progress.heading == Heading::AllBack => true,
        Stage::Copying | Stage::Pausing => false,
        Stage::Switching => journal.data_move.is_committed(facts)?,
        Stage::Resuming | Stage::Replacing | Stage::HandingOver | Stage::Replaced | Stage::Ended => true,
    };
    Ok(if has_left { Heading::AllBack } else { Heading::ObjectsBack })
}

/// Why a move is ended before its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::plan) enum Cause {
    /// It was killed, and the same command goes on.
    Interruption,
    /// The next try goes on from what has been copied.
    Failure,
    Restore,
}

/// Leaves the application on its old volumes, and the journal without its move.
pub(in crate::plan) fn steps(steps: &mut Steps, journal: &Journal, heading: Heading, cause: Cause, run: &Request) {
    take_turn_back(steps, journal, heading, cause, run);
    steps.add(Act::ForgetMove);
    steps.add(Act::Record(heading.at(Stage::Replacing)));
}

fn take_turn_back(steps: &mut Steps, journal: &Journal, heading: Heading, cause: Cause, run: &Request) {
    let data_move = &journal.data_move;
    if heading != Heading::AllBack {
        suspend(steps, journal, heading);
        for claim in data_move.claims.iter().filter(|claim| claim.copies()) {
            let is_kept = cause == Cause::Interruption || (cause == Cause::Failure && claim.begun);
            let act = if is_kept { Act::KeepCopy } else { Act::DiscardCopy };
            steps.add_for(&claim.staging, act(Box::new(claim.clone())));
        }
    } else if journal.progress.stage == Stage::Resuming {
        resume(steps, data_move, heading);
    } else {
        steps.phase = Phase::Switching;
        // Someone may have started a writer that an interrupted run had paused.
        pause(steps, data_move);
        steps.add(Act::Record(heading.at(Stage::Switching)));
        switch(steps, data_move, heading, run);
    }
}

/// Ends a move of several turns, with every replica at work. Those that have moved stay on their new volumes. It gives
/// the journal as it is then.
pub(in crate::plan) fn stop_roll(
    steps: &mut Steps,
    facts: &Facts,
    journal: &Journal,
    cause: Cause,
    run: &Request,
) -> Result<Journal> {
    let data_move = &journal.data_move;
    let Progress { heading: earlier, stage } = journal.progress;
    steps.phase = Phase::Switching;
    for (at, rolled) in data_move.roll.sets.iter().enumerate().filter(|(_, rolled)| rolled.replacing.is_some()) {
        steps.add_for(&rolled.set, Act::CompleteSet(at));
    }
    let is_committed = heading(facts, journal)? == Heading::AllBack;
    let goes_on = earlier == Heading::Forward && (stage == Stage::Resuming || cause == Cause::Interruption);
    let has_moved = is_committed && goes_on;
    if has_moved && stage == Stage::Resuming {
        resume(steps, data_move, earlier);
    } else if has_moved {
        switch(steps, data_move, earlier, run);
    } else if is_committed {
        steps.add(Act::Record(Heading::AllBack.at(stage)));
        take_turn_back(steps, journal, Heading::AllBack, cause, run);
    } else {
        take_turn_back(steps, journal, earlier, cause, run);
    }
    let has_only_copied = !is_committed && data_move.roll.done.is_empty();
    let (shape, next) = match cause {
        Cause::Interruption if has_only_copied => (SetShape::Interrupted, Heading::Forward.at(Stage::Copying)),
        Cause::Interruption => (SetShape::Interrupted, Heading::Forward.at(Stage::Replacing)),
        Cause::Failure => (SetShape::Old, Heading::ObjectsBack.at(Stage::Ended)),
        Cause::Restore => (SetShape::Old, Heading::Forward.at(Stage::Replacing)),
    };
    let mut stopped = Journal { progress: next, ..journal.clone() };
    end_roll(steps, &mut stopped.data_move, shape, has_moved, next);
    Ok(stopped)
}

/// The sections for the claims of a turn that [`stop_roll`] has given up.
pub(in crate::plan) fn unused_copies(turn: &[ClaimMove], stopped: &Journal) -> Vec<Section> {
    let mut sections = Vec::new();
    for claim in turn.iter().filter(|claim| stopped.data_move.claims.iter().all(|moved| moved.id() != claim.id())) {
        let note = Note::CopyIsUnused { volume: name(&claim.old).to_owned() };
        sections.push(Section::new(Intent::Restore(claim.id()), vec![note]));
    }
    sections
}

/// `has_consent` tells whether the operator has named a claim or a StatefulSet. `may_have_orphans` says that
/// the writers may lack their owners, which earlier steps give back.
pub(in crate::plan) fn sections(
    facts: &Facts,
    run: &Request,
    journal: &Journal,
    has_consent: &dyn Fn(&Value) -> bool,
    may_have_orphans: bool,
) -> Result<Vec<Section>> {
    // A run that is already on its way back was cleared for that.
    let is_cleared = journal.progress.heading == Heading::AllBack;
    let mut sections = Vec::new();
    for claim in &journal.data_move.claims {
        let volume = name(&claim.old).to_owned();
        let moved = claim.moved_claim(facts)?;
        let can_come_back = volume::can_come_back(facts, &claim.old, &claim.source)?
            || volume::can_come_back(facts, &claim.old, claim.last_holder_of_old())?;
        let review = if !can_come_back {
            Review::refused(Obstacle::OldVolumeIsGone(volume))
        } else if has_third_volume(facts, claim, moved.as_ref())? {
            Review::refused(Obstacle::HasThirdVolume)
        } else if let Some(moved) = moved {
            let mut review = review_removal(facts, claim, &moved)?;
            // The pods get their owner back first. The pause then looks at the writers again.
            if may_have_orphans {
                review.obstacles.retain(|obstacle| !matches!(obstacle, Obstacle::Hazard(_)));
            }
            if !is_cleared {
                review.obstacles.extend(obstacle_to_return(facts, run, claim, &moved)?);
            }
            if !is_cleared && !has_consent(claim.successor()) {
                review.obstacles.push(Obstacle::NeedsConsent(review.notes.clone(), ObjectId::of(claim.successor())));
            }
            review.notes.push(Note::PausesToGoBack { volume });
            review
        } else {
            Review { notes: vec![Note::CopyIsUnused { volume }], ..Review::default() }
        };
        sections.push(review.section(Intent::Restore(claim.id())));
    }
    Ok(sections)
}

/// Whether the source's name is that of a claim with neither the old volume nor the new one.
fn has_third_volume(facts: &Facts, claim: &ClaimMove, moved: Option<&Value>) -> Result<bool> {
    let Some(now) = facts.by_name(&claim.source)? else { return Ok(false) };
    Ok(moved.map(uid) != Some(uid(&now)) && !placeholder::is(&now) && claim::volume_name(&now) != name(&claim.old))
}

fn review_removal(facts: &Facts, claim: &ClaimMove, moved: &Value) -> Result<Review> {
    let reviewer = Reviewer { facts, deleter: Deleter::Restore, stream: &[], moving: &[ObjectId::of(moved)] };
    Ok(reviewer.review(&[Exchange::new(moved.clone(), saved::creation(&claim.source), true)])?.remove(0))
}

/// Why the writers of the moved claim cannot go on with the old volume.
fn obstacle_to_return(facts: &Facts, run: &Request, claim: &ClaimMove, moved: &Value) -> Result<Option<Obstacle>> {
    let holders = holders(moved);
    if !holders.is_empty() && !clears_finalizers(claim, run) {
        return Ok(Some(Obstacle::HeldByFinalizers(holders)));
    }
    // The old manifests bring back the workloads that they have, and one may be waiting for its claim already.
    let waiting = sharing::running_on(facts, &claim.source)?;
    let running = sharing::running_on(facts, moved)?;
    let is_awaited = waiting.iter().any(|workload| running.iter().all(|writer| uid(writer) != uid(workload)));
    let is_newcomer = |writer: &Value| claim.known.as_ref().is_some_and(|known| !known.has(writer));
    let clashing = running.iter().find(|writer| is_awaited || is_newcomer(writer));
    Ok(clashing.map(|writer| sharing::clash(writer, None, &run.target)))
}
