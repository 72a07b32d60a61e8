//! `--in-place`: puts each pin into the nearest file that is this cluster's alone, and checks the result.
//!
//! That is the object's own file; else the `kustomization.yaml` of the Kustomization that applies it; else that
//! Kustomization's `spec.patches`, which is placed in the same way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::applier::ApplierKind;
use super::build::Object;
use super::judge::JudgedFluxApplier;
use super::sharing::Sharing;
use super::walk::{Address, Built, RepoWalk};
use super::without_patches;
use crate::host::flux::carrier::Holder;
use crate::host::flux::entry;
use crate::host::flux::patch::Patch;
use crate::host::gitops::name_of;
use crate::input;
use crate::manifest::Stream;
use crate::model::gitops;
use crate::model::object::{ObjectId, text};
use crate::model::outcome::Action;
use crate::resolve::record;

/// Edits the private copy of the repository.
pub(super) struct Writer<'a> {
    walk: &'a RepoWalk<'a>,
    sharing: Sharing,
    /// The patches that each HelmRelease and Kustomization is to have. One that is not here keeps its own.
    wanted: BTreeMap<Address, Vec<Patch>>,
    /// Each changed file, from the top, with its new text.
    pub(super) changed: BTreeMap<PathBuf, String>,
}

impl<'a> Writer<'a> {
    pub(super) fn place(walk: &'a RepoWalk<'a>, judged: &[JudgedFluxApplier]) -> Result<Self> {
        let mut writer = Self { walk, sharing: Sharing::of(walk), wanted: BTreeMap::new(), changed: BTreeMap::new() };
        let mut pins = BTreeMap::new();
        for (kind, verdicts) in
            judged.iter().filter_map(|result| Some((result.applier.kind, result.result.as_ref().ok()?)))
        {
            match kind {
                ApplierKind::Kustomization(at) => drop(pins.insert(at, &verdicts.plan)),
                ApplierKind::HelmRelease(address) => drop(writer.wanted.insert(address, verdicts.plan.patches.clone())),
            }
        }
        // A Kustomization comes after the one that applies it.
        for (at, node) in walk.nodes.iter().enumerate().rev() {
            let Ok(built) = &node.built else { continue };
            let plan = pins.get(&at);
            let mut own = plan.map_or(&built.pins, |plan| &plan.patches).clone();
            let mut carriers = Vec::new();
            for place in (0..built.objects.len()).filter(|place| Some((at, *place)) != node.address) {
                carriers.extend(writer.place_in((at, place), built)?);
            }
            if node.kustomization.is_resource_set() {
                ensure!(carriers.is_empty(), "{} has pins to change in its template", node.kustomization.id);
                continue;
            }
            // No pin can be written into a ResourceSet's template.
            let address = node.address.filter(|(parent, _)| !walk.nodes[*parent].kustomization.is_resource_set());
            let overlay = built.place.overlay().filter(|file| writer.sharing.is_private(file, &built.place));
            if let Some(file) = overlay {
                let in_folder = Vec::from_iter(plan.iter().flat_map(|plan| &plan.in_folder).chain(&built.overlay_pins));
                let belongs =
                    |pin: &mut Patch| address.is_none() || in_folder.iter().any(|known| known.has_target_of(pin));
                let pins = Vec::from_iter(own.extract_if(.., belongs));
                writer.rewrite(&file, |_| Some(0), Holder::Overlay, &[pins, std::mem::take(&mut carriers)].concat())?;
            }
            own.append(&mut carriers);
            let Some(address) = address else {
                let folder = built.place.folder.display();
                ensure!(
                    own.is_empty(),
                    "no file of the repository has a Kustomization that applies {folder}; give that folder a kustomization.yaml for the pins"
                );
                continue;
            };
            writer.wanted.insert(address, own);
            if address.0 == at && writer.place_in(address, built)?.is_some() {
                bail!(
                    "{} applies itself, and its spec.patches cannot be written in its own file",
                    node.kustomization.id
                );
            }
        }
        Ok(writer)
    }

