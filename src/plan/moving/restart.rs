//! Lets a workload start from its move with the manifest's pod template, so that it is stopped only once.
//!
//! That is before the applier has run, so the new pods must need nothing else from it.

use anyhow::Result;
use serde_json::{Value, json};

use super::{DataMove, SpecChange};
use crate::applier::{Decoder, Method, Prediction};
use crate::kinds::workload::{pod_labels, rolls, wanted_pods};
use crate::kinds::{Family, pod, stateful_set};
use crate::model::labels::selects;
use crate::model::object::{ObjectId, namespace, text};
use crate::model::outcome::Action;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::plan::handover::difference;
use crate::plan::note::{Note, SecondRestart, ids};
use crate::plan::recreate::PlanInput;
use crate::plan::replace::early_hooks;
use crate::plan::review::has_same_substance;
use crate::plan::{Facts, patch_of};
use crate::schema::Shape;

/// What a pod may depend on without naming it.
const UNNAMED_NEEDS: [&str; 6] =
    ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "NetworkPolicy"];

/// Adds the new templates of the `running` workloads to the move, and gives a note for each whose template changes.
pub(super) fn add_templates(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    running: &[Value],
    data_move: &mut DataMove,
) -> Result<Vec<(ObjectId, Note)>> {
    let mut notes = Vec::new();
    for live in running.iter().filter(|workload| rolls(workload)) {
        let id = ObjectId::of(live);
        let Some(manifest) = stream.iter().find(|manifest| ObjectId::of(manifest) == id) else { continue };
        // The applier's update would restart no pod of these.
        if live["spec"]["paused"] == true || is_on_delete(manifest) {
            continue;
        }
        let switched = data_move.switched(live);
        let predicted = predict(input, manifest, &switched);
        if predicted.new["spec"]["template"] == predicted.old["spec"]["template"] {
            continue;
        }
        let note = match template_to_start_with(facts, input, stream, data_move, live, &predicted.merged)? {
            Ok(after) => {
                data_move.changes.push(SpecChange::new(live, "template", after));
                Note::StartsWithNewTemplate(id.clone())
            }
            Err(cause) => Note::RestartsAgain(id.clone(), cause),
        };
        notes.push((id, note));
    }
    Ok(notes)
}

fn is_on_delete(workload: &Value) -> bool {
    workload["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// What the applier would make of a live object of a built-in kind.
fn predict(input: &PlanInput, manifest: &Value, live: &Value) -> Prediction {
    let id = ObjectId::of(manifest);
    let shape = Shape::of(text(manifest, "/apiVersion"), &id.kind).unwrap_or(Shape::Unknown);
    let version = input.live.version.unwrap_or(KubeVersion::NEWEST);
    let mut live = live.clone();
    let method = Method::of(&id, Some(&mut live), shape, input.live, input.run);
    Decoder { shape, schema: None, version, knows_fields: false }.predict(&id, manifest, &live, &method)
}

/// The template of `next` as the server would store it, or why the workload cannot have it yet.
fn template_to_start_with(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    data_move: &DataMove,
    live: &Value,
    next: &Value,
) -> Result<Result<Value, SecondRestart>> {
    let hooks = early_hooks(input);
    if !hooks.is_empty() {
        return Ok(Err(SecondRestart::Hooks(hooks)));
    }
    let is_moved =
        |other: &Value| data_move.claims.iter().any(|claim| ObjectId::of(&claim.target.body) == ObjectId::of(other));
    let needed = stream.iter().filter(|other| !is_moved(other) && may_need(next, other));
    let needed = ids(needed.filter(|other| has_yet_to_be_applied(input, other)));
    if !needed.is_empty() {
        return Ok(Err(SecondRestart::Needs(needed)));
    }
    if !can_take_template(input, data_move, live, next) {
        return Ok(Err(SecondRestart::OtherChanges));
    }
    let change = difference(&live["spec"]["template"], &next["spec"]["template"]);
    Ok(match facts.dry_run(&patch_of(live, json!({"spec": {"template": change}})))? {
        Ok(mut stored) => Ok(stored["spec"]["template"].take()),
        Err(_) => Err(SecondRestart::OtherChanges),
    })
}

fn may_need(workload: &Value, other: &Value) -> bool {
    let selector = &other["spec"]["selector"];
    let is_its_service = Family::of(other) == Family::Service
        && namespace(other) == namespace(workload)
        && selects(&json!({"matchLabels": selector}), &pod_labels(workload));
    is_its_service || pod::uses(workload, other) || UNNAMED_NEEDS.contains(&text(other, "/kind"))
}

fn has_yet_to_be_applied(input: &PlanInput, manifest: &Value) -> bool {
    let Some(live) = input.live.get(&ObjectId::of(manifest)).present() else { return true };
    let predicted = predict(input, manifest, &live);
    !has_same_substance(&predicted.old, &predicted.new)
}

/// Whether the new template goes with the rest of the workload as the move leaves it.
fn can_take_template(input: &PlanInput, data_move: &DataMove, live: &Value, next: &Value) -> bool {
    let id = ObjectId::of(live);
    let claim_templates = FieldPath::of(&["spec", "volumeClaimTemplates"]);
    let replaced = input.outcome.with_action(Action::Recreate).filter(|judged| judged.id == id);
    let only_claims_conflict =
        replaced.flat_map(|judged| &judged.findings).all(|finding| finding.path.is_within(&claim_templates));
    if !only_claims_conflict || !stateful_set::has_same_volumes(&data_move.switched(live), next) {
        return false;
    }
    // It would go on after a replica's turn, before its own claims have moved.
    if data_move.claims.iter().any(|claim| pod::uses(live, &claim.source) && data_move.roll.replica_of(claim).is_some())
    {
        return false;
    }
    if Family::of(live) != Family::StatefulSet {
        return true;
    }
    let has_same_strategy = !is_on_delete(live) && stateful_set::partition(live) == stateful_set::partition(next);
    let Some(set) = data_move.roll.sets.iter().position(|rolled| ObjectId::of(&rolled.set) == id) else {
        return has_same_strategy && stateful_set::partition(live) == 0;
    };
    // Its controller would roll a replica that has no turn, while another is held.
    let replicas = data_move.claims.iter().filter_map(|claim| data_move.roll.replica_of(claim));
    let places = Vec::from_iter(
        replicas
            .filter(|replica| replica.set == set)
            .filter_map(|replica| stateful_set::place_of(live, &replica.pod.name)),
    );
    has_same_strategy && (0..wanted_pods(live)).all(|place| places.contains(&place))
}
