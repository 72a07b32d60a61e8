//! A replaced claim's volume: retained before the claim goes, then disposed of or bound again.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use super::backup::Revision;
use super::saved::is_copy_of;
use crate::kinds::volume::{
    KIND as VOLUME, RECLAIM_POLICY, RETAIN, can_rebind, claim_uid, is_free_for, is_reserved_for, is_retained,
    provisioner, reclaim_policy,
};
use crate::kinds::workload::has_ended;
use crate::kinds::{claim, pod};
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, annotation, is_terminating, listing, name, namespace, uid};
use crate::policy::OldVolume;

/// On a claim for an instant; see [`release_hold`].
const FENCE: &str = "holdfast/standing";
const KEPT: &str = "holdfast/kept-for";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    #[serde(flatten)]
    last: Revision,
    reclaim_policy: String,
}

/// The volume that a claim names, if it exists.
pub(super) fn named_by(api: &Api, claim: &Value) -> Result<Option<Value>> {
    if claim::volume_name(claim).is_empty() { Ok(None) } else { api.get("v1", &claim::volume_id(claim)) }
}

pub(super) fn users(api: &Api, claim: &Value) -> Result<Vec<Value>> {
    Ok(claim::users(claim, &api.all(pod::KIND, namespace(claim))?).into_iter().cloned().collect())
}

pub(super) fn running_users(api: &Api, claim: &Value) -> Result<Vec<Value>> {
    Ok(users(api, claim)?.into_iter().filter(|pod| !has_ended(pod)).collect())
}

pub(super) fn await_unused(api: &Api, claim: &Value) -> Result<()> {
    api.wait(&format!("{} to fall out of use", ObjectId::of(claim)), || {
        Ok(Some(users(api, claim)?).filter(|pods| !pods.is_empty()).map(|pods| listing(&pods)))
    })
}

/// Notes on a claim's volume which revision had it last, so that a rollback finds it without the backup.
pub(super) fn note_revision(api: &Api, saved: &Value, last: &Revision) -> Result<()> {
    let kept = Kept { last: last.clone(), reclaim_policy: reclaim_policy(saved).to_owned() };
    let Some(now) = api.reread(saved)? else { return Ok(()) };
    api.patch(&now, json!({"metadata": {"annotations": {KEPT: serde_json::to_string(&kept)?}}})).map(drop)
}

/// The volume that a claim had in this revision, as it was then, if it is still free for that claim.
pub(super) fn of_revision(api: &Api, claim: &Value, wanted: &Revision) -> Result<Result<Option<Value>, String>> {
    let all = match api.cluster().list("v1", VOLUME, None)? {
        List::Known(all) => all,
        List::Unknown(why) => return Ok(Err(why)),
    };
    let class = claim::storage_class(claim);
    let kept = all.iter().filter_map(|volume| {
        let kept: Kept = serde_json::from_str(annotation(volume, KEPT)?).ok()?;
        let Revision { release, namespace, revision } = &kept.last;
        let fits = (release, namespace) == (&wanted.release, &wanted.namespace)
            && *revision >= wanted.revision
            && is_reserved_for(volume, claim)
            && volume["status"]["phase"] != "Bound"
            && is_retained(volume)
            && !is_terminating(volume)
            && (class.is_empty() || class == claim::storage_class(volume));
        fits.then_some((kept, volume))
    });
    Ok(Ok(kept.min_by_key(|(kept, _)| kept.last.revision).map(|(kept, volume)| {
        let mut volume = volume.clone();
        volume["spec"][RECLAIM_POLICY] = kept.reclaim_policy.into();
        volume
    })))
}

/// Makes sure that a volume outlives its claim, and its storage the volume.
pub(super) fn retain(api: &Api, volume: &Value) -> Result<()> {
    if !is_retained(volume) {
        let stored = api.patch(volume, json!({"spec": {RECLAIM_POLICY: RETAIN}}))?;
        ensure!(is_retained(&stored), "{VOLUME} {} does not stay at Retain", name(volume));
        api.say(&format!("set {VOLUME} {} to Retain", name(volume)));
    }
    Ok(())
}

