//! The command line: its flags, and the choice of what runs.

mod flags;
mod help;
mod lists;
mod prompt;

use std::ffi::OsString;
use std::io::IsTerminal;

use anyhow::{Result, anyhow};

use crate::console::{self, succeed};
use crate::host::pipe::{check, filter, fleet};
use crate::host::{argocd, chart, flux, gate, helm};
use crate::model::status::FAILED;
use crate::recreation::prune::{self, Pruning};
use crate::recreation::{job, recreate, restore};
use crate::report::rules;
use crate::run::GivenFlags;
use crate::session::{self, StandIn};
use flags::{Cli, Command, Integration};

/// Runs the program with the process's arguments, and gives its exit status.
pub fn run() -> u8 {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    dispatch(&arguments).unwrap_or_else(|error| {
        console::tell_error(&error);
        FAILED
    })
}

fn dispatch(arguments: &[OsString]) -> Result<u8> {
    if let Some(status) = helm::run_if_called_by_helm(arguments, flags::UNDER_HELM) {
        return status;
    }
    let cli = match Cli::read(arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return Err(error.into()),
        Err(help) => return succeed(&help.to_string()),
    };
    let given = &GivenFlags::from(cli.shared);
    match cli.command {
        None if arguments.is_empty() && std::io::stdin().is_terminal() => {
            succeed(&Cli::definition().render_help().to_string())
        }
        None => filter::run(given),
        Some(Command::Check { paths, output, contexts }) if contexts.is_empty() => check::check(given, &paths, output),
        Some(Command::Check { paths, output, contexts }) => fleet::check(given, &paths, output, &contexts),
        Some(Command::Snapshot { paths, include_secrets }) => check::snapshot(given, &paths, include_secrets),
        Some(Command::Recreate { paths, dry_run, plan, job }) => {
            recreate::run(given, &job.operator(plan), &paths, dry_run)
        }
        Some(Command::Job { intent, backup_dir }) => job::run::run(given, &intent, &backup_dir),
        Some(Command::Restore { backup, dry_run, plan }) => restore::run(given, &plan.into(), &backup, dry_run),
        Some(Command::Status { list, backup_dir }) => lists::status(given, &list, backup_dir.as_deref()),
        Some(Command::PruneBackups { names, older_than, dry_run, backup_dir }) => {
            let backup_dir = backup_dir.as_deref();
            prune::run(given, &Pruning { names: &names, older_than, backup_dir, is_dry_run: dry_run })
        }
        Some(Command::Pins { list, fail }) => lists::pins(given, &list, fail),
        Some(Command::Rules { kind, output }) => print_rules(given, kind.as_deref(), output),
        Some(Command::Flux(flags)) => flux::run(given, &flags),
        Some(Command::Argocd(flags)) => argocd::run(given, &flags),
        Some(Command::Chart(flags)) => chart::run(given, &flags),
        Some(Command::Gate(flags)) => gate::run(given, flags),
        Some(Command::Install { integration: Integration::Helm { helm4_only } }) => helm::install::run(helm4_only),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::definition(), "holdfast", &mut script);
            succeed(&String::from_utf8(script)?)
        }
    }
}

fn print_rules(given: &GivenFlags, kind: Option<&str>, format: rules::RulesFormat) -> Result<u8> {
    let request = session::read_request(given)?;
    let version = request.policy.kube_version.or(StandIn::of(&request)?.and_then(|file| file.live.version));
    succeed(&rules::render(kind, version, format).map_err(|problem| anyhow!(problem))?)
}
