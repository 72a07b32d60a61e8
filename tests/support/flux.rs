//! A HelmRelease, its manifests, and `holdfast flux` on them.

use holdfast::manifest::{parse, to_yaml};
use serde_json::{Value, json};

use super::{Run, Sandbox};

/// The HelmRelease `app`, with these lines at the end of its spec.
pub fn release(namespace: &str, spec: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata:\n  name: app\n  namespace: {namespace}\n\
         spec:\n  interval: 10m\n{spec}"
    )
}

/// A claim, with more of its metadata in flow style after the name.
pub fn claim(name: &str, class: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec:\n  \
         accessModes: [ReadWriteOnce]\n  storageClassName: {class}\n  resources: {{requests: {{storage: 1Gi}}}}\n"
    )
}

/// A Job whose container has this environment.
pub fn job(env: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: migrate}}\nspec:\n  template:\n    spec:\n      \
         restartPolicy: Never\n      containers:\n        - {{name: main, image: 'migrate:1', env: {env}}}\n"
    )
}

/// An immutable ConfigMap with this data.
pub fn settings(data: &Value) -> String {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "immutable": true, "data": data});
    format!("---\n{}", to_yaml(&object))
}

/// A sandbox with `release.yaml`, and with `live.yaml` holding these manifests as objects of the namespace `shop`.
pub fn offline(release: &str, live: &str) -> Sandbox {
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
pub fn flux(sandbox: &Sandbox, words: &str) -> Run {
    let live = if sandbox.dir().join("live.yaml").exists() { "--live live.yaml" } else { "" };
    sandbox.holdfast().words(&format!("flux --release release.yaml {live} {words}"))
}

/// The post-renderers of the HelmRelease in a file.
pub fn post_renderers(file: &str) -> Vec<Value> {
    let release = parse(file).unwrap().into_iter().find(|object| object["kind"] == "HelmRelease").unwrap();
    release["spec"]["postRenderers"].as_array().cloned().unwrap_or_default()
}

/// The value at a pointer in each manifest.
pub fn each(manifests: &str, pointer: &str) -> Vec<Value> {
    parse(manifests).unwrap().iter().map(|object| object.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// A sandbox whose release, with these lines of spec, has a claim's class pinned.
pub fn pinned(spec: &str) -> Sandbox {
    let sandbox = offline(&release("shop", spec), &claim("data", "slow"));
    flux(&sandbox, "--in-place").stdin(claim("data", "fast")).ok().no_stdout();
    sandbox
}

/// Lines of a spec that take values from [`VALUES`].
pub const FROM_SECRET: &str = "  valuesFrom: [{kind: Secret, name: values}]\n";
/// A Secret of values.
pub const VALUES: &str = "---\n{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'db: {password: s3cr3t-now}'}}\n";

/// A template that renders the release and its values.
pub const ECHO: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: echo}\ndata:
  release: {{ .Release.Namespace }}/{{ .Release.Name }}\n  values: {{ toJson .Values | quote }}\n";

/// [`offline`], with the chart `echo`.
pub fn echo(file: &str, live: &str) -> Sandbox {
    let sandbox = offline(file, live);
    sandbox.chart("echo", ECHO);
    sandbox
}

/// Live state that bears on nothing.
pub const UNRELATED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated}}";
