//! The gentlest way for each kind, apart from StatefulSets and claims.

use serde_json::{Value, json};

use super::manifests::*;
use super::shop::{Shop, backups, uid};
use crate::support::{ControlPlane, Spec, eventually};

#[test]
fn a_deployment_keeps_its_pod_and_leaves_no_orphans() {
    let shop = Shop::new("deployment");
    shop.apply(&deployment("a"));
    let pod = uid(&shop.await_pods(1)[0]);
    shop.recreate("", &deployment("b")).ok().no_stdout().stderr_has("Its pods keep running");
    assert_eq!(uid(&shop.await_pods(1)[0]), pod);

    let apps = |objects: &[Value]| objects.iter().map(|o| o["metadata"]["labels"]["app"].clone()).collect::<Vec<_>>();
    eventually("the pod has the new label", || apps(&shop.list("pods")) == ["b"]);
    assert_eq!(apps(shop.get("replicasets")["items"].as_array().unwrap()), ["b"]);
    shop.recreate("", &deployment("b")).ok().stderr_has("nothing to replace");
    assert_eq!(backups(&shop.sandbox).len(), 1);
}

#[test]
fn a_daemon_set_leaves_no_orphans() {
    let shop = Shop::new("daemons");
    let placed = |app| {
        workload("DaemonSet", app) + "      nodeSelector: {pool: NS-pool}\n      tolerations: [{operator: Exists}]\n"
    };
    // The taint keeps other tests' DaemonSets off it.
    shop.apply("{apiVersion: v1, kind: Node, metadata: {name: NS-node, labels: {pool: NS-pool}}, spec: {taints: [{key: own, effect: NoSchedule}]}}");
    shop.apply(&placed("a"));
    shop.await_pods(1);
    shop.recreate("", &placed("b")).ok().never_shows("Downtime");
    eventually(
        "only the new pod is left",
        || matches!(&shop.list("pods")[..], [pod] if pod["metadata"]["labels"]["app"] == "b"),
    );
    assert_eq!(shop.get("controllerrevisions")["items"].as_array().unwrap().len(), 1);
    shop.kubectl("delete node NS-node").ok();
}

#[test]
fn a_jobs_pods_are_gone_before_the_new_job_starts() {
    let shop = Shop::new("job");
    shop.apply(&job(1));
    let old = uid(&shop.await_pods(1)[0]);
    shop.recreate("", &job(2)).ok().stderr_has("starts from the beginning");
    assert!(shop.list("pods").iter().all(|pod| uid(pod) != old));
    assert_eq!(shop.await_pods(1)[0]["spec"]["containers"][0]["image"], "example/migrate:2");
}

#[test]
fn a_job_that_reads_a_changing_config_map_is_left_for_the_apply_to_create() {
    let shop = Shop::new("job-order");
    shop.apply(&(settings("old", false) + &job(1)));
    let after = settings("new", false) + &job(2);
    shop.recreate("", &after).ok().stderr_has("must not start before ConfigMap settings is applied");
    assert_eq!(shop.find("job/migrate"), None);
    shop.apply(&after);
}

#[test]
fn a_service_keeps_its_address_and_node_ports_through_later_applies() {
    for apply in ["apply -f -", "apply --server-side -f -"] {
        let shop = Shop::new("service");
        let allocated = || {
            let spec = &shop.get("service/front")["spec"];
            json!([spec["clusterIPs"], spec["ports"], spec["healthCheckNodePort"]])
        };
        shop.kubectl(apply).stdin(balancer("a")).ok();
        let before = allocated();
        shop.recreate("", &balancer("b")).ok().stderr_has("It keeps the address").stderr_has("It keeps node port");
        assert_eq!(shop.get("service/front")["spec"]["loadBalancerClass"], "example.com/b");
        assert_eq!(allocated(), before);
        shop.kubectl(apply).stdin(balancer("b")).ok();
        assert_eq!(allocated(), before);
        shop.kubectl(apply).stdin(service("ports: [{name: http, port: 80}]")).ok();
    }
}

#[test]
fn a_service_that_turns_headless_gives_its_address_up() {
    let shop = Shop::new("headless");
    shop.apply(&service("ports: [{port: 80}]"));
    shop.recreate("", &service("clusterIP: None, ports: [{port: 80}]")).ok().stderr_has("gives up the address");
    assert_eq!(shop.get("service/front")["spec"]["clusterIP"], "None");
}

#[test]
fn immutable_configuration_names_its_users_and_shows_no_secret() {
    let shop = Shop::new("config");
    let web = deployment("a") + "      volumes: [{name: keys, secret: {secretName: keys}}]\n";
    shop.apply(&(settings("old", true) + &secret("first-hush") + &job(1) + &web));
    let output = shop.recreate("", &(settings("new", true) + &secret("second-hush"))).ok();
    output.stderr_has("until their pods restart: Job migrate.").stderr_has("until their pods restart: Deployment web.");
    for value in ["hush", "Zmlyc3QtaHVzaA", "c2Vjb25kLWh1c2g"] {
        output.never_shows(value);
        shop.restore("--dry-run").ok().never_shows(value);
    }
    assert_eq!(shop.get("configmap/settings")["data"]["mode"], "new");
    assert_eq!(shop.get("secret/keys")["data"]["token"], "c2Vjb25kLWh1c2g=");
}

