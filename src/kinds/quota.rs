//! ResourceQuotas and LimitRanges.

use serde_json::Value;

use super::{Family, Kind, claim, pod};
use crate::model::object::{ObjectId, items, text};
use crate::model::quantity::Quantity;
use crate::schema;

pub(crate) const KIND: &str = "ResourceQuota";
pub(crate) const LIMIT_RANGE: &str = "LimitRange";
/// The resources that a quota also counts under their bare plural.
const COUNTED: [&str; 7] =
    ["pods", "services", "configmaps", "secrets", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas"];

/// How much of a quota's resource an object takes up.
pub(crate) fn usage(object: &Value, resource: &str) -> Quantity {
    let id = ObjectId::of(object);
    (Kind::for_id(&id).quota_usage)(object, resource).unwrap_or_else(|| {
        let plural = schema::resource(&id.group, &id.kind)
            .map_or_else(|| schema::usual_plural(&id.kind), |known| known.plural.into());
        let counted = match resource.strip_prefix("count/") {
            Some(name) => name.split_once('.').unwrap_or((name, "")) == (&plural, &id.group),
            // A claim's own hook has ruled out another class's `CLASS.storageclass.storage.k8s.io/` prefix.
            None => id.group.is_empty() && COUNTED.contains(&&*plural) && resource.rsplit('/').next() == Some(&plural),
        };
        Quantity::count(usize::from(counted))
    })
}

/// Whether it counts only some of a namespace's pods or claims.
pub(crate) fn is_scoped(quota: &Value) -> bool {
    !items(quota, "/spec/scopes").is_empty() || quota["spec"]["scopeSelector"].is_object()
}

/// Each resource that a quota limits, with the limit.
pub(crate) fn limits(quota: &Value) -> impl Iterator<Item = (&str, Quantity)> {
    let hard = quota["spec"]["hard"].as_object().into_iter().flatten();
    hard.filter_map(|(resource, limit)| Some((resource.as_str(), Quantity::of(limit)?)))
}

/// None until its controller has counted the resource.
pub(crate) fn used(quota: &Value, resource: &str) -> Option<Quantity> {
    Quantity::of(&quota["status"]["used"][resource])
}

/// Whether what a claim or a pod states is within a LimitRange's minimums and maximums.
pub(crate) fn is_within(object: &Value, range: &Value) -> bool {
    let amounts = |limited: &str, resource: &str| -> Vec<Quantity> {
        let sides = ["requests", "limits"];
        match (Family::of(object), limited) {
            (Family::Claim, claim::KIND) => Vec::from_iter(Quantity::of(claim::size(object))),
            (Family::Pod, "Container") => pod::containers(&object["spec"])
                .flat_map(|container| sides.map(|side| Quantity::of(&container["resources"][side][resource])))
                .flatten()
                .collect(),
            (Family::Pod, "Pod") => sides.map(|side| usage(object, &format!("{side}.{resource}"))).into(),
            _ => Vec::new(),
        }
    };
    items(range, "/spec/limits").iter().all(|limit| {
        let holds = |bound: &str, within: fn(&Quantity, &Quantity) -> bool| {
            let mut bounds = limit[bound].as_object().into_iter().flatten();
            bounds.all(|(resource, bound)| {
                let amounts = amounts(text(limit, "/type"), resource);
                Quantity::of(bound).is_none_or(|bound| amounts.iter().all(|amount| within(amount, &bound)))
            })
        };
        holds("min", Quantity::ge) && holds("max", Quantity::le)
    })
}
