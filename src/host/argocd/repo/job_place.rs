//! Where an Application gets its Job, so that no sync has the change without the Job, or the Job without the change.
//!
//! A commit's files reach an Application at once, and its new spec only when its parent has synced. So the Job travels
//! as the change does: in the Application's own folder, or in one more source.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::walk::ArgoApplier;
use super::write;
use crate::host::argocd::application::Application;
use crate::host::argocd::source::{FindRevision, Recipe};
use crate::host::gitops::judging::RepoApplier;
use crate::model::object::{name, text};

/// At the top of the repository, it has a folder for each such source.
const JOBS: &str = "holdfast-jobs";
/// With one of these keys, kustomize would rename the Job's objects, or give its pod the application's labels.
const TRANSFORMING: [&str; 6] = ["namePrefix", "nameSuffix", "commonLabels", "labels", "transformers", "components"];

#[derive(Clone, PartialEq, Eq)]
pub(super) enum JobPlace {
    OwnFolder(PathBuf),
    Source(PathBuf),
}

impl JobPlace {
    pub(super) fn of_file(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        if folder.starts_with(JOBS) { Self::Source(folder) } else { Self::OwnFolder(folder) }
    }

    pub(super) fn folder(&self) -> &Path {
        let (Self::OwnFolder(folder) | Self::Source(folder)) = self;
        folder
    }
}

pub(super) fn is_job_source(source: &Value) -> bool {
    Path::new(text(source, "/path")).starts_with(JOBS)
}

/// The folder that an Application reads through its source for Jobs.
fn job_folder(application: &Application) -> Option<PathBuf> {
    let source = application.sources().into_iter().find(|source| is_job_source(source))?;
    let folder = PathBuf::from(text(source, "/path"));
    Some(text(source, "/directory/include").strip_suffix("/*").map_or(folder.clone(), |own| folder.join(own)))
}

/// Why a Job in some place is not safe.
pub(super) enum Race {
    /// It is safe once an earlier commit has released the source.
    SourceIsLate,
    Other(&'static str),
}

/// How a change reaches an Application.
pub(super) struct Arrival {
    by_spec: bool,
    by_files: bool,
    released_folder: Option<PathBuf>,
}

impl Arrival {
    /// `released` is the Application as the cluster has it, or as it was before the change.
    pub(super) fn of(applier: &ArgoApplier, base: Option<&ArgoApplier>, released: Option<&Application>) -> Self {
        let sources = |application: &Application| {
            let mut own =
                Vec::from_iter(application.sources().into_iter().filter(|source| !is_job_source(source)).cloned());
            // A late pin gives a source a name, which changes no manifest.
            own.iter_mut().for_each(|source| json_patch::merge(source, &json!({"name": null})));
            own
        };
        let recipe = |applier: &ArgoApplier| applier.recipe().map(|recipe| recipe.without_sources_in(Path::new(JOBS)));
        let differs = |now: &Recipe| base.and_then(recipe).is_none_or(|before| before.files_differ(now));
        Self {
            by_spec: released.is_some_and(|released| sources(released) != sources(&applier.node().application)),
            by_files: released.is_some() && recipe(applier).is_some_and(|now| now.follows_commits() && differs(&now)),
            released_folder: released.and_then(job_folder),
        }
    }

    pub(super) fn race(&self, place: &JobPlace) -> Option<Race> {
        let is_released =
            matches!(place, JobPlace::OwnFolder(_)) || self.released_folder.as_deref() == Some(place.folder());
        match (self.by_spec, self.by_files, is_released) {
            (true, true, _) => Some(Race::Other(
                "its source changes, and so may its files, which reach it sooner. Change those in a commit of their own, \
                 and give --base, which tells that they are the same",
            )),
            (true, false, true) => Some(Race::Other("its Job would reach it before its new source")),
            (false, true, false) => Some(Race::SourceIsLate),
            (true, false, false) | (false, true, true) | (false, false, _) => None,
        }
    }

    /// The place for a new Job with this name and these namespaces.
    pub(super) fn choose(&self, applier: &ArgoApplier, name: &str, namespaces: &[&str]) -> JobPlace {
        let stated = job_folder(&applier.node().application);
        let earlier = if self.by_spec { None } else { stated.map(JobPlace::Source) };
        let own = || own_folder(applier, namespaces).filter(|_| !self.by_spec).map(JobPlace::OwnFolder);
        let new = match applier.set() {
            Some(set) => Path::new(JOBS).join(&set.id().name).join(&applier.id().name),
            None => Path::new(JOBS).join(name),
        };
        earlier.or_else(own).unwrap_or(JobPlace::Source(new))
    }
}

/// A folder that this Application alone reads, and that gives objects as they are written.
fn own_folder(applier: &ArgoApplier, namespaces: &[&str]) -> Option<PathBuf> {
    let tree = &applier.walk.files.tree;
    let (folder, source) = applier.recipe()?.plain_folder(tree)?;
    let others = applier.walk.appliers().filter(|other| other.at != applier.at).filter_map(|other| other.recipe());
    let is_shared = others.flat_map(|recipe| recipe.files_in(tree)).any(|file| file.parent() == Some(folder));
    let transforms = |options: &Value| {
        TRANSFORMING.iter().any(|key| !options[key].is_null())
            || options["namespace"].as_str().is_some_and(|forced| namespaces.iter().any(|own| *own != forced))
    };
    let is_fit = match tree.overlay_path(folder) {
        Some(file) => {
            let mut stated = tree.overlay(folder).ok().flatten().into_iter().chain([source["kustomize"].clone()]);
            !write::is_shared(&file, folder, applier.walk) && !stated.any(|options| transforms(&options))
        }
        None => ["include", "exclude"].iter().all(|key| source["directory"][key].is_null()),
    };
    (is_fit && !is_shared).then(|| folder.to_owned())
}

/// A source for a folder of this repository, on the branch that the Application or its nearest parent follows. A set's
/// Applications share one source, and each includes only the folder of its own name.
pub(super) fn source_for(applier: &ArgoApplier, folder: &Path) -> Result<Value, String> {
    let files = &applier.walk.files;
    let line = std::iter::successors(Some(*applier), ArgoApplier::parent).chain(applier.walk.appliers());
    let mut sources = line.flat_map(|own| own.node().application.sources());
    let follows = |source: &&Value| {
        let url = text(source, "/repoURL");
        !url.is_empty()
            && files.is_own(url)
            && files.revision(url, text(source, "/targetRevision")).is_ok_and(|found| found.is_checkout)
    };
    let source = sources.find(follows).ok_or("no Application tells the URL and the branch of this repository")?;
    let revision = source["targetRevision"].as_str().unwrap_or("HEAD");
    let mut own = json!({"repoURL": source["repoURL"], "targetRevision": revision, "path": folder});
    if let Some(set) = applier.set() {
        own["path"] = json!(folder.parent());
        own["directory"] = json!({"recurse": true, "include": format!("{}/*", name(write::template_of(set.object())))});
    }
    Ok(own)
}
