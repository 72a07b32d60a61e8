//! Gives permission to delete an object: its deletion is assessed, and this user can create it or its successor.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::journal::Growth;
use super::note::{Note, Obstacle};
use super::{Facts, Intent, Section, patch_of, saved, trial};
use crate::judge::predecessor;
use crate::kinds::deletion::{self, Assessment, Batch, Deleter, Deletion, Hazard, Severity};
use crate::kinds::{claim, placeholder, quota, service, stateful_set, volume, workload};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::live::server::{Verb, Write};
use crate::live::status::{QuotaExcess, Refusal};
use crate::model::lookup::List;
use crate::model::object::{ObjectId, is_terminating, name, text, uid};
use crate::model::path::FieldPath;

/// The fields that holdfast itself sets before a delete.
pub(super) const PRECAUTIONS: [&str; 4] = [volume::RECLAIM_POLICY, stateful_set::RETENTION, "paused", "updateStrategy"];

/// An object, and what is to take its place.
pub(super) struct Exchange {
    pub(super) current: Value,
    pub(super) next: Write,
    /// Whether the operator has named the object.
    pub(super) consent: bool,
    /// Whether its pods are handed over.
    pub(super) hands_over: bool,
}

/// What the exchanges of one plan have in common.
#[derive(Clone, Copy)]
pub(super) struct Reviewer<'a> {
    pub(super) facts: &'a Facts<'a>,
    pub(super) deleter: Deleter,
    /// All the manifests that will be applied.
    pub(super) stream: &'a [Value],
    /// The claims that move to another volume, and the StatefulSets of those.
    pub(super) moving: &'a [ObjectId],
}

/// Permission to delete one object as it was when its deletion was assessed. No step can delete without one.
#[derive(Clone)]
pub(crate) struct Assessed {
    object: Value,
    contents: Vec<Value>,
}

/// What was found of one exchange.
#[derive(Default)]
pub(super) struct Review {
    /// None if the assessment has found an obstacle.
    pub(super) assessed: Option<Assessed>,
    pub(super) notes: Vec<Note>,
    pub(super) obstacles: Vec<Obstacle>,
    pub(super) volume: Option<Value>,
    pub(super) contents: Vec<Value>,
    pub(super) growth: Vec<Growth>,
    pub(super) goes_first: bool,
}

impl Exchange {
    pub(super) fn new(current: Value, next: Write, consent: bool) -> Self {
        Self { current, next, consent, hands_over: false }
    }
}

