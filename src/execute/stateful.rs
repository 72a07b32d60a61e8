//! A replaced StatefulSet's pods and claims, which outlive it.

use anyhow::Result;
use serde_json::{Value, json};

use super::remove::delete_leftover;
use super::wait::NOT_CAUGHT_UP;
use super::{managers, workload};
use crate::cluster::api::Api;
use crate::kinds::stateful_set::{RETENTION, adopts, deletes_claims, has_pod, has_same_volumes, has_volumes, wants};
use crate::kinds::workload::{REVISION_LABEL, is_behind};
use crate::kinds::{claim, pod};
use crate::model::labels::Labels;
use crate::model::object::{ObjectId, has_condition, listing, name, namespace, text, uid};
use crate::plan::handover::is_owned_by;
use crate::plan::journal::{Current, JournalEntry};
use crate::plan::saved::fields_of_holdfast;

/// The set's pods, and those that a set of its name has orphaned, whatever their labels are.
fn pods_by_name(api: &Api, set: &Value) -> Result<Vec<Value>> {
    Ok(api.all("v1", pod::KIND, namespace(set))?.iter().filter(|pod| has_pod(set, pod)).cloned().collect())
}

/// The pods that a live set has, or is about to adopt.
pub(super) fn pods(api: &Api, set: &Value) -> Result<Vec<Value>> {
    let selected = api.selected("v1", pod::KIND, namespace(set), &set["spec"]["selector"])?;
    Ok(selected.iter().filter(|pod| has_pod(set, pod)).cloned().collect())
}

/// Has the controller let go of the claims. Orphaning alone is not enough: a sync that is under way can make the
/// set their owner again, and they are then collected.
pub(super) fn retain_claims(api: &Api, set: &Value) -> Result<()> {
    if deletes_claims(set) {
        set_retention(api, set, &json!({"whenDeleted": "Retain", "whenScaled": "Retain"}))?;
        api.say(&format!("set {} to retain its claims", ObjectId::of(set)));
    }
    Ok(())
}

pub(super) fn await_retention(api: &Api, set: &Value) -> Result<()> {
    api.wait(&format!("{} to let go of its claims", ObjectId::of(set)), || {
        if !api.reread(set)?.is_some_and(|now| is_behind(&now)) {
            return Ok(None);
        }
        // The controller reports no progress on a set whose pods it cannot create, but then it adds no owners either.
        let owns_any = api.all("v1", claim::KIND, namespace(set))?.iter().any(|claim| is_owned_by(claim, set));
        Ok(if owns_any { Some(NOT_CAUGHT_UP.to_owned()) } else { None })
    })
}

/// Undoes [`retain_claims`] on a set that stays. A Retain that someone else has set stays too.
pub(super) fn restore_retention(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    if deletes_claims(saved) && fields_of_holdfast(now).is_some() {
        let now = if deletes_claims(now) { now.clone() } else { set_retention(api, now, &saved["spec"][RETENTION])? };
        managers::restore(api, &now, saved)?;
    }
    Ok(())
}

fn set_retention(api: &Api, set: &Value, policy: &Value) -> Result<Value> {
    api.patch(set, json!({"spec": {RETENTION: policy}}))
}

/// Stops the orphans whose names `next` needs but which it cannot adopt, or else all of them.
pub(super) fn stop_orphans(api: &Api, next: &Value, all: bool) -> Result<()> {
    if api.by_name(next)?.is_some() {
        return Ok(());
    }
    stop_pods(api, next, |pod| all || !adopts(next, pod))
}

/// Stops the orphans that `next` would scale away. It would take their claims along, under `whenScaled: Delete`.
pub(super) fn stop_surplus_pods(api: &Api, next: &Value) -> Result<()> {
    if deletes_claims(next) { stop_pods(api, next, |pod| !wants(next, pod)) } else { Ok(()) }
}

