//! An Application's sources, and the manifests that Argo CD's repo-server makes of them.

mod directory;
mod helm;
mod kustomize;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::application::{API_VERSION, Application};
use super::plugin::PluginSettings;
use super::settings::Settings;
use crate::host::gitops::capabilities::Capabilities;
use crate::host::gitops::charts::{self, Charts, Remote};
use crate::host::gitops::inputs::{self, Fingerprint, KustomizeInputs};
use crate::host::gitops::repositories::{Once, SharedResult};
use crate::host::gitops::tree::{Tree, normal};
use crate::input;
use crate::manifest::{self, Manifest};
use crate::model::object::{ObjectId, text};
use crate::render::chart::is_chart;
use crate::render::kustomize::kustomization_file;
use crate::run::Renderer;
use variables::BuildVariables;

pub(super) const CLUSTER_LABEL: &str = "argocd.argoproj.io/secret-type";

/// The files of a repository at one revision.
#[derive(Clone)]
pub(super) struct Revision {
    pub(super) tree: Arc<Tree>,
    /// What `ARGOCD_APP_REVISION` is.
    pub(super) commit: String,
    /// Whether it is the repository at hand, so that a commit reaches it without a change to the Application.
    pub(super) is_checkout: bool,
}

/// Finds the files of a source.
pub(super) trait FindRevision {
    fn revision(&self, url: &str, target: &str) -> Result<Revision>;
    /// The folder of charts that stands for a Helm repository, if one was given.
    fn given(&self, url: &str) -> Option<Arc<Tree>>;
}

/// Whatever a source says, it has these files.
impl FindRevision for Revision {
    fn revision(&self, _: &str, _: &str) -> Result<Revision> {
        Ok(self.clone())
    }

    fn given(&self, _: &str) -> Option<Arc<Tree>> {
        None
    }
}

/// What all renders of a run share.
pub(super) struct Renderers {
    charts: Charts,
    capabilities: Capabilities,
    rendered: Once<Fingerprint, SharedResult<Arc<[Manifest]>>>,
    /// Whether a chart, by its place, may render what Argo CD itself reads.
    scanned: Once<PathBuf, SharedResult<bool>>,
}

impl Renderers {
    pub(super) fn new(capabilities: Capabilities) -> Result<Arc<Self>> {
        let (rendered, scanned) = Default::default();
        Ok(Self { charts: Charts::new()?, capabilities, rendered, scanned }.into())
    }
}

/// All that an Application is rendered from.
#[derive(Clone)]
pub(super) struct Recipe {
    sources: Vec<AppSource>,
    /// Two recipes with the same give the same manifests.
    pub(super) fingerprint: Fingerprint,
}

#[derive(Clone)]
struct AppSource {
    /// With the overrides of its folder.
    spec: Value,
    /// None for a chart of a registry.
    revision: Option<Revision>,
    folder: PathBuf,
    tool: Tool,
    variables: BuildVariables,
    /// The files that it reads, each with its repository.
    files: Vec<(Arc<Tree>, PathBuf)>,
}

#[derive(Clone)]
enum Tool {
    Helm(helm::HelmInputs),
    Kustomize { flags: Vec<&'static str>, reads_more: bool },
    Directory,
}

impl Recipe {
    pub(super) fn of(application: &Application, settings: &Settings, find: &impl FindRevision) -> Result<Self> {
        let stated = application.sources();
        ensure!(!stated.is_empty(), "it has no source");
        let mut references = BTreeMap::new();
        for source in &stated {
            if let Some(name) = source["ref"].as_str() {
                let revision = find.revision(text(source, "/repoURL"), text(source, "/targetRevision"))?;
                references.insert(format!("${name}"), revision);
            }
        }
        let (mut sources, mut fingerprint) = (Vec::new(), Fingerprint::new());
        for source in stated.iter().filter(|source| stated.len() == 1 || renders(source)) {
            let source = AppSource::of(source, application, settings, &references, find)?;
            fingerprint.extend(source.fingerprint());
            sources.push(source);
        }
        Ok(Self { sources, fingerprint })
    }

