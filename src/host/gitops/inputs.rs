//! The files that a build reads, found without building. Two builds that read the same give the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::tree::{Tree, normal};
use crate::manifest;
use crate::model::free_text::scalars;
use crate::model::object::{items, text};
use crate::model::path::FieldPath;
use crate::render::kustomize;

/// The keys of a `kustomization.yaml` that name other builds, or files of manifests.
const SOURCES: [&str; 3] = ["/resources", "/components", "/bases"];
/// Those whose files can name more files.
const PLUGINS: [&str; 3] = ["/generators", "/transformers", "/validators"];
/// Those that can give objects, or names, that no file spells.
const INVENTIVE: [&str; 5] = ["helmCharts", "namePrefix", "nameSuffix", "replacements", "vars"];

/// The word that every file has.
pub(crate) const ANY: &[&str] = &[""];

/// A digest of files, with their paths.
pub(crate) type Fingerprint = Vec<u8>;

pub(crate) fn fingerprint(tree: &Tree, files: impl IntoIterator<Item = PathBuf>) -> Fingerprint {
    let mut digest = Sha256::new();
    for file in files {
        // A folder is left out, since a commit has no empty one.
        if let Ok(content) = std::fs::read(tree.locate(&file)) {
            digest.update(file.as_os_str().as_encoded_bytes());
            digest.update(Sha256::digest(content));
        }
    }
    digest.finalize().to_vec()
}

pub(crate) fn digest(bytes: impl IntoIterator<Item = u8>) -> Fingerprint {
    Sha256::digest(Vec::from_iter(bytes)).to_vec()
}

/// What kustomize reads.
#[derive(Default)]
pub(crate) struct KustomizeInputs {
    /// Files and folders, from the top. A folder stands for itself, and not for what is in it.
    pub(crate) paths: BTreeSet<PathBuf>,
    /// Whether it also reads what is not in the repository: a URL, a chart, or a path that is missing.
    pub(crate) reads_more: bool,
    /// Whether it can build objects, or names, that those files do not spell.
    pub(crate) invents: bool,
}

impl KustomizeInputs {
    /// `start` has folders with a `kustomization.yaml`, and files.
    pub(crate) fn of(tree: &Tree, start: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut all = Self::default();
        let mut next = Vec::from_iter(start);
        while let Some(path) = next.pop() {
            if !all.paths.insert(path.clone()) {
                continue;
            }
            let found = tree.locate(&path);
            let folder = path.parent().unwrap_or(&path);
            if let Some(name) = kustomize::kustomization_file(&found).as_deref().and_then(Path::file_name) {
                next.push(path.join(name));
            } else if kustomize::kustomization_file(&tree.locate(folder)).is_some_and(|file| file == found) {
                next.extend(all.read_overlay(tree, folder, &found));
            }
        }
        all
    }

    /// The paths that a `kustomization.yaml` names.
    fn read_overlay(&mut self, tree: &Tree, folder: &Path, file: &Path) -> Vec<PathBuf> {
        let Some(overlay) = documents(file, ANY).pop() else {
            self.reads_more = true;
            return Vec::new();
        };
        let mut named = Vec::new();
        for name in SOURCES.iter().flat_map(|list| items(&overlay, list)).filter_map(Value::as_str) {
            let path = normal(&folder.join(name));
            self.reads_more |= !tree.locate(&path).exists();
            named.push(path);
        }
        named.extend(files_named_in(&overlay, tree, folder));
        for name in PLUGINS.iter().flat_map(|list| items(&overlay, list)).filter_map(Value::as_str) {
            self.invents = true;
            let path = normal(&folder.join(name));
            let configs = match tree.locate(&path) {
                found if found.is_dir() => {
                    tree.entries(&path).flat_map(|file| documents(&tree.locate(&file), ANY)).collect()
                }
                found if found.is_file() => documents(&found, ANY),
                _ => manifest::parse(name).unwrap_or_default(),
            };
            named.extend(configs.iter().flat_map(|config| files_named_in(config, tree, folder)));
            named.extend(tree.locate(&path).is_dir().then_some(path));
        }
        if overlay.get("helmCharts").is_some() {
            self.reads_more = true;
            let home = Some(text(&overlay, "/helmGlobals/chartHome")).filter(|home| !home.is_empty());
            named.extend(tree.entries(&folder.join(home.unwrap_or("charts"))));
        }
        self.invents |= INVENTIVE.iter().any(|key| overlay.get(key).is_some());
        named
    }

    /// Whether the files spell every kind and name that the build gives or refers to.
    pub(crate) fn tells_all(&self) -> bool {
        !self.reads_more && !self.invents
    }
}

/// Any text of a configuration can be a file's path, and a generator's can be `KEY=PATH`.
fn files_named_in(config: &Value, tree: &Tree, folder: &Path) -> Vec<PathBuf> {
    let mut named = Vec::new();
    scalars(&FieldPath::default(), config, &mut |_, scalar| {
        let name = scalar.as_str().unwrap_or_default();
        let path = normal(&folder.join(name.split_once('=').map_or(name, |(_, path)| path)));
        if tree.locate(&path).is_file() {
            named.push(path);
        }
    });
    named
}

/// Nothing for a file that has none of the words, or is no YAML, such as a chart's template.
pub(crate) fn documents(file: &Path, words: &[&str]) -> Vec<Value> {
    let text = crate::input::file(file).ok().filter(|text| words.iter().any(|word| text.contains(word)));
    text.and_then(|text| manifest::parse(&text).ok()).unwrap_or_default()
}
