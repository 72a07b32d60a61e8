//! Tables of upgrades, played through the library.

use std::collections::BTreeMap;

use holdfast::manifest::{Manifest, parse};
use holdfast::path::FieldPath;
use holdfast::policy::{OnChange, Policy};
use holdfast::{Action, Applier, Judged, KubeVersion, Live, Options, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::verdicts::explain;

/// New values by path. Null removes the field.
type Changes = BTreeMap<FieldPath, Value>;

/// One upgrade of one object, and what must come of it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Row {
    name: String,
    /// A manifest of `objects.yaml`.
    of: String,
    /// From that manifest to the one applied last.
    #[serde(default)]
    before: Changes,
    /// From the one applied last to the live object: the work of the server and of other managers.
    #[serde(default)]
    stored: Changes,
    /// From the one applied last to the new one.
    #[serde(default)]
    after: Changes,
    /// More live objects, from `objects.yaml`.
    #[serde(default)]
    beside: Vec<String>,
    /// Whether there is no live object, only the manifest applied last.
    #[serde(default)]
    previous_only: bool,
    #[serde(default = "every_applier")]
    appliers: Vec<Applier>,
    version: Option<KubeVersion>,
    /// `--on-change`.
    flag: Option<OnChange>,
    /// `--force-conflicts`.
    #[serde(default)]
    force_conflicts: bool,
    /// Helm's `--force`.
    #[serde(default)]
    replace: bool,
    /// The spec of the policy file.
    policy: Option<Value>,
    verdict: String,
    action: Option<String>,
    /// Every finding, as its rule and its path.
    findings: Option<Vec<String>>,
    /// Values of the edited manifest. Null is an absent field.
    #[serde(default)]
    edited: Changes,
}

fn every_applier() -> Vec<Applier> {
    vec![Applier::Client, Applier::Server, Applier::Helm3, Applier::Helm4]
}

fn read<T: DeserializeOwned>(yaml: &str) -> T {
    serde_json::from_value(parse(yaml).unwrap().remove(0)).unwrap()
}

fn changed(object: &Value, changes: &Changes) -> Value {
    let mut object = object.clone();
    for (path, value) in changes {
        assert!(path.put(&mut object, Some(value.clone()).filter(|value| !value.is_null())), "cannot set {path}");
    }
    object
}

impl Row {
    fn live(&self, previous: &Value, objects: &Value, applier: Applier) -> Live {
        let mut stored = changed(previous, &self.stored);
        if applier == Applier::Client {
            stored["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                previous.to_string().into();
        }
        let all = self.beside.iter().map(|name| &objects[name]).chain([&stored]);
        let mut live = if self.previous_only { Live::from_previous_only() } else { Live::from_objects(all).unwrap() };
        if self.previous_only || applier != Applier::Client {
            live.add_previous(previous, "shop");
        }
        live.version = Some(self.version.unwrap_or(KubeVersion::NEWEST));
        live
    }

    fn options(&self, applier: Applier) -> Options {
        let mut options = Options::default();
        (options.applier, options.on_change) = (Some(applier), self.flag);
        (options.force_conflicts, options.replace) = (self.force_conflicts, self.replace);
        if let Some(spec) = &self.policy {
            let policy = json!({"apiVersion": "holdfast/v1", "kind": "Policy", "spec": spec});
            options.policy = Policy::read(&policy.to_string()).unwrap();
        }
        options
    }

    /// What does not come out as the row says.
    fn play(&self, objects: &Value, applier: Applier) -> Vec<String> {
        let previous = changed(&objects[&self.of], &self.before);
        let judge = |value: Value| -> Judged {
            let (manifests, mut live) =
                ([Manifest { value, source: None, line: 1 }], self.live(&previous, objects, applier));
            holdfast::check(&manifests, &mut live, &self.options(applier)).unwrap().objects.remove(0)
        };
        let judged = judge(changed(&previous, &self.after));
        let mut wrong = Vec::new();
        let mut expect = |what: &str, got: Value, wanted: Value| {
            if got != wanted {
                wrong.push(format!("{} ({applier}): {what} is {got}, not {wanted}: {}", self.name, explain(&judged)));
            }
        };
        expect("the verdict", json!(judged.verdict), json!(self.verdict));
        if let Some(action) = &self.action {
            expect("the action", json!(judged.action), json!(action));
        }
        if let Some(findings) = &self.findings {
            let found = judged.findings.iter().map(|finding| format!("{} {}", finding.rule, finding.path));
            expect("what is found", found.collect(), json!(findings));
        }
        let is_edited = matches!(judged.action, Action::Pin | Action::Recreate);
        expect("whether it is edited", json!(judged.edited.is_some()), json!(is_edited));
        for (path, value) in &self.edited {
            expect(&path.to_string(), json!(judged.edited.as_ref().and_then(|edited| path.get(edited))), value.clone());
        }
        if let Some(pinned) = judged.edited.clone().filter(|_| judged.action == Action::Pin) {
            let again = judge(pinned);
            let unchanged = json!([Verdict::Accepted, Action::None, null]);
            expect("a second run", json!([again.verdict, again.action, again.edited]), unchanged);
        }
        wrong
    }
}

fn play(table: &str) {
    let (objects, rows) = (read::<Value>(include_str!("objects.yaml")), read::<Vec<Row>>(table));
    let mut wrong = Vec::new();
    for row in &rows {
        wrong.extend(row.appliers.iter().flat_map(|applier| row.play(&objects, *applier)));
    }
    assert!(!rows.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_verdict_names_its_rule_and_its_field() {
    play(include_str!("judging.yaml"));
}

#[test]
fn each_applier_merges_in_its_own_way() {
    play(include_str!("prediction.yaml"));
}

#[test]
fn a_pin_keeps_the_live_value_and_a_second_run_changes_nothing() {
    play(include_str!("pins.yaml"));
}

#[test]
fn each_field_gets_the_first_policy_that_applies_and_the_object_the_strictest() {
    play(include_str!("policy.yaml"));
}
