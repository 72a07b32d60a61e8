//! The operator's policy: what to do about a conflict, and what may be recreated.

mod keys;
pub(crate) mod kinds;
pub(crate) mod mark;
mod read;
pub(crate) mod spelling;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::remedy::Way;
use crate::model::words::shell_word;

pub use keys::Policy;
pub(crate) use keys::annotated;
use kinds::KindName;
pub use read::PolicyError;
pub(crate) use read::REPEATED;

/// The annotation by which a chart asks for a policy.
pub(crate) const ON_CHANGE: &str = "holdfast/on-change";

/// What to do when an immutable field would change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    /// Keep the live value
    Pin,
    /// Mark the object for deletion and creation
    Recreate,
    /// Stop before anything is applied
    Abort,
}

impl fmt::Display for OnChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Way> for OnChange {
    fn from(way: Way) -> Self {
        match way {
            Way::Pin => Self::Pin,
            Way::Recreate | Way::Move => Self::Recreate,
        }
    }
}

/// What applies the output, which decides how a manifest is merged with the live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Applier {
    /// kubectl apply
    Client,
    /// Server-side apply that forces conflicts
    Server,
    /// Helm 3
    Helm3,
    /// Helm 4
    Helm4,
}

impl Applier {
    pub(crate) fn is_helm(self) -> bool {
        matches!(self, Self::Helm3 | Self::Helm4)
    }
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which objects get a dry run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Probe {
    /// Conflicts, edited objects, custom resources that change, and what the rules cannot tell
    #[default]
    Suspects,
    /// Every object
    All,
    /// None: the rules alone decide
    None,
}

/// An applier that recreates objects with a marker of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Marker {
    /// Flux's kustomize-controller
    Flux,
    /// Argo CD
    Argocd,
    /// kapp
    Kapp,
}

/// What becomes of a replaced claim's volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub(crate) enum OldVolume {
    /// Retain it, with its data, where no claim can bind it
    #[default]
    Keep,
    /// Retain it, and let another claim bind it
    Release,
    /// Delete it once the replacement stands
    Delete,
}

impl fmt::Display for OldVolume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What to do when holdfast cannot read the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnError {
    /// Exit 2 and write no manifests
    #[default]
    Fail,
    /// Warn, and pass the manifests on unchecked
    Pass,
}

/// One object that the operator names, for `--consent` or `--skip`: `KIND/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Consent {
    kind: KindName,
    namespace: Option<String>,
    name: String,
}

impl FromStr for Consent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').collect();
        let exact = parts.iter().all(|part| !part.is_empty() && !part.contains('*'));
        match *parts {
            [kind, name] if exact => Ok(Self { kind: kind.to_owned().into(), namespace: None, name: name.into() }),
            [kind, namespace, name] if exact => {
                Ok(Self { kind: kind.to_owned().into(), namespace: Some(namespace.into()), name: name.into() })
            }
            _ => Err("consent or a skip names one object, as KIND/NAME or KIND/NAMESPACE/NAME".to_owned()),
        }
    }
}

impl TryFrom<String> for Consent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Consent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind.text, self.name),
            None => write!(f, "{}/{}", self.kind.text, self.name),
        }
    }
}

impl Consent {
    /// Names this very object.
    #[cfg(feature = "cli")]
    pub(crate) fn of(id: &ObjectId) -> Self {
        Self { kind: id.kind.clone().into(), namespace: id.namespace.clone(), name: id.name.clone() }
    }

    /// Whether it names this very object. With no namespace it means `home`, the run's.
    pub(crate) fn names(&self, id: &ObjectId, home: Option<&str>) -> bool {
        self.covers(id) && (self.namespace.is_some() || is_at_home(id, home))
    }

    /// Whether it fits the object. With no namespace it fits one in any.
    pub(crate) fn covers(&self, id: &ObjectId) -> bool {
        self.kind.names(id) && self.name == id.name && (self.namespace.is_none() || self.namespace == id.namespace)
    }
}

fn is_at_home(id: &ObjectId, home: Option<&str>) -> bool {
    id.namespace.is_none() || id.namespace.as_deref() == home
}

/// A workload, a claim or a claim template that has a new name, for `--renamed`: `OLD=NEW`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Renamed {
    pub(crate) old: String,
    pub(crate) new: String,
}

impl FromStr for Renamed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(['=', '/']);
        match text.split_once('=') {
            Some((old, new)) if is_name(old) && is_name(new) && old != new => {
                Ok(Self { old: old.into(), new: new.into() })
            }
            _ => Err(
                "a rename gives two names of workloads, of claims or of claim templates, as OLD=NEW, without a kind"
                    .to_owned(),
            ),
        }
    }
}

