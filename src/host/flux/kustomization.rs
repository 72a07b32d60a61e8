//! Reads how kustomize-controller would build, apply and prune a Kustomization.

use serde_json::{Value, json};

use super::hold::is_hold;
use super::release::stated;
use super::stamps::Stamps;
use crate::model::gitops::{self, Controller, SOURCE_GROUP};
use crate::model::object::{ObjectId, at, items, text};
use crate::model::path::FieldPath;
use crate::render::kustomize::{self, WITH_ORIGIN};

/// Where a build leaves the metadata that an object has when the last patch meets it.
const SEEN: &str = "holdfastSeen";

/// A Flux Kustomization, or a ResourceSet, which the Flux Operator applies and prunes in the same way.
#[derive(Clone, Default)]
pub(crate) struct Kustomization {
    /// Without a name for a cluster's folder that no Kustomization of the repository applies.
    pub(crate) id: ObjectId,
    pub(crate) object: Value,
}

impl Kustomization {
    pub(crate) fn is_resource_set(&self) -> bool {
        gitops::is_resource_set(&self.id)
    }

    pub(crate) fn manager(&self) -> &'static str {
        if self.is_resource_set() { "flux-operator" } else { Controller::Kustomize.manager() }
    }

    pub(crate) fn path(&self) -> &str {
        text(&self.object, "/spec/path")
    }

    pub(crate) fn source(&self) -> ObjectId {
        source_id(at(&self.object, "/spec/sourceRef"), self.id.namespace.as_deref())
    }

    pub(crate) fn is_remote(&self) -> bool {
        at(&self.object, "/spec/kubeConfig").is_object()
    }

    pub(crate) fn prunes(&self) -> bool {
        self.is_resource_set() || at(&self.object, "/spec/prune") == true
    }

    pub(crate) fn forces(&self) -> bool {
        at(&self.object, "/spec/force") == true || gitops::tells_operator(&self.object, "force", "enabled")
    }

    /// Whether its objects go when it does. Mirrors `finalizerShouldDeleteResources`.
    pub(crate) fn takes_objects_along(&self) -> bool {
        match text(&self.object, "/spec/deletionPolicy") {
            "Delete" | "WaitForTermination" => true,
            "Orphan" => false,
            _ => self.prunes(),
        }
    }

    pub(crate) fn stamps(&self) -> Stamps {
        if self.id.name.is_empty() { Stamps::default() } else { Stamps::of(&self.id, &self.object) }
    }

    /// Each source of variables, and whether it is optional.
    pub(crate) fn substitute_from(&self) -> impl Iterator<Item = (ObjectId, bool)> {
        items(&self.object, "/spec/postBuild/substituteFrom").iter().filter(|item| !is_hold(item)).map(|item| {
            let id = ObjectId::new("", text(item, "/kind"), self.id.namespace.as_deref(), text(item, "/name"));
            (id, item["optional"] == true)
        })
    }

    pub(crate) fn components(&self) -> impl Iterator<Item = &str> {
        items(&self.object, "/spec/components").iter().filter_map(Value::as_str)
    }

    /// What a live one has applied, as manifests with nothing but a name.
    pub(crate) fn inventory(&self) -> Vec<Value> {
        let manifest = |entry: &Value| {
            let (namespace, rest) = text(entry, "/id").split_once('_')?;
            let [kind, group, name] = <[&str; 3]>::try_from(Vec::from_iter(rest.rsplitn(3, '_'))).ok()?;
            let api_version = format!("{group}/{}", text(entry, "/v"));
            // A colon, which the names of roles may have, is written as two underscores.
            let metadata = json!({"name": name.replace("__", ":"), "namespace": namespace});
            Some(json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind, "metadata": metadata}))
        };
        items(&self.object, "/status/inventory/entries").iter().filter_map(manifest).collect()
    }

    /// The `kustomization.yaml` that the controller builds, from the folder's own. Mirrors `GenerateManifest` of
    /// fluxcd/pkg, and also has each object tell its file and its name under the patches.
    pub(crate) fn generate(&self, mut file: Value, exists: impl Fn(&str) -> bool) -> Value {
        let object = &self.object;
        for (own, key) in [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
        {
            if let Some(value) = stated(object, &format!("/spec/{own}")) {
                file[key] = value.into();
            }
        }
        let mut images = items(&file, "/images").to_vec();
        for image in items(object, "/spec/images") {
            match images.iter_mut().find(|listed| listed["name"] == image["name"]) {
                None => images.push(image.clone()),
                Some(own) => {
                    let sets_version = ["newTag", "digest"].iter().any(|key| image.get(key).is_some());
                    let keys = ["newName", "newTag", "digest"].into_iter();
                    for key in
                        keys.filter(|key| if *key == "newName" { image.get(key).is_some() } else { sets_version })
                    {
                        FieldPath::of(&[key]).put(own, image.get(key).cloned());
                    }
                }
            }
        }
        file["images"] = images.into();
        let mut append = |key: &str, more: Vec<Value>| kustomize::append(&mut file, key, more);
        // Only the keys of Flux's API: kustomize's own `path` would read a file.
        let patch = |item: &Value| json!({"patch": item["patch"], "target": item["target"]});
        let seen =
            json!({"target": {"name": ".*"}, "patch": format!("- {{op: copy, from: /metadata, path: /{SEEN}}}")});
        append("patches", items(object, "/spec/patches").iter().map(patch).chain([seen]).collect());
        let is_wanted = |path: &&str| at(object, "/spec/ignoreMissingComponents") != true || exists(path);
        append("components", self.components().filter(is_wanted).map(Value::from).collect());
        append("buildMetadata", [items(object, "/spec/buildMetadata"), &[WITH_ORIGIN.into()]].concat());
        file
    }
}

/// Takes what [`Kustomization::generate`] has added off an object. Gives its id under the patches, and the path of
/// its file from the folder that was built.
pub(crate) fn take_traces(object: &mut Value) -> (ObjectId, Option<String>) {
    let seen = FieldPath::of(&[SEEN]).remove(object).unwrap_or_else(|| object["metadata"].clone());
    let origin = kustomize::take_origin(object);
    let id = ObjectId::of(&json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": seen}));
    (id, origin)
}

/// The object that a `sourceRef` or `chartRef` names.
pub(crate) fn source_id(reference: &Value, namespace: Option<&str>) -> ObjectId {
    ObjectId::new(
        SOURCE_GROUP,
        text(reference, "/kind"),
        stated(reference, "/namespace").or(namespace),
        text(reference, "/name"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inventory_names_core_objects_and_names_with_colons() {
        let entries = json!([{"id": "shop_data__PersistentVolumeClaim", "v": "v1"}, {"id": "_a__b_rbac.authorization.k8s.io_ClusterRole", "v": "v1"}]);
        let own =
            Kustomization { object: json!({"status": {"inventory": {"entries": entries}}}), ..Default::default() };
        let expected = [
            ObjectId::new("", "PersistentVolumeClaim", Some("shop"), "data"),
            ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", None, "a:b"),
        ];
        assert_eq!(Vec::from_iter(own.inventory().iter().map(ObjectId::of)), expected);
    }
}
