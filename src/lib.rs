//! Finds changes to immutable Kubernetes fields before they are applied.
//!
#![doc = include_str!("../docs/library.md")]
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
mod run;
mod schema;

#[cfg(feature = "cli")]
mod backup;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(feature = "cli")]
mod console;
#[cfg(feature = "cli")]
mod execute;
#[cfg(feature = "cli")]
mod input;
#[cfg(feature = "cli")]
mod plan;
#[cfg(feature = "cli")]
mod recreation;
#[cfg(feature = "cli")]
mod render;
#[cfg(feature = "cli")]
mod session;

pub use check::check;
pub use host::krm;
pub use judge::CheckError;
pub use live::Live;
pub use live::file::LiveError;
pub use model::object::ObjectId;
pub use model::outcome::{Action, Finding, Judged, Outcome, Removed, Verdict};
pub use model::path;
pub use model::version::KubeVersion;
pub use policy::Applier;
pub use run::Options;
