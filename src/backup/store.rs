//! The folder of backups, and the search for runs that have not ended.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Backup, LOCK, OpenRun, SUFFIX, copy, lock_path};
use crate::cluster::Cluster;
use crate::cluster::api::Api;

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

/// The namespaces that are searched for copies.
pub(crate) enum Homes<'a> {
    Named(&'a BTreeSet<String>),
    All,
}

/// What a search for the runs that did not end has found.
#[derive(Default)]
pub(crate) struct Unfinished {
    /// Oldest first.
    pub(crate) runs: Vec<Backup>,
    /// The namespaces whose copies this user may not list. An empty name stands for the whole cluster.
    pub(crate) hidden: BTreeSet<String>,
    /// Why the backup of an unfinished run cannot be opened.
    pub(crate) damaged: Vec<String>,
}

impl Store {
    /// Without a folder, the one under the user's state directory.
    pub(crate) fn new(folder: Option<&Path>) -> Result<Self> {
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("holdfast").join("backups"));
        let folder = folder.map(Path::to_owned).or_else(usual);
        Ok(Self(std::path::absolute(folder.context("this user has no home folder; give --backup-dir")?)?))
    }

    /// For a command that saves no backup. A user with no home folder has none but the copies in the cluster.
    pub(crate) fn usual() -> Self {
        Self::new(None).unwrap_or(Self::without_folder())
    }

    /// One that finds only the copies in the cluster.
    pub(crate) fn without_folder() -> Self {
        Self(PathBuf::new())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the backup of a run is, or would be.
    pub(crate) fn path_of(&self, run: &str) -> PathBuf {
        self.0.join(format!("{run}{SUFFIX}"))
    }

    /// [`Store::unfinished`], in one round trip and with no backup read where there is no such run.
    pub(crate) fn unfinished_if_any(&self, cluster: &Cluster, namespaces: &BTreeSet<String>) -> Result<Unfinished> {
        let answers = cluster.has_secrets(&Vec::from_iter(namespaces.iter().map(String::as_str)), copy::SELECTOR)?;
        if answers.contains(&Some(true)) || self.has_lock() {
            let silent = Api::new(cluster, Default::default(), Vec::new(), |_| {});
            return self.unfinished(&silent, Homes::Named(namespaces));
        }
        let hidden = namespaces.iter().zip(answers).filter(|(_, answer)| answer.is_none());
        Ok(Unfinished { hidden: hidden.map(|(namespace, _)| namespace.clone()).collect(), ..Unfinished::default() })
    }

    fn has_lock(&self) -> bool {
        let mut entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == LOCK))
    }

    /// This cluster's backups whose run did not end: the folder's, and the copies in these namespaces.
    pub(crate) fn unfinished(&self, api: &Api, homes: Homes) -> Result<Unfinished> {
        let mut found = Unfinished::default();
        let mut runs = BTreeMap::new();
        for path in self.paths()? {
            match Backup::read(&path) {
                Ok(backup) if backup.journal.has_ended() => {}
                Ok(backup) => drop(runs.insert(path, backup)),
                Err(error) if lock_path(&path).exists() => found.damaged.push(format!("{error:#}")),
                Err(error) => api.warn(&error),
            }
        }
        if !runs.is_empty() {
            let here = api.identity()?;
            runs.retain(|_, backup| backup.journal.cluster.is(&here));
        }
        let searched = match homes {
            Homes::All => BTreeSet::from([None]),
            Homes::Named(namespaces) => {
                let of_files = runs.values().filter_map(|backup| backup.journal.home.as_ref());
                namespaces.iter().chain(of_files).cloned().map(Some).collect()
            }
        };
        for namespace in searched {
            match copy::all(api, namespace.as_deref(), &self.0, &mut found.damaged)? {
                Some(copies) => merge_copies(&mut runs, copies, namespace.as_deref()),
                None => drop(found.hidden.insert(namespace.unwrap_or_default())),
            }
        }
        found.runs = runs.into_values().collect();
        Ok(found)
    }

    /// The files of the folder's backups, oldest first.
    pub(crate) fn paths(&self) -> Result<Vec<PathBuf>> {
        let cannot = || format!("cannot read the backup folder {}", self.0.display());
        if !self.0.try_exists().with_context(cannot)? {
            return Ok(Vec::new());
        }
        let mut paths = Vec::new();
        for entry in self.0.read_dir().with_context(cannot)? {
            let path = entry.with_context(cannot)?.path();
            if path.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes()) {
                paths.push(path);
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Deletes a backup's file, unless a run is working on it.
    pub(crate) fn remove(&self, path: &Path) -> Result<()> {
        let _locked = OpenRun::open(path)?;
        for file in [path.to_owned(), lock_path(path)] {
            std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(())
    }
}

/// Takes the later of a file and its copy. A file whose copy has gone is of a run that another machine has ended.
fn merge_copies(runs: &mut BTreeMap<PathBuf, Backup>, copies: Vec<Backup>, namespace: Option<&str>) {
    runs.retain(|path, file| {
        let was_searched = file.copy_namespace().is_some_and(|home| namespace.is_none_or(|searched| searched == home));
        !was_searched || copies.iter().any(|copy| copy.path == *path)
    });
    for copy in copies {
        if runs.get(&copy.path).is_none_or(|file| file.saves <= copy.saves) {
            runs.insert(copy.path.clone(), copy);
        }
    }
}
