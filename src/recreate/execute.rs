//! Carries a plan out. Each step looks at the cluster first, so that it can be repeated.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::api::Api;
use super::backup::{Backup, Current, Entry, State};
use super::plan::Started;
use super::store::Journal;
use super::verify::Verified;
use super::{handover, interrupt, migration, remove, restore, scale, stateful, volume};
use crate::kinds::{Family, claim, workload};
use crate::live::server::{Verb, Write};
use crate::model::helm::release_of;
use crate::model::object::{ObjectId, is_terminating, owner_references, uid};
use crate::policy::OldVolume;

/// How far a Helm that failed had got with a run's objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It has created or updated one of them.
    Applied,
    /// It has not created what was left to it.
    Missing,
    Unknown,
}

/// Deletes the old objects, and creates the replacements that are not left to the applier.
pub(crate) fn replace(api: &Api, started: &mut Started) -> Result<()> {
    let Started { journal: Some(journal), verified, .. } = started else { return Ok(()) };
    // A prompt may have stood open for long.
    for verified in &*verified {
        remove::dry_run_delete(api, verified)?;
    }
    let (entries, handover) = (journal.backup.entries.clone(), journal.backup.handover.clone());
    let find = |all: &[Verified], entry: &Entry| all.iter().position(|own| uid(own.object()) == uid(&entry.old));
    for entry in entries.iter().rev().filter(|entry| entry.goes_first) {
        delete_current(api, journal, entry, find(verified, entry).map(|at| &verified[at]))?;
    }
    // New pods need their configuration and claims. A new Service needs the pods to have their new labels.
    let others = entries.iter().filter(|entry| !handover.moves(&entry.id()));
    let (before, after): (Vec<_>, Vec<_>) = others.partition(|entry| Family::of(&entry.old) < Family::Service);
    for step in before.into_iter().map(Some).chain([None]).chain(after.into_iter().map(Some)) {
        interrupt::check()?;
        let Some(entry) = step else {
            handover::run(api, journal)?;
            for own in verified.iter_mut().filter(|own| handover.bridges(own.object())) {
                *own = own.after_bridge(api)?;
            }
            continue;
        };
        let verified = find(verified, entry).map(|at| &verified[at]);
        if !entry.goes_first {
            delete_current(api, journal, entry, verified)?;
        }
        if let Some(created) = create(api, entry, &entries, verified.is_some())? {
            journal.backup.note_successor(&created);
        }
    }
    Ok(())
}

fn delete_current(api: &Api, journal: &mut Journal, entry: &Entry, verified: Option<&Verified>) -> Result<()> {
    if let Some(verified) = verified {
        let goes_anyway = is_terminating(&entry.old) || !owner_references(&entry.old).is_empty();
        ensure!(verified.unchanged(api)?.is_some() || goes_anyway, "something else has deleted {}", entry.id());
        if let (Some(saved), Some(last)) = (&entry.volume, &journal.backup.rollback) {
            volume::note_revision(api, saved, last)?;
        }
        journal.backup.note_deleted(&entry.old);
        remove::delete(api, verified)?;
    }
    remove::await_gone(api, &entry.old, entry.clear_finalizers)?;
    if Family::of(&entry.old) == Family::StatefulSet && api.get_by_name(&entry.old)?.is_none() {
        stateful::evict(api, &entry.replacement.body, entry.goes_first)?;
    }
    Ok(())
}

/// `just_deleted` says that no earlier run can have created the replacement.
fn create(api: &Api, entry: &Entry, all: &[Entry], just_deleted: bool) -> Result<Option<Value>> {
    if let Some(other) = api.get_by_name(&entry.replacement.body)? {
        ensure!(!is_terminating(&other), "another {} has taken the name, and is being deleted", entry.id());
        ensure!(
            !just_deleted || is_replaced(api, entry)?,
            "something has created {} again, and not as the manifest has it; suspend what manages it first",
            entry.id()
        );
        api.say(&format!("{} has already been created again", entry.id()));
        return Ok(None);
    }
    if let Some(saved) = entry.lasting_volume(all).filter(|_| entry.reuses_volume()).or(entry.earlier_volume.as_ref()) {
        volume::reserve(api, saved, &entry.old)?;
    }
    if entry.replacement.left_to_applier {
        return api.dry_run_create(&entry.replacement.write()).map(|()| None);
    }
    let created = api.create(&entry.replacement.write())?;
    api.say(&format!("created {}", ObjectId::of(&created)));
    Ok(Some(created))
}

