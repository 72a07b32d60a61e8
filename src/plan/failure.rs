//! Plans what follows a failed move or a failed applier. After a failure, no old volume is released or deleted.

use anyhow::Result;
use serde_json::Value;

use super::journal::{Current, Heading, Journal, Stage};
use super::moving::back::Cause;
use super::{Act, Facts, FailureScope, Phase, Plan, Steps, finish, moving};
use crate::kinds::writers::Writers;
use crate::kinds::{Family, pod, stateful_set, workload};
use crate::model::helm::release_of;
use crate::model::object::{ObjectId, namespace, uid};
use crate::run::Request;

/// Takes a move that has failed before its writers went on back to the old volumes, and ends its run. The replicas
/// of earlier turns stay on their new ones.
pub(crate) fn abandon_move(facts: &Facts, run: &Request, journal: &Journal) -> Result<Plan> {
    let mut steps = Steps::new(Phase::Switching);
    if journal.data_move.roll.is_under_way() {
        moving::back::stop_roll(&mut steps, facts, journal, Cause::Failure, run)?;
        return Ok(Plan::of(Vec::new(), steps));
    }
    let heading = moving::back::heading(facts, journal)?;
    steps.add(Act::Record(heading.at(journal.progress.stage)));
    moving::back::steps(&mut steps, journal, heading, Cause::Failure, run);
    steps.add(Act::Record(heading.at(Stage::Ended)));
    Ok(Plan::of(Vec::new(), steps))
}

/// Whether a move has stopped workloads for good, and the applier has failed before it created any in their place.
/// Going back then loses nothing, unless another workload has gone on with a copy.
pub(crate) fn lacks_successors(facts: &Facts, journal: &Journal) -> Result<bool> {
    let data_move = &journal.data_move;
    if data_move.retired.is_empty() || !journal.has_moved_data() {
        return Ok(false);
    }
    for claim in &data_move.claims {
        let users = moving::writers_of(facts, std::slice::from_ref(&claim.target.body), Writers::all)?;
        let is_newcomer = |writer: &Value| claim.known.as_ref().is_some_and(|known| !known.has(writer));
        let may_have_written = |writer: &Value| is_newcomer(writer) || claim.copies();
        if !users.hazards.is_empty() || users.running().any(may_have_written) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// How far an applier that has failed had got with a run's objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Applied {
    /// It has created or updated one of them.
    Some,
    /// It has not created what was left to it.
    Nothing,
    Unknown,
}

/// Finds what the applier has created, and gives the plan that notes it, so that an undo may remove it.
pub(crate) fn note_successors(facts: &Facts, journal: &Journal) -> Result<(Applied, Plan)> {
    let mut applied = Applied::Unknown;
    let mut successors = Vec::new();
    for (at, entry) in journal.entries.iter().enumerate() {
        if !entry.deleted || !entry.replacement.left_to_applier {
            continue;
        }
        match entry.current(facts)? {
            Current::Other(stand_in) if entry.has_created(&stand_in) => {
                let is_updated =
                    workload::pod_template(&stand_in)["spec"] != workload::pod_template(&entry.old)["spec"];
                if is_updated {
                    applied = Applied::Some;
                }
            }
            Current::Other(now)
                if entry.successor.is_none() && release_of(&now) == release_of(&entry.replacement.body) =>
            {
                successors.push((at, uid(&now).to_owned()));
                applied = Applied::Some;
            }
            Current::Nothing if applied == Applied::Unknown => applied = Applied::Nothing,
            _ => {}
        }
    }
    let mut steps = Steps::new(Phase::Undoing);
    steps.add(Act::NoteSuccessors(successors));
    Ok((applied, Plan::of(Vec::new(), steps)))
}

/// Gives the moved data the claims that the applier has not got to.
pub(crate) fn ensure_claims(journals: &[&Journal]) -> Plan {
    let mut steps = Steps::new(Phase::Undoing);
    for (run, journal) in journals.iter().enumerate() {
        steps.run = run;
        finish::ensure_claims(&mut steps, journal);
    }
    Plan::of(Vec::new(), steps)
}

/// Ends the runs that are still open with their replacements as they stand. It waits for no pod.
pub(crate) fn let_stand(journals: &[&Journal]) -> Plan {
    let mut steps = Steps::new(Phase::Finishing);
    for (run, journal) in journals.iter().enumerate() {
        if journal.has_ended() {
            continue;
        }
        steps.run = run;
        if journal.progress.stage != Stage::Replaced {
            finish::complete(&mut steps, journal);
        }
        finish::close(&mut steps, journal);
    }
    Plan::of(Vec::new(), steps)
}

/// The release's running workloads that use a claim which this run has created, and may remove again. None used it
/// before the run.
pub(crate) fn users_of_new_claims(facts: &Facts, run: &Request, journal: &Journal) -> Result<Vec<Value>> {
    let mut users = Vec::new();
    for entry in journal.entries.iter().filter(|entry| Family::of(&entry.old) == Family::Claim) {
        let Current::Other(claim) = entry.current(facts)? else { continue };
        if !entry.has_created(&claim) || !run.consents_to(&claim) || release_of(&claim).is_none() {
            continue;
        }
        for kind in [workload::DEPLOYMENT, stateful_set::KIND] {
            for user in facts.all("apps/v1", kind, namespace(&claim))?.iter() {
                let is_replaced = journal.entries.iter().any(|other| other.id() == ObjectId::of(user));
                let runs_on_claim = pod::uses(user, &claim) && user["spec"]["replicas"] != 0;
                if runs_on_claim && !is_replaced && release_of(user) == release_of(&claim) && !users.contains(user) {
                    users.push(user.clone());
                }
            }
        }
    }
    Ok(users)
}

/// Stops those workloads, and waits until no pod has the run's claims.
pub(crate) fn stop_users(journal: &Journal, users: &[Value]) -> Plan {
    let mut steps = Steps::new(Phase::Undoing);
    for user in users {
        steps.add_for(user, Act::StopUser(user.clone()));
    }
    for (at, entry) in journal.entries.iter().enumerate() {
        if Family::of(&entry.old) == Family::Claim && users.iter().any(|user| pod::uses(user, &entry.old)) {
            steps.add_for_name(entry.id(), Act::AwaitUnused(at));
        }
    }
    Plan::of(Vec::new(), steps)
}

/// Undoes [`stop_users`]. `scales` tells which of them no rollback has given a count of replicas.
pub(crate) fn start_users(users: &[Value], scales: impl Fn(&Value) -> bool) -> Plan {
    let mut steps = Steps::new(Phase::Undoing);
    for (at, user) in users.iter().enumerate() {
        steps.scope = FailureScope::Object(at);
        steps.add_for(user, Act::StartUser { workload: user.clone(), scales: scales(user) });
    }
    Plan::of(Vec::new(), steps)
}

/// Whether a failure leaves the run for a rerun, since the way back would wait for the same finalizer.
pub(crate) fn is_held_by_finalizer(facts: &Facts, journal: &Journal) -> bool {
    journal.progress == Heading::Forward.at(Stage::Switching) && journal.data_move.is_held(facts).unwrap_or(false)
}
