//! `--image`: the Job and the hold that are written, what the check makes of them, and what the Job does by itself.

use super::*;
use crate::support::flux::{job, settings};

const WRITE: &str = "--in-place --on-change recreate --image example.test/holdfast:1";
const MOVE: &str = "--move-data --consent pvc/shop/shop";

fn deployment(label: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 0, selector: {{matchLabels: {{app: {label}}}}},
  template: {{metadata: {{labels: {{app: {label}}}}}, spec: {{containers: [{{name: main, image: web}}]}}}}}}}}\n"
    )
}

impl Repo {
    /// With no cluster, after a first commit of these manifests.
    fn released(manifests: &str, spec: &str) -> Self {
        let repo = Self::new(Sandbox::offline(), "shop");
        repo.apps("prod", &format!("  targetNamespace: shop\n{spec}"));
        repo.base(manifests);
        repo.commit();
        repo
    }

    fn job_file(&self) -> Option<String> {
        let names = std::fs::read_dir(self.dir().join("repo/clusters/prod")).unwrap();
        let mut names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.find(|name| name.starts_with("holdfast-run-")).map(|name| format!("clusters/prod/{name}"))
    }

    fn job_objects(&self) -> Vec<Value> {
        parse(&self.get(&self.job_file().unwrap())).unwrap()
    }

    fn intent(&self) -> String {
        let stored = self.job_objects().into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
        stored["data"]["intent.yaml"].as_str().unwrap().to_owned()
    }
}

#[test]
fn a_shared_release_is_held_in_this_clusters_overlay_and_the_check_follows_its_job() {
    let repo = Repo::released(&release("shop", ""), "");
    repo.base(&release("shop", "  values: {class: fast}\n"));
    repo.flux("--base main").words(WRITE).exits(1);
    assert_eq!(repo.job_file(), None, "a claim needs consent");

    repo.flux("--base main").words(WRITE).words(MOVE).ok();
    let file = repo.job_file().unwrap();
    assert_eq!(repo.changed(), ["apps/base/all.yaml", "apps/prod/kustomization.yaml", &file]);
    assert!(repo.get(&file).contains("#   replace PersistentVolumeClaim shop/shop"), "{}", repo.get(&file));
    assert!(repo.get(&file).contains("  intent.yaml: |\n    apiVersion: holdfast/v1\n"));
    let name = &repo.job_objects().pop().unwrap()["metadata"]["name"];
    assert_eq!(repo.built_apps("prod")[0]["spec"]["valuesFrom"], json!([{"kind": "ConfigMap", "name": name}]));
    assert_eq!(repo.built_apps("staging")[0]["spec"]["valuesFrom"], Value::Null);
    repo.flux("--base main --check").ok().stdout_has("holds HelmRelease shop/shop back");
    repo.flux("--base main").words(WRITE).words(MOVE).ok().never_shows("Wrote");

    repo.base(&release("shop", "  values: {class: faster}\n"));
    repo.flux("--base main --check").exits(1).stdout_has("no longer matches");
    repo.flux("--base main").words(WRITE).ok();
    assert!(repo.job_file().unwrap() != file && repo.intent().contains("faster"));

    repo.base(&release("shop", ""));
    repo.flux("--base main --check").exits(1).stdout_has("no longer matches");
    repo.flux("--base main --in-place").ok();
    assert!(repo.job_file().is_none() && !repo.get("apps/prod/kustomization.yaml").contains("holdfast"));
}

#[test]
fn under_force_the_hold_is_a_commit_of_its_own() {
    let repo = Repo::released(&deployment("old"), "  force: true\n");
    repo.base(&deployment("new"));
    repo.flux("--base main").words(WRITE).exits(1).stderr_has("only the hold is written");
    assert_eq!(repo.job_file(), None);
    repo.flux("--base main").words(WRITE).exits(1).stderr_has("only the hold is written");
    repo.flux("--base main --check --on-change recreate").exits(1);

    repo.base(&deployment("old"));
    repo.flux("--base main --check").ok();
    repo.commit();
    repo.base(&deployment("new"));
    repo.flux("--base main").words(WRITE).ok();
    let name = repo.job_objects().pop().unwrap()["metadata"]["name"].take();
    assert!(repo.get("clusters/prod/apps.yaml").contains(name.as_str().unwrap()));
    repo.flux("--base main --check").ok();
}

#[test]
fn a_chart_that_changes_with_the_commit_is_held_first() {
    let repo = Repo::released(&release("shop", ""), "");
    repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.1.0}");
    repo.put("charts/shop/values.yaml", "class: fast\n");
    repo.flux("--base main").words(WRITE).words(MOVE).exits(1).stderr_has("its chart's source can start the upgrade");
    assert_eq!(repo.job_file(), None);
}

