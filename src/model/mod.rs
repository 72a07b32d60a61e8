//! Plain data that every layer shares.

pub(crate) mod command;
#[cfg(feature = "cli")]
pub(crate) mod consent;
pub(crate) mod copies;
pub(crate) mod free_text;
pub(crate) mod gitops;
pub(crate) mod helm;
pub(crate) mod labels;
pub(crate) mod lookup;
pub(crate) mod object;
pub(crate) mod outcome;
pub(crate) mod parallel;
pub mod path;
pub(crate) mod pruner;
pub(crate) mod quantity;
pub(crate) mod redact;
pub(crate) mod remedy;
pub(crate) mod status;
pub(crate) mod version;
pub(crate) mod words;
