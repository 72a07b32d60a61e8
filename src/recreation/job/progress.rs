//! What a Job tells in the conditions of its own status.

use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::console;
use crate::model::object::{ObjectId, items, text};

/// The condition with the progress, and then with the result. Flux's health checks show the one of this name.
const PROGRESS: &str = "Reconciling";
pub(super) const GAVE_UP: &str = "GaveUp";
const REPORT_EVERY: Duration = Duration::from_secs(2);
const REPORT_TIMEOUT: Duration = Duration::from_secs(4);

/// The last line that a step has said, until it is reported.
static UNREPORTED: Mutex<Option<String>> = Mutex::new(None);

/// Writes to the log, and keeps the last line for the Job's status.
pub(in crate::recreation) fn tell(text: &str) {
    console::tell(text);
    if let (Some(line), Ok(mut unreported)) = (text.lines().next_back(), UNREPORTED.lock()) {
        *unreported = Some(line.trim().to_owned());
    }
}

/// Keeps the Job's status up with what its steps say, for as long as the work takes.
pub(super) fn report_during<T>(cluster: &Cluster, job: &ObjectId, work: impl FnOnce() -> T) -> T {
    let cluster = cluster.fork(REPORT_TIMEOUT);
    let (is_working, has_ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while has_ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                let Some(line) = UNREPORTED.lock().ok().and_then(|mut unreported| unreported.take()) else { continue };
                set(&cluster, job, [PROGRESS, "True", "Working", &line]).unwrap_or_else(|error| log::debug!("{error}"));
            }
        });
        let result = work();
        drop(is_working);
        result
    })
}

pub(super) fn report_end(cluster: &Cluster, job: &ObjectId, reason: &str, message: &str) -> Result<()> {
    set(cluster, job, [PROGRESS, "False", reason, message])
}

/// Has the Job fail with this message, which Argo CD and Flux show. Its controller deletes the pod that is running.
pub(super) fn fail(cluster: &Cluster, job: &ObjectId, message: &str) -> Result<()> {
    set(cluster, job, ["FailureTarget", "True", GAVE_UP, message])
}

/// Why an earlier pod of this Job has given up.
pub(super) fn why_it_gave_up(job: &Value) -> Option<&str> {
    let is_it = |condition: &&Value| condition["type"] == PROGRESS && condition["reason"] == GAVE_UP;
    items(job, "/status/conditions").iter().find(is_it).map(|condition| text(condition, "/message"))
}

/// A run outside a pod may have no Job.
fn set(cluster: &Cluster, job: &ObjectId, [kind, status, reason, message]: [&str; 4]) -> Result<()> {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let condition = json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastProbeTime": now, "lastTransitionTime": now,
    });
    cluster.restart_clock();
    match cluster.patch_status("batch/v1", job, &json!({"conditions": [condition]}))? {
        Err(refusal) if refusal.code != 404 => Err(anyhow!("cannot write the status of {job}: {}", refusal.message)),
        Ok(_) | Err(_) => Ok(()),
    }
}
