//! Finds changes to immutable Kubernetes fields before they are applied.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the core also has parts that only a cluster calls for"))]

mod check;
mod host;
mod live;
pub mod manifest;
mod mark;
mod object;
mod options;
mod outcome;
pub mod path;
mod pin;
pub mod policy;
mod predict;
mod quantity;
pub mod report;
mod rules;
mod schema;
mod server;
mod service;
mod version;

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
mod cluster;
#[cfg(feature = "cli")]
mod recreate;

pub use check::{CheckError, check};
pub use host::krm;
pub use live::file::LiveError;
pub use live::{Live, Lookup, ReleaseId};
pub use object::ObjectId;
pub use options::{Applier, Host, Options, Probe};
pub use outcome::{Action, Finding, Judged, Outcome, Remedy, Verdict};
pub use server::ServerError;
pub use version::{KubeVersion, VersionError};
