//! A StatefulSet whose replicas get other ordinals, and with those other claims.

use super::{Break, Fix, Reach, Transition, bound_claims};
use crate::judge::Upgrade;
use crate::kinds::mounts::Storage;
use crate::kinds::stateful_set;
use crate::live::Origin;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, name};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::words::first_few;

pub(super) fn compare<'a>(
    upgrade: &'a Upgrade<'a>,
    transition: &Transition<'a>,
    reader: &dyn Reader,
    reach: &mut Reach<'a>,
) -> Result<(), ServerError> {
    let Transition { old, new, old_id, rendered, .. } = transition;
    // If no replica is added, the set merely shrinks. If its claims are deleted, that needs consent of its own.
    let ordinals = stateful_set::first_dropped_ordinal(old, new).zip(stateful_set::first_dropped_ordinal(new, old));
    let Some((dropped, added)) = ordinals else { return Ok(()) };
    if transition.is_renamed() || stateful_set::deletes_claims_when(new, "whenScaled") {
        return Ok(());
    }
    // A claim that cannot be seen counts as bound only if its replica has run.
    let has_run = upgrade.live.origin == Origin::Render || old["status"]["replicas"].as_u64().unwrap_or(0) > 0;
    let mut left = Vec::new();
    for claim in stateful_set::assumed_claims(old, dropped) {
        let id = ObjectId { namespace: old_id.namespace.clone(), ..ObjectId::of(&claim) };
        if has_run || reader.get("v1", &id)?.present().is_some() {
            left.extend(bound_claims(&Storage::Claim(id), reader)?);
        }
    }
    if left.is_empty() {
        return Ok(());
    }
    let (field, set) = (FieldPath::of(&["spec", "ordinals"]), name(old));
    let claims = first_few(left.iter().map(|claim| claim.name.clone()));
    let reason = format!(
        "The replica {set}-{dropped} gives way to {set}-{added}, which has other claims. The data in {claims} would be left behind."
    );
    let values = [field.get(old), field.get(new)];
    let fix = Fix::Field { field: field.clone(), value: field.get(old).cloned() };
    reach.breaks.push(Break {
        rendered,
        finding: transition.finding(upgrade, "data-out-of-reach", field, values, reason),
        subjects: vec![old_id.clone()],
        goal: Goal::StartAfresh,
        left,
        successions: Vec::new(),
        predecessor: None,
        is_in_doubt: false,
        fixes: Ok(vec![(rendered.index, fix)]),
        by_hand: Remedy::new(Goal::StayOnData, Means::KeepOrdinalsByValues),
    });
    Ok(())
}
