//! A Helm upgrade that recreates: plan by a dry run, replace, upgrade, and follow Helm if it fails.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::ops::ControlFlow;
use std::process::Stdio;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::around::{CLEANS_UP, Ended, Helm, ROLLS_BACK, refused_flags};
use super::command_line::{CommandLine, HelmVerb, Invocation};
use super::handoff::Answer;
use super::history::history;
use super::wrapper::{self, HelmCall, helm_version};
use super::{HelmFlags, pending, request, rollback};
use crate::console;
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::{Action, Outcome};
use crate::model::status::REFUSED;
use crate::recreate::{Lookups, awaits_hooks, first_change, interrupt};
use crate::recreation::Recreation;
use crate::recreation::deleting::tell;
use crate::session::{self, KnownRuns, Session};

/// A Helm command that can be run several times.
struct Upgrade<'a> {
    run: &'a HelmCall,
    line: CommandLine,
}

/// What a dry run gave.
struct DryRun {
    answer: Answer,
    stderr: String,
}

impl DryRun {
    fn of(run: HelmCall) -> Result<Self> {
        let run = HelmCall { captures: true, ..run };
        let mut log = tempfile::tempfile()?;
        let mut command = run.command()?;
        // Helm prints every manifest of a dry run, Secrets too.
        command.stdout(Stdio::null()).stderr(log.try_clone()?);
        let answer = run.execute(command)?;
        let mut stderr = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut stderr)?;
        Ok(Self { answer, stderr: String::from_utf8_lossy(&stderr).into_owned() })
    }
}

/// Does the whole upgrade if it may recreate. Any other costs no dry run.
pub(super) fn run_if_asked(run: &HelmCall, flags: &HelmFlags) -> Result<Option<u8>> {
    if run.invocation.verb == HelmVerb::Template {
        return Ok(None);
    }
    let operators = session::read_request(&flags.given)?;
    if operators.is_offline() || !(flags.recreating.deleting.yes || operators.policy.may_recreate()) {
        return Ok(None);
    }
    let session = request::open(request::of(operators, helm_version()?, &run.invocation), &run.invocation)?;
    session.required_cluster()?;
    let run = &run.aimed_at(&session);
    let mut request = session.request().clone();
    // The plan comes from a dry run on the server, whatever the user's is.
    request.input.lacks_lookup = false;
    request.input.renderer = Some(run.again()?.into_renderer());
    let session = session.serving(request);
    Upgrade { run, line: CommandLine::read(&run.words, &|_| false) }.carry_out(session, flags).map(Some)
}

