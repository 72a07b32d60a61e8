//! How a local chart is rendered: the release's name, its namespace and its values.

use serde_json::{Value, json};

use crate::support::flux::{UNRELATED, each, echo, flux, release};
use crate::support::{Helm, Run};

fn data(run: Run) -> Value {
    each(&run.arg("--manifests").ok().stdout, "/data").remove(0)
}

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
        let nested = json!({"x": "base", "w": "inline", "z": "inline"});
        assert_eq!(
            values,
            json!({"a": "base", "b": "inline", "c": "secret", "nested": nested, "files": {"a.txt": "{a,b}"}})
        );
    }
}

/// As helm-controller 1.6 has it, although its documentation says that a `targetPath` always wins.
#[test]
fn a_target_path_beats_inline_values_only_where_flux_shares_them() {
    let item = |path: &str| format!("    - {{kind: ConfigMap, name: one, valuesKey: x, targetPath: '{path}'}}\n");
    let spec = format!(
        "  values: {{first: {{a: inline}}, top: inline, later: {{a: inline}}, list: [a, b]}}\n  valuesFrom:\n{}\
         ---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: one}}, data: {{x: target}}}}\n",
        ["first.a", "top", "later.a", "list[1]"].map(item).concat()
    );
    let values: Value =
        data(flux(&echo(&release("shop", &spec), UNRELATED), "echo"))["values"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        values,
        json!({"first": {"a": "target"}, "top": "inline", "later": {"a": "inline"}, "list": ["a", "target"]})
    );
}

#[test]
fn a_target_paths_integer_prints_as_one() {
    for (kind, key) in [("ConfigMap", "data"), ("Secret", "stringData")] {
        let spec = format!(
            "  valuesFrom: [{{kind: {kind}, name: build, valuesKey: tag, targetPath: 'a\\.b.tag'}}]\n\
             ---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: build}}, {key}: {{tag: '20261225'}}}}\n"
        );
        let sandbox = echo(&release("shop", &spec), UNRELATED);
        sandbox.chart("echo", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {tag: '{{ index .Values \"a.b\" \"tag\" }}'}}");
        assert_eq!(data(flux(&sandbox, "echo"))["tag"], "20261225");
    }
}

#[test]
fn a_local_chart_of_an_oci_repository_takes_the_digest_that_is_installed() {
    let job = |version: &str| crate::support::flux::job(&format!("[{{name: CHART, value: '{version}'}}]"));
    let sandbox = echo(&release("shop", "  chartRef: {kind: OCIRepository, name: echo}\n"), &job("1.0.0+0123456789ab"));
    sandbox.chart("echo", &job("{{ .Chart.Version }}"));
    flux(&sandbox, "echo --check").ok().stdout_has("No conflict");
}

#[test]
fn a_local_chart_that_is_not_the_one_asked_for_is_named() {
    for (name, version, doubt, statuses) in [
        ("echo", "1.0.0", "", [0, 0]),
        ("other", "1.0.0", "asks for", [2, 2]),
        ("echo", "2.0.0", "asks for", [2, 2]),
        ("echo", "1.x", "no exact", [0, 2]),
    ] {
        let spec = format!(
            "  chart: {{spec: {{chart: {name}, version: '{version}', sourceRef: {{kind: HelmRepository, name: a}}}}}}\n"
        );
        let sandbox = echo(&release("shop", &spec), UNRELATED);
        flux(&sandbox, "echo --check").exits(statuses[0]).stdout_has(doubt);
        flux(&sandbox, "echo --check --strict").exits(statuses[1]);
    }
}

#[test]
fn api_versions_can_be_given_without_a_cluster() {
    let sandbox = echo(&release("shop", ""), UNRELATED);
    sandbox.chart("echo", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {has: '{{ .Capabilities.APIVersions.Has \"a.test/v1\" }}'}}");
    assert_eq!(
        ["", "--api-versions a.test/v1"].map(|flag| data(flux(&sandbox, "echo").words(flag))["has"].take()),
        ["false", "true"]
    );
}
