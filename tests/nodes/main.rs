//! What only real nodes can tell: what happens to pods, traffic and data. `scripts/test --nodes` runs these.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

// Public, so that what only the other tiers use is not dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod copy_script;
mod databases;
mod from_git;
mod from_git_renamed;
mod gate;
mod handover;
mod in_cluster;
mod ledger;
mod merge;
mod moves;
mod moves_bounded;
mod moves_guarded;
mod moves_interrupted;
mod moves_renamed;
mod moves_rolling;
mod moves_storage;
mod namespace;
mod shop;
mod traffic;
