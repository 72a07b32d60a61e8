//! The flags of a library call.

use super::{GivenFlags, Request};
use crate::policy::{Applier, Consent, OnChange, Policy};

/// The settings of one run. Start from `Options::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The policy file, which has a key for every other flag.
    pub policy: Policy,
    /// `--on-change`.
    pub on_change: Option<OnChange>,
    /// `--consent`: objects that may be recreated although they hold data.
    pub consent: Vec<Consent>,
    /// The namespace of manifests that name none. Without it, a snapshot's own, else `default`.
    pub namespace: Option<String>,
    /// Without it, each live object tells.
    pub applier: Option<Applier>,
    /// The applier takes fields from other managers, as with Helm's `--force-conflicts`.
    pub force_conflicts: bool,
    /// The applier sends whole objects in place of patches, as with Helm's `--force-replace`.
    pub replace: bool,
}

impl From<&Options> for Request {
    fn from(options: &Options) -> Self {
        let Options { policy, on_change, consent, namespace, applier, force_conflicts, replace } = options.clone();
        let keys = Policy { on_change, consent, namespace, applier, ..Policy::default() };
        let mut request = Self::new(GivenFlags { keys, force_conflicts, ..GivenFlags::default() }, policy);
        request.applier.sends_whole_objects = replace;
        request.advising()
    }
}
