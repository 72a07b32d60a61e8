//! Renders and judges the HelmReleases and Kustomizations of a repository.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::applier::{ApplierKind, ApplierRenderer, FluxApplier};
use super::build::Patches;
use super::job::Jobs;
use super::walk::RepoWalk;
use super::{late, renamed, resource_set};
use crate::host::flux::change::Change;
use crate::host::flux::installed::Prior;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::plan::PatchPlan;
use crate::host::flux::pruned::{self, Past};
use crate::host::flux::request;
use crate::host::flux::upgrade::{FluxUpgrade, Patching, Verdicts, request_after_record};
use crate::host::gitops::job;
use crate::host::gitops::judging::{ApplierJudge, JudgedApplier};
use crate::host::gitops::pins::refuse_pin;
use crate::host::gitops::{reason, removals};
use crate::manifest::Manifest;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, namespace};
use crate::model::outcome::{Action, Outcome};
use crate::resolve::record;
use crate::session::Session;

pub(super) type JudgedFluxApplier<'a> = JudgedApplier<FluxApplier<'a>, PatchPlan>;

/// A run over one walk.
pub(super) struct Judge<'a> {
    pub(super) session: &'a Session,
    pub(super) renderer: ApplierRenderer,
    /// The appliers before the change, under `--base`.
    pub(super) base: BTreeMap<&'a ObjectId, FluxApplier<'a>>,
    pub(super) patching: Patching,
    pub(super) jobs: Jobs<'a>,
}

impl<'a> ApplierJudge for Judge<'a> {
    type Applier = FluxApplier<'a>;
    type Rendered = FluxUpgrade;
    type Plan = PatchPlan;

    fn render(&self, applier: &FluxApplier<'a>) -> Result<(FluxUpgrade, Session)> {
        let base = self.base.get(applier.id);
        let (mut upgrade, session) = applier.render(&self.renderer, base, self.session)?;
        upgrade.patching = self.patching;
        let mut request = session.request().after(namespaces_for(&upgrade, applier.walk));
        if let Some(pending) = self.jobs.pending(applier.id, &session) {
            job::add_policy(pending, &mut request)?;
        }
        let mut session = session.serving(request);
        if let (Some(base), ApplierKind::HelmRelease(_), Prior::Absent | Prior::Unknown(_)) =
            (base, applier.kind, &upgrade.prior)
        {
            upgrade.prior = Prior::Present(base.installed(&self.renderer, &session).context("before the change")?);
        }
        if base.is_some() && session.compares_renders() {
            self.recall(applier.id, &mut session)?;
            // A pin that the change adds to an object that it leaves alone holds a value that only the cluster knows.
            upgrade.pin_previous(&mut session, |last, next| last == next && !record::is_on(last));
        }
        Ok((upgrade, session))
    }

    fn manifests(upgrade: &FluxUpgrade) -> impl Iterator<Item = &Manifest> {
        upgrade.definitions.iter().chain(&upgrade.manifests)
    }

    fn judge(&self, applier: &FluxApplier<'a>, upgrade: &FluxUpgrade, session: &mut Session) -> Result<Verdicts> {
        // The consents of a Job hold for the releases that its applier uninstalls, too.
        let mut with_job = None;
        if let Some(pending) = self.jobs.pending(applier.id, session) {
            let mut request = self.session.request().clone();
            job::add_policy(pending, &mut request)?;
            with_job = Some(self.session.fork().serving(request));
        }
        let past =
            Past { blank: with_job.as_ref().unwrap_or(self.session), recall: &|id, session| self.recall(id, session) };
        let mut verdicts = match applier.kind {
            ApplierKind::Kustomization(at) => self.judge_kustomization(applier, at, upgrade, session, &past),
            ApplierKind::HelmRelease(_) if self.patching == Patching::Off => {
                upgrade.judge_only(&request_after_record(&applier.release()?, session), session)
            }
            ApplierKind::HelmRelease(_) => {
                let release = &applier.release()?;
                let base = self.base.values().next().map(|applier| applier.walk);
                let was_applied = &|id: &ObjectId| base.is_some_and(|walk| walk.get(id).is_some());
                let mut verdicts = Change { release, upgrade, past, was_applied }.judge(session)?;
                if let Some(set) = applier.address().map(|(at, _)| &applier.walk.nodes[at].kustomization) {
                    resource_set::refuse_new_pins(set, &mut verdicts.outcome, &mut verdicts.plan);
                }
                Ok(verdicts)
            }
        }?;
        if self.patching != Patching::Off && !verdicts.outcome.has_failed_open {
            self.jobs.settle(applier, self.base.get(applier.id), upgrade, &mut verdicts, session)?;
        }
        Ok(verdicts)
    }
}

impl<'a> Judge<'a> {
    /// Takes what an applier rendered before the change for what was last applied.
    fn recall(&self, id: &ObjectId, session: &mut Session) -> Result<()> {
        let base = self.base.get(id).context("no Kustomization applied it before the change")?;
        let (upgrade, earlier) = base.render(&self.renderer, Some(base), self.session).context("before the change")?;
        upgrade.as_committed().for_each(|manifest| session.live.add_previous(&manifest, &earlier.namespace()));
        Ok(())
    }

