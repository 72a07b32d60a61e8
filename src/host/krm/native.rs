//! The KRM function in the native binary, which can also read a cluster and files, and run kustomize.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::{Call, SNAPSHOT};
use crate::judge::CheckError;
use crate::manifest::{Manifest, Stream};
use crate::run::{GivenFlags, Request};
use crate::session::{self, Session, StandIn};
use crate::{console, input};

/// Answers a call on stdout and stderr.
pub(crate) fn run(given: &GivenFlags, mut call: Call) -> Result<u8> {
    let request = match call.policy()? {
        Some(_) if !given.policy_files.is_empty() => {
            bail!("both functionConfig and --policy give a policy; keep one of them")
        }
        Some(policy) => Request::new(given.clone(), policy),
        None => session::read_request(given)?,
    };
    let mut stand_in = StandIn::of(&request)?;
    if let Some(live) = call.snapshot(&request, input::snapshot_key()?)? {
        ensure!(request.policy.live.is_none(), "both `live` and a Snapshot item give the live state; keep one of them");
        stand_in = Some(StandIn { live, place: SNAPSHOT.to_owned() });
    }
    if let Some(path) = &request.policy.kustomization {
        ensure!(
            call.is_to_generator(),
            "a config with the key `kustomization` belongs under kustomize's `generators:`"
        );
        call.generate(build(path).with_context(|| format!("kustomize build {path}"))?);
    }
    let blank = Session::blank(session::access_of(&request)?, stand_in, call.request(request))?;
    let mut session = blank.in_own_namespace(given.release.clone());
    session.style = call.setting(session.style);
    let mut outcome = session.check(call.items()).map_err(|error| match error.downcast::<CheckError>() {
        Ok(error) => call.explain(error).into(),
        Err(other) => other,
    })?;
    outcome.notes.extend(call.caveat(&outcome));
    session.write_outcome(&outcome)?;
    console::tell(&session.diagnostics(&outcome));
    console::print_pieces(call.reply(&outcome))?;
    Ok(outcome.exit_code())
}

/// The final objects of a kustomization. Plugins stay off, so one that names itself fails instead of recursing.
fn build(path: &str) -> Result<Vec<Manifest>> {
    let output = Command::new("kustomize")
        .args(["build", "--", path])
        .stdin(Stdio::null())
        .output()
        .context("cannot run kustomize from PATH")?;
    console::say(&String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "it failed with {}", output.status);
    Ok(Stream::read(&input::text(output.stdout.as_slice())?)?.into_manifests())
}
