//! Runs Helm and kustomize to get the manifests that helm-controller would get.

mod chart;

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tempfile::TempDir;

use crate::cli::session::Session;
use crate::host::flux::entry::Renderers;
use crate::host::flux::release::{Crds, HelmRelease};
use crate::host::flux::values::Values;
use crate::manifest::{Manifest, Stream, to_yaml};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, items, text};
use crate::model::redact::Redactor;
use crate::model::version::KubeVersion;
pub(super) use chart::{LocalChart, copy_folder, is_chart};

const INPUT: &str = "rendered.yaml";
const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What a chart finds in `.Capabilities`, beside Helm's own defaults.
#[derive(Clone, Default)]
pub(super) struct Capabilities {
    version: Option<KubeVersion>,
    served: BTreeSet<String>,
    /// What is not served yet, or is only said to be.
    expected: BTreeSet<String>,
}

impl Capabilities {
    /// Those of the cluster if it `asks`, and of the CRDs that the live state has.
    pub(super) fn of(session: &Session, asks: bool, given: &[String]) -> Result<Self> {
        let asked = session.cluster.as_ref().filter(|_| asks).map(|cluster| cluster.capabilities()).transpose()?;
        let (version, served) = asked.unwrap_or_default();
        let (version, expected) = (session.live.version.or(version), given.iter().cloned().collect());
        let mut all = Self { version, served: served.into_iter().collect(), expected };
        session.live.known(DEFINITION_GROUP, DEFINITION_KIND, None).for_each(|definition| all.expect(&definition));
        Ok(all)
    }

    /// Adds what a CRD serves.
    pub(super) fn expect(&mut self, definition: &Value) {
        self.expected.extend(entries(definition).flatten());
    }

    /// Whether the cluster has the kind of this CRD.
    pub(super) fn serves(&self, definition: &Value) -> bool {
        entries(definition).any(|[_, kind]| self.served.contains(&kind))
    }
}

fn entries(definition: &Value) -> impl Iterator<Item = [String; 2]> {
    items(definition, "/spec/versions").iter().filter(|version| version["served"] == true).map(|version| {
        let api_version = format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"));
        [api_version.clone(), format!("{api_version}/{}", text(definition, "/spec/names/kind"))]
    })
}

/// A rendered chart.
pub(super) struct Template {
    /// Those of `crds/`.
    pub(super) definitions: Vec<Manifest>,
    pub(super) manifests: Vec<Manifest>,
}

/// Renders a chart as an upgrade of the release.
pub(super) fn template(
    chart: &LocalChart,
    release: &HelmRelease,
    values: &Values,
    capabilities: &Capabilities,
    redactor: &Redactor,
) -> Result<Template> {
    let folder = private_folder()?;
    let file = folder.path().join("values.yaml");
    std::fs::write(&file, to_yaml(&values.file))?;
    let mut helm = Command::new("helm");
    helm.args(["template", "--is-upgrade", &format!("--namespace={}", release.target_namespace())]);
    helm.args((release.crds() != Crds::Skip).then_some("--include-crds"));
    helm.args(capabilities.version.map(|version| format!("--kube-version={version}")));
    helm.args(capabilities.served.union(&capabilities.expected).map(|own| format!("--api-versions={own}")));
    helm.args(values.integers.iter().map(|pair| format!("--set={pair}")));
    helm.arg("--values").arg(file).args(["--", &release.id().name]).arg(chart.path());
    let mut definitions = run(&mut helm, redactor)
        .and_then(|text| Ok(Stream::read(&text)?.into_manifests()))
        .with_context(|| format!("helm template {}", chart.name))?;
    // Helm prints `crds/` first, and names a file only above its first document.
    let is_template = |own: &Manifest| own.source.as_ref().is_some_and(|source| source.contains("/templates/"));
    let manifests = definitions.split_off(definitions.iter().position(is_template).unwrap_or(definitions.len()));
    definitions.retain(|manifest| ObjectId::of(&manifest.value).is_definition());
    Ok(Template { definitions, manifests })
}

