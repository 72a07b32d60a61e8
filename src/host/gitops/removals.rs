//! What goes with an applier that is itself removed.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use serde_json::Value;

use super::reason;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Outcome};
use crate::model::status::Concern;
use crate::policy::skip_flag;
use crate::session::Session;

/// Adds what is deleted with each applier that the outcome removes. `session` is the one that gave the outcome. `assess`
/// judges the end of one applier, and gives None if that leaves its objects behind.
pub(crate) fn follow(
    outcome: &mut Outcome,
    session: &Session,
    assess: impl Fn(&ObjectId, &Value) -> Result<Option<(Outcome, Session)>>,
) -> Result<()> {
    let mut queue = VecDeque::from(removed_appliers(outcome, session));
    let mut seen = BTreeSet::new();
    while let Some((id, object)) = queue.pop_front() {
        if !seen.insert(id.clone()) {
            continue;
        }
        match assess(&id, &object) {
            Ok(None) => {}
            Ok(Some((gone, session))) => {
                queue.extend(removed_appliers(&gone, &session));
                add_removals(outcome, gone, &format!("{id}, which is pruned"));
            }
            Err(error) => add_unknown(outcome, &id, &object, "is pruned", &reason(error)?, session),
        }
    }
    Ok(())
}

/// Takes over what goes with an applier. `cause` names that applier, and what becomes of it.
pub(crate) fn add_removals(outcome: &mut Outcome, mut gone: Outcome, cause: &str) {
    for removed in &mut gone.removed {
        if removed.holds.is_some() || removed.action == Action::Abort {
            removed.warnings.push(format!("it goes with {cause}"));
        }
    }
    outcome.removed.retain(|known| gone.removed.iter().all(|removed| removed.id != known.id));
    outcome.removed.append(&mut gone.removed);
    outcome.adopt_notes(&gone);
}

/// Fails the run because data may go with an applier, unless the operator has it skipped.
pub(crate) fn add_unknown(
    outcome: &mut Outcome,
    id: &ObjectId,
    object: &Value,
    fate: &str,
    why: &str,
    session: &Session,
) {
    let note = format!("{id} {fate}, and what is deleted with it is not known: {}.", why.trim_end_matches('.'));
    if session.request().policy.skips(id, object) {
        outcome.notes.push(format!("{note} It is skipped."));
    } else {
        outcome.raise(Concern::Failure, format!("{note} {} lets it through.", skip_flag(id)));
    }
}

/// Each applier that an outcome removes, as it last was.
fn removed_appliers(outcome: &Outcome, session: &Session) -> Vec<(ObjectId, Value)> {
    let mut found = Vec::new();
    for removed in &outcome.removed {
        let id = &removed.id;
        if session.request().purpose.follows.is_some_and(|controller| controller.applies_for(id)) {
            let last = session.live.last_known(id);
            found.push((id.clone(), last.unwrap_or_default()));
        }
    }
    found
}
