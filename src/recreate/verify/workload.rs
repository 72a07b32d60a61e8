//! What replacing a workload, or something that it mounts, does to its pods and claims.

use anyhow::Result;
use serde_json::Value;

use super::{Review, Scene, Swap, storage};
use crate::object::{at, items, text};
use crate::recreate::api::{is_success, name, namespace, patch_of};
use crate::recreate::kinds::{CLAIM, Kind, has_ended, listing, uses};
use crate::recreate::stateful::{self, Growth, RETENTION, SIZE};

const WORKLOADS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
];

/// A workload whose pods go with it.
pub(super) fn disposable(scene: &Scene, review: &mut Review) {
    let Swap { current, restores, .. } = scene.swap;
    review.note(match Kind::of(current) {
        Kind::Job if *restores => "Its pods are deleted with it.",
        Kind::Job if has_ended(current) => "Its pods and their logs are deleted with it, and the new Job runs again.",
        Kind::Job => "It has not ended. Its pods are stopped, and the new Job starts from the beginning.",
        Kind::Pod => "Downtime: it is stopped, and is down until the new pod is ready.",
        _ => "Downtime: all its pods are stopped, and it serves nothing until the new ones are ready.",
    });
    note_replicas(scene, review);
}

/// An autoscaler's count survives an update, but not a create.
fn note_replicas(scene: &Scene, review: &mut Review) {
    let running = scene.swap.current["spec"]["replicas"].as_u64().unwrap_or(1);
    if scene.swap.next.body["spec"]["replicas"].is_null() && running != 1 {
        review.note(format!("The manifest sets no replicas, so it starts with 1 where it has {running}."));
    }
}

pub(super) fn stateful_set(scene: &Scene, review: &mut Review) -> Result<()> {
    let (current, next) = (&scene.swap.current, &scene.swap.next.body);
    let pods = stateful::pods(scene.api, current)?;
    let (kept, stopped): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| !review.goes_first && stateful::adopts(next, pod));
    if !kept.is_empty() {
        review.note(format!("These keep running, and its successor adopts them: {}.", listing(kept)));
    }
    if let Some(pod) = stopped.first() {
        review.needs(scene, &["delete"], pod)?;
        let why = if review.goes_first { "use a claim that is replaced" } else { "do not fit its successor" };
        review.note(format!("Downtime: these {why}, and are stopped: {}.", listing(stopped)));
    }
    note_replicas(scene, review);

    let claims = scene.api.all(CLAIM, namespace(current))?;
    let of_template = |template: &Value| stateful::claims_of(current, template, &claims);
    let own: Vec<_> = stateful::templates(current).iter().flat_map(of_template).collect();
    if !own.is_empty() {
        review.note(format!("Its claims stay: {}.", listing(own)));
    }
    scale_down(scene, review, &claims);
    for template in stateful::templates(current) {
        if stateful::templates(next).iter().all(|new| name(new) != name(template)) && !of_template(template).is_empty()
        {
            review.note(format!("The claims of the template {} are no longer mounted.", name(template)));
        }
    }
    for template in stateful::templates(next).iter().filter(|_| !scene.swap.restores) {
        let earlier =
            stateful::templates(current).iter().find(|old| name(old) == name(template)).unwrap_or(&Value::Null);
        storage::class_exists(scene, review, template, earlier)?;
        let class = |template: &Value| text(template, "/spec/storageClassName").to_owned();
        if class(template) != class(earlier) && !of_template(template).is_empty() {
            review.note(format!("The existing claims of the template {} keep their storage class.", name(template)));
        }
        if stateful::is_smaller(earlier, at(template, SIZE)) {
            for claim in of_template(template) {
                growth(scene, review, claim, at(template, SIZE))?;
            }
        }
    }
    Ok(())
}

/// A successor with `whenScaled: Delete` deletes the claims of the pods that it adopts but does not want.
fn scale_down(scene: &Scene, review: &mut Review, claims: &[Value]) {
    let (current, next) = (&scene.swap.current, &scene.swap.next.body);
    let wants = |set: &Value, ordinal: u64| {
        let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        ordinal.checked_sub(start).is_some_and(|nth| nth < set["spec"]["replicas"].as_u64().unwrap_or(1))
    };
    let is_dropped = |claim: &&Value| {
        let prefixes = stateful::templates(next).iter().map(|template| format!("{}-{}", name(template), name(next)));
        prefixes.filter_map(|prefix| stateful::ordinal(claim, &prefix)).any(|n| wants(current, n) && !wants(next, n))
    };
    let dropped: Vec<_> = claims.iter().filter(is_dropped).collect();
    if at(next, RETENTION)["whenScaled"] == "Delete" && !dropped.is_empty() {
        let names = listing(dropped);
        review.risk(scene, &format!("Its successor has fewer replicas and whenScaled: Delete, so it deletes {names}."));
    }
}

/// The server knows best whether a claim can grow: that takes its class, its phase, the quota and the user's rights.
fn growth(scene: &Scene, review: &mut Review, claim: &Value, size: &Value) -> Result<()> {
    if !stateful::is_smaller(claim, size) {
        return Ok(());
    }
    let reply = scene.api.dry_run(&patch_of(claim, stateful::growth_patch(size)))?;
    let (claim_name, from) = (name(claim), text(claim, SIZE));
    if is_success(&reply) {
        review.note(format!("Claim {claim_name} grows from {from} to {}.", text(&reply.body, SIZE)));
        review.growth.push(Growth { claim: claim_name.to_owned(), size: size.clone() });
    } else if claim["status"]["phase"] != "Bound" {
        review.note(format!("Claim {claim_name} stays at {from}: only a bound claim can grow."));
    } else if text(&reply.body, "/message").contains("must support resize") {
        review.note(format!("Claim {claim_name} stays at {from}: its storage class does not allow expansion."));
    } else {
        review.refuse(format!("Claim {claim_name} cannot grow: {}.", scene.api.refusal(claim, &reply)));
    }
    Ok(())
}

/// A ConfigMap or a Secret.
pub(super) fn config(scene: &Scene, review: &mut Review) -> Result<()> {
    let current = &scene.swap.current;
    let (mut users, mut unread): (Vec<Value>, Vec<&str>) = Default::default();
    for (api_version, kind) in WORKLOADS {
        match scene.api.list(api_version, kind, namespace(current))? {
            Some(workloads) => users.extend(workloads.into_iter().filter(|workload| uses(workload, current))),
            None => unread.push(kind),
        }
    }
    let made_by_listed =
        |owner: &Value| owner["kind"] == "ReplicaSet" || WORKLOADS.iter().any(|(_, kind)| owner["kind"] == *kind);
    users.retain(|user| !items(user, "/metadata/ownerReferences").iter().any(made_by_listed));
    if !users.is_empty() {
        review.note(format!("These use it, and keep the old content until their pods restart: {}.", listing(&users)));
    } else if unread.is_empty() {
        review.note("No workload uses it.");
    }
    if !unread.is_empty() {
        review.note(format!("These kinds may use it too, but cannot be listed: {}.", unread.join(", ")));
    }
    Ok(())
}
