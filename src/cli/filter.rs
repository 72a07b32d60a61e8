//! The filter: a stream in, and either the whole stream or nothing out.

use anyhow::{Context, Result};

use super::args::Shared;
use super::session::Session;
use super::{console, input, krm};
use crate::host::krm::Call;
use crate::judge::CheckError;
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::Outcome;

/// Filters stdin to stdout.
pub(super) fn run(shared: &Shared) -> Result<u8> {
    let text = input::stdin()?;
    let stream = Stream::read(&text).context(input::STDIN)?;
    if let Some(call) = Call::of(&text, &stream)? {
        return krm::run(shared, call);
    }
    let mut session = Session::new(shared)?;
    let (outcome, output) = apply_to(&mut session, &stream, stream.manifests())?;
    console::tell(&session.diagnostics(&outcome));
    if let Some(output) = output {
        console::print(&output)?;
    }
    Ok(outcome.exit_code())
}

/// Judges a stream, and gives it back with its pins and marks if it may be applied.
pub(super) fn apply(session: &mut Session, text: &str, hooks: Vec<Manifest>) -> Result<(Outcome, Option<String>)> {
    let stream = Stream::read(text).context(input::STDIN)?;
    apply_to(session, &stream, &[stream.manifests(), &hooks].concat())
}

/// `manifests` are the stream's, and then any that are only to be judged.
fn apply_to(session: &mut Session, stream: &Stream, manifests: &[Manifest]) -> Result<(Outcome, Option<String>)> {
    session.style.filtering = true;
    session.settings.advises = true;
    let outcome = session.check(manifests).map_err(|error| match error.downcast_ref() {
        Some(&CheckError::Input { index, .. }) => {
            let source = manifests[index].source.as_ref();
            error.context(source.map_or(input::STDIN.to_owned(), |source| format!("{} ({source})", input::STDIN)))
        }
        _ => error,
    })?;
    let output = (outcome.exit_code() == 0).then(|| stream.write(&outcome.edits()));
    Ok((outcome, output))
}
