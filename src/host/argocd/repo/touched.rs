//! Under `--base`, whether a change reaches an Application. Nothing is rendered to tell.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use super::root;
use super::walk::{AppWalk, ArgoApplier, Content};
use crate::host::argocd::application::sources_of;
use crate::host::gitops::charts;
use crate::host::gitops::inputs::KustomizeInputs;
use crate::host::gitops::judging::RepoApplier;
use crate::host::gitops::summary::Touch;
use crate::host::gitops::tree::normal;
use crate::model::object::{annotation, items, text};

/// A repository before and after a change.
pub(super) struct Comparison<'a> {
    walks: [&'a AppWalk<'a>; 2],
    changed: OnceLock<BTreeSet<PathBuf>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(base: &'a AppWalk<'a>, head: &'a AppWalk<'a>) -> Self {
        Self { walks: [base, head], changed: OnceLock::new() }
    }

    pub(super) fn touch(&self, head: &ArgoApplier) -> Touch {
        let Some(base) = self.walks[0].get(head.id()) else { return Touch::Touched };
        if base.object()["spec"] != head.object()["spec"] {
            return Touch::Touched;
        }
        match (&base.node().content, &head.node().content) {
            (Ok(Content::Recipe(before)), Ok(Content::Recipe(after))) if before.fingerprint == after.fingerprint => {
                Touch::Untouched
            }
            (
                Ok(Content::Generated { applications: before, .. }),
                Ok(Content::Generated { applications: after, lacks_clusters }),
            ) if before == after && !(*lacks_clusters && self.may_reach(head.object())) => Touch::Untouched,
            (Err(_), Err(why)) if !self.may_reach(head.object()) => Touch::Unfollowed(why.clone()),
            _ => Touch::Touched,
        }
    }

    /// Whether a changed file may be among those of an Application or a set that cannot be followed.
    fn may_reach(&self, object: &Value) -> bool {
        let [base, head] = self.walks;
        let changed = self.changed.get_or_init(|| base.files.tree.differences(&head.files.tree));
        let spec = &object["spec"];
        let mut sources = [sources_of(spec), sources_of(&spec["template"]["spec"])].concat();
        root::git_generators(spec, &mut sources);
        let may_be_own = |source: &Value| {
            let url = text(source, "/repoURL");
            url.contains("{{") || head.files.is_own(url)
        };
        let has_own_reference = sources.iter().any(|source| source["ref"].is_string() && may_be_own(source));
        let mut named = Vec::new();
        for source in sources {
            let folder = Path::new(text(source, "/path"));
            for file in items(source, "/helm/valueFiles").iter().filter_map(Value::as_str) {
                match file.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
                    Some((_, path)) if has_own_reference => named.push(path.into()),
                    None if may_be_own(source) => named.push(folder.join(file)),
                    Some(_) | None => {}
                }
            }
            if may_be_own(source) {
                named.extend(paths_of(source, object));
            }
        }
        let fixed = Vec::from_iter(named.iter().map(|path| fixed_part(path)));
        let mut read = BTreeSet::new();
        for tree in self.walks.map(|walk| &walk.files.tree) {
            let within = fixed.iter().flat_map(|path| tree.entries(path)).filter(|path| tree.locate(path).is_dir());
            let within = Vec::from_iter(within);
            read.extend(within.iter().flat_map(|folder| charts::folders(tree, folder)));
            read.extend(KustomizeInputs::of(tree, within).paths.into_iter().filter(|path| tree.locate(path).is_file()));
        }
        read.extend(fixed);
        changed.iter().any(|file| file.ancestors().any(|path| read.contains(path)))
    }
}

/// The folders and patterns that a source or a git generator names, from the top.
fn paths_of(source: &Value, application: &Value) -> Vec<PathBuf> {
    let patterns = items(source, "/directories").iter().chain(items(source, "/files")).map(|item| text(item, "/path"));
    let libraries = items(source, "/directory/jsonnet/libs").iter().filter_map(Value::as_str);
    let mut all = Vec::from_iter(patterns.chain(libraries).map(PathBuf::from));
    if let Some(folder) = source["path"].as_str().map(Path::new) {
        let more = annotation(application, "argocd.argoproj.io/manifest-generate-paths").unwrap_or_default();
        all.extend(more.split(';').map(|path| folder.join(path.trim())));
    }
    all
}

/// The folders of a path before its first wildcard or template.
fn fixed_part(path: &Path) -> PathBuf {
    normal(&PathBuf::from_iter(path.iter().take_while(|name| !name.to_string_lossy().contains(['*', '{', '$']))))
}
