//! Puts a backup's objects back, removing their replacements with the same care as the originals.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::api::Api;
use super::backup::{Backup, Current, Entry, State};
use super::store::Journal;
use super::verify::{Replace, Review, verify};
use super::{plan, remove, saved, stateful, volume};
use crate::kinds::deletion::Deleter;
use crate::kinds::volume::{can_rebind, claim_uid, reclaim_policy};
use crate::kinds::workload::has_ended;
use crate::kinds::{Family, claim};
use crate::live::status::Refusal;
use crate::model::object::{ObjectId, has_condition, name, uid};
use crate::model::redact::printable;

/// The plan of a restore: one step for each of the backup's entries.
pub(crate) struct Restoration(Vec<Step>);

struct Step {
    id: ObjectId,
    current: Current,
    review: Review,
    /// Whether it can never come back, so that it must not hold the others up.
    lost: bool,
}

impl Restoration {
    /// `consent` tells whether the operator lets a replacement that holds data be removed.
    pub(crate) fn new(api: &Api, backup: &Backup, consent: &dyn Fn(&Value) -> bool) -> Result<Self> {
        let (saved, here) = (&backup.cluster, api.identity()?);
        ensure!(
            saved.is(&here),
            "the backup is of another cluster: it was made in context {} ({}), and this is context {} ({})",
            saved.context,
            saved.server,
            here.context,
            here.server
        );
        let (mut steps, mut replaces): (Vec<Step>, Vec<Replace>) = Default::default();
        for entry in &backup.entries {
            let mut step =
                Step { id: entry.id(), current: entry.current(api)?, review: Review::default(), lost: false };
            if let Some(why) = loss(api, entry, &step.current, &backup.entries)? {
                (step.lost, step.review.obstacles) = (true, vec![why]);
            } else if let Current::Other(now) = &step.current {
                let next = saved::creation(&entry.old);
                replaces.push(Replace { current: now.clone(), next, consent: consent(now) });
            }
            steps.push(step);
        }
        let displacing = steps.iter_mut().filter(|step| matches!(step.current, Current::Other(_)) && !step.lost);
        displacing.zip(verify(api, &replaces, Deleter::Restore, &[])?).for_each(|(step, review)| step.review = review);
        steps.iter_mut().zip(&backup.entries).for_each(|(step, entry)| step.explain(entry));
        Ok(Self(steps))
    }

    /// Leaves out the objects that are stuck on their way out: a failed run has already waited for them.
    pub(crate) fn without_waiting(mut self) -> Self {
        for step in self.0.iter_mut().filter(|step| matches!(step.current, Current::Terminating)) {
            step.review.obstacles.push("It is still being deleted, which cannot be undone.".to_owned());
        }
        self
    }

    /// Whether something stands in the way that the operator can clear.
    pub(crate) fn is_refused(&self) -> bool {
        self.0.iter().any(|step| !step.is_possible() && !step.lost)
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.0.iter().all(Step::is_possible)
    }

    /// Whether every object is in place.
    pub(crate) fn is_idle(&self) -> bool {
        self.0.iter().all(|step| matches!(step.current, Current::Old(_) | Current::Copy(_)))
    }

    pub(crate) fn describe(&self, place: &str) -> String {
        let steps = self.0.iter().flat_map(|step| plan::describe("restore", &step.id, &step.review));
        [format!("The plan for {place}:")].into_iter().chain(steps).map(|line| printable(&line) + "\n").collect()
    }

    /// Restores what can be. If the operator has yet to clear the way for the rest, the backup stays unfinished.
    pub(crate) fn carry_out(&self, api: &Api, journal: &mut Journal, clear_finalizers: bool) -> Result<()> {
        for (step, entry) in self.0.iter().zip(&mut journal.backup.entries) {
            let Some(verified) = &step.review.verified else { continue };
            for object in [verified.object()].into_iter().chain(&step.review.volume).chain(&step.review.contents) {
                if entry.displaced.iter().all(|saved| uid(saved) != uid(object)) {
                    entry.displaced.push(object.clone());
                }
            }
        }
        journal.enter(State::Restoring)?;
        let possible = self.0.iter().zip(&journal.backup.entries).filter(|(step, _)| step.is_possible());
        let mut steps: Vec<_> = possible.rev().collect();
        // One object that cannot come back is no reason to leave the others missing.
        let mut failures = Vec::new();
        let mut passes = |result: Result<()>| result.map_err(|error| failures.push(format!("{error:#}"))).is_ok();
        steps.retain(|(step, entry)| {
            !step.review.goes_first || passes(step.delete_current(api, entry, clear_finalizers))
        });
        for (step, entry) in steps.iter().rev() {
            if step.review.goes_first || passes(step.delete_current(api, entry, clear_finalizers)) {
                passes(put_back(api, entry));
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        journal.enter(if self.is_refused() { State::Replacing } else { State::Restored })
    }
}

impl Step {
    fn is_possible(&self) -> bool {
        self.review.obstacles.is_empty()
    }

    fn explain(&mut self, entry: &Entry) {
        let notes = &mut self.review.notes;
        match self.current {
            Current::Old(_) => return notes.push("It was never deleted.".to_owned()),
            Current::Copy(_) => return notes.push("It is already back.".to_owned()),
            Current::Terminating => {
                notes.push("It is being deleted, and is created again once it has gone.".to_owned())
            }
            Current::Nothing => notes.push("It is missing, and is created again.".to_owned()),
            Current::Other(_) => notes.insert(0, "Its replacement is saved to the backup, and deleted:".to_owned()),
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

    fn delete_current(&self, api: &Api, entry: &Entry, clear_finalizers: bool) -> Result<()> {
        let clear = clear_finalizers || entry.clear_finalizers;
        match (&self.current, &self.review.verified) {
            (Current::Old(_) | Current::Copy(_), _) => return Ok(()),
            (_, Some(verified)) => {
                remove::delete(api, verified)?;
                remove::await_gone(api, verified.object(), clear)?;
            }
            (_, None) => remove::await_gone(api, &entry.old, clear)?,
        }
        if Family::of(&entry.old) == Family::StatefulSet {
            stateful::evict(api, &entry.old, self.review.goes_first)?;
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
    let doomed = |now: &Value| reclaim_policy(now) == "Delete" && now["status"]["phase"] != "Bound";
    let usable = volume::successor(api, saved)?.is_some_and(|now| can_rebind(&now, &entry.old) && !doomed(&now));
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

fn await_state(api: &Api, object: &Value, state: &str, reached: impl Fn(&Value) -> bool) -> Result<()> {
    api.wait(&format!("{} to be {state}", ObjectId::of(object)), || {
        Ok((!api.reread(object)?.is_some_and(|now| reached(&now))).then(|| "it is not yet".to_owned()))
    })
}
