//! A Helm upgrade that recreates: plan by a dry run, replace, upgrade, and put the old objects back if Helm fails.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::ControlFlow;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::handoff::Answer;
use super::wrapper::{Run, helm_version};
use super::{Flags, helm_program, render};
use crate::cli::recreate::{Recreation, tell};
use crate::cli::session::Session;
use crate::cli::{console, input};
use crate::host::helm::{CommandLine, Flag};
use crate::manifest::{Manifest, Stream};
use crate::object::shell_word;
use crate::options::Host;
use crate::outcome::{Action, Outcome};
use crate::policy::{OnChange, Policy};
use crate::recreate::{Plan, Started};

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
struct Rehearsal {
    answer: Answer,
    stderr: String,
}

#[derive(Deserialize)]
struct Revision {
    revision: u32,
    status: String,
}

/// Does the whole upgrade if it writes and may recreate. Any other costs no dry run.
pub(super) fn run_if_asked(run: &Run, flags: &Flags) -> Result<Option<u8>> {
    if !run.invocation.writes {
        return Ok(None);
    }
    let mut session: Session = Session::new(&flags.shared)?;
    let policy: &Policy = &session.options.policy;
    let mut actions = policy.rules.iter().map(|rule| rule.on_change).chain(flags.shared.on_change.or(policy.on_change));
    if session.is_offline() || !(flags.recreating.deleting.yes || actions.any(|action| action == OnChange::Recreate)) {
        return Ok(None);
    }
    (session.options.applier, session.options.host) = (Some(helm_version()?), Host::Helm);
    render::aim(&mut session, &run.invocation)?;
    Upgrade::new(run)?.carry_out(session, flags).map(Some)
}

impl<'a> Upgrade<'a> {
    fn new(run: &'a Run) -> Result<Self> {
        let line: CommandLine = CommandLine::read(&run.words, &|_| false);
        let given: Vec<String> = [line.values("values"), line.values("set-file")].concat();
        let sources: Vec<&str> = given.iter().flat_map(|list| list.split([',', '='])).map(str::trim).collect();
        for source in &sources {
            // A second reading would find it empty, and the upgrade would go ahead with the chart's defaults.
            let is_pipe: bool = std::fs::metadata(source).is_ok_and(|file| !file.is_file() && !file.is_dir());
            let once: bool = is_pipe && *source != "/dev/null";
            ensure!(!once, "a recreation renders the chart more than once; give {source} as a file, or as - on stdin");
        }
        let stdin: Option<String> = sources.contains(&"-").then(input::stdin).transpose()?;
        Ok(Self { run, line, stdin })
    }

