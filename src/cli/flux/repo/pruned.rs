//! What a Kustomization prunes, and what goes with a HelmRelease or a Kustomization that it prunes.

use anyhow::Result;
use serde_json::Value;

use super::judge::Judge;
use super::{applier, reason};
use crate::cli::flux::upgrade::{self, Upgrade, find_live};
use crate::cli::session::Session;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::release::HelmRelease;
use crate::live::Origin;
use crate::manifest::Manifest;
use crate::model::gitops::{self, KUSTOMIZE_GROUP};
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, at};
use crate::model::outcome::{Action, Outcome};
use crate::model::status::Concern;

/// Adds what the Kustomization has applied and now drops to the last manifests. Says why not, if that is unknown.
pub(super) fn add_inventory(kustomization: &Kustomization, upgrade: &Upgrade, session: &mut Session) -> Option<String> {
    if session.settings.partial || session.compares_renders() {
        return None;
    }
    let (id, namespace) = (&kustomization.id, session.namespace());
    let mut applied = match find_live(&format!("{KUSTOMIZE_GROUP}/v1"), id, session) {
        Lookup::Present(object) => Kustomization { id: id.clone(), object }.inventory(),
        Lookup::Absent => Vec::new(),
        Lookup::Unknown(why) => return Some(format!("What {id} prunes is not known without its inventory: {why}.")),
    };
    // An export may have the objects and not their Kustomization.
    if applied.is_empty() && session.live.origin == Origin::List {
        applied.extend(session.live.everything().filter(|own| gitops::kustomization_of(own).as_ref() == Some(id)));
    }
    let key = |object: &Value| ObjectId::of(object);
    let kept = std::collections::HashSet::<_>::from_iter(
        upgrade.manifests.iter().map(|own| session.live.locate(key(&own.value), &namespace)),
    );
    applied.retain(|object| !kept.contains(&session.live.locate(key(object), &namespace)));
    applied.iter().for_each(|object| session.live.add_previous(object, &namespace));
    None
}

/// Adds what helm-controller uninstalls and kustomize-controller deletes, because this Kustomization prunes the
/// object that stands for it, or gives a release another name.
pub(super) fn follow(judge: &Judge, outcome: &mut Outcome, manifests: &[Manifest], session: &Session) -> Result<()> {
    let last = |id: &ObjectId, session: &Session| session.live.get(id).present().or_else(|| session.live.previous(id));
    let pruned = |outcome: &Outcome, session: &Session| {
        let is_applier = |id: &ObjectId| gitops::is_helm_release(id) || gitops::is_kustomization(id);
        let ids = outcome.removed.iter().map(|own| &own.id).filter(|id| is_applier(id));
        Vec::from_iter(ids.filter_map(|id| Some((id.clone(), last(id, session)?, "is pruned"))))
    };
    let renamed =
        outcome.objects.iter().filter(|own| gitops::is_helm_release(&own.id) && !own.skipped).filter_map(|own| {
            let address = |object: &Value| {
                let release = HelmRelease::new(object, own.id.namespace.as_deref()).ok()?;
                Some((release.id(), release.target_namespace().to_owned()))
            };
            let old = last(&own.id, session)?;
            let why = "gets another release name or namespace, so that the old release is uninstalled";
            (address(&old)? != address(&manifests[own.index].value)?).then(|| (own.id.clone(), old, why))
        });
    let mut queue = Vec::from_iter(renamed.chain(pruned(outcome, session)));
    let mut next = 0;
    while let Some((id, object, why)) = queue.get(next).cloned() {
        next += 1;
        let mut own = judge.session.fork();
        match assess(judge, &id, &object, &mut own) {
            Ok(mut gone) => {
                let more = Vec::from_iter(
                    pruned(&gone, &own).into_iter().filter(|(id, ..)| queue.iter().all(|(own, ..)| own != id)),
                );
                queue.extend(more);
                for removed in gone.removed.iter_mut().filter(|own| own.holds.is_some() || own.action == Action::Abort)
                {
                    removed.warnings.push(format!("it goes with {id}, which {why}"));
                }
                outcome.removed.append(&mut gone.removed);
                outcome.adopt_notes(&gone);
            }
            Err(error) => {
                let note = format!("{id} {why}, and what goes with it is not known: {}.", reason(error)?);
                outcome.raise(Concern::BlindSpot, note);
            }
        }
    }
    Ok(())
}

/// Judges the end of an applier as an upgrade to no manifests.
fn assess(judge: &Judge, id: &ObjectId, object: &Value, session: &mut Session) -> Result<Outcome> {
    let (kustomization, nothing) = (Kustomization { id: id.clone(), object: object.clone() }, Upgrade::default());
    if at(object, "/spec/suspend") == true || (gitops::is_kustomization(id) && !kustomization.takes_objects_along()) {
        return Ok(Outcome::default());
    }
    anyhow::ensure!(!kustomization.is_remote(), "it is in another cluster");
    if gitops::is_helm_release(id) {
        upgrade::follow(&HelmRelease::new(object, id.namespace.as_deref())?, session);
    } else {
        applier::follow(&kustomization, session);
        session.settings.partial = false;
        add_inventory(&kustomization, &nothing, session).map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
    }
    if let Some(base) = judge.base.get(id).filter(|_| session.compares_renders()) {
        judge.recall(base, session)?;
    }
    Ok(nothing.judge(session)?.0)
}
