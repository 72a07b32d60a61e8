//! Explains what a merge keeps although the manifest contradicts it, with the command that clears the way.

use serde_json::{Value, json};

use super::{ApplyRequest, Category, Problem, verdict};
use crate::applier::Strategy;
use crate::kinds::validity;
use crate::model::command::ShellCommand;
use crate::model::path::{FieldPath, PathStep};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::words::first_few;
use crate::schema::ListType;
use crate::schema::diff::{shape_at, translate};

/// A longer patch is no help in a diagnostic.
const MAX_PATCH_BYTES: usize = 4000;

/// The problem for a struct whose `keys` do not go together after the merge. `is_broken` tells the same of a
/// normalized object. The problem's `also` has the places of the merged object that must go, and its `paths`, after
/// the first, the fields that the rule is about.
pub(super) fn problem(
    request: &ApplyRequest,
    rule: &str,
    node: &FieldPath,
    keys: &[&str],
    why: &str,
    is_broken: impl Fn(&Value) -> bool,
) -> Problem {
    let mut kept = Vec::new();
    keys.iter().for_each(|key| unsent(request, node.key(key), &mut kept));
    let new = request.prediction.as_ref().map_or(&Value::Null, |prediction| &prediction.new);
    if is_broken(&without(new, &kept)) {
        kept.clear();
    }
    for place in kept.clone().iter().rev() {
        let fewer = Vec::from_iter(kept.iter().filter(|other| *other != place).cloned());
        if !is_broken(&without(new, &fewer)) {
            kept = fewer;
        }
    }
    // The manifest has no position for an item that it lacks.
    let place = match kept.first() {
        Some(place) if place.last_key().is_none() => place.parent().unwrap_or_default(),
        Some(place) => place.clone(),
        None => keys.first().map_or_else(|| node.clone(), |key| node.key(key)),
    };
    let reason = format!("{why} The manifest is valid, but the merge keeps a leftover of the live object.");
    let mut problem = request.problem(Category::Leftover, rule, &place, reason);
    problem.finding.desired =
        request.upgrade.redactor.show(&request.rendered.id, &place, request.own_path(&place).get(&request.sent));
    problem.paths.extend(keys.iter().map(|key| node.key(key)));
    Problem { also: kept, ..problem }
}

/// Gives the leftovers of an object one command, the gentlest that works, and says what else it does.
pub(super) fn advise(request: &ApplyRequest, problems: &mut [Problem]) {
    let is_open = |problem: &&mut Problem| problem.category == Category::Leftover && problem.remedy.is_none();
    let mut leftovers = Vec::from_iter(problems.iter_mut().filter(is_open));
    if leftovers.is_empty() {
        return;
    }
    let places = leftovers.iter().flat_map(|leftover| &leftover.also);
    let mut kept = Vec::from_iter(places.filter_map(|place| in_live(request, place)));
    kept.sort();
    kept.dedup_by(|inner, outer| inner.is_within(outer));
    let fields = Vec::from_iter(leftovers.iter().flat_map(|leftover| &leftover.paths[1..]).cloned());
    let mut clearing = None;
    if leftovers.iter().all(|leftover| !leftover.also.is_empty()) {
        clearing = hand_over(request, &kept).or_else(|| remove(request, &kept));
    }
    let means = match clearing.or_else(|| overwrite(request, &kept, &fields)) {
        Some((patch, effect)) => {
            if let Some(last) = leftovers.last_mut() {
                last.finding.reason += &format!(" The command below {effect}.");
            }
            Means::Run(patch)
        }
        None => Means::EditLive(request.upgrade.run.target.kubectl(&["edit"], &request.rendered.id, &[])),
    };
    for leftover in leftovers {
        leftover.remedy = Some(Remedy::new(Goal::ClearLeftover, means.clone()));
    }
}

/// A command, and what it does.
type Clearing = (ShellCommand, String);

/// Server-side apply removes what only its manager owns, in the same write that brings the new values.
fn hand_over(request: &ApplyRequest, kept: &[FieldPath]) -> Option<Clearing> {
    let operations = request.method.hand_over(&request.live, request.decoder.shape, kept)?;
    let effect = format!("changes no value: it hands {} to the applier, which then removes it", names(kept));
    Some((command(request, operations)?, effect))
}

/// Under server-side apply, a default that the server puts straight back would be a leftover again.
fn remove(request: &ApplyRequest, kept: &[FieldPath]) -> Option<Clearing> {
    let applies = matches!(request.method.strategy, Strategy::Apply { .. });
    let command = worked_through(request, removals(request, kept))?;
    if applies {
        return None;
    }
    Some((command, format!("removes {} from the live object at once{}", names(kept), rollout(kept))))
}

