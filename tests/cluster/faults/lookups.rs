//! Paging, discovery and names: the ways in which an object could wrongly seem absent.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{MANY, Scene, check, frozen, stream, verdicts};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{ControlPlane, Spec, eventually};

/// The requests that every run makes: for the version, the namespace and unfinished runs.
const USUAL: usize = 3;

fn watching() -> Proxy {
    Proxy::start(ControlPlane::shared(), |_| Fault::None)
}

/// Defines `Widget` in a group, with an immutable `spec.size`; `v1` is served and `v0` is not.
pub(crate) fn define_widgets(group: &str, scope: &str) {
    define_widgets_on(ControlPlane::shared(), group, scope);
}

fn define_widgets_on(plane: &ControlPlane, group: &str, scope: &str) {
    let size = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": size}}}});
    let version = |name: &str, on: bool| json!({"name": name, "served": on, "storage": on, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({
        "group": group, "scope": scope, "names": {"kind": "Widget", "plural": "widgetry"},
        "versions": [version("v0", false), version("v1", true)],
    });
    let definition = json!({"metadata": {"name": format!("widgetry.{group}")}, "spec": spec});
    plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    eventually("widgets are served", || plane.request("GET", &format!("/apis/{group}/v1"), "", "").0 == 200);
}

pub(crate) fn widget(api_version: &str, size: u32) -> Value {
    json!({"apiVersion": api_version, "kind": "Widget", "metadata": {"name": "one"}, "spec": {"size": size}})
}

#[test]
fn a_small_release_is_read_by_name_with_no_discovery() {
    let (scene, proxy) = (Scene::new(5), watching());
    scene.is_judged_by(check(&proxy.sandbox, &scene.namespace, &scene.manifests).words("--probe none"));
    assert_eq!((proxy.count("/configmaps/map-"), proxy.seen().len()), (5, 5 + USUAL));
}

#[test]
fn a_large_release_is_read_by_one_list() {
    let (scene, proxy) = (Scene::new(MANY), watching());
    let manifests = stream([frozen("added", "")]) + &scene.manifests;
    let output = check(&proxy.sandbox, &scene.namespace, &manifests).words("--probe none").exits(1);
    assert_eq!(verdicts(&output), [vec!["new"], vec!["accepted"; MANY - 1], vec!["immutable"]].concat());
    assert_eq!((proxy.count("/configmaps?"), proxy.seen().len()), (1, 1 + USUAL));
}

#[test]
fn pages_are_followed_while_they_are_cheaper_than_gets() {
    let scene = Scene::new(MANY);
    scene.crowd(200);
    // The server compresses a page of this size; the proxy does not.
    scene.is_judged(&ControlPlane::shared().sandbox());
    let proxy = watching();
    scene.is_judged(&proxy.sandbox);
    assert_eq!((proxy.count("continue="), proxy.count("/configmaps/map-000")), (1, 0));

    let expired = |target: &str| if target.contains("continue=") { Fault::status(410, "too old") } else { Fault::None };
    let proxy = Proxy::start(ControlPlane::shared(), move |seen| expired(&seen.target));
    scene.is_judged(&proxy.sandbox);
    assert_eq!((proxy.count("continue="), proxy.count("/configmaps/map-000")), (1, 1));
}

#[test]
fn a_crowded_namespace_is_not_listed_to_its_end() {
    let (scene, proxy) = (Scene::new(MANY), watching());
    scene.crowd(400);
    scene.is_judged(&proxy.sandbox);
    assert_eq!((proxy.count("continue="), proxy.count("/configmaps/map-000")), (0, 1));
}

#[test]
fn a_whole_list_starts_again_when_its_token_expires() {
    let (plane, scene) = (ControlPlane::shared(), Scene::new(3));
    let pinned = scene.filter(&plane.sandbox()).words("--on-change pin").ok();
    plane.apply(&scene.namespace, &pinned.stdout);
    for (expiries, code) in [(1, 1), (usize::MAX, 2)] {
        let pages = std::sync::atomic::AtomicUsize::new(0);
        let proxy = Proxy::start(plane, move |seen| match seen.target.contains("continue=") {
            true if pages.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < expiries => Fault::status(410, "too old"),
            _ => Fault::Rewrite(seen.target.replace("configmaps?limit=1000", "configmaps?limit=2")),
        });
        let output = proxy.sandbox.holdfast().args(["pins", "--fail", "-n", &scene.namespace]).exits(code);
        assert_eq!(output.stdout.matches("map-002").count(), usize::from(code == 1), "{output}");
    }
}

#[test]
fn a_list_that_one_object_breaks_gives_way_to_gets() {
    let broken =
        |path: &str| if path.ends_with("/configmaps") { Fault::status(500, "undecodable") } else { Fault::None };
    let proxy = Proxy::start(ControlPlane::shared(), move |seen| match seen.method.as_str() {
        "GET" => broken(seen.path()),
        _ => Fault::None,
    });
    Scene::new(MANY).is_judged(&proxy.sandbox);
}

#[test]
fn a_secret_that_the_selector_hides_is_not_taken_for_absent() {
    let (plane, proxy) = (ControlPlane::shared(), watching());
    let namespace = plane.namespace("faults");
    let secret = |index: usize, kind: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{index}")}, "type": kind});
    for index in 0..40 {
        let kind = if index == 0 { "helm.sh/release.v1" } else { "Opaque" };
        plane.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret(index, kind));
    }
    let manifests = stream((0..40).map(|index| secret(index, "Opaque")));
    let output = check(&proxy.sandbox, &namespace, &manifests).words("--probe none").exits(1);
    assert_eq!(verdicts(&output), [vec!["immutable"], vec!["accepted"; 39]].concat());
    assert_eq!((proxy.count("/secrets?fieldSelector="), proxy.count("/secrets")), (1, 3));
}

#[test]
fn a_name_cannot_change_the_path() {
    let (scene, proxy) = (Scene::new(1), watching());
    let names = [".", "..", "map-000/status", "../configmaps/map-000", "map-00%30", "map-000?x=", "map-000#", "é x"];
    let manifests = stream(names.map(|name| frozen(name, "new")));
    let output = check(&proxy.sandbox, &scene.namespace, &manifests).words("--probe none").ok();
    assert_eq!(verdicts(&output), vec!["new"; names.len()]);
    assert_eq!(proxy.count("/configmaps/"), 3, "{:?}", proxy.seen());
    let output = check(&proxy.sandbox, &scene.namespace, &manifests).exits(1);
    assert_eq!(verdicts(&output), vec!["invalid"; names.len()]);
    proxy.sandbox.holdfast().words("-n a/../b").stdin(&scene.manifests).exits(2).no_stdout().stderr_has("namespace");
}

#[test]
fn a_missing_namespace_passes_only_if_the_applier_makes_it() {
    let sandbox = ControlPlane::shared().sandbox();
    for count in [1, MANY] {
        let manifests = stream((0..count).map(|index| frozen(&format!("map-{index}"), "")));
        let by_helm = sandbox.holdfast().words("-n never-created --applier helm4").stdin(&manifests).ok();
        assert_eq!(by_helm.stdout, manifests);
        assert_eq!(verdicts(&check(&sandbox, "never-created", &manifests).exits(1)), vec!["blocked"; count]);
    }
}

#[test]
fn a_kind_that_is_not_served_is_blocked_and_hides_no_other_verdict() {
    let (scene, sandbox) = (Scene::new(1), ControlPlane::shared().sandbox());
    let unserved = stream([widget("unserved.faults.test/v1", 1), widget("storage.k8s.io/v1", 1)]);
    sandbox.holdfast().stdin(&unserved).exits(1).no_stdout().stderr_has("install its CRD first");
    let output = check(&sandbox, &scene.namespace, &(unserved + &scene.manifests)).words("--probe suspects").exits(1);
    assert_eq!(verdicts(&output), ["blocked", "blocked", "immutable"]);
}

#[test]
fn an_object_is_found_under_a_version_that_is_served() {
    let (plane, scene) = (ControlPlane::shared(), Scene::new(1));
    define_widgets("versions.faults.test", "Namespaced");
    let path = format!("/apis/versions.faults.test/v1/namespaces/{}/widgetry", scene.namespace);
    plane.create(&path, &widget("versions.faults.test/v1", 1));
    let mut map = frozen("map-000", "new");
    map["apiVersion"] = "v1beta1".into();
    let proxy = watching();
    let output = check(&proxy.sandbox, &scene.namespace, &stream([widget("versions.faults.test/v0", 2), map])).output();
    assert!(verdicts(&output).iter().all(|verdict| verdict != "new" && verdict != "accepted"), "{output}");
    assert!(proxy.count(&format!("{path}/one")) > 0 && proxy.count("/api/v1/namespaces/") > 0);
}

#[test]
fn a_cluster_scoped_custom_kind_is_read_without_a_namespace() {
    let plane = ControlPlane::shared();
    define_widgets("scope.faults.test", "Cluster");
    plane.create("/apis/scope.faults.test/v1/widgetry", &widget("scope.faults.test/v1", 1));
    for probe in ["none", "all"] {
        let manifests = stream([widget("scope.faults.test/v1", 2)]);
        let output = check(&plane.sandbox(), "default", &manifests).args(["--probe", probe]).exits(1);
        assert_eq!(verdicts(&output), ["immutable"]);
        assert_eq!(output.json()["objects"][0]["namespace"], Value::Null);
    }
}

#[test]
fn a_failing_aggregated_api_spoils_only_its_own_kinds() {
    // Private, since it would break every other test's discovery.
    let plane = ControlPlane::start(Spec::default());
    let spec = json!({
        "group": "down.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "none"},
    });
    plane.create(
        "/apis/apiregistration.k8s.io/v1/apiservices",
        &json!({"metadata": {"name": "v1.down.test"}, "spec": spec}),
    );
    let user = plane.user();
    eventually("the API is routed", || plane.sandbox().kubectl().words("get --raw /apis/down.test").output().code == 0);
    user.allow(None, "*", "*.*");

    let scene = Scene::on(&plane, 2);
    scene.is_judged(&user.sandbox);
    let output = user.sandbox.holdfast().stdin(stream([widget("down.test/v1", 1)])).exits(2);
    output.no_stdout().stderr_has("down.test/v1").stderr_has("503");
    user.sandbox.holdfast().args(["pins", "-n", &scene.namespace]).ok().stderr_has("down.test/v1");
}

#[test]
fn a_kind_that_changes_after_discovery_is_looked_for_again() {
    // Private, since other tests list every kind.
    let plane = Arc::new(ControlPlane::start(Spec::default()));
    let groups = ["gone.test", "moved.test", "widened.test"];
    for group in groups {
        define_widgets_on(&plane, group, "Namespaced");
    }
    let create = |plane: &ControlPlane, group: &str, within: &str| {
        let mut pinned = widget(&format!("{group}/v1"), 1);
        pinned["metadata"]["annotations"] = json!({"holdfast/pinned": r#"{"spec.size": 2}"#});
        plane.create(&format!("/apis/{group}/v1{within}/widgetry"), &pinned);
    };
    create(&plane, "gone.test", "/namespaces/default");
    create(&plane, "moved.test", "/namespaces/default");

    let changing = plane.clone();
    let proxy = Proxy::start(&plane, move |seen| {
        let is_listed = |group: &&str| seen.path() == format!("/apis/{group}/v1/namespaces/default/widgetry");
        let Some(group) = groups.into_iter().find(is_listed).filter(|_| seen.repeats == 0) else { return Fault::None };
        let serve_v0 = "[{op: add, path: /spec/versions/0/served, value: true}, {op: add, path: /spec/versions/1/served, value: false}]";
        match group {
            "moved.test" => changing.kubectl("patch crd widgetry.moved.test --type json -p").arg(serve_v0).ok(),
            _ => changing.kubectl(&format!("delete crd widgetry.{group}")).ok(),
        };
        eventually("v1 has gone", || changing.request("GET", &format!("/apis/{group}/v1"), "", "").0 == 404);
        if group == "moved.test" {
            let versions = || changing.request("GET", "/apis/moved.test", "", "").1["versions"].to_string();
            eventually("v0 has come", || versions().contains("moved.test/v0"));
        } else if group == "widened.test" {
            define_widgets_on(&changing, group, "Cluster");
            create(&changing, group, "");
        }
        Fault::None
    });
    let report = proxy.sandbox.holdfast().words("pins -n default -o json --timeout 5m").ok().json();
    assert_eq!(report["unreadable"], json!([]));
    let found = Vec::from_iter(report["objects"].as_array().unwrap().iter().map(|object| &object["apiVersion"]));
    assert_eq!(found, ["moved.test/v0"]);
    assert_eq!(proxy.count("/apis/widened.test/v1/widgetry"), 0);
}

#[test]
fn a_kind_that_discovery_names_but_no_list_finds_is_not_taken_for_empty() {
    let lost = |path: &str| if path.ends_with("/configmaps") { Fault::status(404, "not here") } else { Fault::None };
    let (scene, proxy) = (Scene::new(1), Proxy::start(ControlPlane::shared(), move |seen| lost(seen.path())));
    let output = proxy.sandbox.holdfast().args(["pins", "--fail", "-n", &scene.namespace]).exits(2);
    output.stderr_has("could not be read: configmaps");
}
