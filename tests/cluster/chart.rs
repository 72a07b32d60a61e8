//! `holdfast chart`, with real Helm. The server confirms what it foresees, and the commands of its upgrade note.

use serde_json::Value;

use crate::support::repository::Checkout;
use crate::support::{ControlPlane, Helm, Run, Sandbox, Spec};

/// A StatefulSet `db` that reads the Secret `db`. `labels` are those of its claim template.
fn set(labels: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db}}\nspec:\n  serviceName: db\n  \
         selector: {{matchLabels: {{app: db}} }}\n  template:\n    metadata: {{labels: {{app: db}} }}\n    spec:\n      \
         containers: [{{name: db, image: 'postgres:{{{{ .Chart.AppVersion }}}}', envFrom: [{{secretRef: {{name: db}} }}]\n      \
         {{{{- if .Values.persistence.enabled }}}}, volumeMounts: [{{name: data, mountPath: /data}}]{{{{ end }}}} }}]\n  \
         {{{{- if .Values.persistence.enabled }}}}\n  volumeClaimTemplates:\n    - metadata:\n        name: data\n        \
         labels: {{ {labels} }}\n      spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}} }} }}\n  \
         {{{{- end }}}}\n"
    )
}

fn secret(value: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\ndata:\n  password: {{{{ {value} }}}}\n")
}

const CLAIM: &str = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: files}\n\
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }\n";
const VERSIONED: &str = "chart: 'db-{{ .Chart.Version }}'";

/// A repository with the chart `charts/db`.
struct Charts(Checkout);

impl Charts {
    fn new(sandbox: Sandbox, persists: bool) -> Self {
        let charts = Self(Checkout(sandbox));
        charts.version("1.2.0");
        charts.0.put("charts/db/values.yaml", &format!("persistence: {{enabled: {persists}}}\n"));
        charts.template("set.yaml", &set("app: db"));
        charts
    }

    fn version(&self, version: &str) {
        self.0.put(
            "charts/db/Chart.yaml",
            &format!("{{apiVersion: v2, name: db, version: {version}, appVersion: '16'}}"),
        );
    }

    fn template(&self, name: &str, text: &str) {
        self.0.put(&format!("charts/db/templates/{name}"), text);
    }

    fn run(&self, words: &str) -> Run {
        self.0.holdfast().words("chart").words(words).current_dir(self.0.dir().join("repo"))
    }

    #[track_caller]
    fn report(&self, words: &str, status: i32) -> Value {
        self.run(words).words("-o json").exits(status).json()["charts"].take()
    }
}

#[test]
fn a_version_in_a_claim_template_is_found_behind_its_switch_and_the_server_agrees() {
    let plane = ControlPlane::shared();
    let (charts, namespace) = (Charts::new(plane.sandbox(), false), plane.namespace("chart-version"));
    charts.run("charts/db").ok();
    charts.template("set.yaml", &set(VERSIONED));
    for helm in [Helm::V3, Helm::V4] {
        let output = charts.run("charts/db").with_helm(helm).exits(1);
        output.stdout_has("(charts/db/templates/set.yaml:16)").stdout_has("with persistence.enabled=true");
    }
    charts.run("charts -o github").exits(1).stdout_has("::error file=charts/db/templates/set.yaml,line=16,");
    charts.run("charts/db/values.yaml -o markdown").exits(1).stdout_has("## holdfast chart: failed");
    charts.run("charts/db --skip sts/db").ok();

    let upgrade = || {
        charts.0.helm(Helm::V4).words("upgrade -i db repo/charts/db --set persistence.enabled=true -n").arg(&namespace)
    };
    upgrade().ok();
    charts.version("1.2.1");
    upgrade().exits(1).stderr_has("Forbidden: updates to statefulset spec");
}

