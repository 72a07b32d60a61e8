//! How a run is to judge and what it may do: the flags, and what a host knows.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::live::ReleaseId;
use crate::object::ObjectId;
use crate::path::FieldPath;
use crate::policy::{Consent, Marker, OnChange, Policy, Rule};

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
    /// A kustomization's local configuration, whose names its references follow like any others.
    pub(crate) unapplied: Vec<serde_json::Value>,
}

impl Options {
    /// Whether the operator has named this object, by flag or in a rule for one of these fields.
    pub(crate) fn has_consent(&self, id: &ObjectId, object: &Value, fields: &[FieldPath]) -> bool {
        self.consent.iter().any(|consent| consent.covers(id))
            || fields.iter().any(|field| self.policy.rule_for(id, object, field).is_some_and(Rule::is_consent))
    }

    /// The options with the policy's settings where no flag was given.
    pub(crate) fn with_policy(&self) -> Self {
        let (mut all, policy) = (self.clone(), self.policy.clone());
        all.on_change = all.on_change.or(policy.on_change);
        all.namespace = all.namespace.or(policy.namespace);
        all.applier = all.applier.or(policy.applier);
        all.field_manager = all.field_manager.or(policy.field_manager);
        all.strict |= policy.strict;
        all.show_env |= policy.show_env;
        all.consent.extend(policy.consent);
        if all.mark_for.is_empty() {
            all.mark_for = policy.mark_for;
        }
        all
    }
}
