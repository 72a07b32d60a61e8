//! Claims and volumes: whether they can go, and whether their successors can bind.

use anyhow::Result;
use serde_json::Value;

use super::{Review, Scene, Swap};
use crate::object::{ObjectId, is_terminating, text};
use crate::recreate::api::{finalizers, name, uid};
use crate::recreate::kinds::{CLAIM, Kind, VOLUME, listing};
use crate::recreate::volume;

const CLASS: &str = "/spec/storageClassName";

/// Gives the uids of the workloads that must go before the claim can.
pub(super) fn claim(scene: &Scene, review: &mut Review) -> Result<Vec<String>> {
    let Swap { current, next, restores, .. } = scene.swap;
    let named = text(current, "/spec/volumeName");
    match volume::named_by(scene.api, current)? {
        None if named.is_empty() => review.note("It has no volume."),
        None => review.note(format!("Its volume {named} no longer exists.")),
        Some(found) if !volume::is_free_for(&found, current) => {
            review.note(format!("Its volume {named} belongs to another claim now, and is left alone."));
        }
        Some(found) => {
            review.needs(scene, &["patch"], &found)?;
            let (size, policy) = (text(&found, "/spec/capacity/storage"), volume::policy(&found));
            let change = if policy == "Retain" { String::new() } else { ", and is set to Retain first".into() };
            review.risk(scene, &format!("Its volume {named} holds {size}, has the reclaim policy {policy}{change}."));
            if is_terminating(&found) {
                review.risk(scene, "The volume is being deleted: its storage stays, but no restore can bind it again.");
            }
            let stays = !scene.all.iter().any(|other| uid(&other.current) == uid(&found));
            let class = &next.body["spec"]["storageClassName"];
            let differs = class.is_string() && class != text(&found, CLASS);
            if stays && differs && !restores && text(&next.body, "/spec/volumeName") == named {
                review.refuse(format!("Its successor names the same volume, which is not of the class {class}."));
            }
            review.volume = Some(found);
        }
    }
    if !restores {
        class_exists(scene, review, &next.body, current)?;
    }
    if is_terminating(current) {
        review.note(format!("It is already being deleted, and is held by {}.", finalizers(current).join(", ")));
    }

    let (mut holders, mut strangers): (Vec<String>, Vec<Value>) = Default::default();
    for pod in volume::users(scene.api, current)? {
        let mut line = scene.owners.above(&pod)?;
        line.insert(uid(&pod).to_owned());
        let mut workloads = scene.all.iter().map(|other| &other.current).filter(|other| Kind::of(other).runs_pods());
        match workloads.find(|workload| line.contains(uid(workload))) {
            Some(workload) => holders.push(uid(workload).to_owned()),
            None if is_terminating(&pod) => {}
            None => strangers.push(pod),
        }
    }
    if !strangers.is_empty() {
        let text = format!("It cannot go while {} uses it; scale that down first.", listing(&strangers));
        // One that is going anyway is better off with its volume retained.
        if is_terminating(current) { review.note(text) } else { review.refuse(text) }
    }
    Ok(holders)
}

/// Gives the uid of the claim that must go before the volume can.
pub(super) fn volume(scene: &Scene, review: &mut Review) -> Result<Option<String>> {
    let current = &scene.swap.current;
    review.risk(scene, "It is set to Retain first, so the storage behind it stays as it is.");
    let (home, claim) = (text(current, "/spec/claimRef/namespace"), text(current, "/spec/claimRef/name"));
    let holder = text(current, "/spec/claimRef/uid");
    if holder.is_empty() || scene.all.iter().any(|other| uid(&other.current) == holder) {
        return Ok(Some(holder.to_owned()));
    }
    let id = ObjectId::new("", CLAIM, Some(home), claim);
    if scene.api.get("v1", &id)?.is_some_and(|claim| uid(&claim) == holder) {
        review.refuse(format!("It cannot go while {id} is bound to it."));
    }
    Ok(None)
}

/// The server takes a claim of any class, and it then stays Pending. `claim` may be a template.
pub(super) fn class_exists(scene: &Scene, review: &mut Review, claim: &Value, earlier: &Value) -> Result<()> {
    let class = text(claim, CLASS);
    if class.is_empty() || class == text(earlier, CLASS) {
        return Ok(());
    }
    let Some(classes) = scene.api.list("storage.k8s.io/v1", "StorageClass", None)? else {
        review.risk(scene, &format!("This user may not list StorageClasses, so {class:?} may not exist."));
        return Ok(());
    };
    let provides = |object: &Value| match text(object, "/kind") {
        "StorageClass" => name(object) == class,
        // Volumes made by hand need no object for their class.
        VOLUME => text(object, CLASS) == class && object["status"]["phase"].as_str().is_none_or(|is| is == "Available"),
        _ => false,
    };
    if !classes.iter().chain(scene.stream).any(provides)
        && !scene.api.list("v1", VOLUME, None)?.iter().flatten().any(provides)
    {
        review.refuse(format!(
            "There is no StorageClass {class:?}, nor a free volume of it, so no new claim would bind."
        ));
    }
    Ok(())
}
