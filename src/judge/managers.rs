//! What field ownership means for a server-side apply: conflicts, and kubectl's switch from client-side apply.

use serde_json::Value;

use super::{ApplyRequest, Category, Judgement, Problem, preconditions, verdict};
use crate::applier::{FieldConflict, Prediction, Strategy};
use crate::model::object::{LAST_APPLIED, annotation};
use crate::model::outcome::Finding;
use crate::model::remedy::{Goal, Means};
use crate::model::words::first_few;
use crate::schema::diff::translate;

pub(super) fn conflicts(request: &ApplyRequest, prediction: &Prediction, found: &mut Judgement) {
    if request.method.strategy == (Strategy::Apply { force: false }) {
        let problem = |field: &FieldConflict| preconditions::field_conflict(request, &field.path, &field.manager);
        found.problems.extend(prediction.conflicts.iter().map(problem));
    } else if !prediction.conflicts.is_empty() && request.method.may_not_force(request.upgrade.run) {
        // The server lets kubectl have a field that is still as its annotation says (`lastAppliedManager`).
        let last_applied = if request.method.is_kubectl() { annotation(&request.live, LAST_APPLIED) } else { None };
        let last_applied: Value = last_applied.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let is_contested = |field: &&FieldConflict| {
            let [last, live] = [&last_applied, &request.live]
                .map(|object| translate(&field.path, &request.sent, object, request.decoder.shape)?.get(object));
            last.is_none() || last != live
        };
        let named = |field: &FieldConflict| format!("{} ({:?})", field.path, field.manager);
        let fields = first_few(prediction.conflicts.iter().filter(is_contested).map(named));
        if !fields.is_empty() {
            let reason = format!(
                "The apply fails without --force-conflicts, since other field managers own {fields}. If it has that \
                 flag, pass --applier server."
            );
            found.problems.push(Problem::unchecked("field-owned", reason).outlasts_dry_run());
        }
    }
}

/// kubectl removes what it last applied client-side only with a second apply, and merely warns if that is refused.
pub(super) fn second_apply(request: &ApplyRequest, found: &mut Judgement) {
    let Some(method) = request.method.after_migration() else { return };
    for second in verdict::by_rules(&request.retried(method, request.live.clone())).problems {
        if second.category == Category::Immutable
            && !found.problems.iter().any(|problem| problem.path().overlaps(second.path()))
        {
            let reason = format!(
                "kubectl's first server-side apply passes and leaves this as it is, and every later one is refused. {}",
                second.finding.reason
            );
            let problem = Problem { finding: Finding { reason, ..second.finding.clone() }, ..second }.silent();
            found.problems.push(problem.with_remedy(Goal::KeepLiveValue, Means::RestoreField));
        }
    }
}
