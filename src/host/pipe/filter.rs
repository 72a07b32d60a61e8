//! The filter: a stream in, and either the whole stream or nothing out.

use anyhow::{Context, Result};

use crate::host::krm::{self, Call};
use crate::judge::CheckError;
use crate::manifest::{Manifest, Stream};
use crate::model::outcome::Outcome;
use crate::run::GivenFlags;
use crate::session::{self, Session};
use crate::{console, input};

/// Reading this many bytes takes long enough to connect meanwhile.
const LARGE: usize = 128 << 10;

/// Filters stdin to stdout.
pub(crate) fn run(given: &GivenFlags) -> Result<u8> {
    let text = input::stdin()?;
    let mut early = None;
    // A function's config can name another cluster, or none.
    if text.len() >= LARGE && !text.contains("ResourceList") {
        early.insert(open(given)?).warm_up();
    }
    let mut stream = Stream::read_to_judge(&text).context(input::STDIN)?;
    if let Some(call) = Call::of(&text, &mut stream)? {
        return krm::native::run(given, call);
    }
    let mut session = early.map_or_else(|| open(given), Ok)?;
    let mut outcome = judge(&mut session, stream.manifests())?;
    let edits = outcome.edits();
    let unreadable = stream.unreadable_after(&edits).into_iter().map(|place| format!("{}: {place}.", input::STDIN));
    outcome.refuse_unreadable(&Vec::from_iter(unreadable));
    session.write_outcome(&outcome)?;
    console::tell(&session.diagnostics(&outcome));
    let status = outcome.exit_code();
    if status == 0 {
        console::print_pieces(stream.write_pieces(&edits))?;
    }
    // The process ends here, and freeing each value would take a tenth of its time.
    std::mem::forget((stream, session, outcome, edits));
    Ok(status)
}

fn open(given: &GivenFlags) -> Result<Session> {
    Session::open(session::read_request(given)?.advising())
}

/// Judges manifests that are on their way to an applier.
pub(in crate::host) fn judge(session: &mut Session, manifests: &[Manifest]) -> Result<Outcome> {
    session.style.filtering = true;
    session.check(manifests).map_err(|error| match error.downcast_ref() {
        Some(&CheckError::Input { index, .. }) => {
            let source = manifests[index].source.as_ref();
            error.context(source.map_or(input::STDIN.to_owned(), |source| format!("{} ({source})", input::STDIN)))
        }
        _ => error,
    })
}
