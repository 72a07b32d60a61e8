//! The order of a move's steps. Between any two, the data has a volume that is retained, and at most one writer.

use std::time::Duration;

use anyhow::{Context, Result};

use super::job::CopyTask;
use super::{ClaimMove, DataMove, SetShape};
use crate::model::path::FieldPath;
use crate::plan::journal::{Heading, Journal, Progress, Stage};
use crate::plan::{Act, FailureScope, Phase, Steps};
use crate::run::Request;

const DEFAULT_MAX_DOWNTIME: Duration = Duration::from_secs(300);

pub(crate) fn max_downtime(run: &Request) -> Result<Duration> {
    let given = run.policy.max_downtime.as_deref().map(humantime::parse_duration).transpose();
    Ok(given.context("the policy's maxDowntime")?.unwrap_or(DEFAULT_MAX_DOWNTIME))
}

/// Adds the steps of all turns, and leaves the move as it is after them.
pub(in crate::plan) fn forward(steps: &mut Steps, data_move: &mut DataMove, run: &Request) -> Result<()> {
    let limit = max_downtime(run)?;
    loop {
        turn(steps, data_move, limit, run);
        if let Some(replica) = data_move.replica() {
            steps.phase = Phase::Copying;
            steps.add_for(&data_move.roll.sets[replica.set].set, Act::AwaitReplicas(replica.set));
        }
        if data_move.roll.later.is_empty() {
            break;
        }
        steps.add(Act::BeginNextTurn);
        data_move.begin_next_turn();
    }
    if data_move.roll.is_under_way() {
        end_roll(steps, data_move, SetShape::New, true, Heading::Forward.at(Stage::Replacing));
    } else {
        steps.add(Act::Record(Heading::Forward.at(Stage::Replacing)));
    }
    Ok(())
}

/// Copies, switches and resumes.
fn turn(steps: &mut Steps, data_move: &DataMove, limit: Duration, run: &Request) {
    let copied = Vec::from_iter(data_move.claims.iter().enumerate().filter(|(_, claim)| claim.copies()));
    steps.phase = Phase::Copying;
    for (at, claim) in &copied {
        let task = if claim.live { CopyTask::Live } else { CopyTask::Prepare };
        steps.add_for(&claim.source, Act::StartCopy(*at, task));
    }
    if data_move.copies() {
        steps.add(Act::AwaitFirstCopies(limit));
    }
    if let Some(replica) = data_move.replica() {
        let set = &data_move.roll.sets[replica.set].set;
        steps.add_for_name(replica.pod, Act::AwaitEvictable);
        steps.phase = Phase::Switching;
        steps.add_for(set, Act::ChangeClaimTemplates(replica.set));
    }

    steps.phase = Phase::Pausing;
    pause(steps, data_move);
    steps.add(Act::LimitDowntime(limit));
    if data_move.copies() {
        steps.add(Act::BeginStandstill);
        for (at, claim) in copied.iter().filter(|(_, claim)| !claim.live) {
            steps.add_for(&claim.source, Act::StartCopy(*at, CopyTask::Cold));
        }
        steps.add(Act::AwaitLastCopies);
    }
    steps.add(Act::Save(Heading::Forward.at(Stage::Switching)));
    switch(steps, data_move, Heading::Forward, run);
}

pub(super) fn pause(steps: &mut Steps, data_move: &DataMove) {
    steps.add(Act::PauseWriters);
    if let Some(replica) = data_move.replica() {
        steps.add_for_name(replica.pod, Act::HoldReplica);
    }
}

