//! StatefulSets, whose pods and claims can outlive them.

use std::ops::Range;

use serde_json::{Value, json};

use super::deletion::{Assessor, Deleter, Severity};
use super::{Family, Kind, Read, claim, pod, workload};
use crate::model::labels::{Labels, labels, labels_at, selects};
use crate::model::lookup::{List, Query};
use crate::model::object::{ObjectId, items, items_mut, listing, name, namespace, owner_references, text, uid};
use crate::model::path::FieldPath;

pub(crate) const KIND: &str = "StatefulSet";
/// The field of its spec that says when its claims are deleted.
pub(crate) const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";
/// The fields of its spec that no update can change, in one version or another.
pub(super) const FIXED: &[&str] =
    &["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates", "revisionHistoryLimit"];

pub(super) const KINDS: &[Kind] = &[Kind {
    group: "apps",
    name: KIND,
    family: Family::StatefulSet,
    decode,
    // The server adds the options only where it has to add the type too.
    assume_live: |set| {
        let options = FieldPath::of(&["spec", "updateStrategy", "rollingUpdate"]);
        if text(set, "/spec/updateStrategy/type").is_empty() && options.get(set).is_none() {
            options.put(set, Some(json!({"partition": 0})));
        }
    },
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

pub(crate) fn has_claim(set: &Value, claim: &Value) -> bool {
    templates(set).iter().any(|template| claim_ordinal(set, template, claim).is_some())
}

/// Whether its retention policy deletes claims `whenDeleted` or `whenScaled`.
pub(crate) fn deletes_claims_when(set: &Value, when: &str) -> bool {
    !templates(set).is_empty() && set["spec"][RETENTION][when] == "Delete"
}

/// Whether the set's controller makes the set or its pods the owners of its claims.
pub(crate) fn deletes_claims(set: &Value) -> bool {
    deletes_claims_when(set, "whenDeleted") || deletes_claims_when(set, "whenScaled")
}

/// The ordinal below which its pods stay at the current revision.
pub(crate) fn partition(set: &Value) -> u64 {
    set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0)
}

/// Whether it is a StatefulSet that leaves some pods at the current revision when it gets another template.
pub(crate) fn holds_pods_back(set: &Value) -> bool {
    set["kind"] == KIND && (partition(set) > 0 || set["spec"]["updateStrategy"]["type"] == "OnDelete")
}

/// Whether its template is not that of its current revision.
pub(crate) fn is_rolling(set: &Value) -> bool {
    set["status"]["currentRevision"] != set["status"]["updateRevision"]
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
    let selector = &set["spec"]["selector"];
    selector.is_object() && selects(selector, &labels(pod)) && has_volumes(set, pod)
}

pub(crate) fn has_volumes(set: &Value, pod: &Value) -> bool {
    let mounts = |template: &Value| {
        let claim = format!("{}-{}", name(template), name(pod));
        items(pod, "/spec/volumes").iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
    };
    templates(set).iter().all(mounts)
}

pub(crate) fn has_same_volumes(set: &Value, other: &Value) -> bool {
    templates(set).len() == templates(other).len()
        && templates(set).iter().all(|template| template_named(other, name(template)).is_some())
}

/// The ordinals of the pods that the set runs.
fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

fn runs(set: &Value, ordinal: u64) -> bool {
    ordinals(set).contains(&ordinal)
}

/// The lowest ordinal that the set runs, and its successor does not.
pub(crate) fn first_dropped_ordinal(set: &Value, successor: &Value) -> Option<u64> {
    [ordinals(set).start, ordinals(successor).end].into_iter().find(|at| runs(set, *at) && !runs(successor, *at))
}

/// Whether the claim is of a replica that the set runs, and its successor does not.
pub(crate) fn drops_claim(set: &Value, successor: &Value, claim: &Value) -> bool {
    let mut ordinals = templates(successor).iter().filter_map(|template| claim_ordinal(successor, template, claim));
    ordinals.any(|ordinal| runs(set, ordinal) && !runs(successor, ordinal))
}

/// The bound claims that the set's templates would have made for a replica.
pub(crate) fn assumed_claims(set: &Value, ordinal: u64) -> Vec<Value> {
    let make = |template: &Value| {
        let metadata =
            json!({"name": format!("{}-{}-{ordinal}", name(template), name(set)), "namespace": namespace(set)});
        let mut claim =
            json!({"apiVersion": "v1", "kind": claim::KIND, "metadata": metadata, "spec": template["spec"]});
        (Kind::of(&claim).assume_live)(&mut claim);
        claim
    };
    templates(set).iter().map(make).collect()
}

pub(crate) fn wants(set: &Value, pod: &Value) -> bool {
    ordinal(pod, name(set)).is_some_and(|ordinal| runs(set, ordinal))
}

/// The place of a pod among the set's replicas, which is what a partition counts. None if it runs no such pod.
pub(crate) fn place_of(set: &Value, pod_name: &str) -> Option<u64> {
    let ordinal = pod_name.strip_prefix(name(set))?.strip_prefix('-')?.parse().ok()?;
    if runs(set, ordinal) { Some(ordinal - ordinals(set).start) } else { None }
}

pub(crate) fn first_ordinal(set: &Value) -> u64 {
    ordinals(set).start
}

/// The claim that a template of the set would make under this name, to follow one that it did not make.
pub(crate) fn claim_named(set: &Value, id: &ObjectId) -> Option<Value> {
    let named = json!({"metadata": {"name": id.name}});
    let template = templates(set).iter().find(|template| claim_ordinal(set, template, &named).is_some())?;
    Some(claim_from(set, template, id))
}

fn claim_from(set: &Value, template: &Value, id: &ObjectId) -> Value {
    let own_labels =
        Labels::from_iter(labels(template).into_iter().chain(labels_at(set, "/spec/selector/matchLabels")));
    let mut claim = json!({"apiVersion": "v1", "kind": claim::KIND, "spec": template["spec"], "metadata": {
        "name": id.name, "namespace": id.namespace, "labels": own_labels,
    }});
    FieldPath::of(&["metadata", "annotations"]).put(&mut claim, template["metadata"].get("annotations").cloned());
    claim
}

/// A claim that was grown by hand keeps its size, unless the template itself shrinks. `set` has made that claim.
pub(crate) fn keep_grown_size(set: &Value, claim: &Value, successor: &mut Value) {
    let Some(earlier) = templates(set).iter().find(|template| claim_ordinal(set, template, claim).is_some()) else {
        return;
    };
    if claim::is_smaller(successor, claim::size(claim)) && !claim::is_smaller(successor, claim::size(earlier)) {
        json_patch::merge(successor, &claim::resize(claim::size(claim)));
    }
}

/// Gives a pod the volumes that the set's controller would add. Any other workload has no templates.
pub(crate) fn add_claim_volumes(set: &Value, pod: &mut Value) {
    let own = items(pod, "/spec/volumes").iter().filter(|volume| template_named(set, text(volume, "/name")).is_none());
    let claimed = templates(set).iter().map(|template| {
        json!({"name": name(template), "persistentVolumeClaim": {"claimName": format!("{}-{}-0", name(template), name(set))}})
    });
    pod["spec"]["volumes"] = own.cloned().chain(claimed).collect();
}

/// Where the pods mount a volume, or with no name any volume.
fn mount_paths<'a>(set: &'a Value, volume: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    let mounts =
        pod::containers(&workload::pod_template(set)["spec"]).flat_map(|container| items(container, "/volumeMounts"));
    mounts.filter(move |mount| volume.is_none_or(|name| mount["name"] == name)).map(|mount| text(mount, "/mountPath"))
}

