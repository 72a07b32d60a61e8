//! Secret values and free text stay out of what is shown.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::krm::{function, list, only};
use crate::support::verdicts::{checked, definition, gist, job, service, store};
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
    assert!(!snapshot.contains("holdfast-withheld:"), "no value has a digest");

    sandbox.write("live.yaml", snapshot);
    let verdicts = |mode: &str, status| {
        checked(&sandbox, "--live live.yaml", &release(mode), status)
            .iter()
            .map(|o| o["verdict"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts("quiet-mode", 0), ["unchecked", "unchecked"]);
    assert_eq!(verdicts("loud-mode", 0), ["unchecked", "unchecked"]);
    let longer = release("quiet-mode").replace("args: [--pin=old-hush-1], ", "args: [a, b], ");
    let refused = sandbox.holdfast().words("--live live.yaml --on-change pin").stdin(longer).exits(1);
    refused.stderr_has("is withheld from the snapshot");

    sandbox.write("live.yaml", take("--include-secrets"));
    assert_eq!(verdicts("quiet-mode", 0), ["accepted", "accepted"]);
}

#[test]
fn a_snapshot_holds_no_free_text_and_never_passes_what_it_cannot_compare() {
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
        let unchanged = gists(&before, 0);
        assert!(unchanged.iter().all(|gist| gist.starts_with("unchecked")), "{unchanged:?}");
        assert_eq!(gists(&release("hush-new", "hush-a, hush-b"), 0), unchanged);
        let other_image = gists(&before.replace("image: shop", "image: till"), 1);
        assert!(other_image[0].starts_with("immutable") && other_image[0].ends_with(".image"), "{other_image:?}");
        assert_eq!(gists(&release("hush-old", "hush-a"), 1)[2], "immutable spec.note spec.tags");
    }
}

#[test]
fn with_its_key_a_snapshot_tells_what_changed_and_without_it_does_not_open() {
    const VARIABLE: &str = "HOLDFAST_SNAPSHOT_KEY";
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("snapshot-key"), plane.sandbox());
    let (key, other) = ("k".repeat(32), "o".repeat(32));
    let release = |[argument, variable, name]: [&str; 3]| {
        let environment =
            format!("env: [{{name: PIN, value: {variable}}}], envFrom: [{{secretRef: {{name: {name}}}}}]");
        job(&format!("image: shop, args: [{argument}], {environment}"))
    };
    let before = release(["hush-a", "hush-b", "keys-hm2b4c5d6f"]);
    plane.apply(&namespace, &before);
    let take = |key: &str| sandbox.holdfast().words("snapshot -n").arg(&namespace).env(VARIABLE, key).stdin(&before);
    take("short").exits(2).stderr_has("needs 32 or more").never_shows("short");
    let snapshot = take(&key).ok();
    snapshot.never_shows("hush").never_shows("2b4c5d6f").never_shows(&key);
    let digest = snapshot.stdout.split("holdfast-withheld:").nth(1).unwrap();
    take(&other).ok().never_shows(&digest[..32]);

    sandbox.write("live.yaml", &snapshot.stdout);
    let check = |key: &str| sandbox.holdfast().words("check --strict --live live.yaml").env(VARIABLE, key);
    check(&key).stdin(&before).ok();
    for changed in [
        ["new", "hush-b", "keys-hm2b4c5d6f"],
        ["hush-a", "new", "keys-hm2b4c5d6f"],
        ["hush-a", "hush-b", "keys-222b4c5d6f"],
    ] {
        check(&key).stdin(release(changed)).exits(1);
    }
    check("").stdin(&before).exits(2).stderr_has("taken with a key");
    check(&other).stdin(&before).exits(2).stderr_has("another key");

    let call = |manifest: &str| list(&[only(manifest), only(&snapshot.stdout)], json!({"strict": true}));
    function(&call(&before)).env(VARIABLE, &key).ok();
    function(&call(&before.replace("hush-b", "new"))).env(VARIABLE, &key).exits(1);
    let sandboxed = holdfast::krm::run(&call(&before).to_string());
    assert!(sandboxed.status == 2 && sandboxed.stderr.contains("The WASM build"), "{sandboxed:?}");
}

/// A release in which all that can be made from a password is. `hash` stands for the hashes that a chart takes of it.
fn made_from(password: &str, hash: &str) -> String {
    let kustomize = hash.replace('1', "h").replace('a', "m");
    let container = format!(
        "name: main, image: shop, args: [{password}], env: [{{name: PIN, value: {password}}}], \
         envFrom: [{{secretRef: {{name: keys-{kustomize}}}}}]"
    );
    let template = format!(
        "{{metadata: {{labels: {{app: shop, config-hash: {hash}}}, annotations: {{checksum/config: {hash}}}}}, \
         spec: {{containers: [{{{container}}}], imagePullSecrets: [{{name: keys-{kustomize}}}]}}}}"
    );
    let workload = |kind: &str, name: &str| {
        format!(
            "---\n{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, \
             spec: {{selector: {{matchLabels: {{app: shop}}}}, template: {template}}}}}\n"
        )
    };
    let once = |name: &str| {
        let template = template.replace("spec: {", "spec: {restartPolicy: Never, ");
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{template: {template}}}}}\n"
        )
    };
    [
        workload("Deployment", "web"),
        workload("StatefulSet", "db"),
        once("seed"),
        once(&format!("migrate-{hash}")),
        secret(&format!("stringData: {{pin: {password}}}")).replace("keys", &format!("keys-{kustomize}")),
        store("made.test", "", &format!("env: {{PIN: {}}}", password.trim_start_matches("hush-"))),
    ]
    .concat()
}

#[test]
fn a_snapshot_holds_nothing_that_is_made_from_a_hidden_value() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("snapshot-hashes"), plane.sandbox());
    plane
        .apply(&namespace, &definition("made.test", "env: {type: object, x-kubernetes-preserve-unknown-fields: true}"));
    plane.kubectl("wait --for condition=Established crd/stores.made.test").ok();
    let applied = made_from("hush-49381755", "1a2b4c5d6f");
    plane.apply(&namespace, &applied);
    let pods = || plane.kubectl("get pods -o json -n").arg(&namespace).ok().json()["items"].take();
    eventually("each workload has its pod", || pods().as_array().unwrap().len() == 4);
    // A change of the selectors makes the snapshot list the pods.
    let next =
        made_from("hush-49381755", "7a2b4c5d6f").replace("app: shop", "app: till") + &service("web", "app: till");
    for manifests in [&next, &applied] {
        let snapshot =
            sandbox.holdfast().words(&format!("snapshot -n {namespace} --mark-for flux")).stdin(manifests).ok();
        snapshot.never_shows("49381755").never_shows("2b4c5d6f").never_shows("holdfast-withheld:");
        if *manifests == next {
            snapshot.stdout_has("db-0").stdout_has("web-hash");
        }
        for pod in pods().as_array().unwrap() {
            for label in ["pod-template-hash", "controller-revision-hash"] {
                if let Some(value) = pod["metadata"]["labels"][label].as_str() {
                    snapshot.never_shows(value.rsplit('-').next().unwrap());
                }
            }
        }
        sandbox.write("live.yaml", snapshot.stdout);
    }
    let verdicts =
        Vec::from_iter(checked(&sandbox, "--live live.yaml", &applied, 0).iter().map(|o| o["verdict"].clone()));
    assert_eq!(verdicts, ["accepted", "accepted", "unchecked", "unchecked", "unchecked", "accepted"]);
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
