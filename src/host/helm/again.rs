//! Runs the Helm command that holdfast serves once more, as a dry run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::command_line::{CommandLine, HelmVerb};
use super::handoff::{Handoff, Job};
use super::values;
use crate::manifest::{Manifest, Stream};
use crate::run::Renderer;

/// A Helm command whose post-renderer is holdfast, or a script that runs it.
#[derive(Clone)]
pub(super) struct HelmCommand {
    pub(super) program: OsString,
    pub(super) words: Vec<String>,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) folder: Option<PathBuf>,
    /// What its post-renderer is to know.
    pub(super) handoff: Handoff,
}

/// The part of a release that `--output json` prints, and holdfast wants.
#[derive(Deserialize)]
struct DryRunRelease {
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    hooks: Vec<DryRunHook>,
}

#[derive(Deserialize)]
struct DryRunHook {
    path: String,
    manifest: String,
}

impl HelmCommand {
    /// The hooks as a stream. The post-renderer gives back nothing, which spares Helm most of its work.
    pub(super) fn hooks(&self) -> Result<String> {
        Ok(self.dry_run(Job::Discard)?.hooks())
    }

    pub(super) fn into_renderer(self) -> Renderer {
        Renderer::new(move || self.render().map_err(|error| format!("{error:#}")))
    }

    fn render(&self) -> Result<Vec<Manifest>> {
        let text = if self.handoff.verb() == HelmVerb::Template {
            String::from_utf8(self.output(&[], &["show-only"], Job::Capture)?)?
        } else {
            let release = self.dry_run(Job::Capture)?;
            format!("{}\n{}", release.manifest, release.hooks())
        };
        Ok(Stream::read(&text).context("what Helm rendered")?.into_manifests())
    }

    fn dry_run(&self, job: Job) -> Result<DryRunRelease> {
        let stdout = self.output(&["--dry-run=server", "--output=json"], &["dry-run", "output", "hide-secret"], job)?;
        // Helm writes what it downloads or installs on lines before the release.
        let last = stdout.trim_ascii().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        serde_json::from_slice(last).ok().context("Helm's dry run has printed no release")
    }

    fn output(&self, added: &[&str], removed: &[&str], job: Job) -> Result<Vec<u8>> {
        ensure!(
            !values::has_pipe(&self.words),
            "Helm has drained the pipe with its values; `helm holdfast` keeps a copy"
        );
        let mut words = self.words.clone();
        if let Some((verb, _)) = CommandLine::read(&words, &|_| false).operands.first() {
            words[..=*verb].rotate_right(1);
        }
        let mut helm = Command::new(&self.program);
        helm.args(CommandLine::read(&words, &|_| false).edit(&words, added, removed)).stdin(Stdio::null());
        helm.envs(self.variables.iter().cloned());
        if let Some(folder) = &self.folder {
            helm.current_dir(folder);
        }
        let answer = NamedTempFile::with_prefix("holdfast-").context("cannot make a temporary file")?;
        self.handoff.for_job(job, answer.path()).hand_to(&mut helm)?;
        let Output { status, stdout, .. } = helm.output().context("cannot run helm")?;
        // What Helm says of a failure can quote a manifest.
        ensure!(status.success(), "`helm {}` has failed as a dry run", words[0]);
        Ok(stdout)
    }
}

impl DryRunRelease {
    fn hooks(&self) -> String {
        self.hooks.iter().map(|DryRunHook { path, manifest }| format!("---\n# Source: {path}\n{manifest}\n")).collect()
    }
}
