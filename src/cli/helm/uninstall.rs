//! `helm holdfast uninstall`: Helm's uninstall, once all the data that it deletes has consent.

use anyhow::{Context, Result, ensure};

use super::history::{helm, history, hooks, manifests};
use super::wrapper::{Run, helm_version};
use super::{Flags, render};
use crate::cli::deleting::{connect, tell};
use crate::cli::session::{Session, write_report};
use crate::cli::{FAILED, console};
use crate::host::helm::{CommandLine, Invocation};
use crate::live::Release;
use crate::model::outcome::Outcome;
use crate::policy::options::Host;
use crate::report::json;

pub(super) fn run(run: &Run, flags: &Flags) -> Result<u8> {
    let line = CommandLine::read(&run.words, &|_| false);
    let releases = &line.operands[1..];
    ensure!(!releases.is_empty(), "give `helm holdfast uninstall RELEASE`");
    let mut session = Session::new(&flags.shared)?;
    session.settings.applier = Some(helm_version()?);
    session.settings.host = Host::Helm;
    session.settings.uninstalls = true;
    render::follow_helm(&mut session, &Invocation { release: None, ..run.invocation.clone() })?;
    connect(&mut session)?;
    let run = run.aimed_at(&session);

    // Nothing goes until every release has passed.
    let mut outcome = Outcome { strict: session.settings.strict, ..Outcome::default() };
    for (_, release) in releases {
        let mut part = judge(release, session.fork())?;
        outcome.adopt_notes(&part);
        outcome.removed.append(&mut part.removed);
    }
    if let Some(path) = &session.settings.report {
        write_report(path, &json::render(&outcome))?;
    }
    console::tell(&session.diagnostics(&outcome));
    if outcome.exit_code() != 0 {
        return Ok(tell("Nothing was uninstalled.", outcome.exit_code()));
    }
    let ended = helm(&run.words).status().context("cannot run helm")?;
    Ok(ended.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(FAILED))
}

/// An uninstall is an upgrade to no manifests. It starts from the last revision, whatever became of that.
fn judge(release: &str, mut session: Session) -> Result<Outcome> {
    let last = history(release, &session)?.pop().filter(|last| last.status != "uninstalled");
    let Some(last) = last else { return Ok(Outcome::default()) };
    session.release = Some(release.to_owned());
    session.connect()?;
    let namespace = session.namespace();
    for manifest in manifests(release, last.revision, &session)? {
        session.live.add_previous(&manifest.value, &namespace);
    }
    // This keeps the check from reading the deployed revision too.
    let recorded = Release::Recorded { server_side: false, from_server_side: false };
    session.live.releases.extend(session.settings.release.clone().map(|id| (id, recorded)));
    session.check(&hooks(release, last.revision, &session)?)
}
