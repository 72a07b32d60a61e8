//! Tells which GitRepository is the one at hand, and fetches the others, each once.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::Value;

use super::tree::{self, Tree};
use crate::model::gitops::SOURCE_GROUP;
use crate::model::object::{ObjectId, at, text};

/// What `flux bootstrap` and the Flux Operator call the repository that a cluster follows.
pub(super) const BOOTSTRAP: &str = "flux-system";

/// Work that is done once for each key, however many threads ask.
pub(super) struct Once<K, V>(Mutex<BTreeMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Once<K, V> {
    pub(super) fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_init(work).clone()
    }
}

/// The Git repositories of a run.
#[derive(Default)]
pub(super) struct Repositories {
    /// The addresses of the checkout's remotes.
    remotes: Vec<String>,
    fetched: Once<(String, String), Result<Arc<Tree>, String>>,
}

/// The GitRepository that the cluster's folder comes from, with its object if that is known.
pub(super) struct Home {
    id: ObjectId,
    object: Option<Value>,
}

impl Home {
    pub(super) fn new(id: ObjectId, find: impl Fn(&ObjectId) -> Option<Value>) -> Self {
        Self { object: find(&id), id }
    }

    pub(super) fn id(&self) -> &ObjectId {
        &self.id
    }
}

impl Repositories {
    pub(super) fn new(checkout: &Path) -> Self {
        // It need not be a checkout.
        let listed =
            tree::git(Command::new("git").arg("-C").arg(checkout).args(["remote", "--verbose"])).unwrap_or_default();
        let remotes = listed.lines().filter_map(|line| line.split_whitespace().nth(1)).map(address).collect();
        Self { remotes, ..Self::default() }
    }

    /// `candidates` are the sources of the Kustomizations in the cluster's folder whose paths exist here.
    pub(super) fn home(&self, candidates: &[ObjectId], find: impl Fn(&ObjectId) -> Option<Value>) -> Home {
        let usual = ObjectId::new(SOURCE_GROUP, "GitRepository", Some(BOOTSTRAP), BOOTSTRAP);
        let is_remote =
            |id: &&ObjectId| find(id).is_some_and(|source| self.remotes.contains(&address(text(&source, "/spec/url"))));
        let is_named = candidates.contains(&usual) || find(&usual).is_some();
        let other = if !is_named { candidates.iter().find(is_remote).or(candidates.first()) } else { None };
        Home::new(other.cloned().unwrap_or(usual), &find)
    }

    /// The files of a source; None if they are those at hand.
    pub(super) fn tree(
        &self,
        home: &Home,
        id: &ObjectId,
        find: impl FnOnce() -> Result<Value, String>,
    ) -> Result<Option<Arc<Tree>>, String> {
        if *id == home.id {
            return Ok(None);
        } else if id.kind != "GitRepository" {
            return Err(format!("holdfast cannot fetch {id}"));
        }
        let source = find()?;
        let (url, wanted) = (text(&source, "/spec/url"), reference(&source));
        let is_home = match &home.object {
            Some(own) => address(text(own, "/spec/url")) == address(url) && reference(own) == wanted,
            None => {
                self.remotes.contains(&address(url))
                    && wanted.as_ref().is_some_and(|reference| reference.starts_with("refs/heads/"))
            }
        };
        if !at(&source, "/spec/include").is_null() {
            return Err(format!("{id} includes other repositories"));
        } else if is_home {
            return Ok(None);
        }
        let wanted = wanted.ok_or_else(|| format!("{id} follows a range of tags"))?;
        let fetch = || Tree::fetch(url, &wanted).map(Arc::new).map_err(|error| format!("cannot fetch {id}: {error:#}"));
        self.fetched.get((url.to_owned(), wanted.clone()), fetch).map(Some)
    }
}

/// What git fetches for a GitRepository; None for a range.
fn reference(source: &Value) -> Option<String> {
    let part = |key: &str| source["spec"]["ref"][key].as_str();
    match (part("commit").or(part("name")), part("semver"), part("tag")) {
        (Some(exact), ..) => Some(exact.to_owned()),
        (None, Some(_), _) => None,
        (None, None, Some(tag)) => Some(format!("refs/tags/{tag}")),
        (None, None, None) => Some(format!("refs/heads/{}", part("branch").unwrap_or("master"))),
    }
}

/// The host and the path of a repository, however its URL is spelt.
fn address(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let rest = rest.split_once('@').map_or(rest, |(_, rest)| rest);
    rest.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").to_lowercase()
}
