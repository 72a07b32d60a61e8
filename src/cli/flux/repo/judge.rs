//! Renders and judges the appliers of a repository, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::applier::{Applier, Kind, Renderer};
use super::build::Patches;
use super::{pruned, reason, side_by_side};
use crate::cli::flux::upgrade::Upgrade;
use crate::cli::session::Session;
use crate::host::flux::plan::{Plan, refuse_pin};
use crate::judge::CheckError;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, text};
use crate::model::outcome::{Action, Outcome};
use crate::model::parallel;
use crate::model::status::Concern;
use crate::resolve::record;
use crate::schema;

/// Appliers that are judged at once. Each mostly waits for the server.
const MAX_JUDGED: usize = 32;

/// What became of one applier.
pub(super) struct Judged<'a> {
    pub(super) applier: Applier<'a>,
    /// The error says why it could not be checked.
    pub(super) result: Result<Verdicts, String>,
}

pub(super) struct Verdicts {
    pub(super) outcome: Outcome,
    pub(super) plan: Plan,
    /// As they were judged.
    pub(super) manifests: Vec<Manifest>,
}

/// A run over one walk.
pub(super) struct Judge<'a> {
    pub(super) session: &'a Session,
    pub(super) renderer: Renderer,
    /// The appliers before the change, under `--base`.
    pub(super) base: BTreeMap<&'a ObjectId, Applier<'a>>,
    /// Whether pins are to become patches.
    pub(super) plans: bool,
}

/// An applier's manifests with the session that is aimed at it, or why it has none.
type Rendered = Result<(Arc<Upgrade>, Session), String>;