impl Reviewer<'_> {
    /// Reviews the exchanges, which come in the order of their families.
    pub(super) fn review(self, exchanges: &[Exchange]) -> Result<Vec<Review>> {
        let assessments = self.assess(exchanges)?;
        exchanges.iter().zip(assessments).map(|(exchange, found)| self.review_one(exchange, found)).collect()
    }

    /// For each, whether it is a workload whose pods could stay: none of them holds a claim that is replaced too.
    pub(super) fn may_keep_pods(self, exchanges: &[Exchange]) -> Result<Vec<bool>> {
        let rolls = |exchange: &Exchange| workload::rolls(&exchange.current) && !is_terminating(&exchange.current);
        let mut answers = Vec::from_iter(exchanges.iter().map(rolls));
        if answers.contains(&true) && exchanges.iter().any(|exchange| exchange.current["kind"] == claim::KIND) {
            for (answer, found) in answers.iter_mut().zip(Self { stream: &[], ..self }.assess(exchanges)?) {
                *answer &= !found.goes_first;
            }
        }
        Ok(answers)
    }

    fn assess(self, exchanges: &[Exchange]) -> Result<Vec<Assessment>> {
        let nothing_read = Live::default();
        let reader = Cached::new(&nothing_read, Some(self.facts));
        let stream = Vec::from_iter(self.stream);
        let successor = |exchange: &Exchange| workload::successor(&exchange.next.body, exchange.hands_over);
        let successors = Vec::from_iter(exchanges.iter().map(successor));
        let pairs = exchanges.iter().zip(&successors);
        let deletions =
            Vec::from_iter(pairs.map(|(exchange, successor)| Deletion { object: &exchange.current, successor }));
        Ok(Batch::new(&deletions, self.deleter, &stream, &reader).for_plan().moving(self.moving).assess()?)
    }

    fn review_one(self, exchange: &Exchange, assessment: Assessment) -> Result<Review> {
        let Assessment { hazards, unread, rights, volume, contents, growth, goes_first } = assessment;
        if let Some(why) = unread {
            bail!("cannot see what deleting {} would affect: {why}", ObjectId::of(&exchange.current));
        }
        let mut review = Review { volume, contents, goes_first, ..Review::default() };
        self.try_creation(exchange, &mut review)?;
        if self.deleter != Deleter::Restore && review.obstacles.is_empty() && review.notes.is_empty() {
            match trial::admission_of_pods(self.facts, &exchange.next.body, self.stream)? {
                Some(refused @ Note::RefusedPods { .. }) => review.add_risk(exchange, refused),
                unchecked => review.notes.extend(unchecked),
            }
        }
        for hazard in hazards {
            review.add_hazard(exchange, hazard);
        }
        for (verb, object) in &rights {
            review.obstacles.extend(missing_right(self.facts, verb, object)?);
        }
        for (claim, size) in &growth {
            try_growth(self.facts, claim, size, &mut review)?;
        }
        if review.obstacles.is_empty() {
            review.assessed = Some(Assessed { object: exchange.current.clone(), contents: review.contents.clone() });
        }
        Ok(review)
    }

    /// Finds out whether this user can create the new object, and could bring the old one back.
    fn try_creation(self, exchange: &Exchange, review: &mut Review) -> Result<()> {
        let Exchange { current, next, .. } = exchange;
        for verb in ["delete", "create", "patch"] {
            review.obstacles.extend(missing_right(self.facts, verb, current)?);
        }
        if !review.obstacles.is_empty() {
            return Ok(());
        }
        if let Some(why) = refusal(self.facts, next, current)? {
            review.obstacles.push(Obstacle::CannotCreate { why });
        } else if self.deleter != Deleter::Restore
            && let Some(why) = refusal(self.facts, &saved::creation(current), current)?
        {
            review.add_risk(exchange, Note::NotRestorable { why });
        }
        // Server-side apply refuses what a create only warns of, such as a key that is listed twice.
        if next.verb != Verb::Create
            && let Err(status) = self.facts.dry_run(&Write { verb: Verb::Apply { force: true }, ..next.clone() })?
            && matches!(status.refusal(), Refusal::Undecodable | Refusal::Failed)
        {
            review.obstacles.push(Obstacle::CannotApply { why: self.facts.refusal(&next.body, &status) });
        }
        Ok(())
    }
}

impl Review {
    pub(super) fn refused(obstacle: Obstacle) -> Self {
        Self { obstacles: vec![obstacle], ..Self::default() }
    }

    pub(super) fn add_hazard(&mut self, exchange: &Exchange, hazard: Hazard) {
        match hazard.severity {
            Severity::Note | Severity::Downtime => self.notes.push(Note::Hazard(hazard)),
            Severity::Risk => self.add_risk(exchange, Note::Hazard(hazard)),
            Severity::Obstacle | Severity::Unknown | Severity::Loss => self.obstacles.push(Obstacle::Hazard(hazard)),
        }
    }

    fn add_risk(&mut self, exchange: &Exchange, risk: Note) {
        if exchange.consent {
            self.notes.push(risk);
        } else {
            self.obstacles.push(Obstacle::NeedsConsent(vec![risk], ObjectId::of(&exchange.current)));
        }
    }

    pub(super) fn section(&self, intent: Intent) -> Section {
        Section { intent, notes: self.notes.clone(), obstacles: self.obstacles.clone() }
    }
}

pub(super) fn missing_right(facts: &Facts, verb: &'static str, object: &Value) -> Result<Option<Obstacle>> {
    let id = ObjectId::of(object);
    if facts.may(verb, text(object, "/apiVersion"), &id)? {
        return Ok(None);
    }
    Ok(Some(Obstacle::MayNot { verb, id }))
}

