//! A Helm upgrade that recreates: plan by a dry run, replace, upgrade, and put the old objects back if Helm fails.

use std::collections::BTreeSet;
use std::io::{Read, Seek, Write};
use std::ops::ControlFlow;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::handoff::Answer;
use super::wrapper::{Run, helm_version};
use super::{Flags, helm_program, pending, render};
use crate::cli::recreate::{Recreation, cluster_flags, rollback_command, rollback_words, tell};
use crate::cli::session::Session;
use crate::cli::{FAILED, console, input};
use crate::host::helm::{CommandLine, Flag};
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::{Action, Outcome};
use crate::policy::options::Host;
use crate::recreate::{Plan, Revision, awaits_hooks};

/// With these, a failing Helm rolls back onto the replacements, which the server refuses.
const ROLLS_BACK: [&str; 2] = ["atomic", "rollback-on-failure"];
/// With this, a failing Helm deletes the replacements with a cascade, claims and all.
const CLEANS_UP: &str = "cleanup-on-fail";

/// A Helm command that can be run several times.
struct Upgrade<'a> {
    run: &'a Run,
    line: CommandLine,
    /// The values that the user piped in.
    stdin: Option<String>,
}

/// What a dry run gave.
struct DryRun {
    answer: Answer,
    stderr: String,
}

#[derive(Deserialize)]
pub(super) struct Past {
    pub(super) revision: u32,
    pub(super) status: String,
}

/// Does the whole upgrade if it writes and may recreate. Any other costs no dry run.
pub(super) fn run_if_asked(run: &Run, flags: &Flags) -> Result<Option<u8>> {
    if !run.invocation.writes {
        return Ok(None);
    }
    let mut session = Session::new(&flags.shared)?;
    if session.is_offline() || !(flags.recreating.deleting.yes || session.settings.may_recreate()) {
        return Ok(None);
    }
    (session.settings.applier, session.settings.host) = (Some(helm_version()?), Host::Helm);
    render::follow_helm(&mut session, &run.invocation)?;
    Upgrade::new(run)?.carry_out(session, flags).map(Some)
}

impl<'a> Upgrade<'a> {
    fn new(run: &'a Run) -> Result<Self> {
        let line = CommandLine::read(&run.words, &|_| false);
        let given = [line.values("values"), line.values("set-file")].concat();
        let sources: Vec<_> = given.iter().flat_map(|list| list.split([',', '='])).map(str::trim).collect();
        for source in &sources {
            // A second reading would find it empty, and the upgrade would go ahead with the chart's defaults.
            let is_pipe = std::fs::metadata(source).is_ok_and(|file| !file.is_file() && !file.is_dir());
            let once = is_pipe && *source != "/dev/null";
            ensure!(!once, "a recreation renders the chart more than once; give {source} as a file, or as - on stdin");
        }
        let stdin = sources.contains(&"-").then(input::stdin).transpose()?;
        Ok(Self { run, line, stdin })
    }

    fn carry_out(&self, mut session: Session, flags: &Flags) -> Result<u8> {
        let mut dry_run = self.dry_run()?;
        if let (None, Some(release)) = (&dry_run.answer.rendered, &self.run.invocation.release) {
            match pending::clear(&mut session, &flags.recreating, release)? {
                ControlFlow::Continue(true) => dry_run = self.dry_run()?,
                ControlFlow::Continue(false) => {}
                ControlFlow::Break(status) => return Ok(status),
            }
        }
        // A dry run lacks the chart's own CRDs, so it can fail where the upgrade would not. That stops at any mark.
        let Some(rendered) = &dry_run.answer.rendered else {
            // This names the backup of any run that has not ended.
            Recreation::new(session, &flags.recreating, &[])?;
            return self.plainly();
        };
        let manifests = Stream::read(rendered).context("what Helm rendered")?.into_manifests();
        let mut recreation = Recreation::new(session, &flags.recreating, &manifests)?;
        if let ControlFlow::Break(status) = recreation.complete_restores(false)? {
            return Ok(status);
        }
        let outcome = recreation.judge()?;
        if outcome.exit_code() == 0 && !recreation.has_work(&outcome) {
            return self.plainly();
        }
        recreation.tell(&outcome);
        if outcome.exit_code() == 0 && dry_run.answer.status != 0 {
            let text = format!("{}Helm's dry run failed. Nothing was changed.", dry_run.stderr);
            return Ok(tell(&text, dry_run.answer.status));
        }
        let plan = match recreation.plan(&outcome, &self.unstable(&manifests, &outcome)?)? {
            ControlFlow::Continue(plan) => plan,
            ControlFlow::Break(status) => return Ok(status),
        };
        self.around_helm(&recreation, plan)
    }

