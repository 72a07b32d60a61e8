//! Backups on disk: private, written whole or not at all, and locked while a run works on one. An unfinished one has
//! a copy in the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::api::Api;
use super::backup::{Backup, Revision, State};
use super::record;
use crate::policy::OldVolume;

const LOCK: &str = "lock";
const SUFFIX: &str = ".backup.json";

/// A folder of backups.
#[derive(Clone)]
pub(crate) struct Store(PathBuf);

/// What a search for the runs that did not end has found.
#[derive(Default)]
pub(crate) struct Unfinished {
    /// Oldest first. The file of a copy may not exist yet.
    pub(crate) runs: Vec<(PathBuf, Backup)>,
    /// The namespaces whose copies this user may not list.
    pub(crate) hidden: BTreeSet<String>,
    /// Why the backup of an unfinished run cannot be opened.
    pub(crate) damaged: Vec<String>,
}

/// A backup that this run alone works on.
pub(crate) struct Journal {
    pub(crate) backup: Backup,
    path: PathBuf,
    /// A file of its own, since each save replaces the backup's. The system frees it if the run is killed.
    _lock: File,
}

impl Store {
    /// Without a folder, the one under the user's state directory.
    pub(crate) fn new(folder: Option<&Path>) -> Result<Self> {
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("holdfast").join("backups"));
        let folder =
            folder.map(Path::to_owned).or_else(usual).context("this user has no home folder; give --backup-dir")?;
        Ok(Self(std::path::absolute(folder)?))
    }

    /// For a command that saves no backup. A user with no home folder has none but the copies in the cluster.
    pub(crate) fn usual() -> Self {
        Self::new(None).unwrap_or(Self(PathBuf::new()))
    }

    /// [`Store::unfinished`], in one round trip and with no backup read where there is no such run.
    pub(crate) fn unfinished_if_any(&self, api: &Api, namespaces: &BTreeSet<String>) -> Result<Unfinished> {
        let answers = record::glance(api, &Vec::from_iter(namespaces.iter().map(String::as_str)))?;
        if answers.contains(&Some(true)) || self.has_lock() {
            return self.unfinished(api, namespaces);
        }
        let hidden = namespaces.iter().zip(answers).filter(|(_, answer)| answer.is_none());
        Ok(Unfinished { hidden: hidden.map(|(namespace, _)| namespace.clone()).collect(), ..Unfinished::default() })
    }

    /// A backup has a lock file beside it until its run has ended.
    fn has_lock(&self) -> bool {
        let mut entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == LOCK))
    }

    /// This cluster's backups whose run did not end: the folder's, and the copies in these namespaces.
    pub(crate) fn unfinished(&self, api: &Api, namespaces: &BTreeSet<String>) -> Result<Unfinished> {
        let (mut hidden, mut damaged) = (BTreeSet::new(), Vec::new());
        let mut found = BTreeMap::from_iter(self.files(api, &mut damaged)?);
        let homes = BTreeSet::from_iter(found.values().filter_map(|backup| backup.home.clone()));
        for namespace in namespaces.union(&homes) {
            let Some(copies) = record::all(api, namespace, &mut damaged)? else {
                hidden.insert(namespace.clone());
                continue;
            };
            let copies = BTreeMap::from_iter(copies.into_iter().map(|(name, copy)| (self.0.join(name + SUFFIX), copy)));
            found
                .retain(|path, own| !own.recorded || own.home.as_ref() != Some(namespace) || copies.contains_key(path));
            for (path, copy) in copies {
                if found.get(&path).is_none_or(|own| own.saves <= copy.saves) {
                    found.insert(path, copy);
                }
            }
        }
        Ok(Unfinished { runs: Vec::from_iter(found), hidden, damaged })
    }

    fn files(&self, api: &Api, damaged: &mut Vec<String>) -> Result<Vec<(PathBuf, Backup)>> {
        let cannot = || format!("cannot read the backup folder {}", self.0.display());
        if !self.0.try_exists().with_context(cannot)? {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for entry in self.0.read_dir().with_context(cannot)? {
            let path = entry.with_context(cannot)?.path();
            if path.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes()) {
                match read(&path) {
                    Ok(backup) if backup.is_closed() => {}
                    Ok(backup) => found.push((path, backup)),
                    Err(error) if path.with_added_extension(LOCK).exists() => damaged.push(format!("{error:#}")),
                    Err(error) => api.say(&format!("warning: {error:#}")),
                }
            }
        }
        if !found.is_empty() {
            let here = api.identity()?;
            found.retain(|(_, backup)| backup.cluster.is(&here));
        }
        Ok(found)
    }

    pub(super) fn begin(&self, api: &Api, backup: Backup) -> Result<Journal> {
        let cannot = || format!("cannot write a backup to {}", self.0.display());
        make_folder(&self.0).with_context(cannot)?;
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
        let claimed = tempfile::Builder::new()
            .prefix(&format!("{time}-"))
            .suffix(&format!("{SUFFIX}.{LOCK}"))
            .tempfile_in(&self.0)
            .with_context(cannot)?;
        let (lock, lock_path) = claimed.keep().with_context(cannot)?;
        lock.lock().with_context(cannot)?;
        let mut journal = Journal { backup, path: lock_path.with_extension(""), _lock: lock };
        journal.write_file()?;
        journal.save(api)?;
        Ok(journal)
    }
}

