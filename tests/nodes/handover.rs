//! Whether requests fail while pods change hands.

use crate::shop::{KINDS, Shop};
use crate::support::Helm;

const RECREATE: &str = "--on-change recreate --yes --wait --timeout 10m";

fn no_request_fails_in_an_upgrade_or_its_rollback(helm: Helm) {
    let shop = Shop::install(&format!("{helm:?}").to_lowercase(), helm);
    let upgrade = format!("holdfast upgrade app ./app --set app=b,tag=2 {RECREATE}");
    for (words, app, tag) in [(upgrade, "b", 2), (format!("holdfast rollback app {RECREATE}"), "a", 1)] {
        let counts = shop.under_traffic(&format!("{helm:?}, {words}"), || {
            shop.helm(&words).ok().never_shows("Downtime");
        });
        assert!(counts.iter().all(|count| count.failed.is_empty() && count.sent > 0), "{counts:?}");
        shop.assert_runs(app, tag);
    }
    shop.helm("uninstall app").ok();
}

#[test]
fn no_request_fails_under_helm_3() {
    no_request_fails_in_an_upgrade_or_its_rollback(Helm::V3);
}

#[test]
fn no_request_fails_under_helm_4() {
    no_request_fails_in_an_upgrade_or_its_rollback(Helm::V4);
}

/// This also shows that the traffic would notice a gap.
#[test]
fn requests_fail_after_a_plain_delete_and_not_after_holdfast_recreate() {
    let shop = Shop::apply("plain");
    let counts = shop.under_traffic("holdfast recreate, then apply", || {
        shop.holdfast(&format!("recreate --on-change recreate --yes {}", shop.render("b", 2))).ok();
        shop.kubectl("apply -f rendered.yaml").ok();
    });
    assert!(counts.iter().all(|count| count.failed.is_empty() && count.sent > 0), "{counts:?}");
    shop.assert_runs("b", 2);

    let counts = shop.under_traffic("delete, then apply", || {
        shop.kubectl(&format!("delete {} --all", KINDS.join(","))).ok();
        shop.kubectl(&format!("apply -f {}", shop.render("a", 1))).ok();
    });
    assert!(counts.iter().any(|count| !count.failed.is_empty()), "{counts:?}");
    shop.kubectl("delete -f rendered.yaml").ok();
}
