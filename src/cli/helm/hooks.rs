//! Helm 3 shows its hooks to no post-renderer, so `helm holdfast` gets them from a dry run beside the real one.

use std::fs::File;
use std::path::Path;
use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::handoff::{Handoff, Job};
use super::wrapper::Run;
use crate::host::helm::{CommandLine, Verb};

/// The part of a release that `--output json` prints, and holdfast wants.
#[derive(Deserialize)]
struct Release {
    #[serde(default)]
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
}

/// Runs `helm` while the hooks are listed. It gets the path of a file that is locked until it holds them.
pub(super) fn beside<T>(run: &Run, helm: impl FnOnce(Option<&Path>) -> Result<T>) -> Result<T> {
    if run.invocation.no_hooks || run.invocation.verb == Verb::Template {
        return helm(None);
    }
    let file = NamedTempFile::with_prefix("holdfast-").context("cannot make a temporary file")?;
    let locked = file.reopen()?;
    locked.lock()?;
    let line = CommandLine::read(&run.words, &|_| false);
    let list = || {
        // Closing it frees the lock. A file that stays empty tells of a failure.
        let locked = locked;
        list(run, &line).map(|hooks| serde_json::to_writer(&locked, &hooks)).ok();
    };
    // Two Helms must not fill the chart's folder at once.
    if line.switch("dependency-update") == Some(true) {
        list();
        return helm(Some(file.path()));
    }
    std::thread::scope(|scope| {
        scope.spawn(list);
        helm(Some(file.path()))
    })
}

/// The hooks as a stream. The dry run's post-renderer gives back nothing, which spares Helm most of its work.
fn list(run: &Run, line: &CommandLine) -> Result<String> {
    let words = line.edit(&run.words, &["--dry-run=server", "--output=json"], &["dry-run", "output", "hide-secret"]);
    let mut command = Run { words, ..run.clone() }.command()?;
    Handoff::new(run, Job::Discard).hand_to(&mut command)?;
    let Output { stdout, .. } = command.stdin(Stdio::null()).output()?;
    // Helm writes what it downloads or installs on lines before the release.
    let last = stdout.trim_ascii().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let Release { hooks } = serde_json::from_slice(last)?;
    Ok(hooks.iter().map(|Hook { path, manifest }| format!("---\n# Source: {path}\n{manifest}\n")).collect())
}

/// Waits for the hooks. None if Helm could not list them.
pub(super) fn receive(path: &Path) -> Result<Option<String>> {
    let file = File::open(path).context("cannot read the chart's hooks")?;
    file.lock_shared()?;
    Ok(serde_json::from_reader(std::io::BufReader::new(file)).ok())
}
