//! Stops what uses the claims, and puts it back as it was.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{Migration, Stage, standstill};
use crate::kinds::workload::CRON_JOB;
use crate::kinds::writers::{self, AUTOSCALER, Writers, is_paused};
use crate::kinds::{references, stateful_set};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, items, listing, name, namespace, uid};
use crate::recreate::api::Api;
use crate::recreate::replacement::Replacement;
use crate::recreate::store::Journal;
use crate::recreate::verify::Verified;
use crate::recreate::{remove, saved};

/// Pauses all that uses these claims now, and waits until no pod does. A copy can take hours, so the plan's list is old.
pub(super) fn stop(api: &Api, journal: &mut Journal, claims: &[Value]) -> Result<()> {
    let found = find(api, claims, Writers::all)?;
    if let Some(hazard) = found.hazards.first() {
        bail!("{}", hazard.text);
    }
    let migration = &mut journal.backup.migration;
    if !migration.goes_back {
        migration.ensure_known(api, &found.pausable)?;
    }
    // What an interrupted run has paused is saved as it was before that.
    let is_new = |own: &Value| migration.paused.iter().all(|known| uid(known) != uid(own));
    migration.paused.extend(Vec::from_iter(found.pausable.into_iter().filter(is_new)));
    migration.stage = Stage::Pausing;
    super::run::save(api, journal)?;
    let (first, rest): (Vec<_>, Vec<_>) =
        journal.backup.migration.paused.iter().partition(|own| own["kind"] == CRON_JOB || own["kind"] == AUTOSCALER);
    // A Job that is under way runs to its end, before the downtime.
    for object in first {
        pause(api, object)?;
        api.wait(&format!("the Jobs of {} to end", ObjectId::of(object)), || {
            let now = api.reread(object)?.unwrap_or_default();
            Ok(items(&now, "/status/active").first().map(|job| format!("{} has not", job["name"])))
        })?;
    }
    rest.into_iter().try_for_each(|object| pause(api, object))?;
    api.wait("the writers to stop", || {
        Ok(Some(listing(&find(api, claims, Writers::with_pods)?.pods)).filter(|pods| !pods.is_empty()))
    })
}

/// Makes sure that nothing can have written to these claims since [`stop`], and frees them of pods that have ended.
pub(super) fn confirm(api: &Api, migration: &Migration, claims: &[Value]) -> Result<()> {
    let found = find(api, claims, Writers::with_pods)?;
    for paused in &migration.paused {
        // The pause itself is one change of its spec. An autoscaler has no generation.
        let generation = |own: &Value| own["metadata"]["generation"].as_u64().unwrap_or(0);
        let expected = generation(paused) + u64::from(!is_paused(paused));
        if api.reread(paused)?.is_some_and(|now| !is_paused(&now) || generation(&now) > expected) {
            bail!("something has changed {} while it was paused; suspend what manages it first", ObjectId::of(paused));
        }
    }
    standstill::ensure_none(&found.pods)?;
    if !migration.goes_back
        && let Some(standstill) = &migration.standstill
    {
        standstill.ensure_ended_before(&found.ended)?;
    }
    found.ended.iter().try_for_each(|pod| remove::delete_leftover(api, pod, |_| true))
}

pub(super) fn find(
    api: &Api,
    claims: &[Value],
    of_claim: fn(&Value, &dyn Reader) -> Result<Writers, ServerError>,
) -> Result<Writers> {
    let (unread, mut all) = (Live::default(), Writers::default());
    let reader = Cached::new(&unread, Some(api.cluster()));
    for claim in claims {
        let Writers { pausable, pods, ended, hazards } = of_claim(claim, &reader)?;
        all.pausable.extend(Vec::from_iter(
            pausable.into_iter().filter(|own| all.pausable.iter().all(|known| uid(known) != uid(own))),
        ));
        all.pods.extend(pods);
        all.ended.extend(ended);
        all.hazards.extend(hazards);
    }
    Ok(all)
}

fn pause(api: &Api, object: &Value) -> Result<()> {
    if let Some(now) = api.reread(object)?.filter(|now| !is_paused(now)) {
        api.patch(&now, writers::pause(&now))?;
        api.say(&format!("paused {}", ObjectId::of(object)));
    }
    Ok(())
}

/// Lets the writers go on. With `switched`, they get the names that the claims and templates now have.
pub(super) fn resume(api: &Api, migration: &Migration, switched: bool) -> Result<()> {
    let (autoscalers, workloads): (Vec<_>, Vec<_>) = migration.paused.iter().partition(|own| own["kind"] == AUTOSCALER);
    // One that cannot go on is no reason to leave the others paused.
    let results = Vec::from_iter(workloads.into_iter().chain(autoscalers).map(|was| {
        let renamed = |object: &Value| if switched { migration.renamed(object) } else { object.clone() };
        if renamed(was)["spec"]["volumeClaimTemplates"] != was["spec"]["volumeClaimTemplates"] {
            return create_again(api, was, &renamed(was));
        }
        let Some(now) = api.reread(was)? else { return Ok(()) };
        // A field that someone else has set meanwhile stays.
        let (pause, mut held) = (writers::pause(was), now.clone());
        json_patch::merge(&mut held, &pause);
        let keys = pause["spec"].as_object().into_iter().flat_map(Map::keys);
        let keys = keys.filter(|key| held["spec"][key] == now["spec"][key] && now["spec"][key] != was["spec"][key]);
        let mut change = Map::from_iter(keys.map(|key| (key.clone(), was["spec"][key].clone())));
        let next = renamed(&now);
        let templates = ["template", "jobTemplate"].into_iter().filter(|key| next["spec"][key] != now["spec"][key]);
        change.extend(templates.map(|key| (key.to_owned(), next["spec"][key].clone())));
        if change.is_empty() {
            return saved::restore_managers(api, &now, was);
        }
        let now = api.patch(&now, json!({"spec": change}))?;
        api.say(&format!("resumed {}", ObjectId::of(was)));
        saved::restore_managers(api, &now, was)
    }));
    results.into_iter().collect()
}

/// No update can rename a claim template. The set has no pods, and its claims stay.
fn create_again(api: &Api, was: &Value, renamed: &Value) -> Result<()> {
    if let Some(now) = api.reread(was)? {
        remove::orphan(api, &Verified::from_journal(&now))?;
        remove::await_gone(api, &now, false)?;
    }
    let create = || api.create(&Replacement::own(saved::body_of(renamed)).write());
    let now = api.get_by_name(was)?.map_or_else(create, Ok)?;
    api.say(&format!("resumed {}, with its claim templates renamed", ObjectId::of(was)));
    saved::restore_managers(api, &now, was)
}

impl Migration {
    /// A workload, with the names that its claims have after the switch.
    fn renamed(&self, workload: &Value) -> Value {
        let mut renamed = workload.clone();
        let directed = |old: &'_ str, new: &'_ str| {
            if self.goes_back { (new.to_owned(), old.to_owned()) } else { (old.to_owned(), new.to_owned()) }
        };
        for transfer in self.transfers.iter().filter(|own| namespace(&own.source) == namespace(workload)) {
            let (from, to) = directed(name(&transfer.source), name(&transfer.target.body));
            references::rename_claim(&mut renamed, &from, &to);
            if let Some((old, new)) =
                transfer.templates.as_ref().filter(|_| ObjectId::of(transfer.owner()) == ObjectId::of(workload))
            {
                let (from, to) = directed(old, new);
                stateful_set::rename_template(&mut renamed, &from, &to);
            }
        }
        renamed
    }
}
