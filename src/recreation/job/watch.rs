//! What follows a rename under `--in-cluster`. The old workload is stopped, and its successor comes from a machine that
//! may have gone. So the Job waits for that successor, and takes the rename back if none comes.

use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::intent::JobIntent;
use crate::backup::{self, Backup, OpenRun};
use crate::cluster::api::Api;
use crate::execute::lease::Leases;
use crate::model::lookup::List;
use crate::model::object::annotation;
use crate::plan::failure;
use crate::plan::moving::max_downtime;
use crate::plan::undo::Extent;
use crate::recreation::operator::Operator;
use crate::recreation::runs::Runs;
use crate::session::Session;

/// On the Job, from the command that follows it: Helm has failed, so no successor will come.
pub(super) const APPLIER_FAILED: &str = "holdfast/applier-failed";

pub(super) fn await_successors(intent: &JobIntent, session: &Session, operator: &Operator) -> Result<()> {
    if !intent.retires_workloads() {
        return Ok(());
    }
    let (mut api, store) = (operator.api(session, Vec::new())?, operator.store()?);
    let kept = backup::kept(&api, Some(intent.workplace()), store.folder())?.into_iter().map(|(_, backup)| backup);
    let Some(backup) = kept.filter(|backup| is_of(intent, backup)).max_by_key(Backup::name) else { return Ok(()) };
    let (limit, began) = (max_downtime(session.request())?, Instant::now());
    api.patience += limit;
    api.wait("the new workloads", || {
        let job = api.read("batch/v1", &intent.job_id())?.unwrap_or_default();
        let is_overdue = began.elapsed() > limit || annotation(&job, APPLIER_FAILED).is_some();
        // A Helm that is still in its hooks would give them empty claims.
        let is_over =
            !failure::lacks_successors(&api, &backup.journal)? || (is_overdue && !is_helm_at_work(intent, &api)?);
        Ok((!is_over).then(|| "they have not been applied".to_owned()))
    })?;
    if !failure::lacks_successors(&api, &backup.journal)? {
        return Ok(());
    }
    let mut leases = Leases::default();
    leases.take(&api, session.required_cluster()?, &backup.journal.leases())?;
    let mut runs = Runs { open: vec![OpenRun::take_over(backup)?], own: Some(0), store };
    ensure!(runs.undo(&api, session.request(), Extent::RunWithData), "the rename could not be taken back");
    bail!("the new workloads were not applied, so the old ones have their data again")
}

fn is_of(intent: &JobIntent, backup: &Backup) -> bool {
    let mut sources = backup.journal.data_move.all_claims().map(|claim| claim.id());
    sources.any(|source| intent.changes.iter().any(|change| change.target_for(&source).is_some()))
}

fn is_helm_at_work(intent: &JobIntent, api: &Api) -> Result<bool> {
    let Some(release) = intent.changes.iter().find_map(|change| change.release_id()) else { return Ok(false) };
    let pending = format!("owner=helm,name={},status in (pending-install,pending-upgrade)", release.name);
    Ok(match api.labelled("v1", "Secret", Some(&release.namespace), &pending)? {
        List::Known(records) => !records.is_empty(),
        List::Unknown(_) => true,
    })
}
