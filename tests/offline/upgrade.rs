//! The upgrade as a whole, from files: what it removes, what is skipped, and objects that collide.

use holdfast::manifest::parse;
use serde_json::{Value, json};

use crate::support::verdicts::{checked, config_map, deployment, gist, named_claim, node_port};
use crate::support::{Run, Sandbox, assert_snapshot};

const SET: &str = "---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, envFrom: [{configMapRef: {name: tuning}}]}]}
  volumeClaimTemplates: [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
";
const VOLUME: &str = "---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /d}, persistentVolumeReclaimPolicy: Retain}
";
const NAMESPACE: &str = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: archive}\n";
const DEFINITION: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: stores.shop.test}
spec:
  group: shop.test
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

fn stays() -> String {
    config_map("settings", "", "a")
}

/// The filter on an upgrade that drops `dropped`. With no `live`, only the two renders are known.
fn dropping(dropped: &str, live: Option<&str>, flags: &str) -> (Sandbox, Run) {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", stays() + dropped);
    sandbox.write("live.yaml", stays() + live.unwrap_or_default());
    let source = if live.is_some() { "--live live.yaml" } else { "" };
    let words = format!("-n shop --previous before.yaml --report report.json {source} {flags}");
    (sandbox.clone(), sandbox.holdfast().words(&words).stdin(stays()))
}

fn removed(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_str::<Value>(&sandbox.read("report.json")).unwrap()["removed"].as_array().unwrap().clone()
}

#[test]
fn helm_may_drop_an_object_only_if_it_holds_no_data() {
    let claim = named_claim("data", "fast", "1Gi");
    let bound = format!("{claim}  volumeName: disk\nstatus: {{phase: Bound}}\n{VOLUME}");
    let kept = bound.replace("{name: data}", "{name: data, annotations: {helm.sh/resource-policy: keep}}");
    let store = "---\napiVersion: shop.test/v1\nkind: Store\nmetadata: {name: main, namespace: archive}\n";
    let web = deployment("web", "app: web", "app: web");
    let owner = "{name: data, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u1}]}";
    let owning = web.replace("{name: web}", "{name: web, uid: u1}") + &claim.replace("{name: data}", owner);
    let retaining = SET.replace("Delete", "Retain");
    for (name, dropped, live, action) in [
        ("a bound claim", claim.as_str(), bound.clone(), Some("abort")),
        ("a pending claim", &claim, claim.clone(), Some("none")),
        ("a kept claim", &claim, kept, None),
        ("a claim that is gone", &claim, String::new(), None),
        ("a volume", VOLUME, VOLUME.to_owned(), Some("abort")),
        ("a CRD with objects", DEFINITION, format!("{DEFINITION}{store}"), Some("abort")),
        ("an unused CRD", DEFINITION, DEFINITION.to_owned(), Some("none")),
        ("a namespace with contents", NAMESPACE, format!("{NAMESPACE}{store}"), Some("abort")),
        ("an empty namespace", NAMESPACE, NAMESPACE.to_owned(), Some("none")),
        ("a set that takes its claims", SET, SET.to_owned() + &named_claim("disk-db-0", "fast", "1Gi"), Some("abort")),
        ("a set that leaves them", &retaining, retaining.clone(), Some("none")),
        ("the owner of a claim", &web, owning, Some("abort")),
        ("a workload", &web, web.clone(), Some("none")),
    ] {
        let (sandbox, run) = dropping(dropped, Some(&live), "--applier helm3");
        let output = run.exits(i32::from(action == Some("abort")));
        let found = removed(&sandbox);
        assert_eq!(
            Vec::from_iter(found.iter().map(|own| &own["action"])),
            Vec::from_iter(&action.map(Value::from)),
            "{name}"
        );
        assert_eq!(found.iter().any(|own| own["holds"].is_string()), action == Some("abort"), "{name}");
        assert_eq!(output.stderr.contains("would be deleted"), action == Some("abort"), "{name}: {output}");
    }
}

#[test]
fn only_consent_by_name_lets_data_go() {
    let claim = named_claim("data", "fast", "1Gi");
    let rule =
        "apiVersion: holdfast/v1\nkind: Policy\nspec: {rules: [{match: {kind: pvc, name: data}, onChange: recreate}]}";
    for (flags, status) in [
        ("--on-change recreate", 1),
        ("--consent pvc/other", 1),
        ("--skip pvc/data", 1),
        ("--policy policy.yaml", 1),
        ("--consent pvc/data", 0),
    ] {
        let (sandbox, run) = dropping(&claim, None, &format!("--applier helm4 {flags}"));
        sandbox.write("policy.yaml", rule);
        assert_eq!(run.exits(status).stdout, if status == 0 { stays() } else { String::new() }, "{flags}");
    }
}

#[test]
fn the_diagnostic_of_a_removal_names_three_ways_out() {
    let claim = named_claim("data", "fast", "1Gi");
    let live = format!("{claim}  volumeName: disk\n{}", VOLUME.replace("Retain", "Delete"));
    assert_snapshot("removal", &dropping(&claim, Some(&live), "--applier helm3").1.exits(1).stderr);
}

#[test]
fn any_applier_may_prune_unless_the_operator_says_that_it_does_not() {
    let claim = named_claim("data", "fast", "1Gi");
    for applier in ["--applier client", "--applier server", ""] {
        dropping(&claim, None, applier).1.exits(1).no_stdout().stderr_has("--no-prune");
        let (sandbox, run) = dropping(&claim, None, &format!("{applier} --no-prune"));
        assert_eq!((run.ok().stdout, removed(&sandbox)), (stays(), Vec::new()));
    }
}

