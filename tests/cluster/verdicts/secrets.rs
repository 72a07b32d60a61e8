//! Secret values and free text stay out of what is shown.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::verdicts::{checked, definition, gist, job, store};
use crate::support::{ControlPlane, eventually};

fn secret(fields: &str) -> String {
    format!("---\napiVersion: v1\nkind: Secret\nmetadata: {{name: keys}}\n{fields}\n")
}

#[track_caller]
fn assert_hidden(text: &str, values: &[&str]) {
    for spelling in values.iter().flat_map(|value| [(*value).to_owned(), BASE64_STANDARD.encode(value)]) {
        assert!(!text.contains(&spelling), "{spelling} is in:\n{text}");
    }
}

#[test]
fn no_refusal_of_a_secret_shows_its_values_in_any_form() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("secret-values"), plane.sandbox());
    plane.apply(&namespace, &secret("immutable: true\nstringData: {pin: old-hush-1}"));
    for fields in [
        "immutable: true\nstringData: {pin: new-hush-2}",
        "immutable: true\nstringData: {pin: 86753091}",
        "immutable: true\nstringData: {pin: {inner: new-hush-2}}",
        "immutable: true\nstringData: new-hush-2",
        "immutable: true\ndata: {pin: new-hush-2}",
        "immutable: true\ndata: [new-hush-2]",
        "immutable: false\nstringDatta: {pin: new-hush-2}",
        "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: new-hush-2}",
    ] {
        for flags in
            ["--applier client", "--applier server --output json", "--applier helm3 --output markdown --probe none"]
        {
            let words = format!("check -n {namespace} --show-values --report report.json {flags}");
            let output = sandbox.holdfast().words(&words).stdin(secret(fields)).exits(1);
            assert_hidden(
                &(output.stdout + &output.stderr + &sandbox.read("report.json")),
                &["old-hush-1", "new-hush-2", "86753091"],
            );
        }
    }
    let changed = secret("immutable: true\nstringData: {pin: new-hush-2}");
    let pinned = sandbox.holdfast().args(["--on-change", "pin", "-n", &namespace]).stdin(changed).ok();
    let record = holdfast::manifest::parse(&pinned.stdout).unwrap()[0]["metadata"].to_string();
    assert_hidden(&(record + &pinned.stderr), &["old-hush-1", "new-hush-2"]);
    plane.apply(&namespace, &pinned.stdout);
}

#[test]
fn environment_values_are_shown_only_on_request_and_never_recorded() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("env-values"), plane.sandbox());
    let with = |value: &str, more: &str| job(&format!("image: shop, env: [{{name: TOKEN, value: {value}}}{more}]"));
    plane.apply(&namespace, &with("old-hush-1", ""));
    let run = |words: &str, manifest: &str| {
        sandbox.holdfast().words(&format!("-n {namespace} {words}")).stdin(manifest).output()
    };
    for manifest in [with("new-hush-2", ""), with("new-hush-2", ", {name: MORE}"), with("new-hush-2", ", {name: '='}")]
    {
        let output = run("check --output json", &manifest);
        assert_eq!(output.code, 1);
        assert_hidden(&output.stdout, &["old-hush-1", "new-hush-2"]);
    }
    let shown = run("--show-env --on-change pin", &with("new-hush-2", ""));
    shown.stderr_has("old-hush-1").stderr_has("new-hush-2");
    assert_hidden(&shown.stdout, &["new-hush-2"]);
}

