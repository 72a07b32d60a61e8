//! The steps that pass one workload's pods to its successor.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::wait::NOT_CAUGHT_UP;
use super::workload::set_labels;
use super::{bridge, managers, remove, stateful};
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::workload::{self, REVISION_LABEL};
use crate::kinds::{pod, stateful_set};
use crate::live::server::{Verb, Write};
use crate::model::labels::{Labels, Selector};
use crate::model::lookup::List;
use crate::model::object::{ObjectId, controller_of, has_condition, is_terminating, name, namespace, text, uid};
use crate::plan::handover::{HandedWorkload, Handover, difference, has_same_hash, is_owned_by};
use crate::plan::journal::Journal;
use crate::plan::{MANAGER, patch_of, saved, write_of};

/// Stops the old owner's rollout. A Deployment is always paused, so that its ReplicaSets can go before it does. As
/// orphans, another Deployment with a wider selector would adopt them and scale them down.
pub(super) fn freeze(api: &Api, run: &mut OpenRun, at: usize) -> Result<()> {
    let Some(now) = old_owner(api, run, at)?.filter(|now| !is_terminating(now)) else { return Ok(()) };
    let handed = &run.journal.handover.workloads[at];
    if handed.is_deployment() && now["spec"]["paused"] != true {
        api.patch(&now, json!({"spec": {"paused": true}}))?;
    } else if !handed.is_deployment() && handed.relabels() && workload::is_replacing_pods(&now) {
        api.patch(&now, json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}))?;
    }
    Ok(())
}

/// The old owner, unless it has gone. It is an error if more than its count of replicas has changed.
fn old_owner(api: &Api, run: &mut OpenRun, at: usize) -> Result<Option<Value>> {
    let Some(now) = api.reread(&run.journal.handover.workloads[at].from)? else { return Ok(None) };
    if follow_scaling(&mut run.journal, at, &now) {
        save_news(api, run)?;
    }
    run.journal.handover.workloads[at].assessed().unchanged(api)
}

/// The way back must not need room to write.
fn save_news(api: &Api, run: &mut OpenRun) -> Result<()> {
    if run.journal.handover.goes_back {
        run.record(api);
        return Ok(());
    }
    run.save(api)
}

/// Notes which ReplicaSets of a paused Deployment have pods, and deletes the others. It would scale one of those up
/// once the others had gone.
fn settle_replica_sets(api: &Api, run: &mut OpenRun, at: usize, deployment: &Value) -> Result<()> {
    let handed = &mut run.journal.handover.workloads[at];
    api.wait(&format!("{} to pause", handed.id()), || {
        Ok(api.reread(deployment)?.filter(workload::is_behind).map(|_| NOT_CAUGHT_UP.to_owned()))
    })?;
    let sets =
        api.selected("apps/v1", workload::REPLICA_SET, namespace(deployment), &deployment["spec"]["selector"])?;
    let known = uids(&handed.replica_sets);
    let idle = handed.sort_replica_sets(&sets, &pods_by_selectors(api, handed)?);
    if known != uids(&handed.replica_sets) {
        save_news(api, run)?;
    }
    idle.iter().try_for_each(|set| remove::delete_leftover(api, set, |again| again["spec"]["replicas"] == 0))
}

fn uids(objects: &[Value]) -> Vec<String> {
    let mut uids = Vec::from_iter(objects.iter().map(|object| uid(object).to_owned()));
    uids.sort();
    uids
}

/// Takes in that the old owner was scaled since it was assessed, and tells whether it was. Its successor gets that
/// count too, unless its manifest states another.
fn follow_scaling(journal: &mut Journal, at: usize, now: &Value) -> bool {
    let handed = &mut journal.handover.workloads[at];
    let (before, count) = (handed.from["spec"]["replicas"].clone(), &now["spec"]["replicas"]);
    if *count == before {
        return false;
    }
    handed.from["spec"]["replicas"] = count.clone();
    handed.from["metadata"]["generation"] = now["metadata"]["generation"].clone();
    let next = &mut handed.next.body["spec"]["replicas"];
    let is_unstated = next.is_null();
    if is_unstated || *next == before {
        *next = count.clone();
    }
    if let Some(entry) = journal.entry_named(now)
        && (is_unstated || entry.replicas.is_some())
    {
        entry.replicas = count.as_u64();
    }
    true
}

