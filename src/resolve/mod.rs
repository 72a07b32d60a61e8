//! Turns judgements into actions: pins, marks or aborts, and verifies what it edits.

mod pin;
pub(crate) mod record;
pub(crate) mod recreation;
pub(crate) mod removal;
mod selectors;
mod soundness;

use serde_json::Value;

use crate::judge::{ApplyRequest, Category, DryRunner, Judgement, Problem, Rendered, Upgrade};
use crate::model::lookup::{Reader, ServerError};
use crate::model::outcome::{Action, Judged, Remedy, Verdict};
use crate::policy::{OnChange, mark};
use pin::Pin;
use recreation::Recreation;

/// Admission answers in stages, so a pinned object can be refused for something new. It is pinned this often.
const MAX_ROUNDS: usize = 4;

/// One object on its way to an action.
struct Resolution<'a> {
    rendered: &'a Rendered<'a>,
    found: Judgement,
    judged: Judged,
    /// The pin that is being tried.
    pin: Option<Pin>,
}

/// A conflict whose policy is not to pin, or whose pin has failed.
struct Unpinned<'a> {
    request: ApplyRequest<'a>,
    /// Why it could not be pinned, if it could not.
    pin: Result<(), String>,
    /// If the policy is to recreate, the manifest with the live values of the fields whose policy is to pin.
    replacement: Option<Result<Value, String>>,
}

impl Unpinned<'_> {
    fn successor(&self) -> &Value {
        self.replacement.as_ref().and_then(|made| made.as_ref().ok()).unwrap_or(self.request.rendered.manifest)
    }
}

pub(crate) fn resolve(
    upgrade: &Upgrade,
    judgements: Vec<Judgement>,
    dry_runner: &mut DryRunner,
    reader: &dyn Reader,
) -> Result<Vec<Judged>, ServerError> {
    let mut all: Vec<_> = upgrade
        .objects
        .iter()
        .zip(judgements)
        .map(|(rendered, found)| Resolution::new(upgrade, rendered, found))
        .collect();
    let conflicting = all.iter_mut().filter(|resolution| resolution.judged.verdict == Verdict::Immutable);
    let unpinned =
        Vec::from_iter(conflicting.filter_map(|resolution| Some((resolution.try_pin(upgrade)?, resolution))));
    let replaced = Vec::from_iter(unpinned.iter().map(|(own, _)| (own.request.live.clone(), own.successor())));
    // A plan assesses the deletions itself, and knows more.
    let assessed = if upgrade.settings.plans { Vec::new() } else { recreation::assess(upgrade, &replaced, reader)? };
    let mut hazards = assessed.into_iter().map(|assessment| assessment.hazards);
    for (unpinned, resolution) in unpinned {
        let recreation =
            Recreation::new(&unpinned.request, &resolution.found, hazards.next().unwrap_or_default(), reader)?;
        resolution.mark_or_abort(unpinned, &recreation);
    }

    let mut unverified: Vec<_> = (0..all.len()).filter(|at| all[*at].judged.action == Action::Pin).collect();
    for round in 1..=MAX_ROUNDS {
        let verdicts = verify(upgrade, &all, &unverified, dry_runner)?;
        let refused = unverified.iter().zip(verdicts).filter(|(_, again)| again.verdict().is_refused());
        unverified = refused
            .filter_map(|(at, again)| all[*at].pin_further(upgrade, &again, round < MAX_ROUNDS).then_some(*at))
            .collect();
    }
    follow_selectors(upgrade, &mut all, dry_runner)?;
    Ok(all.into_iter().map(|resolution| resolution.finish(upgrade)).collect())
}

/// A hook passes or stops the run.
pub(crate) fn hook(upgrade: &Upgrade, hook: &Rendered, found: Judgement) -> Judged {
    Resolution::new(upgrade, hook, found).judged
}

/// Judges the edited manifests as they would be applied.
fn verify(
    upgrade: &Upgrade,
    all: &[Resolution],
    chosen: &[usize],
    dry_runner: &mut DryRunner,
) -> Result<Vec<Judgement>, ServerError> {
    let edited = chosen.iter().map(|at| (all[*at].rendered, all[*at].manifest()));
    let mut verdicts: Vec<_> = edited.clone().map(|(rendered, manifest)| upgrade.judge(rendered, manifest)).collect();
    dry_runner.probe(edited.zip(&mut verdicts))?;
    Ok(verdicts)
}

