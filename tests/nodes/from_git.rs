//! The Job that `holdfast flux --image` writes, with its own rights. Helm and kubectl stand in for Flux's controllers.

use holdfast::manifest::parse;
use serde_json::{Value, json};

use crate::ledger::Ledger;
use crate::namespace::Namespace;
use crate::own_pod::{fit_to_nodes, give_token};
use crate::support::kill::{kill, nth, rotating};
use crate::support::repository::open_definition;
use crate::support::{Helm, Run, Sandbox, eventually};

const IMAGE: &str = "local.test/busybox:1";

/// A repository whose HelmRelease `app` stands for the release in a namespace.
struct Merge<'a> {
    home: &'a Namespace,
    /// Those of the Job's file.
    objects: Vec<Value>,
    name: String,
}

fn flux(home: &Namespace, words: &str) -> Run {
    home.sandbox.holdfast().words("flux --repo . --path prod").words(words)
}

fn put_release(home: &Namespace, values: &Value) {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "app", "namespace": home.name},
        "spec": {"chart": {"spec": {"chart": "./app", "sourceRef": source}}, "values": values},
    });
    home.sandbox.write("prod/release.yaml", holdfast::manifest::to_yaml(&release));
}

impl<'a> Merge<'a> {
    /// Writes the Job for a change to these values, and applies the held HelmRelease and the Job's rights.
    fn of(home: &'a Namespace, values: &Value, flags: &str) -> Self {
        // Another test may be creating it.
        home.kubectl("create -f -").stdin(open_definition("helm.toolkit.fluxcd.io", "v2", "HelmRelease")).output();
        home.kubectl("wait crd/helmreleases.helm.toolkit.fluxcd.io --for condition=established").ok();
        put_release(home, &json!({}));
        eventually("the kind is served", || home.kubectl("apply -f prod/release.yaml").output().code == 0);
        let version = parse(&home.sandbox.read("app/Chart.yaml")).unwrap()[0]["version"].take();
        let status = json!({"status": {"history": [{"chartVersion": version}]}});
        home.kubectl("patch helmrelease app --type merge").arg(format!("--patch={status}")).ok();

        put_release(home, values);
        flux(home, "--check --on-change abort").exits(1);
        flux(home, "--in-place --on-change recreate --image").arg(IMAGE).words(flags).ok();
        flux(home, "--check").ok();
        home.kubectl("apply -f prod/release.yaml").ok();
        let name = home.get("helmrelease/app")["spec"]["valuesFrom"][0]["name"].as_str().unwrap().to_owned();
        let merge = Self { home, objects: parse(&home.sandbox.read(format!("prod/{name}.yaml"))).unwrap(), name };
        for object in
            merge.objects.iter().filter(|object| !["Job", "Namespace"].contains(&object["kind"].as_str().unwrap()))
        {
            home.kubectl("create -f -").stdin(object.to_string()).ok();
        }
        give_token(home, &merge.name);
        merge
    }

    fn start_job(&self) {
        let mut job = self.objects.last().unwrap().clone();
        fit_to_nodes(self.home, &mut job["spec"]["template"]["spec"]);
        self.home.kubectl("create -f -").stdin(job.to_string()).ok();
    }

    /// Gives the logs of its pods.
    #[track_caller]
    fn await_job(&self, end: &str) -> String {
        let job = format!("job/{}", self.name);
        self.home.kubectl("wait --timeout 5m --for jsonpath={.status.conditions[1].type}").arg(&job).output();
        let logs = self.home.kubectl(&format!("logs --tail 200 -l job-name={}", self.name)).ok().stdout;
        assert_eq!(self.home.get(&job)["status"]["conditions"][1]["type"], end, "{logs}");
        logs
    }

    /// What the Job's pod runs, outside of a pod.
    fn job_command(&self, sandbox: &Sandbox) -> Run {
        let stored = self.objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap();
        sandbox.write("intent.yaml", stored["data"]["intent.yaml"].as_str().unwrap());
        sandbox.holdfast().words("job intent.yaml --backup-dir lost-with-the-pod")
    }

    fn is_held(&self) -> bool {
        self.home.kubectl("get configmap --ignore-not-found -o name").arg(&self.name).ok().stdout.is_empty()
    }
}

