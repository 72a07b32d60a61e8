//! `holdfast check` and `holdfast snapshot`, which read manifests and write none.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::{Format, Shared};
use super::input::{self, Inputs};
use super::session::Session;
use super::{console, github};
use crate::model::outcome::Outcome;
use crate::policy::options::Probe;
use crate::report::{Setting, json, markdown, text};

pub(super) fn check(shared: &Shared, paths: &[PathBuf], output: Format) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let mut session = session(shared)?;
    let outcome = judge(&mut session, &inputs).map_err(|error| inputs.locate(error))?;
    console::tell(&session.failed_open().unwrap_or_default());
    let setting = &session.style;
    console::print(&match output {
        Format::Text => text::render(&outcome, &Setting { colour: console::stdout_has_colour(), ..setting.clone() }),
        Format::Json => json::render(&outcome),
        Format::Markdown => markdown::render(&outcome, setting),
        Format::Github => {
            github::add_to_summary(&markdown::render(&outcome, setting))?;
            github::annotations(&outcome, setting, Path::new(""))
        }
    })?;
    Ok(outcome.exit_code())
}

pub(super) fn session(shared: &Shared) -> Result<Session> {
    let mut session = Session::new(shared)?;
    if !session.is_offline() {
        session.settings.probe.get_or_insert(Probe::All);
    }
    session.settings.advises = true;
    session.style.recreate_command = "run `holdfast recreate` on the same manifests, with the same flags".to_owned();
    Ok(session)
}

/// The outcome, in which an object whose template is not at hand points at the file that was read.
pub(super) fn judge(session: &mut Session, inputs: &Inputs) -> Result<Outcome> {
    let mut outcome = session.check(&inputs.manifests)?;
    input::refuse_unreadable(&inputs.unreadable, &mut outcome, session)?;
    for object in outcome.objects.iter_mut().filter(|own| !own.findings.is_empty() || !own.warnings.is_empty()) {
        let is_at_hand = object.source.as_ref().is_some_and(|source| Path::new(source).is_file());
        object.file = inputs.file_of(object.index).filter(|_| !is_at_hand).map(str::to_owned);
    }
    Ok(outcome)
}

pub(super) fn snapshot(shared: &Shared, paths: &[PathBuf], include_secrets: bool) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let mut session = Session::new(shared)?;
    session.connect()?;
    let cluster =
        session.cluster.as_ref().context("a snapshot is taken from a cluster: leave out --live and --previous")?;
    let snapshot =
        crate::check::snapshot(&inputs.manifests, &session.settings, cluster, include_secrets, input::snapshot_key()?)
            .map_err(|error| inputs.locate(error.into()))?;
    super::print(&crate::manifest::to_yaml(&snapshot))
}
