//! An upgrade and the live state in, a judgement of each object out.

mod custom;
pub(crate) mod deletes;
mod directive;
mod dry_run;
pub(crate) mod hooks;
mod immutable;
mod invalid;
mod keys;
mod leftover;
pub(crate) mod lookup;
mod managers;
pub(crate) mod newline;
mod order;
mod preconditions;
pub(crate) mod predecessor;
mod prerequisites;
mod problem;
pub(crate) mod reach;
pub(crate) mod record;
mod refusal;
mod rendered;
mod request;
mod size;
pub(crate) mod together;
pub(crate) mod unresolved;
mod upgrade;
mod verdict;

use std::sync::LazyLock;

use crate::applier::normalize;
use crate::kinds::{rules, validity};
use crate::model::lookup::ServerError;

pub(crate) use directive::Directed;
pub(crate) use dry_run::DryRunner;
pub(crate) use lookup::Contents;
pub(crate) use problem::{Basis, Category, Judgement, Problem};
pub(crate) use rendered::{ApplyPhase, Rendered};
pub(crate) use request::ApplyRequest;
pub(crate) use upgrade::Upgrade;

/// Reads the built-in tables now, for a caller that would otherwise only wait.
pub(crate) fn prepare() {
    LazyLock::force(&rules::RULES);
    LazyLock::force(&validity::CHECKS);
    LazyLock::force(&normalize::TABLE);
}

/// Why a run could not do its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// A manifest cannot be judged.
    #[error("line {line}: {problem}")]
    Input {
        /// Its position among the manifests.
        index: usize,
        /// The line where it starts.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// The live state is of no use for these manifests.
    #[error("{0}")]
    Live(String),
    /// A flag or the policy names a kind or a field that is misspelt.
    #[error("{0}")]
    Policy(String),
    /// The server could not be asked.
    #[error(transparent)]
    Server(#[from] ServerError),
}
