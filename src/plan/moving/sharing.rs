//! Keeps a workload and its successor from running on one volume.
//!
//! An applier creates a new workload before it deletes the old one, and no strategy spans the two. So a move leaves
//! the old one stopped.

use anyhow::Result;
use serde_json::Value;

use super::writers_of;
use crate::judge::reach::pairing;
use crate::kinds::workload::{CRON_JOB, JOB};
use crate::kinds::writers::{Writers, is_autoscaler, is_stopped};
use crate::kinds::{Family, pod, stateful_set};
use crate::model::helm::is_hook;
use crate::model::object::{ObjectId, name, namespace};
use crate::plan::Facts;
use crate::plan::note::{Obstacle, ids};
use crate::plan::recreate::PlanInput;
use crate::run::Target;

/// The workloads that give way to others on one claim.
#[derive(Default)]
pub(super) struct Changeover {
    pub(super) predecessors: Vec<Value>,
    pub(super) successors: Vec<ObjectId>,
}

/// Finds the writers that the manifests drop, while they add others. The error is for a writer that would run beside
/// one that they add, and that is not theirs to stop.
pub(super) fn changeover(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    (source, target): (&Value, &Value),
    writers: &Writers,
) -> Result<Result<Changeover, Obstacle>> {
    let is_user = |manifest: &&Value| will_run_on(manifest, target) || is_new_resource_for(input, manifest, target);
    let users = ids(stream.iter().filter(is_user));
    let running = ids(writers.running());
    let mut successors = users.clone();
    successors.extend(ids(&running_on(facts, target)?).into_iter().filter(|waiting| !users.contains(waiting)));
    successors.retain(|user| !running.contains(user));

    let stated = ids(stream);
    let mut going = Vec::new();
    for workload in writers.pausable.iter().filter(|writer| !is_autoscaler(writer)) {
        if !stated.contains(&ObjectId::of(workload)) {
            going.push((ObjectId::of(workload), workload.clone()));
        }
    }
    let pairs = pairing::pair(&going, &Vec::from_iter(stated.iter().zip(stream)), input.live, &input.run.policy);
    let mut predecessors = Vec::new();
    for (at, (id, workload)) in going.into_iter().enumerate() {
        let is_dropped = input.live.previous(&id).is_some() || pairs.iter().any(|pair| pair.going == at);
        // A set cannot follow its claim to a name that its template does not give.
        let loses_claim = stateful_set::has_claim(&workload, source) && !stateful_set::has_claim(&workload, target);
        if loses_claim || (is_dropped && !successors.is_empty()) {
            predecessors.push(workload);
        }
    }
    if predecessors.is_empty()
        && let Some(stranger) = writers.running().find(|writer| !users.contains(&ObjectId::of(writer)))
        && let Some(successor) = successors.first()
    {
        return Ok(Err(clash(stranger, Some(successor.clone()), &input.run.target)));
    }
    Ok(Ok(Changeover { predecessors, successors }))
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
