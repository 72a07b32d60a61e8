//! The files of a run's sources: those at hand, those that `--source` gives, and those that are fetched, each once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, anyhow};

use super::flags::GivenSource;
use super::tree::{self, Tree, View};
use crate::render::program::MissingProgram;

/// An error that several can share.
pub(crate) type SharedResult<T> = Result<T, Arc<anyhow::Error>>;

/// Work that is done once for each key, however many threads ask.
pub(crate) struct Once<K, V>(Mutex<BTreeMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Once<K, V> {
    pub(crate) fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_init(work).clone()
    }

    /// The results so far.
    pub(crate) fn done(&self) -> Vec<(K, V)>
    where
        K: Clone,
    {
        let cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cells.iter().filter_map(|(key, cell)| Some((key.clone(), cell.get()?.clone()))).collect()
    }
}

impl<K: Ord, V: Clone> Once<K, SharedResult<V>> {
    /// For work that can fail. Each who asks gets the error.
    pub(crate) fn try_get(&self, key: K, work: impl FnOnce() -> Result<V>) -> Result<V> {
        self.get(key, || work().map_err(Arc::new)).map_err(|error| match error.downcast_ref::<MissingProgram>() {
            Some(missing) => missing.clone().into(),
            None => anyhow!("{error:#}"),
        })
    }
}

/// Where the files of a `--source` are.
enum GivenFiles {
    /// In this folder of the repository, so a change can reach them.
    Inside(PathBuf),
    Outside(Arc<Tree>),
}

pub(crate) struct Repositories {
    checkout: PathBuf,
    view: View,
    /// The addresses of the checkout's remotes.
    remotes: Vec<String>,
    /// What `git tag` prints.
    tags: OnceLock<String>,
    /// By address.
    given: BTreeMap<String, GivenFiles>,
    fetched: Once<(String, String), Result<Arc<Tree>, String>>,
}

impl Repositories {
    pub(crate) fn new(checkout: &Path, sources: &[GivenSource], view: View) -> Result<Self> {
        // It need not be a checkout.
        let listed =
            tree::git(Command::new("git").arg("-C").arg(checkout).args(["remote", "--verbose"])).unwrap_or_default();
        let remotes = listed.lines().filter_map(|line| line.split_whitespace().nth(1)).map(address).collect();
        let checkout = checkout.canonicalize()?;
        let mut given = BTreeMap::new();
        for source in sources {
            let files = GivenFiles::of(&source.folder, &checkout, view);
            given.insert(address(&source.url), files.with_context(|| format!("--source {source}"))?);
        }
        Ok(Self { checkout, view, remotes, tags: OnceLock::new(), given, fetched: Once::default() })
    }

    /// Whether the checkout was cloned from this URL.
    pub(crate) fn is_remote(&self, url: &str) -> bool {
        self.remotes.contains(&address(url))
    }

    pub(crate) fn has_remotes(&self) -> bool {
        !self.remotes.is_empty()
    }

    pub(crate) fn has_tag(&self, name: &str) -> bool {
        let list = || tree::git(Command::new("git").arg("-C").arg(&self.checkout).arg("tag")).unwrap_or_default();
        self.tags.get_or_init(list).lines().any(|tag| tag == name.trim_start_matches("refs/tags/"))
    }

    /// Whether `--source` gives a folder of the repository for this URL.
    pub(crate) fn is_given_inside(&self, url: &str) -> bool {
        matches!(self.given.get(&address(url)), Some(GivenFiles::Inside(_)))
    }

    /// The files that `--source` gives for a URL. `own` has those of the repository, before or after the change.
    pub(crate) fn given(&self, url: &str, own: &Arc<Tree>) -> Option<Arc<Tree>> {
        Some(match self.given.get(&address(url))? {
            GivenFiles::Inside(folder) if folder.as_os_str().is_empty() => own.clone(),
            GivenFiles::Inside(folder) => own.below(folder).into(),
            GivenFiles::Outside(tree) => tree.clone(),
        })
    }

    pub(crate) fn fetch(&self, url: &str, reference: &str) -> Result<Arc<Tree>, String> {
        let fetch = || Tree::fetch(url, reference, self.view).map(Arc::new).map_err(|error| format!("{error:#}"));
        self.fetched.get((url.to_owned(), reference.to_owned()), fetch)
    }

    /// The files of a tag or a commit, if the checkout has it.
    pub(crate) fn at(&self, revision: &str) -> Option<Arc<Tree>> {
        let read = || Tree::at(&self.checkout, revision, self.view).map(Arc::new).map_err(|error| error.to_string());
        self.fetched.get((String::new(), revision.to_owned()), read).ok()
    }
}

impl GivenFiles {
    fn of(folder: &Path, checkout: &Path, view: View) -> Result<Self> {
        let folder = folder.canonicalize()?;
        match folder.strip_prefix(checkout) {
            // A checkout inside the checkout has a history of its own.
            Ok(inside) if folder == checkout || !folder.join(".git").exists() => Ok(Self::Inside(inside.to_owned())),
            Ok(_) | Err(_) => Ok(Self::Outside(Tree::copy(&folder, view)?.into())),
        }
    }
}

/// The host and the path of a repository, however its URL is spelt.
pub(crate) fn address(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let rest = rest.split_once('@').map_or(rest, |(_, rest)| rest);
    rest.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").to_lowercase()
}
