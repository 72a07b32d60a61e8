//! All that the applier will delete, in whichever way. `resolve::removal` decides what may go.

pub(super) mod inventory;
mod scaling;

use std::collections::HashSet;

use serde_json::Value;

use super::{Contents, Upgrade};
use crate::applier::Method;
use crate::kinds::Kind;
use crate::live::{Origin, Release};
use crate::model::gitops::{self, Controller};
use crate::model::helm::{self, ReleaseId};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, is_terminating, set_namespace, text};
use crate::model::outcome::DeleteCause;
use crate::model::pruner::Pruner;
use crate::run::{Operation, Request};
use crate::schema::Shape;

/// One object that the applier will delete.
pub(crate) struct Delete {
    pub(crate) id: ObjectId,
    pub(crate) cause: DeleteCause,
    /// The live object or, if that is not known, what its manifest would have made.
    pub(crate) object: Value,
    /// Why the live object is not known.
    pub(crate) unknown: Option<String>,
    /// The manifest that was last applied, for an object that the manifests drop.
    pub(crate) last: Option<Value>,
    /// Who deletes it, if that is known.
    pub(crate) pruner: Option<Pruner>,
}

/// Each object once, under the cause that is hardest to lift.
pub(crate) fn list(upgrade: &Upgrade, contents: &Contents, reader: &dyn Reader) -> Result<Vec<Delete>, ServerError> {
    let mut deletes = Vec::new();
    for hook in &contents.deleted_hooks {
        deletes.extend(Delete::of(upgrade, &hook.id, hook.manifest, DeleteCause::Hook));
    }
    for (id, last) in &contents.dropped {
        deletes.extend(dropped(upgrade, id, last));
    }
    for id in &contents.inventory.unrendered {
        deletes.extend(pruned(upgrade, id));
    }
    deletes.extend(scaling::lost_claims(upgrade, reader)?);
    deletes.extend(in_new_version(upgrade));
    deletes.extend(adopted(upgrade));
    let mut seen = HashSet::new();
    deletes.retain(|delete| seen.insert(delete.id.clone()));
    Ok(deletes)
}

impl Delete {
    /// None if there is nothing to delete. `manifest` stands in for a live object that is not known.
    fn of(upgrade: &Upgrade, id: &ObjectId, manifest: &Value, cause: DeleteCause) -> Option<Self> {
        let (mut object, unknown) = match upgrade.live_object(id) {
            Ok(object) => (object, None),
            Err(why) => (manifest.clone(), Some(why)),
        };
        if object.is_null() || is_terminating(&object) {
            return None;
        }
        if unknown.is_some() || upgrade.live.origin == Origin::Render {
            set_namespace(&mut object, id.namespace.as_deref());
            (Kind::for_id(id).assume_live)(&mut object);
        }
        Some(Self { id: id.clone(), cause, object, unknown, last: None, pruner: None })
    }

    pub(crate) fn api_version(&self) -> &str {
        text(self.last.as_ref().unwrap_or(&self.object), "/apiVersion")
    }

    /// Whether the Application leaves it behind, as it does what another one has taken over.
    fn outlasts_argocd(&self, application: &ObjectId, run: &Request) -> bool {
        let object = if self.unknown.is_some() { &Value::Null } else { &self.object };
        if let Some(owner @ Pruner::Application(_)) = Pruner::of(object)
            && !application.name.is_empty()
            && !Pruner::of_application(application).contains(&owner)
        {
            return true;
        }
        match run.applier.operation {
            Operation::Uninstall => run.applier.sync.outlasts_application(object),
            Operation::Apply | Operation::Install | Operation::Rollback => run.applier.sync.outlasts_prune(object),
        }
    }

    /// Whether its pruner is told to leave it behind. If nothing tells who that is, the word of any counts.
    fn is_kept(&self) -> bool {
        match &self.pruner {
            _ if self.unknown.is_some() => false,
            Some(pruner) => pruner.keeps(&self.object),
            None => helm::is_kept(&self.object) || Controller::ALL.iter().any(|by| by.keeps(&self.object)),
        }
    }
}

/// An object of the last release that the manifests no longer have.
fn dropped(upgrade: &Upgrade, id: &ObjectId, last: &Value) -> Option<Delete> {
    let run = upgrade.run;
    let cause =
        if run.applier.operation == Operation::Uninstall { DeleteCause::Uninstall } else { DeleteCause::Dropped };
    let mut delete = Delete::of(upgrade, id, last, cause)?;
    delete.pruner = pruner_of(upgrade, &delete);
    delete.last = Some(last.clone());
    let is_spared = match (&run.target.application, run.applier.operation) {
        (Some(application), _) => delete.outlasts_argocd(application, run),
        (None, Operation::Uninstall) => helm::is_kept_by_uninstall(last),
        (None, _) => delete.is_kept(),
    };
    // kustomize-controller prunes only what has its labels.
    let is_disowned = run.target.kustomization.is_some()
        && delete.unknown.is_none()
        && gitops::kustomization_of(&delete.object) != run.target.kustomization;
    if is_spared || is_disowned {
        return None;
    }
    if let Some(owner) = other_release(upgrade, &delete.object) {
        delete.cause = DeleteCause::OtherRelease(owner);
    }
    Some(delete)
}

