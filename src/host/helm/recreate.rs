//! A Helm upgrade that recreates: plan by a dry run, replace, upgrade, and follow Helm if it fails.

use std::io::{Read, Seek};
use std::ops::ControlFlow;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::around::{CLEANS_UP, Helm, HelmEnded, ROLLS_BACK, refused_flags};
use super::command_line::{CommandLine, HelmVerb, Invocation};
use super::handoff::RendererAnswer;
use super::history::history;
use super::wrapper::{self, HelmCall, helm_version};
use super::{HelmFlags, pending, request, rollback};
use crate::console;
use crate::execute::interrupt;
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::{Action, Outcome};
use crate::model::status::REFUSED;
use crate::plan::lookups::{Lookups, first_change};
use crate::plan::{Plan, awaits_hooks};
use crate::policy::Consent;
use crate::recreation::operator::{end_dry_run, ends_with};
use crate::recreation::{ChartFacts, Recreation};
use crate::session::{self, KnownRuns, Session};

/// A Helm command that can be run several times.
struct RecreatingUpgrade<'a> {
    run: &'a HelmCall,
    line: CommandLine,
}

/// What a dry run gave.
struct DryRun {
    answer: RendererAnswer,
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
    let operator = &flags.operator;
    ensure!(!operators.is_offline() || operator.approved_digest().is_none(), "--approve needs the cluster itself");
    if operators.is_offline()
        || !(operator.is_unattended() || operator.output.is_some() || operators.policy.may_recreate())
    {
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
    RecreatingUpgrade { run, line: CommandLine::read(&run.words, &|_| false) }.carry_out(session, flags).map(Some)
}

impl RecreatingUpgrade<'_> {
    fn carry_out(&self, session: Session, flags: &HelmFlags) -> Result<u8> {
        let (writes, release) = (self.run.invocation.writes, self.run.invocation.release.as_deref());
        let mut dry_run = self.dry_run()?;
        if let (None, Some(release), true) = (&dry_run.answer.rendered, release, writes) {
            match pending::clear(&session, &flags.operator, release)? {
                ControlFlow::Continue(true) => dry_run = self.dry_run()?,
                ControlFlow::Continue(false) => {}
                ControlFlow::Break(status) => return Ok(status),
            }
        }
        // A dry run lacks the chart's own CRDs, so it can fail where the upgrade would not. That stops at any mark.
        let Some(rendered) = &dry_run.answer.rendered else {
            ensure!(
                flags.operator.approved_digest().is_none(),
                "{}Helm's dry run failed, so there is no plan",
                dry_run.stderr
            );
            // This names the backup of any run that has not ended.
            Recreation::open(session, &flags.operator, &[], !writes)?;
            return wrapper::carry_out(self.run);
        };
        let manifests = Stream::read(rendered).context("what Helm rendered")?.into_manifests();
        let mut recreation = Recreation::open(session, &flags.operator, &manifests, !writes)?;
        if let ControlFlow::Break(status) = recreation.recover()? {
            return Ok(status);
        }
        let outcome = recreation.judge()?;
        let helm = release.map(|release| Helm { line: &self.line, release });
        let has_work = outcome.exit_code() != 0 || recreation.has_work(&outcome)?;
        let has_report = recreation.session().request().policy.report.is_some();
        let wants_plan =
            flags.operator.approved_digest().is_some() || flags.operator.output.is_some() || (has_report && !writes);
        if !has_work && !wants_plan {
            return self.without_plan(helm, recreation.session(), flags);
        }
        recreation.tell(&outcome);
        if outcome.exit_code() == 0 && dry_run.answer.status != 0 {
            let text = format!("{}Helm's dry run failed. Nothing was changed.", dry_run.stderr);
            return Ok(ends_with(&text, dry_run.answer.status));
        }
        if let Some(why) = refused_flags(recreation.session()) {
            return Ok(ends_with(why, REFUSED));
        }
        if outcome.exit_code() == 0 {
            let wants_digest = flags.operator.wants_digest(recreation.session(), !writes);
            recreation.chart = self.chart_facts(&manifests, &outcome, wants_digest)?;
            recreation.chart.revisions = helm.as_ref().map(|helm| helm.revisions(recreation.session())).transpose()?;
        }
        let plan = match recreation.plan("helm holdfast", &outcome)? {
            ControlFlow::Continue(plan) => plan,
            ControlFlow::Break(status) => return Ok(status),
        };
        if !writes {
            return Ok(end_dry_run(self.quietly(self.run.clone(), &recreation.run_names())?));
        }
        if plan.is_empty() {
            return self.without_plan(helm, recreation.session(), flags);
        }
        let helm = helm.context("a recreation needs the release's name")?;
        let ended = self.with_plan(&helm, &mut recreation, &outcome, &plan, flags)?;
        drop(recreation);
        self.end(ended, &helm, flags)
    }

