//! `helm holdfast rollback`: judges a revision's manifests like an upgrade, and recreates what that takes.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};

use super::around::{CLEANS_UP, Helm, refused_flags, run_to_its_end};
use super::command_line::CommandLine;
use super::history::{helm, history, hooks, manifests, was_server_side};
use super::wrapper::{HelmCall, helm_version};
use super::{HelmFlags, consent, parent, pending, request, status_of};
use crate::kinds::claim;
use crate::manifest::Manifest;
use crate::model::helm::{Revision, adopts_in_rollback};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Outcome, Verdict};
use crate::model::status::Concern;
use crate::model::status::REFUSED;
use crate::model::words::first_few;
use crate::policy::Applier;
use crate::recreation::Recreation;
use crate::recreation::operator::ends_with;
use crate::session;

pub(super) fn run(run: &HelmCall, flags: &HelmFlags) -> Result<u8> {
    ensure!(flags.operator.job_image.is_none(), "--in-cluster is for an upgrade; a rollback runs here");
    let line = CommandLine::read(&run.words, &|_| false);
    let release = run.invocation.release.as_deref().context("give `helm holdfast rollback RELEASE [REVISION]`")?;
    let given = line.operands.get(2).map(|(_, word)| word.parse::<u32>()).transpose().context("the revision")?;
    let request = request::of(session::read_request(&flags.given)?, helm_version()?, &run.invocation);
    let mut session = request::open(request, &run.invocation)?;
    session.required_cluster()?;
    let run = &run.aimed_at(&session);
    let line = CommandLine::read(&run.words, &|_| false);
    let writes = run.invocation.writes;
    // With no revision given, a killed rollback's own record must not count as the last.
    if writes && let ControlFlow::Break(status) = pending::clear(&session, &flags.operator, release)? {
        return Ok(status);
    }
    let last = history(release, &session)?.pop().with_context(|| format!("there is no release {release}"))?;
    let revision = given.filter(|given| *given > 0).unwrap_or(last.revision - 1);
    ensure!(revision > 0, "release {release} has no earlier revision");
    let to = Revision { release: release.to_owned(), namespace: session.namespace(), revision };
    // An upgrade starts from the deployed revision, but a rollback from the last, and removes what that added.
    let current = manifests(release, last.revision, &session)?;
    if last.status != "deployed" {
        for manifest in &current {
            session.live.add_previous(&manifest.value, &to.namespace);
        }
    }
    // Helm 4 applies a revision as it did at first.
    if session.request().applier.method == Some(Applier::Helm4) && session.request().applier.server_side.is_none() {
        let mut request = session.request().clone();
        request.applier.server_side = Some(was_server_side(release, revision, &session)?);
        session = session.serving(request);
    }
    let wanted = [manifests(release, revision, &session)?, hooks(release, revision, &session)?].concat();

    let mut recreation = Recreation::open(session, &flags.operator, &wanted, !writes)?;
    if let ControlFlow::Break(status) = recreation.recover()? {
        return Ok(status);
    }
    let mut outcome = recreation.judge()?;
    refuse_kept_objects(&mut outcome, &current, &to, flags.given.keys.move_data);
    recreation.tell(&outcome);
    if outcome.with_action(Action::Pin).next().is_some()
        || outcome.removed.iter().any(|removed| removed.action == Action::Pin)
    {
        let text = "A rollback applies a revision as it was recorded, so nothing can be pinned. Nothing was changed.";
        return Ok(ends_with(text, REFUSED));
    }
    let helm_command = Helm { line: &line, release };
    recreation.chart.back_to = Some(to);
    recreation.chart.revisions = Some(helm_command.revisions(recreation.session())?);
    let plan = match recreation.plan("helm holdfast rollback", &outcome)? {
        ControlFlow::Continue(plan) => plan,
        ControlFlow::Break(status) => return Ok(status),
    };
    if !plan.is_empty()
        && let Some(why) = refused_flags(recreation.session())
    {
        return Ok(ends_with(why, REFUSED));
    }
    let session = recreation.session().fork();
    let roll_back = |removed: &[&str]| {
        let mut command = helm(&line.edit(&run.words, &[], removed));
        command.args(given.is_none().then(|| revision.to_string()));
        consent::around(&session, &outcome, &run.invocation, || run_to_its_end(command).map(status_of))
    };
    if plan.is_empty() || !writes {
        return roll_back(&[]);
    }
    Ok(helm_command.carry_out(&mut recreation, &plan, &|_| roll_back(&[CLEANS_UP]))?.status)
}

/// Stops a rollback to an object that a later revision has left behind, if this Helm would fail on it. `current` are
/// the last revision's manifests. A move sees to its claims itself.
fn refuse_kept_objects(outcome: &mut Outcome, current: &[Manifest], to: &Revision, moves_data: bool) {
    let is_current =
        |id: &ObjectId| current.iter().any(|manifest| ObjectId::of(&manifest.value).stands_for(id, &to.namespace));
    let existing = outcome.objects.iter().filter(|judged| judged.verdict == Verdict::Accepted && !judged.skipped);
    let is_moved = |id: &ObjectId| moves_data && id.is("", claim::KIND);
    let kept = existing.map(|judged| &judged.id).filter(|id| !is_current(id) && !is_moved(id));
    let kept = first_few(kept.map(ObjectId::to_string));
    if kept.is_empty() || parent::exact_version().is_some_and(|version| adopts_in_rollback(&version)) {
        return;
    }
    let revision = to.revision;
    let note = format!(
        "This Helm would fail halfway on what exists but is not in the last revision: {kept}. Upgrade to the chart and \
         values of revision {revision}, which adopts that, or roll back with Helm 4.2 or later."
    );
    outcome.raise(Concern::Refusal, note);
}
