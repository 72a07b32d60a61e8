//! Stores a run's journal: as a private file, and while the run is unfinished also as a Secret in the cluster.

mod copy;
mod format;
mod open;
mod store;
pub(crate) mod traces;
mod v1;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::plan::journal::Journal;

pub(crate) use copy::{kept, kept_id};
pub(crate) use open::OpenRun;
pub(crate) use store::{Homes, Store, Unfinished};

const SUFFIX: &str = ".backup.json";
/// A backup has a lock file beside it until its run has ended.
const LOCK: &str = "lock";

/// A journal as it was last saved.
#[derive(Clone)]
pub(crate) struct Backup {
    /// The file of a copy from the cluster may not exist yet.
    pub(crate) path: PathBuf,
    pub(crate) journal: Journal,
    /// Whether its copy in the cluster was written. If that is then missing, another machine has ended the run.
    has_copy: bool,
    /// How often it was saved, which tells the later of two copies.
    saves: u64,
}

impl Backup {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let open = || format::read(path, &std::fs::read(path)?);
        open().with_context(|| format!("cannot open the backup {}", path.display()))
    }

    /// The name of its run. It is the same on every machine.
    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(SUFFIX).to_owned()
    }

    /// When its run began, as the name tells.
    pub(crate) fn began(&self) -> Option<SystemTime> {
        let name = self.name();
        let part = |from: usize, to: usize| name.get(from..to);
        let date = [part(0, 4)?, part(4, 6)?, part(6, 8)?].join("-");
        let time = [part(9, 11)?, part(11, 13)?, part(13, 15)?].join(":");
        humantime::parse_rfc3339(&format!("{date}T{time}Z")).ok()
    }

    /// The namespace of its copy in the cluster, if it has one.
    pub(crate) fn copy_namespace(&self) -> Option<&str> {
        if self.has_copy && !self.journal.has_ended() { self.journal.home.as_deref() } else { None }
    }

    /// The words that name it to `holdfast restore`, on any machine if it has a copy.
    pub(crate) fn words(&self) -> Vec<String> {
        match self.copy_namespace() {
            Some(namespace) => vec![self.name(), "--namespace".to_owned(), namespace.to_owned()],
            None => vec![self.path.display().to_string()],
        }
    }
}

/// How the name of a run that begins now starts.
fn name_prefix() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "") + "-"
}

fn lock_path(backup: &Path) -> PathBuf {
    backup.with_added_extension(LOCK)
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}