#[test]
fn a_job_moves_a_claim_once_and_leaves_git_in_a_safe_order() {
    let ledger = Ledger::install("git-claim", Helm::V4, "extras=true");
    let merge =
        Merge::of(&ledger, &json!({"extras": true, "class": "fast"}), "--move-data --consent pvc/git-claim/data");
    ledger.while_writing(|| {
        merge.start_job();
        let logs = merge.await_job("Complete");
        assert!(!logs.contains("cannot") && !merge.is_held(), "{logs}");
        ledger.helm("upgrade app ./app --set extras=true,class=fast").ok();
    });
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "fast");
    flux(&ledger, "--check").ok();
    ledger.kubectl("get events").ok().stdout_has("Replacing").stdout_has("HoldLifted");

    let claim = ledger.get("pvc/data")["metadata"]["uid"].take();
    ledger.kubectl("delete job --cascade=foreground").arg(&merge.name).ok();
    merge.start_job();
    assert!(merge.await_job("Complete").contains("has run before"));
    assert_eq!(ledger.get("pvc/data")["metadata"]["uid"], claim);

    let file = ledger.sandbox.dir().join(format!("prod/{}.yaml", merge.name));
    for _ in 0..2 {
        flux(&ledger, "--in-place").ok();
        assert!(file.exists() && !ledger.sandbox.read("prod/release.yaml").contains("valuesFrom"));
    }
    ledger.kubectl("apply -f prod/release.yaml").ok();
    flux(&ledger, "--in-place").ok();
    assert!(!file.exists());

    let backup = ledger.holdfast("status -o json").ok().json()["backups"][0]["name"].take();
    ledger.holdfast("restore --yes --consent pvc/data").arg(backup.as_str().unwrap()).ok();
    ledger.await_serving();
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "slow");
}

#[test]
fn the_next_pod_ends_a_killed_move_of_a_stateful_set() {
    let ledger = Ledger::install("git-set", Helm::V3, "replicas=2");
    let merge = Merge::of(
        &ledger,
        &json!({"replicas": 2, "class": "late"}),
        "--move-data --consent StatefulSet/git-set/ledger",
    );
    ledger.while_writing(|| {
        assert!(kill(&ledger.sandbox, nth(rotating(24)), |sandbox| merge.job_command(sandbox)));
        assert!(merge.is_held());
        merge.start_job();
        merge.await_job("Complete");
        ledger.helm("upgrade app ./app --set replicas=2,class=late").ok();
    });
    for claim in ["data-ledger-0", "data-ledger-1"] {
        assert_eq!(ledger.volume(claim)["spec"]["storageClassName"], "late");
    }
    ledger.holdfast("status").ok();
}

#[test]
fn a_job_hands_pods_over_to_a_new_selector() {
    let ledger = Ledger::install("git-selector", Helm::V4, "replicas=2");
    let merge = Merge::of(&ledger, &json!({"replicas": 2, "label": "books"}), "");
    ledger.while_writing(|| {
        merge.start_job();
        let logs = merge.await_job("Complete");
        assert!(!logs.contains("cannot"), "{logs}");
        ledger.helm("upgrade app ./app --set replicas=2,label=books").ok();
    });
    assert_eq!(ledger.serving_pods("app=books"), 2);
}

#[test]
fn a_job_that_gives_up_leaves_the_application_serving_and_the_applier_held() {
    let ledger = Ledger::install("git-failed", Helm::V4, "size=2Gi");
    let merge = Merge::of(&ledger, &json!({"class": "fast"}), "--move-data --consent pvc/git-failed/data");
    ledger.while_writing(|| {
        ledger.kubectl("create quota full --hard persistentvolumeclaims=1").ok();
        ledger.kubectl("wait quota/full --for jsonpath={.status.used.persistentvolumeclaims}=1").ok();
        merge.start_job();
        merge.await_job("Failed");
    });
    assert!(merge.is_held());
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "slow");
    ledger
        .kubectl("get events --field-selector reason=GaveUp")
        .ok()
        .stdout_has("helmrelease/app")
        .stdout_has("stays held");
}

#[test]
fn a_job_grows_the_claims_of_a_stateful_set() {
    let ledger = Ledger::new("git-grow", Helm::V4);
    let mut class = ledger.get("storageclass/slow");
    class["metadata"] = json!({"name": "growing"});
    class["allowVolumeExpansion"] = true.into();
    ledger.kubectl("create -f -").stdin(class.to_string()).ok();
    ledger.helm("install app ./app --set replicas=1,class=growing --wait").ok();
    let merge = Merge::of(&ledger, &json!({"replicas": 1, "class": "growing", "size": "3Gi"}), "");
    merge.start_job();
    merge.await_job("Complete");
    ledger.helm("upgrade app ./app --set replicas=1,class=growing,size=3Gi").ok();
    assert_eq!(ledger.get("pvc/data-ledger-0")["spec"]["resources"]["requests"]["storage"], "3Gi");
    assert_eq!(ledger.pods_started("ledger-"), 1);
}
