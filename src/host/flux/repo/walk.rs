//! Follows a cluster's folder through every Kustomization that it leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::build::{Object, Output, Patches, Place};
use super::builder::Builder;
use super::dormant::{Outline, Survey};
use super::sources::{self, BOOTSTRAP, Home};
use super::{generated, resource_set};
use crate::host::flux::carrier::{Holder, is_carrier};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::patch::Patch;
use crate::host::flux::values::Source;
use crate::host::flux::variables::Variables;
use crate::host::gitops::pins::{PinState, PinStates};
use crate::host::gitops::repositories::Once;
use crate::host::gitops::tree::{Tree, normal};
use crate::host::gitops::{reason, side_by_side};
use crate::model::gitops::{self, KUSTOMIZE_GROUP, SOURCE_GROUP};
use crate::model::lookup::Lookup;
use crate::model::object::ObjectId;
use crate::model::status::Concern;
use crate::model::words::first_few;
use crate::session::Session;

/// A path made from variables can lead to new Kustomizations without end.
const MAX_KUSTOMIZATIONS: usize = 2000;

/// A Kustomization's place in [`RepoWalk::nodes`], and an object's place in that.
pub(super) type Address = (usize, usize);

/// One Kustomization. The first is that of the cluster's folder.
pub(super) struct Node {
    pub(super) kustomization: Kustomization,
    /// Where it is itself an object.
    pub(super) address: Option<Address>,
    /// The error says why it cannot be followed.
    pub(super) built: Result<Built, String>,
}

pub(super) struct Built {
    pub(super) place: Place,
    pub(super) variables: Variables,
    /// With what the carriers carry, and without the pins.
    pub(super) objects: Vec<Object>,
    pub(super) pins: Vec<Patch>,
    /// Those of the pins that the folder's own `kustomization.yaml` has.
    pub(super) overlay_pins: Vec<Patch>,
    /// The objects whose carrier has no target any more, or would fail the build.
    pub(super) faults: PinStates,
    pub(super) doubts: Vec<(Concern, String)>,
    /// Set, with no objects, while nothing has called for its build.
    pub(super) dormant: Option<Arc<Outline>>,
}

impl Built {
    pub(super) fn new(place: Place, variables: Variables, objects: Vec<Object>) -> Self {
        let (pins, overlay_pins, faults, doubts) = Default::default();
        Self { place, variables, objects, pins, overlay_pins, faults, doubts, dormant: None }
    }
}

/// All that a cluster's folder leads to.
pub(super) struct RepoWalk<'a> {
    pub(super) tree: Arc<Tree>,
    pub(super) nodes: Vec<Node>,
    index: BTreeMap<ObjectId, Address>,
    home: Home,
    generated: Once<ObjectId, Result<Arc<Tree>, String>>,
    /// The folder of the repository that each bootstrap artifact is taken for.
    pushed: Once<ObjectId, Option<PathBuf>>,
    pub(super) builder: &'a Builder<'a>,
    session: &'a Session,
    patches: Patches<'a>,
    /// With this, only these Kustomizations are built of those that can stay dormant.
    awake: Option<BTreeSet<ObjectId>>,
}

/// What a Kustomization has before its variables are known.
enum Unsubstituted {
    Built(Arc<Output>),
    Dormant(Arc<Survey>),
}

/// A Kustomization that awaits its variables.
type PendingKustomization = (usize, Place, Unsubstituted);

