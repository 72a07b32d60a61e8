//! Runs Helm, kustomize and git, and reads the charts that they work on.

mod answers;
pub(crate) mod chart;
pub(crate) mod kustomize;
pub(crate) mod lookup;
pub(crate) mod program;
pub(crate) mod release;
pub(crate) mod revision;
pub(crate) mod templates;
