//! A source that kustomize builds, after the edits that Argo CD makes to its `kustomization.yaml`.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::AppSource;
use crate::host::gitops::tree::{Tree, normal};
use crate::manifest::{Manifest, Stream};
use crate::model::object::{items, merge, text};
use crate::render::kustomize::{self, WITH_ORIGIN};

/// The components that the source adds, as paths from its folder.
pub(super) fn components<'a>(source: &'a AppSource, tree: &Tree) -> Vec<&'a str> {
    let settings = &source.spec["kustomize"];
    let mut all = Vec::from_iter(items(settings, "/components").iter().filter_map(Value::as_str));
    if settings["ignoreMissingComponents"] == true {
        all.retain(|name| tree.locate(&source.folder.join(name)).exists());
    }
    all
}

pub(super) fn render(source: &AppSource, tree: &Tree, flags: &[&str]) -> Result<Vec<Manifest>> {
    let folder = &source.folder;
    let mut overlay =
        tree.overlay(folder)?.with_context(|| format!("{} has no kustomization.yaml", folder.display()))?;
    edit(&mut overlay, source, tree);
    let mut all = Stream::read(&tree.build_with(folder, &overlay, flags)?)?.into_manifests();
    for manifest in &mut all {
        let origin = kustomize::take_origin(&mut manifest.value);
        manifest.source = origin.map(|path| normal(&folder.join(Path::new(&path))).display().to_string());
    }
    Ok(all)
}

/// Does what the `kustomize edit` commands in Argo CD's `Build` do.
fn edit(overlay: &mut Value, source: &AppSource, tree: &Tree) {
    let settings = &source.spec["kustomize"];
    for key in ["namePrefix", "nameSuffix", "namespace"] {
        if let Some(value) = settings[key].as_str().filter(|value| !value.is_empty()) {
            overlay[key] = value.into();
        }
    }
    for stated in items(settings, "/images").iter().filter_map(Value::as_str) {
        set_named(overlay, "images", image(&source.variables.expand(stated)));
    }
    for replicas in items(settings, "/replicas") {
        let count = replicas["count"].as_u64().or_else(|| text(replicas, "/count").parse().ok());
        set_named(overlay, "replicas", json!({"name": replicas["name"], "count": count}));
    }
    if let Some(labels) = expanded(&settings["commonLabels"], source) {
        if settings["labelWithoutSelector"] == true {
            let entry = json!({"pairs": labels, "includeTemplates": settings["labelIncludeTemplates"] == true});
            kustomize::append(overlay, "labels", [entry]);
        } else {
            merge(overlay, &json!({"commonLabels": labels}));
        }
    }
    if let Some(annotations) = expanded(&settings["commonAnnotations"], source) {
        let is_expanded = settings["commonAnnotationsEnvsubst"] == true;
        let annotations = if is_expanded { &annotations } else { &settings["commonAnnotations"] };
        merge(overlay, &json!({"commonAnnotations": annotations}));
    }
    kustomize::append(overlay, "patches", items(settings, "/patches").iter().cloned());
    let mut added = components(source, tree);
    added.retain(|name| items(overlay, "/components").iter().all(|listed| listed != name));
    kustomize::append(overlay, "components", added.into_iter().map(Value::from));
    kustomize::append(overlay, "buildMetadata", [WITH_ORIGIN.into()]);
}

/// A map that has entries, with the variables in its values.
fn expanded(map: &Value, source: &AppSource) -> Option<Value> {
    let entries = map.as_object().filter(|entries| !entries.is_empty())?.iter();
    let entries = entries.map(|(key, value)| (key.clone(), source.variables.expand(text(value, "")).into()));
    Some(Map::from_iter(entries).into())
}

/// `[OLD=]NAME[:TAG][@DIGEST]` as an entry of `images`.
fn image(stated: &str) -> Value {
    let (old, new) = stated.split_once('=').map_or((None, stated), |(old, new)| (Some(old), new));
    let (tagged, digest) = new.split_once('@').map_or((new, None), |(tagged, digest)| (tagged, Some(digest)));
    let (name, tag) = match tagged.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        Some(_) | None => (tagged, None),
    };
    let parts = [("name", old.or(Some(name))), ("newName", old.and(Some(name))), ("newTag", tag), ("digest", digest)];
    parts.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Puts an entry in the place of the one with its name. A `*` keeps what that one has.
fn set_named(overlay: &mut Value, key: &str, mut entry: Value) {
    let mut list = overlay[key].as_array().cloned().unwrap_or_default();
    let old = list.extract_if(.., |old| old["name"] == entry["name"]).last().unwrap_or_default();
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|field, value| {
            if value == "*" {
                value.clone_from(&old[field]);
            }
            !value.is_null()
        });
    }
    list.push(entry);
    overlay[key] = list.into();
}
