//! `--output github`: annotations, and the job's summary.

use crate::support::example::shop;
use crate::support::verdicts::job;
use crate::support::{Sandbox, assert_snapshot};

#[test]
fn a_conflict_is_an_annotation_at_its_line_and_a_page_of_the_summary() {
    let sandbox = shop();
    sandbox.write("summary.md", "An earlier step.\n");
    let run = sandbox.holdfast().words("check --live live.yaml -o github rendered.yaml");
    let output = run.env("GITHUB_STEP_SUMMARY", "summary.md").exits(1);
    assert_eq!(sandbox.read("rendered.yaml").lines().nth(8), Some(r#"  storageClassName: "replicated""#));
    output.stdout_has("::error file=rendered.yaml,line=9,title=PersistentVolumeClaim shop/orders cannot be updated::");
    assert_snapshot("github", &output.stdout);
    assert!(sandbox.read("summary.md").starts_with("An earlier step.\n### holdfast: failed\n"));
    let pinned = sandbox.holdfast().words("check --live live.yaml -o github --on-change pin rendered.yaml").ok();
    pinned.stdout_has("::notice file=rendered.yaml,line=9,").never_shows("::error");
}

#[test]
fn a_template_that_is_at_hand_is_named_from_the_top_of_the_workspace() {
    let (example, sandbox) = (shop(), Sandbox::offline());
    sandbox.write("charts/shop/templates/claims.yaml", "{{ range .Values.claims }}: [\n");
    let run = sandbox.holdfast().words("check -o github --live").arg(example.dir().join("live.yaml"));
    let run = run.current_dir(sandbox.dir().join("charts")).env("GITHUB_WORKSPACE", sandbox.dir());
    run.stdin(example.read("rendered.yaml"))
        .exits(1)
        .stdout_has("::error file=charts/shop/templates/claims.yaml,title=");
}

#[test]
fn no_manifest_or_file_name_can_forge_a_command() {
    let sandbox = Sandbox::offline();
    let named = |image: &str| job(image).replace("name: migrate", r#"name: "a\n::add-mask::x,line=1%0A""#);
    sandbox.write("before.yaml", named("image: one"));
    sandbox.write("a,b::c.yaml", named(r#"image: "two\r\n::stop-commands::x""#));
    let output = sandbox.holdfast().words("check --previous before.yaml -o github a,b::c.yaml").exits(1);
    output.stdout_has("::error file=a%2Cb%3A%3Ac.yaml,").stdout_has("line=1%250A");
    assert_eq!(
        Vec::from_iter(output.stdout.lines().map(|line| line.split(' ').next().unwrap())),
        ["::error", "::notice"]
    );
}
