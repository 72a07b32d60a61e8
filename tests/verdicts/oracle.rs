//! The recorded verdicts of the external cases, with and without a cluster.

use std::collections::BTreeMap;

use holdfast::policy::OnChange;
use holdfast::{Action, Applier, KubeVersion, Verdict};
use serde_json::Value;

use super::{explain, offline};
use crate::support::{ControlPlane, Spec, cases};

/// A file holds no admission policy.
const BEYOND_FILES: [&str; 1] = ["policy-frozen-key"];
/// No request tells the server's node port range, and a dry run does not check it: this one is `unchecked`.
const BEYOND_DRY_RUNS: [&str; 1] = ["bad-svc-node-port-range"];

fn recorded(version: KubeVersion) -> Vec<Value> {
    let lines = std::fs::read_to_string(cases().join(format!("oracle/recorded/{version}.jsonl"))).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn name(case: &Value) -> &str {
    case["name"].as_str().unwrap()
}

#[test]
#[ignore = "needs HOLDFAST_CASES"]
fn offline_every_immutable_and_accepted_case_gets_its_verdict() {
    let mut wrong = Vec::new();
    for version in [KubeVersion::NEWEST, KubeVersion::OLDEST] {
        let mut tally: BTreeMap<String, usize> = BTreeMap::new();
        for case in recorded(version) {
            let applier: Applier = serde_json::from_value(case["applier"].clone()).unwrap();
            let live = case["live"].as_array().unwrap();
            let judged = offline(&case["desired"], live, applier, version, OnChange::Pin);
            *tally.entry(format!("{} as {}", case["verdict"], judged.verdict)).or_default() += 1;
            let mut fail = |what: String| wrong.push(format!("{version} {applier} {}: {what}", name(&case)));
            let excused = BEYOND_FILES.contains(&name(&case)) || case["verdict"] == "invalid";
            if case["verdict"] != judged.verdict.to_string() && !excused {
                fail(format!("{} for {}: {}", judged.verdict, case["verdict"], explain(&judged)));
            }
            if let Some(pinned) = &judged.edited {
                let again = offline(pinned, live, applier, version, OnChange::Pin);
                if (again.verdict, again.action, &again.edited) != (Verdict::Accepted, Action::None, &None) {
                    fail(format!("pinning twice gives {}: {}", again.verdict, explain(&again)));
                }
            }
        }
        eprintln!("{version}: {tally:?}");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs HOLDFAST_CASES"]
fn with_the_newest_server_every_case_gets_its_verdict_and_pins_are_accepted() {
    with_a_cluster(KubeVersion::NEWEST);
}

#[test]
#[ignore = "needs HOLDFAST_CASES"]
fn with_the_oldest_server_every_case_gets_its_verdict_and_pins_are_accepted() {
    with_a_cluster(KubeVersion::OLDEST);
}

fn with_a_cluster(version: KubeVersion) {
    let plane = ControlPlane::start(Spec { oldest: version == KubeVersion::OLDEST, ..Spec::default() });
    let sandbox = plane.sandbox();
    sandbox.run("python3").arg(cases().join("oracle/record")).words("--stage staged").ok();
    let mut wrong = Vec::new();
    for applier in ["client", "server"] {
        let run = |words: &str| sandbox.holdfast().words(&format!("--applier {applier} --timeout 20m {words}"));
        let folder = format!("staged/{applier}");
        sandbox.write("snapshot.yaml", run(&format!("snapshot --include-secrets {folder}")).ok().stdout);
        let [probed, from_snapshot] = ["", "--live snapshot.yaml"].map(|live| {
            let report = run(&format!("check --on-change pin --output json {live} {folder}")).exits(1).json();
            let by_file = |object: &Value| (object["source"].as_str().unwrap().to_owned(), object.clone());
            report["objects"].as_array().unwrap().iter().map(by_file).collect::<BTreeMap<_, _>>()
        });
        let (mut pinnable, mut refused) = (Vec::new(), Vec::new());
        for case in recorded(version).iter().filter(|case| case["applier"] == applier) {
            let file = format!("{folder}/{}.yaml", name(case));
            let expected = if BEYOND_DRY_RUNS.contains(&name(case)) { &"unchecked".into() } else { &case["verdict"] };
            let files_can_tell = *expected != "invalid" && !BEYOND_FILES.contains(&name(case));
            for (how, object) in [("probed", &probed[&file]), ("snapshot", &from_snapshot[&file])] {
                if object["verdict"] != *expected && (how == "probed" || files_can_tell) {
                    wrong.push(format!("{applier} {} {how}: expected {expected}, got {object}", name(case)));
                }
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