/// Where the object cannot do without the leftover, the manifest's values take its place.
fn overwrite(request: &ApplyRequest, kept: &[FieldPath], fields: &[FieldPath]) -> Option<Clearing> {
    let (mut written, mut additions) = (Vec::new(), Vec::new());
    for field in fields {
        let (own, place) = (request.own_path(field), in_live(request, field)?);
        let Some(wanted) = own.get(&request.sent).filter(|wanted| place.get(&request.live) != Some(wanted)) else {
            continue;
        };
        if request.upgrade.redactor.show(&request.rendered.id, &own, Some(wanted)).is_masked() {
            return None;
        }
        additions.push(json!({"op": "add", "path": place.pointer(), "value": wanted}));
        written.push(place);
    }
    let command = worked_through(request, [removals(request, kept), additions].concat())?;
    let owner = match request.method.strategy {
        Strategy::Apply { .. } => ". kubectl-patch then owns it too, so the next change to it takes --force-conflicts",
        Strategy::Strategic | Strategy::ThreeWay | Strategy::TwoWay | Strategy::Replace => "",
    };
    let effect =
        format!("also writes the manifest's {} ahead of the upgrade{}{owner}", names(&written), rollout(&written));
    (!written.is_empty()).then_some((command, effect))
}

/// The command for a patch that leaves a valid object, which the manifest then updates without a leftover.
fn worked_through(request: &ApplyRequest, operations: Vec<Value>) -> Option<ShellCommand> {
    let mut patched = request.live.clone();
    let patch: json_patch::Patch = serde_json::from_value(operations.clone().into()).ok()?;
    json_patch::patch(&mut patched, &patch).ok()?;
    let (old, new) = (&request.prediction.as_ref()?.old, request.decoder.normalize(&patched).0);
    let is_valid = match request.decoder.schema {
        Some(schema) => schema.validate(&new, Some(old), true).is_empty(),
        None => validity::errors(old, &new, request.decoder.shape, request.upgrade.version).violations.is_empty(),
    };
    let again = verdict::by_rules(&request.retried(request.method.clone(), patched));
    command(request, operations).filter(|_| is_valid && !again.has(Category::Leftover))
}

fn command(request: &ApplyRequest, operations: Vec<Value>) -> Option<ShellCommand> {
    let patch = (!operations.is_empty()).then(|| Value::from(operations).to_string())?;
    let command =
        request.upgrade.run.target.kubectl(&["patch"], &request.rendered.id, &["--type", "json", "-p", &patch]);
    (patch.len() <= MAX_PATCH_BYTES).then_some(command)
}

/// Each item on the way is tested by its key, so that the patch fails if the list has changed.
fn removals(request: &ApplyRequest, kept: &[FieldPath]) -> Vec<Value> {
    let mut operations = Vec::new();
    for place in kept {
        for item in std::iter::successors(Some(place.clone()), FieldPath::parent) {
            let list = shape_at(request.decoder.shape, &item.parent().unwrap_or_default());
            if let (Some(PathStep::Index(_)), ListType::Keyed(keys)) = (item.steps().last(), list.patch_list_type()) {
                let key = item.key(keys[0]);
                let test = json!({"op": "test", "path": key.pointer(), "value": key.get(&request.live)});
                operations.extend((!operations.contains(&test)).then_some(test));
            }
        }
    }
    operations.extend(kept.iter().rev().map(|place| json!({"op": "remove", "path": place.pointer()})));
    operations
}

fn rollout(places: &[FieldPath]) -> &'static str {
    let in_template = places.iter().any(|place| place.is_within(&FieldPath::of(&["spec", "template"])));
    if in_template { ", which starts a rollout of the old pods with that change; upgrade right after it" } else { "" }
}

fn names(places: &[FieldPath]) -> String {
    first_few(places.iter().map(FieldPath::to_string))
}

fn in_live(request: &ApplyRequest, place: &FieldPath) -> Option<FieldPath> {
    translate(place, request.merged(), &request.live, request.decoder.shape)
}

/// Collects the outermost places, at or under `place` of the merged object, that only the live object brings.
fn unsent(request: &ApplyRequest, place: FieldPath, kept: &mut Vec<FieldPath>) {
    let Some(merged) = place.get(request.merged()) else { return };
    let own = translate(&place, request.merged(), &request.sent, request.decoder.shape);
    match (own.and_then(|found| found.get(&request.sent)).filter(|found| !found.is_null()), merged) {
        (None, _) => kept.extend(in_live(request, &place).and_then(|at| at.get(&request.live)).map(|_| place)),
        (Some(_), Value::Object(map)) => map.keys().for_each(|key| unsent(request, place.key(key), kept)),
        (Some(_), Value::Array(list)) => (0..list.len()).for_each(|at| unsent(request, place.index(at), kept)),
        (Some(_), _) => {}
    }
}

/// The places are in the order of a walk, so that removing them from the last one keeps the positions right.
fn without(object: &Value, places: &[FieldPath]) -> Value {
    let mut rest = object.clone();
    places.iter().rev().for_each(|place| drop(place.remove(&mut rest)));
    rest
}
