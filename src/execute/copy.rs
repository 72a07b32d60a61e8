//! Starts the Jobs that copy, watches them, and removes them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::progress::{CopyProgress, CopyReport};
use super::{remove, standstill, volume};
use crate::cluster::api::Api;
use crate::kinds::pod;
use crate::kinds::volume::is_retained;
use crate::kinds::writers::COPY_LABEL;
use crate::live::server::Verb;
use crate::model::command::ShellCommand;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, has_condition, held_by, is_terminating, items, name, namespace, text};
use crate::plan::moving::job::{self, CONTAINER, CopyTask, WRITERS_STOPPED};
use crate::plan::moving::{ClaimMove, DataMove, Standstill};
use crate::plan::volume::named_by;
use crate::plan::write_of;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// While the application is down, for as long as a short last copy takes.
const LOOK_IN_DOWNTIME: Duration = Duration::from_millis(50);
const SHORT_COPY: Duration = Duration::from_secs(10);
const SIGNAL_EVERY: Duration = Duration::from_secs(2);
/// Well within the time for which the server remembers which pods were created.
const PROVE_EVERY: Duration = Duration::from_secs(20);
/// Why a container waits, where waiting will not help.
const NEVER_STARTS: [&str; 5] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"];

#[derive(Debug, PartialEq)]
enum CopyState {
    Starting(String),
    Copying,
    /// All is copied that can be while the application runs.
    Waiting,
    Done,
}

/// Creates the staging claim if there is none, and the Job.
pub(super) fn start(api: &Api, claim: &ClaimMove, task: CopyTask) -> Result<()> {
    stop(api, claim)?;
    await_stopped(api, claim)?;
    let create = |object: Value| api.send("create", &write_of(&object, Verb::Create, object.clone()));
    if api.by_name(&claim.staging)?.is_none() {
        create(claim.staging.clone())?;
    }
    create(job::for_task(&claim.job, task, claim.begun))?;
    if task != CopyTask::Cold {
        api.say(&format!("copying {} with Job {}", claim.id(), name(&claim.job)));
    }
    Ok(())
}

pub(super) fn stop(api: &Api, claim: &ClaimMove) -> Result<()> {
    if let Some(job) = api.by_name(&claim.job)? {
        remove::delete_leftover(api, &job, |now| now["metadata"]["labels"][COPY_LABEL] == name(&claim.job))?;
    }
    pods(api, claim)?.iter().try_for_each(|pod| remove::delete_leftover(api, pod, |_| true))
}

pub(super) fn await_stopped(api: &Api, claim: &ClaimMove) -> Result<()> {
    api.wait(&format!("the copy of {} to stop", claim.id()), || {
        Ok(pods(api, claim)?.first().map(|pod| format!("{} is still there", ObjectId::of(pod))))
    })
}

pub(super) fn pods(api: &Api, claim: &ClaimMove) -> Result<Vec<Value>> {
    match api.labelled("v1", pod::KIND, namespace(&claim.job), &format!("{COPY_LABEL}={}", name(&claim.job)))? {
        List::Known(pods) => Ok(pods.to_vec()),
        List::Unknown(why) => bail!("cannot see the pod that copies: {why}"),
    }
}

/// Removes a staging claim whose Job has been stopped.
pub(super) fn discard(api: &Api, claim: &ClaimMove) -> Result<()> {
    await_stopped(api, claim)?;
    if let Some(source) = api.reread(&claim.source)? {
        volume::restore_reclaim_policy(api, &source, &claim.old)?;
    }
    let Some(staging) = api.by_name(&claim.staging)? else { return Ok(()) };
    if let Some(new) = &claim.new {
        volume::restore_reclaim_policy(api, &staging, new)?;
    }
    let id = ObjectId::of(&staging);
    let kept = named_by(api, &staging)?.filter(is_retained);
    remove::delete_leftover(api, &staging, |now| now["metadata"]["labels"][COPY_LABEL] == name(&claim.staging))?;
    api.wait(&format!("{id} to go"), || Ok(api.reread(&staging)?.map(|now| held_by(&now))))?;
    api.say(&format!("deleted {id}"));
    if let Some(kept) = kept {
        api.say(&format!("{} stays with a part of the copy, as its reclaim policy is Retain", ObjectId::of(&kept)));
    }
    Ok(())
}