    fn judge_kustomization(
        &self,
        applier: &FluxApplier<'a>,
        at: usize,
        upgrade: &FluxUpgrade,
        session: &mut Session,
        past: &Past,
    ) -> Result<Verdicts> {
        let node = &applier.walk.nodes[at];
        let live = pruned::find_kustomization(applier.id, session);
        let released = match &live {
            Lookup::Present(object) => Some(object),
            Lookup::Absent | Lookup::Unknown(_) => self.base.get(applier.id).map(FluxApplier::object),
        };
        let released = released.map(|object| Kustomization { id: applier.id.clone(), object: object.clone() });
        let stops_pruning = !node.kustomization.prunes() && released.as_ref().is_some_and(Kustomization::prunes);
        let prunes = node.kustomization.prunes() || stops_pruning;
        let request = request::of_kustomization(session.request(), &node.kustomization, prunes);
        let mut inventory = Ok(());
        if prunes {
            inventory = pruned::add_inventory(applier.id, &live, &upgrade.manifests, session);
        }
        let mut verdicts = upgrade.judge_only(&request, session)?;
        if verdicts.outcome.has_failed_open {
            verdicts.plan.patches.clone_from(&upgrade.committed);
            return Ok(verdicts);
        }
        let Verdicts { outcome, plan, manifests, .. } = &mut verdicts;
        if let Err(why) = inventory {
            removals::add_unknown(outcome, applier.id, applier.object(), "prunes", &why, session);
        }
        pruned::follow(outcome, session, past)?;
        if stops_pruning {
            late::explain_pruning(&node.kustomization, outcome);
        }
        *plan = upgrade.plan(outcome, session)?;
        resource_set::refuse_new_pins(&node.kustomization, outcome, plan);
        prove(applier, at, upgrade, manifests, outcome, plan)?;
        if let Ok(built) = &node.built
            && self.patching != Patching::Off
        {
            let (next, released) = (&node.kustomization, released.as_ref());
            late::hold_forced_pins(applier.walk, next, built, released, &session.live, &mut verdicts);
            renamed::follow(applier, &self.renderer, past, session, &mut verdicts)?;
        }
        Ok(verdicts)
    }
}

/// The namespaces that the manifests name and that some Kustomization applies. Flux retries until they are there.
fn namespaces_for(upgrade: &FluxUpgrade, walk: &RepoWalk) -> Vec<Value> {
    let names = BTreeSet::from_iter(upgrade.manifests.iter().filter_map(|manifest| namespace(&manifest.value)));
    let applied = names.into_iter().filter_map(|name| walk.get(&ObjectId::new("", "Namespace", None, name)));
    applied.map(|object| object.manifest.value.clone()).collect()
}

/// `spec.patches` run before the kustomization's own labels, images and names, and before substitution. So the
/// pins are built, and taken back unless the result is what was judged.
fn prove(
    applier: &FluxApplier,
    at: usize,
    upgrade: &FluxUpgrade,
    judged: &[Manifest],
    outcome: &mut Outcome,
    plan: &mut PatchPlan,
) -> Result<()> {
    let node = &applier.walk.nodes[at];
    let Some(built) = node.built.as_ref().ok() else { return Ok(()) };
    if plan.patches.is_empty() {
        return Ok(());
    }
    let output = built.place.build(&node.kustomization, Patches::Only(&plan.patches));
    let result = output.and_then(|output| built.place.substitute(&output, &built.variables, &mut BTreeSet::new()));
    let why = match result {
        Err(error) => Some(format!(
            "the Kustomization does not build with its patch: {}",
            built.place.tree.shown(&reason(error)?)
        )),
        Ok(objects) => {
            let pinned =
                outcome.with_action(Action::Pin).filter_map(|judged| Some((judged.index, judged.edited.as_ref()?)));
            let pinned = BTreeMap::from_iter(pinned);
            let made = BTreeMap::from_iter(
                objects.iter().map(|object| (&object.stated, upgrade.stamps.on(&object.manifest).value)),
            );
            let differs = |at: &usize| {
                let wanted = pinned.get(at).copied().unwrap_or(&judged[*at].value);
                made.get(&upgrade.stated[*at])
                    .is_none_or(|rendered| super::without_patches(rendered) != super::without_patches(wanted))
            };
            (0..judged.len()).find(differs).map(|at| {
                let id = ObjectId::of(&judged[at].value);
                format!("with the patches, {id} is not built as it was judged; the kustomization's labels, images and names come after them")
            })
        }
    };
    if let Some(why) = why {
        outcome
            .objects
            .iter_mut()
            .filter(|judged| judged.action == Action::Pin)
            .for_each(|judged| refuse_pin(judged, why.clone()));
        *plan = PatchPlan::default();
    }
    Ok(())
}
