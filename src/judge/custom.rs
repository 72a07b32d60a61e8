//! Judges objects that no built-in table describes: by their CRD, or not at all.

use serde_json::Value;

use super::{ApplyRequest, Basis, Category, Judgement, Problem, leftover, prerequisites, unresolved};
use crate::applier::{Prediction, Strategy};
use crate::kinds::definition;
use crate::live::withheld;
use crate::model::free_text::scalars;
use crate::model::object::text;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::model::words::closest;
use crate::schema::crd::{Schema, SchemaViolation, ViolationKind};
use crate::schema::diff::{differences, translate};
use crate::schema::{self, Shape};

/// The first release in which a value that does not change is forgiven a schema that it breaks.
const RATCHETING: KubeVersion = KubeVersion(30);

pub(super) fn update(request: &ApplyRequest, prediction: &Prediction, found: &mut Judgement) {
    served(request, found);
    let Prediction { old, new, .. } = prediction;
    let except = [FieldPath::of(&["metadata"]), FieldPath::of(&["apiVersion"])];
    let changes = !differences(old, new, request.decoder.shape, &FieldPath::default(), &except).is_empty();
    found.suspect |= old != new;
    let converted = request.live["apiVersion"] != request.rendered.api_version
        && request
            .upgrade
            .definition(request.rendered)
            .is_none_or(|(crd, _)| text(crd, "/spec/conversion/strategy") == "Webhook");
    match request.decoder.schema {
        _ if converted && changes => {
            let why =
                format!("The live object is known as {} only, which may differ.", text(&request.live, "/apiVersion"));
            found.problems.retain(|problem| problem.outlasts_dry_run);
            found.problems.push(Problem::unchecked("other-version", why));
        }
        Some(schema) => validate(request, schema, prediction, found),
        None if !changes || found.has(Category::Immutable) => {}
        // An applier's own kinds hold nothing immutable that a repository sets, and what they apply is judged by itself.
        None if request.upgrade.run.purpose.follows.is_some_and(|by| by.brings(&request.rendered.id)) => {}
        None if schema::resource(&request.rendered.id.group, &request.rendered.id.kind).is_some() => {
            found.problems.push(Problem::unchecked(
                "no-schema",
                format!("holdfast has no schema for {}.", request.rendered.api_version),
            ));
        }
        None => {
            let why = "It changes, and the CRD that holds its rules is not known in this version.";
            found.problems.push(Problem::unchecked("no-schema", why.to_owned()));
        }
    }
}

/// Whether the server will know the kind in this version.
pub(super) fn served(request: &ApplyRequest, found: &mut Judgement) {
    let (api_version, id) = (request.rendered.api_version, &request.rendered.id);
    let definition = request.upgrade.definition(request.rendered);
    let unserved = request.upgrade.live.unserved.contains(&(api_version.to_owned(), id.kind.clone()));
    // A CRD that cannot be read is no other than the rendered one, for all that holdfast knows.
    let hidden = !unserved && request.upgrade.definitions(request.rendered).is_some_and(|known| known.live.is_none());
    found.dry_run_misleads |= unserved || definition.is_some_and(|(_, changes)| changes && !hidden);

    let known_kind = definition.is_some() || found.exists || schema::resource(&id.group, &id.kind).is_some();
    // A CRD's group has a dot, so a kind in any other group is built in or misspelt.
    if !known_kind && !id.group.contains('.') {
        let meant = closest(&id.kind, schema::resources().map(|resource| resource.kind));
        let hint =
            meant.filter(|kind| *kind != id.kind).map(|kind| format!(" Did you mean {kind}?")).unwrap_or_default();
        let category = if unserved { Category::Invalid } else { Category::Unchecked };
        let reason = format!("No such kind is known in {api_version}.{hint}");
        return found.problems.push(request.problem(category, "unknown-kind", &FieldPath::of(&["kind"]), reason));
    }
    if definition.map_or(!unserved, |(crd, _)| definition::serves(crd, api_version)) {
        if unserved {
            found.problems.extend(prerequisites::missing_definition(request));
        }
        return;
    }
    if known_kind {
        let reason = format!("The server does not serve {} in {api_version}.", id.kind);
        found.problems.push(request.problem(
            Category::Invalid,
            "version-not-served",
            &FieldPath::of(&["apiVersion"]),
            reason,
        ));
    } else {
        found.problems.extend(prerequisites::missing_definition(request));
    }
}

/// The manifest's nulls that the schema has no use for. Other writes drop them; server-side apply refuses them.
fn nulls(request: &ApplyRequest, value: &Value, shape: Shape, path: &FieldPath) -> Vec<FieldPath> {
    let Shape::Custom(schema) = shape else { return Vec::new() };
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, item)| nulls(request, item, shape.under(key), &path.key(key))).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(at, item)| nulls(request, item, shape.item(), &path.index(at))).collect()
        }
        Value::Null if schema["type"].is_string() && schema["nullable"] != true && schema["default"].is_null() => {
            request
                .own_path(path)
                .get(&request.sent)
                .filter(|value| value.is_null())
                .map(|_| path.clone())
                .into_iter()
                .collect()
        }
        _ => Vec::new(),
    }
}

