//! Names that kustomize has yet to finish when a transformer runs, against a real server.

use serde_json::Value;

use super::{build, copy, edit};
use crate::support::{ControlPlane, Output, Sandbox, assert_snapshot};

/// The `renamed` fixture, with holdfast as a transformer above it in `checked/` and as a generator in
/// `final/`.
struct App {
    plane: &'static ControlPlane,
    namespace: String,
    sandbox: Sandbox,
}

impl App {
    /// `name` is the namespace and the prefix, which keeps the cluster-scoped objects apart.
    fn write(name: &str) -> Self {
        let plane = ControlPlane::shared();
        let (namespace, sandbox) = (plane.namespace(name), plane.sandbox());
        copy(&sandbox, "tests/fixtures/krm/renamed", "app");
        edit(&sandbox, "app/kustomization.yaml", "namespace: renamed", &format!("namespace: {namespace}"));
        edit(&sandbox, "app/kustomization.yaml", "namePrefix: p-", &format!("namePrefix: {namespace}-"));
        sandbox.write("checked/kustomization.yaml", "resources: [../app]\ntransformers: [holdfast.yaml]\n");
        sandbox.write("final/kustomization.yaml", "generators: [holdfast.yaml]\n");
        Self { plane, namespace, sandbox }
    }

    fn install(name: &str, prepare: impl Fn(&Sandbox)) -> Self {
        let app = Self::write(name);
        prepare(&app.sandbox);
        app.plane.apply(&app.namespace, &app.plain());
        app
    }

    fn plain(&self) -> String {
        self.sandbox.kustomize().words("build app").ok().stdout
    }

    /// Builds `checked` or `final` under a ConfigMap of flags, and gives the output and the report's objects.
    #[track_caller]
    fn build(&self, folder: &str, flags: &str, status: i32) -> (Output, Vec<Value>) {
        let inner = if folder == "final" { ", kustomization: ../app" } else { "" };
        let function = r#"{config.kubernetes.io/function: "exec: {path: holdfast}"}"#;
        let config = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: holdfast, annotations: {function}}}\n\
             data: {{report: ../report.json, {flags}{inner}}}\n"
        );
        self.sandbox.write(format!("{folder}/holdfast.yaml"), config);
        let output = build(&self.sandbox, folder).exits(status);
        let report: Value = serde_json::from_str(&self.sandbox.read("report.json")).unwrap();
        (output, report["objects"].as_array().unwrap().clone())
    }
}

