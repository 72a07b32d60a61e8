//! Tells holdfast's entry of `spec.postRenderers` from the user's, and writes patches into a file.

use serde_json::{Value, json};

use super::carrier::Holder;
use super::patch::Patch;
use crate::host::gitops::blocks;
use crate::manifest::{ReadError, Stream};
use crate::model::object::items;
use crate::model::path::FieldPath;

/// A HelmRelease's post-renderers, by author.
pub(crate) struct Renderers {
    users: Vec<Value>,
    /// holdfast's patches, as the file has them.
    pub(crate) pins: Vec<Patch>,
    /// Whether those are one entry, after all others.
    pub(crate) pins_are_last: bool,
}

impl Renderers {
    pub(crate) fn of(release: &Value) -> Self {
        let mut all = Self { users: Vec::new(), pins: Vec::new(), pins_are_last: true };
        for entry in items(release, "/spec/postRenderers") {
            let patches = items(entry, "/kustomize/patches");
            let pins: Vec<_> = patches.iter().filter_map(Patch::recognise).collect();
            all.pins_are_last &= all.pins.is_empty();
            if pins.is_empty() {
                all.users.push(entry.clone());
                continue;
            }
            all.pins.extend(pins);
            // What the user has added to holdfast's entry stays, as an entry of their own.
            let own: Vec<_> = patches.iter().filter(|item| Patch::recognise(item).is_none()).cloned().collect();
            let mut rest = entry.clone();
            FieldPath::of(&["kustomize", "patches"]).put(&mut rest, (!own.is_empty()).then(|| own.into()));
            if rest != json!({"kustomize": {}}) {
                all.users.push(rest);
                all.pins_are_last = false;
            }
        }
        all
    }

    /// For each of the user's entries that does anything, the kustomization that runs it over the file `input`.
    pub(crate) fn kustomizations(&self, input: &str) -> Vec<Value> {
        // Only the keys of Flux's API: kustomize's own `path` would read a file that helm-controller cannot.
        let only = |entry: &Value, list: &str, keys: &[&str]| {
            let pick =
                |item: &Value| keys.iter().filter_map(|key| Some((*key, item.get(key)?.clone()))).collect::<Value>();
            items(entry, list).iter().map(pick).collect::<Vec<Value>>()
        };
        let kustomization = |entry: &Value| {
            let patches = only(entry, "/kustomize/patches", &["patch", "target"]);
            let images = only(entry, "/kustomize/images", &["name", "newName", "newTag", "digest"]);
            (patches.len() + images.len() > 0)
                .then(|| json!({"resources": [input], "patches": patches, "images": images}))
        };
        self.users.iter().filter_map(kustomization).collect()
    }

    /// The post-renderers with these patches in place of holdfast's.
    pub(super) fn with(&self, patches: Vec<Value>) -> Vec<Value> {
        let entry = (!patches.is_empty()).then(|| json!({"kustomize": {"patches": patches}}));
        self.users.iter().cloned().chain(entry).collect()
    }
}

/// The file with these patches in place of holdfast's in the object at `index`.
pub(crate) fn rewrite(file: &Stream, index: usize, holder: Holder, pins: &[Patch]) -> Result<String, ReadError> {
    blocks::rewrite(file, index, &Vec::from_iter(pins.iter().map(|pin| pin.text.clone())), |texts| {
        let patches = pins.iter().zip(texts).map(|(pin, text)| Patch { text, ..pin.clone() }.item());
        holder.with(&file.manifests()[index].value, patches.collect())
    })
}
