//! The controllers of the cluster in memory, as far as plans rely on them. Its application writes a row in each turn.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::memory::World;
use crate::kinds::references::claim_name;
use crate::kinds::workload::{HASH_LABEL, REVISION_LABEL, has_ended, ready_pods, wanted_pods};
use crate::kinds::writers::{COPY_LABEL, is_gated};
use crate::kinds::{claim, stateful_set, volume};
use crate::model::labels::{labels, selects};
use crate::model::object::{
    ObjectId, annotation, controller_of, finalizers, has_condition, is_terminating, items, name, namespace, text, uid,
};
use crate::model::path::FieldPath;
use crate::model::words::short_digest;
use crate::plan::handover::is_owned_by;
use crate::plan::moving::job::WRITERS_STOPPED;

type Reconcile = fn(&mut World, Value);

pub(super) fn serves(pod: &Value) -> bool {
    has_condition(pod, "Ready") && !is_terminating(pod)
}

fn owned(mut object: Value, owner: &Value) -> Value {
    object["metadata"]["namespace"] = json!(namespace(owner));
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": uid(owner), "controller": true,
    }]);
    object
}

fn pod_from(template: &Value, name: &str, owner: &Value) -> Value {
    let metadata = json!({"name": name, "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    owned(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}), owner)
}

fn claims_of(pod: &Value) -> Vec<&str> {
    items(pod, "/spec/volumes").iter().map(claim_name).filter(|name| !name.is_empty()).collect()
}

impl World {
    pub(super) fn take_turn(&mut self) {
        self.collect_garbage();
        let controllers: [(&str, Reconcile); 7] = [
            ("Deployment", Self::run_deployment),
            ("ReplicaSet", Self::run_replica_set),
            ("StatefulSet", Self::run_stateful_set),
            ("Job", Self::run_job),
            (volume::KIND, Self::run_volume),
            (claim::KIND, Self::bind),
            ("Pod", Self::run_pod),
        ];
        for (kind, run) in controllers {
            for object in self.all(kind).into_iter().filter(|object| !is_terminating(object)) {
                run(self, object);
            }
        }
        self.look_for_harm();
    }

    /// Takes turns until no controller has anything left to do.
    pub(super) fn settle(&mut self) {
        for _ in 0..100 {
            let before = (self.version, self.objects.len());
            self.take_turn();
            if before == (self.version, self.objects.len()) {
                return;
            }
        }
        panic!("the controllers do not come to rest");
    }

    pub(super) fn endpoints(&self, service: &Value) -> Vec<Value> {
        let selector = json!({"matchLabels": service["spec"]["selector"]});
        let pods = self.objects.iter().filter(|(id, _)| id.kind == "Pod").map(|(_, pod)| pod);
        pods.filter(|pod| selects(&selector, &labels(pod)) && serves(pod)).cloned().collect()
    }

    pub(super) fn look_for_harm(&mut self) {
        if self.all("Service").iter().any(|service| self.endpoints(service).is_empty()) {
            self.dark_turns += 1;
        }
        for service in self.all("Service") {
            self.fewest_serving = self.fewest_serving.min(self.endpoints(&service).len());
        }
        let orphans = self.all("Pod").into_iter().filter(|pod| controller_of(pod).is_none());
        let workloads = BTreeSet::from_iter(orphans.map(|pod| text(&pod, "/metadata/labels/name").to_owned()));
        self.most_orphaned = self.most_orphaned.max(workloads.len());
    }

    fn collect_garbage(&mut self) {
        let going = Vec::from_iter(self.objects.values().filter(|object| is_terminating(object)).cloned());
        for object in going {
            if finalizers(&object).contains(&"orphan") {
                for mut dependent in
                    Vec::from_iter(self.objects.values().filter(|it| is_owned_by(it, &object)).cloned())
                {
                    FieldPath::of(&["metadata", "ownerReferences"]).remove(&mut dependent);
                    self.put(dependent);
                }
            }
            let holds = |pod: &Value| pod["spec"]["nodeName"].is_string() && claims_of(pod).contains(&name(&object));
            if object["kind"] != claim::KIND || !self.all("Pod").iter().any(holds) {
                self.objects.remove(&ObjectId::of(&object));
            }
        }
        let alive = BTreeSet::from_iter(self.objects.values().map(|object| uid(object).to_owned()));
        let has_lost_owner =
            |object: &&Value| controller_of(object).is_some_and(|owner| !alive.contains(text(owner, "/uid")));
        for id in Vec::from_iter(self.objects.values().filter(has_lost_owner).map(ObjectId::of)) {
            self.delete(&id);
        }
    }

    /// Adopts the orphans that the owner's selector picks, lets go of the pods that it does not, and gives its pods.
    fn claim_pods(&mut self, owner: &Value) -> Vec<Value> {
        let mut pods = Vec::new();
        for mut pod in self.all("Pod") {
            let is_selected = selects(&owner["spec"]["selector"], &labels(&pod));
            if is_selected && (controller_of(&pod).is_none() || is_owned_by(&pod, owner)) {
                pods.push(self.put(owned(pod, owner)));
            } else if is_owned_by(&pod, owner) {
                FieldPath::of(&["metadata", "ownerReferences"]).remove(&mut pod);
                self.put(pod);
            }
        }
        pods
    }

    fn report(&mut self, mut workload: Value, ready: u64) {
        workload["status"]["readyReplicas"] = ready.into();
        workload["status"]["observedGeneration"] = workload["metadata"]["generation"].clone();
        self.put(workload);
    }

    fn run_deployment(&mut self, deployment: Value) {
        let template = &deployment["spec"]["template"];
        let wanted = wanted_pods(&deployment);
        let sets = Vec::from_iter(self.all("ReplicaSet").into_iter().filter(|set| is_owned_by(set, &deployment)));
        let is_new = |set: &Value| {
            let mut theirs = set["spec"]["template"].clone();
            FieldPath::of(&["metadata", "labels", HASH_LABEL]).remove(&mut theirs);
            theirs == *template
        };
        if deployment["spec"]["paused"] == true {
            if let [only] = &sets[..] {
                self.patch(only, json!({"spec": {"replicas": wanted}}));
            }
        } else if let Some(new) = sets.iter().find(|set| is_new(set)) {
            self.patch(new, json!({"spec": {"replicas": wanted}}));
            for old in sets.iter().filter(|set| uid(set) != uid(new)) {
                let needed = wanted.saturating_sub(ready_pods(new)).min(wanted_pods(old));
                self.patch(old, json!({"spec": {"replicas": needed}}));
            }
        } else {
            let hash = short_digest(&template.to_string());
            let mut set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": {
                "replicas": wanted, "selector": deployment["spec"]["selector"], "template": template,
            }});
            set["spec"]["selector"]["matchLabels"][HASH_LABEL] = json!(hash);
            set["spec"]["template"]["metadata"]["labels"][HASH_LABEL] = json!(hash);
            set["metadata"] =
                json!({"name": format!("{}-{hash}", name(&deployment)), "labels": labels(&set["spec"]["template"])});
            self.create(owned(set, &deployment));
        }
        self.report(deployment.clone(), sets.iter().map(ready_pods).sum());
    }

    fn run_replica_set(&mut self, set: Value) {
        let mut pods = self.claim_pods(&set);
        pods.retain(|pod| !is_terminating(pod));
        pods.sort_by_key(|pod| !serves(pod));
        let wanted = wanted_pods(&set) as usize;
        for surplus in pods.iter().skip(wanted) {
            self.delete(&ObjectId::of(surplus));
        }
        for _ in pods.len()..wanted {
            let mut names = (0..).map(|number| format!("{}-{number}", name(&set)));
            let free = names.find(|name| self.named("Pod", name).is_none()).expect("there are enough numbers");
            self.create(pod_from(&set["spec"]["template"], &free, &set));
        }
        self.report(set, pods.iter().take(wanted).filter(|pod| serves(pod)).count() as u64);
    }

    fn run_stateful_set(&mut self, mut set: Value) {
        let update = self.revision_of(&set);
        let current = set["status"]["currentRevision"].as_str().unwrap_or(&update).to_owned();
        let pods = self.claim_pods(&set);
        let (wanted, partition) = (wanted_pods(&set), stateful_set::partition(&set));
        for surplus in pods.iter().filter(|pod| !stateful_set::wants(&set, pod)) {
            self.delete(&ObjectId::of(surplus));
        }
        let names = Vec::from_iter((0..wanted).map(|ordinal| format!("{}-{ordinal}", name(&set))));
        for (ordinal, name) in (0..).zip(&names) {
            match self.named("Pod", name) {
                None if self.has_going_claim(&set, name) => {}
                None => self.create_replica(&set, name, if ordinal < partition { &current } else { &update }),
                Some(pod) if pod["spec"]["nodeName"].is_null() => drop(self.create_claims(&set, name)),
                Some(_) => {}
            }
        }
        let ready = pods.iter().filter(|pod| serves(pod) && stateful_set::wants(&set, pod)).count() as u64;
        let outdated =
            Vec::from_iter(pods.iter().filter(|pod| labels(pod).get(REVISION_LABEL) != Some(&json!(update))));
        let rolls = set["spec"]["updateStrategy"]["type"] != "OnDelete" && ready == wanted;
        let may_roll = |pod: &&&Value| names.iter().skip(partition as usize).any(|known| known == name(pod));
        if rolls && let Some(pod) = outdated.iter().rfind(may_roll) {
            self.delete(&ObjectId::of(pod));
        }
        set["status"]["currentRevision"] = json!(if rolls && outdated.is_empty() { &update } else { &current });
        set["status"]["updateRevision"] = json!(update);
        set["status"]["updatedReplicas"] = json!(pods.len() - outdated.len());
        self.report(set, ready);
    }

    /// Makes sure of the revision of the set's template, and gives its name.
    fn revision_of(&mut self, set: &Value) -> String {
        let template = &set["spec"]["template"];
        let name = format!("{}-{}", name(set), short_digest(&template.to_string()));
        match self.named("ControllerRevision", &name) {
            Some(known) => self.put(owned(known, set)),
            None => self.create(owned(
                json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "data": {"spec": {"template": template}},
                    "metadata": {"name": name, "labels": labels(template)}}),
                set,
            )),
        };
        name
    }

    fn create_replica(&mut self, set: &Value, pod_name: &str, revision: &str) {
        let stored = self.named("ControllerRevision", revision).expect("a set's revisions stay");
        let mut pod = pod_from(&stored["data"]["spec"]["template"], pod_name, set);
        pod["metadata"]["labels"][REVISION_LABEL] = revision.into();
        pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = pod_name.into();
        pod["spec"]["volumes"] = self.create_claims(set, pod_name).into();
        self.create(pod);
    }

    fn has_going_claim(&self, set: &Value, pod_name: &str) -> bool {
        let templates = items(set, "/spec/volumeClaimTemplates").iter();
        let mut claims =
            templates.filter_map(|template| self.named(claim::KIND, &format!("{}-{pod_name}", name(template))));
        claims.any(|claim| is_terminating(&claim))
    }

    /// Makes the replica's claims that are missing, and gives its volumes.
    fn create_claims(&mut self, set: &Value, pod_name: &str) -> Vec<Value> {
        let mut volumes = Vec::new();
        for template in items(set, "/spec/volumeClaimTemplates") {
            let claim = format!("{}-{pod_name}", name(template));
            if self.named(claim::KIND, &claim).is_none() {
                let metadata = json!({"name": claim, "namespace": namespace(set)});
                self.create(
                    json!({"apiVersion": "v1", "kind": claim::KIND, "metadata": metadata, "spec": template["spec"]}),
                );
            }
            volumes.push(json!({"name": name(template), "persistentVolumeClaim": {"claimName": claim}}));
        }
        volumes
    }

    fn run_job(&mut self, job: Value) {
        if job["status"]["startTime"].is_null() {
            self.create(pod_from(&job["spec"]["template"], &format!("{}-{}", name(&job), uid(&job)), &job));
            self.patch(&job, json!({"status": {"startTime": "2030-01-01T00:00:00Z"}}));
        }
    }

    fn run_volume(&mut self, mut disk: Value) {
        let holder = volume::claim_uid(&disk);
        let is_held = self.all(claim::KIND).iter().any(|claim| uid(claim) == holder);
        let phase = if is_held {
            "Bound"
        } else if holder.is_empty() {
            "Available"
        } else {
            "Released"
        };
        if phase == "Released" && !volume::is_retained(&disk) {
            self.disks.remove(name(&disk));
            self.objects.remove(&ObjectId::of(&disk));
            return;
        }
        disk["status"]["phase"] = phase.into();
        self.put(disk);
    }

    /// A claim gets the volume that is reserved for it, or else an empty one.
    fn bind(&mut self, mut claim: Value) {
        if claim::is_bound(&claim) {
            return;
        }
        let is_waiting = |disk: &Value| {
            let is_wanted = ["", name(disk)].contains(&claim::volume_name(&claim));
            is_wanted && volume::is_reserved_for(disk, &claim) && volume::claim_uid(disk).is_empty()
        };
        let mut disk = match self.all(volume::KIND).into_iter().find(is_waiting) {
            Some(reserved) => reserved,
            None if !claim::volume_name(&claim).is_empty() => return,
            None => self.create(json!({
                "apiVersion": "v1", "kind": volume::KIND,
                "metadata": {"name": format!("pvc-{}", uid(&claim)), "annotations": {"pv.kubernetes.io/provisioned-by": "memory.test"}},
                "spec": {"storageClassName": claim::storage_class(&claim), "persistentVolumeReclaimPolicy": "Delete",
                    "capacity": {"storage": "1Gi"}},
            })),
        };
        disk["spec"]["claimRef"] = json!({"namespace": namespace(&claim), "name": name(&claim), "uid": uid(&claim)});
        disk["status"]["phase"] = "Bound".into();
        claim["spec"]["volumeName"] = name(&disk).into();
        claim["status"]["phase"] = "Bound".into();
        self.disks.entry(name(&disk).to_owned()).or_default();
        self.put(disk);
        self.put(claim);
    }

    /// A pod gets a node in one turn, if it can mount its claims, and runs from the next.
    fn run_pod(&mut self, mut pod: Value) {
        let claims =
            Vec::from_iter(claims_of(&pod).into_iter().map(|name| self.named(claim::KIND, name).unwrap_or_default()));
        if pod["spec"]["nodeName"].is_null() {
            if !is_gated(&pod) && claims.iter().all(|claim| claim::is_bound(claim) && !is_terminating(claim)) {
                pod["spec"]["nodeName"] = "node".into();
                self.put(pod);
            }
            return;
        }
        if has_ended(&pod) {
            return;
        }
        pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        if labels(&pod).contains_key(COPY_LABEL) {
            self.copy(&mut pod, &claims);
        } else {
            for claim in &claims {
                self.has_misplaced_pod |= self.is_misplaced(&pod, claim);
                self.disks.entry(claim::volume_name(claim).to_owned()).or_default().push(self.rows.len());
                self.rows.push(name(claim).to_owned());
            }
        }
        self.put(pod);
    }

    fn is_misplaced(&self, pod: &Value, claim: &Value) -> bool {
        let volume = claim::volume_name(claim);
        let is_empty = self.disks.get(volume).is_none_or(Vec::is_empty);
        let replica = |claim: &str| claim.chars().last().filter(char::is_ascii_digit).unwrap_or('0');
        let has_had_rows = self.rows.iter().any(|earlier| replica(earlier) == replica(name(claim)));
        let is_rival = |other: &Value| {
            let mut theirs = claims_of(other).into_iter().filter_map(|name| self.named(claim::KIND, name));
            other["spec"]["nodeName"].is_string()
                && labels(other).get("name").is_some_and(|workload| *workload != labels(pod)["name"])
                && theirs.any(|theirs| claim::volume_name(&theirs) == volume)
        };
        (is_empty && has_had_rows) || self.all("Pod").iter().any(is_rival)
    }

    fn copy(&mut self, pod: &mut Value, claims: &[Value]) {
        if let [source, target] = claims {
            let rows = self.disks.get(claim::volume_name(source)).cloned().unwrap_or_default();
            self.disks.insert(claim::volume_name(target).to_owned(), rows);
        }
        if pod["spec"]["containers"][0]["args"][0] != "live" || annotation(pod, WRITERS_STOPPED).is_some() {
            let ended = json!([{"name": "copy", "state": {"terminated": {"exitCode": 0}}}]);
            pod["status"] = json!({"phase": "Succeeded", "containerStatuses": ended});
        }
    }
}
