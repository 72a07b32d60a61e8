//! PersistentVolumeClaims.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::deletion::{Assessor, Deleter, Severity};
use super::writers::Writers;
use super::{Family, Kind, Read, placeholder, pod, volume, workload};
use crate::model::lookup::{List, Lookup, Query, Reader};
use crate::model::object::{
    ObjectId, annotation, at, finalizers, is_terminating, items, listing, name, namespace, remove_annotation,
    set_default, text, uid,
};
use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;
use crate::model::redact::WITHHELD;

pub(crate) const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const KIND: &str = "PersistentVolumeClaim";
const CLASS_VERSION: &str = "storage.k8s.io/v1";
/// With these, the volume controller would take a new claim for one that has lost its volume.
const BINDING_RECORDS: [&str; 2] = ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"];

pub(super) const KINDS: &[Kind] = &[Kind {
    name: KIND,
    family: Family::Claim,
    decode,
    update: Some(update),
    assume_live,
    related: |live, _| {
        [Query::related(CLASS_VERSION, class_id(live)), Query::related("v1", volume_id(live))]
            .into_iter()
            .flatten()
            .collect()
    },
    warnings: |live, _| Vec::from_iter(lack_of_volume(live)),
    quota_usage,
    data: Some(data),
    hazards,
    restore: |claim| BINDING_RECORDS.iter().for_each(|key| remove_annotation(claim, key)),
    ..Kind::PLAIN
}];

/// The storage class of a claim, a claim template or a volume. The beta annotation beats the field.
pub(crate) fn storage_class(object: &Value) -> &str {
    annotation(object, BETA_CLASS).unwrap_or(text(object, "/spec/storageClassName"))
}

pub(crate) fn class_id(claim: &Value) -> ObjectId {
    ObjectId::new("storage.k8s.io", "StorageClass", None, storage_class(claim))
}

pub(crate) fn volume_name(claim: &Value) -> &str {
    text(claim, "/spec/volumeName")
}

pub(crate) fn volume_id(claim: &Value) -> ObjectId {
    ObjectId::new("", volume::KIND, None, volume_name(claim))
}

pub(crate) fn is_bound(claim: &Value) -> bool {
    claim["status"]["phase"] == "Bound"
}

/// Whether it has a volume, or had one until that was lost.
pub(crate) fn has_volume(claim: &Value) -> bool {
    is_bound(claim) || (!volume_name(claim).is_empty() && !placeholder::is(claim))
}

/// Whether it starts as a copy of the claim with this name.
pub(crate) fn is_clone_of(claim: &Value, source: &str) -> bool {
    ["dataSource", "dataSourceRef"]
        .iter()
        .any(|key| claim["spec"][key]["kind"] == KIND && claim["spec"][key]["name"] == source)
}

pub(crate) fn access_modes(claim: &Value) -> BTreeSet<&str> {
    items(claim, "/spec/accessModes").iter().filter_map(Value::as_str).collect()
}

/// Whether a second pod cannot mount it.
pub(crate) fn is_for_one_pod(claim: &Value) -> bool {
    access_modes(claim).contains("ReadWriteOncePod")
}

/// Whether a pod on another node may be unable to mount it.
pub(crate) fn is_for_one_node(claim: &Value) -> bool {
    !access_modes(claim).contains("ReadWriteMany")
}

/// Whether a live claim has data that its successor would not.
pub(crate) fn has_data_for(claim: &Value, successor: &Value) -> bool {
    claim["kind"] == KIND && is_bound(claim) && volume_name(successor) != volume_name(claim)
}

/// Whether a claim, as the server stores it, has all that a move could give the other.
pub(crate) fn is_alike(claim: &Value, other: &Value) -> bool {
    name(claim) == name(other)
        && storage_class(claim) == storage_class(other)
        && access_modes(claim) == access_modes(other)
        && !is_smaller(other, size(claim))
}

