use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::deletion::{Assessment, Batch, Deleter, Deletion, Severity};
use crate::model::lookup::{List, Lookup, Reader, ServerError, User};
use crate::model::object::ObjectId;

/// A cluster's objects, and the kinds that its user may not list or get.
#[derive(Default)]
struct Assessing {
    objects: Vec<Value>,
    no_list: BTreeSet<&'static str>,
    no_get: BTreeSet<&'static str>,
}

impl Reader for Assessing {
    fn get(&self, _: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        Ok(match self.objects.iter().find(|object| ObjectId::of(object) == *id) {
            _ if self.no_get.contains(&*id.kind) => Lookup::Unknown(format!("grant get on {}", id.kind)),
            found => found.cloned().map_or(Lookup::Absent, Lookup::Present),
        })
    }

    fn list(&self, _: &str, kind: &str, _: Option<&str>) -> Result<List, ServerError> {
        Ok(match self.no_list.contains(kind) {
            true => List::Unknown(format!("grant list on {kind}")),
            false => List::Known(self.objects.iter().filter(|object| object["kind"] == kind).cloned().collect()),
        })
    }

    fn contents(&self, namespace: &str) -> Result<List, ServerError> {
        Ok(List::Known(self.objects.iter().filter(|own| own["metadata"]["namespace"] == namespace).cloned().collect()))
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        Ok(Some(User { name: "dev".into(), groups: Vec::new() }))
    }
}

impl Assessing {
    fn of(objects: &[&Value]) -> Self {
        Self { objects: objects.iter().copied().cloned().collect(), ..Self::default() }
    }

    fn assess(&self, deleter: Deleter, pairs: &[(&Value, &Value)]) -> Vec<Assessment> {
        let deletions = Vec::from_iter(pairs.iter().map(|&(object, successor)| Deletion { object, successor }));
        Batch::new(&deletions, deleter, &[], self).for_plan().assess().unwrap()
    }

    /// The gravest hazard of replacing one object.
    fn worst(&self, deleter: Deleter, object: &Value, successor: &Value) -> (Severity, String) {
        let hazards = self.assess(deleter, &[(object, successor)]).remove(0).hazards;
        let worst = hazards.into_iter().max_by_key(|hazard| hazard.severity);
        worst.map_or((Severity::Note, String::new()), |hazard| (hazard.severity, hazard.text))
    }
}

const DELETERS: [Deleter; 3] = [Deleter::Recreate, Deleter::Restore, Deleter::Applier];

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let namespace = (!["PersistentVolume", "Namespace", "StorageClass"].contains(&kind)).then_some("shop");
    let metadata = json!({"name": name, "namespace": namespace, "uid": format!("{kind}-{name}")});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

fn below(owner: &Value, api_version: &str, kind: &str, name: &str) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": true,
    });
    object(api_version, kind, name, json!({"metadata": {"ownerReferences": [reference]}}))
}

fn claim_below(owner: &Value) -> Value {
    below(owner, "v1", "PersistentVolumeClaim", "data")
}

fn bound(policy: &str) -> [Value; 2] {
    let claim = json!({"spec": {"volumeName": "disk", "storageClassName": "old"}, "status": {"phase": "Bound"}});
    let reference = json!({"namespace": "shop", "name": "data", "uid": "PersistentVolumeClaim-data"});
    let volume = json!({"spec": {"persistentVolumeReclaimPolicy": policy, "claimRef": reference}});
    [object("v1", "PersistentVolumeClaim", "data", claim), object("v1", "PersistentVolume", "disk", volume)]
}

#[test]
fn a_claim_below_any_chain_of_owners_is_a_loss_to_every_deleter() {
    for (api_version, kind) in [("apps/v1", "Deployment"), ("batch/v1", "Job"), ("v1", "Service")] {
        let top = object(api_version, kind, "web", json!({}));
        let middle = below(&top, "shop.test/v1", "Helper", "web-1");
        let pod = below(&middle, "v1", "Pod", "web-1-a");
        for owner in [&top, &middle, &pod] {
            let cluster = Assessing::of(&[&top, &middle, &pod, &claim_below(owner)]);
            for deleter in DELETERS {
                let (severity, text) = cluster.worst(deleter, &top, &top);
                assert_eq!(severity, Severity::Loss, "{kind}, {deleter:?}");
                assert!(text.contains("PersistentVolumeClaim data"), "{text}");
            }
        }
    }
}

