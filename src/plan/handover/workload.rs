//! One workload and its successor: which pods pass between them, and with what labels.

use anyhow::Result;
use serde_json::{Value, json};

use super::difference;
use super::propose::find_current_template;
use crate::kinds::workload::{self, GENERATION_LABEL, HASH_LABEL, REVISION_LABEL, pod_labels};
use crate::kinds::{Family, stateful_set};
use crate::model::labels::{Labels, labels, selects};
use crate::model::object::{ObjectId, is_terminating, name, namespace, owner_references, uid};
use crate::model::path::FieldPath;
use crate::plan::replacement::Replacement;
use crate::plan::review::Assessed;
use crate::plan::{Facts, saved};

#[derive(Clone)]
pub(crate) struct HandedWorkload {
    pub(crate) from: Value,
    pub(crate) next: Replacement,
    /// The `managedFields` that the successor gets, if they are not those of its creation.
    pub(crate) managers: Vec<Value>,
    /// A Deployment's ReplicaSets that have pods. Their selectors are fixed too, so each is replaced by a copy.
    pub(crate) replica_sets: Vec<Value>,
    /// The template of a StatefulSet's current revision, if its pods are held back at that. A new set takes its first
    /// template for the current one, so the successor starts with this.
    pub(crate) current_template: Option<Value>,
}

impl HandedWorkload {
    fn new(from: Value, next: Replacement, managers: Vec<Value>) -> Self {
        Self { from, next, managers, replica_sets: Vec::new(), current_template: None }
    }

    /// To the replacement itself, which begins to roll at once.
    pub(in crate::plan) fn to_replacement(from: &Value, next: &Replacement) -> Self {
        Self::new(from.clone(), next.clone(), Vec::new())
    }

    /// To a stand-in: the live object with the immutable fields of `next`. For Helm, the rest is an ordinary update.
    pub(in crate::plan) fn to_stand_in(from: &Value, next: &Value) -> Self {
        let mut managers = saved::managers(from).to_vec();
        if next["spec"]["replicas"].is_null() {
            saved::disown_replicas(&mut managers);
        }
        let body = saved::body_of(&workload::stand_in(from, next));
        Self::new(from.clone(), Replacement::by_holdfast(body), managers)
    }

    /// To the same StatefulSet with other claim templates.
    pub(crate) fn to_claim_templates(facts: &Facts, from: &Value, templates: &Value) -> Result<Self> {
        let mut next = from.clone();
        next["spec"]["volumeClaimTemplates"] = templates.clone();
        let mut handed = Self::to_stand_in(from, &next);
        find_current_template(facts, &mut handed)?;
        Ok(handed)
    }

    /// To a copy of a saved object.
    pub(in crate::plan) fn back(facts: &Facts, from: Value, old: &Value) -> Result<Self> {
        let next = Replacement::by_holdfast(saved::owned_creation(facts, old)?.body);
        Ok(Self::new(from, next, saved::managers(old).to_vec()))
    }

    /// To a stand-in for a saved object, which `helm rollback` will roll once the configuration is back.
    pub(in crate::plan) fn back_to_stand_in(from: &Value, old: &Value) -> Self {
        let mut handed = Self::to_stand_in(from, old);
        saved::mark_as_copy(&mut handed.next.body, old);
        if let Some(replicas) = old["spec"].get("replicas") {
            handed.next.body["spec"]["replicas"] = replicas.clone();
        }
        handed
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::of(&self.from)
    }

    /// The permission to delete the old owner.
    pub(crate) fn assessed(&self) -> Assessed {
        Assessed::by_journal(&self.from)
    }

    pub(crate) fn is_deployment(&self) -> bool {
        self.from["kind"] == workload::DEPLOYMENT
    }

    pub(crate) fn is_stateful(&self) -> bool {
        Family::of(&self.from) == Family::StatefulSet
    }

    /// Whether the pods get the successor's labels. A StatefulSet with the same selector adopts them as they are.
    pub(crate) fn relabels(&self) -> bool {
        !self.is_stateful() || !workload::has_same_selector(&self.from, &self.next.body)
    }

    /// Whether the successor runs the same pods, but for their labels.
    pub(crate) fn keeps_template(&self) -> bool {
        let mut template = self.from["spec"]["template"].clone();
        template["metadata"]["labels"] = pod_labels(&self.next.body).into();
        template == self.next.body["spec"]["template"]
    }

    /// The LabelSelectors that pick its pods, before they are relabelled and after.
    pub(crate) fn selectors(&self) -> [&Value; 2] {
        [&self.from["spec"]["selector"], &self.next.body["spec"]["selector"]]
    }

    /// Whether a pod is one of those that pass, before its owner has gone or after.
    pub(crate) fn has_pod(&self, pod: &Value) -> bool {
        if namespace(pod) != namespace(&self.from) {
            return false;
        }
        if self.is_stateful() {
            return stateful_set::has_pod(&self.from, pod);
        }
        let pod_labels = labels(pod);
        let is_of_kind = if self.is_deployment() {
            self.replica_sets.iter().any(|set| has_same_hash(set, pod))
        } else {
            pod_labels.contains_key(REVISION_LABEL)
        };
        let is_old_owner = |owner: &Value| {
            owner["uid"] == uid(&self.from) || self.replica_sets.iter().any(|set| owner["uid"] == uid(set))
        };
        is_of_kind
            && owner_references(pod).iter().filter(|owner| owner["controller"] == true).all(is_old_owner)
            && self.selectors().iter().any(|selector| selects(selector, &pod_labels))
    }