    /// Leaves a folder of plain manifests only the files that `keeps` accepts, by their paths and their texts.
    pub(super) fn keep_files(&mut self, keeps: impl Fn(&Path, &str) -> bool) {
        for source in &mut self.sources {
            source.files.retain(|(tree, path)| input::file(&tree.locate(path)).is_ok_and(|text| keeps(path, &text)));
        }
        self.fingerprint = self.sources.iter().flat_map(AppSource::fingerprint).collect();
    }

    /// It serves to compare files, and is not to be rendered.
    pub(super) fn without_sources_in(&self, folder: &Path) -> Self {
        let mut rest = self.clone();
        rest.sources.retain(|source| !source.folder.starts_with(folder));
        rest
    }

    /// The folder and the spec of its first source that gives the files of this repository with no chart.
    pub(super) fn plain_folder(&self, tree: &Arc<Tree>) -> Option<(&Path, &Value)> {
        let is_plain = |source: &&AppSource| !matches!(source.tool, Tool::Helm(_)) && source.is_in(tree);
        self.sources.iter().find(is_plain).map(|source| (source.folder.as_path(), &source.spec))
    }

    pub(super) fn renders_chart(&self) -> bool {
        self.sources.iter().any(|source| matches!(source.tool, Tool::Helm(_)))
    }

    /// The files of this repository that it reads.
    pub(super) fn files_in<'a>(&'a self, tree: &'a Arc<Tree>) -> impl Iterator<Item = &'a Path> {
        let all = self.sources.iter().flat_map(|source| &source.files);
        all.filter(move |(own, _)| Arc::ptr_eq(own, tree)).map(|(_, path)| path.as_path())
    }

    /// Whether the two read other files, or files that are not the same.
    pub(super) fn files_differ(&self, other: &Self) -> bool {
        !self
            .sources
            .iter()
            .map(AppSource::files_fingerprint)
            .eq(other.sources.iter().map(AppSource::files_fingerprint))
    }

    /// Whether a commit changes it with no change to the Application.
    pub(super) fn follows_commits(&self) -> bool {
        self.sources.iter().any(|source| {
            source.revision.as_ref().is_some_and(|revision| revision.is_checkout)
                || matches!(&source.tool, Tool::Helm(inputs) if inputs.follows_commits)
        })
    }

    /// The folders of this repository that kustomize builds for it.
    pub(super) fn overlays<'a>(&'a self, tree: &'a Arc<Tree>) -> impl Iterator<Item = &'a Path> {
        let is_overlay = move |source: &&AppSource| matches!(source.tool, Tool::Kustomize { .. }) && source.is_in(tree);
        self.sources.iter().filter(is_overlay).map(|source| source.folder.as_path())
    }

