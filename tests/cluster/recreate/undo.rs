//! What a failed, interrupted or crowded run leaves.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::claims::CONSENT;
use super::handover::{assert_clean, assert_covered, site};
use super::helm::{STUCK_HOOK, install, plain, statuses, upgrade};
use super::manifests::*;
use super::shop::{RECREATE, Shop, backups, reclaim_policy};
use super::stateful::{settled, size};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Helm, Output, eventually};

fn atomic(helm: Helm) -> &'static str {
    if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" }
}

fn pre_hook() -> String {
    STUCK_HOOK.replace("post-upgrade", "pre-upgrade")
}

#[test]
fn what_helm_has_applied_stays_and_what_it_has_not_goes_back() {
    for helm in Helm::BOTH {
        let shop = Shop::new("follows");
        install(&shop, helm, &site("a"));
        let pod = shop.await_pods(1).remove(0);
        let run = |hook: &str| upgrade(&shop, &shop.sandbox, helm, &(site("b") + hook), "--timeout 2s").exits(1);
        run(&pre_hook()).stderr_has("The old objects are in place");
        shop.kubectl("delete job check --cascade=foreground").ok();
        assert_covered(&shop, &pod);
        assert_clean(&shop, "a");

        run(STUCK_HOOK).stderr_has("The replacements stand").stderr_has("helm holdfast rollback app 1");
        assert_covered(&shop, &pod);
        assert_eq!(shop.get("service/front")["spec"]["selector"]["app"], "b");
        // This run recreates nothing, but its rollback crosses what the last one did.
        let flags = format!("{} --timeout 2s", atomic(helm));
        upgrade(&shop, &shop.sandbox, helm, &site("b"), &flags).exits(1).stderr_has("Rolling back to revision 1");
        assert_covered(&shop, &pod);
        assert_clean(&shop, "a");
    }
}

#[test]
fn an_atomic_undo_erases_no_claim_of_a_new_replica() {
    let shop = Shop::new("scaled-back");
    shop.apply(&disks(true));
    install(&shop, Helm::V3, &stateful_set("a", "1Gi").replace("replicas: 2", "replicas: 1"));
    shop.await_bound(1);
    let output = upgrade(&shop, &shop.sandbox, Helm::V3, &stateful_set("a", "2Gi"), "--atomic --timeout 6s").exits(1);
    output.stderr_has("The old objects are in place");
    let set = shop.uid("statefulset/db");
    eventually("the set has its claim again", || {
        shop.get("pvc/disk-db-0")["metadata"]["ownerReferences"][0]["uid"] == set
    });
    shop.await_pods(1);
    let kept = shop.get("pvc/disk-db-1");
    let owners = kept["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
    assert!(kept["metadata"]["deletionTimestamp"].is_null() && owners.iter().all(|own| own["uid"] == set), "{kept}");
}

#[test]
fn an_atomic_undo_stops_the_pod_on_a_new_claim_and_a_rollback_finds_the_old_volume() {
    for helm in Helm::BOTH {
        let shop = Shop::new("claim-back");
        shop.apply(&(storage() + &volume("spare", "new")));
        let web = |replicas| {
            mounting("a")
                + &format!("      nodeName: node-a\n      terminationGracePeriodSeconds: 0\n  replicas: {replicas}\n")
        };
        install(&shop, helm, &(claim("old") + &web(0)));
        shop.await_bound(1);
        let flags = format!("{CONSENT} {} --timeout 4s", atomic(helm));
        upgrade(&shop, &shop.sandbox, helm, &(claim("new") + &web(1)), &flags).exits(1).stderr_has("scaled Deployment");
        let has_old_volume = || shop.get("pvc/data")["spec"]["volumeName"] == shop.fill("NS-old");
        assert!(has_old_volume() && statuses(&shop, helm).pop().unwrap() == "deployed");

        upgrade(&shop, &shop.sandbox, helm, &(claim("new") + &web(0)), CONSENT).ok();
        shop.await_bound(1);
        let rollback = "holdfast rollback app --on-change recreate --yes --backup-dir elsewhere";
        plain(&shop, helm, rollback).exits(1).stderr_has("needs consent");
        plain(&shop, helm, &format!("{rollback} {CONSENT}")).ok().stderr_has("with the data of revision 3");
        assert!(has_old_volume() && reclaim_policy(&shop.get("pv/NS-old")) == "Delete");
    }
}

#[test]
fn a_signal_during_a_hook_ends_with_the_old_release_serving() {
    for (helm, signal) in [(Helm::V3, "kill -INT -- -$0; sleep 0.2; kill -TERM -- -$0"), (Helm::V4, "kill -TERM $0")] {
        let shop = Shop::new("signalled");
        install(&shop, helm, &(site("a") + &job(1)));
        let pod = shop.await_pods(2).into_iter().find(|pod| pod["metadata"]["labels"]["app"] == "a").unwrap();
        shop.sandbox.chart("app", &(site("b") + &job(2) + &pre_hook()));
        // The plugin's own entry point, so that it is holdfast that gets the signal and is waited for.
        let plugin = shop.sandbox.dir().join(".helm/data/plugins/holdfast");
        let mut run = shop.sandbox.holdfast().with_helm(helm).env("HELM_PLUGIN_DIR", plugin);
        run =
            run.words("helm-wrapper upgrade app ./app --on-change recreate --yes -n").args([&shop.name, atomic(helm)]);
        run = if helm == Helm::V4 { run.env("HELM_CONTENT_CACHE", shop.sandbox.dir()) } else { run };
        let child = run.command().process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let child = child.spawn().unwrap();
        eventually("the hook is there", || shop.find("job/check").is_some());
        shop.sandbox.run("bash").args(["-c", signal, &child.id().to_string()]).output();
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains("The run was interrupted"), "{said}");
        assert_covered(&shop, &pod);
        assert_eq!(shop.get("job/migrate")["spec"]["template"]["spec"]["containers"][0]["image"], "example/migrate:1");
        assert_eq!(statuses(&shop, helm).pop().unwrap(), "deployed", "{said}");
    }
}

