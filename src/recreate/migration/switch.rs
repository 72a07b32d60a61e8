//! Gives each claim's name to its other volume. Each step looks at the cluster first, so that it can be repeated.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Migration, Transfer, holders, pause};
use crate::kinds::claim;
use crate::kinds::volume::{MOVED_FROM, is_reserved_for};
use crate::model::object::{ObjectId, annotation, is_terminating, name, set_annotation, uid};
use crate::recreate::api::Api;
use crate::recreate::backup::Revision;
use crate::recreate::restore::await_state;
use crate::recreate::verify::Verified;
use crate::recreate::{remove, saved, volume};

impl Migration {
    /// The claims that the application is leaving, as far as they still exist.
    pub(super) fn leaving(&self, api: &Api) -> Result<Vec<Value>> {
        let find = |own: &Transfer| if self.goes_back { own.moved_claim(api) } else { api.reread(&own.source) };
        self.transfers.iter().map(find).filter_map(Result::transpose).collect()
    }

    /// Whether a source has gone or is going. Until then, nothing depends on the copies.
    pub(super) fn is_committed(&self, api: &Api) -> Result<bool> {
        let intact = self.leaving(api)?.iter().filter(|claim| !is_terminating(claim)).count();
        Ok(self.goes_back || intact < self.transfers.len())
    }

    /// Whether all that keeps the switch from going on is another controller's finalizer on a deleted source.
    pub(super) fn is_held(&self, api: &Api) -> Result<bool> {
        let sources = self.leaving(api)?;
        Ok(self.standstill.is_none() && sources.iter().any(|claim| is_terminating(claim) && holders(claim).is_some()))
    }

    /// Deletes the claims that are left and the staging claims, and gives them. `last` is the revision that had the old
    /// volumes.
    pub(super) fn delete_claims(&self, api: &Api, last: Option<&Revision>) -> Result<Vec<Value>> {
        for transfer in &self.transfers {
            transfer.stop(api)?;
        }
        for transfer in self.transfers.iter().filter(|_| !self.goes_back) {
            transfer.remove_verified_pods(api)?;
            transfer.mark_volumes(api, last)?;
        }
        for transfer in &self.transfers {
            transfer.await_stopped(api)?;
        }
        let mut going = self.leaving(api)?;
        let intact = Vec::from_iter(going.iter().filter(|claim| !is_terminating(claim)).cloned());
        if !intact.is_empty() {
            pause::confirm(api, self, &intact)?;
        }
        for transfer in &self.transfers {
            going.extend(api.get_by_name(&transfer.staging)?);
        }
        // Each volume is set to Retain before its claim goes.
        going.iter().try_for_each(|claim| remove::delete(api, &Verified::from_journal(claim)))?;
        Ok(going)
    }

    /// Creates each claim on its other volume, once the deleted ones have gone.
    pub(super) fn bind_claims(&self, api: &Api, deleted: &[Value]) -> Result<()> {
        for claim in deleted {
            let clears = self.transfers.iter().any(|transfer| transfer.clears_finalizers && transfer.has(claim));
            remove::await_gone(api, claim, clears)?;
        }
        self.transfers
            .iter()
            .try_for_each(|own| if self.goes_back { own.bind_old(api) } else { own.bind_new(api, false) })
    }
}

impl Transfer {
    fn has(&self, claim: &Value) -> bool {
        [&self.source, &self.staging, &self.target.body].map(ObjectId::of).contains(&ObjectId::of(claim))
    }

    /// The claim of the target's name, if it has the new volume.
    pub(super) fn moved_claim(&self, api: &Api) -> Result<Option<Value>> {
        let Some(new) = &self.new else { return Ok(None) };
        Ok(api.get_by_name(&self.target.body)?.filter(|now| claim::volume_name(now) == name(new)))
    }

    /// Notes on the volumes what a rollback must know, since it has no backup, and gives the new one its metadata.
    fn mark_volumes(&self, api: &Api, last: Option<&Revision>) -> Result<()> {
        if let Some(new) = self.new.as_ref().map(|new| api.reread(new)).transpose()?.flatten()
            && annotation(&new, MOVED_FROM) != Some(name(&self.old))
        {
            last.map(|last| volume::note_revision(api, &self.old, last)).transpose()?;
            let mut patch = self.volume_patch(&new);
            set_annotation(&mut patch, MOVED_FROM, name(&self.old));
            api.patch(&new, patch)?;
        }
        Ok(())
    }

    /// `even_if_left` creates a claim that was left to an applier which has not.
    pub(super) fn bind_new(&self, api: &Api, even_if_left: bool) -> Result<()> {
        let (Some(new), target) = (&self.new, &self.target.body) else { return Ok(()) };
        let claim = match api.get_by_name(target)? {
            Some(claim) => claim,
            None => {
                volume::reserve_after(api, new, &self.staging, target)?;
                // The claim does not name the volume, as its manifest does not. A controller that has yet to see the
                // reservation would have an empty one made.
                let is_seen = |now: &Value| now["status"]["phase"] == "Available" && is_reserved_for(now, target);
                await_state(api, new, "available", is_seen)?;
                if self.target.left_to_applier && !even_if_left {
                    return Ok(());
                }
                let created = api.create(&self.target.write())?;
                api.say(&format!("created {}, on volume {}", ObjectId::of(target), name(new)));
                created
            }
        };
        await_volume(api, &claim, &self.guarded_volume(new))?;
        self.guard_claim(api, &claim)
    }

    fn bind_old(&self, api: &Api) -> Result<()> {
        // A deleted claim is still bound while a finalizer holds it, but no pod can mount it.
        if let Some(going) = api.get_by_name(&self.source)?.filter(is_terminating) {
            remove::await_gone(api, &going, self.clears_finalizers)?;
        }
        let claim = match api.get_by_name(&self.source)? {
            Some(claim) => claim,
            None => {
                volume::reserve(api, &self.old, &self.source)?;
                saved::create(api, &self.source)?
            }
        };
        await_volume(api, &claim, &self.old)?;
        match api.reread(&claim)?.filter(|now| uid(now) != uid(&self.source)) {
            Some(copy) => saved::restore_managers(api, &copy, &self.source),
            None => Ok(()),
        }
    }
}

/// Waits until the claim has this volume, and then gives that its own reclaim policy back.
fn await_volume(api: &Api, claim: &Value, saved: &Value) -> Result<()> {
    let is_others = |now: &Value| !["", name(saved)].contains(&claim::volume_name(now));
    await_state(api, claim, "bound", |now| claim::is_bound(now) || is_others(now))?;
    ensure!(
        api.reread(claim)?.is_some_and(|now| !is_others(&now)),
        "something has created {} on another volume than {}, which has the data; delete that claim, and run this again",
        ObjectId::of(claim),
        name(saved)
    );
    volume::release_hold(api, claim, saved)
}
