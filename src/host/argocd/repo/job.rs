//! Whether a Job resolves an Application's conflicts, and which Job it is to have. The Job is in the first wave, so
//! a sync goes on only when it is complete.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::job_place::{self, Arrival, JobPlace, Race};
use super::pinning::IgnorePlan;
use super::walk::ArgoApplier;
use crate::host::argocd::application::{API_VERSION, Application};
use crate::host::argocd::pin::IgnorePin;
use crate::host::argocd::{ArgocdFlags, waves};
use crate::host::gitops::find_live;
use crate::host::gitops::job::{self, CommittedJob};
use crate::host::gitops::judging::{RepoApplier, Verdicts};
use crate::host::gitops::pins::PinState;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, annotation, name, namespace, set_annotation};
use crate::model::outcome::Action;
use crate::recreation::job::intent::{IntendedChange, JobIntent, ObjectName, is_run_name};
use crate::recreation::job::manifests;
use crate::session::Session;

const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// What becomes of an Application's Job.
#[derive(Default)]
pub(super) enum JobPlan {
    #[default]
    Unchanged,
    /// The Job that is committed resolves every conflict.
    Resolves,
    /// The source of this folder must be released before the change, so the run is refused.
    SourceFirst(PathBuf),
    Write(Box<NewJob>),
    Remove,
}

pub(super) struct NewJob {
    pub(super) intent: JobIntent,
    pub(super) objects: Vec<Value>,
    pub(super) place: JobPlace,
}

/// The Job among an Application's manifests. `earlier` is the Application before the change.
pub(super) fn committed(all: &[Manifest], earlier: Option<&ArgoApplier>) -> Result<Option<CommittedJob>> {
    let Some((stored, text)) = all.iter().find_map(|own| Some((own, manifests::intent_in(&own.value)?))) else {
        return Ok(None);
    };
    let intent = JobIntent::read(text).with_context(|| format!("the intent in {}", ObjectId::of(&stored.value)))?;
    let before = earlier.and_then(|earlier| earlier.manifests().ok()).unwrap_or_default();
    let is_in_base = before.iter().any(|own| name(&own.value) == name(&stored.value));
    Ok(Some(CommittedJob { intent, file: stored.source.as_ref().map(PathBuf::from), is_in_base }))
}

pub(super) struct JobOfApplication<'a> {
    pub(super) applier: &'a ArgoApplier<'a>,
    pub(super) base: Option<&'a ArgoApplier<'a>>,
    /// The Application as the cluster has it, or as it was before the change.
    pub(super) released: Option<&'a Application>,
    pub(super) committed: Option<&'a CommittedJob>,
    pub(super) flags: &'a ArgocdFlags,
    pub(super) session: &'a Session,
}