impl<'a> RepoWalk<'a> {
    pub(super) fn new(
        builder: &'a Builder<'a>,
        tree: Arc<Tree>,
        patches: Patches<'a>,
        awake: Option<BTreeSet<ObjectId>>,
    ) -> Result<Self> {
        let (folder, session) = (builder.checkout.folder.as_path(), &builder.checkout.session);
        let mut place = Place { tree: tree.clone(), folder: folder.to_owned(), ignore: None };
        let id = ObjectId::new(KUSTOMIZE_GROUP, "Kustomization", Some(&session.namespace()), "");
        let mut root = Kustomization { id, object: json!({"spec": {}}) };
        let failed =
            |error: anyhow::Error| anyhow!("cannot build {}: {}", folder.display(), tree.shown(&format!("{error:#}")));
        let mut output = builder.build(&place, &root, patches).map_err(failed)?;

        let objects = Vec::from_iter(output.documents.iter().map(|(_, object)| (locate(object, session), object)));
        let own = objects.iter().filter(|(id, _)| gitops::is_kustomization(id));
        let mut own =
            Vec::from_iter(own.map(|(id, document)| Kustomization { id: id.clone(), object: (*document).clone() }));
        let applies_folder = |candidate: &&Kustomization| {
            let path = normal(Path::new(candidate.path()));
            // An artifact may be made from a folder around the cluster's.
            let is_in_artifact = candidate.source().kind != "GitRepository" && candidate.id.name == BOOTSTRAP;
            path == folder || (is_in_artifact && folder.ends_with(&path))
        };
        let bootstrap = own.iter().find(applies_folder).cloned();
        own.retain(|candidate| {
            candidate.source().kind == "GitRepository" && tree.locate(Path::new(candidate.path())).is_dir()
        });
        let find =
            |id: &ObjectId| objects.iter().find(|(located, _)| located == id).map(|(_, object)| (*object).clone());
        let home = match bootstrap.as_ref().map(Kustomization::source) {
            Some(source) if source.kind == "GitRepository" => Home::new(source, find),
            Some(_) | None => {
                let candidates = Vec::from_iter(own.iter().map(Kustomization::source));
                Home::among(&candidates, &builder.checkout.repositories, find)
            }
        };
        if let Some(bootstrap) = bootstrap {
            place.ignore =
                find(&bootstrap.source()).and_then(|source| source["spec"]["ignore"].as_str().map(Into::into));
            let is_plain = bootstrap.generate(json!({}), |_| true) == root.generate(json!({}), |_| true);
            root = bootstrap;
            if !is_plain || place.ignore.is_some() {
                output = builder.build(&place, &root, patches).map_err(failed)?;
            }
        }
        let nodes = vec![Node { kustomization: root, address: None, built: Err(String::new()) }];
        let mut walk = Self {
            tree: tree.clone(),
            nodes,
            index: BTreeMap::new(),
            generated: Once::default(),
            pushed: Once::default(),
            home,
            builder,
            session,
            patches,
            awake,
        };
        walk.follow(vec![(0, place, Unsubstituted::Built(output))])?;
        walk.nodes[0].built.as_ref().map_err(|why| anyhow!("cannot build {}: {why}", folder.display()))?;
        walk.nodes[0].address = walk.index.get(&walk.nodes[0].kustomization.id).copied();
        Ok(walk)
    }

    /// A Kustomization waits for the sources and variables that others apply, as it would in the cluster.
    fn follow(&mut self, mut pending: Vec<PendingKustomization>) -> Result<()> {
        let (mut queued, mut seen) = (Vec::new(), self.nodes.len());
        while !pending.is_empty() || !queued.is_empty() {
            let has = |id: &ObjectId| *id == *self.home.id() || self.index.contains_key(id);
            let mut ready =
                Vec::from_iter(queued.extract_if(.., |at: &mut usize| has(&self.nodes[*at].kustomization.source())));
            let is_set = |(at, ..): &mut PendingKustomization| {
                self.nodes[*at].kustomization.substitute_from().all(|(id, _)| has(&id))
            };
            let mut set = Vec::from_iter(pending.extract_if(.., is_set));
            if ready.is_empty() && set.is_empty() {
                if pending.is_empty() { ready.append(&mut queued) } else { set.push(pending.remove(0)) }
            }
            for (at, place, output) in set {
                self.nodes[at].built = self.finish(at, place, &output).or_else(|error| reason(error).map(Err))?;
                self.adopt(at);
            }
            anyhow::ensure!(
                self.nodes.len() <= MAX_KUSTOMIZATIONS,
                "there are more Kustomizations than the limit of {MAX_KUSTOMIZATIONS}"
            );
            let sets = Vec::from_iter(ready.extract_if(.., |at| self.nodes[*at].kustomization.is_resource_set()));
            for (at, built) in sets.iter().zip(side_by_side(&sets, |at| resource_set::build(&self.nodes[*at], self))) {
                self.nodes[*at].built = built.map(Ok).or_else(|error| reason(error).map(Err))?;
                self.adopt(*at);
            }
            queued.extend(std::mem::replace(&mut seen, self.nodes.len())..self.nodes.len());
            for (at, built) in ready.iter().zip(side_by_side(&ready, |at| self.build(&self.nodes[*at].kustomization))) {
                match built {
                    Ok((place, output)) => pending.push((*at, place, output)),
                    Err(error) => self.nodes[*at].built = Err(self.tree.shown(&reason(error)?)),
                }
            }
        }
        Ok(())
    }