/// Whether the successor's pods have another volume in place of this template's claims.
fn is_left_behind(set: &Value, template: &Value, successor: &Value) -> bool {
    let prefix = format!("{}-{}-", name(template), name(set));
    let volumes = items(workload::pod_template(successor), "/spec/volumes");
    let has_new = templates(successor).iter().any(|new| template_named(set, name(new)).is_none());
    let is_covered =
        mount_paths(set, Some(name(template))).any(|path| mount_paths(successor, None).any(|mounted| mounted == path));
    (has_new || is_covered)
        && !volumes.iter().any(|volume| text(volume, "/persistentVolumeClaim/claimName").starts_with(&prefix))
}

/// A claim that a template has made, and what the successor's template would have made of it.
pub(crate) struct Succession<'a> {
    pub(crate) claim: &'a Value,
    pub(crate) manifest: Value,
    /// The names of the two templates.
    pub(crate) templates: (String, String),
}

/// The claims that do not fit the successor's templates, and that no growth would fit. A new template follows the one
/// that `renamed` gives for its name, or else the one whose mount it takes.
pub(crate) fn successions<'a, 'b>(
    set: &Value,
    successor: &Value,
    claims: &'a [Value],
    renamed: impl Fn(&str) -> Option<&'b str>,
) -> Vec<Succession<'a>> {
    let mut found = Vec::new();
    for template in templates(successor) {
        let mut dropped = templates(set).iter().filter(|old| template_named(successor, name(old)).is_none());
        let is_followed = |old: &&Value| match renamed(name(template)) {
            Some(earlier) => name(old) == earlier,
            None => mount_paths(set, Some(name(old)))
                .any(|path| mount_paths(successor, Some(name(template))).any(|old| old == path)),
        };
        let Some(earlier) = template_named(set, name(template)).or_else(|| dropped.find(is_followed)) else { continue };
        for claim in claims {
            let Some(ordinal) = claim_ordinal(set, earlier, claim) else { continue };
            let id = ObjectId { name: format!("{}-{}-{ordinal}", name(template), name(set)), ..ObjectId::of(claim) };
            let mut manifest = claim_from(successor, template, &id);
            let all_labels = Labels::from_iter(labels(claim).into_iter().chain(labels(&manifest)));
            manifest["metadata"]["labels"] = all_labels.into();
            keep_grown_size(set, claim, &mut manifest);
            let mut stored = manifest.clone();
            if [earlier, template].iter().all(|version| claim::storage_class(version).is_empty()) {
                stored["spec"]["storageClassName"] = claim::storage_class(claim).into();
            }
            if claim::has_data_for(claim, &manifest) && !claim::is_alike(claim, &stored) {
                let templates = (name(earlier).to_owned(), name(template).to_owned());
                found.push(Succession { claim, manifest, templates });
            }
        }
    }
    found
}

