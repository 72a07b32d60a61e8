//! Applies the rules on immutable fields, built-in and declared, to an update.

use std::collections::HashSet;

use serde_json::Value;

use super::{ApplyRequest, Category, Judgement, Problem, unresolved};
use crate::applier::normalize::is_gated;
use crate::applier::{Prediction, Strategy};
use crate::kinds::rules::{Effect, FieldRule, Hit, RULES, RuleReport, Update};
use crate::kinds::{Family, Kind, claim};
use crate::live::Origin;
use crate::model::lookup::Lookup;
use crate::model::path::{FieldPath, PathStep};
use crate::model::remedy::{Goal, Means};

use crate::schema::diff::shape_at;

/// Adds a problem for each forbidden change, except under the paths that the server could not even decode.
pub(super) fn find(request: &ApplyRequest, prediction: &Prediction, undecodable: &[FieldPath], found: &mut Judgement) {
    let id = &request.rendered.id;
    let class = (Kind::for_id(id).family == Family::Claim).then(|| storage_class(request, found)).flatten();
    let sides =
        Update { old: &prediction.old, new: &prediction.new, shape: request.decoder.shape, class: class.as_ref() };
    let declared = declared(request);
    let built_in = RULES.iter().filter(|rule| rule.is_for(id) && rule.holds_in(request.upgrade.version));
    for (rule, outlasts_dry_run) in built_in.map(|rule| (rule, false)).chain(declared.iter().map(|rule| (rule, true))) {
        let mut problems = Vec::new();
        for mut hit in rule.hits(&sides) {
            found.suspect = true;
            hit.differences
                .retain(|path| !undecodable.iter().any(|bad| bad.overlaps(path)) && !is_dropped(request, path));
            problems.extend(
                problems_of(request, rule, &hit).into_iter().map(|problem| Problem {
                    outlasts_dry_run: outlasts_dry_run || problem.outlasts_dry_run,
                    ..problem
                }),
            );
        }
        // A difference that only follows from another, as dataSourceRef does from dataSource, is not the manifest's.
        let derived = |problem: &Problem| problem.path().get(&request.live) == problem.path().get(&prediction.merged);
        if !problems.iter().all(derived) {
            problems.retain(|problem| !derived(problem));
        }
        // The differences of one rule do not cover each other.
        let earlier = found.problems.len();
        for problem in problems {
            let covered =
                |other: &Problem| other.category == problem.category && problem.path().is_within(other.path());
            if rule.effect == Effect::Ignored {
                let reason = format!("The change is accepted and has no effect. {}", rule.reason);
                let delete = request.upgrade.run.target.kubectl(&["delete"], id, &[]);
                let problem = request.problem(Category::Dropped, &rule.id, problem.path(), reason).silent();
                found.problems.push(problem.with_remedy(Goal::CreateAnew, Means::Run(delete)));
            } else if !found.problems[..earlier].iter().any(covered) {
                found.problems.push(problem);
            }
        }
    }
}

/// Whether the server drops this new field, since its feature is off by default. It leaves claim templates alone.
fn is_dropped(request: &ApplyRequest, path: &FieldPath) -> bool {
    let parent = shape_at(request.decoder.shape, &path.parent().unwrap_or_default());
    path.get(&request.live).is_none()
        && !path.passes("volumeClaimTemplates")
        && path.last_key().is_some_and(|key| is_gated(parent, key, request.upgrade.version))
}

/// The policy file's own immutable fields for this kind.
fn declared(request: &ApplyRequest) -> Vec<FieldRule> {
    let declared = request.upgrade.run.policy.immutable.iter().filter(|entry| entry.kind.names(&request.rendered.id));
    let rule = |entry: &crate::policy::Declared| FieldRule {
        id: "declared".to_owned(),
        paths: entry.fields.clone(),
        reason: entry.reason.clone().unwrap_or_else(|| "The policy declares this field immutable.".to_owned()),
        ..FieldRule::default()
    };
    declared.map(rule).collect()
}

