//! Under `--base`, leaves unbuilt each Kustomization that the change cannot reach.
//!
//! One that applies no other Kustomization starts dormant: its files are read, and kustomize does not run. It is woken
//! if its files, its spec or its variables differ, if it names something that differs, or if it has an object that
//! another applier needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::build::{Patches, Place};
use super::builder::Builder;
use super::walk::RepoWalk;
use super::{sharing, sources};
use crate::host::flux::kustomization::{Kustomization, source_id};
use crate::host::flux::patch::HEADER;
use crate::host::flux::release::HelmRelease;
use crate::host::flux::variables::Variables;
use crate::host::flux::{FluxFlags, chart};
use crate::host::gitops::charts;
use crate::host::gitops::inputs::{self, Fingerprint};
use crate::host::gitops::repositories::Repositories;
use crate::host::gitops::tree::normal;
use crate::input;
use crate::manifest::{self, to_yaml};
use crate::model::gitops::{self, KUSTOMIZE_GROUP, SOURCE_GROUP};
use crate::model::object::{DEFINITION_KIND, ObjectId, at, items, name, text};
use crate::recreation::job::intent::is_run_name;

/// A Kustomization with one of these words is always built. They stand for what other appliers depend on without
/// naming it, for what cannot be followed and must be counted, and for names that no file spells.
const WAKING_WORDS: [&str; 14] = [
    DEFINITION_KIND,
    "ResourceSet",
    "ResourceSetInputProvider",
    "HelmChart",
    "ArtifactGenerator",
    "ExternalArtifact",
    "Bucket",
    "kubeConfig",
    "semverFilter",
    "namePrefix",
    "nameSuffix",
    "allowNameChange",
    "allowKindChange",
    "/metadata/name",
];
const GENERATORS: [(&str, &str); 2] = [("/configMapGenerator", "ConfigMap"), ("/secretGenerator", "Secret")];

/// The files that a Kustomization builds from.
pub(super) struct Survey {
    pub(super) fingerprint: Fingerprint,
    texts: Vec<String>,
    /// Whether the files alone call for a build.
    needs_build: bool,
}

impl Survey {
    pub(super) fn of(place: &Place, folders: &[PathBuf], repositories: &Repositories) -> Self {
        let tree = &place.tree;
        let read = sharing::inputs_of(tree, folders, place.ignore.as_deref());
        let texts = Vec::from_iter(read.paths.iter().filter_map(|path| input::file(&tree.locate(path)).ok()));
        // The files of such a source can change while its object does not.
        let has_files = |object: &Value| {
            object["kind"] == "GitRepository" || repositories.given(&sources::url(object), tree).is_some()
        };
        let sources = texts.iter().filter(|text| text.contains(SOURCE_GROUP)).flat_map(|text| manifest::parse(text));
        let needs_build = !read.tells_all()
            || !tree.locate(&place.folder).is_dir()
            || texts.iter().any(|text| calls_for_build(text))
            || sources.flatten().any(|source| has_files(&source));
        Self { fingerprint: inputs::fingerprint(tree, read.paths), texts, needs_build }
    }

    pub(super) fn can_stay_dormant(&self, kustomization: &Kustomization) -> bool {
        !self.needs_build && !calls_for_build(&to_yaml(&kustomization.object["spec"]))
    }

    /// The spec and each file, with the variables in them.
    pub(super) fn substituted(&self, kustomization: &Kustomization, variables: &Variables) -> Vec<String> {
        let spec = to_yaml(&kustomization.object["spec"]);
        let mut all = Vec::new();
        for text in [&spec].into_iter().chain(&self.texts) {
            // Line by line, since a comment or an exempt object can hold a `${` that opens no variable.
            let lines = text.split_inclusive('\n').map(|line| match variables.substitute(&Value::Null, line) {
                Ok(Some(done)) => done.text,
                Ok(None) | Err(_) => line.to_owned(),
            });
            all.push(lines.collect());
        }
        all
    }
}

fn calls_for_build(text: &str) -> bool {
    let applies_kustomizations = text.contains(&format!("{KUSTOMIZE_GROUP}/v1"));
    let is_held = words(text).any(is_run_name);
    applies_kustomizations
        || is_held
        || text.contains(HEADER.trim_end())
        || words(text).any(|word| WAKING_WORDS.contains(&word))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"._/-".contains(c)).filter(|word| !word.is_empty())
}

/// What a dormant Kustomization has, and what it may refer to.
#[derive(PartialEq)]
pub(super) struct Outline {
    fingerprint: Fingerprint,
    texts: Vec<String>,
    /// Each name and path in it.
    words: BTreeSet<PathBuf>,
    /// The kind and the name of each of its objects.
    objects: BTreeSet<(String, String)>,
}

impl Outline {
    pub(super) fn of(survey: &Survey, texts: &[String]) -> Self {
        let mut objects = BTreeSet::new();
        for document in texts.iter().flat_map(|text| manifest::parse(text)).flatten() {
            for object in items(&document, "/items").iter().chain([&document]) {
                objects.insert((text(object, "/kind").to_owned(), name(object).to_owned()));
            }
            for (list, kind) in GENERATORS {
                objects.extend(items(&document, list).iter().map(|made| (kind.into(), text(made, "/name").into())));
            }
        }
        let words = texts.iter().flat_map(|text| words(text)).map(|word| normal(Path::new(word))).collect();
        Self { fingerprint: survey.fingerprint.clone(), texts: texts.to_vec(), words, objects }
    }

