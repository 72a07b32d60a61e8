//! Carries a plan out. Each step looks at the cluster first, so that it can be repeated.

use anyhow::{Result, ensure};

use super::api::Api;
use super::backup::{Current, Entry, State};
use super::plan::Started;
use super::store::Journal;
use super::verify::Verified;
use super::{remove, stateful, volume};
use crate::kinds::Family;
use crate::live::server::{Verb, Write};
use crate::model::object::{is_terminating, uid};
use crate::policy::OldVolume;

/// Deletes the old objects, and creates the replacements that are not left to the applier.
pub(crate) fn replace(api: &Api, started: &Started) -> Result<()> {
    let Some(journal) = &started.journal else { return Ok(()) };
    let entries = &journal.backup.entries;
    // A prompt may have stood open for long.
    for verified in &started.verified {
        remove::dry_run_delete(api, verified)?;
    }
    let verified = |entry: &Entry| started.verified.iter().find(|verified| uid(verified.object()) == uid(&entry.old));
    for entry in entries.iter().rev().filter(|entry| entry.goes_first) {
        delete_current(api, entry, verified(entry))?;
    }
    for entry in entries {
        if !entry.goes_first {
            delete_current(api, entry, verified(entry))?;
        }
        create(api, entry, entries, verified(entry).is_some())?;
    }
    Ok(())
}

fn delete_current(api: &Api, entry: &Entry, verified: Option<&Verified>) -> Result<()> {
    if let Some(verified) = verified {
        remove::delete(api, verified)?;
    }
    remove::await_gone(api, &entry.old, entry.clear_finalizers)?;
    if Family::of(&entry.old) == Family::StatefulSet && api.get_by_name(&entry.old)?.is_none() {
        stateful::evict(api, &entry.replacement.body, entry.goes_first)?;
    }
    Ok(())
}

/// `just_deleted` says that no earlier run can have created the replacement.
fn create(api: &Api, entry: &Entry, all: &[Entry], just_deleted: bool) -> Result<()> {
    if let Some(other) = api.get_by_name(&entry.old)? {
        ensure!(!is_terminating(&other), "another {} has taken the name, and is being deleted", entry.id());
        ensure!(
            !just_deleted || is_replaced(api, entry)?,
            "something has created {} again, and not as the manifest has it; suspend what manages it first",
            entry.id()
        );
        api.say(&format!("{} has already been created again", entry.id()));
        return Ok(());
    }
    if let Some(saved) = entry.lasting_volume(all).filter(|_| entry.reuses_volume()) {
        volume::reserve(api, saved, &entry.old)?;
    }
    if entry.replacement.left_to_applier {
        return api.dry_run_create(&entry.replacement.write());
    }
    api.create(&entry.replacement.write())?;
    api.say(&format!("created {}", entry.id()));
    Ok(())
}

/// Whether the object that has the name now agrees with the replacement in all that cannot change.
fn is_replaced(api: &Api, entry: &Entry) -> Result<bool> {
    Ok(api.dry_run(&Write { verb: Verb::Apply { force: true }, ..entry.replacement.write() })?.is_ok())
}

/// Does what cannot be undone, now that the replacements stand: grows claims, and disposes of old volumes.
pub(crate) fn finish(api: &Api, journal: &mut Journal) -> Result<()> {
    journal.enter(State::Replaced)?;
    let entries = &journal.backup.entries;
    for entry in entries {
        let volume = entry.disposable_volume(entries);
        if !matches!(entry.current(api)?, Current::Other(_)) {
            let kept = if volume.is_some() { "; its old volume is kept" } else { "" };
            api.say(&format!("{} has no successor until the manifests are applied{kept}", entry.id()));
            continue;
        }
        for growth in &entry.growth {
            stateful::grow(api, &entry.old, growth)?;
        }
        if let Some(saved) = volume {
            let exists = entry.old_volume == OldVolume::Keep || is_replaced(api, entry)?;
            volume::dispose(api, saved, &entry.old, if exists { entry.old_volume } else { OldVolume::Keep })?;
        }
    }
    journal.enter(State::Finished)
}
