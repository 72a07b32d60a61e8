//! What each applier really does, where that is more than a plain merge.

use serde_json::{Value, json};

use crate::helm::{Release, Way};
use crate::support::verdicts::{checked, deployment, gist};
use crate::support::{ControlPlane, Helm, Run};

fn apply(namespace: &str, flags: &str, manifests: &str) -> Run {
    ControlPlane::shared().kubectl(&format!("apply -f - -n {namespace} {flags}")).stdin(manifests)
}

fn check(namespace: &str, flags: &str, manifests: &str, status: i32) -> Vec<Value> {
    checked(&ControlPlane::shared().sandbox(), &format!("-n {namespace} {flags}"), manifests, status)
}

/// A Deployment with more fields of its container.
fn with_container(name: &str, fields: &str) -> String {
    deployment(name, "app: shop", "app: shop").replace("image: shop", &format!("image: shop, {fields}"))
}

/// Lists past 12 and past 50 items are sorted in other ways, which decides how the items of one name are paired.
#[test]
fn a_patch_of_a_list_with_a_repeated_key_is_predicted() {
    let namespace = ControlPlane::shared().namespace("repeated");
    let mut state = 2027_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let mut pairs = Vec::new();
    for length in [3, 8, 20, 60].repeat(8) {
        let mut before = Vec::from_iter((0..length).map(|_| (below(500), below(2))));
        before.insert(below(length), (before[below(length)].0, 2));
        let mut after = before.clone();
        for _ in 0..=below(3) {
            let (at, other) = (below(after.len()), after[below(after.len())].0);
            match below(4) {
                0 => drop(after.remove(at)),
                1 => after.insert(at, (other, 3)),
                2 => after.insert(at, (below(500), 0)),
                _ => after[at].1 = 4,
            }
        }
        let variable = |(name, value): (usize, usize)| json!({"name": format!("V{name}"), "value": value.to_string()});
        pairs.push([before, after].map(|list| Vec::from_iter(list.into_iter().map(variable))));
    }
    let stream = |side: usize| {
        let template = |(at, pair): (usize, &[Vec<Value>; 2])| {
            let spec = json!({"containers": [{"name": "main", "image": "shop", "env": pair[side]}]});
            let metadata = json!({"name": format!("t{at:02}")});
            let object =
                json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": {"spec": spec}});
            format!("---\n{object}\n")
        };
        String::from_iter(pairs.iter().enumerate().map(template))
    };
    apply(&namespace, "", &stream(0)).ok();
    let predicted = Vec::from_iter(check(&namespace, "", &stream(1), 1).into_iter().map(|object| match &object {
        _ if object["verdict"] != "accepted" => "refused",
        _ if object["action"] == "abort" => "lost",
        _ => "applied",
    }));
    let applied = apply(&namespace, "-o name", &stream(1)).exits(1).stdout;
    let live = ControlPlane::shared().get(&namespace, "podtemplates");
    let outcome = |(at, [_, after]): (usize, &[Vec<Value>; 2])| {
        let stored = live["items"][at]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
        let last = |list: &[Value], item: &Value| list.iter().rfind(|other| other["name"] == item["name"]).cloned();
        match applied.contains(&format!("/t{at:02}")) {
            false => "refused",
            true if after.iter().any(|item| last(stored, item) != last(after, item)) => "lost",
            true => "applied",
        }
    };
    assert_eq!(predicted, Vec::from_iter(pairs.iter().enumerate().map(outcome)));
    assert!(["refused", "lost", "applied"].iter().all(|outcome| predicted.contains(outcome)), "{predicted:?}");
}

#[test]
fn an_item_without_its_key_stops_a_patch_until_the_list_is_left_out() {
    let namespace = ControlPlane::shared().namespace("keyless");
    let account = |more: &str| format!("apiVersion: v1\nkind: ServiceAccount\nmetadata: {{name: shop}}\n{more}\n");
    let keyless = account("secrets: [{name: ''}]");
    apply(&namespace, "", &keyless).ok();
    assert_eq!(gist(&check(&namespace, "", &keyless, 1)[0]), "immutable secrets");
    apply(&namespace, "", &keyless).exits(1).stderr_has("does not contain declared merge key");
    check(&namespace, "", &account(""), 0);
    apply(&namespace, "", &account("")).ok();
}

