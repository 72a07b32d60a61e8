//! Starts the Jobs that copy, watches them, and removes them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::Transfer;
use super::job::{self, CONTAINER, STOPPED, Task};
use super::progress::{Progress, Report};
use super::standstill::Standstill;
use crate::kinds::pod;
use crate::kinds::writers::COPY_LABEL;
use crate::live::server::Verb;
use crate::model::command::ShellCommand;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, has_condition, is_terminating, items, name, namespace, text};
use crate::recreate::api::{Api, write_of};
use crate::recreate::{interrupt, remove};

/// While the application runs, and while it is down.
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(50)];
const SIGNAL_EVERY: Duration = Duration::from_secs(2);
/// Well within the time for which the server remembers which pods were created.
const PROVE_EVERY: Duration = Duration::from_secs(20);
/// Why a container waits, where waiting will not help.
const NEVER_STARTS: [&str; 5] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"];

#[derive(Debug, PartialEq)]
enum State {
    Starting(String),
    Copying,
    /// All is copied that can be while the application runs.
    Waiting,
    Done,
}

impl Transfer {
    /// Creates the staging claim if there is none, and the Job.
    pub(super) fn start(&self, api: &Api, task: Task) -> Result<()> {
        self.stop(api)?;
        self.await_stopped(api)?;
        let staging = api.get_by_name(&self.staging)?.is_none().then(|| self.staging.clone());
        for object in staging.into_iter().chain([job::for_task(&self.job, task, self.begun)]) {
            let write = write_of(&object, Verb::Create, object.clone());
            let refused = |status| anyhow!("cannot create {}: {}", write.id, api.refusal(&object, &status));
            api.cluster().write(&write)?.map_err(refused)?;
        }
        Ok(())
    }

    pub(super) fn stop(&self, api: &Api) -> Result<()> {
        if let Some(job) = api.get_by_name(&self.job)? {
            remove::delete_leftover(api, &job, |now| now["metadata"]["labels"][COPY_LABEL] == name(&self.job))?;
        }
        self.pods(api)?.iter().try_for_each(|pod| remove::delete_leftover(api, pod, |_| true))
    }

    /// A pod holds its claims until it is gone, and the application is down meanwhile.
    pub(super) fn remove_verified_pods(&self, api: &Api) -> Result<()> {
        self.pods(api)?.iter().try_for_each(|pod| remove::delete_without_grace(api, pod))
    }

    pub(super) fn await_stopped(&self, api: &Api) -> Result<()> {
        api.wait(&format!("the copy of {} to stop", self.id()), || {
            Ok(self.pods(api)?.first().map(|pod| format!("{} is still there", ObjectId::of(pod))))
        })
    }

    fn pods(&self, api: &Api) -> Result<Vec<Value>> {
        let (home, label) = (namespace(&self.job).unwrap_or_default(), format!("{COPY_LABEL}={}", name(&self.job)));
        match api.cluster().labelled("v1", pod::KIND, home, &label)? {
            List::Known(pods) => Ok(pods.to_vec()),
            List::Unknown(why) => bail!("cannot see the pod that copies: {why}"),
        }
    }
}

