//! Turns judgements into actions: pins, marks or aborts, and verifies what it edits.

use serde_json::Value;

use super::probe::Prober;
use super::{Case, Cause, Class, Judgement, Run, Subject, decide};
use crate::mark;
use crate::outcome::{Action, Judged, Remedy, Verdict};
use crate::pin::{self, Pin, record, selectors};
use crate::policy::OnChange;
use crate::server::ServerError;

/// Admission answers in stages, so a pinned object can be refused for something new. It is pinned this often.
const MAX_ROUNDS: usize = 4;
const KEEP: &str = "keep the live value";
const REPLACE: &str = "replace the object";

/// One object on its way to an action.
struct Work<'a> {
    subject: &'a Subject<'a>,
    found: Judgement,
    judged: Judged,
    /// The pin that is being tried.
    pin: Option<Pin>,
}

pub(super) fn resolve(run: &Run, judgements: Vec<Judgement>, prober: &mut Prober) -> Result<Vec<Judged>, ServerError> {
    let mut all: Vec<_> =
        run.subjects.iter().zip(judgements).map(|(subject, found)| Work::new(run, subject, found)).collect();
    all.iter_mut().filter(|work| work.judged.verdict == Verdict::Immutable).for_each(|work| work.decide(run));

    let mut unverified: Vec<_> = (0..all.len()).filter(|at| all[*at].judged.action == Action::Pin).collect();
    for round in 1..=MAX_ROUNDS {
        let verdicts = verify(run, &all, &unverified, prober)?;
        let refused = unverified.iter().zip(verdicts).filter(|(_, again)| again.verdict().is_refused());
        unverified = refused
            .filter_map(|(at, again)| all[*at].pin_further(run, &again, round < MAX_ROUNDS).then_some(*at))
            .collect();
    }
    follow_selectors(run, &mut all, prober)?;
    Ok(all.into_iter().map(|work| work.finish(run)).collect())
}

/// Judges the edited manifests as they would be applied.
fn verify(run: &Run, all: &[Work], chosen: &[usize], prober: &mut Prober) -> Result<Vec<Judgement>, ServerError> {
    let edited = chosen.iter().map(|at| (all[*at].subject, all[*at].manifest()));
    let mut verdicts: Vec<_> = edited.clone().map(|(subject, manifest)| run.judge(subject, manifest)).collect();
    prober.probe(edited.zip(&mut verdicts))?;
    Ok(verdicts)
}

/// Keeps what selects a pinned workload's pods selecting them, or takes the pin back.
fn follow_selectors(run: &Run, all: &mut [Work], prober: &mut Prober) -> Result<(), ServerError> {
    let states: Vec<_> = all.iter().map(|work| (work.subject, work.manifest(), work.judged.action)).collect();
    let repairs = selectors::repair(run, &states);
    for (at, why) in repairs.impossible {
        all[at].abort(KEEP, format!("not possible: {why}"));
    }
    let mut changed = Vec::new();
    for selectors::Edit { at, path, selector, workload } in repairs.edits {
        let work = &mut all[at];
        let Ok(case) = Case::new(run, work.subject, work.subject.manifest) else { continue };
        let reason =
            format!("It is set to {selector}, to go on selecting the pods of {workload}, whose labels are pinned.");
        work.judged.findings.push(case.cause(Class::Frozen, "follows-pin", &path, reason).finding);
        let mut edited = work.manifest().clone();
        record::add(&mut edited, &run.redactor, &work.subject.id, &path, path.get(work.subject.manifest));
        path.put(&mut edited, Some(selector));
        work.judged.edited = Some(edited);
        if work.judged.action == Action::None {
            work.judged.action = Action::Pin;
        }
        changed.extend((work.judged.action == Action::Pin && changed.last() != Some(&at)).then_some(at));
    }
    for (at, again) in changed.iter().zip(verify(run, all, &changed, prober)?) {
        if again.verdict().is_refused() {
            all[*at].refuse_pin(&again);
        }
    }
    Ok(())
}

impl<'a> Work<'a> {
    fn new(run: &Run, subject: &'a Subject<'a>, mut found: Judgement) -> Self {
        let verdict = found.verdict();
        // An invalid object's conflicts are beside the point.
        found.causes.retain(|cause| verdict != Verdict::Invalid || !cause.can_be_pinned());
        let mut remedies: Vec<_> = found.causes.iter().filter_map(|cause| cause.remedy.clone()).collect();
        remedies.dedup();
        let stops = verdict.is_refused() || (run.options.strict && verdict == Verdict::Unchecked);
        let judged = Judged {
            index: subject.index,
            api_version: subject.api_version.to_owned(),
            id: subject.id.clone(),
            source: subject.source.map(str::to_owned),
            verdict,
            action: if stops { Action::Abort } else { Action::None },
            findings: found.causes.iter().map(|cause| cause.finding.clone()).collect(),
            remedies,
            warnings: std::mem::take(&mut found.warnings),
            probed: found.probed,
            edited: None,
        };
        Self { subject, found, judged, pin: None }
    }

    fn manifest(&self) -> &Value {
        self.judged.edited.as_ref().unwrap_or(self.subject.manifest)
    }

