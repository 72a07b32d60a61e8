//! A server that is down, slow, overloaded or not a server at all.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use super::{MANY, Scene, check, frozen, stream, verdicts};
use crate::support::proxy::{Fault, Proxy, Seen, sandbox_for};
use crate::support::{ControlPlane, assert_snapshot};

/// A proxy that spoils the requests that `when` picks.
fn spoiling(when: impl Fn(&Seen) -> bool + Send + Sync + 'static, fault: Fault) -> Proxy {
    Proxy::start(ControlPlane::shared(), move |seen| if when(seen) { fault.clone() } else { Fault::None })
}

fn reads_maps(seen: &Seen) -> bool {
    seen.method == "GET" && seen.target.contains("/configmaps")
}

fn is_dry_run(seen: &Seen) -> bool {
    seen.target.contains("dryRun=All")
}

fn throttled(header: &'static str) -> Fault {
    Fault::Answer(429, header, "Too many requests, please try again later.\n".into())
}

#[test]
fn a_server_that_is_down_is_named() {
    // Bound and not listening: connections are refused, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = format!("https://{}", socket.local_addr().unwrap());
    let mut config = ControlPlane::shared().config();
    config["clusters"][0]["cluster"]["server"] = server.as_str().into();
    let sandbox = sandbox_for(&server);
    sandbox.write("kubeconfig", config.to_string());
    Scene::new(1).fails(&sandbox, "refused").stderr_has(&server);
}

#[test]
fn a_server_that_never_answers_meets_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = sandbox_for(&format!("http://{}", silent.local_addr().unwrap()));
    let output = Scene::new(1).filter(&sandbox).words("--timeout 300ms").exits(2);
    output.no_stdout().stderr_has("timed out after 300ms").stderr_has("--timeout");
}

#[test]
fn a_reply_that_stalls_halfway_meets_the_timeout() {
    let scene = Scene::new(MANY);
    for when in [reads_maps, is_dry_run] {
        let proxy = spoiling(when, Fault::Stall);
        scene.filter(&proxy.sandbox).words("--timeout 2s").exits(2).no_stdout().stderr_has("timed out after 2s");
    }
}

#[test]
fn every_request_is_retried_after_a_passing_fault() {
    let scenes = [Scene::new(2), Scene::new(MANY)];
    let statuses = [500, 502, 503, 504].map(|code| Fault::status(code, "etcdserver: leader changed"));
    for fault in [Fault::Cut, Fault::HangUp, throttled("")].into_iter().chain(statuses) {
        for scene in &scenes {
            let proxy = spoiling(|seen| seen.repeats == 0, fault.clone());
            scene.is_judged(&proxy.sandbox);
            assert!(proxy.seen().iter().any(|seen| is_dry_run(seen) && seen.repeats == 1), "{fault:?}");
            assert!(!proxy.seen().iter().any(Seen::is_write), "{:?}", proxy.seen());
        }
    }
}

#[test]
fn a_reply_that_is_always_cut_is_tried_five_times() {
    let proxy = spoiling(reads_maps, Fault::Cut);
    Scene::new(MANY).fails(&proxy.sandbox, "cannot list configmaps").stderr_has("no reply from");
    assert_eq!(proxy.count("/configmaps"), 5);
}

#[test]
fn a_lasting_5xx_is_tried_five_times_and_its_text_is_not_shown() {
    let scene = Scene::new(1);
    for code in [500, 503] {
        let proxy = spoiling(reads_maps, Fault::status(code, "cannot decode hunter2"));
        scene.fails(&proxy.sandbox, &format!("answered {code}")).stderr_has("ConfigMap").never_shows("hunter2");
        assert_eq!(proxy.count("/configmaps"), 5);
    }
}

#[test]
fn a_dry_run_that_keeps_failing_is_no_verdict() {
    let scene = Scene::new(1);
    scene.fails(&spoiling(is_dry_run, Fault::status(500, "etcdserver: request timed out")).sandbox, "cannot dry-run");
    scene.fails(&spoiling(is_dry_run, Fault::HangUp).sandbox, "cannot dry-run");
}

