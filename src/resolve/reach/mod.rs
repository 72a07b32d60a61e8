//! Data that gets out of a workload's reach is a conflict: it is pinned, moved, given up by consent, or stops the run.

mod fix;
mod moving;

use std::collections::BTreeMap;

use serde_json::Value;

use super::proof::FOLLOWS_PIN;
use super::record;
use crate::judge::reach::{Break, Fix};
use crate::judge::{Judgement, Upgrade};
use crate::manifest::Manifest;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ClaimSuccession, ConflictKind, Finding, Judged, Outcome, Removed, Verdict};
use crate::model::path::FieldPath;
use crate::model::remedy::{Asking, Means, Remedy, Way};
use crate::policy::OnChange;

/// A break, with what the policy makes of it.
pub(crate) struct Decision {
    /// The object as a report has it if nothing else is wrong with it.
    judged: Judged,
    finding: Finding,
    choice: Choice,
    pin: Result<ReachPin, String>,
    /// The ways out, apart from the pin.
    remedies: Vec<Remedy>,
    /// How the operator asks for the pin.
    asking: Asking,
    /// The objects that consent names for it.
    subjects: Vec<ObjectId>,
    /// The claims that it leaves behind.
    left: Vec<ObjectId>,
    /// Where a move takes their data.
    successions: Vec<ClaimSuccession>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Consented,
    /// The plan that follows moves the data.
    Move,
    Pin,
    Abort,
}

/// The edits of one pin, each with its manifest's position.
struct ReachPin {
    fixes: Vec<(usize, Fix)>,
    /// The field of each manifest that is recorded as pinned, with the value that was wanted, as that may be kept.
    records: Vec<(usize, FieldPath, Value)>,
}

pub(crate) fn decide(
    upgrade: &Upgrade,
    found: Break,
    removed: &[Removed],
    reader: &dyn Reader,
) -> Result<Decision, ServerError> {
    let (run, rendered) = (upgrade.run, found.rendered);
    let removal = removed.iter().find(|removed| found.left.contains(&removed.id));
    let needed_name = moving::needed_name(upgrade, &found, reader)?;
    let is_led = needed_name.is_none();
    let mut remedies = Vec::from_iter(moving::remedy(upgrade, &found, removed, needed_name, reader)?);
    let can_move = is_led && !remedies.is_empty();
    let is_to_move = |id: &&ObjectId| {
        let object = upgrade.live_object(id).unwrap_or_default();
        run.policy.moves_data(id, &object) && run.has_consent(id, &object, &[FieldPath::default()])
    };
    let subject = found.subjects[0].clone();
    let policy = run.on_change_for(&rendered.id, rendered.manifest, &Value::Null, &found.finding.path);
    // Consent that was given for a move must not pass for consent to do without the data.
    let choice = if found.subjects.iter().any(|id| is_to_move(&id)) && !rendered.id.is_secret() {
        remedies.push(Remedy::new(found.goal.clone(), Means::ConsentWithoutMove(subject)));
        if can_move && run.leads_to_plan() { Choice::Move } else { Choice::Abort }
    } else if found.subjects.iter().any(|id| run.consents_to_loss(id)) {
        Choice::Consented
    } else {
        remedies.push(Remedy::new(found.goal.clone(), Means::Consent(vec![subject])));
        // A claim stays in the release for the sake of its pods.
        let is_kept = removal.is_some_and(|removal| removal.action == Action::Pin);
        if policy == OnChange::Pin || is_kept { Choice::Pin } else { Choice::Abort }
    };
    remedies.insert(remedies.len().saturating_sub(1), found.by_hand.clone());
    let judged = super::hook(upgrade, rendered, Judgement { exists: true, ..Judgement::default() });
    let pin = found.fixes.clone().map(|fixes| ReachPin::new(upgrade, &found, fixes));
    let flagged = run.with_on_change(OnChange::Pin);
    let asking = match flagged.on_change_for(&rendered.id, rendered.manifest, &Value::Null, &found.finding.path) {
        OnChange::Pin => Asking::Flag(Way::Pin),
        OnChange::Recreate | OnChange::Abort => Asking::Rule(rendered.id.clone(), Way::Pin, None),
    };
    let Break { finding, subjects, left, successions, .. } = found;
    Ok(Decision { judged, finding, choice, pin, remedies, asking, subjects, left, successions })
}

impl ReachPin {
    fn new(upgrade: &Upgrade, found: &Break, fixes: Vec<(usize, Fix)>) -> Self {
        let mut records = Vec::new();
        for (index, fix) in &fixes {
            let Some(rendered) = upgrade.objects.iter().find(|rendered| rendered.index == *index) else { continue };
            let path = match fix {
                Fix::Field { field, .. } => field.clone(),
                Fix::SecretValue { key, .. } => FieldPath::of(&["data", key]),
                Fix::Mount { .. } | Fix::Variable { .. } | Fix::Image { .. } => found.finding.path.clone(),
            };
            let wanted = upgrade.redactor.keep(&rendered.id, &path, path.get(rendered.manifest)).value().clone();
            records.push((*index, path, wanted));
        }
        Self { fixes, records }
    }
}

impl Decision {
    /// Whether the policy asks for its pin, and there is one to try.
    pub(crate) fn is_to_be_pinned(&self) -> bool {
        self.choice == Choice::Pin && self.pin.is_ok()
    }

