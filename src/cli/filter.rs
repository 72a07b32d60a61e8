//! The filter: a stream in, and either the whole stream or nothing out.

use anyhow::{Context, Result};

use super::args::Shared;
use super::session::Session;
use super::{console, input, krm};
use crate::host::krm::Call;
use crate::judge::CheckError;
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::Outcome;

/// Reading this many bytes takes long enough to connect meanwhile.
const LARGE: usize = 128 << 10;

/// Filters stdin to stdout.
pub(super) fn run(shared: &Shared) -> Result<u8> {
    let text = input::stdin()?;
    // A function's config can name another cluster, or none.
    let mut early =
        (text.len() >= LARGE && !text.contains("ResourceList")).then(|| Session::new(shared)).transpose()?;
    early.iter_mut().for_each(Session::warm_up);
    let mut stream = Stream::read_to_judge(&text).context(input::STDIN)?;
    if let Some(call) = Call::of(&text, &mut stream)? {
        return krm::run(shared, call);
    }
    let mut session = early.map_or_else(|| Session::new(shared), Ok)?;
    let mut outcome = judge(&mut session, stream.manifests())?;
    let edits = outcome.edits();
    let unreadable = stream.unreadable_after(&edits).into_iter().map(|place| format!("{}: {place}.", input::STDIN));
    input::refuse_unreadable(&Vec::from_iter(unreadable), &mut outcome, &session)?;
    console::tell(&session.diagnostics(&outcome));
    let status = outcome.exit_code();
    if status == 0 {
        console::print_pieces(stream.write_pieces(&edits))?;
    }
    // The process ends here, and freeing each value would take a tenth of its time.
    std::mem::forget((stream, session, outcome, edits));
    Ok(status)
}

/// Judges manifests that are on their way to an applier.
pub(super) fn judge(session: &mut Session, manifests: &[Manifest]) -> Result<Outcome> {
    session.style.filtering = true;
    session.settings.advises = true;
    session.check(manifests).map_err(|error| match error.downcast_ref() {
        Some(&CheckError::Input { index, .. }) => {
            let source = manifests[index].source.as_ref();
            error.context(source.map_or(input::STDIN.to_owned(), |source| format!("{} ({source})", input::STDIN)))
        }
        _ => error,
    })
}
