//! `holdfast job`: what the Job's pod runs. Each of its pods goes on where the last one has stopped.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, JobIntent};
use super::successors::{End, manifest_at};
use crate::backup::{self, Homes};
use crate::cluster::api::{Api, exactly};
use crate::execute::{events, interrupt};
use crate::kinds::deletion::Propagation;
use crate::kinds::secret;
use crate::live::server::Verb;
use crate::manifest::{Manifest, Stream};
use crate::model::gitops;
use crate::model::lookup::{Lookup, Query, Reader, ServerError};
use crate::model::object::{ObjectId, items, text, uid};
use crate::model::outcome::{Action, Outcome, Verdict};
use crate::model::status::{FAILED, REFUSED};
use crate::plan::write_of;
use crate::policy::{OnChange, Policy};
use crate::recreation::Recreation;
use crate::recreation::operator::{Agreement, Operator};
use crate::render::kustomize;
use crate::run::{GivenFlags, Request};
use crate::session::Session;
use crate::{console, input};

/// The bound of one wait, such as for a database to be ready again.
const PATIENCE: Duration = Duration::from_secs(600);
/// The applier can get its hold long after the Job has started, since it waits for what it depends on.
const HOLD_PATIENCE: Duration = Duration::from_secs(3600);
const MANIFESTS: &str = "manifests";

pub(crate) fn run(given: &GivenFlags, file: &Path, backup_dir: &Path) -> Result<u8> {
    let intent = JobIntent::read(&input::file(file)?).with_context(|| file.display().to_string())?;
    let session = open(&intent, given)?;
    let operator = Operator {
        agreement: Agreement::Intent,
        wait: PATIENCE,
        backup_dir: Some(backup_dir.to_owned()),
        output: None,
    };
    let job = RunningJob {
        intent: &intent,
        api: operator.api(&session, Vec::new())?,
        session: &session,
        operator: &operator,
    };
    if job.api.read("v1", &intent.release_id())?.is_some() {
        console::say("This Job has run before, so it changes nothing.");
        return Ok(0);
    }
    let error = match job.carry_out() {
        Ok(result) => return job.lift_hold(result).map(|()| 0),
        Err(error) => error,
    };
    console::tell_error(&error);
    // The next pod goes on with a run that has not ended, and tries again after a signal or a fault of the server.
    if interrupt::is_raised() || error.is::<ServerError>() || job.is_unfinished()? {
        return Ok(FAILED);
    }
    job.give_up(&format!("{error:#}"))?;
    Ok(REFUSED)
}

fn open(intent: &JobIntent, given: &GivenFlags) -> Result<Session> {
    let policy = Policy { namespace: Some(intent.workplace().to_owned()), no_prune: true, ..intent.read_policy()? };
    Session::open(Request::new(GivenFlags { force_conflicts: true, command: None, ..given.clone() }, policy))
}

/// Shows the plan that the Job would have now, and tells whether it would be carried out.
pub(crate) fn rehearse(intent: &JobIntent, beside: &Session) -> Result<bool> {
    let cluster = &beside.request().target.cluster;
    let keys = Policy { kubeconfig: cluster.kubeconfig.clone(), context: cluster.context.clone(), ..Policy::default() };
    let session = open(intent, &GivenFlags { keys, ..GivenFlags::default() })?;
    let operator = Operator { agreement: Agreement::Intent, wait: PATIENCE, backup_dir: None, output: None };
    let manifests = successors(intent, &session)?;
    if manifests.is_empty() {
        return Ok(true);
    }
    let mut recreation = Recreation::open(session, &operator, &manifests, true)?;
    let outcome = recreation.judge()?;
    if outcome.exit_code() != 0 {
        recreation.tell(&outcome);
    }
    Ok(recreation.plan("holdfast job", &outcome)?.is_continue())
}

/// The manifests of the objects that are still to be replaced, with those that follow them. None if there is no such
/// object. It is an error if one is neither as the intent expects nor as it wants.
fn successors(intent: &JobIntent, session: &Session) -> Result<Vec<Manifest>> {
    let mut session = session.fork();
    let mut changes = Vec::from_iter(intent.changes.iter().filter(|change| change.action != ChangeAction::Delete));
    let query = |change: &&IntendedChange| Query::Object {
        api_version: change.object.api_version.clone(),
        id: change.object.id(),
    };
    session.look_up(&Vec::from_iter(changes.iter().map(query)))?;
    changes.retain(|change| session.live.get(&change.object.id()) != Lookup::Absent);
    let at = |end: End| {
        let manifest = |change: &&IntendedChange| {
            let unknown = || format!("nothing tells what was last applied to {}", change.object.id());
            manifest_at(end, change, &session.live).with_context(unknown)
        };
        changes.iter().map(manifest).collect::<Result<Vec<_>>>()
    };
    let conflicts = |manifests: &[Manifest]| {
        let mut request = session.request().with_on_change(OnChange::Abort);
        request.policy.move_data = false;
        let outcome = session.fork().check_for(&request, manifests)?;
        let refused = outcome.objects.into_iter().filter(|object| object.verdict == Verdict::Immutable);
        anyhow::Ok(BTreeSet::from_iter(refused.map(|object| object.id)))
    };
    let wanted = at(End::To)?;
    let left = conflicts(&wanted)?;
    if let Some(id) = conflicts(&at(End::From)?)?.intersection(&left).next() {
        bail!("the fixed fields of {id} are neither those that the intent starts from nor those that it wants");
    }
    Ok(if left.is_empty() { Vec::new() } else { wanted })
}

