//! A kind as people name it: `Deployment`, `deployments`, `deploy`, `deployments.apps` or `Deployment.v1.apps`.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::Value;

use crate::model::object::{ObjectId, group_and_version, items, text};
use crate::schema;

/// The short names that the API server gives its own kinds.
const SHORT_NAMES: [(&str, &str); 29] = [
    ("cj", "CronJob"),
    ("cm", "ConfigMap"),
    ("crd", "CustomResourceDefinition"),
    ("crds", "CustomResourceDefinition"),
    ("csr", "CertificateSigningRequest"),
    ("deploy", "Deployment"),
    ("ds", "DaemonSet"),
    ("ep", "Endpoints"),
    ("ev", "Event"),
    ("hpa", "HorizontalPodAutoscaler"),
    ("ing", "Ingress"),
    ("ip", "IPAddress"),
    ("limits", "LimitRange"),
    ("netpol", "NetworkPolicy"),
    ("no", "Node"),
    ("ns", "Namespace"),
    ("pc", "PriorityClass"),
    ("pdb", "PodDisruptionBudget"),
    ("po", "Pod"),
    ("pv", "PersistentVolume"),
    ("pvc", "PersistentVolumeClaim"),
    ("quota", "ResourceQuota"),
    ("rc", "ReplicationController"),
    ("rs", "ReplicaSet"),
    ("sa", "ServiceAccount"),
    ("sc", "StorageClass"),
    ("sts", "StatefulSet"),
    ("svc", "Service"),
    ("vac", "VolumeAttributesClass"),
];

/// A kind in a policy, a flag or an argument.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct KindName {
    pub(super) text: String,
    /// The custom kind whose CRD gives it this name, once that CRD has been seen.
    defined: Arc<OnceLock<ObjectId>>,
}

impl From<String> for KindName {
    fn from(text: String) -> Self {
        Self { text, defined: Arc::default() }
    }
}

impl PartialEq for KindName {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for KindName {}

impl KindName {
    /// Whether kubectl would take it for this object's kind.
    pub(crate) fn names(&self, id: &ObjectId) -> bool {
        let is_own = |name: &str| name.eq_ignore_ascii_case(self.name());
        let is_defined = self.defined.get().is_some_and(|kind| id.is(&kind.group, &kind.kind));
        is_defined || (self.allows_group(&id.group) && spellings(id).iter().any(|name| is_own(name)))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        built_in().any(|id| self.names(&id))
    }

    /// Takes note if this is one of the names that a CRD gives its kind.
    pub(crate) fn learn(&self, definition: &Value) {
        let [group, kind, plural, singular] = ["group", "names/kind", "names/plural", "names/singular"]
            .map(|key| text(definition, &format!("/spec/{key}")));
        let short = items(definition, "/spec/names/shortNames").iter().filter_map(Value::as_str);
        let is_own = |name: &str| !name.is_empty() && name.eq_ignore_ascii_case(self.name());
        if self.allows_group(group) && short.chain([plural, singular]).any(is_own) {
            self.defined.get_or_init(|| ObjectId::new(group, kind, None, ""));
        }
    }

    /// The text without its version and group.
    pub(super) fn name(&self) -> &str {
        self.text.split_once('.').map_or(&self.text, |(name, _)| name)
    }

    /// The version and the group, as far as they are given. The core group is empty.
    pub(super) fn qualifiers(&self) -> (Option<&str>, Option<&str>) {
        let Some((_, rest)) = self.text.split_once('.') else { return (None, None) };
        let (first, group) = rest.split_once('.').unwrap_or((rest, ""));
        let is_version = first.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        if is_version { (Some(first), Some(group)) } else { (None, Some(rest)) }
    }

    /// kubectl also takes the start of a group, as in `storageclass.storage`.
    pub(super) fn allows_group(&self, group: &str) -> bool {
        self.qualifiers().1.is_none_or(|given| {
            let given = given.to_lowercase();
            group.strip_prefix(&given).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }
}

/// Every built-in kind, as an id without a name.
pub(crate) fn built_in() -> impl Iterator<Item = ObjectId> {
    schema::resources().map(|known| ObjectId::new(group_and_version(known.api_version).0, known.kind, None, ""))
}

/// The kind, its plural and, for a built-in kind, its short names.
pub(super) fn spellings(id: &ObjectId) -> Vec<String> {
    let Some(resource) = schema::resource(&id.group, &id.kind) else {
        return vec![id.kind.clone(), schema::usual_plural(&id.kind)];
    };
    let short = SHORT_NAMES.iter().filter(|(_, kind)| *kind == id.kind).map(|(name, _)| *name);
    [resource.kind, resource.plural].into_iter().chain(short).map(str::to_owned).collect()
}
