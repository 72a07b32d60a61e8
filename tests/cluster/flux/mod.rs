//! `holdfast flux`. Flux's controllers do not run: real kustomize applies the patches, as helm-controller has it do.

mod cluster;
mod file;
mod patches;
mod repo;
mod secrets;
mod values;

use serde_json::{Value, json};

use crate::support::flux::post_renderers;
use crate::support::{Output, Sandbox};

/// One build of kustomize for a post-renderer.
fn build(sandbox: &Sandbox, entry: &Value, manifests: &str) -> Output {
    let mut kustomization = entry["kustomize"].clone();
    kustomization["resources"] = json!(["input.yaml"]);
    sandbox.write("build/kustomization.yaml", kustomization.to_string());
    sandbox.write("build/input.yaml", manifests);
    sandbox.kustomize().words("build build").output()
}

/// The manifests after each post-renderer of the HelmRelease in `file`.
fn post_render(sandbox: &Sandbox, file: &str, manifests: &str) -> String {
    post_renderers(file).iter().fold(manifests.to_owned(), |manifests, entry| {
        let output = build(sandbox, entry, &manifests);
        assert_eq!(output.code, 0, "{output}\n{file}");
        output.stdout
    })
}