struct RunningJob<'a> {
    intent: &'a JobIntent,
    api: Api<'a>,
    session: &'a Session,
    operator: &'a Operator,
}

impl RunningJob<'_> {
    /// Gives the result in words.
    fn carry_out(&self) -> Result<&'static str> {
        let mut manifests = self.stored_manifests()?;
        if manifests.is_empty() {
            manifests = successors(self.intent, self.session)?;
            if manifests.is_empty() && self.jobs_to_delete()?.is_empty() {
                return Ok("Nothing is left to replace.");
            }
            if self.intent.has_hold() {
                self.await_hold()?;
                // The applier may have written until now.
                manifests = successors(self.intent, self.session)?;
            }
            self.store_manifests(&manifests)?;
            self.announce("Normal", "Replacing", &format!("The Job begins to {}.", self.intent.describe().join("; ")));
        }
        if !manifests.is_empty() {
            self.recreate(&manifests)?;
        }
        for job in self.jobs_to_delete()? {
            self.delete(&job, Propagation::Foreground)?;
            let pending = || Ok(self.api.reread(&job)?.map(|_| "it is still there".to_owned()));
            self.api.wait(&format!("{} to go", ObjectId::of(&job)), pending)?;
        }
        Ok("The objects are ready for the change.")
    }

    fn recreate(&self, manifests: &[Manifest]) -> Result<()> {
        let mut recreation = Recreation::open(self.session.fork(), self.operator, manifests, false)?;
        let result = replace(&mut recreation);
        for run in recreation.runs.open.iter().filter(|run| run.journal.has_ended()) {
            match backup::keep_in_cluster(&self.api, self.intent.workplace(), run) {
                Ok(()) => {
                    console::say(&format!("Its backup is {}, in namespace {}.", run.name(), self.intent.workplace()))
                }
                Err(error) => self.api.warn(&error),
            }
        }
        recreation.tell_old_volumes();
        result
    }

    fn jobs_to_delete(&self) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for change in self.intent.changes.iter().filter(|change| change.action == ChangeAction::Delete) {
            ensure!(change.object.id().is("batch", "Job"), "an intent deletes only Jobs");
            found.extend(self.api.read(&change.object.api_version, &change.object.id())?);
        }
        Ok(found)
    }

    /// An applier that is not held would give a missing claim an empty volume.
    fn await_hold(&self) -> Result<()> {
        let applier = &self.intent.applier;
        let mut api = self.operator.api(self.session, Vec::new())?;
        api.patience = HOLD_PATIENCE;
        api.wait(&format!("{} to be held", applier.id()), || {
            match self.api.get(&applier.api_version, &applier.id())? {
                Lookup::Present(object) if !is_held(&object, &self.intent.name) => {
                    Ok(Some("it has not halted at its hold".to_owned()))
                }
                Lookup::Present(_) | Lookup::Absent => Ok(None),
                Lookup::Unknown(why) => bail!("cannot tell whether {} is held: {why}", applier.id()),
            }
        })
    }

    /// In the middle of a run, the live objects no longer tell what their successors are.
    fn state_id(&self) -> ObjectId {
        ObjectId::new("", "Secret", Some(self.intent.workplace()), &self.intent.name)
    }

    /// Those of an earlier pod. They count only while its run has not ended.
    fn stored_manifests(&self) -> Result<Vec<Manifest>> {
        let Some(state) = self.api.read("v1", &self.state_id())? else { return Ok(Vec::new()) };
        let text = String::from_utf8(secret::values(&state).remove(MANIFESTS).unwrap_or_default())?;
        let manifests = Stream::read(&text)?.into_manifests();
        let namespace = self.intent.workplace();
        let homes = self.session.homes_of_runs(&manifests);
        let runs = self.operator.store()?.unfinished(&self.api, Homes::Named(&homes))?.runs;
        let values = manifests.iter().map(|manifest| &manifest.value);
        let is_open = runs.iter().any(|run| run.journal.concerns(values.clone(), namespace));
        Ok(if is_open { manifests } else { Vec::new() })
    }

    fn is_unfinished(&self) -> Result<bool> {
        Ok(!self.stored_manifests()?.is_empty())
    }

    fn store_manifests(&self, manifests: &[Manifest]) -> Result<()> {
        let text = kustomize::stream(manifests.iter().map(|manifest| &manifest.value));
        let metadata = json!({"name": self.intent.name, "namespace": self.intent.workplace()});
        let state = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {MANIFESTS: BASE64_STANDARD.encode(text)}});
        self.api.send("write", &write_of(&state, Verb::Apply { force: true }, state.clone())).map(drop)
    }

    fn forget_manifests(&self) -> Result<()> {
        self.api.read("v1", &self.state_id())?.map_or(Ok(()), |state| self.delete(&state, Propagation::Background))
    }

    fn delete(&self, object: &Value, propagation: Propagation) -> Result<()> {
        let mut options = exactly(object, propagation);
        // A Job's status changes as long as it runs.
        options.preconditions.iter_mut().for_each(|preconditions| preconditions.resource_version = None);
        self.api.delete(object, &options)
    }

    fn own_job(&self) -> Result<Option<Value>> {
        self.api.read("batch/v1", &ObjectId::new("batch", "Job", Some(&self.intent.namespace), &self.intent.name))
    }

    /// The ConfigMap goes with the Job's account, and so stays if only the Job is deleted and run again.
    fn lift_hold(&self, result: &str) -> Result<()> {
        self.forget_manifests()?;
        let id = self.intent.release_id();
        let mut metadata =
            json!({"name": id.name, "namespace": id.namespace, "labels": {"reconcile.fluxcd.io/watch": "Enabled"}});
        if let Some(account) = self.api.read("v1", &ObjectId { kind: "ServiceAccount".to_owned(), ..id })? {
            metadata["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "ServiceAccount", "name": self.intent.name, "uid": uid(&account)}]);
        }
        // A Kustomization would take any key for a variable.
        let data =
            if gitops::is_helm_release(&self.intent.applier.id()) { json!({"values.yaml": ""}) } else { json!({}) };
        let release = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.api.send("create", &write_of(&release, Verb::Create, release.clone()))?;
        self.announce("Normal", "HoldLifted", &format!("{result} {} goes on.", self.intent.applier.id()));
        Ok(())
    }

    /// Fails the Job at once, since another pod would only stop the application again.
    fn give_up(&self, why: &str) -> Result<()> {
        self.forget_manifests()?;
        let held = self.intent.applier.id();
        self.announce(
            "Warning",
            "GaveUp",
            &format!("{}. {held} stays held. To try again, delete the Job.", why.trim_end_matches('.')),
        );
        if let Some(job) = self.own_job()? {
            self.api.patch(&job, json!({"spec": {"backoffLimit": 0}}))?;
        }
        Ok(())
    }

    /// Says it in the log, and in an Event on the Job and on the applier.
    fn announce(&self, severity: &str, reason: &str, message: &str) {
        console::say(message);
        let applier =
            self.api.get(&self.intent.applier.api_version, &self.intent.applier.id()).ok().and_then(Lookup::present);
        for object in self.own_job().ok().flatten().iter().chain(&applier) {
            events::record(&self.api, object, severity, reason, message);
        }
    }
}

