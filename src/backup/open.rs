//! A backup that this process alone works on: locked, and written whole or not at all.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::{Backup, LOCK, SUFFIX, Store, copy, format, lock_path, make_folder, name_prefix};
use crate::cluster::api::Api;
use crate::plan::journal::{Journal, Progress};

pub(crate) struct OpenRun {
    backup: Backup,
    /// A file of its own, since each save replaces the backup's. The system frees it if the run is killed.
    lock: File,
}

impl Deref for OpenRun {
    type Target = Backup;

    fn deref(&self) -> &Backup {
        &self.backup
    }
}

impl DerefMut for OpenRun {
    fn deref_mut(&mut self) -> &mut Backup {
        &mut self.backup
    }
}

impl OpenRun {
    /// Saves the first backup of a new run.
    pub(crate) fn begin(api: &Api, store: &Store, journal: Journal) -> Result<Self> {
        let cannot = || format!("cannot write a backup to {}", store.folder().display());
        make_folder(store.folder()).with_context(cannot)?;
        let claimed = tempfile::Builder::new()
            .prefix(&name_prefix())
            .suffix(&format!("{SUFFIX}.{LOCK}"))
            .tempfile_in(store.folder())
            .with_context(cannot)?;
        let (lock, lock_path) = claimed.keep().with_context(cannot)?;
        lock.lock().with_context(cannot)?;
        let backup = Backup { path: lock_path.with_extension(""), journal, has_copy: false, saves: 0 };
        let mut run = Self { backup, lock };
        run.write_file()?;
        run.save(api)?;
        Ok(run)
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        // A file that is no backup gets no lock beside it.
        Backup::read(path)?;
        let path = std::path::absolute(path)?;
        let lock = take_lock(&path)?;
        let mut backup = Backup::read(&path)?;
        // The backup of a run that has ended has no copy, and a restore is about to open it again.
        backup.has_copy &= !backup.journal.has_ended();
        Ok(Self { backup, lock })
    }

    /// Takes over what [`Store::unfinished`] has found.
    pub(crate) fn take_over(found: Backup) -> Result<Self> {
        if let Some(folder) = found.path.parent() {
            make_folder(folder).with_context(|| format!("cannot write {}", found.path.display()))?;
        }
        let lock = take_lock(&found.path)?;
        // Its run may have gone on since it was found.
        let later = Backup::read(&found.path).ok().filter(|file| file.saves > found.saves && !found.has_copy);
        Ok(Self { backup: later.unwrap_or(found), lock })
    }

    /// Whether a run on this machine is working on the backup.
    pub(crate) fn is_locked(path: &Path) -> bool {
        File::open(lock_path(path)).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Lets the next child process inherit the lock, since Helm can outlive this one.
    pub(crate) fn share_lock(&self) -> Result<()> {
        #[cfg(unix)]
        rustix::io::fcntl_setfd(&self.lock, rustix::io::FdFlags::empty())?;
        #[cfg(not(unix))]
        let _ = &self.lock;
        Ok(())
    }

    /// Saves it if that can be done. How far a run got is read from the cluster, so one that cannot note it goes on.
    pub(crate) fn record(&mut self, api: &Api) {
        if let Err(error) = self.save(api) {
            api.warn(&error);
        }
    }

    /// Ends the run. It fails if other commands would still take the run for unfinished, and stop at it.
    pub(crate) fn close(&mut self, api: &Api, end: Progress) -> Result<()> {
        let Some(home) = self.copy_namespace().map(str::to_owned) else {
            self.journal.enter(end);
            return self.save(api);
        };
        let mut ended = self.backup.clone();
        ended.journal.enter(end);
        copy::retire(api, &home, &ended)?;
        self.backup = ended;
        self.record(api);
        Ok(())
    }

    /// It fails if neither the file nor the copy in the cluster was written, or if that copy is now out of date.
    pub(crate) fn save(&mut self, api: &Api) -> Result<()> {
        self.saves += 1;
        let Some(home) = self.journal.home.clone() else { return self.write_file() };
        if self.journal.has_ended() {
            let written = self.write_file();
            return copy::retire(api, &home, self).and(written);
        }
        let had_copy = std::mem::replace(&mut self.has_copy, true);
        match copy::write(api, &home, self) {
            Err(error) if !had_copy => {
                api.warn(&error.context("only this machine can finish or undo the run"));
                self.has_copy = false;
                self.write_file()
            }
            // If the copy is out of date, another machine would go on from an earlier stage.
            copied => {
                if let Err(error) = self.write_file() {
                    api.warn(&error);
                }
                copied
            }
        }
    }

    fn write_file(&self) -> Result<()> {
        let write = || -> Result<()> {
            let folder = self.path.parent().context("it has no folder")?;
            let bytes = format::write(self);
            // An object can be nested as deeply as the reader allows, and the backup nests it further.
            format::read(&self.path, &bytes)?;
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

impl Drop for OpenRun {
    fn drop(&mut self) {
        // Nothing resumes a run that has ended, so no other process can be about to take the lock.
        if self.journal.has_ended() {
            let _ = std::fs::remove_file(lock_path(&self.path));
        }
    }
}

fn take_lock(backup: &Path) -> Result<File> {
    let cannot = || format!("cannot lock {}", backup.display());
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let lock = options.create(true).append(true).open(lock_path(backup)).with_context(cannot)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            bail!("another holdfast is working on {}, or its Helm is; let it end", backup.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}
