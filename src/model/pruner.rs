//! The appliers that delete what leaves their manifests, and the marks by which they know their objects.

use serde_json::Value;

use super::command::ShellCommand;
use super::gitops::{self, Controller};
use super::helm::{self, ReleaseId};
use super::object::{ObjectId, annotation, items, text};

const APPLY_SET: &str = "applyset.kubernetes.io/part-of";
pub(crate) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// Argo CD's own label, and the one that it took by default before 3.0.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
const KAPP_APP: &str = "kapp.k14s.io/app";
const KPT_INVENTORY: &str = "config.k8s.io/owning-inventory";

/// An object that has a pruner holds one of these in its text. Looking for them spares parsing all others.
pub(crate) const MARKS: [&str; 6] =
    [APPLY_SET, "argocd", gitops::KUSTOMIZE_GROUP, KAPP_APP, KPT_INVENTORY, helm::RELEASE_NAME];

/// What a live object says it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pruner {
    ApplySet(String),
    Application(String),
    Kustomization(ObjectId),
    Kapp(String),
    Kpt(String),
    Release(ReleaseId),
}

impl Pruner {
    /// Helm comes last, since its annotations stay on an object that another applier has taken over.
    pub(crate) fn of(object: &Value) -> Option<Self> {
        if let Some(set) = label(object, APPLY_SET) {
            return Some(Self::ApplySet(set.to_owned()));
        }
        if let Some(application) = application_of(object) {
            return Some(Self::Application(application.to_owned()));
        }
        if let Some(kustomization) = gitops::kustomization_of(object) {
            return Some(Self::Kustomization(kustomization));
        }
        if let (Some(app), Some(_)) = (label(object, KAPP_APP), annotation(object, "kapp.k14s.io/identity")) {
            return Some(Self::Kapp(app.to_owned()));
        }
        if let Some(inventory) = annotation(object, KPT_INVENTORY) {
            return Some(Self::Kpt(inventory.to_owned()));
        }
        helm::release_of(object).map(Self::Release)
    }

    /// The names by which objects can know an Application. Outside Argo CD's own namespace, it has the longer one.
    pub(crate) fn of_application(id: &ObjectId) -> [Self; 2] {
        let namespace = id.namespace.as_deref().unwrap_or_default();
        [id.name.clone(), format!("{namespace}_{}", id.name)].map(Self::Application)
    }

    /// Whether it leaves this live object behind.
    pub(crate) fn keeps(&self, object: &Value) -> bool {
        match self {
            Self::ApplySet(_) => false,
            Self::Application(_) => Controller::Argocd.keeps(object),
            Self::Kustomization(by) if gitops::is_resource_set(by) => {
                gitops::tells_operator(object, "prune", "disabled")
            }
            Self::Kustomization(_) => Controller::Kustomize.keeps(object),
            Self::Kapp(_) => annotation(object, "kapp.k14s.io/delete-strategy") == Some("orphan"),
            Self::Kpt(_) => annotation(object, "cli-utils.sigs.k8s.io/on-remove") == Some("keep"),
            Self::Release(_) => helm::is_kept(object),
        }
    }

    /// The command that has it leave this live object behind, and that its next run does not undo.
    pub(crate) fn keep_command(&self, id: &ObjectId, object: &Value) -> ShellCommand {
        let (verb, change) = match self {
            Self::ApplySet(_) => ("label", format!("{APPLY_SET}-")),
            Self::Application(_) => ("annotate", gitops::turn_off(object, "Prune")),
            Self::Kustomization(by) if gitops::is_resource_set(by) => {
                ("annotate", format!("{}/prune=disabled", gitops::OPERATOR_GROUP))
            }
            Self::Kustomization(_) => {
                let key = format!("{}/prune", gitops::KUSTOMIZE_GROUP);
                // Writing a value that is there already would not make it this manager's.
                let verb = if annotation(object, &key).is_some() { "label" } else { "annotate" };
                (verb, format!("{key}=disabled"))
            }
            Self::Kapp(_) => ("annotate", "kapp.k14s.io/delete-strategy=orphan".to_owned()),
            Self::Kpt(_) => ("annotate", "cli-utils.sigs.k8s.io/on-remove=keep".to_owned()),
            Self::Release(_) => ("annotate", format!("{}=keep", helm::RESOURCE_POLICY)),
        };
        let command = ShellCommand::new(&["kubectl", verb, "--overwrite"]).with_object(id).with([change]);
        match self {
            Self::Kustomization(_) => command.with([format!("--field-manager={}", gitops::LASTING_MANAGER)]),
            _ => command,
        }
    }
}

fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

/// Controllers copy Argo CD's marks to what they make. So an id must name the object itself, as `APP:GROUP/KIND:
/// NAMESPACE/NAME`, and a label counts only on an object that Argo CD has written.
fn application_of(object: &Value) -> Option<&str> {
    let ObjectId { group, kind, name, .. } = ObjectId::of(object);
    if let Some((application, rest)) = annotation(object, TRACKING_ID).and_then(|id| id.split_once(':')) {
        let names_itself = rest.starts_with(&format!("{group}/{kind}:")) && rest.ends_with(&format!("/{name}"));
        return names_itself.then_some(application);
    }
    let mut managers = items(object, "/metadata/managedFields").iter().map(|entry| text(entry, "/manager"));
    if !managers.any(|manager| manager == Controller::Argocd.manager()) {
        return None;
    }
    TRACKING_LABELS.iter().find_map(|key| label(object, key))
}
