//! Whatever goes wrong, the result is right, or it is exit 2 with the cause and no manifests.

mod kubeconfig;
pub(crate) mod lookups;
mod network;
mod releases;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Output, Run, Sandbox};

/// A release of immutable ConfigMaps, of which an upgrade changes the last.
pub(crate) struct Scene {
    pub(crate) namespace: String,
    count: usize,
    /// The upgrade.
    pub(crate) manifests: String,
}

/// Enough objects of a kind to be read by LIST.
pub(crate) const MANY: usize = 30;

pub(crate) fn frozen(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "immutable": true, "data": {"key": value}})
}

pub(crate) fn stream(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect()
}

/// The verdicts of `holdfast check`, in order.
#[track_caller]
pub(crate) fn verdicts(output: &Output) -> Vec<String> {
    output.json()["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|object| object["verdict"].as_str().unwrap().into())
        .collect()
}

pub(crate) fn check(sandbox: &Sandbox, namespace: &str, manifests: &str) -> Run {
    sandbox.holdfast().args(["check", "--output", "json", "-n", namespace]).stdin(manifests)
}

impl Scene {
    pub(crate) fn new(count: usize) -> Self {
        Self::on(ControlPlane::shared(), count)
    }

    fn on(plane: &ControlPlane, count: usize) -> Self {
        let namespace = plane.namespace("faults");
        let name = |index: usize| format!("map-{index:03}");
        for index in 0..count {
            plane.create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &frozen(&name(index), "old"));
        }
        let manifests =
            stream((0..count).map(|index| frozen(&name(index), if index + 1 == count { "new" } else { "old" })));
        Self { namespace, count, manifests }
    }

    /// Adds ConfigMaps that a list returns before the release's own.
    fn crowd(&self, count: usize) {
        let path = format!("/api/v1/namespaces/{}/configmaps", self.namespace);
        for index in 0..count {
            ControlPlane::shared().create(&path, &frozen(&format!("crowd-{index}"), &"x".repeat(1000)));
        }
    }

    pub(crate) fn filter(&self, sandbox: &Sandbox) -> Run {
        sandbox.holdfast().args(["-n", &self.namespace]).stdin(&self.manifests)
    }

    /// Asserts that every object gets its true verdict.
    #[track_caller]
    pub(crate) fn is_judged(&self, sandbox: &Sandbox) -> Output {
        self.is_judged_by(check(sandbox, &self.namespace, &self.manifests).args(["--probe", "suspects"]))
    }

    #[track_caller]
    fn is_judged_by(&self, check: Run) -> Output {
        let output = check.exits(1);
        assert_eq!(verdicts(&output), [vec!["accepted"; self.count - 1], vec!["immutable"]].concat(), "{output}");
        output
    }

    /// Asserts that the filter gives up for this cause.
    #[track_caller]
    pub(crate) fn fails(&self, sandbox: &Sandbox, cause: &str) -> Output {
        let output = self.filter(sandbox).exits(2);
        output.no_stdout().stderr_has(cause);
        output
    }
}
