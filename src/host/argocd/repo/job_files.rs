//! `--in-place`: writes each Application's Job and its source, and checks the result.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::job::{self, JobPlan};
use super::job_place::{self, JobPlace};
use super::walk::{AppWalk, ArgoApplier};
use super::write::JudgedApplication;
use crate::host::argocd::application::sources_of;
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::judging::RepoApplier;
use crate::manifest::Stream;
use crate::model::object::{ObjectId, name};
use crate::recreation::job::intent::is_run_name;

/// Git has no empty folder, and Argo CD fails on a source with none.
const KEEP: &str = ".gitkeep";

/// Edits the private copy of the repository, and tells whether it has. A run that does not pass writes only the sources
/// that must come first.
pub(super) fn write(judged: &[JudgedApplication], passes: bool, edits: &mut FileEdits) -> Result<bool> {
    let mut has_written = false;
    for (applier, verdicts) in judged.iter().filter_map(|own| Some((&own.applier, own.result.as_ref().ok()?))) {
        let (new, source) = match &verdicts.plan.job {
            JobPlan::SourceFirst(folder) => (None, Some(folder.as_path())),
            JobPlan::Unchanged | JobPlan::Resolves => continue,
            JobPlan::Write(_) | JobPlan::Remove if !passes => continue,
            JobPlan::Write(new) => (Some(new), matches!(new.place, JobPlace::Source(_)).then(|| new.place.folder())),
            JobPlan::Remove => (None, None),
        };
        if let Some(old) = job::committed(&verdicts.manifests, None)? {
            edits.remove_job(&old.intent, old.file.as_deref())?;
        }
        set_source(applier, source, edits).with_context(|| format!("the sources of {}", applier.id()))?;
        if let Some(new) = new {
            edits.add_job(new.place.folder(), &new.intent, &new.objects)?;
        }
        has_written = true;
    }
    Ok(has_written)
}

/// Gives an Application a source for Jobs with this folder, or none.
fn set_source(applier: &ArgoApplier, wanted: Option<&Path>, edits: &mut FileEdits) -> Result<()> {
    let stated = job_place::job_folder(&applier.node().application);
    if stated.as_deref() == wanted {
        return Ok(());
    }
    if let Some(keep) = stated.map(|folder| folder.join(KEEP)).filter(|keep| edits.read(keep).is_ok()) {
        edits.remove(&keep)?;
    }
    let (file, index) = job_place::own_file(applier).map_err(|why| anyhow!(why))?;
    let text = edits.read(&file)?;
    let stream = Stream::read(&text)?;
    let mut application = stream.manifests()[index].value.clone();
    ensure!(application["spec"]["sourceHydrator"].is_null(), "a hydrator takes no second source");
    let mut sources = Vec::from_iter(sources_of(&application["spec"]).into_iter().cloned());
    sources.retain(|source| !job_place::is_job_source(source));
    if let Some(folder) = wanted {
        sources.push(job_place::source_for(applier, folder).map_err(|why| anyhow!(why))?);
        edits.put(&folder.join(KEEP), String::new())?;
    }
    json_patch::merge(&mut application["spec"], &json!({"source": null}));
    application["spec"]["sources"] = sources.into();
    let changed = stream.splice(&BTreeMap::from([(index, application)]));
    let keeps_comments = changed.matches('#').count() >= text.matches('#').count();
    ensure!(keeps_comments, "its comments would be lost; make its `source` the one item of `sources` yourself");
    edits.put(&file, changed)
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
