//! Backups on disk: private, written whole or not at all, and locked while a run works on one.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::api::Api;
use super::backup::{Backup, Entry, Revision, State};
use crate::kinds::holds_data;
use crate::model::words::shell_word;
use crate::policy::consent_flag;

const LOCK: &str = "lock";
const SUFFIX: &str = ".backup.json";

/// A folder of backups.
pub(crate) struct Store(PathBuf);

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

    /// This cluster's backups whose run did not end, oldest first.
    pub(crate) fn unfinished(&self, api: &Api) -> Result<Vec<(PathBuf, Backup)>> {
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
                    Err(error) => api.say(&format!("warning: {error:#}")),
                }
            }
        }
        if !found.is_empty() {
            let here = api.identity()?;
            found.retain(|(_, backup)| backup.cluster.is(&here));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    pub(super) fn begin(&self, backup: Backup) -> Result<Journal> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let cannot = || format!("cannot write a backup to {}", self.0.display());
        folder.recursive(true).create(&self.0).with_context(cannot)?;
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
        let claimed = tempfile::Builder::new()
            .prefix(&format!("{time}-"))
            .suffix(&format!("{SUFFIX}.{LOCK}"))
            .tempfile_in(&self.0)
            .with_context(cannot)?;
        let (lock, lock_path) = claimed.keep().with_context(cannot)?;
        lock.lock().with_context(cannot)?;
        let journal = Journal { backup, path: lock_path.with_extension(""), _lock: lock };
        journal.save()?;
        Ok(journal)
    }
}

impl Journal {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // A file that is no backup gets no lock beside it.
        read(path)?;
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

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The command that puts the old objects back, with consent to remove the replacements that hold data.
    pub(crate) fn restore_command(&self) -> String {
        let holding = self.backup.entries.iter().map(Entry::id).filter(holds_data);
        let consent: String = holding.map(|id| format!(" {}", consent_flag(&id))).collect();
        format!("holdfast restore {}{consent}", shell_word(&self.path.to_string_lossy()))
    }

    /// Notes the revision that Helm is about to make, and lets Helm inherit the lock: it can outlive this process.
    pub(crate) fn hand_to_helm(&mut self, upgrade: Revision) -> Result<()> {
        #[cfg(unix)]
        rustix::io::fcntl_setfd(&self._lock, rustix::io::FdFlags::empty())?;
        self.backup.upgrade = Some(upgrade);
        self.save()
    }

    pub(super) fn enter(&mut self, state: State) -> Result<()> {
        self.backup.state = state;
        self.save()
    }

    pub(super) fn save(&self) -> Result<()> {
        let write = || -> Result<()> {
            let folder = self.path.parent().context("it has no folder")?;
            let file_name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let bytes = self.backup.to_bytes(file_name.trim_end_matches(SUFFIX))?;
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

fn read(path: &Path) -> Result<Backup> {
    let open = || Backup::read(&std::fs::read(path)?);
    open().with_context(|| format!("cannot open the backup {}", path.display()))
}
