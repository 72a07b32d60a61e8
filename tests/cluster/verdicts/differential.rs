//! Mutates objects of every kind, and compares the offline verdict with the real server's.
//!
//! HOLDFAST_DIFFERENTIAL_ROUNDS and HOLDFAST_DIFFERENTIAL_SEED make a longer or another run.

use std::collections::BTreeMap;

use holdfast::policy::OnChange;
use holdfast::{Applier, Judged, KubeVersion, Verdict};
use serde_json::Value;

use super::mutate::{Dice, Mutator};
use super::stage::{Stage, prefix};
use crate::support::eventually;
use crate::support::verdicts::{explain, offline};

struct Trial {
    story: String,
    manifest: Value,
    judged: Judged,
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(format!("HOLDFAST_DIFFERENTIAL_{name}")).map_or(usual, |value| value.parse().unwrap())
}

/// Creates a copy of a fixture object, mutated or not, and mutates it again for the update.
fn trial(stage: &Stage, base: &str, applier: Applier, mut mutator: Mutator) -> Option<Trial> {
    let (mut manifest, status) = stage.copy(base);
    let before: Vec<String> = (0..mutator.dice.below(3)).map(|_| mutator.mutate(&mut manifest, &Value::Null)).collect();
    if !manifest["metadata"]["name"].is_string() || !stage.create(&manifest, status.as_ref(), applier) {
        return None;
    }
    let (live, name) = (stage.live(&manifest), manifest["metadata"]["name"].clone());
    let after: Vec<String> =
        (0..1 + mutator.dice.below(4) / 3).map(|_| mutator.mutate(&mut manifest, &live[0])).collect();
    if manifest["metadata"]["name"] != name {
        return None;
    }
    let judged = offline(&manifest, &live, applier, stage.version, OnChange::Pin);
    Some(Trial { story: format!("{applier} {base}: created with {before:?}, then {after:?}"), manifest, judged })
}

fn compare(version: KubeVersion) {
    let mut stage = Stage::start(version);
    // A beta kind has no shape in holdfast, and a stream of new CRDs keeps the server too busy to answer.
    stage.objects.retain(|name, _| name != "candidate" && name != "definition");
    let mut schemas: BTreeMap<String, Value> = BTreeMap::new();
    for prefix in stage.objects.values().map(prefix) {
        let fetch = || stage.plane.request("GET", &format!("/openapi/v3{prefix}"), "application/json", "");
        schemas.entry(prefix.clone()).or_insert_with(|| {
            eventually("the schema is published", || fetch().0 == 200);
            fetch().1["components"]["schemas"].take()
        });
    }
    let mut dice = Dice(setting("SEED", 1));
    let mut tally: BTreeMap<String, usize> = BTreeMap::new();
    let mut wrong = Vec::new();
    for applier in (0..setting("ROUNDS", 3)).flat_map(|_| [Applier::Client, Applier::Server]) {
        let trials: Vec<Trial> = (stage.objects.iter().chain(&stage.objects))
            .filter_map(|(base, object)| {
                trial(&stage, base, applier, Mutator { schemas: &schemas[&prefix(object)], dice: &mut dice })
            })
            .collect();
        let pinned: Vec<&Value> = trials.iter().filter_map(|trial| trial.judged.edited.as_ref()).collect();
        let mut pins = stage.try_updates(&pinned, applier).into_iter();
        let answers = stage.try_updates(&trials.iter().map(|trial| &trial.manifest).collect::<Vec<_>>(), applier);
        for (Trial { story, manifest, judged }, answer) in trials.iter().zip(answers) {
            let verdict = if answer.is_ok() { Verdict::Accepted } else { stage.afresh(manifest, applier) };
            let pin = judged.edited.as_ref().and_then(|_| pins.next());
            *tally.entry(format!("{verdict} judged {}", judged.verdict)).or_default() += 1;
            if verdict != Verdict::Invalid && verdict != judged.verdict {
                wrong.push(format!("{story}\n    {} for {verdict}: {} {answer:?}", judged.verdict, explain(judged)));
            } else if let Some(pin) = pin.filter(|_| verdict == Verdict::Immutable) {
                *tally.entry(format!("pin {}", if pin.is_ok() { "accepted" } else { "refused" })).or_default() += 1;
                wrong.extend(pin.err().map(|why| format!("{story}\n    the pin is refused: {why}")));
            }
            stage.delete(manifest);
        }
    }
    eprintln!("{version}: {tally:#?}");
    assert!(tally["immutable judged immutable"] > 50 && tally["accepted judged accepted"] > 50);
    assert!(wrong.is_empty(), "{} disagreements:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn offline_verdicts_agree_with_the_newest_server() {
    compare(crate::support::tools::server_version());
}

#[test]
fn offline_verdicts_agree_with_the_oldest_server() {
    compare(KubeVersion::OLDEST);
}
