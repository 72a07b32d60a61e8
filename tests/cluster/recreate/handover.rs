//! Pods change hands, and stay selected. No pod runs here, so none is ever rolled; tests/nodes has the traffic.

use serde_json::{Value, json};

use super::helm::{install, plain, upgrade};
use super::manifests::*;
use super::shop::{RECREATE, Shop, uid, uids};
use super::stateful::settled;
use crate::support::kill::{after_each_write, kill, nth};
use crate::support::{Helm, eventually};

/// A Deployment behind a Service, a policy and a budget.
pub(super) fn site(app: &str) -> String {
    let selector = format!("{{matchLabels: {{app: {app}}}}}");
    deployment(app)
        + &service("ports: [{port: 80}]").replace("app: a", &format!("app: {app}"))
        + &format!(
            "---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{name: web}}
spec: {{podSelector: {selector}, ingress: [{{from: [{{podSelector: {selector}}}]}}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{name: web}}
spec: {{maxUnavailable: 1, selector: {selector}}}
"
        )
}

/// Asserts that this very pod is there, and that all of [`site`] selects it.
#[track_caller]
pub(super) fn assert_covered(shop: &Shop, pod: &Value) {
    let now = shop.list("pods").into_iter().find(|now| uid(now) == uid(pod)).expect("the pod has gone");
    let picks = |wanted: &Value| {
        wanted.as_object().unwrap().iter().all(|(key, value)| now["metadata"]["labels"][key] == *value)
    };
    let all = shop.get("service,networkpolicy,pdb");
    let [service, policy, budget] = [0, 1, 2].map(|at| &all["items"][at]["spec"]);
    assert!(picks(&service["selector"]) && picks(&policy["podSelector"]["matchLabels"]), "{all}\n{now}");
    assert!(picks(&budget["selector"]["matchLabels"]), "{all}\n{now}");
    assert!(
        policy["ingress"][0]["from"].as_array().unwrap().iter().any(|peer| picks(&peer["podSelector"]["matchLabels"]))
    );
}

#[track_caller]
pub(super) fn assert_clean(shop: &Shop, app: &str) {
    eventually("every pod has an owner", || {
        shop.list("pods").iter().all(|pod| pod["metadata"]["ownerReferences"].is_array())
    });
    let all = shop.get("deployment,replicaset,pod,service,networkpolicy,pdb,lease,secret");
    for own in all["items"].as_array().unwrap() {
        assert!(
            !own["metadata"]["name"].as_str().unwrap().starts_with("holdfast") && own["spec"]["paused"].is_null(),
            "{own}"
        );
    }
    let other = format!("\"app\":\"{}\"", if app == "a" { "b" } else { "a" });
    assert!(!all.to_string().contains("holdfast/bridge") && !all.to_string().contains(&other), "{all}");
}

fn killed_after_each_write(name: &str, then: impl Fn(&Shop, &str) -> &'static str + Sync) {
    after_each_write(15, 1, |writes| {
        let shop = Shop::new(name);
        shop.apply(&site("a"));
        let pod = shop.await_pods(1).remove(0);
        shop.sandbox.write("after.yaml", site("b"));
        let words = format!("{RECREATE} after.yaml");
        let killed = kill(&shop.sandbox, nth(writes), |sandbox| shop.holdfast_in(sandbox, &words, ""));
        assert_covered(&shop, &pod);
        let app = then(&shop, &words);
        assert_covered(&shop, &pod);
        shop.apply(&site(app));
        assert_clean(&shop, app);
        killed
    });
}

#[test]
fn another_machine_finishes_a_hand_over_killed_after_any_write() {
    killed_after_each_write("handed", |shop, words| {
        shop.holdfast(&format!("{words} --backup-dir elsewhere"), "").ok();
        "b"
    });
}

#[test]
fn a_restore_takes_back_a_hand_over_killed_after_any_write() {
    killed_after_each_write("handed-back", |shop, _| {
        shop.restore("").ok();
        "a"
    });
}

#[test]
fn helm_finds_the_old_pods_and_their_count_and_a_rollback_needs_no_file() {
    for helm in Helm::BOTH {
        let shop = Shop::new("stand-in");
        install(&shop, helm, &site("a"));
        shop.kubectl("scale deployment web --replicas 3").ok();
        let pods = shop.await_pods(3);
        upgrade(&shop, &shop.sandbox, helm, &site("b").replace("app:1", "app:2"), "").ok().never_shows("Downtime");
        let web = || shop.get("deployment/web")["spec"].clone();
        let runs = |spec: Value| json!([spec["replicas"], spec["template"]["spec"]["containers"][0]["image"]]);
        assert_eq!(runs(web()), json!([3, "example/app:2"]));
        assert_covered(&shop, &pods[0]);
        assert_clean(&shop, "b");

        plain(&shop, helm, "holdfast rollback app").exits(1).stderr_has("cannot be updated");
        let rollback = "holdfast rollback app --on-change recreate --backup-dir elsewhere";
        plain(&shop, helm, &format!("{rollback} --dry-run")).ok().stderr_has("Its pods keep running");
        assert_clean(&shop, "b");
        plain(&shop, helm, &format!("{rollback} --yes")).ok();
        assert_eq!(runs(web()), json!([3, "example/app:1"]));
        assert_clean(&shop, "a");
    }
}

#[test]
fn a_count_that_no_manifest_states_outlasts_the_next_apply() {
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let shop = Shop::new("count");
        shop.kubectl(apply).stdin(deployment("a")).ok();
        shop.kubectl("scale deployment web --replicas 3").ok();
        shop.recreate("", &deployment("b")).ok();
        shop.kubectl(apply).stdin(deployment("b")).ok();
        assert_eq!(shop.get("deployment/web")["spec"]["replicas"], 3, "{apply}");
    }
}

#[test]
fn an_autoscaled_stateful_set_keeps_all_its_pods() {
    for helm in Helm::BOTH {
        let shop = Shop::new("autoscaled");
        shop.apply(&disks(true));
        let set = |size| stateful_set("a", size).replace("  replicas: 2\n", "");
        install(&shop, helm, &set("1Gi"));
        shop.kubectl("scale statefulset db --replicas 2").ok();
        let before = settled(&shop);
        upgrade(&shop, &shop.sandbox, helm, &set("2Gi"), "").ok();
        assert_eq!((settled(&shop), shop.get("statefulset/db")["spec"]["replicas"].clone()), (before, 2.into()));
    }
}

#[test]
fn two_deployments_with_one_selector_each_keep_their_own_pods() {
    let shop = Shop::new("twins");
    let twins = |web: &str, worker: &str| {
        deployment(web) + &deployment(worker).replace("web", "worker").replace("app:1", "work:1")
    };
    shop.apply(&twins("a", "a"));
    let before = shop.await_pods(2);
    shop.recreate("", &twins("a, part: one", "a, part: two")).ok().never_shows("Downtime");
    assert_clean(&shop, "a");
    assert_eq!(uids(&shop.list("pods")), uids(&before));
}

#[test]
fn the_plan_names_a_service_that_nothing_points_at_the_new_labels() {
    let shop = Shop::new("stranger");
    shop.apply(&site("a"));
    shop.recreate("", &deployment("b")).ok().stderr_has("Downtime: Service front loses these pods");
    assert_eq!(shop.get("service/front")["spec"]["selector"]["app"], "a");
}

#[test]
fn a_new_service_name_restarts_the_pods() {
    let shop = Shop::new("subdomain");
    shop.apply(&(disks(true) + &stateful_set("a", "1Gi")));
    settled(&shop);
    let renamed = stateful_set("a", "1Gi").replace("serviceName: db", "serviceName: peers");
    shop.recreate("", &renamed).ok().stderr_has("restarts them one by one");
    eventually("the first is restarted", || shop.list("pods").iter().any(|pod| pod["spec"]["subdomain"] == "peers"));
}

#[test]
fn a_selector_of_labels_that_only_a_pod_has_follows_it() {
    let shop = Shop::new("by-pod");
    let chart = |app: &str| {
        let set = stateful_set(app, "1Gi").replace("{labels: {", "{labels: {role: replica, ");
        let selector = format!("app: {app}, role: primary, statefulset.kubernetes.io/pod-name: db-0");
        set + &service("ports: [{port: 80}]").replace("app: a", &selector)
    };
    shop.apply(&(disks(true) + &chart("a")));
    settled(&shop);
    shop.kubectl("label pod db-0 role=primary --overwrite").ok();
    shop.recreate("", &chart("b")).ok().stderr_has("follow the pods to their new labels: Service");
    let selected = json!({"app": "b", "role": "primary", "statefulset.kubernetes.io/pod-name": "db-0"});
    assert_eq!(shop.get("service/front")["spec"]["selector"], selected);
    let labels = shop.get("pod/db-0")["metadata"]["labels"].take();
    assert!(selected.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value), "{labels}");
}