/// The pods that the old owner's selector or the successor's picks.
fn pods_by_selectors(api: &Api, handed: &HandedWorkload) -> Result<Vec<Value>> {
    let mut pods = Vec::<Value>::new();
    for selector in handed.selectors() {
        let mut selected = api.selected("v1", pod::KIND, namespace(&handed.from), selector)?.to_vec();
        selected.retain(|pod| pods.iter().all(|known| name(known) != name(pod)));
        pods.extend(selected);
    }
    Ok(pods)
}

/// Deletes the old owner, and leaves its pods running.
pub(super) fn orphan(api: &Api, run: &mut OpenRun, at: usize) -> Result<()> {
    if let Some(now) = old_owner(api, run, at)?
        && now["kind"] == workload::DEPLOYMENT
        && !is_terminating(&now)
    {
        settle_replica_sets(api, run, at, &now)?;
    }
    let journal = &mut run.journal;
    let handed = &journal.handover.workloads[at].clone();
    for set in &handed.replica_sets {
        // A reversed hand-over can find the set that it would create.
        if api.reread(set)?.is_some_and(|now| is_owned_by(&now, &handed.from)) {
            remove::orphan_replica_set(api, set)?;
        }
    }
    for set in &handed.replica_sets {
        remove::await_name_free(api, set, false)?;
    }
    let mut history = Vec::new();
    if api.reread(&handed.from)?.is_some() {
        note_deleted(journal, handed);
        history = outdated_revisions(api, handed)?;
        remove::orphan(api, &handed.assessed())?;
    }
    remove::await_name_free(api, &handed.from, false)?;
    for revision in &history {
        if api.may("delete", "apps/v1", &ObjectId::of(revision))? {
            remove::delete_leftover(api, revision, |_| true)?;
        }
    }
    if handed.is_stateful() && saved::is_copy(&handed.next.body) && api.by_name(&handed.from)?.is_none() {
        stateful::stop_surplus_pods(api, &handed.next.body)?;
        stateful::stop_stuck_pods(api, &handed.next.body, &handed.from)?;
    }
    Ok(())
}

fn note_deleted(journal: &mut Journal, handed: &HandedWorkload) {
    if let Some(entry) = journal.entry_named(&handed.from)
        && uid(&entry.old) == uid(&handed.from)
    {
        entry.deleted = true;
    }
}

/// The history of a StatefulSet or a DaemonSet has its old labels, so no successor would ever adopt and prune it.
fn outdated_revisions(api: &Api, handed: &HandedWorkload) -> Result<Vec<Value>> {
    if !handed.relabels() || handed.is_deployment() {
        return Ok(Vec::new());
    }
    let selector = Selector::read(&handed.from["spec"]["selector"]).query();
    Ok(match api.labelled("apps/v1", workload::REVISION, namespace(&handed.from), &selector)? {
        List::Known(history) => {
            history.iter().filter(|revision| is_owned_by(revision, &handed.from)).cloned().collect()
        }
        List::Unknown(_) => Vec::new(),
    })
}

/// Gives the orphans their new labels. The old owner may have made pods until now, so they get their bridges' too.
pub(super) fn relabel(api: &Api, handover: &Handover, at: usize) -> Result<()> {
    let handed = &handover.workloads[at];
    for pod in pods_by_selectors(api, handed)?.iter().filter(|pod| handed.has_pod(pod)) {
        let mut change = handed.new_labels(pod);
        for bridge in handover.bridges.iter().filter(|bridge| bridge.workloads.contains(&at)) {
            change.extend(bridge::missing_label(bridge, pod));
        }
        set_labels(api, pod, change)?;
    }
    Ok(())
}