    fn build(&self, kustomization: &Kustomization) -> Result<(Place, Unsubstituted)> {
        anyhow::ensure!(!kustomization.is_remote(), "it applies to another cluster (spec.kubeConfig)");
        let source = kustomization.source();
        let ignore =
            self.get(&source).and_then(|object| object.manifest.value["spec"]["ignore"].as_str()).map(Into::into);
        let place = Place { tree: self.tree_of(&source)?, folder: normal(Path::new(kustomization.path())), ignore };
        if self.awake.as_ref().is_some_and(|awake| !awake.contains(&kustomization.id)) {
            let survey = self.builder.survey(&place, kustomization);
            if survey.can_stay_dormant(kustomization) {
                return Ok((place, Unsubstituted::Dormant(survey)));
            }
        }
        let output = self.builder.build(&place, kustomization, self.patches)?;
        Ok((place, Unsubstituted::Built(output)))
    }

    fn finish(&self, at: usize, place: Place, so_far: &Unsubstituted) -> Result<Result<Built, String>> {
        let Node { kustomization, address, .. } = &self.nodes[at];
        let live = |id: &ObjectId| self.builder.live("v1", id);
        // One that makes its own variables gets them once it has been applied.
        let own = |id: &ObjectId| {
            let Unsubstituted::Built(output) = so_far else { return None };
            output.documents.iter().map(|(_, document)| document).find(|document| locate(document, self.session) == *id)
        };
        let wanted = |id: &ObjectId| match self.get(id).map(|found| &found.manifest.value).or_else(|| own(id)) {
            Some(object) => Lookup::Present(object.clone()),
            None => live(id),
        };
        let variables = Variables::of(kustomization, wanted, live).map_err(|why| anyhow!(why))?;
        let output = match so_far {
            Unsubstituted::Built(output) => output,
            Unsubstituted::Dormant(survey) => {
                let dormant = Some(self.builder.outline(survey, kustomization, &variables));
                return Ok(Ok(Built { dormant, ..Built::new(place, variables, Vec::new()) }));
            }
        };
        let mut unset = BTreeSet::new();
        let mut objects = place.substitute(output, &variables, &mut unset).context("postBuild")?;
        let inherited: &[Source] = address.map_or(&[], |address| &self.object(address).secrets);
        objects.iter_mut().for_each(|object| object.secrets.extend_from_slice(inherited));
        let (carriers, pins): (Vec<_>, Vec<_>) = output.committed.iter().cloned().partition(is_carrier);
        let mut faults = Vec::new();
        if matches!(self.patches, Patches::Only(_)) {
            for carrier in carriers.iter() {
                let target = objects.iter_mut().find(|object| carrier.is_for(&object.stated));
                match target.and_then(|object| Some((Holder::of(&object.stated)?, &mut object.manifest.value))) {
                    Some((holder, value)) => {
                        let fits = holder.unload(carrier, value);
                        faults.extend((!fits).then(|| (ObjectId::of(value), PinState::Stale)));
                    }
                    None => faults.push((carrier.object(), PinState::Needless)),
                }
            }
        }
        let id = &kustomization.id;
        let mut doubts = Vec::new();
        for (source, why) in &variables.unread {
            let note = format!("{id} takes variables from {source}, which is not known: {why}.");
            doubts.push((Concern::BlindSpot, note));
        }
        if !unset.is_empty() {
            let names = first_few(unset);
            let note =
                format!("{id} uses variables that nothing sets, which fails it under strict substitution: {names}.");
            doubts.push((Concern::BlindSpot, note));
        }
        let overlay_pins = Vec::from_iter(output.in_overlay.iter().filter(|patch| !is_carrier(patch)).cloned());
        Ok(Ok(Built { place, variables, objects, pins, overlay_pins, faults, doubts, dormant: None }))
    }

    /// Files a Kustomization's objects, and adds the Kustomizations among them.
    fn adopt(&mut self, at: usize) {
        let mut children = Vec::new();
        for (place, object) in self.nodes[at].built.iter().flat_map(|built| &built.objects).enumerate() {
            let id = locate(&object.manifest.value, self.session);
            let applies = gitops::is_kustomization(&id) || gitops::is_resource_set(&id);
            if applies && id != self.nodes[0].kustomization.id && !self.index.contains_key(&id) {
                let kustomization = Kustomization { id: id.clone(), object: object.manifest.value.clone() };
                children.push(Node { kustomization, address: Some((at, place)), built: Err(String::new()) });
            }
            self.index.entry(id).or_insert((at, place));
        }
        self.nodes.append(&mut children);
    }