impl JobOfApplication<'_> {
    /// Gives the verdicts their plan for a Job.
    pub(super) fn settle(&self, verdicts: &mut Verdicts<IgnorePlan>) -> Result<()> {
        let (image, writes) = (self.flags.shared.job_image(), self.flags.shared.in_place);
        let needed = match self.changes(verdicts) {
            Ok(needed) => needed,
            Err(why) => {
                job::refuse_impossible(self.applier.id(), &why, &mut verdicts.outcome);
                return Ok(());
            }
        };
        let pending = self.committed.and_then(|job| job.pending(self.session));
        let arrival = Arrival::of(self.applier, self.base, self.released);
        let is_sound = |intent: &&JobIntent| {
            let place = self.committed.and_then(|job| job.file.as_deref()).map(JobPlace::of_file);
            let is_in_time =
                place.is_some_and(|place| arrival.race(&place).is_none()) && comes_first(intent, &verdicts.manifests);
            verdicts.is_resolved_by(intent, &needed) && (needed.is_empty() || is_in_time)
        };
        if let Some(intent) = pending.filter(is_sound) {
            verdicts.plan.job = JobPlan::Resolves;
            self.adopt(intent, verdicts);
        } else if let Some(image) = image.filter(|_| !needed.is_empty()) {
            self.write(needed, image, &arrival, verdicts)?;
        } else if needed.is_empty() && writes && (pending.is_some() || !self.session.compares_renders()) {
            verdicts.plan.job = if self.committed.is_some() { JobPlan::Remove } else { JobPlan::Unchanged };
        } else if let Some(intent) = pending {
            job::refuse_stale(intent, &mut verdicts.outcome);
        }
        Ok(())
    }

    /// The changes that a Job has to make, or why none can.
    fn changes(&self, verdicts: &Verdicts<IgnorePlan>) -> Result<Vec<IntendedChange>, String> {
        let changes = verdicts.job_changes(self.flags.commit_free_text || !self.flags.shared.in_place, self.session)?;
        if !changes.is_empty()
            && let Some(why) = self.obstacle()
        {
            return Err(why);
        }
        Ok(changes)
    }

    /// Why a sync would not wait for a Job, or never start it.
    fn obstacle(&self) -> Option<String> {
        let specs = || self.released.into_iter().chain([&self.applier.node().application]);
        if specs().any(|own| own.has_option("ApplyOutOfSyncOnly=true")) {
            return Some(
                "with ApplyOutOfSyncOnly, a later sync passes a Job that has failed. Remove that in an earlier commit"
                    .to_owned(),
            );
        }
        let parameters =
            ObjectId::new("", "ConfigMap", Some(&self.applier.walk.settings.namespace), "argocd-cmd-params-cm");
        let parameters = find_live("v1", &parameters, self.session).present().unwrap_or_default();
        let diffs_on_server = |own: &Application| {
            let options = annotation(&own.object, COMPARE_OPTIONS).unwrap_or_default();
            let is_on =
                options.contains("ServerSideDiff=true") || parameters["data"]["controller.diff.server.side"] == "true";
            is_on && !options.contains("ServerSideDiff=false")
        };
        specs().any(diffs_on_server).then(|| {
            format!("a server-side diff fails on the change, and no sync starts. Release the annotation `{COMPARE_OPTIONS}: ServerSideDiff=false` in an earlier commit")
        })
    }

    fn write(
        &self,
        changes: Vec<IntendedChange>,
        image: &str,
        arrival: &Arrival,
        verdicts: &mut Verdicts<IgnorePlan>,
    ) -> Result<()> {
        let id = self.applier.id();
        let home = changes.iter().find_map(|change| change.object.namespace.clone());
        let home = home.as_deref().unwrap_or(self.applier.node().application.namespace());
        let policy = verdicts.job_policy(self.session.request(), image);
        let intent = JobIntent::new(home, ObjectName::new(API_VERSION, id), changes, policy, image);
        job::rehearse(&intent, &mut verdicts.outcome, self.session)?;
        if verdicts.outcome.exit_code() != 0 {
            return Ok(());
        }
        match self.place(intent, image, arrival, &verdicts.manifests) {
            Ok(JobPlan::Write(new)) => {
                self.adopt(&new.intent, verdicts);
                verdicts.plan.job = JobPlan::Write(new);
            }
            Ok(first) => {
                verdicts.plan.job = first;
                verdicts.outcome.refuse(format!(
                    "{id} can sync this change before it has a source for the Job. So only that source is written. Merge \
                     that without the change, and then run this command again for the Job."
                ));
            }
            Err(why) => job::refuse_impossible(id, &why, &mut verdicts.outcome),
        }
        Ok(())
    }

    fn place(&self, intent: JobIntent, image: &str, arrival: &Arrival, all: &[Manifest]) -> Result<JobPlan, String> {
        let (wave, mut objects) = (first_wave(all) - 1, manifests::of(&intent, image));
        for object in &mut objects {
            waves::set(object, wave);
            // A Job cannot be replaced by its own manifest.
            set_annotation(object, "argocd.argoproj.io/sync-options", "Replace=false");
        }
        let namespaces = Vec::from_iter(objects.iter().filter_map(namespace));
        let is_late = |own: &&Value| is_namespace(own) && namespaces.contains(&name(own)) && waves::of(own) > wave;
        if let Some(late) = all.iter().map(|manifest| &manifest.value).find(is_late) {
            let (id, key) = (ObjectId::of(late), waves::WAVE);
            return Err(format!(
                "on a new cluster, the Job would come before {id}. Give that the annotation `{key}: \"{wave}\"`"
            ));
        }
        let place = arrival.choose(self.applier, &intent.name, &namespaces);
        if let JobPlace::Source(folder) = &place {
            job_place::own_file(self.applier)?;
            job_place::source_for(self.applier, folder)?;
        }
        match arrival.race(&place) {
            Some(Race::Other(why)) => Err(why.to_owned()),
            Some(Race::SourceIsLate) => Ok(JobPlan::SourceFirst(place.folder().to_owned())),
            None => Ok(JobPlan::Write(NewJob { intent, objects, place }.into())),
        }
    }

    /// Tells of the Job, and drops the pins of what it replaces.
    fn adopt(&self, intent: &JobIntent, verdicts: &mut Verdicts<IgnorePlan>) {
        let pinned = IgnorePin::all_in(self.applier.object());
        for object in verdicts.outcome.with_action(Action::Recreate) {
            if pinned.iter().any(|pin| pin.id == object.id) {
                verdicts.plan.replaced.push(object.id.clone());
                verdicts.plan.states.push((object.id.clone(), PinState::Needless));
            }
        }
        job::tell(intent, &mut verdicts.outcome);
    }
}

fn is_namespace(object: &Value) -> bool {
    ObjectId::of(object).is("", "Namespace")
}

/// The first wave of the objects that are to wait for a Job.
fn first_wave(all: &[Manifest]) -> i64 {
    let waiting =
        all.iter().map(|manifest| &manifest.value).filter(|own| !is_run_name(name(own)) && !is_namespace(own));
    waiting.map(waves::of).min().unwrap_or(0)
}

fn comes_first(intent: &JobIntent, all: &[Manifest]) -> bool {
    let is_the_job = |own: &&Value| own["kind"] == "Job" && name(own) == intent.name;
    all.iter().map(|manifest| &manifest.value).find(is_the_job).is_some_and(|job| waves::of(job) < first_wave(all))
}
