//! Dry runs that tell whether a replacement would be of any use.

use anyhow::Result;
use serde_json::{Value, json};

use super::note::{Note, Unchecked};
use super::{Facts, write_of};
use crate::kinds::{self, Family, pod, quota, service, stateful_set, workload};
use crate::live::server::{Verb, Write};
use crate::live::status::Refusal;
use crate::model::object::{ObjectId, name, namespace, text};
use crate::model::path::{FieldPath, PathStep};

/// A name under which nothing exists, so that the server answers with the object that it would store.
const TRIAL_NAME: &str = "holdfast-trial";
/// The fields of a pod spec that admission looks up, with the kinds that they name.
const LOOKED_UP: [(&str, &str); 4] = [
    ("serviceAccountName", "ServiceAccount"),
    ("serviceAccount", "ServiceAccount"),
    ("priorityClassName", "PriorityClass"),
    ("runtimeClassName", "RuntimeClass"),
];

/// The server takes a workload whose pods it will refuse. `stream` may yet create what they name.
pub(super) fn admission_of_pods(facts: &Facts, successor: &Value, stream: &[Value]) -> Result<Option<Note>> {
    let family = Family::of(successor);
    if !family.runs_pods() || family == Family::Pod {
        return Ok(None);
    }
    let template = workload::pod_template(successor);
    let mut trial = json!({"apiVersion": "v1", "kind": pod::KIND, "spec": template["spec"], "metadata": {
        "name": format!("{:.40}-{TRIAL_NAME}", name(successor).replace('.', "-")), "namespace": namespace(successor),
        "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"],
    }});
    stateful_set::add_claim_volumes(successor, &mut trial);
    for (key, kind) in LOOKED_UP {
        let path = FieldPath::of(&["spec", key]);
        let is_named = |manifest: &&Value| manifest["kind"] == kind && name(manifest) == text(&trial, &path.pointer());
        if let Some(manifest) = stream.iter().find(is_named)
            && facts.by_name(manifest)?.is_none()
        {
            path.remove(&mut trial);
        }
    }
    let Err(status) = facts.dry_run(&write_of(&trial, Verb::Create, trial.clone()))? else { return Ok(None) };
    let why = facts.refusal(successor, &status);
    Ok(Some(match status.refusal() {
        refusal if is_lifted(facts, &refusal, &trial, stream)? => Note::UncheckedPods(Unchecked::LiftedByManifests),
        Refusal::Denied { .. }
        | Refusal::Invalid
        | Refusal::MissingReference(_)
        | Refusal::OutsideLimits
        | Refusal::PodSecurity => Note::RefusedPods { why },
        // The old pods count against the quota until they go.
        Refusal::OverQuota(excesses) if excesses.iter().all(|excess| excess.requested <= excess.limit) => {
            return Ok(None);
        }
        Refusal::OverQuota(_) => Note::RefusedPods { why },
        Refusal::Unauthorized => Note::UncheckedPods(Unchecked::MayNotCreatePods),
        _ => Note::UncheckedPods(Unchecked::Refused { why }),
    }))
}

/// Whether the stream changes the LimitRange or the Pod Security level that refuses a pod.
fn is_lifted(facts: &Facts, refusal: &Refusal, pod: &Value, stream: &[Value]) -> Result<bool> {
    let kind = match refusal {
        Refusal::OutsideLimits => quota::LIMIT_RANGE,
        Refusal::PodSecurity => "Namespace",
        _ => return Ok(false),
    };
    let level = kinds::namespace::pod_security_level;
    let lifts = |live: &Value, next: &Value| match refusal {
        Refusal::PodSecurity => Some(name(live)) == namespace(pod) && level(next) < level(live),
        _ => namespace(live) == namespace(pod) && !quota::is_within(pod, live) && quota::is_within(pod, next),
    };
    for next in stream.iter().filter(|manifest| manifest["kind"] == kind) {
        if facts.by_name(next)?.is_some_and(|live| lifts(&live, next)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The successor as the server would store it. None if it would not; its own dry run then tells why.
pub(super) fn as_stored(facts: &Facts, current: &Value, next: &Write) -> Result<Option<Value>> {
    let mut body = service::without_ports_of(&next.body, current);
    body["metadata"]["name"] = TRIAL_NAME.into();
    Ok(facts.dry_run(&Write { id: ObjectId::of(&body), verb: Verb::Create, body, ..next.clone() })?.ok())
}

/// The first of these fields that the server or a webhook sets on every create, so that its conflict would stay.
pub(super) fn lasting_conflict(
    facts: &Facts,
    current: &Value,
    next: &Write,
    fields: &[FieldPath],
) -> Result<Option<FieldPath>> {
    let Some(stored) = as_stored(facts, current, next)? else { return Ok(None) };
    for field in fields {
        let mut outward = std::iter::successors(Some(field.clone()), FieldPath::parent);
        let whole = outward.find(|path| !matches!(path.steps().last(), Some(PathStep::Index(_)))).unwrap_or_default();
        if !whole.steps().is_empty()
            && let (Some(stated), Some(stored)) = (whole.get(&next.body), whole.get(&stored))
            && stored != stated
            && Some(stored) == whole.get(current)
        {
            return Ok(Some(field.clone()));
        }
    }
    Ok(None)
}
