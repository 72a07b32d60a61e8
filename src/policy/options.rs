//! The flags of a library call, and what its host knows.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::helm::ReleaseId;
use crate::policy::{Consent, Marker, OnChange, Policy};

/// What applies the output, which decides how a manifest is merged with the live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Applier {
    /// kubectl apply
    Client,
    /// Server-side apply that forces conflicts
    Server,
    /// Helm 3
    Helm3,
    /// Helm 4
    Helm4,
}

impl Applier {
    pub(crate) fn is_helm(self) -> bool {
        matches!(self, Self::Helm3 | Self::Helm4)
    }
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which objects get a dry run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    /// Conflicts, edited objects, custom resources that change, and what the rules cannot tell
    #[default]
    Suspects,
    /// Every object
    All,
    /// None: the rules alone decide
    None,
}

/// Where the manifests come from and go to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// A pipe or files.
    #[default]
    Pipe,
    /// Helm, which applies the output as it is: nothing substitutes `${VAR}` later.
    Helm,
    /// A kustomize function, which sees names before they are final.
    Kustomize,
    /// kpt, which writes the output over files that users commit.
    Kpt,
    /// Patches for a Flux HelmRelease, which users commit.
    Flux,
}

impl Host {
    /// Whether pins end up in files that users commit, where no secret may go.
    pub(crate) fn commits_output(self) -> bool {
        matches!(self, Self::Kpt | Self::Flux)
    }
}

/// The settings of one run. Start from `Options::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The policy file.
    pub policy: Policy,
    /// `--on-change`.
    pub on_change: Option<OnChange>,
    /// `--consent`: objects that may be recreated although they hold data.
    pub consent: Vec<Consent>,
    /// `--skip`: objects to let through unjudged and untouched.
    pub skip: Vec<Consent>,
    /// `--mark-for`: appliers whose own recreate marker is written too.
    pub mark_for: Vec<Marker>,
    /// The namespace of manifests that name none. Without it, a snapshot's own, else `default`.
    pub namespace: Option<String>,
    /// Without it, each live object tells.
    pub applier: Option<Applier>,
    /// Without it, the applier's usual name, or the one that the live object records.
    pub field_manager: Option<String>,
    /// `--probe`.
    pub probe: Probe,
    /// Whether an object that could not be checked is an error.
    pub strict: bool,
    /// Whether findings show the values of environment variables.
    pub show_env: bool,
    /// Whether findings show free text, such as arguments and a ConfigMap's data.
    pub show_values: bool,
    /// Where the manifests come from and go to.
    pub host: Host,
    /// The Helm release being upgraded. Without it, each live object's annotations tell.
    pub release: Option<ReleaseId>,
    /// Helm 4's `--server-side`. Without it, the release keeps its method.
    pub server_side: Option<bool>,
    /// Whether Helm 4 forces conflicts with other field managers.
    pub force_conflicts: bool,
    /// Helm's `--force` or `--force-replace`, which sends whole objects.
    pub replace: bool,
}
