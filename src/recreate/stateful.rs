//! A replaced StatefulSet's pods and claims, which outlive it.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, name, namespace, uid};
use super::kinds::{CLAIM, listing};
use super::remove::delete_leftover;
use super::revive::{has_own_fields, restore_managers};
use crate::object::{ObjectId, at, items, text};
use crate::quantity::Quantity;

pub(super) const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy";
pub(super) const SIZE: &str = "/spec/resources/requests/storage";

/// A claim that is to grow with its template.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Growth {
    pub(super) claim: String,
    pub(super) size: Value,
}

/// The ordinal in a name such as `web-0`.
pub(super) fn ordinal(object: &Value, prefix: &str) -> Option<u64> {
    name(object).strip_prefix(prefix)?.strip_prefix('-')?.parse().ok()
}

pub(super) fn templates(set: &Value) -> &[Value] {
    items(set, "/spec/volumeClaimTemplates")
}

/// The claims that a template of the set has made.
pub(super) fn claims_of<'a>(set: &Value, template: &Value, claims: &'a [Value]) -> Vec<&'a Value> {
    let prefix = format!("{}-{}", name(template), name(set));
    claims.iter().filter(|claim| ordinal(claim, &prefix).is_some()).collect()
}

/// The set's pods, and those that a set of its name has orphaned.
pub(super) fn pods(api: &Api, set: &Value) -> Result<Vec<Value>> {
    let is_own = |pod: &Value| {
        let mut controllers = items(pod, "/metadata/ownerReferences").iter().filter(|by| by["controller"] == true);
        ordinal(pod, name(set)).is_some()
            && pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] == name(pod)
            && controllers.all(|controller| controller["uid"] == uid(set))
    };
    Ok(api.all("Pod", namespace(set))?.into_iter().filter(is_own).collect())
}

/// Whether the set can take a pod over. Its controller gets stuck on one that lacks a volume for some template,
/// since it tries to add the volume to the running pod.
pub(super) fn adopts(set: &Value, pod: &Value) -> bool {
    let selector: Option<Selector> = serde_json::from_value::<LabelSelector>(set["spec"]["selector"].clone())
        .ok()
        .and_then(|selector| selector.try_into().ok());
    let labels: BTreeMap<String, String> =
        serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
    let mounts = |template: &Value| {
        let claim = format!("{}-{}", name(template), name(pod));
        items(pod, "/spec/volumes").iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
    };
    selector.is_some_and(|selector| selector.matches(&labels)) && templates(set).iter().all(mounts)
}

/// Whether the set's controller makes the set or its pods the owners of its claims.
pub(super) fn deletes_claims(set: &Value) -> bool {
    !templates(set).is_empty() && ["whenDeleted", "whenScaled"].iter().any(|when| at(set, RETENTION)[when] == "Delete")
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
        let owns = |claim: &Value| items(claim, "/metadata/ownerReferences").iter().any(|by| by["uid"] == uid(set));
        // The controller reports no progress on a set whose pods it cannot create, but then it adds no owners either.
        let busy = api.reread(set)?.is_some_and(|now| behind(&now));
        let owned = busy && api.all(CLAIM, namespace(set))?.iter().any(owns);
        Ok(owned.then(|| "its controller has not caught up".to_owned()))
    })
}

/// Undoes [`retain_claims`] on a set that stays. A Retain that someone else has set stays too.
pub(super) fn release_hold(api: &Api, now: &Value, saved: &Value) -> Result<()> {
    if deletes_claims(saved) && has_own_fields(now) {
        let now = if deletes_claims(now) { now.clone() } else { set_retention(api, now, at(saved, RETENTION))? };
        restore_managers(api, &now, saved)?;
    }
    Ok(())
}

fn set_retention(api: &Api, set: &Value, policy: &Value) -> Result<Value> {
    api.patch(set, json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}))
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

pub(super) fn growth_patch(size: &Value) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

pub(super) fn is_smaller(claim: &Value, size: &Value) -> bool {
    Quantity::of(at(claim, SIZE)) < Quantity::of(size)
}

pub(super) fn grow(api: &Api, set: &Value, Growth { claim, size }: &Growth) -> Result<()> {
    let id = ObjectId::new("", CLAIM, namespace(set), claim);
    if let Some(claim) = api.get("v1", &id)?.filter(|claim| is_smaller(claim, size)) {
        let grown = api.patch(&claim, growth_patch(size))?;
        api.say(&format!("grew {id} to {}", text(&grown, SIZE)));
    }
    Ok(())
}
