//! The flags of `holdfast flux`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use super::upgrade::Patching;
use crate::render::chart::is_chart;
use crate::report::Format;

#[derive(Debug, Args)]
pub(crate) struct FluxFlags {
    /// The file that holds the HelmRelease
    // It takes the place of the shared flag of this name, so it has that flag's type.
    #[arg(long, value_name = "FILE", required_unless_present = "repo", conflicts_with = "repo")]
    pub(super) release: Option<String>,
    /// Rendered manifests (files, folders, or - for stdin), or one local chart [default: stdin]
    #[arg(value_name = "PATH", conflicts_with = "repo")]
    pub(super) paths: Vec<PathBuf>,
    /// A local chart, as a folder or an archive, to render with the HelmRelease's values
    #[arg(long, value_name = "PATH", conflicts_with_all = ["paths", "repo"])]
    pub(super) chart: Option<PathBuf>,
    /// The top of a Flux repository, to judge all that --path leads to
    #[arg(long, value_name = "DIR", requires = "path")]
    pub(super) repo: Option<PathBuf>,
    /// The cluster's folder in the repository, such as clusters/prod
    #[arg(long, value_name = "DIR", requires = "repo")]
    pub(super) path: Option<PathBuf>,
    /// Judge only what differs from the merge base with this commit; without --live, --context or --kubeconfig, compare with it alone
    #[arg(long, value_name = "REF", requires = "repo")]
    pub(super) base: Option<String>,
    /// Only this HelmRelease; with --repo, Kustomization/NAMESPACE/NAME names a Kustomization
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pub(super) name: Option<String>,
    /// More entries for a chart's .Capabilities.APIVersions [default: the cluster's]
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub(super) api_versions: Vec<String>,
    /// Let a new patch carry free text of a live object, such as a variable's value; never a Secret's
    #[arg(long)]
    pub(super) commit_free_text: bool,
    /// Write the pins into the files; otherwise --release prints its file, and --repo checks
    #[arg(long, group = "mode")]
    pub(super) in_place: bool,
    /// Write nothing; fail if something would stall, or if pins are stale or missing
    #[arg(long, group = "mode")]
    pub(super) check: bool,
    /// Print the manifests with their pins and marks, for `holdfast recreate`
    #[arg(long, group = "mode")]
    pub(super) manifests: bool,
    /// The form of the report of --check [default: text]
    #[arg(short, long, value_name = "FORMAT", conflicts_with_all = ["in_place", "manifests"])]
    pub(super) output: Option<Format>,
}

impl FluxFlags {
    pub(super) fn chart(&self) -> Result<Option<&Path>> {
        match (self.paths.iter().find(|path| is_chart(path)), self.paths.len()) {
            (Some(chart), 2..) => bail!("{} is a chart, so it must be the only path", chart.display()),
            (chart, _) => Ok(chart.or(self.chart.as_ref()).map(PathBuf::as_path)),
        }
    }

    pub(super) fn reads_stdin(&self) -> bool {
        self.repo.is_none()
            && self.chart.is_none()
            && (self.paths.is_empty() || self.paths.iter().any(|path| path == Path::new("-")))
    }

    /// Whether the files stay as they are, and the result is a report.
    pub(super) fn checks(&self) -> bool {
        self.check || (self.repo.is_some() && !self.in_place && !self.manifests)
    }

    pub(super) fn patching(&self) -> Patching {
        match (self.manifests, self.commit_free_text) {
            (true, _) => Patching::Off,
            (false, true) => Patching::WithFreeText,
            (false, false) => Patching::WithoutFreeText,
        }
    }
}