#[test]
fn no_value_of_a_secret_or_a_variable_enters_the_intent() {
    let secret = |value: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: key}}, immutable: true, stringData: {{key: {value}}}}}\n"
        )
    };
    let repo = Repo::released(&(secret("first-hunter2") + &job("[{name: KEY, value: third-hunter2}]")), "");
    repo.base(&(secret("second-hunter2") + &job("[{name: KEY, value: fourth-hunter2}]")));
    repo.flux("--base main --consent secret/shop/key").words(WRITE).ok().never_shows("hunter2");
    assert!(!repo.get(&repo.job_file().unwrap()).contains("hunter2"));
    assert!(repo.intent().contains("action: unlock") && repo.intent().contains("action: delete"));
}

#[test]
fn data_is_not_promised_a_way_out_of_a_renamed_release() {
    let repo = Repo::released(&release("shop", ""), "");
    repo.base(&release("store", ""));
    let output = repo.flux("--base main --renamed shop=store").words(WRITE).words(MOVE).exits(1);
    output.never_shows("flux suspend");
    assert_eq!(repo.changed(), ["apps/base/all.yaml"]);
}

/// A Kustomization has applied `before`, and the Job for `after` is written.
fn merged(plane: ControlPlane, before: &str, after: &str) -> (ControlPlane, Repo) {
    let repo = Repo::new(plane.sandbox(), "shop");
    plane.kubectl("apply -n shop --server-side --field-manager kustomize-controller -f -").stdin(before).ok();
    plane.apply("flux-system", &repo.get("clusters/prod/apps.yaml"));
    repo.base(after);
    repo.flux(WRITE).ok();
    repo.write("intent.yaml", repo.intent());
    (plane, repo)
}

/// Applies the cluster's folder but for the Job, and gives the Job's command, with its account.
fn job_of(plane: &ControlPlane, repo: &Repo) -> Run {
    let mut objects = repo.job_objects();
    let name = objects.pop().unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    objects.extend(parse(&repo.get("clusters/prod/apps.yaml")).unwrap());
    plane.kubectl("apply -f -").stdin(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).ok();
    let mut config = plane.config();
    config["users"][0]["user"] =
        json!({"token": plane.kubectl("create token -n flux-system").arg(name).ok().stdout.trim()});
    let account = repo.with_kubeconfig(repo.write("account", config.to_string()));
    account.holdfast().words("job intent.yaml --backup-dir backups")
}

fn is_held(plane: &ControlPlane) -> bool {
    let hold = plane.get("flux-system", "kustomization/apps")["spec"]["postBuild"]["substituteFrom"][0]["name"].take();
    plane.find("flux-system", &format!("configmap/{}", hold.as_str().unwrap())).is_none()
}

#[test]
fn after_the_job_the_applier_goes_through() {
    let all = |value: &str| settings(&json!({"key": value})) + &job(&format!("[{{name: KEY, value: {value}}}]"));
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    let (plane, repo) = merged(with_flux(plane), &all("old"), &all("new"));
    let apply =
        || plane.kubectl("apply -n shop --server-side --field-manager kustomize-controller --force-conflicts -f -");
    apply().stdin(all("new")).exits(1);
    job_of(&plane, &repo).ok().never_shows("cannot");
    assert!(!is_held(&plane));
    apply().stdin(all("new")).ok();
    repo.flux("--check").ok();

    job_of(&plane, &repo).ok().stderr_has("has run before");
    assert_eq!(plane.get("shop", "jobs")["items"].as_array().unwrap().len(), 1);
}

#[test]
fn it_writes_nothing_where_live_state_is_not_what_it_expects_and_lets_a_new_cluster_start() {
    let (plane, repo) = merged(plane_with_flux(), &deployment("old"), &deployment("new"));
    plane.kubectl("delete deployment web -n shop").ok();
    plane.apply("shop", &deployment("other"));
    let before = plane.get("shop", "deployment/web");
    job_of(&plane, &repo).exits(1).stderr_has("neither those that the intent starts from");
    assert!(is_held(&plane) && plane.get("shop", "deployment/web") == before);

    plane.kubectl("delete deployment web -n shop").ok();
    job_of(&plane, &repo).ok().stderr_has("Nothing is left to replace");
    assert!(!is_held(&plane) && plane.find("shop", "deployment/web").is_none());
}

#[test]
fn an_intent_of_the_first_version_is_carried_out() {
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    plane.kubectl("create namespace shop").ok();
    plane.apply("shop", &deployment("old"));
    let sandbox = plane.sandbox();
    let intent = include_str!("../../../fixtures/intent-v1.yaml");
    let run = |text: &str| sandbox.holdfast().words("job --backup-dir backups").arg(sandbox.write("intent.yaml", text));
    run(&intent.replace("holdfast/v1", "holdfast/v2")).exits(2).stderr_has("no Intent of holdfast/v1");
    run(&format!("\u{feff}{}", intent.replace('\n', "\r\n"))).ok();
    assert_eq!(plane.get("shop", "deployment/web")["spec"]["selector"]["matchLabels"], json!({"app": "new"}));
}
