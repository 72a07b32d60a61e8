//! Whether data goes, or may go, with an object that an applier deletes.

use serde_json::Value;

use crate::judge::Upgrade;
use crate::kinds::deletion::{Hazard, Severity};
use crate::kinds::harmless::is_harmless;
use crate::kinds::{Family, Kind, claim, stateful_set};
use crate::live::Origin;
use crate::model::lookup::{List, Reader, ServerError};
use crate::model::object::{ObjectId, listing, owner_id, owner_references};

/// The data that is at stake, in a sentence. None if deleting the object needs no consent.
pub(in crate::resolve) fn of(
    upgrade: &Upgrade,
    id: &ObjectId,
    object: &Value,
    hazards: &[Hazard],
    reader: &dyn Reader,
) -> Result<Option<String>, ServerError> {
    let worst = |severity: Severity| hazards.iter().find(|hazard| hazard.severity == severity);
    if let Some(loss) = worst(Severity::Loss) {
        return Ok(Some(loss.text.clone()));
    }
    let kind = Kind::for_id(id);
    // An ordinary object hardly ever owns data.
    if kind.data.is_none() && !may_manage_data(upgrade, id) {
        return Ok(None);
    }
    if let Some(risk) = worst(Severity::Risk) {
        return Ok(Some(risk.text.clone()));
    }
    if kind.data.is_none() && upgrade.run.purpose.needs_sign_of_data {
        return owned_by_name(id, reader);
    }
    let is_offline = matches!(upgrade.live.origin, Origin::Render | Origin::List);
    Ok(match (kind.data, worst(Severity::Unknown)) {
        (Some(describe), Some(gap)) => Some(format!("It may hold data: {}. {}", describe(object, reader)?, gap.text)),
        (None, _) if is_offline => {
            Some("It may hold data or deploy other objects, which only the cluster can tell.".to_owned())
        }
        (_, gap) => gap.map(|gap| gap.text.clone()),
    })
}

/// The claims and StatefulSets that name the object as their owner. That takes no right to read the object itself.
fn owned_by_name(id: &ObjectId, reader: &dyn Reader) -> Result<Option<String>, ServerError> {
    let is_owned = |object: &&Value| {
        let mut owners = owner_references(object).iter().map(|reference| owner_id(reference, object));
        owners.any(|owner| owner.is(&id.group, &id.kind) && owner.name == id.name)
    };
    let has_data =
        |object: &&Value| object["kind"] == claim::KIND || stateful_set::deletes_claims_when(object, "whenDeleted");
    for (api_version, kind) in [("v1", claim::KIND), ("apps/v1", stateful_set::KIND)] {
        if let List::Known(all) = reader.list(api_version, kind, id.namespace.as_deref())? {
            let names = listing(all.iter().filter(is_owned).filter(has_data));
            if !names.is_empty() {
                return Ok(Some(format!("It owns {names}, whose data would go with it.")));
            }
        }
    }
    Ok(None)
}

/// Whether an operator may keep data for the object. A run that follows appliers sees to those itself.
fn may_manage_data(upgrade: &Upgrade, id: &ObjectId) -> bool {
    let is_followed = upgrade.run.purpose.follows.is_some_and(|controller| controller.applies_for(id));
    Kind::for_id(id).family == Family::Custom && !is_harmless(id) && !is_followed
}
