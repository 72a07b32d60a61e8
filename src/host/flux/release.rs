//! Finds a HelmRelease in a file, and reads how helm-controller would install it.

use serde_json::Value;

use super::stamps::Stamps;
use crate::manifest::Manifest;
use crate::model::gitops::{self, HELM_GROUP};
use crate::model::helm::ReleaseId;
use crate::model::object::{ObjectId, at, text};
use crate::model::words::short_digest;

/// Helm's limit on a release's name.
const MAX_NAME: usize = 53;
/// The fields that decide which live objects are the release's.
const ADDRESS: [&str; 5] =
    ["/metadata/name", "/metadata/namespace", "/spec/releaseName", "/spec/targetNamespace", "/spec/storageNamespace"];

/// Why a file gives no HelmRelease to work on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReleaseError {
    #[error("it holds no HelmRelease")]
    None,
    #[error("it holds several HelmReleases; choose one with --name: {0}")]
    Several(String),
    #[error("it holds no HelmRelease {0}, only {1}")]
    NotFound(String, String),
    #[error("the HelmRelease's {0} must be {1}")]
    Malformed(String, &'static str),
    #[error("the HelmRelease's {0} awaits substitution, so its live objects cannot be found")]
    Placeholder(String),
    #[error("the HelmRelease names no namespace; give the one that it is applied to with --namespace")]
    NoNamespace,
    #[error("--namespace {0} is neither the HelmRelease's namespace nor its target")]
    OtherNamespace(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Crds {
    Skip,
    /// Those that are missing.
    Create,
    CreateReplace,
}

/// What Helm does with a release's chart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HelmAction {
    Install,
    Upgrade,
}

/// One HelmRelease of a file.
pub(crate) struct HelmRelease<'a> {
    /// Its position among the file's manifests.
    pub(crate) index: usize,
    pub(crate) object: &'a Value,
    pub(crate) name: &'a str,
    pub(crate) namespace: String,
}

impl<'a> HelmRelease<'a> {
    /// The only one, or the one that `wanted` names. `namespace` stands in where the file leaves that to a
    /// kustomization.
    pub(crate) fn find(
        file: &'a [Manifest],
        wanted: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Self, ReleaseError> {
        let index = choose(file, wanted)?;
        let release = Self { index, ..Self::new(&file[index].value, namespace)? };
        let own = release.namespace.as_str();
        match namespace.filter(|given| ![own, release.target_namespace()].contains(given)) {
            Some(other) => Err(ReleaseError::OtherNamespace(other.to_owned())),
            None => Ok(release),
        }
    }

    pub(crate) fn new(object: &'a Value, namespace: Option<&str>) -> Result<Self, ReleaseError> {
        validate(object)?;
        let own = stated(object, "/metadata/namespace").or(namespace).ok_or(ReleaseError::NoNamespace)?;
        Ok(Self { index: 0, object, name: text(object, "/metadata/name"), namespace: own.to_owned() })
    }

    pub(crate) fn object_id(&self) -> ObjectId {
        ObjectId::new(HELM_GROUP, "HelmRelease", Some(&self.namespace), self.name)
    }

    /// The namespace of manifests that name none.
    pub(crate) fn target_namespace(&self) -> &str {
        stated(self.object, "/spec/targetNamespace").unwrap_or(&self.namespace)
    }

    /// Helm's name for the release, and the namespace of its records.
    pub(crate) fn id(&self) -> ReleaseId {
        let name = match ["/spec/releaseName", "/spec/targetNamespace"].map(|key| stated(self.object, key)) {
            [Some(name), _] => name.to_owned(),
            [None, Some(target)] => format!("{target}-{}", self.name),
            [None, None] => self.name.to_owned(),
        };
        ReleaseId {
            namespace: stated(self.object, "/spec/storageNamespace").unwrap_or(&self.namespace).to_owned(),
            // Mirrors helm-controller's `release.ShortenName`.
            name: if name.len() > MAX_NAME { format!("{name:.40}-{}", short_digest(&name)) } else { name },
        }
    }

    /// Whether upgrades apply server-side. None if the release keeps its method.
    pub(crate) fn server_side(&self) -> Option<bool> {
        match text(self.object, "/spec/upgrade/serverSideApply") {
            "enabled" => Some(true),
            "disabled" => Some(false),
            _ => None,
        }
    }

    /// Whether a client-side upgrade sends whole objects.
    pub(crate) fn replaces(&self) -> bool {
        at(self.object, "/spec/upgrade/force") == true
    }

    /// Whether it is installed in another cluster than the one that holds it.
    pub(crate) fn is_remote(&self) -> bool {
        at(self.object, "/spec/kubeConfig").is_object()
    }

    /// Whether hooks pass through the post-renderers in one stream with the other manifests.
    pub(crate) fn post_renders_hooks(&self) -> bool {
        matches!(text(self.object, "/spec/postRenderStrategy"), "" | "combined")
    }

    /// Whether an upgrade starts from the values of the last one.
    pub(crate) fn preserves_values(&self) -> bool {
        at(self.object, "/spec/upgrade/preserveValues") == true
    }

    /// What an upgrade does with the chart's `crds/`.
    pub(crate) fn crds(&self) -> Crds {
        match text(self.object, "/spec/upgrade/crds") {
            "Skip" => Crds::Skip,
            "CreateReplace" => Crds::CreateReplace,
            _ => Crds::Create,
        }
    }

    /// Whether this action adopts objects that are not the release's.
    pub(crate) fn takes_ownership(&self, action: HelmAction) -> bool {
        self.settings_for(action)["disableTakeOwnership"] != true
    }

    /// Whether helm-controller uninstalls the release when this action fails. Mirrors its `actionForState`.
    pub(crate) fn uninstalls_after_failed(&self, action: HelmAction) -> bool {
        let run = self.settings_for(action);
        let is_uninstall = action == HelmAction::Install || text(run, "/remediation/strategy") == "uninstall";
        let retries = at(run, "/remediation/retries");
        let remediates = (!retries.is_null() && retries != 0) || at(run, "/remediation/remediateLastFailure") == true;
        is_uninstall && remediates && text(run, "/strategy/name") != "RetryOnFailure"
    }

    pub(crate) fn runs_hooks(&self, action: HelmAction) -> bool {
        self.settings_for(action)["disableHooks"] != true
    }

    fn settings_for(&self, action: HelmAction) -> &Value {
        match action {
            HelmAction::Install => at(self.object, "/spec/install"),
            HelmAction::Upgrade => at(self.object, "/spec/upgrade"),
        }
    }

    pub(crate) fn stamps(&self) -> Stamps {
        Stamps::of(&self.object_id(), self.object)
    }
}

pub(super) fn stated<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    Some(text(object, pointer)).filter(|text| !text.is_empty())
}