/// Waits until each Job has ended, or waits for the writers. With a standstill, it tells them that those have stopped.
pub(super) fn watch(api: &Api, transfers: &[Transfer], mut standstill: Option<&mut Standstill>) -> Result<()> {
    let (stopped, mut proved) = (standstill.is_some(), Instant::now());
    let (mut open, mut progress) = (Vec::from_iter(transfers), Progress::new());
    let (started, mut answered, mut signalled) = (Instant::now(), Instant::now(), None::<Instant>);
    while !open.is_empty() {
        interrupt::check()?;
        let found = match open.iter().map(|transfer| transfer.pods(api)).collect::<Result<Vec<_>>>() {
            Ok(found) => found,
            // Hours of copying outlast a short absence of the server.
            Err(_) if answered.elapsed() < api.patience() => {
                std::thread::sleep(LOOK_EVERY[0]);
                continue;
            }
            Err(error) => return Err(error),
        };
        answered = Instant::now();
        if let Some(standstill) = &mut standstill
            && proved.elapsed() > PROVE_EVERY
        {
            standstill.extend(api, transfers)?;
            proved = Instant::now();
        }
        let signals = stopped && signalled.is_none_or(|last| last.elapsed() > SIGNAL_EVERY);
        let (mut left, mut reports) = (Vec::new(), Vec::new());
        for (transfer, pods) in open.into_iter().zip(found) {
            let pod = pods.first().unwrap_or(&Value::Null);
            match state(pod).with_context(|| format!("cannot copy {}", transfer.id()))? {
                State::Done => continue,
                State::Waiting if !stopped => continue,
                State::Starting(why) => {
                    let what = format!("the copy of {} to start", transfer.id());
                    ensure!(started.elapsed() < api.patience(), api.gave_up(&what, &why));
                }
                State::Copying | State::Waiting => {
                    // The kubelet writes the annotation to the pod's file whenever the pod changes.
                    if signals {
                        let stamp = started.elapsed().as_millis().to_string();
                        api.patch(pod, json!({"metadata": {"annotations": {STOPPED: stamp}}}))?;
                    }
                    let line = api.cluster().last_log_line(&ObjectId::of(pod), CONTAINER);
                    match line.as_deref().and_then(Report::read) {
                        // The pod's status says so a second or two later.
                        Some(Report::Verified) if stopped => continue,
                        report => reports.extend(report),
                    }
                }
            }
            left.push(transfer);
        }
        signalled = signals.then(Instant::now).or(signalled);
        progress.show(api, &reports);
        open = left;
        if !open.is_empty() {
            std::thread::sleep(LOOK_EVERY[usize::from(stopped && started.elapsed() < SIGNAL_EVERY * 5)]);
        }
    }
    Ok(())
}

/// It is an error if the copy has failed, or will never start.
fn state(pod: &Value) -> Result<State> {
    let status = items(pod, "/status/containerStatuses").iter().find(|own| own["name"] == CONTAINER);
    let state = status.map_or(&Value::Null, |own| &own["state"]);
    let (ended, waiting) = (&state["terminated"], text(state, "/waiting/reason"));
    if ended["exitCode"] == 0 {
        return Ok(State::Done);
    }
    ensure!(!is_terminating(pod), "its pod is being deleted");
    if ended.is_object() || pod["status"]["phase"] == "Failed" {
        let lines = text(ended, "/message").lines().filter(|line| !line.starts_with("holdfast: "));
        let causes = [text(pod, "/status/message"), text(ended, "/reason").trim_end_matches("Error")];
        let said = Vec::from_iter(lines.chain(causes).filter(|own| !own.is_empty()));
        bail!(
            "{}",
            if said.is_empty() { format!("its pod ended with status {}", ended["exitCode"]) } else { said.join("; ") }
        );
    }
    if NEVER_STARTS.contains(&waiting) {
        let image = text(&pod["spec"]["containers"][0], "/image");
        bail!(
            "the image {image} cannot be pulled or started ({waiting}: {}); name another with --copy-image",
            text(state, "/waiting/message")
        );
    }
    let unscheduled =
        items(pod, "/status/conditions").iter().find(|own| own["type"] == "PodScheduled" && own["status"] == "False");
    Ok(match unscheduled {
        _ if pod.is_null() => State::Starting("its Job has no pod".to_owned()),
        _ if has_condition(pod, "Ready") => State::Waiting,
        _ if state["running"].is_object() => State::Copying,
        Some(condition) => State::Starting(format!("no node can mount both volumes: {}", text(condition, "/message"))),
        None => State::Starting(format!(
            "see `kubectl describe {}`",
            ShellCommand::new(&[]).with_object(&ObjectId::of(pod))
        )),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_that_ended_well_is_done() {
        let of = |own: Value| {
            let statuses =
                json!([{"name": "proxy", "state": {"terminated": {"exitCode": 0}}}, {"name": CONTAINER, "state": own}]);
            state(&json!({"status": {"containerStatuses": statuses}})).map_err(|error| error.to_string())
        };
        assert_eq!(of(json!({"terminated": {"exitCode": 0}})), Ok(State::Done));
        assert_eq!(of(json!({"running": {}})), Ok(State::Copying));
        let full =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "holdfast: copying 1 2\nno space\n"}});
        assert_eq!(of(full), Err("no space".to_owned()));
        assert_eq!(of(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})), Err("OOMKilled".to_owned()));
        assert!(of(json!({"waiting": {"reason": "ImagePullBackOff"}})).unwrap_err().contains("--copy-image"));
        assert!(matches!(of(json!({"waiting": {"reason": "ErrImagePull"}})), Ok(State::Starting(_))));
    }
}
