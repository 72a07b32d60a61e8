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
    repo.flux("--base main --check -o markdown")
        .ok()
        .stdout_has("- replace PersistentVolumeClaim shop/shop for its spec");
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
fn a_renamed_release_is_held_first_and_its_claim_is_moved() {
    let repo = Repo::released(&release("shop", ""), "");
    repo.base(&release("store", ""));
    // No workload tells which claim takes its place.
    repo.flux("--base main").words(WRITE).words(MOVE).exits(1).stderr_has("--renamed names one");
    assert_eq!(repo.changed(), ["apps/base/all.yaml"]);

    let write = || repo.flux("--base main --renamed shop=store").words(WRITE).words(MOVE);
    write().exits(1).stderr_has("only the hold is written");
    repo.base(&release("shop", ""));
    repo.commit();
    repo.base(&release("store", "  install: {remediation: {retries: 1}}\n"));
    write().exits(1).stderr_has("If the install fails");
    repo.base(&release("store", ""));
    write().ok();
    let job = repo.report("--base main", 0)["flux"]["jobs"][0].take();
    let changes =
        ["give the data of PersistentVolumeClaim shop/shop to store", "suspend HelmRelease shop/shop meanwhile"];
    assert_eq!(job["changes"], json!(changes));
    repo.base(&release("store", "  values: {class: fast}\n"));
    repo.flux("--base main --check").exits(1).stdout_has("no longer matches");
}

#[test]
fn two_renders_are_enough_to_write_and_check_the_job_of_a_rename() {
    let template = "{{- $spec := `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }` }}
{{- $claim := .Values.claim | default `data` }}
apiVersion: apps/v1
kind: {{ .Values.kind | default `Deployment` }}
metadata: {name: {{ .Values.name | default `db` }} }
spec:
  selector: {matchLabels: {app: db} }
  template:
    metadata: {labels: {app: db} }
    spec:
      containers: [{name: db, image: db, volumeMounts: [{name: {{ $claim }}, mountPath: /data}]}]
{{- if .Values.kind }}
  volumeClaimTemplates: [{metadata: {name: {{ $claim }} }, spec: {{ $spec }} }]
{{- else }}
      volumes: [{name: {{ $claim }}, persistentVolumeClaim: {claimName: {{ $claim }} } }]
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: {{ $claim }} }, spec: {{ $spec }} }
{{- end }}";
    for (before, after, consent) in [
        ("", "claim: files", "pvc/shop/data"),
        ("", "claim: files, name: store", "pvc/shop/data"),
        ("", "kind: StatefulSet", "pvc/shop/data"),
        ("kind: StatefulSet", "kind: StatefulSet, name: store", "sts/shop/db"),
        ("kind: StatefulSet", "kind: StatefulSet, claim: files", "sts/shop/db"),
    ] {
        let with = |values: &str| release("shop", &format!("  values: {{{values}}}\n"));
        let repo = Repo::released(&with(before), "");
        repo.put("charts/shop/templates/all.yaml", template);
        repo.commit();
        repo.base(&with(after));
        repo.flux("--base main --check").exits(1).stdout_has("--move-data --consent");
        repo.flux("--base main").words(WRITE).exits(1).never_shows("Wrote");
        repo.flux("--base main --move-data --consent").arg(consent).words(WRITE).ok();
        repo.flux("--base main --check").ok().stdout_has("holds HelmRelease shop/shop back");
    }
}

#[test]
fn a_set_does_not_start_empty_under_another_release_name() {
    let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: '{{ .Release.Name }}'}, spec: {
  selector: {matchLabels: {app: db} }, serviceName: db,
  template: {metadata: {labels: {app: db} }, spec: {containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]} },
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }]} }";
    let repo = Repo::released(&release("shop", ""), "");
    repo.put("charts/shop/templates/all.yaml", set);
    repo.commit();
    for renamed in [release("store", ""), release("shop", "  releaseName: store\n")] {
        repo.base(&renamed);
        repo.flux("--base main").exits(1).stdout_has("would put data out of reach").never_shows("--on-change pin");
        repo.flux("--base main --consent sts/shop/shop").ok();
        repo.flux("--base main --move-data --consent sts/shop/shop").exits(1).stdout_has("that takes a Job");
    }
    repo.flux("--base main --move-data --consent sts/shop/shop").words(WRITE).ok();
    assert!(repo.intent().contains("data-shop-*") && repo.intent().contains("data-store-*"), "{}", repo.intent());
    repo.flux("--base main").ok();
}

#[test]
fn a_job_that_stays_keeps_the_namespace_that_it_shared() {
    let both = |classes: [&str; 2]| {
        let [one, two] = classes.map(|class| format!("  values: {{class: {class}}}\n"));
        release("shop", &one) + &release("store", &two)
    };
    let repo = Repo::released(&both(["slow", "slow"]), "");
    repo.base(&both(["fast", "fast"]));
    repo.flux("--base main --consent pvc/shop/store").words(WRITE).words(MOVE).ok();
    repo.base(&both(["slow", "fast"]));
    repo.flux("--base main --in-place").ok();
    assert_eq!(repo.job_objects().iter().filter(|object| object["kind"] == "Namespace").count(), 1);
}

/// A Kustomization has applied `before`, and the Job for `after` is written.
fn merged(plane: ControlPlane, before: &str, after: &str, flags: &str) -> (ControlPlane, Repo) {
    let repo = Repo::new(plane.sandbox(), "shop");
    plane.kubectl("apply -n shop --server-side --field-manager kustomize-controller -f -").stdin(before).ok();
    plane.apply("flux-system", &repo.get("clusters/prod/apps.yaml"));
    repo.base(after);
    repo.flux(WRITE).words(flags).ok();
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
    let (plane, repo) = merged(with_flux(plane), &all("old"), &all("new"), "");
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
fn it_replaces_a_binding_a_custom_resource_a_volume_and_a_pod_with_its_own_rights() {
    let plane = with_flux(ControlPlane::start(Spec { controllers: true, ..Spec::default() }));
    let mut definition = parse(&open_definition("example.test", "v1", "Cache")).unwrap().remove(0);
    let engine = json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"engine": engine}}}});
    plane.apply("shop", &definition.to_string());
    plane.kubectl("wait crd --all --for condition=established").ok();
    let all = |word: &str| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: team}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {word}}}}}
---\n{{apiVersion: example.test/v1, kind: Cache, metadata: {{name: main}}, spec: {{engine: {word}}}}}
---\n{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: share}}, spec: {{accessModes: [ReadWriteMany],
  capacity: {{storage: 1Gi}}, nfs: {{server: {word}.test, path: /}}}}}}
---\n{{apiVersion: v1, kind: Pod, metadata: {{name: task}}, spec: {{containers: [{{name: main, image: task, args: [{word}]}}]}}}}\n"
        )
    };
    let flags = "--consent cache/shop/main --consent pv/share --commit-free-text";
    let (plane, repo) = merged(plane, &all("view"), &all("edit"), flags);
    job_of(&plane, &repo).ok().never_shows("cannot");
    plane.kubectl("apply -n shop --server-side --field-manager kustomize-controller -f -").stdin(all("edit")).ok();
}

#[test]
fn it_writes_nothing_where_live_state_is_not_what_it_expects_and_lets_a_new_cluster_start() {
    let (plane, repo) = merged(plane_with_flux(), &deployment("old"), &deployment("new"), "");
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
