//! `--move-data` as the way out, where claims give way to others that the manifests bring.

use serde_json::Value;

use crate::judge::reach::Break;
use crate::judge::{Rendered, Upgrade};
use crate::kinds::{Kind, claim, placeholder, pod, stateful_set};
use crate::live::Origin;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, set_namespace};
use crate::model::outcome::{ClaimSuccession, Removed};
use crate::model::remedy::{Means, Remedy};
use crate::model::words::first_few;
use crate::resolve::{moves, ways_out};

/// The old and the new name of a `--renamed` that the move needs and lacks.
pub(super) fn needed_name(
    upgrade: &Upgrade,
    found: &Break,
    reader: &dyn Reader,
) -> Result<Option<(String, String)>, ServerError> {
    let (Some(predecessor), Some(ClaimSuccession { from, to, .. })) = (&found.predecessor, found.successions.first())
    else {
        return Ok(None);
    };
    if upgrade.run.policy.earlier_name(&to.name) == Some(&from.name) {
        return Ok(None);
    }
    let of_claims = (from.name.clone(), to.name.clone());
    // `holdfast recreate` is given the new manifests alone, which do not tell of the old workload.
    if upgrade.run.purpose.feeds_recreation {
        return Ok(Some(of_claims));
    }
    if !found.is_in_doubt
        || reader.get("v1", to)?.present().as_ref().and_then(placeholder::renamed_to).as_ref() == Some(from)
    {
        return Ok(None);
    }
    let of_workloads = (predecessor.name.clone(), found.rendered.id.name.clone());
    Ok(Some(if of_workloads.0 == of_workloads.1 { of_claims } else { of_workloads }))
}

/// `removed` is what the applier deletes.
pub(super) fn remedy(
    upgrade: &Upgrade,
    found: &Break,
    removed: &[Removed],
    renamed: Option<(String, String)>,
    reader: &dyn Reader,
) -> Result<Option<Remedy>, ServerError> {
    let next = moves::NextObjects::of(upgrade);
    let mut pairs = Vec::new();
    for ClaimSuccession { from, to, .. } in &found.successions {
        let old = reader.get("v1", from)?.present().or_else(|| assumed_claim(upgrade, found, from));
        let (Some(old), Some(new)) = (old, next.claim_named(to)) else { return Ok(None) };
        // A move leaves the old name without its data.
        let needs_old = |other: &Rendered| other.id == *from || pod::names(other.manifest, claim::KIND, &from.name);
        let is_needed = upgrade.objects.iter().any(|other| other.id.namespace == from.namespace && needs_old(other));
        // From the new manifests alone, only a claim that they drop moves, to one that they have.
        let is_plain = removed.iter().any(|removed| removed.id == *from) && upgrade.rendered(to).is_some();
        if is_needed || !claim::has_data_for(&old, &new) || (upgrade.run.purpose.feeds_recreation && !is_plain) {
            return Ok(None);
        }
        pairs.push((old, new));
    }
    let to = first_few(found.successions.iter().map(|succession| succession.to.name.clone()));
    let means = Means::Move { asking: None, consent: found.subjects[0].clone(), renamed };
    let Some(mut remedy) = moves::remedy_for(upgrade, &pairs, Some(to), means, reader)? else { return Ok(None) };
    ways_out::name_the_command(&mut remedy, upgrade.run);
    Ok(Some(remedy))
}

/// Where two renders are compared, a claim is known by its last manifest, or by that of the StatefulSet that made it.
fn assumed_claim(upgrade: &Upgrade, found: &Break, id: &ObjectId) -> Option<Value> {
    if upgrade.live.origin != Origin::Render {
        return None;
    }
    if let Some(mut claim) = upgrade.live.previous(id) {
        set_namespace(&mut claim, id.namespace.as_deref());
        (Kind::for_id(id).assume_live)(&mut claim);
        return Some(claim);
    }
    let mut set = upgrade.live.previous(found.predecessor.as_ref()?)?;
    set_namespace(&mut set, id.namespace.as_deref());
    stateful_set::assumed_claims(&set, 0).into_iter().find(|claim| ObjectId::of(claim) == *id)
}
