//! Stops what uses the claims of a move, and puts it back as it was.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::{managers, remove, stop};
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::workload::{CRON_JOB, REPLICA_SET};
use crate::kinds::writers::{self, SCALED_OBJECT, Writers, is_autoscaler, is_or_scales, is_paused};
use crate::model::object::{ObjectId, at, items, listing, namespace, uid};
use crate::plan::handover::{difference, is_owned_by};
use crate::plan::journal::{Heading, Journal, Stage};
use crate::plan::moving::{DataMove, FindWriters, writers_of};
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

/// Lets the writers go on. With `is_switched`, they get the claims and templates that go with their volumes now.
pub(super) fn resume(api: &Api, journal: &mut Journal, is_switched: bool) -> Result<()> {
    api.downtime.set(None);
    let goes_back = journal.progress.heading == Heading::AllBack;
    let data_move = &mut journal.data_move;
    if is_switched && goes_back {
        // The way back has found these stopped already.
        let retired = std::mem::take(&mut data_move.retired);
        data_move.paused.retain(|was| retired.iter().all(|earlier| uid(earlier) != uid(was)));
        data_move.paused.extend(retired);
    }
    let change = |workload: &Value| match (is_switched, goes_back) {
        (false, _) => workload.clone(),
        (true, true) => data_move.switched_back(workload),
        (true, false) => data_move.switched(workload),
    };
    let stays_stopped = |was: &Value| is_switched && !goes_back && data_move.retires(was);
    let (autoscalers, workloads): (Vec<_>, Vec<_>) = data_move.paused.iter().partition(|was| is_autoscaler(was));
    // One that cannot go on is no reason to leave the others paused.
    let mut result = Ok(());
    for was in workloads.into_iter().chain(autoscalers) {
        let changed = change(was);
        let resumed = if stays_stopped(was) {
            retire(api, was)
        } else if changed["spec"]["volumeClaimTemplates"] == was["spec"]["volumeClaimTemplates"] {
            resume_one(api, was, change)
        } else {
            create_again(api, data_move, was, &changed)
        };
        result = result.and(resumed);
    }
    result?;
    let retired = Vec::from_iter(data_move.paused.iter().filter(|was| stays_stopped(was)).cloned());
    data_move.retired.extend(retired);
    data_move.paused.clear();
    Ok(())
}

/// Leaves a workload stopped, and says that this is meant to last.
fn retire(api: &Api, was: &Value) -> Result<()> {
    let Some(now) = api.reread(was)? else { return Ok(()) };
    let now = api.patch(&now, stop::mark("holdfast has stopped it for good, since its successor has its data."))?;
    api.say(&format!("{} stays stopped", ObjectId::of(was)));
    managers::restore(api, &now, was)
}

/// `was` is the writer as it was before its pause.
fn resume_one(api: &Api, was: &Value, change: impl Fn(&Value) -> Value) -> Result<()> {
    let Some(mut now) = api.reread(was)? else { return Ok(()) };
    let mut patch = stop::unmark();
    let mut spec = fields_to_restore(was, &now, "/spec");
    let annotations = fields_to_restore(was, &now, "/metadata/annotations");
    let changed = change(&now);
    for key in ["template", "jobTemplate"] {
        if changed["spec"][key] != now["spec"][key] {
            spec.insert(key.to_owned(), difference(&now["spec"][key], &changed["spec"][key]));
        }
    }
    if now["spec"]["paused"] == true && spec.contains_key("template") {
        change_replica_sets(api, &now, &change)?;
    }
    if !spec.is_empty() || !annotations.is_empty() || stop::is_marked(&now) {
        patch["spec"] = spec.into();
        for (key, value) in annotations {
            patch["metadata"]["annotations"][key] = value;
        }
        now = api.patch(&now, patch)?;
        api.say(&format!("resumed {}", ObjectId::of(was)));
    }
    managers::restore(api, &now, was)?;
    stop::unmark_replica_sets(api, &now);
    Ok(())
}

/// A paused Deployment makes no ReplicaSet for a claim's new name, and scales up one that it has.
fn change_replica_sets(api: &Api, deployment: &Value, change: impl Fn(&Value) -> Value) -> Result<()> {
    let sets = api.selected("apps/v1", REPLICA_SET, namespace(deployment), &deployment["spec"]["selector"])?;
    for set in sets.iter().filter(|set| is_owned_by(set, deployment)) {
        let changed = change(set);
        if changed != *set {
            api.patch(set, json!({"spec": difference(&set["spec"], &changed["spec"])}))?;
        }
    }
    Ok(())
}

/// The fields of one part of it that still have the values of the pause. One that someone else has set meanwhile stays.
fn fields_to_restore(was: &Value, now: &Value, part: &str) -> Map<String, Value> {
    let pause = writers::pause(was);
    let mut paused = now.clone();
    json_patch::merge(&mut paused, &pause);
    let [was, now, paused] = [was, now, &paused].map(|object| at(object, part));
    let mut fields = Map::new();
    for key in at(&pause, part).as_object().into_iter().flat_map(Map::keys) {
        if now[key] == paused[key] && now[key] != was[key] {
            fields.insert(key.clone(), was[key].clone());
        }
    }
    fields
}

/// No update can change a claim template. The set has no pods, and its claims stay.
fn create_again(api: &Api, data_move: &DataMove, was: &Value, changed: &Value) -> Result<()> {
    if let Some(now) = api.reread(was)? {
        let assessed = data_move.claims.iter().find_map(|claim| claim.assessed_set(&now));
        remove::orphan(api, &assessed.context("its deletion was not assessed")?)?;
        remove::await_gone(api, &now, false)?;
    }
    let now = match api.by_name(was)? {
        Some(now) => now,
        None => api.create(&Replacement::by_holdfast(saved::body_with_origin(changed)).write())?,
    };
    api.say(&format!("resumed {}, with its other claim templates", ObjectId::of(was)));
    managers::restore(api, &now, was)
}
