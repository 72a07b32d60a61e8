//! The hosts that run holdfast, as text in and text out.

#[cfg(feature = "cli")]
pub(crate) mod flux;
#[cfg(feature = "cli")]
pub(crate) mod helm;
#[cfg(feature = "cli")]
pub(crate) mod helm_plugin;
pub mod krm;
