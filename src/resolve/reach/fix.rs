//! Makes the edits that keep a workload's data in reach.

use serde_json::Value;

use crate::judge::reach::Fix;
use crate::kinds::mounts::{pod_spec_path, volume_named};
use crate::kinds::references::claim_name;
use crate::kinds::secret;
use crate::model::object::{items, name, text};
use crate::model::path::FieldPath;

pub(super) fn apply(fix: &Fix, manifest: &mut Value) {
    match fix {
        Fix::Field { field, value } => {
            field.put(manifest, value.clone());
        }
        Fix::Mount { container, list, item, volume } => keep_mount(manifest, container, list, item, volume.as_ref()),
        Fix::Variable { container, name, item } => {
            let Some(path) = container_path(manifest, container) else { return };
            replace_item(manifest, &path.key("env"), |variable| variable["name"] == name.as_str(), item.clone());
        }
        Fix::Image { rendered, live } => {
            for path in container_paths(manifest) {
                if path.get(manifest).is_some_and(|container| container["image"] == rendered.as_str()) {
                    path.key("image").put(manifest, Some(live.as_str().into()));
                }
            }
        }
        Fix::SecretValue { key, bytes } => {
            FieldPath::of(&["stringData", key]).remove(manifest);
            FieldPath::of(&["data", key]).put(manifest, Some(secret::encode(bytes)));
        }
    }
}

/// Has a container mount at the live path what it has there now.
fn keep_mount(manifest: &mut Value, container: &str, list: &str, live_item: &Value, live_volume: Option<&Value>) {
    let Some(list) = container_path(manifest, container).map(|path| path.key(list)) else { return };
    let is_at_path = |item: &Value| {
        let path = |item: &Value| [text(item, "/mountPath"), text(item, "/devicePath")].concat();
        path(item).trim_end_matches('/') == path(live_item).trim_end_matches('/')
    };
    let mut item = live_item.clone();
    if let Some(live_volume) = live_volume {
        let displaced = list.get(manifest).and_then(|list| items(list, "").iter().find(|item| is_at_path(item)));
        let displaced = displaced.map(|item| text(item, "/name").to_owned());
        item["name"] = keep_volume(manifest, live_volume, displaced).into();
    }
    replace_item(manifest, &list, is_at_path, Some(item));
}

/// Gives the pods a volume of the live claim, and returns its name. Where it takes the place of a volume that the chart
/// meant for the data, every container that shares that one follows.
fn keep_volume(manifest: &mut Value, live_volume: &Value, displaced: Option<String>) -> String {
    let path = pod_spec_path(manifest).unwrap_or_default().key("volumes");
    let volumes = path.get(manifest).map(|volumes| items(volumes, "")).unwrap_or_default();
    let is_template =
        |wanted: &str| items(manifest, "/spec/volumeClaimTemplates").iter().any(|other| name(other) == wanted);
    let has_claim =
        |volume: &&Value| claim_name(volume) == claim_name(live_volume) && !is_template(text(volume, "/name"));
    if let Some(volume) = volumes.iter().find(has_claim) {
        return text(volume, "/name").to_owned();
    }
    let live_name = text(live_volume, "/name");
    let is_its_successor = |name: &String| {
        let is_claim = volume_named(manifest, name).is_some_and(|(_, volume)| !claim_name(volume).is_empty());
        !is_template(name) && (name == live_name || is_claim)
    };
    let name = displaced.filter(is_its_successor).unwrap_or_else(|| {
        let is_taken = is_template(live_name) || volume_named(manifest, live_name).is_some();
        if is_taken { format!("{live_name}-pinned") } else { live_name.to_owned() }
    });
    let mut volume = live_volume.clone();
    volume["name"] = name.as_str().into();
    replace_item(manifest, &path, |other| other["name"] == name.as_str(), Some(volume));
    name
}

/// Puts an item in the place of a list's matching one, or else at its end. None removes the matching one.
fn replace_item(manifest: &mut Value, list: &FieldPath, matches: impl Fn(&Value) -> bool, item: Option<Value>) {
    let mut all = list.get(manifest).map(|list| items(list, "").to_vec()).unwrap_or_default();
    let place = all.iter().position(&matches).unwrap_or(all.len());
    all.retain(|other| !matches(other));
    all.splice(place..place, item);
    list.put(manifest, (!all.is_empty()).then(|| all.into()));
}

fn container_paths(manifest: &Value) -> Vec<FieldPath> {
    let spec = pod_spec_path(manifest).unwrap_or_default();
    let mut paths = Vec::new();
    for list in [spec.key("containers"), spec.key("initContainers")] {
        let count = list.get(manifest).map_or(0, |list| items(list, "").len());
        paths.extend((0..count).map(|nth| list.index(nth)));
    }
    paths
}

fn container_path(manifest: &Value, name: &str) -> Option<FieldPath> {
    container_paths(manifest)
        .into_iter()
        .find(|path| path.get(manifest).is_some_and(|container| container["name"] == name))
}
