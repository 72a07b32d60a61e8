//! Finds the claims whose data is to move, and dry-runs what that takes.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::known::Known;
use super::{Migration, Transfer, holders, job, obstacle_of_finalizers, safeguards, sharing};
use crate::kinds::deletion::Deleter;
use crate::kinds::references::claim_name;
use crate::kinds::workload::pod_template;
use crate::kinds::writers::{COPY_LABEL, Writers};
use crate::kinds::{Family, claim, pod, stateful_set, volume};
use crate::live::Live;
use crate::live::reader::Cached;
use crate::live::server::Verb;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, items, listing, name, namespace, uid};
use crate::model::outcome::{Action, Judged};
use crate::model::path::FieldPath;
use crate::model::words::short_digest;
use crate::policy::consent_flag;
use crate::recreate::api::{Api, write_of};
use crate::recreate::plan::{PlanInput, describe};
use crate::recreate::replacement::Replacement;
use crate::recreate::verify::{Replace, Review, verify};
use crate::resolve::moves::NextObjects;

/// Annotations by which an applier would take the staging claim for its own, and prune it.
const APPLIERS_OWN: [&str; 6] =
    ["helm.sh/", "kubectl.kubernetes.io/", "argoproj.io/", "k14s.io/", "fluxcd.io/", "holdfast/"];

/// The moves that a run would make.
#[derive(Default)]
pub(in crate::recreate) struct Proposal {
    pub(in crate::recreate) migration: Migration,
    reviews: Vec<(ObjectId, Review)>,
}

/// A live claim whose data the operator wants moved.
pub(in crate::recreate) struct Candidate {
    source: Value,
    /// Null if it is not known what takes its place.
    manifest: Value,
    set: Option<Value>,
    templates: Option<(String, String)>,
}

impl Candidate {
    fn owner(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.source)
    }
}

/// `stream` holds the manifests of the outcome's objects, as they will be applied.
pub(in crate::recreate) fn candidates(api: &Api, request: &PlanInput, stream: &[Value]) -> Result<Vec<Candidate>> {
    let PlanInput { outcome, live, run, .. } = request;
    let mut found = Vec::new();
    if !run.policy.may_move_data() {
        return Ok(found);
    }
    let has_consent = |object: &Value| run.has_consent(&ObjectId::of(object), object, &[FieldPath::default()]);
    let mut dropped = BTreeSet::from_iter(outcome.removed.iter().filter(|own| own.moves).map(|own| own.id.clone()));
    for (Judged { id, action, skipped, .. }, manifest) in outcome.objects.iter().zip(stream) {
        // The workloads may be renamed too, so that no live object leads to the old claim.
        if id.is("", claim::KIND)
            && let Some(old) = run.policy.earlier_name(&id.name)
        {
            dropped.insert(ObjectId { name: old.to_owned(), ..id.clone() });
        }
        let Some(now) = live.get(id).present().filter(|_| !skipped) else { continue };
        // Without a record of the release, only its workloads tell which claims it had.
        let mounted = items(pod_template(&now), "/spec/volumes").iter().map(claim_name);
        let mounted = mounted.map(|name| ObjectId::new("", claim::KIND, id.namespace.as_deref(), name));
        dropped.extend(mounted.filter(|own| !own.name.is_empty() && own.namespace.is_some()));
        let is_replaced = *action == Action::Recreate;
        match Family::of(&now) {
            _ if !run.policy.moves_data(id, manifest) => {}
            Family::Claim if is_replaced && claim::has_data_for(&now, manifest) => {
                found.push(Candidate { source: now, manifest: manifest.clone(), set: None, templates: None });
            }
            Family::StatefulSet if is_replaced || has_consent(&now) => {
                let claims = api.all(claim::KIND, namespace(&now))?;
                for own in stateful_set::successions(&now, manifest, &claims, |new| run.policy.earlier_name(new)) {
                    let set =
                        json!({"apiVersion": now["apiVersion"], "kind": now["kind"], "metadata": now["metadata"]});
                    let (source, templates) = (own.claim.clone(), Some(own.templates));
                    found.push(Candidate { source, manifest: own.manifest, set: Some(set), templates });
                }
            }
            _ => {}
        }
    }
    let objects = outcome.objects.iter().map(|judged| &judged.id).zip(stream).collect();
    let stream = NextObjects { objects, live, run };
    for id in dropped.iter().filter(|id| stream.objects.iter().all(|(own, _)| own != id)) {
        let is_removed = outcome.removed.iter().any(|own| own.id == *id && own.moves);
        let is_kept = outcome.removed.iter().any(|own| own.id == *id && own.action == Action::Pin);
        let successor = stream.successor_of(id).map(|(_, manifest)| manifest);
        if !is_kept
            && (is_removed || successor.is_some())
            && let Some(source) = api.get("v1", id)?
            && run.policy.moves_data(id, &source)
            && claim::has_data_for(&source, successor.unwrap_or(&Value::Null))
        {
            found.push(Candidate {
                source,
                manifest: successor.cloned().unwrap_or_default(),
                set: None,
                templates: None,
            });
        }
    }
    Ok(found)
}