#[test]
fn a_job_must_be_a_hook_or_have_a_name_for_each_revision() {
    let charts = Charts::new(Sandbox::offline(), false);
    let job = |metadata: &str, spec: &str| {
        format!(
            "apiVersion: batch/v1\nkind: Job\nmetadata: {{ {metadata} }}\nspec:\n  {spec}\n  template: {{spec: {{restartPolicy: \
             Never, containers: [{{name: main, image: 'db:{{{{ .Chart.AppVersion }}}}'}}] }} }}\n"
        )
    };
    let cases = [
        ("name: migrate", "", 1),
        ("name: 'migrate-{{ .Release.Revision }}'", "", 0),
        ("name: migrate, annotations: {helm.sh/hook: pre-upgrade}", "", 0),
        ("name: migrate", "ttlSecondsAfterFinished: 60", 0),
    ];
    for (metadata, spec, status) in cases {
        charts.template("job.yaml", &job(metadata, spec));
        charts.run("charts/db").exits(status);
    }
}

#[test]
fn lookup_finds_the_installed_release() {
    let charts = Charts::new(Sandbox::offline(), true);
    charts.template("secret.yaml", &secret("randAlphaNum 16 | b64enc"));
    assert_eq!(charts.report("charts/db", 1)[0]["next"]["objects"][0]["fields"][0]["rule"], "generated-secret");
    let kept = r#"lookup "v1" "Secret" .Release.Namespace "db" | dig "data" "password" (randAlphaNum 16 | b64enc)"#;
    charts.template("secret.yaml", &secret(kept));
    charts.run("charts/db").ok();

    for condition in [r#"not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "files")"#, ".Release.IsInstall"] {
        charts.template("claim.yaml", &format!("{{{{ if {condition} }}}}\n{CLAIM}{{{{ end }}}}"));
        charts.run("charts/db").exits(1).stdout_has("default/files").stdout_has("charts/db/templates/claim.yaml");
    }
}

