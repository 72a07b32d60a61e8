//! Gives permission to delete an object: its deletion is assessed, and this user can create it or its successor.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Api, patch_of};
use super::{saved, trial};
use crate::judge::predecessor;
use crate::kinds::deletion::{self, Assessment, Batch, Deleter, Deletion, Hazard, Severity};
use crate::kinds::{claim, quota, service, stateful_set, volume, workload};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::live::server::{Verb, Write};
use crate::live::status::{QuotaExcess, Refusal};
use crate::model::lookup::List;
use crate::model::object::{ObjectId, is_terminating, name, text, uid};
use crate::model::path::FieldPath;
use crate::policy::consent_flag;

/// The fields that holdfast itself sets before a delete.
pub(super) const PRECAUTIONS: [&str; 3] = [volume::RECLAIM_POLICY, stateful_set::RETENTION, "paused"];

/// An object, and what is to take its place.
pub(super) struct Replace {
    pub(super) current: Value,
    pub(super) next: Write,
    /// Whether the operator has named the object.
    pub(super) consent: bool,
    /// Whether its pods are handed over.
    pub(super) hands_over: bool,
    /// Whether it is a claim that moves to another volume, or the StatefulSet of such claims.
    pub(super) moves_data: bool,
}

impl Replace {
    pub(super) fn new(current: Value, next: Write, consent: bool) -> Self {
        Self { current, next, consent, hands_over: false, moves_data: false }
    }
}

/// Permission to delete one object as it was when it was verified. Only [`verify`] gives it.
pub(super) struct Verified {
    object: Value,
    contents: Vec<Value>,
}

/// A claim that is to grow with its template.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Growth {
    pub(super) claim: String,
    pub(super) size: Value,
}

/// What was found of one replacement.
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

/// Reviews the replacements of one run, which come in the order of their families. `stream` is all its manifests.
pub(super) fn verify(api: &Api, all: &[Replace], deleter: Deleter, stream: &[Value]) -> Result<Vec<Review>> {
    let assessments = assess(api, all, deleter, stream)?;
    let review = |(replace, mut assessment): (&Replace, Assessment)| {
        if let Some(why) = &assessment.unread {
            bail!("cannot see what deleting {} would affect: {why}", ObjectId::of(&replace.current));
        }
        let mut hazards = creation(api, replace, deleter)?;
        if deleter != Deleter::Restore && hazards.is_empty() {
            hazards.extend(trial::admission_of_pods(api, &replace.next.body, stream)?);
        }
        hazards.append(&mut assessment.hazards);
        for (verb, object) in &assessment.rights {
            hazards.extend(missing_right(api, verb, object)?);
        }
        let mut growth = Vec::new();
        for (claim, size) in &assessment.growth {
            let (hazard, grows) = try_growth(api, claim, size)?;
            hazards.push(hazard);
            growth.extend(grows.then(|| Growth { claim: name(claim).to_owned(), size: size.clone() }));
        }
        Ok(Review { growth, ..Review::new(replace, Assessment { hazards, ..assessment }) })
    };
    all.iter().zip(assessments).map(review).collect()
}

fn assess(api: &Api, all: &[Replace], deleter: Deleter, stream: &[Value]) -> Result<Vec<Assessment>> {
    let (unread, stream) = (Live::default(), Vec::from_iter(stream));
    let reader = Cached::new(&unread, Some(api.cluster()));
    let successors = Vec::from_iter(all.iter().map(|own| workload::successor(&own.next.body, own.hands_over)));
    let deletions = all.iter().zip(&successors).map(|(own, successor)| Deletion { object: &own.current, successor });
    let moving = Vec::from_iter(all.iter().filter(|own| own.moves_data).map(|own| ObjectId::of(&own.current)));
    Ok(Batch::new(&Vec::from_iter(deletions), deleter, &stream, &reader).for_plan().moving(&moving).assess()?)
}

/// For each, whether it is a workload whose pods could stay: none of them holds a claim that is replaced too.
pub(super) fn may_keep_pods(api: &Api, all: &[Replace], deleter: Deleter) -> Result<Vec<bool>> {
    let mut may = Vec::from_iter(
        all.iter().map(|own| workload::rolls(&own.current) && !is_terminating(&own.current) && !own.moves_data),
    );
    if may.contains(&true) && all.iter().any(|own| own.current["kind"] == claim::KIND) {
        may.iter_mut().zip(assess(api, all, deleter, &[])?).for_each(|(may, found)| *may &= !found.goes_first);
    }
    Ok(may)
}

impl Review {
    /// Sorts the hazards into notes and obstacles.
    pub(super) fn new(replace: &Replace, assessment: Assessment) -> Self {
        let Assessment { hazards, volume, contents, goes_first, .. } = assessment;
        let mut review = Self { volume, contents, goes_first, ..Self::default() };
        for hazard in hazards {
            match (hazard.forbids(replace.consent), hazard.severity) {
                (false, _) => review.notes.push(hazard.text),
                (true, Severity::Risk) => {
                    let flag = consent_flag(&ObjectId::of(&replace.current));
                    review.obstacles.push(format!("{} To go ahead: {flag}", hazard.text));
                }
                (true, _) => review.obstacles.push(hazard.text),
            }
        }
        let verified = || Verified { object: replace.current.clone(), contents: review.contents.clone() };
        Self { verified: review.obstacles.is_empty().then(verified), ..review }
    }
}

