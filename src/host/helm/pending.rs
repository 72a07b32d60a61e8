//! Frees a release that a killed recreation has left pending, which Helm would refuse to upgrade for good.

use std::ops::ControlFlow;

use anyhow::Result;

use super::history::history;
use crate::backup::{Homes, OpenRun};
use crate::cluster::record_kind;
use crate::console;
use crate::execute::lease::Leases;
use crate::model::helm::Revision;
use crate::model::outcome::Outcome;
use crate::plan::recover;
use crate::recreation::operator::{Operator, Proposal};
use crate::recreation::runs::Runs;
use crate::session::Session;

/// Removes the release's last record if it is the pending one of an interrupted run, and tells whether it did.
/// That run is gone, or it would still hold its Lease, and its Helm the backup's lock.
pub(super) fn clear(session: &Session, operator: &Operator, release: &str) -> Result<ControlFlow<u8, bool>> {
    let last = history(release, session)?.pop().filter(|last| last.status.starts_with("pending-"));
    let (Some(last), Ok(kind)) = (last, record_kind()) else { return Ok(ControlFlow::Continue(false)) };
    let pending = Revision { release: release.to_owned(), namespace: session.namespace(), revision: last.revision };
    let (api, store) = (operator.api(session, Vec::new())?, operator.store()?);
    let unfinished = store.unfinished(&api, Homes::Named(&[session.namespace()].into()))?.runs;
    let Some(backup) = unfinished.into_iter().find(|backup| backup.journal.upgrade.as_ref() == Some(&pending)) else {
        return Ok(ControlFlow::Continue(false));
    };
    let mut leases = Leases::default();
    if !leases.take(&api, session.required_cluster()?, &backup.journal.leases())? && !backup.path.exists() {
        return Ok(ControlFlow::Continue(false));
    }
    let is_approved = operator.has_approved(&backup.journal);
    let mut runs = Runs { open: vec![OpenRun::take_over(backup)?], ..Runs::new(store) };

    console::say(&format!("Helm was killed during revision {}. To upgrade again, its record must go.", last.revision));
    let proposal =
        Proposal::without_manifests(operator, session, &api, recover::remove_pending_record(&pending, kind), false)?;
    proposal.show("helm holdfast", &Outcome::default())?;
    if !is_approved && let ControlFlow::Break(status) = proposal.confirm()? {
        return Ok(ControlFlow::Break(status));
    }
    runs.execute(&api, 0, &proposal.plan)?;
    Ok(ControlFlow::Continue(true))
}
