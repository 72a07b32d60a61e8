//! Recorded upgrades under both Helms: pairs of chart renders, and cases rebuilt from bug reports.
//!
//! `HOLDFAST_CASE` runs only those whose name holds its text.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use holdfast::manifest::Stream;
use holdfast::path::FieldPath;
use serde_json::Value;

use super::{Release, Way};
use crate::support::{ControlPlane, Helm, Run, Sandbox, Spec, cases};

macro_rules! recorded {
    ($($name:ident: $folder:literal, $helm:ident, $run:ident;)+) => {$(
        #[test]
        fn $name() {
            run_all($folder, Helm::$helm, $run);
        }
    )+};
}

recorded! {
    chart_pairs_under_helm3: "charts", V3, run;
    chart_pairs_under_helm4: "charts", V4, run;
    seeds_under_helm3: "seeds", V3, run;
    seeds_under_helm4: "seeds", V4, run;
    reports_under_helm3: "reports", V3, run;
    reports_under_helm4: "reports", V4, run;
    releases_under_helm3: "releases", V3, ends_well;
    releases_under_helm4: "releases", V4, ends_well;
}

fn run_all(folder: &str, helm: Helm, run: fn(&Release, &Path)) {
    let only = std::env::var("HOLDFAST_CASE").unwrap_or_default();
    let mut all = cases::folders(folder);
    all.retain(|case| case.file_name().unwrap().to_string_lossy().contains(&only));
    let flags = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
    let plane = ControlPlane::start(Spec { controllers: true, flags, ..Spec::default() });
    let fails = |case: &&PathBuf| {
        eprintln!("== {} under {helm:?}", case.display());
        let release = Release::new(&plane, helm, "demo");
        let result = catch_unwind(AssertUnwindSafe(|| run(&release, case)));
        clean_up(&release, case);
        result.is_err()
    };
    let failed: Vec<&PathBuf> = all.iter().filter(fails).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

/// A file of the case, moved from the namespace `demo` to the release's.
fn read(release: &Release, case: &Path, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(case.join(name)).ok()?;
    let moved = |quote: &str, namespace: &str| format!("namespace: {quote}{namespace}{quote}");
    Some(["", "\"", "'"].iter().fold(text, |text, q| text.replace(&moved(q, "demo"), &moved(q, &release.namespace))))
}

/// The manifests are a file of the chart, so that Helm does not take braces in them for a template.
fn write_chart(sandbox: &Sandbox, name: &str, manifests: &str) {
    sandbox.chart(name, r#"{{ .Files.Get "manifests" }}"#);
    sandbox.write(format!("{name}/manifests"), manifests);
}

/// Installs the case up to its upgrade, and gives what is expected of that.
fn stage(release: &Release, case: &Path) -> Value {
    let expect: Value = serde_json::from_str(&read(release, case, "expect.json").unwrap()).unwrap();
    let as_user = |run: Run| run.args(expect["user"].as_str().map(|user| format!("--kube-as-user={user}")));
    if let Some(setup) = read(release, case, "setup.yaml") {
        release.plane.apply(&release.namespace, &setup);
        if setup.contains("kind: CustomResourceDefinition") {
            release.plane.kubectl("wait --for=condition=Established crd --all").ok();
        }
    }
    for name in ["before", "after"] {
        write_chart(&release.sandbox, name, &read(release, case, &format!("{name}.yaml")).unwrap());
    }
    as_user(release.guarded(Way::Wrapper, "install app ./before", &[])).ok();
    if case.join("drift.sh").exists() {
        let drift = release.sandbox.run("bash").with_helm(release.helm).arg(case.join("drift.sh"));
        drift.env("NAMESPACE", &release.namespace).ok();
    }
    expect
}

fn run(release: &Release, case: &Path) {
    let expect = stage(release, case);
    let as_user = |run: Run| run.args(expect["user"].as_str().map(|user| format!("--kube-as-user={user}")));
    let upgrade = |flags: &[&str]| {
        let output = as_user(release.guarded(Way::Wrapper, "upgrade app ./after --report report.json", flags)).output();
        assert!(output.code == 0 || output.code == 1, "{output}");
        assert!(!release.history().contains(&"failed".to_owned()), "Helm failed halfway: {output}");
        (output, serde_json::from_str::<Value>(&release.sandbox.read("report.json")).unwrap())
    };
    // The filter's own choice of dry runs does not look for manifests that are invalid in themselves.
    let (output, report) = upgrade(if expect["verdict"] == "invalid" { &["--probe=all"] } else { &[] });
    let recorded = &expect["clients"][if release.helm == Helm::V3 { "helm3" } else { "helm4" }];
    let stopped = objects(&report).iter().filter(|object| object["action"] == "abort");
    let rules = stopped.flat_map(|object| object["fields"].as_array().unwrap()).map(|field| &field["rule"]);
    // Helm passes these, and a field or a whole object is gone afterwards.
    let loses = rules.into_iter().any(|rule| rule == "unknown-field" || rule == "terminating");
    let may_lose = expect["silently_ignored"].is_array() || case.join("drift.sh").exists();
    let stops = recorded != "accepted" || (loses && may_lose);
    assert_eq!(output.code, i32::from(stops), "recorded as {recorded}: {output}");
    if recorded == "accepted" {
        return;
    }
    assert_eq!(release.history(), ["deployed"]);
    names_what_was_recorded(&expect, &report);

    if objects(&report).iter().all(|object| object["verdict"] != "immutable") {
        return;
    }
    let served = services_with_pods(release);
    let (output, report) = upgrade(&["--on-change=pin"]);
    if output.code == 0 {
        output.stderr_has("pinned: ");
        let still = services_with_pods(release);
        let exists = |name: &&String| release.plane.find(&release.namespace, &format!("service/{name}")).is_some();
        assert!(served.iter().filter(exists).all(|name| still.contains(name)), "{served:?} became {still:?}: {output}");
        return;
    }
    eprintln!("{}", output.stderr);
    for object in objects(&report).iter().filter(|object| object["action"] == "abort") {
        let reasons = object["remedies"].as_array().unwrap();
        assert!(!reasons.is_empty() && reasons.iter().all(|way| way["means"] != "--on-change pin"), "{output}");
    }
}

/// In each mode the upgrade goes through and touches only the cause, or stops before any write and names it.
fn ends_well(first: &Release, case: &Path) {
    let mut staged = Some(stage(first, case));
    let mut second = None;
    for mode in ["abort", "pin", "recreate"] {
        let expect = staged.take().unwrap_or_else(|| {
            clean_up(first, case);
            stage(second.insert(Release::new(first.plane, first.helm, "demo")), case)
        });
        let release = second.as_ref().unwrap_or(first);
        let (passed, report) = upgrade_release(release, &expect, mode);
        if mode == "abort" && passed {
            return;
        } else if mode == "recreate" && !passed {
            takes_the_printed_command(release, &expect, &report);
        }
        staged = (!passed).then_some(expect);
    }
    second.iter().for_each(|release| clean_up(release, case));
}

/// Whether the upgrade went through, and its report.
fn upgrade_release(release: &Release, expect: &Value, mode: &str) -> (bool, Value) {
    let list = |key: &str| expect[key].as_array().map_or(&[][..], Vec::as_slice);
    let flags = Vec::from_iter(
        list("flags")
            .iter()
            .filter_map(Value::as_str)
            .chain(["--on-change", mode])
            .chain((mode == "recreate").then_some("--yes")),
    );
    let mut history = release.history();
    let output = release.guarded(Way::Wrapper, "upgrade app ./after --report report.json", &flags).output();
    eprintln!("-- {mode}: {}", output.stderr);
    let report: Value = serde_json::from_str(&release.sandbox.read("report.json")).unwrap();
    let passed = output.code == 0;
    if passed {
        history.iter_mut().filter(|status| *status == "deployed").for_each(|status| *status = "superseded".into());
        history.push("deployed".into());
    }
    assert!(output.code <= 1 && release.history() == history, "{:?}: {output}", release.history());
    assert_eq!(release.get("configmap/settings")["data"]["release"], if passed { "two" } else { "one" }, "{output}");

    let is_refused = expect["clients"][if release.helm == Helm::V3 { "helm3" } else { "helm4" }] != "accepted";
    // What is recorded as ignored is what Helm 3 ignores.
    let ignored = if release.helm == Helm::V3 { list("silently_ignored") } else { &[] };
    let stops = is_refused || !list("deleted").is_empty() || !ignored.is_empty();
    assert!(mode != "abort" || passed != stops, "{output}");
    for kept in list("deleted") {
        let object = release.get(&format!("{}/{}", kept["kind"].as_str().unwrap(), kept["name"].as_str().unwrap()));
        assert!(object["metadata"]["deletionTimestamp"].is_null(), "{output}");
    }
    let path = |text: &Value| text.as_str().unwrap().parse::<FieldPath>().unwrap();
    let is = |a: &Value, b: &Value| a["kind"] == b["kind"] && a["name"] == b["name"];
    let is_skipped = |object: &Value| {
        let flag = format!("--skip={}/{}", object["kind"].as_str().unwrap(), object["name"].as_str().unwrap());
        flags.contains(&flag.as_str())
    };
    let is_named =
        |object: &&Value| object["verdict"] != "new" && object["verdict"] != "accepted" && !is_skipped(object);
    for object in objects(&report).iter().filter(is_named) {
        let cause = objects(expect).iter().find(|cause| is(cause, object)).unwrap_or_else(|| panic!("{output}"));
        let is_cause = |named: &Value| path(&named["path"]).is_within(&path(&cause["fields"][0]));
        assert!(object["fields"].as_array().unwrap().iter().all(is_cause), "{output}");
        assert!(passed || !object["remedies"].as_array().unwrap().is_empty(), "{output}");
    }
    for ignored in ignored {
        output.stderr_has(&format!("{}:\n  The apply passes", path(&ignored["fields"][0])));
    }
    (passed, report)
}

/// The command that clears a leftover writes no value that a later upgrade would conflict with, and the upgrade passes.
fn takes_the_printed_command(release: &Release, expect: &Value, report: &Value) {
    let remedies = objects(report).iter().flat_map(|object| object["remedies"].as_array().unwrap());
    let mut means = remedies.map(|remedy| remedy["means"].as_str().unwrap());
    let Some(command) = means.find(|means| means.starts_with("kubectl patch")) else { return };
    let written =
        release.sandbox.run("sh").args(["-c", &format!("{command} -o json --show-managed-fields")]).ok().json();
    let managers = written["metadata"]["managedFields"].as_array().unwrap();
    assert!(managers.iter().all(|entry| entry["manager"] != "kubectl-patch"), "{written:#}");
    let mut expect = expect.clone();
    expect["clients"] = serde_json::json!({"helm3": "accepted", "helm4": "accepted"});
    upgrade_release(release, &expect, "abort");
}

fn objects(list: &Value) -> &[Value] {
    list["objects"].as_array().unwrap()
}

/// The record names objects only where Helm 3 is refused.
fn names_what_was_recorded(expect: &Value, report: &Value) {
    let is_refused = |object: &&Value| object["action"] == "abort" && object["verdict"] != "accepted";
    let refused: Vec<&Value> = objects(report).iter().filter(is_refused).collect();
    assert!(objects(expect).is_empty() || objects(expect).len() == refused.len(), "{report:#}");
    for wanted in objects(expect) {
        let found = refused.iter().find(|object| object["kind"] == wanted["kind"] && object["name"] == wanted["name"]);
        let found = found.unwrap_or_else(|| panic!("{wanted} is not refused: {report:#}"));
        let verdict = if found["verdict"] == "blocked" { "invalid" } else { found["verdict"].as_str().unwrap() };
        assert_eq!(verdict, expect["verdict"], "{found:#}");
        let path = |text: &Value| text.as_str().unwrap().parse::<FieldPath>().unwrap();
        for field in wanted["fields"].as_array().unwrap() {
            let mut named = found["fields"].as_array().unwrap().iter().filter(|named| named["path"] != "");
            assert!(named.any(|named| path(&named["path"]).is_within(&path(field))), "{field} is not named: {found:#}");
        }
    }
}

/// The Services whose selector matches the pod template of a live workload.
fn services_with_pods(release: &Release) -> Vec<String> {
    let all = release.get("services,deployments,statefulsets,daemonsets");
    let all = all["items"].as_array().unwrap();
    let selects = |service: &&Value| {
        let Some(selector) = service["spec"]["selector"].as_object() else { return false };
        let mut pods = all.iter().map(|workload| &workload["spec"]["template"]["metadata"]["labels"]);
        service["kind"] == "Service" && pods.any(|labels| selector.iter().all(|(key, value)| labels[key] == *value))
    };
    all.iter().filter(selects).map(|service| service["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// Cases share the names of cluster-scoped objects, and would bind each other's volumes.
fn clean_up(release: &Release, case: &Path) {
    let kubectl = |words: &str| release.plane.kubectl(words).args(["-n", &release.namespace]);
    let files = ["after.yaml", "before.yaml", "setup.yaml"].map(|name| read(release, case, name).unwrap_or_default());
    for text in &files {
        // It fails for a kind that is no longer served, and deletes the rest.
        kubectl("delete --ignore-not-found --wait=false -f -").stdin(text).output();
    }
    let has_volumes = |text: &String| {
        Stream::read(text).unwrap().manifests().iter().any(|manifest| manifest.value["kind"] == "PersistentVolume")
    };
    if files.iter().any(has_volumes) {
        kubectl("delete pvc --all --wait=false").ok();
        for name in kubectl("get pv,pvc -o name").ok().stdout.lines() {
            // It fails for an object that has just gone.
            kubectl(r#"patch --type merge -p '{"metadata":{"finalizers":null}}'"#).arg(name).output();
        }
    }
}
