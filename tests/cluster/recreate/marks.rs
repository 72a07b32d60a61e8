//! The marks that other appliers act on.

use serde_json::Value;

use super::claims::{CONSENT, shop_with_claim};
use super::manifests::*;
use super::shop::Shop;

fn annotations(stream: &str) -> Value {
    holdfast::manifest::parse(stream).unwrap()[0]["metadata"]["annotations"].clone()
}

#[test]
fn each_applier_gets_its_own_mark_and_it_goes_with_the_conflict() {
    for (applier, key, value) in [
        ("flux", "kustomize.toolkit.fluxcd.io/force", "enabled"),
        ("argocd", "argocd.argoproj.io/sync-options", "Force=true"),
        ("kapp", "kapp.k14s.io/update-strategy", "fallback-on-replace"),
    ] {
        let shop = Shop::new("marks");
        shop.apply(&deployment("a"));
        let (old, filter) = (shop.uid("deployment/web"), format!("--on-change recreate --mark-for {applier}"));
        let marked = shop.holdfast(&filter, &deployment("b")).ok().stdout;
        assert_eq!(
            (&annotations(&marked)[key], &annotations(&marked)["holdfast/recreate"]),
            (&value.into(), &old.clone().into())
        );
        assert_eq!(shop.uid("deployment/web"), old);

        shop.holdfast("recreate --yes", &marked).ok();
        assert!(!shop.get("deployment/web").to_string().contains(key));
        assert_eq!(annotations(&shop.holdfast(&filter, &marked).ok().stdout), Value::Null);
    }
}

#[test]
fn a_mark_for_an_earlier_object_deletes_no_later_one() {
    let shop = Shop::new("stale");
    shop.apply(&deployment("a"));
    let marked = shop.holdfast("--on-change recreate", &deployment("b")).ok().stdout;
    shop.kubectl("delete deployment web").ok();
    shop.apply(&deployment("c"));
    shop.refuses(shop.holdfast("recreate --yes", &marked), 1, "deployment/web");
}

#[test]
fn no_mark_lets_a_cascade_take_claims_along() {
    let shop = shop_with_claim("cascade");
    shop.apply(&stateful_set("a", "1Gi"));
    let filter = |flags: &str, manifests: &str| {
        shop.holdfast(&format!("--on-change recreate --mark-for flux {flags}"), manifests)
    };
    filter("", &stateful_set("b", "1Gi")).exits(1).no_stdout().stderr_has("whenDeleted: Delete");
    filter("", &claim("new")).exits(1).no_stdout();
    filter(CONSENT, &claim("new")).exits(1).no_stdout().stderr_has("not set to Retain");
    shop.recreate("--mark-for flux", &stateful_set("b", "1Gi")).ok();
}
