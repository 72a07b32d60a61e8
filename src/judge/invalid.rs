//! What is wrong with a manifest itself, as far as the rules tell without a server.

use serde_json::Value;

use super::{ApplyRequest, Basis, Category, Judgement, Problem, leftover, unresolved};
use crate::applier::Prediction;
use crate::applier::normalize::DecodeError;
use crate::kinds::validity::{Errors, Violation, errors};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::model::words::closest;
use crate::schema::diff::{shape_at, translate};

/// Values of the wrong type, and fields that the kind does not have.
pub(super) fn decoding(request: &ApplyRequest, decode_errors: &[DecodeError], found: &mut Judgement) {
    for decode_error in decode_errors {
        match decode_error {
            DecodeError::Mistyped { path, .. } | DecodeError::Undeclared(path)
                if request.own_path(path).get(&request.sent).is_none() => {}
            // The server has stored it, so it has the field.
            DecodeError::Undeclared(path) if request.decoder.knows_fields && request.is_unknown(path) => {}
            DecodeError::Mistyped { path, expected, found: actual } => {
                let actual = actual.map(|actual| format!(", and this is {actual}")).unwrap_or_default();
                let reason = format!("The field takes {expected}{actual}.");
                found.problems.push(request.problem(Category::Invalid, "wrong-type", path, reason).by(Basis::Type));
            }
            DecodeError::Undeclared(path) => undeclared(request, path, found),
        }
    }
}

/// A field that the kind does not have is refused or dropped, as the applier has it.
fn undeclared(request: &ApplyRequest, path: &FieldPath, found: &mut Judgement) {
    let parent = shape_at(request.decoder.shape, &path.parent().unwrap_or_default());
    let known = parent.fields().filter(|(_, field)| field.exists_in(request.upgrade.version)).map(|(name, _)| name);
    let meant = closest(path.last_key().unwrap_or_default(), known);
    let hint = meant.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
    let problem = |category: Category, fate: &str| {
        let reason = format!("The kind has no such field, {fate}.{hint}");
        let problem = request.problem(category, "unknown-field", path, reason).by(Basis::UnknownField);
        match request.decoder.schema {
            Some(_) => problem.with_remedy(Goal::AddNewField, Means::UpgradeDefinition),
            None => problem,
        }
    };
    found.suspect = true;
    if !request.decoder.knows_fields && request.decoder.schema.is_none() {
        if meant.is_some() {
            found.problems.push(problem(Category::Unchecked, "unless the server is newer than holdfast"));
        }
    } else if request.method.is_strict() && !request.method.last_applied_unknown {
        found.problems.push(problem(Category::Invalid, "and this applier refuses unknown fields"));
    } else if request.method.is_strict() {
        found.problems.push(problem(Category::Dropped, "so it is dropped or refused"));
    } else if is_meant_to_work(request, path) {
        found.problems.push(problem(Category::Dropped, "so the server drops it").silent());
    } else {
        found.warnings.push(format!("{}: the kind has no such field, so it is dropped.{hint}", request.own_path(path)));
    }
}

/// Whether the change itself asks for a field. Charts carry fields that no server has ever stored in a built-in
/// kind, and neither their first install nor a later upgrade loses anything by that.
fn is_meant_to_work(request: &ApplyRequest, path: &FieldPath) -> bool {
    let Some(previous) = &request.method.previous else { return request.decoder.schema.is_some() };
    let earlier = translate(path, request.merged(), previous, request.decoder.shape);
    earlier.and_then(|earlier| earlier.get(previous)).is_none()
}

/// A violation is a leftover if the manifest alone is valid, which it must also be for a conflict to be one.
pub(super) fn validity(request: &ApplyRequest, prediction: &Prediction, found: &mut Judgement) {
    let in_update = errors(&prediction.old, &prediction.new, request.decoder.shape, request.upgrade.version).violations;
    if in_update.is_empty() && !found.problems.iter().any(Problem::can_be_pinned) {
        return;
    }
    found.suspect = true;
    let (created, _) = request.decoder.as_created(&request.rendered.id, &request.sent);
    let Errors { violations: as_created, misspelt } =
        errors(&prediction.old, &created, request.decoder.shape, request.upgrade.version);
    for Violation { check, node } in &as_created {
        let place = check.path(node);
        let under = if check.together { node.clone() } else { place.clone() };
        let unchecked = unresolved::unchecked_within(request, &under);
        found
            .problems
            .push(unchecked.unwrap_or_else(|| request.problem(Category::Invalid, &check.id, &place, &check.reason)));
    }
    for (path, choices) in misspelt {
        if !found
            .problems
            .iter()
            .any(|problem| problem.category != Category::Immutable && path.is_within(problem.path()))
        {
            let reason = format!("The field takes one of {}.", choices.replace(',', ", "));
            let unchecked = unresolved::unchecked_within(request, &path);
            found
                .problems
                .push(unchecked.unwrap_or_else(|| request.problem(Category::Invalid, "unknown-value", &path, reason)));
        }
    }
    for Violation { check, node } in
        in_update.iter().filter(|one| as_created.iter().all(|other| other.check.id != one.check.id))
    {
        if check.exclusive && !found.problems.iter().any(|problem| problem.path().is_within(node)) {
            let keys = check.keys(node.get(&prediction.new).unwrap_or(&Value::Null));
            let is_broken = |object: &Value| node.get(object).is_some_and(|node| check.is_broken_by(node));
            found.problems.push(leftover::problem(request, &check.id, node, &keys, &check.reason, is_broken));
        }
    }
}
