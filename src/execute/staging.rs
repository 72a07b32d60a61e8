//! What becomes of a staging claim when a move ends before its switch.

use anyhow::Result;
use serde_json::{Value, json};

use super::{copy, remove, volume};
use crate::cluster::api::Api;
use crate::kinds::volume::{claim_uid, is_retained};
use crate::kinds::writers::COPY_LABEL;
use crate::model::command::ShellCommand;
use crate::model::object::{ObjectId, held_by, name};
use crate::plan::moving::{BEGUN, ClaimMove, job};
use crate::plan::volume::named_by;

/// Takes the new volume's reservation back, since its copy is out of date.
pub(super) fn give_volume_back(api: &Api, claim: &ClaimMove) -> Result<()> {
    let Some(saved) = &claim.new else { return Ok(()) };
    let Some(new) = api.reread(saved)?.filter(|new| claim_uid(new).is_empty()) else { return Ok(()) };
    // With the uid of no claim, it is Released, and nothing binds it.
    let mut gone = claim.staging.clone();
    gone["metadata"]["uid"] = "deleted".into();
    volume::assign(api, &new, &claim.live_staging(api)?.unwrap_or(gone))
}

/// Gives both volumes their reclaim policies back, and gives the staging claim if there is one.
fn undo_precautions(api: &Api, claim: &ClaimMove) -> Result<Option<Value>> {
    copy::await_stopped(api, claim)?;
    if let Some(source) = api.reread(&claim.source)? {
        volume::restore_reclaim_policy(api, &source, &claim.old)?;
    }
    let staging = claim.live_staging(api)?;
    if let (Some(staging), Some(new)) = (&staging, &claim.new) {
        volume::restore_reclaim_policy(api, staging, new)?;
    }
    Ok(staging)
}

pub(super) fn keep(api: &Api, claim: &ClaimMove) -> Result<()> {
    let Some(staging) = undo_precautions(api, claim)? else { return Ok(()) };
    if claim.begun {
        let user = job::user_of(&claim.job).unwrap_or(0).to_string();
        api.patch(&staging, json!({"metadata": {"annotations": {BEGUN: user}}}))?;
    }
    let id = ObjectId::of(&staging);
    let delete = ShellCommand::new(&["kubectl", "delete"]).with_object(&id).with(["--context", api.server().context()]);
    api.say(&format!("kept {id}, from which the next try goes on. To give it up:  {delete}"));
    Ok(())
}

/// Removes a staging claim whose Job has been stopped.
pub(super) fn discard(api: &Api, claim: &ClaimMove) -> Result<()> {
    let Some(staging) = undo_precautions(api, claim)? else { return Ok(()) };
    let id = ObjectId::of(&staging);
    let kept = named_by(api, &staging)?.filter(is_retained);
    remove::delete_leftover(api, &staging, |now| now["metadata"]["labels"][COPY_LABEL] == name(&claim.staging))?;
    api.wait(&format!("{id} to go"), || Ok(api.reread(&staging)?.map(|now| held_by(&now))))?;
    api.say(&format!("deleted {id}"));
    if let Some(kept) = kept {
        api.say(&format!("{} stays with a part of the copy, as its reclaim policy is Retain", ObjectId::of(&kept)));
    }
    Ok(())
}
