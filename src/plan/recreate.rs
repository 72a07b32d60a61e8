//! Turns the marked objects of a run, and what interrupted runs have left, into one plan.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::handover::{self, HandoverProposal};
use super::journal::{Current, Heading, Journal, JournalEntry, Replacements, Stage};
use super::lookups::Lookups;
use super::moving::{self, MoveProposal};
use super::note::Note;
use super::replace::{Reviewed, review_marked, volume_note};
use super::review::{Assessed, PRECAUTIONS, Review};
use super::{Act, Facts, Intent, Phase, Plan, Section, Steps, finish, locks};
use crate::kinds::Family;
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::helm::Revision;
use crate::model::object::{namespace, set_namespace, uid};
use crate::model::outcome::{Judged, Outcome};
use crate::model::path::FieldPath;
use crate::policy::OldVolume;
use crate::run::Request;

/// A run whose every object has had its dry run.
pub(crate) struct PlanInput<'a> {
    pub(crate) manifests: &'a [Manifest],
    pub(crate) outcome: &'a Outcome,
    pub(crate) live: &'a Live,
    pub(crate) run: &'a Request,
    /// The positions of the manifests that Helm renders differently each time.
    pub(crate) unstable: &'a BTreeSet<usize>,
    /// What the chart reads as Helm renders it.
    pub(crate) lookups: &'a Lookups,
    /// The revision that the manifests are from, in a rollback.
    pub(crate) back_to: Option<&'a Revision>,
    /// Set if the applier runs as a step of the plan.
    pub(crate) revisions: Option<&'a Revisions>,
}

/// The revisions of a release before the applier runs, and after.
#[derive(Clone)]
pub(crate) struct Revisions {
    pub(crate) deployed: Option<Revision>,
    pub(crate) next: Revision,
}

/// A run that has not ended.
pub(crate) struct EarlierRun<'a> {
    /// Where its backup is.
    pub(crate) place: String,
    pub(crate) journal: &'a Journal,
}

impl PlanInput<'_> {
    /// The manifests of the outcome's objects, as they will be applied.
    fn stream(&self) -> Vec<Value> {
        let located = |judged: &Judged| {
            let mut manifest = judged.edited.clone().unwrap_or_else(|| self.manifests[judged.index].value.clone());
            set_namespace(&mut manifest, judged.id.namespace.as_deref());
            manifest
        };
        self.outcome.objects.iter().map(located).collect()
    }

    /// Whether any claim's data is to move. A renamed claim has no conflict that would tell.
    pub(crate) fn moves_data(&self, facts: &Facts) -> Result<bool> {
        Ok(self.run.policy.may_move_data() && !moving::candidates(facts, self, &self.stream())?.is_empty())
    }
}

struct Planner<'a> {
    facts: &'a Facts<'a>,
    input: &'a PlanInput<'a>,
    earlier: &'a [EarlierRun<'a>],
    moves: MoveProposal,
    replaced: Vec<Reviewed>,
    handover: HandoverProposal,
    /// The interrupted run that this one continues, by its place among the earlier ones.
    continued: Option<(usize, Journal)>,
    /// The entries of that run which still stand, and are no longer to be replaced.
    withdrawn: Vec<usize>,
    /// The earlier runs whose replacements all stand, and which only have to be finished.
    standing: Vec<(usize, Journal)>,
}

/// `earlier` are the unfinished runs that concern these manifests. None is in the middle of a move or a hand-over.
pub(crate) fn plan(facts: &Facts, input: &PlanInput, earlier: &[EarlierRun]) -> Result<Plan> {
    let facts = &facts.for_one_plan();
    let stream = input.stream();
    let moves = MoveProposal::new(facts, input, &stream)?;
    let (replaced, handover) = review_marked(facts, input, &stream, &moves)?;
    let mut planner = Planner {
        facts,
        input,
        earlier,
        moves,
        replaced,
        handover,
        continued: None,
        withdrawn: Vec::new(),
        standing: Vec::new(),
    };
    for run in 0..earlier.len() {
        planner.take_over(run)?;
    }
    planner.replaced.sort_by_key(|reviewed| Family::of(&reviewed.entry.old));

    let old_objects = planner.replaced.iter().map(|reviewed| &reviewed.entry.old);
    let leases = locks::for_objects(planner.moves.data_move.owners().chain(old_objects));
    let mut plan = Plan { sections: planner.sections(), leases, ..Plan::default() };
    if plan.is_complete() && !plan.is_empty() {
        let home = planner.choose_home(&mut plan)?;
        plan.steps = planner.steps(home)?.into_list();
    }
    Ok(plan)
}