#[test]
fn the_applier_owns_the_replacement_and_can_drop_its_fields() {
    for apply in ["apply -f -", "apply --server-side -f -", "apply --server-side --field-manager ci -f -"] {
        let shop = Shop::new("owned");
        let with_field = |app| deployment(app) + "  minReadySeconds: 7\n";
        shop.kubectl(apply).stdin(with_field("a")).ok();
        let marked = shop.holdfast("--on-change recreate", &with_field("b")).ok().stdout;
        shop.holdfast("recreate --yes", &marked).ok();
        assert!(!shop.get("deployment/web").to_string().contains("holdfast"));
        let output = shop.kubectl(apply).stdin(deployment("b")).ok();
        assert_eq!(output.stderr, "");
        assert_eq!(shop.get("deployment/web")["spec"]["minReadySeconds"], Value::Null, "{apply}");
    }
}

fn with_store(shop: Shop<'_>) -> Shop<'_> {
    shop.apply(&definition("Namespaced"));
    shop.kubectl("wait --for condition=Established crd/stores.NS.example.com").ok();
    eventually("the kind is served", || shop.kubectl("apply -f -").stdin(shop.fill(&store("a"))).output().code == 0);
    shop
}

pub(super) fn give_owner(shop: &Shop, object: &str, owner: &str) {
    let owner = shop.get(owner);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(&owner)});
    let patch = json!({"metadata": {"ownerReferences": [reference]}});
    shop.kubectl(&format!("patch {object} --type merge -p")).arg(patch.to_string()).ok();
}

#[test]
fn a_custom_resource_does_not_take_its_claims_along() {
    let shop = with_store(Shop::new("custom"));
    shop.apply(&(claim("old") + &disks(false) + &stateful_set("a", "1Gi")));
    shop.await_bound(2);
    give_owner(&shop, "pvc/data", STORE);
    give_owner(&shop, "statefulset/db", STORE);
    let before = ["pvc/data", "pvc/disk-db-0", "statefulset/db"].map(|object| (object, shop.uid(object)));

    shop.recreate("", &store("b")).ok().stderr_has("is orphaned and stays");
    assert_eq!(shop.get(STORE)["spec"]["engine"], "b");
    for (object, had) in before {
        assert_eq!(shop.uid(object), had);
    }
    for object in ["pvc/data", "statefulset/db"] {
        assert_eq!(shop.get(object)["metadata"]["ownerReferences"], Value::Null);
    }
}

#[test]
fn a_custom_resource_with_a_finalizer_needs_consent() {
    let shop = with_store(Shop::new("finalized"));
    shop.kubectl(&format!(r#"patch {STORE} --type merge -p '{{"metadata":{{"finalizers":["example.com/wipe"]}}}}'"#))
        .ok();
    shop.refuses(shop.recreate("", &store("b")), 1, STORE)
        .stderr_has("example.com/wipe")
        .stderr_has("--consent Store/");
}

#[test]
fn a_workload_that_owns_a_claim_is_refused() {
    let shop = Shop::new("owner");
    shop.apply(&(deployment("a") + &claim("old")));
    give_owner(&shop, "pvc/data", "deployment/web");
    shop.refuses(shop.recreate("", &deployment("b")), 1, "deployment/web").stderr_has("PersistentVolumeClaim data");
}

#[test]
fn a_definition_needs_consent_and_its_objects_come_back_with_it() {
    // Private, since other tests wait for every definition or list every kind.
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    let shop = with_store(Shop::on(&plane, "crd"));
    let (crd, consent) = ("crd/stores.NS.example.com", "--consent crd/stores.NS.example.com");
    shop.refuses(shop.recreate("", &definition("Cluster")), 1, crd).stderr_has("needs consent by name");

    shop.apply(&claim("old"));
    give_owner(&shop, "pvc/data", STORE);
    shop.refuses(shop.recreate(consent, &definition("Cluster")), 1, crd).stderr_has("own claims");
    shop.kubectl("delete pvc data").ok();

    shop.recreate(consent, &definition("Cluster")).ok().stderr_has("the backup holds them: Store main");
    assert_eq!(shop.get(crd)["spec"]["scope"], "Cluster");
    shop.restore("").ok();
    assert_eq!(shop.get(crd)["spec"]["scope"], "Namespaced");
    let path = shop.fill(&format!("/apis/NS.example.com/v1/namespaces/{}/stores/main", shop.name));
    assert_eq!(shop.plane.request("GET", &path, "application/json", "").1["spec"]["engine"], "a");
}

#[test]
fn a_namespace_is_replaced_only_when_it_is_empty() {
    let shop = Shop::new("namespace");
    let namespace = |tier| {
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {}, labels: {{tier: {tier}}}}}}}", shop.name)
    };
    shop.apply(&namespace("a"));
    shop.apply(&settings("old", false));
    let policy = "{apiVersion: holdfast/v1, kind: Policy, spec: {immutable: [{kind: Namespace, fields: [metadata.labels.tier]}]}}";
    shop.sandbox.write("policy.yaml", policy);
    let (object, flags) =
        (format!("namespace/{}", shop.name), format!("--policy policy.yaml --consent ns/{}", shop.name));
    shop.refuses(shop.recreate("--policy policy.yaml", &namespace("b")), 1, &object).stderr_has("needs consent");
    shop.refuses(shop.recreate(&flags, &namespace("b")), 1, &object).stderr_has("first: ConfigMap settings");

    shop.kubectl("delete configmap settings").ok();
    shop.recreate(&flags, &namespace("b")).ok();
    assert_eq!(shop.get(&object)["metadata"]["labels"]["tier"], "b");
}
