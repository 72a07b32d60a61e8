//! `holdfast check` and `holdfast snapshot`, which read manifests and write none.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::input::{self, Inputs};
use crate::model::outcome::Outcome;
use crate::policy::Probe;
use crate::report::{Format, RunReport, Subject, text};
use crate::run::{GivenFlags, Request};
use crate::session::{self, Session, publish};
use crate::{console, manifest};

pub(crate) fn check(given: &GivenFlags, paths: &[PathBuf], output: Format) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let mut session = open(session::read_request(given)?)?;
    let outcome = judge(&mut session, &inputs).map_err(|error| inputs.locate(error))?;
    session.write_outcome(&outcome)?;
    console::tell(&text::failed_open(&outcome, &session.style).unwrap_or_default());
    publish(&Subject::Run(&RunReport::of(&outcome, &session.style)), output, Path::new(""))?;
    Ok(outcome.exit_code())
}

pub(super) fn open(mut request: Request) -> Result<Session> {
    if !request.is_offline() {
        request.policy.probe.get_or_insert(Probe::All);
    }
    let mut session = Session::open(request.advising())?;
    session.style.recreate_command = "run `holdfast recreate` on the same manifests, with the same flags".to_owned();
    Ok(session)
}

/// The outcome, in which an object whose template is not at hand points at the file that was read.
pub(super) fn judge(session: &mut Session, inputs: &Inputs) -> Result<Outcome> {
    let mut outcome = session.check(&inputs.manifests)?;
    outcome.refuse_unreadable(&inputs.unreadable);
    for object in &mut outcome.objects {
        let has_news = !object.findings.is_empty() || !object.warnings.is_empty();
        if has_news && !object.source.as_ref().is_some_and(|source| Path::new(source).is_file()) {
            object.file = inputs.file_of(object.index).map(str::to_owned);
        }
    }
    Ok(outcome)
}

pub(crate) fn snapshot(given: &GivenFlags, paths: &[PathBuf], include_secrets: bool) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let session = Session::open(session::read_request(given)?)?;
    let cluster =
        session.usable_cluster()?.context("a snapshot is taken from a cluster: leave out --live and --previous")?;
    let taken =
        crate::check::snapshot(&inputs.manifests, session.request(), cluster, include_secrets, input::snapshot_key()?);
    console::succeed(&manifest::to_yaml(&taken.map_err(|error| inputs.locate(error.into()))?))
}
