//! What only real nodes can tell: what happens to pods, traffic and data. `scripts/test --nodes` runs these.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

// Public, so that what only the other tiers use is not dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod handover;
mod ledger;
mod moves;
mod moves_guarded;
mod moves_interrupted;
mod namespace;
mod shop;
mod traffic;
