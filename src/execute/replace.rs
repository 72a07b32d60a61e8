//! The steps of one object's replacement.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{remove, volume};
use crate::cluster::api::Api;
use crate::kinds::claim;
use crate::live::server::{Verb, Write};
use crate::model::object::{ObjectId, is_terminating, owner_references, uid};
use crate::plan::journal::{Current, JournalEntry, Replacements};
use crate::plan::review::{Assessed, has_same_substance};
use crate::policy::OldVolume;

/// The replacements, with each workload that a move has paused as it is now. The plan has foreseen all of that but
/// its generation, and the uid of a set that was created again. `changed` gets those workloads.
pub(super) fn follow_move(
    api: &Api,
    planned: &Replacements,
    changed: &mut HashMap<String, Value>,
) -> Result<Replacements> {
    let mut followed = planned.clone();
    for entry in &mut followed.entries {
        let id = entry.id();
        let now = api.by_name(&entry.old)?.with_context(|| format!("something else has deleted {id}"))?;
        let mut unscaled = now.clone();
        // A hand-over follows the count of replicas by itself.
        let handed = followed.handover.workloads.iter_mut().find(|workload| workload.id() == id);
        if handed.is_some() && !entry.old["spec"]["replicas"].is_null() {
            unscaled["spec"]["replicas"] = entry.old["spec"]["replicas"].clone();
        }
        ensure!(has_same_substance(&entry.old, &unscaled), "{id} has changed since it was judged");
        if let Some(workload) = handed {
            workload.from = unscaled;
        }
        changed.insert(uid(&entry.old).to_owned(), now.clone());
        entry.old = now;
    }
    Ok(followed)
}

pub(super) fn delete_old(api: &Api, entry: &mut JournalEntry, assessed: &Assessed) -> Result<()> {
    let goes_anyway = is_terminating(&entry.old) || !owner_references(&entry.old).is_empty();
    ensure!(assessed.unchanged(api)?.is_some() || goes_anyway, "something else has deleted {}", entry.id());
    entry.deleted = true;
    remove::delete(api, assessed)
}

pub(super) fn create(api: &Api, entry: &mut JournalEntry, is_fresh: bool) -> Result<()> {
    if has_successor(api, entry, is_fresh)? {
        return Ok(());
    }
    let created = api.create(&entry.replacement.write())?;
    api.say(&format!("created {}", ObjectId::of(&created)));
    entry.successor = Some(uid(&created).to_owned());
    Ok(())
}

pub(super) fn leave_to_applier(api: &Api, entry: &JournalEntry, is_fresh: bool) -> Result<()> {
    if has_successor(api, entry, is_fresh)? { Ok(()) } else { api.dry_run_create(&entry.replacement.write()) }
}

/// Whether something has the replacement's name already. It is an error if that will not do.
fn has_successor(api: &Api, entry: &JournalEntry, is_fresh: bool) -> Result<bool> {
    let Some(other) = api.by_name(&entry.replacement.body)? else { return Ok(false) };
    let id = entry.id();
    ensure!(!is_terminating(&other), "another {id} has taken the name, and is being deleted");
    ensure!(
        !is_fresh || fits_replacement(api, entry)?,
        "something has created {id} again, and not as the manifest has it; suspend what manages it first"
    );
    api.say(&format!("{id} has already been created again"));
    Ok(true)
}

/// Whether the object that has the name now agrees with the replacement in all that cannot change.
fn fits_replacement(api: &Api, entry: &JournalEntry) -> Result<bool> {
    Ok(api.dry_run(&Write { verb: Verb::Apply { force: true }, ..entry.replacement.write() })?.is_ok())
}

pub(super) fn confirm_successor(api: &Api, entry: &JournalEntry) -> Result<()> {
    if matches!(entry.current(api)?, Current::Nothing | Current::Terminating) {
        let kept = if entry.volume.is_some() && !entry.reuses_volume() { "; its old volume is kept" } else { "" };
        api.say(&format!("{} has no successor until the manifests are applied{kept}", entry.id()));
    }
    Ok(())
}

pub(super) fn await_earlier_volume(api: &Api, entry: &JournalEntry) -> Result<()> {
    let (Current::Other(successor), Some(earlier)) = (entry.current(api)?, &entry.earlier_volume) else {
        return Ok(());
    };
    api.await_state(&successor, "bound", claim::is_bound)?;
    volume::restore_reclaim_policy(api, &successor, earlier)
}

/// An old volume is kept unless its claim has a successor as the manifest has it.
pub(super) fn dispose_of_volume(api: &Api, entry: &JournalEntry, fate: OldVolume) -> Result<()> {
    let (Current::Other(_), Some(old)) = (entry.current(api)?, &entry.volume) else { return Ok(()) };
    let may_go = fate != OldVolume::Keep && fits_replacement(api, entry)?;
    volume::dispose(api, old, &entry.old, if may_go { fate } else { OldVolume::Keep })
}
