//! What uses a claim, and how each can be stopped while its data moves.

use serde_json::{Value, json};

use super::deletion::{Hazard, Severity};
use super::owners::Owners;
use super::workload::{CRON_JOB, DEPLOYMENT, JOB, REPLICA_SET, has_ended, pod_template};
use super::{Read, pod, stateful_set};
use crate::model::lookup::{List, Lookup, Reader};
use crate::model::object::{ObjectId, controller_of, is_terminating, items, listing, namespace, owner_id, text, uid};

/// On what holdfast creates to copy a claim, with the name that all of it has.
pub(crate) const COPY_LABEL: &str = "holdfast/copy";
/// The scheduling gate that holds a replica while its claims are switched.
pub(crate) const GATE: &str = "holdfast/moving";
const AUTOSCALER: &str = "HorizontalPodAutoscaler";
/// KEDA's autoscaler. It owns one of Kubernetes' own, and also scales a workload up from 0.
pub(crate) const SCALED_OBJECT: &str = "ScaledObject";
const PAUSABLE: [(&str, &str); 3] = [("apps/v1", DEPLOYMENT), ("apps/v1", stateful_set::KIND), ("batch/v1", CRON_JOB)];

/// All that uses one claim.
#[derive(Default)]
pub(crate) struct Writers {
    /// The workloads and their autoscalers.
    pub(crate) pausable: Vec<Value>,
    pub(crate) pods: Vec<Value>,
    /// The pods that have ended. They keep the claim from being deleted.
    pub(crate) ended: Vec<Value>,
    /// Why not all of it can be stopped.
    pub(crate) hazards: Vec<Hazard>,
}

