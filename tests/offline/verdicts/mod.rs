//! Verdicts, pins and policies, judged from files.

mod appliers;
mod custom;
mod files;
mod oracle;
mod pins;
mod policy;
mod rows;
mod secrets;
