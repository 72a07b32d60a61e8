//! Decides each delete of the applier. Data goes only by consent; a pin keeps its holder in the release.

mod remedies;
pub(super) mod stake;

use serde_json::Value;

use super::{moves, record};
use crate::judge::deletes::{self, Delete};
use crate::judge::{Contents, Upgrade};
use crate::kinds::deletion::{Batch, Deleter, Deletion, Hazard, Severity};
use crate::kinds::{Family, Kind, pod, stateful_set};
use crate::live::{Origin, withheld};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, DeleteCause, Judged, Removed};
use crate::model::path::FieldPath;
use crate::model::remedy::{Asking, Goal, Means, Remedy, Way};
use crate::policy::OnChange;
use crate::run::Request;

/// An object that the applier would delete.
pub(crate) struct Removal {
    removed: Removed,
    delete: Delete,
    /// Whether the policy is to keep it.
    pins: bool,
    /// Whether something could not be checked that stops nothing.
    pub(crate) unchecked: bool,
}

/// Assesses all that the applier deletes. A dropped object that would stop the run gets the manifest that keeps it.
pub(crate) fn assess(upgrade: &Upgrade, contents: &Contents, reader: &dyn Reader) -> Result<Vec<Removal>, ServerError> {
    let mut deletes = deletes::list(upgrade, contents, reader)?;
    deletes.sort_by_key(|delete| Kind::for_id(&delete.id).family);
    let deletions = deletes.iter().map(|delete| Deletion { object: &delete.object, successor: &Value::Null });
    let assessed = Batch::new(&Vec::from_iter(deletions), Deleter::Applier, &[], reader).assess()?;
    let mut all = Vec::new();
    for (delete, assessment) in deletes.into_iter().zip(assessed) {
        let mut hazards = assessment.hazards;
        if let Some(why) = &delete.unknown {
            hazards.insert(0, Hazard { severity: Severity::Unknown, text: format!("It is not known: {why}.") });
        }
        let mut removal = Removal::new(upgrade, delete, &hazards, reader)?;
        removal.decide(upgrade, reader)?;
        // Any other delete is the applier's routine.
        if removal.removed.holds.is_some() || removal.delete.last.is_some() {
            all.push(removal);
        }
    }
    keep_what_is_named(upgrade, &mut all);
    Ok(all)
}

impl Removal {
    fn new(upgrade: &Upgrade, delete: Delete, hazards: &[Hazard], reader: &dyn Reader) -> Result<Self, ServerError> {
        let holds = match &delete.cause {
            DeleteCause::OtherRelease(owner) => {
                Some(format!("It belongs to the release {} in namespace {} now.", owner.name, owner.namespace))
            }
            DeleteCause::NewVersion => {
                Some("Helm 4.0.0 to 4.1.0 update such an object, and then delete it.".to_owned())
            }
            DeleteCause::Dropped
            | DeleteCause::Uninstall
            | DeleteCause::Hook
            | DeleteCause::ScaledDown(_)
            | DeleteCause::Adopted => stake::of(upgrade, &delete.id, &delete.object, hazards, reader)?,
        };
        let (mut warnings, mut unchecked) = (Vec::new(), false);
        for hazard in hazards {
            let is_gap = hazard.severity == Severity::Unknown && upgrade.live.origin == Origin::Cluster;
            if holds.is_none() && (is_gap || hazard.severity == Severity::Risk) {
                warnings.push(hazard.text.clone());
                unchecked |= is_gap;
            }
        }
        let removed = Removed {
            api_version: delete.api_version().to_owned(),
            id: delete.id.clone(),
            cause: delete.cause.clone(),
            holds,
            action: Action::None,
            remedies: Vec::new(),
            warnings,
            kept: None,
            moves: false,
        };
        Ok(Self { removed, delete, pins: false, unchecked })
    }

    fn has_consent(&self, run: &Request) -> bool {
        match &self.delete.cause {
            // Nobody means these deletes.
            DeleteCause::OtherRelease(_) | DeleteCause::NewVersion => false,
            DeleteCause::ScaledDown(set) => run.consents_to_loss(set) || run.consents_to_loss(&self.delete.id),
            DeleteCause::Dropped | DeleteCause::Uninstall | DeleteCause::Hook | DeleteCause::Adopted => {
                run.consents_to_loss(&self.delete.id)
            }
        }
    }

    /// Stops the run if data would go without consent.
    fn decide(&mut self, upgrade: &Upgrade, reader: &dyn Reader) -> Result<(), ServerError> {
        if self.removed.holds.is_none() {
            return Ok(());
        }
        let (run, Delete { id, object, .. }) = (upgrade.run, &self.delete);
        let is_claim = Kind::for_id(id).family == Family::Claim;
        // Consent that was given for a move must not pass for consent to lose the data.
        if is_claim && run.policy.moves_data(id, object) && run.has_consent(id, object, &[FieldPath::default()]) {
            self.await_move(run);
            return Ok(());
        }
        if self.has_consent(run) {
            return Ok(());
        }
        self.removed.action = Action::Abort;
        let (DeleteCause::Dropped, Some(last)) = (&self.delete.cause, self.delete.last.clone()) else { return Ok(()) };
        self.pins = run.on_change_for(id, &last, object, &FieldPath::default()) == OnChange::Pin;
        let mut by_move = None;
        if is_claim
            && !self.pins
            && let Some((_, successor)) = moves::NextObjects::of(upgrade).successor_of(id)
        {
            by_move = moves::remedy(upgrade, object, successor, None, reader)?;
        }
        self.keep(upgrade, &last);
        self.removed.remedies.extend(by_move);
        Ok(())
    }

