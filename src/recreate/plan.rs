//! Turns the marked objects of a run, and what an interrupted run left, into one verified plan.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::api::Api;
use super::backup::{Backup, Current, Entry, Revision, State};
use super::handover::{Move, Proposal};
use super::replacement::Replacement;
use super::store::{Journal, Store};
use super::verify::{PRECAUTIONS, Replace, Review, Verified, may_keep_pods, verify};
use super::{lease, migration, record, trial, volume};
use crate::kinds::deletion::Deleter;
use crate::kinds::{Family, claim, pod, workload};
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, annotation, listing, name, namespace, set_namespace, uid};
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::path::FieldPath;
use crate::model::redact::printable;
use crate::policy::options::Host;
use crate::policy::{OldVolume, Settings, mark};

/// A run whose every object has had its dry run.
pub(crate) struct Request<'a> {
    pub(crate) manifests: &'a [Manifest],
    pub(crate) outcome: &'a Outcome,
    pub(crate) live: &'a Live,
    pub(crate) settings: &'a Settings,
    /// The positions of the manifests that Helm renders differently each time.
    pub(crate) unstable: &'a BTreeSet<usize>,
    /// The revision that the manifests are from, in a rollback.
    pub(crate) back_to: Option<&'a Revision>,
    /// What points kubectl at the cluster, each flag after a space.
    pub(crate) cluster_flags: &'a str,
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

struct Step {
    entry: Entry,
    /// Has no `verified` for an object that an interrupted run has already deleted.
    review: Review,
}

impl Request<'_> {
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
        Ok(self.settings.may_move_data() && !migration::candidates(api, self, &self.stream())?.is_empty())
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

    /// After a failure, no old volume is released or deleted.
    pub(crate) fn keep_volumes(&mut self) {
        self.journal.iter_mut().chain(&mut self.unfinished).for_each(Journal::keep_volumes);
    }
}

