//! The digest by which a reviewer approves one plan and no other.
//!
//! It covers the target, the uids of the objects, the changes and the steps. It leaves out what differs between two
//! runs of the same change: times, random names and values, the state of pods, and the values of Secrets.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use super::journal::{Approval, ClusterIdentity, JournalEntry};
use super::{Act, Plan, Step};
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::{Judged, Outcome};
use crate::run::Target;

/// What a plan is for.
pub(crate) struct PlannedChange<'a> {
    pub(crate) cluster: &'a ClusterIdentity,
    pub(crate) target: &'a Target,
    pub(crate) manifests: &'a [Manifest],
    /// Another render of the same chart and values. What differs from it is random.
    pub(crate) second_render: Option<&'a [Manifest]>,
    pub(crate) outcome: &'a Outcome,
}

/// The plan's digest, with what a rerun needs to go on under it.
pub(crate) fn of(plan: &Plan, change: &PlannedChange) -> Approval {
    let manifests = hash(&stable_manifests(change));
    let release = change.target.release.as_ref().map(|release| &release.name);
    let cluster = change.cluster.uid.as_ref().unwrap_or(&change.cluster.server);
    let removed = change.outcome.removed.iter().map(|removed| json!([removed.id.to_string(), removed.action]));
    let covered = json!({
        "target": [cluster, change.target.namespace, release],
        "manifests": manifests,
        "conflicts": change.outcome.objects.iter().filter_map(conflicts).collect::<Value>(),
        "removed": removed.collect::<Value>(),
        "steps": plan.steps.iter().map(step).collect::<Value>(),
    });
    Approval { digest: hash(&covered), manifests, objects: plan.replaced().map(ObjectId::to_string).collect() }
}

impl Plan {
    /// Has the run that it begins remember what was approved.
    pub(crate) fn note_approval(&mut self, approval: &Approval) {
        for step in &mut self.steps {
            if let Act::Begin(journal) = &mut step.act {
                journal.approval = Some(approval.clone());
            }
        }
    }
}

impl Approval {
    /// Whether a later plan for the same manifests replaces nothing that this one did not.
    pub(crate) fn covers(&self, rest: &Self) -> bool {
        self.manifests == rest.manifests && rest.objects.iter().all(|object| self.objects.contains(object))
    }
}

fn hash(value: &Value) -> String {
    format!("sha256:{:x}", Sha256::digest(value.to_string()))
}

fn conflicts(judged: &Judged) -> Option<Value> {
    if judged.findings.is_empty() {
        return None;
    }
    let fields = judged.findings.iter().map(|finding| finding.path.to_string());
    Some(json!([judged.id.to_string(), judged.action, fields.collect::<Value>()]))
}

fn step(step: &Step) -> Value {
    let choices = match &step.act {
        Act::Begin(journal) => {
            let claims = journal.data_move.all_claims();
            let copies = claims.map(|claim| json!([claim.target.body["spec"], claim.image()]));
            json!([copies.collect::<Value>(), choices_of(&journal.entries)])
        }
        Act::FollowMove(replacements) => choices_of(&replacements.entries),
        Act::AwaitGone { clears_finalizers, .. }
        | Act::BindNewVolume { clears_finalizers, .. }
        | Act::BindOldVolume { clears_finalizers, .. } => json!(clears_finalizers),
        Act::LimitDowntime(limit) => json!(limit.as_secs()),
        Act::StopOrphans { all, .. } => json!(all),
        Act::Grow { size, .. } => size.clone(),
        Act::DisposeOfVolume { fate, .. } | Act::DisposeOfMovedVolume { fate, .. } => json!(fate),
        _ => Value::Null,
    };
    json!([step.act.name(), step.object.as_ref().map(ObjectId::to_string), step.uid, choices])
}

fn choices_of(entries: &[JournalEntry]) -> Value {
    entries.iter().map(|entry| json!([entry.replacement.manager, entry.replacement.server_side])).collect()
}

/// The manifests in the order of their ids, each without what may differ between two renders.
fn stable_manifests(change: &PlannedChange) -> Value {
    let mut stable = Vec::new();
    let second =
        change.second_render.map(|render| Vec::from_iter(render.iter().map(|manifest| without_times(&manifest.value))));
    for manifest in change.manifests {
        let value = &without_times(&manifest.value);
        let id = ObjectId::of(value);
        let again = match &second {
            Some(render) => render.iter().find(|other| ObjectId::of(other) == id),
            None => Some(value),
        };
        // Without its like in the second render, its name is random.
        let Some(again) = again else { continue };
        let mut kept = agreed(value, again);
        if id.is_secret() {
            for key in ["data", "stringData"] {
                kept[key] = kept[key].as_object().into_iter().flat_map(Map::keys).cloned().collect();
            }
        }
        stable.push((id, kept));
    }
    stable.sort_by(|(one, _), (other, _)| one.cmp(other));
    stable.into_iter().map(|(_, manifest)| manifest).collect()
}

/// Two renders in one second agree on what a template's `now` gives, and a later one does not.
fn without_times(value: &Value) -> Value {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b20\d\d-?\d\d-?\d\d[Tt -]?\d\d[:-]?\d\d[:-]?\d\d(\.\d+)?").expect("the pattern is valid")
    });
    match value {
        Value::String(text) => TIME.replace_all(text, "TIME").into(),
        Value::Array(items) => items.iter().map(without_times).collect(),
        Value::Object(fields) => {
            // A time in an image's tag is a version.
            let masked =
                |key: &String, field: &Value| if key == "image" { field.clone() } else { without_times(field) };
            fields.iter().map(|(key, field)| (key.clone(), masked(key, field))).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
    }
}

/// What two renders agree on, with its keys in order. Labels and annotations are left out: they hold times in any
/// form, and checksums of Secrets.
fn agreed(first: &Value, second: &Value) -> Value {
    match first {
        Value::Object(fields) => {
            let mut keys = Vec::from_iter(fields.keys().filter(|key| *key != "labels" && *key != "annotations"));
            keys.sort();
            keys.into_iter().map(|key| (key.clone(), agreed(&first[key], &second[key]))).collect()
        }
        Value::Array(items) => (0..items.len()).map(|at| agreed(&first[at], &second[at])).collect(),
        _ if first == second => first.clone(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_left_out_unless_it_is_an_images_tag() {
        let stamped = |time: &str, tag: &str| {
            without_times(&json!({"name": format!("job-{time}"), "image": format!("app:{tag}")}))
        };
        for (first, later) in [("20300101120000", "20300101120007"), ("2030-01-01T12:00:00Z", "2030-01-02T09:30:00Z")] {
            assert_eq!(stamped(first, "1"), stamped(later, "1"));
            assert_ne!(stamped("1", first), stamped("1", later));
        }
        assert_ne!(stamped("1", "1"), stamped("2", "1"));
    }
}
