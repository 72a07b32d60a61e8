//! What `holdfast flux` tells: the findings, the state of the pins, and what to do next.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::FluxFlags;
use crate::console;
use crate::host::flux::plan::{PatchPlan, PatchState};
use crate::model::object::{self, ObjectId};
use crate::model::outcome::{Action, Finding, Judged, Outcome, Verdict};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::{Concern, REFUSED};
use crate::report::{Format, Rerun, RunReport, Setting, Subject, json, text};
use crate::session::{Session, publish};

/// What a run found.
pub(super) struct FluxReport<'a> {
    outcome: &'a Outcome,
    plan: &'a PatchPlan,
    /// The steps of a recreation; empty if none is called for.
    commands: Vec<String>,
    /// Whether the files are only checked, and so stay as they are.
    checking: bool,
    /// For a repository, what became of each HelmRelease and Kustomization.
    applied: Option<Value>,
}

impl<'a> FluxReport<'a> {
    pub(super) fn new(outcome: &'a Outcome, plan: &'a PatchPlan, commands: Vec<String>, flags: &FluxFlags) -> Self {
        Self { outcome, plan, commands, checking: flags.checks(), applied: None }
    }

    pub(super) fn of_repository(self, applied: Vec<Value>) -> Self {
        Self { applied: Some(applied.into()), ..self }
    }

    /// Writes it to stdout if it is the result, else to stderr; and to the file of `--report`.
    pub(super) fn tell(&self, session: &Session, flags: &FluxFlags) -> Result<()> {
        let mut outcome = Cow::Borrowed(self.outcome);
        if let Some(file) = &flags.release {
            for object in &mut outcome.to_mut().objects {
                object.file = Some(file.clone());
            }
        }
        let setting = &session.style;
        let report = RunReport {
            command: "holdfast flux",
            closing: self.closing(setting),
            host_key: Some(("flux", self.json())),
            ..RunReport::of(&outcome, setting)
        };
        let subject = Subject::Run(&report);
        session.write_report(|| json::of(&subject))?;
        let is_eventful = text::is_eventful(&outcome) || !report.closing.is_empty();
        match text::failed_open(&outcome, setting) {
            Some(warning) => console::tell(&warning),
            None if !self.checking && is_eventful => console::tell(&text::of(&subject, setting.colour)),
            None => {}
        }
        if self.checking {
            publish(&subject, flags.output.unwrap_or(Format::Text), flags.repo.as_deref().unwrap_or(Path::new("")))?;
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let mut pins = Vec::new();
        for (id, state) in &self.plan.states {
            pins.push(json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "state": state}));
        }
        let mut flux = json!({"pins": pins, "commands": self.commands});
        if let Some(applied) = &self.applied {
            flux["applied"] = applied.clone();
        }
        flux
    }

    fn closing(&self, setting: &Setting) -> Vec<String> {
        let (holder, files, controller) = match self.applied {
            Some(_) => ("repository", "files", "Flux replaces an object only with a cascade, if at all"),
            None => ("HelmRelease", "file", "helm-controller replaces no object, and no patch can make it"),
        };
        let line = |(id, state): &(ObjectId, PatchState)| match (state, self.checking) {
            (PatchState::Missing, true) => Some(format!("The {holder} lacks the pin of {id}.")),
            (PatchState::Stale, true) => Some(format!("The pin of {id} is stale.")),
            (PatchState::Needless, true) => Some(format!("The pin of {id} is stale: it is no longer needed.")),
            (PatchState::Needless, false) if self.outcome.exit_code() == 0 => {
                Some(format!("Removed the pin of {id}: it is not needed."))
            }
            (PatchState::Current, _) | (_, false) => None,
        };
        let mut lines: Vec<_> = self.plan.states.iter().filter_map(line).collect();
        if self.checking && !lines.is_empty() {
            match &setting.rerun {
                Rerun::Command(command) => {
                    lines.push(format!("Run this, and commit the {files}:"));
                    lines.push(format!("  {command}"));
                }
                _ => {
                    lines.push(format!("Run this command with --in-place instead of --check, and commit the {files}."))
                }
            }
        }
        if !self.commands.is_empty() {
            lines.push(format!("{controller}. Run:"));
            lines.extend(self.commands.iter().map(|command| format!("  {command}")));
        }
        lines
    }
}

/// An unchecked entry for a HelmRelease or a Kustomization itself, about what it applies.
pub(super) fn entry_of(id: &ObjectId, manifest: &Value, rule: &str, reason: String) -> Judged {
    let (path, live, desired) = Default::default();
    Judged {
        index: 0,
        api_version: object::text(manifest, "/apiVersion").to_owned(),
        id: id.clone(),
        file: None,
        source: None,
        verdict: Verdict::Unchecked,
        action: Action::None,
        findings: vec![Finding { rule: rule.to_owned(), path, live, desired, reason }],
        remedies: Vec::new(),
        warnings: Vec::new(),
        probed: false,
        skipped: false,
        conflict: Default::default(),
        is_unread: false,
        edited: None,
    }
}

/// Refuses a check of files whose pins are not those of the plan, unless something else refuses it already.
pub(super) fn refuse_outdated_pins(outcome: &mut Outcome, plan: &PatchPlan, checking: bool) {
    if checking && plan.changes_file() && outcome.exit_code() != REFUSED {
        outcome.raise(Concern::Refusal, "The committed pins are not those that the change needs.");
    }
}

/// Aborts each object that would stall the release as the file stands. Returns those that are to be recreated.
pub(super) fn abort_what_stalls(outcome: &mut Outcome, plan: &PatchPlan, checking: bool) -> Vec<ObjectId> {
    let mut recreated: Vec<_> = outcome.with_action(Action::Recreate).map(|object| object.id.clone()).collect();
    for object in &mut outcome.objects {
        let is_unpinned = plan.states.iter().any(|(id, state)| *id == object.id && *state == PatchState::Missing);
        let remedy = match object.action {
            Action::Recreate => Remedy::new(Goal::Replace, Means::RunPrintedSteps),
            Action::Pin if checking && is_unpinned && object.verdict == Verdict::Immutable => {
                Remedy::new(Goal::KeepLiveValue, Means::Flag("--in-place"))
            }
            Action::Pin | Action::None | Action::Abort => continue,
        };
        object.action = Action::Abort;
        object.remedies.push(remedy);
    }
    for claim in outcome.removed.iter_mut().filter(|removed| removed.moves) {
        claim.action = Action::Abort;
        claim.remedies.push(Remedy::new(Goal::MOVE_DATA, Means::RunPrintedSteps));
        recreated.push(claim.id.clone());
    }
    refuse_outdated_pins(outcome, plan, checking);
    recreated
}