/// Gives a claim template another name, in the set and in its pods' mounts.
pub(crate) fn rename_template(set: &mut Value, from: &str, to: &str) {
    if template_named(set, from).is_none() {
        return;
    }
    for template in items_mut(set, "/spec/volumeClaimTemplates").filter(|template| name(template) == from) {
        template["metadata"]["name"] = to.into();
    }
    for list in ["/spec/template/spec/containers", "/spec/template/spec/initContainers"] {
        for mount in items_mut(set, list).flat_map(|container| items_mut(container, "/volumeMounts")) {
            if mount["name"] == from {
                mount["name"] = to.into();
            }
        }
    }
}

/// A volume that the pods mount, and for which `rendered` has a claim template but `pinned` has none.
pub(crate) fn mount_without_template<'a>(rendered: &Value, pinned: &'a Value) -> Option<&'a str> {
    let containers = pod::containers(&workload::pod_template(pinned)["spec"]);
    let mounts = containers
        .flat_map(|container| items(container, "/volumeMounts").iter().chain(items(container, "/volumeDevices")));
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
        let has_none = match deletion.reader().list("v1", claim::KIND, namespace(set))? {
            List::Known(claims) => !deletion.reader().is_export() && !claims.iter().any(|claim| has_claim(set, claim)),
            List::Unknown(_) => false,
        };
        if !has_none {
            deletion.add(Severity::Loss, "Its whenDeleted: Delete would delete its claims.");
        }
    }
    if !deletion.is_replaced() {
        return Ok(());
    }
    if deletion.is_moving() {
        deletion.note("That follows the move of its claims, once its pods have been started on them.");
    } else if deletion.is_for_plan() {
        fate_of_pods(deletion)?;
    }
    workload::note_replicas(deletion);
    let Some(claims) = deletion.list(claim::KIND, namespace(set))? else {
        // Claims that cannot be listed are taken to exist.
        let is_assumed = !deletion.is_moving();
        dropped_templates(deletion, |_| is_assumed);
        return Ok(());
    };
    scale_down(deletion, &claims);
    let claims = Vec::from_iter(claims.iter().filter(|claim| !deletion.moves(claim)));
    let made_by =
        |template| Vec::from_iter(claims.iter().copied().filter(|claim| claim_ordinal(set, template, claim).is_some()));
    let staying = Vec::from_iter(templates(set).iter().flat_map(made_by));
    if !staying.is_empty() {
        deletion.note(format!("Its claims stay: {}.", listing(staying)));
    }
    dropped_templates(deletion, |template| claims.iter().any(|claim| claim_ordinal(set, template, claim).is_some()));
    if !deletion.by(Deleter::Restore) {
        for template in templates(successor).iter() {
            let (earlier, size) = (template_named(set, name(template)).unwrap_or(&Value::Null), claim::size(template));
            claim::check_class(deletion, template, earlier)?;
            if claim::storage_class(template) != claim::storage_class(earlier) && !made_by(template).is_empty() {
                deletion
                    .note(format!("The existing claims of the template {} keep their storage class.", name(template)));
            }
            let larger =
                listing(made_by(template).into_iter().filter(|claim| claim::is_smaller(template, claim::size(claim))));
            if claim::is_smaller(template, claim::size(earlier)) && !larger.is_empty() {
                deletion.note(format!("No claim can shrink, so these keep their size: {larger}."));
            }
            let growing = made_by(template).into_iter().filter(|claim| claim::is_smaller(claim, size));
            let growing = growing.filter(|_| claim::is_smaller(earlier, size));
            deletion.result.growth.extend(growing.map(|claim| (claim.clone(), size.clone())));
        }
    }
    Ok(())
}

