//! What runs holdfast. Each host has a folder, and makes the request that describes its applier.

#[cfg(feature = "cli")]
pub(crate) mod argocd;
#[cfg(feature = "cli")]
pub(crate) mod chart;
#[cfg(feature = "cli")]
pub(crate) mod flux;
#[cfg(feature = "cli")]
pub(crate) mod gate;
#[cfg(feature = "cli")]
pub(crate) mod gitops;
#[cfg(feature = "cli")]
pub(crate) mod helm;
pub mod krm;
#[cfg(feature = "cli")]
pub(crate) mod pipe;