/// Whether a successor of another name asks for just what the claim's volume is, so that no data has to be copied. One
/// that states no class may still get another.
pub(crate) fn can_pass_volume(claim: &Value, successor: &Value) -> bool {
    let is_of_class = successor["spec"]["storageClassName"].is_null() && storage_class(successor).is_empty()
        || storage_class(successor) == storage_class(claim);
    let holds = claim["status"]["capacity"].get("storage").unwrap_or(size(claim));
    let is_of_size = !is_smaller(successor, size(claim)) && Quantity::of(size(successor)) <= Quantity::of(holds);
    name(claim) != name(successor)
        && is_of_class
        && is_of_size
        && access_modes(successor) == access_modes(claim)
        && is_block(successor) == is_block(claim)
        && volume_name(successor).is_empty()
        && successor["spec"]["selector"].is_null()
}

pub(crate) fn is_block(claim: &Value) -> bool {
    claim["spec"]["volumeMode"] == "Block"
}

/// Why no data can be copied from a claim to its successor.
pub(crate) fn why_not_copyable(claim: &Value, successor: &Value) -> Option<&'static str> {
    if is_block(claim) || is_block(successor) {
        return Some("Only files can be moved, and a volume with volumeMode: Block has none.");
    }
    if access_modes(successor) == ["ReadOnlyMany"].into() {
        return Some("Nothing can be copied to a ReadOnlyMany volume.");
    }
    None
}

/// The size that a claim or a claim template asks for.
pub(crate) fn size(claim: &Value) -> &Value {
    at(claim, "/spec/resources/requests/storage")
}

pub(crate) fn size_text(claim: &Value) -> &str {
    size(claim).as_str().unwrap_or_default()
}

pub(crate) fn is_smaller(claim: &Value, than: &Value) -> bool {
    Quantity::of(size(claim)) < Quantity::of(than)
}

/// The merge patch that grows a claim.
pub(crate) fn resize(size: &Value) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

/// The pods that keep a claim from being deleted: Kubernetes counts those that have a node.
pub(crate) fn users<'a>(claim: &Value, pods: &'a [Value]) -> Vec<&'a Value> {
    pods.iter().filter(|pod| pod::is_scheduled(pod) && pod::uses(pod, claim)).collect()
}

fn lack_of_volume(claim: &Value) -> Option<String> {
    if let Some(new) = placeholder::renamed_to(claim) {
        return Some(format!("its data is in the claim {} now, and only --move-data brings it back", new.name));
    }
    if claim["status"]["phase"] == "Lost" {
        return Some(format!(
            "the claim is Lost: its volume {} is gone, and no update brings it back",
            volume_name(claim)
        ));
    }
    None
}

fn decode(claim: &mut Value) {
    if let Some(source) = claim["spec"].get("dataSource").cloned() {
        set_default(claim, "/spec", "dataSourceRef", source);
    }
    if let Some(source) = claim["spec"].get("dataSourceRef").filter(|source| source["namespace"].is_null()).cloned() {
        set_default(claim, "/spec", "dataSource", source);
    }
}

/// Mirrors `DropDisabledFields`, for a source in another namespace, and `EnforceDataSourceBackwardsCompatibility`.
fn update(new: &mut Value, old: &Value) {
    if !text(new, "/spec/dataSourceRef/namespace").is_empty() && old["spec"]["dataSourceRef"].is_null() {
        FieldPath::of(&["spec", "dataSourceRef"]).remove(new);
    }
    let source = (text(new, "/spec/dataSource/apiGroup"), text(new, "/spec/dataSource/kind"));
    let known = matches!(source, ("", KIND) | ("snapshot.storage.k8s.io", "VolumeSnapshot"));
    if !known && old["spec"]["dataSourceRef"].is_null() && new["spec"]["dataSourceRef"].is_null() {
        FieldPath::of(&["spec", "dataSource"]).remove(new);
    }
    decode(new);
}

