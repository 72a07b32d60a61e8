//! What happens around a run while it waits: its context is switched, its terminal closes, or its Helm is killed.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use super::helm::{install, statuses, upgrade};
use super::manifests::*;
use super::shop::Shop;
use crate::support::{Helm, Sandbox, eventually};

/// Starts a recreation that a finalizer holds up. What it says goes to the file `said`.
fn held_up(shop: &Shop, sandbox: &Sandbox) -> Child {
    install(shop, Helm::V4, &settings("old", true));
    shop.kubectl(r#"patch configmap settings -p '{"metadata": {"finalizers": ["shop.test/slow"]}}'"#).ok();
    let said = File::create(shop.sandbox.dir().join("said")).unwrap();
    let mut run = upgrade(shop, sandbox, Helm::V4, &settings("new", true), "");
    let child = run.command().process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(said).spawn().unwrap();
    eventually("the delete waits", || shop.get("configmap/settings")["metadata"]["deletionTimestamp"].is_string());
    child
}

fn let_go(shop: &Shop) {
    shop.kubectl(r#"patch configmap settings --type merge -p '{"metadata": {"finalizers": null}}'"#).ok();
}

#[test]
fn a_run_stays_in_its_context() {
    let shop = Shop::new("switched");
    let sandbox = shop.sandbox.with_kubeconfig(shop.sandbox.write("context", shop.plane.config().to_string()));
    let mut child = held_up(&shop, &sandbox);
    sandbox.kubectl().words("config set-context other --cluster=none").ok();
    sandbox.kubectl().words("config use-context other").ok();
    let_go(&shop);
    assert!(child.wait().unwrap().success(), "{}", shop.sandbox.read("said"));
    assert_eq!(statuses(&shop, Helm::V4), ["superseded", "deployed"]);
}

#[test]
fn a_hangup_and_the_end_of_helm_count_as_signals() {
    for signal in ["kill -HUP -- -$0", "kill -TERM $0"] {
        let shop = Shop::new("lost");
        let mut child = held_up(&shop, &shop.sandbox);
        shop.sandbox.run("bash").args(["-c", signal, &child.id().to_string()]).ok();
        assert!(!child.wait().unwrap().success());
        eventually("the run has ended", || shop.kubectl("get leases -o name").ok().stdout.is_empty());
        let said = shop.sandbox.read("said");
        assert!(said.contains("the run was interrupted") && said.contains("To go on, run this again"), "{said}");
        assert_eq!(statuses(&shop, Helm::V4), ["deployed"]);
        let_go(&shop);
        upgrade(&shop, &shop.sandbox, Helm::V4, &settings("new", true), "").ok();
        assert_eq!(shop.get("configmap/settings")["data"]["mode"], "new");
    }
}
