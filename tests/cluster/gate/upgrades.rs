//! What the gate stops, what it passes, and what it shows to whom.

use serde_json::json;

use super::{Gate, administrator, review};
use crate::helm::{Release, Way, under_both};
use crate::support::proxy::{Fault, Proxy};
use crate::support::verdicts::{config_map, deployment, job, named_claim};
use crate::support::{ControlPlane, Helm, eventually};

under_both!(
    an_upgrade_that_would_fail_halfway_is_stopped_before_its_first_write,
    data_goes_only_by_the_operators_consent,
    a_rollback_passes_if_it_can_work,
);

fn chart(class: &str, mode: &str) -> String {
    named_claim("data", class, "1Gi") + &config_map("settings", "", mode)
}

fn an_upgrade_that_would_fail_halfway_is_stopped_before_its_first_write(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "gate");
    let Release { plane, sandbox, namespace, .. } = &release;
    let proxy = Proxy::start(plane, |_| Fault::None);
    let gate = Gate::start(&proxy.sandbox, "").guard(plane, namespace);
    sandbox.chart("old", &chart("slow", "a"));
    // A chart cannot talk its way past.
    sandbox
        .chart("new", &chart("fast", "b").replace("name: data", "name: data, annotations: {holdfast/on-change: pin}"));
    sandbox.chart("fine", &chart("slow", "c"));
    let hook = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: post-upgrade}}, data: {a: 1}}\n";
    sandbox.chart("hooked", &(chart("slow", "b") + hook));
    release.bare("install app ./old").ok();
    release.bare("upgrade app ./new").exits(1).stderr_has(r#"spec.storageClassName: live "slow", rendered "fast""#);
    release.bare("upgrade app ./hooked").exits(1).stderr_has("/hook is invalid");
    assert_eq!(
        (release.history(), &release.get("cm/settings")["data"]["mode"]),
        (vec!["deployed".into()], &json!("a"))
    );
    release.bare("upgrade app ./fine").ok().never_shows("holdfast");
    release.guarded(Way::Wrapper, "upgrade app ./new", &[]).ok();
    assert_eq!([gate.count("refused"), gate.count("passed"), gate.count("unchecked")], [2, 2, 0]);
    assert!(proxy.seen().iter().all(|seen| !seen.is_write() || seen.path().ends_with("/subjectaccessreviews")));
}

fn data_goes_only_by_the_operators_consent(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "gate-data");
    let Release { plane, sandbox, namespace, .. } = &release;
    for name in ["data", "cache"] {
        let spec = json!({
            "storageClassName": namespace, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/data"}, "persistentVolumeReclaimPolicy": "Delete",
        });
        plane.create(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"name": format!("{namespace}-{name}")}, "spec": spec}),
        );
    }
    let policy = "{apiVersion: holdfast/v1, kind: Policy, spec: {onChange: pin, consent: [pvc/cache], rules: [{match: {name: data}, onChange: pin}]}}";
    sandbox.write("policy.yaml", policy);
    let _gate = Gate::start(sandbox, "--policy policy.yaml").guard(plane, namespace);
    let [data, cache] = ["data", "cache"].map(|name| named_claim(name, namespace, "1Gi"));
    sandbox.chart("both", &format!("{data}{cache}"));
    sandbox.chart("data", &data);
    sandbox.chart("cache", &cache);
    release.bare("install app ./both").ok();
    eventually("the claims are bound", || {
        ["pvc/data", "pvc/cache"].iter().all(|own| release.get(own)["status"]["phase"] == "Bound")
    });
    release
        .bare("upgrade app ./cache")
        .exits(1)
        .stderr_has("/data is no longer in the manifests, and would be deleted");
    release.bare("upgrade app ./data").ok();
}