/// Waits until all is copied that can be while the application runs.
pub(super) fn await_first(api: &Api, data_move: &mut DataMove) -> Result<()> {
    watch(api, &data_move.claims, None)?;
    for claim in &mut data_move.claims {
        claim.begun = true;
        claim.reread_safeguards(api)?;
    }
    Ok(())
}

/// Tells the Jobs that the writers have stopped, and waits until every copy is verified.
pub(super) fn await_last(api: &Api, data_move: &mut DataMove) -> Result<()> {
    let standstill = data_move.standstill.as_mut().expect("the last copies follow the start of the standstill");
    watch(api, &data_move.claims, Some(standstill))?;
    data_move.ensure_known(api, &data_move.paused)?;
    for claim in &mut data_move.claims {
        let staging = api.by_name(&claim.staging)?.context("the staging claim has gone")?;
        let new = named_by(api, &staging)?.context("the staging claim has no volume")?;
        // An earlier run may have set it to Retain, so what that run saved of it stays.
        if claim.new.as_ref().is_none_or(|known| name(known) != name(&new)) {
            claim.new = Some(new);
        }
        api.say(&format!("verified the copy of {}", claim.id()));
    }
    Ok(())
}

/// With a standstill, these are the last copies.
fn watch(api: &Api, claims: &[ClaimMove], mut standstill: Option<&mut Standstill>) -> Result<()> {
    let is_last = standstill.is_some();
    let started = api.server().now();
    let (mut answered_at, mut proved_at, mut signal_at) = (started, started, started);
    let mut unfinished = Vec::from_iter(claims);
    let mut progress = CopyProgress::new();
    loop {
        api.heed_signals()?;
        let found = unfinished.iter().map(|claim| pods(api, claim)).collect::<Result<Vec<_>>>();
        let now = api.server().now();
        let found = match found {
            Ok(found) => found,
            // Hours of copying outlast a short absence of the server.
            Err(_) if now - answered_at < api.patience => {
                api.server().sleep(LOOK_EVERY);
                continue;
            }
            Err(error) => return Err(error),
        };
        answered_at = now;
        if let Some(standstill) = &mut standstill
            && now - proved_at > PROVE_EVERY
        {
            standstill::prove_until_now(api, standstill, claims)?;
            proved_at = api.server().now();
        }
        let mut round =
            Round { api, is_last, waited: now - started, signals: is_last && now >= signal_at, reports: Vec::new() };
        let mut left = Vec::new();
        for (claim, pods) in unfinished.into_iter().zip(found) {
            if !round.is_done(claim, pods.first().unwrap_or(&Value::Null))? {
                left.push(claim);
            }
        }
        if round.signals {
            signal_at = now + SIGNAL_EVERY;
        }
        progress.show(api, &round.reports);
        if left.is_empty() {
            return Ok(());
        }
        unfinished = left;
        api.server().sleep(if is_last && round.waited < SHORT_COPY { LOOK_IN_DOWNTIME } else { LOOK_EVERY });
    }
}

/// One look at the copies' pods.
struct Round<'a> {
    api: &'a Api<'a>,
    is_last: bool,
    waited: Duration,
    /// Whether the pods are told again that the writers have stopped.
    signals: bool,
    reports: Vec<CopyReport>,
}