    /// Replaces, upgrades, and then finishes or goes back.
    fn around_helm(&self, recreation: &Recreation, plan: Plan) -> Result<u8> {
        let session = recreation.session();
        let release = self.run.invocation.release.as_deref().context("a recreation needs the release's name")?;
        let before = history(release, session)?;
        let deployed = before.iter().rfind(|past| past.status == "deployed").map(|past| Revision {
            release: release.to_owned(),
            namespace: session.namespace(),
            revision: past.revision,
        });
        self.warn(deployed.is_some());
        let mut started = match recreation.replace(plan, deployed.clone())? {
            ControlFlow::Continue(started) => started,
            ControlFlow::Break(status) => return Ok(status),
        };
        let revision = before.last().map_or(1, |last| last.revision + 1);
        let next = Revision { release: release.to_owned(), namespace: session.namespace(), revision };
        let mut journals = started.journal.iter_mut().chain(&mut started.unfinished);
        let noted = journals.try_for_each(|journal| journal.hand_to_helm(next.clone()));
        let status = noted.and_then(|()| self.for_real()).unwrap_or_else(|error| {
            console::tell(&console::error_text(&error, session.style.colour));
            FAILED
        });
        if status == 0 {
            recreation.finish(&mut started)?;
            for journal in started.journal.iter().chain(&started.unfinished) {
                tell("`helm rollback` alone will not cross this upgrade. To go back:", 0);
                let rollback = journal.backup.rollback.as_ref().map(|to| rollback_command(to, session));
                for command in [recreation.restore_command(journal)].into_iter().chain(rollback) {
                    tell(&format!("  {command}"), 0);
                }
            }
            return Ok(0);
        }

        let restored = started.journal.is_none() || recreation.undo(&mut started);
        for journal in &started.unfinished {
            let command = recreation.restore_command(journal);
            tell(&format!("An earlier run's replacements stand. To undo it:  {command}"), 0);
        }
        let newest = |history: &[Past]| history.last().map(|last| last.revision);
        let wrote = newest(&history(release, session)?) != newest(&before);
        if let Some(to) = deployed.filter(|_| wrote) {
            let rolls_back = restored && started.unfinished.is_empty() && self.is_set(&ROLLS_BACK);
            if !(rolls_back && helm(&rollback_words(&to, session)).status().context("cannot run helm")?.success()) {
                let command = rollback_command(&to, session);
                tell(&format!("Helm may have updated other objects. Once the old ones are in place:  {command}"), 0);
            }
        }
        Ok(status)
    }

    fn is_set(&self, names: &[&str]) -> bool {
        let is_on = |flag: &Flag| flag.value.as_deref().is_none_or(|value| value.starts_with(['1', 't', 'T']));
        names.iter().any(|name| self.line.last(name).is_some_and(is_on))
    }

    fn warn(&self, has_history: bool) {
        if has_history {
            tell("`helm rollback` will not cross this upgrade until `holdfast restore` has run.", 0);
        }
        if has_history && self.is_set(&ROLLS_BACK) {
            tell("If Helm fails, holdfast puts the old objects back, and only then has Helm roll back.", 0);
        }
        if self.is_set(&[CLEANS_UP]) {
            tell("--cleanup-on-fail is left out: it would delete the replacements with all that they own.", 0);
        }
    }

