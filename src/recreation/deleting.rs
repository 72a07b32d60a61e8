//! What every command that deletes has: its flags, its question, its Leases, and the commands that it prints.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::console;
use crate::model::command::ShellCommand;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::status::REFUSED;
use crate::recreate::lease::Lease;
use crate::recreate::{Api, Store};
use crate::session::Session;

const DEFAULT_WAIT: Duration = Duration::from_secs(120);
const TERMINAL: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

// What every command that deletes takes.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Deleting {
    /// Carry the plan out without asking
    #[arg(long, help_heading = "Recreation")]
    pub(crate) yes: bool,
    /// The most time to wait for one object to go [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, help_heading = "Recreation")]
    wait: Option<Duration>,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Recreating {
    #[command(flatten)]
    pub(crate) deleting: Deleting,
    /// Where backups are kept [default: holdfast/backups in the user's state folder]
    #[arg(long, value_name = "FOLDER", help_heading = "Recreation")]
    backup_dir: Option<PathBuf>,
}

/// The Leases that a run holds.
#[derive(Default)]
pub(crate) struct Leases(Vec<Lease>);

impl Leases {
    /// Takes those that it does not hold yet, and tells whether it now has them all.
    pub(crate) fn take(&mut self, api: &Api, session: &Session, ids: BTreeSet<ObjectId>) -> Result<bool> {
        for id in &ids {
            if self.0.iter().all(|held| held.id != *id) {
                self.0.extend(Lease::take(api, session.access(), id)?);
            }
        }
        Ok(ids.iter().all(|id| self.0.iter().any(|held| held.id == *id)))
    }
}

/// Whether the operator has named an object that a restore would remove.
pub(crate) fn has_consent(session: &Session, object: &Value) -> bool {
    session.request().has_consent(&ObjectId::of(object), object, &[FieldPath::default()])
}

/// Whether the operator lets the finalizers of an object be cleared.
pub(crate) fn clears_finalizers(session: &Session, object: &Value) -> bool {
    session.request().policy.disposal_for(object, &[FieldPath::default()]).1
}

impl Recreating {
    pub(crate) fn store(&self) -> Result<Store> {
        Store::new(self.backup_dir.as_deref())
    }
}

impl Deleting {
    pub(crate) fn api<'a>(&self, session: &'a Session, secrets: Vec<Value>) -> Api<'a> {
        let cluster = session.cluster().expect("`connect` has come first");
        let mut api = Api::new(cluster, self.wait.unwrap_or(DEFAULT_WAIT), secrets, console::tell);
        api.kubectl_flags = session
            .request()
            .target
            .cluster
            .aim(ShellCommand::new(&[""]))
            .to_string()
            .trim_start_matches("''")
            .to_owned();
        api
    }

    /// Asks the terminal itself, since stdin may hold the manifests.
    pub(crate) fn confirm(&self) -> Result<ControlFlow<u8>> {
        if self.yes {
            return Ok(ControlFlow::Continue(()));
        }
        let unattended = "there is no terminal to ask on; add --yes to carry the plan out. Nothing was changed";
        ensure!(std::io::stderr().is_terminal(), unattended);
        let terminal = std::fs::File::open(TERMINAL).context(unattended)?;
        console::tell("Carry this out? [y/N] ");
        let mut answer = String::new();
        BufReader::new(terminal).read_line(&mut answer).context("cannot read the answer")?;
        Ok(match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => ControlFlow::Continue(()),
            _ => ControlFlow::Break(tell("Nothing was changed.", REFUSED)),
        })
    }
}

/// Writes lines to stderr, and gives the status back.
pub(crate) fn tell(text: &str, status: u8) -> u8 {
    console::tell(&text.lines().map(|line| crate::model::redact::printable(line) + "\n").collect::<String>());
    status
}
