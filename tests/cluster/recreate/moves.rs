//! What `--move-data` plans, and what it refuses before any write. The copy itself needs nodes.

use serde_json::Value;

use super::claims::shop_with_claim;
use super::manifests::*;
use super::shop::Shop;
use crate::support::{Output, eventually};

const MOVE: &str = "--move-data --consent pvc/data";

fn shop_in_use(name: &str) -> Shop<'static> {
    let shop = shop_with_claim(name);
    shop.apply(&mounting("a"));
    shop.await_pods(1);
    shop
}

/// Asserts that the move is refused, with nothing created and nothing paused.
#[track_caller]
fn refused(shop: &Shop, flags: &str, manifests: &str) -> Output {
    let state = || shop.kubectl("get pvc,jobs,deployments -o custom-columns=:metadata.uid,:metadata.generation").ok();
    let before = state().stdout;
    let output = shop.refuses(shop.recreate(flags, manifests), 1, "pvc/data");
    assert_eq!(state().stdout, before, "{output}");
    output
}

#[test]
fn the_plan_gives_the_size_the_downtime_and_the_old_volume() {
    let shop = shop_in_use("move-plan");
    let output = shop.refuses(shop.recreate(&format!("{MOVE} --dry-run"), &claim("new")), 0, "pvc/data");
    let plan = format!("{}{}", output.stdout, output.stderr).replace(&shop.name, "NS");
    for part in [
        "Up to 1Gi on volume NS-old",
        "Downtime: after a first copy",
        "switched: Deployment web",
        "persistentvolume/NS-old",
    ] {
        assert!(plan.contains(part), "{part}: {plan}");
    }
    assert_eq!(shop.list("persistentvolumeclaims").len(), 1);
}

#[test]
fn a_move_needs_consent() {
    refused(&shop_in_use("move-consent"), "--move-data", &claim("new")).stderr_has("--consent");
}

#[test]
fn a_missing_class_is_refused() {
    refused(&shop_in_use("move-class"), MOVE, &claim("missing")).stderr_has("re-move-class-missing");
}

#[test]
fn a_quota_must_have_room_for_both_volumes() {
    let shop = shop_in_use("move-quota");
    shop.kubectl("create quota disks --hard requests.storage=1500Mi").ok();
    eventually("the quota counts the claim", || shop.get("quota/disks")["status"]["used"]["requests.storage"] == "1Gi");
    refused(&shop, MOVE, &claim("new")).stderr_has("Two claims are needed").stderr_has("exceeded quota");
}

#[test]
fn a_block_volume_is_refused_on_either_side() {
    let block = |manifest: String| manifest + "  volumeMode: Block\n";
    refused(&shop_in_use("move-to-block"), MOVE, &block(claim("new"))).stderr_has("Block");
    let shop = Shop::new("move-from-block");
    shop.apply(&(class("old", false) + &class("new", false) + &block(volume("old", "old")) + &block(claim("old"))));
    shop.await_bound(1);
    refused(&shop, MOVE, &claim("new")).stderr_has("Block");
}

#[test]
fn a_writer_that_cannot_be_stopped_is_refused() {
    let shop = shop_in_use("move-operator");
    shop.apply(&settings("a", false));
    let owner = format!(
        "{{apiVersion: v1, kind: ConfigMap, name: settings, uid: {}, controller: true}}",
        shop.uid("cm/settings")
    );
    let spec =
        "{containers: [{name: main, image: db}], volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}";
    for (owners, why) in [("", "nothing would start it again"), (&*owner, "ConfigMap settings runs it")] {
        shop.apply(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: db, ownerReferences: [{owners}]}}, spec: {spec}}}"
        ));
        refused(&shop, MOVE, &claim("new")).stderr_has("cannot stop Pod").stderr_has(why);
    }
}

