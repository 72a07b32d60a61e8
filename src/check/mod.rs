//! One run: look up, judge, decide, edit and verify.

use serde_json::Value;

use crate::live::Live;
use crate::manifest::Manifest;
use crate::object::ObjectId;
use crate::options::Options;
use crate::outcome::Outcome;
use crate::server::{Server, ServerError, Want};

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
    /// The server could not be asked.
    #[error(transparent)]
    Server(#[from] ServerError),
}

/// Judges manifests against live state, with no network, and applies the policy.
pub fn check(manifests: &[Manifest], live: &mut Live, options: &Options) -> Result<Outcome, CheckError> {
    check_with(manifests, live, options, None)
}

/// [`check`], with a server to look live state up on and to dry-run with.
pub(crate) fn check_with(
    manifests: &[Manifest],
    live: &mut Live,
    options: &Options,
    server: Option<&dyn Server>,
) -> Result<Outcome, CheckError> {
    let namespace: &str = options.namespace.as_deref().unwrap_or("default");
    let want = |value: &Value| Want::Object {
        api_version: crate::object::text(value, "/apiVersion").to_owned(),
        id: live.locate(ObjectId::of(value), namespace),
    };
    let wants: Vec<Want> = manifests.iter().map(|manifest| want(&manifest.value)).collect();
    if let Some(server) = server {
        server.look_up(&wants, live)?;
    }
    Err(CheckError::Live("this build cannot judge manifests".to_owned()))
}
