//! The KRM function: a ResourceList in, and a ResourceList with pins, marks and results out.

mod call;
#[cfg(feature = "cli")]
pub(crate) mod native;
mod results;

use crate::check::check_with;
use crate::judge::CheckError;
use crate::live::file::LiveError;
use crate::manifest::{ReadError, Stream};
use crate::model::path::FieldPath;
use crate::model::redact::printable;
use crate::policy::PolicyError;
use crate::policy::Probe;
use crate::report::{Setting, text};
use crate::run::{GivenFlags, Request};

pub(crate) use call::{Call, SNAPSHOT};

/// What the function writes, and how it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The ResourceList, as YAML. Unless the status is 0 its items are unchanged, or there is none.
    pub stdout: String,
    /// The diagnostics; empty if there is nothing to tell.
    pub stderr: String,
    /// The exit status: 0, 1 for a conflict that no policy resolves, 2 if the job could not be done.
    pub status: u8,
}

/// Why the function could not do its job.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KrmError {
    #[error("stdin: {0}")]
    Read(ReadError),
    #[error("stdin is not a ResourceList; for plain manifests use the native holdfast")]
    NotAResourceList,
    #[error("a ResourceList must be the only document of its stream")]
    NotAlone,
    #[error("the ResourceList's {path}: {problem}")]
    Wrong { path: FieldPath, problem: String },
    #[error("functionConfig: {0}")]
    Config(PolicyError),
    #[error("functionConfig: only the native holdfast can honour {0}; the WASM build has no files and no network")]
    NativeOnly(String),
    #[error("{0}")]
    Snapshot(LiveError),
    #[error(
        "nothing was checked: the WASM build cannot reach a cluster, and no item is a Snapshot; \
         add the output of `holdfast snapshot` to the resources"
    )]
    NoSnapshot,
    #[error("{0}; if an overlay renames or moves them, list holdfast in that overlay")]
    BelowOverlay(CheckError),
    #[error(transparent)]
    Check(CheckError),
}

/// Runs the function with no files and no network. Live state is the `Snapshot` among the items.
pub fn run(input: &str) -> Reply {
    sandboxed(input).unwrap_or_else(|error| Reply {
        stdout: String::new(),
        stderr: format!("error: {}\n", printable(&error.to_string())),
        status: 2,
    })
}

fn sandboxed(input: &str) -> Result<Reply, KrmError> {
    let mut stream = Stream::read(input).map_err(KrmError::Read)?;
    let call = Call::of(input, &mut stream)?.ok_or(KrmError::NotAResourceList)?;
    let run = call.request(Request::new(GivenFlags::default(), call.policy()?.unwrap_or_default()));
    refuse_native_keys(&run)?;
    let mut live = call.snapshot(&run, None)?.ok_or(KrmError::NoSnapshot)?;
    let mut outcome = check_with(call.items(), &mut live, &run, None).map_err(|error| call.explain(error))?;
    outcome.notes.extend(call.caveat(&outcome));
    let setting = call.setting(Setting { place: SNAPSHOT.to_owned(), ..Setting::default() });
    let stderr = text::diagnostics(&outcome, &setting);
    Ok(Reply { stdout: call.reply(&outcome).collect(), stderr, status: outcome.exit_code() })
}

/// Ignoring one of these would check something other than what the user asked for.
fn refuse_native_keys(run: &Request) -> Result<(), KrmError> {
    let keys = [
        ("live", run.policy.live.is_some()),
        ("previous", run.policy.previous.is_some()),
        ("context", run.policy.context.is_some()),
        ("kubeconfig", run.policy.kubeconfig.is_some()),
        ("kustomization", run.policy.kustomization.is_some()),
        ("verbose", run.policy.verbose),
        ("report", run.policy.report.is_some()),
        ("timeout", run.policy.timeout.is_some()),
        ("onError", run.policy.on_error.is_some()),
        ("probe", run.policy.probe.is_some_and(|probe| probe != Probe::None)),
    ];
    let given: Vec<_> = keys.into_iter().filter_map(|(key, given)| given.then_some(key)).collect();
    if given.is_empty() { Ok(()) } else { Err(KrmError::NativeOnly(given.join(", "))) }
}