/// Runs the user's post-renderers, each over the output of the one before.
pub(super) fn post_render(mut all: Vec<Manifest>, renderers: &Renderers, redactor: &Redactor) -> Result<Vec<Manifest>> {
    // kustomize drops the comments that name the templates.
    let sources: HashMap<_, _> =
        all.iter().map(|manifest| (ObjectId::of(&manifest.value), manifest.source.clone())).collect();
    for kustomization in renderers.kustomizations(INPUT) {
        all = kustomize(&all, &kustomization, redactor).context("the HelmRelease's own postRenderers")?;
        for manifest in &mut all {
            manifest.source = sources.get(&ObjectId::of(&manifest.value)).cloned().flatten();
        }
    }
    Ok(all)
}

pub(super) fn stream<'a>(manifests: impl Iterator<Item = &'a Value>) -> String {
    manifests.map(|manifest| format!("---\n{}", to_yaml(manifest))).collect()
}

fn kustomize(input: &[Manifest], kustomization: &Value, redactor: &Redactor) -> Result<Vec<Manifest>> {
    let folder = private_folder()?;
    std::fs::write(folder.path().join(INPUT), stream(input.iter().map(|manifest| &manifest.value)))?;
    std::fs::write(folder.path().join("kustomization.yaml"), to_yaml(kustomization))?;
    Ok(Stream::read(&build(folder.path(), &[], redactor)?)?.into_manifests())
}

/// The output of `kustomize build`.
pub(super) fn build(folder: &Path, flags: &[&str], redactor: &Redactor) -> Result<String> {
    let run = |program: &str, verb: &str| {
        Command::new(program).args([verb, "."]).args(flags).current_dir(folder).stdin(Stdio::null()).output()
    };
    let output = match run("kustomize", "build") {
        Err(error) if error.kind() == ErrorKind::NotFound => run("kubectl", "kustomize"),
        result => result,
    };
    stdout(output.context(MissingProgram("kustomize, nor kubectl".to_owned()))?, redactor)
}

pub(super) fn kustomization_file(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The files that a `kustomization.yaml` patches with.
pub(super) fn patch_files(overlay: &Value) -> impl Iterator<Item = &str> {
    let all = ["/patches", "/patchesStrategicMerge"].into_iter().flat_map(|list| items(overlay, list));
    all.filter_map(|item| item.as_str().or(item["path"].as_str()))
}

/// A fault of the machine, and not of what was to be rendered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot run {0}")]
pub(super) struct MissingProgram(String);

/// The output of a program that must succeed.
pub(super) fn run(command: &mut Command, redactor: &Redactor) -> Result<String> {
    stdout(output(command)?, redactor)
}

/// The same, followed by its stderr.
pub(super) fn run_for_both_streams(command: &mut Command, redactor: &Redactor) -> Result<String> {
    let output = output(command)?;
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    Ok(stdout(output, redactor)? + &stderr)
}

fn output(command: &mut Command) -> Result<Output> {
    // Helm and kustomize are short-lived, and by default spend a third of their time collecting garbage.
    command.env("GOGC", std::env::var_os("GOGC").unwrap_or_else(|| "400".into()));
    let output = command.stdin(Stdio::null()).output();
    output.with_context(|| MissingProgram(command.get_program().display().to_string()))
}

/// Values and manifests hold Secrets.
pub(super) fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("holdfast-").tempdir().context("cannot make a temporary folder")
}

fn stdout(output: Output, redactor: &Redactor) -> Result<String> {
    if !output.status.success() {
        // These programs quote what they could not process.
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        let lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
        let shown = lines.map(|line| redactor.server_text(&ObjectId::default(), line, &[]));
        bail!("{} ({})", shown.collect::<Vec<String>>().join(" "), output.status);
    }
    Ok(String::from_utf8(output.stdout)?)
}