/// An object that only its live marks tie to the manifests.
fn pruned(upgrade: &Upgrade, id: &ObjectId) -> Option<Delete> {
    let mut delete = Delete::of(upgrade, id, &Value::Null, DeleteCause::Dropped)?;
    delete.pruner = Pruner::of(&delete.object);
    let run = upgrade.run;
    if run.applier.operation == Operation::Uninstall {
        delete.cause = DeleteCause::Uninstall;
    }
    let is_spared =
        run.target.application.as_ref().map_or_else(|| delete.is_kept(), |by| delete.outlasts_argocd(by, run));
    (!is_spared).then_some(delete)
}

/// What the run's settings say of the applier beats what the object says.
fn pruner_of(upgrade: &Upgrade, delete: &Delete) -> Option<Pruner> {
    let run = upgrade.run;
    if let Some(kustomization) = &run.target.kustomization {
        return Some(Pruner::Kustomization(kustomization.clone()));
    }
    let method = Method::of(&delete.id, Some(&mut delete.object.clone()), Shape::Unknown, upgrade.live, run);
    if method.applier.is_helm() || (run.applier.method.is_none() && run.target.release.is_some()) {
        let unnamed = || ReleaseId { namespace: String::new(), name: String::new() };
        return Some(Pruner::Release(run.target.release.clone().unwrap_or_else(unnamed)));
    }
    match method.controllers(run).as_slice() {
        [Controller::Argocd] => Some(Pruner::Application(String::new())),
        [Controller::Kustomize] => Some(Pruner::Kustomization(ObjectId::default())),
        _ => Pruner::of(&delete.object).filter(|pruner| !matches!(pruner, Pruner::Release(_))),
    }
}

/// The release that has taken the object over. Flux stamps the release's own namespace, not that of its records.
fn other_release(upgrade: &Upgrade, object: &Value) -> Option<ReleaseId> {
    let (release, owner) = (upgrade.run.target.release.as_ref()?, helm::release_of(object)?);
    let is_near =
        owner.namespace == release.namespace || Some(&owner.namespace) == upgrade.run.target.namespace.as_ref();
    let is_ours = owner.name == release.name && is_near;
    (!is_ours && upgrade.live.origin != Origin::Render).then_some(owner)
}

/// Some releases of Helm update an object whose `apiVersion` changes, and then delete it under its old one.
fn in_new_version(upgrade: &Upgrade) -> Vec<Delete> {
    let Some(ask_version) = upgrade.run.applier.ask_version else { return Vec::new() };
    let mut deletes = Vec::new();
    for rendered in upgrade.objects {
        let last = upgrade.live.previous_api_version(&rendered.id);
        if last.is_some_and(|last| last != rendered.api_version) {
            deletes.extend(Delete::of(upgrade, &rendered.id, rendered.manifest, DeleteCause::NewVersion));
        }
    }
    // Helm reads the annotation after its update.
    deletes.retain(|delete| !upgrade.rendered(&delete.id).is_some_and(|next| helm::is_kept(next.manifest)));
    if !deletes.is_empty() && ask_version().is_some_and(|version| !helm::deletes_in_new_version(&version)) {
        deletes.clear();
    }
    deletes
}

/// Helm undoes a failure by an uninstall or a rollback, and both delete what the attempt has adopted.
fn adopted(upgrade: &Upgrade) -> Vec<Delete> {
    let run = upgrade.run;
    let Some(release) = run.target.release.as_ref() else { return Vec::new() };
    if !run.applier.undoes_failure {
        return Vec::new();
    }
    let is_install =
        run.applier.operation == Operation::Install || upgrade.live.releases.get(release) == Some(&Release::Absent);
    let mut deletes = Vec::new();
    for rendered in upgrade.objects {
        if !is_install && upgrade.live.previous_api_version(&rendered.id).is_some() {
            continue;
        }
        let Some(live) = upgrade.live.get(&rendered.id).present() else { continue };
        let is_adopted = run.applier.adopts || helm::belongs_to(&live, release);
        let is_kept = match is_install {
            true => helm::is_kept_by_uninstall(rendered.manifest),
            false => helm::is_kept(&live) || helm::is_kept(rendered.manifest),
        };
        if is_adopted && !is_kept {
            deletes.extend(Delete::of(upgrade, &rendered.id, rendered.manifest, DeleteCause::Adopted));
        }
    }
    deletes
}
