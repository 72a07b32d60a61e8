//! Words an outcome as an admission response, within the sizes that the API server and its clients keep.

use kube::core::admission::AdmissionResponse;

use super::judge::Pending;
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;
use crate::report::{self, Setting};

/// The refusal ends up in a HelmRelease's status and in events.
const MAX_MESSAGE_BYTES: usize = 4000;
/// The API server cuts a longer warning, and drops all that are past 4096 characters together.
const MAX_WARNING_CHARS: usize = 256;
const MAX_WARNINGS: usize = 15;

const WAY_OUT: &str = "The gate changes nothing: give those flags to `helm holdfast` or `holdfast flux`. It takes \
                       consent and skips from its own policy alone.";

/// What became of a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// It is no upgrade and no rollback.
    Ignored,
    Passed,
    Refused,
    /// It would be refused, but for `--warn-only`.
    Warned,
    /// It passes although some of it, or all, could not be judged.
    Unchecked,
}

impl Decision {
    pub(super) const ALL: [Self; 5] = [Self::Ignored, Self::Passed, Self::Refused, Self::Warned, Self::Unchecked];

    pub(super) fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// `response` allows the request so far.
pub(super) fn of(
    mut response: AdmissionResponse,
    pending: &Pending,
    judged: Result<Outcome, String>,
    warn_only: bool,
) -> (Decision, AdmissionResponse) {
    let verb = if pending.is_rollback { "rollback" } else { "upgrade" };
    let what = format!("the {verb} of release {}/{}", pending.release.namespace, pending.release.name);
    let (decision, lines) = match judged {
        Err(why) => (Decision::Unchecked, vec![format!("{what} passes unchecked: {why}")]),
        Ok(outcome) if outcome.exit_code() == 0 => doubts(&what, &outcome),
        Ok(outcome) if warn_only => {
            let opening = format!("{what} would be refused, but the gate only warns.");
            (Decision::Warned, [opening].into_iter().chain(blocks(&outcome).concat().lines().map(Into::into)).collect())
        }
        Ok(outcome) => {
            response = response.deny(refusal(&what, &outcome));
            response.result.code = http::StatusCode::FORBIDDEN.as_u16();
            return (Decision::Refused, response);
        }
    };
    let warning =
        |line: String| format!("holdfast: {}", printable(line.trim())).chars().take(MAX_WARNING_CHARS).collect();
    let warnings = Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty()).take(MAX_WARNINGS).map(warning));
    response.warnings = (!warnings.is_empty()).then_some(warnings);
    (decision, response)
}

/// What a passing upgrade was not checked for.
fn doubts(what: &str, outcome: &Outcome) -> (Decision, Vec<String>) {
    let unchecked = outcome.objects.iter().filter(|object| object.is_unchecked()).map(|object| {
        let why = object.findings.first().map(|finding| finding.reason.as_str());
        format!("{} could not be checked. {}", object.id, why.unwrap_or_default())
    });
    let lines = Vec::from_iter(unchecked.chain(outcome.concerns.iter().map(|(_, note)| note.clone())));
    if lines.is_empty() {
        return (Decision::Passed, lines);
    }
    (Decision::Unchecked, [format!("{what} passes partly unchecked.")].into_iter().chain(lines).collect())
}

/// The diagnostic of each object that stops the upgrade.
fn blocks(outcome: &Outcome) -> Vec<String> {
    let stops = report::entries(outcome).filter(|entry| entry.action == Action::Abort);
    stops.map(|entry| format!("\n{}", report::text::entry(entry, false))).collect()
}

fn refusal(what: &str, outcome: &Outcome) -> String {
    let summary = report::summary(outcome, &Setting::default());
    let mut message = format!("holdfast stopped {} before its first write. {summary}\n", printable(what));
    let (blocks, room) = (blocks(outcome), MAX_MESSAGE_BYTES - WAY_OUT.len() - 100);
    let mut shown = 0;
    for block in &blocks {
        if message.len() + block.len() > room && shown > 0 {
            break;
        }
        message.push_str(block);
        shown += 1;
    }
    if message.len() > room {
        message.truncate(message.floor_char_boundary(room));
        message.push_str("…\n");
    }
    if shown < blocks.len() {
        message.push_str(&format!("\n{} more objects do not fit here.\n", blocks.len() - shown));
    }
    format!("{message}\n{WAY_OUT}")
}
