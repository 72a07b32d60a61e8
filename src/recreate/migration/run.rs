//! Takes a migration through its stages, or from any of them to a state that serves.

use anyhow::{Context, Result};

use super::job::{self, Task};
use super::standstill::Standstill;
use super::{Migration, Stage, Transfer, copy, pause};
use crate::kinds::volume::is_retained;
use crate::kinds::writers::COPY_LABEL;
use crate::model::object::{ObjectId, held_by, name};
use crate::policy::OldVolume;
use crate::recreate::api::Api;
use crate::recreate::backup::State;
use crate::recreate::store::Journal;
use crate::recreate::{interrupt, remove, volume};

/// Copies, switches and resumes. If that fails before the application can have written, it goes back.
pub(crate) fn run(api: &Api, journal: &mut Journal) -> Result<()> {
    let Err(error) = fill(api, journal).and_then(|()| api.to_the_end(|| switch_and_resume(api, journal))) else {
        return Ok(());
    };
    if journal.backup.migration.has_moved() {
        return Err(error.context("the data has moved, but not all its writers run; run this again"));
    }
    // The way back needs the claim's name too, so it would wait for the same finalizer.
    if journal.backup.migration.is_held(api).unwrap_or(false) {
        return Err(error.context("the run has not ended, and the writers stay paused until the old claim has gone"));
    }
    let undone = api.to_the_end(|| {
        journal.backup.migration.goes_back = journal.backup.migration.is_committed(api)?;
        go_back(api, journal)
    });
    match undone {
        Ok(()) => {
            journal.enter(api, State::Restored);
            Err(anyhow::anyhow!("{error:#}. The application is on its old volumes, as it was"))
        }
        Err(second) => Err(anyhow::anyhow!("{error:#}; and going back failed too: {second:#}. Run this again")),
    }
}

/// Ends what a killed run has left: a switch that has begun goes on, and else the writers go on with the old volumes.
/// A later copy then starts from what the staging claims hold.
pub(crate) fn recover(api: &Api, journal: &mut Journal) -> Result<()> {
    api.to_the_end(|| match journal.backup.migration.stage {
        _ if journal.backup.migration.goes_back => go_back(api, journal),
        Stage::Ended => Ok(()),
        Stage::Resuming => switch_and_resume(api, journal),
        Stage::Switching if journal.backup.migration.is_committed(api)? => end_switch(api, journal),
        Stage::Copying | Stage::Pausing | Stage::Switching => suspend(api, journal),
    })
}

/// Goes on with an interrupted switch, or goes back if a source may have been written to since its last copy.
fn end_switch(api: &Api, journal: &mut Journal) -> Result<()> {
    match switch_and_resume(api, journal) {
        Err(error) if journal.backup.migration.standstill.is_some() => {
            api.say(&format!("going back to the old volumes: {error:#}"));
            journal.backup.migration.goes_back = true;
            go_back(api, journal)
        }
        result => result,
    }
}

/// Leaves the application on its old volumes. Unless `goes_back` is set, it must never have left them.
pub(super) fn go_back(api: &Api, journal: &mut Journal) -> Result<()> {
    if !journal.backup.migration.goes_back {
        suspend(api, journal)?;
        discard(api, &journal.backup.migration, &mut Migration::default())?;
    } else {
        if journal.backup.migration.stage < Stage::Switching {
            let leaving = journal.backup.migration.leaving(api)?;
            api.briskly(|| pause::stop(api, journal, &leaving))?;
            journal.backup.migration.stage = Stage::Switching;
        }
        save(api, journal)?;
        switch_and_resume(api, journal)?;
        for (transfer, new) in
            journal.backup.migration.transfers.iter().filter_map(|own| Some((own, own.new.as_ref()?)))
        {
            api.say(&format!("kept {}, with the data that {} had there", ObjectId::of(new), transfer.id()));
        }
    }
    journal.backup.migration = Migration::default();
    save(api, journal)
}

/// Going back must not need room to write.
pub(super) fn save(api: &Api, journal: &mut Journal) -> Result<()> {
    if journal.backup.migration.goes_back || journal.backup.migration.is_empty() {
        journal.enter(api, journal.backup.state);
        return Ok(());
    }
    journal.save(api)
}

/// Ends with the writers paused, and every copy verified.
fn fill(api: &Api, journal: &mut Journal) -> Result<()> {
    let transfers = journal.backup.migration.transfers.clone();
    for transfer in &transfers {
        transfer.start(api, if transfer.live { Task::Live } else { Task::Prepare })?;
        api.say(&format!("copying {} with Job {}", transfer.id(), name(&transfer.job)));
    }
    copy::watch(api, &transfers, None)?;
    for transfer in &mut journal.backup.migration.transfers {
        transfer.begun = true;
        transfer.reread_safeguards(api)?;
    }
    let standstill = api.briskly(|| stop_and_copy(api, journal))?;
    interrupt::check()?;
    for transfer in &mut journal.backup.migration.transfers {
        let staging = api.get_by_name(&transfer.staging)?.context("the staging claim has gone")?;
        let new = volume::named_by(api, &staging)?.context("the staging claim has no volume")?;
        // An earlier run may have set it to Retain.
        transfer.new = transfer.new.take().filter(|known| name(known) == name(&new)).or(Some(new));
        api.say(&format!("verified the copy of {}", transfer.id()));
    }
    journal.backup.migration.stage = Stage::Switching;
    journal.backup.migration.standstill = Some(standstill);
    save(api, journal)
}

