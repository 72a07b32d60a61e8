//! Small manifests, and ways to judge them.

use holdfast::manifest::Manifest;
use holdfast::policy::OnChange;
use holdfast::{Applier, Judged, KubeVersion, Live, Options};
use serde_json::Value;

use super::{Sandbox, root};

/// How a file says that there are no objects.
pub const NO_OBJECTS: &str = "{apiVersion: v1, kind: List, items: []}";

/// Judges one manifest through the library, with no cluster.
pub fn offline(
    manifest: &Value,
    live: &[Value],
    applier: Applier,
    version: KubeVersion,
    on_change: OnChange,
) -> Judged {
    let mut live = Live::from_objects(live).unwrap();
    live.version = Some(version);
    let mut options = Options::default();
    (options.applier, options.on_change) = (Some(applier), Some(on_change));
    let manifests = [Manifest { value: manifest.clone(), source: None, line: 1 }];
    holdfast::check(&manifests, &mut live, &options).unwrap().objects.remove(0)
}

/// An object's findings on one line, for a failure's message.
pub fn explain(judged: &Judged) -> String {
    let findings = judged.findings.iter().map(|f| format!("[{}] {} {} -> {}", f.rule, f.path, f.live, f.desired));
    findings.collect::<Vec<_>>().join("; ")
}

/// `holdfast check` on these manifests: its exit status must be `status`, and it gives the report's objects.
#[track_caller]
pub fn checked(sandbox: &Sandbox, words: &str, manifests: &str, status: i32) -> Vec<Value> {
    let report =
        sandbox.holdfast().words(&format!("check --output json {words}")).stdin(manifests).exits(status).json();
    report["objects"].as_array().unwrap().clone()
}

/// An object's verdict, then the paths of its fields.
pub fn gist(object: &Value) -> String {
    let paths = object["fields"].as_array().unwrap().iter().map(|field| &field["path"]);
    let words: Vec<&str> = [&object["verdict"]].into_iter().chain(paths).map(|word| word.as_str().unwrap()).collect();
    words.join(" ").trim_end().to_owned()
}

/// A claim named `orders`, with more lines of spec.
pub fn claim(spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: orders, namespace: shop}}\nspec:\n  \
         accessModes: [ReadWriteOnce]\n  resources: {{requests: {{storage: 1Gi}}}}\n  {spec}\n"
    )
}

/// A Job named `migrate`, with more fields of its container.
pub fn job(container: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: migrate}}\nspec:\n  suspend: true\n  template:\n    spec:\n      \
         restartPolicy: Never\n      containers: [{{name: main, {container}}}]\n"
    )
}

/// A Deployment whose selector and pod labels are these.
pub fn deployment(name: &str, selector: &str, labels: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  replicas: 1\n  \
         selector: {{matchLabels: {{{selector}}}}}\n  template:\n    metadata: {{labels: {{{labels}}}}}\n    \
         spec: {{containers: [{{name: main, image: shop}}]}}\n"
    )
}

/// The documents of a file of `tests/fixtures/verdicts`.
pub fn fixture(name: &str) -> Vec<Value> {
    let path = root().join("tests/fixtures/verdicts").join(name);
    holdfast::manifest::parse(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// A CRD for the kind Store, with these properties of its spec.
pub fn definition(group: &str, properties: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: stores.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Store, plural: stores}}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{{properties}}}}}}}}}}}
"
    )
}

/// The Store `first`, with more of its metadata and with this spec.
pub fn store(group: &str, metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: {group}/v1\nkind: Store\nmetadata: {{name: first, {metadata}}}\nspec: {{{spec}}}\n")
}

/// A sandbox that holds `live.yaml`.
pub fn with_live(live: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", if live.is_empty() { NO_OBJECTS } else { live });
    sandbox
}

/// A Service with this selector.
pub fn service(name: &str, selector: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {{ports: [{{port: 80}}], selector: {{{selector}}}}}\n"
    )
}

/// The updates that test the rows of the rules.
pub fn updates() -> Vec<Value> {
    fixture("updates.yaml").remove(0).as_array().unwrap().clone()
}

/// A claim of this name, class and size.
pub fn named_claim(name: &str, class: &str, size: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec:\n  accessModes: [ReadWriteOnce]\n  \
         storageClassName: {class}\n  resources: {{requests: {{storage: {size}}}}}\n"
    )
}

/// A Service with one node port.
/// On a shared control plane, choose a port up to 30085: the server hands out the higher ones at random.
pub fn node_port(name: &str, port: u16) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {{type: NodePort, ports: [{{port: 80, nodePort: {port}}}]}}\n"
    )
}

/// A ConfigMap with these annotations, and one value.
pub fn config_map(name: &str, annotations: &str, value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  annotations: {{{annotations}}}\ndata: {{mode: {value}}}\n"
    )
}