    fn carry_out(&self, session: Session, flags: &Flags) -> Result<u8> {
        let rehearsal: Rehearsal = self.rehearse()?;
        // A dry run lacks the chart's own CRDs, so it can fail where the upgrade would not. That stops at any mark.
        let Some(rendered) = &rehearsal.answer.rendered else {
            // A killed Helm leaves its release pending and objects missing, and this names their backup.
            Recreation::new(session, &flags.recreating, &[])?;
            return self.plainly();
        };
        let manifests: Vec<Manifest> = Stream::read(rendered).context("what Helm rendered")?.into_manifests();
        let mut recreation: Recreation = Recreation::new(session, &flags.recreating, &manifests)?;
        if let ControlFlow::Break(status) = recreation.complete_restores(false)? {
            return Ok(status);
        }
        let outcome: Outcome = recreation.judge()?;
        if outcome.exit_code() == 0 && !recreation.has_work(&outcome) {
            return self.plainly();
        }
        recreation.tell(&outcome);
        if outcome.exit_code() == 0 && rehearsal.answer.status != 0 {
            let text: String = format!("{}Helm's dry run failed. Nothing was changed.", rehearsal.stderr);
            return Ok(tell(&text, rehearsal.answer.status));
        }
        let plan: Plan = match recreation.plan(&outcome, &self.unstable(&manifests, &outcome)?)? {
            ControlFlow::Continue(plan) => plan,
            ControlFlow::Break(status) => return Ok(status),
        };
        let release: &str = self.run.invocation.release.as_deref().context("a recreation needs the release's name")?;
        let before: Vec<Revision> = self.history(release, recreation.session())?;
        let good: Option<u32> = before.iter().rfind(|past| past.status == "deployed").map(|past| past.revision);
        self.warn(good);
        let mut started: Started = match recreation.replace(plan)? {
            ControlFlow::Continue(started) => started,
            ControlFlow::Break(status) => return Ok(status),
        };

        let status: u8 = self.for_real().unwrap_or_else(|error| {
            console::tell(&console::error_text(&error, console::stderr_has_colour()));
            crate::cli::FAILED
        });
        let rollback: Option<Vec<String>> = good.map(|good| vec!["rollback".into(), release.into(), good.to_string()]);
        let spelt: Option<String> = rollback.as_ref().map(|words| self.spell(words, recreation.session()));
        if status == 0 {
            recreation.finish(&mut started)?;
            if let Some(journal) = started.journal.as_ref().or(started.unfinished.last()) {
                let commands: Vec<String> = [recreation.restore_command(journal)].into_iter().chain(spelt).collect();
                tell(
                    &format!(
                        "`helm rollback` alone will not cross this upgrade. To go back:\n  {}",
                        commands.join("\n  ")
                    ),
                    0,
                );
            }
            return Ok(0);
        }
        let restored: bool = recreation.undo(&mut started);
        for journal in &started.unfinished {
            tell(
                &format!("An earlier run's replacements stand. To undo it:  {}", recreation.restore_command(journal)),
                0,
            );
        }
        let newest = |history: &[Revision]| history.last().map(|last| last.revision);
        let wrote: bool = newest(&self.history(release, recreation.session())?) != newest(&before);
        if let Some((words, spelt)) = rollback.zip(spelt).filter(|_| wrote) {
            let rolled_back: bool = restored
                && self.is_set(&ROLLS_BACK)
                && self.helm(&words, recreation.session()).status().context("cannot run helm")?.success();
            if !rolled_back {
                tell(&format!("Helm may have updated other objects. Once the old ones are in place:  {spelt}"), 0);
            }
        }
        Ok(status)
    }

    fn is_set(&self, names: &[&str]) -> bool {
        let is_on = |flag: &Flag| flag.value.as_deref().is_none_or(|value| value.starts_with(['1', 't', 'T']));
        names.iter().any(|name| self.line.last(name).is_some_and(is_on))
    }

    fn warn(&self, good: Option<u32>) {
        if good.is_some() {
            tell("`helm rollback` will not cross this upgrade until `holdfast restore` has run.", 0);
        }
        if good.is_some() && self.is_set(&ROLLS_BACK) {
            tell("If Helm fails, holdfast puts the old objects back, and only then has Helm roll back.", 0);
        }
        if self.is_set(&[CLEANS_UP]) {
            tell("--cleanup-on-fail is left out: it would delete the replacements with all that they own.", 0);
        }
    }

    /// The command without some of the user's flags. The added ones come first, where no flag can take them for its
    /// value.
    fn with(&self, added: &[&str], removed: &[&str]) -> Run {
        let dropped: Vec<&Flag> = self.line.flags.iter().filter(|flag| removed.contains(&flag.name.as_str())).collect();
        let mut words: Vec<String> = self.run.words.clone();
        dropped.iter().rev().for_each(|flag| drop(words.drain(flag.words.clone())));
        words.splice(1..1, added.iter().map(|word| (*word).to_owned()));
        Run { words, ..self.run.clone() }
    }

