//! Follows a folder through every Application and ApplicationSet that it leads to. Only an Application that may give
//! others is rendered for that.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use super::files::{RepoFiles, Side};
use super::root;
use crate::host::argocd::application::{Application, cluster_name};
use crate::host::argocd::sets;
use crate::host::argocd::settings::{Settings, USUAL_NAMESPACE};
use crate::host::argocd::source::{self, CLUSTER_LABEL, Recipe, Renderers};
use crate::host::gitops::checkout::Checkout;
use crate::host::gitops::judging::RepoApplier;
use crate::host::gitops::{reason, side_by_side};
use crate::kinds::secret;
use crate::live::Origin;
use crate::manifest::Manifest;
use crate::model::gitops::{self, Controller};
use crate::model::lookup::List;
use crate::model::object::ObjectId;
use crate::session::Session;

/// Applications can render each other without end.
const MAX_APPLICATIONS: usize = 10_000;

/// One Application or ApplicationSet. The first stands for the folder of `--path`.
pub(super) struct AppNode {
    pub(super) application: Application,
    /// The node that renders or generates it.
    pub(super) parent: Option<usize>,
    /// The file that has it, or the template of a chart.
    pub(super) source: Option<String>,
    /// The error says why it cannot be followed.
    pub(super) content: Result<Content, String>,
}

pub(super) enum Content {
    Recipe(Recipe),
    Generated {
        applications: Vec<Manifest>,
        /// Whether it is for clusters, and nothing tells which ones Argo CD has.
        lacks_clusters: bool,
    },
}

pub(super) struct AppWalk<'a> {
    pub(super) files: RepoFiles<'a>,
    pub(super) settings: Settings,
    pub(super) nodes: Vec<AppNode>,
    index: BTreeMap<ObjectId, usize>,
    /// The Secrets of clusters that the repository has.
    clusters: Vec<Value>,
    live_clusters: OnceLock<Result<Option<Vec<Value>>, String>>,
    renderers: &'a Renderers,
    session: &'a Session,
}

impl<'a> AppWalk<'a> {
    pub(super) fn new(checkout: &'a Checkout, side: Side, renderers: &'a Renderers) -> Result<Self> {
        let (session, folder) = (&checkout.session, &checkout.folder);
        let mut files = RepoFiles::new(checkout, side);
        let tree = files.tree.clone();
        let failed =
            |error: anyhow::Error| anyhow!("cannot render {}: {}", folder.display(), tree.shown(&format!("{error:#}")));
        let stated = session.request().target.namespace.as_deref();
        let mut settings = Settings::read(stated.unwrap_or(USUAL_NAMESPACE), Some(&tree), session);
        let (mut application, mut recipe) = root::nameless(folder, &files, &settings).map_err(failed)?;
        let manifests = recipe.render(renderers).map_err(failed)?;
        if let Some(namespace) = root::argocd_namespace(&manifests).filter(|_| stated.is_none()) {
            settings = Settings::read(&namespace, Some(&tree), session);
            (application, recipe) = root::nameless(folder, &files, &settings).map_err(failed)?;
        }
        files.learn_url(&root::stated_sources(&manifests));
        let first = AppNode { application, parent: None, source: None, content: Ok(Content::Recipe(recipe)) };
        let owner = root::owner(folder, &manifests, &files, &settings.namespace, session);
        let (index, clusters, live_clusters) = Default::default();
        let mut walk = Self { files, settings, nodes: vec![first], index, clusters, live_clusters, renderers, session };
        walk.index.insert(walk.nodes[0].application.id.clone(), 0);
        walk.adopt(0)?;
        if let Some(application) = owner.filter(|owner| !walk.index.contains_key(&owner.id)) {
            walk.add(AppNode { application, parent: None, source: None, content: Err(String::new()) });
        }
        walk.follow()?;
        Ok(walk)
    }

