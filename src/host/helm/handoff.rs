//! What `helm holdfast` hands to the post-renderer that its Helm starts, and what it gets back.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::again::HelmCommand;
use super::command_line::{HelmVerb, Invocation};
use super::render::{self, PostRendered, render};
use super::wrapper::HelmCall;
use super::{FlagReader, consent, helm_program, hooks};
use crate::console;
use crate::input;
use crate::policy::Applier;

/// Holds a [`Handoff`] as JSON. It can hold a token, which an argument would show to every user of the machine.
pub(super) const VARIABLE: &str = "HOLDFAST_HELM_HANDOFF";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Handoff {
    invocation: Invocation,
    /// holdfast's own flags.
    flags: Vec<String>,
    /// The user's own post-renderer and its arguments; empty if there is none.
    chained: Vec<String>,
    /// Helm's command line, with which the post-renderer can render once more.
    pub(super) words: Vec<String>,
    colour: bool,
    job: Job,
    /// A private file for the [`RendererAnswer`].
    pub(super) answer: PathBuf,
    /// The file that gets Helm 3's hooks.
    pub(super) hooks: Option<PathBuf>,
}

/// What the post-renderer does with the manifests.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Job {
    Filter,
    /// They go back unjudged, for a dry run that plans a recreation.
    Capture,
    /// They are dropped, for a dry run that lists hooks.
    Discard,
}

impl Handoff {
    pub(super) fn new(run: &HelmCall, job: Job) -> Self {
        let HelmCall { invocation, flags, chained, .. } = run.clone();
        Self { flags, chained, job, ..Self::of_plain(invocation) }
    }

    /// For a Helm that `helm holdfast` has not started.
    pub(super) fn of_plain(invocation: Invocation) -> Self {
        let (flags, chained, words, answer, hooks) = Default::default();
        Self {
            invocation,
            flags,
            chained,
            words,
            colour: console::stderr_has_colour(),
            job: Job::Filter,
            answer,
            hooks,
        }
    }

    /// For another run of the same command.
    pub(super) fn for_job(&self, job: Job, answer: &Path) -> Self {
        Self { job, answer: answer.to_owned(), hooks: None, ..self.clone() }
    }

    pub(super) fn verb(&self) -> HelmVerb {
        self.invocation.verb
    }

    pub(super) fn hand_to(&self, helm: &mut Command) -> Result<()> {
        helm.env(VARIABLE, serde_json::to_string(self)?);
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RendererAnswer {
    pub(super) status: u8,
    pub(super) diagnostics: String,
    /// What Helm rendered, if it was to be captured.
    pub(super) rendered: Option<String>,
    /// The live objects on which consent now stands.
    pub(super) consented: Vec<Value>,
}

/// Runs as the post-renderer of `helm holdfast`.
pub(super) fn receive(handed: &OsStr, is_plugin: bool, reader: FlagReader) -> Result<u8> {
    let handoff: Handoff =
        serde_json::from_slice(handed.as_encoded_bytes()).ok().with_context(|| format!("{VARIABLE} is malformed"))?;
    if handoff.job == Job::Discard {
        return input::stdin().map(|_| 0);
    }
    let (mut rendered, mut consented) = (None, Vec::new());
    let PostRendered { status, manifests, diagnostics } = PostRendered::catching(handoff.colour, || {
        let text = through_chained(&handoff.chained, input::stdin()?)?;
        let hooks = handoff.hooks.as_deref().map_or_else(|| Ok(String::new()), hooks::receive);
        if handoff.job == Job::Capture {
            rendered = Some(format!("{text}\n{}", hooks?));
            return Ok(PostRendered { status: 0, manifests: Some(text), diagnostics: String::new() });
        }
        let given = reader.read_words(&handoff.flags)?.given;
        let again = HelmCommand {
            program: helm_program(),
            words: handoff.words.clone(),
            variables: Vec::new(),
            folder: None,
            handoff: handoff.clone(),
        };
        let helm = if is_plugin { Applier::Helm4 } else { Applier::Helm3 };
        let mut session = render::open(&given, helm, Some(&handoff.invocation), Some(again.into_renderer()))?;
        session.style.colour = handoff.colour;
        render(session, Some(&handoff.invocation), &text, hooks.map(Some), |session, outcome| {
            consented = consent::give(session, outcome)
        })
    });
    std::fs::write(&handoff.answer, serde_json::to_vec(&RendererAnswer { status, diagnostics, rendered, consented })?)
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