#[test]
fn an_unknown_list_is_a_hazard_that_names_the_right() {
    let web = object("apps/v1", "Deployment", "web", json!({}));
    let set = below(&web, "apps/v1", "ReplicaSet", "web-1");
    for (no_list, no_get, expected, says) in [
        ("PersistentVolumeClaim", "", Severity::Unknown, "grant list on PersistentVolumeClaim"),
        ("ReplicaSet", "ReplicaSet", Severity::Unknown, "grant list on ReplicaSet"),
        ("ReplicaSet", "", Severity::Loss, "It owns claims"),
        ("Pod", "Pod", Severity::Loss, "It owns claims"),
    ] {
        let cluster = Assessing::of(&[&web, &set, &claim_below(&set)]);
        let cluster = Assessing { no_list: [no_list].into(), no_get: [no_get].into(), ..cluster };
        for deleter in DELETERS {
            let (severity, text) = cluster.worst(deleter, &web, &web);
            assert!(severity == expected && text.contains(says), "{no_list}, {deleter:?}: {text}");
        }
    }
}

#[test]
fn another_owners_claim_and_a_circle_of_owners_are_no_hazard() {
    let web = object("apps/v1", "Deployment", "web", json!({}));
    let second = below(&object("v1", "ConfigMap", "first", json!({})), "v1", "ConfigMap", "second");
    let first = below(&second, "v1", "ConfigMap", "first");
    let cluster = Assessing::of(&[&web, &first, &second, &claim_below(&first)]);
    assert_eq!(cluster.worst(Deleter::Applier, &web, &web).0, Severity::Downtime);
}

#[test]
fn only_an_appliers_cascade_reaches_what_holdfast_orphans() {
    for (api_version, kind) in [("v1", "ConfigMap"), ("shop.test/v1", "Store"), ("storage.k8s.io/v1", "StorageClass")] {
        let owner = object(api_version, kind, "main", json!({}));
        let cluster = Assessing::of(&[&owner, &claim_below(&owner)]);
        assert_eq!(cluster.worst(Deleter::Applier, &owner, &owner).0, Severity::Loss, "{kind}");
        assert_eq!(cluster.worst(Deleter::Recreate, &owner, &owner).0, Severity::Note, "{kind}");
    }
}

#[test]
fn an_ephemeral_claim_is_one_that_its_pod_declares() {
    for (api_version, kind, expected) in
        [("apps/v1", "DaemonSet", Severity::Downtime), ("batch/v1", "Job", Severity::Risk)]
    {
        let top = object(api_version, kind, "web", json!({}));
        let mut pod = below(&top, "v1", "Pod", "web-a");
        pod["spec"] = json!({"volumes": [{"name": "scratch", "ephemeral": {}}]});
        let claim = below(&pod, "v1", "PersistentVolumeClaim", "web-a-scratch");
        assert_eq!(Assessing::of(&[&top, &pod, &claim]).worst(Deleter::Recreate, &top, &top).0, expected, "{kind}");
    }
}

#[test]
fn a_claims_volume_is_lost_only_to_an_applier_and_only_without_retain() {
    for (policy, deleter, expected) in [
        ("Delete", Deleter::Applier, Severity::Loss),
        ("Retain", Deleter::Applier, Severity::Risk),
        ("Delete", Deleter::Recreate, Severity::Risk),
    ] {
        let [claim, volume] = bound(policy);
        let successor = object("v1", "PersistentVolumeClaim", "data", json!({}));
        assert_eq!(Assessing::of(&[&claim, &volume]).worst(deleter, &claim, &successor).0, expected, "{policy}");
    }
}

