//! The repository that a run is about, before and after the change.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::capabilities::Capabilities;
use super::edits::{self, FileEdits};
use super::flags::RepoFlags;
use super::repositories::Repositories;
use super::tree::{self, Tree, View};
use super::{open_session, replace};
use crate::console;
use crate::model::parallel;
use crate::model::redact::printable;
use crate::policy::OnError;
use crate::run::Request;
use crate::session::{Session, StandIn};

pub(crate) struct Checkout {
    top: PathBuf,
    /// The folder of `--path`, from the top.
    pub(crate) folder: PathBuf,
    pub(crate) tree: Arc<Tree>,
    /// The files before the change, if `--base` is given and they have the folder.
    pub(crate) base: Option<Arc<Tree>>,
    pub(crate) repositories: Repositories,
    /// It is aimed at no applier.
    pub(crate) session: Session,
}

impl Checkout {
    pub(crate) fn open(mut request: Request, flags: &RepoFlags, view: View) -> Result<Self> {
        let (top, path) = flags.repo.as_ref().zip(flags.path.as_ref()).context("give --repo DIR with --path DIR")?;
        ensure!(request.policy.previous.is_none(), "with --repo, --base takes the place of --previous");
        request.target.home = request.target.namespace.clone();
        let stand_in = match &flags.base {
            Some(base) if !request.is_offline() && !request.policy.names_cluster() => {
                Some(StandIn::comparison_with(base))
            }
            _ => StandIn::of(&request)?,
        };
        let session = open_session(request, stand_in, flags)?;
        let before = |commit: &String| Tree::before_change(top, commit, view).context(format!("--base {commit}"));
        let (base, tree) = parallel::beside(|| flags.base.as_ref().map(before), || Tree::copy(top, view));
        let tree = Arc::new(tree?);
        let folder = if tree.locate(path).is_dir() { path } else { path.strip_prefix(top).unwrap_or(path) };
        let folder = tree::normal(folder);
        ensure!(tree.locate(&folder).is_dir(), "{} has no folder {}", top.display(), path.display());
        let base = base.transpose()?.filter(|tree| tree.locate(&folder).is_dir()).map(Arc::new);
        let repositories = Repositories::new(top, &flags.sources, view)?;
        Ok(Self { top: top.clone(), folder, tree, base, repositories, session })
    }

    /// Asks the cluster what it serves while `walk` runs. None if it cannot be asked, and the operator lets that pass.
    pub(crate) fn start<W>(&self, flags: &RepoFlags, walk: impl FnOnce() -> W) -> Result<Option<(Capabilities, W)>> {
        let session = &self.session;
        let started = session.usable_cluster().map_err(Into::into).and_then(|_| {
            let (capabilities, walk) = parallel::beside(|| Capabilities::of(session, true, &flags.api_versions), walk);
            Ok((capabilities?, walk))
        });
        match started {
            Err(error) if session.request().policy.on_error == Some(OnError::Pass) => {
                console::warn(&format!("nothing was checked, and --on-error pass lets it all through: {error}"));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Makes the edits in the user's own checkout.
    pub(crate) fn write(&self, edits: &FileEdits) -> Result<()> {
        for (file, text) in &edits.changed {
            let path = self.top.join(file);
            let written = if path.exists() { replace(&path, text) } else { edits::create(&path, text) };
            written.with_context(|| format!("cannot write {}", file.display()))?;
            console::tell(&format!("Wrote {}.\n", printable(&file.to_string_lossy())));
        }
        for file in &edits.removed {
            std::fs::remove_file(self.top.join(file)).with_context(|| format!("cannot remove {}", file.display()))?;
            console::tell(&format!("Removed {}.\n", printable(&file.to_string_lossy())));
        }
        Ok(())
    }
}
