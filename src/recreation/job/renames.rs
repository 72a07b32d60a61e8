//! The changes of an intent that take data to a claim of another name.
//!
//! They are the same with a cluster and without one, so they name a StatefulSet's claims by their template.

use serde_json::Value;

use super::changes::MarkedRun;
use super::intent::{ChangeAction, IntendedChange, IntendedField};
use crate::kinds::references::claim_name;
use crate::kinds::{Family, claim, mounts, pod, stateful_set};
use crate::model::helm::is_hook;
use crate::model::object::{ObjectId, text};
use crate::model::outcome::{ClaimSuccession, DeleteCause, Verdict};
use crate::model::path::FieldPath;
use crate::resolve::moves::NextObjects;

/// The changes for the data that follows a rename, or why no Job can make them.
pub(crate) fn changes_of(marked: &MarkedRun) -> Result<Vec<IntendedChange>, String> {
    let MarkedRun { outcome, live, run, .. } = *marked;
    let objects = outcome.objects.iter().map(|judged| (&judged.id, marked.manifest(judged))).collect();
    let next = NextObjects { objects, live, run };
    let mut successions = outcome.successions.clone();
    for removed in outcome.removed.iter().filter(|removed| removed.moves && removed.cause == DeleteCause::Dropped) {
        if successions.iter().all(|known| known.from != removed.id)
            && let Some((to, _)) = next.successor_of(&removed.id)
        {
            successions.push(ClaimSuccession { from: removed.id.clone(), to: to.clone(), predecessor: None });
        }
    }

    let mut changes = Vec::new();
    for succession in &successions {
        let going = predecessors(marked, succession);
        let mut own = vec![move_of(succession, &next, &going)?];
        for (id, workload) in &going {
            own.push(IntendedChange::new(ChangeAction::Retire, text(workload, "/apiVersion"), id));
        }
        own.extend(expected(marked, &succession.to));
        for change in own {
            if !changes.contains(&change) {
                changes.push(change);
            }
        }
    }
    Ok(changes)
}

/// The workloads that have the claim, and that the manifests drop.
fn predecessors(marked: &MarkedRun, succession: &ClaimSuccession) -> Vec<(ObjectId, Value)> {
    let dropped = marked.outcome.removed.iter().map(|removed| &removed.id);
    let mut found = Vec::<(ObjectId, Value)>::new();
    for id in succession.predecessor.iter().chain(dropped) {
        let Some(workload) = marked.live.last_known(id) else { continue };
        if has_claim(id, &workload, &succession.from) && found.iter().all(|(known, _)| known != id) {
            found.push((id.clone(), workload));
        }
    }
    found
}

/// A Job or a hook runs beside the application by design, and succeeds nothing.
fn has_claim(id: &ObjectId, workload: &Value, claim: &ObjectId) -> bool {
    let family = Family::of(workload);
    let mounts = pod::names(workload, claim::KIND, &claim.name) || makes(workload, claim);
    family.runs_pods() && !family.runs_once() && !is_hook(workload) && id.namespace == claim.namespace && mounts
}

fn makes(workload: &Value, claim: &ObjectId) -> bool {
    Family::of(workload) == Family::StatefulSet && stateful_set::claim_named(workload, claim).is_some()
}

fn move_of(
    ClaimSuccession { from, to, .. }: &ClaimSuccession,
    next: &NextObjects,
    going: &[(ObjectId, Value)],
) -> Result<IntendedChange, String> {
    if from.namespace != to.namespace {
        return Err(format!("{to} is in another namespace than {from}"));
    }
    let mut change = IntendedChange::new(ChangeAction::Move, "v1", from);
    change.to = Some(to.name.clone());
    change.release = next.run.target.release.as_ref().map(|release| {
        format!("{}/{}", next.run.target.namespace.as_ref().unwrap_or(&release.namespace), release.name)
    });
    if let Some((_, stated)) = next.objects.iter().find(|(id, _)| *id == to) {
        change.fields.push(IntendedField::new(&FieldPath::of(&["spec"]), &Value::Null, stated));
        let class = FieldPath::of(&["metadata", "annotations", claim::BETA_CLASS]);
        let last = next.live.last_known(from).unwrap_or_default();
        if class.get(stated).or(class.get(&last)).is_some() {
            change.fields.push(IntendedField::new(&class, &last, stated));
        }
    } else if going.iter().any(|(_, workload)| makes(workload, from)) {
        let for_each_ordinal = |name: &str| format!("{}*", name.trim_end_matches(|last: char| last.is_ascii_digit()));
        change.object.name = for_each_ordinal(&from.name);
        change.to = Some(for_each_ordinal(&to.name));
    }
    Ok(change)
}

/// The new workloads that will have a claim.
fn expected(marked: &MarkedRun, claim: &ObjectId) -> Vec<IntendedChange> {
    let mut found = Vec::new();
    for judged in &marked.outcome.objects {
        let (id, manifest) = (&judged.id, marked.manifest(judged));
        let is_new = judged.verdict == Verdict::New || marked.live.last_known(id).is_none();
        let Some(spec) = mounts::pod_spec_path(manifest).filter(|_| is_new && has_claim(id, manifest, claim)) else {
            continue;
        };
        let mut outline = manifest.clone();
        if let Some(Value::Array(volumes)) = spec.key("volumes").get_mut(&mut outline) {
            volumes.retain(|volume| !claim_name(volume).is_empty());
        }
        let mut paths = vec![spec.key("volumes")];
        if Family::of(manifest) == Family::StatefulSet {
            paths.extend(["selector", "volumeClaimTemplates"].map(|key| FieldPath::of(&["spec", key])));
        }
        let mut change = IntendedChange::new(ChangeAction::Expect, &judged.api_version, id);
        change.fields = paths.iter().map(|path| IntendedField::new(path, &Value::Null, &outline)).collect();
        change.fields.retain(|field| !field.to.is_null() && field.to != Value::Array(Vec::new()));
        found.push(change);
    }
    found
}

/// What consent names for the moves: the retired StatefulSet whose template has made a claim, or else the claim.
pub(super) fn owners(changes: &[IntendedChange]) -> Vec<ObjectId> {
    let mut found = Vec::new();
    for source in changes.iter().filter(|change| change.action == ChangeAction::Move).map(|change| change.object.id()) {
        let is_maker = |set: &ObjectId| {
            let ends_with_set = |(stem, _): (&str, &str)| stem.ends_with(&format!("-{}", set.name));
            set.is("apps", stateful_set::KIND) && source.name.rsplit_once('-').is_some_and(ends_with_set)
        };
        let retired = changes.iter().filter(|change| change.action == ChangeAction::Retire);
        found.extend(retired.map(|change| change.object.id()).filter(is_maker));
        if !source.name.ends_with('*') {
            found.push(source);
        }
    }
    found
}
