//! Pins that the server would accept, but that leave the release broken or short of something.

use serde_json::Value;

use crate::check::{Case, Cause};
use crate::live::{Lookup, Origin};
use crate::object::{ObjectId, items, text};
use crate::options::Host;

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The role that a binding names.
pub(crate) fn role_of(binding: &ObjectId, object: &Value) -> ObjectId {
    let kind = text(object, "/roleRef/kind");
    ObjectId::new(
        RBAC_GROUP,
        kind,
        binding.namespace.as_deref().filter(|_| kind == "Role"),
        text(object, "/roleRef/name"),
    )
}

/// Why the pinned manifest would not work.
pub(super) fn check(case: &Case, pinned: &Value) -> Result<(), String> {
    let Case { run, subject, live, .. } = case;
    let changed = |pointer: &str| pinned.pointer(pointer) != subject.manifest.pointer(pointer);
    if changed("/roleRef") && is_removed(case, &role_of(&subject.id, live)) {
        return Err(format!("it would stay bound to {}, which this upgrade removes", role_of(&subject.id, live)));
    }
    if subject.id.is_definition() && (changed("/spec/names/kind") || changed("/spec/versions")) {
        let served = |api_version: &str| {
            items(pinned, "/spec/versions")
                .iter()
                .any(|version| api_version == format!("{}/{}", text(pinned, "/spec/group"), text(version, "/name")))
        };
        let mut users = run
            .subjects
            .iter()
            .filter(|other| other.id.is(text(pinned, "/spec/group"), text(subject.manifest, "/spec/names/kind")));
        if let Some(user) = users.find(|user| changed("/spec/names/kind") || !served(user.api_version)) {
            return Err(format!("{} needs the CRD as it is rendered", user.id));
        }
    }
    if changed("/spec/volumeClaimTemplates") {
        let names = |object: &Value| -> Vec<Value> {
            items(object, "/spec/volumeClaimTemplates").iter().map(|claim| claim["metadata"]["name"].clone()).collect()
        };
        let (wanted, kept) = (names(subject.manifest), names(pinned));
        let containers = ["containers", "initContainers"]
            .into_iter()
            .flat_map(|list| items(&pinned["spec"]["template"]["spec"][list], ""));
        let mut mounts = containers
            .flat_map(|container| items(container, "/volumeMounts").iter().chain(items(container, "/volumeDevices")));
        if let Some(mount) = mounts.find(|mount| wanted.contains(&mount["name"]) && !kept.contains(&mount["name"])) {
            return Err(format!(
                "the new pods mount {}, for which the live claim templates make no claim",
                mount["name"]
            ));
        }
    }
    Ok(())
}

/// Whether the object belongs to the same release as the subject, and the stream no longer has it.
fn is_removed(case: &Case, id: &ObjectId) -> bool {
    let release = crate::predict::helm_release;
    let in_release = case.run.live.previous(id).is_some()
        || case
            .run
            .live
            .get(id)
            .present()
            .is_some_and(|object| release(&object).is_some() && release(&object) == release(&case.live));
    // A kustomize function does not see final names.
    in_release && case.run.rendered(id).is_none() && case.run.options.host != Host::Kustomize
}

/// What a pin costs because of the objects around it.
pub(super) fn cost(case: &Case, cause: &Cause) -> Option<String> {
    let Case { run, subject, live, .. } = case;
    let id = match cause.place().to_string().as_str() {
        "spec.serviceName" => {
            ObjectId::new("", "Service", subject.id.namespace.as_deref(), text(live, "/spec/serviceName"))
        }
        "roleRef" => role_of(&subject.id, live),
        place if place.starts_with("spec.volumeClaimTemplates") => {
            return Some("Its claims, new ones too, stay as the live templates make them.".to_owned());
        }
        _ => return None,
    };
    let missing =
        run.live.origin != Origin::Render && run.live.get(&id) == Lookup::Absent && run.rendered(&id).is_none();
    (!id.name.is_empty() && (missing || is_removed(case, &id)))
        .then(|| format!("It goes on naming {id}, which will not exist."))
}
