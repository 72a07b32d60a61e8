//! Whether this user can create the new object, and could bring the old one back.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Review, Scene, Swap};
use crate::object::{at, items, text};
use crate::quantity::Quantity;
use crate::recreate::api::{is_success, namespace, write_of};
use crate::recreate::kinds::Kind;
use crate::recreate::revive;
use crate::recreate::stateful::SIZE;
use crate::server::{Verb, Write};
use crate::service::without_ports_of;

pub(super) fn check(scene: &Scene, review: &mut Review) -> Result<()> {
    let Swap { current, next, restores, .. } = scene.swap;
    review.needs(scene, &["delete", "create", "patch"], current)?;
    if !review.obstacles.is_empty() {
        return Ok(());
    }
    if let Some(why) = refusal(scene, next)? {
        review.refuse(format!("Its successor cannot be created: {why}."));
    } else if let Some(why) = refusal(scene, &revive::creation(current))?.filter(|_| !restores) {
        review.risk(scene, &format!("It could not be restored: {why}."));
    }
    if next.verb != Verb::Create {
        // Server-side apply refuses what a create only warns of, such as a key that is listed twice.
        let reply = scene.api.dry_run(&Write { verb: Verb::Apply { force: true }, ..next.clone() })?;
        if reply.code == 500 {
            review.refuse(format!("Its successor cannot be applied: {}.", scene.api.refusal(&next.body, &reply)));
        }
    }
    Ok(())
}

/// Why the server would refuse this create once the current object has gone.
fn refusal(scene: &Scene, write: &Write) -> Result<Option<String>> {
    let current = &scene.swap.current;
    let body = without_ports_of(&write.body, current);
    let reply = scene.api.dry_run(&Write { verb: Verb::Create, body, ..write.clone() })?;
    let passes = is_success(&reply)
        || reply.body["reason"] == "AlreadyExists"
        || (reply.code == 403 && fits_quota_without(current, text(&reply.body, "/message")) == Some(true));
    Ok((!passes).then(|| scene.api.refusal(&write.body, &reply)))
}

/// Reads `exceeded quota: NAME, requested: K=V,…, used: K=V,…, limited: K=V,…`, which has no structured form.
fn fits_quota_without(current: &Value, message: &str) -> Option<bool> {
    let (_, amounts) = message.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
    let (requested, rest) = amounts.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    let amount = |list: &str, key: &str| {
        let value = list.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
        Some(Quantity::parse(value)?.0)
    };
    requested.split(',').try_fold(true, |fits, pair| {
        let (key, _) = pair.split_once('=')?;
        let after = amount(used, key)?.saturating_add(amount(requested, key)?) - share(current, key)?;
        Some(fits && after <= amount(limited, key)?)
    })
}

/// How much of a quota's resource an object takes up.
fn share(object: &Value, resource: &str) -> Option<i128> {
    let count = |count: usize| Some(Quantity::of(&json!(count))?.0);
    let resource = match resource.split_once(".storageclass.storage.k8s.io/") {
        Some((class, _)) if class != text(object, "/spec/storageClassName") => return Some(0),
        Some((_, resource)) => resource,
        None => resource,
    };
    match (Kind::of(object), resource) {
        (Kind::Claim, "requests.storage") => Some(Quantity::of(at(object, SIZE))?.0),
        (Kind::Service, "services.loadbalancers") => count(usize::from(object["spec"]["type"] == "LoadBalancer")),
        (Kind::Service, "services.nodeports") => {
            count(items(object, "/spec/ports").iter().filter(|port| port["nodePort"].is_u64()).count())
        }
        (Kind::Pod, _) if !resource.ends_with("pods") => {
            let (side, name) = resource.split_once('.').unwrap_or(("requests", resource));
            let containers = items(object, "/spec/containers").iter();
            Some(
                containers.filter_map(|container| Quantity::of(&container["resources"][side][name])).map(|q| q.0).sum(),
            )
        }
        _ => count(1),
    }
}

/// A user who deletes the binding that gives them their rights can create neither its successor nor itself.
pub(super) fn binding(scene: &Scene, review: &mut Review) -> Result<()> {
    let current = &scene.swap.current;
    let question = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let reply = scene.api.dry_run(&write_of(&question, Verb::Create, question.clone()))?;
    let (user, groups) =
        (text(&reply.body, "/status/userInfo/username"), items(&reply.body, "/status/userInfo/groups"));
    let is_user = |subject: &Value| match text(subject, "/kind") {
        "Group" => groups.contains(&subject["name"]),
        "ServiceAccount" => {
            let home = subject["namespace"].as_str().or(namespace(current)).unwrap_or_default();
            user == format!("system:serviceaccount:{home}:{}", text(subject, "/name"))
        }
        _ => subject["name"] == user,
    };
    if items(current, "/subjects").iter().any(is_user) && !groups.contains(&json!("system:masters")) {
        review.risk(scene, "It gives rights to this very user, who may be unable to create it again without them.");
    }
    review.note("Its subjects lack its rights for a moment.");
    Ok(())
}
