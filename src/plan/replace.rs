//! Works out how each marked object is replaced: by whom, with what, and whether its pods stay.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::handover::{HandedWorkload, HandoverProposal};
use super::journal::JournalEntry;
use super::moving::MoveProposal;
use super::note::{Note, Obstacle, ids};
use super::recreate::PlanInput;
use super::replacement::Replacement;
use super::review::{Exchange, Review, Reviewer, missing_right};
use super::{Facts, trial, volume};
use crate::kinds::deletion::Deleter;
use crate::kinds::{Family, claim, pod, stateful_set, workload};
use crate::model::helm::{Revision, runs_on};
use crate::model::object::{ObjectId, name, namespace};
use crate::model::outcome::{Action, Judged, Verdict};
use crate::model::path::FieldPath;
use crate::policy::{OldVolume, mark};
use crate::run::Operation;

/// One object that is to be replaced.
pub(super) struct Reviewed {
    pub(super) entry: JournalEntry,
    /// It gives no permission for an object that an interrupted run has already deleted.
    pub(super) review: Review,
}

/// A marked object, before its review.
struct Marked<'a> {
    judged: &'a Judged,
    manifest: &'a Value,
    entry: JournalEntry,
}

/// Reviews the marked objects, each as it will be once the data has moved. `stream` holds the outcome's manifests.
pub(super) fn review_marked(
    facts: &Facts,
    input: &PlanInput,
    stream: &[Value],
    moving: &MoveProposal,
) -> Result<(Vec<Reviewed>, HandoverProposal)> {
    let marked = find_marked(facts, input, stream, moving)?;
    let reviewer = Reviewer { facts, deleter: Deleter::Recreate, stream, moving: &moving.objects() };
    let mut exchanges = Vec::new();
    for Marked { judged, manifest, entry } in &marked {
        let consent = input.run.has_consent(&entry.id(), manifest, &fields_of(judged));
        exchanges.push(Exchange::new(entry.old.clone(), entry.replacement.write(), consent));
    }

    let mut workloads = Vec::new();
    for (may_keep_pods, marked) in reviewer.may_keep_pods(&exchanges)?.into_iter().zip(&marked) {
        if may_keep_pods {
            workloads.extend(handed_workload(input, marked));
        }
    }
    let mut handover = HandoverProposal::new(facts, workloads, stream)?;
    let handed_over = handover.handover.workload_ids();
    for (exchange, Marked { entry, .. }) in exchanges.iter_mut().zip(&marked) {
        exchange.hands_over = handed_over.contains(&entry.id());
        if applier_resets_replicas(input, entry, exchange.hands_over) {
            FieldPath::of(&["spec", "replicas"]).remove(&mut exchange.next.body);
        }
    }

    let reviews = reviewer.review(&exchanges)?;
    let unapplied = unapplied_objects(input, stream);
    let mut all = Vec::new();
    for (Marked { judged, mut entry, .. }, mut review) in marked.into_iter().zip(reviews) {
        let id = entry.id();
        entry.volume = review.volume.take();
        entry.goes_first = review.goes_first;
        entry.growth = std::mem::take(&mut review.growth);
        entry.contents = std::mem::take(&mut review.contents);
        review.notes.extend(handover.notes.remove(&id).unwrap_or_default());
        let mut reviewed = Reviewed { entry, review };
        reviewed.choose_creator(input, judged, &unapplied, handed_over.contains(&id));
        reviewed.check_stateful_pods(facts, handover.revisions_kept.contains(&id))?;
        reviewed.check_outcome(facts, input, judged)?;
        all.push(reviewed);
    }
    note_volumes(facts, &mut all)?;
    Ok((all, handover))
}

/// The marked objects that no move sees to, in the order of their families.
fn find_marked<'a>(
    facts: &Facts,
    input: &'a PlanInput,
    stream: &'a [Value],
    moving: &MoveProposal,
) -> Result<Vec<Marked<'a>>> {
    let PlanInput { outcome, live, run, .. } = input;
    let mut marked = Vec::new();
    for (judged, manifest) in outcome.objects.iter().zip(stream) {
        let id = &judged.id;
        if judged.action != Action::Recreate || moving.has_claim(id) {
            continue;
        }
        if !judged.probed {
            bail!("no dry run has confirmed that {id} must be replaced; this user may lack the right to patch it");
        }
        if outcome.objects.iter().filter(|other| other.id == *id).count() > 1 {
            bail!("the manifests have {id} twice, so it is not clear what is to replace it");
        }
        let old_id = outcome.predecessors.get(id).unwrap_or(id);
        let now = live.get(old_id).present().with_context(|| format!("{old_id} was not read"))?;
        let old = moving.data_move.switched(&now);
        let mut replacement = Replacement::new(manifest, &old, live, run);
        if old != now && is_resolved_by_move(facts, judged, &old, &replacement)? {
            continue;
        }
        // Helm 3 fails to roll back to an object that exists and that its last revision lacks.
        replacement.left_to_applier = old_id != id && run.applier.operation == Operation::Rollback;
        if !replacement.left_to_applier {
            replacement.keep_allocations(facts, &old)?;
        }
        let replicas = workload::unstated_replicas(&old, manifest);
        if let Some(replicas) = replicas {
            replacement.body["spec"]["replicas"] = replicas.into();
        }
        let (old_volume, clear_finalizers) = run.policy.disposal_for(manifest, &fields_of(judged));
        let entry = JournalEntry { old_volume, clear_finalizers, replicas, ..JournalEntry::new(old, replacement) };
        marked.push(Marked { judged, manifest, entry });
    }
    marked.sort_by_key(|marked| Family::of(marked.manifest));
    Ok(marked)
}

