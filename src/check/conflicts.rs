//! Applies the rules on immutable fields, built-in and declared, to an update.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, unresolved};
use crate::live::{Lookup, Origin};
use crate::object::{ObjectId, annotation, text};
use crate::path::FieldPath;
use crate::policy::names_kind;
use crate::predict::settle::is_gated;
use crate::predict::{Prediction, Style};
use crate::rules::builtin::{Effect, Hit, RULES, Report, Rule, Update};
use crate::rules::diff::shape_at;

/// Adds a cause for each forbidden change, except under the paths that the server could not even decode.
pub(super) fn find(case: &Case, prediction: &Prediction, undecodable: &[FieldPath], found: &mut Judgement) {
    let id = &case.subject.id;
    let class = id.is("", "PersistentVolumeClaim").then(|| storage_class(case, found)).flatten();
    let sides = Update { old: &prediction.old, new: &prediction.new, shape: case.model.shape, class: class.as_ref() };
    let declared = declared(case);
    let built_in = RULES.iter().filter(|rule| rule.is_for(id) && rule.holds_in(case.run.version));
    for (rule, beyond_probes) in built_in.map(|rule| (rule, false)).chain(declared.iter().map(|rule| (rule, true))) {
        let mut causes = Vec::new();
        for mut hit in rule.hits(&sides) {
            found.suspect = true;
            hit.differences.retain(|path| !undecodable.iter().any(|bad| bad.overlaps(path)) && !is_dropped(case, path));
            causes.extend(
                causes_of(case, rule, &hit)
                    .into_iter()
                    .map(|cause| Cause { beyond_probes: beyond_probes || cause.beyond_probes, ..cause }),
            );
        }
        // A difference that only follows from another, as dataSourceRef does from dataSource, is not the manifest's.
        let derived = |cause: &Cause| cause.place().get(&case.live) == cause.place().get(&prediction.merged);
        if !causes.iter().all(derived) {
            causes.retain(|cause| !derived(cause));
        }
        for cause in causes {
            let covered = |other: &Cause| other.class == cause.class && cause.place().is_within(other.place());
            if rule.effect == Effect::Ignored {
                found
                    .warnings
                    .push(format!("{}: the change is accepted and has no effect. {}", cause.finding.path, rule.reason));
            } else if !found.causes.iter().any(covered) {
                found.causes.push(cause);
            }
        }
    }
}

/// Whether the server drops this new field, since its feature is off by default. It leaves claim templates alone.
fn is_dropped(case: &Case, path: &FieldPath) -> bool {
    let parent = shape_at(case.model.shape, &path.parent().unwrap_or_default());
    path.get(&case.live).is_none()
        && !path.passes("volumeClaimTemplates")
        && path.last_key().is_some_and(|key| is_gated(parent, key, case.run.version))
}

/// The policy file's own immutable fields for this kind.
fn declared(case: &Case) -> Vec<Rule> {
    let declared = case.run.options.policy.immutable.iter().filter(|entry| names_kind(&entry.kind, &case.subject.id));
    let rule = |entry: &crate::policy::Declared| Rule {
        id: "declared".to_owned(),
        paths: entry.fields.clone(),
        reason: entry.reason.clone().unwrap_or_else(|| "The policy declares this field immutable.".to_owned()),
        ..Rule::default()
    };
    declared.map(rule).collect()
}

/// The causes for one rule's hit: a conflict for what certainly differs, else a doubt.
fn causes_of(case: &Case, rule: &Rule, hit: &Hit) -> Vec<Cause> {
    let doubt_at = |path: &FieldPath| unresolved::doubt(case, &rule.id, path);
    let (certain, unsure): (Vec<_>, Vec<_>) = hit.differences.iter().partition(|path| doubt_at(path).is_none());
    let mut causes: Vec<_> = unsure.into_iter().filter_map(doubt_at).collect();
    let places =
        if rule.report == Report::Differences || certain.is_empty() { certain.clone() } else { vec![&hit.root] };
    for place in places {
        if let Some(why) = &hit.undecided {
            let why =
                if rule.id == "claim-growth" { "its StorageClass is not known".to_owned() } else { why.to_string() };
            causes.push(case.cause(
                Class::Doubt,
                &rule.id,
                place,
                format!("{} holdfast cannot tell here: {why}.", rule.reason),
            ));
            continue;
        }
        // Server-side apply also refuses to create an object under a given uid.
        let refused_afresh = place.last_key() == Some("uid") && matches!(case.method.style, Style::Apply { .. });
        let class = match rule.effect {
            Effect::Stale if refused_afresh => Class::Invalid,
            Effect::Stale => Class::Stale,
            Effect::Refused | Effect::Ignored => Class::Frozen,
        };
        let mut cause = case.cause(class, &rule.id, place, &rule.reason);
        if rule.report == Report::Keys {
            narrow(case, &mut cause, &certain);
        }
        cause.places.extend((*place != hit.root).then(|| hit.root.clone()));
        causes.push(Cause {
            also: rule.also.clone(),
            cost: rule.cost.clone(),
            beyond_probes: class == Class::Invalid,
            ..cause
        });
    }
    causes
}

/// Shows only the keys of a map that differ, or the names of a list's items.
fn narrow(case: &Case, cause: &mut Cause, differences: &[&FieldPath]) {
    let Some(Prediction { old, new, .. }) = &case.prediction else { return };
    let place = cause.place().clone();
    let differs = |key: &str| differences.iter().any(|path| path.overlaps(&place.key(key)));
    let narrowed = |object: &Value| match place.get(object)? {
        Value::Object(map) => {
            Some(map.iter().filter(|(key, _)| differs(key)).map(|(k, v)| (k.clone(), v.clone())).collect())
        }
        Value::Array(list) => Some(list.iter().map(|item| item["name"].clone()).collect::<Value>()),
        _ => None,
    };
    let show = |object: &Value| case.run.redactor.show(&case.subject.id, &place, narrowed(object).as_ref());
    (cause.finding.live, cause.finding.desired) = (show(old), show(new));
    if case.sent["stringData"].as_object().is_some_and(|strings| strings.keys().any(|key| differs(key))) {
        cause.finding.path = FieldPath::of(&["stringData"]);
    }
}

/// The name of a claim's StorageClass.
pub(super) fn class_name(claim: &Value) -> &str {
    annotation(claim, "volume.beta.kubernetes.io/storage-class").unwrap_or(text(claim, "/spec/storageClassName"))
}

/// The StorageClass that decides whether a claim may grow: null if there is none, nothing if it is not known.
fn storage_class(case: &Case, found: &mut Judgement) -> Option<Value> {
    let id = ObjectId::new("storage.k8s.io", "StorageClass", None, class_name(&case.live));
    let stored = match case.run.live.get(&id) {
        _ if id.name.is_empty() => Some(Value::Null),
        Lookup::Present(class) => Some(class),
        Lookup::Absent if case.run.live.origin != Origin::Render => Some(Value::Null),
        Lookup::Absent | Lookup::Unknown(_) => None,
    };
    let Some(rendered) = case.run.rendered(&id).filter(|class| case.run.comes_first(class, case.subject)) else {
        return stored;
    };
    let expands = |class: &Value| class["allowVolumeExpansion"] == true;
    let opens = expands(rendered.manifest) && !stored.as_ref().is_some_and(expands);
    found.premature |= opens;
    if opens || stored.is_none() { Some(rendered.manifest.clone()) } else { stored }
}
