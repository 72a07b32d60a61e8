//! `holdfast check` and `holdfast snapshot`, which read manifests and write none.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::args::{Format, Shared};
use super::console;
use super::input::Inputs;
use super::session::Session;
use crate::policy::options::Probe;
use crate::report::{Setting, json, markdown, text};

pub(super) fn check(shared: &Shared, paths: &[PathBuf], output: Format) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let mut session = Session::new(shared)?;
    if !session.is_offline() {
        session.settings.probe.get_or_insert(Probe::All);
    }
    let outcome = session.check(&inputs.manifests).map_err(|error| inputs.locate(error))?;
    console::tell(&session.failed_open().unwrap_or_default());
    let setting = Setting {
        colour: console::stdout_has_colour(),
        recreate_command: "run `holdfast recreate` on the same manifests, with the same flags".to_owned(),
        ..session.style
    };
    console::print(&match output {
        Format::Text => text::render(&outcome, &setting),
        Format::Json => json::render(&outcome),
        Format::Markdown => markdown::render(&outcome, &setting),
    })?;
    Ok(outcome.exit_code())
}

pub(super) fn snapshot(shared: &Shared, paths: &[PathBuf], include_secrets: bool) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let mut session = Session::new(shared)?;
    session.connect()?;
    let cluster =
        session.cluster.as_ref().context("a snapshot is taken from a cluster: leave out --live and --previous")?;
    let snapshot = crate::check::snapshot(&inputs.manifests, &session.settings, cluster, include_secrets)
        .map_err(|error| inputs.locate(error.into()))?;
    super::print(&crate::manifest::to_yaml(&snapshot))
}
