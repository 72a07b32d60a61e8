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
use crate::model::outcome::{Remedy, Way};
use crate::policy::{Settings, consent_flag};

/// The objects of an upgrade, each with its id.
pub(crate) struct Stream<'a> {
    pub(crate) objects: Vec<(&'a ObjectId, &'a Value)>,
    pub(crate) live: &'a Live,
    pub(crate) settings: &'a Settings,
}

impl<'a> Stream<'a> {
    pub(super) fn of(upgrade: &'a Upgrade) -> Self {
        let objects = upgrade.objects.iter().map(|own| (&own.id, own.manifest)).collect();
        Self { objects, live: upgrade.live, settings: upgrade.settings }
    }

    /// The claim that takes a dropped one's place: the one that the operator names, or else the only one that
    /// workloads mount where they had it.
    pub(crate) fn successor_of(&self, dropped: &ObjectId) -> Option<(&'a ObjectId, &'a Value)> {
        let beside = self.objects.iter().copied().filter(|(id, _)| id.namespace == dropped.namespace);
        let named = |wanted: &str| beside.clone().find(|(id, _)| id.is("", claim::KIND) && id.name == wanted);
        if let Some(renamed) = self.settings.renamed.iter().find(|own| own.old == dropped.name) {
            return named(&renamed.new);
        }
        let mut names = BTreeSet::new();
        for (id, manifest) in beside.clone().filter(|(_, manifest)| Family::of(manifest).runs_pods()) {
            names.extend(
                self.live.get(id).present().iter().flat_map(|live| successors_of(&dropped.name, live, manifest)),
            );
        }
        names.pop_first().filter(|only| names.is_empty() && self.settings.earlier_name(only).is_none()).and_then(named)
    }
}

/// `--move-data`, for a live claim or StatefulSet whose data its manifest would leave behind. `asking` is what has
/// it replaced.
pub(super) fn remedy(
    upgrade: &Upgrade,
    live: &Value,
    manifest: &Value,
    asking: &str,
    reader: &dyn Reader,
) -> Result<Option<Remedy>, ServerError> {
    let pairs = match Family::of(live) {
        Family::Claim if claim::has_data_for(live, manifest) => vec![(live.clone(), manifest.clone())],
        Family::StatefulSet => match reader.list("v1", claim::KIND, namespace(live))? {
            List::Known(all) => {
                stateful_set::successions(live, manifest, &all, |new| upgrade.settings.earlier_name(new))
                    .into_iter()
                    .map(|own| (own.claim.clone(), own.manifest))
                    .collect()
            }
            List::Unknown(_) => Vec::new(),
        },
        _ => Vec::new(),
    };
    if pairs.is_empty() || !upgrade.settings.mark_for.is_empty() {
        return Ok(None);
    }
    let deletions = Vec::from_iter(pairs.iter().map(|(object, successor)| Deletion { object, successor }));
    let moving = Vec::from_iter(pairs.iter().map(|(claim, _)| ObjectId::of(claim)));
    let assessed = Batch::new(&deletions, Deleter::Recreate, &[], reader).moving(&moving).assess()?;
    let obstacle = assessed.iter().flat_map(|own| &own.hazards).find(|hazard| hazard.severity == Severity::Obstacle);
    let goal = match name(live) == name(manifest) {
        true => "move its data".to_owned(),
        false => format!("move its data to {}", name(manifest)),
    };
    let means = match obstacle {
        Some(obstacle) => format!("not possible as it stands: {}", obstacle.text),
        None if asking.starts_with("--") || asking.is_empty() => {
            format!("{asking} --move-data {}", consent_flag(&ObjectId::of(live))).trim_start().to_owned()
        }
        None => format!("--move-data, and {asking}"),
    };
    let way = (obstacle.is_none() && name(live) == name(manifest)).then_some(Way::Move);
    let refusal = obstacle.map(|obstacle| obstacle.text.clone());
    Ok(Some(Remedy { way, refusal, ..Remedy::new(&goal, means) }))
}
