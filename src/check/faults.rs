//! What is wrong with a manifest itself, as far as the rules tell without a server.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, leftover, unresolved};
use crate::policy::closest;
use crate::predict::Prediction;
use crate::predict::settle::Flaw;
use crate::rules::diff::shape_at;
use crate::rules::validity::{Faults, Violation, faults};
use crate::version::KubeVersion;

/// Values of the wrong type, and fields that the kind does not have.
pub(super) fn decoding(case: &Case, flaws: &[Flaw], found: &mut Judgement) {
    for flaw in flaws {
        match flaw {
            Flaw::Mistyped { path, .. } | Flaw::Undeclared(path) if case.own_path(path).get(&case.sent).is_none() => {}
            Flaw::Mistyped { path, expected, found: actual } => {
                let reason = format!("The field takes {expected}, and this is {actual}.");
                let reason = reason.replace("base64 text, and this is a string", "base64 text");
                found.causes.push(case.cause(Class::Invalid, "wrong-type", path, reason));
            }
            Flaw::Undeclared(path) => {
                let parent = shape_at(case.model.shape, &path.parent().unwrap_or_default());
                let known =
                    parent.fields().filter(|(_, field)| field.exists_in(case.run.version)).map(|(name, _)| name);
                let meant = closest(path.last_key().unwrap_or_default(), known);
                let hint = meant.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
                let known_server = case.run.live.version.is_some_and(|version| version <= KubeVersion::NEWEST);
                found.suspect = true;
                if case.method.is_strict() && !case.method.blind && (known_server || case.model.schema.is_some()) {
                    let reason = format!("The kind has no such field, and this applier refuses unknown fields.{hint}");
                    let cause = case.cause(Class::Invalid, "unknown-field", path, reason);
                    found.causes.push(match case.model.schema {
                        Some(_) => cause.with_remedy(
                            "if the field is new",
                            "upgrade the CRD first; Helm never upgrades those in crds/",
                        ),
                        None => cause,
                    });
                } else if known_server || case.model.schema.is_some() || meant.is_some() {
                    found.warnings.push(format!(
                        "{}: the kind has no such field, so it is dropped or refused.{hint}",
                        case.own_path(path)
                    ));
                }
            }
        }
    }
}

/// A violation is a leftover if the manifest alone is valid, which it must also be for a conflict to be one.
pub(super) fn validity(case: &Case, prediction: &Prediction, found: &mut Judgement) {
    let in_update = faults(&prediction.old, &prediction.new, case.model.shape, case.run.version).violations;
    if in_update.is_empty() && !found.causes.iter().any(Cause::can_be_pinned) {
        return;
    }
    found.suspect = true;
    let (created, _) = case.model.afresh(&case.subject.id, &case.sent);
    let Faults { violations: afresh, misspelt } = faults(&prediction.old, &created, case.model.shape, case.run.version);
    for Violation { check, node } in &afresh {
        let place = check.path(node);
        let under = if check.id == "selector-matches-template" { node.clone() } else { place.clone() };
        let doubt = unresolved::doubt_within(case, &under);
        found.causes.push(doubt.unwrap_or_else(|| case.cause(Class::Invalid, &check.id, &place, &check.reason)));
    }
    for (path, choices) in misspelt {
        if !found.causes.iter().any(|cause| cause.class != Class::Frozen && path.is_within(cause.place())) {
            let reason = format!("The field takes one of {}.", choices.replace(',', ", "));
            let doubt = unresolved::doubt_within(case, &path);
            found.causes.push(doubt.unwrap_or_else(|| case.cause(Class::Invalid, "unknown-value", &path, reason)));
        }
    }
    for Violation { check, node } in
        in_update.iter().filter(|one| afresh.iter().all(|other| other.check.id != one.check.id))
    {
        if check.exclusive && !found.causes.iter().any(|cause| cause.place().is_within(node)) {
            let keys = check.keys(node.get(&prediction.new).unwrap_or(&Value::Null));
            found.causes.push(leftover::cause(case, &check.id, node, &keys, &check.reason));
        }
    }
}
