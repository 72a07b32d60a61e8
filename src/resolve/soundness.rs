//! Pins that the server would accept, but that leave the release broken or short of something.

use serde_json::Value;

use crate::judge::{ApplyRequest, Problem};
use crate::kinds::{binding, definition, stateful_set};
use crate::live::Origin;
use crate::model::lookup::Lookup;
use crate::model::object::ObjectId;
use crate::policy::options::Host;

/// Why the pinned manifest would not work.
pub(super) fn check(request: &ApplyRequest, pinned: &Value) -> Result<(), String> {
    let ApplyRequest { upgrade, rendered, live, .. } = request;
    let changed = |pointer: &str| pinned.pointer(pointer) != rendered.manifest.pointer(pointer);
    if changed("/roleRef") && is_removed(request, &binding::role_id(live)) {
        return Err(format!("it would stay bound to {}, which this upgrade removes", binding::role_id(live)));
    }
    if rendered.id.is_definition() && (changed("/spec/names/kind") || changed("/spec/versions")) {
        let mut users = upgrade.objects.iter().filter(|other| definition::defines(rendered.manifest, &other.id));
        if let Some(user) =
            users.find(|user| changed("/spec/names/kind") || !definition::serves(pinned, user.api_version))
        {
            return Err(format!("{} needs the CRD as it is rendered", user.id));
        }
    }
    if let Some(mount) = stateful_set::mount_without_template(rendered.manifest, pinned) {
        return Err(format!("the new pods mount {mount:?}, for which the live claim templates make no claim"));
    }
    Ok(())
}

/// Whether the object belongs to the same release as the object, and the stream no longer has it.
fn is_removed(request: &ApplyRequest, id: &ObjectId) -> bool {
    let release = crate::model::helm::release_of;
    let in_release = request.upgrade.live.previous(id).is_some()
        || request
            .upgrade
            .live
            .get(id)
            .present()
            .is_some_and(|object| release(&object).is_some() && release(&object) == release(&request.live));
    // A kustomize function does not see final names.
    in_release && request.upgrade.rendered(id).is_none() && request.upgrade.settings.host != Host::Kustomize
}

/// What a pin costs because of the objects around it.
pub(super) fn cost(request: &ApplyRequest, problem: &Problem) -> Option<String> {
    let ApplyRequest { upgrade, live, .. } = request;
    let id = match problem.path().to_string().as_str() {
        "spec.serviceName" => stateful_set::service_id(live),
        "roleRef" => binding::role_id(live),
        place if place.starts_with("spec.volumeClaimTemplates") => {
            return Some("Its claims, new ones too, stay as the live templates make them.".to_owned());
        }
        _ => return None,
    };
    let missing = upgrade.live.origin != Origin::Render
        && upgrade.live.get(&id) == Lookup::Absent
        && upgrade.rendered(&id).is_none();
    (!id.name.is_empty() && (missing || is_removed(request, &id)))
        .then(|| format!("It goes on naming {id}, which will not exist."))
}
