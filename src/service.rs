//! A Service's node ports, which a dry run neither allocates nor frees.

use std::ops::RangeInclusive;

use serde_json::Value;

use crate::object::{ObjectId, items};
use crate::path::FieldPath;

/// The default of kube-apiserver's `--service-node-port-range`. No request tells it, and a dry run does not check it.
pub(crate) const USUAL_NODE_PORTS: RangeInclusive<u64> = 30_000..=32_767;

/// Each node port that a Service names, and where.
pub(crate) fn node_ports(service: &Value) -> Vec<(FieldPath, u64)> {
    let spec = FieldPath::of(&["spec"]);
    let places = (0..items(service, "/spec/ports").len()).map(|index| spec.key("ports").index(index).key("nodePort"));
    let numbered = |place: FieldPath| Some((place.clone(), place.get(service)?.as_u64().filter(|port| *port != 0)?));
    places.chain([spec.key("healthCheckNodePort")]).filter_map(numbered).collect()
}

/// The object as it can be dry-run while `holder` still has its node ports.
pub(crate) fn without_ports_of(object: &Value, holder: &Value) -> Value {
    let mut trial = object.clone();
    if ObjectId::of(object).is("", "Service") {
        let held = node_ports(holder);
        for (place, _) in node_ports(object).iter().filter(|(_, port)| held.iter().any(|(_, own)| own == port)) {
            place.remove(&mut trial);
        }
    }
    trial
}
