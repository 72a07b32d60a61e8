//! Finds out whether one claim's data can move, and dry-runs what that takes.

use anyhow::Result;
use serde_json::{Value, json};

use super::candidates::MoveCandidate;
use super::{BEGUN, ClaimMove, KnownWriters, holders, job, safeguards};
use crate::kinds::deletion::{Hazard, Severity};
use crate::kinds::workload::REPLICA_SET;
use crate::kinds::writers::{COPY_LABEL, Writers};
use crate::kinds::{claim, pod, volume};
use crate::live::server::Verb;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, annotation, name, namespace, uid};
use crate::model::path::FieldPath;
use crate::model::words::short_digest;
use crate::plan::note::Obstacle;
use crate::plan::recreate::PlanInput;
use crate::plan::replacement::Replacement;
use crate::plan::review::missing_right;
use crate::plan::volume::named_by;
use crate::plan::{Facts, write_of};
use crate::policy::OldVolume;

/// Annotations by which an applier would take the staging claim for its own, and prune it.
const APPLIER_ANNOTATIONS: [&str; 6] =
    ["helm.sh/", "kubectl.kubernetes.io/", "argoproj.io/", "k14s.io/", "fluxcd.io/", "holdfast/"];

/// One claim, while its move is worked out.
pub(super) struct Proposed<'a> {
    pub(super) facts: &'a Facts<'a>,
    pub(super) input: &'a PlanInput<'a>,
    pub(super) candidate: &'a MoveCandidate,
    pub(super) target: Replacement,
    pub(super) writers: Writers,
}

/// A move that can be made.
pub(super) struct Feasible {
    pub(super) claim: ClaimMove,
    /// The target as the server would store it.
    pub(super) stored: Value,
    /// Whether an earlier try has left a staging claim that the copy cannot mount.
    pub(super) has_stranded_copy: bool,
}

impl Proposed<'_> {
    /// Gives the move, or what stands in its way. None if it would change nothing. `old` is the source's volume.
    pub(super) fn claim_move(&self, old: Option<Value>) -> Result<Result<Option<Feasible>, Obstacle>> {
        let Self { facts, input, candidate, target, writers } = self;
        let MoveCandidate { source, set, templates, new_set, .. } = candidate;
        let Some(old) = old else { return Ok(Err(Obstacle::LostItsVolume)) };
        let staging = staging_of(source, &target.body);
        let earlier = facts.by_name(&staging)?;
        let mut stored = match earlier.clone() {
            Some(stored) => stored,
            None => match facts.dry_run(&write_of(&staging, Verb::Create, staging.clone()))? {
                Ok(stored) => stored,
                Err(status) => return Ok(Err(Obstacle::NoSecondVolume { why: facts.refusal(&staging, &status) })),
            },
        };
        stored["metadata"]["name"] = name(&target.body).into();
        if set.is_some() && claim::is_alike(source, &stored) {
            return Ok(Ok(None));
        }
        let (old_volume, clears_finalizers) = input.run.policy.disposal_for(candidate.owner(), &[FieldPath::default()]);
        let held = [holders(source), holders(&stored)].into_iter().find(|finalizers| !finalizers.is_empty());
        if !clears_finalizers && let Some(finalizers) = held {
            return Ok(Err(Obstacle::HeldByFinalizers(finalizers)));
        }
        if let Some(obstacle) = self.missing_right_to_rename()? {
            return Ok(Err(obstacle));
        }
        let mut claim = ClaimMove {
            source: source.clone(),
            new: Some(old.clone()),
            old,
            target: target.clone(),
            staging: Value::Null,
            job: Value::Null,
            job_as_user: None,
            live: !claim::is_for_one_pod(source) || writers.pods.is_empty(),
            begun: false,
            set: set.clone(),
            templates: templates.clone(),
            new_set: new_set.clone(),
            // The server refuses a rollback across a renamed template.
            leaves_placeholder: templates.is_none() && name(source) != name(&target.body),
            old_volume: OldVolume::Keep,
            known: Some(KnownWriters::new(facts, writers, set.as_ref())?),
            stated: safeguards::stated_keys(source, input.live),
        };
        if claim::can_pass_volume(source, &stored) && claim::storage_class(source) == claim::storage_class(&stored) {
            return Ok(Ok(Some(Feasible { claim, stored, has_stranded_copy: false })));
        }

        if let Some(obstacle) = self.obstacle_to_copy(&staging, &stored)? {
            return Ok(Err(obstacle));
        }
        let image = input.run.policy.copy_image.as_deref().unwrap_or(job::DEFAULT_IMAGE);
        let admitted = match job::admitted(facts, source, &staging, writers, image)? {
            Ok(admitted) => admitted,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        claim = ClaimMove { staging, new: None, job: admitted.job, job_as_user: admitted.as_user, old_volume, ..claim };
        let mut has_stranded_copy = false;
        if let Some(earlier) = &earlier {
            has_stranded_copy = is_tied_elsewhere(facts, earlier, &claim.job)?;
            go_on_from(earlier, &mut claim);
        }
        Ok(Ok(Some(Feasible { claim, stored, has_stranded_copy })))
    }

    fn missing_right_to_rename(&self) -> Result<Option<Obstacle>> {
        // A set whose template is renamed is created again.
        if let MoveCandidate { set: Some(set), templates: Some((old, new)), .. } = self.candidate
            && old != new
        {
            for verb in ["create", "delete"] {
                if let Some(obstacle) = missing_right(self.facts, verb, set)? {
                    return Ok(Some(obstacle));
                }
            }
        }
        // A paused Deployment makes no ReplicaSet for the new name.
        let has_paused = self.writers.pausable.iter().any(|workload| workload["spec"]["paused"] == true);
        if has_paused && name(&self.candidate.source) != name(&self.target.body) {
            let id = ObjectId::new("apps", REPLICA_SET, namespace(&self.candidate.source), "");
            for verb in ["list", "patch"] {
                if !self.facts.may(verb, "apps/v1", &id)? {
                    return Ok(Some(Obstacle::MayNotOnKind { verb, kind: "ReplicaSets" }));
                }
            }
        }
        Ok(None)
    }

    /// `stored` is the target as the server would store it.
    fn obstacle_to_copy(&self, staging: &Value, stored: &Value) -> Result<Option<Obstacle>> {
        if let Some(why) = claim::why_not_copyable(&self.candidate.source, stored) {
            return Ok(Some(Obstacle::Hazard(Hazard { severity: Severity::Obstacle, text: why.to_owned() })));
        }
        if let Some(obstacle) = unbindable(self.facts, stored)? {
            return Ok(Some(obstacle));
        }
        if !self.facts.may_all(&["get", "patch"], "v1", &ObjectId::new("", volume::KIND, None, name(staging)))? {
            return Ok(Some(Obstacle::MayNotPatchNewVolume));
        }
        if !self.facts.may("watch", "v1", &ObjectId::new("", pod::KIND, namespace(staging), ""))? {
            return Ok(Some(Obstacle::MayNotWatchPods));
        }
        Ok(None)
    }
}

