//! A StatefulSet whose replicas move one at a time: its claim templates, and its state between two evictions.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::wait::NOT_CAUGHT_UP;
use super::{handover, managers, remove, stateful};
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::workload::{REVISION, REVISION_LABEL, is_behind};
use crate::kinds::writers::is_gated;
use crate::live::server::Write;
use crate::model::object::{ObjectId, has_condition, is_terminating, namespace, text};
use crate::plan::handover::{HandedWorkload, difference};
use crate::plan::journal::{Heading, Progress, Stage};
use crate::plan::moving::{DataMove, SetShape};
use crate::plan::review::has_same_substance;

pub(super) fn live_set(api: &Api, set: &Value) -> Result<Value> {
    api.by_name(set)?.with_context(|| format!("something else has deleted {}", ObjectId::of(set)))
}

/// Its controller makes a missing claim from the template, and that must be one which fits the new volume.
pub(super) fn change_claim_templates(api: &Api, run: &mut OpenRun, at: usize) -> Result<()> {
    let data_move = &mut run.journal.data_move;
    let rolled = &data_move.roll.sets[at];
    if rolled.is_touched {
        return Ok(());
    }
    let mut now = live_set(api, &rolled.set)?;
    data_move.ensure_known(api, std::slice::from_ref(&now))?;
    now["spec"]["replicas"] = rolled.set["spec"]["replicas"].clone();
    ensure!(has_same_substance(&now, &rolled.set), "{} has changed since the plan", ObjectId::of(&now));
    let templates = data_move.after_roll(at, SetShape::New, true)["volumeClaimTemplates"].take();
    data_move.roll.sets[at].is_touched = true;
    run.save(api)?;
    create_again(api, run, at, &templates)
}

pub(super) fn restore_claim_templates(api: &Api, run: &mut OpenRun, at: usize) -> Result<()> {
    let templates = run.journal.data_move.roll.sets[at].set["spec"]["volumeClaimTemplates"].clone();
    create_again(api, run, at, &templates)
}

/// Gives the set these claim templates, unless it has them. Its pods go on running.
fn create_again(api: &Api, run: &mut OpenRun, at: usize, templates: &Value) -> Result<()> {
    let rolled = &mut run.journal.data_move.roll.sets[at];
    let now = await_controller(api, &rolled.set)?;
    if now["spec"]["volumeClaimTemplates"] == *templates {
        return Ok(());
    }
    rolled.replacing = Some(HandedWorkload::to_claim_templates(api, &now, templates)?);
    run.save(api)?;
    complete(api, &mut run.journal.data_move, at)?;
    run.save(api)
}

/// Goes on with creating the set again, from wherever that has stopped.
pub(super) fn complete(api: &Api, data_move: &mut DataMove, at: usize) -> Result<()> {
    let Some(handed) = &mut data_move.roll.sets[at].replacing else { return Ok(()) };
    if let Some(now) = api.reread(&handed.from)? {
        // Something may have scaled it since a kill.
        handed.next.body["spec"]["replicas"] = now["spec"]["replicas"].clone();
        remove::orphan(api, &handed.assessed().after_own_change(&now))?;
    }
    remove::await_name_free(api, &handed.from, false)?;
    if api.by_name(&handed.from)?.is_none() {
        api.create(&Write { body: handed.first_successor(), ..handed.next.write() })?;
        api.say(&format!("created {}, which takes its pods over", handed.id()));
    }
    handover::keep_revisions(api, handed)?;
    handover::release(api, handed)?;
    data_move.roll.sets[at].replacing = None;
    Ok(())
}

/// The set, once its controller has seen its spec.
pub(super) fn await_controller(api: &Api, set: &Value) -> Result<Value> {
    let mut now = Value::Null;
    api.wait(&format!("the controller of {}", ObjectId::of(set)), || {
        now = live_set(api, set)?;
        Ok(if is_behind(&now) { Some(NOT_CAUGHT_UP.to_owned()) } else { None })
    })?;
    Ok(now)
}

/// Gives the set a pod template which its controller uses only for a pod that is missing.
pub(super) fn set_template(api: &Api, now: &Value, template: &Value) -> Result<Value> {
    if now["spec"]["template"] != *template {
        let strategy = json!({"type": "OnDelete", "rollingUpdate": null});
        let change = difference(&now["spec"]["template"], template);
        api.patch(now, json!({"spec": {"template": change, "updateStrategy": strategy}}))?;
    }
    await_controller(api, now)
}

