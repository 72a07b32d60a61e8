//! StatefulSets, whose pods and claims can outlive them.

use serde_json::{Value, json};

use super::deletion::{Assessor, Deleter, Severity};
use super::{Family, Kind, Read, claim, pod, workload};
use crate::model::labels::{labels, selects};
use crate::model::lookup::Query;
use crate::model::object::{ObjectId, items, items_mut, listing, name, namespace, owner_references, text, uid};

pub(crate) const KIND: &str = "StatefulSet";
/// The field of its spec that says when its claims are deleted.
pub(crate) const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";

pub(super) const KINDS: &[Kind] = &[Kind {
    group: "apps",
    name: KIND,
    family: Family::StatefulSet,
    decode,
    related: |live, _| Vec::from_iter(Query::related("v1", service_id(live))),
    pod_template: Some("/spec/template"),
    hazards,
    ..Kind::PLAIN
}];

/// The headless Service that gives its pods their DNS names.
pub(crate) fn service_id(set: &Value) -> ObjectId {
    ObjectId::new("", "Service", namespace(set), text(set, "/spec/serviceName"))
}

fn templates(set: &Value) -> &[Value] {
    items(set, "/spec/volumeClaimTemplates")
}

fn template_named<'a>(set: &'a Value, wanted: &str) -> Option<&'a Value> {
    templates(set).iter().find(|template| name(template) == wanted)
}

/// The ordinal in a name such as `web-0`.
fn ordinal(object: &Value, prefix: &str) -> Option<u64> {
    name(object).strip_prefix(prefix)?.strip_prefix('-')?.parse().ok()
}

/// The ordinal of a claim that this template of the set has made.
fn claim_ordinal(set: &Value, template: &Value, claim: &Value) -> Option<u64> {
    ordinal(claim, &format!("{}-{}", name(template), name(set)))
}

pub(super) fn has_claim(set: &Value, claim: &Value) -> bool {
    templates(set).iter().any(|template| claim_ordinal(set, template, claim).is_some())
}

/// Whether its retention policy deletes claims `whenDeleted` or `whenScaled`.
pub(super) fn deletes_claims_when(set: &Value, when: &str) -> bool {
    !templates(set).is_empty() && set["spec"][RETENTION][when] == "Delete"
}

/// Whether the set's controller makes the set or its pods the owners of its claims.
pub(crate) fn deletes_claims(set: &Value) -> bool {
    deletes_claims_when(set, "whenDeleted") || deletes_claims_when(set, "whenScaled")
}

/// Whether a pod is the set's, or was orphaned by a set of its name.
pub(crate) fn has_pod(set: &Value, pod: &Value) -> bool {
    let mut controllers = owner_references(pod).iter().filter(|owner| owner["controller"] == true);
    ordinal(pod, name(set)).is_some()
        && pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] == name(pod)
        && controllers.all(|controller| controller["uid"] == uid(set))
}

/// Whether the set can take a pod over. Its controller gets stuck on one that lacks a volume for some template,
/// since it tries to add the volume to the running pod.
pub(crate) fn adopts(set: &Value, pod: &Value) -> bool {
    let mounts = |template: &Value| {
        let claim = format!("{}-{}", name(template), name(pod));
        items(pod, "/spec/volumes").iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
    };
    let selector = &set["spec"]["selector"];
    selector.is_object() && selects(selector, &labels(pod)) && templates(set).iter().all(mounts)
}

/// A volume that the pods mount, and for which `rendered` has a claim template but `pinned` has none.
pub(crate) fn mount_without_template<'a>(rendered: &Value, pinned: &'a Value) -> Option<&'a str> {
    let containers = pod::containers(&workload::pod_template(pinned)["spec"]);
    let mounts = containers.flat_map(|own| items(own, "/volumeMounts").iter().chain(items(own, "/volumeDevices")));
    let mut names = mounts.map(|mount| text(mount, "/name"));
    names.find(|name| template_named(rendered, name).is_some() && template_named(pinned, name).is_none())
}

