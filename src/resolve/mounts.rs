//! Keeps pods on a claim that a pin keeps in the release, where the chart would move them to an empty volume.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::record;
use super::selection::{Edit, State};
use crate::judge::Upgrade;
use crate::kinds::references::{claim_name, displaced_claims};
use crate::kinds::workload::{has_ended, pod_template};
use crate::kinds::{Kind, claim};
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;

/// The volumes to write, each with its workload's position among the states. `kept` are the positions of the claims.
pub(super) fn keep(upgrade: &Upgrade, states: &[State], kept: &[usize]) -> Vec<(usize, Edit)> {
    let kept = HashMap::<_, _>::from_iter(kept.iter().map(|at| (&states[*at].rendered.id, *at)));
    let mut edits = Vec::new();
    for (at, state) in states.iter().enumerate().filter(|_| !kept.is_empty()) {
        let (id, manifest) = (&state.rendered.id, state.manifest());
        let Some(pointer) = Kind::for_id(id).pod_template else { continue };
        let Some(live) = upgrade.live_object(id).ok().filter(|live| !has_ended(live)) else { continue };
        let claim_of = |volume: &Value| ObjectId::new("", claim::KIND, id.namespace.as_deref(), claim_name(volume));
        let recorded = record::read(&live);
        let volumes = items(pod_template(manifest), "/spec/volumes");
        for (nth, volume) in volumes.iter().enumerate() {
            let keys = pointer.split('/').skip(1).chain(["spec", "volumes"]);
            let path = FieldPath::of(&Vec::from_iter(keys)).index(nth);
            // Once the new claim exists, only the record tells that nobody has filled it.
            let was_pinned = recorded.iter().any(|(own, _)| own.parent() == path.parent());
            let name = text(volume, "/name");
            let mut earlier = displaced_claims(&live, manifest, volume).into_iter();
            if let Some((earlier, pin)) = earlier.find_map(|own| Some((own, *kept.get(&claim_of(own))?)))
                && (was_pinned || is_empty(upgrade, volume, &claim_of(volume)))
            {
                let value = json!({"name": name, "persistentVolumeClaim": earlier["persistentVolumeClaim"]});
                let reason = format!(
                    "Its pods stay on {}, which is kept: the new volume has none of its data.",
                    claim_of(earlier)
                );
                edits.push((at, Edit { path, value, reason, pins: vec![pin] }));
            }
        }
    }
    edits
}

/// Whether a volume starts out empty. `claim` is the one that it names, if any.
fn is_empty(upgrade: &Upgrade, volume: &Value, claim: &ObjectId) -> bool {
    let has_source =
        |own: &Value| ["dataSource", "dataSourceRef", "volumeName"].iter().any(|key| !own["spec"][key].is_null());
    let is_new = upgrade.live_object(claim).is_ok_and(|live| live.is_null());
    !volume["emptyDir"].is_null()
        || !volume["ephemeral"].is_null()
        || (is_new && upgrade.rendered(claim).is_some_and(|own| !has_source(own.manifest)))
}
