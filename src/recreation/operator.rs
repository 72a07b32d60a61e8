//! How a plan is shown to the operator, and how the operator agrees to it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::job::progress;
use crate::backup::Store;
use crate::cluster::api::Api;
use crate::console;
use crate::manifest::Manifest;
use crate::model::outcome::Outcome;
use crate::model::status::REFUSED;
use crate::plan::digest::{self, PlannedChange};
use crate::plan::journal::{Approval, Journal};
use crate::plan::{Facts, Plan};
use crate::report::plan::PlanReport;
use crate::report::{self, Format, RunReport, Subject};
use crate::session::{Session, publish};

/// What every command that carries a plan out is told.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) agreement: Agreement,
    /// The bound of one wait.
    pub(crate) wait: Duration,
    pub(crate) backup_dir: Option<PathBuf>,
    /// The form in which the plan goes to stdout, beside the text on stderr.
    pub(crate) output: Option<Format>,
    /// The image of the Job that carries the plan out, under `--in-cluster`.
    pub(crate) job_image: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Agreement {
    /// Asks whether to go on.
    Prompt(fn() -> Result<bool>),
    AnyPlan,
    /// Any plan for the changes of a committed intent. No digest approves that.
    Intent,
    /// Only the plan that has this digest.
    Digest(String),
}

impl Operator {
    /// For a Job's own pod. Its waits are long, since a database can take minutes to be ready again.
    pub(super) fn of_job(backup_dir: Option<&Path>) -> Self {
        let (wait, backup_dir) = (Duration::from_secs(600), backup_dir.map(Path::to_owned));
        Self { agreement: Agreement::Intent, wait, backup_dir, output: None, job_image: None }
    }

    pub(crate) fn store(&self) -> Result<Store> {
        Store::new(self.backup_dir.as_deref())
    }

    pub(crate) fn api<'a>(&self, session: &'a Session, secrets: Vec<Value>) -> Result<Api<'a>> {
        let is_job = matches!(self.agreement, Agreement::Intent);
        let tell = if is_job { progress::tell } else { console::tell };
        let mut api = Api::new(session.required_cluster()?, self.wait, secrets, tell);
        api.keeps_backups = is_job;
        Ok(api)
    }

    pub(crate) fn is_unattended(&self) -> bool {
        !matches!(self.agreement, Agreement::Prompt(_))
    }

    pub(crate) fn approved_digest(&self) -> Option<&str> {
        match &self.agreement {
            Agreement::Digest(digest) => Some(digest),
            Agreement::Prompt(_) | Agreement::AnyPlan | Agreement::Intent => None,
        }
    }

    /// Whether a run began under the digest that is approved now.
    pub(crate) fn has_approved(&self, journal: &Journal) -> bool {
        journal.approval.as_ref().is_some_and(|approval| Some(approval.digest.as_str()) == self.approved_digest())
    }

    /// Whether anybody will read the digest. Under Helm it takes another render.
    pub(crate) fn wants_digest(&self, session: &Session, is_dry_run: bool) -> bool {
        is_dry_run
            || self.approved_digest().is_some()
            || self.output.is_some()
            || session.request().policy.report.is_some()
    }

    /// Asks, unless the operator has agreed already.
    pub(crate) fn ask(&self) -> Result<ControlFlow<u8>> {
        match self.agreement {
            Agreement::Prompt(prompt) if !prompt()? => {
                Ok(ControlFlow::Break(ends_with("Nothing was changed.", REFUSED)))
            }
            Agreement::Prompt(_) | Agreement::AnyPlan | Agreement::Intent | Agreement::Digest(_) => {
                Ok(ControlFlow::Continue(()))
            }
        }
    }

    /// Gives `--output` the findings of a run that gets no plan.
    pub(super) fn publish_findings(&self, session: &Session, command: &'static str, outcome: &Outcome) -> Result<()> {
        let Some(format) = self.output else { return Ok(()) };
        publish(&Subject::Run(&RunReport { command, ..RunReport::of(outcome, &session.style) }), format, Path::new(""))
    }
}

/// A plan on its way to the operator.
pub(crate) struct Proposal<'a> {
    operator: &'a Operator,
    session: &'a Session,
    is_dry_run: bool,
    pub(crate) plan: Plan,
    digest: Option<Approval>,
}