/// Whether the set's pod template is one that the move has given it, or the one that it had.
pub(super) fn has_known_template(data_move: &DataMove, at: usize, now: &Value) -> bool {
    let template = &now["spec"]["template"];
    is_gated(now)
        || *template == data_move.roll.sets[at].set["spec"]["template"]
        || Some(template) == data_move.new_template(at).as_ref()
}

/// Takes the gate out of the set, and gives it the template and the strategy of `spec`. `label_pods` gets the set in
/// between, while its controller would replace no pod.
pub(super) fn come_to_rest(
    api: &Api,
    data_move: &DataMove,
    at: usize,
    spec: &Value,
    label_pods: impl FnOnce(&Value) -> Result<()>,
) -> Result<Value> {
    let was = &data_move.roll.sets[at].set;
    let mut now = live_set(api, was)?;
    // What someone else has set meanwhile stays.
    if has_known_template(data_move, at, &now) {
        now = set_template(api, &now, &spec["template"])?;
    }
    label_pods(&now)?;
    if now["spec"]["updateStrategy"] != spec["updateStrategy"] {
        let change = difference(&now["spec"]["updateStrategy"], &spec["updateStrategy"]);
        now = api.patch(&now, json!({"spec": {"updateStrategy": change}}))?;
    }
    managers::restore(api, &now, was)?;
    Ok(now)
}

/// `kubectl rollout undo` would bring the gate back from these.
pub(super) fn delete_gated_revisions(api: &Api, set: &Value) -> Result<()> {
    for revision in api.selected("apps/v1", REVISION, namespace(set), &set["spec"]["selector"])?.iter() {
        let mut stored = set.clone();
        stored["spec"]["template"] = revision["data"]["spec"]["template"].clone();
        if is_gated(&stored) {
            remove::delete_leftover(api, revision, |_| true)?;
        }
    }
    Ok(())
}

pub(super) fn begin_next_turn(api: &Api, run: &mut OpenRun) -> Result<()> {
    run.journal.data_move.begin_next_turn();
    run.journal.enter(Heading::Forward.at(Stage::Copying));
    run.save(api)
}

/// Leaves the set as the end of the roll has it.
pub(super) fn release(api: &Api, run: &mut OpenRun, at: usize, shape: SetShape, has_moved: bool) -> Result<()> {
    let data_move = &run.journal.data_move;
    if !data_move.roll.sets[at].is_touched {
        return Ok(());
    }
    let spec = data_move.after_roll(at, shape, has_moved);
    let had_new_template = data_move.new_template(at).is_some();
    let now = come_to_rest(api, data_move, at, &spec, |_| Ok(()))?;
    if shape == SetShape::Old && had_new_template {
        replace_stuck_pods(api, &await_controller(api, &now)?)?;
    }
    create_again(api, run, at, &spec["volumeClaimTemplates"])
}

/// A controller does not roll back a pod that has never become ready.
fn replace_stuck_pods(api: &Api, set: &Value) -> Result<()> {
    let revisions = [text(set, "/status/currentRevision"), text(set, "/status/updateRevision")];
    for pod in stateful::pods(api, set)? {
        let is_outdated = !revisions.contains(&pod["metadata"]["labels"][REVISION_LABEL].as_str().unwrap_or_default());
        if is_outdated && !has_condition(&pod, "Ready") && !is_terminating(&pod) {
            remove::delete_leftover(api, &pod, |_| true)?;
        }
    }
    Ok(())
}

/// Leaves in the journal only what has come about.
pub(super) fn end(api: &Api, run: &mut OpenRun, keeps_turn: bool, next: Progress) -> Result<()> {
    let data_move = &mut run.journal.data_move;
    let mut made = Vec::new();
    for change in &data_move.changes {
        if api.by_name(&change.workload)?.is_some_and(|now| now["spec"][&change.key] == change.after) {
            made.push(change.clone());
        }
    }
    data_move.changes = made;
    data_move.end_roll(keeps_turn);
    run.journal.enter(next);
    run.record(api);
    Ok(())
}
