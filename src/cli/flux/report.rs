//! Adds to a run's report what is wrong with the HelmRelease's pins, and the commands that do what no patch can.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{Flags, MANAGER};
use crate::cli::args::{Format, Shared};
use crate::host::flux::plan::{Plan, State};
use crate::host::flux::release::HelmRelease;
use crate::kinds;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Outcome, Remedy, Verdict};
use crate::model::redact::printable;
use crate::model::words::shell_word;
use crate::policy::consent_flag;
use crate::report::{Setting, json, markdown, text};

/// What a run found.
pub(super) struct Report<'a> {
    pub(super) outcome: &'a Outcome,
    pub(super) plan: &'a Plan,
    /// The steps of a recreation; empty if none is called for.
    pub(super) commands: Vec<String>,
    /// Whether the file is only checked, and so stays as it is.
    pub(super) checking: bool,
    pub(super) status: u8,
}

impl Report<'_> {
    pub(super) fn render(&self, format: Format, setting: &Setting) -> String {
        let lines: Vec<_> = self.closing().iter().map(|line| printable(line)).collect();
        let closing = |indent: &str| {
            let block: String = lines.iter().map(|line| format!("{indent}{line}\n")).collect();
            if block.is_empty() { block } else { format!("\n{block}") }
        };
        match format {
            Format::Text => text::render(self.outcome, setting) + &closing(""),
            Format::Json => format!("{:#}", self.json()).lines().map(|line| printable(line) + "\n").collect(),
            Format::Markdown => {
                // Stale pins fail a run in which every object passes, so the heading is this command's own.
                let page = markdown::page("holdfast flux", self.status, self.outcome, setting);
                let heading = if lines.is_empty() { "" } else { "\n#### What to do\n" };
                // Nothing in an indented block is markup.
                format!("{page}{heading}{}", closing("    "))
            }
        }
    }

    /// Whether there is anything to tell on stderr.
    pub(super) fn is_eventful(&self) -> bool {
        text::is_eventful(self.outcome) || !self.closing().is_empty()
    }

    fn json(&self) -> Value {
        let pin = |(id, state): &(ObjectId, State)| json!({"kind": id.kind, "namespace": id.namespace, "name": id.name, "state": state});
        let mut report = json::value(self.outcome);
        report["flux"] =
            json!({"pins": self.plan.states.iter().map(pin).collect::<Value>(), "commands": self.commands});
        report
    }

    fn closing(&self) -> Vec<String> {
        let line = |(id, state): &(ObjectId, State)| match (state, self.checking) {
            (State::Missing, true) => Some(format!("The HelmRelease lacks the pin of {id}.")),
            (State::Stale, true) => Some(format!("The pin of {id} is stale.")),
            (State::Needless, true) => Some(format!("The pin of {id} is stale: it is no longer needed.")),
            (State::Needless, false) if self.status == 0 => Some(format!("Removed the pin of {id}: it is not needed.")),
            (State::Current, _) | (_, false) => None,
        };
        let mut lines: Vec<_> = self.plan.states.iter().filter_map(line).collect();
        if self.checking && !lines.is_empty() {
            lines.push("Run this command with --in-place instead of --check, and commit the file.".to_owned());
        }
        lines.extend(self.plan.in_doubt.iter().map(|id| {
            format!("{id} could not be checked, so nothing tells whether its pin is still needed. No pin was changed.")
        }));
        if !self.commands.is_empty() {
            lines.push("helm-controller replaces no object, and no patch can make it. Run:".to_owned());
            lines.extend(self.commands.iter().map(|command| format!("  {command}")));
        }
        lines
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
    recreated
}

/// The commands that replace these objects while helm-controller keeps its hands off.
pub(super) fn recreation(objects: &[ObjectId], release: &HelmRelease, flags: &Flags, shared: &Shared) -> Vec<String> {
    if objects.is_empty() {
        return Vec::new();
    }
    let flag =
        |name: &str, value: Option<&str>| value.map(|v| format!(" {name} {}", shell_word(v))).unwrap_or_default();
    let file = |name: &str, path: &Option<PathBuf>| flag(name, path.as_ref().map(|p| p.to_string_lossy()).as_deref());
    let cluster = file("--kubeconfig", &shared.kubeconfig) + &flag("--context", shared.context.as_deref());
    let is_named = |id: &&ObjectId| kinds::holds_data(id) || shared.consent.iter().any(|own| own.covers(id));
    let consents = String::from_iter(objects.iter().filter(is_named).map(|id| format!(" {}", consent_flag(id))));
    let renames = shared.renamed.iter().map(|own| flag("--renamed", Some(&format!("{}={}", own.old, own.new))));
    let moves = String::from_iter(shared.move_data.then(|| " --move-data".to_owned()).into_iter().chain(renames));
    let common = format!("{moves}{consents}{}{cluster}", file("--policy", &shared.policy));

    let this = [
        flag("holdfast flux --release", Some(&flags.release)),
        flags.paths.iter().map(|path| format!(" {}", shell_word(&path.to_string_lossy()))).collect(),
        file("--chart", &flags.chart),
        flag("--name", flags.name.as_deref()),
        flag("-n", shared.namespace.as_deref()),
        flag("--on-change", word(shared.on_change).as_deref()),
        common.clone(),
    ]
    .concat();
    let recreate = [
        flag("holdfast recreate --on-change recreate -n", Some(release.target_namespace())),
        flag("--applier helm4 --field-manager", shared.field_manager.as_deref().or(Some(MANAGER))),
        " --force-conflicts".to_owned(),
        flag("--old-volume", word(shared.old_volume).as_deref()),
        flag("--copy-image", shared.copy_image.as_deref()),
        if shared.clear_finalizers { " --clear-finalizers".to_owned() } else { String::new() },
        common,
    ]
    .concat();
    // The flags name the cluster that the release is installed in, which need not hold the HelmRelease.
    let home = if release.is_remote() { "" } else { &cluster };
    let object = format!("helmrelease {} -n {}{home}", shell_word(release.name), shell_word(&release.namespace));
    let this = this.trim_start();
    let mut steps = vec![
        format!("flux suspend {object}"),
        format!("{this} --manifests |{recreate} --yes"),
        format!("{this} --in-place"),
        "# Commit and push, and wait until the cluster has the new HelmRelease.".to_owned(),
        format!("flux resume {object}"),
    ];
    if flags.reads_stdin() {
        steps.insert(0, "# Pipe the same manifests to each `holdfast flux`.".to_owned());
    }
    steps
}

fn word(value: Option<impl ValueEnum>) -> Option<String> {
    Some(value?.to_possible_value()?.get_name().to_owned())
}
