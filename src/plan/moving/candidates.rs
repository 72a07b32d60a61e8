//! Finds the claims whose data the operator wants moved, each with what takes its place.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use crate::kinds::references::claim_name;
use crate::kinds::workload::pod_template;
use crate::kinds::{Family, claim, placeholder, stateful_set};
use crate::model::object::{ObjectId, items, name, namespace, uid};
use crate::model::outcome::{Action, ClaimSuccession, Judged};
use crate::plan::Facts;
use crate::plan::recreate::PlanInput;
use crate::resolve::moves::NextObjects;

pub(in crate::plan) struct MoveCandidate {
    pub(super) source: Value,
    /// Null if it is not known what takes its place.
    pub(super) manifest: Value,
    /// The StatefulSet whose template made the source, with its metadata alone.
    pub(super) set: Option<Value>,
    /// The old and the new name of that template, if the set keeps its own name.
    pub(super) templates: Option<(String, String)>,
    /// The other StatefulSet whose template would make the successor, with its metadata alone.
    pub(super) new_set: Option<Value>,
}

impl MoveCandidate {
    fn of_claim(source: Value, manifest: Value) -> Self {
        Self { source, manifest, set: None, templates: None, new_set: None }
    }

    /// What the operator's consent names.
    pub(super) fn owner(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.source)
    }
}

/// `stream` holds the manifests of the outcome's objects, as they will be applied.
pub(in crate::plan) fn candidates(facts: &Facts, input: &PlanInput, stream: &[Value]) -> Result<Vec<MoveCandidate>> {
    if !input.run.policy.may_move_data() {
        return Ok(Vec::new());
    }
    let mut found = changed_claims(facts, input, stream)?;
    let objects = input.outcome.objects.iter().map(|judged| &judged.id).zip(stream).collect();
    let next = NextObjects { objects, live: input.live, run: input.run };
    let mut others = Vec::new();
    for succession in &input.outcome.successions {
        others.extend(of_succession(facts, &next, succession)?);
    }
    for succession in ways_to_placeholders(facts, &next)? {
        let returning = of_succession(facts, &next, &succession)?;
        let moves = |owner: &Value| input.run.policy.moves_data(&ObjectId::of(owner), owner);
        others.extend(returning.filter(|candidate| moves(candidate.owner())));
    }
    others.extend(renamed_claims(facts, input, &next)?);
    for candidate in others {
        if found.iter().all(|known| uid(&known.source) != uid(&candidate.source)) {
            found.push(candidate);
        }
    }
    Ok(found)
}

/// The marked claims, and those of the StatefulSets whose templates they no longer fit.
fn changed_claims(facts: &Facts, input: &PlanInput, stream: &[Value]) -> Result<Vec<MoveCandidate>> {
    let PlanInput { outcome, live, run, .. } = input;
    let mut found = Vec::new();
    for (Judged { id, action, skipped, .. }, manifest) in outcome.objects.iter().zip(stream) {
        if *skipped || !run.policy.moves_data(id, manifest) {
            continue;
        }
        let Some(now) = live.get(id).present() else { continue };
        let is_replaced = *action == Action::Recreate;
        match Family::of(&now) {
            Family::Claim if is_replaced && claim::has_data_for(&now, manifest) => {
                found.push(MoveCandidate::of_claim(now, manifest.clone()));
            }
            Family::StatefulSet if is_replaced || run.consents_to(&now) => {
                let claims = facts.all("v1", claim::KIND, namespace(&now))?;
                for succession in stateful_set::successions(&now, manifest, &claims, |new| run.policy.earlier_name(new))
                {
                    found.push(MoveCandidate {
                        source: succession.claim.clone(),
                        manifest: succession.manifest,
                        set: Some(metadata_of(&now)),
                        templates: Some(succession.templates),
                        new_set: None,
                    });
                }
            }
            _ => {}
        }
    }
    Ok(found)
}

fn metadata_of(set: &Value) -> Value {
    json!({"apiVersion": set["apiVersion"], "kind": set["kind"], "metadata": set["metadata"]})
}

