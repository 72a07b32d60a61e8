//! The ExternalArtifacts that an ArtifactGenerator copies together from Git repositories.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::walk::RepoWalk;
use crate::host::flux::kustomization::source_id;
use crate::host::gitops::tree::{self, Tree};
use crate::model::object::{ObjectId, items, text};
use crate::render::chart::copy_folder;

const GROUP: &str = "source.extensions.fluxcd.io";
pub(super) const KIND: &str = "ExternalArtifact";

pub(super) fn is_generator(id: &ObjectId) -> bool {
    id.is(GROUP, "ArtifactGenerator")
}

/// The files and folders that a generator copies.
pub(super) fn inputs(generator: &Value) -> impl Iterator<Item = PathBuf> {
    let copies = items(generator, "/spec/artifacts").iter().flat_map(|artifact| items(artifact, "/copy"));
    copies.map(|copy| {
        Path::new(text(copy, "/from")).iter().skip(1).take_while(|part| !is_pattern(&part.to_string_lossy())).collect()
    })
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

pub(super) fn tree(artifact: &ObjectId, walk: &RepoWalk) -> Result<Tree> {
    let generators = walk.objects().filter(|(id, _)| is_generator(id) && id.namespace == artifact.namespace);
    let mut generators = generators.map(|(_, at)| &walk.object(at).manifest.value);
    let (generator, spec) = generators
        .find_map(|generator| {
            Some((
                generator,
                items(generator, "/spec/artifacts").iter().find(|object| object["name"] == *artifact.name)?,
            ))
        })
        .with_context(|| format!("no ArtifactGenerator of the repository makes {artifact}"))?;
    let made = Tree::empty()?;
    for copy in items(spec, "/copy") {
        let [(alias, from), (_, to)] =
            ["/from", "/to"].map(|key| text(copy, key).split_once('/').unwrap_or((text(copy, key), "")));
        let source =
            items(generator, "/spec/sources").iter().find(|source| alias.strip_prefix('@') == source["alias"].as_str());
        let source = source_id(
            source.with_context(|| format!("{artifact} copies from no source {alias}"))?,
            artifact.namespace.as_deref(),
        );
        let path = from.strip_suffix("**").unwrap_or(from);
        let is_plain = items(copy, "/exclude").is_empty() && matches!(text(copy, "/strategy"), "" | "Overwrite");
        ensure!(
            is_plain && !is_pattern(path) && source.kind != KIND,
            "{artifact} takes more than a copy of whole files and folders"
        );
        let files = walk.tree_of(&source)?;
        let (found, mut target) = (files.locate(Path::new(path)), made.locate(Path::new(to)));
        // As with `cp`, a name alone goes into the target under that name.
        if path == from && (found.is_dir() || to.is_empty() || to.ends_with('/')) {
            target.extend(Path::new(path).file_name());
        }
        std::fs::create_dir_all(target.parent().context("the top has a parent")?)?;
        let copied = match found.is_dir() {
            true => copy_folder(&found, &target, |path| !tree::is_scratch(path)),
            false => std::fs::copy(&found, &target).map(drop).map_err(Into::into),
        };
        copied.with_context(|| format!("{artifact} cannot copy {from}"))?;
    }
    Ok(made)
}
