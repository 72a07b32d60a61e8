//! Turns the marked objects of a run, and what an interrupted run left, into one verified plan.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::api::Api;
use super::backup::{Backup, Current, Entry, Revision, State};
use super::handover::Proposal;
use super::lookups::Lookups;
use super::steps::{Step, fresh_steps, volume_note};
use super::store::{Journal, Store};
use super::verify::{PRECAUTIONS, Review, Verified};
use super::{lease, migration, record};
use crate::kinds::Family;
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, namespace, set_namespace, uid};
use crate::model::outcome::{Judged, Outcome};
use crate::model::path::FieldPath;
use crate::model::redact::printable;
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
}

/// Everything that a recreation will do.
pub(crate) struct Plan {
    /// If there are any, only they are carried out, and the steps are planned again after them.
    moves: migration::Proposal,
    steps: Vec<Step>,
    proposal: Proposal,
    /// The namespace that gets a copy of the backup.
    home: Option<String>,
    /// What this user's rights leave out.
    lacks: Vec<String>,
    /// The interrupted run that this one continues.
    resumed: Option<Journal>,
    /// Its entries that still stand, and are no longer to be replaced.
    withdrawn: Vec<Entry>,
    /// Runs whose replacements all stand, and which only have to be finished.
    unfinished: Vec<Journal>,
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
    pub(crate) fn moves_data(&self, api: &Api) -> Result<bool> {
        Ok(self.run.policy.may_move_data() && !migration::candidates(api, self, &self.stream())?.is_empty())
    }
}

/// A plan that is on disk.
pub(crate) struct Started {
    /// None if there is nothing to replace.
    pub(crate) journal: Option<Journal>,
    pub(crate) unfinished: Vec<Journal>,
    pub(super) verified: Vec<Verified>,
}

impl Started {
    /// Those that have moved data.
    pub(crate) fn migrations(&self) -> impl Iterator<Item = &migration::Migration> {
        self.unfinished.iter().chain(&self.journal).map(|own| &own.backup.migration).filter(|own| own.has_moved())
    }

    /// The names of its runs.
    pub(crate) fn names(&self) -> Vec<String> {
        self.unfinished.iter().chain(&self.journal).map(Journal::name).collect()
    }

    /// After a failure, no old volume is released or deleted.
    pub(crate) fn keep_volumes(&mut self) {
        self.journal.iter_mut().chain(&mut self.unfinished).for_each(Journal::keep_volumes);
    }
}

impl Plan {
    /// `journals` are the unfinished ones that concern these manifests.
    pub(crate) fn new(api: &Api, request: &PlanInput, journals: Vec<Journal>) -> Result<Self> {
        let stream = request.stream();
        let moves = migration::Proposal::new(api, request, &stream)?;
        let (steps, proposal) = fresh_steps(api, request, &stream, &moves)?;
        let mut plan = Self {
            moves,
            steps,
            proposal,
            home: None,
            lacks: Vec::new(),
            resumed: None,
            withdrawn: Vec::new(),
            unfinished: Vec::new(),
        };
        for mut journal in journals {
            journal.backup.entries.iter_mut().for_each(|entry| renew_disposal(entry, request.run));
            journal
                .backup
                .migration
                .renew_disposal(|own| request.run.policy.disposal_for(own, &[FieldPath::default()]).0);
            if request.back_to.is_some() {
                journal.keep_volumes();
            }
            let currents: Vec<Current> =
                journal.backup.entries.iter().map(|entry| entry.current(api)).collect::<Result<_>>()?;
            // A run that has only moved data so far goes on with the steps.
            let goes_on = match journal.backup.migration.has_moved() {
                true => currents.is_empty() && plan.moves.is_empty() && !plan.steps.is_empty(),
                false => !journal.backup.migration.is_empty(),
            };
            let stand = currents.iter().all(|held| matches!(held, Current::Other(_)));
            if journal.backup.state == State::Replaced || (stand && !goes_on) {
                plan.unfinished.push(journal);
            } else if !plan.moves.is_empty() && !currents.is_empty() {
                bail!(
                    "no data moves until an interrupted run has ended; finish or undo it: {}",
                    journal.restore_command()
                );
            } else if plan.resumed.is_some() {
                bail!("two interrupted runs concern these manifests; undo one: {}", journal.restore_command());
            } else {
                journal
                    .backup
                    .entries
                    .iter()
                    .zip(currents)
                    .for_each(|(entry, held)| plan.resume(entry, &held, request));
                plan.resumed = Some(journal);
            }
        }
        plan.steps.sort_by_key(|step| Family::of(&step.entry.old));
        plan.choose_home(api, request)?;
        Ok(plan)
    }

