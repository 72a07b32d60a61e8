//! Stops one replica of a StatefulSet for its move, and lets it start again.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::roll::{self, live_set};
use super::wait::NOT_CAUGHT_UP;
use super::{remove, stateful, stop, workload};
use crate::cluster::api::Api;
use crate::kinds::workload::{REVISION_LABEL, is_behind, wanted_pods};
use crate::kinds::writers::{GATE, is_gated};
use crate::kinds::{claim, stateful_set};
use crate::live::server::Reply;
use crate::model::labels::Labels;
use crate::model::object::{ObjectId, annotation, has_condition, is_terminating, items, name, set_annotation, text};
use crate::plan::handover::template_of_revision;
use crate::plan::moving::{DataMove, Replica};

/// On a held pod, with the revision of the pod that it follows. One without it has the set's own template.
const HELD_AT: &str = "holdfast/held-at-revision";

fn replica_of(data_move: &DataMove) -> Replica {
    data_move.replica().expect("only a replica's turn has this step")
}

/// Waits until every replica is ready, and the set's controller is about to replace none.
pub(super) fn await_all(api: &Api, set: &Value) -> Result<()> {
    api.wait(&format!("the replicas of {} to be ready", ObjectId::of(set)), || unsteady(api, &live_set(api, set)?))
}

/// Why the set could not spare a replica just now.
fn unsteady(api: &Api, set: &Value) -> Result<Option<String>> {
    if is_behind(set) {
        return Ok(Some(NOT_CAUGHT_UP.to_owned()));
    }
    let mut pods = stateful::pods(api, set)?;
    pods.retain(|pod| stateful_set::wants(set, pod));
    let rolls = set["spec"]["updateStrategy"]["type"] != "OnDelete";
    for pod in &pods {
        if is_terminating(pod) || !has_condition(pod, "Ready") {
            return Ok(Some(format!("{} is not", ObjectId::of(pod))));
        }
        let is_outdated = pod["metadata"]["labels"][REVISION_LABEL] != set["status"]["updateRevision"];
        if rolls && is_outdated && stateful_set::place_of(set, name(pod)) >= Some(stateful_set::partition(set)) {
            return Ok(Some(format!("{} has yet to be rolled", ObjectId::of(pod))));
        }
    }
    let mut ready = pods.len() as u64;
    if set["spec"]["minReadySeconds"].as_u64().unwrap_or(0) > 0 {
        ready = ready.min(set["status"]["availableReplicas"].as_u64().unwrap_or(0));
    }
    Ok(if ready < wanted_pods(set) { Some(format!("{ready} of {} are", wanted_pods(set))) } else { None })
}

pub(super) fn await_evictable(api: &Api, data_move: &DataMove) -> Result<()> {
    let replica = replica_of(data_move);
    let was = &data_move.roll.sets[replica.set].set;
    let waited = api.wait(&format!("{} to be able to spare {}", ObjectId::of(was), replica.pod.name), || {
        let set = live_set(api, was)?;
        if stateful_set::place_of(&set, &replica.pod.name).is_none() {
            return Ok(None);
        }
        if let Some(why) = unsteady(api, &set)? {
            return Ok(Some(format!("all replicas must be ready, and {why}")));
        }
        let Some(pod) = api.read("v1", &replica.pod)? else { return Ok(Some("it has no pod".to_owned())) };
        passing_refusal(api, &pod, api.dry_run_eviction(&pod)?)
    });
    waited.context("no replica is stopped while another is missing, unless --all-at-once stops them all")
}

/// Why an eviction was refused, if a later one may pass.
fn passing_refusal(api: &Api, pod: &Value, reply: Reply) -> Result<Option<String>> {
    match reply {
        Ok(_) => Ok(None),
        Err(status) if status.delays_eviction() => Ok(Some(api.refusal(pod, &status))),
        Err(status) => bail!("cannot evict {}: {}", ObjectId::of(pod), api.refusal(pod, &status)),
    }
}

/// Evicts the replica's pod, and waits for a successor that the gate holds.
pub(super) fn hold(api: &Api, data_move: &DataMove) -> Result<()> {
    let replica = replica_of(data_move);
    let was = &data_move.roll.sets[replica.set].set;
    let mut set = live_set(api, was)?;
    let first = api.read("v1", &replica.pod)?.unwrap_or_default();
    if stateful_set::place_of(&set, &replica.pod.name).is_some() && !is_gated(&first) {
        let id = ObjectId::of(&set);
        ensure!(roll::has_known_template(data_move, replica.set, &set), "{id} has changed since the plan");
        set = roll::set_template(api, &set, &gated_template(api, data_move, &replica, &first)?)?;
        stop::record_event(api, &set, &format!("holdfast holds {} while its data moves.", replica.pod.name));
    }
    api.wait_with_grace(&format!("{} to stop", replica.pod), std::slice::from_ref(&first), || {
        let is_wanted = stateful_set::place_of(&live_set(api, was)?, &replica.pod.name).is_some();
        let why = match api.read("v1", &replica.pod)? {
            None if !is_wanted => return Ok(None),
            None => "its controller has made no successor",
            Some(pod) if is_terminating(&pod) => "it is terminating",
            Some(pod) if is_gated(&pod) => return Ok(None),
            Some(_) if !is_gated(&set) => bail!("{} has started since the plan", replica.pod),
            Some(pod) => match passing_refusal(api, &pod, api.server().evict(&pod)?)? {
                Some(refusal) => return Ok(Some(refusal)),
                None => {
                    api.say(&format!("evicted {}", replica.pod));
                    "it is terminating"
                }
            },
        };
        Ok(Some(why.to_owned()))
    })?;
    come_to_rest(api, data_move, &replica, true).map(drop)
}