    fn may_have(&self, id: &ObjectId) -> bool {
        // kustomize's `namespace` renames a Namespace.
        if id.is("", "Namespace") {
            return self.objects.iter().any(|(kind, _)| *kind == id.kind) && self.words.contains(Path::new(&id.name));
        }
        self.objects.contains(&(id.kind.clone(), id.name.clone()))
    }
}

/// The walk before the change, if there is one, and the walk after it.
pub(super) fn walk_both<'a>(builder: &'a Builder, flags: &FluxFlags) -> Result<(Option<RepoWalk<'a>>, RepoWalk<'a>)> {
    let checkout = builder.checkout;
    // Pins are placed, and `--name` is looked for, among all objects.
    let spares = checkout.base.is_some() && flags.shared.checks() && flags.name.is_none();
    let mut awake = spares.then(BTreeSet::new);
    let mut changed_paths = None;
    loop {
        let head = RepoWalk::new(builder, checkout.tree.clone(), Patches::Only(&[]), awake.clone())?;
        let Some(before) = checkout.base.clone() else { return Ok((None, head)) };
        let base = RepoWalk::new(builder, before, Patches::Only(&[]), awake.clone()).context("--base")?;
        let Some(awake) = &mut awake else { return Ok((Some(base), head)) };
        let changed_paths = changed_paths.get_or_insert_with(|| paths_that_differ([&base, &head]));
        let woken = to_wake([&base, &head], changed_paths);
        if woken.is_empty() {
            return Ok((Some(base), head));
        }
        awake.extend(woken);
    }
}

/// Each file that differs, and each chart that is made from one.
fn paths_that_differ(walks: [&RepoWalk; 2]) -> BTreeSet<PathBuf> {
    let files = walks[0].tree.differences(&walks[1].tree);
    let mut all = files.clone();
    for tree in walks.map(|walk| &walk.tree) {
        for metadata in tree.entries(Path::new("")).filter(|path| path.ends_with("Chart.yaml")) {
            let chart = metadata.parent().unwrap_or(&metadata);
            if charts::folders(tree, chart).iter().any(|folder| files.iter().any(|file| file.starts_with(folder))) {
                all.insert(chart.to_owned());
            }
        }
    }
    all
}

fn to_wake(walks: [&RepoWalk; 2], changed_paths: &BTreeSet<PathBuf>) -> BTreeSet<ObjectId> {
    let outlines = walks.map(dormant_of);
    let mut changed = changed_paths.clone();
    let mut needed = BTreeSet::new();
    for (walk, other) in [(walks[0], walks[1]), (walks[1], walks[0])] {
        for node in &walk.nodes {
            needed.insert(node.kustomization.source());
            needed.extend(node.kustomization.substitute_from().map(|(id, _)| id));
        }
        for (id, address) in walk.objects() {
            let object = &walk.object(address).manifest.value;
            let differs = other.get(id).is_none_or(|twin| twin.manifest.value != *object);
            if (differs && feeds_releases(id)) || has_files_of_its_own(id, object, walk) {
                changed.insert(id.name.clone().into());
            }
            if differs {
                needed.extend(id.namespace.as_deref().map(namespace_id));
            }
            needed.extend(read_by(id, object));
        }
    }
    needed.retain(|id| !id.name.is_empty() && walks.iter().any(|walk| walk.get(id).is_none()));
    let mut woken = BTreeSet::new();
    for (id, outline) in outlines.iter().flatten() {
        if outlines[0].get(id) != outlines[1].get(id)
            || !outline.words.is_disjoint(&changed)
            || needed.iter().any(|needed| outline.may_have(needed))
        {
            woken.insert((*id).clone());
        }
    }
    woken
}

fn dormant_of<'a>(walk: &'a RepoWalk) -> BTreeMap<&'a ObjectId, &'a Outline> {
    let nodes = walk.nodes.iter();
    nodes.filter_map(|node| Some((&node.kustomization.id, node.built.as_ref().ok()?.dormant.as_deref()?))).collect()
}

fn namespace_id(name: &str) -> ObjectId {
    ObjectId::new("", "Namespace", None, name)
}

fn feeds_releases(id: &ObjectId) -> bool {
    id.group == SOURCE_GROUP || id.is_secret() || id.is("", "ConfigMap")
}

/// Whether a source's charts can change at paths that are not the repository's, or cannot be followed.
fn has_files_of_its_own(id: &ObjectId, object: &Value, walk: &RepoWalk) -> bool {
    if id.group != SOURCE_GROUP {
        return false;
    }
    let is_unfollowed = id.kind == "GitRepository" && sources::reference(object).is_none();
    is_unfollowed || sources::includes_others(object) || (walk.given(object).is_some() && !walk.is_checkout(id))
}

/// The objects that a HelmRelease, a HelmChart or an ArtifactGenerator reads.
fn read_by(id: &ObjectId, object: &Value) -> Vec<ObjectId> {
    let home = id.namespace.as_deref();
    let named = items(object, "/spec/sources").iter().chain([at(object, "/spec/sourceRef")]);
    let mut all = Vec::from_iter(named.map(|reference| source_id(reference, home)));
    if gitops::is_helm_release(id)
        && let Ok(release) = HelmRelease::new(object, home)
    {
        let values = items(object, "/spec/valuesFrom").iter();
        all.extend(values.map(|item| ObjectId::new("", text(item, "/kind"), home, text(item, "/name"))));
        all.extend([chart::stated_place(&release).0, namespace_id(release.target_namespace())]);
    }
    all
}
