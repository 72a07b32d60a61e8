use serde_json::{Value, json};

use super::note::Obstacle;
use super::replacement::Replacement;
use super::review::{Exchange, Review, is_same};
use super::{saved, write_of};
use crate::kinds::Family;
use crate::kinds::deletion::{Hazard, Severity};
use crate::live::Live;
use crate::live::server::Verb;
use crate::model::object::{LAST_APPLIED, annotation};
use crate::run::Request;

fn object(api_version: &str, kind: &str, rest: Value) -> Value {
    let metadata = json!({"name": "data", "namespace": "shop", "uid": "1"});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

#[test]
fn consent_lifts_a_risk_and_nothing_graver() {
    let current = object("v1", "PersistentVolumeClaim", json!({}));
    let obstacle = |severity, consent| {
        let exchange = Exchange::new(current.clone(), write_of(&current, Verb::Create, current.clone()), consent);
        let mut review = Review::default();
        review.add_hazard(&exchange, Hazard { severity, text: "So.".into() });
        review.obstacles.pop()
    };
    for (severity, consent) in [(Severity::Note, false), (Severity::Downtime, false), (Severity::Risk, true)] {
        assert!(obstacle(severity, consent).is_none(), "{severity:?}");
    }
    assert!(matches!(obstacle(Severity::Risk, false), Some(Obstacle::NeedsConsent(..))));
    for severity in [Severity::Obstacle, Severity::Unknown, Severity::Loss] {
        assert!(matches!(obstacle(severity, true), Some(Obstacle::Hazard(_))), "{severity:?}");
    }
}

#[test]
fn a_plan_creates_what_pods_need_before_the_pods() {
    let kinds = [
        ("v1", "Secret"),
        ("v1", "PersistentVolume"),
        ("v1", "PersistentVolumeClaim"),
        ("v1", "Service"),
        ("apps/v1", "StatefulSet"),
        ("batch/v1", "Job"),
    ];
    assert!(kinds.map(|(api_version, kind)| Family::of(&object(api_version, kind, json!({})))).is_sorted());
}

#[test]
fn a_replacement_is_written_as_its_applier_would_write_it() {
    let manifest = object("v1", "Secret", json!({"metadata": {"annotations": {"holdfast/recreate": "1"}}}));
    let release = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "shop"});
    let applied = |manager: &str| json!([{"manager": manager, "operation": "Apply"}]);
    for (metadata, manager, server_side, carries) in [
        (json!({"annotations": {LAST_APPLIED: "{}"}}), "kubectl-client-side-apply", false, Some(LAST_APPLIED)),
        (json!({"managedFields": applied("kustomize-controller")}), "kustomize-controller", true, None),
        (json!({"annotations": release}), "helm", false, Some("meta.helm.sh/release-name")),
        (
            json!({"annotations": release, "managedFields": applied("helm")}),
            "helm",
            true,
            Some("meta.helm.sh/release-name"),
        ),
    ] {
        let old = object("v1", "Secret", json!({"metadata": metadata}));
        let new = Replacement::new(&manifest, &old, &Live::default(), &Request::default());
        assert_eq!((new.manager.as_str(), new.server_side), (manager, server_side));
        assert_eq!((annotation(&new.body, "holdfast/recreate"), &new.body["metadata"]["uid"]), (None, &Value::Null));
        assert!(carries.is_none_or(|key| annotation(&new.body, key).is_some()), "{}", new.body);
    }
}

#[test]
fn a_restored_object_can_be_created_and_does_no_harm() {
    let ended = json!({"spec": {"selector": {}}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let job = saved::creation(&object("batch/v1", "Job", ended)).body;
    assert_eq!((&job["spec"], &job["status"]), (&json!({"suspend": true}), &Value::Null));
    let volume = object("v1", "PersistentVolume", json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    let copy = saved::creation(&volume).body;
    assert!(saved::is_copy_of(&copy, &volume) && copy["spec"]["persistentVolumeReclaimPolicy"] == "Retain");
}

#[test]
fn only_its_status_and_a_precaution_leave_a_verified_object_the_same() {
    let volume = |rest: Value| object("v1", "PersistentVolume", rest);
    let then = volume(json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    assert!(is_same(
        &then,
        &volume(json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Bound"}}))
    ));
    assert!(!is_same(&then, &volume(json!({"spec": {"storageClassName": "other"}}))));
    assert!(!is_same(&then, &volume(json!({"metadata": {"uid": "2"}, "spec": {}}))));
}