/// What becomes of the claims of the templates that its successor lacks.
fn dropped_templates(deletion: &mut Assessor, has_claims: impl Fn(&Value) -> bool) {
    let (set, successor) = (deletion.object, deletion.successor);
    let dropped = templates(set).iter().filter(|template| template_named(successor, name(template)).is_none());
    for template in dropped.filter(|template| has_claims(template)) {
        let text = format!("The claims of the template {} are no longer mounted", name(template));
        if is_left_behind(set, template, successor) && !deletion.by(Deleter::Restore) {
            deletion.add(Severity::Risk, format!("{text}, and no data is copied to the volumes in their place."));
        } else {
            deletion.note(format!("{text}."));
        }
    }
}

fn fate_of_pods(deletion: &mut Assessor) -> Read {
    let (set, goes_first) = (deletion.object, deletion.result.goes_first);
    let Some(pods) = deletion.list(pod::KIND, namespace(set))? else { return Ok(()) };
    let successor = deletion.successor;
    let fits = |pod: &&Value| !goes_first && (workload::takes_pods(successor) || adopts(successor, pod));
    let own = pods.iter().filter(|pod| has_pod(set, pod));
    let (wanted, surplus): (Vec<_>, Vec<_>) = own.partition(|pod| wants(successor, pod) || !fits(pod));
    let (kept, stopped): (Vec<_>, Vec<_>) = wanted.into_iter().partition(fits);
    if !kept.is_empty() {
        deletion.note(format!("These keep running, and its successor adopts them: {}.", listing(kept.iter().copied())));
    }
    if let Some(&pod) = kept.iter().find(|pod| !has_volumes(successor, pod)) {
        deletion.result.rights.push(("delete", pod.clone()));
        deletion.note("A running pod cannot get a new template's volume, so holdfast restarts them one by one.");
    }
    if !kept.is_empty() && service_id(set).name != service_id(successor).name {
        deletion.note(match text(successor, "/spec/updateStrategy/type") {
            "OnDelete" => "They have no DNS names under the new serviceName until you restart them.",
            _ => "It then restarts them one by one, which gives them their DNS names under the new serviceName.",
        });
    }
    if !surplus.is_empty() {
        deletion.note(format!("Its successor has fewer replicas, so these are stopped: {}.", listing(surplus)));
    }
    if let Some(&pod) = stopped.first() {
        deletion.result.rights.push(("delete", pod.clone()));
        let why = if goes_first { "use a claim that is replaced" } else { "do not fit its successor" };
        deletion.add(Severity::Downtime, format!("these {why}, and are stopped: {}.", listing(stopped)));
    }
    Ok(())
}

/// A successor with `whenScaled: Delete` deletes the claims of the pods that it adopts but does not want.
fn scale_down(deletion: &mut Assessor, claims: &[Value]) {
    let (set, successor) = (deletion.object, deletion.successor);
    let names = listing(claims.iter().filter(|claim| drops_claim(set, successor, claim)));
    // A restore stops those pods before the successor can adopt them.
    if deletes_claims_when(successor, "whenScaled") && !deletion.by(Deleter::Restore) && !names.is_empty() {
        let text = format!("Its successor has fewer replicas and whenScaled: Delete, so it deletes {names}.");
        deletion.add(Severity::Risk, text);
    }
}