#[test]
fn values_that_were_given_must_render_and_a_guess_need_not() {
    let charts = Charts::new(Sandbox::offline(), false);
    charts.template(
        "check.yaml",
        r#"{{ if .Values.persistence.enabled }}{{ $_ := required "a class" .Values.class }}{{ end }}"#,
    );
    let report = charts.report("charts/db", 0);
    assert!(report[0]["skipped"][0].as_str().unwrap().contains("persistence.enabled=true"), "{report}");

    charts.0.put("charts/db/ci/disk-values.yaml", "\u{feff}# Ours.\r\npersistence:\r\n  enabled: true\r\n");
    charts.run("charts/db").exits(2).stdout_has("does not render with ci/disk-values.yaml");
    charts.0.put("charts/db/ci/disk-values.yaml", "");
    charts.0.put("mine.yaml", "{class: fast, persistence: {enabled: true}}");
    charts.template("set.yaml", &set(VERSIONED));
    charts.run("charts/db -f mine.yaml").exits(1).stdout_has("this is with mine.yaml");
    charts.0.put("mine.yaml", "[a, list]");
    charts.run("charts/db -f mine.yaml").exits(2).stderr_has("mine.yaml is not a mapping");
    let long = "a long chain of calls, ".repeat(40);
    charts.template("check.yaml", &format!(r#"{{{{ fail "{long}and its cause" }}}}"#));
    charts.run("charts/db").exits(2).stdout_has("…").stdout_has("and its cause");
    charts.run("nowhere").exits(2).stderr_has("there is no nowhere");
}

#[test]
fn a_break_needs_a_major_version_and_only_changed_charts_are_judged() {
    let charts = Charts::new(Sandbox::offline(), true);
    charts.0.put("charts/other/Chart.yaml", "{apiVersion: v2, name: other, version: 0.1.0}");
    charts.0.commit();
    charts.0.helm(Helm::V4).words("package repo/charts/db").ok();
    charts.run("charts --base main").ok().stdout_has("No chart has changed.");

    charts.template("set.yaml", &set("app: db").replace("name: data", "name: disk"));
    charts.version("1.3.0");
    for base in ["charts --base main", "charts/db --base ../db-1.2.0.tgz"] {
        charts.run(base).exits(1).stdout_has("set the chart's version to 2.0.0").never_shows("other");
    }
    charts.version("2.0.0");
    let note = charts.report("charts --base main", 0)[0]["base"]["upgradeNote"].to_string();
    assert!(note.contains("Without holdfast, no command keeps the data") && !note.contains("kubectl delete"), "{note}");
}

#[test]
fn a_switch_that_only_the_new_release_has_breaks_nobody() {
    let charts = Charts::new(Sandbox::offline(), false);
    charts.0.put("charts/db/values.yaml", "persistence: {}\n");
    charts.template("set.yaml", &set("app: db").replace(".Values.persistence.enabled", "false"));
    charts.0.commit();
    charts.0.put("charts/db/values.yaml", "persistence: {enabled: false}\n");
    charts.template("set.yaml", &set("app: db"));
    charts.run("charts --base main").ok().stdout_has("This release upgrades 1.2.0");
}

#[test]
fn each_way_of_the_upgrade_note_goes_through() {
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    let charts = Charts::new(plane.sandbox(), true);
    charts.0.commit();
    charts.0.helm(Helm::V4).words("package repo/charts/db").ok();
    charts.0.holdfast().words("install helm").ok();
    charts.template("set.yaml", &set("tier: data").replace("{app: db}", "{name: db}"));
    charts.version("2.0.0");
    for way in 0..3 {
        let namespace = format!("way-{way}");
        let report = charts.report(&format!("charts --base main -n {namespace}"), 0);
        let note = report[0]["base"]["upgradeNote"].as_str().unwrap();
        let commands = note.split("```sh\n").nth(way + 1).unwrap().split_once("```").unwrap().0;
        charts.0.helm(Helm::V4).words("install my-release db-1.2.0.tgz --create-namespace -n").arg(&namespace).ok();
        let commands = commands.replace("REPO/", "repo/charts/").replace("recreate", "recreate --yes");
        charts.0.run("bash").args(["-ec", &commands]).ok();
        let selector = plane.get(&namespace, "statefulset/db")["spec"]["selector"]["matchLabels"].take();
        assert_eq!(selector.get("app").is_some(), commands.contains("--on-change pin"), "{commands}");
    }
}

#[test]
fn a_default_that_helm_4_leaves_behind_is_foreseen_as_the_server_refuses_it() {
    let plane = ControlPlane::shared();
    let workload = |kind: &str, strategy: &str| {
        format!(
            "apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: web}}\nspec:\n  {strategy}\n  \
             selector: {{matchLabels: {{app: web}} }}\n  template:\n    metadata: {{labels: {{app: web}} }}\n    \
             spec: {{containers: [{{name: web, image: web}}]}}\n"
        )
    };
    let (recreate, on_delete) = ("strategy: {type: Recreate}", "updateStrategy: {type: OnDelete}");
    for (kind, before, after, status) in [
        ("Deployment", "", recreate, 1),
        ("Deployment", "strategy: {type: RollingUpdate}", recreate, 1),
        ("Deployment", "strategy: {rollingUpdate: {maxSurge: 2} }", recreate, 0),
        ("Deployment", recreate, "", 0),
        ("StatefulSet", "", on_delete, 1),
        ("StatefulSet", "updateStrategy: {type: RollingUpdate}", on_delete, 0),
    ] {
        let (charts, namespace) = (Charts::new(plane.sandbox(), false), plane.namespace("chart-leftover"));
        let helm = |verb: &str| charts.0.helm(Helm::V4).args([verb, "my-release", "repo/charts/db", "-n", &namespace]);
        charts.template("set.yaml", &workload(kind, before));
        charts.0.commit();
        helm("install").ok();
        charts.template("set.yaml", &workload(kind, after));
        charts.run("charts --base main").exits(status);
        helm("upgrade").exits(status);
        if status == 1 {
            charts.version("2.0.0");
            let report = charts.report(&format!("charts --base main -n {namespace}"), 0);
            let note = report[0]["base"]["upgradeNote"].as_str().unwrap();
            let commands = note.split("```sh\n").nth(1).unwrap().split_once("```").unwrap().0;
            assert!(commands.starts_with("kubectl patch"), "{note}");
            charts.0.run("bash").args(["-ec", &commands.replace("REPO/", "repo/charts/")]).ok();
        }
    }
}