fn decode(set: &mut Value) {
    let unset = |value: &Value| [json!(null), json!({}), json!([]), json!(""), json!("Pending")].contains(value);
    let is_default = |status: &Value| status.as_object().is_some_and(|fields| fields.values().all(unset));
    for template in items_mut(set, "/spec/volumeClaimTemplates").filter_map(Value::as_object_mut) {
        template.retain(|key, value| key != "apiVersion" && key != "kind" && !(key == "status" && is_default(value)));
    }
}

fn hazards(deletion: &mut Assessor) -> Read {
    let (set, successor) = (deletion.object, deletion.successor);
    if deletion.by(Deleter::Applier) && deletes_claims_when(set, "whenDeleted") {
        deletion.add(Severity::Loss, "Its whenDeleted: Delete would delete its claims.");
    }
    if !deletion.is_replaced() {
        return Ok(());
    }
    if deletion.is_for_plan() {
        fate_of_pods(deletion)?;
    }
    workload::note_replicas(deletion);
    let Some(claims) = deletion.list(claim::KIND, namespace(set))? else { return Ok(()) };
    let made_by = |template| Vec::from_iter(claims.iter().filter(|own| claim_ordinal(set, template, own).is_some()));
    let own = Vec::from_iter(templates(set).iter().flat_map(made_by));
    if !own.is_empty() {
        deletion.note(format!("Its claims stay: {}.", listing(own)));
    }
    scale_down(deletion, &claims);
    for template in templates(set).iter().filter(|own| template_named(successor, name(own)).is_none()) {
        if !made_by(template).is_empty() {
            deletion.note(format!("The claims of the template {} are no longer mounted.", name(template)));
        }
    }
    let restores = deletion.by(Deleter::Restore);
    for template in templates(successor).iter().filter(|_| !restores) {
        let (earlier, size) = (template_named(set, name(template)).unwrap_or(&Value::Null), claim::size(template));
        claim::check_class(deletion, template, earlier)?;
        if claim::storage_class(template) != claim::storage_class(earlier) && !made_by(template).is_empty() {
            deletion.note(format!("The existing claims of the template {} keep their storage class.", name(template)));
        }
        let growing = made_by(template).into_iter().filter(|own| claim::is_smaller(own, size));
        let growing = growing.filter(|_| claim::is_smaller(earlier, size));
        deletion.result.growth.extend(growing.map(|own| (own.clone(), size.clone())));
    }
    Ok(())
}

fn fate_of_pods(deletion: &mut Assessor) -> Read {
    let (set, goes_first) = (deletion.object, deletion.result.goes_first);
    let Some(pods) = deletion.list(pod::KIND, namespace(set))? else { return Ok(()) };
    let (kept, stopped): (Vec<_>, Vec<_>) =
        pods.iter().filter(|pod| has_pod(set, pod)).partition(|pod| !goes_first && adopts(deletion.successor, pod));
    if !kept.is_empty() {
        deletion.note(format!("These keep running, and its successor adopts them: {}.", listing(kept)));
    }
    if let Some(&pod) = stopped.first() {
        deletion.result.rights.push(("delete", pod.clone()));
        let why = if goes_first { "use a claim that is replaced" } else { "do not fit its successor" };
        deletion.note(format!("Downtime: these {why}, and are stopped: {}.", listing(stopped)));
    }
    Ok(())
}

/// A successor with `whenScaled: Delete` deletes the claims of the pods that it adopts but does not want.
fn scale_down(deletion: &mut Assessor, claims: &[Value]) {
    let (set, successor) = (deletion.object, deletion.successor);
    let runs = |set: &Value, ordinal: u64| {
        let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        ordinal.checked_sub(start).is_some_and(|nth| nth < set["spec"]["replicas"].as_u64().unwrap_or(1))
    };
    let is_dropped = |claim: &&Value| {
        let mut ordinals = templates(successor).iter().filter_map(|own| claim_ordinal(successor, own, claim));
        ordinals.any(|ordinal| runs(set, ordinal) && !runs(successor, ordinal))
    };
    let names = listing(claims.iter().filter(is_dropped));
    if deletes_claims_when(successor, "whenScaled") && !names.is_empty() {
        let text = format!("Its successor has fewer replicas and whenScaled: Delete, so it deletes {names}.");
        deletion.add(Severity::Risk, text);
    }
}
