//! The commands that need a cluster, Helm or a terminal.

use crate::support::example::{example, shop, verdicts};
use crate::support::{ControlPlane, Helm, Sandbox, root};

#[test]
fn the_examples_manifests_are_its_charts() {
    let helm = Sandbox::offline().helm(Helm::V3).words("template app").arg(root().join("examples/shop"));
    let rendered = helm.words("--set storageClass=replicated --set image=example.com/shop:2.0").ok();
    assert_eq!(rendered.stdout, example("rendered.yaml"));
}

#[test]
fn a_snapshot_gives_the_clusters_verdicts_offline() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("snapshot");
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: aHVudGVyMg==}}\n";
    let rendered = example("rendered.yaml") + secret;
    plane.apply(&namespace, &rendered.replace("replicated", "local"));
    let online = |words: &str| plane.sandbox().holdfast().words(words).args(["-n", &namespace]).stdin(&rendered);
    let sandbox = Sandbox::offline();
    sandbox.write("snapshot.yaml", &online("snapshot").ok().never_shows("aHVudGVyMg").stdout);
    online("snapshot --include-secrets").ok().stdout_has("aHVudGVyMg");
    let offline = sandbox.holdfast().words("check -o json --live snapshot.yaml").stdin(&rendered).exits(1).json();
    let checked = online("check -o json").exits(1).json();
    assert_eq!(verdicts(&offline), verdicts(&checked));
    assert!(checked["objects"].as_array().unwrap().iter().all(|object| object["probed"] == true), "{checked:#}");
}

#[test]
fn pins_gives_no_all_clear_for_kinds_that_it_cannot_read() {
    let plane = ControlPlane::shared();
    let (user, namespace) = (plane.user(), plane.namespace("unreadable"));
    user.allow(Some(&namespace), "list", "configmaps");
    let pins = || user.sandbox.holdfast().args(["pins", "-n", &namespace]);
    pins().ok().stderr_has("could not be read");
    pins().arg("--fail").exits(2).stderr_has("could not be read");
}

/// `script` gives its command a terminal.
#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_help_and_colour() {
    let sandbox = shop();
    let on_terminal = |line: &str| sandbox.run("script").args(["-qec", line, "/dev/null"]);
    on_terminal("holdfast").ok().stdout_has("Usage: holdfast");
    on_terminal("holdfast check").exits(2).stdout_has("pipe them to stdin");
    let abort = "holdfast --live live.yaml -n shop <rendered.yaml";
    on_terminal(abort).exits(1).stdout_has("\u{1b}[1;31merror:");
    on_terminal(abort).env("NO_COLOR", "1").exits(1).never_shows("\u{1b}");

    let narrow = on_terminal(&format!("stty cols 50 rows 20; {abort}")).env("NO_COLOR", "1").exits(1);
    narrow.stdout_has("holdfast --live live.yaml -n shop --on-change pin");
    let is_prose = |line: &&str| !line.contains("--") && !line.contains(['+', '"']);
    assert!(narrow.stdout.lines().filter(is_prose).all(|line| line.trim_end().len() <= 50), "{narrow}");
}
