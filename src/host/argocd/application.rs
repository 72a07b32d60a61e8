//! Reads how Argo CD would sync, prune and delete an Application.

use serde_json::{Value, json};

use crate::model::gitops::{ARGOCD_GROUP, SyncOptions};
use crate::model::object::{ObjectId, at, finalizers, items, text};

pub(super) const API_VERSION: &str = "argoproj.io/v1alpha1";
pub(super) const IN_CLUSTER: &str = "in-cluster";
pub(super) const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
/// With it, an Application's objects are deleted with the Application. A propagation policy can follow it.
pub(super) const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

/// An Application, or an ApplicationSet where that is said.
#[derive(Clone, Default)]
pub(super) struct Application {
    /// Without a name for a folder that no known Application applies.
    pub(super) id: ObjectId,
    pub(super) object: Value,
}

impl Application {
    pub(super) fn id_of(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new(ARGOCD_GROUP, "Application", Some(namespace), name)
    }

    /// The id of the Application that a tracking mark, or a plugin's variable, calls so.
    pub(super) fn id_of_instance(instance: &str, home: &str) -> ObjectId {
        let (namespace, name) = instance.split_once('_').unwrap_or((home, instance));
        Self::id_of(namespace, name)
    }

    /// What Argo CD calls it. `home` is Argo CD's own namespace.
    pub(super) fn instance_name(&self, home: &str) -> String {
        match self.id.namespace.as_deref() {
            Some(namespace) if namespace != home => format!("{namespace}_{}", self.id.name),
            Some(_) | None => self.id.name.clone(),
        }
    }

    pub(super) fn sources(&self) -> Vec<&Value> {
        sources_of(&self.object["spec"])
    }

    /// The namespace of manifests that name none.
    pub(super) fn namespace(&self) -> &str {
        Some(text(&self.object, "/spec/destination/namespace")).filter(|name| !name.is_empty()).unwrap_or("default")
    }

    /// The cluster that it applies to, by its name or its server's URL.
    pub(super) fn destination(&self) -> &str {
        let stated = ["server", "name"].map(|key| self.object["spec"]["destination"][key].as_str().unwrap_or_default());
        cluster_name(stated.into_iter().find(|cluster| !cluster.is_empty()).unwrap_or(IN_CLUSTER))
    }

    pub(super) fn is_automated(&self) -> bool {
        let automated = at(&self.object, "/spec/syncPolicy/automated");
        automated.is_object() && automated["enabled"] != false
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        items(&self.object, "/spec/syncPolicy/syncOptions").iter().any(|listed| listed == option)
    }

    pub(super) fn sync_options(&self) -> SyncOptions {
        SyncOptions {
            replaces: self.has_option("Replace=true"),
            // Whoever syncs by hand can have it prune.
            never_prunes: self.is_automated() && at(&self.object, "/spec/syncPolicy/automated/prune") != true,
            spares_from_prune: self.has_option("Prune=false"),
            spares_from_delete: self.has_option("Delete=false"),
        }
    }

    pub(super) fn cascades(&self) -> bool {
        finalizers(&self.object).iter().any(|finalizer| finalizer.starts_with(CASCADE))
    }

    /// What a live one tracks, as manifests with nothing but a name.
    pub(super) fn inventory(&self) -> Vec<Value> {
        let manifest = |entry: &Value| {
            let api_version = format!("{}/{}", text(entry, "/group"), text(entry, "/version"));
            let mut metadata = json!({"name": entry["name"]});
            if let Some(namespace) = entry.get("namespace") {
                metadata["namespace"] = namespace.clone();
            }
            json!({"apiVersion": api_version.trim_start_matches('/'), "kind": entry["kind"], "metadata": metadata})
        };
        items(&self.object, "/status/resources").iter().map(manifest).collect()
    }
}

/// The sources in an Application's spec. What a hydrator commits is the render of its dry source.
pub(super) fn sources_of(spec: &Value) -> Vec<&Value> {
    match (spec["sourceHydrator"].get("drySource"), items(spec, "/sources")) {
        (Some(dry), _) => vec![dry],
        (None, []) => Vec::from_iter(spec.get("source").filter(|source| source.is_object())),
        (None, several) => several.iter().collect(),
    }
}

/// One spelling for the cluster that Argo CD runs in.
pub(super) fn cluster_name(stated: &str) -> &str {
    let stated = stated.trim_end_matches('/');
    if stated == IN_CLUSTER_SERVER { IN_CLUSTER } else { stated }
}
