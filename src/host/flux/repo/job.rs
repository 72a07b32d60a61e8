//! Whether a Job resolves an applier's conflicts, and which Job and hold it is to have.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

use super::applier::{ApplierKind, FluxApplier};
use super::charts;
use super::walk::{Address, RepoWalk};
use crate::host::flux::carrier::Holder;
use crate::host::flux::chart::{Build, Location};
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::plan::JobPlan;
use crate::host::flux::upgrade::{FluxUpgrade, Verdicts};
use crate::host::flux::{FluxFlags, hold};
use crate::host::gitops::find_live;
use crate::host::gitops::job::{CommittedJob, Replacer};
use crate::host::gitops::pins::PinState;
use crate::model::gitops;
use crate::model::object::{ObjectId, at, text};
use crate::model::outcome::{Action, Outcome};
use crate::recreation::job::intent::{IntendedChange, JobIntent, ObjectName};
use crate::recreation::job::manifests;
use crate::session::Session;

pub(super) struct Jobs<'a> {
    /// By the applier that each holds.
    pub(super) committed: BTreeMap<ObjectId, CommittedJob>,
    pub(super) flags: &'a FluxFlags,
}

impl<'a> Jobs<'a> {
    pub(super) fn of(walk: &RepoWalk, base: Option<&RepoWalk>, flags: &'a FluxFlags) -> Result<Self> {
        let mut committed = BTreeMap::new();
        for (id, address) in walk.objects() {
            let object = walk.object(address);
            if let Some(text) = manifests::intent_in(&object.manifest.value) {
                let intent = JobIntent::read(text).with_context(|| format!("the intent in {id}"))?;
                let is_in_base = base.is_some_and(|base| base.get(id).is_some());
                let applier =
                    intent.applier.as_ref().with_context(|| format!("the intent in {id} names no applier"))?.id();
                committed.insert(applier, CommittedJob { intent, file: object.file.clone(), is_in_base });
            }
        }
        Ok(Self { committed, flags })
    }

    /// Whether the change brings the applier a Job.
    pub(super) fn is_new_for(&self, applier: &ObjectId) -> bool {
        self.committed.get(applier).is_some_and(|job| !job.is_in_base)
    }

    pub(super) fn pending(&self, applier: &ObjectId, session: &Session) -> Option<&JobIntent> {
        self.committed.get(applier)?.pending(session)
    }

    /// Gives the verdicts their plan for a Job. `base` is the applier before the change.
    pub(super) fn settle(
        &self,
        applier: &FluxApplier,
        base: Option<&FluxApplier>,
        upgrade: &FluxUpgrade,
        verdicts: &mut Verdicts,
        session: &Session,
    ) -> Result<()> {
        let (id, held_by) = (applier.id, hold::of(applier.object()));
        if !verdicts.needs_job() && held_by.is_none() && !self.committed.contains_key(id) {
            return Ok(());
        }
        let live = find_live(text(applier.object(), "/apiVersion"), id, session).present();
        let released = live.as_ref().or(base.map(FluxApplier::object));
        let pending = self.pending(id, session);
        let needed = match self.changes(applier, upgrade, verdicts, session) {
            Ok(needed) => needed,
            Err(why) => {
                verdicts.refuse_any_job(id, why);
                return Ok(());
            }
        };
        let mut job = JobOfApplier { applier, flags: self.flags, pending, held_by, released, verdicts, session };
        if needed.is_empty() {
            job.wind_up(self.committed.contains_key(id));
            return Ok(());
        }
        let race = if released.is_some_and(|released| hold::of(released).is_some() && hold::of(released) == held_by)
            && (pending.is_some() || !self.committed.contains_key(id))
        {
            None
        } else {
            race(applier, base, released, upgrade, &needed, session)
        };
        job.provide(needed, race)
    }

