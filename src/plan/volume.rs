//! What becomes of a replaced claim's volume, and how a later run finds it again.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::note::VolumeRemoval;
use super::{Facts, saved};
use crate::kinds::claim;
use crate::kinds::volume::{
    KIND, MOVED_FROM, RECLAIM_POLICY, can_rebind, is_reserved_for, is_retained, provisioner, reclaim_policy,
};
use crate::model::helm::Revision;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, annotation, is_terminating, uid};
use crate::run::Target;

/// On a kept volume, with the name of the run that kept it.
const KEPT_BY: &str = "holdfast/kept-by";
/// On a kept volume, with a [`KeptFor`]. A rollback finds the volume by it, without the backup.
const KEPT_FOR: &str = "holdfast/kept-for";

/// The last revision that had a volume. Every later release must go on reading these keys.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeptFor {
    release: String,
    namespace: String,
    revision: u32,
    reclaim_policy: String,
}

/// The volume that a claim names, if it exists.
pub(crate) fn named_by(facts: &Facts, claim: &Value) -> Result<Option<Value>> {
    if claim::volume_name(claim).is_empty() { Ok(None) } else { facts.read("v1", &claim::volume_id(claim)) }
}

/// The saved volume as it is now, or the copy that a restore made of it.
pub(crate) fn successor(facts: &Facts, volume: &Value) -> Result<Option<Value>> {
    Ok(facts.by_name(volume)?.filter(|now| uid(now) == uid(volume) || saved::is_copy_of(now, volume)))
}

/// Whether a saved claim could have its saved volume again.
pub(super) fn can_come_back(facts: &Facts, volume: &Value, claim: &Value) -> Result<bool> {
    let Some(now) = successor(facts, volume)? else { return Ok(false) };
    let is_being_erased = reclaim_policy(&now) == "Delete" && now["status"]["phase"] != "Bound";
    Ok(can_rebind(&now, claim) && !is_being_erased)
}

/// The merge patch that marks a volume as kept by a run, and for the revision that had it last.
pub(crate) fn kept_mark(volume: &Value, run: &str, last: Option<&Revision>) -> Result<Value> {
    let mut annotations = json!({KEPT_BY: run});
    if let Some(Revision { release, namespace, revision }) = last.cloned() {
        let kept = KeptFor { release, namespace, revision, reclaim_policy: reclaim_policy(volume).to_owned() };
        annotations[KEPT_FOR] = serde_json::to_string(&kept)?.into();
    }
    Ok(json!({"metadata": {"annotations": annotations}}))
}

/// Whether a run has left this volume with data that no claim has.
pub(crate) fn is_kept(volume: &Value) -> bool {
    let is_marked = [KEPT_BY, KEPT_FOR, MOVED_FROM].iter().any(|key| annotation(volume, key).is_some());
    let is_unused = volume["status"]["phase"] != "Bound" && volume["spec"]["claimRef"].is_object();
    is_unused && is_retained(volume) && (is_marked || saved::has_set(volume, RECLAIM_POLICY))
}

pub(crate) fn kept_by(volume: &Value) -> Option<&str> {
    annotation(volume, KEPT_BY)
}

pub(crate) fn removal(volume: &Value, target: &Target) -> VolumeRemoval {
    let id = ObjectId::of(volume);
    let erases_storage = provisioner(volume).is_some();
    let command = if erases_storage {
        target.kubectl(&["patch"], &id, &["-p", &json!({"spec": {RECLAIM_POLICY: "Delete"}}).to_string()])
    } else {
        target.kubectl(&["delete"], &id, &[])
    };
    VolumeRemoval { command, erases_storage }
}

/// The volume that a claim had in this revision, as it was then, if it is still free for that claim. The error is why
/// the volumes cannot be listed.
pub(super) fn of_revision(facts: &Facts, claim: &Value, wanted: &Revision) -> Result<Result<Option<Value>, String>> {
    let volumes = match facts.list("v1", KIND, None)? {
        List::Known(volumes) => volumes,
        List::Unknown(why) => return Ok(Err(why)),
    };
    let mut candidates = Vec::new();
    for volume in volumes.iter().filter(|volume| is_waiting_for(volume, claim)) {
        let Some(Ok(kept)) = annotation(volume, KEPT_FOR).map(serde_json::from_str::<KeptFor>) else { continue };
        if kept.release == wanted.release && kept.namespace == wanted.namespace && kept.revision >= wanted.revision {
            candidates.push((kept, volume));
        }
    }
    let Some((kept, volume)) = candidates.into_iter().min_by_key(|(kept, _)| kept.revision) else {
        return Ok(Ok(None));
    };
    let mut volume = volume.clone();
    volume["spec"][RECLAIM_POLICY] = kept.reclaim_policy.into();
    Ok(Ok(Some(volume)))
}

fn is_waiting_for(volume: &Value, claim: &Value) -> bool {
    let class = claim::storage_class(claim);
    is_reserved_for(volume, claim)
        && volume["status"]["phase"] != "Bound"
        && is_retained(volume)
        && !is_terminating(volume)
        && (class.is_empty() || class == claim::storage_class(volume))
}
