//! The admission webhook that judges a Helm upgrade before its first write, and the deletion of a claim.

mod anonymous;
mod answer;
mod deletion;
mod flags;
mod judge;
mod metrics;
mod record;
mod review;
mod server;
mod tls;
mod token;
mod unfinished;

pub(crate) use flags::{GateFlags, run};