/// Why the server would refuse this create once the current object has gone.
pub(super) fn refusal(facts: &Facts, write: &Write, current: &Value) -> Result<Option<String>> {
    let body = service::without_ports_of(&write.body, current);
    let Err(status) = facts.dry_run(&Write { verb: Verb::Create, body, ..write.clone() })? else { return Ok(None) };
    let passes_later = match status.refusal() {
        Refusal::OverQuota(excess) => !excess.is_empty() && excess.iter().all(|excess| fits_without(current, excess)),
        Refusal::AlreadyExists if ObjectId::of(&write.body) == ObjectId::of(current) => true,
        // A move deletes the placeholder of the name that it takes.
        Refusal::AlreadyExists => facts.by_name(&write.body)?.is_some_and(|found| placeholder::is(&found)),
        _ => predecessor::stands_in_the_way(current, &write.body, &status),
    };
    Ok(if passes_later { None } else { Some(facts.refusal(&write.body, &status)) })
}

fn fits_without(current: &Value, QuotaExcess { resource, requested, used, limit, .. }: &QuotaExcess) -> bool {
    used.0.saturating_add(requested.0) - quota::usage(current, resource).0 <= limit.0
}

/// The server knows best whether a claim can grow: that takes its class, its phase, the quota and the user's rights.
fn try_growth(facts: &Facts, small: &Value, size: &Value, review: &mut Review) -> Result<()> {
    let claim = name(small).to_owned();
    let from = claim::size_text(small).to_owned();
    let is_bound = claim::is_bound(small);
    match facts.dry_run(&patch_of(small, claim::resize(size)))? {
        Ok(grown) => {
            review.growth.push(Growth { claim: claim.clone(), size: size.clone() });
            review.notes.push(Note::Grows { claim, from, to: claim::size_text(&grown).to_owned() });
        }
        Err(status) if !is_bound || status.refusal() == Refusal::NotExpandable => {
            review.notes.push(Note::StaysSmall { claim, size: from, is_bound });
        }
        Err(status) => review.obstacles.push(Obstacle::CannotGrow { claim, why: facts.refusal(small, &status) }),
    }
    Ok(())
}

impl Assessed {
    /// A hand-over or a move enters a journal only once its deletions are assessed, and ends on that permission.
    pub(super) fn by_journal(object: &Value) -> Self {
        Self { object: object.clone(), contents: Vec::new() }
    }

    pub(crate) fn object(&self) -> &Value {
        &self.object
    }

    /// The same permission, for the object as earlier steps of the plan have left it.
    pub(crate) fn after_own_change(&self, changed: &Value) -> Self {
        Self { object: changed.clone(), contents: self.contents.clone() }
    }

    /// The object as it is now, unless it has gone. It is an error if it is no longer what was assessed.
    pub(crate) fn unchanged(&self, facts: &Facts) -> Result<Option<Value>> {
        let Some(now) = facts.by_name(&self.object)? else { return Ok(None) };
        let is_unchanged =
            is_same(&self.object, &now) && (is_terminating(&now) || self.has_same_contents(facts, &now)?);
        ensure!(
            is_unchanged,
            "{} has changed since it was judged, so it was not deleted; run this again",
            ObjectId::of(&self.object)
        );
        Ok(Some(now))
    }

    fn has_same_contents(&self, facts: &Facts, object: &Value) -> Result<bool> {
        let List::Known(now) = deletion::contents(object, facts)? else { return Ok(false) };
        Ok(now.len() == self.contents.len() && self.contents.iter().zip(&*now).all(|(then, now)| is_same(then, now)))
    }
}

/// Whether two readings are of one object, with nothing changed but its status and holdfast's own precautions.
pub(super) fn is_same(then: &Value, now: &Value) -> bool {
    let has_precaution = PRECAUTIONS.iter().any(|key| then["spec"][key] != now["spec"][key]);
    // A precaution and a deletion each raise the generation.
    let explains_generation = has_precaution || is_terminating(now);
    uid(then) == uid(now)
        && has_same_substance(then, now)
        && (explains_generation || then["metadata"]["generation"] == now["metadata"]["generation"])
}

/// Whether two objects agree in all but their metadata, their status and holdfast's own precautions.
pub(crate) fn has_same_substance(one: &Value, other: &Value) -> bool {
    substance(one) == substance(other)
}

fn substance(object: &Value) -> Value {
    let mut object = object.clone();
    for key in PRECAUTIONS {
        FieldPath::of(&["spec", key]).remove(&mut object);
    }
    for key in ["metadata", "status"] {
        FieldPath::of(&[key]).remove(&mut object);
    }
    object
}