    /// The Leases that the run must hold.
    pub(crate) fn leases(&self) -> BTreeSet<ObjectId> {
        lease::of_objects(self.moves.migration.owners().chain(self.steps.iter().map(|step| &step.entry.old)))
    }

    /// The copy lies beside Helm's record, or else where it shows no Secret to anyone who could not read it already.
    fn choose_home(&mut self, api: &Api, request: &PlanInput) -> Result<()> {
        let leases = self.leases();
        let Some(home) = leases.first().and_then(|id| id.namespace.clone()) else { return Ok(()) };
        for id in &leases {
            if !lease::is_allowed(api, id)? {
                self.lacks.push(format!(
                    "Nothing keeps a second run out, and only this machine can finish or undo this one: that takes \
                     get, create, patch and delete on leases in namespace {}.",
                    id.namespace.as_deref().unwrap_or_default()
                ));
                return Ok(());
            }
        }
        let is_exposed = |Step { entry, .. }: &Step| {
            let is_private = entry.id().is_secret() && namespace(&entry.old) != Some(&home);
            !entry.contents.is_empty() || (is_private && !request.run.applier.creates_successors)
        };
        let why = match self.steps.iter().any(is_exposed) {
            true => "the backup holds objects that are not for the readers of one namespace".to_owned(),
            false if record::is_allowed(api, &home)? => {
                self.home = Some(home);
                return Ok(());
            }
            false => format!(
                "a copy in the cluster takes get, list, create, patch and delete on secrets in namespace {home}"
            ),
        };
        self.lacks.push(format!("Only this machine can finish or undo the run: {why}."));
        Ok(())
    }

    /// Takes over one entry of an interrupted run. Only a fresh verification lets anything more be deleted.
    fn resume(&mut self, entry: &Entry, current: &Current, request: &PlanInput) {
        let fresh = self.steps.iter_mut().find(|step| step.entry.id() == entry.id());
        let note = match (current, fresh) {
            (Current::Old(_) | Current::Terminating, Some(step)) => return inherit(&mut step.entry, entry),
            // The backup goes on holding the object that the first run found, beside the one that is replaced now.
            (_, Some(step)) => return step.entry.displaced.extend(saved_objects(entry)),
            (Current::Old(_) | Current::Copy(_), None) => return self.withdrawn.push(entry.clone()),
            (Current::Terminating | Current::Nothing, None) => "An interrupted run has deleted it.",
            (Current::Other(_), None) => "An interrupted run has replaced it.",
        };
        let mut entry = Entry { deleted: true, ..entry.clone() };
        entry.replacement.left_to_applier &=
            request.run.applier.creates_successors || Family::of(&entry.old).runs_once();
        self.steps.push(Step { entry, review: Review { notes: vec![note.to_owned()], ..Review::default() } });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.steps.is_empty() && self.resumed.is_none() && self.unfinished.is_empty()
    }

    /// The names of the interrupted runs that it takes over.
    pub(crate) fn names(&self) -> Vec<String> {
        self.unfinished.iter().chain(&self.resumed).map(Journal::name).collect()
    }

    pub(crate) fn moves_data(&self) -> bool {
        !self.moves.is_empty()
    }

    /// Whether the chart may read an object that it replaces.
    pub(crate) fn replaces_any_of(&self, lookups: &Lookups) -> bool {
        let replaced = self.steps.iter().map(|step| step.entry.id());
        replaced.chain(self.moves.claims()).any(|id| lookups.may_read(&id))
    }

    pub(crate) fn replaces(&self) -> bool {
        !self.steps.is_empty()
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.moves.is_refused() || self.steps.iter().any(|step| !step.review.obstacles.is_empty())
    }

