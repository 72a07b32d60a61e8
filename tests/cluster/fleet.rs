//! `holdfast check --contexts`.

use std::sync::{Arc, Barrier, Once};

use serde_json::{Value, json};

use crate::faults::Scene;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{ControlPlane, Run, Sandbox};

/// Contexts for the scene's namespace, for one that lacks its objects, and for a server that is down.
fn contexts(scene: &Scene) -> Value {
    let mut config = ControlPlane::shared().config();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let down =
        json!({"name": "down", "cluster": {"server": format!("https://{closed}"), "insecure-skip-tls-verify": true}});
    config["clusters"].as_array_mut().unwrap().push(down);
    let context = |(name, cluster, namespace): (&str, &str, &str)| json!({"name": name, "context": {"cluster": cluster, "user": "admin", "namespace": namespace}});
    let all = [("prod", "local", &*scene.namespace), ("fresh", "local", "default"), ("edge", "down", "default")];
    config["contexts"] = all.map(context).into_iter().collect();
    config
}

fn check(config: &Value, scene: &Scene, words: &str) -> Run {
    let sandbox = Sandbox::offline();
    let sandbox = sandbox.with_kubeconfig(sandbox.write("kubeconfig", config.to_string()));
    sandbox.holdfast().arg("check").words(words).stdin(&scene.manifests)
}

#[test]
fn one_table_has_every_cluster_and_one_that_is_down_hides_nothing() {
    let scene = Scene::new(3);
    let check = |words: &str| check(&contexts(&scene), &scene, words);
    let output = check("--contexts edge,prod,fresh,typo").exits(2);
    output.stdout_has("no reply from").stdout_has(r#"no context "typo""#);
    output.stdout_has("holdfast check --context prod --on-change pin\n");
    let table = output.stdout.split_once("CONTEXT").unwrap().1.lines().skip(1);
    let version = crate::support::tools::server_version();
    assert_eq!(
        Vec::from_iter(table.map(|row| Vec::from_iter(row.split_whitespace()).join(" "))),
        [
            "edge - - unreachable -".to_owned(),
            format!("prod {version} ConfigMap {}/map-002 immutable abort", scene.namespace),
            format!("prod {version} 2 other objects accepted -"),
            format!("fresh {version} 3 objects accepted -"),
            "typo - - unreachable -".to_owned(),
        ]
    );

    let report = check("--contexts prod,edge -o json").exits(2).json();
    assert_eq!(report["contexts"][0]["report"]["objects"][2]["verdict"], "immutable");
    assert_eq!([&report["contexts"][0]["status"], &report["contexts"][1]["status"]], [1, 2]);
    check("--contexts prod,edge -o markdown")
        .exits(2)
        .stdout_has("| edge | - | - | unreachable |")
        .stdout_has("### prod: failed");
    check("--contexts prod,edge -o github").exits(2).stdout_has("In context prod").stdout_has("::context edge: ");
    check("--contexts prod,fresh").exits(1);
    check("--contexts prod --contexts fresh --on-change pin").ok();
    check("--contexts prod --context fresh").exits(2).no_stdout().stderr_has("not both");
    check("--contexts prod,fresh").stdin("kind: Job").exits(2).no_stdout().stderr_has("stdin: line 1");
}

#[test]
fn the_clusters_are_asked_side_by_side() {
    let (scene, both) = (Scene::new(1), Arc::new(Barrier::new(2)));
    let mut config = contexts(&scene);
    // Neither answers until the other has been asked.
    let _proxies = [0, 1].map(|at| {
        let (both, first) = (both.clone(), Once::new());
        let proxy = Proxy::start(ControlPlane::shared(), move |_| {
            first.call_once(|| {
                both.wait();
            });
            Fault::None
        });
        config["clusters"][at]["cluster"] =
            proxy.sandbox.kubectl().words("config view -o json").ok().json()["clusters"][0]["cluster"].take();
        proxy
    });
    check(&config, &scene, "--contexts prod,edge").exits(1).never_shows("unreachable");
}
