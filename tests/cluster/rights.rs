//! Each mode works with the least rights that `docs/cluster.md` gives for it, and fewer are never an all-clear.

use serde_json::{Value, json};

use crate::faults::lookups::{define_widgets, widget};
use crate::faults::{MANY, Scene, check, frozen, stream, verdicts};
use crate::support::{ControlPlane, Helm, User};

/// A user with nothing but the documented Role of this name.
fn user_with(role: &str, namespace: &str) -> User<'static> {
    let page = std::fs::read_to_string(crate::support::root().join("docs/cluster.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let mut roles = blocks.flat_map(|block| holdfast::manifest::parse(block).unwrap());
    let user = ControlPlane::shared().user();
    user.allow_rules(Some(namespace), &roles.find(|found| found["metadata"]["name"] == role).unwrap()["rules"]);
    user
}

/// A Deployment, a Service and a ConfigMap, as the documented Roles name.
fn app(label: &str, image: &str) -> String {
    let labels = json!({"app": label});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    stream([
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": labels, "ports": [{"port": 80}]}}),
        frozen("settings", "old"),
    ])
}

fn installed() -> String {
    let namespace = ControlPlane::shared().namespace("rights");
    ControlPlane::shared().apply(&namespace, &app("old", "web:1"));
    namespace
}

fn probed(report: &Value) -> Vec<bool> {
    report["objects"].as_array().unwrap().iter().map(|object| object["probed"] == true).collect()
}

#[test]
fn a_reader_is_served_by_the_rules_and_told_so() {
    let namespace = installed();
    let user = user_with("holdfast-read", &namespace);
    let output = check(&user.sandbox, &namespace, &app("new", "web:2")).exits(1);
    assert_eq!(verdicts(&output), ["immutable", "accepted", "accepted"]);
    assert_eq!(probed(&output.json()), [false; 3]);
    assert!(output.json()["notes"].to_string().contains("dry"), "{output}");

    let pinned = user.sandbox.holdfast().args(["--on-change", "pin", "-n", &namespace]).stdin(app("new", "web:2")).ok();
    ControlPlane::shared().apply(&namespace, &pinned.stdout);
    user.sandbox.holdfast().args(["snapshot", "-n", &namespace]).stdin(app("new", "web:2")).ok().stdout_has("web:2");
    user.sandbox.holdfast().args(["pins", "-n", &namespace]).ok().stdout_has("spec.selector");
}

#[test]
fn the_rights_for_dry_runs_are_enough_for_every_applier() {
    let namespace = installed();
    let user = user_with("holdfast-probe", &namespace);
    let manifests = app("new", "web:2") + &stream([frozen("added", "")]);
    for applier in ["client", "server"] {
        let output = check(&user.sandbox, &namespace, &manifests).args(["--applier", applier, "--strict"]).exits(1);
        assert_eq!(verdicts(&output), ["immutable", "accepted", "accepted", "new"]);
        assert_eq!(probed(&output.json()), [true; 4], "{output}");
    }
}

#[test]
fn whoever_may_upgrade_a_release_needs_nothing_more() {
    for helm in Helm::BOTH {
        let plane = ControlPlane::shared();
        let namespace = plane.namespace("rights");
        let user = user_with("holdfast-helm", &namespace);
        let sandbox = &user.sandbox;
        sandbox.holdfast().with_helm(helm).words("install helm").ok();
        let upgrade = |manifests: &str| {
            sandbox.chart("chart", manifests);
            sandbox.helm(helm).words("holdfast upgrade --install shop chart --strict -n").arg(&namespace)
        };
        upgrade(&app("old", "web:1")).ok();
        let refused = upgrade(&app("new", "web:2")).output();
        assert_ne!(refused.stderr_has("spec.selector").code, 0);
        upgrade(&app("new", "web:2")).words("--on-change pin").ok();
        let live = plane.get(&namespace, "deployment/web");
        assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
    }
}

#[test]
fn get_without_list_is_enough() {
    let (scene, user) = (Scene::new(MANY), ControlPlane::shared().user());
    user.allow(Some(&scene.namespace), "get", "configmaps");
    scene.is_judged(&user.sandbox);
}

#[test]
fn a_forbidden_get_is_not_taken_for_absence() {
    let (scene, user) = (Scene::new(2), ControlPlane::shared().user());
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "resourceNames": ["map-000"]});
    user.allow_rules(Some(&scene.namespace), &json!([rule]));
    let output = scene.fails(&user.sandbox, "forbidden (403)");
    crate::support::assert_snapshot("get_forbidden", &output.stderr.replace(&scene.namespace, "shop"));
    Scene::new(MANY).fails(&user.sandbox, "`get` on configmaps");
}

#[test]
fn a_custom_resource_needs_its_definition_or_a_dry_run() {
    let (plane, api_version) = (ControlPlane::shared(), "rights.test/v1");
    let namespace = plane.namespace("rights");
    define_widgets("rights.test", "Namespaced");
    plane.create(&format!("/apis/{api_version}/namespaces/{namespace}/widgetry"), &widget(api_version, 1));
    let judge =
        |user: &User<'_>| verdicts(&check(&user.sandbox, &namespace, &stream([widget(api_version, 2)])).output());

    let (reader, writer) = (plane.user(), plane.user());
    reader.allow(Some(&namespace), "get", "widgetry.rights.test");
    assert_eq!(judge(&reader), ["unchecked"]);
    reader.allow(None, "get", "customresourcedefinitions.apiextensions.k8s.io");
    assert_eq!(judge(&reader), ["immutable"]);
    writer.allow(Some(&namespace), "get,patch,create", "widgetry.rights.test");
    assert_eq!(judge(&writer), ["immutable"]);
}
