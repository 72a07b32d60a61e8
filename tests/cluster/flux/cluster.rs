//! The patched release against a real API server.

use serde_json::{Value, json};

use super::post_render;
use crate::support::database::Database;
use crate::support::flux::{claim, each, flux, post_renderers, release, settings};
use crate::support::{ControlPlane, Helm, Run, Sandbox, eventually, root};

/// Applies as helm-controller does.
fn apply(namespace: &str, manifests: &str) -> Run {
    let words = "apply --server-side --force-conflicts --field-manager helm-controller -f - -n";
    ControlPlane::shared().kubectl(words).arg(namespace).stdin(manifests)
}

/// A namespace with these manifests applied, and a sandbox with a HelmRelease for it.
fn installed(name: &str, manifests: impl Fn(&str) -> String) -> (String, Sandbox) {
    let namespace = ControlPlane::shared().namespace(name);
    apply(&namespace, &manifests(&namespace)).ok();
    let sandbox = ControlPlane::shared().sandbox();
    sandbox.write("release.yaml", release(&namespace, ""));
    (namespace, sandbox)
}

/// Shows that the upgrade is refused, pins it, applies it, and shows that a rerun then changes nothing.
fn rescue(namespace: &str, sandbox: &Sandbox, rendered: &str) -> String {
    apply(namespace, rendered).arg("--dry-run=server").exits(1);
    flux(sandbox, "--check").stdin(rendered).exits(1);
    flux(sandbox, "--in-place").stdin(rendered).ok();
    let file = sandbox.read("release.yaml");
    apply(namespace, &post_render(sandbox, &file, rendered)).ok();
    assert_eq!(flux(sandbox, "").stdin(rendered).ok().stdout, file);
    flux(sandbox, "--check").stdin(rendered).ok();
    file
}

fn web(label: &str, image: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: 0
  selector: {{matchLabels: {{{label}: web}}}}
  template:
    metadata: {{labels: {{{label}: web}}}}
    spec: {{containers: [{{name: web, image: '{image}'}}]}}
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec: {{selector: {{{label}: web}}, ports: [{{port: 80}}]}}
"
    )
}

#[test]
fn two_claims_keep_their_class_and_the_new_image_goes_through() {
    let plane = ControlPlane::shared();
    for states_namespace in [false, true] {
        let chart = |namespace: &str, class: &str, image: &str| {
            let place = if states_namespace { format!(", namespace: {namespace}") } else { String::new() };
            claim(&format!("orders{place}"), class) + &claim(&format!("uploads{place}"), class) + &web("app", image)
        };
        let (namespace, sandbox) = installed("flux-claims", |namespace| chart(namespace, "slow", "web:1"));
        let uids = || ["pvc/orders", "pvc/uploads"].map(|name| plane.get(&namespace, name)["metadata"]["uid"].take());
        let before = uids();
        let file = rescue(&namespace, &sandbox, &chart(&namespace, "fast", "web:2"));

        let patches = post_renderers(&file)[0]["kustomize"]["patches"].take();
        assert_eq!([&patches[0]["target"]["name"], &patches[1]["target"]["name"]], ["orders", "uploads"]);
        assert_eq!(patches[0]["target"].get("namespace").is_some(), states_namespace);
        assert_eq!(uids(), before);
        let deployment = plane.get(&namespace, "deployment/web");
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");

        let agreed = chart(&namespace, "slow", "web:2");
        flux(&sandbox, "--check").stdin(&agreed).exits(1).stdout_has("no longer needed");
        assert_eq!(flux(&sandbox, "").stdin(&agreed).ok().stdout, release(&namespace, ""));
    }
}

#[test]
fn a_service_follows_a_pinned_selector() {
    let (namespace, sandbox) = installed("flux-selector", |_| web("app", "web:1"));
    rescue(&namespace, &sandbox, &web("app.kubernetes.io/name", "web:2"));
    let [deployment, service] =
        ["deployment/web", "service/web"].map(|name| ControlPlane::shared().get(&namespace, name));
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], json!({"app": "web"}));
    let selector = service["spec"]["selector"].as_object().unwrap();
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    assert!(!selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value), "{service}");
}

#[test]
fn claim_templates_and_a_dropped_field_are_pinned() {
    let set = |policy: &str, templates: &[(&str, &str)]| {
        let template = |(name, size): &(&str, &str)| json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}});
        let templates: Value = templates.iter().map(template).collect();
        let workload = web("app", "web:1").replace("kind: Deployment", "kind: StatefulSet");
        workload.replace("  replicas: 0\n", &format!("  replicas: 0\n{policy}  volumeClaimTemplates: {templates}\n"))
    };
    let (namespace, sandbox) =
        installed("flux-set", |_| set("  podManagementPolicy: Parallel\n", &[("a", "1Gi"), ("b", "1Gi")]));
    let file = rescue(&namespace, &sandbox, &set("", &[("c", "1Gi"), ("b", "2Gi")]));
    assert!(file.contains("op: test"), "{file}");
}