fn staging_of(source: &Value, target: &Value) -> Value {
    let digest = short_digest(&format!("{} {} {}", uid(source), name(target), target["spec"]));
    let name = format!("holdfast-{:.30}-{digest}", name(target).replace('.', "-"));
    let mut annotations = target["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| APPLIER_ANNOTATIONS.iter().all(|part| !key.contains(part)));
    let mut staging = json!({"apiVersion": "v1", "kind": claim::KIND, "spec": target["spec"], "metadata": {
        "name": name, "namespace": namespace(source), "labels": {COPY_LABEL: name}, "annotations": annotations,
    }});
    for key in ["dataSource", "dataSourceRef"] {
        FieldPath::of(&["spec", key]).remove(&mut staging);
    }
    staging
}

/// Takes in what an earlier try has noted on its staging claim.
fn go_on_from(staging: &Value, claim: &mut ClaimMove) {
    let Some(user) = annotation(staging, BEGUN) else { return };
    claim.begun = true;
    if user != "0"
        && let Some(as_user) = claim.job_as_user.take()
    {
        claim.job = as_user;
    }
}

/// Whether a staging claim's volume belongs to a node that the writers have since left.
fn is_tied_elsewhere(facts: &Facts, staging: &Value, job: &Value) -> Result<bool> {
    let (Some(then), Some(now)) = (annotation(staging, "volume.kubernetes.io/selected-node"), job::node_of(job)) else {
        return Ok(false);
    };
    let volume = named_by(facts, staging)?.unwrap_or_default();
    Ok(then != now && volume["spec"]["nodeAffinity"].to_string().contains(&format!("\"{then}\"")))
}

/// Why a staging claim would stay Pending, beyond a class that does not exist.
fn unbindable(facts: &Facts, staging: &Value) -> Result<Option<Obstacle>> {
    let named = claim::volume_name(staging);
    if !named.is_empty() {
        let volume = facts.read("v1", &claim::volume_id(staging))?;
        let is_free = volume.is_some_and(|volume| volume["spec"]["claimRef"].is_null());
        let can_bind = is_free || claim::is_bound(staging);
        return Ok(if can_bind { None } else { Some(Obstacle::NamedVolumeIsTaken(named.to_owned())) });
    }
    if !claim::storage_class(staging).is_empty() {
        return Ok(None);
    }
    let List::Known(volumes) = facts.list("v1", volume::KIND, None)? else { return Ok(None) };
    let fits = |volume: &Value| claim::storage_class(volume).is_empty() && volume["status"]["phase"] == "Available";
    Ok(if volumes.iter().any(fits) { None } else { Some(Obstacle::NoClass) })
}