fn a_rollback_passes_if_it_can_work(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "gate-rollback");
    let Release { plane, sandbox, namespace, .. } = &release;
    let _gate = Gate::start(sandbox, "").guard(plane, namespace);
    for (name, label, mode) in [("one", "app: old", "a"), ("two", "app: new", "b"), ("three", "app: new", "c")] {
        sandbox.chart(name, &(deployment("web", label, label) + &config_map("settings", "", mode)));
    }
    release.bare("install app ./one").ok();
    release.guarded(Way::Wrapper, "upgrade app ./two --on-change recreate --yes", &[]).ok();
    release.bare("upgrade app ./three").ok();
    release.bare("rollback app").ok();
    release.bare("rollback app 1").exits(1).stderr_has("holdfast stopped the rollback").stderr_has("spec.selector");
    assert_eq!(release.get("cm/settings")["data"]["mode"], "b");
    release.guarded(Way::Wrapper, "rollback app 1 --on-change recreate --yes", &[]).ok();
}

#[test]
fn warn_only_tells_and_lets_pass_and_a_skip_is_silent() {
    let plane = ControlPlane::shared();
    let (sandbox, namespace) = (plane.sandbox(), plane.namespace("gate-warns"));
    plane.apply(&namespace, &chart("slow", "a"));
    let request = review(&namespace, &administrator(), &chart("fast", "a"));
    let response = Gate::start(&sandbox, "--warn-only").post("", &request).ok().json()["response"].take();
    assert_eq!(response["allowed"], true);
    assert!(response["warnings"].to_string().contains("storageClassName"), "{response}");
    let response = Gate::start(&sandbox, "--skip pvc/data").post("", &request).ok().json()["response"].take();
    assert_eq!((&response["uid"], &response["allowed"], response.get("warnings")), (&json!("one"), &json!(true), None));
}

