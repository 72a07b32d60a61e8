//! The steps from the applier's on: what is left to do once the replacements stand.
//!
//! Each function takes journals with their places among the runs of the plan.

use serde_json::Value;

use super::journal::{Heading, Journal, JournalEntry, Readiness, Stage};
use super::{Act, Phase, Steps};
use crate::kinds::{Family, claim};
use crate::model::helm::Revision;
use crate::model::object::{ObjectId, namespace, text};
use crate::policy::OldVolume;

/// Runs the applier. A pod may need its larger claim or its new volume to become ready, so those come before it waits.
pub(super) fn apply(steps: &mut Steps, runs: &[(usize, Journal)], next: &Revision) {
    steps.phase = Phase::Applying;
    for (run, journal) in runs {
        steps.run = *run;
        steps.add(Act::HandToApplier(next.clone()));
        fit_stateful_sets(steps, journal);
    }
    steps.add(Act::Apply);
}

/// Ends the runs. No old volume goes before the pods that holdfast has stopped are ready again.
pub(super) fn all(steps: &mut Steps, runs: &[(usize, Journal)]) {
    for (run, journal) in runs {
        steps.run = *run;
        complete(steps, journal);
    }
    for (run, journal) in runs {
        steps.run = *run;
        let replaced = journal.entries.iter().filter(|entry| entry.awaits_pods);
        let replaced =
            replaced.map(|entry| Readiness { id: ObjectId::of(&entry.replacement.body), ..Readiness::of(&entry.old) });
        await_ready(steps, journal.stopped.iter().cloned().chain(replaced));
    }
    for (run, journal) in runs {
        steps.run = *run;
        close(steps, journal);
    }
}

/// Brings the successors to what their predecessors were, and makes sure of the claims.
pub(super) fn complete(steps: &mut Steps, journal: &Journal) {
    steps.phase = Phase::Finishing;
    steps.add(Act::Record(Heading::Forward.at(Stage::Replaced)));
    fit_stateful_sets(steps, journal);
    for (at, entry) in journal.entries.iter().enumerate() {
        let successor = &entry.replacement.body;
        if entry.replacement.left_to_applier {
            steps.add_for(successor, Act::ConfirmSuccessor(at));
        }
        if entry.replicas.is_some() {
            steps.add_for(successor, Act::CarryReplicas(at));
        }
        restart_for_service(steps, at, &entry.old, successor);
        if entry.earlier_volume.is_some() {
            steps.add_for(successor, Act::AwaitEarlierVolume(at));
        }
    }
    ensure_claims(steps, journal);
}

/// Makes sure of the moved claims that were left to the applier, whether or not it got that far.
pub(super) fn ensure_claims(steps: &mut Steps, journal: &Journal) {
    if !journal.has_moved_data() {
        return;
    }
    for (at, claim) in journal.data_move.claims.iter().enumerate() {
        if claim.target.left_to_applier {
            steps.add_for(&claim.target.body, Act::EnsureClaim(at));
        }
    }
}

pub(super) fn restart_for_service(steps: &mut Steps, entry: usize, earlier: &Value, later: &Value) {
    let earlier_service = text(earlier, "/spec/serviceName").to_owned();
    if Family::of(later) == Family::StatefulSet && earlier_service != text(later, "/spec/serviceName") {
        steps.add_for_name(ObjectId::of(later), Act::RestartForService { entry, earlier_service });
    }
}

pub(super) fn await_ready(steps: &mut Steps, workloads: impl IntoIterator<Item = Readiness>) {
    steps.phase = Phase::AwaitingPods;
    for readiness in workloads {
        steps.add_for_name(readiness.id.clone(), Act::AwaitReady(readiness));
    }
}

/// Disposes of the old volumes, and ends the run.
pub(super) fn close(steps: &mut Steps, journal: &Journal) {
    steps.phase = Phase::Finishing;
    for (at, entry) in journal.entries.iter().enumerate() {
        if let Some(volume) = entry.disposable_volume(&journal.entries) {
            steps.add_for(volume, Act::DisposeOfVolume { entry: at, fate: entry.old_volume });
        }
    }
    for (at, claim) in journal.data_move.claims.iter().enumerate() {
        if journal.has_moved_data() && claim.old_volume != OldVolume::Keep {
            steps.add_for(&claim.old, Act::DisposeOfMovedVolume { claim: at, fate: claim.old_volume });
        }
    }
    steps.add(Act::Close(Heading::Forward.at(Stage::Ended)));
}

/// Brings the claims and pods of replaced StatefulSets in line with their templates.
fn fit_stateful_sets(steps: &mut Steps, journal: &Journal) {
    for (at, JournalEntry { old, growth, replacement, .. }) in journal.entries.iter().enumerate() {
        if Family::of(old) != Family::StatefulSet {
            continue;
        }
        for growth in growth {
            let claim = ObjectId::new("", claim::KIND, namespace(old), &growth.claim);
            steps.add_for_name(claim.clone(), Act::Grow { claim, size: growth.size.clone() });
        }
        steps.add_for(&replacement.body, Act::RestartForVolumes(at));
    }
}