    fn abort(&mut self, goal: &str, means: String) {
        (self.judged.action, self.judged.edited, self.pin) = (Action::Abort, None, None);
        self.judged.remedies.push(Remedy::new(goal, means));
    }

    fn decide(&mut self, run: &Run) {
        let Ok(case) = Case::new(run, self.subject, self.subject.manifest) else { return };
        let conflicts: Vec<_> = self.found.causes.iter().filter(|cause| cause.can_be_pinned()).cloned().collect();
        let policies: Vec<_> =
            conflicts.iter().map(|cause| decide::policy_for(run, self.subject, &case.live, cause)).collect();
        let Some(policy) = policies.iter().max().copied() else { return };
        let bar = decide::bar_to_recreation(&case, &self.found);
        let fields: Vec<_> = self.found.causes.iter().map(|cause| cause.finding.path.clone()).collect();
        let Subject { id, manifest, .. } = self.subject;
        let consented = !mark::holds_data(id) || run.options.has_consent(id, manifest, &fields);

        let mut pin = Pin::new(&conflicts);
        let pinned = pin.solve(&case);
        match (policy, pinned) {
            (OnChange::Pin, Ok(edited)) => {
                (self.judged.action, self.judged.edited, self.pin) = (Action::Pin, Some(edited), Some(pin));
            }
            (OnChange::Recreate, _) if bar.is_none() && consented => {
                let kept: Vec<_> = conflicts
                    .iter()
                    .zip(policies)
                    .filter(|(_, own)| *own == OnChange::Pin)
                    .map(|(cause, _)| cause)
                    .collect();
                match pin::carry_over(&case, &kept) {
                    Ok(edited) => self.mark(&case, edited),
                    Err(why) => self.abort(KEEP, format!("not possible: {why}")),
                }
            }
            (_, pinned) => {
                self.abort(
                    KEEP,
                    pinned.map_or_else(|why| format!("not possible: {why}"), |_| "--on-change pin".to_owned()),
                );
                self.abort(
                    REPLACE,
                    bar.map_or_else(|| decide::recreate_flags(&case), |why| format!("not possible: {why}")),
                );
            }
        }
    }

    fn mark(&mut self, case: &Case, mut edited: Value) {
        mark::add(&mut edited, &case.live, &case.run.options.mark_for);
        (self.judged.action, self.judged.edited) = (Action::Recreate, Some(edited));
        self.judged.remedies.clear();
        self.judged.warnings.extend(decide::data_at_stake(case));
        if !self.found.probed && !case.run.options.mark_for.is_empty() {
            self.judged
                .warnings
                .push("no dry run has validated the replacement, and the applier deletes first".to_owned());
        }
    }

    /// Widens a pin that the server still refuses. Returns whether there is something new to verify.
    fn pin_further(&mut self, run: &Run, again: &Judgement, may_retry: bool) -> bool {
        let Ok(case) = Case::new(run, self.subject, self.subject.manifest) else { return false };
        let allowed = |cause: &Cause| {
            !cause.can_be_pinned() || decide::policy_for(run, self.subject, &case.live, cause) == OnChange::Pin
        };
        let pin = self.pin.as_mut().filter(|_| may_retry && again.causes.iter().all(allowed));
        match pin.and_then(|pin| pin.widen(&again.causes).then(|| pin.solve(&case).ok()).flatten()) {
            Some(edited) => {
                self.add_findings(again, Cause::can_be_pinned);
                self.judged.edited = Some(edited);
                true
            }
            None => {
                self.refuse_pin(again);
                false
            }
        }
    }

    fn add_findings(&mut self, again: &Judgement, wanted: fn(&Cause) -> bool) {
        for cause in again.causes.iter().filter(|cause| wanted(cause)) {
            if self.judged.findings.iter().all(|known| known.path != cause.finding.path) {
                self.judged.findings.push(cause.finding.clone());
                self.judged.remedies.extend(cause.remedy.clone());
            }
        }
    }

    fn refuse_pin(&mut self, again: &Judgement) {
        self.add_findings(again, |cause| cause.class != Class::Doubt);
        self.abort(KEEP, format!("not possible: {}", pin::obstacle(&again.causes)));
    }

    /// Adds a pin's costs, and removes the marks and records that no longer stand.
    fn finish(mut self, run: &Run) -> Judged {
        if let Some(pin) = &self.pin
            && let Ok(case) = Case::new(run, self.subject, self.subject.manifest)
        {
            self.judged.warnings.extend(pin.costs(&case));
            self.judged.remedies.clear();
        }
        let unmarks = self.judged.action != Action::Recreate
            && self.judged.verdict != Verdict::Unchecked
            && mark::is_on(self.manifest());
        if self.judged.action != Action::Abort && (unmarks || record::is_on(self.subject.manifest)) {
            let mut edited = self.manifest().clone();
            if unmarks {
                mark::remove(&mut edited);
            }
            record::prune(&mut edited);
            self.judged.edited = Some(edited);
        }
        self.judged.edited.take_if(|edited| edited == self.subject.manifest);
        self.judged
    }
}