    /// The sets come after the Applications, which can bring the Secrets of their clusters.
    fn follow(&mut self) -> Result<()> {
        let (mut seen, mut sets) = (1, Vec::new());
        while seen < self.nodes.len() || !sets.is_empty() {
            let is_set = |at: &usize| gitops::is_application_set(&self.nodes[*at].application.id);
            let (more_sets, mut ready): (Vec<_>, Vec<_>) = (seen..self.nodes.len()).partition(is_set);
            seen = self.nodes.len();
            sets.extend(more_sets);
            if ready.is_empty() {
                ready.append(&mut sets);
            }
            for (at, content) in
                ready.iter().zip(side_by_side(&ready, |at| self.content_of(&self.nodes[*at].application)))
            {
                let mut has_children = false;
                self.nodes[*at].content = match content {
                    Ok((content, may_have_children)) => {
                        has_children = may_have_children;
                        Ok(content)
                    }
                    Err(error) => Err(self.files.tree.shown(&reason(error)?)),
                };
                if has_children {
                    self.adopt(*at)?;
                }
            }
            ensure!(
                self.nodes.len() <= MAX_APPLICATIONS,
                "there are more Applications than the limit of {MAX_APPLICATIONS}"
            );
        }
        Ok(())
    }

    /// Also tells whether it may give other Applications. If so, it has been rendered.
    fn content_of(&self, application: &Application) -> Result<(Content, bool)> {
        if gitops::is_application_set(&application.id) {
            return self.generate(application).map(|content| (content, true));
        }
        let recipe = Recipe::of(application, &self.settings, &self.files)?;
        let may_have_children = recipe.may_steer_argocd(self.renderers)?;
        if may_have_children {
            recipe.render(self.renderers)?;
        }
        Ok((Content::Recipe(recipe), may_have_children))
    }

    fn generate(&self, set: &Application) -> Result<Content> {
        let lacks_clusters = Cell::new(false);
        let clusters = || {
            let live = self.live_clusters.get_or_init(|| self.list_clusters()).clone().map_err(|why| anyhow!(why))?;
            lacks_clusters.set(live.is_none() && self.clusters.is_empty());
            let mut all = self.clusters.clone();
            all.extend(
                live.into_iter()
                    .flatten()
                    .filter(|live| self.clusters.iter().all(|own| own["metadata"]["name"] != live["metadata"]["name"])),
            );
            Ok(all)
        };
        let generated = sets::generate(&set.object, set.id.namespace.as_deref(), &self.files, &clusters)?;
        ensure!(
            !(lacks_clusters.get() && generated.is_empty()),
            "it is for clusters whose Secrets are not in the repository; give --context, or those Secrets in --live"
        );
        let applications = generated.into_iter().map(|value| Manifest { value, source: None, line: 1 }).collect();
        Ok(Content::Generated { applications, lacks_clusters: lacks_clusters.get() })
    }

    /// A cluster's name and its server's URL, as far as a known Secret tells the one from the other.
    pub(super) fn names_of_cluster(&self, cluster: &str) -> Vec<String> {
        let live = self.live_clusters.get().and_then(|listed| listed.as_ref().ok()?.as_ref());
        for secret in self.clusters.iter().chain(live.into_iter().flatten()) {
            let data = secret::values(secret);
            let names = ["name", "server"].iter().filter_map(|key| data.get(*key));
            let names = Vec::from_iter(names.map(|name| cluster_name(&String::from_utf8_lossy(name)).to_owned()));
            if names.iter().any(|name| name == cluster) {
                return names;
            }
        }
        vec![cluster.to_owned()]
    }

    /// None if there is no cluster to ask, and no export that stands for it.
    fn list_clusters(&self) -> Result<Option<Vec<Value>>, String> {
        let (session, namespace) = (self.session.fork(), Some(self.settings.namespace.as_str()));
        let Some(cluster) = session.cluster() else {
            let known = session.live.known("", "Secret", namespace).filter(root::is_cluster);
            return Ok((session.live.origin == Origin::List).then(|| known.collect()));
        };
        match cluster.labelled("v1", "Secret", namespace, &format!("{CLUSTER_LABEL}=cluster")) {
            Ok(List::Known(all)) => Ok(Some(all.to_vec())),
            Ok(List::Unknown(why)) => Err(format!("its clusters cannot be listed: {why}")),
            Err(error) => Err(format!("its clusters cannot be listed: {error}")),
        }
    }

