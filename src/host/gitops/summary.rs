//! Joins what became of each applier into the one report of a repository.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::job::Replacer;
use super::judging::{ApplierPlan, JudgedApplier, RepoApplier, Verdicts};
use super::pins::PinStates;
use super::{name_of, report};
use crate::check;
use crate::model::command::ShellCommand;
use crate::model::gitops;
use crate::model::outcome::{self, Action, Outcome};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::report::plan::JobReport;
use crate::run::Request;

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) outcome: Outcome,
    pub(crate) pins: PinStates,
    /// The command that writes the Jobs which are lacking.
    pub(crate) job_command: Option<ShellCommand>,
    pub(crate) jobs: Vec<Arc<JobReport>>,
    /// For the JSON report of a repository, what became of each applier.
    pub(crate) applied: Option<Vec<Value>>,
}

/// What a change does to an applier.
pub(crate) enum Touch {
    /// It applies something else now, or may.
    Touched,
    Untouched,
    /// Untouched, but it cannot be followed, for this reason.
    Unfollowed(String),
}

/// What a run over a repository has found.
pub(crate) struct RepoFindings<'a, Applier, Plan> {
    pub(crate) judged: &'a [JudgedApplier<Applier, Plan>],
    /// The appliers that the change leaves alone and that cannot be followed, each with the reason.
    pub(crate) unfollowed: &'a [(Applier, String)],
    /// The pins that are outdated whatever the verdicts are.
    pub(crate) faults: PinStates,
}

impl Summary {
    pub(crate) fn of<A: RepoApplier, P: ApplierPlan>(
        findings: RepoFindings<A, P>,
        run: &Request,
        is_check: bool,
    ) -> Self {
        let mut all = Self { pins: findings.faults, applied: Some(Vec::new()), ..Self::default() };
        all.outcome.strict = run.policy.strict;
        report::refuse_outdated_pins(&mut all.outcome, &all.pins, is_check);
        for JudgedApplier { applier, result } in findings.judged {
            match result {
                Ok(verdicts) => all.add(applier, verdicts, is_check, run),
                Err(why) => all.add_unfollowed(applier, why, true, run),
            }
        }
        for (applier, why) in findings.unfollowed {
            all.add_unfollowed(applier, &applier.shown(why), false, run);
        }
        all.drop_repeats();
        all.outcome.notes.extend(check::idle_flags(&all.outcome, run));
        all
    }

    fn add<P: ApplierPlan>(
        &mut self,
        applier: &impl RepoApplier,
        verdicts: &Verdicts<P>,
        is_check: bool,
        run: &Request,
    ) {
        let mut outcome = verdicts.outcome.clone();
        report::abort_what_stalls(&mut outcome, verdicts.plan.pins(), &verdicts.replacer, is_check);
        match &verdicts.replacer {
            Replacer::Job(job) => self.jobs.push(job.clone()),
            Replacer::Unwritten if verdicts.needs_job() => {
                report::refuse_without_job(&mut outcome, applier.id());
                self.job_command = run.command().map(with_job_flags);
            }
            Replacer::Unwritten | Replacer::Impossible(_) | Replacer::AfterFirstCommit => {}
        }
        let mut entry = entry(applier, None);
        entry["objects"] = verdicts.manifests.len().into();
        entry["status"] = outcome.exit_code().into();
        self.applied.get_or_insert_default().push(entry);

        self.outcome.adopt_notes(&outcome);
        self.outcome.consented.append(&mut outcome.consented);
        let Outcome { mut objects, removed, .. } = outcome;
        if applier.renders_chart() {
            for object in &mut objects {
                object.file = applier.file();
                object.source = match object.source.take() {
                    _ if object.id == *applier.id() => applier.file(),
                    Some(template) => Some(format!("{template} of {}", name_of(applier.id()))),
                    None => Some(name_of(applier.id())),
                };
            }
        }
        self.outcome.objects.append(&mut objects);
        // Two appliers can both lead to one removal.
        let known = BTreeSet::from_iter(self.outcome.removed.iter().map(|object| object.id.clone()));
        self.outcome.removed.extend(removed.into_iter().filter(|object| !known.contains(&object.id)));
        self.pins.extend_from_slice(verdicts.plan.pins());
    }

    fn add_unfollowed(&mut self, applier: &impl RepoApplier, why: &str, is_touched: bool, run: &Request) {
        self.applied.get_or_insert_default().push(entry(applier, Some(why)));
        let reason = format!("What it applies is not known: {}.", why.trim_end_matches('.'));
        let mut object = report::entry_of(applier.id(), applier.object(), "not-followed", reason);
        object.source = applier.file();
        object.skipped = run.policy.skips(applier.id(), applier.object());
        object.is_unread = is_touched && !object.skipped;
        if object.is_unread || (run.policy.strict && !object.skipped) {
            object.action = Action::Abort;
            object.remedies.push(Remedy::new(Goal::SkipObject, Means::Skip(applier.id().clone())));
        }
        self.outcome.objects.push(object);
    }

    /// An applier with an entry of its own is an object of the one above it too.
    fn drop_repeats(&mut self) {
        let mut last = BTreeMap::new();
        for (at, object) in self.outcome.objects.iter().enumerate() {
            if gitops::is_applier(&object.id) && !object.findings.is_empty() {
                last.insert(object.id.clone(), at);
            }
        }
        let adds_nothing =
            |object: &outcome::Judged| object.action == Action::None && (object.skipped || object.findings.is_empty());
        for (at, object) in std::mem::take(&mut self.outcome.objects).into_iter().enumerate() {
            if !adds_nothing(&object) || last.get(&object.id).is_none_or(|last| *last == at) {
                self.outcome.objects.push(object);
            }
        }
    }
}

/// The same command, to write Jobs.
fn with_job_flags(command: ShellCommand) -> ShellCommand {
    let command = report::in_place(command);
    if command.has("--image") { command } else { command.with(["--image", "IMAGE"]) }
}

/// An item of the JSON report's `applied`.
fn entry(applier: &impl RepoApplier, unchecked: Option<&str>) -> Value {
    let id = applier.id();
    json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "file": applier.file(), "unchecked": unchecked})
}
