//! Prints a command's result in the form that `--output` names.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::manifest::Stream;
use crate::model::object::ObjectId;
use crate::report::{self, Format, ReportedObject, Subject, github, json, markdown, text};
use crate::{console, input};

/// The files that the result names are in `folder`.
pub(crate) fn publish(subject: &Subject, format: Format, folder: &Path) -> Result<()> {
    console::print(&match format {
        Format::Text => console::fit_to_stdout(text::of(subject, console::stdout_has_colour())),
        Format::Json => json::text(&json::of(subject)),
        Format::Markdown => markdown::of(subject),
        Format::Github => {
            add_to_summary(&markdown::of(subject))?;
            annotations(subject, folder)
        }
    })
}

fn annotations(subject: &Subject, folder: &Path) -> String {
    let outcomes = match subject {
        Subject::Run(run) => vec![run.outcome],
        Subject::Plan(planned) => vec![planned.run.outcome],
        // Those know their lines.
        Subject::Charts(_) => Vec::new(),
        Subject::Fleet(members) => members.iter().flat_map(|member| &member.result).collect(),
    };
    let mut texts = HashMap::new();
    for file in outcomes.into_iter().flat_map(report::entries).filter_map(|entry| entry.file) {
        if folder.join(file).is_file() {
            texts.entry(file).or_insert_with(|| input::file(&folder.join(file)).unwrap_or_default());
        }
    }
    // A template is seldom YAML, and then has no line to point at.
    let streams = HashMap::<_, _>::from_iter(texts.iter().map(|(file, text)| (*file, Stream::read(text).ok())));
    github::of(subject, &|entry| {
        let file = entry.file?;
        let line = streams.get(file)?.as_ref().and_then(|stream| line_of(stream, entry));
        Some((in_workspace(&folder.join(file))?.to_string_lossy().into_owned(), line))
    })
}

fn line_of(stream: &Stream, entry: &ReportedObject) -> Option<usize> {
    let index = stream.manifests().iter().position(|manifest| {
        let id = ObjectId::of(&manifest.value);
        id == ObjectId { namespace: id.namespace.as_ref().and(entry.id.namespace.clone()), ..entry.id.clone() }
    })?;
    Some(stream.line_of(index, &entry.findings.first().map(|finding| finding.path.clone()).unwrap_or_default()))
}

/// GitHub names files from the top of the checkout, whatever a step's working directory is.
fn in_workspace(file: &Path) -> Option<PathBuf> {
    let top = PathBuf::from(std::env::var_os("GITHUB_WORKSPACE").unwrap_or_else(|| ".".into()));
    let inside = || Some(file.canonicalize().ok()?.strip_prefix(top.canonicalize().ok()?).ok()?.to_owned());
    inside().or_else(|| file.is_relative().then(|| file.to_owned()))
}

/// Adds a page to the job's summary, where there is a job.
fn add_to_summary(markdown: &str) -> Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else { return Ok(()) };
    let file = OpenOptions::new().create(true).append(true).open(&path);
    file.and_then(|mut file| writeln!(file, "{markdown}"))
        .with_context(|| format!("cannot write the job summary {}", path.display()))
}
