//! A source that is a chart. Argo CD runs `helm template`, so the chart sees an install and no cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{AppSource, Renderers, Revision, steers_argocd};
use crate::host::gitops::charts::{self, Remote};
use crate::host::gitops::tree::{Tree, normal};
use crate::host::gitops::{Wildcard, glob};
use crate::manifest::{Manifest, Stream, to_yaml};
use crate::model::object::{items, text};
use crate::model::redact::Redactor;
use crate::render::chart::LocalChart;
use crate::render::program::{private_folder, run};

const SWITCHES: [(&str, &str); 2] =
    [("skipSchemaValidation", "--skip-schema-validation"), ("skipTests", "--skip-tests")];

#[derive(Clone)]
pub(super) enum ChartPlace {
    Local(PathBuf),
    Remote(Remote),
}

/// A file that Helm is given.
#[derive(Clone)]
enum GivenFile {
    InRepository(Arc<Tree>, PathBuf),
    /// With the chart, which is pulled only when it is rendered.
    InRemoteChart(PathBuf),
    Url(String),
}

#[derive(Clone)]
pub(super) struct HelmInputs {
    chart: ChartPlace,
    value_files: Vec<GivenFile>,
    file_parameters: Vec<(String, GivenFile)>,
    /// Whether it takes a file of the repository at hand from another source.
    pub(super) follows_commits: bool,
}

/// The chart of a source that is in a registry.
pub(super) fn remote(source: &Value) -> Option<Remote> {
    let (url, name) = (text(source, "/repoURL").trim_end_matches('/'), text(source, "/chart"));
    let version = text(source, "/targetRevision");
    let is_whole_artifact = url.starts_with("oci://") && normal(Path::new(text(source, "/path"))) == Path::new("");
    if name.is_empty() && !(is_whole_artifact && source["ref"].is_null()) {
        return None;
    }
    Some(if is_whole_artifact && name.is_empty() {
        Remote::in_artifact(url, version)
    } else {
        Remote::in_repository(url, name, version)
    })
}

impl HelmInputs {
    /// Mirrors `getResolvedValueFiles`.
    pub(super) fn of(source: &AppSource, chart: ChartPlace, references: &BTreeMap<String, Revision>) -> Result<Self> {
        let settings = &source.spec["helm"];
        let mut inputs = Self { chart, value_files: Vec::new(), file_parameters: Vec::new(), follows_commits: false };
        let names = items(settings, "/valueFiles").iter().filter_map(Value::as_str);
        let stated = Vec::from_iter(names.map(|name| inputs.locate(name, source, references)));
        for file in &stated {
            for found in file.matches(settings["ignoreMissingValueFiles"] == true)? {
                // A file that is named on its own keeps that place.
                let is_named = !found.is(file) && stated.iter().any(|other| other.is(&found));
                if !is_named && !inputs.value_files.iter().any(|known| known.is(&found)) {
                    inputs.value_files.push(found);
                }
            }
        }
        for parameter in items(settings, "/fileParameters") {
            let file = inputs.locate(text(parameter, "/path"), source, references);
            inputs.file_parameters.push((text(parameter, "/name").to_owned(), file));
        }
        Ok(inputs)
    }

    fn locate(&mut self, name: &str, source: &AppSource, references: &BTreeMap<String, Revision>) -> GivenFile {
        if let Some((first, rest)) = name.split_once('/')
            && let Some(revision) = references.get(first)
        {
            self.follows_commits |= revision.is_checkout;
            return GivenFile::InRepository(revision.tree.clone(), normal(Path::new(&source.variables.expand(rest))));
        }
        let name = source.variables.expand(name);
        match &source.revision {
            _ if name.starts_with("https://") || name.starts_with("http://") => GivenFile::Url(name),
            // A path that starts with a slash is one from the top.
            Some(revision) => GivenFile::InRepository(revision.tree.clone(), normal(&source.folder.join(name))),
            None => GivenFile::InRemoteChart(normal(Path::new(&name))),
        }
    }

