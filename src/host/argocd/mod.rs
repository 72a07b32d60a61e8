//! `holdfast argocd`: a check of a repository before it is merged, and a plugin that runs at each sync.

mod application;
mod ignore;
mod inventory;
mod pin;
mod plugin;
mod repo;
mod request;
mod sets;
mod settings;
mod source;
mod waves;

use anyhow::Result;
use clap::Args;

use crate::host::gitops::flags::RepoFlags;
use crate::run::GivenFlags;

#[derive(Debug, Args)]
pub(crate) struct ArgocdFlags {
    #[command(flatten)]
    shared: RepoFlags,
    /// Only this Application
    #[arg(long, value_name = "[NAMESPACE/]NAME", requires = "repo")]
    name: Option<String>,
    /// Let a Job's intent carry free text, such as a variable's value; never a Secret's
    #[arg(long, requires = "repo")]
    commit_free_text: bool,
    /// Judge only the Applications for this cluster, by its name or its server's URL; the context is that cluster's [default: in-cluster]
    #[arg(long, value_name = "CLUSTER", requires = "repo")]
    destination: Option<String>,
    /// Run as a config management plugin: render this folder, and print its manifests if they are safe to sync
    #[arg(long, group = "mode", conflicts_with_all = ["repo", "output"], required_unless_present = "repo")]
    plugin: bool,
}

pub(crate) fn run(given: &GivenFlags, flags: &ArgocdFlags) -> Result<u8> {
    flags.shared.validate()?;
    if flags.plugin { plugin::run(given) } else { repo::run(given, flags) }
}