fn obstacle(text: String) -> Hazard {
    Hazard { severity: Severity::Obstacle, text }
}

fn missing_right(api: &Api, verb: &str, object: &Value) -> Result<Option<Hazard>> {
    let id = ObjectId::of(object);
    let may = api.may(verb, text(object, "/apiVersion"), &id)?;
    Ok((!may).then(|| obstacle(format!("This user may not {verb} {id}."))))
}

/// Whether this user can create the new object, and could bring the old one back.
fn creation(api: &Api, Replace { current, next, .. }: &Replace, deleter: Deleter) -> Result<Vec<Hazard>> {
    let mut hazards = Vec::new();
    for verb in ["delete", "create", "patch"] {
        hazards.extend(missing_right(api, verb, current)?);
    }
    if !hazards.is_empty() {
        return Ok(hazards);
    }
    if let Some(why) = refusal(api, next, current)? {
        hazards.push(obstacle(format!("Its successor cannot be created: {why}.")));
    } else if deleter != Deleter::Restore
        && let Some(why) = refusal(api, &saved::creation(current), current)?
    {
        hazards.push(Hazard { severity: Severity::Risk, text: format!("It could not be restored: {why}.") });
    }
    // Server-side apply refuses what a create only warns of, such as a key that is listed twice.
    if next.verb != Verb::Create
        && let Err(status) = api.dry_run(&Write { verb: Verb::Apply { force: true }, ..next.clone() })?
        && matches!(status.refusal(), Refusal::Undecodable | Refusal::Failed)
    {
        hazards.push(obstacle(format!("Its successor cannot be applied: {}.", api.refusal(&next.body, &status))));
    }
    Ok(hazards)
}

/// Why the server would refuse this create once the current object has gone.
pub(super) fn refusal(api: &Api, write: &Write, current: &Value) -> Result<Option<String>> {
    let body = service::without_ports_of(&write.body, current);
    let Err(status) = api.dry_run(&Write { verb: Verb::Create, body, ..write.clone() })? else { return Ok(None) };
    let passes = match status.refusal() {
        Refusal::OverQuota(excess) => !excess.is_empty() && excess.iter().all(|excess| fits_without(current, excess)),
        Refusal::AlreadyExists => ObjectId::of(&write.body) == ObjectId::of(current),
        _ => predecessor::stands_in_the_way(current, &write.body, &status),
    };
    Ok((!passes).then(|| api.refusal(&write.body, &status)))
}

fn fits_without(current: &Value, QuotaExcess { resource, requested, used, limit, .. }: &QuotaExcess) -> bool {
    used.0.saturating_add(requested.0) - quota::usage(current, resource).0 <= limit.0
}

/// The server knows best whether a claim can grow: that takes its class, its phase, the quota and the user's rights.
fn try_growth(api: &Api, claim: &Value, size: &Value) -> Result<(Hazard, bool)> {
    let (claim_name, from) = (name(claim), claim::size_text(claim));
    let reply = api.dry_run(&patch_of(claim, claim::resize(size)))?;
    let text = match &reply {
        Ok(grown) => format!("Claim {claim_name} grows from {from} to {}.", claim::size_text(grown)),
        Err(_) if !claim::is_bound(claim) => {
            format!("Claim {claim_name} stays at {from}: only a bound claim can grow.")
        }
        Err(status) if status.refusal() == Refusal::NotExpandable => {
            format!("Claim {claim_name} stays at {from}: its storage class does not allow expansion.")
        }
        Err(status) => {
            return Ok((obstacle(format!("Claim {claim_name} cannot grow: {}.", api.refusal(claim, status))), false));
        }
    };
    Ok((Hazard { severity: Severity::Note, text }, reply.is_ok()))
}

impl Verified {
    /// A hand-over or a migration is saved only with verified objects, and is brought to its end on that permission.
    pub(super) fn from_journal(object: &Value) -> Self {
        Self { object: object.clone(), contents: Vec::new() }
    }

    /// Takes in what a hand-over has just done to the object's selector.
    pub(super) fn after_bridge(&self, api: &Api) -> Result<Self> {
        Ok(Self { object: api.reread(&self.object)?.unwrap_or_else(|| self.object.clone()), contents: Vec::new() })
    }

    pub(super) fn object(&self) -> &Value {
        &self.object
    }

    /// The object as it is now, unless it has gone. It is an error if it is no longer what was verified.
    pub(super) fn unchanged(&self, api: &Api) -> Result<Option<Value>> {
        let id = ObjectId::of(&self.object);
        let Some(now) = api.get_by_name(&self.object)? else { return Ok(None) };
        let same = is_same(&self.object, &now) && (is_terminating(&now) || self.has_same_contents(api, &now)?);
        ensure!(same, "{id} has changed since it was judged, so it was not deleted; run this again");
        Ok(Some(now))
    }

    fn has_same_contents(&self, api: &Api, object: &Value) -> Result<bool> {
        let List::Known(now) = deletion::contents(object, api.cluster())? else { return Ok(false) };
        Ok(now.len() == self.contents.len() && self.contents.iter().zip(&*now).all(|(then, now)| is_same(then, now)))
    }
}

/// Whether two readings are of one object, with nothing changed but its status and holdfast's own precautions.
pub(super) fn is_same(then: &Value, now: &Value) -> bool {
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
