//! Helm 3 shows its hooks to no post-renderer, so holdfast gets them from a dry run of the same command.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::again::HelmCommand;
use super::command_line::{CommandLine, HelmVerb, Invocation};
use super::values;
use super::wrapper::HelmCall;

const UNLISTED: &str = "cannot list the chart's hooks, which may delete data";

/// Runs `helm` while the hooks are listed. It gets the path of a file that is locked until it holds them.
pub(super) fn beside<T>(run: &HelmCall, helm: impl FnOnce(Option<&Path>) -> Result<T>) -> Result<T> {
    if !runs_hooks(&run.invocation) {
        return helm(None);
    }
    let file = NamedTempFile::with_prefix("holdfast-").context("cannot make a temporary file")?;
    let locked = file.reopen()?;
    locked.lock()?;
    let list = || {
        // Closing it frees the lock.
        let locked = locked;
        let listed = run.again().and_then(|again| again.hooks());
        serde_json::to_writer(&locked, &listed.map_err(|error| format!("{error:#}"))).ok();
    };
    // Two Helms must not fill the chart's folder at once.
    if CommandLine::read(&run.words, &|_| false).switch("dependency-update") == Some(true) {
        list();
        return helm(Some(file.path()));
    }
    std::thread::scope(|scope| {
        scope.spawn(list);
        helm(Some(file.path()))
    })
}

/// The hooks of the Helm that runs holdfast as a plain post-renderer. None if its values came from a pipe, which it
/// has drained.
pub(super) fn of_parent(helm: &HelmCommand, invocation: &Invocation) -> Result<Option<String>> {
    if !runs_hooks(invocation) {
        return Ok(Some(String::new()));
    }
    if values::has_pipe(&helm.words) {
        return Ok(None);
    }
    helm.hooks().context(UNLISTED).map(Some)
}

fn runs_hooks(invocation: &Invocation) -> bool {
    !invocation.no_hooks && invocation.verb != HelmVerb::Template
}

/// Waits for the hooks.
pub(super) fn receive(path: &Path) -> Result<String> {
    let file = File::open(path).context(UNLISTED)?;
    file.lock_shared()?;
    let listed: Result<String, String> = serde_json::from_reader(std::io::BufReader::new(file)).context(UNLISTED)?;
    listed.map_err(anyhow::Error::msg).context(UNLISTED)
}
