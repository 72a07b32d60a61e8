//! The labels and annotations that steer Flux's kustomize-controller and Argo CD.

use serde_json::Value;

use super::helm;
use super::object::{ObjectId, annotation, items, text};

pub(crate) const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub(crate) const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
pub(crate) const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
pub(crate) const OPERATOR_GROUP: &str = "fluxcd.controlplane.io";
pub(crate) const ARGOCD_GROUP: &str = "argoproj.io";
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

/// What an Application says for all of its objects.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SyncOptions {
    /// `Replace=true`.
    pub(crate) replaces: bool,
    /// It syncs by itself, and without `prune`.
    pub(crate) never_prunes: bool,
    /// `Prune=false`, which an object's own option beats.
    pub(crate) spares_from_prune: bool,
    /// `Delete=false`, likewise.
    pub(crate) spares_from_delete: bool,
}

impl SyncOptions {
    /// Whether a sync leaves a live object that the manifests lack. Mirrors `pruneObject`.
    pub(crate) fn outlasts_prune(self, object: &Value) -> bool {
        let is_spared = sync_option(object, "Prune").map_or(self.spares_from_prune, |value| value == "false");
        self.never_prunes || is_spared || is_argocd_hook(object)
    }

    /// Whether a live object stays when its Application is deleted with a cascade. Mirrors `shouldBeDeleted`.
    pub(crate) fn outlasts_application(self, object: &Value) -> bool {
        let is_spared = sync_option(object, "Delete").map_or(self.spares_from_delete, |value| value == "false");
        is_spared || helm::is_kept(object) || ObjectId::of(object).is_definition()
    }

    /// Whether Argo CD sends the whole object in place of a patch.
    pub(crate) fn replaces(self, manifest: &Value, live: &Value) -> bool {
        self.replaces || has_sync_option(manifest, live, "Replace=true")
    }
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

    /// Whether the kind is one that comes with the controller's installation.
    pub(crate) fn brings(self, id: &ObjectId) -> bool {
        match self {
            Self::Kustomize => [KUSTOMIZE_GROUP, HELM_GROUP, SOURCE_GROUP, OPERATOR_GROUP].contains(&id.group.as_str()),
            Self::Argocd => self.applies_for(id) || id.is(ARGOCD_GROUP, "AppProject"),
        }
    }

    /// Whether the controller, or one beside it, applies other objects for this one.
    pub(crate) fn applies_for(self, id: &ObjectId) -> bool {
        match self {
            Self::Kustomize => is_helm_release(id) || is_kustomization(id) || is_resource_set(id),
            Self::Argocd => is_application(id) || is_application_set(id),
        }
    }

    /// Mirrors `shouldSkipApply` and `shouldForceApply` of fluxcd/pkg, and `applyObject` of Argo CD's gitops-engine.
    /// `live` is null if there is no such object.
    pub(crate) fn directive(self, manifest: &Value, live: &Value, sync: SyncOptions) -> Option<Directive> {
        let either = |test: &dyn Fn(&Value) -> bool| test(manifest) || test(live);
        match self {
            Self::Kustomize if either(&is_ignored) => Some(Directive::Skip),
            Self::Kustomize if live.is_object() && says(manifest, "ssa", "IfNotPresent") => Some(Directive::Skip),
            Self::Kustomize => either(&|object| says(object, "force", "enabled")).then_some(Directive::Force),
            Self::Argocd if annotation(manifest, HOOK).is_some_and(|hook| hook.trim() == "Skip") => {
                Some(Directive::Skip)
            }
            Self::Argocd if is_replaced_hook(manifest) => Some(Directive::Hook),
            // It is deleted after the sync, whatever it was before.
            Self::Argocd if is_passing_hook(manifest) && live.is_object() && !is_argocd_hook(live) => {
                Some(Directive::Hook)
            }
            Self::Argocd if !is_forced(manifest, live) => None,
            Self::Argocd if sync.replaces(manifest, live) => Some(Directive::Replace),
            Self::Argocd => Some(Directive::Force),
        }
    }

