//! The claims that a StatefulSet's controller deletes when an update takes replicas away.

use serde_json::Value;

use super::Delete;
use crate::judge::{ApplyRequest, Rendered, Upgrade};
use crate::kinds::{Family, Kind, claim, stateful_set};
use crate::model::lookup::{List, Reader, ServerError};
use crate::model::object::{ObjectId, is_terminating, text};
use crate::model::outcome::DeleteCause;

pub(super) fn lost_claims(upgrade: &Upgrade, reader: &dyn Reader) -> Result<Vec<Delete>, ServerError> {
    let mut deletes = Vec::new();
    for rendered in upgrade.objects {
        if Kind::for_id(&rendered.id).family != Family::StatefulSet {
            continue;
        }
        let Some((old, new)) = scaled_down(upgrade, rendered) else { continue };
        let (claims, unknown) = match reader.list("v1", claim::KIND, rendered.id.namespace.as_deref())? {
            List::Known(all) if reader.is_export() && !all.iter().any(|claim| stateful_set::has_claim(&old, claim)) => {
                (assumed_claims(&old, &new), Some("the live objects leave its claims out".to_owned()))
            }
            List::Known(all) => (all.to_vec(), None),
            List::Unknown(why) => (assumed_claims(&old, &new), Some(why)),
        };
        for claim in claims {
            if stateful_set::drops_claim(&old, &new, &claim) && !is_terminating(&claim) {
                let (id, cause) = (ObjectId::of(&claim), DeleteCause::ScaledDown(rendered.id.clone()));
                deletes.push(Delete { id, cause, object: claim, unknown: unknown.clone(), last: None, pruner: None });
            }
        }
    }
    Ok(deletes)
}

/// The set before and after, if it loses a replica while its policy deletes claims. The merge decides, since a count
/// that the manifest merely drops can fall back to 1.
fn scaled_down(upgrade: &Upgrade, rendered: &Rendered) -> Option<(Value, Value)> {
    let has_policy = |set: &Value| stateful_set::deletes_claims_when(set, "whenScaled");
    if !has_policy(rendered.manifest) && !upgrade.live.get(&rendered.id).present().is_some_and(|live| has_policy(&live))
    {
        return None;
    }
    let update = ApplyRequest::new(upgrade, rendered, rendered.manifest).ok()?.prediction?;
    let (old, mut new) = (update.old, update.new);
    let wanted = new["spec"]["replicas"].as_u64().unwrap_or(1);
    new["spec"]["replicas"] = wanted.min(autoscaler_limit(upgrade, &rendered.id)).into();
    let loses_replica = stateful_set::first_dropped_ordinal(&old, &new).is_some();
    (loses_replica && has_policy(&new)).then_some((old, new))
}

/// The most replicas that an autoscaler of the manifests leaves the set.
fn autoscaler_limit(upgrade: &Upgrade, set: &ObjectId) -> u64 {
    let scales_it = |other: &&Rendered| {
        other.id.is("autoscaling", "HorizontalPodAutoscaler")
            && other.id.namespace == set.namespace
            && text(other.manifest, "/spec/scaleTargetRef/kind") == set.kind
            && text(other.manifest, "/spec/scaleTargetRef/name") == set.name
    };
    let limits = upgrade.objects.iter().filter(scales_it).map(|other| &other.manifest["spec"]["maxReplicas"]);
    limits.filter_map(Value::as_u64).min().unwrap_or(u64::MAX)
}

/// The claims of the first replica that goes. They stand for all, since the set's consent covers all.
fn assumed_claims(old: &Value, new: &Value) -> Vec<Value> {
    let ordinal = stateful_set::first_dropped_ordinal(old, new).unwrap_or_default();
    stateful_set::assumed_claims(old, ordinal)
}
