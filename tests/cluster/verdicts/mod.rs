//! Verdicts, pins and snapshots, held against a real API server's.

mod admission;
mod appliers;
mod blocked;
mod custom;
mod differential;
mod files;
mod mutate;
mod oracle;
mod pins;
mod rows;
mod secrets;
mod stage;