#[test]
fn a_restricted_namespace_needs_a_workload_with_a_user() {
    let shop = shop_in_use("move-restricted");
    shop.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", shop.name)).ok();
    eventually("the level holds", || shop.kubectl("run trial --image=none --dry-run=server").output().code != 0);
    refused(&shop, MOVE, &claim("new")).stderr_has("PodSecurity").stderr_has("Give the workload a runAsUser");
}

#[test]
fn a_user_who_cannot_see_the_writers_is_refused() {
    let shop = shop_in_use("move-blind");
    let user = shop.plane.user();
    let all = "get,list,create,patch,update,delete";
    user.allow(None, all, "persistentvolumes,storageclasses.storage.k8s.io");
    user.allow(Some(&shop.name), all, "persistentvolumeclaims,pods,*.apps,jobs.batch,*.autoscaling");
    let run = shop.holdfast_in(&user.sandbox, &format!("recreate --on-change recreate --yes {MOVE}"), &claim("new"));
    let output = shop.refuses(run, 1, "pvc/data");
    output.stderr_has("cannot see what writes to it").stderr_has("cronjobs");
    assert_eq!(shop.get("deployment/web")["spec"]["replicas"], Value::from(1));
}

#[test]
fn a_user_who_cannot_watch_pods_is_refused() {
    let shop = shop_in_use("move-unwatched");
    let user = shop.plane.user();
    user.allow(None, "get,list,create,patch,update,delete", "*.*");
    let run = shop.holdfast_in(&user.sandbox, &format!("recreate --on-change recreate --yes {MOVE}"), &claim("new"));
    shop.refuses(run, 1, "pvc/data").stderr_has("may not watch pods");
}

#[test]
fn a_claim_that_a_finalizer_holds_is_refused_unless_that_may_be_cleared() {
    let shop = shop_in_use("move-held");
    shop.kubectl("patch pvc data --type json -p '[{op: add, path: /metadata/finalizers/-, value: example.com/hold}]'")
        .ok();
    refused(&shop, MOVE, &claim("new")).stderr_has("held by example.com/hold").stderr_has("--clear-finalizers");
    shop.recreate(&format!("{MOVE} --clear-finalizers --dry-run"), &claim("new")).ok().stderr_has("and then cleared");
}

#[test]
fn a_workload_that_would_run_beside_its_successor_is_stopped_if_that_is_known_for_one() {
    let shop = shop_in_use("move-successor");
    let successor = mounting("b").replace("{name: web}", "{name: shop}");
    let renamed =
        |manifest: &str| manifest.replace("{name: data}", "{name: books}").replace("Name: data", "Name: books");
    let other_kind = mounting("a").replace("Deployment", "StatefulSet");
    let upgrades = [
        (format!("{MOVE} --renamed data=books"), renamed(&(claim("new") + &successor))),
        (MOVE.to_owned(), claim("new") + &successor),
        (MOVE.to_owned(), claim("new") + &deployment("a") + &successor),
    ];
    let mut advice = String::new();
    for (flags, manifests) in &upgrades {
        let output = refused(&shop, flags, manifests);
        output.stderr_has(&format!("Deployment {}/web would run on the new volume beside", shop.name));
        advice = output.stderr.split("it stays stopped:").nth(1).unwrap().lines().next().unwrap().to_owned();
    }
    for (flags, successor) in [("", &other_kind), ("--renamed web=shop", &successor)] {
        let output = shop.recreate(&format!("{MOVE} {flags} --dry-run"), &(claim("new") + successor)).ok();
        output.stderr_has("Deployment web stays stopped for good");
    }
    // A workload that the manifests add beside one that they keep succeeds nothing.
    shop.recreate(&format!("{MOVE} --dry-run"), &(claim("new") + &mounting("a") + &successor)).ok();

    shop.sandbox.run("sh").args(["-ec", &advice]).ok();
    for (flags, manifests) in &upgrades {
        shop.recreate(&format!("{flags} --dry-run"), manifests).ok().stderr_has("move the data of");
    }
}
