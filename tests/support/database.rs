//! A workload that keeps its data on a claim, and the ways in which a chart can change it.

use serde_json::{Value, json};

/// Its pods are labelled `app: db`, whatever its name.
#[derive(Clone)]
pub struct Database {
    kind: &'static str,
    name: &'static str,
    replicas: u32,
    container: Value,
    /// The source of the volume `data`. With none, a claim template makes it.
    volume: Option<Value>,
    /// The class of that template.
    class: String,
}

impl Database {
    /// The Deployment `db`, which has the claim `data` at /data.
    pub fn deployment() -> Self {
        let mounts = json!([{"name": "data", "mountPath": "/data"}]);
        let container = json!({"name": "db", "image": "example.com/store:1", "volumeMounts": mounts});
        Self { kind: "Deployment", name: "db", replicas: 1, container, volume: None, class: String::new() }.on("data")
    }

    /// The StatefulSet `db`, which has the claim `data-db-0` at /data.
    pub fn set(class: &str) -> Self {
        Self { kind: "StatefulSet", volume: None, class: class.to_owned(), ..Self::deployment() }
    }

    /// Gives the workload another name.
    pub fn named(&self, name: &'static str) -> Self {
        Self { name, ..self.clone() }
    }

    /// Sets its count.
    pub fn scaled(&self, replicas: u32) -> Self {
        Self { replicas, ..self.clone() }
    }

    /// Puts it on a claim.
    pub fn on(&self, claim: &str) -> Self {
        self.with_volume(json!({"persistentVolumeClaim": {"claimName": claim}}))
    }

    /// Sets the source of its volume.
    pub fn with_volume(&self, source: Value) -> Self {
        Self { volume: Some(source), ..self.clone() }
    }

    /// Sets a field of the container.
    pub fn with(&self, key: &str, value: impl Into<Value>) -> Self {
        let mut changed = self.clone();
        changed.container[key] = value.into();
        changed
    }

    /// Mounts the volume, or a folder of it, at this path.
    pub fn mounted(&self, path: &str, folder: Option<&str>) -> Self {
        let mut mount = json!({"name": "data", "mountPath": path});
        if let Some(folder) = folder {
            mount["subPath"] = folder.into();
        }
        self.with("volumeMounts", json!([mount]))
    }

    /// Its manifest.
    pub fn text(&self) -> String {
        let labels = json!({"app": "db"});
        let mut spec = json!({
            "replicas": self.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [self.container]}},
        });
        if self.kind == "StatefulSet" {
            spec["serviceName"] = "db".into();
        }
        match self.volume.clone() {
            Some(mut volume) => {
                volume["name"] = "data".into();
                spec["template"]["spec"]["volumes"] = json!([volume]);
            }
            None => {
                let resources = json!({"requests": {"storage": "1Gi"}});
                let claim =
                    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": self.class, "resources": resources});
                spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
            }
        }
        let object = json!({"apiVersion": "apps/v1", "kind": self.kind, "metadata": {"name": self.name}, "spec": spec});
        format!("---\n{}", holdfast::manifest::to_yaml(&object))
    }
}