    fn changes(
        &self,
        applier: &FluxApplier,
        upgrade: &FluxUpgrade,
        verdicts: &Verdicts,
        session: &Session,
    ) -> Result<Vec<IntendedChange>, String> {
        let changes = verdicts.job_changes(self.flags.commit_free_text || !self.flags.shared.in_place, session)?;
        let is_own_folder =
            |(parent, _): Address| matches!(applier.kind, ApplierKind::Kustomization(own) if own == parent);
        if !changes.is_empty() && applier.address().is_none_or(is_own_folder) {
            return Err("no Job can hold the cluster's own folder back, since that applies the Job".to_owned());
        }
        upgrade.secrecy.vet(changes)
    }
}

/// Why the applier can meet the change before it has a hold of the same commit, and do harm.
fn race(
    applier: &FluxApplier,
    base: Option<&FluxApplier>,
    released: Option<&Value>,
    upgrade: &FluxUpgrade,
    needed: &[IntendedChange],
    session: &Session,
) -> Option<&'static str> {
    if let ApplierKind::Kustomization(_) = applier.kind {
        if needed.iter().any(|change| change.action.is_of_rename()) {
            return Some("it would then apply the new names without the data");
        }
        let forces = |object: &Value| Kustomization { id: applier.id.clone(), object: object.clone() }.forces();
        let is_marked = |object: &Value| gitops::says(object, "force", "enabled");
        let is_forced = released.into_iter().chain([applier.object()]).any(forces)
            || upgrade.manifests.iter().any(|manifest| is_marked(&manifest.value))
            || session.live.everything().any(|object| is_marked(&object));
        // Without that, it only fails at its dry run.
        return is_forced.then_some("under `force` it would then delete what it cannot update");
    }
    let release = applier.release().ok()?;
    for source in applier.sources(&release, session).ok()? {
        let Some(wanted) = applier.walk.get(&source.id).map(|object| &object.manifest.value) else { continue };
        let before = base.and_then(|base| base.walk.get(&source.id)).map(|object| object.manifest.value.clone());
        let before = before.or_else(|| find_live("v1", &source.id, session).present());
        if before.is_none_or(|before| ["data", "stringData"].iter().any(|key| before[key] != wanted[key])) {
            return Some("its valuesFrom can start the upgrade");
        }
    }
    let chart = applier.chart(&release).ok()?;
    let is_named_in_spec =
        at(release.object, "/spec/chartRef").is_null() && matches!(chart.location, Location::Remote(_));
    let is_same_chart = match base {
        Some(base) => {
            let earlier = base.release().and_then(|earlier| base.chart(&earlier)).ok();
            let files = [base.walk, applier.walk].map(|walk| charts::fingerprint(&chart, walk).ok());
            earlier.as_ref() == Some(&chart) && files[0] == files[1]
        }
        None => {
            let installed = released.and_then(|live| live["status"]["history"][0]["chartVersion"].as_str());
            chart.build != Build::Commit && installed.is_some() && installed == upgrade.chart_version.as_deref()
        }
    };
    (!is_named_in_spec && !is_same_chart).then_some("its chart's source can start the upgrade")
}

struct JobOfApplier<'a> {
    applier: &'a FluxApplier<'a>,
    flags: &'a FluxFlags,
    /// The committed Job, unless it has run.
    pending: Option<&'a JobIntent>,
    held_by: Option<&'a str>,
    /// The applier as the cluster has it, or as it was before the change.
    released: Option<&'a Value>,
    verdicts: &'a mut Verdicts,
    session: &'a Session,
}