#[test]
fn a_missing_class_is_an_obstacle_in_either_spelling() {
    let [claim, volume] = bound("Retain");
    let class = object("storage.k8s.io/v1", "StorageClass", "fast", json!({}));
    for spelling in [
        json!({"spec": {"storageClassName": "fast"}}),
        json!({"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "fast"}}}),
    ] {
        let successor = object("v1", "PersistentVolumeClaim", "data", spelling);
        for deleter in [Deleter::Recreate, Deleter::Applier] {
            assert_eq!(Assessing::of(&[&claim, &volume]).worst(deleter, &claim, &successor).0, Severity::Obstacle);
            assert_eq!(Assessing::of(&[&claim, &volume, &class]).worst(deleter, &claim, &successor).0, Severity::Risk);
        }
    }
}

#[test]
fn a_claim_in_use_goes_only_after_a_workload_that_goes_too() {
    let [claim, volume] = bound("Retain");
    let web = object("apps/v1", "Deployment", "web", json!({}));
    let set = below(&web, "apps/v1", "ReplicaSet", "web-1");
    let mut pod = below(&set, "v1", "Pod", "web-1-a");
    pod["spec"] = json!({"nodeName": "a", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let (cluster, new) =
        (Assessing::of(&[&claim, &volume, &web, &set, &pod]), json!({"kind": "PersistentVolumeClaim"}));
    assert_eq!(cluster.worst(Deleter::Recreate, &claim, &new).0, Severity::Obstacle);
    let both = cluster.assess(Deleter::Recreate, &[(&claim, &new), (&web, &web)]);
    assert!(both[0].hazards.iter().all(|hazard| hazard.severity <= Severity::Risk) && both[1].goes_first, "{both:?}");
}

#[test]
fn a_service_cannot_move_to_a_taken_address_of_either_family_nor_unasked_to_an_unusual_port() {
    let service = |name: &str, spec: Value| object("v1", "Service", name, json!({"spec": spec}));
    let web = service("web", json!({"clusterIP": "10.0.0.1", "healthCheckNodePort": 30001}));
    let cluster = Assessing::of(&[&web, &service("other", json!({"clusterIPs": ["10.0.0.2", "fd00::2"]}))]);
    for (spec, expected) in [
        (json!({"clusterIP": "10.0.0.2"}), Severity::Obstacle),
        (json!({"clusterIPs": ["10.0.0.1", "fd00::2"]}), Severity::Obstacle),
        (json!({"clusterIP": "10.0.0.3"}), Severity::Note),
        (json!({"healthCheckNodePort": 8080}), Severity::Risk),
        (json!({"ports": [{"nodePort": 8080}]}), Severity::Risk),
    ] {
        for deleter in [Deleter::Recreate, Deleter::Applier] {
            assert_eq!(cluster.worst(deleter, &web, &service("web", spec.clone())).0, expected, "{spec}");
        }
    }
}

#[test]
fn a_namespace_may_go_only_with_nothing_but_its_default_objects() {
    let shop = object("v1", "Namespace", "shop", json!({}));
    let [account, keys] =
        [("ServiceAccount", "default"), ("Secret", "keys")].map(|(kind, name)| object("v1", kind, name, json!({})));
    assert_eq!(Assessing::of(&[&account]).worst(Deleter::Recreate, &shop, &shop).0, Severity::Note);
    assert_eq!(Assessing::of(&[&account, &keys]).worst(Deleter::Recreate, &shop, &shop).0, Severity::Loss);
}

#[test]
fn a_quota_counts_an_object_under_each_of_its_names_and_no_other() {
    let spec = json!({"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "6Gi"}}}});
    let claim = object("v1", "PersistentVolumeClaim", "data", spec);
    let web = object("apps/v1", "Deployment", "web", json!({}));
    for (object, resource, expected) in [
        (&claim, "requests.storage", "6Gi"),
        (&claim, "fast.storageclass.storage.k8s.io/requests.storage", "6Gi"),
        (&claim, "fast.storageclass.storage.k8s.io/persistentvolumeclaims", "1"),
        (&claim, "slow.storageclass.storage.k8s.io/persistentvolumeclaims", "0"),
        (&claim, "count/persistentvolumeclaims", "1"),
        (&claim, "pods", "0"),
        (&web, "count/deployments.apps", "1"),
        (&web, "requests.storage", "0"),
    ] {
        assert_eq!(super::quota::usage(object, resource).to_string(), expected, "{resource}");
    }
}
