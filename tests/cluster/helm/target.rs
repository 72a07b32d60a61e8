//! holdfast reads the cluster and namespace that Helm writes to, or refuses.

use serde_json::json;

use super::{Release, Way, deployment, under_both};
use crate::support::{Helm, Sandbox};

under_both!(
    flags_beat_the_kubeconfigs_defaults_and_stale_variables,
    variables_and_then_the_context_count_without_flags,
    a_target_that_disagrees_with_helms_is_refused,
    holdfast_acts_as_the_user_that_helm_acts_as,
    helm_is_found_behind_a_script,
    an_empty_argument_hides_no_flag,
);

const CONFLICT: &str = "web cannot be updated";

/// The release, with a kubeconfig `config` whose current context is `current`. `down` is a cluster that does not
/// answer, `other` is the right one with another namespace, and `home` has the release's namespace too.
fn with_contexts(release: Release<'static>, current: &str) -> Release<'static> {
    let mut config = release.plane.config();
    let context = |name: &str, cluster: &str, namespace: &str| json!({"name": name, "context": {"cluster": cluster, "user": config["users"][0]["name"], "namespace": namespace}});
    let real = config["clusters"][0]["name"].as_str().unwrap();
    let contexts = [
        context("down", "down", "default"),
        context("other", real, "default"),
        context("home", real, &release.namespace),
    ];
    // The control plane's own port, in the wrong protocol.
    let plain_http = config["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https:", "http:");
    config["clusters"].as_array_mut().unwrap().push(json!({"name": "down", "cluster": {"server": plain_http}}));
    config["contexts"] = json!(contexts);
    config["current-context"] = json!(current);
    let file = release.sandbox.write("config", config.to_string());
    Release { sandbox: release.sandbox.with_kubeconfig(file), ..release }
}

fn flags_beat_the_kubeconfigs_defaults_and_stale_variables(helm: Helm) {
    let release = with_contexts(Release::with_conflict(helm, "flags"), "down");
    let place = format!("context other, namespace {}", release.namespace);
    for way in Way::BOTH {
        let upgrade = || {
            let run = release.guarded(way, "upgrade app ./new --kube-context other", &[]);
            run.env("HELM_NAMESPACE", "stale").env("HELM_KUBECONTEXT", "down")
        };
        upgrade().exits(1).stderr_has(CONFLICT).stderr_has(&place);
        upgrade().env("KUBECONFIG", "missing").words("--kubeconfig config").exits(1).stderr_has(CONFLICT);
    }
    assert_eq!(release.history(), ["deployed"]);
}

fn an_empty_argument_hides_no_flag(helm: Helm) {
    let release = Release::with_conflict(helm, "empty");
    let words = format!("upgrade app ./new --description '' -n {}", release.namespace);
    release.unaimed(Way::Plain, &words, &[]).exits(1).stderr_has(CONFLICT);
    assert_eq!(release.history(), ["deployed"]);
}

fn variables_and_then_the_context_count_without_flags(helm: Helm) {
    let release = with_contexts(Release::with_conflict(helm, "variables"), "down");
    for way in Way::BOTH {
        let upgrade = || release.unaimed(way, "upgrade app ./new", &[]);
        upgrade().env("HELM_KUBECONTEXT", "home").exits(1).stderr_has(CONFLICT);
        upgrade()
            .env("HELM_KUBECONTEXT", "other")
            .env("HELM_NAMESPACE", &release.namespace)
            .exits(1)
            .stderr_has(CONFLICT);
    }
}

fn a_target_that_disagrees_with_helms_is_refused(helm: Helm) {
    let release = with_contexts(Release::with_conflict(helm, "disagree"), "home");
    release.sandbox.write("policy.yaml", "{apiVersion: holdfast/v1, kind: Policy, spec: {namespace: default}}");
    for (flag, what) in [
        ("--namespace=default", r#"namespace "default""#),
        ("--policy=policy.yaml", r#"namespace "default""#),
        ("--context=other", r#"context "other""#),
        ("--release=other", r#"release "other""#),
        ("--kubeconfig=missing", r#"kubeconfig "missing""#),
    ] {
        let output = release.unaimed(Way::Plain, "upgrade app ./new", &[flag]).exits(1);
        output.stderr_has(&format!("holdfast was given the {what}, but Helm uses"));
    }
    release.unaimed(Way::Wrapper, "upgrade app ./new", &["--context=other"]).exits(2).stderr_has("but Helm uses");
    let agreeing = ["--context=home", "--release=app", "--kubeconfig=config", &format!("-n{}", release.namespace)];
    release.unaimed(Way::Plain, "upgrade app ./new", &agreeing).exits(1).stderr_has(CONFLICT);
    assert_eq!(release.history(), ["deployed"]);
}

fn holdfast_acts_as_the_user_that_helm_acts_as(helm: Helm) {
    let release = Release::with_conflict(helm, "identity");
    let nobody = release.plane.user();
    let reader = release.plane.user();
    reader.allow(Some(&release.namespace), "get,list", "*.*");
    for way in Way::BOTH {
        let template = || release.guarded(way, "template app ./new", &[]);
        let impersonating = template().args(["--kube-as-user", &nobody.name]).output();
        assert_ne!(impersonating.code, 0, "{impersonating}");
        impersonating.stderr_has("forbidden").never_shows(CONFLICT);
        let with_token = template().env("KUBECONFIG", &nobody.kubeconfig).args(["--kube-token", &reader.token]);
        with_token.exits(1).stderr_has(CONFLICT);
    }
}

fn helm_is_found_behind_a_script(helm: Helm) {
    let release = with_contexts(Release::with_conflict(helm, "script"), "other");
    let script = release.sandbox.script(".helm/data/plugins/chain/run", "#!/bin/sh\ncd / && cat | holdfast\n");
    let mut post_renderer = script.to_str().unwrap();
    if helm == Helm::V4 {
        let runtime = json!({"platformCommand": [{"command": post_renderer}]});
        let plugin = json!({
            "apiVersion": "v1", "type": "postrenderer/v1", "name": "chain", "version": "1.0.0",
            "runtime": "subprocess", "runtimeConfig": runtime,
        });
        release.sandbox.write(".helm/data/plugins/chain/plugin.yaml", plugin.to_string());
        post_renderer = "chain";
    }
    let upgrade = release.bare("upgrade app ./new --kubeconfig config").args(["--post-renderer", post_renderer]);
    upgrade.exits(1).stderr_has(CONFLICT);
    assert_eq!(release.history(), ["deployed"]);
}

/// A program that embeds Helm 4 starts the plugin with no command line that holdfast could read.
#[test]
fn an_unknown_target_is_refused_until_it_is_named() {
    let release = Release::with_conflict(Helm::V4, "unknown");
    let plugin = |sandbox: &Sandbox| sandbox.holdfast().arg("helm4-post-renderer").stdin(deployment("new"));
    let refused = plugin(&release.sandbox).env("HELM_NAMESPACE", &release.namespace).ok();
    refused.stdout_has("cannot read Helm's command line").never_shows("kind: Deployment");
    assert!(refused.stdout.starts_with("|-\n"), "{refused}");
    plugin(&release.sandbox).args(["--context=local", "-n", &release.namespace]).ok().stdout_has(CONFLICT);
}
