//! The way from the new volumes to the old ones. Nothing is copied on it.

use anyhow::Result;
use serde_json::Value;

use super::steps::{clears_finalizers, discard, resume, suspend, switch};
use super::{ClaimMove, DataMove, holders, sharing};
use crate::kinds::claim;
use crate::kinds::deletion::Deleter;
use crate::model::object::{ObjectId, name, uid};
use crate::plan::journal::{Heading, Journal, Stage};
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

/// Leaves the application on its old volumes, and the journal without its move.
pub(in crate::plan) fn steps(steps: &mut Steps, journal: &Journal, heading: Heading, run: &Request) {
    if heading != Heading::AllBack {
        suspend(steps, journal, heading);
        discard(steps, &journal.data_move, &mut DataMove::default());
        steps.add(Act::ForgetMove);
        steps.add(Act::Record(heading.at(Stage::Replacing)));
        return;
    }
    if journal.progress.stage == Stage::Resuming {
        return resume(steps, heading);
    }
    steps.phase = Phase::Switching;
    // Someone may have started a writer that an interrupted run had paused.
    steps.add(Act::PauseWriters);
    steps.add(Act::Record(heading.at(Stage::Switching)));
    switch(steps, &journal.data_move, heading, run);
}

/// `has_consent` tells whether the operator has named a claim or a StatefulSet.
pub(in crate::plan) fn sections(
    facts: &Facts,
    run: &Request,
    journal: &Journal,
    has_consent: &dyn Fn(&Value) -> bool,
) -> Result<Vec<Section>> {
    // A run that is already on its way back was cleared for that.
    let is_cleared = journal.progress.heading == Heading::AllBack;
    let mut sections = Vec::new();
    for claim in &journal.data_move.claims {
        let volume = name(&claim.old).to_owned();
        let moved = claim.moved_claim(facts)?;
        let review = if !volume::can_come_back(facts, &claim.old, &claim.source)? {
            Review::refused(Obstacle::OldVolumeIsGone(volume))
        } else if has_third_volume(facts, claim, moved.as_ref())? {
            Review::refused(Obstacle::HasThirdVolume)
        } else if let Some(moved) = moved {
            let mut review = review_removal(facts, claim, &moved)?;
            // The pods get their owner back first. The pause then looks at the writers again.
            if journal.progress.stage == Stage::HandingOver {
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
    Ok(moved.map(uid) != Some(uid(&now)) && claim::volume_name(&now) != name(&claim.old))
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
