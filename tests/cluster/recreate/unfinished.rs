//! Every command that judges a release stops at that release's unfinished run.

use serde_json::json;

use super::claims::{CONSENT, shop_with_claim};
use super::helm::{install, plain, statuses, upgrade};
use super::manifests::*;
use super::shop::{RECREATE, Shop};
use crate::support::kill::kill;
use crate::support::proxy::Seen;
use crate::support::{Helm, Output, Sandbox};

const STOP: &str = "has not ended, and nothing may be applied";

/// The first such request is a dry run.
fn deletes_claim(seen: &Seen) -> bool {
    seen.method == "DELETE" && seen.repeats == 1 && seen.path().ends_with("/persistentvolumeclaims/data")
}

fn kill_recreation(shop: &Shop, sandbox: &Sandbox, manifests: &str, enough: fn(&Seen) -> bool) {
    sandbox.write("after.yaml", shop.fill(manifests));
    let words = format!("{RECREATE} {CONSENT} after.yaml");
    assert!(kill(sandbox, enough, |sandbox| shop.holdfast_in(sandbox, &words, "")));
}

/// Runs the command that a stopped one has printed.
#[track_caller]
fn undo_as_told(sandbox: &Sandbox, stopped: &Output) {
    let (_, rest) = stopped.stderr.split_once("To undo it:").unwrap();
    sandbox.run("sh").args(["-ec", &format!("{} --yes", rest.lines().next().unwrap())]).ok();
}

#[test]
fn the_filter_check_and_the_function_stop_on_any_machine_until_the_printed_command_has_run() {
    let shop = shop_with_claim("unfinished");
    kill_recreation(&shop, &shop.sandbox, &claim("new"), deletes_claim);
    let elsewhere = shop.plane.sandbox();

    let stopped = shop.holdfast_in(&elsewhere, "", &claim("new")).exits(1);
    stopped.no_stdout().stderr_has(STOP);
    shop.holdfast_in(&elsewhere, "check --on-error pass", &claim("new")).exits(1).stdout_has(STOP);
    let items = holdfast::manifest::parse(&claim("new")).unwrap();
    let list = json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items});
    shop.holdfast_in(&elsewhere, "", &list.to_string()).exits(1).stderr_has(STOP);
    assert_eq!(shop.holdfast_in(&elsewhere, "", &deployment("a")).ok().stderr, "");

    undo_as_told(&elsewhere, &stopped);
    assert_eq!(shop.get("pvc/data")["spec"]["volumeName"], shop.fill("NS-old"));
    for sandbox in [&elsewhere, &shop.sandbox] {
        assert_eq!(shop.holdfast_in(sandbox, "", &claim("old")).ok().stderr, "");
    }
}

#[test]
fn helm_stops_at_a_run_of_its_release_whatever_the_chart_has_by_now() {
    for helm in Helm::BOTH {
        let shop = Shop::new("unfinished-helm");
        shop.apply(&storage());
        install(&shop, helm, &settings("old", false));
        upgrade(&shop, &shop.sandbox, helm, &claim("old"), "").ok();
        shop.await_bound(1);
        let recreate = |sandbox: &Sandbox| upgrade(&shop, sandbox, helm, &claim("new"), CONSENT);
        assert!(kill(&shop.sandbox, deletes_claim, recreate));

        plain(&shop, helm, "holdfast upgrade app ./app").exits(1).stderr_has(STOP);
        let plugins = shop.sandbox.dir().join(".helm/data/plugins/holdfast/helm4");
        let mut rendered = plain(&shop, helm, "upgrade app ./app --post-renderer holdfast");
        if helm == Helm::V4 {
            rendered = rendered.env("HELM_PLUGINS", plugins);
        }
        rendered.exits(1).stderr_has("has not ended");
        plain(&shop, helm, "holdfast rollback app 1").exits(1).stderr_has(STOP);
        upgrade(&shop, &shop.sandbox, helm, &settings("new", false), "").exits(1).stderr_has(STOP);
        plain(&shop, helm, "holdfast install other ./app").ok();
        assert_eq!(statuses(&shop, helm), ["superseded", "deployed"]);

        recreate(&shop.sandbox).ok();
        plain(&shop, helm, "holdfast upgrade app ./app").ok();
    }
}

#[test]
fn flux_stops_but_still_prints_the_manifests_that_finish_the_run() {
    let shop = shop_with_claim("unfinished-flux");
    kill_recreation(&shop, &shop.sandbox, &claim("new"), deletes_claim);
    shop.sandbox.chart("app", &shop.fill(&claim("new")));
    let source = json!({"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": "app", "namespace": shop.name}, "spec": {"interval": "1m", "chart": {"spec": source}},
    });
    shop.sandbox.write("release.yaml", release.to_string());
    let flux = |flag| shop.holdfast(&format!("flux --release release.yaml --chart app {flag}"), "");

    let stopped = flux("--check").exits(1);
    assert!((stopped.stdout + &stopped.stderr).contains(STOP));
    shop.recreate(CONSENT, &flux("--manifests").ok().stdout).ok();
    assert_eq!(shop.get("pvc/data")["spec"]["storageClassName"], shop.fill("NS-new"));
}

#[test]
fn a_run_with_no_copy_in_the_cluster_stops_its_own_machine() {
    let shop = shop_with_claim("unfinished-local");
    kill_recreation(&shop, &shop.sandbox, &claim("new"), deletes_claim);
    // As a user without the rights for a copy would have left it.
    let backup = std::fs::read_to_string(shop.backup()).unwrap();
    std::fs::write(shop.backup(), backup.replace(r#""recorded": true"#, r#""recorded": false"#)).unwrap();
    shop.kubectl("delete secrets -l owner=holdfast").ok();

    undo_as_told(&shop.sandbox, &shop.holdfast("", &claim("new")).exits(1));
    shop.holdfast("", &claim("old")).ok();
}

#[test]
fn a_copy_that_cannot_be_opened_is_no_all_clear() {
    let shop = Shop::new("unfinished-damaged");
    let secret = "{apiVersion: v1, kind: Secret, type: holdfast/backup.v1, \
                  metadata: {name: holdfast.backup.x, labels: {owner: holdfast}}}";
    shop.apply(secret);
    shop.holdfast("", &deployment("a")).exits(2).no_stdout().stderr_has("cannot open Secret");
}

#[test]
fn a_reader_who_may_not_list_secrets_is_told_by_the_objects() {
    let shop = Shop::new("unfinished-reader");
    shop.apply(&deployment("a"));
    let user = shop.plane.user();
    user.allow(Some(&shop.name), "get,list", "deployments.apps,persistentvolumeclaims");
    let filter =
        |flags: &str, manifests: &str| shop.holdfast_in(&user.sandbox, &format!("--probe none {flags}"), manifests);
    assert_eq!(filter("--strict", &deployment("a")).ok().stderr, "");
    filter("", &claim("new")).ok().stderr_has("without `list` on secrets");
    filter("--strict", &claim("new")).exits(2);

    let pauses = |seen: &Seen| seen.method == "PATCH" && seen.path().ends_with("/deployments/web");
    kill_recreation(&shop, &shop.sandbox, &deployment("b"), pauses);
    filter("", &deployment("a")).exits(1).stderr_has("still holds Deployment");
    shop.recreate("", &deployment("b")).ok();
    assert_eq!(filter("", &deployment("b")).ok().stderr, "");
}