impl JobOfApplier<'_> {
    fn outcome(&mut self) -> &mut Outcome {
        &mut self.verdicts.outcome
    }

    /// For an applier with no conflict. The hold goes first: it would hold again once the Job's ConfigMap has gone.
    fn wind_up(&mut self, has_job: bool) {
        let (id, writes) = (self.applier.id, self.flags.shared.in_place);
        match (self.pending, self.held_by) {
            (Some(intent), _) if self.verdicts.is_resolved_by(intent, &[], self.session) => {}
            (Some(_), _) if writes => self.verdicts.plan.job = JobPlan::Remove,
            (Some(intent), _) => self.verdicts.refuse_stale_job(intent, id),
            (None, Some(_)) if !has_job => {
                self.outcome().notes.push(format!("{id} is held until its Job is committed."))
            }
            (None, _) if !writes || !has_job || self.session.compares_renders() => {}
            (None, Some(_)) => {
                self.verdicts.plan.job = JobPlan::LiftHold;
                self.outcome()
                    .notes
                    .push(format!("The Job of {id} has run. Merge this, and run --in-place again to remove it."));
            }
            (None, None) if self.released.and_then(hold::of).is_some() => {
                self.outcome().notes.push(format!("The Job of {id} stays until the cluster has dropped its hold."));
            }
            (None, None) => self.verdicts.plan.job = JobPlan::Remove,
        }
    }

    /// `race` says why the hold must be released before the change.
    fn provide(&mut self, needed: Vec<IntendedChange>, race: Option<&str>) -> Result<()> {
        let id = self.applier.id;
        let matches = |intent: &&JobIntent| {
            self.verdicts.is_resolved_by(intent, &needed, self.session) && self.held_by == Some(&intent.name)
        };
        match (self.pending.filter(matches), self.flags.shared.job_image(), race) {
            (Some(_), _, Some(why)) => {
                let note = format!("{id} can meet this change before its hold, and {why}. Merge the hold first.");
                self.outcome().refuse(note);
                self.verdicts.replacer = Replacer::AfterFirstCommit;
            }
            (Some(intent), _, None) => {
                self.verdicts.adopt_job(intent, id, false, self.session)?;
                self.drop_pins();
            }
            (None, None, _) => self.pending.into_iter().for_each(|intent| self.verdicts.refuse_stale_job(intent, id)),
            (None, Some(image), _) => {
                let intent = self.new_intent(needed, image);
                self.verdicts.adopt_job(&intent, id, true, self.session)?;
                self.write(intent, race);
            }
        }
        Ok(())
    }

    fn write(&mut self, intent: JobIntent, race: Option<&str>) {
        let Some(why) = race else {
            self.verdicts.plan.job = JobPlan::Write(intent.into());
            return self.drop_pins();
        };
        if self.outcome().exit_code() == 0 {
            self.verdicts.plan.job = JobPlan::HoldFirst(intent.name);
            let danger = format!("{} can meet this change before its hold, and {why}", self.applier.id);
            self.verdicts.ask_for_first_commit(&danger, "the hold");
        }
    }

    fn new_intent(&self, changes: Vec<IntendedChange>, image: &str) -> JobIntent {
        let id = self.applier.id;
        let name = ObjectName::new(text(self.applier.object(), "/apiVersion"), id);
        let home = id.namespace.as_deref().unwrap_or_default();
        let mut intent = self.verdicts.intent(home, name, changes, image, self.session);
        // A hold that an earlier commit has released waits for that name.
        if let Some(name) = self.held_by.filter(|name| self.pending.is_none() && !self.has_run(name)) {
            name.clone_into(&mut intent.name);
        }
        intent
    }

    fn has_run(&self, name: &str) -> bool {
        let stored =
            ObjectId::new("", "ConfigMap", self.applier.id.namespace.as_deref(), &manifests::intent_name(name));
        self.applier.walk.get(&stored).is_some()
    }

    /// A pin would hold the old value after the Job has replaced its object.
    fn drop_pins(&mut self) {
        let committed =
            Holder::of(self.applier.id).map(|holder| holder.patches(self.applier.object())).unwrap_or_default();
        let in_folder = match self.applier.kind {
            ApplierKind::Kustomization(at) => {
                self.applier.walk.nodes[at].built.iter().flat_map(|built| built.pins.clone()).collect()
            }
            ApplierKind::HelmRelease(_) => Vec::new(),
        };
        for object in self.verdicts.outcome.with_action(Action::Recreate) {
            if committed
                .iter()
                .chain(&in_folder)
                .any(|pin| pin.object().stands_for(&object.id, object.id.namespace.as_deref().unwrap_or_default()))
            {
                self.verdicts.plan.states.push((object.id.clone(), PinState::Needless));
            }
        }
    }
}