impl Planner<'_> {
    fn take_over(&mut self, run: usize) -> Result<()> {
        let EarlierRun { place, journal } = &self.earlier[run];
        let journal = with_present_policy(journal, self.input);
        let currents = journal.entries.iter().map(|entry| entry.current(self.facts)).collect::<Result<Vec<_>>>()?;
        // A run that has only moved data so far goes on with the other claims, and with the replacements.
        let has_more_to_do = if journal.has_moved_data() {
            currents.is_empty() && !(self.moves.is_empty() && self.replaced.is_empty())
        } else {
            !journal.data_move.is_empty()
        };
        let all_stand = currents.iter().all(|current| matches!(current, Current::Other(_)));
        if journal.progress.stage == Stage::Replaced || (all_stand && !has_more_to_do) {
            self.standing.push((run, journal));
            return Ok(());
        }
        // A StatefulSet can have got another claim since its others moved. A new run then begins with that move.
        if !self.moves.is_empty() && journal.has_moved_data() && currents.iter().all(Current::is_in_place) {
            self.standing.push((run, Journal { entries: Vec::new(), ..journal }));
            return Ok(());
        }
        let restore = self.input.run.restore_command(vec![place.clone()], &journal.data_holders());
        if !self.moves.is_empty() && !currents.is_empty() {
            bail!("no data moves until an interrupted run has ended; finish or undo it: {restore}");
        }
        if self.continued.is_some() {
            bail!("two interrupted runs concern these manifests; undo one: {restore}");
        }
        for (at, current) in currents.iter().enumerate() {
            self.take_over_entry(at, &journal.entries[at], current);
        }
        self.continued = Some((run, journal));
        Ok(())
    }

    /// Only a fresh review lets anything more be deleted.
    fn take_over_entry(&mut self, at: usize, entry: &JournalEntry, current: &Current) {
        let id = entry.id();
        let fresh = self.replaced.iter_mut().find(|reviewed| reviewed.entry.id() == id);
        let note = match (current, fresh) {
            (Current::Old(_) | Current::Terminating, Some(fresh)) => return inherit(&mut fresh.entry, entry),
            // The backup goes on holding the object that the first run found, beside the one that is replaced now.
            (_, Some(fresh)) => return fresh.entry.displaced.extend(saved_objects(entry)),
            (Current::Old(_) | Current::Copy(_), None) => return self.withdrawn.push(at),
            (Current::Terminating | Current::Nothing, None) => Note::DeletedByEarlierRun,
            (Current::Other(_), None) => Note::ReplacedByEarlierRun,
        };
        let mut entry = JournalEntry { deleted: true, ..entry.clone() };
        if !self.input.run.applier.creates_successors && !Family::of(&entry.old).runs_once() {
            entry.replacement.left_to_applier = false;
        }
        self.replaced.push(Reviewed { entry, review: Review { notes: vec![note], ..Review::default() } });
    }

    fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        if let Some((run, _)) = &self.continued {
            sections.push(Section::new(Intent::Continue(self.earlier[*run].place.clone()), Vec::new()));
        }
        sections.extend(self.moves.sections());
        for Reviewed { entry, review } in &self.replaced {
            sections.push(review.section(Intent::Replace(entry.id())));
        }
        if let Some((_, journal)) = &self.continued {
            for at in &self.withdrawn {
                sections.push(Section::new(Intent::LeaveAsItWas(journal.entries[*at].id()), Vec::new()));
            }
        }
        for (run, journal) in &self.standing {
            let mut notes = Vec::new();
            for entry in &journal.entries {
                notes.extend(entry.growth.iter().map(|growth| Note::GrowthIsLeft { claim: growth.claim.clone() }));
                notes.extend(volume_note(entry, &journal.entries));
            }
            sections.push(Section::new(Intent::Finish(self.earlier[*run].place.clone()), notes));
        }
        sections
    }

    /// The copy lies beside Helm's record, or else where it shows no Secret to anyone who could not read it already.
    fn choose_home(&self, plan: &mut Plan) -> Result<Option<String>> {
        let Some(home) = plan.leases.first().and_then(|lease| lease.namespace.clone()) else { return Ok(None) };
        let is_exposed = |Reviewed { entry, .. }: &Reviewed| {
            let is_foreign_secret = entry.id().is_secret() && namespace(&entry.old) != Some(&home);
            !entry.contents.is_empty() || (is_foreign_secret && !self.input.run.applier.creates_successors)
        };
        let remark = if let Some(namespace) = locks::forbidden_namespaces(self.facts, &plan.leases)?.pop() {
            Note::NoLease { namespace }
        } else if self.replaced.iter().any(is_exposed) {
            Note::BackupIsPrivate
        } else if !locks::may_keep_copy(self.facts, &home)? {
            Note::NoCopyInCluster { namespace: home }
        } else {
            return Ok(Some(home));
        };
        plan.remarks.push(remark);
        Ok(None)
    }

    fn steps(mut self, home: Option<String>) -> Result<Steps> {
        let mut steps = Steps::new(Phase::Preparing);
        steps.run = self.continued.as_ref().map_or(self.earlier.len(), |(run, _)| *run);
        let continued = self.continued.take().map(|(_, journal)| self.clear_away(journal, &mut steps));
        let mut ending = std::mem::take(&mut self.standing);
        if !self.replaced.is_empty() || !self.moves.is_empty() {
            let journal = self.journal(continued, home)?;
            let journal = self.move_and_replace(journal, &mut steps)?;
            ending.push((steps.run, journal));
        } else if continued.is_some() {
            steps.add(Act::Record(Heading::ObjectsBack.at(Stage::Ended)));
        }
        if let Some(Revisions { next, .. }) = self.input.revisions {
            finish::apply(&mut steps, &ending, next);
        }
        finish::all(&mut steps, &ending);
        Ok(steps)
    }

    /// Adds the steps that undo what an interrupted run has done in vain, and gives what is left of its journal.
    fn clear_away(&mut self, mut journal: Journal, steps: &mut Steps) -> Journal {
        for at in &self.withdrawn {
            steps.add_for(&journal.entries[*at].old, Act::CompleteRestore(*at));
        }
        if !journal.has_moved_data() {
            moving::steps::discard(steps, &std::mem::take(&mut journal.data_move), &mut self.moves.data_move);
        }
        journal
    }

    /// The journal before it has its replacements. One that is continued keeps its own `rollback`.
    fn journal(&mut self, continued: Option<Journal>, home: Option<String>) -> Result<Journal> {
        let revisions = self.input.revisions;
        let mut journal = match continued {
            Some(journal) => journal,
            None => Journal::new(self.facts.identity()?, revisions.and_then(|known| known.deployed.clone())),
        };
        journal.home = journal.home.or(home);
        journal.upgrade = revisions.map(|known| known.next.clone()).or(journal.upgrade);
        journal.progress = Heading::Forward.at(Stage::Replacing);
        journal.take_in(Replacements::default());
        if !self.moves.is_empty() {
            let earlier =
                std::mem::replace(&mut journal.data_move, std::mem::take(&mut self.moves.data_move).in_turns());
            journal.data_move.follow(earlier);
            journal.progress.stage = Stage::Copying;
            for readiness in std::mem::take(&mut self.moves.stopped) {
                // The pods that an interrupted run has stopped may still be starting.
                if journal.stopped.iter().all(|known| known.id != readiness.id) {
                    journal.stopped.push(readiness);
                }
            }
        }
        Ok(journal)
    }

    /// Adds the steps up to the applier's, and gives the journal as it will be then.
    fn move_and_replace(&mut self, mut journal: Journal, steps: &mut Steps) -> Result<Journal> {
        let mut entries = Vec::new();
        let mut permissions = Vec::new();
        for Reviewed { entry, review } in std::mem::take(&mut self.replaced) {
            entries.push(entry);
            permissions.push(review.assessed);
        }
        let HandoverProposal { handover, selecting, .. } = std::mem::take(&mut self.handover);
        let replacements = Replacements { entries, handover, selecting };
        if journal.progress.stage == Stage::Copying {
            steps.add(Act::Begin(Box::new(journal.clone())));
            for claim in &self.moves.stranded_copies {
                steps.add_for(&claim.staging, Act::DiscardCopy(Box::new(claim.clone())));
            }
            moving::steps::forward(steps, &mut journal.data_move, self.input.run)?;
            journal.progress.stage = Stage::Replacing;
            steps.phase = Phase::FollowingMove;
            if !replacements.entries.is_empty() {
                steps.add(Act::FollowMove(Box::new(replacements.clone())));
            }
            journal.take_in(replacements);
        } else {
            journal.take_in(replacements);
            steps.add(Act::Begin(Box::new(journal.clone())));
        }
        replace_all(steps, &journal, &permissions);
        Ok(journal)
    }
}

