//! The labels and annotations by which Helm knows its objects.

use serde_json::{Value, json};

use super::object::{ObjectId, annotation, text};

/// Helm 4 names the template in this annotation for its post-renderer, and strips it before applying.
pub(crate) const FILENAME: &str = "postrenderer.helm.sh/postrender-filename";
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub(crate) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const HOOK: &str = "helm.sh/hook";
pub(crate) const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// The delete policy of a hook that states none.
pub(crate) const BEFORE_CREATION: &str = "before-hook-creation";
const INSTALL_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod \
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress \
    APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// A Helm release, by the place of its records.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReleaseId {
    /// The namespace that holds the records.
    pub(crate) namespace: String,
    /// The release's name.
    pub(crate) name: String,
}

/// The name of the Secret or ConfigMap that holds a revision.
pub(crate) fn record_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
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

/// Whether Helm takes a live object for one of this release's. Mirrors `checkOwnership`.
pub(crate) fn belongs_to(object: &Value, release: &ReleaseId) -> bool {
    object["metadata"]["labels"][MANAGED_BY] == "Helm"
        && annotation(object, RELEASE_NAME) == Some(&release.name)
        && annotation(object, RELEASE_NAMESPACE) == Some(&release.namespace)
}

/// Whether Helm leaves a live object behind when the release drops it.
pub(crate) fn is_kept(object: &Value) -> bool {
    annotation(object, RESOURCE_POLICY) == Some("keep")
}

/// Whether an uninstall leaves the object of a recorded manifest behind. `filterManifestsToKeep` deletes none that has
/// a resource policy, whatever its value.
pub(crate) fn is_kept_by_uninstall(manifest: &Value) -> bool {
    annotation(manifest, RESOURCE_POLICY).is_some()
}

/// Whether this Helm tells objects apart by their whole `apiVersion` (helm/helm#31656).
pub(crate) fn deletes_in_new_version(helm: &semver::Version) -> bool {
    matches!((helm.major, helm.minor, helm.patch), (4, 0, _) | (4, 1, 0))
}

/// One revision of a release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Revision {
    pub(crate) release: String,
    pub(crate) namespace: String,
    pub(crate) revision: u32,
}

/// Whether a rollback takes over an object that exists and that the last revision lacks. Others fail on it halfway.
pub(crate) fn adopts_in_rollback(helm: &semver::Version) -> bool {
    matches!((helm.major, helm.minor, helm.patch), (4, 0, 5..) | (4, 2.., _) | (5.., _, _))
}

pub(crate) fn is_hook(manifest: &Value) -> bool {
    annotation(manifest, HOOK).is_some()
}

/// Whether a hook runs on an event such as `pre-upgrade`.
pub(crate) fn runs_on(hook: &Value, event: &str) -> bool {
    lists(annotation(hook, HOOK).unwrap_or_default(), event)
}

/// Whether Helm deletes a hook at a moment such as `hook-succeeded`. It never deletes a CRD.
pub(crate) fn deletes_hook(hook: &Value, moment: &str) -> bool {
    lists(annotation(hook, DELETE_POLICY).unwrap_or(BEFORE_CREATION), moment) && !ObjectId::of(hook).is_definition()
}

/// Whether Helm deletes a hook at any moment.
pub(crate) fn ever_deletes_hook(hook: &Value) -> bool {
    [BEFORE_CREATION, "hook-succeeded", "hook-failed"].iter().any(|moment| deletes_hook(hook, moment))
}

pub(crate) fn hook_weight(hook: &Value) -> i64 {
    annotation(hook, "helm.sh/hook-weight").and_then(|weight| weight.parse().ok()).unwrap_or(0)
}

fn lists(list: &str, word: &str) -> bool {
    list.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(word))
}

/// Where a kind comes in Helm's order. Kinds that it does not know come last, by name.
pub(crate) fn install_order(kind: &str) -> (usize, &str) {
    (INSTALL_ORDER.split(' ').position(|known| known == kind).unwrap_or(usize::MAX), kind)
}