    /// An upgrade that replaces nothing.
    fn without_plan(&self, helm: Option<Helm>, session: &Session, flags: &HelmFlags) -> Result<u8> {
        let Some(helm) = helm.filter(|helm| self.run.invocation.writes && helm.is_atomic()) else {
            return wrapper::carry_out(self.run);
        };
        // A failed revision may have recreated something, which Helm's own rollback would not cross.
        let before = history(helm.release, session)?;
        let failed = before.last().filter(|last| last.status == "failed");
        let (Some(failed), Some(deployed)) = (failed, before.iter().rfind(|past| past.status == "deployed")) else {
            return wrapper::carry_out(self.run);
        };
        let status = wrapper::carry_out(&self.without_rollback(true))?;
        if status == 0 || history(helm.release, session)?.pop().is_none_or(|last| last.revision <= failed.revision) {
            return Ok(status);
        }
        self.end(HelmEnded { status, owes_rollback: Some(deployed.revision), ..HelmEnded::default() }, &helm, flags)
    }

    fn with_plan(
        &self,
        helm: &Helm,
        recreation: &mut Recreation,
        outcome: &Outcome,
        plan: &Plan,
        flags: &HelmFlags,
    ) -> Result<HelmEnded> {
        let judged = recreation.manifests();
        let mut to_compare = None;
        if plan.replaced().any(|id| recreation.chart.lookups.may_read(id)) {
            to_compare = Some(recreation.chart.second_render.take().map_or_else(|| self.render(), Ok)?);
        }
        let run_helm = |runs: &[String]| {
            if let Some(second) = &to_compare
                && let Some(id) = first_change(judged, second, &self.render()?)
            {
                let why = format!("The chart reads a replaced object with `lookup`, and now renders {id} otherwise.");
                return Ok(ends_with(&format!("{why} That was not judged, so Helm is not run."), REFUSED));
            }
            self.quietly(self.without_rollback(helm.is_atomic()), runs)
        };
        match &flags.operator.job_image {
            Some(image) => helm.carry_out_after_job(recreation, outcome, image, &run_helm),
            None => helm.carry_out(recreation, plan, &run_helm),
        }
    }

    /// Rolls back across what an earlier run has recreated, if that is left to do.
    fn end(&self, ended: HelmEnded, helm: &Helm, flags: &HelmFlags) -> Result<u8> {
        let HelmEnded { status, owes_rollback, new_holders } = ended;
        let Some(revision) = owes_rollback else { return Ok(status) };
        let words = ["rollback", helm.release, &revision.to_string()].map(str::to_owned);
        let words = [words.to_vec(), helm.rollback_flags(true)].concat();
        interrupt::clear();
        let invocation = Invocation { verb: HelmVerb::Rollback, undoes_failure: false, ..self.run.invocation.clone() };
        let run = HelmCall { words, invocation, ..self.run.clone() };
        ends_with(&format!("Rolling back to revision {revision}."), 0);
        let mut flags = HelmFlags { given: flags.given.clone(), operator: flags.operator.clone() };
        flags.operator.job_image = None;
        flags.given.keys.consent.extend(new_holders.iter().map(Consent::of));
        rollback::run(&run, &flags).map(|_| status)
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

    /// A second render tells which manifests differ each time, as with a random password. If holdfast created one of
    /// those, the upgrade itself would conflict with it.
    fn chart_facts(&self, manifests: &[Manifest], outcome: &Outcome, wants_digest: bool) -> Result<ChartFacts> {
        let mut facts = ChartFacts { lookups: self.lookups()?, ..ChartFacts::default() };
        let marked = Vec::from_iter(outcome.with_action(Action::Recreate).map(|judged| judged.index));
        if wants_digest || marked.iter().any(|at| !awaits_hooks(&manifests[*at].value)) {
            let again = self.render()?;
            let is_unstable = |at: &usize| again.iter().all(|other| other.value != manifests[*at].value);
            facts.unstable = marked.into_iter().filter(is_unstable).collect();
            facts.second_render = Some(again);
        }
        Ok(facts)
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