impl TryFrom<String> for Renamed {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Renamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.old, self.new)
    }
}

/// The flag that gives consent for this object.
pub(crate) fn consent_flag(id: &ObjectId) -> String {
    format!("--consent {}", shell_word(&flag_value(id)))
}

/// The flag that lets this object through unjudged.
pub(crate) fn skip_flag(id: &ObjectId) -> String {
    format!("--skip {}", shell_word(&flag_value(id)))
}

/// An object as `--consent` and `--skip` name it.
pub(crate) fn flag_value(id: &ObjectId) -> String {
    match &id.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", id.kind, id.name),
        None => format!("{}/{}", id.kind, id.name),
    }
}

/// What to do about the conflicts that `match` selects.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Rule {
    #[serde(default, rename = "match")]
    pub(crate) matcher: Matcher,
    pub(crate) on_change: Option<OnChange>,
    #[serde(default)]
    pub(crate) skip: bool,
    pub(crate) old_volume: Option<OldVolume>,
    pub(crate) clear_finalizers: Option<bool>,
    pub(crate) move_data: Option<bool>,
}

/// Every key that is given must match. `*` in a name or namespace stands for any text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Matcher {
    kind: Option<KindName>,
    name: Option<String>,
    namespace: Option<String>,
    labels: BTreeMap<String, String>,
    field: Option<FieldPath>,
}

/// Fields that an operator's webhook holds immutable.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declared {
    pub(crate) kind: KindName,
    pub(crate) fields: Vec<FieldPath>,
    pub(crate) reason: Option<String>,
}

impl Rule {
    /// The rule for one object, as a policy file has it.
    pub(crate) fn text(id: &ObjectId, way: Way) -> String {
        let quoted = |name: &str| Value::from(name).to_string();
        let namespace =
            id.namespace.as_deref().map(|name| format!(", namespace: {}", quoted(name))).unwrap_or_default();
        let (kind, name) = (manifest::flow(&id.kind.as_str().into()), quoted(&id.name));
        let moves = if way == Way::Move { ", moveData: true" } else { "" };
        format!("{{match: {{kind: {kind}{namespace}, name: {name}}}, onChange: {}{moves}}}", OnChange::from(way))
    }

    /// The rule that [`Rule::text`] writes.
    pub(crate) fn of(id: &ObjectId, way: Way) -> Self {
        let ObjectId { kind, name, namespace, .. } = id.clone();
        Self {
            matcher: Matcher { kind: Some(kind.into()), name: Some(name), namespace, ..Matcher::default() },
            on_change: Some(way.into()),
            skip: false,
            old_volume: None,
            clear_finalizers: None,
            move_data: (way == Way::Move).then_some(true),
        }
    }

    /// What keeps the rule from meaning one thing.
    fn defect(&self) -> Option<&'static str> {
        match (self.skip, self.on_change) {
            (false, None) => Some("missing field `onChange`, or `skip: true`"),
            (true, _) if self.matcher.field.is_some() => Some("`skip` is for a whole object, so it takes no `field`"),
            _ if self.move_data == Some(true) && self.on_change != Some(OnChange::Recreate) => {
                Some("`moveData` goes with `onChange: recreate`")
            }
            (true, _) | (false, Some(_)) => None,
        }
    }

    /// Whether a rule that matches this object is consent for it: it recreates that object, and can mean no other.
    fn is_consent(&self, id: &ObjectId, home: Option<&str>) -> bool {
        let Matcher { kind, name, namespace, .. } = &self.matcher;
        let is_placed = match namespace {
            Some(_) => *namespace == id.namespace,
            None => is_at_home(id, home),
        };
        self.on_change == Some(OnChange::Recreate) && kind.is_some() && name.as_ref() == Some(&id.name) && is_placed
    }
}

impl Matcher {
    fn matches(&self, id: &ObjectId, manifest: &Value, field: &FieldPath) -> bool {
        let fits = |pattern: &Option<String>, text: Option<&str>| match pattern {
            Some(pattern) => {
                text.is_some_and(|text| wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(text))
            }
            None => true,
        };
        self.kind.as_ref().is_none_or(|kind| kind.names(id))
            && fits(&self.name, Some(&id.name))
            && fits(&self.namespace, id.namespace.as_deref())
            && self.labels.iter().all(|(key, value)| manifest["metadata"]["labels"][key] == **value)
            && self.field.as_ref().is_none_or(|wanted| wanted.overlaps(field))
    }
}
