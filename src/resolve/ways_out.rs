//! The ways out of an abort. A flag is named only after the whole run has been worked through as it would go with it.

use std::collections::HashMap;

use super::Resolution;
use super::moves;
use super::proof::{Draft, Prover};
use super::recreation::{self, Recreatability};
use super::wisdom::Wisdom;
use crate::judge::DryRunner;
use crate::model::lookup::ServerError;
use crate::model::object::ObjectId;
use crate::model::outcome::Action;
use crate::model::path::FieldPath;
use crate::model::remedy::{Asking, FlagFault, Goal, Means, Remedy, Way};
use crate::policy::OnChange;
use crate::run::Request;

/// The run as it would go with one value of `--on-change`.
struct Flagged {
    run: Request,
    way: Way,
    /// An object at which it would stop.
    stops_at: Option<ObjectId>,
}

impl Flagged {
    fn new(run: &Request, way: Way) -> Self {
        Self { run: run.with_on_change(way.into()), way, stops_at: None }
    }

    /// Whether the flag decides for this object, rather than a rule or an annotation.
    fn decides(&self, resolution: &Resolution, recreation: &Recreatability) -> bool {
        let policy = |field: &FieldPath| {
            self.run.on_change_for(&resolution.rendered.id, resolution.rendered.manifest, &recreation.live, field)
        };
        let conflicts = resolution.found.problems.iter().filter(|problem| problem.can_be_pinned());
        conflicts.map(|problem| policy(&problem.finding.path)).max() == self.run.policy.on_change
    }

    /// The flag if it works, and else the rule that does the same for this object alone.
    fn asking(&self, resolution: &Resolution, recreation: &Recreatability) -> Asking {
        let fault = match &self.stops_at {
            _ if !self.decides(resolution, recreation) => FlagFault::Overruled,
            Some(other) => FlagFault::StopsAt(other.clone()),
            None => return Asking::Flag(self.way),
        };
        Asking::Rule(resolution.rendered.id.clone(), self.way, Some(fault))
    }
}

/// Tells each conflict that stops the run how it can be pinned or replaced, or why it cannot.
pub(super) fn add(
    prover: &Prover,
    all: &mut [Resolution],
    drafts: &[Draft],
    mut recreations: Vec<Option<Recreatability>>,
    dry_runner: &mut DryRunner,
) -> Result<(), ServerError> {
    let upgrade = prover.upgrade;
    let stops = Vec::from_iter(all.iter().map(|object| object.is_conflict() && object.judged.action == Action::Abort));
    if !stops.contains(&true) {
        return Ok(());
    }
    let pinned = (0..all.len()).filter(|at| all[*at].is_conflict() && drafts[*at].action == Action::Pin);
    recreation::work_through(upgrade, all, drafts, pinned, prover.reader, &mut recreations)?;
    let conflicts = || recreations.iter().enumerate().filter_map(|(at, recreation)| Some((at, recreation.as_ref()?)));

    let mut pin = Flagged::new(upgrade.run, Way::Pin);
    let is_tried = |at: usize| drafts[at].refusal.is_some() && upgrade.run.policy.on_change == Some(OnChange::Pin);
    let trial = (0..all.len()).any(|at| stops[at] && !is_tried(at)).then(|| {
        prover.prove(all, dry_runner, |at, request, field| match request.rendered {
            _ if stops[at] => OnChange::Pin,
            own => pin.run.on_change_for(&own.id, own.manifest, &request.live, field),
        })
    });
    let trial = trial.transpose()?;
    let trial = trial.as_deref().unwrap_or(drafts);
    let unpinnable = conflicts().find(|(at, _)| trial[*at].refusal.is_some());
    pin.stops_at = unpinnable.map(|(at, _)| all[at].rendered.id.clone());
    let pins_all = trial.iter().all(|draft| draft.refusal.is_none());

    // The flag also replaces what is pinned now, and no line would ask for the consent that this takes.
    let mut recreate = Flagged::new(upgrade.run, Way::Recreate);
    let is_stuck = |at: usize, own: &Recreatability| own.refusal.is_some() || (!stops[at] && !own.is_possible(upgrade));
    let stuck =
        conflicts().find(|(at, recreation)| is_stuck(*at, recreation) && recreate.decides(&all[*at], recreation));
    recreate.stops_at = stuck.map(|(at, _)| all[at].rendered.id.clone());

    let wisdom = Wisdom::new(upgrade, prover.reader, all, trial);
    let mut objections = HashMap::new();
    for (at, _) in conflicts().filter(|(at, _)| stops[*at]) {
        objections.insert(at, wisdom.objection(at)?);
    }

    for (at, recreation) in conflicts().filter(|(at, _)| stops[*at]) {
        let resolution = &mut all[at];
        let mut by_pin = Remedy::pin(match &trial[at].refusal {
            Some(why) => Err(why.clone()),
            None => Ok(pin.asking(resolution, recreation)),
        });
        let asking = recreate.asking(resolution, recreation);
        let mut by_recreation = Remedy::recreation(match &recreation.refusal {
            Some(why) => Err(why.clone()),
            None => Ok(recreation.means(upgrade, &resolution.rendered.id, asking.clone())),
        });
        let mut by_move = None;
        let mut by_hand = None;
        if recreation.refusal.is_none() {
            let manifest = resolution.rendered.manifest;
            by_move = moves::remedy(upgrade, &recreation.live, manifest, Some(asking), prover.reader)?;
        } else if by_pin.refusal().is_some() && resolution.judged.remedies.is_empty() {
            by_hand = Some(Remedy::new(Goal::UndoChange, Means::RevertFields));
        }
        by_pin.resolves_all = pins_all && pin.decides(resolution, recreation);
        by_recreation.way.take_if(|_| recreation.stake().is_some() || recreation.obstacles(upgrade).next().is_some());
        if let Some(objection) = objections.remove(&at).flatten() {
            by_pin.way = None;
            resolution.judged.warnings.push(format!("with a pin, {objection}"));
        }
        for remedy in [&mut by_recreation].into_iter().chain(&mut by_move) {
            name_the_command(remedy, upgrade.run);
        }
        resolution.judged.remedies.extend([by_pin, by_recreation].into_iter().chain(by_move).chain(by_hand));
    }
    Ok(())
}

/// In a pipe, the flag alone would hand a mark to an applier that does nothing with it.
pub(super) fn name_the_command(remedy: &mut Remedy, run: &Request) {
    if remedy.refusal().is_none() && !run.applier.creates_successors && !run.acts_on_marks() {
        remedy.is_for_recreate = true;
    }
}
