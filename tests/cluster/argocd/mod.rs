//! `holdfast argocd`. Argo CD does not run here: kubectl stands in for a sync.

mod job;
mod live;
mod pins;
mod plugin;
mod pruning;
mod rendering;
mod sets;

use holdfast::manifest::parse;
use serde_json::{Value, json};

use crate::support::flux::claim;
use crate::support::repository::{Checkout, open_definition};
use crate::support::{ControlPlane, Run, Sandbox, Spec};

const URL: &str = "https://git.example.com/fleet.git";
const PRUNES: &str = "  syncPolicy: {automated: {prune: true}}\n";
const CASCADES: &str = ", finalizers: [resources-finalizer.argocd.argoproj.io]";

/// An Application for the namespace `shop`. `name` can be followed by more of its metadata, `source` has more keys of
/// its source, and `spec` more lines.
fn application(name: &str, source: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{namespace: argocd, name: {name}}}\nspec:\n  \
         project: default\n  destination: {{server: 'https://kubernetes.default.svc', namespace: shop}}\n  \
         source: {{repoURL: '{URL}', targetRevision: HEAD, {source}}}\n{spec}"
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
    /// Its chart `charts/shop` renders a claim that is named like its release, of the class `.Values.class`.
    fn new(sandbox: Sandbox) -> Self {
        let repo = Self(Checkout(sandbox));
        repo.put("charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        repo.put("charts/shop/templates/all.yaml", &claim("'{{ .Release.Name }}'", "{{ .Values.class }}"));
        repo.put("charts/shop/values.yaml", "class: slow\n");
        repo.write("nothing.yaml", "{apiVersion: v1, kind: List, items: []}");
        repo
    }

    fn offline() -> Self {
        Self::new(Sandbox::offline())
    }

    fn apps(&self, manifests: &str) {
        self.put("apps/all.yaml", manifests);
    }

    fn argocd(&self, words: &str) -> Run {
        self.holdfast().words("argocd --repo repo --path apps").words(words)
    }

    #[track_caller]
    fn report(&self, words: &str, status: i32) -> Value {
        self.argocd(words).words("--output json").exits(status).json()
    }

    /// What one Application applies to an empty cluster.
    #[track_caller]
    fn manifests(&self, name: &str) -> Vec<Value> {
        parse(&self.argocd("--live nothing.yaml --manifests --name").arg(name).ok().stdout).unwrap()
    }

    /// The Applications that the folder leads to.
    #[track_caller]
    fn names(&self) -> Vec<String> {
        let report = self.report("--live nothing.yaml", 0);
        let applied = report["argocd"]["applied"].as_array().unwrap().iter().filter(|own| own["kind"] == "Application");
        applied.map(|own| own["name"].as_str().unwrap().to_owned()).filter(|name| !name.is_empty()).collect()
    }
}

/// A control plane of its own that serves Argo CD's kinds, with the namespaces `shop` and `argocd`.
fn plane_with_argocd(spec: Spec) -> ControlPlane {
    let plane = ControlPlane::start(spec);
    for namespace in ["shop", "argocd"] {
        plane.kubectl("create namespace").arg(namespace).ok();
    }
    let kinds = ["Application", "ApplicationSet"].map(|kind| open_definition("argoproj.io", "v1alpha1", kind));
    plane.apply("default", &kinds.concat());
    plane.kubectl("wait crd --all --for condition=established").ok();
    plane
}

/// Applies manifests as a sync does, and stores the Application with the inventory that the sync leaves.
fn sync(plane: &ControlPlane, application: &str, manifests: &str) {
    let mut application = parse(application).unwrap().remove(0);
    let namespace = application["spec"]["destination"]["namespace"].as_str().unwrap().to_owned();
    let mut resources = Vec::new();
    for mut object in parse(manifests).unwrap() {
        let api_version = object["apiVersion"].as_str().unwrap().to_owned();
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let [kind, name, owner] = [&object["kind"], &object["metadata"]["name"], &application["metadata"]["name"]]
            .map(|text| text.as_str().unwrap().to_owned());
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&namespace).to_owned();
        object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] =
            format!("{owner}:{group}/{kind}:{namespace}/{name}").into();
        plane.kubectl("apply --field-manager argocd-controller -f - -n").arg(&namespace).stdin(object.to_string()).ok();
        resources.push(json!({"group": group, "version": version, "kind": kind, "namespace": namespace, "name": name}));
    }
    application["status"] = json!({"resources": resources});
    plane.kubectl("apply --server-side --force-conflicts -f -").stdin(application.to_string()).ok();
}

/// A Deployment `web` with this label in its selector, and a Service that selects the same.
fn web(label: &str) -> String {
    format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{selector: {{matchLabels: {{{label}}}}}, \
         template: {{metadata: {{labels: {{{label}}}}}, spec: {{containers: [{{name: web, image: 'web:1'}}]}}}}}}}}\n\
         ---\n{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{selector: {{{label}}}, ports: [{{port: 80}}]}}}}\n"
    )
}