/// The problems for one rule's hit: a conflict for what certainly differs, else an unchecked field.
fn problems_of(request: &ApplyRequest, rule: &FieldRule, hit: &Hit) -> Vec<Problem> {
    let unknown = |path: &FieldPath| {
        let why = format!("{} holdfast does not know this field, so only a dry run can tell.", rule.reason);
        request.problem(Category::Unchecked, &rule.id, path, why)
    };
    // What the policy declares holds whether the field is known or not.
    let is_unknown = |path: &FieldPath| request.is_unknown(path) && !rule.kinds.is_empty();
    let unchecked_at = |path: &FieldPath| {
        unresolved::unchecked(request, &rule.id, path).or_else(|| is_unknown(path).then(|| unknown(path)))
    };
    let (certain, unsure): (Vec<_>, Vec<_>) = hit.differences.iter().partition(|path| unchecked_at(path).is_none());
    let mut problems: Vec<_> = unsure.into_iter().filter_map(unchecked_at).collect();
    let paths =
        if rule.report == RuleReport::Differences || certain.is_empty() { certain.clone() } else { vec![&hit.root] };
    for place in paths {
        if let Some(why) = &hit.undecided {
            let why = rule.needs.as_ref().map_or_else(|| why.to_string(), |what| format!("{what} is not known"));
            problems.push(request.problem(
                Category::Unchecked,
                &rule.id,
                place,
                format!("{} holdfast cannot tell here: {why}.", rule.reason),
            ));
            continue;
        }
        // Server-side apply also refuses to create an object under a given uid.
        let refuses_create =
            place.last_key() == Some("uid") && matches!(request.method.strategy, Strategy::Apply { .. });
        let category = match rule.effect {
            Effect::Stale if refuses_create => Category::Invalid,
            Effect::Stale => Category::StaleMetadata,
            Effect::Refused | Effect::Ignored => Category::Immutable,
        };
        let mut problem = request.problem(category, &rule.id, place, &rule.reason);
        if rule.report == RuleReport::Keys {
            narrow(request, &mut problem, &certain);
        } else if problem.finding.desired.is_masked() || problem.finding.live.is_masked() {
            let (live, desired) = request.values(place);
            (problem.finding.live, problem.finding.desired) =
                request.upgrade.redactor.show_change(&request.rendered.id, place, live, desired);
        }
        problem.paths.extend((*place != hit.root).then(|| hit.root.clone()));
        problems.push(Problem {
            also: rule.also.clone(),
            cost: rule.cost.clone(),
            selects_template: rule.selects_template,
            outlasts_dry_run: category == Category::Invalid,
            ..problem
        });
    }
    problems
}

/// Shows only the keys of a map that differ, or the names of a list's items.
fn narrow(request: &ApplyRequest, problem: &mut Problem, differences: &[&FieldPath]) {
    let Some(Prediction { old, new, .. }) = &request.prediction else { return };
    let place = problem.path().clone();
    let steps: HashSet<_> = differences.iter().map(|path| path.steps().get(place.steps().len())).collect();
    let differs = |key: &str| steps.contains(&None) || steps.contains(&Some(&PathStep::Key(key.to_owned())));
    let narrowed = |object: &Value| match place.get(object)? {
        Value::Object(map) => {
            Some(map.iter().filter(|(key, _)| differs(key)).map(|(k, v)| (k.clone(), v.clone())).collect())
        }
        Value::Array(list) => Some(list.iter().map(|item| item["name"].clone()).collect::<Value>()),
        _ => None,
    };
    (problem.finding.live, problem.finding.desired) = request.upgrade.redactor.show_change(
        &request.rendered.id,
        &place,
        narrowed(old).as_ref(),
        narrowed(new).as_ref(),
    );
    if request.sent["stringData"].as_object().is_some_and(|strings| strings.keys().any(|key| differs(key))) {
        problem.finding.path = FieldPath::of(&["stringData"]);
    }
}

/// The StorageClass that decides whether a claim may grow: null if there is none, nothing if it is not known.
fn storage_class(request: &ApplyRequest, found: &mut Judgement) -> Option<Value> {
    let id = claim::class_id(&request.live);
    let stored = match request.upgrade.live.get(&id) {
        _ if id.name.is_empty() => Some(Value::Null),
        Lookup::Present(class) => Some(class),
        Lookup::Absent if request.upgrade.live.origin != Origin::Render => Some(Value::Null),
        Lookup::Absent | Lookup::Unknown(_) => None,
    };
    let Some(rendered) =
        request.upgrade.rendered(&id).filter(|class| request.upgrade.comes_first(class, request.rendered))
    else {
        return stored;
    };
    let expands = |class: &Value| class["allowVolumeExpansion"] == true;
    let opens = expands(rendered.manifest) && !stored.as_ref().is_some_and(expands);
    found.dry_run_misleads |= opens;
    if opens || stored.is_none() { Some(rendered.manifest.clone()) } else { stored }
}