impl Proposal {
    pub(in crate::recreate) fn new(api: &Api, request: &PlanInput, stream: &[Value]) -> Result<Self> {
        let mut proposal = Self::default();
        let all = candidates(api, request, stream)?;
        let (unread, mut accepted, mut replaces) = (Live::default(), Vec::new(), Vec::new());
        let reader = Cached::new(&unread, Some(api.cluster()));
        for candidate in &all {
            let Candidate { source, manifest, .. } = candidate;
            let (id, owner) = (ObjectId::of(source), ObjectId::of(candidate.owner()));
            let shares_target = |other: &Candidate| {
                uid(&other.source) != uid(source) && ObjectId::of(&other.manifest) == ObjectId::of(manifest)
            };
            let obstacle = if manifest.is_null() {
                format!(
                    "It is not clear which claim takes its place. Name that with --renamed {}=NEW, or leave out \
                     --move-data to have it deleted.",
                    id.name
                )
            } else if all.iter().any(shares_target) {
                format!("Another claim's data would move to {} too.", name(manifest))
            } else if !request.run.has_consent(&owner, candidate.owner(), &[FieldPath::default()]) {
                format!("Its writers are stopped for that. To go ahead: {}", consent_flag(&owner))
            } else {
                let target = target_of(request, candidate);
                replaces.push(Replace { moves_data: true, ..Replace::new(source.clone(), target.write(), true) });
                accepted.push((candidate, target));
                continue;
            };
            proposal.reviews.push((id, Review { obstacles: vec![obstacle], ..Review::default() }));
        }
        for ((candidate, target), mut review) in
            accepted.into_iter().zip(verify(api, &replaces, Deleter::Recreate, stream)?)
        {
            if review.obstacles.is_empty() {
                let writers = Writers::all(&candidate.source, &reader)?;
                match transfer_of(api, request, candidate, target, &writers, &mut review)? {
                    Ok(None) => continue,
                    Ok(Some(transfer)) => {
                        review.obstacles.extend(sharing::obstacle(
                            api,
                            request,
                            stream,
                            &transfer.target.body,
                            &writers,
                        )?);
                        if transfer.leaves_name_unused() {
                            review.obstacles.extend(request.lookups.obstacle(&transfer.id()));
                        }
                        proposal.migration.transfers.push(transfer);
                    }
                    Err(obstacle) => review.obstacles.push(obstacle),
                }
            }
            proposal.reviews.push((ObjectId::of(&candidate.source), review));
        }
        Ok(proposal)
    }

    pub(in crate::recreate) fn is_empty(&self) -> bool {
        self.reviews.is_empty()
    }

    pub(in crate::recreate) fn is_refused(&self) -> bool {
        self.reviews.iter().any(|(_, review)| !review.obstacles.is_empty())
    }

    /// Whether the data of this claim is to move, or that of this StatefulSet's claims.
    pub(in crate::recreate) fn moves(&self, id: &ObjectId) -> bool {
        self.reviews.iter().any(|(own, _)| own == id) || self.migration.owners().any(|own| ObjectId::of(own) == *id)
    }

