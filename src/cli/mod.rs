//! The command line: arguments, files and exit statuses.

mod args;
mod check;
mod console;
mod deleting;
mod filter;
mod fleet;
mod flux;
mod gate;
mod github;
mod helm;
mod input;
mod krm;
mod pins;
mod recreate;
mod restore;
mod session;
mod verbose;

use std::ffi::OsString;
use std::io::IsTerminal;

use anyhow::{Result, anyhow};
use clap::CommandFactory;

use crate::model::status::{FAILED, REFUSED};
use crate::report::rules;
use args::{Cli, Command, Integration, Shared};
use session::Session;

/// Runs the program with the process's arguments, and gives its exit status.
pub fn run() -> u8 {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    dispatch(&arguments).unwrap_or_else(|error| {
        console::tell(&console::error_text(&error, console::stderr_has_colour()));
        FAILED
    })
}

fn dispatch(arguments: &[OsString]) -> Result<u8> {
    if let Some(status) = helm::run_if_called_by_helm(arguments) {
        return status;
    }
    let cli = match Cli::read(arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return Err(error.into()),
        Err(help) => return print(&help.to_string()),
    };
    let shared = &cli.shared;
    match cli.command {
        None if arguments.is_empty() && std::io::stdin().is_terminal() => {
            print(&Cli::command().render_help().to_string())
        }
        None => filter::run(shared),
        Some(Command::Check { paths, output, contexts }) if contexts.is_empty() => check::check(shared, &paths, output),
        Some(Command::Check { paths, output, contexts }) => fleet::check(shared, &paths, output, &contexts),
        Some(Command::Snapshot { paths, include_secrets }) => check::snapshot(shared, &paths, include_secrets),
        Some(Command::Recreate(flags)) => recreate::run(shared, &flags),
        Some(Command::Restore(flags)) => restore::run(shared, &flags),
        Some(Command::Pins(flags)) => pins::run(shared, &flags),
        Some(Command::Rules { kind, output }) => rules(shared, kind.as_deref(), output),
        Some(Command::Flux(flags)) => flux::run(shared, &flags),
        Some(Command::Gate(flags)) => gate::run(shared, flags),
        Some(Command::Install { integration: Integration::Helm { helm4_only } }) => helm::install::run(helm4_only),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "holdfast", &mut script);
            print(&String::from_utf8(script)?)
        }
    }
}

fn rules(shared: &Shared, kind: Option<&str>, format: rules::Format) -> Result<u8> {
    print(&rules::render(kind, Session::new(shared)?.live.version, format).map_err(|problem| anyhow!(problem))?)
}

fn print(text: &str) -> Result<u8> {
    console::print(text).map(|()| 0)
}
