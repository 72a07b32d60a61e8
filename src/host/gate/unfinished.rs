//! Refuses an upgrade that meets another's unfinished recreation. It would give a missing claim an empty volume.

use std::collections::BTreeSet;

use super::record::PendingRelease;
use crate::backup::{Backup, Store, traces};
use crate::cluster::Cluster;
use crate::execute::lease;
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::lookup::{Lookup, Reader};
use crate::model::object;
use crate::model::outcome::Outcome;
use crate::model::status::Concern;
use crate::plan::journal::Stage;
use crate::plan::locks::LEASE_API;

/// `namespace` is that of the manifests that name none.
pub(super) fn stop_at_runs(
    pending: &PendingRelease,
    manifests: &[Manifest],
    namespace: &str,
    cluster: &Cluster,
    live: &Live,
    outcome: &mut Outcome,
) {
    let values = manifests.iter().map(|manifest| &manifest.value);
    let named = values.clone().filter_map(object::namespace);
    let homes = BTreeSet::from_iter(named.chain([namespace, &pending.release.namespace]).map(str::to_owned));
    let found = match Store::without_folder().unfinished_if_any(cluster, &homes) {
        Ok(found) => found,
        Err(error) => {
            return outcome
                .raise(Concern::Failure, format!("An unfinished recreation could not be looked for: {error:#}"));
        }
    };
    for why in &found.damaged {
        outcome.raise(Concern::Failure, format!("A recreation may not have ended: {why}."));
    }
    if found.runs.iter().any(|run| has_started(run, pending) && is_alive(run, cluster)) {
        return;
    }
    for run in found.runs.iter().filter(|run| run.journal.bears_on(values.clone(), namespace, Some(&pending.release))) {
        outcome.refuse(format!(
            "The recreation {}, of {}, has not ended, and nothing may be applied until it has. `holdfast status -n {}` \
             tells more.",
            run.name(),
            run.journal.topic(),
            run.journal.home.as_deref().unwrap_or(namespace),
        ));
    }
    traces::stop_at(&found.hidden, live, outcome);
}

/// Whether this revision is the run's own. It hands over to Helm only once the claims have their volumes.
fn has_started(run: &Backup, pending: &PendingRelease) -> bool {
    run.journal.progress.stage >= Stage::Replacing
        && run.journal.upgrade.is_some()
        && run.journal.upgrade == pending.revision()
}

/// Whether the command that began a run is still at work. Without the right to read its Lease, it is taken to be.
fn is_alive(run: &Backup, cluster: &Cluster) -> bool {
    run.journal.leases().iter().any(|id| match cluster.get(LEASE_API, id) {
        Ok(Lookup::Present(lease)) => !lease::is_long_expired(&lease),
        Ok(Lookup::Absent) => false,
        Ok(Lookup::Unknown(_)) | Err(_) => true,
    })
}
