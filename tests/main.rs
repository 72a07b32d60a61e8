//! The one test binary: a module for each topic, over real programs and a real control plane.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

pub mod support;

mod cli;
mod faults;
mod flux;
mod harness;
mod helm;
mod input;
mod krm;
mod limits;
mod recreate;
mod rights;
mod verdicts;
mod wasm;