/// `permissions` has one place for each entry.
fn replace_all(steps: &mut Steps, journal: &Journal, permissions: &[Option<Assessed>]) {
    steps.phase = Phase::Replacing;
    // A prompt may have stood open for long.
    for assessed in permissions.iter().flatten() {
        steps.add_for(assessed.object(), Act::DryRunDelete(assessed.clone()));
    }
    let entries = &journal.entries;
    for at in (0..entries.len()).rev().filter(|at| entries[*at].goes_first) {
        delete(steps, at, &entries[at], permissions[at].as_ref());
    }
    let handed_over = journal.handover.workload_ids();
    let others = (0..entries.len()).filter(|at| !handed_over.contains(&entries[*at].id()));
    // New pods need their configuration and claims. A new Service needs the pods to have their new labels.
    let (early, late): (Vec<_>, Vec<_>) = others.partition(|at| Family::of(&entries[*at].old) < Family::Service);
    for at in early {
        replace_one(steps, at, entries, permissions[at].as_ref());
    }
    if journal.handover.has_work() {
        steps.add(Act::Save(Heading::Forward.at(Stage::HandingOver)));
        handover::steps::all(steps, &journal.handover, &handover::steps::Found::default());
        steps.add(Act::Record(Heading::Forward.at(Stage::Replacing)));
        steps.phase = Phase::Replacing;
    }
    for at in late {
        replace_one(steps, at, entries, permissions[at].as_ref());
    }
}

