//! Stops what uses the claims of a move, and puts it back as it was.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{managers, remove, stop};
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::workload::CRON_JOB;
use crate::kinds::writers::{self, AUTOSCALER, Writers, is_paused};
use crate::model::object::{ObjectId, items, listing, uid};
use crate::plan::journal::{Heading, Journal, Stage};
use crate::plan::moving::{DataMove, writers_of};
use crate::plan::replacement::Replacement;
use crate::plan::saved;

/// Pauses all that uses the claims now, and waits until no pod does. A copy can take hours, so the plan's list is old.
pub(super) fn pause(api: &Api, run: &mut OpenRun) -> Result<()> {
    let claims = note_writers(api, run)?;
    let reason = format!(
        "holdfast has stopped it while run {} switches {} to another volume. If that run has died, `holdfast status` \
         tells how to finish or undo it.",
        run.name(),
        listing(&claims)
    );
    let starts_others = |writer: &&Value| writer["kind"] == CRON_JOB || writer["kind"] == AUTOSCALER;
    let (first, rest): (Vec<_>, Vec<_>) = run.journal.data_move.paused.iter().partition(starts_others);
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
    api.wait("the writers to stop", || {
        let pods = writers_of(api, &claims, Writers::with_pods)?.pods;
        Ok(if pods.is_empty() { None } else { Some(listing(&pods)) })
    })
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
    let found = writers_of(api, &claims, Writers::all)?;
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

/// Lets the writers go on. With `is_switched`, they get the names that the claims and templates now have.
pub(super) fn resume(api: &Api, journal: &mut Journal, is_switched: bool) -> Result<()> {
    let data_move = &journal.data_move;
    let rename = |workload: &Value| match journal.progress.heading {
        _ if !is_switched => workload.clone(),
        Heading::AllBack => data_move.switched_back(workload),
        Heading::Forward | Heading::ObjectsBack => data_move.switched(workload),
    };
    let (autoscalers, workloads): (Vec<_>, Vec<_>) = data_move.paused.iter().partition(|was| was["kind"] == AUTOSCALER);
    // One that cannot go on is no reason to leave the others paused.
    let mut result = Ok(());
    for was in workloads.into_iter().chain(autoscalers) {
        let renamed = rename(was);
        let resumed = if renamed["spec"]["volumeClaimTemplates"] == was["spec"]["volumeClaimTemplates"] {
            resume_one(api, was, rename)
        } else {
            create_again(api, data_move, was, &renamed)
        };
        result = result.and(resumed);
    }
    result?;
    journal.data_move.paused.clear();
    Ok(())
}

/// `was` is the writer as it was before its pause.
fn resume_one(api: &Api, was: &Value, rename: impl Fn(&Value) -> Value) -> Result<()> {
    let Some(mut now) = api.reread(was)? else { return Ok(()) };
    let mut spec = fields_to_restore(was, &now);
    let renamed = rename(&now);
    for key in ["template", "jobTemplate"] {
        if renamed["spec"][key] != now["spec"][key] {
            spec.insert(key.to_owned(), renamed["spec"][key].clone());
        }
    }
    if !spec.is_empty() || stop::is_marked(&now) {
        let mut change = stop::unmark();
        change["spec"] = spec.into();
        now = api.patch(&now, change)?;
        api.say(&format!("resumed {}", ObjectId::of(was)));
    }
    managers::restore(api, &now, was)?;
    stop::unmark_replica_sets(api, &now);
    Ok(())
}

/// The fields of its spec that still have the values of the pause. One that someone else has set meanwhile stays.
fn fields_to_restore(was: &Value, now: &Value) -> Map<String, Value> {
    let pause = writers::pause(was);
    let mut paused = now.clone();
    json_patch::merge(&mut paused, &pause);
    let mut fields = Map::new();
    for key in pause["spec"].as_object().into_iter().flat_map(Map::keys) {
        if now["spec"][key] == paused["spec"][key] && now["spec"][key] != was["spec"][key] {
            fields.insert(key.clone(), was["spec"][key].clone());
        }
    }
    fields
}

/// No update can rename a claim template. The set has no pods, and its claims stay.
fn create_again(api: &Api, data_move: &DataMove, was: &Value, renamed: &Value) -> Result<()> {
    if let Some(now) = api.reread(was)? {
        let assessed = data_move.claims.iter().find_map(|claim| claim.assessed_set(&now));
        remove::orphan(api, &assessed.context("its deletion was not assessed")?)?;
        remove::await_gone(api, &now, false)?;
    }
    let now = match api.by_name(was)? {
        Some(now) => now,
        None => api.create(&Replacement::by_holdfast(saved::body_of(renamed)).write())?,
    };
    api.say(&format!("resumed {}, with its claim templates renamed", ObjectId::of(was)));
    managers::restore(api, &now, was)
}
