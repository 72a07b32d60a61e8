//! How a local chart is rendered: the release's name, its namespace and its values.

use serde_json::{Value, json};

use super::{each, flux, offline, release};
use crate::support::{Helm, Run, Sandbox};

const ECHO: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: echo}\ndata:
  release: {{ .Release.Namespace }}/{{ .Release.Name }}\n  values: {{ toJson .Values | quote }}\n";

fn echo(file: &str, live: &str) -> Sandbox {
    let sandbox = offline(file, live);
    sandbox.chart("echo", ECHO);
    sandbox
}

fn data(run: Run) -> Value {
    each(&run.arg("--manifests").ok().stdout, "/data").remove(0)
}

const UNRELATED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated}}";

#[test]
fn the_release_is_named_as_helm_controller_names_it() {
    let long = "a-namespace-whose-name-is-long-enough-to-pass-the-limit";
    for (spec, expected) in [
        (String::new(), "flux/app".to_owned()),
        ("  targetNamespace: shop\n".to_owned(), "shop/shop-app".to_owned()),
        ("  targetNamespace: shop\n  releaseName: web\n".to_owned(), "shop/web".to_owned()),
        (format!("  targetNamespace: {long:.49}\n"), format!("{long:.49}/{long:.49}-app")),
        (format!("  targetNamespace: {long}\n"), format!("{long}/{long:.40}-41d8aabdf5d6")),
    ] {
        assert_eq!(data(flux(&echo(&release("flux", &spec), UNRELATED), "echo"))["release"], expected);
    }
}

#[test]
fn values_are_composed_in_order_from_the_file_and_the_live_state() {
    let spec = "  values: {b: inline, nested: {w: inline, z: inline}}
  valuesFrom:
    - {kind: ConfigMap, name: base}
    - {kind: Secret, name: extra, valuesKey: more.yaml}
    - {kind: ConfigMap, name: absent, optional: true}
    - {kind: ConfigMap, name: base, valuesKey: count, targetPath: nested.z}
    - {kind: ConfigMap, name: base, valuesKey: raw, targetPath: 'files.a\\.txt', literal: true}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: base}
data: {values.yaml: '{a: base, b: base, c: base, nested: {x: base}}', count: '3', raw: '{a,b}'}
";
    // more.yaml is `c: secret`.
    let live = "{apiVersion: v1, kind: Secret, metadata: {name: extra}, data: {more.yaml: Yzogc2VjcmV0}}";
    let sandbox = echo(&release("shop", spec), live);
    sandbox.helm(Helm::V4).words("package echo").ok();
    for (helm, words) in [(Helm::V3, "echo"), (Helm::V4, "echo-1.0.0.tgz"), (Helm::V4, "--chart echo")] {
        let values: Value = data(flux(&sandbox, words).with_helm(helm))["values"].as_str().unwrap().parse().unwrap();
        let nested = json!({"x": "base", "w": "inline", "z": 3});
        assert_eq!(
            values,
            json!({"a": "base", "b": "inline", "c": "secret", "nested": nested, "files": {"a.txt": "{a,b}"}})
        );
    }
}

#[test]
fn values_that_cannot_be_read_stop_the_render() {
    let encrypted =
        "---\n{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {values.yaml: 'ENC[x]'}, sops: {}}\n";
    for (spec, message) in [
        ("  valuesFrom: [{kind: Secret, name: a}]\n".to_owned(), "Secret shop/a of valuesFrom: it does not exist"),
        ("  valuesFrom: [{kind: ConfigMap, name: unrelated}]\n".to_owned(), "it has no key values.yaml"),
        (format!("  valuesFrom: [{{kind: Secret, name: a, optional: true}}]\n{encrypted}"), "it is encrypted"),
        ("  valuesFrom: [{kind: Vault, name: a}]\n".to_owned(), "spec.valuesFrom[0]"),
        ("  chart: {spec: {valuesFiles: [prod.yaml]}}\n".to_owned(), "valuesFiles"),
    ] {
        flux(&echo(&release("shop", &spec), UNRELATED), "echo").exits(2).no_stdout().stderr_has(message);
    }
}

#[test]
fn an_optional_source_is_not_taken_for_absent_where_nothing_tells() {
    let sandbox = echo(&release("shop", "  valuesFrom: [{kind: ConfigMap, name: a, optional: true}]\n"), UNRELATED);
    let run = sandbox.holdfast().words("flux --release release.yaml echo --previous live.yaml");
    run.exits(2).stderr_has("there is no cluster to ask");
}
