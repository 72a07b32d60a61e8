//! Finds changes to immutable Kubernetes fields before they are applied.

pub mod manifest;
pub mod path;
mod quantity;
mod rules;
