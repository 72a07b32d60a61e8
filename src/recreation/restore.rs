//! `holdfast restore`.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::operator::{Operator, Proposal, end_dry_run, ends_with};
use super::runs::Runs;
use crate::backup::{self, Homes, OpenRun, Store};
use crate::execute::interrupt;
use crate::execute::lease::Leases;
use crate::model::outcome::Outcome;
use crate::model::status::REFUSED;
use crate::plan::undo::{self, Extent};
use crate::run::GivenFlags;
use crate::session::{self, Session};

/// `backup` is a file, or the name of a run.
pub(crate) fn run(given: &GivenFlags, operator: &Operator, backup: &Path, is_dry_run: bool) -> Result<u8> {
    let is_name = backup.extension().is_none() && backup.iter().count() == 1 && !backup.exists();
    let file = if is_name { None } else { Some(OpenRun::open(backup)?) };
    let session = Session::open(session::read_request(given)?)?;
    let cluster = session.required_cluster()?;
    let run = match file {
        Some(run) => run,
        None => find_run(&session, operator, &backup.to_string_lossy())?,
    };
    let api = operator.api(&session, run.journal.secrets())?;
    let plan = undo::plan(&api, session.request(), &run.journal, Extent::Backup)?;
    let proposal = Proposal::without_manifests(operator, &session, &api, plan, is_dry_run)?;
    proposal.show("holdfast restore", &Outcome::default())?;
    if proposal.plan.is_refused() {
        return Ok(ends_with("Nothing was changed.", REFUSED));
    }
    if let ControlFlow::Break(status) = proposal.confirm()? {
        return Ok(status);
    }
    if is_dry_run {
        return Ok(end_dry_run(0));
    }
    let mut leases = Leases::default();
    leases.take(&api, cluster, &proposal.plan.leases)?;
    interrupt::catch();
    let rollback = run.journal.rollback.as_ref().map(|to| session.request().rollback_command(to));
    let next =
        rollback.map(|command| format!("\nTo take the rest of the release back:  {command}")).unwrap_or_default();
    let mut runs = Runs { open: vec![run], ..Runs::new(Store::usual()) };
    match runs.execute(&api, 0, &proposal.plan) {
        Err(error) if runs.open[0].journal.has_ended() => {
            bail!("the old objects are in place, but holdfast {error:#}{next}")
        }
        Err(error) => Err(error.context("the restore has not ended; it is safe to run again")),
        Ok(()) if proposal.plan.is_complete() => Ok(ends_with(&format!("The old objects are in place.{next}"), 0)),
        Ok(()) => Ok(ends_with("The other objects are in place.", REFUSED)),
    }
}

/// Takes over an unfinished run from its copy in the cluster, so that any machine can undo it. A run that has ended
/// takes its file, unless a Job has kept its backup in the cluster.
fn find_run(session: &Session, operator: &Operator, name: &str) -> Result<OpenRun> {
    let (store, namespace) = (operator.store()?, session.namespace());
    let api = operator.api(session, Vec::new())?;
    let found = store.unfinished(&api, Homes::Named(&[namespace.clone()].into()))?;
    if let Some(backup) = found.runs.into_iter().find(|backup| backup.name() == name) {
        return OpenRun::take_over(backup);
    }
    if store.path_of(name).exists() {
        return OpenRun::open(&store.path_of(name));
    }
    let mut kept = backup::kept(&api, Some(&namespace), store.folder())?.into_iter().map(|(_, backup)| backup);
    if let Some(backup) = kept.find(|backup| backup.name() == name) {
        return OpenRun::take_over(backup);
    }
    ensure!(!found.hidden.contains(&namespace), "finding a run takes `list` on secrets in namespace {namespace}");
    bail!("there is no file {name}, and no backup of that name in namespace {namespace}")
}
