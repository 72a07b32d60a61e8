//! holdfast under the real Helm 3 and Helm 4, and the release that these tests upgrade.

mod cases;
mod dead_ends;
mod deletes;
mod helmfile;
mod hooks;
mod plugin;
mod promise;
mod reach;
mod removal;
mod rescue;
mod target;
mod wrapper;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Helm, Run, Sandbox};

/// How holdfast gets into a Helm command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// `helm holdfast …`
    Wrapper,
    /// `helm … --post-renderer holdfast`
    Plain,
}

impl Way {
    const BOTH: [Self; 2] = [Self::Wrapper, Self::Plain];
}

/// The release `app` in a namespace of its own, and a Helm with the plugin installed.
pub(crate) struct Release<'a> {
    pub(crate) plane: &'a ControlPlane,
    pub(crate) helm: Helm,
    pub(crate) sandbox: Sandbox,
    pub(crate) namespace: String,
}

impl<'a> Release<'a> {
    pub(crate) fn new(plane: &'a ControlPlane, helm: Helm, namespace: &str) -> Self {
        let sandbox = plane.sandbox();
        sandbox.holdfast().with_helm(helm).words("install helm").ok();
        Self { plane, helm, sandbox, namespace: plane.namespace(namespace) }
    }

    /// A release of one Deployment. The chart `old` is installed, and `new` changes its selector.
    fn with_conflict(helm: Helm, namespace: &str) -> Release<'static> {
        let release = Release::new(ControlPlane::shared(), helm, namespace);
        release.sandbox.chart("old", &deployment("old"));
        release.sandbox.chart("new", &deployment("new"));
        release.bare("install app ./old").ok();
        release
    }

    /// Helm without holdfast, in the release's namespace.
    pub(crate) fn bare(&self, words: &str) -> Run {
        self.sandbox.helm(self.helm).words(words).args(["-n", &self.namespace])
    }

    /// Helm with holdfast, which gets `flags`, in the release's namespace.
    pub(crate) fn guarded(&self, way: Way, words: &str, flags: &[&str]) -> Run {
        self.unaimed(way, words, flags).args(["-n", &self.namespace])
    }

    /// Helm with holdfast, and no word on the namespace.
    fn unaimed(&self, way: Way, words: &str, flags: &[&str]) -> Run {
        let helm = self.sandbox.helm(self.helm);
        match way {
            Way::Wrapper => helm.arg("holdfast").words(words).args(flags),
            Way::Plain => self
                .with_post_renderer(helm)
                .words(words)
                .words("--post-renderer holdfast")
                .args(flags.iter().map(|flag| format!("--post-renderer-args={flag}"))),
        }
    }

    /// Sets the variable that `holdfast install helm` prints for Helm 4.
    fn with_post_renderer(&self, run: Run) -> Run {
        let plugins = self.sandbox.dir().join(".helm/data/plugins");
        let list = std::env::join_paths([plugins.clone(), plugins.join("holdfast/helm4")]).unwrap();
        if self.helm == Helm::V4 { run.env("HELM_PLUGINS", list) } else { run }
    }

    pub(crate) fn get(&self, object: &str) -> Value {
        self.plane.get(&self.namespace, object)
    }

    /// The status of each revision, oldest first.
    pub(crate) fn history(&self) -> Vec<String> {
        let records = self.plane.kubectl("get secrets -o json -l owner=helm -n").arg(&self.namespace).ok().json();
        let status = |record: &Value| record["metadata"]["labels"]["status"].as_str().unwrap().to_owned();
        records["items"].as_array().unwrap().iter().map(status).collect()
    }
}

/// The Deployment `web`, which selects `app: LABEL`.
fn deployment(label: &str) -> String {
    holdfast::manifest::to_yaml(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": {"app": label}},
            "template": {
                "metadata": {"labels": {"app": label}},
                "spec": {"containers": [{"name": "web", "image": format!("example.com/web:{label}")}]},
            },
        },
    }))
}

/// A test for each Helm, named `NAME::helm3` and `NAME::helm4`, from a function that takes the version.
macro_rules! under_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn helm3() {
                super::$name(crate::support::Helm::V3);
            }

            #[test]
            fn helm4() {
                super::$name(crate::support::Helm::V4);
            }
        }
    )+};
}
pub(crate) use under_both;
