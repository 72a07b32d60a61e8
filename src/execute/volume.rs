//! A replaced claim's volume: retained before the claim goes, then disposed of or bound again.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::remove;
use crate::backup::Backup;
use crate::cluster::api::Api;
use crate::kinds::volume::{
    KIND as VOLUME, RECLAIM_POLICY, RETAIN, can_rebind, claim_uid, is_free_for, is_reserved_for, is_retained,
    provisioner, reclaim_policy,
};
use crate::kinds::writers::is_part_of_copy;
use crate::kinds::{claim, pod};
use crate::model::object::{ObjectId, is_terminating, listing, name, namespace, uid};
use crate::plan::volume::{kept_mark, successor};
use crate::policy::OldVolume;

/// On a claim for an instant; see [`restore_reclaim_policy`].
const FENCE: &str = "holdfast/standing";

pub(super) fn users(api: &Api, claim: &Value) -> Result<Vec<Value>> {
    let pods = api.all("v1", pod::KIND, namespace(claim))?;
    // The move itself removes the pod that has copied, right after the claim.
    Ok(claim::users(claim, &pods).into_iter().filter(|pod| !is_part_of_copy(pod)).cloned().collect())
}

pub(super) fn await_unused(api: &Api, claim: &Value) -> Result<()> {
    api.wait(&format!("{} to fall out of use", ObjectId::of(claim)), || {
        let pods = users(api, claim)?;
        Ok(if pods.is_empty() { None } else { Some(listing(&pods)) })
    })
}

/// Notes on a volume which run keeps it, so that `holdfast status` and a rollback find it without the backup.
pub(super) fn mark_kept(api: &Api, run: &Backup, volume: &Value) -> Result<()> {
    let Some(now) = api.reread(volume)? else { return Ok(()) };
    let last = run.journal.rollback.as_ref();
    match api.patch(&now, kept_mark(volume, &run.name(), last)?) {
        // Only a rollback depends on the mark.
        Err(error) if last.is_none() => api.warn(&error),
        result => drop(result?),
    }
    Ok(())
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

/// Gives a volume the reclaim policy that it was saved with, if this claim is bound to it and is there to stay.
pub(super) fn restore_reclaim_policy(api: &Api, claim: &Value, saved: &Value) -> Result<()> {
    let Some(now) = successor(api, saved)? else { return Ok(()) };
    if reclaim_policy(&now) == reclaim_policy(saved) || claim_uid(&now) != uid(claim) {
        return Ok(());
    }
    // A delete that an earlier run sent may still be on its way. It names a resourceVersion, which this outdates.
    api.patch(claim, json!({"metadata": {"annotations": {FENCE: "true"}}}))?;
    let fenced = api.patch(claim, json!({"metadata": {"annotations": {FENCE: null}}}))?;
    if is_terminating(&fenced) { Ok(()) } else { set_reclaim_policy(api, &now, reclaim_policy(saved)) }
}

/// Sets the reclaim policy of a volume, unless it has been bound or released since it was read.
pub(super) fn set_reclaim_policy(api: &Api, volume: &Value, policy: &str) -> Result<()> {
    change_spec(api, volume, json!({RECLAIM_POLICY: policy}))?;
    api.say(&format!("set {VOLUME} {} to {policy}", name(volume)));
    Ok(())
}

/// Patches a volume's spec, as long as its claim is the one that was read. Its status moves on its own, so that is
/// tried twice.
fn change_spec(api: &Api, volume: &Value, spec: Value) -> Result<()> {
    let patch = || {
        let now = api
            .reread(volume)?
            .filter(|now| now["spec"]["claimRef"] == volume["spec"]["claimRef"])
            .with_context(|| format!("{VOLUME} {} has changed hands since it was read", name(volume)))?;
        api.patch(&now, json!({"metadata": {"resourceVersion": now["metadata"]["resourceVersion"]}, "spec": spec}))
    };
    patch().or_else(|_| patch()).map(drop)
}

/// Lets the next claim of this name, and no other, bind the volume.
pub(super) fn reserve_unless_claimed(api: &Api, saved: &Value, claim: &Value) -> Result<()> {
    if api.by_name(claim)?.is_some() { Ok(()) } else { reserve(api, saved, claim, claim) }
}

/// The same, for a volume that `former` has or had. A claim of that name with another volume keeps its own.
pub(super) fn reserve(api: &Api, saved: &Value, former: &Value, claim: &Value) -> Result<()> {
    let now = successor(api, saved)?
        .filter(|now| can_rebind(now, former) || can_rebind(now, claim))
        .with_context(|| format!("{VOLUME} {} is gone, or belongs to another claim", name(saved)))?;
    if !is_reserved_for(&now, claim) || !claim_uid(&now).is_empty() {
        let reference =
            json!({"namespace": namespace(claim), "name": name(claim), "uid": null, "resourceVersion": null});
        change_spec(api, &now, json!({"claimRef": reference}))?;
        api.say(&format!("reserved {VOLUME} {} for {}", name(saved), ObjectId::of(claim)));
    }
    Ok(())
}

/// Gives a volume that is only reserved to this very claim.
pub(super) fn assign(api: &Api, volume: &Value, claim: &Value) -> Result<()> {
    change_spec(
        api,
        volume,
        json!({"claimRef": {"namespace": namespace(claim), "name": name(claim), "uid": uid(claim)}}),
    )
}

/// Does with the old claim's volume what the policy says, unless it has been bound again.
pub(super) fn dispose(api: &Api, saved: &Value, old_claim: &Value, fate: OldVolume) -> Result<()> {
    let Some(now) = api.reread(saved)?.filter(|now| is_free_for(now, old_claim)) else { return Ok(()) };
    let id = ObjectId::of(&now);
    match (fate, provisioner(&now)) {
        (OldVolume::Keep, _) => api.say(&format!("kept {id}, with the old claim's data")),
        (OldVolume::Release, _) => {
            change_spec(api, &now, json!({"claimRef": null}))?;
            api.say(&format!("released {id}, with its data, for another claim"));
        }
        // Deleting the object instead would leave the storage behind, where nobody finds it.
        (OldVolume::Delete, Some(provisioner)) if claim_uid(&now) == uid(old_claim) => {
            set_reclaim_policy(api, &now, "Delete")?;
            api.say(&format!("{provisioner} now deletes {id} and its storage"));
        }
        (OldVolume::Delete, _) => {
            remove::delete_leftover(api, &now, |again| is_free_for(again, old_claim))?;
            api.say(&format!("deleted {id}; no provisioner erases the storage behind it"));
        }
    }
    Ok(())
}
