//! Which claims have data that could move to a new one, and whether that is a way out.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::judge::Upgrade;
use crate::kinds::deletion::{Batch, Deleter, Deletion, Severity};
use crate::kinds::references::successors_of;
use crate::kinds::{Family, claim, stateful_set};
use crate::live::{Live, Origin};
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

    /// The claim of this name as the manifests have it, or as one of their StatefulSets would make it.
    pub(crate) fn claim_named(&self, id: &ObjectId) -> Option<Value> {
        let stated = self.objects.iter().find(|(other, _)| *other == id).map(|(_, manifest)| (*manifest).clone());
        stated.or_else(|| stateful_set::claim_named(self.maker_of(id)?, id))
    }

    /// The StatefulSet whose template would make this claim.
    pub(crate) fn maker_of(&self, claim: &ObjectId) -> Option<&'a Value> {
        let beside = self.objects.iter().filter(|(id, _)| id.namespace == claim.namespace);
        let mut sets = beside.map(|(_, manifest)| *manifest).filter(|set| Family::of(set) == Family::StatefulSet);
        sets.find(|set| stateful_set::claim_named(set, claim).is_some())
    }

    /// The claim that takes a dropped one's place: the one that the operator names, or else the only one that
    /// workloads mount where they had it.
    pub(crate) fn successor_of(&self, dropped: &ObjectId) -> Option<(&'a ObjectId, &'a Value)> {
        let beside = self.objects.iter().copied().filter(|(id, _)| id.namespace == dropped.namespace);
        let named = |wanted: &str| beside.clone().find(|(id, _)| id.is("", claim::KIND) && id.name == wanted);
        // A workload may have had the claim's name.
        let is_workload =
            |name: &str| beside.clone().any(|(id, manifest)| id.name == name && Family::of(manifest).runs_pods());
        if let Some(renamed) = self.run.policy.renamed.iter().find(|renamed| renamed.old == dropped.name)
            && (named(&renamed.new).is_some() || !is_workload(&renamed.new))
        {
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
        Family::StatefulSet => {
            let claims = match reader.list("v1", claim::KIND, namespace(live))? {
                List::Known(all) => all,
                // Two renders show no claims, but they do show which would be left behind.
                List::Unknown(_) if upgrade.live.origin == Origin::Render => {
                    let assumed = stateful_set::assumed_claims(live, 0).into_iter();
                    assumed.filter(|claim| !stateful_set::has_claim(manifest, claim)).collect()
                }
                List::Unknown(_) => return Ok(None),
            };
            stateful_set::successions(live, manifest, &claims, |new| upgrade.run.policy.earlier_name(new))
                .into_iter()
                .map(|succession| (succession.claim.clone(), succession.manifest))
                .collect()
        }
        _ => Vec::new(),
    };
    let to = if name(live) == name(manifest) { None } else { Some(name(manifest).to_owned()) };
    let keeps_name = to.is_none();
    let means = Means::Move { asking, consent: ObjectId::of(live), renamed: None };
    let mut remedy = remedy_for(upgrade, &pairs, to, means, reader)?;
    if let Some(remedy) = remedy.as_mut().filter(|remedy| keeps_name && remedy.refusal().is_none()) {
        remedy.way = Some(Way::Move);
    }
    Ok(remedy)
}

/// `--move-data` by these means, for pairs of a live claim and its successor; or what stands in its way.
pub(super) fn remedy_for(
    upgrade: &Upgrade,
    pairs: &[(Value, Value)],
    to: Option<String>,
    means: Means,
    reader: &dyn Reader,
) -> Result<Option<Remedy>, ServerError> {
    if pairs.is_empty() || !upgrade.run.policy.mark_for.is_empty() {
        return Ok(None);
    }
    let deletions = Vec::from_iter(pairs.iter().map(|(object, successor)| Deletion { object, successor }));
    let moving = Vec::from_iter(pairs.iter().map(|(claim, _)| ObjectId::of(claim)));
    let assessed = Batch::new(&deletions, Deleter::Recreate, &[], reader).moving(&moving).assess()?;
    let mut hazards = assessed.iter().flat_map(|assessment| &assessment.hazards);
    let obstacle = hazards.find(|hazard| hazard.severity == Severity::Obstacle);
    let keeps_volume = pairs.iter().all(|(claim, successor)| claim::can_pass_volume(claim, successor));
    let means = obstacle.map_or(means, |obstacle| Means::Blocked(obstacle.text.clone()));
    Ok(Some(Remedy::new(Goal::MoveData { to, keeps_volume }, means)))
}
