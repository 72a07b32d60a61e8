//! `holdfast argocd` against a cluster, whose Applications tell what was last applied.

use super::{CASCADES, PRUNES, Repo, application, plane_with_argocd, sync, web};
use crate::support::Spec;
use crate::support::flux::{claim, settings};
use crate::support::repository::{bind, eventful, stopped};

#[test]
fn the_live_applications_tell_what_is_pruned_and_deleted() {
    let plane = plane_with_argocd(Spec::default());
    let repo = Repo::new(plane.sandbox());
    let shop = application(&format!("shop{CASCADES}"), "path: plain", PRUNES);
    let other = application("other", "path: other", PRUNES);
    sync(&plane, &shop, &(claim("data", "slow") + &claim("moved", "slow") + &web("app: web")));
    sync(&plane, &other, &claim("moved", "slow"));
    sync(&plane, &application("root", "path: apps", PRUNES), &(shop.clone() + &other));
    for name in ["data", "moved"] {
        bind(&plane, "shop", name);
    }
    repo.put("other/all.yaml", &claim("moved", "slow"));
    repo.apps(&(shop.clone() + &other));
    repo.put("plain/all.yaml", &(claim("data", "slow") + &web("app: web")));
    repo.argocd("--strict").ok();

    repo.put("plain/all.yaml", &web("app: web"));
    assert_eq!(stopped(&repo.report("", 1)), ["data"]);
    repo.apps(&other);
    let told = repo.argocd("").exits(1).stdout_has("it goes with Application argocd/shop").stdout.clone();
    let annotate = told.lines().find_map(|line| line.split_once("leave it behind:")).unwrap().1;
    repo.run("sh").arg("-c").arg(annotate).ok();
    repo.argocd("").ok();

    // With no Application to ask, the tracking marks tell.
    plane.kubectl("delete application other -n argocd").ok();
    repo.put("other/all.yaml", "");
    assert_eq!(stopped(&repo.report("", 1)), ["moved"]);

    repo.apps(&other.replace("kubernetes.default.svc", "east.example.com"));
    repo.argocd("").exits(2).stdout_has("--destination https://east.example.com");
    repo.argocd("--destination in-cluster").ok().stdout_has("leaves out other");
    assert_eq!(stopped(&repo.report("--destination https://east.example.com", 1)), ["moved"]);
}

#[test]
fn sync_options_decide_how_the_server_is_asked_and_the_printed_command_writes_a_job() {
    let plane = plane_with_argocd(Spec { controllers: true, ..Spec::default() });
    let repo = Repo::new(plane.sandbox());
    let shop =
        |options: &str| application("shop", "path: plain", &format!("  syncPolicy: {{syncOptions: [{options}]}}\n"));
    sync(&plane, &shop(""), &(claim("data", "slow") + &web("app: web")));
    bind(&plane, "shop", "data");
    repo.put("plain/all.yaml", &(claim("data", "slow") + &web("app: web")));
    repo.apps(&shop("ServerSideApply=true"));
    repo.argocd("--strict").ok();
    repo.apps(&shop("Replace=true"));
    assert_eq!(eventful(&repo.report("--on-change abort", 1)), ["PersistentVolumeClaim data immutable"]);

    repo.apps(&shop(""));
    let job = |value: &str| claim("data", "slow") + &settings(&serde_json::json!({"a": value}));
    sync(&plane, &shop(""), &job("old"));
    repo.put("plain/all.yaml", &job("new"));
    let report = repo.report("--on-change recreate", 1);
    repo.run("sh").arg("-c").arg(report["argocd"]["commands"][0].as_str().unwrap()).ok();
    let job = repo.report("--on-change abort", 0)["argocd"]["jobs"][0].take();
    assert_eq!(job["plan"]["changes"][0]["description"], "replace ConfigMap shop/settings");
}
