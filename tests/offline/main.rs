//! The tests that need only the library, the binary and a shell. `cargo test` runs these.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

// Public, so that what only the other tier uses is not dead code.
#[path = "../support/mod.rs"]
pub mod support;

mod cli;
mod deletes;
mod diagnostics;
mod flux;
mod github;
mod gitops;
mod input;
mod krm;
mod layers;
mod limits;
mod manual;
mod policy_files;
mod reach;
mod selection;
mod status;
mod tables;
mod upgrade;
mod verdicts;
mod versions;
