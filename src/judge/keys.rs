//! Lists whose keys do not tell the items apart. Server-side apply refuses them, and a client's patch can fail or lose items.

use serde_json::Value;

use super::{ApplyRequest, Basis, Category, Judgement, Problem, unresolved};
use crate::applier::{ListEffect, ListFault, Strategy, repeated_items};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::schema::ListType;
use crate::schema::diff::shape_at;

const RULE: &str = "repeated-key";

pub(super) fn check(request: &ApplyRequest, found: &mut Judgement) {
    if matches!(request.method.strategy, Strategy::Apply { .. }) {
        for item in repeated_items(&request.sent, request.decoder.shape) {
            let reason = format!("{}, which server-side apply refuses.", repetition(request, &item));
            let problem = problem(request, Category::Invalid, RULE, &item, reason).by(Basis::Apply);
            let unchecked = unresolved::unchecked_within(request, &key_of(request, &item));
            found
                .problems
                .push(unchecked.unwrap_or_else(|| problem.with_remedy(Goal::FixManifest, Means::KeepOneItem)));
        }
    }
    for ListFault { item, key, effect } in request.prediction.iter().flat_map(|prediction| &prediction.list_faults) {
        match effect {
            ListEffect::Refused => found.problems.push(refused(request, item, key)),
            ListEffect::Keyless => found.problems.push(keyless(request, item, key)),
            ListEffect::Lost { until_next_apply } => found.problems.push(lost(request, item, key, *until_next_apply)),
        }
    }
}

fn lost(request: &ApplyRequest, item: &FieldPath, key: &str, until_next_apply: bool) -> Problem {
    let id = &request.rendered.id;
    let reason = format!(
        "The apply passes, but this item ({key} {}) will be missing or wrong, since a client-side patch cannot tell \
         apart items with one {key}.",
        shown(request, &item.key(key))
    );
    let goal = if until_next_apply { Goal::SkipAndApplyAgain } else { Goal::SkipAndEditList };
    problem(request, Category::Dropped, RULE, item, reason).with_remedy(goal, Means::Skip(id.clone()))
}

/// Neither a pin nor a replacement is called for, so it counts as a leftover.
fn refused(request: &ApplyRequest, item: &FieldPath, key: &str) -> Problem {
    let reason = format!(
        "An earlier item has the {key} {} too, and the applier cannot put the patch of such a list in order.",
        shown(request, &item.key(key))
    );
    let is_twin = !repeated_items(&request.sent, request.decoder.shape).contains(item);
    let means = Means::GroupItems { key: key.to_owned(), or_keep_one: !is_twin };
    problem(request, Category::Leftover, RULE, item, reason).with_remedy(Goal::FixManifest, means)
}

fn keyless(request: &ApplyRequest, list: &FieldPath, key: &str) -> Problem {
    let reason = format!(
        "An item of this list, in the manifest or as last applied, has no {key}, and the applier needs one for its patch."
    );
    let means = Means::KeyEachItem(key.to_owned());
    problem(request, Category::Leftover, "missing-key", list, reason).with_remedy(Goal::FixManifest, means)
}

/// A problem at an item of the manifest, which has no one counterpart in the live object.
fn problem(request: &ApplyRequest, category: Category, rule: &str, item: &FieldPath, reason: String) -> Problem {
    let mut problem = request.problem(category, rule, &FieldPath::default(), reason).outlasts_dry_run();
    problem.paths = vec![item.clone()];
    problem.finding.path = item.clone();
    problem
}

/// The field that tells an item apart, or the item itself in a set.
fn key_of(request: &ApplyRequest, item: &FieldPath) -> FieldPath {
    match shape_at(request.decoder.shape, &item.parent().unwrap_or_default()).apply_list_type() {
        ListType::Keyed(keys) if !keys.is_empty() => item.key(keys[0]),
        ListType::Keyed(_) | ListType::Set | ListType::Atomic => item.clone(),
    }
}

fn repetition(request: &ApplyRequest, item: &FieldPath) -> String {
    let key = key_of(request, item);
    format!("An earlier item has the {} {} too", key.last_key().unwrap_or("value"), shown(request, &key))
}

fn shown(request: &ApplyRequest, path: &FieldPath) -> String {
    let value = path.get(&request.sent).unwrap_or(&Value::Null);
    request.upgrade.redactor.show(&request.rendered.id, path, Some(value)).to_string()
}
