//! Judges the upgrade or rollback that a new release record announces.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::Value;

use super::anonymous::Anonymous;
use crate::check::check_with;
use crate::cluster::{Cluster, Record, Requester};
use crate::host::helm::request as helm_request;
use crate::live::Live;
use crate::live::server::Server;
use crate::manifest::{Manifest, Stream};
use crate::model::helm::{self, ReleaseId};
use crate::model::lookup::{Query, Reader};
use crate::model::object::{ObjectId, items, text};
use crate::model::outcome::Outcome;
use crate::policy::{Applier, Probe};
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

/// A release record that announces an upgrade or a rollback.
pub(super) struct PendingRelease {
    pub(super) release: ReleaseId,
    pub(super) is_rollback: bool,
    kind: &'static str,
    stored: Value,
}

impl PendingRelease {
    /// None for any other object, and for the record of a first install.
    pub(super) fn of(stored: Value, namespace: &str) -> Option<Self> {
        let id = ObjectId::of(&stored);
        let kind = ["Secret", "ConfigMap"].into_iter().find(|kind| id.is("", kind))?;
        let label = |key: &str| stored["metadata"]["labels"][key].as_str();
        let is_rollback = match (label("owner")?, label("status")?) {
            ("helm", "pending-upgrade") => false,
            ("helm", "pending-rollback") => true,
            _ => return None,
        };
        let release = ReleaseId { namespace: namespace.to_owned(), name: label("name")?.to_owned() };
        Some(Self { release, is_rollback, kind, stored })
    }

    /// The record of the revision before this one.
    fn predecessor(&self) -> Option<ObjectId> {
        let revision = text(&self.stored, "/metadata/labels/version").parse::<u32>().ok()?.checked_sub(1)?;
        Some(ObjectId::new(
            "",
            self.kind,
            Some(&self.release.namespace),
            &helm::record_name(&self.release.name, revision),
        ))
    }

    /// A program that embeds Helm applies under its own name, which the server has noted on the record. Helm's own
    /// and Flux's are told from the live objects.
    fn field_manager(&self) -> Option<String> {
        let manager = text(items(&self.stored, "/metadata/managedFields").first()?, "/manager");
        let is_known = ["helm", "kubectl"].iter().any(|known| manager.to_lowercase().starts_with(known));
        (!is_known).then(|| manager.to_owned())
    }
}

impl Gate {
    /// The error says why the upgrade cannot be judged.
    pub(super) fn judge(&self, pending: &PendingRelease, user: UserInfo, timeout: Duration) -> Result<Outcome, String> {
        let record = Record::unpack(&pending.stored, MAX_RECORD_BYTES)?;
        let manifests = manifests(&record)?;
        let mut run = self.request_for(pending, &record);
        drop(record);
        let cluster = self.cluster.on_behalf_of(Requester::new(user, pending.kind, MAX_RECORD_BYTES), timeout);
        let mut live = Live::default();
        // An upgrade starts from the deployed revision, but a rollback from the last, and removes what that added.
        if let Some(last) = pending.predecessor()
            && pending.is_rollback
        {
            cluster.look_up(&[Query::Release(pending.release.clone())], &mut live).map_err(|why| why.to_string())?;
            if let Some(stored) = cluster.get("v1", &last).map_err(|why| why.to_string())?.present() {
                Record::unpack(&stored, MAX_RECORD_BYTES)?.add_manifests(&pending.release, &mut live);
            }
        }
        if self.knows_caller {
            return check_with(&manifests, &mut live, &run, Some(&cluster)).map_err(|why| why.to_string());
        }
        let anonymous = Anonymous::new(&cluster);
        anonymous.clear(&mut live);
        run.policy.probe = Some(Probe::None);
        check_with(&manifests, &mut live, &run, Some(&anonymous)).map_err(|why| why.to_string())
    }

    /// The record does not tell Helm's flags, so those that let an upgrade pass are taken to be given.
    fn request_for(&self, pending: &PendingRelease, record: &Record) -> Request {
        let method = if record.apply_method.is_empty() { Applier::Helm3 } else { Applier::Helm4 };
        let mut request = helm_request::of_any_helm(self.request.without_remedies(), method);
        request.policy.probe.get_or_insert(Probe::Suspects);
        request.purpose.is_vetted = true;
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
