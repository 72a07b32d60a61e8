//! What Flux builds of a folder with no `kustomization.yaml`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::GitignoreBuilder;
use walkdir::WalkDir;

use crate::host::gitops::tree::{Tree, is_scratch, is_yaml};
use crate::render::kustomize;

/// What source-controller leaves out unless it is told otherwise, as far as it can be YAML.
const LEFT_OUT: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n\
                        codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

/// The resources, as paths from the folder. `ignore` is the source's `spec.ignore`. Mirrors `scanManifests` of
/// fluxcd/pkg.
pub(super) fn resources(tree: &Tree, folder: &Path, ignore: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut rules = GitignoreBuilder::new(tree.locate(Path::new("")));
    ignore.unwrap_or(LEFT_OUT).lines().try_for_each(|line| rules.add_line(None, line).map(drop))?;
    let (rules, folder, mut found) = (rules.build()?, tree.locate(folder), Vec::new());
    let mut entries = WalkDir::new(&folder).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
        let is_left_out = is_scratch(path) || rules.matched(path, is_folder).is_ignore();
        let is_resource = if is_folder { kustomize::kustomization_file(path).is_some() } else { is_yaml(path) };
        if is_resource && !is_left_out {
            found.push(path.strip_prefix(&folder)?.to_owned());
        }
        if is_folder && (is_resource || is_left_out) {
            entries.skip_current_dir();
        }
    }
    Ok(found)
}