/// Pauses the writers, and makes the last copies.
fn stop_and_copy(api: &Api, journal: &mut Journal) -> Result<Standstill> {
    let sources = Vec::from_iter(journal.backup.migration.transfers.iter().map(|transfer| transfer.source.clone()));
    pause::stop(api, journal, &sources)?;
    let migration = &journal.backup.migration;
    let mut standstill = Standstill::begin(api, &sources)?;
    for transfer in migration.transfers.iter().filter(|transfer| !transfer.live) {
        transfer.start(api, Task::Cold)?;
    }
    copy::watch(api, &migration.transfers, Some(&mut standstill))?;
    migration.ensure_known(api, &migration.paused)?;
    Ok(standstill)
}

/// No pod can mount a claim that is being deleted, so a standstill that lasts until then lasts for good.
fn end_standstill(api: &Api, journal: &mut Journal) -> Result<()> {
    let migration = &mut journal.backup.migration;
    let Some(standstill) = &mut migration.standstill else { return Ok(()) };
    if !migration.goes_back {
        standstill.extend(api, &migration.transfers)?;
    }
    migration.standstill = None;
    save(api, journal)
}

fn switch_and_resume(api: &Api, journal: &mut Journal) -> Result<()> {
    api.briskly(|| {
        if journal.backup.migration.stage == Stage::Switching {
            let deleted = journal.backup.migration.delete_claims(api, journal.backup.rollback.as_ref())?;
            end_standstill(api, journal)?;
            journal.backup.migration.bind_claims(api, &deleted)?;
            journal.backup.migration.stage = Stage::Resuming;
            journal.enter(api, journal.backup.state);
        }
        pause::resume(api, &journal.backup.migration, true)
    })?;
    (journal.backup.migration.stage, journal.backup.migration.paused) = (Stage::Ended, Vec::new());
    journal.enter(api, journal.backup.state);
    Ok(())
}

/// Stops the Jobs, and lets the writers go on with the old volumes.
fn suspend(api: &Api, journal: &mut Journal) -> Result<()> {
    // From here on, the copies are out of date.
    if journal.backup.migration.stage == Stage::Switching {
        journal.backup.migration.stage = Stage::Pausing;
        journal.backup.migration.standstill = None;
        journal.enter(api, journal.backup.state);
    }
    let migration = &journal.backup.migration;
    let stopped = migration.transfers.iter().try_for_each(|transfer| transfer.stop(api));
    pause::resume(api, migration, false).and(stopped)?;
    (journal.backup.migration.stage, journal.backup.migration.paused) = (Stage::Copying, Vec::new());
    journal.enter(api, journal.backup.state);
    Ok(())
}

/// Removes the staging claims of a suspended migration, but for those that `next` goes on with.
pub(in crate::recreate) fn discard(api: &Api, earlier: &Migration, next: &mut Migration) -> Result<()> {
    for transfer in &earlier.transfers {
        if let Some(same) = next.transfers.iter_mut().find(|own| own.staging == transfer.staging) {
            same.old = transfer.old.clone();
            // The staging volume may be tied to a node that the writers have since left.
            if job::placement(&same.job) == job::placement(&transfer.job) {
                (same.begun, same.new) = (transfer.begun, transfer.new.clone());
                continue;
            }
        }
        transfer.discard(api)?;
    }
    Ok(())
}

impl Transfer {
    fn discard(&self, api: &Api) -> Result<()> {
        self.await_stopped(api)?;
        if let Some(source) = api.reread(&self.source)? {
            volume::release_hold(api, &source, &self.old)?;
        }
        let Some(staging) = api.get_by_name(&self.staging)? else { return Ok(()) };
        if let Some(new) = &self.new {
            volume::release_hold(api, &staging, new)?;
        }
        let kept = volume::named_by(api, &staging)?.filter(is_retained);
        remove::delete_leftover(api, &staging, |now| now["metadata"]["labels"][COPY_LABEL] == name(&self.staging))?;
        api.wait(&format!("{} to go", ObjectId::of(&staging)), || Ok(api.reread(&staging)?.map(|now| held_by(&now))))?;
        api.say(&format!("deleted {}", ObjectId::of(&staging)));
        if let Some(kept) = kept {
            api.say(&format!("{} stays with a part of the copy, as its reclaim policy is Retain", ObjectId::of(&kept)));
        }
        Ok(())
    }
}

impl Migration {
    /// Makes sure of the claims that were left to Helm, whether or not it got that far.
    pub(crate) fn create_missing(&self, api: &Api) -> Result<()> {
        let mut left = self.transfers.iter().filter(|own| self.has_moved() && own.target.left_to_applier);
        left.try_for_each(|transfer| transfer.bind_new(api, true))
    }
}

/// Does what is left once the upgrade has ended.
pub(in crate::recreate) fn finish(api: &Api, migration: &Migration) -> Result<()> {
    migration.create_missing(api)?;
    for transfer in migration.transfers.iter().filter(|_| migration.has_moved()) {
        // An old volume goes only while the new one is in use.
        if transfer.old_volume != OldVolume::Keep && transfer.moved_claim(api)?.is_some() {
            volume::dispose(api, &transfer.old, &transfer.source, transfer.old_volume)?;
        }
    }
    Ok(())
}