/// Whether the object that has the name now agrees with the replacement in all that cannot change.
fn is_replaced(api: &Api, entry: &Entry) -> Result<bool> {
    Ok(api.dry_run(&Write { verb: Verb::Apply { force: true }, ..entry.replacement.write() })?.is_ok())
}

/// Brings the claims and pods of replaced StatefulSets in line with their templates. A pod may need that to become
/// ready, so it comes before Helm waits.
pub(crate) fn refit(api: &Api, backup: &Backup) -> Result<()> {
    for entry in backup.entries.iter().filter(|entry| Family::of(&entry.old) == Family::StatefulSet) {
        entry.growth.iter().try_for_each(|growth| stateful::grow(api, &entry.old, growth))?;
        if let Current::Other(successor) = entry.current(api)? {
            stateful::restart_for_volumes(api, &successor)?;
        }
    }
    Ok(())
}

/// Notes what this run's Helm has created, after it has made a revision and failed.
pub(crate) fn note_helms_work(api: &Api, backup: &mut Backup) -> Result<Progress> {
    let mut progress = Progress::Unknown;
    for entry in backup.entries.iter_mut().filter(|entry| entry.deleted && entry.replacement.left_to_applier) {
        match entry.current(api)? {
            Current::Other(now) if entry.has_created(&now) => {
                let pods = |own: &Value| workload::pod_template(own)["spec"].clone();
                progress = if pods(&now) == pods(&entry.old) { progress } else { Progress::Applied };
            }
            Current::Other(now)
                if entry.successor.is_none() && release_of(&now) == release_of(&entry.replacement.body) =>
            {
                entry.successor = Some(uid(&now).to_owned());
                progress = Progress::Applied;
            }
            Current::Nothing if progress == Progress::Unknown => progress = Progress::Missing,
            _ => {}
        }
    }
    Ok(progress)
}

/// Does what is left now that the replacements stand, such as disposing of old volumes.
pub(crate) fn finish(api: &Api, journal: &mut Journal) -> Result<()> {
    journal.enter(api, State::Replaced);
    refit(api, &journal.backup)?;
    let entries = &journal.backup.entries;
    for entry in entries {
        let volume = entry.disposable_volume(entries);
        let successor = match entry.current(api)? {
            Current::Other(successor) => successor,
            Current::Old(_) | Current::Copy(_) => continue,
            Current::Nothing | Current::Terminating => {
                let kept = if volume.is_some() { "; its old volume is kept" } else { "" };
                api.say(&format!("{} has no successor until the manifests are applied{kept}", entry.id()));
                continue;
            }
        };
        if let Some(replicas) = entry.replicas {
            scale::carry_over(api, &successor, replicas)?;
        }
        if Family::of(&successor) == Family::StatefulSet {
            stateful::restart_for_service(api, &successor, &entry.old)?;
        }
        if let Some(saved) = &entry.earlier_volume {
            let bound = restore::await_state(api, &successor, "bound", claim::is_bound);
            bound.and_then(|()| volume::release_hold(api, &successor, saved))?;
        }
        if let Some(saved) = volume {
            let exists = entry.old_volume == OldVolume::Keep || is_replaced(api, entry)?;
            volume::dispose(api, saved, &entry.old, if exists { entry.old_volume } else { OldVolume::Keep })?;
        }
    }
    migration::finish(api, &journal.backup.migration)?;
    journal.close(api, State::Finished)
}
