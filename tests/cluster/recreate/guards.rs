//! What must hold before anything is deleted.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use super::claims::{CONSENT, shop_with_claim};
use super::manifests::*;
use super::shop::{RECREATE, Shop, backups, reclaim_policy, state};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{ControlPlane, eventually};

const WEB: &str = "deployment/web";
const FRONT: &str = "service/front";

fn shop_with_web(name: &str) -> Shop<'static> {
    let shop = Shop::new(name);
    shop.apply(&deployment("a"));
    shop
}

#[test]
fn a_typo_anywhere_in_the_manifests_deletes_nothing() {
    let shop = shop_with_web("typos");
    for after in [
        deployment("b").replace("image:", "imgae:"),
        deployment("b").replace("labels: {app: b}", "labels: {app: c}"),
        deployment("b") + "  replicas: -1\n",
        deployment("b") + &service("ports: [{port: 99999}]"),
    ] {
        shop.refuses(shop.recreate("", &after), 1, WEB).stderr_has("is invalid");
    }
}

#[test]
fn it_needs_a_cluster_and_a_yes() {
    let shop = shop_with_web("yes");
    shop.sandbox.write("live.json", shop.get(WEB).to_string());
    shop.refuses(shop.recreate("--live live.json", &deployment("b")), 2, WEB).stderr_has("needs the cluster itself");
    let unattended = shop.holdfast("recreate --on-change recreate", &deployment("b"));
    shop.refuses(unattended, 2, WEB).stderr_has("replace Deployment").stderr_has("add --yes");
    shop.refuses(shop.holdfast("recreate --yes", &deployment("b")), 1, WEB).stderr_has("cannot be updated");
}

#[test]
fn a_terminal_is_asked_although_stdin_holds_the_manifests() {
    let shop = shop_with_web("prompt");
    shop.sandbox.write("after.yaml", deployment("b"));
    let command = format!("holdfast recreate --on-change recreate -n {} <after.yaml", shop.name);
    let answering = |answer| shop.sandbox.run("script").args(["-qec", &command, "/dev/null"]).stdin(answer);
    for answer in ["n\n", "\n"] {
        shop.refuses(answering(answer), 1, WEB).stdout_has("Carry this out? [y/N]").stdout_has("Nothing was changed");
    }
    answering("y\n").ok();
    assert_eq!(shop.get(WEB)["spec"]["selector"]["matchLabels"]["app"], "b");
}

#[test]
fn a_dry_run_sends_no_write() {
    let shop = shop_with_claim("dry");
    let proxy = Proxy::start(shop.plane, |_| Fault::None);
    shop.holdfast_in(&proxy.sandbox, &format!("{RECREATE} {CONSENT} --dry-run"), &claim("new")).ok();
    let writes = proxy.seen().into_iter().filter(|seen| seen.is_write() && !seen.target.contains("selfsubject"));
    assert_eq!(writes.count(), 0);
    assert!(backups(&proxy.sandbox).is_empty());
}

