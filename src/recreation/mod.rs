//! The commands that carry plans out, and the stages that they share with `helm holdfast`: take over what earlier runs
//! have left, judge, plan, show, ask, execute.

pub(crate) mod job;
pub(crate) mod operator;
pub(crate) mod prune;
pub(crate) mod recreate;
pub(crate) mod restore;
pub(crate) mod runs;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::backup::{Homes, OpenRun};
use crate::cluster::api::Api;
use crate::console;
use crate::execute::lease::Leases;
use crate::execute::{RunApplier, interrupt};
use crate::manifest::Manifest;
use crate::model::helm::Revision;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome};
use crate::model::status::{FAILED, REFUSED};
use crate::plan::journal::Approval;
use crate::plan::lookups::Lookups;
use crate::plan::recreate::{PlanInput, Revisions};
use crate::plan::{self, Plan};
use crate::report;
use crate::session::Session;
use job::changes::MarkedRun;
use job::in_cluster::{self, FollowedJob};
use job::intent::JobIntent;
use job::work;
use operator::{Operator, Proposal, ends_with};
use runs::{Ending, Runs};

/// One command's work on one set of manifests. A stage that breaks gives the exit status.
pub(crate) struct Recreation<'a> {
    session: Session,
    operator: &'a Operator,
    manifests: &'a [Manifest],
    is_dry_run: bool,
    runs: Runs,
    secrets: Vec<Value>,
    /// What `--approve` had allowed the interrupted run that this one takes over.
    earlier_approval: Option<Approval>,
    pub(crate) chart: ChartFacts,
    /// Last, so that they are given up after the backups' locks.
    leases: Leases,
}

/// What is known where Helm renders and applies the manifests.
#[derive(Default)]
pub(crate) struct ChartFacts {
    /// The positions of the manifests that Helm renders differently each time.
    pub(crate) unstable: BTreeSet<usize>,
    pub(crate) second_render: Option<Vec<Manifest>>,
    /// What the chart reads as Helm renders it.
    pub(crate) lookups: Lookups,
    /// The revision that the manifests are from, in a rollback.
    pub(crate) back_to: Option<Revision>,
    pub(crate) revisions: Option<Revisions>,
}

impl<'a> Recreation<'a> {
    /// Connects, and takes over the interrupted runs that concern these manifests.
    pub(crate) fn open(
        session: Session,
        operator: &'a Operator,
        manifests: &'a [Manifest],
        is_dry_run: bool,
    ) -> Result<Self> {
        let request = session.request().planning();
        let mut session = session.serving(request);
        session.style.recreate_command = String::new();
        session.required_cluster()?;
        if operator.job_image.is_some() && !is_dry_run {
            in_cluster::rejoin(&session, operator, manifests)?;
        }
        let store = operator.store()?;
        session.runs.store = store.clone();
        let values = manifests.iter().map(|manifest| &manifest.value);
        let mut recreation = Self {
            session,
            operator,
            manifests,
            is_dry_run,
            runs: Runs::new(store),
            secrets: values.filter(|value| ObjectId::of(value).is_secret()).cloned().collect(),
            earlier_approval: None,
            chart: ChartFacts::default(),
            leases: Leases::default(),
        };
        recreation.take_over_runs()?;
        Ok(recreation)
    }

    fn take_over_runs(&mut self) -> Result<()> {
        let api = self.operator.api(&self.session, Vec::new())?;
        let (home, homes) = (self.session.namespace(), self.session.homes_of_runs(self.manifests));
        let values = || self.manifests.iter().map(|manifest| &manifest.value);
        let mut found = self.runs.store.unfinished(&api, Homes::Named(&homes))?.runs;
        let concerned = found.iter().filter(|backup| backup.journal.concerns(values(), &home));
        let leases = BTreeSet::from_iter(concerned.flat_map(|backup| backup.journal.leases()));
        let mut is_alone = true;
        if !leases.is_empty() && !self.is_dry_run {
            is_alone = self.leases.take(&api, self.session.required_cluster()?, &leases)?;
            // The last holder may have gone on until now.
            found = self.runs.store.unfinished(&api, Homes::Named(&homes))?.runs;
        }
        for backup in found {
            let topic = backup.journal.topic();
            if !backup.journal.concerns(values(), &home) {
                if backup.path.exists() && !OpenRun::is_locked(&backup.path) {
                    let path = backup.path.display();
                    console::warn(&format!(
                        "an earlier recreation has not ended, of {topic}; see `holdfast restore --dry-run` for {path}"
                    ));
                }
                continue;
            }
            ensure!(
                is_alone || backup.path.exists(),
                "a run for {topic} may be under way, and this user cannot take its Lease"
            );
            self.secrets.extend(backup.journal.secrets());
            if self.operator.has_approved(&backup.journal) {
                self.earlier_approval.clone_from(&backup.journal.approval);
            }
            self.runs.open.push(OpenRun::take_over(backup)?);
        }
        self.runs.forget_ended();
        Ok(())
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn manifests(&self) -> &'a [Manifest] {
        self.manifests
    }

