//! `--in-cluster`: a command has a Job carry its plan out, and follows that Job's log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

use super::changes::MarkedRun;
use super::intent::{ChangeAction, JobIntent};
use super::watch::APPLIER_FAILED;
use super::{hold, manifests, progress, rights, run};
use crate::cluster::api::{Api, exactly};
use crate::console;
use crate::kinds::deletion::Propagation;
use crate::kinds::holds_data;
use crate::live::server::Verb;
use crate::manifest::Manifest;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, has_condition, items, name, namespace, text, uid};
use crate::plan::write_of;
use crate::recreation::operator::Operator;
use crate::session::Session;

const LABEL: &str = "holdfast/in-cluster";
/// How long a Job stays that nobody has come back for.
const SECONDS_TO_LIVE: u32 = 86_400;
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The intent for what a run marks and moves.
pub(in crate::recreation) fn intent_of(marked: &MarkedRun, image: &str) -> Result<JobIntent> {
    let changes = marked.changes(&[]).map_err(|why| anyhow!("no Job can do this: {why}. Leave out --in-cluster"))?;
    let policy = marked.policy(&changes, image);
    let mut intent =
        JobIntent::new(marked.run.target.namespace.as_deref().unwrap_or_default(), None, changes, policy, image);
    intent.namespace = intent.workplace().to_owned();
    Ok(intent)
}

/// A Job in the cluster, as the command that follows it sees it.
pub(crate) struct FollowedJob<'a> {
    api: Api<'a>,
    session: &'a Session,
    intent: JobIntent,
    job: Value,
    /// How much of each pod's log has been shown.
    shown: BTreeMap<String, usize>,
}

/// Follows the Jobs that earlier commands have started for these manifests, until the objects are ready.
pub(crate) fn rejoin(session: &Session, operator: &Operator, manifests: &[Manifest]) -> Result<()> {
    let api = operator.api(session, Vec::new())?;
    let ids = manifests.iter().map(|manifest| session.live.locate(ObjectId::of(&manifest.value), &session.namespace()));
    let ids = Vec::from_iter(ids);
    for home in session.homes_of_runs(manifests) {
        let List::Known(jobs) = api.labelled("batch/v1", "Job", Some(&home), LABEL)? else { continue };
        for job in jobs.iter() {
            let stored = ObjectId::new("", "ConfigMap", Some(&home), &manifests::intent_name(name(job)));
            let stored = api.read("v1", &stored)?.unwrap_or_default();
            let Some(intent) = manifests::intent_in(&stored).and_then(|text| JobIntent::read(text).ok()) else {
                continue;
            };
            let mut objects =
                intent.changes.iter().flat_map(|own| [Some(own.object.id()), own.target_for(&own.object.id())]);
            if objects.any(|id| id.is_some_and(|id| ids.contains(&id))) {
                FollowedJob::new(session, operator, intent, job.clone())?.rejoin()?;
            }
        }
    }
    Ok(())
}

/// The roles outside the Job's namespace cannot go with it, so it deletes them itself. Each owns its binding.
pub(super) fn drop_far_rights(api: &Api, intent: &JobIntent) -> Result<()> {
    for role in manifests::of(intent, "").iter().filter(|object| is_far_role(object, intent)) {
        if api.may("delete", text(role, "/apiVersion"), &ObjectId::of(role))? {
            api.delete(role, &exactly(role, Propagation::Background))?;
        }
    }
    Ok(())
}

fn is_far_role(object: &Value, intent: &JobIntent) -> bool {
    object["rules"].is_array() && namespace(object) != Some(&intent.namespace)
}

impl<'a> FollowedJob<'a> {
    fn new(session: &'a Session, operator: &Operator, intent: JobIntent, job: Value) -> Result<Self> {
        Ok(Self { api: operator.api(session, Vec::new())?, session, intent, job, shown: BTreeMap::new() })
    }

    /// Creates the Job, which owns its intent, its account and its roles.
    pub(in crate::recreation) fn start(
        session: &'a Session,
        operator: &Operator,
        intent: JobIntent,
        image: &str,
    ) -> Result<Self> {
        let mut objects = manifests::of(&intent, image);
        let mut job = objects.pop().context("a Job is the last of its objects")?;
        job["metadata"]["labels"] = json!({LABEL: "true"});
        json_patch::merge(&mut job["spec"], &json!({"suspend": true, "ttlSecondsAfterFinished": SECONDS_TO_LIVE}));
        let mut followed = Self::new(session, operator, intent, Value::Null)?;
        followed.job = followed.create(&job)?;
        if let Err(error) = followed.give_rights(objects) {
            followed.remove()?;
            return Err(error.context("nothing was changed"));
        }
        followed.api.patch(&followed.job, json!({"spec": {"suspend": false}}))?;
        let id = followed.intent.job_id();
        console::say(&format!("Started {id}. It goes on without this command; run that again to follow it."));
        Ok(followed)
    }

    fn create(&self, object: &Value) -> Result<Value> {
        self.api.send("create", &write_of(object, Verb::Apply { force: true }, object.clone()))
    }

