//! What a Job is to do. It is committed to users' repositories, so its form is kept.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest;
use crate::model::gitops;
use crate::model::object::{ObjectId, group_and_version};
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
    /// What is held.
    pub(crate) applier: ObjectName,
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
    /// A Job is deleted, and the applier creates it after what it needs.
    Delete,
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

impl IntendedChange {
    /// Whether both end with the same object.
    pub(crate) fn ends_like(&self, other: &Self) -> bool {
        let ends =
            |change: &Self| Vec::from_iter(change.fields.iter().map(|field| (field.path.clone(), field.to.clone())));
        self.action == other.action && self.object == other.object && ends(self) == ends(other)
    }
}

impl JobIntent {
    /// Its name stands for all that it holds, and for the image, since a Job cannot be edited.
    pub(crate) fn new(
        namespace: &str,
        applier: ObjectName,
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

    /// Whether its applier must be seen to halt. An Application starts the Job itself, and waits for it.
    pub(crate) fn has_hold(&self) -> bool {
        !gitops::is_application(&self.applier.id())
    }

    /// The namespace that its work is in, where it keeps what must outlive its pod.
    pub(crate) fn workplace(&self) -> &str {
        self.changes.iter().find_map(|change| change.object.namespace.as_deref()).unwrap_or(&self.namespace)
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
            }
        };
        self.changes.iter().map(describe).collect()
    }
}
