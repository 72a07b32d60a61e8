//! Keeps a workload and its successor from running on one volume.
//!
//! A move starts each writer again, and an applier creates a new workload before it deletes the old one. No strategy
//! spans the two, so the old one has to be stopped for good before the move.

use anyhow::Result;
use serde_json::Value;

use super::writers_of;
use crate::kinds::workload::{CRON_JOB, JOB};
use crate::kinds::writers::{Writers, is_stopped};
use crate::kinds::{Family, pod, stateful_set};
use crate::model::helm::is_hook;
use crate::model::object::{ObjectId, name, namespace};
use crate::plan::Facts;
use crate::plan::note::{Obstacle, ids};
use crate::plan::recreate::PlanInput;
use crate::run::Target;

/// What stands in the way, if a writer that the manifests do not keep on the claim would run beside one that they add.
pub(super) fn obstacle(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    target: &Value,
    writers: &Writers,
) -> Result<Option<Obstacle>> {
    let is_user = |manifest: &&Value| will_run_on(manifest, target) || is_new_resource_for(input, manifest, target);
    let mut users = ids(stream.iter().filter(is_user));
    let Some(predecessor) = writers.running().find(|writer| !users.contains(&ObjectId::of(writer))) else {
        return Ok(None);
    };
    users.extend(ids(&running_on(facts, target)?));
    let running = ids(writers.running());
    let successor = users.into_iter().find(|user| !running.contains(user));
    Ok(successor.map(|successor| clash(predecessor, Some(successor), &input.run.target)))
}

/// The workloads that have pods on a claim, or wait for one of its name.
pub(super) fn running_on(facts: &Facts, claim: &Value) -> Result<Vec<Value>> {
    Ok(writers_of(facts, std::slice::from_ref(claim), Writers::all)?.running().cloned().collect())
}

/// The obstacle of a workload that has to be stopped first. No command is offered that would delete its claims.
pub(super) fn clash(workload: &Value, beside: Option<ObjectId>, target: &Target) -> Obstacle {
    let id = ObjectId::of(workload);
    let stop = if stateful_set::deletes_claims(workload) {
        None
    } else if workload["kind"] == CRON_JOB {
        Some(target.kubectl(&["patch"], &id, &["-p", r#"{"spec":{"suspend":true}}"#]))
    } else {
        Some(target.kubectl(&["scale"], &id, &["--replicas=0"]))
    };
    Obstacle::SharedVolume { workload: id, beside, stop }
}

/// A Job or a hook runs beside the application by design, and succeeds nothing.
fn will_run_on(manifest: &Value, claim: &Value) -> bool {
    let mounts = pod::uses(manifest, claim)
        || (namespace(manifest) == namespace(claim) && stateful_set::has_claim(manifest, claim));
    mounts && manifest["kind"] != JOB && !is_hook(manifest) && !is_stopped(manifest)
}

/// An operator may start pods on a claim that its custom resource names.
fn is_new_resource_for(input: &PlanInput, manifest: &Value, claim: &Value) -> bool {
    Family::of(manifest) == Family::Custom
        && namespace(manifest) == namespace(claim)
        && manifest["spec"].to_string().contains(&format!("\"{}\"", name(claim)))
        && input.live.get(&ObjectId::of(manifest)).present().is_none()
}