/// Gives each claim's name to its other volume, and lets the writers go on.
pub(in crate::plan) fn switch(steps: &mut Steps, data_move: &DataMove, heading: Heading, run: &Request) {
    let goes_back = heading == Heading::AllBack;
    steps.phase = Phase::Switching;
    if goes_back {
        add_for_copies(steps, data_move, Act::StopCopy);
    } else {
        add_for_copies(steps, data_move, Act::MarkVolumes);
        // A controller that makes the claim again then finds the data, and no empty volume.
        add_for_copies(steps, data_move, Act::ReserveNewVolume);
    }
    steps.add(Act::ConfirmStandstill);
    if goes_back {
        add_for_copies(steps, data_move, Act::ReserveOldVolume);
        if let Some(replica) = data_move.replica() {
            steps.add_for(&data_move.roll.sets[replica.set].set, Act::RestoreClaimTemplates(replica.set));
        }
    }
    for (at, claim) in data_move.claims.iter().enumerate() {
        steps.add_for(&claim.source, Act::DeleteClaims(at));
    }
    if data_move.copies() {
        steps.add(Act::EndStandstill);
    }
    if !goes_back {
        add_for_copies(steps, data_move, Act::RemoveCopyJob);
    }
    for (at, claim) in data_move.claims.iter().enumerate() {
        let clears_finalizers = clears_finalizers(claim, run);
        let left = if goes_back {
            steps.add_for(&claim.source, Act::BindOldVolume { claim: at, clears_finalizers });
            &claim.target.body
        } else {
            steps.add_for(&claim.target.body, Act::BindNewVolume { claim: at, clears_finalizers });
            &claim.source
        };
        if claim.leaves_placeholder {
            steps.add_for(left, Act::LeavePlaceholder(at));
        }
    }
    steps.add(Act::Record(heading.at(Stage::Resuming)));
    resume(steps, data_move, heading);
}

/// Lets the writers go on with the volumes that they have been switched to.
pub(in crate::plan) fn resume(steps: &mut Steps, data_move: &DataMove, heading: Heading) {
    steps.phase = Phase::Switching;
    steps.add(Act::ResumeWriters { is_switched: true });
    if let Some(replica) = data_move.replica() {
        steps.add_for_name(replica.pod, Act::ReleaseReplica { has_moved: heading != Heading::AllBack });
    }
}

/// Stops the Jobs, and lets the writers go on with the old volumes, which they have never left.
pub(in crate::plan) fn suspend(steps: &mut Steps, journal: &Journal, heading: Heading) {
    let data_move = &journal.data_move;
    steps.phase = Phase::Switching;
    // From here on, the copies are out of date.
    if journal.progress.stage == Stage::Switching {
        steps.add(Act::Record(heading.at(Stage::Pausing)));
    }
    steps.scope = FailureScope::Copies;
    add_for_copies(steps, data_move, Act::StopCopy);
    add_for_copies(steps, data_move, Act::ReturnToStaging);
    steps.scope = FailureScope::Writers;
    steps.add(Act::ResumeWriters { is_switched: false });
    if let Some(replica) = data_move.replica() {
        steps.add_for_name(replica.pod, Act::ReleaseReplica { has_moved: false });
    }
    steps.scope = FailureScope::Plan;
    steps.add(Act::Record(heading.at(Stage::Copying)));
}

/// Gives the sets their last shape, and leaves the move with the claims that have moved. `has_moved` is about the
/// present turn.
pub(super) fn end_roll(steps: &mut Steps, data_move: &mut DataMove, shape: SetShape, has_moved: bool, next: Progress) {
    steps.phase = Phase::Switching;
    for (set, rolled) in data_move.roll.sets.iter().enumerate() {
        steps.add_for(&rolled.set, Act::ReleaseSet { set, shape, has_moved });
    }
    // A first turn that was only suspended is gone on with, like a move of one turn.
    let keeps_turn = has_moved || next.stage == Stage::Copying;
    steps.add(Act::EndRoll { keeps_turn, next });
    data_move.end_roll(keeps_turn);
}

/// Removes the staging claims of a suspended move, but for those that `next` goes on with.
pub(in crate::plan) fn discard(steps: &mut Steps, suspended: &DataMove, next: &mut DataMove) {
    for earlier in suspended.claims.iter().filter(|claim| claim.copies()) {
        match next.claims.iter_mut().find(|claim| claim.staging == earlier.staging) {
            Some(same) => {
                same.old = earlier.old.clone();
                same.begun |= earlier.begun;
                same.new = earlier.new.clone();
            }
            None => steps.add_for(&earlier.staging, Act::DiscardCopy(Box::new(earlier.clone()))),
        }
    }
}

/// Only a run that is told to clears them, whatever an earlier run was told.
pub(super) fn clears_finalizers(claim: &ClaimMove, run: &Request) -> bool {
    run.policy.disposal_for(claim.owner(), &[FieldPath::default()]).1
}

fn add_for_copies(steps: &mut Steps, data_move: &DataMove, act: fn(usize) -> Act) {
    for (at, claim) in data_move.claims.iter().enumerate().filter(|(_, claim)| claim.copies()) {
        steps.add_for(&claim.source, act(at));
    }
}
