//! Renders a chart as Helm would install it, and as it would then upgrade that release, with no cluster.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;

use super::chart::{ChartFile, LocalChart, write_copy};
use super::program::{private_folder, run};
use super::{answers, revision};
use crate::manifest::{Manifest, Stream, to_yaml};
use crate::model::helm::ReleaseId;
use crate::model::redact::Redactor;

/// All that `helm template` is told, but for the chart.
#[derive(Clone)]
pub(crate) struct HelmTemplate {
    release: ReleaseId,
    flags: Vec<String>,
    /// It holds the files of values.
    _folder: Arc<TempDir>,
}

impl HelmTemplate {
    /// `values` are the texts of files of values.
    pub(crate) fn new(release: &ReleaseId, flags: &[String], values: &[String]) -> Result<Self> {
        let (folder, mut flags) = (private_folder()?, flags.to_vec());
        for (at, text) in values.iter().enumerate() {
            let file = folder.path().join(format!("{at}.yaml"));
            std::fs::write(&file, text)?;
            flags.push(format!("--values={}", file.display()));
        }
        Ok(Self { release: release.clone(), flags, _folder: folder.into() })
    }

    pub(crate) fn install(&self, chart: &LocalChart) -> Result<Vec<Manifest>> {
        self.render(chart.path(), None)
    }

    pub(crate) fn upgrade(&self, chart: &UpgradedChart) -> Result<Vec<Manifest>> {
        self.render(chart.0.path(), Some("--is-upgrade"))
    }

    fn render(&self, chart: &Path, flag: Option<&str>) -> Result<Vec<Manifest>> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--skip-tests", &format!("--namespace={}", self.release.namespace)]);
        helm.args(&self.flags).args(flag).args(["--", &self.release.name]).arg(chart);
        Ok(Stream::read(&run(&mut helm, &Redactor::new(false, Vec::new))?)?.into_manifests())
    }
}

/// A copy of a chart that sees the second revision.
#[derive(Clone)]
pub(crate) struct UpgradedChart(Arc<TempDir>);

/// Makes the copies of one chart.
pub(crate) struct Upgrades {
    files: Vec<ChartFile>,
    /// The one copy of a chart that calls no `lookup`.
    shared: Option<UpgradedChart>,
}

impl Upgrades {
    /// `metadata` takes the place of its `Chart.yaml`.
    pub(crate) fn new(files: &[ChartFile], metadata: &serde_json::Value) -> Result<Self> {
        let mut files = files.to_vec();
        files.retain(|file| file.path != Path::new("Chart.yaml"));
        files.push(ChartFile { path: "Chart.yaml".into(), content: to_yaml(metadata).into() });
        files.push(revision::setter(&files, 2));
        let looks_up = answers::redirect_lookups(&mut files);
        let shared = if looks_up { None } else { Some(UpgradedChart(write_copy(&files)?.into())) };
        Ok(Self { files, shared })
    }

    /// The chart whose `lookup` finds the objects of this release.
    pub(crate) fn of(&self, release: &ReleaseId, installed: &[Manifest]) -> Result<UpgradedChart> {
        if let Some(shared) = &self.shared {
            return Ok(shared.clone());
        }
        Ok(UpgradedChart(write_copy(self.files.iter().chain([&answers::template(release, installed)]))?.into()))
    }
}
