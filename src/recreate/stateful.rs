//! A replaced StatefulSet's pods and claims, which outlive it.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::Api;
use super::remove::delete_leftover;
use super::saved::{has_own_fields, restore_managers};
use super::verify::Growth;
use crate::kinds::stateful_set::{RETENTION, adopts, deletes_claims, has_pod};
use crate::kinds::{claim, pod};
use crate::model::object::{ObjectId, listing, namespace, owner_references, uid};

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
    let in_the_way = |pod: &Value| all || !adopts(next, pod);
    let doomed: Vec<_> = pods(api, next)?.into_iter().filter(in_the_way).collect();
    for pod in doomed.iter().rev() {
        delete_leftover(api, pod, |again| again["metadata"]["ownerReferences"] == pod["metadata"]["ownerReferences"])?;
        api.say(&format!("deleted {}", ObjectId::of(pod)));
    }
    if doomed.is_empty() {
        return Ok(());
    }
    api.wait(&format!("the pods of {} to stop", ObjectId::of(next)), || {
        let left: Vec<_> = pods(api, next)?.into_iter().filter(in_the_way).collect();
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
