//! The one flag, or the rules, that resolve all that stops a run. None of them loses data.

use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Advice, Outcome, Verdict};
use crate::model::remedy::{Remedy, Way};
use crate::policy::{OnChange, Rule};
use crate::run::Request;

/// `passes` runs the check again with other settings.
pub(crate) fn advise<E>(
    outcome: &Outcome,
    run: &Request,
    mut passes: impl FnMut(&Request) -> Result<bool, E>,
) -> Result<Advice, E> {
    let refused = outcome.with_action(Action::Abort).filter(|judged| judged.verdict != Verdict::Unchecked);
    let removed = outcome.removed.iter().filter(|removed| removed.action == Action::Abort);
    let stops = refused
        .map(|object| (&object.id, &object.remedies))
        .chain(removed.map(|object| (&object.id, &object.remedies)));
    let preferred = match run.policy.on_change {
        // What could be recreated and still stops the run has a rule that protects it.
        Some(OnChange::Recreate) => [Way::Move, Way::Pin, Way::Recreate],
        Some(OnChange::Pin | OnChange::Abort) | None => [Way::Pin, Way::Move, Way::Recreate],
    };
    let (mut chosen, mut stuck) = (Vec::<(&ObjectId, Way, &Remedy)>::new(), Vec::new());
    for (id, remedies) in stops {
        match preferred
            .iter()
            .find_map(|way| Some((id, *way, remedies.iter().find(|remedy| remedy.way == Some(*way))?)))
        {
            Some(choice) => chosen.push(choice),
            None => stuck.push(id.clone()),
        }
    }
    if !stuck.is_empty() {
        return Ok(Advice::Stuck(stuck));
    }

    // The flag must not turn round what the run already does for another object.
    for (way, opposite) in [(Way::Pin, Action::Recreate), (Way::Recreate, Action::Pin)] {
        let is_taken = outcome.with_action(opposite).next().is_some()
            || outcome.removed.iter().any(|removed| removed.action == opposite);
        if !is_taken && run.policy.on_change != Some(way.into()) && chosen.iter().all(|(_, own, _)| *own == way) {
            let is_proved = outcome.removed.is_empty() && chosen.iter().all(|(.., remedy)| remedy.resolves_all);
            if is_proved || passes(&run.with_on_change(way.into()))? {
                return Ok(Advice::Flag(way));
            }
        }
    }
    let rules = chosen.iter().map(|(id, way, _)| Rule::of(id, *way)).chain(run.policy.rules.iter().cloned());
    Ok(match passes(&run.with_rules(rules.collect()))? {
        true => Advice::Rules(chosen.into_iter().map(|(id, way, _)| (id.clone(), way)).collect()),
        false => Advice::Stuck(Vec::new()),
    })
}
