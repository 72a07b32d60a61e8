//! Puts a backup's objects back, removing their replacements with the same care as the originals.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::api::Api;
use super::backup::{Backup, Current, Entry, State};
use super::handover::{self, Handover, Move, Proposal};
use super::migration::Return;
use super::store::Journal;
use super::verify::{Replace, Review, may_keep_pods, verify};
use super::{changes, plan, remove, saved, stateful, volume};
use crate::kinds::deletion::Deleter;
use crate::kinds::volume::{claim_uid, reclaim_policy};
use crate::kinds::workload::has_ended;
use crate::kinds::{Family, claim};
use crate::live::status::Refusal;
use crate::model::object::{ObjectId, has_condition, name, uid};
use crate::model::redact::printable;

/// The plan of a restore: one step for each of the backup's entries.
pub(crate) struct Restoration {
    steps: Vec<Step>,
    handover: Handover,
    /// No undo takes moved data back, since the application may have written to it.
    data: Return,
    extent: Extent,
}

/// What a restore puts back. All but the first are the undo of a failed run, which deletes only what that run created.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// Every object, whatever has its name now.
    Backup,
    /// What the run has replaced.
    Run,
    /// The same, but `helm rollback` follows, and rolls the pods.
    RunBeforeRollback,
    /// What the run has left missing. The replacements stay.
    Missing,
}

struct Step {
    id: ObjectId,
    current: Current,
    review: Review,
    /// Whether it can never come back, so that it must not hold the others up.
    lost: bool,
    /// Whether it is outside the extent.
    stays: bool,
}

impl Restoration {
    /// `consent` tells whether the operator lets a replacement that holds data be removed.
    pub(crate) fn new(api: &Api, backup: &Backup, extent: Extent, consent: &dyn Fn(&Value) -> bool) -> Result<Self> {
        let (saved, here) = (&backup.cluster, api.identity()?);
        ensure!(
            saved.is(&here),
            "the backup is of another cluster: it was made in context {} ({}), and this is context {} ({})",
            saved.context,
            saved.server,
            here.context,
            here.server
        );
        let (mut steps, mut replaces, mut displaced): (Vec<Step>, Vec<Replace>, Vec<&Entry>) = Default::default();
        for entry in &backup.entries {
            let mut step = Step::new(api, entry, extent, &backup.entries)?;
            if backup.handover.is_under_way() && backup.handover.moves(&step.id) && step.is_ours_to_take_back() {
                (step.stays, step.review.obstacles) = (false, Vec::new());
            }
            if let Some(now) = step.displaces() {
                let next = saved::creation(&entry.old);
                replaces.push(Replace::new(now.clone(), next, consent(now)));
                displaced.push(entry);
            }
            steps.push(step);
        }
        let mut proposal = Proposal::default();
        if backup.handover.is_under_way() {
            proposal.handover = backup.handover.taking_back(api)?;
        } else {
            let mut moves = Vec::new();
            for ((may, Replace { current, .. }), entry) in
                may_keep_pods(api, &replaces, Deleter::Restore)?.into_iter().zip(&replaces).zip(displaced)
            {
                match extent {
                    _ if !may => {}
                    Extent::RunBeforeRollback => moves.push(Move::back_to_stand_in(current, &entry.old)),
                    Extent::Backup | Extent::Run | Extent::Missing => {
                        moves.push(Move::back(api, current.clone(), &entry.old)?)
                    }
                }
            }
            proposal = Proposal::new(api, moves, &backup.selecting)?;
        }
        replaces.iter_mut().for_each(|own| own.hands_over = proposal.handover.moves(&ObjectId::of(&own.current)));
        let displacing = steps.iter_mut().filter(|step| step.displaces().is_some()).collect::<Vec<_>>();
        for (step, review) in displacing.into_iter().zip(verify(api, &replaces, Deleter::Restore, &[])?) {
            step.review = review;
        }
        for (step, entry) in steps.iter_mut().zip(&backup.entries) {
            step.explain(entry, extent);
            step.review.notes.extend(proposal.notes.remove(&step.id).unwrap_or_default());
        }
        let mut handover = proposal.handover;
        // Its workloads go together or not at all, since they share their bridges.
        if let Some(id) =
            steps.iter().find(|step| !step.is_possible() && handover.moves(&step.id)).map(|step| step.id.clone())
        {
            for step in steps.iter_mut().filter(|step| step.is_possible() && handover.moves(&step.id)) {
                step.review.obstacles.push(format!("Its pods go back together with those of {id}."));
            }
            handover = Handover::default();
        }
        let data =
            if extent == Extent::Backup { Return::new(api, &backup.migration, consent)? } else { Return::default() };
        Ok(Self { steps, handover, data, extent })
    }

