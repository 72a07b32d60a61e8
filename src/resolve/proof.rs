//! Makes the edits that a policy asks for, and takes back each pin that the server or the release could not bear.

use serde_json::Value;

use super::pin::{self, Pin};
use super::selection::{self, Edit, Outside, State};
use super::soundness::Soundness;
use super::{Resolution, record};
use crate::judge::{ApplyRequest, Category, DryRunner, Judgement, Problem, Upgrade, unresolved};
use crate::model::lookup::{Reader, ServerError};
use crate::model::outcome::{Action, Finding};
use crate::model::path::FieldPath;
use crate::policy::OnChange;

/// Admission answers in stages, so a pinned object can be refused for something new. It is pinned this often.
const MAX_ROUNDS: usize = 4;
/// The rule of a finding that is no conflict of its own.
pub(super) const FOLLOWS_PIN: &str = "follows-pin";

/// What one policy makes of one object.
pub(super) struct Draft {
    /// `Recreate` is only the policy's wish so far.
    pub(super) action: Action,
    pub(super) pin: Option<Pin>,
    /// Why its pin was taken back.
    pub(super) refusal: Option<String>,
    /// The problems that only its pinned manifest showed.
    pub(super) later: Vec<Problem>,
    /// The fields that follow pins.
    pub(super) follows: Vec<Finding>,
    /// Whether a part of the pinned manifest could not be checked.
    pub(super) is_doubted: bool,
    /// The manifest with its own live values.
    pinned: Option<Value>,
    /// The same with the fields that follow pins.
    followed: Option<Value>,
    warnings: Vec<String>,
}

impl Draft {
    fn new(action: Action) -> Self {
        let (pin, refusal, later, follows, is_doubted, pinned, followed, warnings) = Default::default();
        Self { action, pin, refusal, later, follows, is_doubted, pinned, followed, warnings }
    }

    /// None if it is as it was rendered.
    pub(super) fn manifest(&self) -> Option<&Value> {
        self.followed.as_ref().or(self.pinned.as_ref())
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.pin.iter().flat_map(Pin::costs).chain(self.warnings.iter().cloned())
    }

    fn refuse(&mut self, why: String) {
        let (later, refusal) = (std::mem::take(&mut self.later), self.refusal.take().or(Some(why)));
        *self = Self { refusal, later, ..Self::new(Action::Abort) };
    }
}

/// The policy for a conflict, given its object's position, the request and the field.
type FieldPolicy<'p> = &'p dyn Fn(usize, &ApplyRequest, &FieldPath) -> OnChange;

pub(super) struct Prover<'a> {
    pub(super) upgrade: &'a Upgrade<'a>,
    pub(super) reader: &'a dyn Reader,
    soundness: Soundness<'a>,
    outside: Outside<'a>,
}

impl<'a> Prover<'a> {
    pub(super) fn new(upgrade: &'a Upgrade<'a>, reader: &'a dyn Reader) -> Self {
        Self { upgrade, reader, soundness: Soundness::new(upgrade, reader), outside: Outside::new(upgrade, reader) }
    }

    /// A draft for each object. The pins that are left in them hold together.
    pub(super) fn prove(
        &self,
        all: &[Resolution],
        dry_runner: &mut DryRunner,
        policy: impl Fn(usize, &ApplyRequest, &FieldPath) -> OnChange,
    ) -> Result<Vec<Draft>, ServerError> {
        let mut drafts = Vec::new();
        for (at, resolution) in all.iter().enumerate() {
            drafts.push(match resolution.is_conflict().then(|| resolution.request(self.upgrade)).flatten() {
                Some(request) => self.draft(at, &request, &resolution.found, &policy)?,
                None => Draft::new(resolution.judged.action),
            });
        }
        let mut unverified = Vec::from_iter((0..all.len()).filter(|at| drafts[*at].action == Action::Pin));
        for round in 1..=MAX_ROUNDS {
            let edited = Vec::from_iter(unverified.iter().filter_map(|at| Some((*at, drafts[*at].manifest()?))));
            let verdicts = self.verify(all, &edited, dry_runner)?;
            for (at, again) in std::mem::take(&mut unverified).into_iter().zip(verdicts) {
                if !again.stops() {
                    self.report_unchecked(&mut drafts[at], &again);
                } else if self.pin_further(at, &all[at], &mut drafts[at], &again, &policy, round < MAX_ROUNDS)? {
                    unverified.push(at);
                }
            }
        }
        // Each pin that is taken back changes the labels that the other selectors meet.
        while !self.follow_pins(all, &mut drafts, dry_runner)? {}
        Ok(drafts)
    }