impl<'a> Proposal<'a> {
    pub(super) fn new(operator: &'a Operator, session: &'a Session, plan: Plan, is_dry_run: bool) -> Self {
        Self { operator, session, is_dry_run, plan, digest: None }
    }

    /// For a plan that follows from a backup alone.
    pub(crate) fn without_manifests(
        operator: &'a Operator,
        session: &'a Session,
        facts: &Facts,
        plan: Plan,
        is_dry_run: bool,
    ) -> Result<Self> {
        let mut proposal = Self::new(operator, session, plan, is_dry_run);
        proposal.add_digest(facts, &[], None, &Outcome::default())?;
        Ok(proposal)
    }

    pub(super) fn add_digest(
        &mut self,
        facts: &Facts,
        manifests: &[Manifest],
        second_render: Option<&[Manifest]>,
        outcome: &Outcome,
    ) -> Result<()> {
        if self.operator.wants_digest(self.session, self.is_dry_run) {
            let (cluster, target) = (&facts.identity()?, &self.session.request().target);
            self.digest =
                Some(digest::of(&self.plan, &PlannedChange { cluster, target, manifests, second_render, outcome }));
        }
        Ok(())
    }

    /// Shows the plan on stderr, and gives it to `--report` and `--output`.
    pub(crate) fn show(&self, command: &'static str, outcome: &Outcome) -> Result<()> {
        let Self { operator, session, plan, .. } = self;
        let digest =
            if plan.is_refused() { None } else { self.digest.as_ref().map(|approval| approval.digest.as_str()) };
        if !plan.is_empty() {
            let gap = if outcome.objects.is_empty() { "" } else { "\n" };
            console::tell(&format!("{gap}{}\n", report::plan::text(plan, &session.style.place)));
        }
        if self.is_dry_run
            && matches!(operator.agreement, Agreement::Prompt(_) | Agreement::AnyPlan)
            && let Some(digest) = digest
        {
            console::say(&report::plan::approval(digest));
        }
        let run = RunReport { command, ..RunReport::of(outcome, &session.style) };
        let subject = Subject::Plan(&PlanReport { plan, digest, run: &run });
        session.write_report(|| report::json::of(&subject))?;
        operator.output.map_or(Ok(()), |format| publish(&subject, format, Path::new("")))
    }

    /// Breaks if `--approve` names another plan. `earlier` is what it had allowed the run that this plan continues.
    pub(super) fn check_approval(mut self, earlier: Option<&Approval>) -> ControlFlow<u8, Plan> {
        let (Some(approved), Some(present)) = (self.operator.approved_digest(), &self.digest) else {
            return ControlFlow::Continue(self.plan);
        };
        match earlier {
            _ if present.digest == approved => self.plan.note_approval(present),
            Some(earlier) if earlier.covers(present) => self.plan.note_approval(earlier),
            Some(_) | None => return ControlFlow::Break(refuse_digest(approved, &present.digest)),
        }
        ControlFlow::Continue(self.plan)
    }

    /// Breaks unless the operator agrees to this very plan. A dry run asks no question.
    pub(crate) fn confirm(&self) -> Result<ControlFlow<u8>> {
        if let Some(approved) = self.operator.approved_digest() {
            let present = self.digest.as_ref().map_or("none", |approval| &approval.digest);
            if present != approved {
                return Ok(ControlFlow::Break(refuse_digest(approved, present)));
            }
        }
        if self.is_dry_run { Ok(ControlFlow::Continue(())) } else { self.operator.ask() }
    }
}

fn refuse_digest(approved: &str, present: &str) -> u8 {
    let text = format!(
        "This is not the plan that was approved: its digest is {present}, and not {approved}. The manifests, the \
         flags or the live objects have changed since. Nothing of it was carried out."
    );
    ends_with(&text, REFUSED)
}

/// Writes a command's last lines to stderr, and gives the status back.
pub(crate) fn ends_with(text: &str, status: u8) -> u8 {
    console::say(text);
    status
}

pub(crate) fn end_dry_run(status: u8) -> u8 {
    ends_with("This was a dry run. Nothing was changed.", status)
}
