//! The labels and annotations that a Flux controller sets on every object, after all patches.

use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::model::gitops;
use crate::model::object::{ObjectId, at, merge};
use crate::model::path::FieldPath;

#[derive(Default)]
pub(crate) struct Stamps(pub(super) Vec<(FieldPath, Value)>);

impl Stamps {
    /// Those of a HelmRelease or a Kustomization: its `commonMetadata`, and its name under its own API group.
    pub(super) fn of(id: &ObjectId, object: &Value) -> Self {
        let mut metadata = json!({"labels": {}, "annotations": {}});
        merge(&mut metadata, at(object, "/spec/commonMetadata"));
        for (key, value) in [("name", id.name.as_str()), ("namespace", id.namespace.as_deref().unwrap_or_default())] {
            FieldPath::of(&["labels", &format!("{}/{key}", gitops::label_prefix(id))])
                .put(&mut metadata, Some(value.into()));
        }
        let entries = |map: &'static str| {
            let entries = metadata[map].as_object().into_iter().flatten();
            entries.map(move |(key, value)| (FieldPath::of(&["metadata", map, key]), value.clone()))
        };
        Self(entries("labels").chain(entries("annotations")).collect())
    }

    /// The manifest as the controller applies it.
    pub(crate) fn on(&self, manifest: &Manifest) -> Manifest {
        let mut stamped = manifest.clone();
        for (path, value) in &self.0 {
            path.put(&mut stamped.value, Some(value.clone()));
        }
        stamped
    }
}
