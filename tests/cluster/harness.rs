//! The harness itself: what the other tests take for granted.

use crate::support::{ControlPlane, Spec};

#[test]
fn a_user_has_only_the_rights_granted() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("harness");
    let user = plane.user();
    user.allow(Some(&namespace), "list", "configmaps");
    user.sandbox.kubectl().args(["get", "configmaps", "-n", &namespace]).ok();
    user.sandbox.kubectl().args(["get", "secrets", "-n", &namespace]).exits(1).stderr_has("forbidden");
}

#[test]
fn a_private_control_plane_stops_when_dropped() {
    let plane = ControlPlane::start(Spec { oldest: true, ..Spec::default() });
    assert_eq!(plane.request("GET", "/version", "", "").1["minor"], "29");
    let dir = plane.kubeconfig().parent().unwrap().to_owned();
    let pids = std::fs::read_to_string(dir.join("pids")).unwrap();
    drop(plane);
    assert!(!dir.exists());
    for pid in pids.lines() {
        crate::support::Sandbox::offline().run("ps").args(["-p", pid]).exits(1);
    }
}
