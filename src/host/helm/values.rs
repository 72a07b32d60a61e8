//! Values that come from a pipe can be read only once, and `helm holdfast` may render a chart several times.

use std::io::Write;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::command_line::{CommandLine, Flag};
use crate::input;

/// Copies each piped source of values to a private file, which takes its place in `words`. The files last as long as
/// the result does.
pub(super) fn spool(words: &mut [String]) -> Result<Vec<NamedTempFile>> {
    let mut files = Vec::new();
    let line = CommandLine::read(words, &|_| false);
    for flag in line.flags.iter().filter(|flag| reads_files(flag)) {
        let Some(given) = &flag.value else { continue };
        let mut sources = Vec::new();
        for item in given.split(',') {
            let source = source_of(flag, item);
            if !is_pipe(source) {
                sources.push(item.to_owned());
                continue;
            }
            let text = match source.trim() {
                "-" => input::text(std::io::stdin().lock()).context("cannot read the values on stdin")?,
                _ => input::file(source.as_ref())?,
            };
            let mut file = NamedTempFile::with_prefix("holdfast-").context("cannot make a temporary file")?;
            file.write_all(text.as_bytes())?;
            sources.push(format!("{}{}", &item[..item.len() - source.len()], file.path().display()));
            files.push(file);
        }
        // The value ends the flag's last word, however the flag is spelt.
        let word = &mut words[flag.words.end - 1];
        word.replace_range(word.len() - given.len().., &sources.join(","));
    }
    Ok(files)
}

/// Whether Helm reads any values from a pipe.
pub(super) fn has_pipe(words: &[String]) -> bool {
    let line = CommandLine::read(words, &|_| false);
    line.flags
        .iter()
        .filter(|flag| reads_files(flag))
        .any(|flag| flag.value.as_deref().unwrap_or_default().split(',').any(|item| is_pipe(source_of(flag, item))))
}

fn reads_files(flag: &Flag) -> bool {
    flag.name == "values" || flag.name == "set-file"
}

fn source_of<'a>(flag: &Flag, item: &'a str) -> &'a str {
    if flag.name == "values" { item } else { item.split_once('=').map_or("", |(_, path)| path) }
}

fn is_pipe(source: &str) -> bool {
    let is_special = std::fs::metadata(source).is_ok_and(|file| !file.is_file() && !file.is_dir());
    is_special || source.trim() == "-" || source == "/dev/stdin"
}
