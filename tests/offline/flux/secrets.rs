//! No Secret's value reaches the HelmRelease or the report.

use serde_json::json;

use crate::support::flux::{FROM_SECRET, VALUES, claim, flux, job, offline, release, settings};

/// Asserts that pinning is refused for this reason, and that nothing shows a value that starts with `s3cr3t`.
#[track_caller]
fn assert_refused(spec: &str, live: &str, rendered: &str, reason: &str) {
    let sandbox = offline(&release("shop", spec), live);
    let output = flux(&sandbox, "--in-place --on-change pin --commit-free-text --show-values --report report.json")
        .stdin(rendered)
        .exits(1);
    output.stderr_has(reason).never_shows("s3cr3t");
    assert_eq!(sandbox.read("release.yaml"), release("shop", spec));
    assert!(!sandbox.read("report.json").contains("s3cr3t"));
}

#[test]
fn an_immutable_secret_is_not_pinned() {
    let secret = |value: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, immutable: true, data: {{key: {value}}}}}\n"
        )
    };
    assert_refused("", &secret("s3cr3tAA"), &secret("s3cr3tBB"), "into a file that is committed");
}

#[test]
fn a_value_from_a_secret_is_not_pinned() {
    let live = settings(&json!({"url": "db://app:s3cr3t-now@db"})) + VALUES;
    assert_refused(FROM_SECRET, &live, &settings(&json!({"url": "db://db"})), "Secret");
    assert_refused(FROM_SECRET, &(claim("data", "s3cr3t-now") + VALUES), &claim("data", "fast"), "Secret shop/values");
}

#[test]
fn a_value_from_a_secret_is_not_recorded_as_wanted() {
    let live = settings(&json!({"url": "db://db"})) + VALUES;
    assert_refused(FROM_SECRET, &live, &settings(&json!({"url": "db://app:s3cr3t-now@db"})), "Secret shop/values");
}

#[test]
fn a_copy_of_the_charts_own_secret_is_not_recorded_as_wanted() {
    let own = "---\n{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: s3cr3t-own}}\n";
    let sandbox = offline(&release("shop", ""), &settings(&json!({"url": "db://db"})));
    let output =
        flux(&sandbox, "--commit-free-text").stdin(settings(&json!({"url": "db://app:s3cr3t-own@db"})) + own).ok();
    output.stdout_has(r#"{"data":{"url":"(hidden)"}}"#).never_shows("s3cr3t-own");
}

#[test]
fn free_text_is_committed_only_on_request_and_then_stays() {
    let sandbox = offline(&release("shop", ""), &(settings(&json!({"mode": "quiet"})) + &claim("data", "slow")));
    let rendered = settings(&json!({"mode": "loud"})) + &claim("data", "fast");
    for words in ["", "--on-change pin --show-values"] {
        flux(&sandbox, words).stdin(&rendered).exits(1).no_stdout().stderr_has("--commit-free-text allows that");
    }
    let output = flux(&sandbox, "--commit-free-text").stdin(&rendered).ok();
    output.stderr_has("carries the live free text of data.mode").stdout_has("quiet").never_shows("loud");
    assert_eq!(output.stdout.matches("# It carries free text").count(), 1);
    assert_eq!(output.stderr.matches("free text of").count(), 1);
    sandbox.write("release.yaml", &output.stdout);
    flux(&sandbox, "--check").stdin(&rendered).ok();
}

#[test]
fn a_value_of_a_secret_that_the_object_reads_is_not_committed_on_request() {
    let live = job("[{name: PASSWORD, value: s3cr3t-by-hand}]");
    let rendered = job("[{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]");
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: s3cr3t-by-hand}}\n";
    for (more, reason) in [(secret, "a Secret's value"), ("", "Secret shop/db, which cannot be read")] {
        let sandbox = offline(&release("shop", ""), &format!("{live}{more}"));
        sandbox.write("previous.yaml", &live);
        let run = flux(&sandbox, "--previous previous.yaml --on-change pin --commit-free-text").stdin(&rendered);
        run.exits(1).no_stdout().stderr_has(reason).never_shows("s3cr3t");
    }
}

#[test]
fn a_value_that_the_secret_held_before_is_not_pinned() {
    let env = |password: &str| job(&format!("[{{name: PASSWORD, value: {password}}}]"));
    let live = env("s3cr3t-old") + VALUES;
    assert_refused(FROM_SECRET, &live, &env("s3cr3t-now"), "comes from Secret shop/values");
    let live = settings(&json!({"password": "s3cr3t-old", "mode": "a"})) + VALUES;
    let sandbox = offline(&release("shop", FROM_SECRET), &live);
    sandbox.write("previous.yaml", settings(&json!({"password": "s3cr3t-old", "mode": "a"})));
    let output = flux(&sandbox, "--previous previous.yaml").stdin(settings(&json!({"mode": "a"}))).exits(1);
    output.stderr_has("may have come from Secret shop/values").never_shows("s3cr3t");
}

#[test]
fn other_fields_are_pinned_only_where_the_secret_can_be_read() {
    assert_refused(FROM_SECRET, &claim("data", "slow"), &claim("data", "fast"), "which cannot be read");
    let sandbox = offline(&release("shop", FROM_SECRET), &(claim("data", "slow") + VALUES));
    let file = flux(&sandbox, "").stdin(claim("data", "fast")).ok().never_shows("s3cr3t").stdout.clone();
    // Checking the committed pin takes no access to the Secret.
    flux(&offline(&file, &claim("data", "slow")), "--check").stdin(claim("data", "fast")).ok();
}
