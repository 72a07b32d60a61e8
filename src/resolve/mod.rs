//! Turns judgements into actions: pins, marks or aborts, and the ways out of an abort.

mod directed;
pub(crate) mod moves;
mod pin;
mod predecessor;
mod proof;
pub(crate) mod reach;
pub(crate) mod record;
pub(crate) mod recreation;
pub(crate) mod removal;
mod selection;
mod soundness;
mod ways_out;
pub(crate) mod whole;
mod wisdom;

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::judge::{ApplyRequest, Basis, Category, DryRunner, Judgement, Rendered, Upgrade};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ConflictKind, Judged, Verdict};
use crate::policy::{OnChange, mark};
use crate::run::Request;
use proof::{Draft, Prover};
use recreation::Recreatability;
use wisdom::Wisdom;

/// One object on its way to an action.
struct Resolution<'a> {
    rendered: &'a Rendered<'a>,
    found: Judgement,
    judged: Judged,
    is_doubted: bool,
}

pub(crate) struct Resolved {
    pub(crate) objects: Vec<Judged>,
    /// The objects whose pin or replacement could not be checked in full.
    pub(crate) doubted: Vec<ObjectId>,
    /// Those that the applier replaces, which can take consent.
    pub(crate) consented: Vec<ObjectId>,
    /// See [`Outcome`](crate::Outcome).
    pub(crate) predecessors: BTreeMap<ObjectId, ObjectId>,
}

pub(crate) fn resolve(
    upgrade: &Upgrade,
    mut judgements: Vec<Judgement>,
    dry_runner: &mut DryRunner,
    reader: &dyn Reader,
) -> Result<Resolved, ServerError> {
    let consented = directed::honour(upgrade, &mut judgements, reader)?;
    let mut all = Resolution::all(upgrade, judgements);
    let prover = Prover::new(upgrade, reader);
    let drafts = follow_policy(&prover, &all, dry_runner)?;

    let unpinned = (0..all.len()).filter(|at| all[*at].is_conflict() && drafts[*at].action != Action::Pin);
    let mut recreations = Vec::from_iter(all.iter().map(|_| None));
    recreation::work_through(upgrade, &all, &drafts, unpinned, reader, &mut recreations)?;
    for ((resolution, draft), recreation) in all.iter_mut().zip(&drafts).zip(&recreations) {
        resolution.adopt(upgrade, draft, recreation.as_ref());
    }
    ways_out::add(&prover, &mut all, &drafts, recreations, dry_runner)?;
    let mut predecessors = BTreeMap::new();
    for resolution in &mut all {
        if let Some(old) = predecessor::resolve(upgrade, resolution) {
            predecessors.insert(resolution.rendered.id.clone(), old);
        }
    }
    let doubted =
        all.iter().filter(|resolution| resolution.is_doubted).map(|resolution| resolution.rendered.id.clone());
    Ok(Resolved {
        doubted: doubted.collect(),
        consented,
        predecessors,
        objects: all.into_iter().map(Resolution::finish).collect(),
    })
}

/// What the policy makes of each object. A pin that nobody asked for is made only if it is wise.
fn follow_policy(prover: &Prover, all: &[Resolution], dry_runner: &mut DryRunner) -> Result<Vec<Draft>, ServerError> {
    let run = prover.upgrade.run;
    let mut unwise = HashSet::new();
    loop {
        let drafts = prover.prove(all, dry_runner, |at, request, field| {
            if unwise.contains(&at) {
                return OnChange::Abort;
            }
            run.on_change_for(&request.rendered.id, request.rendered.manifest, &request.live, field)
        })?;
        if !run.purpose.pins_unasked {
            return Ok(drafts);
        }
        let (wisdom, known) = (Wisdom::new(prover.upgrade, prover.reader, all, &drafts), unwise.len());
        for (at, resolution) in all.iter().enumerate() {
            if !resolution.is_asked_to_pin(run) && wisdom.objection(at)?.is_some() {
                unwise.insert(at);
            }
        }
        // Taking a pin back can part the values of another.
        if unwise.len() == known {
            return Ok(drafts);
        }
    }
}

/// A hook passes or stops the run.
pub(crate) fn hook(upgrade: &Upgrade, hook: &Rendered, found: Judgement) -> Judged {
    Resolution::new(upgrade, hook, found).judged
}

/// Reads all that it takes to prove a pin of each conflict, so that a snapshot can hold it.
pub(crate) fn read_for_pins(upgrade: &Upgrade, reader: &dyn Reader) -> Result<(), ServerError> {
    let all = Resolution::all(upgrade, upgrade.judge_all());
    Prover::new(upgrade, reader).prove(&all, &mut DryRunner::new(upgrade, None), |_, _, _| OnChange::Pin).map(drop)
}