impl Upgrade<'_> {
    fn carry_out(&self, session: Session, flags: &HelmFlags) -> Result<u8> {
        let (writes, release) = (self.run.invocation.writes, self.run.invocation.release.as_deref());
        let mut dry_run = self.dry_run()?;
        if let (None, Some(release), true) = (&dry_run.answer.rendered, release, writes) {
            match pending::clear(&session, &flags.recreating, release)? {
                ControlFlow::Continue(true) => dry_run = self.dry_run()?,
                ControlFlow::Continue(false) => {}
                ControlFlow::Break(status) => return Ok(status),
            }
        }
        // A dry run lacks the chart's own CRDs, so it can fail where the upgrade would not. That stops at any mark.
        let Some(rendered) = &dry_run.answer.rendered else {
            // This names the backup of any run that has not ended.
            Recreation::new(session, &flags.recreating, &[], !writes)?;
            return wrapper::carry_out(self.run);
        };
        let manifests = Stream::read(rendered).context("what Helm rendered")?.into_manifests();
        let mut recreation = Recreation::new(session, &flags.recreating, &manifests, !writes)?;
        if let ControlFlow::Break(status) = recreation.complete_interrupted(!writes)? {
            return Ok(status);
        }
        let outcome = recreation.judge()?;
        let helm = release.map(|release| Helm { line: &self.line, release });
        if outcome.exit_code() == 0 && !recreation.has_work(&outcome)? {
            let Some(helm) = helm.filter(|helm| writes && helm.is_atomic()) else {
                return wrapper::carry_out(self.run);
            };
            // A failed revision may have recreated something, which Helm's own rollback would not cross.
            let before = history(helm.release, recreation.session())?;
            let (last, deployed) = (before.last(), before.iter().rfind(|past| past.status == "deployed"));
            let Some((last, deployed)) = last.zip(deployed).filter(|(last, _)| last.status == "failed") else {
                return wrapper::carry_out(self.run);
            };
            let status = wrapper::carry_out(&self.without_rollback(true))?;
            let wrote = || {
                Ok::<_, anyhow::Error>(
                    history(helm.release, recreation.session())?.pop().is_some_and(|now| now.revision > last.revision),
                )
            };
            let owes_rollback = (status != 0 && wrote()?).then_some(deployed.revision);
            return self.end(Ended { status, owes_rollback }, &helm, flags);
        }
        recreation.tell(&outcome);
        if outcome.exit_code() == 0 && dry_run.answer.status != 0 {
            let text = format!("{}Helm's dry run failed. Nothing was changed.", dry_run.stderr);
            return Ok(tell(&text, dry_run.answer.status));
        }
        if let Some(why) = refused_flags(recreation.session()) {
            return Ok(tell(why, REFUSED));
        }
        let mut second = None;
        if outcome.exit_code() == 0 {
            recreation.lookups = self.lookups()?;
            recreation.unstable = self.unstable(&manifests, &outcome, &mut second)?;
        }
        let plan = match recreation.plan(&outcome)? {
            ControlFlow::Continue(plan) => plan,
            ControlFlow::Break(status) => return Ok(status),
        };
        if !writes {
            let status = self.quietly(self.run.clone(), &plan.names())?;
            return Ok(tell("This was a dry run. Nothing was changed.", status));
        }
        let helm = helm.context("a recreation needs the release's name")?;
        let mut to_compare = None;
        if plan.replaces_any_of(&recreation.lookups) {
            to_compare = Some(second.map_or_else(|| self.render(), Ok)?);
        }
        let upgrade = |runs: &[String]| {
            if let Some(second) = &to_compare
                && let Some(id) = first_change(&manifests, second, &self.render()?)
            {
                let why = format!("The chart reads a replaced object with `lookup`, and now renders {id} otherwise.");
                return Ok(tell(&format!("{why} That was not judged, so Helm is not run."), REFUSED));
            }
            self.quietly(self.without_rollback(helm.is_atomic()), runs)
        };
        let ended = helm.around(&mut recreation, plan, upgrade)?;
        drop(recreation);
        self.end(ended, &helm, flags)
    }

    /// Rolls back across what an earlier run has recreated, if that is left to do.
    fn end(&self, Ended { status, owes_rollback }: Ended, helm: &Helm, flags: &HelmFlags) -> Result<u8> {
        let Some(revision) = owes_rollback else { return Ok(status) };
        let words = ["rollback", helm.release, &revision.to_string()].map(str::to_owned);
        let words = [words.to_vec(), helm.rollback_flags(true)].concat();
        interrupt::clear();
        let invocation = Invocation { verb: HelmVerb::Rollback, undoes_failure: false, ..self.run.invocation.clone() };
        let run = HelmCall { words, invocation, ..self.run.clone() };
        tell(&format!("Rolling back to revision {revision}."), 0);
        rollback::run(&run, flags).map(|_| status)
    }

    fn without_rollback(&self, waits: bool) -> HelmCall {
        self.with(if waits { &["--wait"] } else { &[] }, &[ROLLS_BACK[0], ROLLS_BACK[1], CLEANS_UP])
    }

    fn with(&self, added: &[&str], removed: &[&str]) -> HelmCall {
        HelmCall { words: self.line.edit(&self.run.words, added, removed), ..self.run.clone() }
    }

    fn dry_run(&self) -> Result<DryRun> {
        DryRun::of(self.with(&["--dry-run=server"], &["dry-run"]))
    }

    fn render(&self) -> Result<Vec<Manifest>> {
        let rendered = self.dry_run()?.answer.rendered.context("a further dry run of Helm has failed")?;
        Ok(Stream::read(&rendered).context("what Helm rendered")?.into_manifests())
    }

    /// What the chart reads, from the log of Helm's requests. A post-renderer that cannot start stops Helm once it has
    /// rendered, before it reads any object for itself.
    fn lookups(&self) -> Result<Lookups> {
        let mut run = self.with(&["--dry-run=server", "--v=6"], &["dry-run"]);
        run.chained = vec![String::new()];
        run.invocation.no_hooks = true;
        let DryRun { answer, stderr } = DryRun::of(run)?;
        let has_rendered = !answer.diagnostics.is_empty();
        Ok(if has_rendered { Lookups::from_log(&stderr) } else { Lookups::Unknown })
    }

    /// The manifests that a second render gives differently, as with a random password. If holdfast created one of
    /// them, the upgrade itself would conflict with it. `second` gets that render, if one is needed.
    fn unstable(
        &self,
        manifests: &[Manifest],
        outcome: &Outcome,
        second: &mut Option<Vec<Manifest>>,
    ) -> Result<BTreeSet<usize>> {
        let marked: Vec<_> = outcome.with_action(Action::Recreate).map(|judged| judged.index).collect();
        if marked.iter().all(|at| awaits_hooks(&manifests[*at].value)) {
            return Ok(BTreeSet::new());
        }
        let again = second.insert(self.render()?);
        Ok(marked.into_iter().filter(|at| again.iter().all(|other| other.value != manifests[*at].value)).collect())
    }

    /// Runs Helm after the plan was shown. Its post-renderer judges once more, and stops Helm if a conflict is left.
    /// It passes these unfinished runs.
    fn quietly(&self, mut run: HelmCall, runs: &[String]) -> Result<u8> {
        // The user's report is the plan's, which tells what was replaced.
        let report = NamedTempFile::new()?;
        run.flags.push(format!("--report={}", report.path().display()));
        let mut command = run.command()?;
        KnownRuns::hand_to(&mut command, runs);
        if !run.invocation.writes {
            command.stdout(Stdio::null());
        }
        let answer = run.execute(command)?;
        if answer.status != 0 {
            console::tell(&answer.diagnostics);
        }
        Ok(answer.status)
    }
}
