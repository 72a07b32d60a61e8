//! Replaces objects that cannot be updated, and puts the old ones back.
//!
//! A backup is on disk before the first write, and records only what was intended. How far a run got is read from
//! the cluster, so a run that is killed between any two writes can be finished or undone.

mod api;
mod backup;
mod execute;

mod plan;
mod remove;
mod replacement;
mod restore;
mod saved;
mod stateful;
mod store;
#[cfg(test)]
mod tests;
mod verify;
mod volume;

pub(crate) use api::Api;
pub(crate) use backup::{Revision, State};
pub(crate) use execute::{finish, replace};

pub(crate) use plan::{Plan, Request, Started, awaits_hooks};
pub(crate) use remove::exactly;
pub(crate) use restore::Restoration;
pub(crate) use store::{Journal, Store};