    /// The command without some of the user's flags. The added ones come first, where no flag can take them for its
    /// value.
    fn with(&self, added: &[&str], removed: &[&str]) -> Run {
        let dropped: Vec<_> = self.line.flags.iter().filter(|flag| removed.contains(&flag.name.as_str())).collect();
        let mut words = self.run.words.clone();
        dropped.iter().rev().for_each(|flag| drop(words.drain(flag.words.clone())));
        words.splice(1..1, added.iter().map(|word| (*word).to_owned()));
        Run { words, ..self.run.clone() }
    }

    fn command(&self, run: &Run) -> Result<Command> {
        let mut command = run.command()?;
        if let Some(values) = &self.stdin {
            let mut file = tempfile::tempfile()?;
            file.write_all(values.as_bytes())?;
            file.rewind()?;
            command.stdin(file);
        }
        Ok(command)
    }

    fn dry_run(&self) -> Result<DryRun> {
        let run = Run { captures: true, ..self.with(&["--dry-run=server"], &["dry-run"]) };
        let mut log = tempfile::tempfile()?;
        let mut command = self.command(&run)?;
        // Helm prints every manifest of a dry run, Secrets too.
        command.stdout(Stdio::null()).stderr(log.try_clone()?);
        let answer = run.execute(command)?;
        let mut stderr = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut stderr)?;
        Ok(DryRun { answer, stderr: String::from_utf8_lossy(&stderr).into_owned() })
    }

    /// The manifests that a second render gives differently, as with a random password. If holdfast created one of
    /// them, the upgrade itself would conflict with it.
    fn unstable(&self, manifests: &[Manifest], outcome: &Outcome) -> Result<BTreeSet<usize>> {
        let marked: Vec<_> = outcome.with_action(Action::Recreate).map(|judged| judged.index).collect();
        if outcome.exit_code() != 0 || marked.iter().all(|at| awaits_hooks(&manifests[*at].value)) {
            return Ok(BTreeSet::new());
        }
        let rendered = self.dry_run()?.answer.rendered.context("Helm's second dry run failed")?;
        let again = Stream::read(&rendered).context("what Helm rendered")?.into_manifests();
        Ok(marked.into_iter().filter(|at| again.iter().all(|other| other.value != manifests[*at].value)).collect())
    }

    fn plainly(&self) -> Result<u8> {
        let answer = self.run.execute(self.command(self.run)?)?;
        console::tell(&answer.diagnostics);
        Ok(answer.status)
    }

    /// The upgrade itself. Its post-renderer judges once more, and stops Helm if a conflict is left.
    fn for_real(&self) -> Result<u8> {
        let implied: &[&str] = if self.is_set(&ROLLS_BACK) { &["--wait"] } else { &[] };
        let mut run = self.with(implied, &[ROLLS_BACK[0], ROLLS_BACK[1], CLEANS_UP]);
        // The user's report is the plan's, which tells what was replaced.
        let report = NamedTempFile::new()?;
        run.flags.push(format!("--report={}", report.path().display()));
        let answer = run.execute(self.command(&run)?)?;
        if answer.status != 0 {
            console::tell(&answer.diagnostics);
        }
        Ok(answer.status)
    }
}

/// Another Helm command. The credentials are in the environment, where the outer Helm has put them.
fn helm(words: &[String]) -> Command {
    let mut command = Command::new(helm_program());
    command.args(words).stdin(Stdio::null());
    command
}

/// The release's revisions, oldest first; none if it is not installed.
pub(super) fn history(release: &str, session: &Session) -> Result<Vec<Past>> {
    let words = ["history", release, "--output=json", "--namespace", &session.namespace()].map(Into::into);
    let Output { status, stdout, .. } =
        helm(&words).args(cluster_flags(session, "--kube-context")).output().context("cannot run helm")?;
    if status.success() { serde_json::from_slice(&stdout).context("Helm's history") } else { Ok(Vec::new()) }
}
