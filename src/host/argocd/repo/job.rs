//! Whether a Job resolves an Application's conflicts, and which Job it is to have. The Job is in the first wave, so
//! a sync goes on only when it is complete.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::job_place::{self, Arrival, JobPlace, Race};
use super::pinning::IgnorePlan;
use super::preparation::{COMPARE_OPTIONS, NO_SERVER_DIFF, Preparation, SELECTIVE_SYNC};
use super::walk::ArgoApplier;
use super::write;
use crate::host::argocd::application::{API_VERSION, Application};
use crate::host::argocd::pin::IgnorePin;
use crate::host::argocd::{ArgocdFlags, waves};
use crate::host::gitops::find_live;
use crate::host::gitops::job::CommittedJob;
use crate::host::gitops::judging::{RepoApplier, Verdicts};
use crate::host::gitops::pins::PinState;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, annotation, name, namespace, set_annotation};
use crate::model::outcome::Action;
use crate::recreation::job::intent::{IntendedChange, JobIntent, ObjectName, is_run_name};
use crate::recreation::job::manifests;
use crate::session::Session;

/// What becomes of an Application's Job.
#[derive(Default)]
pub(super) enum JobPlan {
    #[default]
    Unchanged,
    /// This must be released before the change, so the run is refused.
    PrepareFirst(Preparation),
    Write(Box<NewJob>),
    Remove,
}

