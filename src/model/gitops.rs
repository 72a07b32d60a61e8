//! The labels and annotations that steer Flux's kustomize-controller and Argo CD.

use serde_json::Value;

use super::helm;
use super::object::{ObjectId, annotation, items, text};

pub(crate) const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub(crate) const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
pub(crate) const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
pub(crate) const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// The one manager of kubectl's kind whose fields kustomize-controller leaves alone.
pub(crate) const LASTING_MANAGER: &str = "flux-client-side-apply";
const HOOK: &str = "argocd.argoproj.io/hook";
const HOOK_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

/// A controller that applies manifests, and that they can steer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Controller {
    Kustomize,
    Argocd,
}

/// What a controller does with an object that exists, in place of a plain update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    Skip,
    /// It deletes and creates the object if the update is refused.
    Force,
    /// It does so on each sync.
    Replace,
    /// The same, for an object that is meant to run each time.
    Hook,
}

impl Controller {
    pub(crate) const ALL: [Self; 2] = [Self::Kustomize, Self::Argocd];

    pub(crate) fn manager(self) -> &'static str {
        match self {
            Self::Kustomize => "kustomize-controller",
            Self::Argocd => "argocd-controller",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kustomize => "kustomize-controller",
            Self::Argocd => "Argo CD",
        }
    }

    /// Mirrors `shouldSkipApply` and `shouldForceApply` of fluxcd/pkg, and `applyObject` of Argo CD's gitops-engine.
    /// `live` is null if there is no such object.
    pub(crate) fn directive(self, manifest: &Value, live: &Value) -> Option<Directive> {
        let either = |test: &dyn Fn(&Value) -> bool| test(manifest) || test(live);
        let option = |word: &str| either(&|object| lists(object, SYNC_OPTIONS, word));
        match self {
            Self::Kustomize if either(&is_ignored) => Some(Directive::Skip),
            Self::Kustomize if live.is_object() && says(manifest, "ssa", "IfNotPresent") => Some(Directive::Skip),
            Self::Kustomize => either(&|object| says(object, "force", "enabled")).then_some(Directive::Force),
            Self::Argocd if annotation(manifest, HOOK).is_some_and(|hook| hook.trim() == "Skip") => {
                Some(Directive::Skip)
            }
            Self::Argocd if is_replaced_hook(manifest) => Some(Directive::Hook),
            Self::Argocd => (option("Force=true") && option("Replace=true")).then_some(Directive::Replace),
        }
    }

    /// Whether a prune leaves this live object alone.
    pub(crate) fn keeps(self, object: &Value) -> bool {
        match self {
            Self::Kustomize => {
                let words = [("prune", "disabled"), ("reconcile", "disabled"), ("ssa", "Ignore")];
                words.iter().any(|(key, value)| says_for_good(object, key, value))
            }
            Self::Argocd => lists(object, SYNC_OPTIONS, "Prune=false") || is_argocd_hook(object),
        }
    }
}

/// Whether a label or an annotation of kustomize-controller's has this value, in any case.
pub(crate) fn says(object: &Value, key: &str, value: &str) -> bool {
    ["labels", "annotations"].iter().any(|map| says_in(object, map, key, value))
}

fn says_in(object: &Value, map: &str, key: &str, value: &str) -> bool {
    let found = &object["metadata"][map][format!("{KUSTOMIZE_GROUP}/{key}")];
    found.as_str().is_some_and(|found| found.eq_ignore_ascii_case(value))
}

/// Whether kustomize-controller's next reconcile leaves a field, given by its keys. It removes the fields of every
/// manager whose name starts with `kubectl`.
pub(crate) fn outlasts_reconcile(object: &Value, keys: &[&str]) -> bool {
    let owns =
        |entry: &&Value| keys.iter().fold(&entry["fieldsV1"], |fields, key| &fields[format!("f:{key}")]).is_object();
    let owners = Vec::from_iter(items(object, "/metadata/managedFields").iter().filter(owns));
    owners.is_empty() || owners.iter().any(|entry| !text(entry, "/manager").starts_with("kubectl"))
}

