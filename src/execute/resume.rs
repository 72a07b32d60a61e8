//! Lets the paused writers of a move go on, with the claims and templates that go with their volumes.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::{managers, remove, roll, stop};
use crate::cluster::api::Api;
use crate::kinds::stateful_set;
use crate::kinds::workload::REPLICA_SET;
use crate::kinds::writers::{self, is_autoscaler};
use crate::model::object::{ObjectId, at, namespace, text, uid};
use crate::plan::handover::{difference, is_owned_by, template_of_revision};
use crate::plan::journal::{Heading, Journal};
use crate::plan::moving::DataMove;
use crate::plan::replacement::Replacement;
use crate::plan::saved;

/// Without `is_switched`, they have never left their old volumes.
pub(super) fn all(api: &Api, journal: &mut Journal, is_switched: bool) -> Result<()> {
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
            create_again(api, data_move, was, change)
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
fn create_again(api: &Api, data_move: &DataMove, was: &Value, change: impl Fn(&Value) -> Value) -> Result<()> {
    if let Some(now) = api.reread(was)? {
        let assessed = data_move.claims.iter().find_map(|claim| claim.assessed_set(&now));
        remove::orphan(api, &assessed.context("its deletion was not assessed")?)?;
        remove::await_gone(api, &now, false)?;
    }
    let wanted = change(was);
    let mut now = match api.by_name(was)? {
        Some(now) => now,
        None => {
            let first = at_current_revision(api, was)?.map_or(wanted.clone(), |stopped| change(&stopped));
            api.create(&Replacement::by_holdfast(saved::body_with_origin(&first)).write())?
        }
    };
    if stop::is_marked(&now) {
        now = roll::await_controller(api, &now)?;
        let mut patch = stop::unmark();
        patch["spec"] = difference(&now["spec"], &wanted["spec"]);
        now = api.patch(&now, patch)?;
    }
    api.say(&format!("resumed {}, with its other claim templates", ObjectId::of(was)));
    managers::restore(api, &now, was)
}

/// The set, stopped, with the template at which its partition holds pods back. A new set takes its first template for
/// the current one. None if it holds no pod back.
fn at_current_revision(api: &Api, set: &Value) -> Result<Option<Value>> {
    if stateful_set::partition(set) == 0 || !stateful_set::is_rolling(set) {
        return Ok(None);
    }
    let Some(template) = template_of_revision(api, set, text(set, "/status/currentRevision"))? else { return Ok(None) };
    let mut stopped = set.clone();
    stopped["spec"]["template"] = template;
    json_patch::merge(&mut stopped, &writers::pause(set));
    json_patch::merge(&mut stopped, &stop::mark("holdfast starts it once it has learnt its current revision."));
    Ok(Some(stopped))
}
