//! A namespace of a test's own, with a chart in the folder `app`.

use std::net::SocketAddr;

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

    #[track_caller]
    pub(crate) fn assert_nothing_of_ours_is_left(&self) {
        let everything = Value::from(self.all("all,leases,secrets,persistentvolumeclaims")).to_string();
        // What a restore creates says so for good.
        let everything = everything.replace("holdfast/restored-from", "");
        assert!(["holdfast/", "holdfast.", "holdfast-"].iter().all(|own| !everything.contains(own)), "{everything}");
    }
}

impl Drop for Namespace {
    /// A node has room for only so many pods.
    fn drop(&mut self) {
        self.kubectl("delete deployments,statefulsets,daemonsets,pods --all --wait=false").output();
    }
}
