//! Gives each moved claim's name to its other volume.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{managers, remove, restore, staging, volume};
use crate::backup::Backup;
use crate::cluster::api::Api;
use crate::kinds::volume::{MOVED_FROM, claim_uid, is_reserved_for};
use crate::kinds::{claim, placeholder};
use crate::model::object::{ObjectId, annotation, is_terminating, name, set_annotation, uid};
use crate::plan::journal::{Heading, Journal};
use crate::plan::moving::ClaimMove;
use crate::plan::replacement::Replacement;
use crate::policy::OldVolume;

/// Notes on the volumes what a rollback must know, since it has no backup, and gives the new one its metadata.
pub(super) fn mark_volumes(api: &Api, run: &Backup, at: usize) -> Result<()> {
    let claim = &run.journal.data_move.claims[at];
    let Some(saved) = &claim.new else { return Ok(()) };
    let Some(new) = api.reread(saved)? else { return Ok(()) };
    if annotation(&new, MOVED_FROM) != Some(name(&claim.old)) {
        volume::mark_kept(api, run, &claim.old)?;
        let mut patch = claim.volume_safeguards(&new);
        set_annotation(&mut patch, MOVED_FROM, name(&claim.old));
        api.patch(&new, patch)?;
    }
    Ok(())
}

/// Deletes the claims that are in the way. Each volume is set to Retain before its claim goes.
pub(super) fn delete_claims(api: &Api, journal: &Journal, at: usize) -> Result<()> {
    let goes_back = journal.progress.heading == Heading::AllBack;
    journal.data_move.claims[at].assessed(api, goes_back)?.iter().try_for_each(|claim| remove::delete(api, claim))
}

fn await_deleted_claims(api: &Api, claim: &ClaimMove, goes_back: bool, clears_finalizers: bool) -> Result<()> {
    claim.going(api, goes_back)?.iter().try_for_each(|going| remove::await_gone(api, going, clears_finalizers))
}

pub(super) fn bind_new(api: &Api, claim: &ClaimMove, clears_finalizers: bool) -> Result<()> {
    await_deleted_claims(api, claim, false, clears_finalizers)?;
    if claim.target.left_to_applier && api.by_name(&claim.target.body)?.is_none() {
        return reserve_new_volume(api, claim);
    }
    ensure_claim(api, claim)
}

/// The claim does not name the volume, as its manifest does not. A controller that has yet to see the reservation
/// would have an empty one made.
pub(super) fn reserve_new_volume(api: &Api, claim: &ClaimMove) -> Result<()> {
    let (Some(new), target) = (&claim.new, &claim.target.body) else { return Ok(()) };
    if claim.moved_claim(api)?.is_some() {
        return Ok(());
    }
    if let Some(now) = api.reread(new)? {
        volume::retain(api, &now)?;
    }
    volume::reserve(api, new, claim.giver(), target)?;
    // A StatefulSet's controller may have made the claim by then.
    api.await_state(new, "available", |now| {
        is_reserved_for(now, target) && (now["status"]["phase"] == "Available" || !claim_uid(now).is_empty())
    })
}

/// Makes sure that the target stands, on the new volume and with what guarded the source.
pub(super) fn ensure_claim(api: &Api, claim: &ClaimMove) -> Result<()> {
    let Some(new) = &claim.new else { return Ok(()) };
    let target = match api.by_name(&claim.target.body)? {
        Some(target) => target,
        None => {
            reserve_new_volume(api, claim)?;
            let created =
                api.create(&claim.target.write()).or_else(|error| api.by_name(&claim.target.body)?.ok_or(error))?;
            api.say(&format!("created {}, on volume {}", ObjectId::of(&created), name(new)));
            created
        }
    };
    await_volume(api, &target, &claim.guarded_volume(new))?;
    // They are written under holdfast's name, since the applier would remove fields of its own that no manifest has.
    if let Some(safeguards) = claim.claim_safeguards(&target) {
        api.patch(&target, safeguards)?;
    }
    Ok(())
}

/// Has a claim that a controller makes on the way back find the old volume, and neither the new nor an empty one.
pub(super) fn reserve_old_volume(api: &Api, claim: &ClaimMove) -> Result<()> {
    let has_old = |now: &Value| claim::volume_name(now) == name(&claim.old) && !is_terminating(now);
    if !api.by_name(&claim.source)?.is_some_and(|now| has_old(&now)) {
        volume::reserve(api, &claim.old, &claim.source, &claim.source)?;
    }
    staging::give_volume_back(api, claim)
}

/// Keeps the name that the data has left. On the way back, only a StatefulSet that stays would make a claim of it.
pub(super) fn leave_placeholder(api: &Api, journal: &Journal, at: usize) -> Result<()> {
    let claim = &journal.data_move.claims[at];
    let (mut left, mut taken) = (&claim.source, &claim.target.body);
    if journal.progress.heading == Heading::AllBack {
        let Some(new_set) = &claim.new_set else { return Ok(()) };
        if api.by_name(new_set)?.is_none() {
            return Ok(());
        }
        std::mem::swap(&mut left, &mut taken);
    }
    if api.by_name(left)?.is_none() {
        api.create(&Replacement::by_holdfast(placeholder::of(left, name(taken))).write())?;
    }
    Ok(())
}

pub(super) fn bind_old(api: &Api, claim: &ClaimMove, clears_finalizers: bool) -> Result<()> {
    await_deleted_claims(api, claim, true, clears_finalizers)?;
    // A deleted claim is still bound while a finalizer holds it, but no pod can mount it.
    remove::await_name_free(api, &claim.source, clears_finalizers)?;
    let source = match api.by_name(&claim.source)? {
        Some(source) => source,
        None => {
            volume::reserve(api, &claim.old, claim.last_holder_of_old(), &claim.source)?;
            restore::create(api, &claim.source).or_else(|error| api.by_name(&claim.source)?.ok_or(error))?
        }
    };
    await_volume(api, &source, &claim.old)?;
    match api.reread(&source)? {
        Some(copy) if uid(&copy) != uid(&claim.source) => managers::restore(api, &copy, &claim.source),
        Some(_) | None => Ok(()),
    }
}

/// Waits until the claim has this volume, and then gives that its own reclaim policy back.
fn await_volume(api: &Api, claim: &Value, saved: &Value) -> Result<()> {
    let has_another = |now: &Value| !["", name(saved)].contains(&claim::volume_name(now));
    api.await_state(claim, "bound", |now| claim::is_bound(now) || has_another(now))?;
    ensure!(
        api.reread(claim)?.is_some_and(|now| !has_another(&now)),
        "something has created {} on another volume than {}, which has the data; delete that claim, and run this again",
        ObjectId::of(claim),
        name(saved)
    );
    volume::restore_reclaim_policy(api, claim, saved)
}

/// The application is on its old volumes, so the run has no move any more.
pub(super) fn forget_move(api: &Api, journal: &mut Journal) {
    let given_up = std::mem::take(&mut journal.data_move);
    if journal.progress.heading != Heading::AllBack {
        return;
    }
    for claim in given_up.claims.iter().filter(|claim| claim.copies()) {
        if let Some(new) = &claim.new {
            api.say(&format!("kept {}, with the data that {} had there", ObjectId::of(new), claim.id()));
        }
    }
}

/// An old volume goes only while the new one is in use.
pub(super) fn dispose_of_old_volume(api: &Api, claim: &ClaimMove, fate: OldVolume) -> Result<()> {
    if claim.moved_claim(api)?.is_some_and(|moved| claim::is_bound(&moved)) {
        volume::dispose(api, &claim.old, &claim.source, fate)
    } else {
        Ok(())
    }
}
