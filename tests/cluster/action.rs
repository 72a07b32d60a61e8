//! The step of `action.yml`, with a release on a server of its own.

use sha2::{Digest, Sha256};

use crate::support::example::shop;
use crate::support::files::FileServer;
use crate::support::{Run, Sandbox, root};

const ARCHIVE: &str = "holdfast-x86_64-unknown-linux-musl.tar.gz";

/// Serves a release whose program notes its arguments, and runs the binary under test.
fn publish(sandbox: &Sandbox, folder: &str) -> FileServer {
    let program = crate::support::tools::holdfast();
    sandbox.script("built/holdfast", &format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >words\nexec {program:?} \"$@\"\n"));
    sandbox.run("tar").args(["-czf", ARCHIVE, "-C", "built", "holdfast"]).ok();
    let (server, archive) = (FileServer::start(None), std::fs::read(sandbox.dir().join(ARCHIVE)).unwrap());
    server.put(
        &format!("/team/holdfast/releases/{folder}/SHA256SUMS"),
        format!("{:x}  {ARCHIVE}\n", Sha256::digest(&archive)),
    );
    server.put(&format!("/team/holdfast/releases/{folder}/{ARCHIVE}"), archive);
    server
}

/// The step as a runner starts it, with the variables that the file maps its inputs to.
fn step(sandbox: &Sandbox, server: &FileServer, given: &[(&str, &str)]) -> Run {
    let action = holdfast::manifest::parse(&std::fs::read_to_string(root().join("action.yml")).unwrap()).unwrap();
    let step = &action[0]["runs"]["steps"][0];
    let mut run = sandbox.run("bash").args(["-ec", step["run"].as_str().unwrap()]);
    for (name, expression) in step["env"].as_object().unwrap() {
        let key = expression.as_str().unwrap().trim_matches(['$', '{', '}', ' ']).split_once('.').unwrap().1;
        let default = action[0]["inputs"][key]["default"].as_str().unwrap_or_default();
        let known = given.iter().chain(&[("action_repository", "team/holdfast")]).find(|(own, _)| *own == key);
        run = run.env(name, known.map_or(default, |(_, value)| value));
    }
    let files = [("GITHUB_PATH", "path"), ("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "summary")];
    let runner = [("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "X64")];
    let run = files.iter().chain(&runner).fold(run, |run, (name, value)| run.env(name, value));
    let run = run.env("GITHUB_SERVER_URL", format!("http://{}", server.address));
    run.env("GITHUB_ACTION_PATH", root()).env("RUNNER_TEMP", sandbox.dir())
}

#[test]
fn it_installs_its_own_release_and_checks() {
    let sandbox = shop();
    let server = publish(&sandbox, "download/v1.2.3");
    sandbox.write("$(touch ran) x.yaml", sandbox.read("live.yaml"));
    let inputs =
        [("action_ref", "v1.2.3"), ("path", "rendered.yaml\n"), ("args", "--live '$(touch ran) x.yaml'\n-n shop")];
    step(&sandbox, &server, &inputs).exits(1).stdout_has("::error file=rendered.yaml,line=9");
    assert!(sandbox.read("summary").contains("holdfast: failed") && !sandbox.dir().join("ran").exists());
    let report = format!("{}/report.json", sandbox.read("path").trim_end());
    assert_eq!(sandbox.read("output"), format!("status=1\nreport={report}\n"));
    assert!(sandbox.read(report).contains("immutable"));
}

#[test]
fn it_judges_a_flux_repository_with_the_latest_release() {
    let sandbox = shop();
    let server = publish(&sandbox, "latest/download");
    sandbox.write(
        "fleet/clusters/prod/all.yaml",
        sandbox.read("rendered.yaml").replace("\n  name: ", "\n  namespace: shop\n  name: "),
    );
    let inputs = [("action_ref", "main"), ("command", "flux"), ("repo", "fleet"), ("path", "clusters/prod")];
    let inputs = [&inputs[..], &[("args", "--live live.yaml --on-change abort")]].concat();
    step(&sandbox, &server, &inputs).exits(1).stdout_has("::error file=fleet/clusters/prod/all.yaml,line=10");
    assert!(sandbox.read("summary").contains("holdfast flux: failed"));
}

#[test]
fn it_and_the_pre_commit_hook_judge_charts() {
    let sandbox = Sandbox::offline();
    let server = publish(&sandbox, "latest/download");
    sandbox.write("charts/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    sandbox.write(
        "charts/app/templates/service.yaml",
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: '10.0.0.{{ .Release.Revision }}'} }",
    );
    let inputs = [("action_ref", "main"), ("command", "chart"), ("path", "charts\n")];
    step(&sandbox, &server, &inputs).exits(1).stdout_has("::error file=charts/app/templates/");
    assert!(sandbox.read("summary").contains("holdfast chart: failed"));

    let hooks =
        holdfast::manifest::parse(&std::fs::read_to_string(root().join(".pre-commit-hooks.yaml")).unwrap()).unwrap();
    sandbox.write("values.yaml", "");
    let hook = format!("{} charts/app/Chart.yaml values.yaml", hooks[0][0]["entry"].as_str().unwrap());
    sandbox.run("sh").args(["-c", &hook]).exits(1).stdout_has("The next release will break");
}

#[test]
fn nothing_runs_from_a_wrong_archive_or_with_a_wrong_input() {
    let sandbox = shop();
    let server = publish(&sandbox, "download/v1.2.3");
    server.put(&format!("/team/holdfast/releases/download/v1.2.3/{ARCHIVE}"), "another");
    for (input, cause) in [
        (("version", "1.2.3"), "does not match"),
        (("version", "v9.9.9"), "cannot download"),
        (("version", "../../x"), "'version'"),
        (("command", "recreate"), "'command'"),
        (("path", " "), "'path'"),
    ] {
        step(&sandbox, &server, &[input, ("path", "rendered.yaml")]).exits(2).stdout_has(cause);
    }
    assert!(!sandbox.dir().join("words").exists());
}
