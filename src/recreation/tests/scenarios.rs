//! The applications of these tests, each as its manifests before and after a change.

use serde_json::{Value, json};

pub(super) const NAMESPACE: &str = "shop";

pub(super) type Versions = (Vec<Value>, Vec<Value>);

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})
}

pub(super) fn claim_spec(class: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}})
}

/// A Service and a workload of one name. Their pods have the label `app`, with this value.
fn workload(kind: &str, name: &str, app: &str, image: &str) -> Vec<Value> {
    let labels = json!({"name": name, "app": app});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}});
    vec![
        object("v1", "Service", name, json!({"selector": labels, "ports": [{"port": 80}]})),
        object(
            "apps/v1",
            kind,
            name,
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template}),
        ),
    ]
}

fn mount_data(workload: &mut Value) {
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
}

fn stateful_set(app: &str, image: &str, class: &str) -> Vec<Value> {
    let mut objects = workload("StatefulSet", "db", app, image);
    mount_data(&mut objects[1]);
    objects[1]["spec"]["serviceName"] = "db".into();
    objects[1]["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim_spec(class)}]);
    objects
}

fn with_claim(app: &str, class: &str) -> Vec<Value> {
    let mut objects = workload("Deployment", "web", app, "web:1");
    mount_data(&mut objects[1]);
    objects[1]["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    objects.push(object("v1", "PersistentVolumeClaim", "data", claim_spec(class)));
    objects
}

pub(super) fn new_selectors(count: usize) -> Versions {
    let all =
        |app, image| Vec::from_iter((0..count).flat_map(|at| workload("Deployment", &format!("web{at}"), app, image)));
    (all("a", "web:1"), all("b", "web:2"))
}

pub(super) fn new_selector_of_a_set() -> Versions {
    (stateful_set("a", "db:1", "slow"), stateful_set("b", "db:2", "slow"))
}

pub(super) fn new_class() -> Versions {
    (with_claim("a", "slow"), with_claim("a", "fast"))
}

pub(super) fn new_class_and_selector() -> Versions {
    (with_claim("a", "slow"), with_claim("b", "fast"))
}

pub(super) fn new_class_of_a_set() -> Versions {
    (stateful_set("a", "db:1", "slow"), stateful_set("a", "db:1", "fast"))
}

pub(super) fn new_class_and_image() -> Versions {
    let mut after = with_claim("a", "fast");
    after[1]["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
    (with_claim("a", "slow"), after)
}

pub(super) fn new_class_and_image_of_a_set() -> Versions {
    (stateful_set("a", "db:1", "slow"), stateful_set("a", "db:2", "fast"))
}

pub(super) fn new_class_and_selector_of_a_set() -> Versions {
    (stateful_set("a", "db:1", "slow"), stateful_set("b", "db:1", "fast"))
}

fn renamed(manifests: &[Value], old: &str, new: &str) -> Vec<Value> {
    let text = json!(manifests).to_string().replace(&format!(":\"{old}\""), &format!(":\"{new}\""));
    serde_json::from_str(&text).expect("only a name has changed")
}

pub(super) fn new_name_of_a_set(class: &str) -> Versions {
    (stateful_set("a", "db:1", "slow"), renamed(&stateful_set("a", "db:1", class), "db", "store"))
}

pub(super) fn new_name_of_a_claim() -> Versions {
    (with_claim("a", "slow"), renamed(&with_claim("a", "slow"), "data", "files"))
}

pub(super) fn deployment_to_set() -> Versions {
    (with_claim("a", "slow"), renamed(&stateful_set("a", "web:1", "slow"), "db", "web-set"))
}