impl<'a> Resolution<'a> {
    fn new(upgrade: &Upgrade, rendered: &'a Rendered<'a>, mut found: Judgement) -> Self {
        let verdict = found.verdict();
        // An invalid object's conflicts are beside the point.
        found.problems.retain(|problem| verdict != Verdict::Invalid || !problem.can_be_pinned());
        let mut remedies: Vec<_> = found.problems.iter().filter_map(|problem| problem.remedy.clone()).collect();
        remedies.dedup();
        let is_unchecked = verdict == Verdict::Unchecked && !rendered.skipped;
        let is_unread = is_unchecked && found.problems.iter().any(|problem| problem.basis == Basis::Failure);
        let stops = found.stops() || is_unread || (is_unchecked && upgrade.run.policy.strict);
        let judged = Judged {
            index: rendered.index,
            api_version: rendered.api_version.to_owned(),
            id: rendered.id.clone(),
            source: rendered.source.map(str::to_owned),
            file: None,
            verdict,
            action: if stops { Action::Abort } else { Action::None },
            findings: found.problems.iter().map(|problem| problem.finding.clone()).collect(),
            remedies,
            warnings: std::mem::take(&mut found.warnings),
            probed: found.probed,
            skipped: rendered.skipped,
            conflict: if found.predecessor.is_some() { ConflictKind::Predecessor } else { ConflictKind::Update },
            is_unread,
            edited: None,
        };
        Self { rendered, found, judged, is_doubted: false }
    }

    fn all(upgrade: &Upgrade<'a>, judgements: Vec<Judgement>) -> Vec<Self> {
        upgrade.objects.iter().zip(judgements).map(|(rendered, found)| Self::new(upgrade, rendered, found)).collect()
    }

    fn is_conflict(&self) -> bool {
        self.judged.verdict == Verdict::Immutable && self.found.problems.iter().any(|problem| problem.can_be_pinned())
    }

    fn is_asked_to_pin(&self, run: &Request) -> bool {
        let Rendered { id, manifest, .. } = self.rendered;
        let mut conflicts = self.found.problems.iter().filter(|problem| problem.can_be_pinned());
        conflicts.all(|conflict| run.policy.asks_for(OnChange::Pin, id, manifest, &conflict.finding.path))
    }

    fn request(&self, upgrade: &'a Upgrade) -> Option<ApplyRequest<'a>> {
        ApplyRequest::new(upgrade, self.rendered, self.rendered.manifest).ok()
    }

    fn manifest(&self) -> &Value {
        self.judged.edited.as_ref().unwrap_or(self.rendered.manifest)
    }

    /// Takes over what the proof has made of the object.
    fn adopt(&mut self, upgrade: &'a Upgrade, draft: &Draft, recreation: Option<&Recreatability>) {
        for problem in &draft.later {
            if self.judged.findings.iter().all(|known| known.path != problem.finding.path) {
                self.judged.findings.push(problem.finding.clone());
                self.judged.remedies.extend(problem.remedy.clone());
            }
        }
        match (draft.action, recreation) {
            (Action::Pin, _) => self.pin(draft),
            (Action::Recreate, Some(recreation)) if recreation.may_be_marked(upgrade) => {
                self.mark(upgrade, draft, recreation)
            }
            _ => return,
        }
        self.is_doubted |= draft.is_doubted;
        self.judged.remedies.clear();
        self.judged.findings.extend(draft.follows.iter().cloned());
        self.judged.warnings.extend(draft.warnings());
    }

    fn pin(&mut self, draft: &Draft) {
        (self.judged.action, self.judged.edited) = (Action::Pin, draft.manifest().cloned());
        // What could not be checked, and is not pinned, does not keep its live value.
        let Some(pin) = &draft.pin else { return };
        let unpinned = self
            .found
            .problems
            .iter()
            .filter(|problem| problem.category == Category::Unchecked && !pin.covers(problem));
        unpinned.for_each(|problem| self.judged.findings.retain(|finding| *finding != problem.finding));
    }

    fn mark(&mut self, upgrade: &'a Upgrade, draft: &Draft, recreation: &Recreatability) {
        let mut edited = draft.manifest().unwrap_or(self.rendered.manifest).clone();
        self.judged.warnings.extend(mark::add(&mut edited, &recreation.live, &upgrade.run.policy.mark_for));
        (self.judged.action, self.judged.edited) = (Action::Recreate, Some(edited));
        self.judged.warnings.extend(recreation.data());
        if !self.found.probed && !upgrade.run.policy.mark_for.is_empty() {
            self.is_doubted = true;
            self.judged
                .warnings
                .push("no dry run has validated the replacement, and the applier deletes first".to_owned());
        }
    }

    /// Removes the marks and records that no longer stand.
    fn finish(mut self) -> Judged {
        let unmarks = self.judged.action != Action::Recreate
            && self.judged.verdict != Verdict::Unchecked
            && mark::is_on(self.manifest());
        if self.judged.action != Action::Abort
            && !self.rendered.skipped
            && (unmarks || record::is_on(self.rendered.manifest))
        {
            let mut edited = self.manifest().clone();
            if unmarks {
                mark::remove(&mut edited);
            }
            record::prune(&mut edited);
            self.judged.edited = Some(edited);
        }
        self.judged.edited.take_if(|edited| edited == self.rendered.manifest);
        log::debug!(
            "{}: the verdict is {}, and the action {}",
            self.judged.id,
            self.judged.verdict,
            self.judged.action
        );
        self.judged
    }
}