#[test]
fn the_result_fits_the_helmrelease_api() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-api");
    plane.apply(&namespace, include_str!("helmrelease-crd.yaml"));
    let command = "flux --release examples/flux/release.yaml examples/shop --live examples/live.yaml";
    let file = Sandbox::offline().holdfast().current_dir(root()).words(command).ok().stdout;
    let file = file.replace("namespace: shop", &format!("namespace: {namespace}"));
    let create = |file: &str| plane.kubectl("create --validate=strict --dry-run=server -o json -f -").stdin(file);
    eventually("HelmReleases are served", || create(&release(&namespace, "")).output().code == 0);
    assert_eq!(create(&file).ok().json()["spec"]["postRenderers"], json!(post_renderers(&file)));
    create(&file.replace("target:", "targets:")).exits(1).stderr_has("unknown field");
}

#[test]
fn the_previous_manifests_are_read_from_the_storage_namespace() {
    let plane = ControlPlane::shared();
    let [home, target, storage] = ["flux-home", "flux-target", "flux-storage"].map(|name| plane.namespace(name));
    let sandbox = plane.sandbox();
    let chart =
        |data: Value| settings(&data).replace("name: settings", &format!("name: settings\n  namespace: {target}"));
    sandbox.chart("app", &chart(json!({"a": "1", "b": "2"})));
    sandbox.helm(Helm::V3).words(&format!("install {target}-app app -n {storage}")).ok();

    // Only the record tells that Helm sent `b`, and so that a client-side upgrade would remove it.
    let unowned = r#"{"metadata": {"managedFields": [{}]}}"#;
    plane.kubectl("patch configmap settings --type merge -n").args([&target, "-p", unowned]).ok();
    let run = |namespace: &str, storage: &str| {
        sandbox.write("release.yaml", release(namespace, &format!("  targetNamespace: {target}\n{storage}")));
        flux(&sandbox, "--commit-free-text").stdin(chart(json!({"a": "1"}))).ok().stdout
    };
    assert!(run(&home, &format!("  storageNamespace: {storage}\n")).contains("path: /data/b"));
    assert!(run(&storage, "").contains("path: /data/b"));
    assert!(!run(&home, "").contains("postRenderers"));
}

#[test]
fn values_come_from_the_cluster_and_a_secrets_stay_out_of_the_file() {
    let (namespace, sandbox) = installed("flux-values", |_| claim("data", "slow"));
    sandbox.chart("app", &claim("data", "{{ .Values.class }}"));
    for (kind, create, code) in [("ConfigMap", "configmap", 0), ("Secret", "secret generic", 1)] {
        ControlPlane::shared()
            .kubectl(&format!("create {create} values --from-literal class=hidden-class -n {namespace}"))
            .ok();
        let spec = format!("  valuesFrom: [{{kind: {kind}, name: values, valuesKey: class, targetPath: class}}]\n");
        sandbox.write("release.yaml", release(&namespace, &spec));
        let output = flux(&sandbox, "app").exits(code);
        if code == 0 {
            let manifests = post_render(&sandbox, &output.stdout, &claim("data", "hidden-class"));
            assert_eq!(each(&manifests, "/spec/storageClassName"), ["slow"]);
        } else {
            output.stderr_has("of valuesFrom").never_shows("hidden-class");
        }
    }
}

#[test]
fn its_manifests_let_a_recreation_do_what_no_patch_can() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = installed("flux-recreate", |_| web("app", "web:1"));
    let rendered = web("name", "web:2");
    sandbox.write("rendered.yaml", &rendered);
    let marked = flux(&sandbox, "rendered.yaml --on-change recreate --manifests").ok().stdout;
    let recreate =
        "recreate --on-change recreate --applier helm4 --field-manager helm-controller --force-conflicts --yes";
    sandbox.holdfast().words(recreate).args(["-n", &namespace]).stdin(marked).ok();
    assert_eq!(plane.get(&namespace, "deployment/web")["spec"]["selector"], json!({"matchLabels": {"name": "web"}}));
    apply(&namespace, &rendered).ok();
    flux(&sandbox, "rendered.yaml --check").ok();
}

#[test]
fn a_patch_keeps_a_database_on_its_folder_and_its_major_version() {
    let plane = ControlPlane::shared();
    let old = Database::deployment().mounted("/var/lib/postgresql/data", None).with("image", "postgres:16.4");
    let (namespace, sandbox) = installed("flux-reach", |namespace| claim("data", namespace) + &old.text());
    plane.add_volume(&namespace, &namespace);
    eventually("the claim is bound", || plane.get(&namespace, "pvc/data")["status"]["phase"] == "Bound");
    let container = || plane.get(&namespace, "deployment/db")["spec"]["template"]["spec"]["containers"][0].take();
    let before = container();

    let new = old.mounted("/var/lib/postgresql/data", Some("pg")).with("image", "postgres:17.0");
    let rendered = claim("data", &namespace) + &new.text();
    flux(&sandbox, "--check").stdin(&rendered).exits(1);
    flux(&sandbox, "--in-place").stdin(&rendered).ok();
    apply(&namespace, &post_render(&sandbox, &sandbox.read("release.yaml"), &rendered)).ok();
    assert_eq!(container(), before);
    flux(&sandbox, "--check").stdin(&rendered).ok();
}