/// Stops the orphans that are not ready and have a volume that `next` lacks. One that never binds would hold them up.
pub(super) fn stop_stuck_pods(api: &Api, next: &Value, predecessor: &Value) -> Result<()> {
    if has_same_volumes(predecessor, next) {
        return Ok(());
    }
    stop_pods(api, next, |pod| has_volumes(next, pod) && has_volumes(predecessor, pod) && !has_condition(pod, "Ready"))
}

fn stop_pods(api: &Api, next: &Value, is_in_the_way: impl Fn(&Value) -> bool) -> Result<()> {
    let in_the_way =
        || Ok::<_, anyhow::Error>(Vec::from_iter(pods_by_name(api, next)?.into_iter().filter(&is_in_the_way)));
    let pods = in_the_way()?;
    if pods.is_empty() {
        return Ok(());
    }
    for pod in pods.iter().rev() {
        delete_leftover(api, pod, |again| again["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"])?;
        api.say(&format!("deleted {}", ObjectId::of(pod)));
    }
    api.wait(&format!("the pods of {} to stop", ObjectId::of(next)), || {
        let left = in_the_way()?;
        Ok(if left.is_empty() { None } else { Some(listing(&left)) })
    })
}

pub(super) fn grow(api: &Api, id: &ObjectId, size: &Value) -> Result<()> {
    if let Some(claim) = api.read("v1", id)?.filter(|claim| claim::is_smaller(claim, size)) {
        let grown = api.patch(&claim, claim::resize(size))?;
        api.say(&format!("grew {id} to {}", claim::size_text(&grown)));
    }
    Ok(())
}

/// The set that this run has put in the old one's place: its successor, or on the way back its copy.
fn new_set(api: &Api, entry: &JournalEntry) -> Result<Option<Value>> {
    Ok(match entry.current(api)? {
        Current::Other(set) | Current::Copy(set) => Some(set),
        Current::Old(_) | Current::Terminating | Current::Nothing => None,
    })
}

/// A pod's DNS name is fixed when it is created, and a new `serviceName` starts no rollout. Without its revision, a pod
/// is restarted by the set's own strategy.
pub(super) fn restart_for_service(api: &Api, entry: &JournalEntry, earlier_service: &str) -> Result<()> {
    let Some(set) = new_set(api, entry)? else { return Ok(()) };
    let service = text(&set, "/spec/serviceName");
    if service == earlier_service {
        return Ok(());
    }
    for pod in pods(api, &set)?.iter().filter(|pod| text(pod, "/spec/subdomain") != service) {
        workload::set_labels(api, pod, Labels::from_iter([(REVISION_LABEL.to_owned(), Value::Null)]))?;
    }
    Ok(())
}

/// A running pod cannot get a new template's volume, and its controller goes no further than the first that lacks
/// one. So they are restarted from the first up, each once the one before it serves again.
pub(super) fn restart_for_volumes(api: &Api, entry: &JournalEntry) -> Result<()> {
    let Some(set) = &new_set(api, entry)? else { return Ok(()) };
    let mut lacking = pods(api, set)?;
    lacking.retain(|pod| !has_volumes(set, pod) && wants(set, pod));
    lacking.sort_by_key(|pod| (name(pod).len(), name(pod).to_owned()));
    for pod in &lacking {
        let id = ObjectId::of(pod);
        delete_leftover(api, pod, |again| has_pod(set, again))?;
        api.say(&format!("deleted {id}, which lacks a volume"));
        api.wait(&format!("{id} to be replaced"), || {
            if !has_condition(pod, "Ready") {
                return Ok(api.reread(pod)?.map(|_| "it has not stopped yet".to_owned()));
            }
            let is_back = api.by_name(pod)?.is_some_and(|now| uid(&now) != uid(pod) && has_condition(&now, "Ready"));
            Ok(if is_back { None } else { Some("it is not ready yet".to_owned()) })
        })?;
    }
    Ok(())
}
