//! The only deletes: of a verified object, and of what one leaves behind.

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json};

use super::api::Api;
use super::verify::Verified;
use super::{stateful, volume};
use crate::kinds::deletion::Propagation;
use crate::kinds::volume::is_free_for;
use crate::kinds::{Family, Kind};
use crate::model::object::{ObjectId, finalizers, is_terminating, listing, text};

/// How often a delete is tried while status updates keep moving the object's resourceVersion.
const MAX_TRIES: usize = 20;
/// Without these, the garbage collector would delete what is to be orphaned, and a CRD would strand its objects.
const NEVER_CLEARED: [&str; 2] = ["orphan", "customresourcecleanup.apiextensions.k8s.io"];

/// Makes sure that the delete would pass admission, and that the object is still the one that was verified.
pub(super) fn dry_run_delete(api: &Api, verified: &Verified) -> Result<()> {
    let Some(now) = verified.unchanged(api)?.filter(|now| !is_terminating(now)) else { return Ok(()) };
    let (id, options) = (ObjectId::of(&now), exactly(&now, propagation(&now)));
    let options = DeleteOptions { dry_run: Some(vec!["All".to_owned()]), preconditions: None, ..options };
    let reply = api.cluster().delete(text(&now, "/apiVersion"), &id, &options)?;
    reply.map(drop).map_err(|status| anyhow!("cannot delete {id}: {}", api.refusal(&now, &status)))
}

fn propagation(object: &Value) -> Propagation {
    (Kind::of(object).propagation)(object)
}

/// The options that delete this version of this object, and no other.
pub(crate) fn exactly(object: &Value, propagation: Propagation) -> DeleteOptions {
    let field = |key: &str| object["metadata"][key].as_str().map(str::to_owned);
    DeleteOptions {
        preconditions: Some(Preconditions { uid: field("uid"), resource_version: field("resourceVersion") }),
        propagation_policy: Some(format!("{propagation:?}")),
        ..DeleteOptions::default()
    }
}

/// Puts the object's data out of harm's way, and deletes it. It may take a while to go.
pub(super) fn delete(api: &Api, verified: &Verified) -> Result<()> {
    delete_with(api, verified, propagation(verified.object()))
}

/// The same, for a workload whose pods are handed over.
pub(super) fn orphan(api: &Api, verified: &Verified) -> Result<()> {
    delete_with(api, verified, Propagation::Orphan)
}

fn delete_with(api: &Api, verified: &Verified, propagation: Propagation) -> Result<()> {
    let Some(now) = verified.unchanged(api)? else { return Ok(()) };
    protect(api, &now)?;
    if is_terminating(&now) {
        return Ok(());
    }
    let id = ObjectId::of(&now);
    match Family::of(&now) {
        Family::StatefulSet => stateful::await_retention(api, &now)?,
        // A claim that is deleted while in use can neither go nor come back.
        Family::Claim => volume::await_unused(api, &now)?,
        _ => {}
    }
    send(api, &id, propagation, || {
        let now = verified.unchanged(api)?;
        // Whatever manages the volume can have reverted the policy during the wait.
        if let Some(now) = now.as_ref().filter(|now| Family::of(now) == Family::Claim) {
            protect(api, now)?;
        }
        Ok(now)
    })?;
    api.say(&format!("deleted {id}"));
    Ok(())
}

fn protect(api: &Api, now: &Value) -> Result<()> {
    match Family::of(now) {
        Family::Claim => match volume::named_by(api, now)?.filter(|found| is_free_for(found, now)) {
            Some(found) => volume::retain(api, &found),
            None => Ok(()),
        },
        Family::Volume => volume::retain(api, now),
        Family::StatefulSet if !is_terminating(now) => stateful::retain_claims(api, now),
        _ => Ok(()),
    }
}

/// Deletes a pod or a volume that a verified deletion has left behind, while `still` holds for it.
pub(super) fn delete_leftover(api: &Api, object: &Value, still: impl Fn(&Value) -> bool) -> Result<()> {
    let id = ObjectId::of(object);
    send(api, &id, Propagation::Background, || {
        let now = api.reread(object)?;
        ensure!(now.as_ref().is_none_or(&still), "{id} has changed hands since it was read");
        Ok(now.filter(|now| !is_terminating(now)))
    })
}

/// Deletes a pod that has done its last write, without waiting for the kubelet to notice that it has ended.
pub(super) fn delete_without_grace(api: &Api, pod: &Value) -> Result<()> {
    let (id, mut options) = (ObjectId::of(pod), exactly(pod, Propagation::Background));
    options.grace_period_seconds = Some(0);
    options.preconditions.get_or_insert_default().resource_version = None;
    match api.cluster().delete("v1", &id, &options)? {
        Err(status) if ![404, 409].contains(&status.code) => bail!("cannot delete {id}: {}", api.refusal(pod, &status)),
        _ => Ok(()),
    }
}

/// Deletes a ReplicaSet of a Deployment whose pods are handed over, and leaves the pods running.
pub(super) fn orphan_leftover(api: &Api, set: &Value) -> Result<()> {
    send(api, &ObjectId::of(set), Propagation::Orphan, || Ok(api.reread(set)?.filter(|now| !is_terminating(now))))
}

/// Deletes exactly the version of the object that `read` has approved.
fn send(api: &Api, id: &ObjectId, propagation: Propagation, read: impl Fn() -> Result<Option<Value>>) -> Result<()> {
    for _ in 0..MAX_TRIES {
        let Some(now) = read()? else { return Ok(()) };
        let reply = api.cluster().delete(text(&now, "/apiVersion"), id, &exactly(&now, propagation))?;
        let Err(status) = reply else { return Ok(()) };
        ensure!([404, 409].contains(&status.code), "cannot delete {id}: {}", api.refusal(&now, &status));
    }
    bail!("cannot delete {id}: it changed before each of {MAX_TRIES} tries")
}

/// Waits until a deleted object is really gone. Until then, an apply would succeed on the doomed one.
pub(super) fn await_gone(api: &Api, object: &Value, clear_finalizers: bool) -> Result<()> {
    let Some(now) = api.reread(object)? else { return Ok(()) };
    let id = ObjectId::of(object);
    ensure!(is_terminating(&now), "{id} is still there, and is not being deleted");
    protect(api, &now)?;
    let what = format!("{id} to go");
    let pending = || {
        Ok(api.reread(object)?.map(|now| match finalizers(&now).join(", ") {
            held if held.is_empty() => "it is terminating".to_owned(),
            held => format!("it is held by {held}"),
        }))
    };
    let Some(why) = api.poll(&what, pending)? else { return Ok(()) };
    let Some(now) = api.reread(object)? else { return Ok(()) };
    let pods = if Family::of(&now) == Family::Claim { volume::running_users(api, &now)? } else { Vec::new() };
    let gave_up = api.gave_up(&what, &why);
    ensure!(pods.is_empty(), "{gave_up}, and is in use by {}; stop that, and run this again", listing(&pods));
    let (kept, cleared): (Vec<&str>, Vec<&str>) = finalizers(&now).iter().partition(|own| NEVER_CLEARED.contains(own));
    ensure!(!cleared.is_empty(), "{gave_up}; run this again to wait longer");
    ensure!(clear_finalizers, "{gave_up}; run this again to wait longer, or with --clear-finalizers");
    let metadata = json!({"resourceVersion": now["metadata"]["resourceVersion"], "finalizers": kept});
    api.patch(&now, json!({"metadata": metadata}))?;
    api.say(&format!("cleared the finalizers of {id}: {}", cleared.join(", ")));
    api.wait(&what, pending)
}