fn replace(recreation: &mut Recreation) -> Result<()> {
    ensure!(recreation.recover()?.is_continue(), "the interrupted run cannot be brought to a state that serves");
    let outcome = recreation.judge()?;
    recreation.tell(&outcome);
    let ControlFlow::Continue(plan) = recreation.plan("holdfast job", &outcome)? else {
        bail!("the plan is refused{}; the Job's log says why", first_refused(&outcome));
    };
    if !plan.is_empty() {
        ensure!(recreation.carry_out(&plan, None)?.is_continue(), "a replacement has failed, and was taken back");
    }
    Ok(())
}

fn first_refused(outcome: &Outcome) -> String {
    outcome.with_action(Action::Abort).next().map(|object| format!(" at {}", object.id)).unwrap_or_default()
}

/// Whether a HelmRelease or a Kustomization has the hold, and its controller has come to a halt at it.
fn is_held(applier: &Value, name: &str) -> bool {
    let conditions = items(applier, "/status/conditions");
    let has_halted = conditions.iter().any(|condition| {
        let is_current = condition["observedGeneration"] == applier["metadata"]["generation"];
        condition["type"] == "Ready" && is_current && text(condition, "/message").contains(name)
    });
    // With no condition, no controller has ever worked on it.
    applier["spec"].to_string().contains(name)
        && (has_halted || conditions.is_empty() || applier["spec"]["suspend"] == true)
}