impl Round<'_> {
    fn is_done(&mut self, claim: &ClaimMove, pod: &Value) -> Result<bool> {
        let api = self.api;
        match state(pod).with_context(|| format!("cannot copy {}", claim.id()))? {
            CopyState::Done => return Ok(true),
            CopyState::Waiting if !self.is_last => return Ok(true),
            CopyState::Starting(why) => {
                ensure!(self.waited < api.patience, api.gave_up(&format!("the copy of {} to start", claim.id()), &why));
                return Ok(false);
            }
            CopyState::Copying | CopyState::Waiting => {}
        }
        // The kubelet writes the annotation to the pod's file whenever the pod changes.
        if self.signals {
            api.patch(
                pod,
                json!({"metadata": {"annotations": {WRITERS_STOPPED: self.waited.as_millis().to_string()}}}),
            )?;
        }
        let line = api.server().last_log_line(&ObjectId::of(pod), CONTAINER);
        let report = line.as_deref().and_then(CopyReport::read);
        // The pod's status says so a second or two later.
        if self.is_last && report == Some(CopyReport::Verified) {
            return Ok(true);
        }
        self.reports.extend(report);
        Ok(false)
    }
}

/// It is an error if the copy has failed, or will never start.
fn state(pod: &Value) -> Result<CopyState> {
    let status = items(pod, "/status/containerStatuses").iter().find(|status| status["name"] == CONTAINER);
    let state = status.map_or(&Value::Null, |status| &status["state"]);
    let ended = &state["terminated"];
    if ended["exitCode"] == 0 {
        return Ok(CopyState::Done);
    }
    ensure!(!is_terminating(pod), "its pod is being deleted");
    if ended.is_object() || pod["status"]["phase"] == "Failed" {
        let lines = text(ended, "/message").lines().filter(|line| !line.starts_with("holdfast: "));
        let causes = [text(pod, "/status/message"), text(ended, "/reason").trim_end_matches("Error")];
        let said = Vec::from_iter(lines.chain(causes).filter(|part| !part.is_empty()));
        ensure!(!said.is_empty(), "its pod ended with status {}", ended["exitCode"]);
        bail!("{}", said.join("; "));
    }
    let waiting = text(state, "/waiting/reason");
    if NEVER_STARTS.contains(&waiting) {
        let image = text(&pod["spec"]["containers"][0], "/image");
        let message = text(state, "/waiting/message");
        bail!("the image {image} cannot be pulled or started ({waiting}: {message}); name another with --copy-image");
    }
    let is_unscheduled = |condition: &&Value| condition["type"] == "PodScheduled" && condition["status"] == "False";
    Ok(match items(pod, "/status/conditions").iter().find(is_unscheduled) {
        _ if pod.is_null() => CopyState::Starting("its Job has no pod".to_owned()),
        _ if has_condition(pod, "Ready") => CopyState::Waiting,
        _ if state["running"].is_object() => CopyState::Copying,
        Some(condition) => {
            CopyState::Starting(format!("no node can mount both volumes: {}", text(condition, "/message")))
        }
        None => {
            let describe = ShellCommand::new(&["kubectl", "describe"]).with_object(&ObjectId::of(pod));
            CopyState::Starting(format!("see `{describe}`"))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_that_ended_well_is_done() {
        let of = |copy: Value| {
            let statuses = json!([{"name": "proxy", "state": {"terminated": {"exitCode": 0}}}, {"name": CONTAINER, "state": copy}]);
            state(&json!({"status": {"containerStatuses": statuses}})).map_err(|error| error.to_string())
        };
        assert_eq!(of(json!({"terminated": {"exitCode": 0}})), Ok(CopyState::Done));
        assert_eq!(of(json!({"running": {}})), Ok(CopyState::Copying));
        let full =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "holdfast: copying 1 2\nno space\n"}});
        assert_eq!(of(full), Err("no space".to_owned()));
        assert_eq!(of(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})), Err("OOMKilled".to_owned()));
        assert!(of(json!({"waiting": {"reason": "ImagePullBackOff"}})).unwrap_err().contains("--copy-image"));
        assert!(matches!(of(json!({"waiting": {"reason": "ErrImagePull"}})), Ok(CopyState::Starting(_))));
    }
}