/// Creates the successor with its brake on, and has it take the pods.
pub(super) fn adopt(api: &Api, journal: &mut Journal, at: usize) -> Result<()> {
    let handed = &journal.handover.workloads[at].clone();
    let id = handed.id();
    let successor = match api.by_name(&handed.from)? {
        Some(now) => now,
        None => {
            let created = api.create(&Write { body: handed.first_successor(), ..handed.next.write() })?;
            api.say(&format!("created {id}, which takes its pods over"));
            created
        }
    };
    ensure!(
        workload::has_same_selector(&successor, &handed.next.body),
        "something has created {id} again, and not as the manifest has it; suspend what manages it first"
    );
    // It may be an interrupted run that deleted the one and created the other.
    note_deleted(journal, handed);
    if let Some(entry) = journal.entry_named(&successor) {
        entry.successor = Some(uid(&successor).to_owned());
    }
    for set in &handed.replica_sets {
        if api.by_name(set)?.is_none() && (handed.is_braked(&successor) || has_orphans(api, handed, set)?) {
            let mut copy = handed.copy_of(set);
            copy["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "apps/v1", "kind": workload::DEPLOYMENT, "name": id.name, "uid": uid(&successor),
                "controller": true,
            }]);
            api.create(&write_of(set, Verb::Create, copy))?;
        }
    }
    Ok(())
}

/// A successor that has rolled since may have removed the copy of a ReplicaSet, which must not come back then.
fn has_orphans(api: &Api, handed: &HandedWorkload, set: &Value) -> Result<bool> {
    Ok(pods_by_selectors(api, handed)?
        .iter()
        .any(|pod| has_same_hash(set, pod) && handed.has_pod(pod) && !is_terminating(pod)))
}

/// Has a StatefulSet's successor learn the revisions of its pods, while its brake is on.
pub(super) fn keep_revisions(api: &Api, handed: &HandedWorkload) -> Result<()> {
    let successor = live_successor(api, handed)?;
    if !handed.maps_revisions() || !handed.is_braked(&successor) {
        return Ok(());
    }
    if handed.current_template.is_some() {
        let seen = await_revisions(api, &successor)?;
        let seen = seen.with_context(|| api.gave_up(&format!("the revision of {}", handed.id()), NOT_CAUGHT_UP))?;
        update(api, handed, &seen, handed.braked_successor(), "template")?;
        rename_revision(api, handed, &successor, "/status/currentRevision")?;
    }
    if handed.relabels() && handed.keeps_template() {
        rename_revision(api, handed, &successor, "/status/updateRevision")?;
    }
    Ok(())
}

/// Gives the pods of the revision that the old owner had at this place of its status the successor's name for it.
fn rename_revision(api: &Api, handed: &HandedWorkload, successor: &Value, place: &str) -> Result<()> {
    let old = text(&handed.from, place);
    let mut pods = stateful::pods(api, successor)?;
    pods.retain(|pod| stateful_set::has_volumes(successor, pod) && pod["metadata"]["labels"][REVISION_LABEL] == old);
    if pods.is_empty() {
        return Ok(());
    }
    // If its controller does not answer, the pods are only restarted.
    let Some(seen) = await_revisions(api, successor)? else { return Ok(()) };
    let new = text(&seen, place);
    if new == old {
        return Ok(());
    }
    pods.iter().try_for_each(|pod| set_labels(api, pod, Labels::from_iter([(REVISION_LABEL.to_owned(), json!(new))])))
}

