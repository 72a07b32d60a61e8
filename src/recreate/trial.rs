//! Dry runs that tell whether a replacement would be of any use.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, write_of};
use crate::kinds::deletion::{Hazard, Severity};
use crate::kinds::{self, Family, pod, quota, service, stateful_set, workload};
use crate::live::server::{Verb, Write};
use crate::live::status::Refusal;
use crate::model::object::{ObjectId, name, namespace, text};
use crate::model::path::{FieldPath, Step};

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
pub(super) fn admission_of_pods(api: &Api, successor: &Value, stream: &[Value]) -> Result<Option<Hazard>> {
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
        let is_named = |own: &&Value| own["kind"] == kind && name(own) == text(&trial, &path.pointer());
        if let Some(manifest) = stream.iter().find(is_named)
            && api.get_by_name(manifest)?.is_none()
        {
            path.remove(&mut trial);
        }
    }
    let Err(status) = api.dry_run(&write_of(&trial, Verb::Create, trial.clone()))? else { return Ok(None) };
    let why = api.refusal(successor, &status);
    let refused = Hazard { severity: Severity::Risk, text: format!("Its successor's pods would be refused: {why}.") };
    Ok(match status.refusal() {
        refusal if is_lifted(api, &refusal, &trial, stream)? => {
            Some(unchecked("these manifests lift what refuses them now"))
        }
        Refusal::Denied { .. }
        | Refusal::Invalid
        | Refusal::MissingReference(_)
        | Refusal::OutsideLimits
        | Refusal::PodSecurity => Some(refused),
        // The old pods count against the quota until they go.
        Refusal::OverQuota(excess) => excess.iter().any(|own| own.requested > own.limit).then_some(refused),
        Refusal::Unauthorized => Some(unchecked("this user may not create pods")),
        _ => Some(unchecked(&why)),
    })
}

/// Whether the stream changes the LimitRange or the Pod Security level that refuses a pod.
fn is_lifted(api: &Api, refusal: &Refusal, pod: &Value, stream: &[Value]) -> Result<bool> {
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
    for next in stream.iter().filter(|own| own["kind"] == kind) {
        if api.get_by_name(next)?.is_some_and(|live| lifts(&live, next)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unchecked(why: &str) -> Hazard {
    Hazard { severity: Severity::Note, text: format!("Whether its pods would be admitted was not checked: {why}.") }
}

/// The server or a webhook can set a field on every create, so that the replacement has the same conflict.
pub(super) fn same_conflict(api: &Api, current: &Value, next: &Write, fields: &[FieldPath]) -> Result<Option<Hazard>> {
    let mut body = service::without_ports_of(&next.body, current);
    body["metadata"]["name"] = TRIAL_NAME.into();
    let write = Write { id: ObjectId::of(&body), verb: Verb::Create, body, ..next.clone() };
    // Whether it can be created at all is found under its own name.
    let Ok(stored) = api.dry_run(&write)? else { return Ok(None) };
    let stays = |field: &&FieldPath| {
        let mut outward = std::iter::successors(Some((*field).clone()), FieldPath::parent);
        let whole = outward.find(|path| !matches!(path.steps().last(), Some(Step::Index(_)))).unwrap_or_default();
        let (stated, stored) = (whole.get(&next.body), whole.get(&stored));
        !whole.steps().is_empty()
            && stated.is_some()
            && stored.is_some()
            && stored != stated
            && stored == whole.get(current)
    };
    Ok(fields.iter().find(stays).map(|field| Hazard {
        severity: Severity::Obstacle,
        text: format!(
            "The server would give its successor the same {field} again, so the conflict would stay. Put the live \
             value in the manifest."
        ),
    }))
}
