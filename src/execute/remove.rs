//! The only deletes: of an assessed object, and of what one leaves behind.

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use super::{stateful, volume};
use crate::cluster::api::{Api, exactly};
use crate::kinds::deletion::Propagation;
use crate::kinds::volume::is_free_for;
use crate::kinds::workload::has_ended;
use crate::kinds::{Family, Kind};
use crate::model::object::{ObjectId, finalizers, is_terminating, listing, text};
use crate::plan;
use crate::plan::review::Assessed;

/// How often a delete is tried while status updates keep moving the object's resourceVersion.
const MAX_TRIES: usize = 20;
/// Without these, the garbage collector would delete what is to be orphaned, and a CRD would strand its objects.
const NEVER_CLEARED: [&str; 2] = ["orphan", "customresourcecleanup.apiextensions.k8s.io"];

/// Makes sure that the delete would pass admission, and that the object is still the one that was assessed.
pub(super) fn dry_run_delete(api: &Api, assessed: &Assessed) -> Result<()> {
    let Some(now) = assessed.unchanged(api)?.filter(|now| !is_terminating(now)) else { return Ok(()) };
    let id = ObjectId::of(&now);
    let dry_run = Some(vec!["All".to_owned()]);
    let options = DeleteOptions { dry_run, preconditions: None, ..exactly(&now, propagation(&now)) };
    let reply = api.server().delete(text(&now, "/apiVersion"), &id, &options)?;
    reply.map(drop).map_err(|status| anyhow!("cannot delete {id}: {}", api.refusal(&now, &status)))
}

fn propagation(object: &Value) -> Propagation {
    (Kind::of(object).propagation)(object)
}

/// Puts the object's data out of harm's way, and deletes it. It may take a while to go.
pub(super) fn delete(api: &Api, assessed: &Assessed) -> Result<()> {
    delete_with(api, assessed, propagation(assessed.object()))
}

/// The same, for a workload whose pods are handed over.
pub(super) fn orphan(api: &Api, assessed: &Assessed) -> Result<()> {
    delete_with(api, assessed, Propagation::Orphan)
}

fn delete_with(api: &Api, assessed: &Assessed, propagation: Propagation) -> Result<()> {
    let Some(now) = assessed.unchanged(api)? else { return Ok(()) };
    protect_data(api, &now)?;
    if is_terminating(&now) {
        return Ok(());
    }
    let id = ObjectId::of(&now);
    let family = Family::of(&now);
    match family {
        Family::StatefulSet => stateful::await_retention(api, &now)?,
        // A claim that is deleted while in use can neither go nor come back.
        Family::Claim => volume::await_unused(api, &now)?,
        _ => {}
    }
    send(api, &id, propagation, || {
        let Some(now) = assessed.unchanged(api)? else { return Ok(None) };
        // Whatever manages the volume can have reverted the policy during the wait.
        if family == Family::Claim {
            protect_data(api, &now)?;
        }
        Ok(Some(now))
    })?;
    api.say(&format!("deleted {id}"));
    Ok(())
}

fn protect_data(api: &Api, now: &Value) -> Result<()> {
    match Family::of(now) {
        Family::Claim => match plan::volume::named_by(api, now)? {
            Some(found) if is_free_for(&found, now) => volume::retain(api, &found),
            Some(_) | None => Ok(()),
        },
        Family::Volume => volume::retain(api, now),
        Family::StatefulSet if !is_terminating(now) => stateful::retain_claims(api, now),
        _ => Ok(()),
    }
}

/// Deletes what an assessed deletion or a copy has left behind, as long as `is_leftover` holds for it.
pub(super) fn delete_leftover(api: &Api, object: &Value, is_leftover: impl Fn(&Value) -> bool) -> Result<()> {
    let id = ObjectId::of(object);
    send(api, &id, Propagation::Background, || {
        let now = api.reread(object)?;
        ensure!(now.as_ref().is_none_or(&is_leftover), "{id} has changed hands since it was read");
        Ok(now.filter(|now| !is_terminating(now)))
    })
}