/// Whether a workload has no conflict left once a move has renamed its claims or its claim templates.
fn is_resolved_by_move(facts: &Facts, judged: &Judged, switched: &Value, replacement: &Replacement) -> Result<bool> {
    let Some(stored) = trial::as_stored(facts, switched, &replacement.write())? else { return Ok(false) };
    let renamed = [FieldPath::of(&["spec", "volumeClaimTemplates"]), FieldPath::of(&["spec", "template"])];
    let is_about_claims = |field: &FieldPath| renamed.iter().any(|part| field.is_within(part));
    Ok(workload::rolls(switched)
        && fields_of(judged).iter().all(is_about_claims)
        && renamed[0].get(&stored) == renamed[0].get(switched))
}

fn fields_of(judged: &Judged) -> Vec<FieldPath> {
    judged.findings.iter().map(|finding| finding.path.clone()).collect()
}

fn handed_workload(input: &PlanInput, Marked { judged, manifest, entry }: &Marked) -> Option<HandedWorkload> {
    if !input.run.applier.creates_successors {
        return Some(HandedWorkload::to_replacement(&entry.old, &entry.replacement));
    }
    // After a stand-in, the applier's update must be all that is left.
    if fields_of(judged).iter().all(|field| workload::is_fixed(&entry.old, field)) {
        return Some(HandedWorkload::to_stand_in(&entry.old, manifest));
    }
    None
}

/// Helm's create sets no count, and its three-way merge removes one that the last revision stated.
fn applier_resets_replicas(input: &PlanInput, entry: &JournalEntry, is_handed_over: bool) -> bool {
    if entry.replicas.is_none() || !input.run.applier.creates_successors {
        return false;
    }
    let was_stated = input.live.previous(&entry.id()).is_some_and(|last| !last["spec"]["replicas"].is_null());
    !is_handed_over || (was_stated && !entry.replacement.server_side)
}

/// The manifests that the later apply creates, or whose data it changes. A new pod may need one.
fn unapplied_objects<'a>(input: &PlanInput, stream: &'a [Value]) -> Vec<&'a Value> {
    let mut unapplied = Vec::new();
    for (judged, manifest) in input.outcome.objects.iter().zip(stream) {
        let is_stale = |live: Value| ["data", "binaryData"].iter().any(|key| live[key] != manifest[key]);
        if judged.action != Action::Recreate
            && (judged.verdict == Verdict::New || input.live.get(&judged.id).present().is_some_and(is_stale))
        {
            unapplied.push(manifest);
        }
    }
    unapplied
}

/// Whether Helm had better create the object itself. Pods must not start before the hooks have run and their
/// configuration is updated, and Helm 3's patch would take from a new claim the defaults that the old manifest set.
pub(crate) fn awaits_hooks(object: &Value) -> bool {
    Family::of(object).runs_pods() || matches!(Family::of(object), Family::Claim | Family::Custom)
}

/// With no live object there is nothing to pin to, so the applier would write the manifest's own values.
fn is_pinned(input: &PlanInput, judged: &Judged) -> bool {
    let Some(mut edited) = judged.edited.clone() else { return false };
    let mut rendered = input.manifests[judged.index].value.clone();
    mark::remove(&mut edited);
    mark::remove(&mut rendered);
    edited != rendered
}

impl Reviewed {
    /// Decides whether holdfast creates the replacement at once, or the applier does in its own order.
    fn choose_creator(&mut self, input: &PlanInput, judged: &Judged, unapplied: &[&Value], is_handed_over: bool) {
        let Self { entry, review } = self;
        let family = Family::of(&entry.old);
        entry.awaits_pods = !is_handed_over && workload::counts_ready_pods(&entry.old);
        if input.run.applier.creates_successors && is_handed_over {
            entry.replacement.left_to_applier = true;
            return;
        }
        if input.run.applier.creates_successors {
            let is_unstable = input.unstable.contains(&judged.index) && family != Family::Service;
            entry.replacement.left_to_applier |= !is_pinned(input, judged) && (awaits_hooks(&entry.old) || is_unstable);
            if entry.replacement.left_to_applier {
                review.notes.push(Note::CreatedByApplier { hooks: early_hooks(input) });
            }
        } else {
            let needed = ids(unapplied.iter().copied().filter(|other| pod::uses(&entry.replacement.body, other)));
            if !needed.is_empty() {
                entry.awaits_pods = false;
                entry.replacement.left_to_applier = family.runs_once() && !is_pinned(input, judged);
                review.notes.push(if entry.replacement.left_to_applier {
                    Note::WaitsForApply(needed)
                } else {
                    Note::StartsBeforeApply(needed)
                });
            }
        }
        if entry.replacement.left_to_applier {
            review.obstacles.extend(input.lookups.obstacle(&entry.id()));
        }
    }

