//! Stops a command at a recreation that has not ended. An apply would give a missing claim an empty volume, and leave
//! paused workloads as they are.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;

use super::Session;
use crate::backup::{Backup, Store, Unfinished, traces};
use crate::cluster::Cluster;
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::Outcome;
use crate::model::status::Concern;
use crate::policy::OnError;
use crate::run::Request;

/// Names the runs that the Helm above this post-renderer is part of, with commas between them.
const OWN_RUNS: &str = "HOLDFAST_OWN_RUNS";

/// Where a command looks for unfinished runs, and which of them it passes.
#[derive(Clone)]
pub(crate) struct KnownRuns {
    pub(crate) store: Store,
    /// The names of those that it is bringing to their end.
    pub(crate) own: Vec<String>,
}

impl KnownRuns {
    pub(super) fn new() -> Self {
        let named = std::env::var(OWN_RUNS).unwrap_or_default();
        Self { store: Store::usual(), own: named.split_terminator(',').map(str::to_owned).collect() }
    }

    /// Lets the post-renderer of this Helm pass these runs.
    pub(crate) fn hand_to(helm: &mut Command, names: &[String]) {
        helm.env(OWN_RUNS, names.join(","));
    }
}

/// The search for unfinished runs, with all that it needs to go on beside the check.
pub(super) struct Search {
    cluster: Cluster,
    store: Store,
    namespaces: BTreeSet<String>,
}

impl Search {
    pub(super) fn run(&self) -> Result<Unfinished> {
        self.store.unfinished_if_any(&self.cluster, &self.namespaces)
    }
}

impl Session {
    /// None if there is no cluster to search, or nothing that a run could be about.
    pub(super) fn search_for_runs(&self, request: &Request, manifests: &[Manifest]) -> Option<Search> {
        if request.purpose.feeds_recreation || (manifests.is_empty() && self.request.target.release.is_none()) {
            return None;
        }
        let cluster = self.cluster()?.fork(self.access.timeout);
        Some(Search { cluster, store: self.runs.store.clone(), namespaces: self.homes_of_runs(manifests) })
    }

    /// The namespaces in which a run for these manifests keeps its backup.
    pub(crate) fn homes_of_runs(&self, manifests: &[Manifest]) -> BTreeSet<String> {
        let mut homes = BTreeSet::from([self.namespace()]);
        for manifest in manifests {
            let id = ObjectId::of(&manifest.value);
            if let Some(namespace) = id.namespace {
                homes.insert(namespace);
            } else if self.request.target.release.is_none() && may_lack_namespace(&id) {
                homes.insert("default".to_owned());
            }
        }
        homes
    }

    pub(super) fn stop_at_runs(
        &self,
        request: &Request,
        found: Result<Unfinished>,
        manifests: &[Manifest],
        outcome: &mut Outcome,
    ) {
        let lets_through = request.policy.on_error == Some(OnError::Pass);
        let failure = if lets_through { Concern::BlindSpot } else { Concern::Failure };
        let found = match found {
            Ok(found) => found,
            Err(_) if outcome.has_failed_open => return,
            Err(error) => {
                return outcome.raise(failure, format!("An unfinished recreation could not be looked for: {error:#}"));
            }
        };
        for why in &found.damaged {
            outcome.raise(failure, format!("A recreation may not have ended: {why}. To abandon it, remove that."));
        }
        let (namespace, release) = (self.namespace(), request.target.release.as_ref());
        for backup in &found.runs {
            let values = manifests.iter().map(|manifest| &manifest.value);
            if !self.runs.own.contains(&backup.name()) && backup.journal.bears_on(values, &namespace, release) {
                outcome.refuse(self.describe_run(backup));
            }
        }
        if !found.hidden.is_empty() && self.runs.own.is_empty() {
            traces::stop_at(&found.hidden, &self.live, outcome);
        }
    }

    fn describe_run(&self, backup: &Backup) -> String {
        let (name, journal) = (backup.name(), &backup.journal);
        let restore = self.request.restore_command(backup.words(), &journal.data_holders());
        let began = if journal.upgrade.is_some() { "helm holdfast" } else { "holdfast recreate" };
        let loss =
            if journal.has_moved_data() { ", and leave behind what was written since its data moved" } else { "" };
        format!(
            "The recreation {name}, of {}, has not ended, and nothing may be applied until it has. To finish it, run \
             the `{began}` command that began it again. To undo it{loss}:  {restore}",
            journal.topic()
        )
    }
}

/// Only discovery tells the scope of a custom kind.
fn may_lack_namespace(id: &ObjectId) -> bool {
    crate::schema::resource(&id.group, &id.kind).is_none_or(|resource| !resource.namespaced)
}
