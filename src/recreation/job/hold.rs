//! How the Job sees that its applier has halted, and lets it go on.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::intent::{ChangeAction, JobIntent, ObjectName};
use super::{manifests, work};
use crate::cluster::api::Api;
use crate::live::server::Verb;
use crate::model::gitops;
use crate::model::lookup::{Lookup, Reader};
use crate::model::object::{ObjectId, annotation, items, text};
use crate::plan::write_of;

/// The applier can get its hold long after the Job has started, since it waits for what it depends on.
const PATIENCE: Duration = Duration::from_secs(3600);
/// On a HelmRelease that a Job has suspended, with the Job's name.
const SUSPENDED_BY: &str = "holdfast/suspended-by";

/// An applier that is not held would give a missing claim an empty volume.
pub(super) fn await_halt(mut api: Api, applier: &ObjectName, job: &str) -> Result<()> {
    api.patience = PATIENCE;
    api.wait(&format!("{} to be held", applier.id()), || match api.get(&applier.api_version, &applier.id())? {
        Lookup::Present(object) if !is_held(&object, job) => Ok(Some("it has not halted at its hold".to_owned())),
        Lookup::Present(_) | Lookup::Absent => Ok(None),
        Lookup::Unknown(why) => bail!("cannot tell whether {} is held: {why}", applier.id()),
    })
}

/// Whether a HelmRelease or a Kustomization has the hold, and its controller has come to a halt at it.
fn is_held(applier: &Value, name: &str) -> bool {
    let conditions = items(applier, "/status/conditions");
    let has_halted = conditions.iter().any(|condition| {
        let is_current = condition["observedGeneration"] == applier["metadata"]["generation"];
        condition["type"] == "Ready" && is_current && text(condition, "/message").contains(name)
    });
    // With no condition, no controller has ever worked on it.
    applier["spec"].to_string().contains(name)
        && (has_halted || conditions.is_empty() || applier["spec"]["suspend"] == true)
}

/// Keeps the HelmReleases that are to be pruned from correcting drift, and from upgrading.
pub(super) fn suspend_releases(api: &Api, intent: &JobIntent) -> Result<()> {
    for release in work::present(intent, ChangeAction::Suspend, api)? {
        if release["spec"]["suspend"] == true {
            continue;
        }
        api.patch(
            &release,
            json!({"metadata": {"annotations": {SUSPENDED_BY: intent.name}}, "spec": {"suspend": true}}),
        )?;
        api.wait(&format!("{} to come to rest", ObjectId::of(&release)), || {
            let now = api.reread(&release)?.unwrap_or_default();
            let is_at_work = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "Unknown";
            Ok(items(&now, "/status/conditions").iter().any(is_at_work).then(|| "Helm is at work".to_owned()))
        })?;
    }
    Ok(())
}

/// Flux does not uninstall a release that is suspended.
pub(super) fn resume_releases(api: &Api, intent: &JobIntent) -> Result<()> {
    for release in work::present(intent, ChangeAction::Suspend, api)? {
        if annotation(&release, SUSPENDED_BY).is_some() {
            api.patch(&release, json!({"metadata": {"annotations": {SUSPENDED_BY: null}}, "spec": {"suspend": null}}))?;
        }
    }
    Ok(())
}

pub(super) fn is_lifted(api: &Api, intent: &JobIntent) -> Result<bool> {
    Ok(api.read("v1", &intent.release_id())?.is_some())
}

/// The ConfigMap goes with the Job's account, and so stays if only the Job is deleted and run again.
pub(super) fn lift(api: &Api, intent: &JobIntent) -> Result<()> {
    let id = intent.release_id();
    let mut metadata =
        json!({"name": id.name, "namespace": id.namespace, "labels": {"reconcile.fluxcd.io/watch": "Enabled"}});
    if let Some(account) = api.read("v1", &ObjectId { kind: "ServiceAccount".to_owned(), ..id })? {
        metadata["ownerReferences"] = manifests::owned_by(&account);
    }
    // A Kustomization would take any key for a variable.
    let is_for_release = intent.applier.as_ref().is_some_and(|applier| gitops::is_helm_release(&applier.id()));
    let data = if is_for_release { json!({"values.yaml": ""}) } else { json!({}) };
    let release = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    api.send("create", &write_of(&release, Verb::Create, release.clone())).map(drop)
}