/// A claim whose data follows its workload, across a rename or a change of kind.
fn of_succession(facts: &Facts, next: &NextObjects, succession: &ClaimSuccession) -> Result<Option<MoveCandidate>> {
    let ClaimSuccession { from, to, .. } = succession;
    let (Some(source), Some(mut manifest)) = (facts.read("v1", from)?, next.claim_named(to)) else { return Ok(None) };
    if !claim::has_data_for(&source, &manifest) {
        return Ok(None);
    }
    let sets = facts.all("apps/v1", stateful_set::KIND, namespace(&source))?;
    let set = sets.iter().find(|set| stateful_set::has_claim(set, &source));
    let is_stated = next.objects.iter().any(|(id, _)| *id == to);
    let new_set = if is_stated { None } else { next.maker_of(to) };
    if let (Some(set), Some(_)) = (set, new_set) {
        stateful_set::keep_grown_size(set, &source, &mut manifest);
    }
    let (set, new_set) = (set.map(metadata_of), new_set.map(metadata_of));
    Ok(Some(MoveCandidate { set, new_set, ..MoveCandidate::of_claim(source, manifest) }))
}

/// For each placeholder that the manifests would use, the way there from the claim that has its data. After a plain
/// rollback, no workload leads to that claim any more.
fn ways_to_placeholders(facts: &Facts, next: &NextObjects) -> Result<Vec<ClaimSuccession>> {
    let has_claims = |id: &&ObjectId| id.is("", claim::KIND) || id.is("apps", stateful_set::KIND);
    let homes = BTreeSet::from_iter(
        next.objects.iter().map(|(id, _)| *id).filter(has_claims).map(|id| id.namespace.as_deref()),
    );
    let mut found = Vec::new();
    for home in homes {
        let claims = facts.all("v1", claim::KIND, home)?;
        let renamed = |id: &ObjectId| placeholder::renamed_to(claims.iter().find(|claim| name(claim) == id.name)?);
        for to in claims.iter().filter(|claim| placeholder::is(claim)).map(ObjectId::of) {
            // It may have been renamed more than once.
            let from = std::iter::successors(renamed(&to), renamed).take(claims.len()).last();
            if let Some(from) = from.filter(|from| next.claim_named(from).is_none()) {
                found.push(ClaimSuccession { from, to, predecessor: None });
            }
        }
    }
    Ok(found)
}

/// The claims that leave the manifests, while another takes their place.
fn renamed_claims(facts: &Facts, input: &PlanInput, next: &NextObjects) -> Result<Vec<MoveCandidate>> {
    let PlanInput { outcome, run, .. } = input;
    let mut found = Vec::new();
    for id in &former_claims(input) {
        let removal = outcome.removed.iter().find(|removed| removed.id == *id);
        let stays = outcome.objects.iter().any(|judged| judged.id == *id)
            || removal.is_some_and(|removed| removed.action == Action::Pin);
        if stays {
            continue;
        }
        let successor = next.successor_of(id).map(|(_, manifest)| manifest);
        if successor.is_none() && !removal.is_some_and(|removed| removed.moves) {
            continue;
        }
        let successor = successor.cloned().unwrap_or_default();
        if let Some(source) = facts.read("v1", id)?
            && run.policy.moves_data(id, &source)
            && claim::has_data_for(&source, &successor)
        {
            found.push(MoveCandidate::of_claim(source, successor));
        }
    }
    Ok(found)
}

/// The claims that the release may have had so far.
fn former_claims(PlanInput { outcome, live, run, .. }: &PlanInput) -> BTreeSet<ObjectId> {
    let removed = outcome.removed.iter().filter(|removed| removed.moves);
    let mut claims = BTreeSet::from_iter(removed.map(|removed| removed.id.clone()));
    for Judged { id, skipped, .. } in &outcome.objects {
        // The workloads may be renamed too, so that no live object leads to the old claim.
        if id.is("", claim::KIND)
            && let Some(old) = run.policy.earlier_name(&id.name)
        {
            claims.insert(ObjectId { name: old.to_owned(), ..id.clone() });
        }
        if *skipped || id.namespace.is_none() {
            continue;
        }
        // Without a record of the release, only its workloads tell which claims it had.
        let now = live.get(id).present().unwrap_or_default();
        for name in items(pod_template(&now), "/spec/volumes").iter().map(claim_name) {
            if !name.is_empty() {
                claims.insert(ObjectId::new("", claim::KIND, id.namespace.as_deref(), name));
            }
        }
    }
    claims
}
