//! A namespace of a test's own, with a chart in the folder `app`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Helm, Run, Sandbox};

pub(crate) struct Namespace {
    pub(crate) sandbox: Sandbox,
    pub(crate) name: String,
    helm: Helm,
}

impl Namespace {
    pub(crate) fn new(name: &str, helm: Helm, templates: &str) -> Self {
        let kubeconfig = std::env::var_os("HOLDFAST_NODES").expect("these tests run under scripts/with-nodes");
        let own = Self { sandbox: Sandbox::offline().with_kubeconfig(kubeconfig), name: name.into(), helm };
        own.sandbox.chart("app", templates);
        own.sandbox.holdfast().with_helm(helm).words("install helm").ok();
        own.kubectl(&format!("create namespace {name}")).ok();
        own
    }

    /// Gives the name of the file that it wrote.
    pub(crate) fn render(&self, values: &str) -> &'static str {
        self.sandbox.write("rendered.yaml", self.helm(&format!("template app ./app --set {values}")).ok().stdout);
        "rendered.yaml"
    }

    pub(crate) fn helm(&self, words: &str) -> Run {
        self.helm_in(&self.sandbox, words)
    }

    pub(crate) fn helm_in(&self, sandbox: &Sandbox, words: &str) -> Run {
        sandbox.helm(self.helm).words(words).args(["-n", &self.name])
    }

    pub(crate) fn kubectl(&self, words: &str) -> Run {
        self.sandbox.kubectl().words(words).args(["-n", &self.name])
    }

    pub(crate) fn holdfast(&self, words: &str) -> Run {
        self.sandbox.holdfast().words(words).args(["-n", &self.name])
    }

    pub(crate) fn get(&self, object: &str) -> Value {
        self.kubectl(&format!("get {object} -o json")).ok().json()
    }

    pub(crate) fn all(&self, kinds: &str) -> Vec<Value> {
        self.get(kinds)["items"].as_array().unwrap().clone()
    }

    pub(crate) fn address(&self, service: &str) -> SocketAddr {
        let ip = self.get(&format!("service/{service}"))["spec"]["clusterIP"].take();
        SocketAddr::new(ip.as_str().unwrap().parse().unwrap(), 80)
    }

    /// The names of the claims, without the placeholders that a rename leaves.
    pub(crate) fn claims(&self) -> BTreeSet<String> {
        let claims = self.all("pvc").into_iter().filter(|claim| !is_placeholder(claim));
        claims.map(|claim| claim["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) fn volume(&self, claim: &str) -> Value {
        self.get(&format!("pv/{}", self.get(&format!("pvc/{claim}"))["spec"]["volumeName"].as_str().unwrap()))
    }

    pub(crate) fn folder(&self, claim: &str) -> PathBuf {
        self.volume(claim)["spec"]["local"]["path"].as_str().unwrap().into()
    }

    pub(crate) fn shell(&self, folder: &Path, script: &str) -> String {
        self.sandbox.run("bash").args(["-ec", script]).current_dir(folder).ok().stdout
    }

    /// How many of the pods with this label are ready, and are not being deleted.
    pub(crate) fn serving_pods(&self, label: &str) -> usize {
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let serves = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            pod["metadata"]["deletionTimestamp"].is_null() && conditions.any(is_ready)
        };
        self.all(&format!("pods -l {label}")).iter().filter(serves).count()
    }

    /// How many pods have been given a node so far, of those whose names begin so.
    pub(crate) fn pods_started(&self, prefix: &str) -> usize {
        let is_start = |event: &&Value| {
            event["reason"] == "Scheduled" && event["involvedObject"]["name"].as_str().unwrap().starts_with(prefix)
        };
        self.all("events").iter().filter(is_start).count()
    }

    /// Asserts that there are just these claims, with volumes of this class and its reclaim policy.
    #[track_caller]
    pub(crate) fn assert_on(&self, class: &str, claims: &[&str]) {
        self.assert_volumes([class, "Delete"], claims);
    }

    /// The same after a rename, which retains the volumes.
    #[track_caller]
    pub(crate) fn assert_renamed_on(&self, class: &str, claims: &[&str]) {
        self.assert_volumes([class, "Retain"], claims);
    }

    #[track_caller]
    fn assert_volumes(&self, class_and_policy: [&str; 2], claims: &[&str]) {
        assert_eq!(Vec::from_iter(self.claims()), claims);
        for claim in claims {
            let spec = &self.volume(claim)["spec"];
            assert_eq!([&spec["storageClassName"], &spec["persistentVolumeReclaimPolicy"]], class_and_policy);
            assert_eq!(self.get(&format!("pvc/{claim}"))["spec"]["storageClassName"], class_and_policy[0]);
        }
        self.assert_nothing_of_ours_is_left();
    }

    #[track_caller]
    pub(crate) fn assert_nothing_of_ours_is_left(&self) {
        let mut everything = self.all("all,leases,secrets,persistentvolumeclaims,controllerrevisions");
        everything.retain(|object| !is_placeholder(object));
        let everything = Value::from(everything).to_string();
        // What a restore creates says so for good.
        let everything = everything.replace("holdfast/restored-from", "");
        assert!(["holdfast/", "holdfast.", "holdfast-"].iter().all(|own| !everything.contains(own)), "{everything}");
    }
}

fn is_placeholder(claim: &Value) -> bool {
    claim["metadata"]["annotations"]["holdfast/renamed-to"].is_string()
}

impl Drop for Namespace {
    /// A node has room for only so many pods.
    fn drop(&mut self) {
        self.kubectl("delete deployments,statefulsets,daemonsets,pods --all --wait=false").output();
    }
}
