//! Runs another program, and shows no Secret's value of what it says.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::model::object::ObjectId;
use crate::model::redact::Redactor;

/// A fault of the machine, and not of what was to be rendered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot run {0}")]
pub(crate) struct MissingProgram(pub(super) String);

/// The output of a program that must succeed.
pub(crate) fn run(command: &mut Command, redactor: &Redactor) -> Result<String> {
    stdout(output(command)?, redactor)
}

/// The same, followed by its stderr.
pub(crate) fn run_for_both_streams(command: &mut Command, redactor: &Redactor) -> Result<String> {
    let output = output(command)?;
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    Ok(stdout(output, redactor)? + &stderr)
}

fn output(command: &mut Command) -> Result<Output> {
    // Helm and kustomize are short-lived, and by default spend a third of their time collecting garbage.
    command.env("GOGC", std::env::var_os("GOGC").unwrap_or_else(|| "400".into()));
    let output = command.stdin(Stdio::null()).output();
    output.with_context(|| MissingProgram(command.get_program().display().to_string()))
}

/// Values and manifests hold Secrets.
pub(crate) fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("holdfast-").tempdir().context("cannot make a temporary folder")
}

pub(super) fn stdout(output: Output, redactor: &Redactor) -> Result<String> {
    if !output.status.success() {
        // These programs quote what they could not process.
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        let lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
        let shown = lines.map(|line| redactor.server_text(&ObjectId::default(), line, &[]));
        bail!("{} ({})", shown.collect::<Vec<String>>().join(" "), output.status);
    }
    Ok(String::from_utf8(output.stdout)?)
}
