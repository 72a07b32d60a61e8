//! What kubectl and Argo CD delete or refuse beside an update. kubectl stands in for Argo CD, under its field manager.

use serde_json::json;

use crate::support::verdicts::{config_map, definition, named_claim, store};
use crate::support::{ControlPlane, Output, Run, eventually};

const ARGO: &str = "--field-manager argocd-controller --applier client";

/// A namespace, and a volume of the class of that name.
fn with_volume(name: &str) -> (&'static ControlPlane, String) {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace(name);
    plane.add_volume(&namespace, &namespace);
    (plane, namespace)
}

fn filter(plane: &ControlPlane, namespace: &str, flags: &str, manifests: &str) -> Run {
    plane.sandbox().holdfast().args(["-n", namespace]).words(flags).stdin(manifests)
}

fn await_bound(plane: &ControlPlane, namespace: &str) {
    eventually("the claim is bound", || plane.get(namespace, "pvc/data")["status"]["phase"] == "Bound");
}

fn run_offered_command(plane: &ControlPlane, stopped: &Output) {
    let (_, command) = stopped.stderr.lines().find_map(|line| line.split_once("  kubectl ")).unwrap();
    plane.kubectl(command).ok();
}

#[test]
fn a_claim_of_an_apply_set_goes_only_by_consent_or_is_left_behind_as_advised() {
    let (plane, namespace) = with_volume("apply-set");
    let apply = |manifests: &str| {
        let words = format!("apply -n {namespace} --prune --applyset app -f -");
        plane.kubectl(&words).env("KUBECTL_APPLYSET", "true").stdin(manifests).ok()
    };
    let rest = config_map("settings", "", "a");
    apply(&(named_claim("data", &namespace, "1Gi") + &rest));
    await_bound(plane, &namespace);

    let stopped = filter(plane, &namespace, "", &rest).exits(1);
    stopped.no_stdout().stderr_has("would be erased");
    filter(plane, &namespace, "--consent pvc/data", &rest).ok();
    filter(plane, &namespace, "--no-prune", &rest).ok();
    run_offered_command(plane, &stopped);
    apply(&filter(plane, &namespace, "--strict", &rest).ok().stdout);
    assert!(plane.get(&namespace, "pvc/data")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn argo_cd_may_not_prune_the_owner_of_a_claim() {
    let (plane, namespace) = with_volume("argo-prunes");
    let tracking =
        |kind: &str, name: &str| format!("argocd.argoproj.io/tracking-id: 'shop:/{kind}:{namespace}/{name}'");
    let rest = config_map("settings", &tracking("ConfigMap", "settings"), "a");
    plane.apply(&namespace, &(config_map("owner", &tracking("ConfigMap", "owner"), "a") + &rest));
    filter(plane, &namespace, ARGO, &rest).ok();

    let uid = plane.get(&namespace, "cm/owner")["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
    plane.apply(&namespace, &named_claim(&format!("data, ownerReferences: {owners}"), &namespace, "1Gi"));
    let stopped = filter(plane, &namespace, ARGO, &rest).exits(1);
    stopped.stderr_has("It owns claims").stderr_has("Prune=false");
    run_offered_command(plane, &stopped);
    filter(plane, &namespace, ARGO, &rest).ok();
}

#[test]
fn argo_cds_replace_sends_the_whole_object_and_with_force_deletes_it() {
    let (plane, namespace) = with_volume("argo-replaces");
    let claim = |options: &str, version: &str| {
        let metadata =
            format!("labels: {{v: {version}}}, annotations: {{argocd.argoproj.io/sync-options: '{options}'}}");
        named_claim(&format!("data, {metadata}"), &namespace, "1Gi")
    };
    let send = |verb: &str| plane.kubectl(&format!("{verb} --field-manager argocd-controller -n {namespace} -f -"));
    send("create").stdin(claim("Replace=true", "one")).ok();
    await_bound(plane, &namespace);

    let next = claim("Replace=true", "two");
    send("replace").stdin(&next).exits(1).stderr_has("immutable");
    filter(plane, &namespace, ARGO, &next).exits(1).stderr_has("spec.volumeName");
    send("replace").stdin(filter(plane, &namespace, &format!("{ARGO} --on-change pin"), &next).ok().stdout).ok();

    let forced = claim("Force=true,Replace=true", "three");
    for action in ["abort", "pin"] {
        filter(plane, &namespace, &format!("{ARGO} --on-change {action}"), &forced).exits(1).stderr_has("erased");
    }
    filter(plane, &namespace, &format!("{ARGO} --consent pvc/data"), &forced).ok();
}

#[test]
fn a_namespace_or_a_kind_that_will_not_be_there_in_time_stops_the_run() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("prerequisites");
    let applied = config_map(&format!("settings\n  namespace: {namespace}"), "", "a");
    plane.apply(&namespace, &applied);
    let refused = |manifests: &str, why: &str| {
        let all = applied.clone() + manifests;
        filter(plane, &namespace, "", &all).exits(1).no_stdout().stderr_has(why);
        plane.kubectl("apply -f -").stdin(all).exits(1).stderr_has("not found");
    };
    let inside =
        |name: &str| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, namespace: {name}}}}}\n");
    let made = |name: &str| format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n");
    refused(&inside("never-made"), "kubectl create namespace never-made");
    refused(&(inside("made-late") + &made("made-late")), "too late");
    let in_order = filter(plane, &namespace, "--strict", &(made("made-first") + &inside("made-first"))).ok().stdout;
    plane.kubectl("apply -f -").stdin(in_order).ok();

    let (crd, object) = (format!("---\n{}", definition("late.test", "")), store("late.test", "", ""));
    refused(&object, "bring no CRD");
    filter(plane, &namespace, &format!("{ARGO} --strict"), &(crd.clone() + &object)).ok();
    refused(&(crd + &object), "too late");
}
