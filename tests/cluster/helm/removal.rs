//! What a Helm upgrade removes, adopts, and has admission refuse.

use serde_json::json;

use super::{Release, Way, under_both};
use crate::support::verdicts::{config_map, named_claim};
use crate::support::{ControlPlane, Helm, eventually};

under_both!(
    a_dropped_claim_goes_only_by_consent,
    an_object_of_another_release_is_named_as_such,
    admission_is_asked_about_every_changed_object,
    a_conflict_without_lookup_gets_a_hint,
);

fn a_dropped_claim_goes_only_by_consent(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "dropped");
    let Release { plane, namespace, sandbox, .. } = &release;
    plane.add_volume(namespace, namespace);
    sandbox.chart("old", &(named_claim("data", namespace, "1Gi") + &config_map("settings", "", "a")));
    sandbox.chart("renamed", &(named_claim("files", namespace, "1Gi") + &config_map("settings", "", "b")));
    sandbox.chart("empty", "# Nothing is enabled.\n");
    release.bare("install app ./old").ok();
    eventually("the claim is bound", || release.get("pvc/data")["status"]["phase"] == "Bound");
    let uid = || release.get("pvc/data")["metadata"]["uid"].take();
    let before = uid();

    for way in Way::BOTH {
        release.guarded(way, "upgrade app ./renamed", &[]).exits(1).stderr_has("is not set to Retain");
    }
    release.guarded(Way::Wrapper, "upgrade app ./empty", &[]).exits(1).stderr_has("would be deleted");
    release.guarded(Way::Wrapper, "upgrade app ./renamed --on-change recreate --yes", &[]).exits(1);
    assert_eq!(
        (release.history(), &release.get("cm/settings")["data"]["mode"]),
        (vec!["deployed".into()], &json!("a"))
    );

    for way in Way::BOTH {
        release.guarded(way, "upgrade app ./renamed", &["--on-change=pin"]).ok();
        assert_eq!((uid(), &release.get("pvc/data")["metadata"]["deletionTimestamp"]), (before.clone(), &json!(null)));
    }
    sandbox.holdfast().args(["pins", "-n", namespace]).ok().stdout_has("PersistentVolumeClaim");

    if helm == Helm::V3 {
        release.guarded(Way::Wrapper, "upgrade app ./renamed --consent pvc/data", &[]).ok();
        eventually("the claim has gone", || plane.find(namespace, "pvc/data").is_none());
    } else {
        let stopped = release.guarded(Way::Wrapper, "upgrade app ./renamed", &[]).exits(1).stderr;
        let (_, command) = stopped.lines().find_map(|line| line.split_once("kubectl ")).unwrap();
        plane.kubectl(command).ok();
        release.guarded(Way::Wrapper, "upgrade app ./renamed --strict", &[]).ok();
        assert_eq!(uid(), before);
    }
}

fn an_object_of_another_release_is_named_as_such(helm: Helm) {
    let release = Release::with_conflict(helm, "foreign");
    let stopped = release.guarded(Way::Wrapper, "install other ./new", &["--on-change=pin"]).exits(1);
    stopped.stderr_has("It belongs to the release app").never_shows("spec.selector");
    release.bare("install other ./new").exits(1).stderr_has("invalid ownership metadata");
    release.guarded(Way::Wrapper, "install other ./old --take-ownership", &[]).ok();
}

fn admission_is_asked_about_every_changed_object(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "admitted");
    let Release { plane, namespace, sandbox, .. } = &release;
    let chart = |mode: &str| sandbox.chart("app", &(config_map("first", "", mode) + &config_map("guarded", "", mode)));
    chart("a");
    release.bare("install app ./app").ok();
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"], "resourceNames": ["guarded"]}]);
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let policy = json!({"matchConstraints": {"resourceRules": rules, "namespaceSelector": here}, "validations": [{"expression": "object.data.mode == 'a'"}]});
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        plane.create(
            &format!("/apis/admissionregistration.k8s.io/v1/{plural}"),
            &json!({"metadata": {"name": namespace}, "spec": spec}),
        );
    }
    let attempt = || plane.kubectl(r#"patch cm guarded --dry-run=server -p '{"data":{"mode":"b"}}' -n"#).arg(namespace);
    eventually("the policy holds", || attempt().output().code != 0);
    chart("b");
    for way in Way::BOTH {
        release
            .guarded(way, "upgrade app ./app", &["--verbose"])
            .exits(1)
            .stderr_has("An admission policy refuses it")
            .stderr_has("verbose: PATCH");
    }
    assert_eq!(release.history(), ["deployed"]);
    let rendered = release.bare("template app ./app").ok().stdout;
    sandbox.holdfast().args(["-n", namespace]).stdin(rendered).ok();
}

fn a_conflict_without_lookup_gets_a_hint(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "lookup");
    let secret = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "keys" }}
apiVersion: v1
kind: Secret
metadata: {name: keys}
immutable: true
data: {token: {{ if $old }}{{ $old.data.token }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }}}
"#;
    release.sandbox.chart("app", secret);
    release.bare("install app ./app").ok();
    release.guarded(Way::Wrapper, "template app ./app", &[]).exits(1).stderr_has("--dry-run=server");
    release.guarded(Way::Wrapper, "template app ./app --dry-run=server", &[]).ok();
}