    /// The session and the runs, with the cluster as steps use it.
    pub(crate) fn parts(&mut self) -> Result<(&Session, Api<'_>, &mut Runs)> {
        Ok((&self.session, self.operator.api(&self.session, self.secrets.clone())?, &mut self.runs))
    }

    /// Brings each run that was killed while it was putting objects back, handing pods over or moving data to a state
    /// that serves.
    pub(crate) fn recover(&mut self) -> Result<ControlFlow<u8>> {
        let (operator, is_dry_run) = (self.operator, self.is_dry_run);
        let (session, api, runs) = self.parts()?;
        for at in 0..runs.open.len() {
            let Some(plan) = runs.recovery(&api, session.request(), at)? else { continue };
            console::say(&report::plan::interruption(runs.open[at].journal.progress, &runs.open[at].path));
            let proposal = Proposal::without_manifests(operator, session, &api, plan, is_dry_run)?;
            proposal.show("holdfast recreate", &Outcome::default())?;
            if !operator.has_approved(&runs.open[at].journal)
                && let ControlFlow::Break(status) = proposal.confirm()?
            {
                return Ok(ControlFlow::Break(status));
            }
            if is_dry_run {
                return Ok(ControlFlow::Break(operator::end_dry_run(0)));
            }
            // At a later question, a signal must still end the process.
            if operator.is_unattended() {
                interrupt::catch();
            }
            runs.recover(&api, session.request(), at, &proposal.plan)?;
        }
        runs.forget_ended();
        Ok(ControlFlow::Continue(()))
    }

    /// Has the server judge every object.
    pub(crate) fn judge(&mut self) -> Result<Outcome> {
        self.session.restart_clock();
        self.session.runs.own = self.run_names();
        let outcome = self.session.check(self.manifests)?;
        self.secrets.extend(self.session.live.known("", "Secret", None));
        Ok(outcome)
    }

    /// The names of the interrupted runs that it has taken over.
    pub(crate) fn run_names(&self) -> Vec<String> {
        self.runs.open.iter().map(|run| run.name()).collect()
    }

    /// Whether there is anything to replace or to finish.
    pub(crate) fn has_work(&self, outcome: &Outcome) -> Result<bool> {
        if !self.runs.open.is_empty() || outcome.with_action(Action::Recreate).next().is_some() {
            return Ok(true);
        }
        let api = self.operator.api(&self.session, self.secrets.clone())?;
        self.input(outcome).moves_data(&api)
    }

    fn input<'r>(&'r self, outcome: &'r Outcome) -> PlanInput<'r> {
        PlanInput {
            manifests: self.manifests,
            outcome,
            live: &self.session.live,
            run: self.session.request(),
            unstable: &self.chart.unstable,
            lookups: &self.chart.lookups,
            back_to: self.chart.back_to.as_ref(),
            revisions: self.chart.revisions.as_ref(),
        }
    }

    /// Shows the findings, and writes the report as far as it is known.
    pub(crate) fn tell(&self, outcome: &Outcome) {
        self.session.write_outcome(outcome).unwrap_or_else(|error| console::tell_error(&error));
        console::tell(&self.session.diagnostics(outcome));
    }

