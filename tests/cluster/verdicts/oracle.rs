//! The recorded verdicts, with a cluster and with its snapshot.

use std::collections::{BTreeMap, BTreeSet};

use holdfast::KubeVersion;
use serde_json::{Value, json};

use super::stage::prefix;
use crate::support::cases::{self, BEYOND_FILES, name, recorded};
use crate::support::{ControlPlane, Sandbox, Spec, eventually};

/// No request tells the server's node port range, and a dry run does not check it: this one is `unchecked`.
const BEYOND_DRY_RUNS: [&str; 1] = ["bad-svc-node-port-range"];

/// What was recorded as immutable, and a server of 1.37 accepts.
const RELAXED: [&str; 3] = ["job-suspended-memory", "class-parameters-empty", "class-parameters-empty-unchanged"];

#[test]
fn with_the_newest_server_every_case_gets_its_verdict_and_pins_are_accepted() {
    with_a_cluster(crate::support::tools::server_version());
}

#[test]
fn with_the_oldest_server_every_case_gets_its_verdict_and_pins_are_accepted() {
    with_a_cluster(KubeVersion::OLDEST);
}

fn with_a_cluster(version: KubeVersion) {
    let plane = ControlPlane::start(Spec { oldest: version == KubeVersion::OLDEST, ..Spec::default() });
    let sandbox = plane.sandbox();
    stage(&plane, &sandbox, version);
    let mut wrong = Vec::new();
    for applier in ["client", "server"] {
        let run = |words: &str| sandbox.holdfast().words(&format!("--applier {applier} --timeout 20m {words}"));
        let folder = format!("staged/{applier}");
        sandbox.write("snapshot.yaml", run(&format!("snapshot --include-secrets {folder}")).ok().stdout);
        sandbox.write("withheld.yaml", run(&format!("snapshot {folder}")).ok().stdout);
        let [probed, from_snapshot, withheld] = ["", "--live snapshot.yaml", "--live withheld.yaml"].map(|live| {
            let report = run(&format!("check --on-change pin --output json {live} {folder}")).exits(1).json();
            let by_file = |object: &Value| (object["source"].as_str().unwrap().to_owned(), object.clone());
            report["objects"].as_array().unwrap().iter().map(by_file).collect::<BTreeMap<_, _>>()
        });
        let (mut pinnable, mut refused) = (Vec::new(), Vec::new());
        for case in recorded(version).iter().filter(|case| case["applier"] == applier) {
            let file = format!("{folder}/{}.yaml", name(case));
            let expected = match name(case) {
                name if BEYOND_DRY_RUNS.contains(&name) => &"unchecked".into(),
                name if version >= KubeVersion(37) && RELAXED.contains(&name) => &"accepted".into(),
                _ => &case["verdict"],
            };
            let files_can_tell = *expected != "invalid" && !BEYOND_FILES.contains(&name(case));
            for (how, object) in [("probed", &probed[&file]), ("snapshot", &from_snapshot[&file])] {
                if object["verdict"] != *expected && (how == "probed" || files_can_tell) {
                    wrong.push(format!("{applier} {} {how}: expected {expected}, got {object}", name(case)));
                }
            }
            let (whole, object) = (&from_snapshot[&file]["verdict"], &withheld[&file]);
            let needs_text = object["kind"] == "Secret"
                || object["fields"][0]["rule"] == "crd-rule"
                || object["fields"].to_string().contains("(hidden)");
            if object["verdict"] != *whole && !(object["verdict"] == "unchecked" && needs_text) {
                wrong.push(format!("{applier} {} without free text: expected {whole}, got {object}", name(case)));
            }
            match probed[&file]["action"].as_str() {
                Some("pin") => pinnable.push(sandbox.read(&file)),
                _ if *expected == "immutable" => refused.push(name(case).to_owned()),
                _ => {}
            }
        }
        eprintln!("{version} {applier}: {} pinned; refused {refused:?}", pinnable.len());
        assert!(refused.len() * 5 < pinnable.len() + refused.len());

        let pinned = run("--on-change pin --probe all").stdin(pinnable.join("\n---\n")).ok().stdout;
        assert_eq!(run("--on-change pin").stdin(&pinned).ok().stdout, pinned);
        let how = if applier == "server" { "--server-side --force-conflicts" } else { "" };
        let applied = plane.kubectl(&format!("apply --dry-run=server {how} -f -")).stdin(&pinned).output();
        wrong.extend((applied.code != 0).then(|| format!("{applier} pins are refused: {}", applied.stderr)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Puts each case's live objects on the server, and its manifest in `staged/APPLIER/NAME.yaml`.
fn stage(plane: &ControlPlane, sandbox: &Sandbox, version: KubeVersion) {
    let own = cases::recorded_in(&cases::own(), version);
    for case in &own {
        case["live"].as_array().unwrap().iter().rev().for_each(|object| restore(plane, object));
        let file = format!("staged/{}/{}.yaml", case["applier"].as_str().unwrap(), name(case));
        sandbox.write(file, holdfast::manifest::to_yaml(&case["desired"]));
    }
    if let Some(more) = cases::more() {
        let staged = Vec::from_iter(own.iter().map(name).collect::<BTreeSet<_>>()).join("|");
        let record = sandbox.run("python3").arg(more.join("oracle/record"));
        record.words("--stage staged --only").arg(format!("^(?!.*/({staged})$)")).ok();
    }
}

/// Stores a recorded object again, with its status and its managers, unless another case has.
fn restore(plane: &ControlPlane, recorded: &Value) {
    const JSON: &str = "application/json";
    let mut resource = None;
    eventually("the kind is served", || {
        let (_, served) = plane.request("GET", &prefix(recorded), JSON, "");
        let is_it = |resource: &&Value| resource["kind"] == recorded["kind"];
        resource = served["resources"].as_array().and_then(|all| all.iter().find(is_it)).cloned();
        resource.is_some()
    });
    let scope = recorded["metadata"]["namespace"].as_str().map_or_else(String::new, |namespace| {
        plane.request("POST", "/api/v1/namespaces", JSON, &json!({"metadata": {"name": namespace}}).to_string());
        format!("/namespaces/{namespace}")
    });
    let collection = format!("{}{scope}/{}", prefix(recorded), resource.unwrap()["name"].as_str().unwrap());
    let path = format!("{collection}/{}", recorded["metadata"]["name"].as_str().unwrap());
    if plane.request("GET", &path, JSON, "").0 == 200 {
        return;
    }

    let mut object = recorded.clone();
    json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}}));
    plane.create(&collection, &object);
    let patch = |path: &str, patch: Value| {
        let (code, reply) = plane.request("PATCH", path, "application/merge-patch+json", &patch.to_string());
        assert_eq!(code, 200, "{path}: {reply}");
    };
    // The server writes a CRD's status itself.
    if recorded["status"].is_object() && recorded["kind"] != "CustomResourceDefinition" {
        patch(&format!("{path}/status"), json!({"status": recorded["status"]}));
    }
    patch(&path, json!({"metadata": {"managedFields": recorded["metadata"]["managedFields"]}}));
}