#[test]
fn claims_grow_before_helm_waits() {
    let shop = Shop::new("full");
    shop.apply(&disks(true));
    install(&shop, Helm::V4, &stateful_set("a", "1Gi"));
    settled(&shop);
    upgrade(&shop, &shop.sandbox, Helm::V4, &stateful_set("a", "2Gi"), "--wait --timeout 1s").exits(1);
    assert_eq!(size(&shop, "pvc/disk-db-0"), "2Gi");
}

/// Recreates through a proxy, and runs `other` just before the first request that `when` picks.
fn crossed(
    shop: &Shop,
    when: fn(&str, &str) -> bool,
    other: impl Fn() -> Output + Send + Sync + 'static,
) -> [Output; 2] {
    let said = Arc::new(Mutex::new(None));
    let heard = said.clone();
    let proxy = Proxy::start(shop.plane, move |seen| {
        if seen.is_write() && when(&seen.method, seen.path()) {
            said.lock().unwrap().get_or_insert_with(&other);
        }
        Fault::None
    });
    let sandbox = shop.sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig"));
    let first = shop.holdfast_in(&sandbox, RECREATE, &deployment("b")).output();
    [first, heard.lock().unwrap().take().unwrap()]
}

fn rival(shop: &Shop) -> impl Fn() -> Output + Send + Sync + 'static {
    let (elsewhere, name) = (shop.plane.sandbox(), shop.name.clone());
    move || elsewhere.holdfast().words(RECREATE).args(["-n", &name]).stdin(deployment("b")).output()
}

#[test]
fn a_second_run_with_another_folder_is_kept_out() {
    let shop = Shop::new("leased");
    shop.apply(&deployment("a"));
    let [first, second] = crossed(&shop, |method, path| method == "PATCH" && path.ends_with("/web"), rival(&shop));
    assert_eq!((first.code, second.code), (0, 2), "{first}{second}");
    second.stderr_has("another holdfast is working on this");
    assert_clean(&shop, "b");
}

#[test]
fn a_run_that_was_overtaken_leaves_the_winners_object() {
    let shop = Shop::new("overtaken");
    shop.apply(&deployment("a"));
    let [first, second] = crossed(&shop, |_, path| path.ends_with("/leases"), rival(&shop));
    assert_eq!((first.code, second.code), (2, 0), "{first}{second}");
    first.stderr_has("has changed since it was judged").stderr_has("was left alone");
    assert_clean(&shop, "b");
}

#[test]
fn a_lease_from_another_machine_holds_while_it_is_renewed() {
    let shop = Shop::new("remote");
    install(&shop, Helm::V4, &deployment("a"));
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", shop.name);
    let now = || humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    shop.plane.create(
        &path,
        &json!({"metadata": {"name": "holdfast.app"}, "spec": {"holderIdentity": "far", "renewTime": now()}}),
    );
    let (plane, lease) = (shop.plane, format!("{path}/holdfast.app"));
    let renew = move |time: String| {
        plane.request(
            "PATCH",
            &lease,
            "application/merge-patch+json",
            &json!({"spec": {"renewTime": time}}).to_string(),
        )
    };
    let renewing = renew.clone();
    let proxy = Proxy::start(shop.plane, move |seen| {
        let _ = seen.path().ends_with("/holdfast.app").then(|| renewing(now()));
        Fault::None
    });
    let sandbox = shop.sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig"));
    shop.refuses(upgrade(&shop, &sandbox, Helm::V4, &deployment("b"), ""), 2, "deployment/web").stderr_has("far holds");
    renew("2020-01-01T00:00:00.000000Z".to_owned());
    upgrade(&shop, &shop.sandbox, Helm::V4, &deployment("b"), "").ok();
}

#[test]
fn an_undo_needs_no_room_to_write() {
    let shop = Shop::new("no-room");
    shop.apply(&job(1));
    let folder = shop.sandbox.dir().join("full");
    let proxy = Proxy::start(shop.plane, move |seen| {
        if seen.is_write() && seen.path().contains("/secrets") {
            return Fault::status(403, "exceeded quota");
        }
        if seen.is_write() && seen.path().ends_with("/jobs") && seen.target.contains("fieldManager=kubectl") {
            std::fs::remove_dir_all(&folder).unwrap();
            return Fault::status(400, "not now");
        }
        Fault::None
    });
    let sandbox = shop.sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig"));
    let output = shop.holdfast_in(&sandbox, &format!("{RECREATE} --backup-dir full"), &job(2)).exits(2);
    output.stderr_has("warning: cannot write the backup").stderr_has("The old objects are in place");
    shop.get("job/migrate");
}

#[test]
fn a_restore_tells_what_has_changed_since_and_what_goes_back() {
    let shop = Shop::new("later");
    shop.apply(&deployment("a"));
    shop.recreate("", &deployment("b")).ok();
    shop.apply(&(deployment("b").replace("app:1", "app:2") + "  replicas: 2\n"));
    let image = "spec.template.spec.containers[0].image";
    let output = shop.restore("--dry-run").ok();
    output.stderr_has(&format!("It has changed since the backup: {image}.")).stderr_has("spec.replicas from 2 to 1");
    output.stderr_has(&format!(r#"{image} from "example/app:2" to "example/app:1""#));
    assert_eq!((backups(&shop.sandbox).len(), shop.get("leases")["items"].clone()), (1, Value::Array(Vec::new())));
}
