//! Values that come from a pipe can be read only once, and `helm holdfast` may render a chart several times.

use std::io::Write;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::cli::input;
use crate::host::helm::CommandLine;

/// Copies each piped source of values to a private file, which takes its place in `words`. The files last as long as
/// the result does.
pub(super) fn spool(words: &mut [String]) -> Result<Vec<NamedTempFile>> {
    let mut files = Vec::new();
    let line = CommandLine::read(words, &|_| false);
    for flag in line.flags.iter().filter(|flag| ["values", "set-file"].contains(&&*flag.name)) {
        let Some(given) = &flag.value else { continue };
        let mut sources = Vec::new();
        for item in given.split(',') {
            let source = if flag.name == "values" { item } else { item.split_once('=').map_or("", |(_, path)| path) };
            let is_pipe = std::fs::metadata(source).is_ok_and(|file| !file.is_file() && !file.is_dir());
            let text = match source.trim() {
                "-" => input::text(std::io::stdin().lock()).context("cannot read the values on stdin")?,
                _ if is_pipe || source == "/dev/stdin" => input::file(source.as_ref())?,
                _ => {
                    sources.push(item.to_owned());
                    continue;
                }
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
