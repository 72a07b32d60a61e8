//! Flux's HelmRelease, whose post-renderers run no programs: pins become patches that are committed with it.

pub(crate) mod entry;
mod operations;
pub(crate) mod patch;
pub(crate) mod plan;
pub(crate) mod release;
pub(crate) mod secrecy;
pub(crate) mod values;
