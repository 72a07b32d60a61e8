//! `helm holdfast uninstall`: Helm's uninstall, once all the data that it deletes has consent.

use anyhow::{Context, Result, ensure};

use super::command_line::{CommandLine, Invocation};
use super::history::{helm, history, hooks, manifests};
use super::wrapper::{HelmCall, helm_version};
use super::{HelmFlags, consent, request, status_of};
use crate::console;
use crate::live::Release;
use crate::model::helm::ReleaseId;
use crate::model::outcome::Outcome;
use crate::session::{self, Session};

pub(super) fn run(run: &HelmCall, flags: &HelmFlags) -> Result<u8> {
    let line = CommandLine::read(&run.words, &|_| false);
    let releases = &line.operands[1..];
    ensure!(!releases.is_empty(), "give `helm holdfast uninstall RELEASE`");
    ensure!(flags.operator.approved_digest().is_none(), "an uninstall has no plan to approve; leave out --approve");
    let invocation = Invocation { release: None, ..run.invocation.clone() };
    let request = request::of(session::read_request(&flags.given)?, helm_version()?, &invocation);
    let session = request::open(request, &invocation)?;
    session.required_cluster()?;
    let run = run.aimed_at(&session);

    // Nothing goes until every release has passed.
    let mut outcome = Outcome { strict: session.request().policy.strict, ..Outcome::default() };
    for (_, release) in releases {
        let mut part = judge(release, session.fork())?;
        outcome.adopt_notes(&part);
        outcome.removed.append(&mut part.removed);
    }
    session.write_outcome(&outcome)?;
    console::tell(&session.diagnostics(&outcome));
    if outcome.exit_code() != 0 {
        console::say("Nothing was uninstalled.");
        return Ok(outcome.exit_code());
    }
    consent::around(&session, &outcome, &run.invocation, || {
        helm(&run.words).status().context("cannot run helm").map(status_of)
    })
}

/// An uninstall is an upgrade to no manifests. It starts from the last revision, whatever became of that.
fn judge(release: &str, all: Session) -> Result<Outcome> {
    let last = history(release, &all)?.pop().filter(|last| last.status != "uninstalled");
    let Some(last) = last else { return Ok(Outcome::default()) };
    let namespace = all.namespace();
    let mut request = all.request().clone();
    request.target.release = Some(ReleaseId { namespace: namespace.clone(), name: release.to_owned() });
    let mut session = all.serving(request);
    for manifest in manifests(release, last.revision, &session)? {
        session.live.add_previous(&manifest.value, &namespace);
    }
    // This keeps the check from reading the deployed revision too.
    let recorded = Release::Recorded { server_side: false, from_server_side: false };
    session.live.releases.extend(session.request().target.release.clone().map(|id| (id, recorded)));
    session.check(&hooks(release, last.revision, &session)?)
}