    /// Whether it stops the run, although a pin might resolve it.
    pub(crate) fn may_offer_pin(&self) -> bool {
        self.choice == Choice::Abort && self.pin.is_ok()
    }

    /// Why the pass with its pin has not borne that out. `left` are the breaks that it found.
    pub(crate) fn obstacle_in(&self, pinned: &Outcome, left: &[Decision]) -> Option<String> {
        let pin = self.pin.as_ref().ok()?;
        let is_edited = |index: usize| pin.fixes.iter().any(|(edited, _)| *edited == index);
        if let Some(stopped) = pinned.with_action(Action::Abort).find(|judged| is_edited(judged.index)) {
            let refusal = stopped.remedies.iter().find_map(|remedy| remedy.refusal().map(str::to_owned));
            let reason = refusal.or_else(|| stopped.findings.first().map(|finding| finding.reason.clone()));
            return Some(format!("{} would then be refused: {}", stopped.id, reason.unwrap_or_default()));
        }
        let is_lost = |removed: &&Removed| removed.action == Action::Abort && self.left.contains(&removed.id);
        if let Some(removed) = pinned.removed.iter().find(is_lost) {
            return Some(format!("{} would be deleted all the same", removed.id));
        }
        let mut stops = left.iter().filter(|other| matches!(other.choice, Choice::Pin | Choice::Abort));
        let stuck = stops
            .find(|other| is_edited(other.judged.index) && (other.pin.is_err() || other.finding == self.finding))?;
        Some(stuck.pin.as_ref().err().cloned().unwrap_or_else(|| "the data would stay out of reach".to_owned()))
    }

    pub(crate) fn refuse_pin(&mut self, why: String) {
        self.pin = Err(why);
    }

    /// Adds it to an outcome in which it is not pinned.
    pub(crate) fn report(&self, outcome: &mut Outcome) {
        outcome.consented.extend_from_slice(&self.subjects);
        let judged = self.entry_in(outcome);
        match self.choice {
            Choice::Consented => return judged.warnings.push(format!("this has consent. {}", self.finding.reason)),
            Choice::Move => return outcome.successions.extend_from_slice(&self.successions),
            Choice::Pin | Choice::Abort => {}
        }
        let by_pin = Remedy::pin(self.pin.as_ref().map(|_| self.asking.clone()).map_err(Clone::clone));
        if judged.action != Action::Abort {
            judged.remedies.clear();
        }
        // What is offered for its other conflicts leaves this one standing.
        for remedy in &mut judged.remedies {
            remedy.resolves_all = false;
        }
        if by_pin.refusal().is_some() {
            judged.remedies.retain(|remedy| remedy.action != Some(Action::Pin));
        }
        for remedy in [by_pin].iter().chain(&self.remedies) {
            if judged.remedies.iter().all(|known| known.means != remedy.means) {
                judged.remedies.push(remedy.clone());
            }
        }
        if judged.action != Action::Abort || !judged.verdict.is_refused() {
            judged.verdict = Verdict::Immutable;
            judged.conflict = ConflictKind::Reach;
        }
        judged.action = Action::Abort;
        judged.edited = None;
        judged.findings.push(self.finding.clone());
    }

    /// Adds it to the outcome of the manifests that have its pin.
    pub(crate) fn report_pin(&self, outcome: &mut Outcome, pinned: &[Manifest]) {
        let Ok(pin) = &self.pin else { return };
        for (index, path, _) in &pin.records {
            let Some(judged) = outcome.objects.iter_mut().find(|judged| judged.index == *index) else { continue };
            judged.edited.get_or_insert_with(|| pinned[*index].value.clone());
            if judged.action == Action::None {
                judged.action = Action::Pin;
            }
            let mut finding = self.finding.clone();
            if *index != self.judged.index {
                let (live, desired) = Default::default();
                let reason = format!("It follows the pin of {}.", self.judged.id);
                finding = Finding { rule: FOLLOWS_PIN.to_owned(), path: path.clone(), live, desired, reason };
            } else if !judged.verdict.is_refused() {
                judged.verdict = Verdict::Immutable;
            }
            if !judged.findings.contains(&finding) {
                judged.findings.push(finding);
            }
        }
    }

    /// A hook with nothing to tell is not among the objects yet.
    fn entry_in<'o>(&self, outcome: &'o mut Outcome) -> &'o mut Judged {
        let place = outcome.objects.partition_point(|judged| judged.index < self.judged.index);
        if outcome.objects.get(place).is_none_or(|judged| judged.index != self.judged.index) {
            outcome.objects.insert(place, self.judged.clone());
        }
        &mut outcome.objects[place]
    }
}

/// The manifests with the pins of these decisions.
pub(crate) fn pinned<'d>(manifests: &[Manifest], decisions: impl IntoIterator<Item = &'d Decision>) -> Vec<Manifest> {
    let mut edited = BTreeMap::new();
    for pin in decisions.into_iter().filter_map(|decision| decision.pin.as_ref().ok()) {
        for (index, fix) in &pin.fixes {
            fix::apply(fix, edited.entry(*index).or_insert_with(|| manifests[*index].value.clone()));
        }
        for (index, path, wanted) in &pin.records {
            if let Some(manifest) = edited.get_mut(index) {
                record::put(manifest, path, wanted.clone());
            }
        }
    }
    let mut all = manifests.to_vec();
    for (index, manifest) in edited {
        all[index].value = manifest;
    }
    all
}