impl Plan {
    /// `journals` are the unfinished ones that concern these manifests.
    pub(crate) fn new(api: &Api, request: &Request, journals: Vec<Journal>) -> Result<Self> {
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
            journal.backup.entries.iter_mut().for_each(|entry| renew_disposal(entry, request.settings));
            journal
                .backup
                .migration
                .renew_disposal(|own| request.settings.disposal_for(own, &[FieldPath::default()]).0);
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
    fn choose_home(&mut self, api: &Api, request: &Request) -> Result<()> {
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
            !entry.contents.is_empty() || (is_private && request.settings.host != Host::Helm)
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
    fn resume(&mut self, entry: &Entry, current: &Current, request: &Request) {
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
        entry.replacement.left_to_applier &= request.settings.host == Host::Helm || Family::of(&entry.old).runs_once();
        self.steps.push(Step { entry, review: Review { notes: vec![note.to_owned()], ..Review::default() } });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.steps.is_empty() && self.resumed.is_none() && self.unfinished.is_empty()
    }

    pub(crate) fn moves_data(&self) -> bool {
        !self.moves.is_empty()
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
fn renew_disposal(entry: &mut Entry, settings: &Settings) {
    let (old_volume, clear_finalizers) = settings.disposal_for(&entry.replacement.body, &[FieldPath::default()]);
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

fn fresh_steps(
    api: &Api,
    request: &Request,
    stream: &[Value],
    moving: &migration::Proposal,
) -> Result<(Vec<Step>, Proposal)> {
    let Request { outcome, live, settings, .. } = request;
    let is_replaced = |judged: &Judged| {
        judged.action == Action::Recreate && !(judged.id.is("", claim::KIND) && moving.moves(&judged.id))
    };
    let mut marked: Vec<_> = outcome.objects.iter().zip(stream).filter(|(judged, _)| is_replaced(judged)).collect();
    marked.sort_by_key(|(_, manifest)| Family::of(manifest));

    let (mut entries, mut replaces): (Vec<Entry>, Vec<Replace>) = Default::default();
    for (judged, manifest) in &marked {
        let id = &judged.id;
        if !judged.probed {
            bail!("no dry run has confirmed that {id} must be replaced; this user may lack the right to patch it");
        }
        if outcome.objects.iter().filter(|other| other.id == *id).count() > 1 {
            bail!("the manifests have {id} twice, so it is not clear what is to replace it");
        }
        let old = live.get(id).present().with_context(|| format!("{id} was not read"))?;
        let mut replacement = Replacement::new(manifest, &old, live, settings);
        replacement.keep_allocations(api, &old)?;
        let fields = fields_of(judged);
        let (old_volume, clear_finalizers) = settings.disposal_for(manifest, &fields);
        let consent = settings.has_consent(&ObjectId::of(manifest), manifest, &fields);
        let replicas = workload::unstated_replicas(&old, manifest);
        if let Some(replicas) = replicas {
            replacement.body["spec"]["replicas"] = replicas.into();
        }
        replaces
            .push(Replace { moves_data: moving.moves(id), ..Replace::new(old.clone(), replacement.write(), consent) });
        entries.push(Entry { old_volume, clear_finalizers, replicas, ..Entry::new(old, replacement) });
    }

    let mut moves = Vec::new();
    for ((may, entry), (judged, manifest)) in
        may_keep_pods(api, &replaces, Deleter::Recreate)?.into_iter().zip(&entries).zip(&marked)
    {
        // After a stand-in, Helm's update must be all that is left.
        let is_fixed = || fields_of(judged).iter().all(|field| workload::is_fixed(&entry.old, field));
        match settings.host == Host::Helm {
            true if may && is_fixed() => moves.push(Move::to_stand_in(&entry.old, manifest)),
            false if may => moves.push(Move::to_replacement(&entry.old, &entry.replacement)),
            true | false => {}
        }
    }
    let mut proposal = Proposal::new(api, moves, stream)?;
    for (replace, entry) in replaces.iter_mut().zip(&entries) {
        replace.hands_over = proposal.handover.moves(&entry.id());
        // Helm's create sets no count, and its three-way merge removes one that the last revision stated.
        let is_dropped = !entry.replacement.server_side
            && live.previous(&entry.id()).is_some_and(|last| !last["spec"]["replicas"].is_null());
        if entry.replicas.is_some() && settings.host == Host::Helm && (!replace.hands_over || is_dropped) {
            FieldPath::of(&["spec", "replicas"]).remove(&mut replace.next.body);
        }
    }

    let mut reviews = verify(api, &replaces, Deleter::Recreate, stream)?;
    for ((entry, review), (judged, _)) in entries.iter_mut().zip(&mut reviews).zip(&marked) {
        (entry.volume, entry.goes_first) = (review.volume.take(), review.goes_first);
        (entry.growth, entry.contents) = (std::mem::take(&mut review.growth), std::mem::take(&mut review.contents));
        let id = entry.id();
        review.notes.extend(proposal.notes.remove(&id).unwrap_or_default());
        if settings.host == Host::Helm && proposal.handover.moves(&id) {
            entry.replacement.left_to_applier = true;
        } else if !moving.moves(&id) {
            choose_creator(request, stream, judged, entry, review);
        }
        if review.obstacles.is_empty() {
            let same = trial::same_conflict(api, &entry.old, &entry.replacement.write(), &fields_of(judged))?;
            review.obstacles.extend(same.map(|hazard| hazard.text));
        }
        if let Some(revision) = request.back_to.filter(|_| Family::of(&entry.old) == Family::Claim) {
            find_earlier_volume(api, revision, entry, review)?;
        }
    }
    for (entry, review) in entries.iter().zip(&mut reviews) {
        review.notes.extend(volume_note(entry, &entries));
        if let Some(volume) = entry.disposable_volume(&entries).filter(|_| entry.old_volume == OldVolume::Delete)
            && !api.may("delete", "v1", &ObjectId::of(volume))?
        {
            review.obstacles.push(format!("This user may not delete {}.", ObjectId::of(volume)));
        }
    }
    Ok((entries.into_iter().zip(reviews).map(|(entry, review)| Step { entry, review }).collect(), proposal))
}

fn fields_of(judged: &Judged) -> Vec<FieldPath> {
    judged.findings.iter().map(|finding| finding.path.clone()).collect()
}

/// A claim that goes back to a revision gets the volume that it had then.
fn find_earlier_volume(api: &Api, to: &Revision, entry: &mut Entry, review: &mut Review) -> Result<()> {
    if !claim::volume_name(&entry.replacement.body).is_empty() {
        return Ok(());
    }
    let revision = to.revision;
    match volume::of_revision(api, &entry.replacement.body, to)? {
        Ok(Some(volume)) => {
            review
                .notes
                .push(format!("It binds volume {} again, with the data of revision {revision}.", name(&volume)));
            entry.earlier_volume = Some(volume);
        }
        Ok(None) => review.notes.push(format!("No volume of revision {revision} was kept for it, so it starts EMPTY.")),
        Err(why) => review.obstacles.push(format!("Its volume of revision {revision} cannot be looked for: {why}.")),
    }
    Ok(())
}

/// Whether Helm had better create the object itself. Pods must not start before the hooks have run and their
/// configuration is updated, and Helm 3's patch would take from a new claim the defaults that the old manifest set.
pub(crate) fn awaits_hooks(object: &Value) -> bool {
    Family::of(object).runs_pods() || matches!(Family::of(object), Family::Claim | Family::Custom)
}

/// Decides whether holdfast creates the replacement at once, or the applier does in its own order.
fn choose_creator(request: &Request, stream: &[Value], judged: &Judged, entry: &mut Entry, review: &mut Review) {
    let kind = Family::of(&entry.old);
    let unmarked = |manifest: &Value| {
        let mut manifest = manifest.clone();
        mark::remove(&mut manifest);
        manifest
    };
    // With no live object there is nothing to pin to, so the applier would write the manifest's own values.
    let pinned =
        judged.edited.as_ref().is_some_and(|own| unmarked(own) != unmarked(&request.manifests[judged.index].value));
    let left = &mut entry.replacement.left_to_applier;
    if request.settings.host == Host::Helm {
        *left = !pinned
            && (awaits_hooks(&entry.old) || (request.unstable.contains(&judged.index) && kind != Family::Service));
        let is_early =
            |own: &&Value| annotation(own, "helm.sh/hook").is_some_and(|events| events.contains("pre-upgrade"));
        let hooks = listing(request.manifests.iter().map(|manifest| &manifest.value).filter(is_early));
        review.notes.extend(left.then(|| match hooks.is_empty() || request.settings.no_hooks {
            true => "Helm creates its successor.".to_owned(),
            false => format!("Helm creates its successor, so it is missing while these hooks run: {hooks}."),
        }));
        return;
    }
    let awaits = |(other, manifest): &(&Judged, &Value)| {
        let stale = |live: Value| ["data", "binaryData"].iter().any(|key| live[key] != manifest[key]);
        other.action != Action::Recreate
            && pod::uses(&entry.replacement.body, manifest)
            && (other.verdict == Verdict::New || request.live.get(&other.id).present().is_some_and(stale))
    };
    let awaited: Vec<_> = request.outcome.objects.iter().zip(stream).filter(awaits).map(|(_, own)| own).collect();
    if !awaited.is_empty() {
        *left = Family::of(&entry.old).runs_once() && !pinned;
        review.notes.push(match left {
            true => format!("It must not start before {} is applied, so the apply creates it.", listing(awaited)),
            false => format!("Its pods start before {} is applied; restart them after the apply.", listing(awaited)),
        });
    }
}

impl Entry {
    /// Whether the new claim is to bind the old one's volume.
    pub(super) fn reuses_volume(&self) -> bool {
        self.volume.as_ref().is_some_and(|volume| name(volume) == claim::volume_name(&self.replacement.body))
    }

    /// The volume that the old claim leaves behind, unless that is replaced too.
    pub(super) fn lasting_volume(&self, all: &[Entry]) -> Option<&Value> {
        self.volume.as_ref().filter(|volume| all.iter().all(|other| uid(&other.old) != uid(volume)))
    }

    /// The volume to which `old_volume` applies.
    pub(super) fn disposable_volume(&self, all: &[Entry]) -> Option<&Value> {
        self.lasting_volume(all).filter(|_| !self.reuses_volume())
    }
}

/// What becomes of a claim's data.
fn volume_note(entry: &Entry, all: &[Entry]) -> Option<String> {
    let volume = name(entry.lasting_volume(all)?);
    Some(match entry.old_volume {
        _ if entry.reuses_volume() => format!("The new claim binds volume {volume} again, which stays at Retain."),
        OldVolume::Keep => format!("No data is copied. Volume {volume} is kept, where no claim can bind it."),
        OldVolume::Release => format!("No data is copied. Volume {volume} is released, with its data, to any claim."),
        OldVolume::Delete => format!("No data is copied. Volume {volume} is DELETED, and no restore brings it back."),
    })
}
