//! Follows the pods that copy, until each has done what it can.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::progress::{CopyProgress, CopyReport};
use super::{copy, downtime, standstill};
use crate::cluster::api::Api;
use crate::model::command::ShellCommand;
use crate::model::object::{ObjectId, has_condition, is_terminating, items, text};
use crate::plan::moving::job::{CONTAINER, CopyTask, ROOT_IS_SQUASHED, WRITERS_STOPPED};
use crate::plan::moving::{ClaimMove, Standstill};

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
    /// It holds the container's last words.
    Done(String),
    /// The file server does not let root do this. It holds the error.
    Squashed(String),
}

/// What goes with a copy during which the writers are stopped.
pub(super) struct LastCopy<'a> {
    pub(super) standstill: &'a mut Standstill,
    pub(super) expected: Duration,
}

pub(super) struct Watch<'a> {
    api: &'a Api<'a>,
    last_copy: Option<LastCopy<'a>>,
    started: Instant,
    /// Whether the pods are told again that the writers have stopped.
    signals: bool,
}

/// What is known of one copy.
struct Followed {
    report: Option<CopyReport>,
    /// When it was started, or last said something new.
    heard_at: Instant,
    is_done: bool,
}

impl<'a> Watch<'a> {
    pub(super) fn new(api: &'a Api<'a>, last_copy: Option<LastCopy<'a>>) -> Self {
        Self { api, last_copy, started: api.server().now(), signals: false }
    }

    /// Gives each claim's last report.
    pub(super) fn until_done(mut self, claims: &mut [ClaimMove]) -> Result<Vec<Option<CopyReport>>> {
        let (api, started) = (self.api, self.started);
        let (mut answered_at, mut proved_at, mut signal_at) = (started, started, started);
        let follow = |claim: &ClaimMove| Followed { report: None, heard_at: started, is_done: !claim.copies() };
        let mut all = Vec::from_iter(claims.iter().map(follow));
        let mut progress = CopyProgress::new();
        loop {
            api.heed_signals()?;
            downtime::ensure_within_limit(api, "the last changes were copied")?;
            let unfinished = Vec::from_iter((0..all.len()).filter(|at| !all[*at].is_done));
            let found = unfinished.iter().map(|at| copy::pods(api, &claims[*at])).collect::<Result<Vec<_>>>();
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
            if let Some(last_copy) = &mut self.last_copy
                && now - proved_at > PROVE_EVERY
            {
                standstill::prove_until_now(api, last_copy.standstill, claims, None)?;
                proved_at = api.server().now();
            }
            self.signals = self.last_copy.is_some() && now >= signal_at;
            if self.signals {
                signal_at = now + SIGNAL_EVERY;
            }
            for (at, pods) in unfinished.into_iter().zip(found) {
                let claim = &mut claims[at];
                let looked = self.look(claim, pods.first().unwrap_or(&Value::Null), &mut all[at]);
                looked.with_context(|| format!("cannot copy {}", claim.id()))?;
            }
            if all.iter().all(|followed| followed.is_done) {
                return Ok(all.into_iter().map(|followed| followed.report).collect());
            }
            progress.show(api, &Vec::from_iter(all.iter().filter_map(|followed| followed.report.clone())));
            let is_urgent = self.last_copy.is_some() && now - started < SHORT_COPY;
            api.server().sleep(if is_urgent { LOOK_IN_DOWNTIME } else { LOOK_EVERY });
        }
    }

    fn look(&self, claim: &mut ClaimMove, pod: &Value, followed: &mut Followed) -> Result<()> {
        let api = self.api;
        let now = api.server().now();
        let state = state(pod)?;
        match &state {
            CopyState::Done(words) => {
                followed.report = CopyReport::read(words);
                followed.is_done = true;
                return Ok(());
            }
            CopyState::Squashed(error) => {
                followed.heard_at = now;
                return self.start_again_as_user(claim, error);
            }
            CopyState::Starting(why) => {
                ensure!(now - followed.heard_at < api.patience, api.gave_up("the copy to start", why));
                return Ok(());
            }
            CopyState::Copying | CopyState::Waiting => {}
        }
        // The kubelet writes the annotation to the pod's file whenever the pod changes.
        if self.signals {
            let waited = (now - self.started).as_millis().to_string();
            api.patch(pod, json!({"metadata": {"annotations": {WRITERS_STOPPED: waited}}}))?;
        }
        let line = api.server().last_log_line(&ObjectId::of(pod), CONTAINER);
        let report = line.as_deref().and_then(CopyReport::read);
        claim.begun |= report.is_some();
        if report != followed.report {
            followed.heard_at = now;
        }
        // The pod's status tells these a second or two later.
        followed.is_done = match (&self.last_copy, &report) {
            (Some(_), report) => matches!(report, Some(CopyReport::Verified { .. })),
            (None, Some(report)) => matches!(report, CopyReport::Waiting { .. }),
            (None, None) => state == CopyState::Waiting,
        };
        if let Some(LastCopy { expected, .. }) = &self.last_copy
            && !followed.is_done
        {
            let has_stalled = report.is_some() && now - followed.heard_at > expected.saturating_add(api.patience);
            ensure!(!has_stalled, api.gave_up("the last copy", "it makes no progress"));
        }
        followed.report = report;
        Ok(())
    }

    fn start_again_as_user(&self, claim: &mut ClaimMove, error: &str) -> Result<()> {
        claim.job = claim.job_as_user.take().with_context(|| {
            format!(
                "root is refused, as by a file server that squashes it ({error}); give the workload a runAsUser, so \
                 that the copy can run as that user"
            )
        })?;
        self.api.say(&format!("root is refused on the volumes of {}, so the workload's user copies", claim.id()));
        copy::start(self.api, claim, if claim.live { CopyTask::Live } else { CopyTask::Cold })
    }
}

/// It is an error if the copy has failed, or will never start.
fn state(pod: &Value) -> Result<CopyState> {
    let status = items(pod, "/status/containerStatuses").iter().find(|status| status["name"] == CONTAINER);
    let state = status.map_or(&Value::Null, |status| &status["state"]);
    let ended = &state["terminated"];
    if ended["exitCode"] == 0 {
        return Ok(CopyState::Done(text(ended, "/message").to_owned()));
    }
    if ended["exitCode"] == ROOT_IS_SQUASHED {
        return Ok(CopyState::Squashed(text(ended, "/message").lines().last().unwrap_or_default().to_owned()));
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
        assert_eq!(of(json!({"terminated": {"exitCode": 0}})), Ok(CopyState::Done(String::new())));
        assert_eq!(of(json!({"running": {}})), Ok(CopyState::Copying));
        let full =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "holdfast: copying 1 2\nno space\n"}});
        assert_eq!(of(full), Err("no space".to_owned()));
        assert_eq!(of(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})), Err("OOMKilled".to_owned()));
        assert!(of(json!({"waiting": {"reason": "ImagePullBackOff"}})).unwrap_err().contains("--copy-image"));
        assert!(matches!(of(json!({"waiting": {"reason": "ErrImagePull"}})), Ok(CopyState::Starting(_))));
    }
}
