//! A replaced StatefulSet's pods and claims, which outlive it.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::Api;
use super::remove::delete_leftover;
use super::saved::{has_own_fields, restore_managers};
use super::verify::Growth;
use crate::kinds::stateful_set::{
    KIND, RETENTION, adopts, deletes_claims, has_pod, has_same_volumes, has_volumes, wants,
};
use crate::kinds::workload::REVISION_LABEL;
use crate::kinds::{claim, pod};
use crate::model::object::{ObjectId, has_condition, listing, name, namespace, owner_references, text, uid};

/// The set's pods, and those that a set of its name has orphaned.
fn pods(api: &Api, set: &Value) -> Result<Vec<Value>> {
    Ok(api.all(pod::KIND, namespace(set))?.iter().filter(|pod| has_pod(set, pod)).cloned().collect())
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
        let behind = |now: &Value| now["status"]["observedGeneration"] != now["metadata"]["generation"];
        let owns = |claim: &Value| owner_references(claim).iter().any(|by| by["uid"] == uid(set));
        // The controller reports no progress on a set whose pods it cannot create, but then it adds no owners either.
        let busy = api.reread(set)?.is_some_and(|now| behind(&now));
        let owned = busy && api.all(claim::KIND, namespace(set))?.iter().any(owns);
        Ok(owned.then(|| "its controller has not caught up".to_owned()))
    })
}

/// Undoes [`retain_claims`] on a set that stays. A Retain that someone else has set stays too.
pub(super) fn release_hold(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    if deletes_claims(saved) && has_own_fields(now) {
        let now = if deletes_claims(now) { now.clone() } else { set_retention(api, now, &saved["spec"][RETENTION])? };
        restore_managers(api, &now, saved)?;
    }
    Ok(())
}

fn set_retention(api: &Api, set: &Value, policy: &Value) -> Result<Value> {
    api.patch(set, json!({"spec": {RETENTION: policy}}))
}

/// Removes the orphans whose names `next` needs but which it cannot adopt, or else all of them.
pub(super) fn evict(api: &Api, next: &Value, all: bool) -> Result<()> {
    stop(api, next, |pod| all || !adopts(next, pod))
}

fn stop(api: &Api, next: &Value, in_the_way: impl Fn(&Value) -> bool) -> Result<()> {
    let doomed: Vec<_> = pods(api, next)?.into_iter().filter(&in_the_way).collect();
    for pod in doomed.iter().rev() {
        delete_leftover(api, pod, |again| again["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"])?;
        api.say(&format!("deleted {}", ObjectId::of(pod)));
    }
    if doomed.is_empty() {
        return Ok(());
    }
    api.wait(&format!("the pods of {} to stop", ObjectId::of(next)), || {
        let left: Vec<_> = pods(api, next)?.into_iter().filter(&in_the_way).collect();
        Ok((!left.is_empty()).then(|| listing(&left)))
    })
}

pub(super) fn grow(api: &Api, set: &Value, Growth { claim, size }: &Growth) -> Result<()> {
    let id = ObjectId::new("", claim::KIND, namespace(set), claim);
    if let Some(claim) = api.get("v1", &id)?.filter(|claim| claim::is_smaller(claim, size)) {
        let grown = api.patch(&claim, claim::resize(size))?;
        api.say(&format!("grew {id} to {}", claim::size_text(&grown)));
    }
    Ok(())
}

/// A pod's DNS name is fixed when it is created, and a new `serviceName` starts no rollout. Without its revision, a pod
/// is restarted by the set's own strategy.
pub(super) fn restart_for_service(api: &Api, set: &Value, predecessor: &Value) -> Result<()> {
    let service = text(set, "/spec/serviceName");
    if service == text(predecessor, "/spec/serviceName") {
        return Ok(());
    }
    for pod in pods(api, set)?.iter().filter(|pod| text(pod, "/spec/subdomain") != service) {
        super::handover::set_labels(api, pod, [(REVISION_LABEL.to_owned(), Value::Null)].into_iter().collect())?;
    }
    Ok(())
}

/// Why [`restart_for_service`] would fail, and leave pods without their DNS names.
pub(super) fn obstacle_to_restart(api: &Api, set: &Value, predecessor: &Value) -> Result<Option<String>> {
    if set["kind"] != KIND || set["spec"]["serviceName"] == predecessor["spec"]["serviceName"] {
        return Ok(None);
    }
    for pod in pods(api, predecessor)? {
        let id = ObjectId::of(&pod);
        if !api.may("patch", "v1", &id)? {
            return Ok(Some(format!("This user may not patch {id}, which has to restart under the new serviceName.")));
        }
    }
    Ok(None)
}

/// Why the successor would take pods that a partition holds back to another version. A new set has only one revision.
/// `keeps_template` says that it starts with the live template, whatever its manifest has.
pub(super) fn obstacle_of_partition(set: &Value, predecessor: &Value, keeps_template: bool) -> Option<String> {
    let partition = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64().filter(|count| *count > 0)?;
    let status = &predecessor["status"];
    let is_rolling = status["currentRevision"] != status["updateRevision"];
    let [old, new] = [predecessor, set].map(|own| &own["spec"]["template"]["spec"]);
    let images = |spec| Vec::from_iter(pod::containers(spec).map(|container| &container["image"]));
    let is_held_back = is_rolling || (!keeps_template && images(old) != images(new));
    (set["kind"] == KIND && is_held_back).then(|| {
        format!(
            "Its successor would not know the revision at which partition {partition} holds pods back, and would \
             restart them in the new one. Replace it while all its pods are of one revision, with no new image."
        )
    })
}

/// A running pod cannot get a new template's volume, and its controller goes no further than the first that lacks
/// one. So they are restarted from the first up, each once the one before it serves again.
pub(super) fn restart_for_volumes(api: &Api, set: &Value) -> Result<()> {
    let mut unfit = pods(api, set)?;
    unfit.retain(|pod| !has_volumes(set, pod) && wants(set, pod));
    unfit.sort_by_key(|pod| (name(pod).len(), name(pod).to_owned()));
    for pod in &unfit {
        let id = ObjectId::of(pod);
        delete_leftover(api, pod, |again| has_pod(set, again))?;
        api.say(&format!("deleted {id}, which lacks a volume"));
        api.wait(&format!("{id} to be replaced"), || {
            let is_back = |now: Value| uid(&now) != uid(pod) && has_condition(&now, "Ready");
            Ok(match has_condition(pod, "Ready") {
                true => (!api.get_by_name(pod)?.is_some_and(is_back)).then(|| "it is not ready yet".to_owned()),
                false => api.reread(pod)?.map(|_| "it has not stopped yet".to_owned()),
            })
        })?;
    }
    Ok(())
}

/// Stops the orphans that are not ready and have a volume that `next` lacks. One that never binds would hold them up.
pub(super) fn drop_stuck(api: &Api, next: &Value, predecessor: &Value) -> Result<()> {
    let is_stuck = |pod: &Value| has_volumes(predecessor, pod) && !has_condition(pod, "Ready");
    stop(api, next, |pod| !has_same_volumes(predecessor, next) && has_volumes(next, pod) && is_stuck(pod))
}

/// Stops the orphans that `next` would scale away. It would take their claims along, under `whenScaled: Delete`.
pub(super) fn shed(api: &Api, next: &Value) -> Result<()> {
    stop(api, next, |pod| deletes_claims(next) && !wants(next, pod))
}