fn replace_one(steps: &mut Steps, at: usize, entries: &[JournalEntry], permission: Option<&Assessed>) {
    let entry = &entries[at];
    if !entry.goes_first {
        delete(steps, at, entry, permission);
    }
    let reused = if entry.reuses_volume() { entry.lasting_volume(entries) } else { None };
    if let Some(volume) = reused.or(entry.earlier_volume.as_ref()) {
        steps.add_for(volume, Act::ReserveVolume { volume: volume.clone(), claim: entry.old.clone() });
    }
    let is_fresh = permission.is_some();
    if entry.replacement.left_to_applier {
        steps.add_for(&entry.replacement.body, Act::LeaveToApplier { entry: at, is_fresh });
    } else {
        steps.add_for(&entry.replacement.body, Act::Create { entry: at, is_fresh });
    }
}

fn delete(steps: &mut Steps, at: usize, entry: &JournalEntry, permission: Option<&Assessed>) {
    if let Some(assessed) = permission {
        if let Some(volume) = &entry.volume {
            steps.add_for(volume, Act::MarkKept(volume.clone()));
        }
        steps.add_for(&entry.old, Act::Delete(at, assessed.clone()));
    }
    steps.add_for(&entry.old, Act::AwaitGone { object: entry.old.clone(), clears_finalizers: entry.clear_finalizers });
    if Family::of(&entry.old) == Family::StatefulSet {
        steps.add_for(&entry.old, Act::StopOrphans { next: entry.replacement.body.clone(), all: entry.goes_first });
    }
}

/// A rerun may come long after, so what destroys data holds only if the rerun's policy still says so.
fn with_present_policy(journal: &Journal, input: &PlanInput) -> Journal {
    let disposal = |object: &Value| input.run.policy.disposal_for(object, &[FieldPath::default()]);
    let holds = |saved: OldVolume, present: OldVolume| saved == present && input.back_to.is_none();
    let mut journal = journal.clone();
    for entry in &mut journal.entries {
        let (old_volume, clear_finalizers) = disposal(&entry.replacement.body);
        entry.clear_finalizers = clear_finalizers;
        if !holds(entry.old_volume, old_volume) {
            entry.old_volume = OldVolume::Keep;
        }
    }
    for claim in &mut journal.data_move.claims {
        if !holds(claim.old_volume, disposal(claim.owner()).0) {
            claim.old_volume = OldVolume::Keep;
        }
    }
    journal
}

fn saved_objects(entry: &JournalEntry) -> Vec<Value> {
    let others = entry.volume.iter().chain(&entry.contents).chain(&entry.displaced);
    [&entry.old].into_iter().chain(others).cloned().collect()
}

/// An interrupted run may have taken its precautions, so only its backup knows those fields as they were.
fn inherit(fresh: &mut JournalEntry, earlier: &JournalEntry) {
    let precautions = PRECAUTIONS.map(|key| FieldPath::of(&["spec", key]));
    if precautions.iter().any(|path| path.get(&fresh.old) != path.get(&earlier.old)) {
        for path in precautions.iter().chain([&FieldPath::of(&["metadata", "managedFields"])]) {
            path.put(&mut fresh.old, path.get(&earlier.old).cloned());
        }
    }
    if fresh.volume.as_ref().map(uid) == earlier.volume.as_ref().map(uid) {
        fresh.volume.clone_from(&earlier.volume);
    }
    let mut gone = earlier.contents.clone();
    gone.retain(|saved| fresh.contents.iter().all(|now| uid(now) != uid(saved)));
    fresh.contents.extend(gone);
    fresh.displaced.clone_from(&earlier.displaced);
}
