//! `--in-place`: where a pin goes, when it is released, and when it goes again.

use holdfast::manifest::parse;
use serde_json::{Value, json};

use super::sets::{GO, set};
use super::{PRUNES, Repo, application, web};
use crate::support::flux::claim;

const LIVE: &str = "--live live.yaml";

fn with_live(claims: &[(&str, &str)]) -> Repo {
    let repo = Repo::offline();
    let claims = claims.iter().map(|(name, namespace)| claim(&format!("{name}, namespace: {namespace}"), "slow"));
    repo.write("live.yaml", String::from_iter(claims));
    repo
}

fn states(report: &Value) -> Vec<&str> {
    report["argocd"]["pins"].as_array().unwrap().iter().map(|pin| pin["state"].as_str().unwrap()).collect()
}

#[test]
fn a_pin_goes_into_its_application_alone_and_leaves_no_trace() {
    let repo = with_live(&[("shop", "shop")]);
    let before = format!(
        "# Ours.\r\n{}{}",
        application("shop", "path: charts/shop", PRUNES),
        application("new", "path: charts/shop", "")
    );
    repo.apps(&before);
    repo.put("charts/shop/values.yaml", "class: fast");
    repo.commit();
    assert_eq!(states(&repo.report(LIVE, 1)), ["missing"]);
    repo.argocd(LIVE).words("--in-place").ok();
    assert_eq!(repo.changed(), ["apps/all.yaml"]);
    let written = parse(&repo.get("apps/all.yaml")).unwrap();
    let pointers = ["/spec/storageClassName", "/metadata/annotations/holdfast~1pinned"];
    let rule =
        json!([{"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "shop", "jsonPointers": pointers}]);
    assert_eq!(written[0]["spec"]["ignoreDifferences"], rule);
    assert_eq!(written[0]["spec"]["syncPolicy"]["syncOptions"], json!(["RespectIgnoreDifferences=true"]));
    assert_eq!(written[1], parse(&before).unwrap()[1]);
    assert_eq!(states(&repo.report(LIVE, 0)), ["current"]);

    repo.put("charts/shop/values.yaml", "class: slow");
    assert_eq!(states(&repo.report(LIVE, 1)), ["needless"]);
    repo.argocd(LIVE).words("--in-place").ok();
    assert_eq!(repo.get("apps/all.yaml"), before);
}

#[test]
fn an_application_of_a_shared_base_gets_its_pin_from_the_overlay() {
    let repo = with_live(&[("shop", "shop")]);
    repo.put("base/kustomization.yaml", "resources: [all.yaml]\n");
    repo.put(
        "base/all.yaml",
        &application("shop", "path: charts/shop", "  syncPolicy: {syncOptions: [CreateNamespace=true]}\n"),
    );
    for overlay in ["apps", "staging"] {
        repo.put(&format!("{overlay}/kustomization.yaml"), "resources: [../base]\n");
    }
    repo.commit();
    repo.put("charts/shop/values.yaml", "class: fast");
    repo.argocd(LIVE).words("--in-place").ok();
    assert_eq!(repo.changed(), ["apps/kustomization.yaml", "charts/shop/values.yaml"]);
    let built = parse(&repo.kustomize().words("build repo/apps").ok().stdout).unwrap();
    assert_eq!(
        built[0]["spec"]["syncPolicy"]["syncOptions"],
        json!(["CreateNamespace=true", "RespectIgnoreDifferences=true"])
    );
    assert_eq!(states(&repo.report(LIVE, 0)), ["current"]);
    repo.put("charts/shop/values.yaml", "class: slow");
    repo.argocd(LIVE).words("--in-place").ok();
    assert!(repo.changed().iter().all(|file| file != "apps/kustomization.yaml"));
}

#[test]
fn a_generated_application_gets_a_pin_that_matches_no_siblings_object() {
    let repo = with_live(&[("a", "a")]);
    let list = "{list: {elements: [{name: a}, {name: b}]}}";
    repo.apps(&set(list, "{{name}}", "fast", ""));
    repo.argocd(LIVE).words("--in-place").ok();
    assert_eq!(states(&repo.report(LIVE, 0)), ["current"]);

    // The same claim in two clusters.
    let clusters = "{list: {elements: [{name: a, cluster: in-cluster}, {name: b, cluster: east}]}}";
    let twins = |open: &str, spec: &str| {
        let text = set(clusters, "shop-<<name}}", "fast", spec).replace("valuesObject", "releaseName: a, valuesObject");
        text.replace("in-cluster, namespace: 'shop-<<name}}'", "'<<cluster}}', namespace: a").replace("<<", open)
    };
    let words = format!("{LIVE} --destination in-cluster");
    repo.apps(&twins("{{", ""));
    repo.argocd(&words).words("--in-place").exits(1).stderr_has("only a Go template tells them apart");
    repo.apps(&twins("{{.", GO));
    repo.argocd(&words).words("--in-place").ok();
    assert_eq!(states(&repo.report(&words, 0)), ["current"]);
    assert_eq!(states(&repo.report(&format!("{LIVE} --destination east"), 1)), ["missing"]);
}

#[test]
fn an_application_that_a_chart_renders_is_told_the_entry_to_add() {
    let repo = with_live(&[("shop", "shop")]);
    repo.put("apps/Chart.yaml", "{apiVersion: v2, name: apps, version: 1.0.0}");
    repo.put("apps/templates/all.yaml", &application("shop", "path: charts/shop", ""));
    repo.put("charts/shop/values.yaml", "class: fast");
    let told = repo.argocd(LIVE).words("--in-place").exits(1).stderr;
    let entries = told.lines().find_map(|line| line.split_once("these ignoreDifferences: ")).unwrap().1;
    let spec =
        format!("  ignoreDifferences: {entries}\n  syncPolicy: {{syncOptions: [RespectIgnoreDifferences=true]}}\n");
    repo.put("apps/templates/all.yaml", &application("shop", "path: charts/shop", &spec));
    assert_eq!(states(&repo.report(LIVE, 0)), ["current"]);
}

#[test]
fn a_sync_that_only_fails_before_its_pin_has_come_is_tried_again() {
    let repo = Repo::offline();
    repo.apps(&application("shop", "path: charts/shop", PRUNES));
    repo.commit();
    repo.put("charts/shop/values.yaml", "class: fast");
    repo.argocd("--base HEAD --in-place").ok();
    // Argo CD tries a commit again only for another source.
    let name = parse(&repo.get("apps/all.yaml")).unwrap()[0]["spec"]["source"]["name"].clone();
    assert!(name.as_str().unwrap().starts_with("holdfast-"));
    repo.argocd("--base HEAD").ok();
    repo.commit();
    repo.put("charts/shop/values.yaml", "{class: fast, more: 1}");
    assert_eq!(states(&repo.report("--base HEAD", 0)), ["current"]);
}

#[test]
fn pins_whose_lateness_would_cut_a_service_off_are_released_first() {
    let repo = Repo::offline();
    repo.apps(&application("shop", "path: plain", PRUNES));
    repo.put("plain/all.yaml", &web("app: web"));
    repo.commit();
    repo.put("plain/all.yaml", &web("name: web"));
    repo.argocd("--base HEAD --in-place").exits(1).stderr_has("Merge its pins first").stderr_has("Wrote");
    repo.argocd("--base HEAD").exits(1).stdout_has("Merge its pins first");

    repo.put("plain/all.yaml", &web("app: web"));
    repo.argocd("--base HEAD").ok();
    repo.commit();
    repo.put("plain/all.yaml", &web("name: web"));
    assert_eq!(states(&repo.report("--base HEAD", 0)), ["current", "current"]);
}
