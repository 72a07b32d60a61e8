//! PersistentVolumes.

use serde_json::Value;

use super::deletion::{Assessor, Deleter, Severity};
use super::{Family, Kind, Read, claim};
use crate::model::object::{ObjectId, annotation, is_terminating, name, namespace, text, uid};
use crate::model::path::{FieldPath, PathStep};

pub(crate) const KIND: &str = "PersistentVolume";
pub(crate) const RETAIN: &str = "Retain";
/// The field of its spec that holds the reclaim policy.
pub(crate) const RECLAIM_POLICY: &str = "persistentVolumeReclaimPolicy";
/// On a volume that holdfast has filled, with the volume that the data came from.
pub(crate) const MOVED_FROM: &str = "holdfast/moved-from";

/// Node labels that a volume's affinity may move from and to.
const RENAMED_LABELS: [(&str, &str); 5] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
];

pub(super) const KINDS: &[Kind] = &[Kind {
    name: KIND,
    family: Family::Volume,
    update: Some(mask_renamed_labels),
    data: Some(|volume, _| {
        Ok(format!("its reclaim policy is {}, and it holds {}", reclaim_policy(volume), capacity(volume)))
    }),
    hazards,
    // Its claim has another uid by now, so with any other policy it would be reclaimed at once.
    restore: |volume| volume["spec"][RECLAIM_POLICY] = RETAIN.into(),
    ..Kind::PLAIN
}];

pub(crate) fn reclaim_policy(volume: &Value) -> &str {
    volume["spec"][RECLAIM_POLICY].as_str().unwrap_or_default()
}

pub(crate) fn is_retained(volume: &Value) -> bool {
    reclaim_policy(volume) == RETAIN
}

pub(crate) fn capacity(volume: &Value) -> &str {
    text(volume, "/spec/capacity/storage")
}

/// None for a volume that was made by hand.
pub(crate) fn provisioner(volume: &Value) -> Option<&str> {
    annotation(volume, "pv.kubernetes.io/provisioned-by")
}

/// Whether a claim could bind it. One that is yet to be created has no phase.
pub(super) fn is_available(volume: &Value) -> bool {
    volume["status"]["phase"].as_str().is_none_or(|phase| phase == "Available")
}

/// The uid of the claim that it is or was bound to.
pub(crate) fn claim_uid(volume: &Value) -> &str {
    text(volume, "/spec/claimRef/uid")
}

pub(crate) fn claim_id(volume: &Value) -> ObjectId {
    ObjectId::new("", claim::KIND, Some(text(volume, "/spec/claimRef/namespace")), text(volume, "/spec/claimRef/name"))
}

pub(crate) fn is_reserved_for(volume: &Value, claim: &Value) -> bool {
    let reserved = claim_id(volume);
    reserved.name == name(claim) && reserved.namespace.as_deref() == namespace(claim)
}

/// Whether no other claim has the volume. A Lost claim can name one that belongs to another by now.
pub(crate) fn is_free_for(volume: &Value, claim: &Value) -> bool {
    match claim_uid(volume) {
        "" => is_reserved_for(volume, claim) || claim_id(volume).name.is_empty(),
        holder => holder == uid(claim),
    }
}

/// Whether a claim of this name could have the volume again.
pub(crate) fn can_rebind(volume: &Value, claim: &Value) -> bool {
    !is_terminating(volume) && (is_free_for(volume, claim) || is_reserved_for(volume, claim))
}

/// Mirrors `validatePvNodeAffinity`, which lets a beta label become its stable name.
fn mask_renamed_labels(new: &mut Value, old: &Value) {
    let terms = FieldPath::of(&["spec", "nodeAffinity", "required", "nodeSelectorTerms"]);
    let pattern = terms.then(PathStep::Any).key("matchExpressions").then(PathStep::Any).key("key");
    for path in pattern.expand(&[old]) {
        let key = |object: &Value| path.get(object).and_then(Value::as_str).unwrap_or_default().to_owned();
        if RENAMED_LABELS.contains(&(&key(old), &key(new))) {
            path.put(new, path.get(old).cloned());
        }
    }
}

fn hazards(deletion: &mut Assessor) -> Read {
    let (volume, holder) = (deletion.object, claim_uid(deletion.object));
    match (deletion.by(Deleter::Applier), is_retained(volume)) {
        (false, _) => {
            deletion.add(Severity::Risk, "It is set to Retain first, so the storage behind it stays as it is.")
        }
        (true, true) => deletion.add(Severity::Risk, "The storage behind it stays, but no volume leads to it."),
        (true, false) => deletion.add(Severity::Loss, "It is not set to Retain, so its storage may be erased."),
    }
    if deletion.also_deletes(holder) {
        deletion.after.push(holder.to_owned());
    } else if !holder.is_empty()
        && deletion.is_replaced()
        && deletion.get(&claim_id(volume))?.present().is_some_and(|claim| uid(&claim) == holder)
    {
        let claim = claim_id(volume);
        let retain = if is_retained(volume) { "" } else { "set the volume's reclaim policy to Retain, then " };
        let text = format!(
            "It cannot go while {claim} is bound to it. First {retain}stop the pods that use the claim, and delete the \
             claim; the upgrade creates it again."
        );
        deletion.add(Severity::Obstacle, text);
    }
    Ok(())
}
