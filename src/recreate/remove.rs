//! The only deletes: of a verified object, and of what one leaves behind.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::api::{Api, finalizers, is_success, uid};
use super::kinds::{Kind, listing, propagation};
use super::verify::Verified;
use super::{stateful, volume};
use crate::object::{ObjectId, is_terminating, text};

/// How often a delete is tried while status updates keep moving the object's resourceVersion.
const MAX_TRIES: usize = 20;
/// Without these, the garbage collector would delete what is to be orphaned, and a CRD would strand its objects.
const NEVER_CLEARED: [&str; 2] = ["orphan", "customresourcecleanup.apiextensions.k8s.io"];

/// Makes sure that the delete would pass admission, and that the object is still the one that was verified.
pub(super) fn rehearse(api: &Api, verified: &Verified) -> Result<()> {
    let Some(now) = verified.unchanged(api)?.filter(|now| !is_terminating(now)) else { return Ok(()) };
    let options = json!({"dryRun": ["All"], "propagationPolicy": propagation(&now)});
    let reply = api.cluster().delete(text(&now, "/apiVersion"), &ObjectId::of(&now), &options)?;
    ensure!(is_success(&reply), "cannot delete {}: {}", ObjectId::of(&now), api.refusal(&now, &reply));
    Ok(())
}

/// Puts the object's data out of harm's way, and deletes it. It may take a while to go.
pub(super) fn delete(api: &Api, verified: &Verified) -> Result<()> {
    let Some(now) = verified.unchanged(api)? else { return Ok(()) };
    protect(api, &now)?;
    if is_terminating(&now) {
        return Ok(());
    }
    let id = ObjectId::of(&now);
    match Kind::of(&now) {
        Kind::StatefulSet => stateful::await_retention(api, &now)?,
        // A claim that is deleted while in use can neither go nor come back.
        Kind::Claim => api.wait(&format!("{id} to fall out of use"), || {
            Ok(Some(volume::users(api, &now)?).filter(|pods| !pods.is_empty()).map(|pods| listing(&pods)))
        })?,
        _ => {}
    }
    send(api, &id, propagation(&now), || {
        let now = verified.unchanged(api)?;
        // Whatever manages the volume can have reverted the policy during the wait.
        if let Some(now) = now.as_ref().filter(|now| Kind::of(now) == Kind::Claim) {
            protect(api, now)?;
        }
        Ok(now)
    })?;
    api.say(&format!("deleted {id}"));
    Ok(())
}

fn protect(api: &Api, now: &Value) -> Result<()> {
    match Kind::of(now) {
        Kind::Claim => match volume::named_by(api, now)?.filter(|found| volume::is_free_for(found, now)) {
            Some(found) => volume::retain(api, &found),
            None => Ok(()),
        },
        Kind::Volume => volume::retain(api, now),
        Kind::StatefulSet if !is_terminating(now) => stateful::retain_claims(api, now),
        _ => Ok(()),
    }
}

/// Deletes a pod or a volume that a verified deletion has left behind, while `still` holds for it.
pub(super) fn delete_leftover(api: &Api, object: &Value, still: impl Fn(&Value) -> bool) -> Result<()> {
    let id = ObjectId::of(object);
    send(api, &id, "Background", || {
        let now = api.reread(object)?;
        ensure!(now.as_ref().is_none_or(&still), "{id} has changed hands since it was read");
        Ok(now.filter(|now| !is_terminating(now)))
    })
}

/// Deletes exactly the version of the object that `read` has approved.
fn send(api: &Api, id: &ObjectId, propagation: &str, read: impl Fn() -> Result<Option<Value>>) -> Result<()> {
    for _ in 0..MAX_TRIES {
        let Some(now) = read()? else { return Ok(()) };
        let preconditions = json!({"uid": uid(&now), "resourceVersion": now["metadata"]["resourceVersion"]});
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        let reply = api.cluster().delete(text(&now, "/apiVersion"), id, &options)?;
        if is_success(&reply) {
            return Ok(());
        }
        ensure!([404, 409].contains(&reply.code), "cannot delete {id}: {}", api.refusal(&now, &reply));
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
    let holdup = || {
        Ok(api.reread(object)?.map(|now| match finalizers(&now).join(", ") {
            held if held.is_empty() => "it is terminating".to_owned(),
            held => format!("it is held by {held}"),
        }))
    };
    let Some(why) = api.poll(&what, holdup)? else { return Ok(()) };
    let Some(now) = api.reread(object)? else { return Ok(()) };
    let pods = if Kind::of(&now) == Kind::Claim { volume::running_users(api, &now)? } else { Vec::new() };
    let gave_up = api.gave_up(&what, &why);
    ensure!(pods.is_empty(), "{gave_up}, and is in use by {}; stop that, and run this again", listing(&pods));
    let (kept, cleared): (Vec<&str>, Vec<&str>) = finalizers(&now).iter().partition(|own| NEVER_CLEARED.contains(own));
    ensure!(!cleared.is_empty(), "{gave_up}; run this again to wait longer");
    ensure!(clear_finalizers, "{gave_up}; run this again to wait longer, or with --clear-finalizers");
    let metadata = json!({"resourceVersion": now["metadata"]["resourceVersion"], "finalizers": kept});
    api.patch(&now, json!({"metadata": metadata}))?;
    api.say(&format!("cleared the finalizers of {id}: {}", cleared.join(", ")));
    api.wait(&what, holdup)
}
