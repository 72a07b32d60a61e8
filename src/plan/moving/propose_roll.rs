//! Finds the StatefulSets whose replicas move one at a time, and what stands in the way of that.

use anyhow::Result;
use serde_json::Value;

use super::{DataMove, RolledSet, SpecChange};
use crate::kinds::workload::{REVISION, pod_labels, wanted_pods};
use crate::kinds::{Family, pod, stateful_set};
use crate::live::server::Verb;
use crate::model::labels::selects;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, items, items_mut, name, namespace};
use crate::plan::note::Obstacle;
use crate::plan::recreate::PlanInput;
use crate::plan::review::{missing_right, refusal};
use crate::plan::{Facts, saved, trial, write_of};

const CLAIM_TEMPLATES: &str = "volumeClaimTemplates";

/// Adds the sets among the `running` workloads to the move's roll, and gives what stands in the way of each.
pub(super) fn add_sets(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    running: &[Value],
    data_move: &mut DataMove,
) -> Result<Vec<(ObjectId, Obstacle)>> {
    let mut obstacles = Vec::new();
    for set in running.iter().filter(|workload| Family::of(workload) == Family::StatefulSet) {
        let id = ObjectId::of(set);
        let own = data_move.claims.iter().filter(|claim| ObjectId::of(claim.owner()) == id);
        let templates = Vec::from_iter(own.filter_map(|claim| claim.templates.as_ref()));
        // No set can have pods on a template's old name beside pods on its new one.
        let is_renamed = templates.iter().any(|(old, new)| old != new);
        let shares_claim = data_move.claims.iter().any(|claim| pod::uses(set, &claim.source));
        if input.run.policy.all_at_once || wanted_pods(set) < 2 || templates.is_empty() || is_renamed || shares_claim {
            continue;
        }
        let Some(manifest) = stream.iter().find(|manifest| ObjectId::of(manifest) == id) else { continue };
        let moving = Vec::from_iter(templates.iter().map(|(old, _)| old.as_str()));
        match claim_templates_after(facts, set, manifest, &moving)? {
            Ok(after) => {
                data_move.changes.push(SpecChange::new(set, CLAIM_TEMPLATES, after));
                obstacles.extend(obstacle_to_eviction(facts, set)?.map(|obstacle| (id, obstacle)));
            }
            Err(obstacle) => obstacles.push((id, obstacle)),
        }
        data_move.roll.sets.push(RolledSet { set: set.clone(), is_touched: false, replacing: None });
    }
    Ok(obstacles)
}

/// The set's claim templates as the server stores them, with the manifest's in the place of those that move.
fn claim_templates_after(
    facts: &Facts,
    set: &Value,
    manifest: &Value,
    moving: &[&str],
) -> Result<Result<Value, Obstacle>> {
    for verb in ["create", "delete"] {
        if let Some(obstacle) = missing_right(facts, verb, set)? {
            return Ok(Err(obstacle));
        }
    }
    let mut stand_in = saved::body_of(set);
    for template in items_mut(&mut stand_in, "/spec/volumeClaimTemplates") {
        let stated = items(&manifest["spec"][CLAIM_TEMPLATES], "").iter().find(|new| name(new) == name(template));
        if let Some(stated) = stated.filter(|new| moving.contains(&name(new))) {
            *template = stated.clone();
        }
    }
    let write = write_of(set, Verb::Create, stand_in);
    if let Some(why) = refusal(facts, &write, set)? {
        return Ok(Err(Obstacle::CannotCreate { why }));
    }
    let mut stored = trial::as_stored(facts, set, &write)?.unwrap_or(write.body);
    Ok(Ok(stored["spec"][CLAIM_TEMPLATES].take()))
}

fn obstacle_to_eviction(facts: &Facts, set: &Value) -> Result<Option<Obstacle>> {
    for verb in ["get", "list", "delete"] {
        if !facts.may(verb, "apps/v1", &ObjectId::new("apps", REVISION, namespace(set), ""))? {
            return Ok(Some(Obstacle::MayNotOnKind { verb, kind: "ControllerRevisions" }));
        }
    }
    // A budget that has no room just now is waited for. One that cannot be read shows then too.
    if let List::Known(budgets) = facts.list("policy/v1", "PodDisruptionBudget", namespace(set))? {
        let is_of_set = |budget: &&Value| {
            let selector = &budget["spec"]["selector"];
            selector.is_object() && selects(selector, &pod_labels(set))
        };
        if let Some(budget) = budgets.iter().filter(is_of_set).find(|budget| never_has_room(budget)) {
            return Ok(Some(Obstacle::BudgetForbids(ObjectId::of(budget))));
        }
    }
    let pods = facts.all("v1", pod::KIND, namespace(set))?;
    let Some(pod) = pods.iter().find(|pod| stateful_set::has_pod(set, pod)) else { return Ok(None) };
    Ok(match facts.dry_run_eviction(pod)? {
        Err(status) if !status.delays_eviction() => {
            Some(Obstacle::CannotEvict { pod: ObjectId::of(pod), why: facts.refusal(pod, &status) })
        }
        Ok(_) | Err(_) => None,
    })
}

fn never_has_room(budget: &Value) -> bool {
    let count = |key: &str| budget["status"][key].as_u64().unwrap_or(0);
    count("expectedPods") > 0 && count("desiredHealthy") >= count("expectedPods")
}
