//! Tells which source is the repository at hand, and finds the files of the others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::host::gitops::charts::exact;
use crate::host::gitops::repositories::{Repositories, address};
use crate::host::gitops::tree::Tree;
use crate::model::gitops::SOURCE_GROUP;
use crate::model::object::{ObjectId, at, text};

/// What `flux bootstrap` and the Flux Operator call the repository that a cluster follows.
pub(super) const BOOTSTRAP: &str = "flux-system";

/// The GitRepository that the cluster's folder comes from, with its object if that is known.
pub(super) struct Home {
    id: ObjectId,
    object: Option<Value>,
}

impl Home {
    pub(super) fn new(id: ObjectId, find: impl Fn(&ObjectId) -> Option<Value>) -> Self {
        Self { object: find(&id), id }
    }

    /// `candidates` are the sources of the Kustomizations in the cluster's folder whose paths exist here.
    pub(super) fn among(
        candidates: &[ObjectId],
        repositories: &Repositories,
        find: impl Fn(&ObjectId) -> Option<Value>,
    ) -> Self {
        let usual = ObjectId::new(SOURCE_GROUP, "GitRepository", Some(BOOTSTRAP), BOOTSTRAP);
        let is_remote = |id: &&ObjectId| find(id).is_some_and(|source| repositories.is_remote(url(&source).as_str()));
        let is_named = candidates.contains(&usual) || find(&usual).is_some();
        let other = if !is_named { candidates.iter().find(is_remote).or(candidates.first()) } else { None };
        Self::new(other.cloned().unwrap_or(usual), &find)
    }

    pub(super) fn id(&self) -> &ObjectId {
        &self.id
    }

    /// The files of another GitRepository. `own` has those at hand.
    pub(super) fn tree_of(
        &self,
        id: &ObjectId,
        source: &Value,
        repositories: &Repositories,
        own: &Arc<Tree>,
    ) -> Result<Arc<Tree>, String> {
        let (url, wanted) = (url(source), reference(source));
        let is_home = match &self.object {
            Some(home) => address(text(home, "/spec/url")) == address(&url) && reference(home) == wanted,
            None => {
                repositories.is_remote(&url)
                    && wanted.as_ref().is_some_and(|reference| reference.starts_with("refs/heads/"))
            }
        };
        if includes_others(source) {
            return Err(format!("{id} includes other repositories"));
        } else if is_home {
            return Ok(own.clone());
        }
        let wanted = wanted.ok_or_else(|| format!("{id} follows a range of tags"))?;
        repositories.fetch(&url, &wanted).map_err(|why| format!("cannot fetch {id}: {why}"))
    }
}

/// What `--source` calls a source.
pub(super) fn url(source: &Value) -> String {
    match source["spec"]["bucketName"].as_str() {
        Some(bucket) => format!("{}/{bucket}", text(source, "/spec/endpoint")),
        None => text(source, "/spec/url").to_owned(),
    }
}

pub(super) fn includes_others(source: &Value) -> bool {
    !at(source, "/spec/include").is_null()
}

/// Whether a source names one artifact for good.
pub(super) fn is_fixed(source: &Value) -> bool {
    let reference = at(source, "/spec/ref");
    let is_version = |key: &str| reference[key].as_str().is_some_and(|version| exact(version).is_some());
    reference["digest"].is_string() || is_version("semver") || (reference["semver"].is_null() && is_version("tag"))
}

/// The folder that a pipeline pushes as the bootstrap artifact: the outermost one around the cluster's folder that has
/// every path which Kustomizations ask of that artifact.
pub(super) fn pushed_folder(tree: &Tree, cluster: &Path, paths: &[PathBuf]) -> Option<PathBuf> {
    let has_all = |folder: &&Path| paths.iter().all(|path| tree.locate(&folder.join(path)).is_dir());
    cluster.ancestors().filter(has_all).last().map(Path::to_owned)
}

/// What git fetches for a GitRepository; None for a range.
pub(super) fn reference(source: &Value) -> Option<String> {
    let part = |key: &str| source["spec"]["ref"][key].as_str();
    match (part("commit").or(part("name")), part("semver"), part("tag")) {
        (Some(exact), ..) => Some(exact.to_owned()),
        (None, Some(_), _) => None,
        (None, None, Some(tag)) => Some(format!("refs/tags/{tag}")),
        (None, None, None) => Some(format!("refs/heads/{}", part("branch").unwrap_or("master"))),
    }
}
