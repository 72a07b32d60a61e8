//! Under `--base`, whether a change reaches an applier. One that cannot be followed is spared only if that is proved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::applier::{ApplierKind, FluxApplier};
use super::sharing;
use super::walk::{Built, RepoWalk};
use super::{charts, generated, resource_set, sources};
use crate::host::flux::chart::{self, Location};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::release::HelmRelease;
use crate::host::gitops::summary::Touch;
use crate::host::gitops::tree::{is_yaml, normal};
use crate::model::object::ObjectId;
use crate::render::chart::is_chart;
use crate::session::Session;

/// A repository before and after a change.
pub(super) struct Comparison<'a> {
    walks: [&'a RepoWalk<'a>; 2],
    session: &'a Session,
    changed: OnceLock<BTreeSet<PathBuf>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(base: &'a RepoWalk<'a>, head: &'a RepoWalk<'a>, session: &'a Session) -> Self {
        Self { walks: [base, head], session, changed: OnceLock::new() }
    }

    pub(super) fn touch(&self, base: &FluxApplier, head: &FluxApplier) -> Touch {
        if base.object()["spec"] != head.object()["spec"] {
            return Touch::Touched;
        }
        match (base.kind, head.kind) {
            (ApplierKind::Kustomization(before), ApplierKind::Kustomization(after)) => {
                let node = &head.walk.nodes[after];
                match (&base.walk.nodes[before].built, &node.built) {
                    (Ok(before), Ok(after)) if builds_alike(before, after) => Touch::Untouched,
                    (Err(_), Err(why)) if !self.may_reach(&node.kustomization) => Touch::Unfollowed(why.clone()),
                    _ => Touch::Touched,
                }
            }
            _ => match head.release() {
                Ok(release) => self.touch_release(&release, base, head),
                Err(error) => Touch::Unfollowed(format!("{error:#}")),
            },
        }
    }

    /// The spec of `release` is the same on both sides.
    fn touch_release(&self, release: &HelmRelease, base: &FluxApplier, head: &FluxApplier) -> Touch {
        let sources = head.sources(release, self.session).unwrap_or_default();
        if sources.iter().any(|source| self.differs(&source.id)) {
            return Touch::Touched;
        }
        let wanted = head.chart(release);
        if base.chart(release).ok().as_ref() != wanted.as_ref().ok() {
            return Touch::Touched;
        }
        let why = match &wanted {
            Ok(wanted) => match self.walks.map(|walk| charts::fingerprint(wanted, walk)) {
                [Ok(before), Ok(after)] if before != after => return Touch::Touched,
                [Ok(_), Ok(_)] if release.is_remote() => return Touch::Unfollowed(super::applier::REMOTE.to_owned()),
                [Ok(_), Ok(_)] => return Touch::Untouched,
                [Err(_), Err(error)] => format!("{error:#}"),
                [Ok(_), Err(_)] | [Err(_), Ok(_)] => return Touch::Touched,
            },
            Err(error) => format!("{error:#}"),
        };
        let (source, path) = match wanted.map(|wanted| wanted.location) {
            Ok(Location::Git { source, path }) => (source, path),
            Ok(Location::Remote(_)) | Err(_) => chart::stated_place(release),
        };
        // An artifact that is a packaged chart is made from no folder that the HelmRelease names.
        if self.differs(&source)
            || (source.kind != "OCIRepository" && self.may_change(&source, &[normal(Path::new(&path))]))
        {
            return Touch::Touched;
        }
        Touch::Unfollowed(why)
    }

    /// Whether the change may alter what a Kustomization applies, which builds neither before nor after it.
    fn may_reach(&self, kustomization: &Kustomization) -> bool {
        if kustomization.is_resource_set() {
            let walk = self.walks[1];
            return walk.objects().any(|(id, _)| resource_set::is_provider(id) && self.differs(id));
        }
        let source = kustomization.source();
        let folders = sharing::folders(kustomization, &normal(Path::new(kustomization.path())));
        self.differs(&source)
            || kustomization.substitute_from().any(|(id, _)| self.differs(&id))
            || self.may_change(&source, &folders)
    }

    /// Whether the changed files may be among those that a source has at these paths.
    fn may_change(&self, source: &ObjectId, paths: &[PathBuf]) -> bool {
        let [_, head] = self.walks;
        let changed = self.changed.get_or_init(|| self.walks[0].tree.differences(&head.tree));
        if changed.is_empty() {
            return false;
        }
        if head.is_checkout(source) {
            let read = BTreeSet::from_iter(self.walks.iter().flat_map(|walk| sharing::read_for(&walk.tree, paths)));
            return changed.iter().any(|file| read.iter().any(|path| file.starts_with(path)));
        }
        let object = head.source(source).unwrap_or_default();
        match source.kind.as_str() {
            "GitRepository" => sources::includes_others(&object),
            "HelmRepository" => false,
            generated::KIND => true,
            // A pipeline may push this repository, or a part of it, as the artifact.
            _ if sources::is_fixed(&object) => false,
            _ if head.is_bootstrap(source) || paths.iter().any(|path| self.has_folder(path)) => true,
            _ => self.changes_unread_manifests(changed),
        }
    }

    fn differs(&self, id: &ObjectId) -> bool {
        let [before, after] = self.walks.map(|walk| walk.get(id).map(|object| &object.manifest.value));
        before != after
    }

    fn has_folder(&self, path: &Path) -> bool {
        path != Path::new("") && self.walks.iter().any(|walk| walk.tree.locate(path).is_dir())
    }

    /// Whether a changed file could be a manifest, and is neither a chart's nor read by a Kustomization that is followed.
    fn changes_unread_manifests(&self, changed: &BTreeSet<PathBuf>) -> bool {
        let read = BTreeSet::from_iter(self.walks.iter().flat_map(|walk| sharing::read_by_each(walk)).flatten());
        let is_chart = |folder: &Path| self.walks.iter().any(|walk| is_chart(&walk.tree.locate(folder)));
        let is_hidden = |file: &Path| file.as_os_str().as_encoded_bytes().starts_with(b".");
        changed
            .iter()
            .any(|file| is_yaml(file) && !is_hidden(file) && !read.contains(file) && !file.ancestors().any(is_chart))
    }
}

fn builds_alike(before: &Built, after: &Built) -> bool {
    let objects = [before, after].map(|built| built.objects.iter().map(|object| &object.manifest.value));
    let pins = [before, after].map(|built| built.pins.iter().map(|pin| pin.item()));
    let ([objects_before, objects_after], [pins_before, pins_after]) = (objects, pins);
    objects_before.eq(objects_after) && pins_before.eq(pins_after)
}
