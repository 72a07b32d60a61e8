//! A source that is a folder of plain manifests. Mirrors `findManifests`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::AppSource;
use crate::host::gitops::tree::{Tree, is_yaml};
use crate::host::gitops::{Wildcard, glob};
use crate::input;
use crate::manifest::{Manifest, Stream};
use crate::model::object::text;

const SKIP: &str = "+argocd:skip-file-rendering";

/// The files that may hold manifests, from the top.
pub(super) fn files(source: &AppSource, tree: &Tree) -> Result<Vec<PathBuf>> {
    let settings = &source.spec["directory"];
    let pattern = |key: &str| {
        let stated = Some(text(settings, key)).filter(|pattern| !pattern.is_empty());
        stated.map(|pattern| glob(pattern, Wildcard::CrossesFolders)).transpose()
    };
    let (include, exclude) = (pattern("/include")?, pattern("/exclude")?);
    let mut found = Vec::new();
    for path in tree.entries(&source.folder).filter(|path| tree.locate(path).is_file()) {
        let relative = path.strip_prefix(&source.folder)?;
        let is_chosen = (settings["recurse"] == true || relative.iter().count() == 1)
            && include.as_ref().is_none_or(|include| include.is_match(relative))
            && !exclude.as_ref().is_some_and(|exclude| exclude.is_match(relative));
        if is_chosen && (is_yaml(&path) || has_extension(&path, "json") || is_jsonnet(&path)) {
            found.push(path);
        }
    }
    Ok(found)
}

pub(super) fn is_jsonnet(path: &Path) -> bool {
    has_extension(path, "jsonnet")
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

pub(super) fn render(source: &AppSource) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for (tree, path) in &source.files {
        let name = path.display().to_string();
        let text = input::file(&tree.locate(path)).context(name.clone())?;
        if text.contains(SKIP) {
            continue;
        }
        ensure!(!is_jsonnet(path), "{name} is Jsonnet, which holdfast does not evaluate");
        let read = Stream::read(&text).map(Stream::into_manifests);
        // A file of values, say, is passed over.
        let starts_with_object =
            read.as_ref().is_ok_and(|all| all.first().is_some_and(|first| first.value["kind"].is_string()));
        if !starts_with_object && !["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key)) {
            continue;
        }
        let manifests = read.context(name.clone())?.into_iter();
        all.extend(manifests.map(|manifest| Manifest { source: Some(name.clone()), ..manifest }));
    }
    Ok(all)
}
