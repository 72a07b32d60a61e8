//! A namespace with one workload of each kind, each behind a Service.

use std::time::Instant;

use crate::namespace::Namespace;
use crate::support::{Helm, eventually};
use crate::traffic::{self, Count};

pub(crate) const KINDS: [&str; 3] = ["deployment", "statefulset", "daemonset"];
const PODS: usize = 6;

pub(crate) struct Shop(Namespace);

impl std::ops::Deref for Shop {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.0
    }
}

impl Shop {
    fn new(namespace: &str, helm: Helm) -> Self {
        let shop = Self(Namespace::new(namespace, helm, include_str!("chart.yaml")));
        shop.sandbox.write("app/values.yaml", "{app: a, tag: 1, hook: true}");
        shop
    }

    pub(crate) fn install(namespace: &str, helm: Helm) -> Self {
        let shop = Self::new(namespace, helm);
        shop.helm("install app ./app").ok();
        shop
    }

    pub(crate) fn apply(namespace: &str) -> Self {
        let shop = Self::new(namespace, Helm::V4);
        shop.kubectl(&format!("apply -f {}", shop.render("a", 1))).ok();
        shop
    }

    pub(crate) fn render(&self, app: &str, tag: u32) -> &'static str {
        self.0.render(&format!("app={app},tag={tag},hook=false"))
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
        let addresses = KINDS.map(|kind| self.address(kind));
        eventually("every Service answers", || addresses.iter().all(|address| traffic::request(*address, "/").is_ok()));
        let started = Instant::now();
        let counts = traffic::during(
            &addresses,
            |_| "/".to_owned(),
            || {
                work();
                self.await_rollouts();
            },
        );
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
        self.assert_nothing_of_ours_is_left();
    }
}
