//! Each kind of source, rendered as Argo CD's repo-server does.

use serde_json::{Value, json};

use super::{PRUNES, Repo, URL, application, web};
use crate::support::Helm;
use crate::support::files::FileServer;
use crate::support::flux::{claim, job};
use crate::support::repository::eventful;

const ECHO: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {values: {{ .Values | toJson | quote }},
  release: "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsInstall }} {{ len (lookup "v1" "Namespace" "" "") }}"}}"#;

fn values(repo: &Repo) -> Value {
    repo.manifests("shop")[0]["data"]["values"].as_str().unwrap().parse().unwrap()
}

fn names(manifests: &[Value]) -> Vec<&str> {
    manifests.iter().map(|manifest| manifest["metadata"]["name"].as_str().unwrap()).collect()
}

#[test]
fn a_charts_values_come_in_argocds_order() {
    let repo = Repo::offline();
    repo.put("charts/shop/templates/all.yaml", ECHO);
    repo.put("charts/shop/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart}");
    repo.put("charts/shop/prod.yaml", "{b: named, c: named, d: named}");
    repo.put("envs/10.yaml", "{b: pattern, e: first}");
    repo.put("envs/20.yaml", "{e: second}");
    let helm = r#"valueFiles: ['/envs/*.yaml', prod.yaml, absent.yaml], ignoreMissingValueFiles: true,
        values: 'c: text', valuesObject: {c: object, d: object},
        parameters: [{name: d, value: '$ARGOCD_APP_NAME,$$x'}, {name: count, value: '1'}, {name: text, value: '1', forceString: true}]"#;
    repo.apps(&application("shop", &format!("path: charts/shop, helm: {{{helm}}}"), ""));
    let expected =
        json!({"a": "chart", "b": "named", "c": "object", "d": "shop,$x", "e": "second", "count": 1, "text": "1"});
    assert_eq!(values(&repo), expected);
    let echo = &repo.manifests("shop")[0];
    assert_eq!(echo["data"]["release"], "shop shop true 0");
    assert_eq!(echo["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"], "shop:/ConfigMap:shop/echo");

    repo.put("charts/shop/.argocd-source-shop.yaml", "helm: {releaseName: other, parameters: []}");
    assert_eq!(repo.manifests("shop")[0]["data"]["release"], "other shop true 0");
    assert_eq!(values(&repo)["d"], "object");
}

#[test]
fn a_chart_of_a_registry_takes_its_values_from_another_source() {
    let (repo, server) = (Repo::offline(), FileServer::start(None));
    repo.helm(Helm::V4).words("package repo/charts/shop --destination packed").ok();
    repo.helm(Helm::V4).words("repo index packed").ok();
    server.put("/shop-1.0.0.tgz", std::fs::read(repo.dir().join("packed/shop-1.0.0.tgz")).unwrap());
    server.put("/index.yaml", repo.read("packed/index.yaml"));
    let chart = format!("repoURL: 'http://{}', chart: shop, targetRevision: 1.0.0", server.address);
    let sources = format!(
        "  sources:\n  - {{{chart}, helm: {{valueFiles: [$own/values/shop.yaml]}}}}\n  - {{repoURL: '{URL}', ref: own}}\n"
    );
    repo.apps(&application("shop", "", &sources));
    repo.put("values/shop.yaml", "class: gold\n");
    repo.commit();
    assert_eq!(repo.manifests("shop")[0]["spec"]["storageClassName"], "gold");
    repo.put("values/shop.yaml", "class: fast\n");
    assert_eq!(eventful(&repo.report("--base HEAD", 1)), ["PersistentVolumeClaim shop immutable"]);
}

#[test]
fn kustomize_gets_the_sources_edits() {
    let repo = Repo::offline();
    repo.put("base/kustomization.yaml", "resources: [all.yaml]\n");
    repo.put("base/all.yaml", &web("app: web"));
    repo.put(
        "overlay/kustomization.yaml",
        "resources: [../base]\nnamePrefix: own-\nimages: [{name: web, newName: mirror/web}]\n",
    );
    repo.put(
        "extra/kustomization.yaml",
        "{kind: Component, apiVersion: kustomize.config.k8s.io/v1alpha1, commonAnnotations: {a: b}}",
    );
    let edits = "namePrefix: prod-, images: ['web=*:2'], replicas: [{name: web, count: 3}], commonLabels: {env: $ARGOCD_APP_NAME},
        components: [../extra], patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/paused, value: true}'}]";
    repo.apps(&application("shop", &format!("path: overlay, kustomize: {{{edits}}}"), ""));
    let all = repo.manifests("shop");
    let built = all.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let fields = [
        "/metadata/name",
        "/metadata/annotations/a",
        "/spec/replicas",
        "/spec/paused",
        "/spec/selector/matchLabels/env",
        "/spec/template/spec/containers/0/image",
    ];
    assert_eq!(
        json!(fields.map(|field| built.pointer(field))),
        json!(["prod-web", "b", 3, true, "shop", "mirror/web:2"])
    );
}

