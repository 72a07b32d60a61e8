//! Renders and judges the appliers of a repository, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::job::Replacer;
use super::pins::PinStates;
use super::{edited, name_of, reason, side_by_side};
use crate::console;
use crate::judge::CheckError;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, text};
use crate::model::outcome::Outcome;
use crate::model::parallel;
use crate::recreation::job::intent::IntendedChange;
use crate::schema;
use crate::session::Session;

/// Appliers that are judged at once. Each mostly waits for the server.
const MAX_JUDGED: usize = 32;

/// A HelmRelease, a Kustomization or an Application, as the repository has it.
pub(crate) trait RepoApplier: Copy + Send + Sync {
    fn id(&self) -> &ObjectId;
    fn object(&self) -> &Value;
    /// The file that has it, from the top.
    fn file(&self) -> Option<String>;
    /// Whether its objects come from templates, which are no files of the repository.
    fn renders_chart(&self) -> bool;
    /// A message, without the places of private copies.
    fn shown(&self, message: &str) -> String;
}

/// How the appliers of one tool render, and how their manifests are judged.
pub(crate) trait ApplierJudge: Sync {
    type Applier: RepoApplier;
    type Rendered: Send + Sync;
    type Plan: ApplierPlan + Send;

    /// What the applier would apply, and a session that is aimed at it.
    fn render(&self, applier: &Self::Applier) -> Result<(Self::Rendered, Session)>;
    fn manifests(rendered: &Self::Rendered) -> impl Iterator<Item = &Manifest>;
    fn judge(
        &self,
        applier: &Self::Applier,
        rendered: &Self::Rendered,
        session: &mut Session,
    ) -> Result<Verdicts<Self::Plan>>;
}

/// What an applier needs beside its manifests.
pub(crate) trait ApplierPlan {
    fn pins(&self) -> &PinStates;
}

/// What became of an applier's manifests.
pub(crate) struct Verdicts<Plan> {
    pub(crate) outcome: Outcome,
    pub(crate) plan: Plan,
    /// As they were judged.
    pub(crate) manifests: Vec<Manifest>,
    /// The changes that take the data of an uninstalled release to its successor.
    pub(crate) successions: Vec<IntendedChange>,
    pub(crate) replacer: Replacer,
}

impl<Plan> Verdicts<Plan> {
    pub(crate) fn new(outcome: Outcome, plan: Plan, manifests: Vec<Manifest>) -> Self {
        Self { outcome, plan, manifests, successions: Vec::new(), replacer: Replacer::default() }
    }
}

/// What became of one applier.
pub(crate) struct JudgedApplier<Applier, Plan> {
    pub(crate) applier: Applier,
    /// The error says why it could not be checked.
    pub(crate) result: Result<Verdicts<Plan>, String>,
}

/// An applier's manifests with the session that is aimed at it, or why it has none.
type RenderedApplier<R> = Result<(Arc<R>, Session), String>;

/// `known` has the CRDs that other appliers bring.
pub(crate) fn all<J: ApplierJudge>(
    judge: &J,
    appliers: &[J::Applier],
    known: &[&Value],
) -> Result<Vec<JudgedApplier<J::Applier, J::Plan>>> {
    let judge_one = |at: usize, rendered: RenderedApplier<J::Rendered>| {
        let applier = appliers[at];
        let result = match rendered {
            Err(why) => Err(applier.shown(&why)),
            Ok((rendered, mut session)) => {
                session.restart_clock();
                match judge.judge(&applier, &rendered, &mut session) {
                    Err(error) if matches!(error.downcast_ref(), Some(CheckError::Server(_))) => {
                        return Err(error).context(name_of(applier.id()));
                    }
                    Err(error) => Err(reason(error)?),
                    Ok(verdicts) => Ok(verdicts),
                }
            }
        };
        Ok(JudgedApplier { applier, result })
    };
    let render = |hand_over: &(dyn Fn(usize, RenderedApplier<J::Rendered>) + Sync)| {
        render_all(judge, appliers, known, hand_over)
    };
    parallel::map_fed(MAX_JUDGED, appliers.len(), judge_one, render)?.into_iter().collect()
}

/// Hands each applier over as soon as it can be judged. One with a custom kind waits for all the others, since any of
/// them may bring its CRD.
fn render_all<J: ApplierJudge>(
    judge: &J,
    appliers: &[J::Applier],
    known: &[&Value],
    hand_over: &(dyn Fn(usize, RenderedApplier<J::Rendered>) + Sync),
) -> Result<()> {
    let render = |&(at, applier): &(usize, &J::Applier)| {
        let (rendered, session) = match judge.render(applier) {
            Ok((rendered, session)) => (Arc::new(rendered), session),
            Err(error) => return reason(error).map(|why| hand_over(at, Err(why))).map(|()| None),
        };
        if custom_kinds::<J>(&rendered).is_empty() {
            hand_over(at, Ok((rendered.clone(), session)));
            return Ok(Some((rendered, None)));
        }
        Ok(Some((rendered, Some((at, session)))))
    };
    let results = side_by_side(&Vec::from_iter(appliers.iter().enumerate()), render);
    let (renders, waiting): (Vec<_>, Vec<_>) =
        results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();

    let rendered = renders.iter().flat_map(|rendered| J::manifests(rendered)).map(|manifest| &manifest.value);
    let brought = rendered.filter(|object| ObjectId::of(object).is_definition());
    let mut definitions = BTreeMap::new();
    for definition in known.iter().copied().chain(brought) {
        let key = ["/spec/group", "/spec/names/kind"].map(|name| text(definition, name).to_owned());
        definitions.insert(key, definition);
    }
    for (rendered, waiting) in renders.iter().zip(waiting) {
        let Some((at, session)) = waiting else { continue };
        let needed = custom_kinds::<J>(rendered).into_iter().filter_map(|kind| definitions.get(&kind).copied());
        let request = session.request().after(needed.cloned());
        hand_over(at, Ok((rendered.clone(), session.serving(request))));
    }
    Ok(())
}

/// Each as its group and its kind.
fn custom_kinds<J: ApplierJudge>(rendered: &J::Rendered) -> BTreeSet<[String; 2]> {
    let ids = J::manifests(rendered).map(|manifest| ObjectId::of(&manifest.value));
    ids.filter(|id| schema::resource(&id.group, &id.kind).is_none()).map(|id| [id.group, id.kind]).collect()
}

/// `--manifests`, for the one applier that `--name` has chosen.
pub(crate) fn print_manifests<A, P>(judged: &[JudgedApplier<A, P>], session: &Session) -> Result<u8> {
    let only = judged.first().context("--base leaves nothing to print")?;
    let verdicts = only.result.as_ref().map_err(|why| anyhow!("{why}"))?;
    console::tell(&session.diagnostics(&verdicts.outcome));
    match verdicts.outcome.exit_code() {
        0 => console::succeed(&edited(&verdicts.outcome, &verdicts.manifests)),
        status => Ok(status),
    }
}