fn kinds(objects: &[Value], verdict: &str) -> Vec<String> {
    let chosen = objects.iter().filter(|object| object["verdict"] == verdict);
    chosen.map(|object| object["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_unchanged_kustomization_raises_no_alarm_and_says_what_was_not_judged() {
    let app = App::install("same", |_| {});
    for flags in ["on-change: abort", "on-change: pin, probe: all", "on-change: recreate, applier: server"] {
        let (output, objects) = app.build("checked", flags, 0);
        assert_eq!(output.stdout, app.plain(), "{flags}");
        assert!(objects.iter().all(|object| object["action"] == "none"), "{output}");
        assert_eq!(kinds(&objects, "unchecked").len(), 10, "{output}");
        if flags == "on-change: abort" {
            assert_snapshot("krm_unresolved", &output.stderr);
        }
    }
    app.build("checked", "strict: 'true'", 1).0.no_stdout().stderr_has("exit status 2");
}

#[test]
fn the_generator_judges_every_object_and_changes_no_byte() {
    let app = App::install("final", |_| {});
    let (output, objects) = app.build("final", "strict: 'true'", 0);
    assert_eq!((&output.stdout, output.stderr.as_str()), (&app.plain(), ""));
    assert_eq!(kinds(&objects, "accepted").len(), objects.len());

    // A new hash changes the Job's template, which a transformer cannot see.
    edit(&app.sandbox, "app/kustomization.yaml", "mode=fast", "mode=safe");
    assert_eq!(kinds(&app.build("checked", "on-change: abort", 0).1, "immutable"), [""; 0]);
    let (output, objects) = app.build("final", "on-change: abort", 1);
    assert_eq!(kinds(&objects, "immutable"), ["Job", "Pod"]);
    output.no_stdout().stderr_has("configMapRef.name");
}

#[test]
fn a_real_change_beside_half_made_names_is_pinned_to_final_ones() {
    let app = App::install("changed", |_| {});
    for (from, to) in [
        ("migrate:1", "migrate:2"),
        ("serviceName: db", "serviceName: other"),
        ("kind: Role, name: reader", "kind: Role, name: db"),
        ("  storageClassName: fast\n  volumeName", "  storageClassName: settings\n  volumeName"),
        ("        - {name: settings, configMap", "        - {name: added, configMap"),
    ] {
        edit(&app.sandbox, "app/objects.yaml", from, to);
    }
    let (_, objects) = app.build("checked", "on-change: abort", 1);
    assert_eq!(kinds(&objects, "immutable"), ["RoleBinding", "PersistentVolumeClaim", "StatefulSet", "Job"]);
    let (pinned, _) = app.build("checked", "on-change: pin", 0);
    app.plane.apply(&app.namespace, &pinned.stdout_has("serviceName: changed-db-s").stdout);
}

#[test]
fn a_pinned_job_keeps_the_generated_name_that_it_has() {
    let app = App::install("rehashed", |_| {});
    edit(&app.sandbox, "app/objects.yaml", "migrate:1", "migrate:2");
    edit(&app.sandbox, "app/kustomization.yaml", "mode=fast", "mode=safe");
    let (pinned, _) = app.build("checked", "on-change: pin", 0);
    let job = pinned.stdout.split("---\n").find(|text| text.contains("kind: Job")).unwrap();
    app.plane.apply(&app.namespace, job);
}

#[test]
fn a_reference_that_agrees_only_until_kustomize_renames_it_is_no_all_clear() {
    let plain_name = "literals: [mode=fast]\n    options: {disableNameSuffixHash: true}";
    let app = App::install("agrees", |sandbox| {
        let objects = sandbox.read("app/objects.yaml");
        sandbox.write("app/objects.yaml", objects.split("---\n").find(|text| text.contains("kind: Job")).unwrap());
        let generator = format!("configMapGenerator:\n  - name: settings\n    {plain_name}");
        sandbox.write("app/kustomization.yaml", format!("namespace: agrees\nresources: [objects.yaml]\n{generator}\n"));
    });
    assert_eq!(kinds(&app.build("checked", "on-change: abort", 0).1, "accepted"), ["Job", "ConfigMap"]);

    edit(&app.sandbox, "app/kustomization.yaml", "true}", "false}");
    let (output, objects) = app.build("checked", "on-change: pin", 0);
    assert_eq!(kinds(&objects, "unchecked"), ["Job", "ConfigMap"]);
    output.stderr_has(r#"kustomize is about to make it "settings-HASH""#);
    app.plane.kubectl("apply -f -").stdin(output.stdout).exits(1).stderr_has("field is immutable");
}

#[test]
fn a_first_install_passes_with_a_dry_run_of_every_object() {
    let app = App::write("first");
    let (output, objects) = app.build("checked", "probe: all", 0);
    assert_eq!(kinds(&objects, "new").len(), 13, "{output}");
    app.plane.apply(&app.namespace, &output.stderr_has("Taken for new").stdout);
}

#[test]
fn a_binding_whose_account_has_no_namespace_yet_is_not_invalid() {
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: unplaced},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view},
  subjects: [{kind: ServiceAccount, name: db}]}";
    let app = App::install("unplaced", |sandbox| {
        let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: db}";
        sandbox.write("app/objects.yaml", format!("{account}\n---\n{binding}\n"));
        sandbox.write("app/kustomization.yaml", "namespace: unplaced\nresources: [objects.yaml]\n");
    });
    assert_eq!(kinds(&app.build("checked", "probe: all", 0).1, "accepted"), ["ServiceAccount", "ClusterRoleBinding"]);
    edit(&app.sandbox, "app/objects.yaml", "name: view", "name: edit");
    assert_eq!(kinds(&app.build("checked", "on-change: abort", 1).1, "immutable"), ["ClusterRoleBinding"]);
}
