//! `--image`: where an Application's Job is written, and what the check makes of it.

use super::*;

const WRITE: &str = "--base main --in-place --on-change recreate --image example.test/holdfast:1";
const MOVE: &str = "--move-data --consent pvc/shop/shop";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// After a first commit of the Application `shop` with this source, and of a Deployment in the folder `web`.
fn released(source: &str, spec: &str) -> Repo {
    let repo = Repo::offline();
    repo.apps(&application("shop", source, spec));
    repo.put("web/all.yaml", &web("app: old"));
    repo.commit();
    repo
}

fn job_in(repo: &Repo) -> Option<Value> {
    repo.manifests("shop").into_iter().find(|object| object["kind"] == "Job")
}

fn remove_spent_job(repo: &Repo) {
    let metadata = json!({"name": job_in(repo).unwrap()["metadata"]["name"], "namespace": "shop"});
    repo.write("spent.yaml", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string());
    repo.argocd("--live spent.yaml --in-place").ok();
}

#[test]
fn a_folder_gets_its_job_in_a_wave_before_all_others() {
    for overlay in [None, Some("# Ours.\nnamespace: shop\nresources:\n  - all.yaml\n")] {
        let repo = released("path: web", PRUNES);
        overlay.inspect(|overlay| repo.put("web/kustomization.yaml", overlay));
        let early = |wave: i32| {
            web("app: new").replacen("name: web", &format!("name: web, annotations: {{{WAVE}: '{wave}'}}"), 1)
        };
        repo.put("web/all.yaml", &early(-3));
        repo.argocd(WRITE).ok();
        assert_eq!(job_in(&repo).unwrap()["metadata"]["annotations"][WAVE], "-4");
        assert!(repo.changed().iter().all(|file| file.starts_with("web/")));
        repo.argocd("--base main").ok().stdout_has("keep Service shop/web on its pods");
        repo.argocd(WRITE).ok().never_shows("Wrote");

        for stale in [early(-4), web("app: other"), web("app: old")] {
            repo.put("web/all.yaml", &stale);
            repo.argocd("--base main").exits(1).stdout_has("no longer matches");
        }
        repo.argocd("--base main --in-place").ok();
        assert_eq!(job_in(&repo), None);
        overlay.inspect(|overlay| assert_eq!(repo.get("web/kustomization.yaml"), *overlay));
    }
}

#[test]
fn a_change_to_the_spec_brings_its_job_in_one_more_source() {
    let repo = released("path: charts/shop", PRUNES);
    repo.apps(&application("shop", "path: charts/shop, helm: {valuesObject: {class: fast}}", PRUNES));
    repo.argocd(WRITE).words(MOVE).ok();
    let name = job_in(&repo).unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    let source = parse(&repo.get("apps/all.yaml")).unwrap()[0]["spec"]["sources"][1].take();
    assert_eq!(source, json!({"repoURL": URL, "targetRevision": "HEAD", "path": format!("holdfast-jobs/{name}")}));
    repo.argocd("--base main").ok();

    repo.put("charts/shop/values.yaml", "class: other\n");
    repo.argocd("--base main").exits(1);
    repo.argocd(WRITE).exits(1).stderr_has("in a commit of their own");
}

#[test]
fn a_change_to_a_charts_files_takes_the_source_first() {
    let repo = released("path: charts/shop", PRUNES);
    repo.put("charts/shop/values.yaml", "class: fast\n");
    for _ in 0..2 {
        repo.argocd(WRITE).words(MOVE).exits(1).stderr_has("only that source is written");
        assert_eq!(job_in(&repo), None);
    }
    repo.git("checkout charts");
    repo.argocd("--base main").ok();
    repo.commit();
    repo.put("charts/shop/values.yaml", "class: fast\n");
    repo.argocd(WRITE).words(MOVE).ok();
    assert!(job_in(&repo).is_some() && !repo.changed().contains(&"apps/all.yaml".to_owned()));
    repo.argocd("--base main").ok();
}

#[test]
fn a_folder_that_is_shared_or_that_labels_its_objects_gets_no_job() {
    let shared = application("shop", "path: web", "")
        + &application("twin", "path: web", "").replace("namespace: shop", "namespace: twin");
    let labelled = application("shop", "path: web, kustomize: {commonLabels: {team: a}}", "");
    for applications in [shared, labelled] {
        let repo = released("path: web", "");
        repo.apps(&applications);
        repo.put("web/kustomization.yaml", "resources: [all.yaml]\n");
        repo.commit();
        repo.put("web/all.yaml", &web("app: new"));
        repo.argocd(WRITE).exits(1).stderr_has("only that source is written");
        assert_eq!(repo.changed(), ["apps/all.yaml", "web/all.yaml", "holdfast-jobs/"]);
    }
}

