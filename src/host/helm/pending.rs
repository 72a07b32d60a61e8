//! Frees a release that a killed recreation has left pending, which Helm would refuse to upgrade for good.

use std::ops::ControlFlow;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::history::history;
use crate::cluster::record_kind;
use crate::kinds::deletion::Propagation;
use crate::model::object::{ObjectId, text};
use crate::recreate::{Journal, Revision, exactly};
use crate::recreation::deleting::{Leases, Recreating, tell};
use crate::session::Session;

/// Removes the release's last record if it is the pending one of an interrupted run, and tells whether it did.
/// That run is gone, or it would still hold its Lease, and its Helm the backup's lock.
pub(super) fn clear(session: &Session, flags: &Recreating, release: &str) -> Result<ControlFlow<u8, bool>> {
    let last = history(release, session)?.pop().filter(|last| last.status.starts_with("pending-"));
    let (Some(last), Ok(kind)) = (last, record_kind()) else { return Ok(ControlFlow::Continue(false)) };
    let pending = Revision { release: release.to_owned(), namespace: session.namespace(), revision: last.revision };
    let api = flags.deleting.api(session, Vec::new());
    let unfinished = flags.store()?.unfinished(&api, &[session.namespace()].into())?.runs;
    let Some((path, backup)) = unfinished.into_iter().find(|(_, backup)| backup.upgrade.as_ref() == Some(&pending))
    else {
        return Ok(ControlFlow::Continue(false));
    };
    let mut leases = Leases::default();
    if !leases.take(&api, session, backup.leases())? && !path.exists() {
        return Ok(ControlFlow::Continue(false));
    }
    let _lock = Journal::resume(&path, backup)?;

    let name = format!("sh.helm.release.v1.{release}.v{}", last.revision);
    let id = ObjectId::new("", kind, Some(&pending.namespace), &name);
    tell(&format!("Helm was killed during revision {}. To upgrade again, its record {id} must go.", last.revision), 0);
    if let ControlFlow::Break(status) = flags.deleting.confirm()? {
        return Ok(ControlFlow::Break(status));
    }
    let cluster = session.cluster().context("there is no cluster")?;
    cluster.restart_clock();
    let is_pending = |record: &Value| text(record, "/metadata/labels/status").starts_with("pending-");
    let record = cluster.read("v1", &id)?.filter(is_pending).context("the release has changed; run this again")?;
    let reply = cluster.delete("v1", &id, &exactly(&record, Propagation::Background))?;
    reply.map_err(|status| anyhow!("cannot delete {id}: the server answered {}", status.code))?;
    tell(&format!("deleted {id}"), 0);
    Ok(ControlFlow::Continue(true))
}