    /// Whether an object stays that is not the old one.
    pub(crate) fn leaves_others(&self) -> bool {
        self.steps.iter().any(|step| step.stays)
    }

    /// Whether something stands in the way that the operator can clear.
    pub(crate) fn is_refused(&self) -> bool {
        self.data.is_refused() || self.steps.iter().any(|step| !step.is_possible() && !step.lost)
    }

    pub(crate) fn is_complete(&self) -> bool {
        !self.data.is_refused() && self.steps.iter().all(Step::is_possible)
    }

    /// Whether every object is in place.
    pub(crate) fn is_idle(&self) -> bool {
        self.steps.iter().all(|step| step.stays || matches!(step.current, Current::Old(_) | Current::Copy(_)))
    }

    pub(crate) fn describe(&self, place: &str) -> String {
        let steps = self
            .steps
            .iter()
            .flat_map(|step| plan::describe(if step.stays { "leave" } else { "restore" }, &step.id, &step.review));
        [format!("The plan for {place}:")]
            .into_iter()
            .chain(steps)
            .chain(self.data.describe())
            .map(|line| printable(&line) + "\n")
            .collect()
    }

    /// Restores what can be. If the operator has yet to clear the way for the rest, the backup stays unfinished.
    pub(crate) fn carry_out(&self, api: &Api, journal: &mut Journal, clear_finalizers: bool) -> Result<()> {
        api.to_the_end(|| self.put_all_back(api, journal, clear_finalizers))
    }

