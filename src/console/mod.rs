//! Writes to stdout and stderr without panicking, and decides on colour.

pub(crate) mod verbose;

use std::io::{BufWriter, IsTerminal, Write};

use anyhow::{Context, Result};
use terminal_size::{Width, terminal_size};

use crate::model::redact::printable;
pub(crate) use crate::report::text::{error as error_line, warning as warning_line};
use crate::report::wrap;

/// Writes a command's whole result to stdout.
pub(crate) fn print(text: &str) -> Result<()> {
    print_pieces([text])
}

/// [`print`], for a command that ends with that. It gives the status.
pub(crate) fn succeed(text: &str) -> Result<u8> {
    print(text).map(|()| 0)
}

/// [`print`], for a result that is too large to be joined first.
pub(crate) fn print_pieces(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    let written = pieces.into_iter().try_for_each(|piece| stdout.write_all(piece.as_ref().as_bytes()));
    written.and_then(|()| stdout.flush()).context("cannot write to stdout")
}

/// Writes diagnostics that are already printable. If stderr is closed, there is nowhere left to say so.
pub(crate) fn tell(text: &str) {
    let _ = std::io::stderr().write_all(fit(text.to_owned(), std::io::stderr()).as_bytes());
}

/// Text for people, wrapped if stdout is a terminal.
pub(crate) fn fit_to_stdout(text: String) -> String {
    fit(text, std::io::stdout())
}

/// A log or a pipe gets whole lines, which a search can find.
fn fit(text: String, stream: impl IsTerminal) -> String {
    match stream.is_terminal().then(terminal_size).flatten() {
        Some((Width(width), _)) => wrap::to_width(&text, width.into()),
        None => text,
    }
}

/// Writes lines to stderr, with nothing in them that a terminal would act on.
pub(crate) fn say(text: &str) {
    tell(&String::from_iter(text.lines().map(|line| printable(line) + "\n")));
}

pub(crate) fn tell_error(error: &anyhow::Error) {
    tell(&error_text(error, stderr_has_colour()));
}

pub(crate) fn warn(text: &str) {
    tell(&warning_line(text, stderr_has_colour()));
}

pub(crate) fn stdout_has_colour() -> bool {
    std::io::stdout().is_terminal() && wants_colour()
}

pub(crate) fn stderr_has_colour() -> bool {
    std::io::stderr().is_terminal() && wants_colour()
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// An error with its causes, safe for a terminal.
pub(crate) fn error_text(error: &anyhow::Error, colour: bool) -> String {
    match error.downcast_ref::<clap::Error>() {
        Some(usage) => usage.to_string().lines().map(|line| printable(line) + "\n").collect(),
        None => error_line(&format!("{error:#}"), colour),
    }
}
