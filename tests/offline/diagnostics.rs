//! What a person reads when a run stops: diffs, groups, and the command that resolves it all.

use crate::support::verdicts::{deployment, job, named_claim};
use crate::support::{Output, Sandbox, assert_snapshot};

fn workloads(more: &str) -> String {
    let labels = |name: &str| format!("app: {name}{more}");
    String::from_iter(["web", "api", "queue"].map(|name| deployment(name, &labels(name), &labels(name))))
}

fn between(before: &str, after: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", before);
    sandbox.write("the new.yaml", after);
    sandbox
}

fn check(sandbox: &Sandbox, flags: &str) -> Output {
    sandbox.holdfast().words("check --previous before.yaml").words(flags).arg("the new.yaml").exits(1)
}

/// Pastes the last lines of a report into a shell.
fn paste(sandbox: &Sandbox, report: &str) -> Output {
    let (_, advice) = report.rsplit_once("\nTo resolve the whole run").unwrap_or_else(|| panic!("{report}"));
    sandbox.run("sh").args(["-ec", advice.split_once('\n').unwrap().1]).ok()
}

#[test]
fn like_conflicts_share_one_diff_and_the_last_line_resolves_them() {
    let sandbox = between(&workloads(""), &workloads(", tier: front"));
    let output = check(&sandbox, "--on-change=abort");
    assert_eq!(output.stdout.matches("+   tier: front").count(), 1, "{output}");
    assert_snapshot("grouped", &output.stdout);
    paste(&sandbox, &output.stdout).stdout_has("3 pinned");
}

#[test]
fn a_template_shows_only_what_changes_and_no_hidden_value() {
    let container = |image: &str, word: &str, more: &str| {
        job(&format!("image: '{image}', args: [migrate, {word}], ports: [{{containerPort: 80}}{more}]"))
    };
    let sandbox =
        between(&container("shop:1", "hunter2", ""), &container("shop:2", "hunter3", ", {containerPort: 81}"));
    for format in ["text", "markdown"] {
        let output = check(&sandbox, &format!("-o {format}"));
        output.stdout_has(r#"- image: "shop:1""#).stdout_has(r#"+ image: "shop:2""#).never_shows("hunter");
        assert_snapshot(&format!("template-{format}"), &output.stdout);
    }
}

#[test]
fn a_diff_is_red_and_green_where_colour_is_asked_for() {
    let read = |text: &str| holdfast::manifest::Stream::read(text).unwrap().into_manifests();
    let mut live = holdfast::Live::from_previous_only();
    live.add_previous(&read(&job("image: one"))[0].value, "default");
    let outcome = holdfast::check(&read(&job("image: two")), &mut live, &holdfast::Options::default()).unwrap();
    let mut setting = holdfast::report::Setting::default();
    assert!(!holdfast::report::text::render(&outcome, &setting).contains('\x1b'));
    setting.colour = true;
    let text = holdfast::report::text::render(&outcome, &setting);
    assert!(text.contains("\x1b[31m    - image: one\x1b[0m\n\x1b[32m    + image: two\x1b[0m\n"), "{text}");
}

#[test]
fn where_no_flag_resolves_the_run_a_policy_to_paste_does() {
    let sandbox = between(&(job("image: one") + &workloads("")), &(job("image: two") + &workloads(", tier: front")));
    let rule = "apiVersion: holdfast/v1\nkind: Policy\nspec: {rules: [{match: {kind: Job}, onChange: abort}]}\n";
    sandbox.write("policy.yaml", rule);
    let output = check(&sandbox, "--policy policy.yaml");
    paste(&sandbox, &output.stdout).stdout_has("3 pinned, 1 marked for recreation");
    assert_eq!(sandbox.read("policy.yaml"), rule);
}

#[test]
fn the_last_lines_never_give_up_data() {
    let sandbox = between(&(job("image: one") + &named_claim("data", "slow", "1Gi")), &job("image: two"));
    let output = check(&sandbox, "--applier helm3 --on-change recreate");
    let pasted = paste(&sandbox, &output.stdout);
    pasted.stdout_has("1 marked for recreation").stdout_has("The release keeps 1 object");
}

#[test]
fn nothing_is_offered_where_an_object_has_no_way_out() {
    let odd = |labels: &str| deployment("odd", "app: a", labels);
    let sandbox = between(&(workloads("") + &odd("app: a")), &(workloads(", tier: front") + &odd("app: b")));
    let output = check(&sandbox, "");
    assert!(
        output.stdout.ends_with("No one command resolves the whole run. First see to Deployment default/odd.\n"),
        "{output}"
    );
}
