//! Judges the upgrade or rollback that a new release record announces.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;

use super::anonymous::Anonymous;
use super::record::{self, PendingRelease};
use super::unfinished;
use crate::check::check_with;
use crate::cluster::{Cluster, Record, Requester};
use crate::host::helm::request as helm_request;
use crate::live::Live;
use crate::live::server::Server;
use crate::manifest::{Manifest, Stream};
use crate::model::consent;
use crate::model::lookup::{Query, Reader};
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Outcome, Removed};
use crate::model::remedy::{Goal, Means, Remedy};
use crate::policy::{Applier, Consent, Probe};
use crate::run::{ApplierTraits, Request, Target};

/// The most that a record may unpack to. It holds the chart's files too.
const MAX_RECORD_BYTES: usize = 32 << 20;
/// The most for its manifests and hooks, which take ten times that once they are parsed.
const MAX_MANIFEST_BYTES: usize = 8 << 20;

/// What all reviews share.
pub(crate) struct Gate {
    pub(crate) cluster: Cluster,
    pub(crate) request: Request,
    /// Whether a refusal is only a warning.
    pub(crate) warn_only: bool,
    /// Whether only the API server gets an answer, so that the user whom a review names is the one who asks.
    pub(crate) knows_caller: bool,
    /// The most time for one review. The API server's own limit may be shorter.
    pub(crate) timeout: Duration,
}

/// What the gate has found out about an upgrade or a rollback.
pub(super) struct JudgedRelease {
    pub(super) outcome: Outcome,
    /// Whether it takes back a revision that has failed. To refuse it would leave that revision live.
    pub(super) undoes_failure: bool,
}

impl Gate {
    /// The error says why the upgrade cannot be judged.
    pub(super) fn judge(
        &self,
        pending: &PendingRelease,
        user: UserInfo,
        timeout: Duration,
    ) -> Result<JudgedRelease, String> {
        let record = Record::unpack(&pending.stored, MAX_RECORD_BYTES)?;
        let manifests = manifests(&record)?;
        let mut run = self.request_for(pending, &record);
        drop(record);
        let cluster = self.cluster.on_behalf_of(Requester::new(user, pending.kind, MAX_RECORD_BYTES), timeout);
        let (mut live, mut undoes_failure) = (Live::default(), false);
        // An upgrade starts from the deployed revision, but a rollback from the last, and removes what that added.
        if let Some(last) = pending.predecessor()
            && pending.is_rollback
        {
            cluster.look_up(&[Query::Release(pending.release.clone())], &mut live).map_err(|why| why.to_string())?;
            if let Some(stored) = cluster.get("v1", &last).map_err(|why| why.to_string())?.present() {
                Record::unpack(&stored, MAX_RECORD_BYTES)?.add_manifests(&pending.release, &mut live);
                undoes_failure = record::has_failed(&stored);
            }
        }
        let anonymous = Anonymous::new(&cluster);
        if !self.knows_caller {
            anonymous.clear(&mut live);
            run.policy.probe = Some(Probe::None);
        }
        let server: &dyn Server = if self.knows_caller { &cluster } else { &anonymous };
        let mut check =
            |run: &Request| check_with(&manifests, &mut live, run, Some(server)).map_err(|why| why.to_string());
        let mut outcome = check(&run)?;
        let objects = Vec::from_iter(outcome.removed.iter().filter_map(|removed| awaiting_consent(removed, &cluster)));
        let given = Vec::from_iter(objects.iter().filter(|object| consent::is_given(object, Timestamp::now())));
        if !given.is_empty() {
            run.policy.consent.extend(given.iter().map(|object| Consent::of(&ObjectId::of(object))));
            outcome = check(&run)?;
        }
        for removed in outcome.removed.iter_mut().filter(|removed| removed.action == Action::Abort) {
            let object = objects.iter().find(|object| ObjectId::of(object) == removed.id);
            removed
                .remedies
                .extend(object.map(|object| Remedy::new(Goal::Delete, Means::Run(consent::command(object)))));
        }
        if !undoes_failure {
            let namespace = run.target.namespace.as_deref().unwrap_or_default();
            unfinished::stop_at_runs(pending, &manifests, namespace, &cluster, &live, &mut outcome);
        }
        Ok(JudgedRelease { outcome, undoes_failure })
    }

    /// The record does not tell Helm's flags, so those that let an upgrade pass are taken to be given.
    fn request_for(&self, pending: &PendingRelease, record: &Record) -> Request {
        let method = if record.apply_method.is_empty() { Applier::Helm3 } else { Applier::Helm4 };
        let mut request = helm_request::of_any_helm(self.request.without_remedies(), method);
        request.policy.probe.get_or_insert(Probe::Suspects);
        request.purpose.is_vetted = true;
        request.purpose.needs_sign_of_data = true;
        let namespace = if record.namespace.is_empty() { &pending.release.namespace } else { &record.namespace };
        // Those who read the answer do not have the gate's kubeconfig.
        request.target =
            Target { namespace: Some(namespace.clone()), release: Some(pending.release.clone()), ..Target::default() };
        request.applier = ApplierTraits {
            server_side: Some(record.is_server_side()),
            field_manager: self.request.applier.field_manager.clone().or_else(|| pending.field_manager()),
            forces_conflicts: true,
            adopts: true,
            skips_hooks: pending.is_rollback,
            ..request.applier
        };
        request
    }
}

/// The live object, if nothing but consent is lacking for its delete.
fn awaiting_consent(removed: &Removed, cluster: &Cluster) -> Option<Value> {
    if !removed.remedies.iter().any(|remedy| matches!(remedy.means, Means::Consent(_))) {
        return None;
    }
    cluster.get(&removed.api_version, &removed.id).ok()?.present()
}

fn manifests(record: &Record) -> Result<Vec<Manifest>, String> {
    let hooks = record.hooks.iter().flatten().map(|hook| (&hook.manifest, Some(&hook.path)));
    let texts = Vec::from_iter([(&record.manifest, None)].into_iter().chain(hooks));
    if texts.iter().map(|(text, _)| text.len()).sum::<usize>() > MAX_MANIFEST_BYTES {
        return Err(format!("its manifests are over the limit of {} MiB", MAX_MANIFEST_BYTES >> 20));
    }
    let mut all = Vec::new();
    for (text, path) in texts {
        let read = Stream::read(text).map_err(|error| format!("its manifests cannot be read: {error}"))?;
        all.extend(
            read.into_manifests()
                .into_iter()
                .map(|manifest| Manifest { source: path.cloned().or(manifest.source), ..manifest }),
        );
    }
    Ok(all)
}
