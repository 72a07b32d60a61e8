//! `holdfast restore`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::deleting::{Deleting, Leases, clears_finalizers, has_consent, tell};
use crate::console;
use crate::model::status::REFUSED;
use crate::recreate::{Extent, Journal, Restoration, Revision, Store, interrupt, run_name};
use crate::run::GivenFlags;
use crate::session::Session;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The file that a recreation saved, or the name of a run that has not ended
    backup: PathBuf,
    /// Show the plan, and change nothing
    #[arg(long, help_heading = "Recreation")]
    dry_run: bool,
    #[command(flatten)]
    deleting: Deleting,
}

pub(crate) fn run(given: &GivenFlags, flags: &Flags) -> Result<u8> {
    let is_name = flags.backup.extension().is_none() && flags.backup.iter().count() == 1 && !flags.backup.exists();
    let saved = if is_name { None } else { Some(Journal::open(&flags.backup)?) };
    let session = Session::open(crate::session::read_request(given)?)?;
    session.required_cluster()?;
    let mut journal = match saved {
        Some(journal) => journal,
        None => find_run(&session, flags)?,
    };
    journal.backup.migration.renew_clearing(|claim| clears_finalizers(&session, claim));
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
        .carry_out(&api, &mut journal, session.request().policy.clear_finalizers)
        .context("the restore has not ended; it is safe to run again")?;
    let next =
        |to: &Revision| format!("\nTo take the rest of the release back:  {}", session.request().rollback_command(to));
    let next = journal.backup.rollback.as_ref().map(next).unwrap_or_default();
    Ok(match restoration.is_complete() {
        true => tell(&format!("The old objects are in place.{next}"), 0),
        false => tell("The other objects are in place.", REFUSED),
    })
}

/// Takes over an unfinished run from its copy in the cluster, so that any machine can undo it.
fn find_run(session: &Session, flags: &Flags) -> Result<Journal> {
    let (name, namespace) = (flags.backup.to_string_lossy(), session.namespace());
    let api = flags.deleting.api(session, Vec::new());
    let found = Store::new(None)?.unfinished(&api, &[namespace.clone()].into())?;
    if let Some((path, backup)) = found.runs.into_iter().find(|(path, _)| run_name(path) == name) {
        return Journal::resume(&path, backup);
    }
    ensure!(!found.hidden.contains(&namespace), "finding a run takes `list` on secrets in namespace {namespace}");
    bail!("there is no file {name}, and no unfinished run of that name in namespace {namespace}")
}
