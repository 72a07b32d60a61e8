//! The flags of `holdfast flux`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use super::upgrade::Patching;
use crate::host::gitops::flags::RepoFlags;
use crate::render::chart::is_chart;

#[derive(Debug, Args)]
pub(crate) struct FluxFlags {
    /// The file that holds the HelmRelease; it is printed with its pins, unless a mode is given
    // It takes the place of the shared flag of this name, so it has that flag's type.
    #[arg(long, value_name = "FILE", required_unless_present = "repo", conflicts_with = "repo")]
    pub(super) release: Option<String>,
    /// Rendered manifests (files, folders, or - for stdin), or one local chart [default: stdin]
    #[arg(value_name = "PATH", conflicts_with = "repo")]
    pub(super) paths: Vec<PathBuf>,
    /// A local chart, as a folder or an archive, to render with the HelmRelease's values
    #[arg(long, value_name = "PATH", conflicts_with_all = ["paths", "repo"])]
    pub(super) chart: Option<PathBuf>,
    #[command(flatten)]
    pub(super) shared: RepoFlags,
    /// Only this HelmRelease; with --repo, Kustomization/NAMESPACE/NAME names a Kustomization
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pub(super) name: Option<String>,
    /// Let a new patch carry free text of a live object, such as a variable's value; never a Secret's
    #[arg(long)]
    pub(super) commit_free_text: bool,
}

impl FluxFlags {
    pub(super) fn chart(&self) -> Result<Option<&Path>> {
        match (self.paths.iter().find(|path| is_chart(path)), self.paths.len()) {
            (Some(chart), 2..) => bail!("{} is a chart, so it must be the only path", chart.display()),
            (chart, _) => Ok(chart.or(self.chart.as_ref()).map(PathBuf::as_path)),
        }
    }

    pub(super) fn patching(&self) -> Patching {
        match (self.shared.manifests, self.commit_free_text) {
            (true, _) => Patching::Off,
            (false, true) => Patching::WithFreeText,
            (false, false) => Patching::WithoutFreeText,
        }
    }
}