    fn draft(
        &self,
        at: usize,
        request: &ApplyRequest,
        found: &Judgement,
        policy: FieldPolicy,
    ) -> Result<Draft, ServerError> {
        let policy = |problem: &Problem| policy(at, request, &problem.finding.path);
        let conflicts = Vec::from_iter(
            found.problems.iter().filter(|problem| problem.can_be_pinned()).map(|problem| (problem, policy(problem))),
        );
        let kept = conflicts.iter().filter(|(_, action)| *action == OnChange::Pin).map(|(problem, _)| *problem);
        let (mut draft, edited) = match conflicts.iter().map(|(_, action)| *action).max() {
            Some(OnChange::Pin) => {
                let doubts = found.problems.iter().filter_map(|problem| unresolved::as_conflict(request, problem));
                let all = kept.cloned().chain(doubts.filter(|problem| policy(problem) == OnChange::Pin));
                let mut pin = Pin::new(&Vec::from_iter(all));
                let edited = pin.solve(request);
                (Draft { pin: Some(pin), ..Draft::new(Action::Pin) }, edited)
            }
            Some(OnChange::Recreate) => (Draft::new(Action::Recreate), pin::carry_over(request, &Vec::from_iter(kept))),
            Some(OnChange::Abort) | None => return Ok(Draft::new(Action::Abort)),
        };
        self.accept_if_sound(request, &mut draft, edited)?;
        Ok(draft)
    }

    fn accept_if_sound(
        &self,
        request: &ApplyRequest,
        draft: &mut Draft,
        edited: Result<Value, String>,
    ) -> Result<(), ServerError> {
        let checked = match &edited {
            Ok(edited) => self.soundness.check(request, edited, draft.action == Action::Recreate)?,
            Err(why) => Err(why.clone()),
        };
        match checked {
            Ok(warnings) => (draft.pinned, draft.warnings) = (edited.ok(), warnings),
            Err(why) => draft.refuse(why),
        }
        Ok(())
    }

    /// Judges edited manifests as they would be applied.
    fn verify(
        &self,
        all: &[Resolution],
        edited: &[(usize, &Value)],
        dry_runner: &mut DryRunner,
    ) -> Result<Vec<Judgement>, ServerError> {
        let is_replaced = edited.iter().map(|(at, _)| all[*at].found.is_replaced);
        let edited = edited.iter().map(|(at, manifest)| (all[*at].rendered, *manifest));
        let mut verdicts =
            Vec::from_iter(edited.clone().map(|(rendered, manifest)| self.upgrade.judge(rendered, manifest)));
        dry_runner.probe(edited.zip(&mut verdicts))?;
        for (again, _) in verdicts.iter_mut().zip(is_replaced).filter(|(_, is_replaced)| *is_replaced) {
            again.problems.retain(|problem| !problem.is_conflict());
        }
        Ok(verdicts)
    }

    /// A pin does not vouch for what could not be checked.
    fn report_unchecked(&self, draft: &mut Draft, again: &Judgement) {
        for Problem { finding, .. } in again.problems.iter().filter(|problem| problem.category == Category::Unchecked) {
            let what = if finding.path.steps().is_empty() { "the result".to_owned() } else { finding.path.to_string() };
            let doubt = format!("{what} could not be checked, and may still be refused. {}", finding.reason);
            if self.upgrade.run.policy.strict {
                return draft.refuse(doubt);
            }
            draft.warnings.push(doubt);
            draft.is_doubted = true;
        }
    }