    /// Notes which of the Deployment's ReplicaSets have pods, and gives the others. One that has gone stays noted for
    /// as long as its pods run.
    pub(crate) fn sort_replica_sets(&mut self, sets: &[Value], pods: &[Value]) -> Vec<Value> {
        let owned = sets.iter().filter(|set| is_owned_by(set, &self.from) && !is_terminating(set));
        let is_active = |set: &Value| set["spec"]["replicas"] != 0 || pods.iter().any(|pod| is_owned_by(pod, set));
        let (active, idle): (Vec<_>, Vec<_>) = owned.cloned().partition(is_active);
        self.replica_sets.retain(|known| {
            active.iter().all(|set| name(set) != name(known)) && pods.iter().any(|pod| has_same_hash(known, pod))
        });
        self.replica_sets.extend(active);
        idle
    }

    /// The change that gives a pod, a ReplicaSet or its template the successor's labels.
    pub(crate) fn new_labels(&self, object: &Value) -> Labels {
        difference(&labels(object).into(), &self.labels_after(object).into()).as_object().cloned().unwrap_or_default()
    }

    pub(super) fn labels_after(&self, object: &Value) -> Labels {
        let present = labels(object);
        let of_successor = pod_labels(&self.next.body);
        let mut old_templates = Vec::from_iter(self.replica_sets.iter().chain([&self.from]).map(pod_labels));
        for template in &mut old_templates {
            template.remove(HASH_LABEL);
        }
        let mut wanted = present.clone();
        wanted.retain(|key, _| !old_templates.iter().any(|template| template.contains_key(key)));
        wanted.extend(of_successor.clone());

        // A label that the templates agree on keeps the value that it was given at run time, as a role does.
        let mut with_runtime_values = wanted.clone();
        for (key, value) in present {
            let stated = of_successor.get(&key);
            if stated.is_some() && old_templates.iter().all(|template| template.get(&key) == stated) {
                with_runtime_values.insert(key, value);
            }
        }
        if selects(&self.next.body["spec"]["selector"], &with_runtime_values) {
            wanted = with_runtime_values;
        }
        // A DaemonSet takes a pod of its own generation for up to date, and a new one counts from 1 again.
        if !self.keeps_template() {
            wanted.remove(GENERATION_LABEL);
        }
        wanted
    }

    /// A ReplicaSet with the same name and pods, under the successor's selector.
    pub(crate) fn copy_of(&self, set: &Value) -> Value {
        let mut copy = saved::body_of(set);
        FieldPath::of(&["metadata", "ownerReferences"]).remove(&mut copy);
        for path in [FieldPath::default(), FieldPath::of(&["spec", "template"])] {
            if let Some(labelled) = path.get_mut(&mut copy) {
                let change = json!({"metadata": {"labels": self.new_labels(labelled)}});
                json_patch::merge(labelled, &change);
            }
        }
        copy["spec"]["selector"] = self.next.body["spec"]["selector"].clone();
        copy["spec"]["selector"]["matchLabels"][HASH_LABEL] = set["metadata"]["labels"][HASH_LABEL].clone();
        copy
    }

    /// The field of its spec that keeps the successor from rolling before the hand-over has ended, with its value.
    pub(crate) fn brake(&self) -> Option<(&'static str, Value)> {
        if self.is_deployment() {
            return Some(("paused", json!(true)));
        }
        if self.current_template.is_some() && stateful_set::partition(&self.next.body) > 0 {
            // Under `OnDelete`, a pod that is lost meanwhile would come back in the newer revision.
            return Some((
                "updateStrategy",
                json!({"type": "RollingUpdate", "rollingUpdate": {"partition": i32::MAX}}),
            ));
        }
        if self.relabels() || self.current_template.is_some() {
            return Some(("updateStrategy", json!({"type": "OnDelete"})));
        }
        None
    }

    pub(crate) fn is_braked(&self, successor: &Value) -> bool {
        let Some((key, value)) = self.brake() else { return false };
        let mut braked = successor["spec"][key].clone();
        json_patch::merge(&mut braked, &value);
        braked == successor["spec"][key]
    }

    /// The successor with its brake on.
    pub(crate) fn braked_successor(&self) -> Value {
        let mut body = self.next.body.clone();
        if let Some((key, value)) = self.brake() {
            body["spec"][key] = value;
        }
        body
    }

    /// The successor as it is created.
    pub(crate) fn first_successor(&self) -> Value {
        let mut body = self.braked_successor();
        if let Some(template) = &self.current_template {
            body["spec"]["template"] = template.clone();
            if self.relabels() {
                body["spec"]["template"]["metadata"]["labels"] = pod_labels(&self.next.body).into();
            }
        }
        body
    }

    /// Whether a StatefulSet's pods must be told which of the successor's revisions they are of. The labels are part
    /// of a revision's hash, so it would otherwise restart them for nothing.
    pub(crate) fn maps_revisions(&self) -> bool {
        self.current_template.is_some() || (self.is_stateful() && self.relabels() && self.keeps_template())
    }
}

pub(crate) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    owner_references(object).iter().any(|reference| reference["uid"] == owner["metadata"]["uid"])
}

pub(crate) fn has_same_hash(set: &Value, pod: &Value) -> bool {
    set["metadata"]["labels"][HASH_LABEL] == pod["metadata"]["labels"][HASH_LABEL]
}