    /// Each role comes before its binding.
    fn give_rights(&self, objects: Vec<Value>) -> Result<()> {
        // Nobody can grant a right that they lack, and few have any for a kind that is not installed.
        let has_keda = self.api.may("patch", rights::KEDA_API, &rights::scaled_objects(self.intent.workplace()))?;
        let mut far_role = Value::Null;
        for mut object in objects {
            if let Some(Value::Array(rules)) = object.get_mut("rules") {
                rules.retain(|rule| has_keda || rule["apiGroups"][0] != rights::KEDA_GROUP);
            }
            let is_far_role = is_far_role(&object, &self.intent);
            if !is_far_role {
                let owner = if namespace(&object) == namespace(&self.job) { &self.job } else { &far_role };
                object["metadata"]["ownerReferences"] = manifests::owned_by(owner);
            }
            let created = self.create(&object)?;
            if is_far_role {
                far_role = created;
            }
        }
        Ok(())
    }

    pub(crate) fn moves_data(&self) -> bool {
        self.intent.policy["moveData"] == true
    }

    /// What holds the data once the Job is done.
    pub(crate) fn data_holders(&self) -> Vec<ObjectId> {
        let mut found = Vec::new();
        for change in &self.intent.changes {
            let id = change.object.id();
            match change.action {
                ChangeAction::Replace | ChangeAction::Unlock | ChangeAction::Expect if holds_data(&id) => {
                    found.push(id)
                }
                ChangeAction::Move if !change.fields.is_empty() => found.extend(change.target_for(&id)),
                _ => {}
            }
        }
        found
    }

    /// One that has ended, or that its command did not get to start, only has to go.
    fn rejoin(mut self) -> Result<()> {
        if self.job["spec"]["suspend"] == true || self.has_ended() {
            if let Some(why) = self.failure() {
                console::warn(&format!("{} has failed: {why}", self.intent.job_id()));
            }
            return self.remove();
        }
        console::say(&format!("{} is at work on these objects.", self.intent.job_id()));
        self.await_objects()?;
        self.leave()
    }

    /// Follows it until the objects are ready for the applier.
    pub(in crate::recreation) fn await_objects(&mut self) -> Result<()> {
        self.follow(|job| hold::is_lifted(&job.api, &job.intent))
    }

    /// For a command that runs no applier. After a rename, the Job stays to wait for the new workloads.
    pub(crate) fn leave(self) -> Result<()> {
        if !self.intent.retires_workloads() {
            return self.finish(true);
        }
        console::say(
            "The old workloads stay stopped. If their successors are not applied within --max-downtime, the Job starts them again.",
        );
        Ok(())
    }

    /// Follows it to its end, once the applier has run, and removes it.
    pub(crate) fn finish(mut self, is_applied: bool) -> Result<()> {
        if !is_applied {
            self.api.patch(&self.job, json!({"metadata": {"annotations": {APPLIER_FAILED: "true"}}}))?;
        }
        self.follow(|_| Ok(false))?;
        self.remove()
    }

    /// Shows its log until this is reached, or until it ends. A Job that has failed is removed.
    fn follow(&mut self, is_reached: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        let (id, began) = (self.intent.job_id(), Instant::now());
        loop {
            self.job = self.api.reread(&self.job)?.with_context(|| format!("{id} has been deleted"))?;
            let is_done = is_reached(self)? || self.has_ended();
            let pods = self.api.selected("v1", "Pod", Some(&self.intent.namespace), &self.job["spec"]["selector"])?;
            self.show_logs(&pods)?;
            if let Some(why) = self.failure() {
                self.remove()?;
                bail!("{id} has failed: {why}");
            }
            if is_done {
                return Ok(());
            }
            let has_started =
                self.job["status"]["failed"].is_number() || pods.iter().any(|pod| pod["status"]["phase"] != "Pending");
            if !has_started && began.elapsed() > self.api.patience {
                self.remove()?;
                bail!("the pod of {id} has not started: {}. Nothing was changed", why_pending(&pods));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn show_logs(&mut self, pods: &[Value]) -> Result<()> {
        let mut pods = Vec::from_iter(pods);
        pods.sort_by_key(|pod| text(pod, "/metadata/creationTimestamp"));
        for pod in pods {
            let cluster = self.session.required_cluster()?;
            cluster.restart_clock();
            let log = cluster.log(&ObjectId::of(pod), manifests::CONTAINER).unwrap_or_default();
            let shown = self.shown.entry(uid(pod).to_owned()).or_default();
            for line in log.split_inclusive('\n').skip(*shown).filter_map(|line| line.strip_suffix('\n')) {
                self.api.say(&format!("| {line}"));
                *shown += 1;
            }
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        has_condition(&self.job, "Complete") || has_condition(&self.job, "Failed")
    }

    fn failure(&self) -> Option<String> {
        let failed = items(&self.job, "/status/conditions").iter().find(|condition| condition["type"] == "Failed");
        progress::why_it_gave_up(&self.job).or(failed.map(|condition| text(condition, "/message"))).map(str::to_owned)
    }

    fn remove(&self) -> Result<()> {
        drop_far_rights(&self.api, &self.intent)?;
        run::remove(&self.api, &self.job)?;
        // The next Job of this name would take it for its own.
        let lifted = self.api.read("v1", &self.intent.release_id())?;
        lifted.map_or(Ok(()), |lifted| self.api.delete(&lifted, &exactly(&lifted, Propagation::Background)))
    }
}

fn why_pending(pods: &[Value]) -> String {
    let Some(pod) = pods.first() else { return "none was created; see the Job's Events".to_owned() };
    let waiting = items(pod, "/status/containerStatuses").iter().map(|container| &container["state"]["waiting"]);
    let mut messages = waiting.chain(items(pod, "/status/conditions")).map(|state| text(state, "/message"));
    messages.find(|message| !message.is_empty()).unwrap_or("it is pending").to_owned()
}
