//! What Helm tells of a release's revisions.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::helm_program;
use crate::manifest::{Manifest, Stream};
use crate::model::command::ShellCommand;
use crate::session::Session;

#[derive(Deserialize)]
pub(super) struct PastRevision {
    pub(super) revision: u32,
    pub(super) status: String,
    #[serde(default)]
    description: String,
}

impl PastRevision {
    /// Whether it failed before Helm wrote any of the release's objects. Helm records that only in words.
    pub(super) fn failed_in_pre_hook(&self) -> bool {
        ["pre-upgrade hooks failed", "failed pre-install"].iter().any(|words| self.description.contains(words))
    }
}

/// Another Helm command. The credentials are in the environment, where the outer Helm has put them.
pub(super) fn helm(words: &[String]) -> Command {
    let mut command = Command::new(helm_program());
    command.args(words).stdin(Stdio::null());
    command
}

/// The output of a command that reads a release; None if it is not installed.
fn ask(words: &[&str], session: &Session) -> Result<Option<Vec<u8>>> {
    let command = ShellCommand::new(&["helm"]).with(words.iter().copied()).with(["--namespace", &session.namespace()]);
    let mut command = helm(session.request().target.cluster.aim(command).arguments());
    let Output { status, stdout, stderr } = command.output().context("cannot run helm")?;
    let said = String::from_utf8_lossy(&stderr);
    ensure!(status.success() || said.contains("release: not found"), "`helm {}` failed: {}", words[0], said.trim());
    Ok(status.success().then_some(stdout))
}

/// The release's revisions, oldest first; none if it is not installed.
pub(super) fn history(release: &str, session: &Session) -> Result<Vec<PastRevision>> {
    let listed = ask(&["history", release, "--output=json"], session)?;
    listed.map_or(Ok(Vec::new()), |json| serde_json::from_slice(&json).context("Helm's history"))
}

pub(super) fn manifests(release: &str, revision: u32, session: &Session) -> Result<Vec<Manifest>> {
    recorded("manifest", release, revision, session)
}

pub(super) fn hooks(release: &str, revision: u32, session: &Session) -> Result<Vec<Manifest>> {
    recorded("hooks", release, revision, session)
}

/// Whether Helm 4 has applied a revision server-side.
pub(super) fn was_server_side(release: &str, revision: u32, session: &Session) -> Result<bool> {
    let json = ask(&["get", "metadata", release, &format!("--revision={revision}"), "--output=json"], session)?;
    let json = json.with_context(|| format!("release {release} has no revision {revision}"))?;
    Ok(serde_json::from_slice::<serde_json::Value>(&json).context("Helm's metadata")?["applyMethod"] == "ssa")
}

fn recorded(part: &str, release: &str, revision: u32, session: &Session) -> Result<Vec<Manifest>> {
    let text = ask(&["get", part, release, &format!("--revision={revision}")], session)?;
    let text = String::from_utf8(text.with_context(|| format!("release {release} has no revision {revision}"))?)?;
    Ok(Stream::read(&text).with_context(|| format!("revision {revision}"))?.into_manifests())
}