    /// Widens a pin that the server still refuses. Returns whether there is something new to verify.
    fn pin_further(
        &self,
        at: usize,
        resolution: &Resolution,
        draft: &mut Draft,
        again: &Judgement,
        policy: FieldPolicy,
        may_retry: bool,
    ) -> Result<bool, ServerError> {
        let Some(request) = resolution.request(self.upgrade) else { return Ok(false) };
        let mut conflicts = again.problems.iter().filter(|problem| problem.can_be_pinned());
        let allowed = conflicts.all(|problem| policy(at, &request, &problem.finding.path) == OnChange::Pin);
        let pin = if may_retry && allowed { draft.pin.as_mut() } else { None };
        let edited = pin.and_then(|pin| pin.widen(&again.problems).then(|| pin.solve(&request).ok()).flatten());
        let is_told = |problem: &&Problem| {
            problem.can_be_pinned() || (edited.is_none() && problem.category != Category::Unchecked)
        };
        draft.later.extend(again.problems.iter().filter(is_told).cloned());
        self.accept_if_sound(&request, draft, edited.ok_or_else(|| pin::obstacle(&again.problems)))?;
        Ok(draft.action == Action::Pin)
    }

    /// Makes the release's selectors follow the pins. Returns false if it had to take back a pin that they cannot follow.
    fn follow_pins(
        &self,
        all: &[Resolution],
        drafts: &mut [Draft],
        dry_runner: &mut DryRunner,
    ) -> Result<bool, ServerError> {
        let states = Vec::from_iter(all.iter().zip(&*drafts).map(|(resolution, draft)| State {
            rendered: resolution.rendered,
            pinned: draft.pinned.as_ref(),
            stays: matches!(draft.action, Action::None | Action::Pin),
        }));
        let selection::Repairs { edits, mut impossible } = selection::repair(self.upgrade, &states, &self.outside)?;
        let mut followers = Vec::new();
        if impossible.is_empty() {
            for (at, edits) in edits.iter() {
                followers.push((*at, edits, self.follow(&all[*at], &drafts[*at], edits)));
            }
        }
        let edited = Vec::from_iter(followers.iter().map(|(at, _, (manifest, _))| (*at, manifest)));
        let verdicts = self.verify(all, &edited, dry_runner)?;
        for ((at, edits, _), again) in followers.iter().zip(&verdicts) {
            let rendered = all[*at].rendered;
            let obstacle = if rendered.skipped {
                "it is skipped, and so never edited".to_owned()
            } else if again.verdict().is_refused() && states[*at].stays {
                pin::obstacle(&again.problems)
            } else {
                continue;
            };
            let why = format!("{} of {} would have to follow the pin, but {obstacle}", edits[0].path, rendered.id);
            impossible.extend(edits.iter().flat_map(|edit| &edit.pins).map(|pin| (*pin, why.clone())));
        }
        if !impossible.is_empty() {
            impossible.into_iter().for_each(|(at, why)| drafts[at].refuse(why));
            return Ok(false);
        }
        for ((at, _, (manifest, findings)), again) in followers.into_iter().zip(verdicts) {
            let draft = &mut drafts[at];
            // A Job that was created following a pin has no conflict once it follows again.
            let may_pass = draft.action == Action::None || (all[at].is_conflict() && draft.refusal.is_none());
            if may_pass && !again.stops() {
                draft.action = Action::Pin;
            }
            (draft.followed, draft.follows) = (Some(manifest), findings);
        }
        Ok(true)
    }

    /// The manifest with these edits, and what to report of them.
    fn follow(&self, resolution: &Resolution, draft: &Draft, edits: &[Edit]) -> (Value, Vec<Finding>) {
        let (rendered, request) = (resolution.rendered, resolution.request(self.upgrade));
        let (mut edited, mut findings) = (draft.manifest().unwrap_or(rendered.manifest).clone(), Vec::new());
        for Edit { path, value, reason, .. } in edits {
            findings.push(match &request {
                Some(request) => request.problem(Category::Immutable, FOLLOWS_PIN, path, reason).finding,
                None => {
                    let desired = self.upgrade.redactor.show(&rendered.id, path, path.get(rendered.manifest));
                    let (rule, path, reason) = (FOLLOWS_PIN.to_owned(), path.clone(), reason.clone());
                    Finding { rule, path, live: Default::default(), desired, reason }
                }
            });
            record::add(&mut edited, &self.upgrade.redactor, &rendered.id, path, path.get(rendered.manifest));
            path.put(&mut edited, Some(value.clone()));
        }
        (edited, findings)
    }
}