/// The template of the pod's own revision, or the new one if a rollout would give it that, with the gate.
fn gated_template(api: &Api, data_move: &DataMove, replica: &Replica, pod: &Value) -> Result<Value> {
    let was = &data_move.roll.sets[replica.set].set;
    let is_rolled = stateful_set::place_of(was, &replica.pod.name) >= Some(stateful_set::partition(was));
    let mut template = data_move.at_rest(replica.set, true)["template"].take();
    let revision = pod["metadata"]["labels"][REVISION_LABEL].as_str();
    if !(is_rolled && data_move.new_template(replica.set).is_some())
        && let Some(revision) = revision
        && let Some(own) = template_of_revision(api, was, revision)?
    {
        template = own;
        set_annotation(&mut template, HELD_AT, revision);
    }
    let mut gates = items(&template, "/spec/schedulingGates").to_vec();
    gates.push(json!({"name": GATE}));
    template["spec"]["schedulingGates"] = gates.into();
    Ok(template)
}

/// Takes the gate out of the set, and gives the held pod, if there is one. `counts_turn` is false once the replica
/// stays on its old volumes.
fn come_to_rest(api: &Api, data_move: &DataMove, replica: &Replica, counts_turn: bool) -> Result<Option<Value>> {
    let spec = data_move.at_rest(replica.set, counts_turn);
    let mut held = None;
    let set = roll::come_to_rest(api, data_move, replica.set, &spec, |set| {
        held = api.read("v1", &replica.pod)?.filter(|pod| is_gated(pod) && !is_terminating(pod));
        let Some(pod) = &held else { return Ok(()) };
        let revision = annotation(pod, HELD_AT).unwrap_or(text(set, "/status/updateRevision"));
        if pod["metadata"]["labels"][REVISION_LABEL] == revision {
            return Ok(());
        }
        workload::set_labels(api, pod, Labels::from_iter([(REVISION_LABEL.to_owned(), json!(revision))]))
    })?;
    // Another replica may have been lost while the gate was in the template. Its successor has never run.
    for stray in stateful::pods(api, &set)?.iter().filter(|pod| is_gated(pod) && ObjectId::of(pod) != replica.pod) {
        remove::delete_leftover(api, stray, is_gated)?;
    }
    roll::delete_gated_revisions(api, &set)?;
    Ok(held)
}

/// Lifts the gate, once each claim of the replica is bound to the volume that has its data.
pub(super) fn release(api: &Api, data_move: &DataMove, has_moved: bool) -> Result<()> {
    let replica = replica_of(data_move);
    if !data_move.roll.sets[replica.set].is_touched {
        return Ok(());
    }
    // Only the gate's template has the revision of a pod that was evicted just before a kill.
    let set = live_set(api, &data_move.roll.sets[replica.set].set)?;
    if is_gated(&set) && stateful_set::place_of(&set, &replica.pod.name).is_some() {
        api.poll(&format!("the successor of {}", replica.pod), || {
            let is_there = api.read("v1", &replica.pod)?.is_some_and(|pod| !is_terminating(&pod));
            Ok(if is_there { None } else { Some("there is none yet".to_owned()) })
        })?;
    }
    let Some(pod) = come_to_rest(api, data_move, &replica, has_moved)? else { return Ok(()) };
    for moving in &data_move.claims {
        let volume = name(if has_moved { moving.new.as_ref().unwrap_or(&Value::Null) } else { &moving.old });
        let has_data =
            |now: Value| claim::is_bound(&now) && !is_terminating(&now) && claim::volume_name(&now) == volume;
        ensure!(
            api.by_name(&moving.source)?.is_some_and(has_data),
            "{} stays held, since {} is not bound to volume {volume}, which has its data",
            replica.pod,
            moving.id()
        );
    }
    // It was made for the new volumes, and may have the new template.
    if !has_moved && annotation(&pod, HELD_AT).is_none() {
        return remove::delete_leftover(api, &pod, is_gated);
    }
    let gates = Vec::from_iter(items(&pod, "/spec/schedulingGates").iter().filter(|gate| gate["name"] != GATE));
    api.patch(&pod, json!({"metadata": {"annotations": {HELD_AT: null}}, "spec": {"schedulingGates": gates}}))?;
    api.say(&format!("let {} start", replica.pod));
    Ok(())
}