/// Gives a volume its own reclaim policy back, if this claim is bound to it and is there to stay.
pub(super) fn release_hold(api: &Api, claim: &Value, saved: &Value) -> Result<()> {
    let held = |now: &Value| reclaim_policy(now) != reclaim_policy(saved) && claim_uid(now) == uid(claim);
    let Some(now) = successor(api, saved)?.filter(held) else { return Ok(()) };
    // A delete that an earlier run sent may still be on its way. It names a resourceVersion, which this outdates.
    api.patch(claim, json!({"metadata": {"annotations": {FENCE: "true"}}}))?;
    if !is_terminating(&api.patch(claim, json!({"metadata": {"annotations": {FENCE: null}}}))?) {
        set_policy(api, &now, reclaim_policy(saved))?;
    }
    Ok(())
}

/// Sets the reclaim policy of a volume, unless it has been bound or released since it was read.
pub(super) fn set_policy(api: &Api, volume: &Value, policy: &str) -> Result<()> {
    change(api, volume, json!({RECLAIM_POLICY: policy}))?;
    api.say(&format!("set {VOLUME} {} to {policy}", name(volume)));
    Ok(())
}

/// Patches a volume's spec, as long as its claim is the one that was read. Its status moves on its own.
fn change(api: &Api, volume: &Value, spec: Value) -> Result<()> {
    let patch = || {
        let now = api
            .reread(volume)?
            .filter(|now| now["spec"]["claimRef"] == volume["spec"]["claimRef"])
            .with_context(|| format!("{VOLUME} {} has changed hands since it was read", name(volume)))?;
        api.patch(&now, json!({"metadata": {"resourceVersion": now["metadata"]["resourceVersion"]}, "spec": spec}))
    };
    patch().or_else(|_| patch()).map(drop)
}

/// The saved volume as it is now, or the copy that a restore made of it.
pub(super) fn successor(api: &Api, saved: &Value) -> Result<Option<Value>> {
    Ok(api.get_by_name(saved)?.filter(|now| uid(now) == uid(saved) || is_copy_of(now, saved)))
}

/// Whether a saved claim could have its saved volume again.
pub(super) fn can_come_back(api: &Api, saved: &Value, claim: &Value) -> Result<bool> {
    let doomed = |now: &Value| reclaim_policy(now) == "Delete" && now["status"]["phase"] != "Bound";
    Ok(successor(api, saved)?.is_some_and(|now| can_rebind(&now, claim) && !doomed(&now)))
}

/// Lets the next claim of this name, and no other, bind the volume. No claim may have the name now.
pub(super) fn reserve(api: &Api, saved: &Value, claim: &Value) -> Result<()> {
    reserve_after(api, saved, claim, claim)
}

/// The same, for a volume that `former` had.
pub(super) fn reserve_after(api: &Api, saved: &Value, former: &Value, claim: &Value) -> Result<()> {
    let now = successor(api, saved)?
        .filter(|now| can_rebind(now, former) || can_rebind(now, claim))
        .with_context(|| format!("{VOLUME} {} is gone, or belongs to another claim", name(saved)))?;
    if !is_reserved_for(&now, claim) || !claim_uid(&now).is_empty() {
        let reference =
            json!({"namespace": namespace(claim), "name": name(claim), "uid": null, "resourceVersion": null});
        change(api, &now, json!({"claimRef": reference}))?;
        api.say(&format!("reserved {VOLUME} {} for {}", name(saved), ObjectId::of(claim)));
    }
    Ok(())
}

/// Does with the old claim's volume what the policy says, unless it has been bound again.
pub(super) fn dispose(api: &Api, saved: &Value, old_claim: &Value, old_volume: OldVolume) -> Result<()> {
    let Some(now) = api.reread(saved)?.filter(|now| is_free_for(now, old_claim)) else { return Ok(()) };
    let id = ObjectId::of(&now);
    match (old_volume, provisioner(&now)) {
        (OldVolume::Keep, _) => api.say(&format!("kept {id}, with the old claim's data")),
        (OldVolume::Release, _) => {
            change(api, &now, json!({"claimRef": null}))?;
            api.say(&format!("released {id}, with its data, for another claim"));
        }
        // Deleting the object instead would leave the storage behind, where nobody finds it.
        (OldVolume::Delete, Some(provisioner)) if claim_uid(&now) == uid(old_claim) => {
            set_policy(api, &now, "Delete")?;
            api.say(&format!("{provisioner} now deletes {id} and its storage"));
        }
        (OldVolume::Delete, _) => {
            super::remove::delete_leftover(api, &now, |again| is_free_for(again, old_claim))?;
            api.say(&format!("deleted {id}; no provisioner erases the storage behind it"));
        }
    }
    Ok(())
}
