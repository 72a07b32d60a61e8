//! Manifests from stdin or from files, for an applier that holdfast does not run.

pub(crate) mod check;
pub(crate) mod filter;
pub(crate) mod fleet;