    fn put_all_back(&self, api: &Api, journal: &mut Journal, clear_finalizers: bool) -> Result<()> {
        for (step, entry) in self.steps.iter().zip(&mut journal.backup.entries) {
            let Some(verified) = &step.review.verified else { continue };
            for object in [verified.object()].into_iter().chain(&step.review.volume).chain(&step.review.contents) {
                if entry.displaced.iter().all(|saved| uid(saved) != uid(object)) {
                    entry.displaced.push(object.clone());
                }
            }
        }
        if !self.data.is_refused() {
            self.data.begin(api, journal)?;
        }
        // Under `Missing` the run goes on, so that a rerun must not take it for a restore.
        let state = if self.extent == Extent::Missing { State::Replacing } else { State::Restoring };
        if self.handover.has_work() {
            journal.backup.handover = self.handover.taking_over_from(&journal.backup.handover);
        } else if !journal.backup.handover.is_under_way() {
            journal.backup.handover = Handover::default();
        }
        // What a restore removes can be saved nowhere else. An undo removes only what the manifests have.
        if self.extent == Extent::Backup && self.steps.iter().any(|step| step.review.verified.is_some()) {
            journal.backup.state = state;
            journal.save(api)?;
        } else {
            journal.enter(api, state);
        }
        let entries = journal.backup.entries.clone();
        let possible = self.steps.iter().zip(&entries).filter(|(step, _)| step.is_possible() && !step.stays);
        let mut steps: Vec<_> = possible.rev().collect();
        // One object that cannot come back is no reason to leave the others missing.
        let mut failures = Vec::new();
        let mut passes = |result: Result<()>| result.map_err(|error| failures.push(format!("{error:#}"))).is_ok();
        let delete = |step: &Step, entry| step.delete_current(api, entry, &self.handover, clear_finalizers);
        steps.retain(|(step, entry)| !step.review.goes_first || passes(delete(step, entry)));
        let (before, after): (Vec<_>, Vec<_>) =
            steps.iter().rev().partition(|(_, entry)| Family::of(&entry.old) < Family::Service);
        let mut handed_over = true;
        for next in before.into_iter().map(Some).chain([None]).chain(after.into_iter().map(Some)) {
            match next {
                None => handed_over = !self.handover.has_work() || passes(handover::run(api, journal)),
                Some((step, entry)) if self.handover.moves(&step.id) => {
                    let _ = handed_over && passes(self.complete_workload(api, step, entry));
                }
                Some((step, entry)) => {
                    let _ = (step.review.goes_first || passes(delete(step, entry))) && passes(put_back(api, entry));
                }
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        if !self.data.is_refused() {
            self.data.carry_out(api, journal)?;
        }
        let goes_on = self.is_refused() || self.extent == Extent::Missing;
        if !goes_on && self.extent == Extent::Backup {
            return journal.close(api, State::Restored);
        }
        journal.enter(api, if goes_on { State::Replacing } else { State::Restored });
        Ok(())
    }

    fn complete_workload(&self, api: &Api, step: &Step, entry: &Entry) -> Result<()> {
        match (&step.current, entry.current(api)?) {
            (Current::Other(was), Current::Copy(now)) if Family::of(was) == Family::StatefulSet => {
                stateful::restart_for_volumes(api, &now)?;
                stateful::restart_for_service(api, &now, was)
            }
            _ => Ok(()),
        }
    }
}

impl Step {
    fn new(api: &Api, entry: &Entry, extent: Extent, all: &[Entry]) -> Result<Self> {
        let current = entry.current(api)?;
        let (mut review, is_undo) = (Review::default(), extent != Extent::Backup);
        let stays = match &current {
            Current::Other(_) if extent == Extent::Missing => true,
            Current::Other(_) | Current::Nothing | Current::Terminating => is_undo && !entry.deleted,
            Current::Old(_) | Current::Copy(_) => false,
        };
        let loss = if stays { None } else { loss(api, entry, &current, all)? };
        let lost = loss.is_some();
        review.obstacles.extend(loss.or_else(|| match &current {
            _ if stays || !is_undo => None,
            Current::Other(now) if !entry.has_created(now) => Some("Something else has created it again.".to_owned()),
            // The failed run has already waited for it.
            Current::Terminating => Some("It is still being deleted, which cannot be undone.".to_owned()),
            _ => None,
        }));
        Ok(Self { id: entry.id(), current, review, lost, stays })
    }

    /// Halfway through a hand-over the old owner can be paused, going or gone, and its pods still need one.
    fn is_ours_to_take_back(&self) -> bool {
        !matches!(self.current, Current::Other(_))
    }

    /// The object that must go to make room.
    fn displaces(&self) -> Option<&Value> {
        match &self.current {
            Current::Other(now) if self.is_possible() && !self.stays => Some(now),
            _ => None,
        }
    }

    fn is_possible(&self) -> bool {
        self.review.obstacles.is_empty()
    }

    fn explain(&mut self, entry: &Entry, extent: Extent) {
        let notes = &mut self.review.notes;
        match &self.current {
            _ if self.stays => return,
            Current::Old(_) => return notes.push("It was never deleted.".to_owned()),
            Current::Copy(_) => return notes.push("It is already back.".to_owned()),
            Current::Terminating => {
                notes.push("It is being deleted, and is created again once it has gone.".to_owned())
            }
            Current::Nothing => notes.push("It is missing, and is created again.".to_owned()),
            Current::Other(now) => {
                notes.insert(0, "Its replacement is saved to the backup, and deleted:".to_owned());
                notes.extend(changes::describe(entry, now).into_iter().filter(|_| extent == Extent::Backup));
            }
        }
        if let Some(saved) = &entry.volume {
            let policy = reclaim_policy(saved);
            notes.push(format!("The restored claim binds volume {}, with the reclaim policy {policy}.", name(saved)));
        }
        if !entry.contents.is_empty() {
            notes.push(format!("The {} saved custom resource(s) are created again.", entry.contents.len()));
        }
        if has_ended(&entry.old) {
            notes.push("The saved Job had ended, so it comes back suspended and does not run again.".to_owned());
        }
        if !entry.growth.is_empty() {
            notes.push("Claims that have grown stay at their new size.".to_owned());
        }
    }

    fn delete_current(&self, api: &Api, entry: &Entry, handover: &Handover, clear_finalizers: bool) -> Result<()> {
        let clear = clear_finalizers || entry.clear_finalizers;
        match (&self.current, &self.review.verified) {
            (Current::Old(_) | Current::Copy(_), _) => return Ok(()),
            (_, Some(verified)) => {
                let bridged = handover.bridges(verified.object()).then(|| verified.after_bridge(api)).transpose()?;
                remove::delete(api, bridged.as_ref().unwrap_or(verified))?;
                remove::await_gone(api, verified.object(), clear)?;
            }
            (_, None) => remove::await_gone(api, &entry.old, clear)?,
        }
        if Family::of(&entry.old) == Family::StatefulSet {
            stateful::evict(api, &entry.old, self.review.goes_first)?;
            stateful::shed(api, &entry.old)?;
        }
        Ok(())
    }
}

/// Why an entry can never come back.
fn loss(api: &Api, entry: &Entry, current: &Current, all: &[Entry]) -> Result<Option<String>> {
    if matches!(current, Current::Old(_) | Current::Copy(_)) {
        return Ok(None);
    }
    if Family::of(&entry.old) == Family::Pod && has_ended(&entry.old) {
        return Ok(Some("It had ended, and would run again.".to_owned()));
    }
    let Some(saved) = entry.lasting_volume(all) else { return Ok(None) };
    let usable = volume::can_come_back(api, saved, &entry.old)?;
    Ok((!usable).then(|| format!("Its volume {} is deleted, or belongs to another claim.", name(saved))))
}

fn put_back(api: &Api, entry: &Entry) -> Result<()> {
    if matches!(entry.current(api)?, Current::Nothing) {
        if let Some(saved) = &entry.volume {
            volume::reserve(api, saved, &entry.old)?;
        }
        saved::create(api, &entry.old)?;
    }
    complete(api, entry)
}

/// Undoes the precautions around an old object that stands, and completes a restored one.
pub(super) fn complete(api: &Api, entry: &Entry) -> Result<()> {
    let (now, is_copy) = match entry.current(api)? {
        Current::Old(now) => (now, false),
        Current::Copy(now) => (now, true),
        Current::Terminating | Current::Nothing | Current::Other(_) => anyhow::bail!("{} is not back", entry.id()),
    };
    if is_copy {
        saved::restore_managers(api, &now, &entry.old)?;
    }
    match (Family::of(&now), &entry.volume) {
        (Family::Claim, Some(saved)) => {
            if is_copy {
                await_state(api, &now, "bound", claim::is_bound)?;
            }
            volume::release_hold(api, &now, saved)
        }
        (Family::Volume, _) if reclaim_policy(&now) != reclaim_policy(&entry.old) => {
            // Its claim, if it has one, does this once it is bound.
            let unclaimed = claim_uid(&now).is_empty();
            if unclaimed { volume::set_policy(api, &now, reclaim_policy(&entry.old)) } else { Ok(()) }
        }
        (Family::StatefulSet, _) if !is_copy => stateful::release_hold(api, &now, &entry.old),
        (Family::Definition, _) if is_copy => refill(api, &now, &entry.contents),
        _ => Ok(()),
    }
}

fn refill(api: &Api, definition: &Value, contents: &[Value]) -> Result<()> {
    await_state(api, definition, "established", |now| has_condition(now, "Established"))?;
    for saved in contents {
        // The replaced CRD can have had another scope, and discovery lags behind.
        api.wait(&format!("the kind of {} to be served", ObjectId::of(saved)), || {
            api.cluster().forget_discovery();
            let unserved =
                api.dry_run(&saved::creation(saved))?.err().filter(|status| status.refusal() == Refusal::NotFound);
            Ok(unserved.map(|status| format!("the server answers {}", status.code)))
        })?;
        let now = api.get_by_name(saved)?.map_or_else(|| saved::create(api, saved), Ok)?;
        if saved::is_copy_of(&now, saved) {
            saved::restore_managers(api, &now, saved)?;
        }
    }
    Ok(())
}

pub(super) fn await_state(api: &Api, object: &Value, state: &str, reached: impl Fn(&Value) -> bool) -> Result<()> {
    api.wait(&format!("{} to be {state}", ObjectId::of(object)), || {
        Ok((!api.reread(object)?.is_some_and(|now| reached(&now))).then(|| "it is not yet".to_owned()))
    })
}