#[test]
fn the_backup_is_private_and_nothing_goes_without_one() {
    let shop = shop_with_web("private");
    shop.sandbox.write("file", "");
    shop.refuses(shop.recreate("--backup-dir file/below", &deployment("b")), 2, WEB).stderr_has("backup");
    shop.recreate("", &deployment("b")).ok();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let backup = shop.backup();
    assert_eq!((mode(&backup), mode(backup.parent().unwrap())), (0o600, 0o700));
    assert_eq!(backup.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn every_right_is_checked_first() {
    let shop = shop_with_web("rights");
    let user = shop.plane.user();
    let attempt = || shop.holdfast_in(&user.sandbox, RECREATE, &deployment("b"));
    let allow = |verbs, resources| user.allow(Some(&shop.name), verbs, resources);
    allow("get,list", "deployments.apps");
    shop.refuses(attempt(), 2, WEB).stderr_has("no dry run has confirmed");
    allow("patch", "deployments.apps");
    shop.refuses(attempt(), 1, WEB).stderr_has("may not create");
    allow("create", "deployments.apps");
    shop.refuses(attempt(), 2, WEB).stderr_has("grant `list` on persistentvolumeclaims");
    allow("list", "persistentvolumeclaims");
    shop.refuses(attempt(), 1, WEB).stderr_has("may not delete Deployment");
    allow("delete", "deployments.apps");
    let output = attempt().ok();
    output
        .stderr_has("Downtime")
        .stderr_has("Its pods cannot be handed over")
        .stderr_has("Nothing keeps a second run out");
    user.sandbox.holdfast().words("restore --yes").args(backups(&user.sandbox)).ok();
    assert_eq!(shop.get(WEB)["spec"]["selector"]["matchLabels"]["app"], "a");
}

#[test]
fn a_claim_stays_unless_its_volume_can_be_retained() {
    let shop = shop_with_claim("volume-rights");
    let user = shop.plane.user();
    user.allow(Some(&shop.name), "*", "*.*").allow(None, "get,list", "persistentvolumes,storageclasses.storage.k8s.io");
    let attempt = shop.holdfast_in(&user.sandbox, &format!("{RECREATE} {CONSENT}"), &claim("new"));
    shop.refuses(attempt, 1, "pvc/data").stderr_has("may not patch PersistentVolume");
}

#[test]
fn a_user_does_not_delete_the_binding_that_they_stand_on() {
    let shop = Shop::new("binding");
    let user = shop.plane.user();
    user.allow(Some(&shop.name), "*", "*.*");
    let binding = |subject: &str, role: &str| {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "own"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": subject}]})
        .to_string()
    };
    shop.apply(&binding(&user.name, "edit"));
    let attempt = |subject| shop.holdfast_in(&user.sandbox, RECREATE, &binding(subject, "view"));
    shop.refuses(attempt(&user.name), 1, "rolebinding/own").stderr_has("gives rights to this very user");
    shop.apply(&binding("someone", "edit"));
    attempt("someone").ok();
}

#[test]
fn an_address_or_a_node_port_that_the_create_would_not_get_deletes_nothing() {
    let (shop, neighbour) = (Shop::new("address"), Shop::new("neighbour"));
    shop.apply(&balancer("a"));
    neighbour.apply(&balancer("a"));
    let taken = neighbour.get(FRONT)["spec"].clone();
    let with = |field: String| balancer("b").replace("type:", &format!("{field}, type:"));
    shop.refuses(shop.recreate("", &with(format!("clusterIP: {}", taken["clusterIP"]))), 1, FRONT)
        .stderr_has("re-neighbour/front");
    let port = |number: &Value| balancer("b").replace("port: 80", &format!("port: 80, nodePort: {number}"));
    shop.refuses(shop.recreate("", &port(&taken["ports"][0]["nodePort"])), 1, FRONT);
    shop.refuses(shop.recreate("", &port(&json!(8080))), 1, FRONT).stderr_has("outside the usual range");
    shop.recreate("", &port(&shop.get(FRONT)["spec"]["ports"][0]["nodePort"])).ok();
}

#[test]
fn a_quota_counts_without_the_old_object() {
    let shop = shop_with_claim("quota");
    shop.kubectl("create quota disks --hard requests.storage=1Gi,persistentvolumeclaims=1").ok();
    eventually("the quota counts", || shop.get("quota/disks")["status"]["used"]["requests.storage"] == "1Gi");
    shop.refuses(shop.recreate(CONSENT, &claim("new").replace("1Gi", "2Gi")), 1, "pvc/data")
        .stderr_has("exceeded quota");
    shop.recreate(CONSENT, &claim("new")).ok().stderr_has("created PersistentVolumeClaim");
}

#[test]
fn a_delete_that_admission_refuses_stops_the_run_before_the_first_one() {
    let shop = shop_with_web("protected");
    shop.apply(&(settings("old", true) + &admission(&shop.name, "DELETE", "deployments", "false")));
    eventually("the policy holds", || shop.kubectl("delete deployment web --dry-run=server").output().code != 0);
    let config = shop.uid("configmap/settings");
    shop.recreate("", &(settings("new", true) + &deployment("b"))).exits(2).stderr_has("cannot delete Deployment");
    assert_eq!(shop.uid("configmap/settings"), config);
}

#[test]
fn an_object_that_could_not_be_restored_needs_consent() {
    let shop = shop_with_web("one-way");
    shop.apply(&admission(&shop.name, "CREATE", "deployments", "object.spec.selector.matchLabels.app != 'a'"));
    let create = || shop.kubectl("create --dry-run=server -f -").stdin(deployment("a")).output();
    eventually("the policy holds", || create().stderr.contains("not here"));
    shop.refuses(shop.recreate("", &deployment("b")), 1, WEB).stderr_has("could not be restored");
    shop.recreate("--consent deploy/web", &deployment("b")).ok();
}

/// A proxy that patches the object just as the real delete, which follows its dry run, is on its way.
fn meddling(shop: &Shop, path: String, patch: Value) -> Proxy {
    Proxy::start(shop.plane, move |seen| {
        if seen.method == "DELETE" && seen.path() == path && seen.repeats == 1 {
            let body = patch.to_string();
            assert_eq!(ControlPlane::shared().request("PATCH", &path, "application/merge-patch+json", &body).0, 200);
        }
        Fault::None
    })
}

#[test]
fn a_spec_that_changes_after_it_was_judged_stops_the_delete() {
    let shop = shop_with_web("changed");
    let before = shop.uid(WEB);
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/web", shop.name);
    let proxy = meddling(&shop, path.clone(), json!({"spec": {"replicas": 3}}));
    shop.holdfast_in(&proxy.sandbox, RECREATE, &deployment("b")).exits(2).stderr_has("has changed since it was judged");
    assert_eq!(shop.uid(WEB), before);

    let proxy = meddling(&shop, path, json!({"metadata": {"labels": {"touched": "yes"}}}));
    shop.holdfast_in(&proxy.sandbox, RECREATE, &deployment("b")).ok();
    assert!(proxy.seen().iter().filter(|seen| seen.method == "DELETE").count() >= 3);
}

#[test]
fn a_secret_whose_data_changes_after_it_was_judged_stays() {
    let shop = Shop::new("rotated");
    let typed = |kind: &str| secret("first-hush").replace("immutable: true", &format!("type: example.com/{kind}"));
    shop.apply(&typed("a"));
    let path = format!("/api/v1/namespaces/{}/secrets/keys", shop.name);
    let proxy = meddling(&shop, path, json!({"stringData": {"token": "new"}}));
    shop.holdfast_in(&proxy.sandbox, RECREATE, &typed("b"))
        .exits(2)
        .stderr_has("has changed since")
        .never_shows("hush");
    assert_eq!(shop.get("secret/keys")["data"]["token"], "bmV3");
}

#[test]
fn a_failed_create_puts_every_old_object_back() {
    let shop = shop_with_claim("failed");
    shop.apply(&(deployment("a") + &secret("first-hush")));
    let proxy = Proxy::start(shop.plane, |seen| match seen.path().ends_with("/deployments") && seen.is_write() {
        true if seen.target.contains("fieldManager=kubectl") => Fault::status(400, "not with second-hush"),
        _ => Fault::None,
    });
    let after = claim("new") + &deployment("b") + &secret("second-hush");
    let output =
        shop.holdfast_in(&proxy.sandbox, &format!("{RECREATE} {CONSENT} --old-volume delete"), &after).exits(2);
    output.stderr_has("cannot create Deployment").stderr_has("The old objects are in place").never_shows("hush");
    assert_eq!(shop.get(WEB)["spec"]["selector"]["matchLabels"]["app"], "a");
    assert_eq!(shop.get("secret/keys")["data"]["token"], "Zmlyc3QtaHVzaA==");
    let volume = shop.get("pv/NS-old");
    assert_eq!((reclaim_policy(&volume), &volume["spec"]["claimRef"]["uid"]), ("Delete", &shop.uid("pvc/data").into()));
    assert_eq!(state(&backups(&proxy.sandbox)[0]), "restored");
}

#[test]
fn a_controller_that_recreates_the_old_claim_neither_passes_for_the_replacement_nor_loses_it() {
    let shop = shop_with_claim("contested");
    let path = format!("/api/v1/namespaces/{}/persistentvolumeclaims", shop.name);
    let (old, again) = (shop.uid("pvc/data"), holdfast::manifest::parse(&shop.fill(&claim("old"))).unwrap().remove(0));
    let (deleted, done) = (AtomicBool::new(false), AtomicBool::new(false));
    let proxy = Proxy::start(shop.plane, move |seen| {
        if deleted.load(SeqCst) && !done.swap(true, SeqCst) {
            let post = || ControlPlane::shared().request("POST", &path, "application/json", &again.to_string()).0;
            eventually("the name is free", || post() == 201);
        }
        deleted.fetch_or(seen.method == "DELETE" && seen.repeats == 1, SeqCst);
        Fault::None
    });
    let words = format!("{RECREATE} {CONSENT} --old-volume delete");
    shop.holdfast_in(&proxy.sandbox, &words, &claim("new")).exits(2).stderr_has("suspend what manages it");
    let strangers = shop.uid("pvc/data");
    assert_eq!(shop.get("pvc/data")["metadata"]["annotations"]["holdfast/restored-from"], Value::Null);
    proxy.sandbox.holdfast().words(&format!("restore --yes {CONSENT}")).args(backups(&proxy.sandbox)).ok();
    let now = shop.get("pvc/data");
    assert!(now["metadata"]["uid"] != strangers && now["metadata"]["annotations"]["holdfast/restored-from"] == old);
    assert_eq!(now["spec"]["volumeName"], shop.fill("NS-old"));
}
