//! The KRM function's input, from the bundled example.

use holdfast::manifest::{parse, to_yaml};
use serde_json::{Value, json};

use super::{Run, root};

/// The example's folder.
pub const SHOP: &str = "krm/examples/shop";

/// A file of the example.
pub fn example(name: &str) -> String {
    std::fs::read_to_string(root().join(SHOP).join(name)).unwrap()
}

/// The example's two claims, its Deployment and its Snapshot.
pub fn shop_items() -> Vec<Value> {
    ["claims.yaml", "deployment.yaml", "snapshot.yaml"].iter().flat_map(|name| parse(&example(name)).unwrap()).collect()
}

/// A Snapshot of these objects.
pub fn snapshot(objects: &[Value]) -> Value {
    let metadata = json!({"name": "live", "annotations": {"config.kubernetes.io/local-config": "true"}});
    let objects: Vec<String> = objects.iter().map(Value::to_string).collect();
    json!({"apiVersion": "holdfast/v1", "kind": "Snapshot", "metadata": metadata, "spec": {"objects": objects}})
}

/// A ResourceList whose config is a Policy with this spec.
pub fn list(items: &[Value], spec: Value) -> Value {
    let config = json!({"apiVersion": "holdfast/v1", "kind": "Policy", "metadata": {"name": "holdfast"}, "spec": spec});
    json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items, "functionConfig": config})
}

/// The native function, with no cluster.
pub fn function(list: &Value) -> Run {
    Run::holdfast().stdin(to_yaml(list))
}

/// The one document of a text.
pub fn only(text: &str) -> Value {
    let [value] = parse(text).unwrap().try_into().unwrap();
    value
}
