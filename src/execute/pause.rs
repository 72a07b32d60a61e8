//! Stops what uses the claims of a move.

use anyhow::{Result, bail};
use serde_json::Value;

use super::stop;
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::workload::CRON_JOB;
use crate::kinds::writers::{self, SCALED_OBJECT, Writers, is_autoscaler, is_or_scales, is_paused};
use crate::model::object::{ObjectId, items, listing, uid};
use crate::plan::journal::{Heading, Stage};
use crate::plan::moving::{DataMove, FindWriters, writers_of};

/// Pauses all that uses the claims now, and waits until no pod does. A copy can take hours, so the plan's list is old.
pub(super) fn all(api: &Api, run: &mut OpenRun) -> Result<()> {
    let claims = note_writers(api, run)?;
    let reason = format!(
        "holdfast has stopped it while run {} switches {} to another volume. If that run has died, `holdfast status` \
         tells how to finish or undo it.",
        run.name(),
        listing(&claims)
    );
    let data_move = &run.journal.data_move;
    let starts_others =
        |writer: &&Value| writer["kind"] == CRON_JOB || (is_autoscaler(writer) && writer["kind"] != SCALED_OBJECT);
    let (first, mut rest): (Vec<_>, Vec<_>) = data_move.paused.iter().partition(starts_others);
    // KEDA would scale the workload down by itself, at the same time as holdfast does.
    rest.sort_by_key(|writer| is_autoscaler(writer));
    // A Job that is under way runs to its end, before the downtime.
    for writer in first {
        pause_one(api, writer, &reason)?;
        api.wait(&format!("the Jobs of {} to end", ObjectId::of(writer)), || {
            let now = api.reread(writer)?.unwrap_or_default();
            Ok(items(&now, "/status/active").first().map(|job| format!("{} has not", job["name"])))
        })?;
    }
    for writer in rest {
        pause_one(api, writer, &reason)?;
    }
    let stopping = || Ok::<_, anyhow::Error>(to_pause(api, data_move, &claims, Writers::with_pods)?.pods);
    api.wait_with_grace("the writers to stop", &stopping()?, || {
        let pods = stopping()?;
        Ok(if pods.is_empty() { None } else { Some(listing(&pods)) })
    })
}

/// What uses the claims, apart from a set whose replica has its turn. That goes on with its other replicas.
fn to_pause(api: &Api, data_move: &DataMove, claims: &[Value], of_claim: FindWriters) -> Result<Writers> {
    let mut found = writers_of(api, claims, of_claim)?;
    if let Some(replica) = data_move.replica() {
        let set = ObjectId::of(&data_move.roll.sets[replica.set].set);
        found.pausable.retain(|writer| !is_or_scales(writer, &set));
        found.pods.retain(|pod| ObjectId::of(pod) != replica.pod);
    }
    Ok(found)
}

/// Saves the writers as they are, before any is paused. It gives the claims that they use.
fn note_writers(api: &Api, run: &mut OpenRun) -> Result<Vec<Value>> {
    let heading = run.journal.progress.heading;
    let goes_back = heading == Heading::AllBack;
    let data_move = &mut run.journal.data_move;
    let mut claims = Vec::new();
    for claim in &data_move.claims {
        claims.extend(if goes_back { claim.moved_claim(api)? } else { Some(claim.source.clone()) });
    }
    if goes_back {
        // A workload that was just put back may have yet to adopt its pods.
        api.wait("the writers to have their owners", || {
            Ok(writers_of(api, &claims, Writers::with_pods)?.hazards.pop().map(|hazard| hazard.text))
        })?;
    }
    let found = to_pause(api, data_move, &claims, Writers::all)?;
    if let Some(hazard) = found.hazards.first() {
        bail!("{}", hazard.text);
    }
    if !goes_back {
        data_move.ensure_known(api, &found.pausable)?;
    }
    for writer in found.pausable {
        // What an interrupted run has paused stays saved as it was before that.
        if data_move.paused.iter().all(|known| uid(known) != uid(&writer)) {
            data_move.paused.push(writer);
        }
    }
    run.journal.enter(heading.at(Stage::Pausing));
    if goes_back {
        run.record(api);
    } else {
        run.save(api)?;
    }
    Ok(claims)
}

fn pause_one(api: &Api, writer: &Value, reason: &str) -> Result<()> {
    let Some(now) = api.reread(writer)?.filter(|now| !is_paused(now)) else { return Ok(()) };
    let mut change = writers::pause(&now);
    json_patch::merge(&mut change, &stop::mark(reason));
    api.patch(&now, change)?;
    api.say(&format!("paused {}", ObjectId::of(writer)));
    stop::record_event(api, &now, reason);
    Ok(())
}