pub(super) struct NewJob {
    pub(super) intent: JobIntent,
    pub(super) objects: Vec<Value>,
    pub(super) place: JobPlace,
    /// The source of that place, unless it is the Application's own folder.
    pub(super) source: Option<Value>,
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
        let id = self.applier.id();
        let needed = match verdicts.job_changes(self.flags.commit_free_text || !writes, self.session) {
            Ok(needed) => needed,
            Err(why) => {
                verdicts.refuse_any_job(id, why);
                return Ok(());
            }
        };
        let pending = self.committed.and_then(|job| job.pending(self.session));
        let arrival = Arrival::of(self.applier, self.base, self.released);
        let is_sound = |intent: &&JobIntent| {
            let place = self.committed.and_then(|job| job.file.as_deref()).map(JobPlace::of_file);
            let is_in_time = place.is_some_and(|place| arrival.race(&place).is_none())
                && self.comes_first(intent, verdicts)
                && self.lacking_options() == Preparation::default();
            verdicts.is_resolved_by(intent, &needed, self.session) && (needed.is_empty() || is_in_time)
        };
        if let Some(intent) = pending.filter(is_sound) {
            verdicts.adopt_job(intent, id, false, self.session)?;
            self.drop_pins(verdicts);
        } else if let Some(image) = image.filter(|_| !needed.is_empty()) {
            self.write(needed, image, &arrival, verdicts)?;
        } else if needed.is_empty() && writes && (pending.is_some() || !self.session.compares_renders()) {
            verdicts.plan.job = if self.committed.is_some() { JobPlan::Remove } else { JobPlan::Unchanged };
        } else if let Some(intent) = pending {
            verdicts.refuse_stale_job(intent, id);
        }
        Ok(())
    }

    /// The options that must be released for a sync to start the Job, and to wait for it.
    fn lacking_options(&self) -> Preparation {
        let specs = || self.released.into_iter().chain([&self.applier.node().application]);
        let parameters =
            ObjectId::new("", "ConfigMap", Some(&self.applier.walk.settings.namespace), "argocd-cmd-params-cm");
        let parameters = find_live("v1", &parameters, self.session).present().unwrap_or_default();
        let diffs_on_server = |own: &Application| {
            let options = annotation(&own.object, COMPARE_OPTIONS).unwrap_or_default();
            let is_on =
                options.contains("ServerSideDiff=true") || parameters["data"]["controller.diff.server.side"] == "true";
            is_on && !options.contains(NO_SERVER_DIFF)
        };
        Preparation {
            source: None,
            ends_server_diff: specs().any(diffs_on_server),
            ends_selective_sync: specs().any(|own| own.has_option(SELECTIVE_SYNC)),
        }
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
        let intent = verdicts.intent(home, ObjectName::new(API_VERSION, id), changes, image, self.session);
        verdicts.adopt_job(&intent, id, true, self.session)?;
        if verdicts.outcome.exit_code() != 0 {
            return Ok(());
        }
        match self.place(intent, image, arrival, verdicts) {
            Ok(JobPlan::PrepareFirst(first)) => {
                let (danger, written) = explain(&first);
                verdicts.ask_for_first_commit(&format!("{id} {danger}"), written);
                verdicts.plan.job = JobPlan::PrepareFirst(first);
            }
            Ok(plan) => {
                self.drop_pins(verdicts);
                verdicts.plan.job = plan;
            }
            Err(why) => verdicts.refuse_any_job(id, why),
        }
        Ok(())
    }

    fn place(
        &self,
        intent: JobIntent,
        image: &str,
        arrival: &Arrival,
        verdicts: &Verdicts<IgnorePlan>,
    ) -> Result<JobPlan, String> {
        let (wave, mut objects) = (self.first_wave(verdicts) - 1, manifests::of(&intent, image));
        for object in &mut objects {
            waves::set(object, wave);
            // A Job cannot be replaced by its own manifest.
            set_annotation(object, "argocd.argoproj.io/sync-options", "Replace=false");
        }
        let namespaces = Vec::from_iter(objects.iter().filter_map(namespace));
        let is_late = |own: &&Value| is_namespace(own) && namespaces.contains(&name(own)) && waves::of(own) > wave;
        if let Some(late) = verdicts.manifests.iter().map(|manifest| &manifest.value).find(is_late) {
            let (id, key) = (ObjectId::of(late), waves::WAVE);
            return Err(format!(
                "on a new cluster, the Job would come before {id}. Give that the annotation `{key}: \"{wave}\"`"
            ));
        }
        let place = arrival.choose(self.applier, &intent.name, &namespaces);
        let source = match &place {
            JobPlace::Source(folder) => Some(job_place::source_for(self.applier, folder)?),
            JobPlace::OwnFolder(_) => None,
        };
        let mut first = self.lacking_options();
        if source.is_some() || first != Preparation::default() {
            write::place_of(&self.applier.set().unwrap_or(*self.applier))?;
        }
        match arrival.race(&place) {
            Some(Race::Other(why)) => return Err(why.to_owned()),
            Some(Race::SourceIsLate) => first.source.clone_from(&source),
            None => {}
        }
        if first != Preparation::default() {
            return Ok(JobPlan::PrepareFirst(first));
        }
        Ok(JobPlan::Write(NewJob { intent, objects, place, source }.into()))
    }

    /// A pin would hold the old value after the Job has replaced its object.
    fn drop_pins(&self, verdicts: &mut Verdicts<IgnorePlan>) {
        let pinned = IgnorePin::all_in(self.applier.object());
        for object in verdicts.outcome.with_action(Action::Recreate) {
            if pinned.iter().any(|pin| pin.id == object.id) {
                verdicts.plan.replaced.push(object.id.clone());
                verdicts.plan.states.push((object.id.clone(), PinState::Needless));
            }
        }
    }

    /// The first wave of the objects that are to wait for a Job. Those that are pruned have a wave too.
    fn first_wave(&self, verdicts: &Verdicts<IgnorePlan>) -> i64 {
        let live = &self.session.live;
        let pruned = Vec::from_iter(verdicts.outcome.removed.iter().filter_map(|removed| live.last_known(&removed.id)));
        let all = verdicts.manifests.iter().map(|manifest| &manifest.value).chain(&pruned);
        all.filter(|own| !is_run_name(name(own)) && !is_namespace(own)).map(waves::of).min().unwrap_or(0)
    }

    fn comes_first(&self, intent: &JobIntent, verdicts: &Verdicts<IgnorePlan>) -> bool {
        let mut all = verdicts.manifests.iter().map(|manifest| &manifest.value);
        let job = all.find(|own| own["kind"] == "Job" && name(own) == intent.name);
        job.is_some_and(|job| waves::of(job) < self.first_wave(verdicts))
    }
}

/// What would go wrong without a first commit, and what that commit has.
fn explain(first: &Preparation) -> (&'static str, &'static str) {
    if first.ends_server_diff {
        ("has a server-side diff, which fails on this change before any sync starts", "what prepares it for the Job")
    } else if first.ends_selective_sync {
        ("has ApplyOutOfSyncOnly, with which a sync passes a Job that has failed", "what prepares it for the Job")
    } else {
        ("can sync this change before it has a source for the Job", "that source")
    }
}

fn is_namespace(object: &Value) -> bool {
    ObjectId::of(object).is("", "Namespace")
}
