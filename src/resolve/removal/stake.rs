//! Whether data goes, or may go, with an object that an applier deletes.

use serde_json::Value;

use crate::judge::Upgrade;
use crate::kinds::deletion::{Hazard, Severity};
use crate::kinds::harmless::is_harmless;
use crate::kinds::{Family, Kind};
use crate::live::Origin;
use crate::model::gitops;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;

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
    let is_offline = matches!(upgrade.live.origin, Origin::Render | Origin::List);
    Ok(match (kind.data, worst(Severity::Unknown)) {
        (Some(describe), Some(gap)) => Some(format!("It may hold data: {}. {}", describe(object, reader)?, gap.text)),
        (None, _) if is_offline => {
            Some("It may hold data or deploy other objects, which only the cluster can tell.".to_owned())
        }
        (_, gap) => gap.map(|gap| gap.text.clone()),
    })
}

/// Whether an operator may keep data for the object. `holdfast flux` follows Flux's own appliers by itself.
fn may_manage_data(upgrade: &Upgrade, id: &ObjectId) -> bool {
    let is_applier = gitops::is_helm_release(id) || gitops::is_kustomization(id);
    let is_followed = is_applier && upgrade.run.purpose.follows_appliers;
    Kind::for_id(id).family == Family::Custom && !is_harmless(id) && !is_followed
}
