//! A commit with a Job that `holdfast flux --image` has written, as Flux would apply it.

use holdfast::manifest::{parse, to_yaml};
use serde_json::{Value, json};

use crate::ledger::IMAGE;
use crate::namespace::Namespace;
use crate::support::repository::open_definition;
use crate::support::{Run, Sandbox, eventually};

pub(crate) struct Merge<'a> {
    home: &'a Namespace,
    /// Those of the Job's file.
    objects: Vec<Value>,
    pub(crate) name: String,
}

pub(crate) fn flux(home: &Namespace, words: &str) -> Run {
    home.sandbox.holdfast().words("flux --repo . --path prod").words(words)
}

pub(crate) fn write_job(home: &Namespace, flags: &str) -> Run {
    flux(home, "--in-place --on-change recreate --image").arg(IMAGE).words(flags)
}

pub(crate) fn define(home: &Namespace, group: &str, version: &str, kind: &str) {
    // Another test may be creating it.
    home.kubectl("create -f -").stdin(open_definition(group, version, kind)).output();
    let resource = format!("{}s.{group}", kind.to_lowercase());
    eventually("the kind is served", || home.kubectl("get").arg(&resource).output().code == 0);
}

/// A HelmRelease of the chart in the folder `app`.
pub(crate) fn release(home: &Namespace, name: &str, values: &Value) -> String {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    to_yaml(&json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name, "namespace": home.name},
        "spec": {"chart": {"spec": {"chart": "./app", "sourceRef": source}}, "values": values},
    }))
}

impl<'a> Merge<'a> {
    /// For a change to these values of the HelmRelease `app`, which stands for the release in the namespace.
    pub(crate) fn of(home: &'a Namespace, values: &Value, flags: &str) -> Self {
        define(home, "helm.toolkit.fluxcd.io", "v2", "HelmRelease");
        home.sandbox.write("prod/release.yaml", release(home, "app", &json!({})));
        home.kubectl("apply -f prod/release.yaml").ok();
        let version = parse(&home.sandbox.read("app/Chart.yaml")).unwrap()[0]["version"].take();
        let status = json!({"status": {"history": [{"chartVersion": version}]}});
        home.kubectl("patch helmrelease app --type merge").arg(format!("--patch={status}")).ok();

        home.sandbox.write("prod/release.yaml", release(home, "app", values));
        flux(home, "--check --on-change abort").exits(1);
        write_job(home, flags).ok();
        flux(home, "--check").ok();
        home.kubectl("apply -f prod/release.yaml").ok();
        Self::named(home, &home.get("helmrelease/app")["spec"]["valuesFrom"][0]["name"])
    }

    /// Applies all that the Job of this name needs.
    pub(crate) fn named(home: &'a Namespace, name: &Value) -> Self {
        let name = name.as_str().unwrap().to_owned();
        let objects = parse(&home.sandbox.read(format!("prod/{name}.yaml"))).unwrap();
        for object in objects.iter().filter(|object| !["Job", "Namespace"].contains(&object["kind"].as_str().unwrap()))
        {
            home.kubectl("create -f -").stdin(object.to_string()).ok();
        }
        Self { home, objects, name }
    }

    pub(crate) fn start_job(&self) {
        self.home.kubectl("create -f -").stdin(self.objects.last().unwrap().to_string()).ok();
    }

    pub(crate) fn condition(&self, kind: &str) -> Value {
        let job = self.home.get(&format!("job/{}", self.name));
        let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
    }

    /// Gives the logs of its pods.
    #[track_caller]
    pub(crate) fn await_job(&self, end: &str) -> String {
        let has_ended = || ["Complete", "Failed"].iter().any(|kind| !self.condition(kind).is_null());
        for _ in 0..600 {
            if has_ended() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        let logs = self.home.kubectl(&format!("logs --tail 200 -l job-name={}", self.name)).output().stdout;
        assert_eq!(self.condition(end)["status"], "True", "{logs}");
        logs
    }

    /// What the Job's pod runs, outside of a pod.
    pub(crate) fn job_command(&self, sandbox: &Sandbox) -> Run {
        let stored = self.objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap();
        sandbox.write("intent.yaml", stored["data"]["intent.yaml"].as_str().unwrap());
        sandbox.holdfast().words("job intent.yaml --backup-dir lost-with-the-pod")
    }

    pub(crate) fn is_held(&self) -> bool {
        self.home.kubectl("get configmap --ignore-not-found -o name").arg(&self.name).ok().stdout.is_empty()
    }
}
