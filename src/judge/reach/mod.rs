//! Changes that the server accepts, and after which a workload no longer has its data.
//!
//! For each bound claim these must stay: the workload that mounts it or its successor, the folder that this finds at
//! its path, the generated secrets that it reads, and the major version of its data format.

mod formats;
mod ordinals;
pub(crate) mod pairing;
mod secrets;
mod volumes;

use serde_json::Value;

use super::{ApplyRequest, Contents, Rendered, Upgrade, unresolved};
use crate::kinds::mounts::{self, Container, Storage};
use crate::kinds::{Kind, claim, workload};
use crate::live::Origin;
use crate::model::gitops::Directive;
use crate::model::lookup::{List, Lookup, Reader, ServerError};
use crate::model::object::{ObjectId, is_terminating};
use crate::model::outcome::{Action, ClaimSuccession, Finding, Judged, Verdict};
use crate::model::parallel;
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Remedy};
use crate::model::status::Concern;

/// A workload that has a claim holds one of these in its text.
const CLAIM_WORDS: [&str; 2] = ["persistentVolumeClaim", "volumeClaimTemplates"];

/// One way in which data gets out of reach.
pub(crate) struct Break<'a> {
    /// The object that changes.
    pub(crate) rendered: &'a Rendered<'a>,
    pub(crate) finding: Finding,
    /// The objects for which consent allows it. The first is the one to offer.
    pub(crate) subjects: Vec<ObjectId>,
    /// What that consent means.
    pub(crate) goal: Goal,
    /// The claims that are left behind.
    pub(crate) left: Vec<ObjectId>,
    /// The claim that takes the place of each, if the workload would find its data there after a move.
    pub(crate) successions: Vec<ClaimSuccession>,
    /// The workload whose place the object takes, if that has another name or kind.
    pub(crate) predecessor: Option<ObjectId>,
    pub(crate) is_in_doubt: bool,
    /// What keeps the data in reach, each with its manifest's position; or why nothing can.
    pub(crate) fixes: Result<Vec<(usize, Fix)>, String>,
    /// What a person can do.
    pub(crate) by_hand: Remedy,
}

/// An edit that a pin makes. It names its place, and so fits the manifest with or without other pins.
#[derive(Clone)]
pub(crate) enum Fix {
    /// A field keeps this value, such as a name, or stays unset.
    Field {
        field: FieldPath,
        value: Option<Value>,
    },
    /// A container keeps a mount, with the volume unless a claim template makes that.
    Mount {
        container: String,
        list: String,
        item: Value,
        volume: Option<Value>,
    },
    /// A container keeps a variable, or stays without it.
    Variable {
        container: String,
        name: String,
        item: Option<Value>,
    },
    Image {
        rendered: String,
        live: String,
    },
    SecretValue {
        key: String,
        bytes: Vec<u8>,
    },
}

/// All that was found.
#[derive(Default)]
pub(crate) struct Reach<'a> {
    pub(crate) breaks: Vec<Break<'a>>,
    /// What could not be told, each with its note.
    pub(crate) concerns: Vec<(Concern, String)>,
}

/// A workload that has claims, before and after the upgrade.
struct Transition<'a> {
    old_id: ObjectId,
    old: Value,
    rendered: &'a Rendered<'a>,
    /// What will be stored for it.
    new: Value,
    /// Whether its own conflicts stop the run, or have it replaced.
    is_refused: bool,
    /// Whether another workload may be the successor, or none.
    is_in_doubt: bool,
}

/// `judged` is what became of each object of the upgrade, so that the manifests are judged with their pins.
pub(crate) fn judge<'a>(
    upgrade: &'a Upgrade<'a>,
    contents: &Contents,
    judged: &[Judged],
    reader: &dyn Reader,
) -> Result<Reach<'a>, ServerError> {
    let mut reach = Reach::default();
    let transitions = transitions(upgrade, contents, judged);
    for transition in &transitions {
        volumes::follow(upgrade, transition, reader, &mut reach)?;
        ordinals::compare(upgrade, transition, reader, &mut reach)?;
        formats::compare(upgrade, transition, reader, &mut reach)?;
    }
    secrets::compare(upgrade, &transitions, judged, reader, &mut reach)?;
    Ok(reach)
}

