//! `holdfast flux --repo`, on a repository with two clusters that share a base.

mod base;
mod charts;
mod cost;
mod following;
mod job;
mod late;
mod lookup;
mod placing;
mod pruning;
mod record;
mod resource_sets;
mod sources;
mod status;
mod unasked;
mod uninstall;
mod unread;

use holdfast::manifest::{parse, to_yaml};
use serde_json::{Value, json};

use crate::support::flux::claim;
use crate::support::repository::{Checkout, bind, eventful, open_definition, stopped};
use crate::support::{ControlPlane, Run, Sandbox, Spec};

const SOURCE: &str = "{kind: GitRepository, name: flux-system, namespace: flux-system}";
const NOTHING: &str = "{apiVersion: v1, kind: List, items: []}";

/// A Flux Kustomization, with more keys of its spec in flow style.
fn kustomization(name: &str, path: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec:\n  path: ./{path}\n  prune: true\n  sourceRef: {SOURCE}\n{spec}"
    )
}

/// A HelmRelease of the chart in `charts/shop`, with more lines of its spec.
fn release(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}}}\n\
         spec:\n  interval: 1h\n  chart: {{spec: {{chart: ./charts/shop, sourceRef: {SOURCE}}}}}\n{spec}"
    )
}

struct Repo(Checkout);

impl std::ops::Deref for Repo {
    type Target = Checkout;

    fn deref(&self) -> &Checkout {
        &self.0
    }
}

impl Repo {
    /// The clusters `prod` and `staging` apply `apps/CLUSTER` to a namespace, and both build on `apps/base`. The chart
    /// renders a claim that is named like its release, of the class `.Values.class`.
    fn new(sandbox: Sandbox, namespace: &str) -> Self {
        let repo = Self(Checkout(sandbox));
        repo.chart(
            "repo/charts/shop",
            &claim("{{ .Release.Name }}", "{{ .Values.class }}")
                .replace("name: {{ .Release.Name }}}", "name: {{ .Release.Name }} }"),
        );
        repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        repo.put("charts/shop/values.yaml", "class: slow\n");
        for cluster in ["prod", "staging"] {
            repo.put(
                &format!("clusters/{cluster}/sync.yaml"),
                &kustomization("flux-system", &format!("clusters/{cluster}"), ""),
            );
            repo.apps(cluster, &format!("  targetNamespace: {namespace}\n"));
            repo.put(&format!("apps/{cluster}/kustomization.yaml"), "resources: [../base]\n");
        }
        repo.base(&release("shop", ""));
        repo
    }

    /// With no cluster. These objects are live in the namespace `shop`.
    fn offline(live: &str) -> Self {
        let repo = Self::new(Sandbox::offline(), "shop");
        let place = |mut object: Value| {
            object["metadata"].as_object_mut().unwrap().entry("namespace").or_insert("shop".into());
            format!("---\n{}", to_yaml(&object))
        };
        let objects = String::from_iter(parse(live).unwrap().into_iter().map(place));
        repo.write("live.yaml", if objects.is_empty() { NOTHING } else { &objects });
        repo
    }

    fn apps(&self, cluster: &str, spec: &str) {
        self.put(&format!("clusters/{cluster}/apps.yaml"), &kustomization("apps", &format!("apps/{cluster}"), spec));
    }

    fn base(&self, manifests: &str) {
        self.put("apps/base/kustomization.yaml", "resources: [all.yaml]\n");
        self.put("apps/base/all.yaml", manifests);
    }

    fn flux(&self, words: &str) -> Run {
        let live =
            if self.dir().join("live.yaml").exists() && !words.contains("--base") { "--live live.yaml" } else { "" };
        self.holdfast().words(&format!("flux --repo repo --path clusters/prod {live} {words}"))
    }

    #[track_caller]
    fn report(&self, words: &str, status: i32) -> Value {
        self.flux(words).words("--output json").exits(status).json()
    }

    /// What one HelmRelease or Kustomization applies.
    #[track_caller]
    fn manifests(&self, name: &str) -> Vec<Value> {
        parse(&self.flux("--manifests --name").arg(name).ok().stdout).unwrap()
    }

    /// What real kustomize builds for a Flux Kustomization, with its patches.
    fn built(&self, kustomization: &Value) -> Vec<Value> {
        let spec = &kustomization["spec"];
        let resources = [format!("../repo/{}", spec["path"].as_str().unwrap())];
        self.write("build/kustomization.yaml", json!({"resources": resources, "patches": spec["patches"]}).to_string());
        parse(&self.kustomize().words("build build").ok().stdout).unwrap()
    }

    fn built_apps(&self, cluster: &str) -> Vec<Value> {
        self.built(&parse(&self.get(&format!("clusters/{cluster}/apps.yaml"))).unwrap()[0])
    }
}

/// A control plane of its own that serves Flux's kinds, with the namespaces `shop` and `flux-system`.
fn plane_with_flux() -> ControlPlane {
    with_flux(ControlPlane::start(Spec::default()))
}

fn with_flux(plane: ControlPlane) -> ControlPlane {
    plane.kubectl("create namespace shop").ok();
    plane.kubectl("create namespace flux-system").ok();
    let kinds = open_definition("kustomize.toolkit.fluxcd.io", "v1", "Kustomization")
        + &open_definition("helm.toolkit.fluxcd.io", "v2", "HelmRelease");
    plane.apply("default", &kinds);
    plane.kubectl("wait crd --all --for condition=established").ok();
    plane
}
