//! The binary with no cluster: commands, flags, streams and exit statuses.

use std::io::Write;
use std::process::Stdio;

use holdfast::manifest::parse;
use serde_json::{Value, json};

use crate::support::example::{example, shop, verdicts};
use crate::support::{Run, Sandbox, assert_snapshot};

const SETTINGS: &str = "# kept\napiVersion: v1\nkind: ConfigMap\nmetadata: {name:   settings}   # as it is\n";

fn filter(sandbox: &Sandbox, flags: &str) -> Run {
    sandbox.holdfast().words("--live live.yaml -n shop").words(flags).stdin(example("rendered.yaml"))
}

fn policy(spec: &str) -> String {
    format!("apiVersion: holdfast/v1\nkind: Policy\nspec: {spec}\n")
}

fn report(sandbox: &Sandbox) -> Vec<String> {
    verdicts(&serde_json::from_str(&sandbox.read("report.json")).unwrap())
}

#[test]
fn an_abort_writes_the_report_and_no_manifests() {
    let sandbox = shop();
    let output = filter(&sandbox, "--report report.json").exits(1);
    output.no_stdout();
    let expected = ["orders immutable abort", "uploads immutable abort", "shop accepted none", "shop accepted none"];
    assert_eq!(report(&sandbox), expected);
    assert_snapshot("cli_abort", &output.stderr);
}

#[test]
fn a_pin_changes_only_the_claims() {
    let output = filter(&shop(), "--policy policy.yaml").ok();
    let objects = parse(&output.stdout).unwrap();
    assert_eq!([&objects[0]["spec"]["storageClassName"], &objects[1]["spec"]["storageClassName"]], ["local", "local"]);
    let rendered = example("rendered.yaml");
    assert!(output.stdout.ends_with(&rendered[rendered.find("# Source: shop/templates/service.yaml").unwrap()..]));
    assert_snapshot("cli_pin", &output.stderr);
    assert_snapshot("cli_pin_manifests", &output.stdout);
}

#[test]
fn a_claim_is_marked_only_with_consent() {
    let sandbox = shop();
    filter(&sandbox, "--on-change recreate --consent pvc/orders --report report.json").exits(1).no_stdout();
    assert_eq!(report(&sandbox)[..2], ["orders immutable recreate", "uploads immutable abort"]);
    let output = filter(&sandbox, "--on-change recreate --consent pvc/orders,pvc/shop/uploads").ok();
    assert_snapshot("cli_recreate", &output.stderr);
}

#[test]
fn input_with_no_conflict_leaves_byte_for_byte_and_in_silence() {
    let agreeing = example("rendered.yaml").replace("replicated", "local");
    for input in [&agreeing, SETTINGS, "", "\n", "# only a comment", "---\n---\n"] {
        let output = filter(&shop(), "").stdin(input).ok();
        assert_eq!((output.stdout.as_str(), output.stderr.as_str()), (input, ""));
    }
}

#[test]
fn flags_beat_the_policys_keys() {
    let sandbox = shop();
    sandbox.write("keys.yaml", policy("{onChange: pin, live: live.yaml, namespace: shop, report: report.json}"));
    let run = |flags: &str| sandbox.holdfast().words("--policy keys.yaml").words(flags).stdin(example("rendered.yaml"));
    run("").ok();
    assert_eq!(report(&sandbox)[0], "orders immutable pin");
    run("--on-change abort").exits(1);
    run("-n elsewhere").ok();
    assert_eq!(report(&sandbox)[0], "orders new none");
    run("--live none.yaml").exits(2).stderr_has("cannot read none.yaml");
}

#[test]
fn check_reads_files_folders_and_stdin() {
    let sandbox = shop();
    let named = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string();
    sandbox.write("app/b.yml", named("b"));
    sandbox.write("app/a/deep.json", named("deep"));
    for skipped in ["app/kustomization.yaml", "app/README.md", "app/.github/ci.yaml"] {
        sandbox.write(skipped, "resources: [");
    }
    let check = sandbox.holdfast().words("--live live.yaml check app - rendered.yaml -n shop --output json");
    let report = check.stdin(named("piped")).exits(1).json();
    let sources: Value =
        report["objects"].as_array().unwrap()[..4].iter().map(|o| json!([o["name"], o["source"]])).collect();
    let expected = json!([
        ["deep", "app/a/deep.json"],
        ["b", "app/b.yml"],
        ["piped", null],
        ["orders", "shop/templates/claims.yaml"]
    ]);
    assert_eq!(sources, expected);
}

#[test]
fn check_writes_its_report_to_stdout() {
    for format in ["text", "json", "markdown"] {
        let output = filter(&shop(), "check --output").arg(format).exits(1);
        assert_eq!(output.stderr, "");
        output.stdout_has("storageClassName").never_shows("Nothing was applied");
        assert_snapshot(&format!("cli_check_{format}"), &output.stdout);
    }
}