    pub(super) fn remote(&self) -> Option<&Remote> {
        match &self.chart {
            ChartPlace::Remote(remote) => Some(remote),
            ChartPlace::Local(_) => None,
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (Arc<Tree>, PathBuf)> {
        let all = self.value_files.iter().chain(self.file_parameters.iter().map(|(_, file)| file));
        all.filter_map(|file| match file {
            GivenFile::InRepository(tree, path) => Some((tree.clone(), path.clone())),
            GivenFile::InRemoteChart(_) | GivenFile::Url(_) => None,
        })
    }
}

impl GivenFile {
    fn is(&self, other: &Self) -> bool {
        self.place(Path::new("")) == other.place(Path::new(""))
    }

    /// What Helm is to read. `chart` is the chart's folder.
    fn place(&self, chart: &Path) -> PathBuf {
        match self {
            Self::InRepository(tree, path) => tree.locate(path),
            Self::InRemoteChart(path) => chart.join(path),
            Self::Url(url) => url.into(),
        }
    }

    /// The files that it stands for, since it can be a pattern.
    fn matches(&self, may_be_missing: bool) -> Result<Vec<Self>> {
        let Self::InRepository(tree, path) = self else { return Ok(vec![self.clone()]) };
        let name = path.to_string_lossy();
        let mut found = vec![path.clone()];
        if name.contains(['*', '?', '[']) {
            let pattern = glob(&name, Wildcard::StaysInFolder)?;
            found = tree.entries(Path::new("")).filter(|path| pattern.is_match(path)).collect();
        }
        found.retain(|path| tree.locate(path).is_file());
        ensure!(may_be_missing || !found.is_empty(), "its source has no values file {name}");
        Ok(found.into_iter().map(|path| Self::InRepository(tree.clone(), path)).collect())
    }
}

/// Reads the chart, with its subcharts, for Argo CD's own kinds.
pub(super) fn may_steer_argocd(inputs: &HelmInputs, renderers: &Renderers) -> Result<bool> {
    let has_sign = |chart: &LocalChart| {
        let scan = || Ok(chart.files()?.iter().any(|file| file.text().is_some_and(steers_argocd)));
        renderers.scanned.try_get(chart.path().to_owned(), scan)
    };
    let folder = match &inputs.chart {
        ChartPlace::Remote(remote) => return has_sign(&renderers.charts.remote(remote)?.0),
        ChartPlace::Local(folder) => folder,
    };
    if has_sign(&LocalChart::open(folder)?)? {
        return Ok(true);
    }
    for dependency in charts::missing_dependencies(folder)? {
        let url = text(&dependency, "/repository").trim_end_matches('/');
        if url.starts_with("file://") {
            continue;
        }
        // A repository that is called by its name leaves only the render to tell.
        if !url.contains("://") {
            return Ok(true);
        }
        let remote = Remote::in_repository(url, text(&dependency, "/name"), text(&dependency, "/version"));
        if has_sign(&renderers.charts.remote(&remote)?.0)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Mirrors `helmTemplate`.
pub(super) fn render(source: &AppSource, inputs: &HelmInputs, renderers: &Renderers) -> Result<Vec<Manifest>> {
    let (settings, variables) = (&source.spec["helm"], &source.variables);
    let stated = |key: &str| settings[key].as_str().filter(|value| !value.is_empty());
    let mut chart = match &inputs.chart {
        ChartPlace::Local(folder) => renderers.charts.local(folder)?.called(&source.folder.to_string_lossy()),
        ChartPlace::Remote(remote) => renderers.charts.remote(remote)?.0,
    };
    let mut files = inputs.value_files.iter().chain(inputs.file_parameters.iter().map(|(_, file)| file));
    if files.any(|file| matches!(file, GivenFile::InRemoteChart(_))) {
        chart.folder()?;
    }
    let own_name = variables.instance().rsplit('_').next().unwrap_or_default();
    let mut helm = Command::new("helm");
    helm.args(["template", &format!("--name-template={}", stated("releaseName").unwrap_or(own_name))]);
    helm.arg(format!("--namespace={}", stated("namespace").unwrap_or(variables.namespace())));
    helm.args(capability_flags(settings, renderers));
    for file in &inputs.value_files {
        let place = file.place(chart.path());
        let is_missing = matches!(file, GivenFile::InRemoteChart(_)) && !place.exists();
        if !(is_missing && settings["ignoreMissingValueFiles"] == true) {
            helm.arg("--values").arg(place);
        }
    }
    let folder = private_folder()?;
    let inline = settings.get("valuesObject").filter(|values| values.is_object()).map(to_yaml);
    if let Some(values) = inline.as_deref().or(stated("values")) {
        std::fs::write(folder.path().join("values.yaml"), values)?;
        helm.arg("--values").arg(folder.path().join("values.yaml"));
    }
    for parameter in items(settings, "/parameters") {
        let flag = if parameter["forceString"] == true { "--set-string" } else { "--set" };
        let value = escape_commas(&variables.expand(text(parameter, "/value")));
        helm.arg(format!("{flag}={}={value}", text(parameter, "/name")));
    }
    for (name, file) in &inputs.file_parameters {
        helm.arg(format!("--set-file={name}={}", escape_commas(&file.place(chart.path()).to_string_lossy())));
    }
    helm.args((settings["skipCrds"] != true).then_some("--include-crds"));
    helm.args(SWITCHES.iter().filter(|(key, _)| settings[key] == true).map(|(_, flag)| flag));
    let output = run(helm.arg("--").arg(chart.path()), &Redactor::new(false, Vec::new));
    Ok(Stream::read(&output.with_context(|| format!("helm template {}", chart.name))?)?.into_manifests())
}

/// The source's own version and APIs take the place of the cluster's.
fn capability_flags(settings: &Value, renderers: &Renderers) -> Vec<String> {
    let capabilities = &renderers.capabilities;
    let version = settings["kubeVersion"].as_str().filter(|version| !version.is_empty()).map(str::to_owned);
    let version = version.or(capabilities.version().map(|version| version.to_string()));
    let mut apis = Vec::from_iter(items(settings, "/apiVersions").iter().filter_map(Value::as_str));
    if apis.is_empty() {
        apis.extend(capabilities.apis().map(String::as_str));
    }
    let apis = apis.into_iter().map(|api| format!("--api-versions={api}"));
    version.map(|version| format!("--kube-version={version}")).into_iter().chain(apis).collect()
}

/// A comma in a value starts no other value, unless the value is a list. Mirrors `cleanSetParameters`.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace(r"\,", ",").replace(',', r"\,")
}
