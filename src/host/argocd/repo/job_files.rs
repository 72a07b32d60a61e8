//! `--in-place`: writes each Application's Job and its source, and checks the result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::job::{self, JobPlan};
use super::preparation::Preparation;
use super::walk::{AppWalk, ArgoApplier};
use super::write::{JudgedApplication, PinPlace, place_of};
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::judging::RepoApplier;
use crate::model::object::{ObjectId, name, text};
use crate::recreation::job::intent::is_run_name;

/// Git has no empty folder, and Argo CD fails on a source with none.
const KEEP: &str = ".gitkeep";

/// Where each Application or set that may need a preparation is written, by its place in the walk.
pub(super) type Places = BTreeMap<usize, Result<PinPlace, String>>;

/// This must come before the pins are written, since an object is found by the pins that it has.
pub(super) fn places(judged: &[JudgedApplication]) -> Places {
    let has_plan =
        |own: &&JudgedApplication| own.result.as_ref().is_ok_and(|own| !matches!(own.plan.job, JobPlan::Unchanged));
    let holders = judged.iter().filter(has_plan).map(|own| own.applier.set().unwrap_or(own.applier));
    holders.map(|holder| (holder.at, place_of(&holder))).collect()
}

/// Edits the private copy of the repository, and tells whether it has. A run that does not pass writes only what must
/// come first.
pub(super) fn write(
    judged: &[JudgedApplication],
    places: &Places,
    passes: bool,
    edits: &mut FileEdits,
) -> Result<bool> {
    // By the place of an Application, or of the set whose template it shares.
    let mut wanted = BTreeMap::<_, (ArgoApplier, Preparation)>::new();
    let mut settled = Vec::new();
    for (applier, verdicts) in judged.iter().filter_map(|own| Some((own.applier, own.result.as_ref().ok()?))) {
        let holder = applier.set().unwrap_or(applier);
        let options = Preparation { source: None, ..Preparation::of(holder.object()) };
        let own = match &verdicts.plan.job {
            JobPlan::PrepareFirst(first) => first.clone().and(options),
            JobPlan::Unchanged => continue,
            JobPlan::Write(_) | JobPlan::Remove if !passes => continue,
            JobPlan::Write(new) => Preparation { source: new.source.clone(), ..options },
            JobPlan::Remove => Preparation::default(),
        };
        if let Some(old) = job::committed(&verdicts.manifests, None)? {
            edits.remove_job(&old.intent, old.file.as_deref())?;
        }
        if let JobPlan::Write(new) = &verdicts.plan.job {
            edits.add_job(new.place.folder(), &new.intent, &new.objects)?;
        }
        let (_, all) = wanted.entry(holder.at).or_insert((holder, Preparation::default()));
        *all = own.and(all.clone());
        settled.push(applier.at);
    }
    for (holder, mut preparation) in wanted.into_values() {
        let is_sibling =
            |other: &ArgoApplier| other.set().is_some_and(|set| set.at == holder.at) && !settled.contains(&other.at);
        if holder.walk.appliers().filter(is_sibling).any(|sibling| has_job(&sibling, None)) {
            preparation = preparation.and(Preparation::of(holder.object()));
        }
        prepare(&holder, &preparation, places, edits).with_context(|| holder.id().to_string())?;
    }
    Ok(!settled.is_empty())
}

/// Whether an Application has the Job of this name, or with none any Job.
fn has_job(application: &ArgoApplier, wanted: Option<&str>) -> bool {
    let is_it = |own: &str| wanted.map_or(is_run_name(own), |wanted| own == wanted);
    application.manifests().is_ok_and(|all| all.iter().any(|own| is_it(name(&own.value))))
}

fn prepare(holder: &ArgoApplier, wanted: &Preparation, places: &Places, edits: &mut FileEdits) -> Result<()> {
    let stated = Preparation::of(holder.object());
    if stated == *wanted {
        return Ok(());
    }
    if let Some(keep) = keep_file(&stated).filter(|keep| edits.read(keep).is_ok()) {
        edits.remove(&keep)?;
    }
    if let Some(keep) = keep_file(wanted) {
        edits.put(&keep, String::new())?;
    }
    wanted.write(holder, places[&holder.at].as_ref().map_err(|why| anyhow!("{why}"))?, edits)
}

fn keep_file(preparation: &Preparation) -> Option<PathBuf> {
    Some(Path::new(text(preparation.source.as_ref()?, "/path")).join(KEEP))
}

/// Each new Job must reach its Application as it was written, and no other.
pub(super) fn verify(before: &AppWalk, after: &AppWalk, judged: &[JudgedApplication]) -> Result<()> {
    ensure!(after.nodes.len() == before.nodes.len(), "other Applications would be made");
    for own in judged {
        let (id, Some(JobPlan::Write(new))) =
            (own.applier.id(), own.result.as_ref().ok().map(|verdicts| &verdicts.plan.job))
        else {
            continue;
        };
        let file = new.place.folder().join(new.intent.file_name());
        let reads = |other: &ArgoApplier| {
            other.recipe().is_some_and(|recipe| recipe.files_in(&after.files.tree).any(|read| read == file))
                && has_job(other, Some(&new.intent.name))
        };
        if let Some(other) = after.appliers().find(|other| other.id() != id && reads(other)) {
            return Err(anyhow!("{} would get the Job of {id}", other.id()));
        }
        let mut rendered = after.get(id).with_context(|| format!("{id} would be gone"))?.manifests()?;
        rendered.retain(|manifest| is_run_name(name(&manifest.value)));
        for written in &new.objects {
            let is_same = |own: &Value| {
                ObjectId::of(own) == ObjectId::of(written)
                    && ["spec", "data", "rules", "subjects"].iter().all(|key| own[key] == written[key])
            };
            ensure!(
                rendered.iter().any(|own| is_same(&own.value)),
                "{id} would not get {} as it is written",
                ObjectId::of(written)
            );
        }
    }
    Ok(())
}
