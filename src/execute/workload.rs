//! A workload's count of replicas, the readiness of its pods, and their labels.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::wait::NOT_CAUGHT_UP;
use super::{managers, stop};
use crate::cluster::api::Api;
use crate::kinds::workload::{is_behind, ready_pods, wanted_pods};
use crate::model::labels::Labels;
use crate::model::object::ObjectId;
use crate::plan::journal::{Current, JournalEntry, Readiness};
use crate::plan::saved;

/// Gives a successor the count that its predecessor had, as a field that the next apply leaves alone.
pub(super) fn carry_replicas(api: &Api, entry: &JournalEntry) -> Result<()> {
    let (Current::Other(mut successor), Some(replicas)) = (entry.current(api)?, entry.replicas) else { return Ok(()) };
    if successor["spec"]["replicas"] == 1 {
        successor = scale(api, &successor, replicas, json!({}))?;
    }
    let mut wanted = saved::managers(&successor).to_vec();
    saved::disown_replicas(&mut wanted);
    managers::set(api, &successor, &wanted)
}

/// Sets the count along with another change, and leaves the field with its manager, which would otherwise conflict.
fn scale(api: &Api, workload: &Value, replicas: u64, mut change: Value) -> Result<Value> {
    change["spec"]["replicas"] = replicas.into();
    let scaled = api.patch(workload, change)?;
    managers::set(api, &scaled, saved::managers(workload))?;
    api.say(&format!("scaled {} to {replicas}", ObjectId::of(workload)));
    Ok(api.reread(workload)?.unwrap_or(scaled))
}

pub(super) fn stop_user(api: &Api, workload: &Value, run: &str) -> Result<()> {
    let Some(now) = api.reread(workload)? else { return Ok(()) };
    let reason = format!("holdfast has stopped it while run {run} puts back a claim that it uses.");
    scale(api, &now, 0, stop::mark(&reason))?;
    stop::record_event(api, &now, &reason);
    Ok(())
}

/// Undoes [`stop_user`]. With `scales`, it gets its count back too, unless something else has scaled it up.
pub(super) fn start_user(api: &Api, workload: &Value, scales: bool) -> Result<()> {
    let Some(now) = api.reread(workload)? else { return Ok(()) };
    if scales && now["spec"]["replicas"] == 0 {
        let started = scale(api, &now, wanted_pods(workload), stop::unmark());
        started.with_context(|| format!("{} is scaled to 0", ObjectId::of(workload)))?;
    } else if stop::is_marked(&now) {
        api.patch(&now, stop::unmark())?;
    }
    stop::unmark_replica_sets(api, &now);
    Ok(())
}

/// Waits until the workload has as many ready pods as it had, or as it now wants.
pub(super) fn await_ready(api: &Api, Readiness { api_version, id, pods }: &Readiness) -> Result<()> {
    if *pods == 0 {
        return Ok(());
    }
    api.wait(&format!("the pods of {id} to be ready"), || {
        let Some(now) = api.read(api_version, id)? else { return Ok(None) };
        if is_behind(&now) {
            return Ok(Some(NOT_CAUGHT_UP.to_owned()));
        }
        let (ready, wanted) = (ready_pods(&now), wanted_pods(&now).min(*pods));
        Ok(if ready < wanted { Some(format!("{ready} of {wanted} are")) } else { None })
    })
}

/// A pod that has gone meanwhile is no failure.
pub(super) fn set_labels(api: &Api, pod: &Value, change: Labels) -> Result<()> {
    if change.is_empty() {
        return Ok(());
    }
    match api.patch(pod, json!({"metadata": {"labels": change}})) {
        Err(error) if api.reread(pod)?.is_some() => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}
