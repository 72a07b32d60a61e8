//! What a run leaves standing, and the commands that end it.

use serde_json::{Value, json};

use super::claims::{CONSENT, shop_with_claim};
use super::handover::{assert_clean, site};
use super::manifests::*;
use super::shop::{RECREATE, Shop, backups, state};
use crate::support::kill::{kill, nth};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Sandbox, eventually};

fn status(shop: &Shop, sandbox: &Sandbox, code: i32) -> Value {
    shop.holdfast_in(sandbox, "status -o json", "").exits(code).json()
}

#[track_caller]
fn end(sandbox: &Sandbox, item: &Value, flags: &str) {
    assert!(item["name"].is_string(), "{item}");
    sandbox.run("sh").args(["-ec", &format!("{} {flags}", item["command"].as_str().unwrap())]).ok();
}

#[test]
fn any_machine_finds_an_unfinished_run_and_undoes_it_by_its_name() {
    let shop = Shop::new("status-run");
    shop.apply(&site("a"));
    shop.await_pods(1);
    shop.sandbox.write("after.yaml", site("b"));
    assert!(kill(&shop.sandbox, nth(9), |sandbox| shop.holdfast_in(sandbox, &format!("{RECREATE} after.yaml"), "")));
    shop.holdfast("prune-backups --older-than 0s", "").exits(1).stderr_has("has not ended");

    let elsewhere = shop.plane.sandbox();
    let run = status(&shop, &elsewhere, 1)["runs"][0].take();
    assert!(run["ageSeconds"].is_u64(), "{run}");
    elsewhere.holdfast().words("status -A").exits(1).stdout_has(run["name"].as_str().unwrap());
    end(&elsewhere, &run, "--yes");
    assert_clean(&shop, "a");

    // The first machine's file still says that the run is under way.
    let standing = status(&shop, &shop.sandbox, 0);
    assert_eq!(standing["runs"], json!([]));
    end(&shop.sandbox, &standing["backups"][0], "");
    assert!(backups(&shop.sandbox).is_empty());
}

#[test]
fn a_kept_volume_a_backup_and_a_pin_are_listed_until_they_are_ended() {
    let shop = shop_with_claim("status-kept");
    shop.apply(&(secret("first-hush") + &settings("old", true)));
    shop.recreate(CONSENT, &(claim("new") + &secret("second-hush"))).ok();
    shop.apply(&shop.holdfast("--on-change pin", &settings("new", true)).ok().stdout);
    eventually("the old volume is released", || shop.get("pv/NS-old")["status"]["phase"] == "Released");

    let standing = status(&shop, &shop.sandbox, 0);
    assert_eq!(standing["volumes"][0]["name"], shop.fill("NS-old"));
    assert_eq!(
        (&standing["backups"][0]["hasSecrets"], &standing["pins"][0]["name"]),
        (&json!(true), &json!("settings"))
    );
    assert_eq!(standing["volumes"][0]["run"], standing["backups"][0]["name"]);
    assert!(["volumes", "backups", "pins"].iter().all(|key| standing[key][0]["ageSeconds"].is_u64()), "{standing}");
    assert!(!shop.holdfast("status", "").ok().stdout.contains("hush"));

    shop.holdfast("prune-backups --older-than 1h", "").ok();
    shop.holdfast("prune-backups --older-than 0s --dry-run", "").ok();
    assert_eq!(backups(&shop.sandbox).len(), 1);
    end(&shop.sandbox, &standing["backups"][0], "");
    end(&shop.sandbox, &standing["volumes"][0], "");
    shop.sandbox.write("MANIFESTS", settings("new", true));
    end(&shop.sandbox, &standing["pins"][0], "--yes --backup-dir elsewhere");
    let left = status(&shop, &shop.sandbox, 0);
    assert!(["runs", "volumes", "backups", "pins"].iter().all(|key| left[key] == json!([])), "{left}");
}

#[test]
fn runs_that_cannot_be_listed_are_not_taken_for_none() {
    let shop = Shop::new("status-hidden");
    let proxy = Proxy::start(shop.plane, |seen| match seen.path().ends_with("/secrets") {
        true => Fault::status(403, "secrets is forbidden"),
        false => Fault::None,
    });
    shop.holdfast_in(&proxy.sandbox, "status", "").exits(2).stderr_has("`list` on secrets");
}

/// No pod runs here, so a pod is ready only by a test's word.
#[test]
fn status_0_waits_for_the_pods_that_were_stopped() {
    let shop = Shop::new("ready");
    let set = |app| deployment(app).replace("kind: Deployment", "kind: ReplicaSet");
    let make_ready = |pod: &Value| {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let name = pod["metadata"]["name"].as_str().unwrap();
        shop.kubectl(&format!("patch pod {name} --subresource status --type merge -p")).arg(ready.to_string()).ok();
        eventually("the pod is counted", || shop.get("replicaset/web")["status"]["readyReplicas"] == 1);
    };
    shop.apply(&set("a"));
    make_ready(&shop.await_pods(1)[0]);
    shop.recreate("--wait 3s", &set("b")).exits(2).stderr_has("to be ready: 0 of 1 are");
    assert_eq!(state(&shop.backup()), "finished");

    let restore = shop.restore("");
    std::thread::scope(|scope| {
        let restoring = scope.spawn(|| restore.ok());
        let is_old = |pod: &Value| pod["metadata"]["labels"]["app"] == "a";
        eventually("the old pod is back", || shop.list("pods").iter().any(is_old));
        assert!(!restoring.is_finished());
        make_ready(&shop.list("pods").into_iter().find(is_old).unwrap());
    });
}

#[test]
fn a_run_that_cannot_renew_its_lease_stops() {
    let shop = Shop::new("lease-lost");
    shop.apply(&settings("old", true).replace("{name: settings}", "{name: settings, finalizers: [example.com/hold]}"));
    let proxy = Proxy::start(shop.plane, |seen| match seen.method == "PATCH" {
        true if seen.target.contains("/leases/") => Fault::status(403, "leases is forbidden"),
        _ => Fault::None,
    });
    let run = shop.holdfast_in(&proxy.sandbox, &format!("{RECREATE} --wait 5m"), &settings("new", true));
    run.exits(2).stderr_has("the run was interrupted");
}
