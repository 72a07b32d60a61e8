//! The order of a move's steps. Between any two, the data has a volume that is retained, and at most one writer.

use super::job::{self, CopyTask};
use super::{ClaimMove, DataMove};
use crate::model::path::FieldPath;
use crate::plan::journal::{Heading, Journal, Stage};
use crate::plan::{Act, FailureScope, Phase, Steps};
use crate::run::Request;

/// Copies, switches and resumes.
pub(in crate::plan) fn forward(steps: &mut Steps, data_move: &DataMove, run: &Request) {
    steps.phase = Phase::Copying;
    for (at, claim) in data_move.claims.iter().enumerate() {
        let task = if claim.live { CopyTask::Live } else { CopyTask::Prepare };
        steps.add_for(&claim.source, Act::StartCopy(at, task));
    }
    steps.add(Act::AwaitFirstCopies);

    steps.phase = Phase::Pausing;
    steps.add(Act::PauseWriters);
    steps.add(Act::BeginStandstill);
    for (at, claim) in data_move.claims.iter().enumerate() {
        if !claim.live {
            steps.add_for(&claim.source, Act::StartCopy(at, CopyTask::Cold));
        }
    }
    steps.add(Act::AwaitLastCopies);
    steps.add(Act::Save(Heading::Forward.at(Stage::Switching)));
    switch(steps, data_move, Heading::Forward, run);
}

/// Gives each claim's name to its other volume, and lets the writers go on.
pub(in crate::plan) fn switch(steps: &mut Steps, data_move: &DataMove, heading: Heading, run: &Request) {
    let goes_back = heading == Heading::AllBack;
    steps.phase = Phase::Switching;
    add_for_claims(steps, data_move, Act::StopCopy);
    if !goes_back {
        add_for_claims(steps, data_move, Act::MarkVolumes);
    }
    steps.add(Act::ConfirmStandstill);
    add_for_claims(steps, data_move, Act::DeleteClaims);
    steps.add(Act::EndStandstill);
    for (at, claim) in data_move.claims.iter().enumerate() {
        let clears_finalizers = clears_finalizers(claim, run);
        if goes_back {
            steps.add_for(&claim.source, Act::BindOldVolume { claim: at, clears_finalizers });
        } else {
            steps.add_for(&claim.target.body, Act::BindNewVolume { claim: at, clears_finalizers });
        }
    }
    steps.add(Act::Record(heading.at(Stage::Resuming)));
    resume(steps, heading);
}

/// Lets the writers go on with the volumes that they have been switched to.
pub(in crate::plan) fn resume(steps: &mut Steps, heading: Heading) {
    steps.phase = Phase::Switching;
    steps.add(Act::ResumeWriters { is_switched: true });
    if heading == Heading::AllBack {
        steps.add(Act::ForgetMove);
    }
    steps.add(Act::Record(heading.at(Stage::Replacing)));
}

/// Stops the Jobs, and lets the writers go on with the old volumes, which they have never left.
pub(in crate::plan) fn suspend(steps: &mut Steps, journal: &Journal, heading: Heading) {
    steps.phase = Phase::Switching;
    // From here on, the copies are out of date.
    if journal.progress.stage == Stage::Switching {
        steps.add(Act::Record(heading.at(Stage::Pausing)));
    }
    steps.scope = FailureScope::Copies;
    add_for_claims(steps, &journal.data_move, Act::StopCopy);
    steps.scope = FailureScope::Writers;
    steps.add(Act::ResumeWriters { is_switched: false });
    steps.scope = FailureScope::Plan;
    steps.add(Act::Record(heading.at(Stage::Copying)));
}

/// Removes the staging claims of a suspended move, but for those that `next` goes on with.
pub(in crate::plan) fn discard(steps: &mut Steps, suspended: &DataMove, next: &mut DataMove) {
    for earlier in &suspended.claims {
        if let Some(same) = next.claims.iter_mut().find(|claim| claim.staging == earlier.staging) {
            same.old = earlier.old.clone();
            // The staging volume may be tied to a node that the writers have since left.
            if job::placement(&same.job) == job::placement(&earlier.job) {
                same.begun = earlier.begun;
                same.new = earlier.new.clone();
                continue;
            }
        }
        steps.add_for(&earlier.staging, Act::DiscardCopy(Box::new(earlier.clone())));
    }
}

/// Only a run that is told to clears them, whatever an earlier run was told.
pub(super) fn clears_finalizers(claim: &ClaimMove, run: &Request) -> bool {
    run.policy.disposal_for(claim.owner(), &[FieldPath::default()]).1
}

fn add_for_claims(steps: &mut Steps, data_move: &DataMove, act: fn(usize) -> Act) {
    for (at, claim) in data_move.claims.iter().enumerate() {
        steps.add_for(&claim.source, act(at));
    }
}