/// Keeps what selects a pinned workload's pods selecting them, or takes the pin back.
fn follow_selectors(upgrade: &Upgrade, all: &mut [Resolution], dry_runner: &mut DryRunner) -> Result<(), ServerError> {
    let states: Vec<_> =
        all.iter().map(|resolution| (resolution.rendered, resolution.manifest(), resolution.judged.action)).collect();
    let repairs = selectors::repair(upgrade, &states);
    for (at, why) in repairs.impossible {
        all[at].abort(Action::Pin, Err(why));
    }
    let mut changed = Vec::new();
    for selectors::Edit { at, path, selector, workload } in repairs.edits {
        let resolution = &mut all[at];
        let Ok(request) = ApplyRequest::new(upgrade, resolution.rendered, resolution.rendered.manifest) else {
            continue;
        };
        let reason =
            format!("It is set to {selector}, to go on selecting the pods of {workload}, whose labels are pinned.");
        resolution.judged.findings.push(request.problem(Category::Immutable, "follows-pin", &path, reason).finding);
        let mut edited = resolution.manifest().clone();
        record::add(
            &mut edited,
            &upgrade.redactor,
            &resolution.rendered.id,
            &path,
            path.get(resolution.rendered.manifest),
        );
        path.put(&mut edited, Some(selector));
        resolution.judged.edited = Some(edited);
        if resolution.judged.action == Action::None {
            resolution.judged.action = Action::Pin;
        }
        changed.extend((resolution.judged.action == Action::Pin && changed.last() != Some(&at)).then_some(at));
    }
    for (at, again) in changed.iter().zip(verify(upgrade, all, &changed, dry_runner)?) {
        if again.verdict().is_refused() {
            all[*at].refuse_pin(&again);
        }
    }
    Ok(())
}

impl<'a> Resolution<'a> {
    fn new(upgrade: &Upgrade, rendered: &'a Rendered<'a>, mut found: Judgement) -> Self {
        let verdict = found.verdict();
        // An invalid object's conflicts are beside the point.
        found.problems.retain(|problem| verdict != Verdict::Invalid || !problem.can_be_pinned());
        let mut remedies: Vec<_> = found.problems.iter().filter_map(|problem| problem.remedy.clone()).collect();
        remedies.dedup();
        let stops =
            verdict.is_refused() || (upgrade.settings.strict && verdict == Verdict::Unchecked && !rendered.skipped);
        let judged = Judged {
            index: rendered.index,
            api_version: rendered.api_version.to_owned(),
            id: rendered.id.clone(),
            source: rendered.source.map(str::to_owned),
            verdict,
            action: if stops { Action::Abort } else { Action::None },
            findings: found.problems.iter().map(|problem| problem.finding.clone()).collect(),
            remedies,
            warnings: std::mem::take(&mut found.warnings),
            probed: found.probed,
            skipped: rendered.skipped,
            edited: None,
        };
        Self { rendered, found, judged, pin: None }
    }

    fn manifest(&self) -> &Value {
        self.judged.edited.as_ref().unwrap_or(self.rendered.manifest)
    }

    /// Stops the run, and offers the flags of an action or says why it is not possible.
    fn abort(&mut self, instead: Action, flags: Result<String, String>) {
        (self.judged.action, self.judged.edited, self.pin) = (Action::Abort, None, None);
        self.judged.remedies.push(Remedy::by(instead, flags));
    }

    fn policy(&self, request: &ApplyRequest, problem: &Problem) -> OnChange {
        let Rendered { id, manifest, .. } = self.rendered;
        request.upgrade.settings.on_change_for(id, manifest, &request.live, &problem.finding.path)
    }