    fn command(&self, run: &Run) -> Result<Command> {
        let mut command: Command = run.command()?;
        if let Some(values) = &self.stdin {
            let mut file: File = tempfile::tempfile()?;
            file.write_all(values.as_bytes())?;
            file.rewind()?;
            command.stdin(file);
        }
        Ok(command)
    }

    fn rehearse(&self) -> Result<Rehearsal> {
        let run: Run = Run { captures: true, ..self.with(&["--dry-run=server"], &["dry-run"]) };
        let mut log: File = tempfile::tempfile()?;
        let mut command: Command = self.command(&run)?;
        // Helm prints every manifest of a dry run, Secrets too.
        command.stdout(Stdio::null()).stderr(log.try_clone()?);
        let answer: Answer = run.execute(command)?;
        let mut stderr: Vec<u8> = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut stderr)?;
        Ok(Rehearsal { answer, stderr: String::from_utf8_lossy(&stderr).into_owned() })
    }

    /// The manifests that a second render gives differently, as with a random password. If holdfast created one of
    /// them, the upgrade itself would conflict with it.
    fn unstable(&self, manifests: &[Manifest], outcome: &Outcome) -> Result<BTreeSet<usize>> {
        let marked: Vec<usize> = outcome.with_action(Action::Recreate).map(|judged| judged.index).collect();
        if outcome.exit_code() != 0 || marked.iter().all(|at| crate::recreate::awaits_hooks(&manifests[*at].value)) {
            return Ok(BTreeSet::new());
        }
        let rendered: String = self.rehearse()?.answer.rendered.context("Helm's second dry run failed")?;
        let again: Vec<Manifest> = Stream::read(&rendered).context("what Helm rendered")?.into_manifests();
        Ok(marked.into_iter().filter(|at| again.iter().all(|other| other.value != manifests[*at].value)).collect())
    }

    fn plainly(&self) -> Result<u8> {
        let answer: Answer = self.run.execute(self.command(self.run)?)?;
        console::tell(&answer.diagnostics);
        Ok(answer.status)
    }

    /// The upgrade itself. Its post-renderer judges once more, and stops Helm if a conflict is left.
    fn for_real(&self) -> Result<u8> {
        let implied: &[&str] = if self.is_set(&ROLLS_BACK) { &["--wait"] } else { &[] };
        let mut run: Run = self.with(implied, &[ROLLS_BACK[0], ROLLS_BACK[1], CLEANS_UP]);
        // The user's report is the plan's, which tells what was replaced.
        let report: NamedTempFile = NamedTempFile::new()?;
        run.flags.push(format!("--report={}", report.path().display()));
        let answer: Answer = run.execute(self.command(&run)?)?;
        if answer.status != 0 {
            console::tell(&answer.diagnostics);
        }
        Ok(answer.status)
    }

    /// Another Helm command on the same release. The rest of the target is in the environment.
    fn helm(&self, words: &[String], session: &Session) -> Command {
        let mut command: Command = Command::new(helm_program());
        command.args(words).args(self.target(session)).stdin(Stdio::null());
        command
    }

    fn target(&self, session: &Session) -> Vec<String> {
        let context = self.run.invocation.target.context.iter().map(|name| ["--kube-context".to_owned(), name.clone()]);
        [["--namespace".to_owned(), session.namespace()]].into_iter().chain(context).flatten().collect()
    }

    fn spell(&self, words: &[String], session: &Session) -> String {
        let words: Vec<String> = words.iter().chain(&self.target(session)).map(|word| shell_word(word)).collect();
        format!("helm {}", words.join(" "))
    }

    /// The release's revisions, oldest first; none if it is not installed.
    fn history(&self, release: &str, session: &Session) -> Result<Vec<Revision>> {
        let words: [String; 3] = ["history", release, "--output=json"].map(str::to_owned);
        let Output { status, stdout, .. } = self.helm(&words, session).output().context("cannot run helm")?;
        if status.success() { serde_json::from_slice(&stdout).context("Helm's history") } else { Ok(Vec::new()) }
    }
}
