//! Runs kustomize, or the one in kubectl.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use super::program::{MissingProgram, private_folder, stdout};
use crate::manifest::{self, Manifest, Stream, to_yaml};
use crate::model::object::{annotation, items, remove_annotation};
use crate::model::redact::Redactor;

pub(crate) const INPUT: &str = "rendered.yaml";
/// The `buildMetadata` with which each object tells its file.
pub(crate) const WITH_ORIGIN: &str = "originAnnotations";
const ORIGIN: &str = "config.kubernetes.io/origin";
const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(crate) fn stream<'a>(manifests: impl Iterator<Item = &'a Value>) -> String {
    manifests.map(|manifest| format!("---\n{}", to_yaml(manifest))).collect()
}

/// Builds a kustomization whose one resource, [`INPUT`], holds these manifests.
pub(crate) fn over(input: &[Manifest], kustomization: &Value, redactor: &Redactor) -> Result<Vec<Manifest>> {
    let folder = private_folder()?;
    std::fs::write(folder.path().join(INPUT), stream(input.iter().map(|manifest| &manifest.value)))?;
    std::fs::write(folder.path().join("kustomization.yaml"), to_yaml(kustomization))?;
    Ok(Stream::read(&build(folder.path(), &[], redactor)?)?.into_manifests())
}

/// The output of `kustomize build`.
pub(crate) fn build(folder: &Path, flags: &[&str], redactor: &Redactor) -> Result<String> {
    let run = |program: &str, verb: &str| {
        Command::new(program).args([verb, "."]).args(flags).current_dir(folder).stdin(Stdio::null()).output()
    };
    let output = match run("kustomize", "build") {
        Err(error) if error.kind() == ErrorKind::NotFound => run("kubectl", "kustomize"),
        result => result,
    };
    stdout(output.context(MissingProgram("kustomize, nor kubectl".to_owned()))?, redactor)
}

pub(crate) fn kustomization_file(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Adds to a list of a `kustomization.yaml`.
pub(crate) fn append(overlay: &mut Value, key: &str, more: impl IntoIterator<Item = Value>) {
    let mut list = overlay[key].as_array().cloned().unwrap_or_default();
    list.extend(more);
    overlay[key] = list.into();
}

/// Takes what [`WITH_ORIGIN`] has added off an object. Gives the path of its file from the folder that was built.
pub(crate) fn take_origin(object: &mut Value) -> Option<String> {
    let origin = annotation(object, ORIGIN).and_then(|text| manifest::parse(text).ok()?.pop());
    remove_annotation(object, ORIGIN);
    let local = origin.filter(|origin| origin.get("repo").is_none())?;
    local["path"].as_str().or(local["configuredIn"].as_str()).map(str::to_owned)
}

/// The files that a `kustomization.yaml` patches with.
pub(crate) fn patch_files(overlay: &Value) -> impl Iterator<Item = &str> {
    let all = ["/patches", "/patchesStrategicMerge"].into_iter().flat_map(|list| items(overlay, list));
    all.filter_map(|item| item.as_str().or(item["path"].as_str()))
}

/// The regular expression for exactly this text. kustomize anchors it at both ends.
pub(crate) fn pattern(text: &str) -> String {
    let escape = |c: char| match c {
        '$' => "\\x24".to_owned(),
        _ if r"\.+*?()|[]{}^".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
