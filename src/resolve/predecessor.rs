//! A recreation resolves a renamed object whose predecessor is in its way, by deleting that one first.

use serde_json::Value;

use super::Resolution;
use crate::judge::{Upgrade, predecessor};
use crate::model::object::ObjectId;
use crate::model::outcome::Action;
use crate::model::path::FieldPath;
use crate::model::remedy::{Asking, Means, Remedy, Way};
use crate::policy::{OnChange, mark};

/// Marks the object, or offers that. Gives its predecessor if it is marked.
pub(super) fn resolve(upgrade: &Upgrade, resolution: &mut Resolution) -> Option<ObjectId> {
    let (run, rendered) = (upgrade.run, resolution.rendered);
    let old = resolution.found.predecessor.clone().filter(predecessor::can_go_first)?;
    // The run that replaces must know the last release too, and no applier's marker reaches another object.
    let can_be_planned = run.purpose.plans || run.applier.creates_successors;
    if !can_be_planned || !run.policy.mark_for.is_empty() || resolution.found.problems.len() > 1 {
        return None;
    }
    let judged = &mut resolution.judged;
    if !run.policy.asks_for(OnChange::Recreate, &rendered.id, rendered.manifest, &FieldPath::default()) {
        judged.remedies.insert(0, Remedy::recreation(Ok(Means::Ask(Asking::Flag(Way::Recreate)))));
        return None;
    }
    let mut marked = rendered.manifest.clone();
    mark::add(&mut marked, &Value::Null, &[]);
    judged.action = Action::Recreate;
    judged.edited = Some(marked);
    judged.remedies.clear();
    Some(old)
}