#[test]
fn it_shows_a_user_nothing_that_they_may_not_read_and_nobody_a_secret() {
    let plane = ControlPlane::shared();
    let [own, other] = ["gate-own", "gate-other"].map(|name| plane.namespace(name));
    let secret = |value: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: keys, namespace: {other}}}, immutable: true, stringData: {{a: {value}}}}}\n"
        )
    };
    let claim = |name: &str, class: &str| named_claim(&format!("{name}, namespace: {other}"), class, "1Gi");
    plane.apply(&other, &(claim("there", "private-class") + &secret("s3cr3t-live")));
    plane.apply(&own, &chart("slow", "a"));
    let user = plane.user();
    user.allow(Some(&own), "get,list,create", "secrets,configmaps,persistentvolumeclaims");
    let gate = Gate::start(&plane.sandbox(), "--probe all --show-values --verbose");
    let ask = |user: &serde_json::Value, manifests: &str| gate.post("", review(&own, user, manifests)).ok();
    let tenant = json!({"username": user.name});

    // Whether a stranger's object exists, and what it holds, makes no difference to the answer.
    let [there, absent] = ["there", "other"]
        .map(|name| ask(&tenant, &claim(name, "guess")).stdout.replace(&format!("/{name} "), "/NAME "));
    assert_eq!(there, absent);
    assert!(there.contains(r#""allowed":true"#) && there.contains("could not be checked"), "{there}");
    assert_eq!(ask(&tenant, &secret("s3cr3t-live")).stdout, ask(&tenant, &secret("s3cr3t-guess")).stdout);
    ask(&tenant, &(chart("fast", "a") + &claim("there", "guess")))
        .stdout_has(r#""allowed":false"#)
        .never_shows("private-class");
    ask(&administrator(), &(claim("there", "guess") + &secret("s3cr3t-next")))
        .stdout_has("private-class")
        .never_shows("s3cr3t");
    assert!(!gate.log().contains("s3cr3t"));
}

#[test]
fn a_run_whose_backup_the_user_may_not_list_is_told_by_its_objects() {
    let plane = ControlPlane::shared();
    let [own, other] = ["gate-traces", "gate-traced"].map(|name| plane.namespace(name));
    let web = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, namespace: {other}}}, spec: {{\
         selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{labels: {{app: web}}}}, \
         spec: {{containers: [{{name: web, image: web}}]}}}}}}}}"
    );
    plane.apply(&other, &web);
    let user = plane.user();
    user.allow(Some(&own), "get,list,create", "secrets");
    user.allow(Some(&other), "get,list", "deployments.apps");
    let gate = Gate::start(&plane.sandbox(), "");
    let ask = || gate.post("", review(&own, &json!({"username": user.name}), &web)).ok();
    ask().stdout_has(r#""allowed":true"#);

    let pause = r#"patch deployment web --field-manager holdfast -p '{"spec":{"paused":true}}' -n"#;
    plane.sandbox().kubectl().words(pause).arg(&other).ok();
    ask().stdout_has(r#""allowed":false"#).stdout_has("still holds Deployment");
}

#[test]
fn a_gate_that_cannot_tell_its_caller_answers_a_right_guess_like_a_wrong_one() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("gate-guesses");
    let fixed = |kind: &str, name: &str, fields: String| {
        format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\nimmutable: true\n{fields}\n")
    };
    let secret = |pin: &str| fixed("Secret", "door", format!("stringData: {{pin: pin-{pin}}}"));
    let guesses: [&dyn Fn(&str) -> String; 5] = [
        &secret,
        &|pin| fixed("ConfigMap", "door", format!("data: {{pin: pin-{pin}}}")),
        &|pin| {
            format!("---\n{}", job(&format!("image: shop, args: [pin-{pin}], env: [{{name: PIN, value: pin-{pin}}}]")))
        },
        &|pin| fixed("Secret", &format!("keys-{pin}abcd"), "type: Opaque".to_owned()),
        // A value that holds a copy of a Secret's would be shown as hidden.
        &|pin| secret("0000") + &named_claim("data", "slow", "1Gi").replace("ReadWriteOnce", &format!("pin-{pin}")),
    ];
    plane.apply(&namespace, &String::from_iter(guesses[..4].iter().map(|guess| guess("4711"))));
    plane.apply(&namespace, &named_claim("data", "slow", "1Gi"));
    let ask = |gate: &Gate, manifests: &str| gate.post("", review(&namespace, &administrator(), manifests)).ok().stdout;

    let gate = Gate::without_token(&plane.sandbox(), "--probe all --show-values");
    for guess in guesses {
        let [right, wrong] = ["4711", "1234"].map(|pin| {
            ask(&gate, &guess(pin)).replace(&format!("pin-{pin}"), "PIN").replace(&format!("{pin}abcd"), "HASH")
        });
        assert_eq!(right, wrong);
        assert!(right.contains("could not be checked") || right.contains("PIN"), "{right}");
    }
    assert!(ask(&gate, &named_claim("data", "fast", "1Gi")).contains(r#""allowed":false"#));
    assert!(gate.log().contains("anyone may ask"), "{}", gate.log());

    let gate = Gate::start(&plane.sandbox(), "");
    for guess in &guesses[..3] {
        assert!(ask(&gate, &guess("4711")).contains(r#""allowed":true"#));
        assert!(ask(&gate, &guess("1234")).contains(r#""allowed":false"#));
    }
}

#[test]
fn a_long_refusal_is_cut_to_fit() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("gate-long");
    let all = |class: &str| String::from_iter((0..30).map(|n| named_claim(&format!("data-{n}"), class, "1Gi")));
    plane.apply(&namespace, &all("slow"));
    let response =
        Gate::start(&plane.sandbox(), "").post("", review(&namespace, &administrator(), &all("fast"))).ok().json();
    let message = response["response"]["status"]["message"].as_str().unwrap();
    assert!(
        message.len() <= 4000 && message.contains("30 of 30 objects") && message.contains("more objects do not fit"),
        "{message}"
    );
}
