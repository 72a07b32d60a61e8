//! A namespace with one workload of each kind, each behind a Service.

use std::net::SocketAddr;
use std::time::Instant;

use serde_json::Value;

use crate::support::{Helm, Run, Sandbox, eventually};
use crate::traffic::{self, Count};

pub(crate) const KINDS: [&str; 3] = ["deployment", "statefulset", "daemonset"];
const PODS: usize = 6;

pub(crate) struct Shop {
    sandbox: Sandbox,
    namespace: String,
    helm: Helm,
}

impl Shop {
    fn new(namespace: &str, helm: Helm) -> Self {
        let kubeconfig = std::env::var_os("HOLDFAST_NODES").expect("these tests run under scripts/with-nodes");
        let shop = Self { sandbox: Sandbox::offline().with_kubeconfig(kubeconfig), namespace: namespace.into(), helm };
        shop.sandbox.chart("app", include_str!("chart.yaml"));
        shop.sandbox.write("app/values.yaml", "{app: a, tag: 1, hook: true}");
        shop.kubectl(&format!("create namespace {namespace}")).ok();
        shop
    }

    pub(crate) fn install(namespace: &str, helm: Helm) -> Self {
        let shop = Self::new(namespace, helm);
        shop.sandbox.holdfast().with_helm(helm).words("install helm").ok();
        shop.helm("install app ./app").ok();
        shop
    }

    pub(crate) fn apply(namespace: &str) -> Self {
        let shop = Self::new(namespace, Helm::V4);
        shop.kubectl(&format!("apply -f {}", shop.render("a", 1))).ok();
        shop
    }

    /// Gives the name of the file that it wrote.
    pub(crate) fn render(&self, app: &str, tag: u32) -> &'static str {
        let rendered = self.helm(&format!("template app ./app --set app={app},tag={tag},hook=false")).ok().stdout;
        self.sandbox.write("rendered.yaml", rendered);
        "rendered.yaml"
    }

    pub(crate) fn helm(&self, words: &str) -> Run {
        self.sandbox.helm(self.helm).words(words).args(["-n", &self.namespace])
    }

    pub(crate) fn kubectl(&self, words: &str) -> Run {
        self.sandbox.kubectl().words(words).args(["-n", &self.namespace])
    }

    pub(crate) fn holdfast(&self, words: &str) -> Run {
        self.sandbox.holdfast().words(words).args(["-n", &self.namespace])
    }

    fn all(&self, kinds: &str) -> Vec<Value> {
        self.kubectl(&format!("get {kinds} -o json")).ok().json()["items"].as_array().unwrap().clone()
    }

    fn await_rollouts(&self) {
        for kind in KINDS {
            self.kubectl(&format!("rollout status {kind}/{kind} --timeout 10m")).ok();
        }
        eventually("the old pods have gone", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            self.all("pods").len() == PODS
        });
    }

    /// Counts the requests to each Service from before the work until the last old pod has gone, and prints that.
    pub(crate) fn under_traffic(&self, what: &str, work: impl FnOnce()) -> Vec<Count> {
        self.await_rollouts();
        let address = |kind| {
            let ip = self.kubectl(&format!("get service {kind} -o jsonpath={{.spec.clusterIP}}")).ok().stdout;
            SocketAddr::new(ip.parse().unwrap(), 80)
        };
        let addresses = KINDS.map(address);
        eventually("every Service answers", || addresses.iter().all(|address| traffic::request(*address).is_ok()));
        let started = Instant::now();
        let counts = traffic::during(&addresses, || {
            work();
            self.await_rollouts();
        });
        let figures =
            KINDS.iter().zip(&counts).map(|(kind, own)| format!("{kind} {} of {}", own.failed.len(), own.sent));
        eprintln!("{what}: failed: {}; {:.0?}", Vec::from_iter(figures).join(", "), started.elapsed());
        counts
    }

    /// Asserts what runs, and that nothing of holdfast's is left.
    #[track_caller]
    pub(crate) fn assert_runs(&self, app: &str, tag: u32) {
        for pod in self.all("pods") {
            assert_eq!(pod["metadata"]["labels"]["app"], app);
            assert_eq!(pod["spec"]["containers"][0]["image"], format!("local.test/busybox:{tag}"));
        }
        for owned in self.all("pods,replicasets,controllerrevisions") {
            assert!(owned["metadata"]["ownerReferences"].is_array(), "{owned}");
        }
        let everything = Value::from(self.all("all,leases,secrets")).to_string();
        assert!(!everything.contains("holdfast/") && !everything.contains("holdfast."), "{everything}");
    }
}
