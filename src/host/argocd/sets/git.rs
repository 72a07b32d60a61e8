//! The parameters of the git generator: one set for each folder, or for each entry of each file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::syntax::{Syntax, normalize};
use crate::host::argocd::source::FindRevision;
use crate::host::gitops::tree::{Tree, normal};
use crate::host::gitops::{Wildcard, glob};
use crate::input;
use crate::manifest;
use crate::model::object::{items, merge, text};

pub(super) fn parameters(settings: &Value, syntax: Syntax, find: &impl FindRevision) -> Result<Vec<Value>> {
    let tree = find.revision(text(settings, "/repoURL"), text(settings, "/revision"))?.tree;
    let prefix = text(settings, "/pathParamPrefix");
    let folders = items(settings, "/directories");
    if !folders.is_empty() {
        let mut found = chosen(folders, &tree, matches_folder)?;
        let is_hidden = |path: &PathBuf| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        found.retain(|path| tree.locate(path).is_dir() && !is_hidden(path));
        return Ok(found.iter().map(|folder| of_path(folder, None, prefix, syntax)).collect());
    }
    let mut all = Vec::new();
    for file in chosen(items(settings, "/files"), &tree, matches_file)? {
        if !tree.locate(&file).is_file() {
            continue;
        }
        let read = input::file(&tree.locate(&file)).and_then(|text| Ok(manifest::parse(&text)?));
        let content = read.with_context(|| file.display().to_string())?.into_iter().next().unwrap_or(json!({}));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let path = of_path(file.parent().unwrap_or(&file), Some(&name), prefix, syntax);
        for entry in content.as_array().cloned().unwrap_or(vec![content]) {
            ensure!(entry.is_object(), "{} holds neither a mapping nor a list of them", file.display());
            let mut parameters = syntax.shape(entry);
            merge(&mut parameters, &path);
            all.push(parameters);
        }
    }
    Ok(all)
}

type PathTest = Box<dyn Fn(&Path) -> bool>;

/// The paths that some pattern includes, and that none excludes.
fn chosen(patterns: &[Value], tree: &Tree, compile: fn(&str) -> Result<PathTest>) -> Result<Vec<PathBuf>> {
    let (mut included, mut excluded) = (Vec::new(), Vec::new());
    for pattern in patterns {
        let list = if pattern["exclude"] == true { &mut excluded } else { &mut included };
        list.push(compile(text(pattern, "/path"))?);
    }
    let is_chosen = |path: &PathBuf| included.iter().any(|has| has(path)) && !excluded.iter().any(|has| has(path));
    Ok(tree.entries(Path::new("")).skip(1).filter(is_chosen).collect())
}

/// As Go's `path.Match`, to which `**` is no more than `*`.
fn matches_folder(pattern: &str) -> Result<PathTest> {
    let pattern = glob(&pattern.replace("**", "*"), Wildcard::StaysInFolder)?;
    Ok(Box::new(move |path| pattern.is_match(path)))
}

/// As a pathspec of git, whose `*` matches slashes too.
fn matches_file(pattern: &str) -> Result<PathTest> {
    let folder = normal(Path::new(pattern));
    let pattern = glob(&folder.to_string_lossy().replace("**", "*"), Wildcard::CrossesFolders)?;
    Ok(Box::new(move |path| path.starts_with(&folder) || pattern.is_match(path)))
}

fn of_path(folder: &Path, file: Option<&str>, prefix: &str, syntax: Syntax) -> Value {
    let folder =
        Some(folder.to_string_lossy().replace('\\', "/")).filter(|path| !path.is_empty()).unwrap_or(".".into());
    let segments = Vec::from_iter(folder.split('/'));
    let basename = segments.last().copied().unwrap_or_default();
    let mut names = json!({"basename": basename, "basenameNormalized": normalize(basename)});
    if let Some(file) = file {
        merge(&mut names, &json!({"filename": file, "filenameNormalized": normalize(file)}));
    }
    if syntax == Syntax::Go {
        merge(&mut names, &json!({"path": folder, "segments": segments}));
        return if prefix.is_empty() { json!({"path": names}) } else { json!({prefix: {"path": names}}) };
    }
    let key = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
    let mut all = syntax.shape(json!({&key: names}));
    for (at, segment) in segments.iter().enumerate() {
        all[format!("{key}[{at}]")] = (*segment).into();
    }
    all[key] = folder.into();
    all
}
