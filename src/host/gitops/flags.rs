//! The flags that `holdfast flux` and `holdfast argocd` both take.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::report::Format;

#[derive(Debug, Args)]
pub(crate) struct RepoFlags {
    /// The top of the repository, to judge all that --path leads to
    #[arg(long, value_name = "DIR", requires = "path")]
    pub(crate) repo: Option<PathBuf>,
    /// The cluster's folder in the repository, such as clusters/prod
    #[arg(long, value_name = "DIR", requires = "repo")]
    pub(crate) path: Option<PathBuf>,
    /// Judge only what differs from the merge base with this commit; without --live, --context or --kubeconfig, compare with it alone
    #[arg(long, value_name = "REF", requires = "repo")]
    pub(crate) base: Option<String>,
    /// Take the Git, OCI or Helm source at this URL from a folder
    #[arg(long = "source", value_name = "URL=DIR", requires = "repo")]
    pub(crate) sources: Vec<GivenSource>,
    /// More entries for a chart's .Capabilities.APIVersions [default: the cluster's]
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub(crate) api_versions: Vec<String>,
    /// Write the pins into the files
    #[arg(long, group = "mode")]
    pub(crate) in_place: bool,
    /// With --in-place, write a Job of this image that replaces objects in the cluster once the commit is merged
    #[arg(long, value_name = "IMAGE", requires = "repo", value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Write nothing; fail if something would stall, or if pins are stale or missing [default with --repo]
    #[arg(long, group = "mode")]
    pub(crate) check: bool,
    /// Print the manifests with their pins and marks, for `holdfast recreate`
    #[arg(long, group = "mode")]
    pub(crate) manifests: bool,
    /// The form of the report of --check [default: text]
    #[arg(short, long, value_name = "FORMAT", conflicts_with_all = ["in_place", "manifests"])]
    pub(crate) output: Option<Format>,
}

impl RepoFlags {
    /// The image of the Jobs that are to be written, if any are.
    pub(crate) fn job_image(&self) -> Option<&str> {
        self.image.as_deref().filter(|_| self.in_place)
    }

    /// Whether the files stay as they are, and the result is a report.
    pub(crate) fn checks(&self) -> bool {
        self.check || (self.repo.is_some() && !self.in_place && !self.manifests)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.output.is_none() || self.checks(), "--output needs --check");
        Ok(())
    }
}

/// A folder that stands for a source.
#[derive(Clone, Debug)]
pub(crate) struct GivenSource {
    pub(crate) url: String,
    pub(crate) folder: PathBuf,
}

impl FromStr for GivenSource {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((url, folder)) if !url.is_empty() && !folder.is_empty() => {
                Ok(Self { url: url.to_owned(), folder: folder.into() })
            }
            Some(_) | None => Err("it takes a URL, `=` and a folder, such as oci://ghcr.io/org/apps=./apps"),
        }
    }
}

impl fmt::Display for GivenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.url, self.folder.display())
    }
}
