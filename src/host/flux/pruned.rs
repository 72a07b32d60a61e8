//! What a Kustomization prunes, and what goes with a HelmRelease or a Kustomization that is removed.

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::{request, uninstall};
use crate::host::flux::kustomization::Kustomization;
use crate::host::gitops::{find_live, removals};
use crate::live::Origin;
use crate::manifest::Manifest;
use crate::model::gitops;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at};
use crate::model::outcome::Outcome;
use crate::session::Session;

/// What it takes to look at another applier than the one that is being judged.
pub(super) struct Past<'a> {
    /// A session that is aimed at nothing yet.
    pub(super) blank: &'a Session,
    /// Where two renders are compared, gives a session what an applier rendered before the change.
    pub(super) recall: &'a dyn Fn(&ObjectId, &mut Session) -> Result<()>,
}

impl Past<'_> {
    /// A session that knows what the applier has applied, or can look it up.
    pub(super) fn session_for(&self, id: &ObjectId) -> Result<Session> {
        let mut session = self.blank.fork();
        if session.compares_renders() {
            (self.recall)(id, &mut session)?;
        }
        Ok(session)
    }
}

/// The Kustomization as it is in the cluster, or in the file of live state.
pub(super) fn find_kustomization(id: &ObjectId, session: &Session) -> Lookup {
    if id.name.is_empty() {
        return Lookup::Absent;
    }
    find_live(&format!("{}/v1", id.group), id, session)
}

/// Adds what the `live` Kustomization has applied, and `manifests` drop, to the last manifests.
pub(super) fn add_inventory(
    id: &ObjectId,
    live: &Lookup,
    manifests: &[Manifest],
    session: &mut Session,
) -> Result<(), String> {
    if session.compares_renders() {
        return Ok(());
    }
    let mut applied = match live {
        Lookup::Present(object) => Kustomization { id: id.clone(), object: object.clone() }.inventory(),
        Lookup::Absent => Vec::new(),
        Lookup::Unknown(why) => return Err(format!("its inventory cannot be read: {why}")),
    };
    // An export may have the objects and not their Kustomization.
    if applied.is_empty() && session.live.origin == Origin::List {
        let is_its = |object: &Value| gitops::kustomization_of(object).as_ref() == Some(id);
        applied.extend(session.live.everything().filter(is_its));
    }
    let namespace = session.namespace();
    let locate = |object: &Value| session.live.locate(ObjectId::of(object), &namespace);
    let kept = HashSet::<_>::from_iter(manifests.iter().map(|manifest| locate(&manifest.value)));
    applied.retain(|object| !kept.contains(&locate(object)));
    for object in &applied {
        session.live.add_previous(object, &namespace);
    }
    Ok(())
}

/// Adds what helm-controller uninstalls and kustomize-controller deletes, because the outcome removes the object that
/// stands for it. `session` is the one that gave the outcome.
pub(super) fn follow(outcome: &mut Outcome, session: &Session, past: &Past) -> Result<()> {
    removals::follow(outcome, session, |id, object| assess(id, object, past))
}

/// Judges the end of an applier as an upgrade to no manifests. None if it leaves its objects behind.
fn assess(id: &ObjectId, object: &Value, past: &Past) -> Result<Option<(Outcome, Session)>> {
    ensure!(object["spec"].is_object(), "it cannot be read");
    let kustomization = Kustomization { id: id.clone(), object: object.clone() };
    if stays_suspended(object) || (!gitops::is_helm_release(id) && !kustomization.takes_objects_along()) {
        return Ok(None);
    }
    ensure!(!kustomization.is_remote(), "it is in another cluster");
    let blank = past.session_for(id)?;
    if gitops::is_helm_release(id) {
        let installed = uninstall::installed_for(id, object).map_err(|why| anyhow!(why))?;
        return uninstall::assess(&installed, blank).map(Some);
    }
    let request = request::of_kustomization(blank.request(), &kustomization, true);
    let mut session = blank.serving(request);
    add_inventory(id, &Lookup::Present(object.clone()), &[], &mut session).map_err(|why| anyhow!(why))?;
    Ok(Some((session.check(&[])?, session)))
}

/// A suspended applier leaves its objects behind when it is deleted. But kustomize-controller takes back what kubectl
/// has set, at its next reconcile.
pub(super) fn stays_suspended(object: &Value) -> bool {
    at(object, "/spec/suspend") == true && gitops::outlasts_reconcile(object, &["spec", "suspend"])
}