    /// Pins the object if its policy says so and that works. Otherwise it gives what is left to decide.
    fn try_pin(&mut self, upgrade: &'a Upgrade) -> Option<Unpinned<'a>> {
        let request = ApplyRequest::new(upgrade, self.rendered, self.rendered.manifest).ok()?;
        let conflicts = Vec::from_iter(self.found.problems.iter().filter(|problem| problem.can_be_pinned()).cloned());
        let policies = Vec::from_iter(conflicts.iter().map(|problem| self.policy(&request, problem)));
        let mut pin = Pin::new(&conflicts);
        match (policies.iter().max()?, pin.solve(&request)) {
            (OnChange::Pin, Ok(edited)) => {
                (self.judged.action, self.judged.edited, self.pin) = (Action::Pin, Some(edited), Some(pin));
                None
            }
            (policy, pinned) => {
                let kept = conflicts.iter().zip(&policies).filter(|(_, own)| **own == OnChange::Pin);
                let kept = Vec::from_iter(kept.map(|(problem, _)| problem));
                let replacement = (*policy == OnChange::Recreate).then(|| pin::carry_over(&request, &kept));
                Some(Unpinned { request, pin: pinned.map(drop), replacement })
            }
        }
    }

    fn mark_or_abort(&mut self, Unpinned { request, pin, replacement }: Unpinned, recreation: &Recreation) {
        let refusal = recreation.refusal(&request, &self.found);
        match replacement.filter(|_| refusal.is_none() && !recreation.awaits_consent(request.upgrade)) {
            Some(Ok(edited)) => self.mark(&request, edited, recreation),
            Some(Err(why)) => self.abort(Action::Pin, Err(why)),
            None => {
                self.abort(Action::Pin, pin.map(|()| "--on-change pin".to_owned()));
                self.abort(Action::Recreate, refusal.map_or_else(|| Ok(recreation.flags(&request)), Err));
            }
        }
    }

    fn mark(&mut self, request: &ApplyRequest, mut edited: Value, recreation: &Recreation) {
        self.judged.warnings.extend(mark::add(&mut edited, &request.live, &request.upgrade.settings.mark_for));
        (self.judged.action, self.judged.edited) = (Action::Recreate, Some(edited));
        self.judged.remedies.clear();
        self.judged.warnings.extend(recreation.warnings(request.upgrade));
        if !self.found.probed && !request.upgrade.settings.mark_for.is_empty() {
            self.judged
                .warnings
                .push("no dry run has validated the replacement, and the applier deletes first".to_owned());
        }
    }

    /// Widens a pin that the server still refuses. Returns whether there is something new to verify.
    fn pin_further(&mut self, upgrade: &Upgrade, again: &Judgement, may_retry: bool) -> bool {
        let Ok(request) = ApplyRequest::new(upgrade, self.rendered, self.rendered.manifest) else { return false };
        let allowed =
            again.problems.iter().all(|own| !own.can_be_pinned() || self.policy(&request, own) == OnChange::Pin);
        let pin = self.pin.as_mut().filter(|_| may_retry && allowed);
        match pin.and_then(|pin| pin.widen(&again.problems).then(|| pin.solve(&request).ok()).flatten()) {
            Some(edited) => {
                self.add_findings(again, Problem::can_be_pinned);
                self.judged.edited = Some(edited);
                true
            }
            None => {
                self.refuse_pin(again);
                false
            }
        }
    }

    fn add_findings(&mut self, again: &Judgement, wanted: fn(&Problem) -> bool) {
        for problem in again.problems.iter().filter(|problem| wanted(problem)) {
            if self.judged.findings.iter().all(|known| known.path != problem.finding.path) {
                self.judged.findings.push(problem.finding.clone());
                self.judged.remedies.extend(problem.remedy.clone());
            }
        }
    }

    fn refuse_pin(&mut self, again: &Judgement) {
        self.add_findings(again, |problem| problem.category != Category::Unchecked);
        self.abort(Action::Pin, Err(pin::obstacle(&again.problems)));
    }

    /// Adds a pin's costs, and removes the marks and records that no longer stand.
    fn finish(mut self, upgrade: &Upgrade) -> Judged {
        if let Some(pin) = &self.pin
            && let Ok(request) = ApplyRequest::new(upgrade, self.rendered, self.rendered.manifest)
        {
            self.judged.warnings.extend(pin.costs(&request));
            self.judged.remedies.clear();
        }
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
