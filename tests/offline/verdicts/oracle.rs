//! The recorded verdicts, with no cluster.

use std::collections::BTreeMap;

use holdfast::policy::OnChange;
use holdfast::{Action, Applier, KubeVersion, Verdict};

use crate::support::cases::{BEYOND_FILES, NEWEST_RECORDED, name, recorded};
use crate::support::verdicts::{explain, offline};

#[test]
fn every_immutable_and_accepted_case_gets_its_verdict() {
    let mut wrong = Vec::new();
    for version in [NEWEST_RECORDED, KubeVersion::OLDEST] {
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