fn transitions<'a>(upgrade: &'a Upgrade<'a>, contents: &Contents, judged: &[Judged]) -> Vec<Transition<'a>> {
    let with_claims = |id: &ObjectId| {
        Kind::for_id(id).pod_template?;
        let object = match upgrade.live.origin {
            Origin::Render => upgrade.live.previous_if_it_holds(id, &CLAIM_WORDS),
            Origin::Cluster | Origin::Snapshot | Origin::List => upgrade.live.get_if_it_holds(id, &CLAIM_WORDS),
        };
        object.filter(|object| !workload::has_ended(object) && !is_terminating(object))
    };
    let updates = Vec::from_iter(upgrade.objects.iter().zip(judged).filter(|(rendered, _)| !rendered.skipped));
    let updates = parallel::map(&updates, |&(rendered, judged)| {
        Transition::of_update(upgrade, with_claims(&rendered.id)?, rendered, judged)
    });
    let mut found = Vec::from_iter(updates.into_iter().flatten());
    let going = contents.dropped.iter().map(|(id, _)| id).chain(&contents.inventory.unrendered);
    let going = Vec::from_iter(going.filter_map(|id| Some((id.clone(), with_claims(id)?))));
    if going.is_empty() {
        return found;
    }
    let coming = Vec::from_iter(upgrade.objects.iter().map(|rendered| (&rendered.id, rendered.manifest)));
    for pair in pairing::pair(&going, &coming, upgrade.live, &upgrade.run.policy) {
        let ((old_id, old), rendered) = (going[pair.going].clone(), &upgrade.objects[pair.coming]);
        let new = judged[pair.coming].edited.as_ref().unwrap_or(rendered.manifest).clone();
        if !rendered.skipped {
            found.push(Transition { old_id, old, rendered, new, is_refused: false, is_in_doubt: pair.is_in_doubt });
        }
    }
    found
}

impl<'a> Transition<'a> {
    /// None if the applier leaves the workload alone.
    fn of_update(upgrade: &'a Upgrade<'a>, old: Value, rendered: &'a Rendered<'a>, judged: &Judged) -> Option<Self> {
        let manifest = judged.edited.as_ref().unwrap_or(rendered.manifest);
        let request = ApplyRequest::new(upgrade, rendered, manifest).ok()?;
        if super::directive::of(&request).is_some_and(|directed| directed.directive == Directive::Skip) {
            return None;
        }
        // An update keeps the mounts that something else has added.
        let new = if judged.action == Action::Recreate { manifest } else { request.merged() }.clone();
        let is_refused = judged.verdict == Verdict::Immutable && judged.action != Action::Pin;
        Some(Self { old_id: rendered.id.clone(), old, rendered, new, is_refused, is_in_doubt: false })
    }

    fn containers(&self) -> [Vec<Container<'_>>; 2] {
        [mounts::containers(&self.old_id, &self.old), mounts::containers(&self.rendered.id, &self.new)]
    }

    fn is_renamed(&self) -> bool {
        self.old_id != self.rendered.id
    }

    /// Whether something has yet to give the manifest its final value at this place.
    fn is_unresolved(&self, upgrade: &Upgrade, path: &FieldPath) -> bool {
        let request = ApplyRequest::against(upgrade, self.rendered, &self.new, Some(self.old.clone()));
        unresolved::unchecked_within(&request, path).is_some()
    }

    /// A finding at a place in the new manifest, with the values before and after.
    fn finding(
        &self,
        upgrade: &Upgrade,
        rule: &str,
        path: FieldPath,
        values: [Option<&Value>; 2],
        reason: String,
    ) -> Finding {
        let (live, desired) = upgrade.redactor.show_change(&self.rendered.id, &path, values[0], values[1]);
        Finding { rule: rule.to_owned(), path, live, desired, reason }
    }
}

/// The bound claims of some storage. One that cannot be seen counts as bound, since its workload was running on it.
fn bound_claims(storage: &Storage, reader: &dyn Reader) -> Result<Vec<ObjectId>, ServerError> {
    Ok(match storage {
        Storage::Claim(id) => match reader.get("v1", id)? {
            Lookup::Present(claim) if !claim::has_volume(&claim) => Vec::new(),
            Lookup::Absent if !reader.is_export() => Vec::new(),
            Lookup::Present(_) | Lookup::Absent | Lookup::Unknown(_) => vec![id.clone()],
        },
        Storage::Template(id) => {
            let first = vec![ObjectId { name: format!("{}-0", id.name), ..id.clone() }];
            let List::Known(all) = reader.list("v1", claim::KIND, id.namespace.as_deref())? else { return Ok(first) };
            let made = Vec::from_iter(all.iter().filter(|claim| storage.includes(&ObjectId::of(claim))));
            if made.is_empty() && reader.is_export() {
                return Ok(first);
            }
            made.into_iter().filter(|claim| claim::has_volume(claim)).map(ObjectId::of).collect()
        }
        Storage::Other(_) => Vec::new(),
    })
}

/// Whether any of these containers' mounts is of a bound claim.
fn has_bound_claim<'c>(
    containers: impl IntoIterator<Item = &'c Container<'c>>,
    reader: &dyn Reader,
) -> Result<bool, ServerError> {
    for mount in containers.into_iter().flat_map(|container| &container.mounts) {
        if !bound_claims(&mount.view.storage, reader)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