impl Journal {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // A file that is no backup gets no lock beside it.
        read(path)?;
        let mut journal = Self::lock(path, read)?;
        // A closed backup has no copy, and a restore is about to open it again.
        journal.backup.recorded &= !journal.backup.is_closed();
        Ok(journal)
    }

    /// Takes over what [`Store::unfinished`] found.
    pub(crate) fn resume(path: &Path, found: Backup) -> Result<Self> {
        path.parent().map(make_folder).transpose().with_context(|| format!("cannot write {}", path.display()))?;
        // Its run may have gone on since it was found.
        Self::lock(path, |path| {
            Ok(read(path).ok().filter(|own| own.saves > found.saves && !found.recorded).unwrap_or(found))
        })
    }

    /// Whether a run on this machine is working on the backup.
    pub(crate) fn is_locked(path: &Path) -> bool {
        File::open(path.with_added_extension(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn lock(path: &Path, read: impl FnOnce(&Path) -> Result<Backup>) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let cannot = || format!("cannot lock {}", path.display());
        let lock = options.create(true).append(true).open(path.with_added_extension(LOCK)).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { backup: read(&path)?, path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another holdfast is working on {}, or its Helm is; let it end", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        }
    }

    pub(super) fn keep_volumes(&mut self) {
        self.backup.entries.iter_mut().for_each(|entry| entry.old_volume = OldVolume::Keep);
        self.backup.migration.keep_volumes();
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The command that puts the old objects back, with consent to remove the replacements that hold data.
    pub(crate) fn restore_command(&self) -> String {
        crate::run::Request::default()
            .restore_command(vec![self.path.display().to_string()], &self.backup.data_holders())
            .to_string()
    }

    /// Notes the revision that Helm is about to make, and lets Helm inherit the lock: it can outlive this process.
    pub(crate) fn hand_to_helm(&mut self, api: &Api, upgrade: Revision) -> Result<()> {
        #[cfg(unix)]
        rustix::io::fcntl_setfd(&self._lock, rustix::io::FdFlags::empty())?;
        self.backup.upgrade = Some(upgrade);
        self.enter(api, self.backup.state);
        Ok(())
    }

    /// How far a run got is read from the cluster, so one that cannot note it goes on.
    pub(super) fn enter(&mut self, api: &Api, state: State) {
        self.backup.state = state;
        if let Err(error) = self.save(api) {
            api.say(&format!("warning: {error:#}"));
        }
    }

    /// Ends the run. It fails if other commands would still take the run for unfinished, and stop at it.
    pub(super) fn close(&mut self, api: &Api, state: State) -> Result<()> {
        let Some(home) = self.backup.copy_namespace().map(str::to_owned) else {
            self.backup.state = state;
            return self.save(api);
        };
        record::remove(api, &home, &self.name())?;
        self.enter(api, state);
        Ok(())
    }

    /// It fails if neither the file nor the copy in the cluster was written, or if that copy is now out of date.
    pub(super) fn save(&mut self, api: &Api) -> Result<()> {
        self.backup.saves += 1;
        let warn = |error: anyhow::Error| api.say(&format!("warning: {error:#}"));
        let Some(home) = self.backup.home.clone() else { return self.write_file() };
        if self.backup.is_closed() {
            let written = self.write_file();
            return record::remove(api, &home, &self.name()).and(written);
        }
        let was_recorded = std::mem::replace(&mut self.backup.recorded, true);
        match record::write(api, &home, &self.name(), &self.backup.to_bytes(&self.name().to_lowercase())?) {
            Ok(()) => self.write_file().unwrap_or_else(warn),
            // Another machine would go on from an earlier stage.
            Err(error) if was_recorded => {
                self.write_file().unwrap_or_else(warn);
                return Err(error);
            }
            Err(error) => {
                warn(error.context("only this machine can finish or undo the run"));
                self.backup.recorded = false;
                self.write_file()?;
            }
        }
        Ok(())
    }

    pub(crate) fn name(&self) -> String {
        run_name(&self.path)
    }

    fn write_file(&self) -> Result<()> {
        let write = || -> Result<()> {
            let folder = self.path.parent().context("it has no folder")?;
            let bytes = self.backup.to_bytes(&self.name().to_lowercase())?;
            // An object can be nested as deeply as the reader allows, and the backup nests it further.
            Backup::read(&bytes)?;
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            #[cfg(unix)]
            File::open(folder)?.sync_all()?;
            Ok(())
        };
        write().with_context(|| format!("cannot write the backup {}", self.path.display()))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Nothing resumes a closed backup, so no other run can be about to take the lock.
        if self.backup.is_closed() {
            let _ = std::fs::remove_file(self.path.with_added_extension(LOCK));
        }
    }
}

/// The name of the run whose backup has this path. It is the same on every machine.
pub(crate) fn run_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(SUFFIX).to_owned()
}

fn read(path: &Path) -> Result<Backup> {
    let open = || Backup::read(&std::fs::read(path)?);
    open().with_context(|| format!("cannot open the backup {}", path.display()))
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}