#[test]
fn a_folder_gives_the_files_that_argocd_reads() {
    let repo = Repo::offline();
    for name in ["top", "deep/inner", "deep/left-out"] {
        repo.put(&format!("plain/{name}.yaml"), &claim(name.rsplit('/').next().unwrap(), "slow"));
    }
    repo.put("plain/json.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}"#);
    repo.put("plain/values.yaml", "replicas: 3\n");
    repo.put("plain/skipped.yaml", &format!("# +argocd:skip-file-rendering\n{}", claim("skipped", "slow")));
    repo.put("plain/windows.yml", &format!("\u{feff}{}", claim("windows", "slow").replace('\n', "\r\n")));
    repo.put("elsewhere.yaml", &claim("linked", "slow"));
    std::os::unix::fs::symlink("../elsewhere.yaml", repo.dir().join("repo/plain/link.yaml")).unwrap();
    repo.apps(&application("shop", "path: plain", ""));
    assert_eq!(names(&repo.manifests("shop")), ["json", "linked", "top", "windows"]);
    repo.apps(&application(
        "shop",
        "path: plain, directory: {recurse: true, include: '{deep/*,top.yaml}', exclude: '*left-out*'}",
        "",
    ));
    assert_eq!(names(&repo.manifests("shop")), ["inner", "top"]);
}

#[test]
fn a_hook_runs_anew_and_one_that_no_sync_runs_is_left_out() {
    let repo = Repo::offline();
    let hooks = |version: &str| {
        let hook = |name: &str, annotations: &str| {
            job(&format!("[{{name: V, value: {version}}}]"))
                .replace("migrate}", &format!("{name}, annotations: {{{annotations}}}}}"))
        };
        hook("helms", "helm.sh/hook: pre-upgrade")
            + &hook("passing", "argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded")
            + &hook("test", "helm.sh/hook: test")
    };
    repo.put("plain/all.yaml", &hooks("one"));
    repo.apps(&application("shop", "path: plain", PRUNES));
    repo.commit();
    assert_eq!(names(&repo.manifests("shop")), ["helms", "passing"]);
    repo.put("plain/all.yaml", &hooks("two"));
    repo.argocd("--base HEAD --on-change abort").ok();
}

#[test]
fn a_tag_keeps_its_files_and_what_cannot_be_followed_fails_once_it_is_touched() {
    let repo = Repo::offline();
    let tagged = application("tagged", "path: charts/shop", "").replace("HEAD", "stable");
    repo.put("jsonnet/main.jsonnet", "{}");
    repo.put("vault/all.yaml", &claim("vault", "slow"));
    let others =
        application("jsonnet", "path: jsonnet", "") + &application("vault", "path: vault, plugin: {name: vault}", "");
    repo.apps(&(tagged + &others));
    repo.commit();
    repo.git("tag stable");
    repo.put("charts/shop/values.yaml", "class: fast\n");
    assert_eq!(
        eventful(&repo.report("--base HEAD", 0)),
        ["Application jsonnet unchecked", "Application vault unchecked"]
    );
    repo.put("vault/all.yaml", &claim("vault", "fast"));
    repo.argocd("--base HEAD").exits(2).stdout_has("the plugin vault");
    repo.argocd("--base HEAD --skip Application/argocd/vault").ok();
}

#[test]
fn a_change_costs_the_renders_of_what_it_reaches_through_any_application_of_applications() {
    let repo = Repo::offline();
    let child =
        |name: &str| application(name, &format!("path: charts/shop, helm: {{valueFiles: [/values/{name}.yaml]}}"), "");
    repo.put("charts/apps/Chart.yaml", "{apiVersion: v2, name: apps, version: 1.0.0}");
    repo.put("charts/apps/templates/all.yaml", &["a", "b", "c"].map(child).concat());
    for name in ["a", "b", "c"] {
        repo.put(&format!("values/{name}.yaml"), "{}");
    }
    repo.apps(&application("apps", "path: charts/apps", ""));
    repo.commit();
    std::fs::create_dir(repo.dir().join("repo/charts/shop/charts")).unwrap();
    assert_eq!(repo.names(), ["apps", "a", "b", "c"]);
    assert_eq!(repo.renders(repo.argocd("--base HEAD"), 0), [1, 0]);
    repo.put("values/b.yaml", "class: fast");
    assert_eq!(repo.renders(repo.argocd("--base HEAD"), 1), [3, 0]);
    repo.put("charts/shop/values.yaml", "class: gold");
    assert_eq!(eventful(&repo.report("--base HEAD", 1)).len(), 3);
}
