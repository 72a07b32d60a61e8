//! `holdfast prune-backups`: removes the backups of runs that have ended, since they hold the values of Secrets.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::status::age;
use crate::backup::{Backup, Homes, Store};
use crate::cluster::api::Api;
use crate::console;
use crate::model::status::{FAILED, PASSED, REFUSED};
use crate::run::GivenFlags;
use crate::session::{self, Session};

/// Which backups go. One must meet both conditions, where both are given.
pub(crate) struct Pruning<'a> {
    pub(crate) names: &'a [String],
    pub(crate) older_than: Option<Duration>,
    pub(crate) backup_dir: Option<&'a Path>,
    pub(crate) is_dry_run: bool,
}

pub(crate) fn run(given: &GivenFlags, pruning: &Pruning) -> Result<u8> {
    let store = Store::new(pruning.backup_dir)?;
    let all = store.paths()?;
    let named = Vec::from_iter(pruning.names.iter().map(|name| store.path_of(name)));
    for (name, path) in pruning.names.iter().zip(&named) {
        ensure!(all.contains(path), "there is no backup {name} in {}", store.folder().display());
    }
    let mut status = PASSED;
    let mut removed = 0;
    for path in all.iter().filter(|path| named.is_empty() || named.contains(path)) {
        let backup = match Backup::read(path) {
            Ok(backup) => backup,
            Err(error) => {
                console::tell_error(&error);
                status = FAILED;
                continue;
            }
        };
        if pruning.older_than.is_some_and(|limit| age(backup.began()).is_none_or(|age| age < limit)) {
            continue;
        }
        if !backup.journal.has_ended() && !has_ended_elsewhere(given, &store, &backup).unwrap_or(false) {
            console::say(&format!("kept {}: its run has not ended; see `holdfast status`", backup.name()));
            status = status.max(REFUSED);
            continue;
        }
        if !pruning.is_dry_run {
            store.remove(path)?;
        }
        console::say(&format!("{} {}", if pruning.is_dry_run { "would remove" } else { "removed" }, path.display()));
        removed += 1;
    }
    if removed == 0 {
        console::say("No backup was removed.");
    }
    Ok(status)
}

/// Whether its copy has gone from the cluster, which means that another machine has ended the run.
fn has_ended_elsewhere(given: &GivenFlags, store: &Store, backup: &Backup) -> Result<bool> {
    let session = Session::open(session::read_request(given)?)?;
    let api = Api::new(session.required_cluster()?, Duration::ZERO, Vec::new(), |_| {});
    let unfinished = store.unfinished(&api, Homes::Named(&BTreeSet::new()))?;
    Ok(backup.journal.cluster.is(&api.identity()?) && unfinished.runs.iter().all(|run| run.path != backup.path))
}