    /// The plan for people. `place` names the cluster.
    pub(crate) fn describe(&self, place: &str) -> String {
        let mut lines = vec![format!("The plan for {place}:")];
        lines.extend(self.resumed.iter().map(|journal| format!("  continue {}", journal.path().display())));
        lines.extend(self.moves.describe());
        for Step { entry, review } in &self.steps {
            lines.extend(describe("replace", &entry.id(), review));
        }
        lines.extend(self.withdrawn.iter().map(|entry| format!("  leave {} as it was", entry.id())));
        for journal in &self.unfinished {
            lines.push(format!("  finish {}", journal.path().display()));
            for entry in &journal.backup.entries {
                lines.extend(entry.growth.iter().map(|growth| format!("    Claim {} grows.", growth.claim)));
                lines.extend(volume_note(entry, &journal.backup.entries).map(|note| format!("    {note}")));
            }
        }
        lines.extend(self.lacks.iter().filter(|_| !self.is_refused()).map(|text| format!("  note: {text}")));
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    /// Saves the backup, before this run deletes anything. A resumed one keeps its own `rollback`.
    pub(crate) fn start(
        mut self,
        api: &Api,
        store: &Store,
        rollback: Option<Revision>,
        upgrade: Option<Revision>,
    ) -> Result<Started> {
        assert!(!self.is_refused(), "a plan with obstacles is never started");
        for entry in &self.withdrawn {
            super::restore::complete(api, entry)?;
        }
        let mut moves = self.moves.migration;
        if !moves.is_empty() {
            (self.steps, self.proposal) = Default::default();
        }
        if let Some(earlier) = self.resumed.as_mut().map(|own| &mut own.backup.migration).filter(|own| !own.has_moved())
        {
            migration::discard(api, earlier, &mut moves)?;
            *earlier = Default::default();
        }
        let (entries, reviews): (Vec<Entry>, Vec<Review>) = self.steps.into_iter().map(|s| (s.entry, s.review)).unzip();
        let is_idle = entries.is_empty() && moves.is_empty();
        let fill = |backup: &mut Backup| {
            if !moves.is_empty() {
                backup.migration = moves;
            }
            (backup.entries, backup.handover, backup.state) = (entries, self.proposal.handover, State::Replacing);
            (backup.home, backup.upgrade) = (backup.home.take().or(self.home), upgrade.or(backup.upgrade.take()));
            backup.selecting.extend(self.proposal.selecting);
        };
        let journal = match self.resumed {
            None if is_idle => None,
            None => {
                let mut backup = Backup::new(api.identity()?, rollback);
                fill(&mut backup);
                Some(store.begin(api, backup)?)
            }
            Some(mut journal) if is_idle => {
                journal.enter(api, State::Restored);
                None
            }
            Some(mut journal) => {
                fill(&mut journal.backup);
                journal.save(api)?;
                Some(journal)
            }
        };
        let verified: Vec<_> = reviews.into_iter().filter_map(|review| review.verified).collect();
        Ok(Started { journal, unfinished: self.unfinished, verified })
    }
}

/// The lines of a plan about one object.
pub(super) fn describe(verb: &str, id: &ObjectId, review: &Review) -> Vec<String> {
    let (verb, lines): (String, &[String]) = match review.obstacles.as_slice() {
        [] => (verb.to_owned(), &review.notes),
        obstacles => (format!("cannot {verb}"), obstacles),
    };
    [format!("  {verb} {id}")].into_iter().chain(lines.iter().map(|line| format!("    {line}"))).collect()
}

/// A rerun may come long after, so what destroys data holds only if its own policy still says so.
fn renew_disposal(entry: &mut Entry, run: &Request) {
    let (old_volume, clear_finalizers) = run.policy.disposal_for(&entry.replacement.body, &[FieldPath::default()]);
    entry.clear_finalizers = clear_finalizers;
    if entry.old_volume != old_volume {
        entry.old_volume = OldVolume::Keep;
    }
}

fn saved_objects(entry: &Entry) -> Vec<Value> {
    let others = entry.volume.iter().chain(&entry.contents).chain(&entry.displaced);
    [&entry.old].into_iter().chain(others).cloned().collect()
}

/// An interrupted run may have taken its precautions, so only its backup knows those fields as they were.
fn inherit(fresh: &mut Entry, earlier: &Entry) {
    let spec = PRECAUTIONS.map(|key| FieldPath::of(&["spec", key]));
    if spec.iter().any(|path| path.get(&fresh.old) != path.get(&earlier.old)) {
        for path in spec.iter().chain([&FieldPath::of(&["metadata", "managedFields"])]) {
            path.put(&mut fresh.old, path.get(&earlier.old).cloned());
        }
    }
    if fresh.volume.as_ref().map(uid) == earlier.volume.as_ref().map(uid) {
        fresh.volume.clone_from(&earlier.volume);
    }
    let gone = |saved: &&Value| fresh.contents.iter().all(|now| uid(now) != uid(saved));
    fresh.contents.extend(earlier.contents.iter().filter(gone).cloned().collect::<Vec<Value>>());
    fresh.displaced.clone_from(&earlier.displaced);
}
