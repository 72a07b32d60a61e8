//! The objects that an object names, and cannot work without.

use serde_json::Value;

use super::{Family, Kind, binding, claim, pod, stateful_set, workload};
use crate::model::object::{ObjectId, items, items_mut, name, text};

#[derive(PartialEq)]
pub(crate) struct Reference {
    pub(crate) api_version: &'static str,
    pub(crate) id: ObjectId,
    /// The keys that are asked of a ConfigMap or a Secret.
    pub(crate) keys: Vec<String>,
}

/// What the object with this id names, apart from what it calls optional.
pub(crate) fn of(id: &ObjectId, object: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |api_version, id| found.push(Reference { api_version, id, keys: Vec::new() });
    match Kind::for_id(id).family {
        Family::Binding => add("rbac.authorization.k8s.io/v1", binding::role_id(object)),
        Family::StatefulSet => {
            add("v1", stateful_set::service_id(object));
            let templates = items(object, "/spec/volumeClaimTemplates");
            templates.iter().for_each(|template| add("storage.k8s.io/v1", claim::class_id(template)));
        }
        _ => {}
    }
    in_pod_spec("spec", &workload::pod_template(object)["spec"], &mut found);
    found.retain(|reference| !reference.id.name.is_empty());
    for Reference { id: named, .. } in &mut found {
        let namespaced = crate::schema::resource(&named.group, &named.kind).is_some_and(|resource| resource.namespaced);
        named.namespace = id.namespace.clone().filter(|_| namespaced);
    }
    found
}

fn in_pod_spec(parent: &str, value: &Value, found: &mut Vec<Reference>) {
    // A pod starts without its pull secrets, if it can have its images.
    if value["optional"] == true || parent == "imagePullSecrets" {
        return;
    }
    for (kind, fields) in pod::REFERENCES {
        for name in fields.iter().filter(|(outer, _)| *outer == parent).filter_map(|(_, key)| value[key].as_str()) {
            let (api_version, group) =
                if kind == "PriorityClass" { ("scheduling.k8s.io/v1", "scheduling.k8s.io") } else { ("v1", "") };
            let keys = items(value, "/items").iter().chain([value]).map(|item| text(item, "/key"));
            let keys = keys.filter(|key| !key.is_empty()).map(Into::into).collect();
            found.push(Reference { api_version, id: ObjectId::new(group, kind, None, name), keys });
        }
    }
    items(value, "").iter().for_each(|item| in_pod_spec(parent, item, found));
    value.as_object().into_iter().flatten().for_each(|(key, inner)| in_pod_spec(key, inner, found));
}

/// The name and the path of each volume that a workload's containers mount.
pub(crate) fn mounts(workload: &Value) -> Vec<(&str, &str)> {
    let containers = pod::containers(&workload::pod_template(workload)["spec"]);
    let mounts = containers.flat_map(|container| items(container, "/volumeMounts"));
    mounts.map(|mount| (text(mount, "/name"), text(mount, "/mountPath").trim_end_matches('/'))).collect()
}

/// The claim that a pod's volume names; empty if it is of another type.
pub(crate) fn claim_name(volume: &Value) -> &str {
    text(volume, "/persistentVolumeClaim/claimName")
}

/// The claims of the live pods that the manifest drops, and whose place this volume of it takes: by its name, or by where
/// it is mounted.
pub(crate) fn displaced_claims<'a>(live: &'a Value, manifest: &Value, volume: &Value) -> Vec<&'a Value> {
    let (old, new, name) = (mounts(live), mounts(manifest), text(volume, "/name"));
    let volumes = items(workload::pod_template(manifest), "/spec/volumes");
    let gives_way = |earlier: &&Value| {
        let had = text(earlier, "/name");
        let is_succeeded = had == name || new.iter().any(|(mounted, at)| *mounted == name && old.contains(&(had, at)));
        is_succeeded
            && !claim_name(earlier).is_empty()
            && volumes.iter().all(|current| claim_name(current) != claim_name(earlier))
    };
    items(workload::pod_template(live), "/spec/volumes").iter().filter(gives_way).collect()
}

/// The claims that a workload's manifest mounts in the place of this one.
pub(crate) fn successors_of<'a>(claim: &str, live: &Value, manifest: &'a Value) -> Vec<&'a str> {
    let volumes = items(workload::pod_template(manifest), "/spec/volumes").iter();
    let succeeds =
        |volume: &&Value| displaced_claims(live, manifest, volume).iter().any(|old| claim_name(old) == claim);
    volumes.filter(succeeds).map(claim_name).filter(|name| !name.is_empty()).collect()
}

/// Has a workload's pods mount another claim.
pub(crate) fn rename_claim(workload: &mut Value, from: &str, to: &str) {
    let Some(template) = Kind::of(workload).pod_template else { return };
    for volume in items_mut(workload, &format!("{template}/spec/volumes")).filter(|volume| claim_name(volume) == from) {
        volume["persistentVolumeClaim"]["claimName"] = to.into();
    }
}

/// Why a claim template that only `pinned` has and a volume of the rendered pods would stand in each other's way.
pub(crate) fn displaced_volume(live: &Value, rendered: &Value, pinned: &Value) -> Option<String> {
    let templates = |set| items(set, "/spec/volumeClaimTemplates").iter().map(name);
    let (old, new) = (mounts(live), mounts(pinned));
    templates(pinned).filter(|template| templates(rendered).all(|other| other != *template)).find_map(|template| {
        // The set's controller puts a template's claim in the place of the volume of that name.
        let volumes = items(workload::pod_template(pinned), "/spec/volumes").iter();
        let mut claims = volumes.filter(|volume| volume["name"] == template).map(claim_name);
        if let Some(claim) = claims.find(|claim| !claim.is_empty() && *claim != format!("{template}-{}-0", name(live)))
        {
            return Some(format!("the live claim template {template:?} would take the place of the claim {claim}"));
        }
        let held_data = |path: &str| old.contains(&(template, path));
        let (volume, path) = new
            .iter()
            .find(|(volume, path)| *volume != template && held_data(path) && !old.contains(&(volume, path)))?;
        Some(format!(
            "the new pods mount {volume:?} at {path}, and leave the data in the claims of {template:?} behind"
        ))
    })
}