/// The merge patch that keeps a workload from running pods, or an autoscaler from adding any.
pub(crate) fn pause(object: &Value) -> Value {
    let spec = match text(object, "/kind") {
        CRON_JOB => json!({"suspend": true}),
        AUTOSCALER => json!({"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}}),
        SCALED_OBJECT => return json!({"metadata": {"annotations": {"autoscaling.keda.sh/paused-replicas": "0"}}}),
        stateful_set::KIND => stop_of_set(object),
        _ => json!({"replicas": 0}),
    };
    json!({"spec": spec})
}

/// It is one write, so that the controller never sees the count without the rest.
fn stop_of_set(set: &Value) -> Value {
    let mut spec = json!({"replicas": 0});
    if stateful_set::deletes_claims_when(set, "whenScaled") {
        spec[stateful_set::RETENTION] = json!({"whenScaled": "Retain"});
    }
    // With no pods, a rolling update counts as complete, and the partition would lose its revision.
    if stateful_set::partition(set) > 0 {
        spec["updateStrategy"] = json!({"type": "OnDelete", "rollingUpdate": null});
    }
    spec
}

/// Whether [`pause`] would change nothing.
pub(crate) fn is_paused(object: &Value) -> bool {
    let mut paused = object.clone();
    json_patch::merge(&mut paused, &pause(object));
    paused == *object
}

/// Whether a workload starts no pod as it stands.
pub(crate) fn is_stopped(workload: &Value) -> bool {
    workload["spec"]["replicas"] == 0 || workload["spec"]["suspend"] == true
}

pub(crate) fn is_autoscaler(object: &Value) -> bool {
    object["kind"] == AUTOSCALER || object["kind"] == SCALED_OBJECT
}

/// Whether an object is this workload, or an autoscaler of it.
pub(crate) fn is_or_scales(object: &Value, workload: &ObjectId) -> bool {
    if !is_autoscaler(object) {
        return ObjectId::of(object) == *workload;
    }
    let target = &object["spec"]["scaleTargetRef"];
    target["kind"].as_str().unwrap_or(DEPLOYMENT) == workload.kind && target["name"] == workload.name.as_str()
}

/// Whether a pod, or each new pod of a workload, is held by [`GATE`].
pub(crate) fn is_gated(object: &Value) -> bool {
    items(pod_template(object), "/spec/schedulingGates").iter().any(|gate| gate["name"] == GATE)
}

/// Whether it is a staging claim, or the Job or the pod that fills one.
pub(crate) fn is_part_of_copy(object: &Value) -> bool {
    !object["metadata"]["labels"][COPY_LABEL].is_null()
}

/// Whether a pod uses the claim, other than to copy it or to wait for its move.
pub(crate) fn is_writer(pod: &Value, claim: &Value) -> bool {
    pod::uses(pod, claim) && !is_part_of_copy(pod) && !is_gated(pod)
}

impl Writers {
    /// The workloads that have pods, or may start one.
    pub(crate) fn running(&self) -> impl Iterator<Item = &Value> {
        self.pausable.iter().filter(|object| !is_autoscaler(object) && !is_stopped(object))
    }

    /// Those that have a pod now.
    pub(crate) fn with_pods(claim: &Value, reader: &dyn Reader) -> Read<Self> {
        let (mut writers, owners) = (Self::default(), Owners::new(reader));
        for pod in writers.list(reader, ("v1", pod::KIND), claim, |pod| is_writer(pod, claim))? {
            if has_ended(&pod) {
                writers.ended.push(pod);
                continue;
            }
            writers.add(&pod, &owners)?;
            writers.pods.push(pod);
        }
        Ok(writers)
    }

    /// Those too that could start one, and the autoscalers of all.
    pub(crate) fn all(claim: &Value, reader: &dyn Reader) -> Read<Self> {
        let (mut writers, owners) = (Self::with_pods(claim, reader)?, Owners::new(reader));
        for kind in PAUSABLE {
            let is_user = |workload: &Value| pod::uses(workload, claim) || stateful_set::has_claim(workload, claim);
            for workload in writers.list(reader, kind, claim, is_user)? {
                writers.add(&workload, &owners)?;
            }
        }
        let workloads = Vec::from_iter(writers.pausable.iter().map(ObjectId::of));
        let scales = |autoscaler: &Value| workloads.iter().any(|workload| is_or_scales(autoscaler, workload));
        for autoscaler in writers.list(reader, ("autoscaling/v2", AUTOSCALER), claim, scales)? {
            writers.add(&autoscaler, &owners)?;
        }
        // One that is at work has been found by its autoscaler, whether or not this user may list them.
        if let List::Known(of_keda) = reader.list("keda.sh/v1alpha1", SCALED_OBJECT, namespace(claim))? {
            for scaled_object in of_keda.iter().filter(|scaled_object| scales(scaled_object)) {
                writers.add(scaled_object, &owners)?;
            }
        }
        Ok(writers)
    }

    fn list(
        &mut self,
        reader: &dyn Reader,
        (api_version, kind): (&str, &str),
        beside: &Value,
        wanted: impl Fn(&Value) -> bool,
    ) -> Read<Vec<Value>> {
        match reader.list(api_version, kind, namespace(beside))? {
            List::Known(all) => return Ok(all.iter().filter(|object| wanted(object)).cloned().collect()),
            List::Unknown(why) => self.unknown(&why),
        }
        Ok(Vec::new())
    }

    /// Notes the topmost controller of an object, if holdfast can pause that.
    fn add(&mut self, user: &Value, owners: &Owners) -> Read {
        let mut top = user.clone();
        while let Some(reference) = controller_of(&top).cloned() {
            let id = owner_id(&reference, &top);
            // Each step leads up, so that no circle of owners can hold this loop.
            let is_usual = match text(&top, "/kind") {
                pod::KIND => id.is("apps", REPLICA_SET) || id.is("apps", stateful_set::KIND) || id.is("batch", JOB),
                REPLICA_SET => id.is("apps", DEPLOYMENT),
                JOB => id.is("batch", CRON_JOB),
                AUTOSCALER => id.is("keda.sh", SCALED_OBJECT),
                _ => false,
            };
            if !is_usual {
                self.unstoppable(user, &format!("{} {} runs it", id.kind, id.name));
                return Ok(());
            }
            match owners.owner(&reference, &top)? {
                Lookup::Present(owner) => top = owner,
                // The garbage collector is about to stop it.
                Lookup::Absent => return Ok(()),
                Lookup::Unknown(why) => {
                    self.unknown(&why);
                    return Ok(());
                }
            }
        }
        if is_autoscaler(&top) || PAUSABLE.iter().any(|(_, kind)| top["kind"] == *kind) {
            let is_new = self.pausable.iter().all(|known| uid(known) != uid(&top));
            self.pausable.extend(is_new.then_some(top));
        } else if uid(&top) != uid(user) {
            self.unstoppable(user, &format!("{} runs it", listing([&top])));
        } else if !is_terminating(user) {
            self.unstoppable(user, "nothing would start it again");
        }
        Ok(())
    }

    fn unstoppable(&mut self, user: &Value, why: &str) {
        let text = format!("holdfast cannot stop {}, since {why}. Stop it yourself first.", ObjectId::of(user));
        self.hazards.push(Hazard { severity: Severity::Obstacle, text });
    }

    fn unknown(&mut self, why: &str) {
        let text = format!("holdfast cannot see what writes to it: {why}.");
        self.hazards.push(Hazard { severity: Severity::Unknown, text });
    }
}
