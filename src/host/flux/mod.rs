//! `holdfast flux`. Flux's controllers run no programs, so pins become patches that are committed with its objects.

mod carrier;
mod change;
mod chart;
mod entry;
mod flags;
mod installed;
mod kustomization;
mod operations;
mod patch;
mod plan;
mod pruned;
mod recreation;
mod release;
mod repo;
mod report;
mod request;
mod secrecy;
mod single;
mod stamps;
mod substitute;
mod template;
mod uninstall;
mod upgrade;
mod values;
mod variables;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::judge::CheckError;
use crate::render::program::MissingProgram;
use crate::report::Rerun;
use crate::run::{GivenFlags, Request};
use crate::session::{self, Session, StandIn};

pub(crate) use flags::FluxFlags;

pub(crate) fn run(given: &GivenFlags, flags: &FluxFlags) -> Result<u8> {
    match (&flags.release, flags.repo.as_ref().zip(flags.path.as_ref())) {
        _ if flags.output.is_some() && !flags.checks() => bail!("--output needs --check"),
        (Some(file), _) => single::run(given, flags, file),
        (None, Some((top, path))) => repo::run(given, flags, top, path),
        (None, None) => bail!("give --release FILE, or --repo DIR with --path DIR"),
    }
}

/// A session that is aimed at no release yet. Its advice is a command that writes the pins, since a check would only
/// find them missing.
fn open_session(request: Request, stand_in: Option<StandIn>, flags: &FluxFlags) -> Result<Session> {
    let mut session = Session::blank(session::access_of(&request)?, stand_in, request)?;
    session.style.recreate_command = String::new();
    if let Rerun::Command(command) = &mut session.style.rerun
        && flags.checks()
    {
        *command = command.clone().without("--output").without("-o").without_switch("--check").with(["--in-place"]);
    }
    Ok(session)
}

/// Why one thing cannot be followed. A program that is missing, or a misspelt policy, fails the whole run.
fn reason(error: anyhow::Error) -> Result<String> {
    if error.is::<MissingProgram>() || matches!(error.downcast_ref(), Some(CheckError::Policy(_))) {
        Err(error)
    } else {
        Ok(format!("{error:#}"))
    }
}

/// Replaces a file's content in one step, through a link if it is one, and keeps its mode.
fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let mut next = NamedTempFile::new_in(path.parent().context("it is in no folder")?)?;
    next.write_all(text.as_bytes())?;
    next.as_file().set_permissions(path.metadata()?.permissions())?;
    next.as_file().sync_all()?;
    next.persist(&path)?;
    Ok(())
}
