//! Whose word counts for a conflict: the policy file, the annotation, the flag.

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::verdicts::claim;

/// The filter's output or diagnostics, and the action, for a claim that changes its class and mode.
fn run(rules: &str, annotation: &str, flags: &str) -> (String, String) {
    let sandbox = Sandbox::offline();
    sandbox.write("live.yaml", claim("storageClassName: slow"));
    sandbox.write("policy.yaml", format!("apiVersion: holdfast/v1\nkind: Policy\nspec: {{rules: [{rules}]}}\n"));
    let metadata = format!("labels: {{team: sales}}, annotations: {{{annotation}}}, name:");
    let manifest = claim("storageClassName: fast\n  volumeMode: Block").replace("name:", &metadata);
    let words = format!("--live live.yaml --policy policy.yaml --report report.json {flags}");
    let output = sandbox.holdfast().words(&words).stdin(manifest).output();
    let report: Value =
        serde_json::from_str(&if output.code == 2 { "null".into() } else { sandbox.read("report.json") }).unwrap();
    (output.stdout + &output.stderr, report["objects"][0]["action"].as_str().unwrap_or("error").to_owned())
}

#[test]
fn the_first_rule_beats_the_annotation_which_beats_the_flag_unless_it_aborts() {
    let pin = "holdfast/on-change: pin";
    for (rules, annotation, flags, action) in [
        ("", "", "", "abort"),
        ("", pin, "", "pin"),
        ("", pin, "--on-change abort", "abort"),
        ("", "holdfast/on-change: abort", "--on-change pin", "abort"),
        ("{onChange: abort}", pin, "--on-change pin", "abort"),
        (
            "{match: {kind: pvc, name: 'ord*', namespace: shop}, onChange: pin}, {onChange: abort}",
            "",
            "--on-change abort",
            "pin",
        ),
        ("{match: {labels: {team: sales}}, onChange: pin}", "", "", "pin"),
        ("{match: {labels: {team: stock}}, onChange: pin}", "", "", "abort"),
        ("{match: {kind: Job}, onChange: pin}", "", "", "abort"),
        ("{match: {field: spec.storageClassName}, onChange: pin}", "", "", "abort"),
        ("{match: {field: spec}, onChange: pin}", "", "", "pin"),
        ("", "holdfast/on-change: pinn", "", "error"),
    ] {
        assert_eq!(run(rules, annotation, flags).1, action, "{rules} / {annotation} / {flags}");
    }
}

#[test]
fn only_the_operator_can_consent_to_replace_a_claim_and_only_by_its_name() {
    for (rules, annotation, flags, action) in [
        ("", "", "--on-change recreate", "abort"),
        ("", "holdfast/on-change: recreate", "", "abort"),
        ("", "holdfast/recreate: 'true'", "", "abort"),
        ("{match: {kind: pvc}, onChange: recreate}", "", "", "abort"),
        ("{match: {name: 'ord*'}, onChange: recreate}", "", "", "abort"),
        ("", "", "--on-change recreate --consent pvc/other/orders", "abort"),
        ("", "", "--consent pvc/orders", "abort"),
        ("", "", "--on-change recreate --consent pvc/orders", "recreate"),
        ("{match: {kind: pvc, name: orders}, onChange: recreate}", "", "", "recreate"),
    ] {
        assert_eq!(run(rules, annotation, flags).1, action, "{rules} / {annotation} / {flags}");
    }
}

#[test]
fn a_replacement_keeps_the_fields_that_are_to_be_pinned() {
    let (output, action) =
        run("{match: {field: spec.storageClassName}, onChange: pin}", "", "--on-change recreate --consent pvc/orders");
    assert_eq!(action, "recreate");
    assert!(output.contains("storageClassName: slow") && output.contains("volumeMode: Block"), "{output}");
}