/// [`says`], if the word outlasts a reconcile or keeps the controller off the object.
fn says_for_good(object: &Value, key: &str, value: &str) -> bool {
    let lasts = |map: &str| outlasts_reconcile(object, &["metadata", map, &format!("{KUSTOMIZE_GROUP}/{key}")]);
    ["labels", "annotations"].iter().any(|map| says_in(object, map, key, value) && (is_ignored(object) || lasts(map)))
}

/// The argument of `kubectl annotate` that adds `Prune=false` to an object's sync options.
pub(crate) fn without_pruning(object: &Value) -> String {
    let options = annotation(object, SYNC_OPTIONS).unwrap_or_default().split(',').map(str::trim);
    let others = options.filter(|option| !option.is_empty() && !option.starts_with("Prune="));
    format!("{SYNC_OPTIONS}={}", Vec::from_iter(others.chain(["Prune=false"])).join(","))
}

/// Whether Argo CD is told that something else brings the object's CRD during the sync.
pub(crate) fn awaits_its_kind(manifest: &Value) -> bool {
    lists(manifest, SYNC_OPTIONS, "SkipDryRunOnMissingResource=true")
}

/// Whether Argo CD is told to send the whole object in place of a patch, without deleting it first.
pub(crate) fn is_sent_whole(manifest: &Value, live: &Value) -> bool {
    let has = |option: &str| lists(manifest, SYNC_OPTIONS, option) || lists(live, SYNC_OPTIONS, option);
    has("Replace=true") && !has("Force=true")
}

/// The Kustomization that last applied a live object.
pub(crate) fn kustomization_of(object: &Value) -> Option<ObjectId> {
    let label = |key: &str| object["metadata"]["labels"][format!("{KUSTOMIZE_GROUP}/{key}")].as_str();
    Some(ObjectId::new(KUSTOMIZE_GROUP, "Kustomization", Some(label("namespace")?), label("name")?))
}

pub(crate) fn is_kustomization(id: &ObjectId) -> bool {
    id.is(KUSTOMIZE_GROUP, "Kustomization")
}

pub(crate) fn is_helm_release(id: &ObjectId) -> bool {
    id.is(HELM_GROUP, "HelmRelease")
}

pub(crate) fn is_fluxs(id: &ObjectId) -> bool {
    [KUSTOMIZE_GROUP, HELM_GROUP, SOURCE_GROUP].contains(&id.group.as_str())
}

/// Whether SOPS has encrypted the object, or some of its values.
pub(crate) fn is_encrypted(object: &Value) -> bool {
    object["sops"].is_object()
}

/// Whether it is a hook by Helm's annotation alone, which Argo CD takes over.
pub(crate) fn is_only_helm_hook(manifest: &Value) -> bool {
    helm::is_hook(manifest) && annotation(manifest, HOOK).is_none()
}

fn is_ignored(object: &Value) -> bool {
    says(object, "reconcile", "disabled") || says(object, "ssa", "Ignore")
}

fn is_argocd_hook(object: &Value) -> bool {
    annotation(object, HOOK).is_some() || (helm::is_hook(object) && !helm::runs_on(object, "crd-install"))
}

/// Argo CD joins its own delete policies with Helm's, and takes none at all for `BeforeHookCreation`.
fn is_replaced_hook(manifest: &Value) -> bool {
    let has_policy = [HOOK_DELETE_POLICY, helm::DELETE_POLICY].iter().any(|key| annotation(manifest, key).is_some());
    is_argocd_hook(manifest)
        && (!has_policy
            || lists(manifest, HOOK_DELETE_POLICY, "BeforeHookCreation")
            || lists(manifest, helm::DELETE_POLICY, helm::BEFORE_CREATION))
}

fn lists(object: &Value, key: &str, word: &str) -> bool {
    annotation(object, key).is_some_and(|list| list.split(',').any(|listed| listed.trim() == word))
}
