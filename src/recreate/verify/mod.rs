//! Decides whether an object may be deleted in favour of another, and says what that costs.

mod contents;
mod creation;
mod owners;
mod service;
mod storage;
mod workload;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::api::{Api, uid};
use super::kinds::Kind;
use super::stateful::Growth;
use crate::object::{ObjectId, is_terminating, text};
use crate::path::FieldPath;
use crate::policy::consent_flag;
use crate::server::Write;
use owners::Owners;

/// The fields that holdfast itself sets before a delete.
pub(super) const PRECAUTIONS: [&str; 2] = ["persistentVolumeReclaimPolicy", "persistentVolumeClaimRetentionPolicy"];

/// An object, and what is to take its place.
pub(super) struct Swap {
    pub(super) current: Value,
    pub(super) next: Write,
    /// Whether the operator has named the object.
    pub(super) consent: bool,
    /// Whether `next` is a saved object, and `current` the one that replaced it.
    pub(super) restores: bool,
}

/// Leave to delete one object as it was when it was verified. Only [`verify`] makes one.
pub(super) struct Verified {
    object: Value,
    contents: Vec<Value>,
}

/// What was found of one swap.
#[derive(Default)]
pub(super) struct Review {
    /// None if there are obstacles.
    pub(super) verified: Option<Verified>,
    pub(super) notes: Vec<String>,
    pub(super) obstacles: Vec<String>,
    pub(super) volume: Option<Value>,
    pub(super) contents: Vec<Value>,
    pub(super) growth: Vec<Growth>,
    pub(super) goes_first: bool,
}

/// One swap among the others of its run.
struct Scene<'a> {
    api: &'a Api<'a>,
    swap: &'a Swap,
    all: &'a [Swap],
    /// The manifests of the run, each with its namespace.
    stream: &'a [Value],
    owners: &'a Owners<'a>,
}

/// Reviews the swaps of one run, in order.
pub(super) fn verify(api: &Api, all: &[Swap], stream: &[Value]) -> Result<Vec<Review>> {
    let owners = Owners::new(api);
    let mut reviews = Vec::new();
    let mut early = Vec::new();
    for swap in all {
        let scene = Scene { api, swap, all, stream, owners: &owners };
        // Claims and volumes come before the workloads that they send ahead.
        let mut review = Review { goes_first: early.iter().any(|own| own == uid(&swap.current)), ..Review::default() };
        creation::check(&scene, &mut review)?;
        match Kind::of(&swap.current) {
            Kind::Namespace => contents::namespace(&scene, &mut review)?,
            Kind::Definition => contents::definition(&scene, &mut review)?,
            Kind::Custom => contents::custom(&scene, &mut review),
            Kind::Binding => creation::binding(&scene, &mut review)?,
            Kind::Config => workload::config(&scene, &mut review)?,
            Kind::Volume => early.extend(storage::volume(&scene, &mut review)?),
            Kind::Claim => early.extend(storage::claim(&scene, &mut review)?),
            Kind::Service => service::check(&scene, &mut review)?,
            Kind::StatefulSet => workload::stateful_set(&scene, &mut review)?,
            Kind::Controller | Kind::Job | Kind::Pod => workload::disposable(&scene, &mut review),
            Kind::Other => review.note("It is missing for a moment."),
        }
        if Kind::of(&swap.current).cascades() {
            contents::owned_claims(&scene, &mut review)?;
        }
        // If it never goes, the run stops before anything else has.
        review.goes_first |= is_terminating(&swap.current);
        review.verified = review
            .obstacles
            .is_empty()
            .then(|| Verified { object: swap.current.clone(), contents: review.contents.clone() });
        reviews.push(review);
    }
    Ok(reviews)
}

impl Review {
    fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    fn refuse(&mut self, text: impl Into<String>) {
        self.obstacles.push(text.into());
    }

    /// A risk that only the operator can take.
    fn risk(&mut self, scene: &Scene, text: &str) {
        if scene.swap.consent {
            self.note(text);
        } else {
            self.refuse(format!("{text} To go ahead: {}", consent_flag(&ObjectId::of(&scene.swap.current))));
        }
    }

    fn needs(&mut self, scene: &Scene, verbs: &[&str], object: &Value) -> Result<()> {
        let id = ObjectId::of(object);
        for verb in verbs {
            if !scene.api.may(verb, text(object, "/apiVersion"), &id)? {
                self.refuse(format!("This user may not {verb} {id}."));
            }
        }
        Ok(())
    }
}

impl Verified {
    pub(super) fn object(&self) -> &Value {
        &self.object
    }

    /// The object as it is now, unless it has gone. It is an error if it is no longer what was verified.
    pub(super) fn unchanged(&self, api: &Api) -> Result<Option<Value>> {
        let id = ObjectId::of(&self.object);
        let Some(now) = api.namesake(&self.object)? else { return Ok(None) };
        let same = is_same(&self.object, &now) && (is_terminating(&now) || contents::are(api, &now, &self.contents)?);
        ensure!(same, "{id} has changed since it was judged, so it was not deleted; run this again");
        Ok(Some(now))
    }
}

/// Whether two readings are of one object, with nothing changed but its status and holdfast's own precautions.
fn is_same(then: &Value, now: &Value) -> bool {
    let substance = |object: &Value| {
        let mut object = object.clone();
        let spec = PRECAUTIONS.iter().map(|key| FieldPath::of(&["spec", key]));
        for path in spec.chain(["metadata", "status"].map(|key| FieldPath::of(&[key]))) {
            path.remove(&mut object);
        }
        object
    };
    // A precaution and a deletion each raise the generation.
    let raised = is_terminating(now) || PRECAUTIONS.iter().any(|key| then["spec"][key] != now["spec"][key]);
    uid(then) == uid(now)
        && substance(then) == substance(now)
        && (raised || then["metadata"]["generation"] == now["metadata"]["generation"])
}