    /// Whether it may give Applications, ApplicationSets or clusters. No render is needed to tell.
    pub(super) fn may_steer_argocd(&self, renderers: &Renderers) -> Result<bool> {
        for source in &self.sources {
            let mut texts = source.files.iter().filter_map(|(tree, path)| input::file(&tree.locate(path)).ok());
            let may = steers_argocd(&source.spec.to_string())
                || texts.any(|text| steers_argocd(&text))
                || match &source.tool {
                    Tool::Helm(inputs) => helm::may_steer_argocd(inputs, renderers)?,
                    Tool::Kustomize { reads_more, .. } => *reads_more,
                    // Only a render tells that Jsonnet cannot be followed.
                    Tool::Directory => source.files.iter().any(|(_, path)| directory::is_jsonnet(path)),
                };
            if may {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The same recipe is rendered once in a run.
    pub(super) fn render(&self, renderers: &Renderers) -> Result<Arc<[Manifest]>> {
        renderers.rendered.try_get(self.fingerprint.clone(), || self.render_afresh(renderers).map(Into::into))
    }

    /// For a chart, which can give other values each time, a way to render it once more.
    pub(super) fn renderer(&self, renderers: &Arc<Renderers>) -> Option<Renderer> {
        let (recipe, renderers) = (self.clone(), renderers.clone());
        // No redactor has seen what Helm says of a failure.
        let again = move || recipe.render_afresh(&renderers).map_err(|_| "it has failed".to_owned());
        self.renders_chart().then(|| Renderer::new(again))
    }

    fn render_afresh(&self, renderers: &Renderers) -> Result<Vec<Manifest>> {
        let mut all = Vec::new();
        for source in &self.sources {
            all.extend(match (&source.tool, &source.revision) {
                (Tool::Helm(inputs), _) => helm::render(source, inputs, renderers)?,
                (Tool::Kustomize { flags, .. }, Some(revision)) => kustomize::render(source, &revision.tree, flags)?,
                (Tool::Kustomize { .. } | Tool::Directory, _) => directory::render(source)?,
            });
        }
        Ok(all)
    }
}

/// Whether one of several sources gives manifests, and not only files for the others.
pub(super) fn renders(source: &Value) -> bool {
    let is_artifact = text(source, "/repoURL").starts_with("oci://");
    is_artifact || ["/path", "/chart"].iter().any(|key| !text(source, key).is_empty())
}

fn steers_argocd(text: &str) -> bool {
    (text.contains(API_VERSION) && text.contains("Application")) || text.contains(CLUSTER_LABEL)
}

impl AppSource {
    fn of(
        stated: &Value,
        application: &Application,
        settings: &Settings,
        references: &BTreeMap<String, Revision>,
        find: &impl FindRevision,
    ) -> Result<Self> {
        let (url, target, chart) = (text(stated, "/repoURL"), text(stated, "/targetRevision"), text(stated, "/chart"));
        let given = find.given(url);
        let remote = if given.is_some() { None } else { helm::remote(stated) };
        let (revision, folder) = match given {
            _ if remote.is_some() => (None, PathBuf::new()),
            Some(tree) if !chart.is_empty() => {
                let folder = if is_chart(&tree.locate(Path::new(""))) { "" } else { chart };
                (Some(Revision { tree, commit: target.to_owned(), is_checkout: false }), normal(Path::new(folder)))
            }
            Some(_) | None => (Some(find.revision(url, target)?), normal(Path::new(text(stated, "/path")))),
        };
        let commit = revision.as_ref().map_or(target, |revision| &revision.commit);
        let variables = BuildVariables::of(application, &settings.namespace, stated, commit);
        let mut source =
            Self { spec: stated.clone(), revision, folder, tool: Tool::Directory, variables, files: Vec::new() };
        match remote {
            Some(remote) => source.use_helm(helm::ChartPlace::Remote(remote), references)?,
            None => source.choose_tool(settings, references)?,
        }
        Ok(source)
    }

    fn is_in(&self, tree: &Arc<Tree>) -> bool {
        self.revision.as_ref().is_some_and(|revision| Arc::ptr_eq(&revision.tree, tree))
    }

    /// Mirrors `GetAppSourceType`.
    fn choose_tool(&mut self, settings: &Settings, references: &BTreeMap<String, Revision>) -> Result<()> {
        let tree = self.revision.as_ref().context("a folder is in a repository")?.tree.clone();
        let found = tree.locate(&self.folder);
        ensure!(found.is_dir(), "its source has no folder {}", self.folder.display());
        self.take_overrides(&tree)?;
        if let Some(plugin) = self.spec.get("plugin").filter(|plugin| !plugin.is_null()) {
            let Some(own) = PluginSettings::of_source(plugin) else {
                bail!("it is rendered by the plugin {}", plugin["name"].as_str().unwrap_or("that Argo CD discovers"));
            };
            self.spec = own.source(&found);
        }
        let named =
            Vec::from_iter(["helm", "kustomize", "directory"].into_iter().filter(|key| self.spec[key].is_object()));
        let tool = match named.as_slice() {
            [] if kustomization_file(&found).is_some() => "kustomize",
            [] if is_chart(&found) => "helm",
            [] => "directory",
            [only] => only,
            several => bail!("its source names several tools: {}", several.join(" and ")),
        };
        let paths = match tool {
            "helm" => {
                self.use_helm(helm::ChartPlace::Local(found), references)?;
                charts::folders(&tree, &self.folder).iter().flat_map(|folder| tree.entries(folder)).collect()
            }
            "kustomize" => {
                let start = [self.folder.clone()]
                    .into_iter()
                    .chain(kustomize::components(self, &tree).into_iter().map(|name| normal(&self.folder.join(name))));
                let read = KustomizeInputs::of(&tree, start);
                self.tool = Tool::Kustomize { flags: settings.build_flags(), reads_more: read.reads_more };
                Vec::from_iter(read.paths)
            }
            _ => directory::files(self, &tree)?,
        };
        self.files.extend(paths.into_iter().map(|path| (tree.clone(), path)));
        Ok(())
    }

    fn use_helm(&mut self, chart: helm::ChartPlace, references: &BTreeMap<String, Revision>) -> Result<()> {
        let inputs = helm::HelmInputs::of(self, chart, references)?;
        self.files.extend(inputs.files());
        self.tool = Tool::Helm(inputs);
        Ok(())
    }

    /// Files in the source's folder can override its parameters. Mirrors `mergeSourceParameters`.
    fn take_overrides(&mut self, tree: &Tree) -> Result<()> {
        let own = format!(".argocd-source-{}.yaml", self.variables.instance());
        for path in [".argocd-source.yaml", &own].map(|name| self.folder.join(name)) {
            if tree.locate(&path).is_file() {
                let read = input::file(&tree.locate(&path)).and_then(|text| Ok(manifest::parse(&text)?));
                for patch in read.with_context(|| path.display().to_string())?.iter().filter(|patch| patch.is_object())
                {
                    json_patch::merge(&mut self.spec, patch);
                }
            }
        }
        Ok(())
    }

    fn fingerprint(&self) -> Fingerprint {
        let tools = ["helm", "kustomize", "directory"].map(|key| self.spec[key].to_string()).concat();
        let used = self.variables.expand(&tools);
        let (flags, remote) = match &self.tool {
            Tool::Kustomize { flags, .. } => (flags.as_slice(), None),
            Tool::Helm(inputs) => (&[][..], inputs.remote().map(Remote::key)),
            Tool::Directory => (&[][..], None),
        };
        let stated =
            json!([self.variables.instance(), self.variables.namespace(), self.folder, tools, used, flags, remote]);
        inputs::digest(stated.to_string().bytes().chain(self.files_fingerprint()))
    }

    fn files_fingerprint(&self) -> Fingerprint {
        let by_tree = self.files.chunk_by(|one, next| Arc::ptr_eq(&one.0, &next.0));
        by_tree.flat_map(|files| inputs::fingerprint(&files[0].0, files.iter().map(|(_, path)| path.clone()))).collect()
    }
}

/// Of several manifests of one object, Argo CD applies the last.
pub(super) fn last_of_each(manifests: &[Manifest], locate: impl Fn(&Value) -> ObjectId) -> Vec<Manifest> {
    let ids = Vec::from_iter(manifests.iter().map(|manifest| locate(&manifest.value)));
    let last = BTreeMap::from_iter(ids.iter().enumerate().map(|(at, id)| (id, at)));
    let kept = (0..manifests.len()).filter(|at| ids[*at].name.is_empty() || last[&ids[*at]] == *at);
    kept.map(|at| manifests[at].clone()).collect()
}