#[test]
fn a_snapshot_holds_nothing_that_depends_on_a_secrets_value() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("snapshot-secrets"), plane.sandbox());
    let checksum = "5f4dcc3b5aa765d61d8327deb882cf995f4dcc3b5aa765d61d8327deb882cf99";
    let release = |mode: &str| {
        job(&format!("image: shop, args: [--pin=old-hush-1], env: [{{name: PIN, value: old-hush-1}}, {{name: MODE, value: {mode}}}]"))
            .replace("{name: migrate}", &format!("{{name: migrate, annotations: {{checksum/keys: {checksum}}}}}"))
            + &secret("immutable: true\nstringData: {pin: old-hush-1}")
    };
    plane.apply(&namespace, &release("quiet-mode"));
    let take = |flag: &str| {
        sandbox.holdfast().words(&format!("snapshot -n {namespace} {flag}")).stdin(release("quiet-mode")).ok().stdout
    };
    let snapshot = take("");
    assert_hidden(&snapshot, &["old-hush-1", checksum, "quiet-mode"]);
    let digests: std::collections::BTreeSet<&str> =
        snapshot.split("holdfast-withheld:").skip(1).map(|rest| &rest[..32]).collect();
    assert_eq!(digests.len(), 1, "only MODE has a digest");

    sandbox.write("live.yaml", snapshot);
    let verdicts = |mode: &str, status| {
        checked(&sandbox, "--live live.yaml", &release(mode), status)
            .iter()
            .map(|o| o["verdict"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts("quiet-mode", 0), ["unchecked", "unchecked"]);
    assert_eq!(verdicts("loud-mode", 1), ["immutable", "unchecked"]);
    let refused = sandbox.holdfast().words("--live live.yaml --on-change pin").stdin(release("loud-mode")).exits(1);
    refused.stderr_has("is withheld from the snapshot");

    sandbox.write("live.yaml", take("--include-secrets"));
    assert_eq!(verdicts("quiet-mode", 0), ["accepted", "accepted"]);
}

#[test]
fn a_snapshot_holds_no_free_text_and_still_tells_what_changed() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("snapshot-text"), plane.sandbox());
    let schema = "note: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}, \
        tags: {type: array, x-kubernetes-list-type: set, items: {type: string}, \
               x-kubernetes-validations: [{rule: size(self) >= size(oldSelf)}]}";
    plane.apply(&namespace, &definition("text.test", schema));
    plane.kubectl("wait --for condition=Established crd/stores.text.test").ok();
    let annotations = r#"annotations: {helm.sh/resource-policy: keep, about: hush-about,
        kapp.k14s.io/original: '{"apiVersion": "batch/v1", "metadata": {}, "env": "hush-copy"}',
        holdfast/pinned: '{"spec.template.spec.containers[0].args": ["hush-wanted"]}'}"#;
    let release = |text: &str, tags: &str| {
        job(&format!("image: shop, args: [hush-same, {text}]"))
            .replace("{name: migrate}", &format!("{{name: migrate, {annotations}}}"))
            + &format!(
                "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, immutable: true, data: {{a: {text}}}, \
                 binaryData: {{b: \"aHVzaC1i\\neXRlcw==\"}}}}\n"
            )
            + &store("text.test", "", &format!("note: {text}, tags: [{tags}]"))
    };
    let before = release("hush-old", "hush-a, hush-b");
    for apply in ["apply", "apply --server-side --force-conflicts"] {
        plane.kubectl(&format!("{apply} -n {namespace} -f -")).stdin(&before).ok();
        let snapshot = sandbox.holdfast().words(&format!("snapshot -n {namespace} --show-values")).stdin(&before).ok();
        snapshot.never_shows("hush").never_shows("aHVzaC1i").stdout_has("keep");
        sandbox.write("live.yaml", snapshot.stdout);
        let gists = |manifests: &str, status| {
            Vec::from_iter(checked(&sandbox, "--live live.yaml", manifests, status).iter().map(gist))
        };
        assert_eq!(gists(&before, 0), ["accepted"; 3]);
        let changed = ["immutable spec.template.spec.containers[0].args", "immutable data", "immutable spec.note"];
        assert_eq!(gists(&release("hush-new", "hush-a, hush-b"), 1), changed);
        assert_eq!(gists(&release("hush-old", "hush-a"), 1)[2], "immutable spec.tags");
    }
}

#[test]
fn what_admission_echoes_of_free_text_is_shown_only_on_request() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("echoed-text"), plane.sandbox());
    plane.apply(
        &namespace,
        &format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {namespace}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
    resourceRules: [{{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}}]
  validations:
  - expression: 'false'
    messageExpression: \"'too weak: ' + object.spec.template.spec.containers[0].args[0].split('=')[1]\"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {namespace}}}
spec: {{policyName: {namespace}, validationActions: [Deny]}}
"
        ),
    );
    let check = |flag: &str| {
        let words = format!("check -n {namespace} --probe all --verbose {flag}");
        sandbox.holdfast().words(&words).stdin(job("image: shop, args: [--password=swordfish]")).output()
    };
    eventually("the policy is in force", || check("").code == 1);
    check("").stdout_has("too weak: (hidden)").never_shows("swordfish");
    check("--show-values").stdout_has("too weak: swordfish");
}