#[test]
fn a_pin_keeps_a_holder_of_data_with_what_it_names_and_converges() {
    let others = config_map("tuning", "", "a") + &config_map("unused", "", "a") + &node_port("db", 30100);
    let (sandbox, run) = dropping(&(SET.to_owned() + &others), None, "--applier helm3 --on-change pin");
    let pinned = run.ok().stdout;
    let names = Vec::from_iter(
        parse(&pinned).unwrap().iter().map(|own| format!("{} {}", own["kind"], own["metadata"]["name"])),
    );
    assert_eq!(names.join(",").replace('"', ""), "ConfigMap settings,ConfigMap tuning,Service db,StatefulSet db");
    sandbox.write("before.yaml", &pinned);
    let again = sandbox.holdfast().words("-n shop --previous before.yaml --applier helm3 --on-change pin");
    assert_eq!(again.stdin(stays()).ok().stdout, pinned);
}

#[test]
fn a_kept_object_follows_the_streams_own_form() {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", VOLUME);
    let as_json = parse(&stays()).unwrap()[0].to_string();
    for (input, count) in
        [(stays().trim_end().to_owned(), 2), (stays().replace('\n', "\r\n"), 2), (as_json, 2), (String::new(), 1)]
    {
        let run = sandbox.holdfast().words("--previous before.yaml --applier helm3 --on-change pin");
        let objects = parse(&run.stdin(&input).ok().stdout).unwrap();
        assert_eq!((objects.len(), &objects[count - 1]["kind"]), (count, &json!("PersistentVolume")), "{input}");
    }
}

#[test]
fn only_the_operator_can_skip_an_object_and_it_passes_untouched() {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", deployment("web", "app: a", "app: a"));
    sandbox.write(
        "policy.yaml",
        "apiVersion: holdfast/v1\nkind: Policy\nspec: {rules: [{match: {name: web}, skip: true}]}",
    );
    let after = deployment("web", "app: b", "app: b");
    let run = |flags: &str| {
        sandbox.holdfast().words(&format!("-n shop --previous before.yaml --strict {flags}")).stdin(&after)
    };
    for flags in ["--skip deploy/web", "--skip Deployment/shop/web --on-change pin", "--policy policy.yaml"] {
        assert_eq!(run(flags).ok().stderr_has("Deployment shop/web is skipped").stdout, after);
    }
    run("--skip Deployment/other/web").exits(1);
    for (rule, says) in [("{match: {name: web}}", "`onChange`"), ("{match: {field: spec}, skip: true}", "no `field`")] {
        sandbox.write("policy.yaml", format!("apiVersion: holdfast/v1\nkind: Policy\nspec: {{rules: [{rule}]}}"));
        run("--policy policy.yaml").exits(2).stderr_has(says);
    }
}

#[test]
fn the_later_of_two_services_cannot_have_the_same_port_or_address() {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", stays());
    let addressed = |name: &str, port| node_port(name, port).replace("type:", "clusterIP: 10.96.0.9, type:");
    for (stream, expected) in [
        (node_port("a", 30100) + &node_port("b", 30100), "invalid spec.ports[0].nodePort"),
        (addressed("a", 30100) + &addressed("b", 30101), "invalid spec.clusterIP"),
        (node_port("a", 30100) + &node_port("b", 30101), "new"),
    ] {
        let objects = checked(&sandbox, "-n shop --live live.yaml", &stream, i32::from(expected != "new"));
        assert_eq!([gist(&objects[0]), gist(&objects[1])], ["new", expected]);
    }
}

#[test]
fn claims_fill_a_quota_as_it_is_when_each_is_applied() {
    let quota = |hard: &str| {
        format!(
            "---\napiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {{hard: {{requests.storage: {hard}}}}}\n"
        )
    };
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", quota("10Gi") + "status: {used: {requests.storage: 1Gi}}\n");
    let claims = |size: &str| named_claim("a", "fast", size) + &named_claim("b", "fast", size);
    for (applier, stream, blocked) in [
        ("client", claims("4Gi"), 0),
        ("client", claims("5Gi"), 1),
        ("client", quota("20Gi") + &claims("5Gi"), 0),
        ("client", claims("5Gi") + &quota("20Gi"), 1),
        ("helm3", claims("5Gi") + &quota("20Gi"), 0),
        ("client", quota("2Gi") + &named_claim("a", "fast", "4Gi"), 1),
    ] {
        let objects = checked(&sandbox, &format!("-n shop --live live.yaml --applier {applier}"), &stream, blocked);
        assert_eq!(objects.iter().filter(|own| own["verdict"] == "blocked").count() as i32, blocked, "{stream}");
    }
}

#[test]
fn a_comparison_of_renders_cannot_vouch_for_an_appliers_cascade() {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", deployment("web", "app: a", "app: a"));
    let run = |flags: &str| sandbox.holdfast().words("--previous before.yaml --on-change recreate").words(flags);
    run("").stdin(deployment("web", "app: b", "app: b")).ok().stdout_has("holdfast/recreate");
    run("--mark-for flux")
        .stdin(deployment("web", "app: b", "app: b"))
        .exits(1)
        .stderr_has("PersistentVolumeClaim objects");
}