    /// Adds the Applications, the sets and the clusters that a node gives.
    fn adopt(&mut self, at: usize) -> Result<()> {
        let namespace = self.nodes[at].application.namespace().to_owned();
        for manifest in self.rendered(at)?.iter() {
            let id = self.session.live.locate(ObjectId::of(&manifest.value), &namespace);
            if root::is_cluster(&manifest.value) && !gitops::is_encrypted(&manifest.value) {
                self.clusters.push(manifest.value.clone());
            }
            if !Controller::Argocd.applies_for(&id) || self.index.contains_key(&id) {
                continue;
            }
            let application = Application { id, object: manifest.value.clone() };
            let source = manifest.source.clone().or(self.nodes[at].source.clone());
            self.add(AppNode { application, parent: Some(at), source, content: Err(String::new()) });
        }
        Ok(())
    }

    fn add(&mut self, node: AppNode) {
        self.index.insert(node.application.id.clone(), self.nodes.len());
        self.nodes.push(node);
    }

    fn rendered(&self, at: usize) -> Result<Arc<[Manifest]>> {
        match self.nodes[at].content.as_ref().map_err(|why| anyhow!("{why}"))? {
            Content::Recipe(recipe) => recipe.render(self.renderers),
            Content::Generated { applications, .. } => Ok(applications.as_slice().into()),
        }
    }

    /// What a node applies, each object once and with its tracking marks.
    pub(super) fn manifests(&self, at: usize) -> Result<Vec<Manifest>> {
        let application = &self.nodes[at].application;
        let locate = |object: &Value| self.session.live.locate(ObjectId::of(object), application.namespace());
        let mut all = source::last_of_each(&self.rendered(at)?, locate);
        if application.id.name.is_empty() {
            all.retain(|manifest| root::is_argocds(&manifest.value));
        } else if gitops::is_application(&application.id) {
            let instance = application.instance_name(&self.settings.namespace);
            for manifest in &mut all {
                self.settings.track(&mut manifest.value, &instance, application.namespace());
            }
        }
        Ok(all)
    }

    /// Where an Application applies the folder of `--path`, it is judged in the place of the first node.
    pub(super) fn appliers(&'a self) -> impl Iterator<Item = ArgoApplier<'a>> {
        let folder = self.nodes[0].application.sources()[0]["path"].clone();
        let is_covered = self.nodes[1..]
            .iter()
            .any(|node| root::applies(&node.application, folder.as_str().unwrap_or_default().as_ref(), &self.files));
        (usize::from(is_covered)..self.nodes.len()).map(|at| ArgoApplier { walk: self, at })
    }

    pub(super) fn get(&'a self, id: &ObjectId) -> Option<ArgoApplier<'a>> {
        self.index.get(id).map(|at| ArgoApplier { walk: self, at: *at })
    }
}

#[derive(Clone, Copy)]
pub(super) struct ArgoApplier<'a> {
    pub(super) walk: &'a AppWalk<'a>,
    pub(super) at: usize,
}

impl<'a> ArgoApplier<'a> {
    pub(super) fn node(&self) -> &'a AppNode {
        &self.walk.nodes[self.at]
    }

    pub(super) fn recipe(&self) -> Option<&'a Recipe> {
        match &self.node().content {
            Ok(Content::Recipe(recipe)) => Some(recipe),
            Ok(Content::Generated { .. }) | Err(_) => None,
        }
    }

    pub(super) fn manifests(&self) -> Result<Vec<Manifest>> {
        self.walk.manifests(self.at)
    }

    pub(super) fn parent(&self) -> Option<Self> {
        self.node().parent.map(|at| Self { at, ..*self })
    }

    /// The ApplicationSet that generates it.
    pub(super) fn set(&self) -> Option<Self> {
        self.parent().filter(|parent| gitops::is_application_set(parent.id()))
    }
}

impl RepoApplier for ArgoApplier<'_> {
    fn id(&self) -> &ObjectId {
        &self.node().application.id
    }

    fn object(&self) -> &Value {
        &self.node().application.object
    }

    fn file(&self) -> Option<String> {
        self.node().source.clone()
    }

    fn renders_chart(&self) -> bool {
        self.recipe().is_some_and(Recipe::renders_chart)
    }

    fn shown(&self, message: &str) -> String {
        self.walk.files.tree.shown(message)
    }
}
