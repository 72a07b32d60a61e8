//! `helm holdfast rollback`: judges a revision's manifests like an upgrade, and recreates what that takes.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};

use super::around::{CLEANS_UP, Helm, refused_flags, run_to_its_end};
use super::history::{helm, history, hooks, manifests};
use super::wrapper::{Run, helm_version};
use super::{Flags, pending, render};
use crate::cli::deleting::{connect, tell};
use crate::cli::recreate::Recreation;
use crate::cli::session::Session;
use crate::cli::{FAILED, REFUSED};
use crate::host::helm::CommandLine;
use crate::model::outcome::Action;
use crate::policy::options::Host;
use crate::recreate::Revision;

pub(super) fn run(run: &Run, flags: &Flags) -> Result<u8> {
    let line = CommandLine::read(&run.words, &|_| false);
    let release = run.invocation.release.as_deref().context("give `helm holdfast rollback RELEASE [REVISION]`")?;
    let given = line.operands.get(2).map(|(_, word)| word.parse::<u32>()).transpose().context("the revision")?;
    let mut session = Session::new(&flags.shared)?;
    (session.settings.applier, session.settings.host) = (Some(helm_version()?), Host::Helm);
    render::follow_helm(&mut session, &run.invocation)?;
    // Nothing is rendered, and Helm adopts whatever has a revision's names.
    (session.settings.no_lookup, session.settings.takes_ownership) = (false, true);
    session.settings.rolls_back = true;
    connect(&mut session)?;
    let writes = run.invocation.writes;
    // With no revision given, a killed rollback's own record must not count as the last.
    if writes && let ControlFlow::Break(status) = pending::clear(&mut session, &flags.recreating, release)? {
        return Ok(status);
    }
    let last = history(release, &session)?.pop().with_context(|| format!("there is no release {release}"))?;
    let revision = given.filter(|given| *given > 0).unwrap_or(last.revision - 1);
    ensure!(revision > 0, "release {release} has no earlier revision");
    let to = Revision { release: release.to_owned(), namespace: session.namespace(), revision };
    // An upgrade starts from the deployed revision, but a rollback from the last, and removes what that added.
    if last.status != "deployed" {
        for manifest in manifests(release, last.revision, &session)? {
            session.live.add_previous(&manifest.value, &to.namespace);
        }
    }
    let wanted = [manifests(release, revision, &session)?, hooks(release, revision, &session)?].concat();

    let mut recreation = Recreation::new(session, &flags.recreating, &wanted, !writes)?;
    if let ControlFlow::Break(status) = recreation.complete_interrupted(!writes)? {
        return Ok(status);
    }
    let outcome = recreation.judge()?;
    recreation.tell(&outcome);
    if outcome.with_action(Action::Pin).next().is_some() || outcome.removed.iter().any(|own| own.action == Action::Pin)
    {
        let text = "A rollback applies a revision as it was recorded, so nothing can be pinned. Nothing was changed.";
        return Ok(tell(text, REFUSED));
    }
    recreation.back_to = Some(to);
    let plan = match recreation.plan(&outcome)? {
        ControlFlow::Continue(plan) => plan,
        ControlFlow::Break(status) => return Ok(status),
    };
    if let Some(why) = refused_flags(recreation.session()).filter(|_| !plan.is_empty()) {
        return Ok(tell(why, REFUSED));
    }
    let roll_back = |removed: &[&str]| {
        let mut command = helm(&line.edit(&run.words, &[], removed));
        command.args(given.is_none().then(|| revision.to_string()));
        let ended = run_to_its_end(command)?;
        Ok(ended.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(FAILED))
    };
    if plan.is_empty() || !writes {
        return roll_back(&[]);
    }
    Ok(Helm { line: &line, release }.around(&mut recreation, plan, |_| roll_back(&[CLEANS_UP]))?.status)
}
