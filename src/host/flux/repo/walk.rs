//! Follows a cluster's folder through every Kustomization that it leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::build::{Object, Output, Patches, Place};
use super::sources::{BOOTSTRAP, Home, Once, Repositories};
use super::tree::{Tree, normal};
use super::{generated, reason, side_by_side};
use crate::host::flux::carrier::{Holder, is_carrier};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::patch::Patch;
use crate::host::flux::plan::PatchState;
use crate::host::flux::upgrade::{concern_of_unread, find_live};
use crate::host::flux::values::Source;
use crate::host::flux::variables::Variables;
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
    pub(super) faults: Vec<(ObjectId, PatchState)>,
    pub(super) doubts: Vec<(Concern, String)>,
}

/// All that a cluster's folder leads to.
pub(super) struct RepoWalk<'a> {
    pub(super) tree: Arc<Tree>,
    pub(super) nodes: Vec<Node>,
    index: BTreeMap<ObjectId, Address>,
    home: Home,
    generated: Once<ObjectId, Result<Arc<Tree>, String>>,
    repositories: &'a Repositories,
    session: &'a Session,
    patches: Patches<'a>,
}

/// A Kustomization that kustomize has built, and that awaits its variables.
type PendingKustomization = (usize, Place, Output);

impl<'a> RepoWalk<'a> {
    pub(super) fn new(
        tree: Arc<Tree>,
        folder: &Path,
        repositories: &'a Repositories,
        session: &'a Session,
        patches: Patches<'a>,
    ) -> Result<Self> {
        let mut place = Place { tree: tree.clone(), folder: folder.to_owned(), ignore: None };
        let id = ObjectId::new(KUSTOMIZE_GROUP, "Kustomization", Some(&session.namespace()), "");
        let mut root = Kustomization { id, object: json!({"spec": {}}) };
        let failed =
            |error: anyhow::Error| anyhow!("cannot build {}: {}", folder.display(), tree.shown(&format!("{error:#}")));
        let mut output = place.build(&root, patches).map_err(failed)?;

        let objects = Vec::from_iter(output.documents.iter().map(|(_, object)| (locate(object, session), object)));
        let own = objects.iter().filter(|(id, _)| gitops::is_kustomization(id));
        let mut own =
            Vec::from_iter(own.map(|(id, document)| Kustomization { id: id.clone(), object: (*document).clone() }));
        own.retain(|candidate| {
            candidate.source().kind == "GitRepository" && tree.locate(Path::new(candidate.path())).is_dir()
        });
        own.sort_by_key(|candidate| normal(Path::new(candidate.path())) != folder);
        let bootstrap = own.first().filter(|candidate| normal(Path::new(candidate.path())) == folder);
        let find =
            |id: &ObjectId| objects.iter().find(|(located, _)| located == id).map(|(_, object)| (*object).clone());
        let home = match bootstrap {
            Some(bootstrap) => Home::new(bootstrap.source(), find),
            None => repositories.home(&Vec::from_iter(own.iter().map(Kustomization::source)), find),
        };
        if let Some(bootstrap) = bootstrap {
            place.ignore =
                find(&bootstrap.source()).and_then(|source| source["spec"]["ignore"].as_str().map(Into::into));
            let is_plain = bootstrap.generate(json!({}), |_| true) == root.generate(json!({}), |_| true);
            root = bootstrap.clone();
            if !is_plain || place.ignore.is_some() {
                output = place.build(&root, patches).map_err(failed)?;
            }
        }
        let nodes = vec![Node { kustomization: root, address: None, built: Err(String::new()) }];
        let mut walk = Self {
            tree: tree.clone(),
            nodes,
            index: BTreeMap::new(),
            generated: Once::default(),
            home,
            repositories,
            session,
            patches,
        };
        walk.follow(vec![(0, place, output)])?;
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

    fn build(&self, kustomization: &Kustomization) -> Result<(Place, Output)> {
        anyhow::ensure!(!kustomization.is_remote(), "it applies to another cluster (spec.kubeConfig)");
        let source = kustomization.source();
        let ignore =
            self.get(&source).and_then(|object| object.manifest.value["spec"]["ignore"].as_str()).map(Into::into);
        let place = Place { tree: self.tree_of(&source)?, folder: normal(Path::new(kustomization.path())), ignore };
        let output = place.build(kustomization, self.patches)?;
        Ok((place, output))
    }

    fn finish(&self, at: usize, place: Place, output: &Output) -> Result<Result<Built, String>> {
        let Node { kustomization, address, .. } = &self.nodes[at];
        let live = |id: &ObjectId| find_live("v1", id, &self.session.fork());
        // One that makes its own variables gets them once it has been applied.
        let own = |id: &ObjectId| {
            output.documents.iter().map(|(_, document)| document).find(|document| locate(document, self.session) == *id)
        };
        let wanted = |id: &ObjectId| match self.get(id).map(|found| &found.manifest.value).or_else(|| own(id)) {
            Some(object) => Lookup::Present(object.clone()),
            None => live(id),
        };
        let variables = Variables::of(kustomization, wanted, live).map_err(|why| anyhow!(why))?;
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
                        faults.extend((!fits).then(|| (ObjectId::of(value), PatchState::Stale)));
                    }
                    None => faults.push((carrier.object(), PatchState::Needless)),
                }
            }
        }
        let id = &kustomization.id;
        let mut doubts = Vec::new();
        for (source, why) in &variables.unread {
            let note = format!("{id} takes variables from {source}, which is not known: {why}.");
            doubts.push((concern_of_unread(self.session), note));
        }
        if !unset.is_empty() {
            let names = first_few(unset);
            let note =
                format!("{id} uses variables that nothing sets, which fails it under strict substitution: {names}.");
            doubts.push((Concern::BlindSpot, note));
        }
        let overlay_pins = Vec::from_iter(output.in_overlay.iter().filter(|patch| !is_carrier(patch)).cloned());
        Ok(Ok(Built { place, variables, objects, pins, overlay_pins, faults, doubts }))
    }

    /// Files a Kustomization's objects, and adds the Kustomizations among them.
    fn adopt(&mut self, at: usize) {
        let mut children = Vec::new();
        for (place, object) in self.nodes[at].built.iter().flat_map(|built| &built.objects).enumerate() {
            let id = locate(&object.manifest.value, self.session);
            if gitops::is_kustomization(&id) && id != self.nodes[0].kustomization.id && !self.index.contains_key(&id) {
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
            None => match find_live(&format!("{SOURCE_GROUP}/v1"), id, &self.session.fork()) {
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
        let tree = self.repositories.tree(&self.home, source, || self.source(source)).map_err(|why| anyhow!(why))?;
        Ok(tree.unwrap_or_else(|| self.tree.clone()))
    }
}

fn locate(object: &Value, session: &Session) -> ObjectId {
    session.live.locate(ObjectId::of(object), &session.namespace())
}
