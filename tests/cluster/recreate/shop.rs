//! A namespace of a test's own, with the commands and questions that recreation tests share.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Output, Run, Sandbox, eventually};

pub(super) const RECREATE: &str = "recreate --on-change recreate --yes";

pub(super) struct Shop<'a> {
    pub(super) plane: &'a ControlPlane,
    pub(super) name: String,
    pub(super) sandbox: Sandbox,
}

impl<'a> Shop<'a> {
    pub(super) fn new(name: &str) -> Self {
        Self::on(ControlPlane::shared(), name)
    }

    pub(super) fn on(plane: &'a ControlPlane, name: &str) -> Self {
        Self { plane, name: plane.namespace(&format!("re-{name}")), sandbox: plane.sandbox() }
    }

    /// `NS` stands for the namespace, which also keeps cluster-scoped names apart.
    pub(super) fn fill(&self, text: &str) -> String {
        text.replace("NS-", &format!("{}-", self.name)).replace("NS.", &format!("{}.", self.name))
    }

    #[track_caller]
    pub(super) fn apply(&self, manifests: &str) {
        self.plane.apply(&self.name, &self.fill(manifests));
    }

    pub(super) fn kubectl(&self, words: &str) -> Run {
        self.plane.kubectl(&format!("-n {} {}", self.name, self.fill(words)))
    }

    pub(super) fn holdfast(&self, words: &str, manifests: &str) -> Run {
        self.holdfast_in(&self.sandbox, words, manifests)
    }

    pub(super) fn holdfast_in(&self, sandbox: &Sandbox, words: &str, manifests: &str) -> Run {
        sandbox.holdfast().words(&self.fill(words)).args(["-n", &self.name]).stdin(self.fill(manifests))
    }

    pub(super) fn recreate(&self, flags: &str, manifests: &str) -> Run {
        self.holdfast(&format!("{RECREATE} {flags}"), manifests)
    }

    /// Restores the only backup.
    pub(super) fn restore(&self, flags: &str) -> Run {
        self.holdfast(&format!("restore --yes {flags}"), "").arg(self.backup())
    }

    #[track_caller]
    pub(super) fn backup(&self) -> PathBuf {
        let all = backups(&self.sandbox);
        assert_eq!(all.len(), 1, "{all:?}");
        all[0].clone()
    }

    #[track_caller]
    pub(super) fn get(&self, object: &str) -> Value {
        self.plane.get(&self.name, &self.fill(object))
    }

    pub(super) fn find(&self, object: &str) -> Option<Value> {
        self.plane.find(&self.name, &self.fill(object))
    }

    #[track_caller]
    pub(super) fn uid(&self, object: &str) -> String {
        uid(&self.get(object))
    }

    /// The objects of a kind of the core group.
    pub(super) fn list(&self, plural: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{}/{plural}", self.name);
        self.plane.request("GET", &path, "application/json", "").1["items"].as_array().unwrap().clone()
    }

    pub(super) fn await_pods(&self, count: usize) -> Vec<Value> {
        eventually(&format!("there are {count} pods"), || self.list("pods").len() == count);
        self.list("pods")
    }

    pub(super) fn await_bound(&self, claims: usize) {
        let bound = || self.list("persistentvolumeclaims").iter().filter(|c| c["status"]["phase"] == "Bound").count();
        eventually(&format!("{claims} claims are bound"), || bound() == claims);
    }

    /// Gives a pod a node, which is what makes it hold its claims.
    pub(super) fn schedule(&self, pod: &Value) {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let binding = json!({"metadata": {"name": name}, "target": {"name": "node-a"}});
        self.plane.create(&format!("/api/v1/namespaces/{}/pods/{name}/binding", self.name), &binding);
    }

    /// Runs a command that must refuse, and asserts that it saved nothing and left the object alone.
    #[track_caller]
    pub(super) fn refuses(&self, run: Run, status: i32, object: &str) -> Output {
        let before = self.get(object);
        let output = run.exits(status);
        let after = self.get(object);
        assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]), "{output}");
        assert_eq!(after["metadata"]["deletionTimestamp"], before["metadata"]["deletionTimestamp"], "{output}");
        assert_eq!(backups(&self.sandbox), Vec::<PathBuf>::new(), "{output}");
        output
    }
}

pub(super) fn uid(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap().to_owned()
}

pub(super) fn uids(objects: &[Value]) -> Vec<String> {
    objects.iter().map(uid).collect()
}

pub(super) fn reclaim_policy(volume: &Value) -> &str {
    volume["spec"]["persistentVolumeReclaimPolicy"].as_str().unwrap()
}

/// The backups in a sandbox's default folder.
pub(super) fn backups(sandbox: &Sandbox) -> Vec<PathBuf> {
    let Ok(entries) = sandbox.dir().join(".local/state/holdfast/backups").read_dir() else { return Vec::new() };
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|e| e == "json")).collect()
}

pub(super) fn state(backup: &std::path::Path) -> String {
    let object: Value = serde_json::from_slice(&std::fs::read(backup).unwrap()).unwrap();
    object["spec"]["state"].as_str().unwrap().to_owned()
}