    /// Refuses a StatefulSet whose pods could not get their new DNS names, or would leave their revision.
    fn check_stateful_pods(&mut self, facts: &Facts, keeps_revision: bool) -> Result<()> {
        let (old, new) = (&self.entry.old, &self.entry.replacement.body);
        if Family::of(new) != Family::StatefulSet {
            return Ok(());
        }
        if new["spec"]["serviceName"] != old["spec"]["serviceName"] {
            let pods = facts.all("v1", pod::KIND, namespace(old))?;
            for id in ids(pods.iter().filter(|pod| stateful_set::has_pod(old, pod))) {
                if !facts.may("patch", "v1", &id)? {
                    self.review.obstacles.push(Obstacle::MayNotRestart(id));
                    break;
                }
            }
        }
        let partition = stateful_set::partition(new);
        let is_held_back = stateful_set::is_rolling(old) || images(old) != images(new);
        if partition > 0 && is_held_back && !keeps_revision {
            self.review.obstacles.push(Obstacle::ForgetsRevision { partition });
        }
        Ok(())
    }

    /// Makes sure that the replacement would be of use, and finds the volume of a claim that goes back.
    fn check_outcome(&mut self, facts: &Facts, input: &PlanInput, judged: &Judged) -> Result<()> {
        let Self { entry, review } = self;
        // No render finds the custom resources of a replaced definition again.
        if let Some(read) = entry.contents.iter().map(ObjectId::of).find(|id| input.lookups.may_read(id)) {
            review.obstacles.push(Obstacle::ContentReadByLookup(read));
        }
        if entry.is_renamed() {
            review.notes.insert(0, Note::MakesWayFor(judged.id.clone()));
        } else if review.obstacles.is_empty() {
            let field = trial::lasting_conflict(facts, &entry.old, &entry.replacement.write(), &fields_of(judged))?;
            review.obstacles.extend(field.map(Obstacle::SameConflict));
        }
        match input.back_to {
            Some(revision) if Family::of(&entry.old) == Family::Claim => self.find_earlier_volume(facts, revision),
            _ => Ok(()),
        }
    }

    /// A claim that goes back to a revision gets the volume that it had then.
    fn find_earlier_volume(&mut self, facts: &Facts, to: &Revision) -> Result<()> {
        let Self { entry, review } = self;
        if !claim::volume_name(&entry.replacement.body).is_empty() {
            return Ok(());
        }
        let revision = to.revision;
        match volume::of_revision(facts, &entry.replacement.body, to)? {
            Ok(Some(volume)) => {
                review.notes.push(Note::BindsEarlierVolume { volume: name(&volume).to_owned(), revision });
                entry.earlier_volume = Some(volume);
            }
            Ok(None) => review.notes.push(Note::NoEarlierVolume { revision }),
            Err(why) => review.obstacles.push(Obstacle::EarlierVolumeUnread { revision, why }),
        }
        Ok(())
    }
}

fn images(workload: &Value) -> Vec<&Value> {
    pod::containers(&workload::pod_template(workload)["spec"]).map(|container| &container["image"]).collect()
}

/// The hooks that run before the applier creates anything.
pub(super) fn early_hooks(input: &PlanInput) -> Vec<ObjectId> {
    if input.run.applier.skips_hooks {
        return Vec::new();
    }
    let event = if input.run.applier.operation == Operation::Rollback { "pre-rollback" } else { "pre-upgrade" };
    ids(input.manifests.iter().map(|manifest| &manifest.value).filter(|hook| runs_on(hook, event)))
}

fn note_volumes(facts: &Facts, all: &mut [Reviewed]) -> Result<()> {
    if all.iter().all(|reviewed| reviewed.entry.volume.is_none()) {
        return Ok(());
    }
    let entries = Vec::from_iter(all.iter().map(|reviewed| reviewed.entry.clone()));
    for Reviewed { entry, review } in all {
        review.notes.extend(volume_note(entry, &entries));
        if entry.old_volume == OldVolume::Delete
            && let Some(volume) = entry.disposable_volume(&entries)
        {
            review.obstacles.extend(missing_right(facts, "delete", volume)?);
        }
    }
    Ok(())
}

/// What becomes of a claim's data.
pub(super) fn volume_note(entry: &JournalEntry, all: &[JournalEntry]) -> Option<Note> {
    let volume = name(entry.lasting_volume(all)?).to_owned();
    Some(if entry.reuses_volume() { Note::ReusesVolume(volume) } else { Note::LeavesVolume(volume, entry.old_volume) })
}
