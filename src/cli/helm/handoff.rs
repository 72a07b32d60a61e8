//! What `helm holdfast` hands to the post-renderer that its Helm starts, and what it gets back.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::{Deserialize, Serialize};

use super::Flags;
use super::render::{Rendered, render};
use crate::cli::session::Session;
use crate::cli::{console, input};
use crate::host::helm::Invocation;
use crate::policy::options::Applier;

/// Holds a [`Handoff`] as JSON. It can hold a token, which an argument would show to every user of the machine.
pub(super) const VARIABLE: &str = "HOLDFAST_HELM_HANDOFF";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Handoff {
    pub(super) invocation: Invocation,
    /// holdfast's own flags.
    pub(super) flags: Vec<String>,
    /// The user's own post-renderer and its arguments; empty if there is none.
    pub(super) chained: Vec<String>,
    pub(super) colour: bool,
    /// Whether the manifests go back unjudged, for a dry run that plans a recreation.
    pub(super) captures: bool,
    /// A private file for the [`Answer`].
    pub(super) answer: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) status: u8,
    pub(super) diagnostics: String,
    /// What Helm rendered, if it was to be captured.
    pub(super) rendered: Option<String>,
}

/// Runs as the post-renderer of `helm holdfast`.
pub(super) fn receive(handed: &OsStr, is_plugin: bool) -> Result<u8> {
    let handoff: Handoff =
        serde_json::from_slice(handed.as_encoded_bytes()).ok().with_context(|| format!("{VARIABLE} is malformed"))?;
    let Rendered { status, manifests, diagnostics } = Rendered::catching(handoff.colour, || {
        let text = through_chained(&handoff.chained, input::stdin()?)?;
        if handoff.captures {
            return Ok(Rendered { status: 0, manifests: Some(text), diagnostics: String::new() });
        }
        let mut session = Session::new(&Flags::try_parse_from(&handoff.flags)?.shared)?;
        session.style.colour = handoff.colour;
        render(session, if is_plugin { Applier::Helm4 } else { Applier::Helm3 }, Some(&handoff.invocation), &text)
    });
    let rendered = manifests.clone().filter(|_| handoff.captures);
    std::fs::write(&handoff.answer, serde_json::to_vec(&Answer { status, diagnostics, rendered })?)
        .context("cannot answer `helm holdfast`")?;
    console::print(&manifests.unwrap_or_default())?;
    Ok(status)
}

/// The user's post-renderer goes first, so that holdfast judges what Helm will apply.
fn through_chained(chained: &[String], text: String) -> Result<String> {
    let Some((program, arguments)) = chained.split_first() else { return Ok(text) };
    // With a pipe, a program that writes before it has read everything would block.
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(text.as_bytes())?;
    stdin.rewind()?;
    let Output { status, stdout, stderr } =
        Command::new(program).args(arguments).env_remove(VARIABLE).stdin(stdin).output().with_context(|| {
            format!("cannot run the post-renderer {program}; `helm holdfast` takes a program, not a plugin")
        })?;
    let said = String::from_utf8_lossy(&stderr).split_whitespace().collect::<Vec<&str>>().join(" ");
    ensure!(status.success(), "the post-renderer {program} failed ({status}): {said}");
    let output = input::text(stdout.as_slice()).with_context(|| format!("the output of {program}"))?;
    ensure!(text.trim().is_empty() || !output.trim().is_empty(), "the post-renderer {program} wrote no manifests");
    Ok(output)
}
