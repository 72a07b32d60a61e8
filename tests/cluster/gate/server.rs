//! The gate as a server: its limits, its certificate, and what it does when it cannot judge.

use super::{Gate, TOKEN, administrator, certificate, review};
use crate::support::proxy::{Fault, Proxy};
use crate::support::verdicts::config_map;
use crate::support::{ControlPlane, Sandbox};

fn upgrade(manifests: &str) -> String {
    review("default", &administrator(), manifests)
}

#[test]
fn what_it_cannot_judge_passes_with_a_warning() {
    let proxy = Proxy::start(ControlPlane::shared(), |_| Fault::Stall);
    let gate = Gate::start(&proxy.sandbox, "--timeout 10m");
    let fine = upgrade(&config_map("settings", "", "a"));
    for (query, request, why) in [
        ("?timeout=1s", fine.clone(), "timed out"),
        ("", fine.replace(r#""release":""#, r#""release":"!"#), "cannot be decoded"),
        ("", upgrade("a: ["), "cannot be read"),
        ("", upgrade(&"#".repeat(9 << 20)), "over the limit of 8 MiB"),
        ("", upgrade(&"#".repeat(33 << 20)), "more than the limit of 32 MiB"),
    ] {
        gate.post(query, request).ok().stdout_has(r#""allowed":true"#).stdout_has("passes unchecked").stdout_has(why);
    }
    for (from, to) in [
        ("pending-upgrade", "pending-install"),
        ("pending-upgrade", "deployed"),
        (r#""helm""#, r#""other""#),
        ("CREATE", "UPDATE"),
    ] {
        gate.post("", fine.replace(from, to)).ok().stdout_has(r#""allowed":true"#).never_shows("warnings");
    }
    assert_eq!([gate.count("unchecked"), gate.count("ignored")], [5, 4]);
}

#[test]
fn a_bad_request_is_refused_without_being_quoted() {
    let gate = Gate::start(&ControlPlane::shared().sandbox(), "");
    let mistyped = upgrade("").replace(r#""CREATE""#, r#""s3cr3t""#);
    for (body, code) in [
        ("{", "400"),
        (&mistyped, "422"),
        (r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#, "400"),
    ] {
        gate.post("", body).exits(22).stderr_has(code).never_shows("s3cr3t");
    }
    assert_ne!(gate.post("", " ".repeat(8 << 20) + &upgrade("")).output().code, 0);
    gate.curl("/healthz").ok().stdout_has("ok");
}

#[test]
fn a_new_certificate_is_served_and_half_of_one_is_not() {
    let gate = Gate::start(&ControlPlane::shared().sandbox(), "");
    let sandbox = &gate.sandbox;
    sandbox.write("first.crt", sandbox.read("tls.crt"));
    certificate(sandbox, "next");
    sandbox.write("tls.crt", sandbox.read("next.crt"));
    gate.curl("/healthz").words("--cacert first.crt").ok();
    sandbox.write("tls.key", sandbox.read("next.key"));
    gate.curl("/healthz").words("--cacert next.crt").ok();
    gate.curl("/healthz").words("--cacert first.crt").exits(60);
}

#[test]
fn with_a_client_authority_only_its_callers_get_reviews() {
    let sandbox = ControlPlane::shared().sandbox();
    certificate(&sandbox, "server");
    certificate(&sandbox, "stranger");
    let gate = Gate::without_token(&sandbox, "--client-ca server.crt");
    gate.curl("/healthz").ok();
    gate.post("", upgrade("")).exits(22).stderr_has("403");
    assert_ne!(gate.post("", upgrade("")).words("--cert stranger.crt --key stranger.key").output().code, 0);
    gate.post("", upgrade("")).words("--cert server.crt --key server.key").ok();
}

#[test]
fn with_a_token_only_its_path_gets_reviews_and_nothing_shows_it() {
    let sandbox = ControlPlane::shared().sandbox();
    let mut gate = Gate::start(&sandbox, "--verbose");
    gate.post("?timeout=10s", upgrade("")).ok().stdout_has(r#""allowed":true"#);
    let longer = format!("/validate/{TOKEN}0");
    for path in ["/validate", &longer, &longer[..longer.len() - 2]] {
        gate.path = path.to_owned();
        gate.post("", upgrade("")).exits(22).stderr_has("403").never_shows(TOKEN);
    }
    gate.curl("/metrics").ok().stdout_has("holdfast_gate_rejected_callers_total 3").never_shows(TOKEN);

    sandbox.write("token", format!("{TOKEN}0"));
    gate.path = longer;
    gate.post("", upgrade("")).ok();
    sandbox.write("token", "");
    gate.path = "/validate".to_owned();
    gate.post("", upgrade("")).exits(22).stderr_has("403");
    assert!(!gate.log().contains(TOKEN), "{}", gate.log());

    sandbox.write("token", "s3cr3t");
    let words = "gate --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key --token-file token";
    sandbox.holdfast().words(words).exits(2).stderr_has("must hold 32 or more").never_shows("s3cr3t");
}

#[test]
fn it_ends_cleanly_when_told_to_and_starts_only_with_what_it_needs() {
    let sandbox = ControlPlane::shared().sandbox();
    let mut gate = Gate::start(&sandbox, "");
    sandbox.run("kill").arg(gate.child.id().to_string()).ok();
    assert!(gate.child.wait().unwrap().success());
    let words = "gate --listen 127.0.0.1:0 --tls-cert tls.key --tls-key tls.key";
    sandbox.holdfast().words(words).exits(2).stderr_has("tls.key holds no certificate");
    Sandbox::offline().holdfast().words(words).exits(2).stderr_has("no kubeconfig");
}