/// Deletes a pod that has done its last write, without waiting for the kubelet to notice that it has ended.
pub(super) fn delete_without_grace(api: &Api, pod: &Value) -> Result<()> {
    let id = ObjectId::of(pod);
    let mut options = exactly(pod, Propagation::Background);
    options.grace_period_seconds = Some(0);
    options.preconditions.get_or_insert_default().resource_version = None;
    match api.server().delete("v1", &id, &options)? {
        Err(status) if ![404, 409].contains(&status.code) => bail!("cannot delete {id}: {}", api.refusal(pod, &status)),
        Ok(_) | Err(_) => Ok(()),
    }
}

/// Deletes a ReplicaSet of a Deployment whose pods are handed over, and leaves the pods running.
pub(super) fn orphan_replica_set(api: &Api, set: &Value) -> Result<()> {
    send(api, &ObjectId::of(set), Propagation::Orphan, || Ok(api.reread(set)?.filter(|now| !is_terminating(now))))
}

/// Deletes one of Helm's records, as long as it is pending.
pub(super) fn delete_pending_record(api: &Api, id: &ObjectId) -> Result<()> {
    let is_pending = |record: &Value| text(record, "/metadata/labels/status").starts_with("pending-");
    let record = api.read("v1", id)?.filter(is_pending).context("the release has changed; run this again")?;
    let reply = api.server().delete("v1", id, &exactly(&record, Propagation::Background))?;
    reply.map_err(|status| anyhow!("cannot delete {id}: the server answered {}", status.code))?;
    api.say(&format!("deleted {id}"));
    Ok(())
}

/// Deletes exactly the version of the object that `read` has approved.
fn send(api: &Api, id: &ObjectId, propagation: Propagation, read: impl Fn() -> Result<Option<Value>>) -> Result<()> {
    for _ in 0..MAX_TRIES {
        let Some(now) = read()? else { return Ok(()) };
        let reply = api.server().delete(text(&now, "/apiVersion"), id, &exactly(&now, propagation))?;
        let Err(status) = reply else { return Ok(()) };
        ensure!([404, 409].contains(&status.code), "cannot delete {id}: {}", api.refusal(&now, &status));
    }
    bail!("cannot delete {id}: it changed before each of {MAX_TRIES} tries")
}

/// Waits for whatever has the object's name to go, if it is being deleted.
pub(super) fn await_name_free(api: &Api, object: &Value, clears_finalizers: bool) -> Result<()> {
    match api.by_name(object)? {
        Some(going) if is_terminating(&going) => await_gone(api, &going, clears_finalizers),
        Some(_) | None => Ok(()),
    }
}

/// Waits until a deleted object is really gone. Until then, an apply would succeed on the doomed one.
pub(super) fn await_gone(api: &Api, object: &Value, clears_finalizers: bool) -> Result<()> {
    let Some(now) = api.reread(object)? else { return Ok(()) };
    let id = ObjectId::of(object);
    ensure!(is_terminating(&now), "{id} is still there, and is not being deleted");
    protect_data(api, &now)?;
    let what = format!("{id} to go");
    let pending = || {
        Ok(api.reread(object)?.map(|now| match finalizers(&now).join(", ") {
            holders if holders.is_empty() => "it is terminating".to_owned(),
            holders => format!("it is held by {holders}"),
        }))
    };
    let Some(why) = api.poll(&what, pending)? else { return Ok(()) };
    let Some(now) = api.reread(object)? else { return Ok(()) };
    let gave_up = api.gave_up(&what, &why);
    if Family::of(&now) == Family::Claim {
        let mut pods = volume::users(api, &now)?;
        pods.retain(|pod| !has_ended(pod));
        ensure!(pods.is_empty(), "{gave_up}, and is in use by {}; stop that, and run this again", listing(&pods));
    }
    let (kept, cleared): (Vec<&str>, Vec<&str>) =
        finalizers(&now).iter().partition(|name| NEVER_CLEARED.contains(name));
    ensure!(!cleared.is_empty(), "{gave_up}; run this again to wait longer");
    ensure!(clears_finalizers, "{gave_up}; run this again to wait longer, or with --clear-finalizers");
    let metadata = json!({"resourceVersion": now["metadata"]["resourceVersion"], "finalizers": kept});
    api.patch(&now, json!({"metadata": metadata}))?;
    api.say(&format!("cleared the finalizers of {id}: {}", cleared.join(", ")));
    api.wait(&what, pending)
}
