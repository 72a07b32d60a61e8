//! Runs Helm and kustomize to get the manifests that helm-controller would get.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cluster::Access;
use crate::host::flux::entry::Renderers;
use crate::host::flux::release::{Crds, HelmAction, HelmRelease};
use crate::host::flux::values::Values;
use crate::host::gitops::capabilities::Capabilities;
use crate::manifest::{Manifest, Stream, to_yaml};
use crate::model::helm::ReleaseId;
use crate::model::object::ObjectId;
use crate::model::redact::Redactor;
use crate::render::chart::{ChartFile, LocalChart};
use crate::render::kustomize;
use crate::render::lookup::{self, is_template};
use crate::render::program::{private_folder, run};
use crate::run::Renderer;
use crate::session::Session;

/// A rendered chart.
pub(super) struct Template {
    /// Those of `crds/`.
    pub(super) definitions: Vec<Manifest>,
    pub(super) manifests: Vec<Manifest>,
    /// Whether the chart called `lookup`, and there was no cluster to answer.
    pub(super) misses_lookup: bool,
    /// An API that the chart names and that it may not have been shown.
    pub(super) missed_api: Option<String>,
}

/// A chart, and all that Helm renders it with.
pub(super) struct ChartRender<'a> {
    pub(super) chart: &'a LocalChart,
    pub(super) release: &'a HelmRelease<'a>,
    pub(super) action: HelmAction,
    pub(super) values: &'a Values,
    pub(super) capabilities: &'a Capabilities,
    /// The way to the cluster that answers `lookup`.
    pub(super) cluster: Option<&'a Access>,
    pub(super) redactor: &'a Redactor<'a>,
}

impl ChartRender<'_> {
    /// Only a chart that calls `lookup` makes Helm ask the cluster.
    pub(super) fn template(&self) -> Result<Template> {
        let files = self.chart.files().with_context(|| format!("the chart {}", self.chart.name))?;
        self.template_of(&files)
    }

    /// The same, where the chart's files have been read.
    pub(super) fn template_of(&self, files: &[ChartFile]) -> Result<Template> {
        let looks_up = match lookup::trap(files, &self.values.file)? {
            Some((copy, values)) => self.locally(copy.path(), &values, self.action).is_err(),
            None => false,
        };
        let (path, values) = (self.chart.path(), &self.values.file);
        let mut missed_api = None;
        let rendered = match self.cluster {
            _ if !looks_up => self.locally(path, values, self.action),
            Some(access) => {
                // Helm 4 ignores --api-versions once it asks a cluster.
                let is_named = |api: &&String| {
                    let quoted = format!("\"{api}\"");
                    files.iter().any(|file| file.text().is_some_and(|text| text.contains(&quoted)))
                };
                missed_api = self.capabilities.unserved().find(is_named).cloned();
                self.against(access)
            }
            // Many a chart refuses an upgrade in which it does not find the password that it has generated.
            None => self
                .locally(path, values, self.action)
                .or_else(|error| self.locally(path, values, HelmAction::Install).map_err(|_| error)),
        };
        let mut definitions = rendered.with_context(|| format!("helm template {}", self.chart.name))?;
        // Helm prints `crds/` first, and names a file only above its first document.
        let manifests = definitions.split_off(definitions.iter().position(is_template).unwrap_or(definitions.len()));
        definitions.retain(|manifest| ObjectId::of(&manifest.value).is_definition());
        Ok(Template { definitions, manifests, misses_lookup: looks_up && self.cluster.is_none(), missed_api })
    }

    /// Renders the same again when it is asked to, through the release's own post-renderers.
    pub(super) fn renderer(&self) -> Renderer {
        let (chart, object, namespace) =
            (self.chart.clone(), self.release.object.clone(), self.release.namespace.clone());
        let (action, values, capabilities) = (self.action, self.values.clone(), self.capabilities.clone());
        let cluster = self.cluster.cloned();
        let render = move || {
            let release = &HelmRelease::new(&object, Some(&namespace))?;
            let (cluster, redactor) = (cluster.as_ref(), &Redactor::new(false, Vec::new));
            let again = ChartRender {
                chart: &chart,
                release,
                action,
                values: &values,
                capabilities: &capabilities,
                cluster,
                redactor,
            };
            post_render(again.template()?.manifests, &Renderers::of(&object), redactor)
        };
        // No redactor has seen what Helm says of a failure.
        Renderer::new(move || render().map_err(|_| "it has failed".to_owned()))
    }

    fn locally(&self, chart: &Path, values: &Value, action: HelmAction) -> Result<Vec<Manifest>> {
        let folder = private_folder()?;
        let mut helm = self.command(folder.path(), values, action)?;
        helm.args(["--", &self.release.id().name]).arg(chart);
        Ok(Stream::read(&run(&mut helm, self.redactor)?)?.into_manifests())
    }

    /// With an output folder, Helm 4 does not go on to refuse kinds whose CRDs are yet to come, or objects that the
    /// release is yet to adopt.
    fn against(&self, access: &Access) -> Result<Vec<Manifest>> {
        let folder = private_folder()?;
        let output = folder.path().join("rendered");
        std::fs::create_dir(&output)?;
        let mut helm = self.command(folder.path(), &self.values.file, self.action)?;
        lookup::connect(&mut helm, access);
        helm.args(["--dry-run=server", "--output-dir"]).arg(&output);
        helm.args(["--", &self.release.id().name]).arg(self.chart.path());
        run(&mut helm, self.redactor)?;
        lookup::read_output(&output)
    }

    /// `helm template` with its flags. The values go into `folder`.
    fn command(&self, folder: &Path, values: &Value, action: HelmAction) -> Result<Command> {
        let file = folder.join("values.yaml");
        std::fs::write(&file, to_yaml(values))?;
        let mut helm = Command::new("helm");
        helm.args(["template", &format!("--namespace={}", self.release.target_namespace())]);
        if action == HelmAction::Upgrade {
            helm.arg("--is-upgrade");
        }
        if self.release.crds() != Crds::Skip {
            helm.arg("--include-crds");
        }
        helm.args(self.capabilities.flags());
        helm.args(self.values.integers.iter().map(|pair| format!("--set={pair}")));
        helm.arg("--values").arg(file);
        Ok(helm)
    }
}

/// The name of the chart in a release's record, if Helm can read that.
pub(super) fn installed_chart(id: &ReleaseId, session: &Session) -> Option<String> {
    session.cluster()?;
    let mut helm = Command::new("helm");
    helm.args(["get", "metadata", "--output=json", &format!("--namespace={}", id.namespace)]);
    lookup::connect(&mut helm, session.access());
    let metadata = run(helm.args(["--", &id.name]), &Redactor::new(false, Vec::new)).ok()?.parse::<Value>().ok()?;
    metadata["chart"].as_str().map(str::to_owned)
}

/// Runs the user's post-renderers, each over the output of the one before.
pub(super) fn post_render(mut all: Vec<Manifest>, renderers: &Renderers, redactor: &Redactor) -> Result<Vec<Manifest>> {
    // kustomize drops the comments that name the templates.
    let sources: HashMap<_, _> =
        all.iter().map(|manifest| (ObjectId::of(&manifest.value), manifest.source.clone())).collect();
    for kustomization in renderers.kustomizations(kustomize::INPUT) {
        all = kustomize::over(&all, &kustomization, redactor).context("the HelmRelease's own postRenderers")?;
        for manifest in &mut all {
            manifest.source = sources.get(&ObjectId::of(&manifest.value)).cloned().flatten();
        }
    }
    Ok(all)
}