fn assume_live(claim: &mut Value) {
    for key in ["storageClassName", "volumeName"] {
        set_default(claim, "/spec", key, WITHHELD.into());
    }
    claim["status"] = json!({"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]});
}

fn quota_usage(claim: &Value, resource: &str) -> Option<Quantity> {
    match resource.split_once(".storageclass.storage.k8s.io/") {
        Some((class, _)) if class != storage_class(claim) => Some(Quantity(0)),
        _ => resource.ends_with("requests.storage").then(|| Quantity::of(size(claim)).unwrap_or(Quantity(0))),
    }
}

fn data(claim: &Value, reader: &dyn Reader) -> Read<String> {
    if !has_volume(claim) {
        return Ok("it has no volume yet".to_owned());
    }
    let size = claim["status"]["capacity"]["storage"].as_str().unwrap_or(size_text(claim));
    Ok(match reader.get("v1", &volume_id(claim))?.present() {
        Some(found) => format!("its reclaim policy is {}, and it holds {size}", volume::reclaim_policy(&found)),
        None => format!("it holds {size}"),
    })
}

fn hazards(deletion: &mut Assessor) -> Read {
    let claim = deletion.object;
    fate_of_volume(deletion)?;
    if !deletion.is_replaced() {
        return Ok(());
    }
    check_class(deletion, deletion.successor, claim)?;
    if deletion.is_moving() {
        return hazards_of_move(deletion);
    }
    if is_terminating(claim) {
        deletion.note(format!("It is already being deleted, and is held by {}.", finalizers(claim).join(", ")));
    }
    let Some(pods) = deletion.list(pod::KIND, namespace(claim))? else { return Ok(()) };
    let mut strangers = Vec::new();
    for pod in users(claim, &pods) {
        let ancestry = deletion.owners().ancestry(pod)?;
        let line = [uid(pod)].into_iter().chain(ancestry.uids.iter().map(String::as_str));
        match (line.into_iter().find(|uid| deletion.also_deletes_pods_of(uid)), &ancestry.unknown) {
            (Some(workload), _) => deletion.after.push(workload.to_owned()),
            (None, _) if is_terminating(pod) => {}
            (None, unknown) => {
                unknown.iter().filter(|_| !is_terminating(claim)).for_each(|why| deletion.unknown(why));
                strangers.push(pod);
            }
        }
    }
    if !strangers.is_empty() {
        // One that is going anyway is better off with its volume retained.
        let severity = if is_terminating(claim) { Severity::Note } else { Severity::Obstacle };
        deletion.add(severity, format!("It cannot go while {} uses it; scale that down first.", listing(strangers)));
    }
    Ok(())
}

fn hazards_of_move(deletion: &mut Assessor) -> Read {
    let (claim, successor) = (deletion.object, deletion.successor);
    if !deletion.by(Deleter::Restore) {
        if !can_pass_volume(claim, successor)
            && let Some(why) = why_not_copyable(claim, successor)
        {
            deletion.add(Severity::Obstacle, why);
        }
        if is_terminating(claim) {
            deletion.add(Severity::Obstacle, "It is being deleted, so no pod can mount it to copy its data.");
        }
    }
    let target = ObjectId::new("", KIND, namespace(claim), name(successor));
    let is_in_the_way = |found: Value| uid(&found) != uid(successor) && !placeholder::is(&found);
    if target.name != name(claim) && deletion.get(&target)?.present().is_some_and(is_in_the_way) {
        deletion.add(Severity::Obstacle, format!("{target} exists already. If it holds nothing, delete it first."));
    }
    let find = if deletion.is_for_plan() { Writers::all } else { Writers::with_pods };
    let Writers { pausable, ended, hazards, .. } = find(claim, deletion.reader())?;
    hazards.into_iter().for_each(|hazard| deletion.add(hazard.severity, hazard.text));
    for writer in pausable {
        if workload::is_paused_halfway(&writer) {
            let text = format!(
                "{} is paused in the middle of a rollout, and all its pods would start again in one version. Resume \
                 or undo that rollout first.",
                ObjectId::of(&writer)
            );
            deletion.add(Severity::Obstacle, text);
        }
        deletion.result.rights.extend([("get", writer.clone()), ("patch", writer)]);
    }
    if let Some(pod) = ended.first() {
        deletion.result.rights.push(("delete", pod.clone()));
        deletion.note(format!("These have ended but hold it, and are deleted with their logs: {}.", listing(&ended)));
    }
    Ok(())
}

fn fate_of_volume(deletion: &mut Assessor) -> Read {
    let (claim, successor, named) = (deletion.object, deletion.successor, volume_name(deletion.object));
    if named.is_empty() {
        deletion.note("It has no volume.");
        return Ok(());
    }
    let found = match deletion.get(&volume_id(claim))? {
        Lookup::Present(found) if volume::is_free_for(&found, claim) => found,
        Lookup::Present(_) => {
            deletion.note(format!("Its volume {named} belongs to another claim now, and is left alone."));
            return Ok(());
        }
        // A bound claim has a volume, so the live objects only leave it out.
        Lookup::Absent if is_bound(claim) && deletion.reader().is_export() => {
            deletion.unknown(&format!("its volume {named} is not among the live objects"));
            return Ok(());
        }
        Lookup::Absent => {
            deletion.note(format!("Its volume {named} no longer exists."));
            return Ok(());
        }
        Lookup::Unknown(_) => return Ok(()),
    };
    let holds = format!("Its volume {named} holds {}", volume::capacity(&found));
    let policy = volume::reclaim_policy(&found);
    if volume::is_retained(&found) {
        deletion.add(Severity::Risk, format!("{holds}, has the reclaim policy {policy}."));
    } else if deletion.by(Deleter::Applier) {
        deletion.add(Severity::Loss, format!("{holds}, and is not set to Retain, so it would be erased."));
    } else {
        deletion.add(Severity::Risk, format!("{holds}, has the reclaim policy {policy}, and is set to Retain first."));
    }
    let is_copied = deletion.is_moving() && !deletion.by(Deleter::Restore);
    if let Some(source) = annotation(&found, volume::MOVED_FROM)
        && deletion.is_replaced()
        && !is_copied
    {
        let text = format!("All that was written since its data moved from volume {source} stays behind on {named}.");
        deletion.add(Severity::Risk, text);
    }
    if is_terminating(&found) {
        deletion
            .add(Severity::Risk, "The volume is being deleted: its storage stays, but no restore can bind it again.");
    }
    let class = storage_class(successor);
    let states_class = !class.is_empty() || successor["spec"]["storageClassName"].is_string();
    let rebinds = volume_name(successor) == named && !deletion.also_deletes(uid(&found));
    if rebinds && deletion.by(Deleter::Applier) {
        deletion
            .add(Severity::Obstacle, "Its successor names the same volume, which stays Released and binds no claim.");
    } else if rebinds && states_class && class != storage_class(&found) && !deletion.by(Deleter::Restore) {
        let text = format!("Its successor names the same volume, which is not of the class {class:?}.");
        deletion.add(Severity::Obstacle, text);
    }
    deletion.result.rights.push(("patch", found.clone()));
    deletion.result.volume = Some(found);
    Ok(())
}

/// The server takes a claim of any class, and it then stays Pending. Both may be claim templates.
pub(super) fn check_class(deletion: &mut Assessor, new: &Value, old: &Value) -> Read {
    let class = storage_class(new);
    let provides = |object: &Value| match text(object, "/kind") {
        "StorageClass" => name(object) == class,
        // Volumes made by hand need no object for their class.
        volume::KIND => storage_class(object) == class && volume::is_available(object),
        _ => false,
    };
    let is_new = !class.is_empty() && class != storage_class(old) && !deletion.by(Deleter::Restore);
    let is_rendered = is_new && deletion.stream().iter().any(|manifest| provides(manifest));
    // A copy comes before any manifest is applied.
    if !is_new || (is_rendered && !deletion.is_moving()) {
        return Ok(());
    }
    for (api_version, kind) in [(CLASS_VERSION, "StorageClass"), ("v1", volume::KIND)] {
        match deletion.reader().list(api_version, kind, None)? {
            List::Known(objects) if objects.iter().any(provides) => return Ok(()),
            List::Known(_) if deletion.reader().is_export() => {
                deletion.add(Severity::Risk, format!("The storage class {class:?} is not among the live objects."));
                return Ok(());
            }
            List::Known(_) => {}
            List::Unknown(why) => {
                deletion.add(Severity::Risk, format!("The storage class {class:?} may not exist: {why}."));
                return Ok(());
            }
        }
    }
    let text = format!("There is no StorageClass {class:?}, nor a free volume of it, so no new claim would bind.");
    deletion
        .add(Severity::Obstacle, text + if is_rendered { " Apply that first, in an upgrade of its own." } else { "" });
    Ok(())
}
