//! Works out how each marked object is replaced: by whom, with what, and whether its pods stay.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::api::Api;
use super::backup::{Entry, Revision};
use super::handover::{Move, Proposal};
use super::plan::PlanInput;
use super::replacement::Replacement;
use super::verify::{Replace, Review, may_keep_pods, verify};
use super::{migration, stateful, trial, volume};
use crate::kinds::deletion::Deleter;
use crate::kinds::{Family, claim, pod, workload};
use crate::model::object::{ObjectId, annotation, listing, name, uid};
use crate::model::outcome::{Action, Judged, Verdict};
use crate::model::path::FieldPath;
use crate::policy::{OldVolume, mark};
use crate::run::Operation;

pub(super) struct Step {
    pub(super) entry: Entry,
    /// Has no `verified` for an object that an interrupted run has already deleted.
    pub(super) review: Review,
}

pub(super) fn fresh_steps(
    api: &Api,
    request: &PlanInput,
    stream: &[Value],
    moving: &migration::Proposal,
) -> Result<(Vec<Step>, Proposal)> {
    let PlanInput { outcome, live, run, .. } = request;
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
        let old_id = outcome.predecessors.get(id).unwrap_or(id);
        let old = live.get(old_id).present().with_context(|| format!("{old_id} was not read"))?;
        let mut replacement = Replacement::new(manifest, &old, live, run);
        // Helm 3 fails to roll back to an object that exists and that its last revision lacks.
        replacement.left_to_applier = old_id != id && run.applier.operation == Operation::Rollback;
        if !replacement.left_to_applier {
            replacement.keep_allocations(api, &old)?;
        }
        let fields = fields_of(judged);
        let (old_volume, clear_finalizers) = run.policy.disposal_for(manifest, &fields);
        let consent = run.has_consent(old_id, manifest, &fields);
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
        match run.applier.creates_successors {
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
        if entry.replicas.is_some() && run.applier.creates_successors && (!replace.hands_over || is_dropped) {
            FieldPath::of(&["spec", "replicas"]).remove(&mut replace.next.body);
        }
    }

    let mut reviews = verify(api, &replaces, Deleter::Recreate, stream)?;
    for ((entry, review), (judged, _)) in entries.iter_mut().zip(&mut reviews).zip(&marked) {
        (entry.volume, entry.goes_first) = (review.volume.take(), review.goes_first);
        (entry.growth, entry.contents) = (std::mem::take(&mut review.growth), std::mem::take(&mut review.contents));
        let id = entry.id();
        review.notes.extend(proposal.notes.remove(&id).unwrap_or_default());
        if run.applier.creates_successors && proposal.handover.moves(&id) {
            entry.replacement.left_to_applier = true;
        } else if !moving.moves(&id) {
            choose_creator(request, stream, judged, entry, review);
            if entry.replacement.left_to_applier {
                review.obstacles.extend(request.lookups.obstacle(&id));
            }
        }
        // No render finds the custom resources of a replaced definition again.
        if let Some(read) = entry.contents.iter().map(ObjectId::of).find(|id| request.lookups.may_read(id)) {
            review.obstacles.push(format!("The chart may read {read} with `lookup`, which would be deleted with it."));
        }
        review.obstacles.extend(stateful::obstacle_to_restart(api, &entry.replacement.body, &entry.old)?);
        let has_stand_in = run.applier.creates_successors && proposal.handover.moves(&id);
        review.obstacles.extend(stateful::obstacle_of_partition(&entry.replacement.body, &entry.old, has_stand_in));
        if entry.is_renamed() {
            review.notes.insert(0, format!("It goes first, to make way for {}.", judged.id));
        } else if review.obstacles.is_empty() {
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
fn choose_creator(request: &PlanInput, stream: &[Value], judged: &Judged, entry: &mut Entry, review: &mut Review) {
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
    if request.run.applier.creates_successors {
        *left |= !pinned
            && (awaits_hooks(&entry.old) || (request.unstable.contains(&judged.index) && kind != Family::Service));
        let is_early =
            |own: &&Value| annotation(own, "helm.sh/hook").is_some_and(|events| events.contains("pre-upgrade"));
        let hooks = listing(request.manifests.iter().map(|manifest| &manifest.value).filter(is_early));
        review.notes.extend(left.then(|| match hooks.is_empty() || request.run.applier.skips_hooks {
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

/// What becomes of a claim's data.
pub(super) fn volume_note(entry: &Entry, all: &[Entry]) -> Option<String> {
    let volume = name(entry.lasting_volume(all)?);
    Some(match entry.old_volume {
        _ if entry.reuses_volume() => format!("The new claim binds volume {volume} again, which stays at Retain."),
        OldVolume::Keep => format!("No data is copied. Volume {volume} is kept, where no claim can bind it."),
        OldVolume::Release => format!("No data is copied. Volume {volume} is released, with its data, to any claim."),
        OldVolume::Delete => format!("No data is copied. Volume {volume} is DELETED, and no restore brings it back."),
    })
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
