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
        let nested = json!({"x": "base", "w": "inline", "z": 3});
        assert_eq!(
            values,
            json!({"a": "base", "b": "inline", "c": "secret", "nested": nested, "files": {"a.txt": "{a,b}"}})
        );
    }
}
