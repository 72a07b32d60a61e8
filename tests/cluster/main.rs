//! The tests that need real programs or a real control plane. `scripts/test` installs those and runs these.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

// Public, so that what only the other tier uses is not dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod action;
mod argocd;
mod chart;
mod cli;
mod deleting;
mod faults;
mod fleet;
mod flux;
mod gate;
mod harness;
mod helm;
mod input;
mod krm;
mod pruning;
mod recipes;
mod recreate;
mod rights;
mod stream;
mod tutorial;
mod verdicts;
mod wasm;
