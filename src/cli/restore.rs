//! `holdfast restore`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::args::Shared;
use super::deleting::{Deleting, Leases, connect, has_consent, rollback_command, tell};
use super::session::Session;
use super::{REFUSED, console};
use crate::recreate::{Extent, Journal, Restoration, Revision, interrupt};

#[derive(Debug, clap::Args)]
pub(super) struct Flags {
    /// The file that a recreation saved
    backup: PathBuf,
    /// Show the plan, and change nothing
    #[arg(long, help_heading = "Recreation")]
    dry_run: bool,
    #[command(flatten)]
    deleting: Deleting,
}

pub(super) fn run(shared: &Shared, flags: &Flags) -> Result<u8> {
    let mut journal = Journal::open(&flags.backup)?;
    let mut session = Session::new(shared)?;
    connect(&mut session)?;
    let api = flags.deleting.api(&session, journal.backup.secrets());
    let agreed = |object: &Value| journal.backup.displaces(object) || has_consent(&session, object);
    let restoration = Restoration::new(&api, &journal.backup, Extent::Backup, &agreed)?;
    console::tell(&format!("{}\n", restoration.describe(&api.place())));
    if restoration.is_refused() {
        return Ok(tell("Nothing was changed.", REFUSED));
    }
    if flags.dry_run {
        return Ok(tell("This was a dry run. Nothing was changed.", 0));
    }
    if let ControlFlow::Break(status) = flags.deleting.confirm()? {
        return Ok(status);
    }
    let mut leases = Leases::default();
    leases.take(&api, &session, journal.backup.leases())?;
    interrupt::catch();
    restoration
        .carry_out(&api, &mut journal, session.settings.clear_finalizers)
        .context("the restore has not ended; it is safe to run again")?;
    let next = |to: &Revision| format!("\nTo take the rest of the release back:  {}", rollback_command(to, &session));
    let next = journal.backup.rollback.as_ref().map(next).unwrap_or_default();
    Ok(match restoration.is_complete() {
        true => tell(&format!("The old objects are in place.{next}"), 0),
        false => tell("The other objects are in place.", REFUSED),
    })
}
