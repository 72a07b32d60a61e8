//! Helm 3 shows its hooks to no post-renderer, so holdfast gets them from a dry run of the same command.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::handoff::{Handoff, Job};
use super::parent::Parent;
use super::values;
use super::wrapper::Run;
use crate::host::helm::{CommandLine, Verb};

const UNLISTED: &str = "cannot list the chart's hooks, which may delete data";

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
        // Closing it frees the lock.
        let locked = locked;
        let listed = Run { words: dry_run_words(&run.words), ..run.clone() }.command().and_then(|helm| list(run, helm));
        serde_json::to_writer(&locked, &listed.map_err(|error| format!("{error:#}"))).ok();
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

/// The hooks of the Helm that runs holdfast as a plain post-renderer. None if its values came from a pipe, which it
/// has drained.
pub(super) fn of_parent(parent: &Parent) -> Result<Option<String>> {
    let (Some(invocation), Some(program)) = (&parent.invocation, &parent.program) else { return Ok(None) };
    if invocation.no_hooks || invocation.verb == Verb::Template {
        return Ok(Some(String::new()));
    }
    if values::has_pipe(&parent.words) {
        return Ok(None);
    }
    let words = dry_run_words(&parent.words);
    let removed = ["post-renderer", "post-renderer-args", "dependency-update"];
    let words = CommandLine::read(&words, &|_| false).edit(&words, &[], &removed);
    let mut helm = Command::new(program);
    helm.args(&words[..1]).arg("--post-renderer").arg(std::env::current_exe()?).args(&words[1..]);
    helm.current_dir(parent.folder.as_deref().unwrap_or(Path::new(".")));
    let run = Run { invocation: invocation.clone(), words, flags: Vec::new(), chained: Vec::new(), captures: false };
    list(&run, helm).context(UNLISTED).map(Some)
}

/// The same command as a dry run, with the verb first.
fn dry_run_words(words: &[String]) -> Vec<String> {
    let mut words = words.to_vec();
    if let Some((verb, _)) = CommandLine::read(&words, &|_| false).operands.first() {
        words[..=*verb].rotate_right(1);
    }
    let removed = ["dry-run", "output", "hide-secret"];
    CommandLine::read(&words, &|_| false).edit(&words, &["--dry-run=server", "--output=json"], &removed)
}

/// The hooks as a stream. The dry run's post-renderer gives back nothing, which spares Helm most of its work.
fn list(run: &Run, mut helm: Command) -> Result<String> {
    Handoff::new(run, Job::Discard).hand_to(&mut helm)?;
    // What Helm says of a failure can quote a manifest.
    let Output { status, stdout, .. } = helm.stdin(Stdio::null()).output()?;
    ensure!(status.success(), "`helm {} --dry-run=server` has failed", run.words[0]);
    // Helm writes what it downloads or installs on lines before the release.
    let last = stdout.trim_ascii().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let Release { hooks } = serde_json::from_slice(last)?;
    Ok(hooks.iter().map(|Hook { path, manifest }| format!("---\n# Source: {path}\n{manifest}\n")).collect())
}

/// Waits for the hooks.
pub(super) fn receive(path: &Path) -> Result<String> {
    let file = File::open(path).context(UNLISTED)?;
    file.lock_shared()?;
    let listed: Result<String, String> = serde_json::from_reader(std::io::BufReader::new(file)).context(UNLISTED)?;
    listed.map_err(anyhow::Error::msg).context(UNLISTED)
}
