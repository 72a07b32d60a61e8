//! What a Job is to do. It is committed to users' repositories, so its form is kept.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest;
use crate::model::gitops;
use crate::model::helm::ReleaseId;
use crate::model::object::{ObjectId, group_and_version};
use crate::model::path::{FieldPath, PathStep};
use crate::model::words::short_digest;
use crate::policy::Policy;

/// How the name of each Job, and of its hold, starts.
const PREFIX: &str = "holdfast-run-";
const API_VERSION: &str = "holdfast/v1";
const KIND: &str = "Intent";

pub(crate) fn is_run_name(name: &str) -> bool {
    name.starts_with(PREFIX)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct JobIntent {
    api_version: String,
    kind: String,
    /// That of the Job, and of the ConfigMap whose creation lifts the hold.
    pub(crate) name: String,
    /// Where the Job runs.
    pub(crate) namespace: String,
    /// What is held. A Job of `--in-cluster` holds nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) applier: Option<ObjectName>,
    pub(crate) changes: Vec<IntendedChange>,
    /// The `spec` of a policy.
    pub(crate) policy: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ObjectName {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IntendedChange {
    pub(crate) action: ChangeAction,
    pub(crate) object: ObjectName,
    /// The plural of a custom kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resource: Option<String>,
    /// The name of the claim that gets the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) to: Option<String>,
    /// The Helm release that is to have it, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) release: Option<String>,
    /// The new name of each of a StatefulSet's claim templates that gets one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) templates: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<IntendedField>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangeAction {
    Replace,
    /// It selects the pods of a workload that is replaced, and keeps them through the hand-over.
    Follow,
    /// An immutable ConfigMap or Secret is replaced by one that is not, with the same data. The applier updates that.
    Unlock,
    /// A Job or a pod is deleted, and the applier creates it after what it needs.
    Delete,
    /// A claim's data goes to a claim of another name. A `*` at the end of both names stands for each ordinal.
    Move,
    /// A workload on such a claim is stopped for good.
    Retire,
    /// The applier creates this workload on the claim that gets the data. It has only the fields that say so.
    Expect,
    /// A HelmRelease that the applier will prune is suspended while its data moves.
    Suspend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IntendedField {
    /// Its keys.
    pub(crate) path: Vec<String>,
    /// Null for a field that is not set.
    pub(crate) from: Value,
    pub(crate) to: Value,
}

impl ObjectName {
    pub(crate) fn new(api_version: &str, id: &ObjectId) -> Self {
        let ObjectId { kind, namespace, name, .. } = id.clone();
        Self { api_version: api_version.to_owned(), kind, namespace, name }
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::new(group_and_version(&self.api_version).0, &self.kind, self.namespace.as_deref(), &self.name)
    }
}

impl IntendedField {
    pub(super) fn new(path: &FieldPath, last: &Value, manifest: &Value) -> Self {
        let key = |step: &PathStep| if let PathStep::Key(key) = step { Some(key.to_string()) } else { None };
        let [from, to] = [last, manifest].map(|object| path.get(object).cloned().unwrap_or_default());
        Self { path: path.steps().iter().filter_map(key).collect(), from, to }
    }

    pub(crate) fn field_path(&self) -> FieldPath {
        FieldPath::of(&Vec::from_iter(self.path.iter().map(String::as_str)))
    }
}

impl ChangeAction {
    /// Whether it is a part of a rename, which no conflict of the server's calls for.
    pub(crate) fn is_of_rename(self) -> bool {
        matches!(self, Self::Move | Self::Retire | Self::Expect | Self::Suspend)
    }
}

impl IntendedChange {
    pub(crate) fn new(action: ChangeAction, api_version: &str, id: &ObjectId) -> Self {
        Self {
            action,
            object: ObjectName::new(api_version, id),
            resource: None,
            to: None,
            release: None,
            templates: BTreeMap::new(),
            fields: Vec::new(),
        }
    }

    pub(super) fn release_id(&self) -> Option<ReleaseId> {
        let (namespace, name) = self.release.as_ref()?.split_once('/')?;
        Some(ReleaseId { namespace: namespace.to_owned(), name: name.to_owned() })
    }

    /// The claim that gets the data of this one, if the change moves it.
    pub(crate) fn target_for(&self, claim: &ObjectId) -> Option<ObjectId> {
        let (own, to) = (self.object.id(), self.to.as_ref()?);
        if !claim.is(&own.group, &own.kind) || claim.namespace != own.namespace {
            return None;
        }
        let name = match own.name.strip_suffix('*').zip(to.strip_suffix('*')) {
            Some((old, new)) => format!("{new}{}", claim.name.strip_prefix(old)?.parse::<u64>().ok()?),
            None if claim.name == own.name => to.clone(),
            None => return None,
        };
        Some(ObjectId { name, ..own })
    }

    /// Whether both end with the same object.
    pub(crate) fn ends_like(&self, other: &Self) -> bool {
        let ends =
            |change: &Self| Vec::from_iter(change.fields.iter().map(|field| (field.path.clone(), field.to.clone())));
        self.action == other.action
            && self.object == other.object
            && (&self.to, &self.release, &self.templates) == (&other.to, &other.release, &other.templates)
            && ends(self) == ends(other)
    }
}

impl JobIntent {
    /// Its name stands for all that it holds, and for the image, since a Job cannot be edited.
    pub(crate) fn new(
        namespace: &str,
        applier: Option<ObjectName>,
        changes: Vec<IntendedChange>,
        policy: Value,
        image: &str,
    ) -> Self {
        let digest = short_digest(&json!([applier, changes, policy, image]).to_string());
        let name = format!("{PREFIX}{digest:.8}");
        Self {
            api_version: API_VERSION.to_owned(),
            kind: KIND.to_owned(),
            name,
            namespace: namespace.to_owned(),
            applier,
            changes,
            policy,
        }
    }

    pub(crate) fn read(text: &str) -> Result<Self> {
        let document = manifest::parse(text)?.pop().context("it is empty")?;
        let intent: Self = serde_path_to_error::deserialize(document)?;
        ensure!(intent.api_version == API_VERSION && intent.kind == KIND, "it is no {KIND} of {API_VERSION}");
        ensure!(is_run_name(&intent.name), "its name does not start with {PREFIX}");
        intent.read_policy()?;
        Ok(intent)
    }

    pub(crate) fn text(&self) -> String {
        manifest::to_yaml(&json!(self))
    }

    pub(crate) fn read_policy(&self) -> Result<Policy> {
        let object = json!({"apiVersion": API_VERSION, "kind": "Policy", "spec": self.policy});
        Policy::from_object(&object).context("its policy")
    }

    /// That of the file of the Job's objects.
    pub(crate) fn file_name(&self) -> String {
        format!("{}.yaml", self.name)
    }

    /// Its applier, if that must be seen to halt. An Application starts the Job itself, and waits for it.
    pub(crate) fn held(&self) -> Option<&ObjectName> {
        self.applier.as_ref().filter(|applier| !gitops::is_application(&applier.id()))
    }

    pub(crate) fn with_action(&self, action: ChangeAction) -> impl Iterator<Item = &IntendedChange> {
        self.changes.iter().filter(move |change| change.action == action)
    }

    /// Whether it leaves workloads stopped, for the applier to start their successors.
    pub(super) fn retires_workloads(&self) -> bool {
        self.with_action(ChangeAction::Retire).next().is_some()
    }

    pub(crate) fn job_id(&self) -> ObjectId {
        ObjectId::new("batch", "Job", Some(&self.namespace), &self.name)
    }

    /// The namespace that its work is in, where it keeps what must outlive its pod.
    pub(crate) fn workplace(&self) -> &str {
        let mut work = self.changes.iter().filter(|change| change.action != ChangeAction::Suspend);
        work.find_map(|change| change.object.namespace.as_deref()).unwrap_or(&self.namespace)
    }

    /// The ConfigMap that tells that the Job is done.
    pub(crate) fn release_id(&self) -> ObjectId {
        ObjectId::new("", "ConfigMap", Some(&self.namespace), &self.name)
    }

    /// What it does, a line for each object.
    pub(crate) fn describe(&self) -> Vec<String> {
        let describe = |change: &IntendedChange| {
            let id = change.object.id();
            let fields = Vec::from_iter(change.fields.iter().map(|field| field.path.join("."))).join(" and ");
            let moves =
                self.policy["moveData"] == true && ["PersistentVolumeClaim", "StatefulSet"].contains(&&*id.kind);
            match change.action {
                ChangeAction::Replace if moves => {
                    format!("replace {id} for its {fields}, and move the data that has consent")
                }
                ChangeAction::Replace => format!("replace {id} for its {fields}"),
                ChangeAction::Follow => format!("keep {id} on its pods"),
                ChangeAction::Unlock => format!("replace {id} by a copy that can be updated"),
                ChangeAction::Delete => format!("delete {id}, for the applier to create"),
                ChangeAction::Move => format!("give the data of {id} to {}", change.to.as_deref().unwrap_or_default()),
                ChangeAction::Retire => format!("stop {id} for good"),
                ChangeAction::Expect => format!("leave {id} to the applier, which starts it on that data"),
                ChangeAction::Suspend => format!("suspend {id} meanwhile"),
            }
        };
        self.changes.iter().map(describe).collect()
    }
}
