//! Puts a backup's objects back, removing their replacements with the same care as the originals.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::api::{Api, name, uid};
use super::backup::{Backup, Entry, Holder, State};
use super::kinds::{Kind, has_ended};
use super::store::Journal;
use super::verify::{Review, Swap, verify};
use super::{plan, remove, revive, stateful, volume};
use crate::object::{ObjectId, items, text};
use crate::report::redact::printable;

/// The plan of a restore: one step for each of the backup's entries.
pub(crate) struct Restoration(Vec<Step>);

struct Step {
    id: ObjectId,
    holder: Holder,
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
        let (mut steps, mut swaps): (Vec<Step>, Vec<Swap>) = Default::default();
        for entry in &backup.entries {
            let mut step = Step { id: entry.id(), holder: entry.holder(api)?, review: Review::default(), lost: false };
            if let Some(why) = loss(api, entry, &step.holder, &backup.entries)? {
                (step.lost, step.review.obstacles) = (true, vec![why]);
            } else if let Holder::Other(now) = &step.holder {
                let next = revive::creation(&entry.old);
                swaps.push(Swap { current: now.clone(), next, consent: consent(now), restores: true });
            }
            steps.push(step);
        }
        let displacing = steps.iter_mut().filter(|step| matches!(step.holder, Holder::Other(_)) && !step.lost);
        displacing.zip(verify(api, &swaps, &[])?).for_each(|(step, review)| step.review = review);
        steps.iter_mut().zip(&backup.entries).for_each(|(step, entry)| step.explain(entry));
        Ok(Self(steps))
    }

    /// Leaves out the objects that are stuck on their way out: a failed run has already waited for them.
    pub(crate) fn without_waiting(mut self) -> Self {
        for step in self.0.iter_mut().filter(|step| matches!(step.holder, Holder::Leaving)) {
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
        self.0.iter().all(|step| matches!(step.holder, Holder::Old(_) | Holder::Copy(_)))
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
        steps.retain(|(step, entry)| !step.review.goes_first || passes(step.vacate(api, entry, clear_finalizers)));
        for (step, entry) in steps.iter().rev() {
            if step.review.goes_first || passes(step.vacate(api, entry, clear_finalizers)) {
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
        match self.holder {
            Holder::Old(_) => return notes.push("It was never deleted.".to_owned()),
            Holder::Copy(_) => return notes.push("It is already back.".to_owned()),
            Holder::Leaving => notes.push("It is being deleted, and is created again once it has gone.".to_owned()),
            Holder::Nothing => notes.push("It is missing, and is created again.".to_owned()),
            Holder::Other(_) => notes.insert(0, "Its replacement is saved to the backup, and deleted:".to_owned()),
        }
        if let Some(saved) = &entry.volume {
            let policy = volume::policy(saved);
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

    fn vacate(&self, api: &Api, entry: &Entry, clear_finalizers: bool) -> Result<()> {
        let clear = clear_finalizers || entry.clear_finalizers;
        match (&self.holder, &self.review.verified) {
            (Holder::Old(_) | Holder::Copy(_), _) => return Ok(()),
            (_, Some(verified)) => {
                remove::delete(api, verified)?;
                remove::await_gone(api, verified.object(), clear)?;
            }
            (_, None) => remove::await_gone(api, &entry.old, clear)?,
        }
        if Kind::of(&entry.old) == Kind::StatefulSet {
            stateful::evict(api, &entry.old, self.review.goes_first)?;
        }
        Ok(())
    }
}

/// Why an entry can never come back.
fn loss(api: &Api, entry: &Entry, holder: &Holder, all: &[Entry]) -> Result<Option<String>> {
    if matches!(holder, Holder::Old(_) | Holder::Copy(_)) {
        return Ok(None);
    }
    if Kind::of(&entry.old) == Kind::Pod && has_ended(&entry.old) {
        return Ok(Some("It had ended, and would run again.".to_owned()));
    }
    let Some(saved) = entry.lasting_volume(all) else { return Ok(None) };
    let doomed = |now: &Value| volume::policy(now) == "Delete" && now["status"]["phase"] != "Bound";
    let usable =
        volume::successor(api, saved)?.is_some_and(|now| volume::can_rebind(&now, &entry.old) && !doomed(&now));
    Ok((!usable).then(|| format!("Its volume {} is deleted, or belongs to another claim.", name(saved))))
}

fn put_back(api: &Api, entry: &Entry) -> Result<()> {
    if matches!(entry.holder(api)?, Holder::Nothing) {
        if let Some(saved) = &entry.volume {
            volume::reserve(api, saved, &entry.old)?;
        }
        revive::create(api, &entry.old)?;
    }
    settle(api, entry)
}

/// Undoes the precautions around an old object that stands, and completes a restored one.
pub(super) fn settle(api: &Api, entry: &Entry) -> Result<()> {
    let (now, is_copy) = match entry.holder(api)? {
        Holder::Old(now) => (now, false),
        Holder::Copy(now) => (now, true),
        Holder::Leaving | Holder::Nothing | Holder::Other(_) => anyhow::bail!("{} is not back", entry.id()),
    };
    if is_copy {
        revive::restore_managers(api, &now, &entry.old)?;
    }
    match (Kind::of(&now), &entry.volume) {
        (Kind::Claim, Some(saved)) => {
            if is_copy {
                await_state(api, &now, "bound", |claim| claim["status"]["phase"] == "Bound")?;
            }
            volume::release_hold(api, &now, saved)
        }
        (Kind::Volume, _) if volume::policy(&now) != volume::policy(&entry.old) => {
            // Its claim, if it has one, does this once it is bound.
            let unclaimed = text(&now, "/spec/claimRef/uid").is_empty();
            if unclaimed { volume::set_policy(api, &now, volume::policy(&entry.old)) } else { Ok(()) }
        }
        (Kind::StatefulSet, _) if !is_copy => stateful::release_hold(api, &now, &entry.old),
        (Kind::Definition, _) if is_copy => refill(api, &now, &entry.contents),
        _ => Ok(()),
    }
}

fn refill(api: &Api, definition: &Value, contents: &[Value]) -> Result<()> {
    let established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    await_state(api, definition, "established", |now| items(now, "/status/conditions").iter().any(established))?;
    for saved in contents {
        // The replaced CRD can have had another scope, and discovery lags behind.
        api.wait(&format!("the kind of {} to be served", ObjectId::of(saved)), || {
            api.cluster().forget_discovery();
            let code = api.dry_run(&revive::creation(saved))?.code;
            Ok([404, 405].contains(&code).then(|| format!("the server answers {code}")))
        })?;
        let now = api.namesake(saved)?.map_or_else(|| revive::create(api, saved), Ok)?;
        if revive::is_copy_of(&now, saved) {
            revive::restore_managers(api, &now, saved)?;
        }
    }
    Ok(())
}

fn await_state(api: &Api, object: &Value, state: &str, reached: impl Fn(&Value) -> bool) -> Result<()> {
    api.wait(&format!("{} to be {state}", ObjectId::of(object)), || {
        Ok((!api.reread(object)?.is_some_and(|now| reached(&now))).then(|| "it is not yet".to_owned()))
    })
}