#[test]
fn a_peer_in_another_namespace_follows_the_pods() {
    let (shop, data) = (Shop::new("peer-here"), Shop::new("peer-there"));
    let policy = |app: &str| {
        let home = json!({"matchLabels": {"kubernetes.io/metadata.name": shop.name}});
        let peer = json!({"namespaceSelector": home, "podSelector": {"matchLabels": {"app": app}}});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": "web", "namespace": data.name}, "spec": {"podSelector": {}, "ingress": [{"from": [peer]}]}});
        format!("---\n{}", holdfast::manifest::to_yaml(&policy))
    };
    shop.apply(&deployment("a"));
    data.apply(&policy("a"));
    shop.await_pods(1);
    shop.recreate("", &(deployment("b") + &policy("b"))).ok().stderr_has("new labels: NetworkPolicy");
    let peers = || data.get("networkpolicy/web")["spec"]["ingress"][0]["from"].take();
    assert_eq!(peers()[1]["podSelector"]["matchLabels"]["app"], "b");
    data.apply(&policy("b"));
    assert_eq!(peers().as_array().unwrap().len(), 1);
}

#[test]
fn a_killed_hand_over_goes_on_after_the_workload_was_scaled() {
    let shop = Shop::new("scaled-meanwhile");
    shop.apply(&site("a"));
    shop.await_pods(1);
    shop.sandbox.write("after.yaml", site("b"));
    let words = format!("{RECREATE} after.yaml");
    let points_service = |seen: &crate::support::proxy::Seen| seen.path().contains("/services/");
    assert!(kill(&shop.sandbox, points_service, |sandbox| shop.holdfast_in(sandbox, &words, "")));
    shop.kubectl("scale deployment web --replicas 2").ok();
    let pods = shop.await_pods(2);
    shop.holdfast(&words, "").ok();
    shop.apply(&site("b"));
    pods.iter().for_each(|pod| assert_covered(&shop, pod));
    assert_eq!(shop.get("deployment/web")["spec"]["replicas"], 2);
    assert_clean(&shop, "b");
}

#[test]
fn the_plan_names_a_strangers_policy_in_another_namespace_that_loses_the_pods() {
    let (shop, other) = (Shop::new("peer-home"), Shop::new("peer-other"));
    shop.apply(&site("peer-a"));
    shop.await_pods(1);
    let policy = |name: &str, namespace: &str| {
        format!(
            "---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{name: {name}}}
spec:
  podSelector: {{}}
  ingress:
  - from:
    - podSelector: {{matchLabels: {{app: peer-a}}}}
      namespaceSelector: {{matchLabels: {{team: {namespace}}}}}
"
        )
    };
    shop.kubectl(&format!("label namespace {0} team={0}", shop.name)).ok();
    other.apply(&(policy("only-web", &shop.name) + &policy("unrelated", "nobody")));
    let plan = shop.recreate("--dry-run", &site("peer-b")).ok();
    plan.stderr_has("NetworkPolicy only-web loses these pods").never_shows("unrelated");
}
