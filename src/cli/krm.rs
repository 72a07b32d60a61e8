//! The KRM function in the native binary, which can also read a cluster and files, and run kustomize.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::args::Shared;
use super::session::Session;
use super::{console, input};
use crate::host::krm::{Call, SNAPSHOT};
use crate::judge::CheckError;
use crate::manifest::{Manifest, Stream};
use crate::model::redact::printable;

/// Answers a call on stdout and stderr.
pub(super) fn run(shared: &Shared, mut call: Call) -> Result<u8> {
    let mut session = match (call.policy()?, shared.policy.first()) {
        (Some(_), Some(_)) => bail!("both functionConfig and --policy give a policy; keep one of them"),
        (Some(policy), None) => Session::with_policy(shared, policy)?,
        (None, _) => Session::new(shared)?,
    };

    if let Some(live) = call.snapshot(&session.settings, input::snapshot_key()?)? {
        ensure!(
            session.settings.live.is_none(),
            "both `live` and a Snapshot item give the live state; keep one of them"
        );
        (session.live, session.style.place) = (live, SNAPSHOT.to_owned());
    }
    if let Some(path) = &session.settings.kustomization {
        ensure!(
            call.is_to_generator(),
            "a config with the key `kustomization` belongs under kustomize's `generators:`"
        );
        call.generate(build(path).with_context(|| format!("kustomize build {path}"))?);
    }
    session.settings = call.settings(session.settings);
    session.style = call.setting(session.style);
    let mut outcome = session.check(call.items()).map_err(|error| {
        error.downcast::<CheckError>().map_or_else(|other| other, |error| call.explain(error).into())
    })?;
    outcome.notes.extend(call.caveat(&outcome));
    console::tell(&Call::diagnostics(&outcome, session.diagnostics(&outcome)));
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
    String::from_utf8_lossy(&output.stderr).lines().for_each(|line| console::tell(&(printable(line) + "\n")));
    ensure!(output.status.success(), "it failed with {}", output.status);
    Ok(Stream::read(&input::text(output.stdout.as_slice())?)?.into_manifests())
}
