//! Runs Helm and kustomize to get the manifests that helm-controller would get.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::host::flux::entry::Renderers;
use crate::host::flux::release::HelmRelease;
use crate::host::flux::values::{self, Source};
use crate::manifest::{Manifest, Stream, to_yaml};
use crate::model::object::{ObjectId, items};
use crate::model::redact::Redactor;
use crate::model::version::KubeVersion;

const INPUT: &str = "rendered.yaml";

pub(super) fn is_chart(path: &Path) -> bool {
    path.join("Chart.yaml").is_file() || path.extension().is_some_and(|extension| extension == "tgz")
}

/// Renders a local chart as an upgrade of the release.
pub(super) fn template(
    chart: &Path,
    release: &HelmRelease,
    sources: &[Source],
    version: Option<KubeVersion>,
    redactor: &Redactor,
) -> Result<Vec<Manifest>> {
    ensure!(
        items(release.object, "/spec/chart/spec/valuesFiles").is_empty(),
        "spec.chart.spec.valuesFiles are paths in Flux's source; render the chart with them, and pass the manifests"
    );
    // Helm would take a path that does not exist for a chart in a repository.
    let found = chart.canonicalize().with_context(|| format!("cannot read {}", chart.display()))?;
    let folder = private_folder()?;
    let file = folder.path().join("values.yaml");
    std::fs::write(&file, to_yaml(&values::compose(release, sources).map_err(anyhow::Error::msg)?))?;
    let mut helm = Command::new("helm");
    helm.args(["template", "--is-upgrade", &format!("--namespace={}", release.target_namespace())]);
    helm.args(version.map(|version| format!("--kube-version={version}")));
    helm.arg("--values").arg(file).args(["--", &release.id().name]).arg(found);
    manifests(helm.stdin(Stdio::null()).output().context("cannot run helm")?, redactor)
        .with_context(|| format!("helm template {}", chart.display()))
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
    let run = |program: &str, verb: &str| {
        Command::new(program).args([verb, "."]).current_dir(folder.path()).stdin(Stdio::null()).output()
    };
    let output = match run("kustomize", "build") {
        Err(error) if error.kind() == ErrorKind::NotFound => run("kubectl", "kustomize"),
        result => result,
    };
    manifests(output.context("cannot run kustomize, nor kubectl")?, redactor)
}

/// Values and manifests hold Secrets.
fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("holdfast-").tempdir().context("cannot make a temporary folder")
}

fn manifests(output: Output, redactor: &Redactor) -> Result<Vec<Manifest>> {
    if !output.status.success() {
        // Both programs quote what they could not process.
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        let lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
        let shown = lines.map(|line| redactor.server_text(&ObjectId::default(), line, &[]));
        bail!("{} ({})", shown.collect::<Vec<String>>().join(" "), output.status);
    }
    Ok(Stream::read(&String::from_utf8(output.stdout)?)?.into_manifests())
}
