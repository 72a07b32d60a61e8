//! A policy never fails in silence: how it spells kinds and fields, repeated keys, and several files.

use crate::support::example::{shop, verdicts};
use crate::support::verdicts::{definition, deployment, store};
use crate::support::{Run, Sandbox};

fn policy(spec: &str) -> String {
    format!("apiVersion: holdfast/v1\nkind: Policy\nspec: {{{spec}}}\n")
}

/// A selector and a custom resource that change, under a policy that pins unless a rule with this `match` aborts.
fn aborting(matcher: &str) -> Run {
    let fixed = "region: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}";
    let crd = definition("shop.test", fixed).replace("plural: stores", "plural: stores, shortNames: [stor]");
    let stream = |value: &str| {
        let labels = format!("app: {value}");
        crd.clone() + &deployment("web", &labels, &labels) + &store("shop.test", "", &format!("region: {value}"))
    };
    let sandbox = Sandbox::offline();
    sandbox.write("before.yaml", stream("old"));
    sandbox.write("policy.yaml", policy(&format!("onChange: pin, rules: [{{match: {{{matcher}}}, onChange: abort}}]")));
    sandbox.holdfast().words("--previous before.yaml --policy policy.yaml").stdin(stream("new"))
}

#[test]
fn a_kind_is_spelt_as_kubectl_allows() {
    for kind in ["Deployment", "Deployments", "DEPLOY", "deployments.apps", "Deployment.v1.apps"] {
        aborting(&format!("kind: {kind}")).exits(1).stderr_has("error: Deployment default/web");
    }
    for kind in ["store", "Stores", "stor", "stores.shop.test", "stor.shop", "Store.v1.shop.test"] {
        aborting(&format!("kind: {kind}")).exits(1).stderr_has("error: Store default/first");
    }
    for other in ["hpa", "NetworkPolicies", "pvc.v1.", "Deployment.other.example", "Stoer.v1.shop.test"] {
        aborting(&format!("kind: {other}")).ok().never_shows("Nothing here has");
    }
}