    pub(in crate::recreate) fn claims(&self) -> impl Iterator<Item = ObjectId> {
        self.migration.transfers.iter().map(Transfer::id)
    }

    pub(in crate::recreate) fn describe(&self) -> impl Iterator<Item = String> {
        self.reviews.iter().flat_map(|(id, review)| describe("move the data of", id, review))
    }
}

/// The claim that is to have the data.
fn target_of(request: &PlanInput, Candidate { source, manifest, set, .. }: &Candidate) -> Replacement {
    if set.is_some() {
        return Replacement::own(manifest.clone());
    }
    let mut target = Replacement::new(manifest, source, request.live, request.run);
    // A client-side Helm would try to take from the new claim what the last revision stated and the server fills in.
    let last = request.live.previous(&ObjectId::of(manifest)).unwrap_or_default();
    let is_dropped = |key: &&str| !last["spec"][key].is_null() && manifest["spec"][key].is_null();
    target.left_to_applier = request.run.applier.creates_successors
        && !target.server_side
        && ["storageClassName", "volumeName"].iter().any(is_dropped);
    target
}

fn staging_of(source: &Value, target: &Value) -> Value {
    let digest = short_digest(&format!("{} {} {}", uid(source), name(target), target["spec"]));
    let name = format!("holdfast-{:.30}-{digest}", name(target).replace('.', "-"));
    let mut annotations = target["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| APPLIERS_OWN.iter().all(|own| !key.contains(own)));
    let mut staging = json!({"apiVersion": "v1", "kind": claim::KIND, "spec": target["spec"], "metadata": {
        "name": name, "namespace": namespace(source), "labels": {COPY_LABEL: name}, "annotations": annotations,
    }});
    for key in ["dataSource", "dataSourceRef"] {
        FieldPath::of(&["spec", key]).remove(&mut staging);
    }
    staging
}

/// Gives the transfer, or what stands in its way. None if it would change nothing.
fn transfer_of(
    api: &Api,
    request: &PlanInput,
    candidate: &Candidate,
    target: Replacement,
    writers: &Writers,
    review: &mut Review,
) -> Result<Result<Option<Transfer>, String>> {
    let Candidate { source, set, templates, .. } = candidate;
    let Some(old) = review.volume.take() else { return Ok(Err("Its volume is not its own any more.".to_owned())) };
    let staging = staging_of(source, &target.body);
    let mut stored = match api.get_by_name(&staging)? {
        Some(stored) => stored,
        None => match api.dry_run(&write_of(&staging, Verb::Create, staging.clone()))? {
            Ok(stored) => stored,
            Err(status) => {
                let why = api.refusal(&staging, &status);
                return Ok(Err(format!("Both volumes are needed for a while, and the second is refused: {why}.")));
            }
        },
    };
    stored["metadata"]["name"] = name(&target.body).into();
    if set.is_some() && claim::is_alike(source, &stored) {
        return Ok(Ok(None));
    }
    let (old_volume, clears_finalizers) = request.run.policy.disposal_for(candidate.owner(), &[FieldPath::default()]);
    if !clears_finalizers && let Some(why) = obstacle_of_finalizers(source).or(obstacle_of_finalizers(&stored)) {
        return Ok(Err(why));
    }
    if let Some(why) = unbindable(api, &stored)? {
        return Ok(Err(why));
    }
    let image = request.run.policy.copy_image.as_deref().unwrap_or(job::DEFAULT_IMAGE);
    let job = match job::admitted(api, source, &staging, writers, image)? {
        Ok(job) => job,
        Err(why) => return Ok(Err(why)),
    };
    // A set whose template is renamed is created again.
    let set_verbs: &[&str] =
        if templates.as_ref().is_some_and(|(old, new)| old != new) { &["create", "delete"] } else { &[] };
    for (verb, set) in set_verbs.iter().zip(set.iter().cycle()) {
        if !api.may(verb, "apps/v1", &ObjectId::of(set))? {
            return Ok(Err(format!("This user may not {verb} {}.", ObjectId::of(set))));
        }
    }
    if !api.may("patch", "v1", &ObjectId::new("", volume::KIND, None, name(&staging)))? {
        return Ok(Err("This user may not patch the new PersistentVolume.".to_owned()));
    }
    if !api.may("watch", "v1", &ObjectId::new("", pod::KIND, namespace(source), ""))? {
        return Ok(Err("This user may not watch pods, which shows that none writes during the last copy.".to_owned()));
    }
    let transfer = Transfer {
        source: source.clone(),
        old,
        target,
        staging,
        new: None,
        job,
        live: !claim::is_for_one_pod(source) || writers.pods.is_empty(),
        begun: false,
        set: set.clone(),
        templates: templates.clone(),
        old_volume,
        known: Some(Known::new(api, writers, set.as_ref())?),
        stated: safeguards::stated_keys(source, request.live),
        clears_finalizers,
    };
    let ended = review.notes.drain(..).next_back().filter(|_| !writers.ended.is_empty());
    review.notes = transfer.explain(&stored, writers, image).into_iter().chain(ended).collect();
    review.notes.push(transfer.old_volume_note(&api.kubectl_flags));
    Ok(Ok(Some(transfer)))
}

/// Why a staging claim would stay Pending, beyond a class that does not exist.
fn unbindable(api: &Api, staging: &Value) -> Result<Option<String>> {
    let named = claim::volume_name(staging);
    if !named.is_empty() {
        let is_free = api.get("v1", &claim::volume_id(staging))?.is_some_and(|own| own["spec"]["claimRef"].is_null());
        let why = format!("Its successor names volume {named}, which must exist, and have no claimRef.");
        return Ok((!is_free && !claim::is_bound(staging)).then_some(why));
    }
    if !claim::storage_class(staging).is_empty() {
        return Ok(None);
    }
    let List::Known(all) = api.cluster().list("v1", volume::KIND, None)? else { return Ok(None) };
    let fits = |own: &Value| claim::storage_class(own).is_empty() && own["status"]["phase"] == "Available";
    let why = "Its successor has no storage class, and there is no default class, nor a free volume without one.";
    Ok((!all.iter().any(fits)).then(|| why.to_owned()))
}

impl Transfer {
    /// Whether no claim has the source's name when the applier starts.
    fn leaves_name_unused(&self) -> bool {
        self.target.left_to_applier || name(&self.source) != name(&self.target.body)
    }

    /// `stored` is the target as the server would store it.
    fn explain(&self, stored: &Value, writers: &Writers, image: &str) -> Vec<String> {
        let modes = Vec::from_iter(claim::access_modes(stored)).join(", ");
        let (size, class) = (claim::size_text(stored), claim::storage_class(stored));
        let mut notes = vec![format!(
            "Up to {} on volume {} is copied to a new volume for claim {}: {size}, {modes}, class {class:?}.",
            volume::capacity(&self.old),
            name(&self.old),
            name(stored)
        )];
        let paused = listing(&writers.pausable);
        let who = job::user_of(&self.job).map(|user| format!(" as user {user}")).unwrap_or_default();
        notes.push(format!("A Job with {image} copies it{who}, and verifies it by checksum."));
        notes.push(match (paused.is_empty(), self.live) {
            (true, _) => "Nothing uses it, so there is no downtime.".to_owned(),
            (false, true) => format!(
                "Downtime: after a first copy, these are paused while what has changed is copied and the claim is \
                 switched: {paused}."
            ),
            (false, false) => {
                format!("Downtime: only one pod can mount it, so these are paused for the whole copy: {paused}.")
            }
        });
        if let Some(holders) = holders(&self.source) {
            notes.push(format!("Downtime: it is held by {holders}, which is waited for, and then cleared."));
        }
        let policy = if volume::is_retained(&self.old) { ", and the reclaim policy Retain" } else { "" };
        notes.push(format!("The new claim and volume get the old ones' labels and annotations{policy}."));
        if self.target.left_to_applier {
            notes.push("Helm creates the new claim, so the downtime lasts through its pre-upgrade hooks.".to_owned());
        }
        notes
    }
}