#[test]
fn options_under_which_a_sync_would_not_wait_go_in_a_first_commit_and_come_back() {
    let diffs = "shop, annotations: {argocd.argoproj.io/compare-options: 'IgnoreExtraneous,ServerSideDiff=true'}";
    let selective = "  syncPolicy: {syncOptions: [ApplyOutOfSyncOnly=true]}\n";
    for (name, spec, danger) in [(diffs, "", "server-side diff"), ("shop", selective, "ApplyOutOfSyncOnly")] {
        let repo = released("path: web", "  revisionHistoryLimit: 1\n");
        repo.apps(&application(name, "path: web", spec));
        repo.commit();
        let before = parse(&repo.get("apps/all.yaml")).unwrap();
        repo.put("web/all.yaml", &web("app: new"));
        repo.argocd(WRITE).exits(1).stderr_has(danger).stderr_has("Merge that without the change");
        assert_eq!(repo.changed(), ["apps/all.yaml", "web/all.yaml"]);
        repo.git("checkout web");
        repo.commit();

        repo.put("web/all.yaml", &web("app: new"));
        repo.argocd(WRITE).ok();
        repo.argocd("--base main").ok();
        repo.commit();
        remove_spent_job(&repo);
        assert_eq!((job_in(&repo), parse(&repo.get("apps/all.yaml")).unwrap()), (None, before));
    }
}

#[test]
fn no_job_is_written_that_would_come_before_its_namespace() {
    let repo = released("path: web", "");
    repo.put("web/all.yaml", &(web("app: new") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"));
    repo.argocd(WRITE).exits(1).stderr_has("No Job can resolve").stderr_has(WAVE);
    assert_eq!(repo.changed(), ["web/all.yaml"]);
}

#[test]
fn one_application_of_a_set_gets_a_job_and_the_others_do_not() {
    let set = |class: &str| {
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{namespace: argocd, name: all}}\nspec:
  generators: [{{list: {{elements: [{{app: shop, class: {class}}}, {{app: twin, class: slow}}]}}}}]
  template:\n    metadata: {{name: '{{{{app}}}}'}}\n    spec:\n      project: default
      destination: {{server: 'https://kubernetes.default.svc', namespace: shop}}
      source: {{repoURL: '{URL}', path: charts/shop, helm: {{valuesObject: {{class: '{{{{class}}}}'}}}}}}\n"
        )
    };
    let repo = released("path: web", "");
    repo.apps(&set("slow"));
    repo.commit();
    repo.apps(&set("fast"));
    repo.argocd(WRITE).words(MOVE).ok();
    assert!(job_in(&repo).is_some() && repo.manifests("twin").len() == 1);
    repo.argocd("--base main").ok();
    repo.commit();
    remove_spent_job(&repo);
    assert_eq!(parse(&repo.get("apps/all.yaml")).unwrap(), parse(&set("fast")).unwrap());
}

#[test]
fn an_application_in_a_shared_base_gets_its_source_in_the_overlay() {
    let shop = |class: &str| {
        application("shop", &format!("path: charts/shop, helm: {{valuesObject: {{class: {class}}}}}"), "")
    };
    let repo = Repo::offline();
    repo.put("base/all.yaml", &shop("slow"));
    repo.put("base/kustomization.yaml", "resources: [all.yaml]\n");
    repo.put("apps/kustomization.yaml", "resources: [../base]\n");
    repo.commit();
    repo.put("base/all.yaml", &shop("fast"));
    repo.argocd(WRITE).words(MOVE).ok();
    assert!(job_in(&repo).is_some() && repo.get("base/all.yaml") == shop("fast"));
    repo.put("base/all.yaml", &shop("faster"));
    repo.argocd("--base main").exits(1).stdout_has("no longer matches");
    repo.put("base/all.yaml", &shop("slow"));
    repo.argocd("--base main --in-place").ok();
    assert_eq!(repo.changed(), [""; 0]);
}

#[test]
fn a_job_takes_the_place_of_pins() {
    let repo = released("path: charts/shop", PRUNES);
    repo.apps(&application("shop", "path: charts/shop, helm: {valuesObject: {class: fast}}", PRUNES));
    repo.argocd("--base main --in-place").ok();
    assert!(repo.get("apps/all.yaml").contains("ignoreDifferences"));
    repo.argocd(WRITE).words(MOVE).ok();
    assert!(job_in(&repo).is_some() && !repo.get("apps/all.yaml").contains("ignoreDifferences"));
    repo.argocd("--base main").ok();
}