impl<'a> Judge<'a> {
    /// `known` has the CRDs that Kustomizations apply.
    pub(super) fn all(&self, appliers: &[Applier<'a>], known: &[&Value]) -> Result<Vec<Judged<'a>>> {
        let judge = |at: usize, rendered: Rendered| {
            let applier = appliers[at];
            let result = match rendered {
                Err(why) => Err(applier.walk.tree.shown(&why)),
                Ok((upgrade, mut session)) => match self.judge(&applier, &upgrade, &mut session) {
                    Err(error) if matches!(error.downcast_ref(), Some(CheckError::Server(_))) => {
                        return Err(error).context(super::name_of(applier.id));
                    }
                    Err(error) => Err(reason(error)?),
                    Ok(verdicts) => Ok(verdicts),
                },
            };
            Ok(Judged { applier, result })
        };
        let render = |hand_over: &(dyn Fn(usize, Rendered) + Sync)| self.render_all(appliers, known, hand_over);
        parallel::map_fed(MAX_JUDGED, appliers.len(), judge, render)?.into_iter().collect()
    }

    /// Hands each applier over as soon as it can be judged. One with a custom kind waits for all the others, since any
    /// of them may bring its CRD.
    fn render_all(
        &self,
        appliers: &[Applier<'a>],
        known: &[&Value],
        hand_over: &(dyn Fn(usize, Rendered) + Sync),
    ) -> Result<()> {
        let render = |&(at, applier): &(usize, &Applier<'a>)| {
            let (upgrade, session) = match self.render(applier) {
                Ok((upgrade, session)) => (Arc::new(upgrade), session),
                Err(error) => return reason(error).map(|why| hand_over(at, Err(why))).map(|()| None),
            };
            if upgrade.stated.iter().any(|id| schema::resource(&id.group, &id.kind).is_none()) {
                return Ok(Some((upgrade, Some((at, session)))));
            }
            hand_over(at, Ok((upgrade.clone(), session)));
            Ok(Some((upgrade, None)))
        };
        let rendered = side_by_side(&Vec::from_iter(appliers.iter().enumerate()), render);
        let (upgrades, waiting): (Vec<_>, Vec<_>) =
            rendered.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();

        let of_charts = upgrades.iter().flat_map(|own| own.definitions.iter().chain(&own.manifests));
        let of_charts = of_charts.map(|own| &own.value).filter(|own| ObjectId::of(own).is_definition());
        let keyed = |own| ((text(own, "/spec/group"), text(own, "/spec/names/kind")), own);
        let definitions = BTreeMap::from_iter(known.iter().copied().chain(of_charts).map(keyed));
        for (upgrade, waiting) in upgrades.iter().zip(waiting) {
            let Some((at, mut session)) = waiting else { continue };
            let kinds = BTreeSet::from_iter(upgrade.stated.iter().map(|id| (id.group.as_str(), id.kind.as_str())));
            session.settings.definitions =
                kinds.iter().filter_map(|kind| definitions.get(kind).copied().cloned()).collect();
            hand_over(at, Ok((upgrade.clone(), session)));
        }
        Ok(())
    }

    fn render(&self, applier: &Applier<'a>) -> Result<(Upgrade, Session)> {
        let mut session = self.session.fork();
        let base = self.base.get(applier.id);
        let upgrade = applier.render(&self.renderer, base, &mut session)?;
        if let Some(base) = base.filter(|_| session.compares_renders()) {
            self.recall(base, &mut session)?;
            // A pin that the change adds to an object that it leaves alone holds a value that only the cluster knows.
            upgrade.pin_previous(&mut session, |last, next| last == next && !record::is_on(last));
        }
        Ok((upgrade, session))
    }

    /// Takes what an applier rendered before the change for what was last applied.
    pub(super) fn recall(&self, base: &Applier<'a>, session: &mut Session) -> Result<()> {
        let mut earlier = self.session.fork();
        let upgrade = base.render(&self.renderer, None, &mut earlier).context("before the change")?;
        upgrade.as_committed().for_each(|manifest| session.live.add_previous(&manifest, &earlier.namespace()));
        Ok(())
    }

    fn judge(&self, applier: &Applier<'a>, upgrade: &Upgrade, session: &mut Session) -> Result<Verdicts> {
        session.cluster.iter().for_each(|cluster| cluster.restart_clock());
        let doubt = match applier.kind {
            Kind::Kustomization(at) => pruned::add_inventory(&applier.walk.nodes[at].kustomization, upgrade, session),
            Kind::HelmRelease(_) => None,
        };
        let (mut outcome, manifests) = upgrade.judge(session)?;
        if let Some(doubt) = doubt {
            outcome.raise(Concern::BlindSpot, doubt);
        }
        let mut plan = Plan::default();
        if session.failed_open().is_some() {
            plan.patches.clone_from(&upgrade.committed);
        } else if let Kind::Kustomization(at) = applier.kind {
            pruned::follow(self, &mut outcome, &manifests, session)?;
            if self.plans {
                plan = upgrade.plan(&mut outcome, session)?;
                prove(applier, at, upgrade, &manifests, &mut outcome, &mut plan)?;
            }
        } else if self.plans {
            plan = upgrade.plan(&mut outcome, session)?;
        }
        Ok(Verdicts { outcome, plan, manifests })
    }
}

/// `spec.patches` run before the kustomization's own labels, images and names, and before substitution. So the
/// pins are built, and taken back unless the result is what was judged.
fn prove(
    applier: &Applier,
    at: usize,
    upgrade: &Upgrade,
    judged: &[Manifest],
    outcome: &mut Outcome,
    plan: &mut Plan,
) -> Result<()> {
    let node = &applier.walk.nodes[at];
    let Some(built) = node.built.as_ref().ok().filter(|_| !plan.patches.is_empty()) else { return Ok(()) };
    let output = built.place.build(&node.kustomization, Patches::Only(&plan.patches));
    let result = output.and_then(|output| built.place.substitute(&output, &built.variables, &mut BTreeSet::new()));
    let why = match result {
        Err(error) => Some(format!(
            "the Kustomization does not build with its patch: {}",
            built.place.tree.shown(&reason(error)?)
        )),
        Ok(objects) => {
            let pinned = outcome.with_action(Action::Pin).filter_map(|own| Some((own.index, own.edited.as_ref()?)));
            let pinned = BTreeMap::from_iter(pinned);
            let made =
                BTreeMap::from_iter(objects.iter().map(|own| (&own.stated, upgrade.stamps.on(&own.manifest).value)));
            let differs = |at: &usize| {
                let wanted = pinned.get(at).copied().unwrap_or(&judged[*at].value);
                made.get(&upgrade.stated[*at])
                    .is_none_or(|own| super::without_patches(own) != super::without_patches(wanted))
            };
            (0..judged.len()).find(differs).map(|at| {
                let id = ObjectId::of(&judged[at].value);
                format!("with the patches, {id} is not built as it was judged; the kustomization's labels, images and names come after them")
            })
        }
    };
    if let Some(why) = why {
        outcome.objects.iter_mut().filter(|own| own.action == Action::Pin).for_each(|own| refuse_pin(own, why.clone()));
        *plan = Plan::default();
    }
    Ok(())
}