#[test]
fn a_500_that_blames_the_manifest_is_not_retried() {
    let plane = ControlPlane::shared();
    let (proxy, scene) = (spoiling(|_| false, Fault::None), Scene::on(plane, 1));
    let mut misspelt = frozen("map-000", "old");
    misspelt["dta"] = "x".into();
    let output = check(&proxy.sandbox, &scene.namespace, &stream([misspelt])).words("--applier server").exits(1);
    assert_eq!(verdicts(&output), ["invalid"]);
    assert_eq!(proxy.seen().iter().filter(|seen| seen.method == "PATCH").count(), 1);
}

#[test]
fn retry_after_is_obeyed_within_the_timeout() {
    let scene = Scene::new(1);
    let proxy = spoiling(|seen| reads_maps(seen) && seen.repeats == 0, throttled("retry-after: 1\r\n"));
    scene.is_judged(&proxy.sandbox);

    let proxy = spoiling(|_| true, throttled("retry-after: 3600\r\n"));
    let output = scene.filter(&proxy.sandbox).words("--timeout 5s").exits(2);
    output.no_stdout().stderr_has("timed out").stderr_has("429");
    assert!(proxy.seen().iter().all(|seen| seen.repeats == 0));
}

#[test]
fn endless_throttling_is_tried_ten_times() {
    let proxy = spoiling(reads_maps, throttled("retry-after: 0\r\n"));
    Scene::new(1).fails(&proxy.sandbox, "answered 429");
    assert_eq!(proxy.count("/configmaps"), 10);
}

#[test]
fn what_is_not_an_api_server_clears_nothing() {
    let scenes = [Scene::new(1), Scene::new(MANY)];
    let answers = [(200, "<html>Sign in</html>"), (200, "{}"), (200, ""), (404, "404 page not found"), (302, "")];
    for (code, body) in answers {
        let fault = Fault::Answer(code, "", body.into());
        for (scene, when) in
            scenes.iter().flat_map(|scene| [(scene, reads_maps as fn(&Seen) -> bool), (scene, |_| true)])
        {
            scene.fails(&spoiling(when, fault.clone()).sandbox, "check the kubeconfig's server");
        }
    }
    scenes[0].fails(&spoiling(is_dry_run, Fault::Answer(200, "", "<html>".into())).sandbox, "cannot dry-run");
}

#[test]
fn the_version_may_be_forbidden_but_not_broken() {
    let scene = Scene::new(1);
    scene.is_judged(&spoiling(|seen| seen.target == "/version", Fault::status(403, "")).sandbox);
    scene.fails(&spoiling(|seen| seen.target == "/version", Fault::status(500, "")).sandbox, "the server's version");
}

#[test]
fn on_error_pass_lets_the_manifests_through_with_a_warning() {
    let (scene, proxy) = (Scene::new(1), spoiling(reads_maps, Fault::status(503, "")));
    let output = scene.filter(&proxy.sandbox).words("--on-error pass --report report.json").ok();
    assert_eq!(output.stdout, scene.manifests);
    assert!(proxy.sandbox.read("report.json").contains(r#""verdict": "unchecked""#));
    let server = output.stderr.split(' ').find(|word| word.starts_with("http://")).unwrap();
    assert_snapshot("on_error_pass", &output.stderr.replace(server, "SERVER").replace(&scene.namespace, "shop"));
}

#[test]
fn on_error_pass_lets_no_conflict_and_no_bad_input_through() {
    let (scene, sandbox) = (Scene::new(1), ControlPlane::shared().sandbox());
    scene.filter(&sandbox).words("--on-error pass").exits(1).no_stdout();
    scene.filter(&sandbox).words("--on-error pass").stdin("a: [").exits(2).no_stdout();
}

#[test]
fn a_closed_stdout_is_an_error_and_no_panic() {
    let scene = Scene::new(1);
    let mut run = scene.filter(&ControlPlane::shared().sandbox()).words("--on-change pin");
    // A socket, since another test's fork could keep the reading end of a pipe open for a moment.
    let (stdout, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
    stdout.shutdown(std::net::Shutdown::Write).unwrap();
    let command = run.command().stdin(Stdio::piped()).stdout(std::os::fd::OwnedFd::from(stdout)).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(scene.manifests.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(stderr.contains("cannot write to stdout") && !stderr.contains("panicked"), "{stderr}");
}

#[test]
fn empty_input_asks_nothing() {
    let proxy = spoiling(|_| true, Fault::HangUp);
    proxy.sandbox.holdfast().stdin("# nothing\n").ok().stdout_has("# nothing");
    assert!(proxy.seen().is_empty());
}