    /// Makes the plan and shows it. It breaks if there can be none, or if the plan is refused.
    pub(crate) fn plan(&self, command: &'static str, outcome: &Outcome) -> Result<ControlFlow<u8, Plan>> {
        let (operator, session) = (self.operator, &self.session);
        let is_unchecked = outcome.objects.iter().any(Judged::is_unchecked);
        if outcome.exit_code() != 0 || (is_unchecked && self.has_work(outcome)?) {
            operator.publish_findings(session, command, outcome)?;
            console::say("Nothing is replaced until every object has been checked and would be accepted.");
            for run in &self.runs.open {
                let restore = runs::restore_command(session.request(), run);
                console::say(&format!("An interrupted run has not ended. To undo it:  {restore}"));
            }
            return Ok(ControlFlow::Break(if outcome.exit_code() == 0 { FAILED } else { outcome.exit_code() }));
        }
        let api = operator.api(session, self.secrets.clone())?;
        let plan = match &operator.job_image {
            Some(image) if self.has_work(outcome)? => self.plan_of_job(outcome, image)?,
            Some(_) | None => self.draft(outcome)?,
        };
        let mut proposal = Proposal::new(operator, session, plan, self.is_dry_run);
        proposal.add_digest(&api, self.manifests, self.chart.second_render.as_deref(), outcome)?;
        proposal.show(command, outcome)?;
        if proposal.plan.is_refused() {
            return Ok(ControlFlow::Break(ends_with("Nothing was changed.", REFUSED)));
        }
        Ok(proposal.check_approval(self.earlier_approval.as_ref()))
    }

    /// The plan for an outcome that has no refusal.
    fn draft(&self, outcome: &Outcome) -> Result<Plan> {
        let api = self.operator.api(&self.session, self.secrets.clone())?;
        plan::recreate::plan(&api, &self.input(outcome), &self.runs.earlier())
    }

    fn intent(&self, outcome: &Outcome, image: &str) -> Result<JobIntent> {
        let (live, run) = (&self.session.live, self.session.request());
        in_cluster::intent_of(&MarkedRun { outcome, manifests: self.manifests, live, run }, image)
    }

    fn plan_of_job(&self, outcome: &Outcome, image: &str) -> Result<Plan> {
        ensure!(self.runs.open.is_empty(), "an interrupted run has not ended; finish it without --in-cluster");
        let plan = work::rehearse(&self.intent(outcome, image)?, &self.session, &self.chart.lookups)?;
        let plan = plan.map_err(|why| anyhow!("the Job would have no plan, because of {why}"))?;
        ensure!(!plan.is_empty(), "no Job can do this, since no fixed field changes; leave out --in-cluster");
        Ok(plan)
    }

    /// Asks, starts the Job of `--in-cluster`, and follows it until the objects are ready for the applier.
    pub(crate) fn hand_to_job(&self, outcome: &Outcome, image: &str) -> Result<ControlFlow<u8, FollowedJob<'_>>> {
        if let ControlFlow::Break(status) = self.operator.ask()? {
            return Ok(ControlFlow::Break(status));
        }
        let mut job = FollowedJob::start(&self.session, self.operator, self.intent(outcome, image)?, image)?;
        job.await_objects()?;
        Ok(ControlFlow::Continue(job))
    }

    /// Asks, and carries the plan out. If that fails before the applier has run, the old objects are put back.
    pub(crate) fn carry_out(&mut self, plan: &Plan, applier: Option<RunApplier>) -> Result<ControlFlow<u8, Ending>> {
        if let ControlFlow::Break(status) = self.operator.ask()? {
            return Ok(ControlFlow::Break(status));
        }
        let api = self.operator.api(&self.session, self.secrets.clone())?;
        self.leases.take(&api, self.session.required_cluster()?, &plan.leases)?;
        interrupt::catch();
        Ok(match self.runs.carry_out(&api, self.session.request(), plan, applier)? {
            Ending::Undone => ControlFlow::Break(FAILED),
            ending => ControlFlow::Continue(ending),
        })
    }

    /// The last lines of a run that has moved data.
    pub(crate) fn tell_old_volumes(&self) {
        for run in self.runs.open.iter().filter(|run| run.journal.has_moved_data()) {
            for claim in &run.journal.data_move.claims {
                for note in claim.leftovers(&self.session.request().target) {
                    console::say(&report::plan::note(&note));
                }
            }
        }
    }
}
