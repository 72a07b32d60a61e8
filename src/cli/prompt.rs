//! The question before a plan is carried out.

use std::io::{BufRead, BufReader, IsTerminal};

use anyhow::{Context, Result, ensure};

use crate::console;

const TERMINAL: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };
const UNATTENDED: &str = "there is no terminal to ask on; add --yes to carry the plan out. Nothing was changed";

/// Asks the terminal itself, since stdin may hold the manifests.
pub(super) fn agrees() -> Result<bool> {
    ensure!(std::io::stderr().is_terminal(), UNATTENDED);
    let terminal = std::fs::File::open(TERMINAL).context(UNATTENDED)?;
    console::tell("Carry this out? [y/N] ");
    let mut answer = String::new();
    BufReader::new(terminal).read_line(&mut answer).context("cannot read the answer")?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
