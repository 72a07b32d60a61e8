//! An application that writes numbered records to its claims, and a client that knows which it has acknowledged.

use std::cell::RefCell;
use std::time::Duration;

use crate::namespace::Namespace;
use crate::support::{Helm, eventually};
use crate::traffic;

/// holdfast's own image, as `scripts/build-image` makes it.
pub(crate) const IMAGE: &str = "local.test/holdfast:1";
pub(crate) const MOVE: &str = "--on-change recreate --move-data --copy-image local.test/busybox:1 --yes";

/// The words for Helm that move data.
pub(crate) fn upgrade(values: &str, consent: &str) -> String {
    format!("holdfast upgrade app ./app --set {values} {MOVE} --consent {consent}")
}

pub(crate) struct Ledger {
    namespace: Namespace,
    acknowledged: RefCell<Vec<usize>>,
}

impl std::ops::Deref for Ledger {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Ledger {
    pub(crate) fn new(name: &str, helm: Helm) -> Self {
        Self { namespace: Namespace::new(name, helm, include_str!("ledger.yaml")), acknowledged: RefCell::default() }
    }

    pub(crate) fn install(name: &str, helm: Helm, values: &str) -> Self {
        let ledger = Self::new(name, helm);
        ledger.helm(&format!("install app ./app --set {values}")).ok();
        ledger.await_serving();
        ledger
    }

    pub(crate) fn await_serving(&self) {
        let workload = self.kubectl("get deployments,statefulsets -o name").ok().stdout;
        self.kubectl(&format!("rollout status {workload} --timeout 5m")).ok();
        let address = self.address("ledger");
        eventually("the ledger answers", || {
            std::thread::sleep(Duration::from_millis(200));
            traffic::request(address, "/cgi-bin/add?0").is_ok()
        });
    }

    /// Sends records from before the work until the application serves again, and then looks for every one that it has
    /// ever acknowledged.
    #[track_caller]
    pub(crate) fn while_writing(&self, work: impl FnOnce()) {
        let counts = traffic::during(
            &[self.address("ledger")],
            |number| format!("/cgi-bin/add?{number}"),
            || {
                std::thread::sleep(Duration::from_secs(1));
                work();
                self.await_serving();
            },
        );
        assert!(!counts[0].answered.is_empty(), "{counts:?}");
        self.acknowledged.borrow_mut().extend(&counts[0].answered);
        let read = |claim: &String| std::fs::read_to_string(self.folder(claim).join("records")).unwrap_or_default();
        let all = String::from_iter(self.claims().iter().map(read));
        let mut written = Vec::from_iter(all.lines().map(|line| line.parse::<usize>().unwrap()));
        for number in self.acknowledged.borrow().iter() {
            let at = written.iter().position(|own| own == number).unwrap_or_else(|| panic!("record {number} is lost"));
            written.swap_remove(at);
        }
    }
}
