//! A plan that one person reviews, and a later job carries out.

use serde_json::Value;

use super::claims::{CONSENT, shop_with_claim};
use super::handover::{assert_clean, site};
use super::helm::{install, statuses};
use super::manifests::*;
use super::shop::{Shop, backups};
use crate::support::Helm;
use crate::support::kill::{kill, nth};

const RECREATE: &str = "recreate --on-change recreate";

fn plan(shop: &Shop, flags: &str, manifests: &str) -> Value {
    shop.holdfast(&format!("{RECREATE} --dry-run -o json {flags}"), manifests).ok().json()["plan"].take()
}

fn digest(plan: &Value) -> &str {
    plan["digest"].as_str().unwrap()
}

#[test]
fn only_the_approved_plan_is_carried_out() {
    let shop = Shop::new("approved");
    shop.apply(&(site("a") + &secret("first-hush")));
    shop.await_pods(1);
    let next = site("b") + &secret("second-hush");
    let reviewed = plan(&shop, "", &next);
    let actions = Vec::from_iter(reviewed["steps"].as_array().unwrap().iter().map(|step| &step["action"]));
    assert!(
        ["save-backup", "delete", "adopt-pods", "close-run"].iter().all(|action| actions.contains(&&(*action).into()))
    );
    assert!(!reviewed.to_string().contains("hush") && reviewed["downtime"].as_array().unwrap().is_empty());
    // Pods come and go, and no Secret's value can be guessed from a digest.
    shop.kubectl("scale deployment web --replicas 2").ok();
    shop.await_pods(2);
    let reviewed = plan(&shop, "", &next);
    shop.kubectl("scale deployment web --replicas 3").ok();
    assert_eq!(digest(&plan(&shop, "", &next.replace("second", "third"))), digest(&reviewed));

    let approved = |manifests: &str| shop.holdfast(&format!("{RECREATE} --approve {}", digest(&reviewed)), manifests);
    for other in [next.replace("app:1", "app:2"), site("c") + &secret("second-hush"), site("b"), site("a")] {
        shop.refuses(approved(&other), 1, "deployment/web").stderr_has("not the plan that was approved");
    }
    approved(&next).ok();
    assert_clean(&shop, "b");
    approved(&next).exits(1);
}

#[test]
fn another_object_of_the_same_name_or_another_fate_of_the_volume_is_another_plan() {
    let shop = shop_with_claim("other-plan");
    let reviewed = plan(&shop, CONSENT, &claim("new"));
    let erasing = format!("{RECREATE} {CONSENT} --old-volume delete --yes --approve {}", digest(&reviewed));
    shop.refuses(shop.holdfast(&erasing, &claim("new")), 1, "pvc/data");

    shop.apply(&settings("old", true));
    let before = plan(&shop, "", &settings("new", true));
    shop.kubectl("delete configmap settings").ok();
    shop.apply(&settings("old", true));
    assert_ne!(digest(&plan(&shop, "", &settings("new", true))), digest(&before));
}

#[test]
fn an_approved_run_that_is_killed_goes_on_under_the_same_digest() {
    let shop = Shop::new("approved-kill");
    shop.apply(&site("a"));
    shop.await_pods(1);
    shop.sandbox.write("after.yaml", site("b"));
    let words = format!("{RECREATE} after.yaml --approve {}", digest(&plan(&shop, "", &site("b"))));
    assert!(kill(&shop.sandbox, nth(9), |sandbox| shop.holdfast_in(sandbox, &words, "")));
    shop.holdfast(&format!("{RECREATE} after.yaml --approve sha256:0"), "").exits(1);
    shop.holdfast_in(&shop.sandbox, &format!("{words} --backup-dir elsewhere"), "").ok();
    assert_clean(&shop, "b");
}

#[test]
fn markdown_has_the_downtime_the_steps_and_the_digest_and_a_refused_plan_has_none() {
    let shop = shop_with_claim("markdown");
    shop.apply(&deployment("a"));
    let stopping = deployment("b").replace("spec:\n  selector", "spec:\n  strategy: {type: Recreate}\n  selector");
    let page = shop.holdfast(&format!("{RECREATE} --dry-run -o markdown --report plan.json"), &stopping).ok();
    let report: Value = serde_json::from_str(&shop.sandbox.read("plan.json")).unwrap();
    assert_eq!(report["plan"]["downtime"][0]["object"]["name"], "web");
    page.stdout_has("**Downtime:**\n\n- `Deployment")
        .stdout_has("1. save the backup")
        .stdout_has(digest(&report["plan"]));

    let held = shop.holdfast(&format!("{RECREATE} {CONSENT} --dry-run -o json"), &claim("missing")).exits(1).json();
    assert!(held["plan"]["digest"].is_null(), "{held}");
    assert!(backups(&shop.sandbox).is_empty());
}

#[test]
fn helm_approves_a_chart_that_renders_differently_each_time() {
    for helm in Helm::BOTH {
        let shop = Shop::new("approved-helm");
        let random = settings("'{{ randAlphaNum 12 }}'", false);
        install(&shop, helm, &(deployment("a") + &random));
        let upgrade = |manifests: &str, flags: &str| {
            shop.sandbox.chart("app", &(manifests.to_owned() + &random));
            shop.sandbox
                .helm(helm)
                .words("holdfast upgrade app ./app --on-change recreate -n")
                .arg(&shop.name)
                .words(flags)
        };
        let reviewed = upgrade(&deployment("b"), "--dry-run --holdfast-output json").ok().json()["plan"].take();
        assert!(reviewed["steps"].as_array().unwrap().iter().any(|step| step["action"] == "apply"), "{reviewed}");
        let approve = format!("--approve {}", digest(&reviewed));
        // The last has nothing to replace, and is another plan all the same.
        for other in [deployment("c"), deployment("a").replace("app:1", "app:2")] {
            upgrade(&other, &approve).exits(1);
        }
        shop.sandbox.helm(helm).words(&format!("holdfast uninstall app {approve} -n {}", shop.name)).exits(2);
        assert_eq!(statuses(&shop, helm), ["deployed"]);
        upgrade(&deployment("b"), &approve).ok();
        assert_eq!(statuses(&shop, helm), ["superseded", "deployed"]);
    }
}
