//! Replaces objects that cannot be updated, and puts the old ones back.
//!
//! A backup is saved before the first write, and records only what was intended. How far a run got is read from
//! the cluster, so a run that is killed between any two writes can be finished or undone.

mod api;
mod backup;
mod changes;
mod execute;
pub(crate) mod handover;
pub(crate) mod interrupt;
pub(crate) mod lease;
mod lookups;
pub(crate) mod migration;
mod plan;
mod record;
mod remove;
mod replacement;
mod restore;
mod saved;
mod scale;
mod stateful;
mod steps;
mod store;
#[cfg(test)]
mod tests;
pub(crate) mod trace;
mod trial;
mod verify;
mod volume;

pub(crate) use api::Api;
pub(crate) use backup::{Backup, Revision, State};
pub(crate) use execute::{Progress, finish, note_helms_work, refit, replace};
pub(crate) use lookups::{Lookups, first_change};
pub(crate) use plan::{Plan, PlanInput, Started};
pub(crate) use remove::exactly;
pub(crate) use restore::{Extent, Restoration};
pub(crate) use scale::{start_again, stop_users};
pub(crate) use steps::awaits_hooks;
pub(crate) use store::{Journal, Store, Unfinished, run_name};
