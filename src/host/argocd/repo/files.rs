//! Tells which sources are the repository at hand, and finds the files of the others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::host::argocd::source::{FindRevision, Revision};
use crate::host::gitops::charts::exact;
use crate::host::gitops::checkout::Checkout;
use crate::host::gitops::repositories::address;
use crate::host::gitops::tree::Tree;
use crate::model::object::text;

/// The repository before the change, or after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

pub(super) struct RepoFiles<'a> {
    checkout: &'a Checkout,
    side: Side,
    pub(super) tree: Arc<Tree>,
    /// The URL that is taken for the repository's, where no source has that of a remote.
    guessed: Option<String>,
}

impl<'a> RepoFiles<'a> {
    pub(super) fn new(checkout: &'a Checkout, side: Side) -> Self {
        let before = checkout.base.as_ref().filter(|_| side == Side::Before);
        Self { checkout, side, tree: before.unwrap_or(&checkout.tree).clone(), guessed: None }
    }

    /// Learns the repository's URL from the sources and git generators in the folder of `--path`: a fork, a mirror or
    /// a plain copy has no remote that they name.
    pub(super) fn learn_url(&mut self, sources: &[&Value]) {
        if sources.iter().any(|source| self.is_own(text(source, "/repoURL"))) {
            return;
        }
        let has_folder = |source: &&&Value| {
            let listed =
                [*source, &source["directories"][0], &source["files"][0]].map(|own| text(own, "/path")).concat();
            let fixed = Path::new(&listed).iter().take_while(|name| !name.to_string_lossy().contains(['*', '{']));
            let fixed = PathBuf::from_iter(fixed);
            let is_named = !listed.is_empty() && self.tree.locate(&fixed).exists();
            (is_named || source["ref"].is_string()) && self.given(text(source, "/repoURL")).is_none()
        };
        // Of several, the one that most sources name.
        let urls = Vec::from_iter(sources.iter().filter(has_folder).map(|source| text(source, "/repoURL")));
        let count = |url: &&&str| urls.iter().filter(|other| address(other) == address(url)).count();
        self.guessed =
            urls.iter().rev().filter(|url| !url.contains("{{")).max_by_key(count).map(|url| (*url).to_owned());
    }

    pub(super) fn guess(&self) -> Option<String> {
        let url = self.guessed.as_ref().filter(|_| self.checkout.repositories.has_remotes())?;
        Some(format!(
            "{} is taken for this repository, although no remote has that URL. --source says otherwise.",
            address(url)
        ))
    }

    /// Whether the URL is that of the repository at hand.
    pub(super) fn is_own(&self, url: &str) -> bool {
        match self.given(url) {
            Some(given) => Arc::ptr_eq(&given, &self.tree),
            None => {
                self.checkout.repositories.is_remote(url)
                    || self.guessed.as_ref().is_some_and(|guessed| address(guessed) == address(url))
            }
        }
    }

    pub(super) fn at_hand(&self) -> Revision {
        // No commit has these files yet.
        let digit = if self.side == Side::Before { "0" } else { "1" };
        Revision { tree: self.tree.clone(), commit: digit.repeat(40), is_checkout: true }
    }
}

impl FindRevision for RepoFiles<'_> {
    /// Any branch of the repository is taken for the files at hand, since the change may be merged into it.
    fn revision(&self, url: &str, target: &str) -> Result<Revision> {
        let repositories = &self.checkout.repositories;
        let fixed = |tree: Arc<Tree>| Revision { tree, commit: target.to_owned(), is_checkout: false };
        let is_commit = target.len() >= 7 && target.chars().all(|c| c.is_ascii_hexdigit());
        let is_fixed = is_commit || exact(target).is_some() || repositories.has_tag(target);
        match self.given(url) {
            Some(tree) if !Arc::ptr_eq(&tree, &self.tree) => {
                return Ok(Revision { tree, is_checkout: repositories.is_given_inside(url), ..self.at_hand() });
            }
            Some(_) | None => {}
        }
        ensure!(
            !target.contains(['*', '<', '>', '~', '^', ' ']) && !target.ends_with(".x"),
            "it follows a range of tags"
        );
        if self.is_own(url) && (!is_fixed || url.starts_with("oci://")) {
            return Ok(self.at_hand());
        }
        if let Some(tree) = self.is_own(url).then(|| repositories.at(target)).flatten() {
            return Ok(fixed(tree));
        }
        let fetched = repositories.fetch(url, if target.is_empty() { "HEAD" } else { target });
        fetched
            .map(fixed)
            .map_err(|why| anyhow!("cannot fetch {}: {why}. --source URL=DIR gives its files", address(url)))
    }

    fn given(&self, url: &str) -> Option<Arc<Tree>> {
        self.checkout.repositories.given(url, &self.tree)
    }
}