#[test]
fn a_misspelt_kind_is_quoted_with_the_likely_one() {
    for (kind, meant) in [
        ("Deploymnet", "Deployment"),
        ("Deployment.app", "Deployment.apps"),
        ("PersistantVolumeClaim", "PersistentVolumeClaim"),
        ("statefullsets", "StatefulSet"),
        ("pvcs", "PersistentVolumeClaim"),
        ("Jbo", "Job"),
        ("Stoer", "Store"),
        ("Store.shop.tset", "Store.shop.test"),
    ] {
        let output = aborting(&format!("kind: {kind}")).exits(2);
        output.no_stdout().stderr_has(&format!("unknown kind {kind:?}; did you mean {meant:?}?"));
    }
    aborting("kind: 'Job, Pod'").exits(2).stderr_has("is not a kind");
    aborting("").words("--skip Deploymnet/web").exits(2).stderr_has(r#"did you mean "Deployment""#);
    aborting("kind: Certificate").ok().stderr_has(r#"Nothing here has the kind "Certificate""#);
}

#[test]
fn a_misspelt_field_is_quoted_with_the_likely_one() {
    for (kind, field, meant) in [
        ("kind: deploy,", "spec.selectr", "spec.selector"),
        ("", "spec.selectr", "spec.selector"),
        ("kind: pvc,", "spec.storageClass", "spec.storageClassName"),
        ("kind: pvc,", "storageClassName", "spec.storageClassName"),
        ("kind: Job,", "spec.template.spec.containers.image", "spec.template.spec.containers[*].image"),
        ("kind: Job,", "metadata.labels.a.b", r#"metadata.labels["a.b"]"#),
        ("kind: Store,", "spec.regoin", "spec.region"),
    ] {
        let output = aborting(&format!("{kind} field: {field}")).exits(2);
        output.stderr_has(&format!("unknown field {field:?}")).stderr_has(&format!("did you mean \"{meant}\"?"));
    }
    aborting("kind: Job, field: spec.zzz").exits(2).stderr_has(r#"unknown field "spec.zzz" of Job"#);
    aborting("field: spec.selector.matchLabels.app").exits(1);
    aborting("field: spec.region").exits(1);
    aborting("kind: sts, field: 'spec.volumeClaimTemplates[*].spec'").ok();
    aborting("field: spec.bootstrap.initdb").ok().stderr_has("Nothing here has the field spec.bootstrap.initdb");
}

fn check(sandbox: &Sandbox, words: &str) -> Run {
    sandbox.holdfast().words(words).words("--live live.yaml -o json rendered.yaml")
}

#[test]
fn a_repeated_key_is_an_error() {
    let sandbox = shop();
    for (text, cause) in [
        ("apiVersion: holdfast/v1\nkind: Policy\nspec:\n  rules: []\n  rules: []\n", "line 5: spec.rules"),
        (&policy("rules: [{match: {kind: pvc, 'kind': Job}, onChange: pin}]"), "spec.rules[0].match.kind"),
        (r#"{"apiVersion": "holdfast/v1", "kind": "Policy", "spec": {}, "spec": {}}"#, "spec"),
        ("apiVersion: v1\nkind: ConfigMap\ndata: {on-change: pin, onChange: abort}\n", "data.onChange"),
    ] {
        sandbox.write("twice.yaml", text);
        check(&sandbox, "check --policy twice.yaml").exits(2).stderr_has(&format!("{cause}: this key is given twice"));
    }
    sandbox
        .write("merged.yaml", policy("rules: [&a {match: {kind: Job}, onChange: pin}, {<<: *a, match: {kind: pvc}}]"));
    check(&sandbox, "check --policy merged.yaml").ok();
}

#[test]
fn several_files_all_apply_and_the_later_comes_first() {
    let sandbox = shop();
    sandbox
        .write("fleet.yaml", policy("onChange: abort, rules: [{match: {kind: pvc, name: orders}, onChange: abort}]"));
    sandbox.write("team.yaml", policy("onChange: pin"));
    sandbox.write("mine.yaml", policy("rules: [{match: {name: orders}, onChange: pin}]"));
    for (words, status, actions) in [
        ("check --policy fleet.yaml --policy team.yaml", 1, ["abort", "pin"]),
        ("--policy fleet.yaml check --policy team.yaml", 1, ["abort", "pin"]),
        ("check --policy team.yaml --policy fleet.yaml", 1, ["abort", "abort"]),
        ("check --policy fleet.yaml --policy team.yaml --policy mine.yaml", 0, ["pin", "pin"]),
    ] {
        let expected = [format!("orders immutable {}", actions[0]), format!("uploads immutable {}", actions[1])];
        assert_eq!(verdicts(&check(&sandbox, words).exits(status).json())[..2], expected, "{words}");
    }
}

#[test]
fn a_later_file_can_switch_off_what_an_earlier_one_switched_on() {
    let sandbox = shop();
    let store = |size: &str| crate::support::verdicts::store("shop.test", "namespace: shop", size);
    sandbox.write("live.yaml", store("size: 1"));
    sandbox.write("rendered.yaml", store("size: 2"));
    sandbox.write("on.yaml", policy("strict: true"));
    sandbox.write("off.yaml", policy("strict: false"));
    check(&sandbox, "check --policy off.yaml --policy on.yaml").exits(2);
    check(&sandbox, "check --policy on.yaml --policy off.yaml").ok();
}

#[test]
fn a_rule_is_consent_only_if_it_can_mean_no_other_object() {
    let sandbox = shop();
    for (matcher, status) in [
        ("name: orders", 1),
        ("kind: pvc, name: 'order*'", 1),
        ("kind: pvc, name: orders, namespace: '*'", 1),
        ("kind: pvc, name: orders", 0),
        ("kind: pvc, name: orders, namespace: shop", 0),
    ] {
        let rules = format!("onChange: pin, rules: [{{match: {{{matcher}}}, onChange: recreate}}]");
        sandbox.write("own.yaml", policy(&rules));
        let output = check(&sandbox, "check --policy own.yaml").exits(status);
        let action = if status == 0 { "recreate" } else { "abort" };
        assert_eq!(verdicts(&output.json())[0], format!("orders immutable {action}"), "{matcher}");
    }
}