    /// Whether a prune leaves this live object alone.
    pub(crate) fn keeps(self, object: &Value) -> bool {
        match self {
            Self::Kustomize => {
                let words = [("prune", "disabled"), ("reconcile", "disabled"), ("ssa", "Ignore")];
                words.iter().any(|(key, value)| says_for_good(object, key, value))
            }
            Self::Argocd => SyncOptions::default().outlasts_prune(object),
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

/// The argument of `kubectl annotate` that sets one of an object's sync options, such as `Prune`, to `false`.
pub(crate) fn turn_off(object: &Value, key: &str) -> String {
    let options = annotation(object, SYNC_OPTIONS).unwrap_or_default().split(',').map(str::trim);
    let others = options.filter(|option| !option.is_empty() && !option.starts_with(&format!("{key}=")));
    format!("{SYNC_OPTIONS}={}", Vec::from_iter(others.chain([format!("{key}=false").as_str()])).join(","))
}

/// Whether Argo CD is told that something else brings the object's CRD during the sync.
pub(crate) fn awaits_its_kind(manifest: &Value) -> bool {
    lists(manifest, SYNC_OPTIONS, "SkipDryRunOnMissingResource=true")
}

/// Whether Argo CD may delete the object to get it applied.
pub(crate) fn is_forced(manifest: &Value, live: &Value) -> bool {
    has_sync_option(manifest, live, "Force=true")
}

fn has_sync_option(manifest: &Value, live: &Value, option: &str) -> bool {
    lists(manifest, SYNC_OPTIONS, option) || lists(live, SYNC_OPTIONS, option)
}

/// The value that an object gives one of Argo CD's sync options.
pub(crate) fn sync_option<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let mut options = annotation(object, SYNC_OPTIONS)?.split(',');
    options.find_map(|option| option.trim().strip_prefix(key)?.strip_prefix('='))
}

/// Whether it is a hook that no sync runs, such as a chart's test.
pub(crate) fn is_idle_hook(manifest: &Value) -> bool {
    let runs = ["PreSync", "Sync", "PostSync", "SyncFail", "Skip"].iter().any(|phase| lists(manifest, HOOK, phase));
    let events = ["pre-install", "pre-upgrade", "post-install", "post-upgrade"];
    let runs_as_helms = is_only_helm_hook(manifest) && events.iter().any(|event| helm::runs_on(manifest, event));
    is_argocd_hook(manifest) && !runs && !runs_as_helms
}

/// Whether it is a hook that Argo CD deletes once it has succeeded.
pub(crate) fn is_passing_hook(manifest: &Value) -> bool {
    is_argocd_hook(manifest)
        && (lists(manifest, HOOK_DELETE_POLICY, "HookSucceeded")
            || lists(manifest, helm::DELETE_POLICY, "hook-succeeded"))
}

/// The Kustomization, or the ResourceSet, that last applied a live object.
pub(crate) fn kustomization_of(object: &Value) -> Option<ObjectId> {
    [(KUSTOMIZE_GROUP, "Kustomization"), (OPERATOR_GROUP, "ResourceSet")].into_iter().find_map(|(group, kind)| {
        let prefix = label_prefix(&ObjectId::new(group, kind, None, ""));
        let label = |key: &str| object["metadata"]["labels"][format!("{prefix}/{key}")].as_str();
        Some(ObjectId::new(group, kind, Some(label("namespace")?), label("name")?))
    })
}

/// How the labels start by which one of Flux's appliers knows its objects.
pub(crate) fn label_prefix(applier: &ObjectId) -> String {
    if is_resource_set(applier) { format!("resourceset.{OPERATOR_GROUP}") } else { applier.group.clone() }
}

/// Whether an annotation of the Flux Operator's has this value.
pub(crate) fn tells_operator(object: &Value, key: &str, value: &str) -> bool {
    annotation(object, &format!("{OPERATOR_GROUP}/{key}")) == Some(value)
}

pub(crate) fn is_kustomization(id: &ObjectId) -> bool {
    id.is(KUSTOMIZE_GROUP, "Kustomization")
}

pub(crate) fn is_helm_release(id: &ObjectId) -> bool {
    id.is(HELM_GROUP, "HelmRelease")
}

pub(crate) fn is_resource_set(id: &ObjectId) -> bool {
    id.is(OPERATOR_GROUP, "ResourceSet")
}

pub(crate) fn is_application(id: &ObjectId) -> bool {
    id.is(ARGOCD_GROUP, "Application")
}

pub(crate) fn is_application_set(id: &ObjectId) -> bool {
    id.is(ARGOCD_GROUP, "ApplicationSet")
}

pub(crate) fn is_applier(id: &ObjectId) -> bool {
    Controller::ALL.iter().any(|controller| controller.applies_for(id))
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
