//! `holdfast job`: what the Job's pod runs. Each of its pods goes on where the last one has stopped.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::intent::JobIntent;
use super::progress::{self, GAVE_UP};
use super::{hold, in_cluster, watch, work};
use crate::backup::Homes;
use crate::cluster::api::{Api, exactly};
use crate::execute::{events, interrupt};
use crate::kinds::deletion::Propagation;
use crate::kinds::secret;
use crate::live::server::Verb;
use crate::manifest::{Manifest, Stream};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::status::{FAILED, REFUSED};
use crate::plan::write_of;
use crate::recreation::Recreation;
use crate::recreation::operator::Operator;
use crate::render::kustomize;
use crate::run::GivenFlags;
use crate::session::Session;
use crate::{console, input, report};

const MANIFESTS: &str = "manifests";

pub(crate) fn run(given: &GivenFlags, file: &Path, backup_dir: &Path) -> Result<u8> {
    let intent = &JobIntent::read(&input::file(file)?).with_context(|| file.display().to_string())?;
    let (session, operator) = (&work::open(intent, given)?, &Operator::of_job(Some(backup_dir)));
    let cluster = session.required_cluster()?;
    let job = RunningJob { intent, api: operator.api(session, Vec::new())?, session, operator };
    // The pod that gave up has left this to the next one, and so keeps its log.
    if let Some(why) = job.own_job()?.as_ref().and_then(progress::why_it_gave_up) {
        progress::fail(cluster, &intent.job_id(), why)?;
        return Ok(REFUSED);
    }
    let error = match progress::report_during(cluster, &intent.job_id(), || job.work()) {
        Ok(result) => return job.end("Done", &result).map(|()| 0),
        Err(error) => error,
    };
    console::tell_error(&error);
    // The next pod goes on with a run that has not ended, and tries again after a signal or a fault of the server.
    if interrupt::is_raised() || error.is::<ServerError>() || !job.stored_manifests()?.is_empty() {
        return Ok(FAILED);
    }
    job.give_up(&format!("{error:#}"))?;
    Ok(REFUSED)
}

struct RunningJob<'a> {
    intent: &'a JobIntent,
    api: Api<'a>,
    session: &'a Session,
    operator: &'a Operator,
}