#[test]
fn the_first_server_side_apply_keeps_what_was_applied_client_side() {
    let namespace = ControlPlane::shared().namespace("first-apply");
    let shop = |port: u16, probe: &str| {
        with_container(
            "shop",
            &format!("ports: [{{name: http, containerPort: {port}}}], livenessProbe: {{{probe}: {{port: 80}}}}"),
        )
    };
    let settings = |data: &str| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, immutable: true, data: {{{data}}}}}\n")
    };
    apply(&namespace, "", &(shop(80, "httpGet") + &settings("a: b, c: d"))).ok();

    let after = shop(81, "tcpSocket") + &settings("a: b");
    let objects = check(&namespace, "--applier server", &after, 1);
    let container = "spec.template.spec.containers[0]";
    assert_eq!(gist(&objects[0]), format!("immutable {container}.ports {container}.livenessProbe.httpGet"));
    assert_eq!(gist(&objects[1]), "accepted data");
    assert!(objects[1]["fields"][0]["reason"].as_str().unwrap().contains("every later one is refused"));
    apply(&namespace, "--server-side", &shop(81, "tcpSocket")).exits(1);

    let spec = || ControlPlane::shared().get(&namespace, "deployment/shop")["spec"].take();
    let before = spec();
    ControlPlane::shared().sandbox().run("sh").args(["-c", objects[0]["remedies"][0]["means"].as_str().unwrap()]).ok();
    assert_eq!(spec(), before);
    check(&namespace, "--applier server", &shop(81, "tcpSocket"), 0);
    apply(&namespace, "--server-side", &after).ok();
    apply(&namespace, "--server-side", &shop(82, "grpc")).ok();
    apply(&namespace, "--server-side", &settings("a: b")).exits(1);
}

#[test]
fn a_conflict_is_unchecked_where_nothing_says_that_it_is_forced() {
    let namespace = ControlPlane::shared().namespace("unforced");
    let manifest = deployment("shop", "app: shop", "app: shop");
    apply(&namespace, "--server-side", &manifest).ok();
    ControlPlane::shared().kubectl("set image deployment/shop main=other -n").arg(&namespace).ok();
    let judged = |flags: &str| check(&namespace, flags, &manifest, 0).remove(0);
    assert_eq!(gist(&judged("")), "unchecked");
    assert!(judged("")["fields"].to_string().contains("kubectl-set"));
    assert_eq!(gist(&judged("--applier server")), "accepted");
    apply(&namespace, "--server-side", &manifest).exits(1).stderr_has("conflict");
}

#[test]
fn the_limit_on_the_annotation_of_kubectl_is_known_to_the_byte() {
    let namespace = ControlPlane::shared().namespace("oversized");
    let manifest = |size: usize| {
        let data = json!({"a": "x".repeat(size), "b": "<é>\n\""});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": data}).to_string()
    };
    apply(&namespace, "", &manifest(0)).ok();
    let live = ControlPlane::shared().get(&namespace, "configmap/big");
    let (key, value) = live["metadata"]["annotations"].as_object().unwrap().iter().next().unwrap();
    let room = (256 << 10) - key.len() - value.as_str().unwrap().len();
    check(&namespace, "", &manifest(room), 0);
    for probe in ["none", "all"] {
        let object = check(&namespace, &format!("--on-change pin --probe {probe}"), &manifest(room + 1), 1).remove(0);
        assert_eq!(gist(&object), "invalid metadata.annotations");
    }
    apply(&namespace, "", &manifest(room + 1)).exits(1).stderr_has("Too long");
    check(&namespace, "--applier server", &manifest(room + 1), 0);
    apply(&namespace, "--server-side", &manifest(room + 1)).ok();
}

#[test]
fn helm4_refuses_a_repeated_key_on_a_first_install() {
    let release = Release::new(ControlPlane::shared(), Helm::V4, "twice");
    release.sandbox.chart("app", &with_container("shop", "env: [{name: A}, {name: A}]"));
    release.guarded(Way::Wrapper, "install app ./app", &["--probe=none"]).exits(1).stderr_has("env[1]");
    assert!(release.history().is_empty());
    release.bare("install app ./app").exits(1).stderr_has("duplicate entries");
}

#[test]
fn helm4_takes_over_its_client_side_fields_by_the_deployed_revision() {
    let settings =
        |value: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{v: {value}}}}}\n");
    let hook =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid, annotations: {helm.sh/hook: WHEN}}}\n";
    for (deployed, when, status) in [(false, "pre-upgrade", 0), (true, "post-upgrade", 1)] {
        let release = Release::new(ControlPlane::shared(), Helm::V4, "migration");
        release.sandbox.chart("one", &settings("one"));
        release.sandbox.chart("broken", &(settings("two") + &hook.replace("WHEN", when)));
        release.sandbox.chart("three", &settings("three"));
        release.bare(&format!("install app ./one --server-side={deployed}")).ok();
        release.bare(&format!("upgrade app ./broken --server-side={}", !deployed)).exits(1);
        release.guarded(Way::Wrapper, "upgrade app ./three --server-side=true", &[]).exits(status);
        assert_eq!(release.history().len(), if deployed { 2 } else { 3 });
        release.bare("upgrade app ./three --server-side=true").exits(status);
    }
}
