//! What `holdfast flux` and `holdfast argocd` tell: the findings, the state of the pins, and what to do next.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::flags::RepoFlags;
use super::job::Replacer;
use super::name_of;
use super::pins::{self, PinState, PinStates};
use super::summary::Summary;
use crate::console;
use crate::model::command::ShellCommand;
use crate::model::object::{self, ObjectId};
use crate::model::outcome::{Action, Finding, Judged, Outcome, Verdict};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::{Concern, REFUSED};
use crate::report::{Format, Rerun, RunReport, Setting, Subject, json, text};
use crate::session::{Session, publish};

/// The words in which a command's reports differ from the other's.
pub(crate) struct Wording {
    pub(crate) command: &'static str,
    /// The command's own key of the JSON report.
    pub(crate) key: &'static str,
    /// What holds the pins.
    pub(crate) holder: &'static str,
    /// What is to be committed.
    pub(crate) files: &'static str,
}

impl Summary {
    /// Writes it to stdout if it is the result, else to stderr; and to the file of `--report`.
    pub(crate) fn tell(&self, wording: &Wording, session: &Session, flags: &RepoFlags) -> Result<()> {
        let (outcome, is_check) = (&self.outcome, flags.checks());
        let setting = &session.style;
        let report = RunReport {
            command: wording.command,
            closing: self.closing(wording, setting, is_check),
            jobs: self.jobs.iter().map(AsRef::as_ref).collect(),
            host_key: Some((wording.key, self.json())),
            ..RunReport::of(outcome, setting)
        };
        let subject = Subject::Run(&report);
        session.write_report(|| json::of(&subject))?;
        let is_eventful = text::is_eventful(outcome) || !report.closing.is_empty();
        match text::failed_open(outcome, setting) {
            Some(warning) => console::tell(&warning),
            None if !is_check && is_eventful => console::tell(&text::of(&subject, setting.colour)),
            None => {}
        }
        if is_check {
            publish(&subject, flags.output.unwrap_or(Format::Text), flags.repo.as_deref().unwrap_or(Path::new("")))?;
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let mut pins = Vec::new();
        for (id, state) in &self.pins {
            pins.push(json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "state": state}));
        }
        let commands = Vec::from_iter(self.job_command.iter().map(ToString::to_string));
        let jobs = Vec::from_iter(self.jobs.iter().map(|job| job.json()));
        let mut own = json!({"pins": pins, "commands": commands, "jobs": jobs});
        if let Some(applied) = &self.applied {
            own["applied"] = applied.clone().into();
        }
        own
    }

    fn closing(&self, wording: &Wording, setting: &Setting, is_check: bool) -> Vec<String> {
        let Wording { holder, files, .. } = wording;
        let line = |(id, state): &(ObjectId, PinState)| match (state, is_check) {
            (PinState::Missing, true) => Some(format!("The {holder} lacks the pin of {id}.")),
            (PinState::Stale, true) => Some(format!("The pin of {id} is stale.")),
            (PinState::Needless, true) => Some(format!("The pin of {id} is stale: it is no longer needed.")),
            (PinState::Needless, false) if self.outcome.exit_code() == 0 => {
                Some(format!("Removed the pin of {id}: it is not needed."))
            }
            (PinState::Current, _) | (_, false) => None,
        };
        let mut lines: Vec<_> = self.pins.iter().filter_map(line).collect();
        if is_check && !lines.is_empty() {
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
        if let Some(command) = &self.job_command {
            lines.push("To have the Job written, run this with holdfast's image, and commit the files:".to_owned());
            lines.push(format!("  {command}"));
        }
        lines
    }
}

/// An unchecked entry for an applier itself, about what it applies.
pub(crate) fn entry_of(id: &ObjectId, manifest: &Value, rule: &str, reason: String) -> Judged {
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

/// Refuses a check of files whose pins are not those that it needs, unless something else refuses it already.
pub(crate) fn refuse_outdated_pins(outcome: &mut Outcome, pins: &PinStates, checking: bool) {
    if checking && pins::are_outdated(pins) && outcome.exit_code() != REFUSED {
        outcome.raise(Concern::Refusal, "The committed pins are not those that the change needs.");
    }
}

/// Data that is to follow a StatefulSet marks no object, and deletes none.
pub(crate) fn refuse_without_job(outcome: &mut Outcome, applier: &ObjectId) {
    if outcome.exit_code() != REFUSED {
        outcome
            .refuse(format!("Data has to move before {} applies this change, and that takes a Job.", name_of(applier)));
    }
}

/// The same command, to write the files.
pub(super) fn in_place(command: ShellCommand) -> ShellCommand {
    let command = command.without("--output").without("-o").without_switch("--check");
    if command.has("--in-place") { command } else { command.with(["--in-place"]) }
}

/// Aborts each object that would stall its applier as the files stand.
pub(crate) fn abort_what_stalls(outcome: &mut Outcome, pins: &PinStates, replacer: &Replacer, checking: bool) {
    let means = match replacer {
        Replacer::Unwritten => Some(Means::WriteJob),
        Replacer::Impossible(why) => Some(Means::Impossible(why.clone())),
        Replacer::AfterFirstCommit | Replacer::Job(_) => None,
    };
    for object in &mut outcome.objects {
        let is_unpinned = pins.iter().any(|(id, state)| *id == object.id && *state == PinState::Missing);
        let remedy = match (object.action, &means) {
            (Action::Recreate, Some(means)) => Remedy::new(Goal::Replace, means.clone()),
            (Action::Pin, _) if checking && is_unpinned && object.verdict == Verdict::Immutable => {
                Remedy::new(Goal::KeepLiveValue, Means::Flag("--in-place"))
            }
            (Action::Pin | Action::None | Action::Abort | Action::Recreate, _) => continue,
        };
        object.action = Action::Abort;
        object.remedies.push(remedy);
    }
    if let Some(means) = &means {
        for claim in outcome.removed.iter_mut().filter(|removed| removed.moves) {
            claim.action = Action::Abort;
            claim.remedies.push(Remedy::new(Goal::MOVE_DATA, means.clone()));
        }
    }
    refuse_outdated_pins(outcome, pins, checking);
}