impl RunningJob<'_> {
    /// Gives the result in words.
    fn work(&self) -> Result<String> {
        let mut result = "This Job has run before, so it changes nothing.".to_owned();
        if hold::is_lifted(&self.api, self.intent)? {
            console::say(&result);
        } else {
            result = self.carry_out()?.to_owned();
            self.clear_up()?;
            hold::lift(&self.api, self.intent)?;
            if let Some(applier) = &self.intent.applier {
                result += &format!(" {} goes on.", applier.id());
            }
            self.announce("Normal", "HoldLifted", &result);
        }
        if self.intent.applier.is_none() {
            watch::await_successors(self.intent, self.session, self.operator)?;
        }
        Ok(result)
    }

    fn carry_out(&self) -> Result<&'static str> {
        let mut manifests = self.stored_manifests()?;
        if manifests.is_empty() {
            manifests = work::manifests(self.intent, self.session)?;
            if manifests.is_empty() && work::to_delete(self.intent, &self.api)?.is_empty() {
                return Ok("Nothing is left to replace.");
            }
            if let Some(applier) = self.intent.held() {
                hold::await_halt(self.operator.api(self.session, Vec::new())?, applier, &self.intent.name)?;
                hold::suspend_releases(&self.api, self.intent)?;
                // The applier may have written until now.
                manifests = work::manifests(self.intent, self.session)?;
            }
            self.store_manifests(&manifests)?;
            self.announce("Normal", "Replacing", &format!("The Job begins to {}.", self.intent.describe().join("; ")));
        }
        if !manifests.is_empty() {
            self.recreate(&manifests)?;
        }
        for object in work::to_delete(self.intent, &self.api)? {
            remove(&self.api, &object)?;
        }
        Ok("The objects are ready for the change.")
    }

    fn recreate(&self, manifests: &[Manifest]) -> Result<()> {
        let mut recreation = Recreation::open(self.session.fork(), self.operator, manifests, false)?;
        let result = self.replace(&mut recreation);
        for run in recreation.runs.open.iter().filter(|run| run.journal.has_ended()) {
            if let Some(home) = &run.journal.home {
                console::say(&format!("Its backup is {}, in namespace {home}.", run.name()));
            }
        }
        recreation.tell_old_volumes();
        result
    }

    fn replace(&self, recreation: &mut Recreation) -> Result<()> {
        ensure!(recreation.recover()?.is_continue(), "the interrupted run cannot be brought to a state that serves");
        let outcome = work::judge(self.intent, recreation)?;
        if let Some(why) = work::objection(&outcome) {
            recreation.tell(&outcome);
            bail!("there can be no plan, because of {why}");
        }
        let plan = recreation.draft(&outcome)?;
        console::tell(&report::plan::text(&plan, &recreation.session.style.place));
        if let Some(why) = report::plan::first_obstacle(&plan) {
            bail!("the Job {why}");
        }
        if !plan.is_empty() && recreation.carry_out(&plan, None)? == ControlFlow::Break(FAILED) {
            bail!("a replacement has failed, and was taken back");
        }
        Ok(())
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

    fn store_manifests(&self, manifests: &[Manifest]) -> Result<()> {
        let text = kustomize::stream(manifests.iter().map(|manifest| &manifest.value));
        let metadata = json!({"name": self.intent.name, "namespace": self.intent.workplace()});
        let data = json!({MANIFESTS: BASE64_STANDARD.encode(text)});
        let state = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        self.api.send("write", &write_of(&state, Verb::Apply { force: true }, state.clone())).map(drop)
    }

    /// Takes back what it has set up for its own work.
    fn clear_up(&self) -> Result<()> {
        hold::resume_releases(&self.api, self.intent)?;
        let Some(state) = self.api.read("v1", &self.state_id())? else { return Ok(()) };
        self.api.delete(&state, &exactly(&state, Propagation::Background))
    }

    fn own_job(&self) -> Result<Option<Value>> {
        self.api.read("batch/v1", &self.intent.job_id())
    }

    fn end(&self, reason: &str, message: &str) -> Result<()> {
        // The roles of a Job that an earlier release has written do not let it write its status.
        progress::report_end(self.session.required_cluster()?, &self.intent.job_id(), reason, message)
            .unwrap_or_else(|error| self.api.warn(&error));
        if self.intent.applier.is_none() {
            in_cluster::drop_far_rights(&self.api, self.intent)?;
        }
        Ok(())
    }

    /// Another try would only stop the application again. One more pod comes, to put the reason into the Job's failure.
    fn give_up(&self, why: &str) -> Result<()> {
        self.clear_up()?;
        let mut message = format!("{}.", why.trim_end_matches('.'));
        if let Some(applier) = &self.intent.applier {
            message += &format!(" {} stays held. To try again, delete the Job.", applier.id());
        }
        self.announce("Warning", GAVE_UP, &message);
        self.end(GAVE_UP, &message)?;
        let Some(job) = self.own_job()? else { return Ok(()) };
        let failed = job["status"]["failed"].as_u64().unwrap_or(0);
        let limit = if progress::why_it_gave_up(&job).is_some() { failed + 1 } else { 0 };
        self.api.patch(&job, json!({"spec": {"backoffLimit": limit}})).map(drop)
    }

    /// Says it in the log, and in an Event on the Job and on the applier.
    fn announce(&self, severity: &str, reason: &str, message: &str) {
        self.api.say(message);
        let applier = self.intent.applier.as_ref();
        let applier = applier.and_then(|applier| self.api.get(&applier.api_version, &applier.id()).ok()?.present());
        for object in self.own_job().ok().flatten().iter().chain(&applier) {
            events::record(&self.api, object, severity, reason, message);
        }
    }
}

/// Deletes a Job or a pod with all that it owns, and waits until that has gone.
pub(super) fn remove(api: &Api, object: &Value) -> Result<()> {
    let mut options = exactly(object, Propagation::Foreground);
    // Its status changes as long as it runs.
    options.preconditions.iter_mut().for_each(|preconditions| preconditions.resource_version = None);
    api.delete(object, &options)?;
    let pending = || Ok(api.reread(object)?.map(|_| "it is still there".to_owned()));
    api.wait(&format!("{} to go", ObjectId::of(object)), pending)
}