/// The set once its controller has named its revisions; None if `--wait` runs out first.
fn await_revisions(api: &Api, set: &Value) -> Result<Option<Value>> {
    let mut seen = Value::Null;
    let gave_up = api.poll(&format!("the revision of {}", ObjectId::of(set)), || {
        seen = api.reread(set)?.unwrap_or_default();
        let is_named = !workload::is_behind(&seen) && !text(&seen, "/status/updateRevision").is_empty();
        Ok(if is_named { None } else { Some(NOT_CAUGHT_UP.to_owned()) })
    })?;
    Ok(if gave_up.is_some() { None } else { Some(seen) })
}

/// Lets the successor roll, and gives its fields to their managers.
pub(super) fn release(api: &Api, handed: &HandedWorkload) -> Result<()> {
    for set in &handed.replica_sets {
        await_counted(api, handed, set)?;
    }
    if !handed.is_deployment() {
        await_adopted(api, handed)?;
    }
    let mut now = live_successor(api, handed)?;
    let wanted = &handed.next.body;
    if let Some((key, _)) = handed.brake()
        && handed.is_braked(&now)
        && now["spec"][key] != wanted["spec"][key]
    {
        now = update(api, handed, &now, wanted.clone(), key)?;
    }
    // A reversed hand-over can find the old owner still there, with the precautions on it.
    let retention = &wanted["spec"][stateful_set::RETENTION];
    if handed.next.manager == MANAGER && !retention.is_null() && now["spec"][stateful_set::RETENTION] != *retention {
        now = update(api, handed, &now, wanted.clone(), stateful_set::RETENTION)?;
    }
    managers::set(api, &now, &handed.managers)
}

/// Until a ReplicaSet has counted its pods as ready, its Deployment would stop them first.
fn await_counted(api: &Api, handed: &HandedWorkload, set: &Value) -> Result<()> {
    api.wait(&format!("{} to count its pods", ObjectId::of(set)), || {
        let Some(now) = api.by_name(set)? else { return Ok(None) };
        let pods = api.selected("v1", pod::KIND, namespace(set), &now["spec"]["selector"])?;
        let serving = pods.iter().filter(|pod| has_condition(pod, "Ready") && !is_terminating(pod));
        let ready = serving.filter(|pod| is_owned_by(pod, &now) || handed.has_pod(pod)).count() as u64;
        let counted = workload::ready_pods(&now);
        Ok(if counted < ready { Some(format!("it has {counted} of {ready}")) } else { None })
    })
}

/// A hand-over has not ended while a pod has no owner.
fn await_adopted(api: &Api, handed: &HandedWorkload) -> Result<()> {
    api.wait(&format!("{} to adopt its pods", handed.id()), || {
        let pods = api.selected("v1", pod::KIND, namespace(&handed.from), &handed.next.body["spec"]["selector"])?;
        let is_orphan = |pod: &&Value| controller_of(pod).is_none() && handed.has_pod(pod) && !is_terminating(pod);
        Ok(pods.iter().find(is_orphan).map(|pod| format!("{} has no owner", ObjectId::of(pod))))
    })
}

fn live_successor(api: &Api, handed: &HandedWorkload) -> Result<Value> {
    api.by_name(&handed.from)?.with_context(|| format!("{} has gone again", handed.id()))
}

/// Gives the successor one field of `wanted`'s spec, under the manager that has created it.
fn update(api: &Api, handed: &HandedWorkload, now: &Value, mut wanted: Value, key: &str) -> Result<Value> {
    if !handed.next.server_side {
        let change = Map::from_iter([(key.to_owned(), difference(&now["spec"][key], &wanted["spec"][key]))]);
        return api
            .send("patch", &Write { manager: handed.next.manager.clone(), ..patch_of(now, json!({"spec": change})) });
    }
    // An apply sends every field, and something may have scaled it meanwhile.
    if !wanted["spec"]["replicas"].is_null() {
        wanted["spec"]["replicas"] = now["spec"]["replicas"].clone();
    }
    api.send("patch", &Write { verb: Verb::Apply { force: true }, body: wanted, ..handed.next.write() })
}
