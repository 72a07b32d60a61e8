//! What `holdfast flux` tells: the findings, the state of the pins, and what to do next.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::Flags;
use crate::cli::args::Format;
use crate::cli::session::{Session, write_report};
use crate::cli::{console, github};
use crate::host::flux::plan::{Plan, State};
use crate::model::object::{self, ObjectId};
use crate::model::outcome::{Action, Finding, Judged, Outcome, Remedy, Verdict};
use crate::model::redact::printable;
use crate::model::status::{Concern, REFUSED};
use crate::model::words::shell_word;
use crate::report::{self, Rerun, Setting, json, markdown, text};

/// What a run found.
pub(super) struct Report<'a> {
    outcome: &'a Outcome,
    plan: &'a Plan,
    /// The steps of a recreation; empty if none is called for.
    commands: Vec<String>,
    /// Whether the files are only checked, and so stay as they are.
    checking: bool,
    /// For a repository, what became of each HelmRelease and Kustomization.
    applied: Option<Value>,
}

impl<'a> Report<'a> {
    pub(super) fn new(outcome: &'a Outcome, plan: &'a Plan, commands: Vec<String>, flags: &Flags) -> Self {
        Self { outcome, plan, commands, checking: flags.checks(), applied: None }
    }

    pub(super) fn of_repository(self, applied: Vec<Value>) -> Self {
        Self { applied: Some(applied.into()), ..self }
    }

    /// Writes it to stdout if it is the result, else to stderr; and to the file of `--report`.
    pub(super) fn tell(&self, session: &Session, flags: &Flags, file: Option<&Path>) -> Result<()> {
        if let Some(path) = file {
            write_report(path, &json::text(&self.json()))?;
        }
        match session.failed_open() {
            Some(warning) => console::tell(&warning),
            None if !self.checking && self.is_eventful(&session.style) => console::tell(&self.text(&session.style)),
            None => {}
        }
        if self.checking {
            let setting = &session.style;
            console::print(&match flags.output.unwrap_or(Format::Text) {
                Format::Text => self.text(&Setting { colour: console::stdout_has_colour(), ..setting.clone() }),
                Format::Json => json::text(&self.json()),
                Format::Markdown => self.markdown(setting),
                Format::Github => {
                    github::add_to_summary(&self.markdown(setting))?;
                    self.annotations(setting, flags)
                }
            })?;
        }
        Ok(())
    }

    fn text(&self, setting: &Setting) -> String {
        text::render(self.outcome, setting) + &self.closing_block("", setting)
    }

    fn markdown(&self, setting: &Setting) -> String {
        let page =
            markdown::page("holdfast flux", self.outcome.exit_code(), self.outcome, setting, markdown::MAX_BYTES);
        // Nothing in an indented block is markup.
        let closing = self.closing_block("    ", setting);
        format!("{page}{}{closing}", if closing.is_empty() { "" } else { "\n#### What to do\n" })
    }

    fn annotations(&self, setting: &Setting, flags: &Flags) -> String {
        let mut outcome = self.outcome.clone();
        if let Some(file) = &flags.release {
            outcome.objects.iter_mut().for_each(|object| object.file = Some(file.clone()));
        }
        let (closing, level) = (self.closing(setting), if self.outcome.exit_code() == 0 { "notice" } else { "error" });
        let closing = if closing.is_empty() { String::new() } else { report::github::message(level, closing) };
        github::annotations(&outcome, setting, flags.repo.as_deref().unwrap_or(Path::new(""))) + &closing
    }

    fn closing_block(&self, indent: &str, setting: &Setting) -> String {
        let block =
            String::from_iter(self.closing(setting).iter().map(|line| format!("{indent}{}\n", printable(line))));
        if block.is_empty() { block } else { format!("\n{block}") }
    }

    /// Whether there is anything to tell on stderr.
    fn is_eventful(&self, setting: &Setting) -> bool {
        text::is_eventful(self.outcome) || !self.closing(setting).is_empty()
    }

    fn json(&self) -> Value {
        let pin = |(id, state): &(ObjectId, State)| json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "state": state});
        let mut report = json::value(self.outcome);
        report["flux"] =
            json!({"pins": self.plan.states.iter().map(pin).collect::<Value>(), "commands": self.commands});
        if let Some(applied) = &self.applied {
            report["flux"]["applied"] = applied.clone();
        }
        report
    }

    fn closing(&self, setting: &Setting) -> Vec<String> {
        let (holder, files, controller) = match self.applied {
            Some(_) => ("repository", "files", "Flux replaces an object only with a cascade, if at all"),
            None => ("HelmRelease", "file", "helm-controller replaces no object, and no patch can make it"),
        };
        let line = |(id, state): &(ObjectId, State)| match (state, self.checking) {
            (State::Missing, true) => Some(format!("The {holder} lacks the pin of {id}.")),
            (State::Stale, true) => Some(format!("The pin of {id} is stale.")),
            (State::Needless, true) => Some(format!("The pin of {id} is stale: it is no longer needed.")),
            (State::Needless, false) if self.outcome.exit_code() == 0 => {
                Some(format!("Removed the pin of {id}: it is not needed."))
            }
            (State::Current, _) | (_, false) => None,
        };
        let mut lines: Vec<_> = self.plan.states.iter().filter_map(line).collect();
        if self.checking && !lines.is_empty() {
            match &setting.rerun {
                Rerun::Command(arguments) => {
                    let words = Vec::from_iter(arguments.iter().map(|word| shell_word(word)));
                    lines.push(format!("Run this, and commit the {files}:"));
                    lines.push(format!("  holdfast {}", words.join(" ")));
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
pub(super) fn refuse_outdated_pins(outcome: &mut Outcome, plan: &Plan, checking: bool) {
    if checking && plan.changes_file() && outcome.exit_code() != REFUSED {
        outcome.raise(Concern::Refusal, "The committed pins are not those that the change needs.");
    }
}

/// Aborts each object that would stall the release as the file stands. Returns those that are to be recreated.
pub(super) fn abort_what_stalls(outcome: &mut Outcome, plan: &Plan, checking: bool) -> Vec<ObjectId> {
    let mut recreated: Vec<_> = outcome.with_action(Action::Recreate).map(|object| object.id.clone()).collect();
    for object in &mut outcome.objects {
        let is_unpinned = plan.states.iter().any(|(id, state)| *id == object.id && *state == State::Missing);
        let remedy = match object.action {
            Action::Recreate => Remedy::new("replace the object", "run the commands below"),
            Action::Pin if checking && is_unpinned && object.verdict == Verdict::Immutable => {
                Remedy::new("keep the live value", "--in-place")
            }
            Action::Pin | Action::None | Action::Abort => continue,
        };
        object.action = Action::Abort;
        object.remedies.push(remedy);
    }
    for claim in outcome.removed.iter_mut().filter(|own| own.moves) {
        claim.action = Action::Abort;
        claim.remedies.push(Remedy::new("move its data", "run the commands below"));
        recreated.push(claim.id.clone());
    }
    refuse_outdated_pins(outcome, plan, checking);
    recreated
}