    /// Only a run that plans moves data, and only out of a claim that the release lets go of.
    fn await_move(&mut self, run: &Request) {
        let is_let_go = matches!(self.delete.cause, DeleteCause::Dropped | DeleteCause::Uninstall);
        self.removed.moves = is_let_go && run.leads_to_plan();
        if self.removed.moves {
            self.removed.warnings.push("--move-data moves its data first".to_owned());
            return;
        }
        self.removed.action = Action::Abort;
        if is_let_go {
            self.removed.remedies.push(Remedy::new(Goal::MOVE_DATA, Means::UseRecreatingCommand));
        }
        self.removed.remedies.push(Remedy::new(Goal::Delete, Means::DropMoveFlag));
    }

    fn keep(&mut self, upgrade: &Upgrade, last: &Value) {
        let obstacle = if upgrade.run.target.application.is_some() {
            Some("an Application has only the objects that its sources render")
        } else if upgrade.run.output.is_patches {
            Some("no patch can add an object to a release")
        } else if upgrade.run.output.is_committed && self.removed.id.is_secret() {
            Some("it would write a Secret into a file that is committed")
        } else {
            withheld::is_in(last).then_some("its manifest is withheld from the snapshot; pin against the cluster")
        };
        match obstacle {
            Some(why) => self.removed.remedies.push(keep_remedy(Err(why.to_owned()))),
            None => {
                let mut manifest = last.clone();
                record::add(
                    &mut manifest,
                    &upgrade.redactor,
                    &self.removed.id,
                    &FieldPath::of(&["metadata", "name"]),
                    None,
                );
                self.removed.kept = Some(manifest);
            }
        }
    }

    /// The manifest that would keep it in the release, which must be judged like any other.
    pub(crate) fn manifest(&self) -> Option<(&ObjectId, &Value)> {
        Some((&self.removed.id, self.removed.kept.as_ref()?))
    }
}

fn keep_remedy(asking: Result<Asking, String>) -> Remedy {
    Remedy { goal: Goal::KeepInRelease, ..Remedy::pin(asking) }
}

/// A workload that stays needs what it names.
fn keep_what_is_named(upgrade: &Upgrade, all: &mut [Removal]) {
    let is_kept_workload = |removal: &&Removal| {
        removal.pins && removal.removed.kept.is_some() && Family::of(&removal.delete.object).runs_pods()
    };
    let workloads = Vec::from_iter(all.iter().filter(is_kept_workload).map(|removal| removal.delete.object.clone()));
    // A set that a pin has left its name keeps its live `serviceName` too.
    let sets = upgrade
        .objects
        .iter()
        .filter(|set| Family::of(set.manifest) == Family::StatefulSet && record::has_name(set.manifest));
    let sets = Vec::from_iter(sets.filter_map(|set| upgrade.live_object(&set.id).ok()));
    for other in all.iter_mut().filter(|other| other.removed.holds.is_none()) {
        let is_served = |workload: &&Value| {
            ObjectId { namespace: other.removed.id.namespace.clone(), ..stateful_set::service_id(workload) }
                == other.removed.id
        };
        let names = |workload: &&Value| pod::uses(workload, &other.delete.object) || is_served(workload);
        let Some(workload) = workloads.iter().find(names).or_else(|| sets.iter().find(is_served)) else { continue };
        let Some(last) = other.delete.last.clone() else { continue };
        other.removed.warnings.push(format!("{} stays too, and names it", ObjectId::of(workload)));
        other.pins = true;
        other.removed.action = Action::Abort;
        other.keep(upgrade, &last);
    }
}

/// Decides each removal that would stop the run. `judged` is what became of the manifests that would keep them.
pub(crate) fn conclude(run: &Request, all: &[Removal], judged: Vec<Judged>) -> Vec<Removed> {
    let mut judged = judged.into_iter();
    let conclude = |removal: &Removal| {
        let (mut removed, pins) = (removal.removed.clone(), removal.pins);
        if let Some((manifest, judged)) = removed.kept.take().and_then(|manifest| Some((manifest, judged.next()?))) {
            let can_be_pinned = judged.remedies.iter().any(|remedy| remedy.action == Some(Action::Pin));
            let passes = matches!(judged.action, Action::None | Action::Pin);
            if pins && passes {
                removed.warnings.extend(removed.holds.is_some().then(|| {
                    "nothing is copied from it, and it stays until an upgrade has consent to remove it".to_owned()
                }));
                return Removed { action: Action::Pin, kept: judged.edited.or(Some(manifest)), ..removed };
            }
            let why = || {
                judged.findings.first().map(|finding| format!("its last manifest is refused now. {}", finding.reason))
            };
            let works = passes || (can_be_pinned && !pins);
            removed.remedies.push(match judged.remedies.first().filter(|_| !works && judged.findings.is_empty()) {
                Some(refused) => Remedy { goal: Goal::KeepInRelease, ..refused.clone() },
                None => keep_remedy(why().filter(|_| !works).map_or(Ok(Asking::Flag(Way::Pin)), Err)),
            });
        }
        if removed.action == Action::Abort {
            let known = Vec::from_iter(removed.remedies.iter().map(|remedy| remedy.goal.clone()));
            let others = remedies::of(&removal.delete, run);
            removed.remedies.extend(others.into_iter().filter(|remedy| !known.contains(&remedy.goal)));
        }
        log::debug!("{}: the upgrade removes it, and the action is {}", removed.id, removed.action);
        removed
    };
    all.iter().map(conclude).collect()
}
