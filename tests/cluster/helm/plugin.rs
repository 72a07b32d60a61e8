//! `holdfast install helm`, with no cluster.

use crate::support::{Helm, Run, Sandbox, root};

const CONFLICT: &str = "orders cannot be updated";

/// Helm renders the example's upgrade, with `before` ahead of the verb.
fn template(helm: Run, before: &str) -> Run {
    helm.words(before).words("template app -n shop --set storageClass=replicated").arg(root().join("examples/shop"))
}

fn live() -> String {
    format!("--live={}", root().join("examples/live.yaml").display())
}

fn plain(helm: Run) -> Run {
    template(helm, "").words("--post-renderer holdfast --post-renderer-args").arg(live())
}

#[test]
fn one_install_serves_both_helms_and_leaves_other_plugins_alone() {
    let sandbox = Sandbox::offline();
    let other = "name: other\nversion: 1.0.0\nplatformCommand: [{command: echo, args: [still here]}]\n";
    sandbox.write("my plugins/other/plugin.yaml", other);
    let at_home = |run: Run| run.env("HELM_PLUGINS", sandbox.dir().join("my plugins"));
    at_home(sandbox.holdfast()).words("install helm").ok();
    // The installed copy can install itself again.
    at_home(sandbox.run(sandbox.dir().join("my plugins/holdfast/holdfast"))).words("install helm").ok();
    for helm in Helm::BOTH {
        assert_eq!(at_home(sandbox.helm(helm)).arg("other").ok().stdout_has("still here").stderr, "");
        at_home(sandbox.helm(helm)).words("plugin list").ok().stdout_has("holdfast");
        template(at_home(sandbox.helm(helm)), "holdfast").arg(live()).exits(1).stderr_has(CONFLICT);
        // The variable that tells Helm 4 from Helm 3 can also be the user's.
        let cached = at_home(sandbox.helm(helm)).env("HELM_CONTENT_CACHE", sandbox.dir());
        template(cached, "holdfast").arg(live()).exits(1).stderr_has(CONFLICT).never_shows("failed to load");
    }
    plain(at_home(sandbox.helm(Helm::V3))).exits(1).stderr_has(CONFLICT);
}

#[test]
fn the_printed_line_gives_helm_4_the_plain_post_renderer() {
    let sandbox = Sandbox::offline();
    let home = sandbox.dir().join("it's $HOME");
    let said = sandbox.holdfast().env("HELM_DATA_HOME", &home).words("install helm").ok();
    let line = said.stdout.lines().find(|line| line.contains("export HELM_PLUGINS=")).unwrap();
    let shell = sandbox.run("sh").arg("-c").arg(format!("{line}; exec helm \"$@\"")).arg("sh");
    plain(shell).exits(1).stderr_has(CONFLICT);
}

#[test]
fn helm4_only_needs_no_variable_and_can_be_undone() {
    let sandbox = Sandbox::offline();
    sandbox.holdfast().words("install helm --helm4-only").ok().stdout_has("Helm 3 now loads no plugin");
    plain(sandbox.helm(Helm::V4)).exits(1).stderr_has(CONFLICT).no_stdout();
    sandbox.helm(Helm::V4).words("holdfast --help").ok().stdout_has("Usage: helm holdfast");
    sandbox.holdfast().words("install helm").ok();
    sandbox.helm(Helm::V3).words("plugin list").ok().stdout_has("holdfast");
    sandbox.helm(Helm::V3).words("plugin uninstall holdfast").ok();
    assert!(!sandbox.dir().join(".helm/data/plugins/holdfast").exists());
}
