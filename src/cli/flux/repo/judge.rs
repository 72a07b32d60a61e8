//! Renders and judges the appliers of a repository, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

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
use crate::resolve::record;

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

/// Each CRD by its group and kind.
type Definitions<'a> = BTreeMap<(&'a str, &'a str), &'a Value>;

impl<'a> Judge<'a> {
    /// `known` has the CRDs that Kustomizations apply.
    pub(super) fn all(&self, appliers: &[Applier<'a>], known: &[&Value]) -> Result<Vec<Judged<'a>>> {
        let mut rendered = Vec::new();
        for result in side_by_side(appliers, |applier| self.render(applier)) {
            rendered.push(match result {
                Ok((upgrade, session)) => Ok((upgrade, Mutex::new(session))),
                Err(error) => Err(reason(error)?),
            });
        }
        // One applier's objects may be of a kind that another brings.
        let of_charts = rendered.iter().flatten().flat_map(|(own, _)| own.definitions.iter().chain(&own.manifests));
        let of_charts = of_charts.map(|own| &own.value).filter(|own| ObjectId::of(own).is_definition());
        let keyed = |own| ((text(own, "/spec/group"), text(own, "/spec/names/kind")), own);
        let definitions: Definitions = known.iter().copied().chain(of_charts).map(keyed).collect();

        let judge = |(applier, rendered): &(&Applier<'a>, &Result<(Upgrade, Mutex<Session>), String>)| {
            let result = match rendered {
                Err(why) => Err(applier.walk.tree.shown(why)),
                Ok((upgrade, session)) => {
                    let mut session = session.lock().unwrap_or_else(PoisonError::into_inner);
                    match self.judge(applier, upgrade, &definitions, &mut session) {
                        Err(error) if matches!(error.downcast_ref(), Some(CheckError::Server(_))) => {
                            return Err(error).context(super::name_of(applier.id));
                        }
                        Err(error) => Err(reason(error)?),
                        Ok(verdicts) => Ok(verdicts),
                    }
                }
            };
            Ok(Judged { applier: **applier, result })
        };
        parallel::map_on(MAX_JUDGED, &Vec::from_iter(appliers.iter().zip(&rendered)), judge).into_iter().collect()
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

    fn judge(
        &self,
        applier: &Applier<'a>,
        upgrade: &Upgrade,
        definitions: &Definitions,
        session: &mut Session,
    ) -> Result<Verdicts> {
        session.cluster.iter().for_each(|cluster| cluster.restart_clock());
        let kinds = BTreeSet::from_iter(upgrade.stated.iter().map(|id| (id.group.as_str(), id.kind.as_str())));
        session.settings.definitions =
            kinds.iter().filter_map(|kind| definitions.get(kind).copied().cloned()).collect();
        let doubt = match applier.kind {
            Kind::Kustomization(at) => pruned::add_inventory(&applier.walk.nodes[at].kustomization, upgrade, session),
            Kind::HelmRelease(_) => None,
        };
        let (mut outcome, manifests) = upgrade.judge(session)?;
        outcome.incomplete |= doubt.is_some();
        outcome.notes.extend(doubt);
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
