//! The admission webhook that judges a Helm upgrade when its release record is created, before its first write.

mod anonymous;
mod answer;
mod flags;
mod judge;
mod metrics;
mod server;
mod tls;
mod token;

pub(crate) use flags::{GateFlags, run};
