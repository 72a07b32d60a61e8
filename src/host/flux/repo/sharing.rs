//! Which files bear on one Kustomization of one cluster alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use wildmatch::WildMatch;

use super::build::Place;
use super::walk::RepoWalk;
use super::{generated, scan};
use crate::host::flux::kustomization::Kustomization;
use crate::host::gitops::inputs::{self, KustomizeInputs};
use crate::host::gitops::tree::{self, Tree, normal};
use crate::model::gitops;
use crate::model::object::ObjectId;
use crate::render::kustomize;

pub(super) struct Sharing {
    tree: Arc<Tree>,
    /// What each of the cluster's Kustomizations reads.
    own: Vec<BTreeSet<PathBuf>>,
    /// What every other `kustomization.yaml` and Kustomization in the repository leads to.
    others: BTreeSet<PathBuf>,
}

impl Sharing {
    pub(super) fn of(walk: &RepoWalk) -> Self {
        let tree = &walk.tree;
        let own = read_by_each(walk);

        let all = Vec::from_iter(tree.entries(Path::new("")));
        let cluster = walk.nodes[0].built.as_ref().ok().map(|built| &built.place.folder);
        let applied = |path: &Path| {
            let objects =
                documents(tree, path).into_iter().filter(|object| gitops::is_kustomization(&ObjectId::of(object)));
            let kustomizations = objects.map(|object| Kustomization { object, ..Kustomization::default() });
            let named = kustomizations.flat_map(|kustomization| {
                matching(kustomization.path(), &all)
                    .into_iter()
                    .flat_map(move |folder| folders(&kustomization, &folder))
            });
            // Whatever applies the cluster's own folder is of this cluster.
            Vec::from_iter(named.filter(|folder| Some(folder) != cluster))
        };
        let copied = |path: &Path| {
            let generators = Vec::from_iter(
                documents(tree, path).into_iter().filter(|object| generated::is_generator(&ObjectId::of(object))),
            );
            Vec::from_iter(
                generators.iter().flat_map(generated::inputs).flat_map(|input| Vec::from_iter(tree.entries(&input))),
            )
        };
        let strangers =
            all.iter().filter(|path| tree.locate(path).is_file() && own.iter().all(|folder| !folder.contains(*path)));
        let others = reach(strangers.cloned().collect(), |path| {
            [Vec::from_iter(read_for(tree, &[path.to_owned()])), applied(path), copied(path)].concat()
        });
        Self { tree: tree.clone(), own, others }
    }

    /// Whether a change in the file reaches only what is built at this place.
    pub(super) fn is_private(&self, file: &Path, place: &Place) -> bool {
        Arc::ptr_eq(&place.tree, &self.tree)
            && file.starts_with(&place.folder)
            && !self.others.contains(file)
            && self.own.iter().filter(|folder| folder.contains(file)).count() == 1
    }
}

/// The files and folders of the repository that each Kustomization of a walk reads.
pub(super) fn read_by_each(walk: &RepoWalk) -> Vec<BTreeSet<PathBuf>> {
    let mut all = Vec::new();
    for node in &walk.nodes {
        if let Ok(built) = &node.built
            && Arc::ptr_eq(&built.place.tree, &walk.tree)
        {
            all.push(read_for(&walk.tree, &folders(&node.kustomization, &built.place.folder)));
        }
    }
    all
}

/// The files and folders that kustomize reads to build these folders.
pub(super) fn read_for(tree: &Tree, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    inputs_of(tree, folders, None).paths
}

/// `ignore` is the source's `spec.ignore`.
pub(super) fn inputs_of(tree: &Tree, folders: &[PathBuf], ignore: Option<&str>) -> KustomizeInputs {
    let mut start = folders.to_vec();
    for folder in folders {
        let found = tree.locate(folder);
        if found.is_dir() && kustomize::kustomization_file(&found).is_none() {
            let resources = scan::resources(tree, folder, ignore).unwrap_or_default();
            start.extend(resources.iter().map(|name| folder.join(name)));
        }
    }
    KustomizeInputs::of(tree, start)
}

pub(super) fn folders(kustomization: &Kustomization, folder: &Path) -> Vec<PathBuf> {
    [folder.to_owned()].into_iter().chain(kustomization.components().map(|path| normal(&folder.join(path)))).collect()
}

/// The paths that one with variables in it may come to be.
fn matching(path: &str, all: &[PathBuf]) -> Vec<PathBuf> {
    let Some((start, rest)) = path.split_once("${") else { return vec![normal(Path::new(path))] };
    let pattern = normal(Path::new(&format!("{start}*{}", rest.rsplit('}').next().unwrap_or_default())));
    let pattern = WildMatch::new(&pattern.to_string_lossy());
    all.iter().filter(|path| pattern.matches(&path.to_string_lossy())).cloned().collect()
}

fn reach(mut next: Vec<PathBuf>, edges: impl Fn(&Path) -> Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut seen = BTreeSet::new();
    while let Some(path) = next.pop() {
        if seen.insert(path.clone()) {
            next.extend(edges(&path));
        }
    }
    seen
}

/// The objects of a file that may hold some of Flux's.
fn documents(tree: &Tree, path: &Path) -> Vec<Value> {
    if tree::is_yaml(path) { inputs::documents(&tree.locate(path), &[".fluxcd.io/"]) } else { Vec::new() }
}
