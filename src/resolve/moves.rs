//! Which claims have data that could move to a new one, and whether that is a way out.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::judge::Upgrade;
use crate::kinds::deletion::{Batch, Deleter, Deletion, Severity};
use crate::kinds::references::successors_of;
use crate::kinds::{Family, claim, stateful_set};
use crate::live::Live;
use crate::model::lookup::{List, Reader, ServerError};
use crate::model::object::{ObjectId, name, namespace};
use crate::model::remedy::{Asking, Goal, Means, Remedy, Way};
use crate::run::Request;

/// The objects of an upgrade, each with its id.
pub(crate) struct NextObjects<'a> {
    pub(crate) objects: Vec<(&'a ObjectId, &'a Value)>,
    pub(crate) live: &'a Live,
    pub(crate) run: &'a Request,
}

impl<'a> NextObjects<'a> {
    pub(super) fn of(upgrade: &'a Upgrade) -> Self {
        let objects = upgrade.objects.iter().map(|rendered| (&rendered.id, rendered.manifest)).collect();
        Self { objects, live: upgrade.live, run: upgrade.run }
    }

    /// The claim that takes a dropped one's place: the one that the operator names, or else the only one that
    /// workloads mount where they had it.
    pub(crate) fn successor_of(&self, dropped: &ObjectId) -> Option<(&'a ObjectId, &'a Value)> {
        let beside = self.objects.iter().copied().filter(|(id, _)| id.namespace == dropped.namespace);
        let named = |wanted: &str| beside.clone().find(|(id, _)| id.is("", claim::KIND) && id.name == wanted);
        if let Some(renamed) = self.run.policy.renamed.iter().find(|renamed| renamed.old == dropped.name) {
            return named(&renamed.new);
        }
        let mut names = BTreeSet::new();
        for (id, manifest) in beside.clone().filter(|(_, manifest)| Family::of(manifest).runs_pods()) {
            names.extend(
                self.live.get(id).present().iter().flat_map(|live| successors_of(&dropped.name, live, manifest)),
            );
        }
        names
            .pop_first()
            .filter(|only| names.is_empty() && self.run.policy.earlier_name(only).is_none())
            .and_then(named)
    }
}

/// `--move-data`, for a live claim or StatefulSet whose data its manifest would leave behind. `asking` is what has
/// it replaced.
pub(super) fn remedy(
    upgrade: &Upgrade,
    live: &Value,
    manifest: &Value,
    asking: Option<Asking>,
    reader: &dyn Reader,
) -> Result<Option<Remedy>, ServerError> {
    let pairs = match Family::of(live) {
        Family::Claim if claim::has_data_for(live, manifest) => vec![(live.clone(), manifest.clone())],
        Family::StatefulSet => match reader.list("v1", claim::KIND, namespace(live))? {
            List::Known(all) => {
                stateful_set::successions(live, manifest, &all, |new| upgrade.run.policy.earlier_name(new))
                    .into_iter()
                    .map(|succession| (succession.claim.clone(), succession.manifest))
                    .collect()
            }
            List::Unknown(_) => Vec::new(),
        },
        _ => Vec::new(),
    };
    if pairs.is_empty() || !upgrade.run.policy.mark_for.is_empty() {
        return Ok(None);
    }
    let deletions = Vec::from_iter(pairs.iter().map(|(object, successor)| Deletion { object, successor }));
    let moving = Vec::from_iter(pairs.iter().map(|(claim, _)| ObjectId::of(claim)));
    let assessed = Batch::new(&deletions, Deleter::Recreate, &[], reader).moving(&moving).assess()?;
    let obstacle =
        assessed.iter().flat_map(|assessment| &assessment.hazards).find(|hazard| hazard.severity == Severity::Obstacle);
    let keeps_name = name(live) == name(manifest);
    let goal = Goal::MoveData { to: (!keeps_name).then(|| name(manifest).to_owned()), stop_first: None };
    if let Some(obstacle) = obstacle {
        return Ok(Some(Remedy::new(goal, Means::Blocked(obstacle.text.clone()))));
    }
    let means = Means::Move { asking, consent: ObjectId::of(live), renamed: None };
    Ok(Some(Remedy { way: keeps_name.then_some(Way::Move), ..Remedy::new(goal, means) }))
}