fn choose(file: &[Manifest], wanted: Option<&str>) -> Result<usize, ReleaseError> {
    let ids = file.iter().map(|manifest| ObjectId::of(&manifest.value)).enumerate();
    let all: Vec<_> = ids.filter(|(_, id)| gitops::is_helm_release(id)).collect();
    let full = |id: &ObjectId| id.namespace.as_ref().map_or(id.name.clone(), |space| format!("{space}/{}", id.name));
    let names = || all.iter().map(|(_, id)| full(id)).collect::<Vec<String>>().join(", ");
    let mut chosen = all.iter().filter(|(_, id)| wanted.is_none_or(|name| name == id.name || name == full(id)));
    match (chosen.next(), chosen.next(), wanted) {
        (Some((index, _)), None, _) => Ok(*index),
        (Some(_), Some(_), _) => Err(ReleaseError::Several(names())),
        (None, _, Some(name)) if !all.is_empty() => Err(ReleaseError::NotFound(name.to_owned(), names())),
        (None, ..) => Err(ReleaseError::None),
    }
}

fn validate(object: &Value) -> Result<(), ReleaseError> {
    let field = |pointer: &str| pointer[1..].replace('/', ".");
    let require = |pointer: &str, fits: &dyn Fn(&Value) -> bool, what: &'static str| {
        if fits(at(object, pointer)) { Ok(()) } else { Err(ReleaseError::Malformed(field(pointer), what)) }
    };
    let is_list_of_maps = |value: &Value| value.as_array().is_some_and(|list| list.iter().all(Value::is_object));
    require("/metadata/name", &Value::is_string, "a string")?;
    require("/spec", &Value::is_object, "a mapping")?;
    for pointer in ["/spec/values", "/spec/commonMetadata"] {
        require(pointer, &|value| value.is_null() || value.is_object(), "a mapping")?;
    }
    for pointer in ["/spec/postRenderers", "/spec/valuesFrom"] {
        require(pointer, &|value| value.is_null() || is_list_of_maps(value), "a list of mappings")?;
    }
    for pointer in ADDRESS {
        require(pointer, &|value| value.is_null() || value.is_string(), "a string")?;
        if text(object, pointer).contains("${") {
            return Err(ReleaseError::Placeholder(field(pointer)));
        }
    }
    Ok(())
}
