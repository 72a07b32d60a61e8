//! Keeps a workload and its successor from running on one volume.
//!
//! A move starts each writer again, and an applier creates a new workload before it deletes the old one. No strategy
//! spans the two, so the old one has to be stopped for good before the move.

use anyhow::Result;
use serde_json::Value;

use super::pause;
use crate::kinds::workload::{CRON_JOB, JOB};
use crate::kinds::writers::{Writers, is_stopped};
use crate::kinds::{Family, pod, stateful_set};
use crate::model::command::ShellCommand;
use crate::model::helm::is_hook;
use crate::model::object::{ObjectId, name, namespace};
use crate::recreate::api::Api;
use crate::recreate::plan::PlanInput;

/// What stands in the way, if a writer that the manifests do not keep on the claim would run beside one that they add.
pub(super) fn obstacle(
    api: &Api,
    request: &PlanInput,
    stream: &[Value],
    target: &Value,
    writers: &Writers,
) -> Result<Option<String>> {
    let running = Vec::from_iter(writers.running().map(ObjectId::of));
    let mut users = Vec::new();
    for manifest in stream {
        if will_run_on(manifest, target) || is_new_resource_for(request, manifest, target) {
            users.push(ObjectId::of(manifest));
        }
    }
    let Some(predecessor) = writers.running().find(|writer| !users.contains(&ObjectId::of(writer))) else {
        return Ok(None);
    };
    users.extend(running_on(api, target)?.iter().map(ObjectId::of));
    let successor = users.iter().find(|user| !running.contains(user));
    Ok(successor.map(|successor| {
        let clash = format!("{} would run on the new volume beside {successor}.", ObjectId::of(predecessor));
        format!("{clash} {}", stop_first(predecessor, &api.kubectl_flags))
    }))
}

/// The workloads that have pods on a claim, or wait for one of its name.
pub(super) fn running_on(api: &Api, claim: &Value) -> Result<Vec<Value>> {
    let writers = pause::find(api, std::slice::from_ref(claim), Writers::all)?;
    Ok(writers.running().cloned().collect())
}

/// `cluster` holds the flags that point kubectl at the cluster.
pub(super) fn stop_first(workload: &Value, cluster: &str) -> String {
    if stateful_set::deletes_claims(workload) {
        return "First set its persistentVolumeClaimRetentionPolicy to Retain, and then scale it to 0.".to_owned();
    }
    let object = ShellCommand::new(&[]).with_object(&ObjectId::of(workload));
    let command = match workload["kind"] == CRON_JOB {
        true => format!("kubectl patch {object} -p '{{\"spec\":{{\"suspend\":true}}}}'"),
        false => format!("kubectl scale {object} --replicas=0"),
    };
    format!("Stop it first, and it stays stopped:  {command}{cluster}")
}

/// A Job or a hook runs beside the application by design, and succeeds nothing.
fn will_run_on(manifest: &Value, claim: &Value) -> bool {
    let mounts = pod::uses(manifest, claim)
        || (namespace(manifest) == namespace(claim) && stateful_set::has_claim(manifest, claim));
    mounts && manifest["kind"] != JOB && !is_hook(manifest) && !is_stopped(manifest)
}

/// An operator may start pods on a claim that its custom resource names.
fn is_new_resource_for(request: &PlanInput, manifest: &Value, claim: &Value) -> bool {
    Family::of(manifest) == Family::Custom
        && namespace(manifest) == namespace(claim)
        && manifest["spec"].to_string().contains(&format!("\"{}\"", name(claim)))
        && request.live.get(&ObjectId::of(manifest)).present().is_none()
}
