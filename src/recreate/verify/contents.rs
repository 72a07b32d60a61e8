//! What would be deleted along with an object: custom resources, a namespace's objects, owned claims.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::{Review, Scene, is_same};
use crate::object::{ObjectId, items, text};
use crate::recreate::api::{Api, finalizers, name, namespace as namespace_of, uid};
use crate::recreate::kinds::{CLAIM, Kind, listing};

/// What Kubernetes puts into every namespace.
const FURNITURE: [(&str, &str); 2] = [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];

/// The objects that go with a CRD or a namespace. None if they cannot all be read.
fn read(api: &Api, object: &Value) -> Result<Option<Vec<Value>>> {
    match Kind::of(object) {
        Kind::Definition => {
            let served = items(object, "/spec/versions").iter().filter(|version| version["served"] == true);
            let Some(version) = served.max_by_key(|version| version["storage"] == true) else { return Ok(None) };
            let api_version = format!("{}/{}", text(object, "/spec/group"), text(version, "/name"));
            api.list(&api_version, text(object, "/spec/names/kind"), None)
        }
        Kind::Namespace => {
            let (mut objects, unread) = api.cluster().metadata_of_everything(Some(name(object)))?;
            objects.retain(|inner| !FURNITURE.contains(&(text(inner, "/kind"), name(inner))));
            // The inventory leaves Helm's records out.
            let records = api.cluster().list("v1", "Secret", Some(name(object)), Some("owner=helm"))?;
            Ok(records.filter(|_| unread.is_empty()).map(|records| [objects, records].concat()))
        }
        _ => Ok(Some(Vec::new())),
    }
}

/// Whether an object still holds exactly what was saved of it.
pub(super) fn are(api: &Api, object: &Value, saved: &[Value]) -> Result<bool> {
    let same =
        |now: Vec<Value>| now.len() == saved.len() && saved.iter().zip(&now).all(|(then, now)| is_same(then, now));
    Ok(read(api, object)?.is_some_and(same))
}

pub(super) fn namespace(scene: &Scene, review: &mut Review) -> Result<()> {
    match read(scene.api, &scene.swap.current)? {
        None => review.refuse("Not all that is in it can be read, and all of it would be deleted."),
        Some(objects) if objects.is_empty() => review.note("It is empty."),
        Some(objects) => review.refuse(format!(
            "No backup could bring back all that is in it. Move or delete these first: {}.",
            listing(&objects)
        )),
    }
    Ok(())
}

pub(super) fn definition(scene: &Scene, review: &mut Review) -> Result<()> {
    let Some(objects) = read(scene.api, &scene.swap.current)? else {
        review.refuse("Its custom resources cannot be listed in all namespaces, so they cannot be saved.");
        return Ok(());
    };
    let Some(first) = objects.first() else {
        review.note("It has no custom resources.");
        return Ok(());
    };
    review.needs(scene, &["create", "patch"], first)?;
    let finalized: Vec<_> = objects.iter().filter(|object| !finalizers(object).is_empty()).collect();
    if !finalized.is_empty() {
        let names = listing(finalized);
        review.refuse(format!("A finalizer may destroy what no backup holds. Delete these yourself first: {names}."));
    }
    let uids: BTreeSet<_> = objects.iter().map(uid).collect();
    let claims = claims_below(scene, None, &uids)?;
    if !claims.is_empty() {
        review.refuse(format!("Its custom resources own claims, which would be deleted: {}.", listing(&claims)));
    }
    if let Some(inner) = scene.all.iter().find(|swap| uids.contains(uid(&swap.current))) {
        review.refuse(format!("{} is to be replaced too; replace the CRD alone first.", ObjectId::of(&inner.current)));
    }
    let cost = format!(
        "Its {} custom resource(s) are deleted with all they own, and are not created again; the backup holds them: {}.",
        objects.len(),
        listing(&objects)
    );
    review.risk(scene, &cost);
    review.contents = objects;
    Ok(())
}

pub(super) fn custom(scene: &Scene, review: &mut Review) {
    let held = finalizers(&scene.swap.current).join(", ");
    if !held.is_empty() {
        review.risk(scene, &format!("Its operator may destroy what it manages, data included, when it runs {held}."));
    }
    review.note("What it owns, claims included, is orphaned and stays, for its operator to adopt.");
}

/// For an object that is deleted with a cascade.
pub(super) fn owned_claims(scene: &Scene, review: &mut Review) -> Result<()> {
    let current = &scene.swap.current;
    let of_pod = |owner: &Value| owner["kind"] == "Pod" && owner["controller"] == true;
    let (ephemeral, lasting): (Vec<_>, Vec<_>) =
        claims_below(scene, namespace_of(current), &BTreeSet::from([uid(current)]))?
            .into_iter()
            .partition(|claim| items(claim, "/metadata/ownerReferences").iter().all(of_pod));
    if !ephemeral.is_empty() {
        let cost = format!("The claims of ephemeral volumes go with their pods: {}.", listing(&ephemeral));
        // Any rollout does that to a workload's pods, but no update does it to a bare one.
        if Kind::of(current) == Kind::Pod { review.risk(scene, &cost) } else { review.note(cost) }
    }
    if !lasting.is_empty() {
        let names = listing(&lasting);
        review.refuse(format!("It owns claims, which would go with it. Remove the ownerReferences of {names}."));
    }
    Ok(())
}

fn claims_below(scene: &Scene, namespace: Option<&str>, uids: &BTreeSet<&str>) -> Result<Vec<Value>> {
    let mut below = Vec::new();
    for claim in scene.api.all(CLAIM, namespace)? {
        if scene.owners.above(&claim)?.iter().any(|owner| uids.contains(owner.as_str())) {
            below.push(claim);
        }
    }
    Ok(below)
}
