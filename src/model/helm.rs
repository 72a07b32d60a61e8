//! The labels and annotations by which Helm knows its objects.

use serde_json::{Value, json};

use super::object::{annotation, text};

/// Helm 4 names the template in this annotation for its post-renderer, and strips it before applying.
pub(crate) const FILENAME: &str = "postrenderer.helm.sh/postrender-filename";
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// A Helm release, by the place of its records.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseId {
    /// The namespace that holds the records.
    pub namespace: String,
    /// The release's name.
    pub name: String,
}

/// The release that a live object says it belongs to.
pub(crate) fn release_of(object: &Value) -> Option<ReleaseId> {
    let name = annotation(object, RELEASE_NAME)?;
    let namespace = annotation(object, RELEASE_NAMESPACE).unwrap_or(text(object, "/metadata/namespace"));
    Some(ReleaseId { namespace: namespace.to_owned(), name: name.to_owned() })
}

/// Adds the ownership metadata that Helm sets after its post-renderer. The live object's own counts first, since
/// Flux can keep a release's records in another namespace than the one that it stamps.
pub(crate) fn stamp(manifest: &mut Value, live: &Value, release: Option<&ReleaseId>) {
    if let Some(ReleaseId { namespace, name }) = release_of(live).as_ref().or(release) {
        let annotations = json!({RELEASE_NAME: name, RELEASE_NAMESPACE: namespace});
        json_patch::merge(manifest, &json!({"metadata": {"labels": {MANAGED_BY: "Helm"}, "annotations": annotations}}));
    }
}

pub(crate) fn is_hook(manifest: &Value) -> bool {
    annotation(manifest, "helm.sh/hook").is_some()
}
