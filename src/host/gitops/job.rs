//! Which Job an applier's conflicts call for, and whether a committed one resolves them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::judging::Verdicts;
use super::{find_live, name_of};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Verdict};
use crate::model::remedy::Way;
use crate::plan::Plan;
use crate::plan::lookups::Lookups;
use crate::policy::Rule;
use crate::recreation::job::changes::{self, MarkedRun};
use crate::recreation::job::intent::{ChangeAction, IntendedChange, JobIntent, ObjectName};
use crate::recreation::job::work;
use crate::report::plan::JobReport;
use crate::run::Request;
use crate::session::Session;

/// A Job that the repository has.
pub(crate) struct CommittedJob {
    pub(crate) intent: JobIntent,
    /// From the top.
    pub(crate) file: Option<PathBuf>,
    /// Whether it was there before the change.
    pub(crate) is_in_base: bool,
}

impl CommittedJob {
    /// Its intent, unless it has run. Two renders do not tell, and there a Job is taken to have run once it is merged.
    pub(crate) fn pending(&self, session: &Session) -> Option<&JobIntent> {
        let has_run = if session.compares_renders() {
            self.is_in_base
        } else {
            find_live("v1", &self.intent.release_id(), session).present().is_some()
        };
        (!has_run).then_some(&self.intent)
    }
}

/// What replaces the objects that an applier's outcome marks.
#[derive(Clone, Default)]
pub(crate) enum Replacer {
    /// A Job could, and none is written.
    #[default]
    Unwritten,
    /// No Job can, for this reason.
    Impossible(String),
    /// A Job will, once an earlier commit has made that safe.
    AfterFirstCommit,
    Job(Arc<JobReport>),
}

/// A Job that has yet to run was asked for, with its consents.
pub(crate) fn add_policy(pending: &JobIntent, request: &mut Request) -> Result<()> {
    let own = pending.read_policy()?;
    let is_replaced = |action: ChangeAction| action != ChangeAction::Follow && !action.is_of_rename();
    let replaced = pending.changes.iter().filter(|change| is_replaced(change.action));
    request.policy.rules.splice(..0, replaced.map(|change| Rule::of(&change.object.id(), Way::Recreate)));
    request.policy.consent.extend(own.consent);
    request.policy.renamed.extend(own.renamed);
    request.policy.move_data |= own.move_data;
    Ok(())
}

impl<Pins> Verdicts<Pins> {
    /// Whether anything is to be replaced or moved.
    pub(crate) fn needs_job(&self) -> bool {
        self.outcome.with_action(Action::Recreate).next().is_some()
            || self.outcome.removed.iter().any(|removed| removed.moves)
            || !self.outcome.successions.is_empty()
            || !self.successions.is_empty()
    }

    fn marked<'a>(&'a self, session: &'a Session) -> MarkedRun<'a> {
        MarkedRun { outcome: &self.outcome, manifests: &self.manifests, live: &session.live, run: session.request() }
    }

    /// The changes that a Job has to make, or why none can.
    pub(crate) fn job_changes(&self, allows_free_text: bool, session: &Session) -> Result<Vec<IntendedChange>, String> {
        let changes = self.marked(session).changes(&self.successions)?;
        match changes::free_text(&changes).filter(|_| !allows_free_text) {
            Some(field) => {
                Err(format!("its intent would commit the free text of {field}. --commit-free-text allows that"))
            }
            None => Ok(changes),
        }
    }

    /// The intent of a Job in this namespace.
    pub(crate) fn intent(
        &self,
        namespace: &str,
        applier: ObjectName,
        changes: Vec<IntendedChange>,
        image: &str,
        session: &Session,
    ) -> JobIntent {
        let policy = self.marked(session).policy(&changes, image);
        JobIntent::new(namespace, Some(applier), changes, policy, image)
    }

    /// Whether an intent makes all the changes that are needed, and none that the manifests no longer want.
    pub(crate) fn is_resolved_by(&self, intent: &JobIntent, needed: &[IntendedChange], session: &Session) -> bool {
        let is_wanted = |change: &IntendedChange| {
            if change.action.is_of_rename() {
                return needed.iter().any(|own| own.ends_like(change));
            }
            let id = change.object.id();
            let Some(judged) = self.outcome.objects.iter().find(|object| object.id == id) else { return false };
            let manifest = self.marked(session).manifest(judged);
            let has_no_end = matches!(change.action, ChangeAction::Delete | ChangeAction::Unlock);
            !(has_no_end && judged.verdict == Verdict::Accepted)
                && change
                    .fields
                    .iter()
                    .all(|field| *field.field_path().get(manifest).unwrap_or(&Value::Null) == field.to)
        };
        intent.changes.iter().all(is_wanted)
            && needed.iter().all(|change| intent.changes.iter().any(|own| own.ends_like(change)))
    }

    /// Takes a Job for what replaces the marked objects. With a cluster, it also gets the plan that the Job would have
    /// now, and the outcome is refused if that plan is. `is_new` tells that the Job is about to be written.
    pub(crate) fn adopt_job(
        &mut self,
        intent: &JobIntent,
        applier: &ObjectId,
        is_new: bool,
        session: &Session,
    ) -> Result<()> {
        let mut plan = None;
        if session.cluster().is_some() && self.outcome.exit_code() == 0 {
            let rehearsed = work::rehearse(intent, session, &Lookups::default());
            // A check may have no right to try the steps, and the Job may be in the middle of them.
            let is_own_concern = |plan: &Plan| is_new || !plan.lacks_rights();
            match rehearsed {
                Ok(Ok(own)) if is_own_concern(&own) => plan = Some(own),
                Ok(Err(why)) if is_new => {
                    self.outcome.refuse(format!("The Job for {applier} would have no plan, because of {why}"))
                }
                Err(error) if is_new => return Err(error),
                Ok(_) | Err(_) => {}
            }
        }
        if plan.as_ref().is_some_and(Plan::is_refused) {
            self.outcome.refuse(format!("The Job for {applier} would be refused, as its plan says."));
        }
        let report =
            JobReport { name: intent.name.clone(), applier: applier.clone(), changes: intent.describe(), plan };
        self.replacer = Replacer::Job(report.into());
        Ok(())
    }

    pub(crate) fn refuse_stale_job(&mut self, intent: &JobIntent, applier: &ObjectId) {
        self.outcome.refuse(format!(
            "The Job {} no longer matches the change to {applier}. Write it again with --in-place --image IMAGE.",
            intent.name
        ));
    }

    pub(crate) fn refuse_any_job(&mut self, applier: &ObjectId, why: String) {
        self.outcome.refuse(format!("No Job can resolve {}: {why}.", name_of(applier)));
        self.replacer = Replacer::Impossible(why);
    }

    /// The files as they stand must not be merged, which only a refusal tells a program.
    pub(crate) fn ask_for_first_commit(&mut self, danger: &str, written: &str) {
        self.outcome.refuse(format!(
            "{danger}. So only {written} is written. Merge that without the change, and then run this command again for \
             the Job."
        ));
        self.replacer = Replacer::AfterFirstCommit;
    }
}
