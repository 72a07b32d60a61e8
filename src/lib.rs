//! Finds changes to immutable Kubernetes fields before they are applied.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the core also has parts that only a cluster calls for"))]

// docs/architecture.md gives the order of these layers, and tests/offline/layers.rs holds it.
mod applier;
mod cel;
mod check;
mod host;
mod judge;
mod kinds;
mod live;
pub mod manifest;
mod model;
pub mod policy;
pub mod report;
mod resolve;
mod schema;

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(feature = "cli")]
mod gate;
#[cfg(feature = "cli")]
mod recreate;

pub use check::check;
pub use host::krm;
pub use judge::CheckError;
pub use live::Live;
pub use live::file::LiveError;
pub use model::helm::ReleaseId;
pub use model::lookup::{Lookup, ServerError};
pub use model::object::ObjectId;
pub use model::outcome::{Action, Finding, Judged, Outcome, Remedy, Removed, Verdict};
pub use model::path;
pub use model::version::{KubeVersion, VersionError};
pub use policy::options::{Applier, Host, Options, Probe};
