//! What every command that deletes has: its flags, its question, its Leases, and the commands that it prints.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::session::Session;
use super::{REFUSED, console};
use crate::cluster::Cluster;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::words::shell_word;
use crate::recreate::lease::Lease;
use crate::recreate::{Api, Revision, Store};

const DEFAULT_WAIT: Duration = Duration::from_secs(120);
const TERMINAL: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

// What every command that deletes takes.
#[derive(Clone, Debug, clap::Args)]
pub(super) struct Deleting {
    /// Carry the plan out without asking
    #[arg(long, help_heading = "Recreation")]
    pub(super) yes: bool,
    /// The most time to wait for one object to go [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, help_heading = "Recreation")]
    wait: Option<Duration>,
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Recreating {
    #[command(flatten)]
    pub(super) deleting: Deleting,
    /// Where backups are kept [default: holdfast/backups in the user's state folder]
    #[arg(long, value_name = "FOLDER", help_heading = "Recreation")]
    backup_dir: Option<PathBuf>,
}

/// The Leases that a run holds.
#[derive(Default)]
pub(super) struct Leases(Vec<Lease>);

impl Leases {
    /// Takes those that it does not hold yet, and tells whether it now has them all.
    pub(super) fn take(&mut self, api: &Api, session: &Session, ids: BTreeSet<ObjectId>) -> Result<bool> {
        for id in &ids {
            if self.0.iter().all(|held| held.id != *id) {
                self.0.extend(Lease::take(api, &session.access, id)?);
            }
        }
        Ok(ids.iter().all(|id| self.0.iter().any(|held| held.id == *id)))
    }
}

/// Whether the operator has named an object that a restore would remove.
pub(super) fn has_consent(session: &Session, object: &Value) -> bool {
    session.settings.has_consent(&ObjectId::of(object), object, &[FieldPath::default()])
}

/// Whether the operator lets the finalizers of an object be cleared.
pub(super) fn clears_finalizers(session: &Session, object: &Value) -> bool {
    session.settings.disposal_for(object, &[FieldPath::default()]).1
}

impl Recreating {
    pub(super) fn store(&self) -> Result<Store> {
        Store::new(self.backup_dir.as_deref())
    }
}

impl Deleting {
    pub(super) fn api<'a>(&self, session: &'a Session, secrets: Vec<Value>) -> Api<'a> {
        let cluster = session.cluster.as_ref().expect("`connect` has come first");
        let mut api = Api::new(cluster, self.wait.unwrap_or(DEFAULT_WAIT), secrets, console::tell);
        api.kubectl_flags = with_words(String::new(), cluster_flags(session, "--context"));
        api
    }

    /// Asks the terminal itself, since stdin may hold the manifests.
    pub(super) fn confirm(&self) -> Result<ControlFlow<u8>> {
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

/// Connects a command that deletes, which no file can stand in for. From here on the run names its context, to every
/// program that it starts and in every command that it prints.
pub(super) fn connect(session: &mut Session) -> Result<()> {
    ensure!(!session.is_offline(), "this command needs the cluster itself; leave out --live and --previous");
    session.connect()?;
    session.access.context = session.cluster.as_ref().and_then(Cluster::named_context).map(str::to_owned);
    Ok(())
}

/// Helm's arguments for going back to a revision, in the session's cluster.
pub(super) fn rollback_words(to: &Revision, session: &Session) -> Vec<String> {
    let words = ["rollback", &to.release, &to.revision.to_string(), "--namespace", &to.namespace];
    words.map(str::to_owned).into_iter().chain(cluster_flags(session, "--kube-context")).collect()
}

pub(super) fn rollback_command(to: &Revision, session: &Session) -> String {
    with_words("helm".to_owned(), rollback_words(to, session))
}

/// The flags that chose the cluster, for another command.
pub(super) fn cluster_flags(session: &Session, context_flag: &str) -> Vec<String> {
    let kubeconfig = session.access.kubeconfig.iter().map(|path| ["--kubeconfig".into(), path.display().to_string()]);
    let context = session.access.context.iter().map(|name| [context_flag.to_owned(), name.clone()]);
    kubeconfig.chain(context).flatten().collect()
}

pub(super) fn with_words(command: String, words: Vec<String>) -> String {
    words.iter().fold(command, |line, word| format!("{line} {}", shell_word(word)))
}

/// Writes lines to stderr, and gives the status back.
pub(super) fn tell(text: &str, status: u8) -> u8 {
    console::tell(&text.lines().map(|line| crate::model::redact::printable(line) + "\n").collect::<String>());
    status
}