#[test]
fn previous_alone_compares_two_renders() {
    let sandbox = shop();
    sandbox.write("previous.yaml", example("rendered.yaml").replace("replicated", "local"));
    let check = |previous: &str| sandbox.holdfast().words("check rendered.yaml -o json --previous").arg(previous);
    assert_eq!(verdicts(&check("previous.yaml").exits(1).json())[0], "orders immutable abort");
    assert_eq!(verdicts(&check("rendered.yaml").ok().json())[0], "orders accepted none");
}

#[test]
fn pins_lists_what_live_objects_record() {
    let sandbox = shop();
    sandbox.holdfast().words("pins --live live.yaml --fail").ok().stdout_has("No pin was found");
    let mut applied = parse(&filter(&sandbox, "--on-change pin").ok().stdout).unwrap();
    applied.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!("shop"));
    sandbox.write("applied.json", json!({"apiVersion": "v1", "kind": "List", "items": applied}).to_string());
    let pins = |flags: &str| sandbox.holdfast().words("pins --live applied.json").words(flags);
    assert_snapshot("cli_pins", &pins("-n shop").ok().stdout);
    pins("--fail -n elsewhere").ok();
    assert_eq!(pins("--fail -n elsewhere -A -o json").exits(1).json()["objects"][1]["name"], "uploads");
}

#[test]
fn on_error_pass_fails_open_only_for_the_cluster() {
    let sandbox = Sandbox::offline();
    let run = |flags: &str| sandbox.holdfast().words(flags).stdin(SETTINGS);
    run("").exits(2).no_stdout();
    let passed = run("--on-error pass --report report.json").ok();
    assert_eq!(passed.stderr_has("warning: nothing was checked").stdout, SETTINGS);
    assert_eq!(report(&sandbox), ["settings unchecked none"]);
    run("--on-error pass").stdin("kind: [").exits(2).no_stdout();
    run("--on-error pass").stdin("replicas: 2").exits(2).no_stdout();
    run("--on-error pass --policy none.yaml").exits(2).no_stdout();
    run("--on-error pass --live none.yaml").exits(2).no_stdout();
}

#[test]
fn what_holdfast_cannot_do_is_status_2_with_no_manifests() {
    let sandbox = shop();
    sandbox.write("empty/README.md", "");
    sandbox.write("bad/values.yaml", "\nreplicas: 2\n");
    let mut told = String::new();
    for flags in [
        "--on-change pim",
        "--timeout soon",
        "--consent 'pvc/*'",
        "--on-change pin --report none/report.json",
        "check none.yaml",
        "check empty",
        "check rendered.yaml bad",
        "check '\u{1b}[2J.yaml'",
        "snapshot",
        "rules Deploymnet",
    ] {
        let output = filter(&sandbox, flags).exits(2);
        told += &format!(
            "$ holdfast {}\n{}\n",
            flags.replace('\u{1b}', "^["),
            output.no_stdout().never_shows("\u{1b}").stderr
        );
    }
    assert_snapshot("cli_errors", &told);
}

#[test]
fn input_that_is_not_text_or_never_ends_is_refused() {
    filter(&shop(), "").stdin(b"kind: \xff\n").exits(2).stderr_has("not UTF-8").no_stdout();
    filter(&shop(), "check /dev/zero").exits(2).stderr_has("larger than the limit of 128 MiB");
}

#[test]
fn a_closed_stdout_is_status_2() {
    let mut run = filter(&shop(), "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = run.command().stdin(Stdio::piped()).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds: another test's child may keep the reading end for a moment.
    child.stdin.take().unwrap().write_all(format!("{SETTINGS}#{}\n", "-".repeat(1 << 20)).as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("error: cannot write to stdout"), "{output:?}");
}

#[test]
fn rules_and_completions_need_no_cluster() {
    Run::holdfast().words("rules pvc").ok().stdout_has("spec.storageClassName").never_shows("spec.podManagementPolicy");
    assert!(Run::holdfast().words("rules --kube-version 1.29 -o json").ok().json().to_string().contains("StatefulSet"));
    let script = Run::holdfast().words("completions bash").ok();
    Sandbox::offline().run("bash").arg("-n").stdin(&script.stdout_has("--on-change").stdout).ok();
    Run::holdfast().arg("--version").ok().stdout_has(env!("CARGO_PKG_VERSION"));
}

#[test]
fn without_helm_the_install_says_so() {
    Run::holdfast().env("HELM_BIN", "no-such-helm").words("install helm").exits(2).stderr_has("cannot run helm");
}
