//! helmfile, which names the post-renderer for each release and hides most of what Helm writes.

use serde_json::json;

use super::{Release, under_both};
use crate::support::{Helm, root, tools};

under_both!(helmfile_shows_an_abort_and_a_pin);
under_both!(helmfile_recreates_through_the_example_script);

fn helmfile_shows_an_abort_and_a_pin(helm: Helm) {
    let release = Release::with_conflict(helm, "helmfile");
    let helmfile = |action: &str, command: &str| {
        let entry = json!({
            "name": "app", "namespace": release.namespace, "chart": "./new",
            "postRenderer": "holdfast", "postRendererArgs": [format!("--on-change={action}")],
        });
        release.sandbox.write("helmfile.yaml", holdfast::manifest::to_yaml(&json!({"releases": [entry]})));
        let run = release.sandbox.run(tools::program("kube", "helmfile")).with_helm(helm);
        release.with_post_renderer(run).env("HELM_NAMESPACE", "stale").arg(command)
    };
    helmfile("abort", "sync").exits(1).stderr_has(&format!("Deployment {}/web cannot be updated", release.namespace));
    assert_eq!(release.history(), ["deployed"]);
    helmfile("pin", "template").ok().stderr_has("pinned: Deployment").stdout_has("holdfast/pinned");
    helmfile("pin", "sync").ok().stderr_has("pinned: Deployment");
    assert_eq!(
        release.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"],
        "example.com/web:new"
    );
}

#[test]
fn the_example_installs_and_then_pins() {
    let plane = crate::support::ControlPlane::start(crate::support::Spec::default());
    let sandbox = plane.sandbox();
    sandbox.holdfast().words("install helm").ok();
    sandbox.run("cp").arg("-r").arg(root().join("examples")).arg(".").ok();
    let helmfile =
        || sandbox.run(tools::program("kube", "helmfile")).current_dir(sandbox.dir().join("examples/helmfile"));
    helmfile().arg("sync").ok();
    helmfile().words("sync --set storageClass=replicated").ok();
    assert_eq!(plane.get("shop", "pvc/orders")["spec"]["storageClassName"], "local");
}

fn helmfile_recreates_through_the_example_script(helm: Helm) {
    let release = Release::with_conflict(helm, "helmfile-recreates");
    release.sandbox.holdfast().with_helm(helm).words("install helm").ok();
    let entry = json!({
        "name": "app", "namespace": release.namespace, "chart": "./new", "kubeContext": "local",
        "postRenderer": "holdfast", "postRendererArgs": ["--on-change=recreate", "--yes"],
    });
    let file = json!({"helmBinary": root().join("examples/helmfile/helm-holdfast"), "releases": [entry]});
    release.sandbox.write("helmfile.yaml", holdfast::manifest::to_yaml(&file));
    let old = release.get("deployment/web");
    release.sandbox.run(tools::program("kube", "helmfile")).with_helm(helm).arg("sync").ok();
    assert_ne!(release.get("deployment/web")["spec"]["selector"], old["spec"]["selector"]);
    assert_eq!(release.history(), ["superseded", "deployed"]);
}