fn validate(request: &ApplyRequest, schema: Schema, prediction: &Prediction, found: &mut Judgement) {
    if matches!(request.method.strategy, Strategy::Apply { .. }) && !request.method.last_applied_unknown {
        let reason = "Server-side apply refuses a null where the CRD allows none; leave the field out.";
        let paths = nulls(request, &prediction.merged, request.decoder.shape, &FieldPath::default());
        found.problems.extend(
            paths.iter().map(|path| request.problem(Category::Invalid, "null-field", path, reason).by(Basis::Apply)),
        );
    }
    let mut violations = schema.validate(&prediction.new, Some(&prediction.old), request.upgrade.version >= RATCHETING);
    doubt_what_is_withheld(request, schema, prediction, &mut violations);
    let refuses = |violation: &&SchemaViolation| violation.kind != ViolationKind::Unevaluated;
    let mut as_created = Vec::new();
    if violations.iter().any(|violation| refuses(&violation)) || found.has(Category::Immutable) {
        let (mut created, _) = request.decoder.as_created(&request.rendered.id, &request.sent);
        if schema.has_status_subresource() {
            FieldPath::of(&["status"]).remove(&mut created);
        }
        as_created = schema.validate(&created, None, false);
    }
    let sentence = |violation: &SchemaViolation| format!("The CRD says: {}", violation.message);
    for violation in as_created.iter().filter(refuses) {
        let unchecked = unresolved::unchecked_within(request, &violation.path);
        found.problems.push(
            unchecked.unwrap_or_else(|| {
                request.problem(Category::Invalid, "crd-schema", &violation.path, sentence(violation))
            }),
        );
    }
    for violation in &violations {
        match violation.kind {
            ViolationKind::Unevaluated => {
                let reason = format!("A rule of the CRD could not be evaluated: {}", violation.message);
                found.problems.push(request.problem(Category::Unchecked, "crd-rule", &violation.path, reason));
            }
            ViolationKind::Transition => {
                found.problems.extend(transition(request, prediction, violation, &sentence(violation)))
            }
            ViolationKind::Type | ViolationKind::Value if as_created.iter().any(|violation| refuses(&violation)) => {}
            ViolationKind::Type | ViolationKind::Value => {
                let inside = violation.node.get(&prediction.new);
                let keys = inside.and_then(Value::as_object).into_iter().flat_map(|map| map.keys().map(String::as_str));
                let is_broken = |object: &Value| {
                    let again = schema.validate(object, Some(&prediction.old), request.upgrade.version >= RATCHETING);
                    again.iter().any(|other| other.node == violation.node && other.message == violation.message)
                };
                found.problems.push(leftover::problem(
                    request,
                    "crd-schema",
                    &violation.node,
                    &Vec::from_iter(keys),
                    &sentence(violation),
                    is_broken,
                ));
            }
        }
    }
}

/// A rule cannot be said to fail if it would pass with the withheld values being those of the manifest.
fn doubt_what_is_withheld(
    request: &ApplyRequest,
    schema: Schema,
    prediction: &Prediction,
    found: &mut [SchemaViolation],
) {
    let Prediction { old, new, .. } = prediction;
    if found.is_empty() || !withheld::is_in(old) {
        return;
    }
    let mut merged = new.clone();
    drop_doubles(&mut merged);
    let new = &merged;
    let mut at_best = old.clone();
    scalars(&FieldPath::default(), old, &mut |path, value| {
        if value.as_str().is_some_and(withheld::is_unknown)
            && let Some(wanted) = translate(path, old, new, request.decoder.shape).and_then(|place| place.get(new))
        {
            path.put(&mut at_best, Some(wanted.clone()));
        }
    });
    let lasting = schema.validate(new, Some(&at_best), request.upgrade.version >= RATCHETING);
    for violation in found.iter_mut().filter(|violation| violation.kind != ViolationKind::Unevaluated) {
        if !lasting.iter().any(|other| other.node == violation.node && other.message == violation.message) {
            violation.kind = ViolationKind::Unevaluated;
            violation.message = "it reads a value that the snapshot withholds".to_owned();
        }
    }
}

/// A merged set has the manifest's members beside withheld ones, which may be the same.
fn drop_doubles(value: &mut Value) {
    let is_unknown = |item: &Value| item.as_str().is_some_and(withheld::is_unknown);
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_doubles),
        Value::Array(list) => {
            for _ in 0..list.iter().filter(|item| !is_unknown(item)).count() {
                let Some(double) = list.iter().position(is_unknown) else { break };
                list.remove(double);
            }
            list.iter_mut().for_each(drop_doubles);
        }
        _ => {}
    }
}

/// A failed transition rule is a conflict, unless all that differs under it is not final or not known.
fn transition(
    request: &ApplyRequest,
    prediction: &Prediction,
    violation: &SchemaViolation,
    reason: &str,
) -> Vec<Problem> {
    let changed = differences(&prediction.old, &prediction.new, request.decoder.shape, &violation.path, &[]);
    let unchecked: Option<Vec<Problem>> =
        changed.iter().map(|path| unresolved::unchecked(request, "crd-rule", path)).collect();
    if let Some(unchecked) = unchecked.filter(|unchecked| !unchecked.is_empty()) {
        return unchecked;
    }
    let mut problem = request.problem(Category::Immutable, "crd-rule", &violation.path, reason);
    let outermost = if violation.node.steps().is_empty() { FieldPath::of(&["spec"]) } else { violation.node.clone() };
    problem.paths.extend((outermost != violation.path).then_some(outermost));
    problem.paths.retain(|place| !place.steps().is_empty());
    vec![problem]
}