    pub(super) fn object(&self, (node, place): Address) -> &Object {
        &self.nodes[node].built.as_ref().expect("an address is of a Kustomization that was built").objects[place]
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.index.get(id).map(|address| self.object(*address))
    }

    /// Each object once, by its id.
    pub(super) fn objects(&self) -> impl Iterator<Item = (&ObjectId, Address)> {
        self.index.iter().map(|(id, address)| (id, *address))
    }

    /// A source, from the repository or else from the live state.
    pub(super) fn source(&self, id: &ObjectId) -> Result<Value, String> {
        match self.get(id) {
            Some(object) => Ok(object.manifest.value.clone()),
            None => match self.builder.live(&format!("{SOURCE_GROUP}/v1"), id) {
                Lookup::Present(object) => Ok(object),
                Lookup::Absent => Err(format!("there is no {id}")),
                Lookup::Unknown(why) => Err(format!("{id} is not known: {why}")),
            },
        }
    }

    /// Whether a source is known to have the files at hand.
    pub(super) fn is_checkout(&self, source: &ObjectId) -> bool {
        self.tree_of(source).is_ok_and(|tree| Arc::ptr_eq(&tree, &self.tree))
    }

    /// Whether a source, of whatever kind, is the one that brings the cluster its own folder.
    pub(super) fn is_bootstrap(&self, source: &ObjectId) -> bool {
        let Ok(root) = &self.nodes[0].built else { return false };
        let applies_root = |node: &Node| {
            node.kustomization.source() == *source && normal(Path::new(node.kustomization.path())) == root.place.folder
        };
        source.name == BOOTSTRAP || self.nodes.iter().any(applies_root)
    }

    pub(super) fn tree_of(&self, source: &ObjectId) -> Result<Arc<Tree>> {
        if source.kind == generated::KIND {
            let make = || generated::tree(source, self).map(Arc::new).map_err(|error| format!("{error:#}"));
            return self.generated.get(source.clone(), make).map_err(|why| anyhow!(why));
        }
        if source == self.home.id() {
            return Ok(self.tree.clone());
        }
        let repositories = &self.builder.checkout.repositories;
        let object = self.source(source);
        if let Some(given) = object.as_ref().ok().and_then(|object| self.given(object)) {
            return Ok(given);
        }
        if source.kind == "GitRepository" {
            let tree = object.and_then(|object| self.home.tree_of(source, &object, repositories, &self.tree));
            return tree.map_err(|why| anyhow!(why));
        }
        let is_pushed = self.is_bootstrap(source) && !object.as_ref().is_ok_and(sources::is_fixed);
        match is_pushed.then(|| self.pushed_folder(source)).flatten() {
            Some(folder) if folder.as_os_str().is_empty() => Ok(self.tree.clone()),
            Some(folder) => Ok(self.tree.below(&folder).into()),
            None => {
                let url = object.as_ref().map_or("URL".to_owned(), sources::url);
                Err(anyhow!("holdfast cannot fetch {source}; give its files with --source {url}=DIR"))
            }
        }
    }

    /// The files that `--source` gives for a source.
    pub(super) fn given(&self, source: &Value) -> Option<Arc<Tree>> {
        self.builder.checkout.repositories.given(&sources::url(source), &self.tree)
    }

    fn pushed_folder(&self, source: &ObjectId) -> Option<PathBuf> {
        self.pushed.get(source.clone(), || {
            let readers = self.nodes.iter().map(|node| &node.kustomization).filter(|own| own.source() == *source);
            let paths = Vec::from_iter(readers.map(|reader| normal(Path::new(reader.path()))));
            sources::pushed_folder(&self.tree, &self.builder.checkout.folder, &paths)
        })
    }

    /// A note on each artifact that is taken for a folder of the repository.
    pub(super) fn guesses(&self) -> Vec<String> {
        let guessed = self.pushed.done().into_iter().filter_map(|(source, folder)| Some((source, folder?)));
        let note = |(source, folder): (ObjectId, PathBuf)| {
            let folder = Path::new(".").join(folder);
            format!("{source} is taken to hold {} of this repository. --source says otherwise.", folder.display())
        };
        guessed.map(note).collect()
    }
}

fn locate(object: &Value, session: &Session) -> ObjectId {
    session.live.locate(ObjectId::of(object), &session.namespace())
}
