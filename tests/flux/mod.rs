//! `holdfast flux`. Flux's controllers do not run: real kustomize applies the patches, as helm-controller has it do.

mod cluster;
mod file;
mod patches;
mod secrets;
mod values;

use holdfast::manifest::{parse, to_yaml};
use serde_json::{Value, json};

use crate::support::{Output, Run, Sandbox};

/// The HelmRelease `app`, with these lines at the end of its spec.
fn release(namespace: &str, spec: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata:\n  name: app\n  namespace: {namespace}\n\
         spec:\n  interval: 10m\n{spec}"
    )
}

/// A claim, with more of its metadata in flow style after the name.
fn claim(name: &str, class: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec:\n  \
         accessModes: [ReadWriteOnce]\n  storageClassName: {class}\n  resources: {{requests: {{storage: 1Gi}}}}\n"
    )
}

/// A Job whose container has this environment.
fn job(env: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: migrate}}\nspec:\n  template:\n    spec:\n      \
         restartPolicy: Never\n      containers:\n        - {{name: main, image: 'migrate:1', env: {env}}}\n"
    )
}

/// An immutable ConfigMap with this data.
fn settings(data: &Value) -> String {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "immutable": true, "data": data});
    format!("---\n{}", to_yaml(&object))
}

/// A sandbox with `release.yaml`, and with `live.yaml` holding these manifests as objects of the namespace `shop`.
fn offline(release: &str, live: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("release.yaml", release);
    let place = |mut object: Value| {
        object["metadata"].as_object_mut().unwrap().entry("namespace").or_insert("shop".into());
        format!("---\n{}", to_yaml(&object))
    };
    sandbox.write("live.yaml", parse(live).unwrap().into_iter().map(place).collect::<String>());
    sandbox
}

/// The command on `release.yaml`, and on `live.yaml` if the sandbox has one.
fn flux(sandbox: &Sandbox, words: &str) -> Run {
    let live = if sandbox.dir().join("live.yaml").exists() { "--live live.yaml" } else { "" };
    sandbox.holdfast().words(&format!("flux --release release.yaml {live} {words}"))
}

fn post_renderers(file: &str) -> Vec<Value> {
    let release = parse(file).unwrap().into_iter().find(|object| object["kind"] == "HelmRelease").unwrap();
    release["spec"]["postRenderers"].as_array().cloned().unwrap_or_default()
}

/// One build of kustomize for a post-renderer.
fn build(sandbox: &Sandbox, entry: &Value, manifests: &str) -> Output {
    let mut kustomization = entry["kustomize"].clone();
    kustomization["resources"] = json!(["input.yaml"]);
    sandbox.write("build/kustomization.yaml", kustomization.to_string());
    sandbox.write("build/input.yaml", manifests);
    sandbox.kustomize().words("build build").output()
}

/// The manifests after each post-renderer of the HelmRelease in `file`.
fn post_render(sandbox: &Sandbox, file: &str, manifests: &str) -> String {
    post_renderers(file).iter().fold(manifests.to_owned(), |manifests, entry| {
        let output = build(sandbox, entry, &manifests);
        assert_eq!(output.code, 0, "{output}\n{file}");
        output.stdout
    })
}

/// The value at a pointer in each manifest.
fn each(manifests: &str, pointer: &str) -> Vec<Value> {
    parse(manifests).unwrap().iter().map(|object| object.pointer(pointer).cloned().unwrap_or_default()).collect()
}