    /// Writes an object's patches into its own file, or gives the carrier that adds them.
    fn place_in(&mut self, address: Address, built: &Built) -> Result<Option<Patch>> {
        let object = &built.objects[address.1];
        let Some(holder) = Holder::of(&object.stated) else { return Ok(None) };
        let wanted = self.wanted.entry(address).or_insert_with(|| holder.patches(&object.manifest.value)).clone();
        if let Some(file) = object.file.as_ref().filter(|file| self.sharing.is_private(file, &built.place))
            && self.rewrite(file, |stream| written_as_built(stream, object, holder), holder, &wanted)?
        {
            return Ok(None);
        }
        let inherited = holder.patches(&object.bare);
        if are_alike(&inherited, &wanted) {
            return Ok(None);
        }
        let id = ObjectId::of(&object.manifest.value);
        ensure!(
            inherited.is_empty(),
            "{id} gets pins that are not this cluster's from {}, or from a patch of it; remove those, and run this for each cluster",
            object.manifest.source.as_deref().unwrap_or("its base")
        );
        let all = Vec::from_iter(built.objects.iter().map(|object| object.stated.clone()));
        holder.carrier(&object.bare, &object.stated, &all, &wanted).map(Some).map_err(|why| anyhow!("{id}: {why}"))
    }

    /// False if `choose` finds no object to write into.
    fn rewrite(
        &mut self,
        file: &Path,
        choose: impl Fn(&Stream) -> Option<usize>,
        holder: Holder,
        patches: &[Patch],
    ) -> Result<bool> {
        let path = self.walk.tree.locate(file);
        let text = input::file(&path)?;
        let stream = Stream::read(&text).with_context(|| file.display().to_string())?;
        let Some(index) = choose(&stream) else { return Ok(false) };
        let object = &stream.manifests()[index].value;
        let present = holder.patches(object);
        if !are_alike(&present, patches) || holder.with(object, present.iter().map(Patch::item).collect()) != *object {
            let changed = entry::rewrite(&stream, index, holder, patches)?;
            std::fs::write(path, &changed)?;
            self.changed.insert(file.to_owned(), changed);
        }
        Ok(true)
    }

    /// Compares what kustomize builds from the edited files with what was judged.
    pub(super) fn verify(&self, after: &RepoWalk, judged: &[JudgedFluxApplier]) -> Result<()> {
        let pinned = judged.iter().filter(|result| matches!(result.applier.kind, ApplierKind::Kustomization(_)));
        let pinned =
            pinned.flat_map(|judged| judged.result.iter().flat_map(|result| result.outcome.with_action(Action::Pin)));
        let pinned = BTreeMap::from_iter(pinned.filter_map(|pin| Some((&pin.id, pin.edited.as_ref()?))));
        for node in &after.nodes {
            let before = self.walk.nodes.iter().find(|earlier| earlier.kustomization.id == node.kustomization.id);
            if let (Err(why), Some(Ok(_))) = (&node.built, before.map(|earlier| &earlier.built)) {
                bail!("{} would not build: {why}", name_of(&node.kustomization.id));
            }
        }
        ensure!(
            after.objects().map(|(id, _)| id).eq(self.walk.objects().map(|(id, _)| id)),
            "other objects would be built"
        );
        for ((id, now), (_, address)) in after.objects().zip(self.walk.objects()) {
            let stamps = self.walk.nodes[address.0].kustomization.stamps();
            let [now, before] =
                [after.object(now), self.walk.object(address)].map(|object| stamps.on(&object.manifest).value);
            // An object whose Kustomization was not judged keeps the pins that it has.
            let is_right = match pinned.get(id) {
                Some(edited) => without_patches(&now) == without_patches(edited),
                None => without_patches(&now) == without_patches(&before) || record::is_on(&now),
            };
            let has_patches = |holder: Holder| {
                self.wanted.get(&address).is_none_or(|wanted| are_alike(wanted, &holder.patches(&now)))
            };
            ensure!(is_right && Holder::of(id).is_none_or(has_patches), "{id} would not be built as it was judged");
        }
        Ok(())
    }
}

/// The object's place in its file, if no overlay replaces the list of patches that it has there.
fn written_as_built(file: &Stream, object: &Object, holder: Holder) -> Option<usize> {
    let all = file.manifests().iter().map(|manifest| &manifest.value).enumerate();
    let mut found = Vec::from_iter(all.filter(|(_, object)| Holder::of(&ObjectId::of(object)) == Some(holder)));
    for key in ["/metadata/name", "/metadata/namespace"] {
        let stated = if key == "/metadata/name" { Some(&object.stated.name) } else { object.stated.namespace.as_ref() };
        if found.len() > 1 {
            found.retain(|(_, object)| stated.is_some_and(|stated| stated == text(object, key)));
        }
    }
    let is_usable = |stated: &Value| !gitops::is_encrypted(stated) && holder.list(stated) == holder.list(&object.bare);
    <[_; 1]>::try_from(found).ok().filter(|[(_, own)]| is_usable(own)).map(|[(index, _)]| index)
}

fn are_alike(one: &[Patch], other: &[Patch]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one.is_like(other))
}
