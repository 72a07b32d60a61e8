//! Flux, whose controllers run no programs: pins become patches that are committed with its objects.

pub(crate) mod carrier;
pub(crate) mod chart;
pub(crate) mod entry;
pub(crate) mod installed;
pub(crate) mod kustomization;
mod operations;
pub(crate) mod patch;
pub(crate) mod plan;
pub(crate) mod release;
pub(crate) mod secrecy;
pub(crate) mod stamps;
pub(crate) mod substitute;
pub(crate) mod values;
pub(crate) mod variables;
