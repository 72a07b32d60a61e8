//! Which Job an applier's conflicts call for, and whether a committed one resolves them.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::judging::Verdicts;
use super::{consents, find_live};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::remedy::Way;
use crate::policy::{Rule, flag_value};
use crate::recreation::job::intent::{ChangeAction, IntendedChange, JobIntent};
use crate::recreation::job::{run, successors};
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

/// A Job that has yet to run was asked for, with its consents.
pub(crate) fn add_policy(pending: &JobIntent, request: &mut Request) -> Result<()> {
    let own = pending.read_policy()?;
    let replaced = pending.changes.iter().filter(|change| change.action != ChangeAction::Follow);
    request.policy.rules.splice(..0, replaced.map(|change| Rule::of(&change.object.id(), Way::Recreate)));
    request.policy.consent.extend(own.consent);
    request.policy.move_data |= own.move_data;
    Ok(())
}

impl<Plan> Verdicts<Plan> {
    /// The changes that a Job has to make, or why none can.
    pub(crate) fn job_changes(&self, allows_free_text: bool, session: &Session) -> Result<Vec<IntendedChange>, String> {
        let changes = successors::changes_of(&self.outcome, &self.manifests, &session.live)?;
        match successors::free_text(&changes).filter(|_| !allows_free_text) {
            Some(field) => {
                Err(format!("its intent would commit the free text of {field}. --commit-free-text allows that"))
            }
            None => Ok(changes),
        }
    }

    fn judged(&self, id: &ObjectId) -> Option<(&Judged, &Value)> {
        let judged = self.outcome.objects.iter().find(|object| object.id == *id)?;
        Some((judged, judged.edited.as_ref().unwrap_or(&self.manifests[judged.index].value)))
    }

    /// Whether an intent makes all the changes that are needed, and none that the manifests no longer want.
    pub(crate) fn is_resolved_by(&self, intent: &JobIntent, needed: &[IntendedChange]) -> bool {
        let is_wanted = |change: &IntendedChange| {
            self.judged(&change.object.id()).is_some_and(|(judged, manifest)| {
                let has_no_end = matches!(change.action, ChangeAction::Delete | ChangeAction::Unlock);
                let mut fields = change.fields.iter();
                !(has_no_end && judged.verdict == Verdict::Accepted)
                    && fields.all(|field| *successors::path_of(field).get(manifest).unwrap_or(&Value::Null) == field.to)
            })
        };
        intent.changes.iter().all(is_wanted)
            && needed.iter().all(|change| intent.changes.iter().any(|own| own.ends_like(change)))
    }

    /// The part of the run's policy that a Job follows.
    pub(crate) fn job_policy(&self, run: &Request, image: &str) -> Value {
        let own = &run.policy;
        let replaced = Vec::from_iter(self.outcome.with_action(Action::Recreate).map(|object| object.id.clone()));
        let manifest = |id: &ObjectId| self.judged(id).map_or(&Value::Null, |(_, manifest)| manifest);
        let named = consents(&replaced, run);
        let has_consent =
            |id: &&ObjectId| named.contains(id) || run.has_consent(id, manifest(id), &[Default::default()]);
        let consented = Vec::from_iter(replaced.iter().filter(has_consent).map(flag_value));
        let moves_data = replaced.iter().any(|id| own.moves_data(id, manifest(id)));
        let mut policy = json!({"onChange": "recreate"});
        let keys = json!({
            "consent": (!consented.is_empty()).then_some(consented),
            "moveData": moves_data.then_some(true),
            "copyImage": moves_data.then(|| own.copy_image.as_deref().unwrap_or(image)),
            "allAtOnce": own.all_at_once.then_some(true),
            "maxDowntime": own.max_downtime,
            "oldVolume": own.old_volume,
            "clearFinalizers": own.clear_finalizers.then_some(true),
        });
        json_patch::merge(&mut policy, &keys);
        policy
    }
}

/// Shows the Job's plan if there is a cluster, and refuses the outcome if that plan is refused.
pub(crate) fn rehearse(intent: &JobIntent, outcome: &mut Outcome, session: &Session) -> Result<()> {
    if session.cluster().is_some() && outcome.exit_code() == 0 && !run::rehearse(intent, session)? {
        outcome.refuse(format!("The Job for {} would be refused, as its plan says.", intent.applier.id()));
    }
    Ok(())
}

pub(crate) fn refuse_stale(intent: &JobIntent, outcome: &mut Outcome) {
    let (name, applier) = (&intent.name, intent.applier.id());
    outcome.refuse(format!(
        "The Job {name} no longer matches the change to {applier}. Write it again with --in-place --image IMAGE."
    ));
}

pub(crate) fn refuse_impossible(applier: &ObjectId, why: &str, outcome: &mut Outcome) {
    outcome.refuse(format!("No Job can resolve {applier}: {why}."));
}

pub(crate) fn tell(intent: &JobIntent, outcome: &mut Outcome) {
    outcome.notes.push(format!(
        "The Job {} holds {} back, to {}.",
        intent.name,
        intent.applier.id(),
        intent.describe().join("; ")
    ));
}
