//! Words an outcome as an admission response, within the sizes that the API server and its clients keep.

use kube::core::admission::AdmissionResponse;

use super::judge::PendingRelease;
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;
use crate::model::status::{Concern, PASSED, REFUSED};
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
pub(super) enum GateDecision {
    /// It is no upgrade and no rollback.
    Ignored,
    Passed,
    Refused,
    /// It would be refused, but for `--warn-only`.
    Warned,
    /// It passes although some of it, or all, could not be judged.
    Unchecked,
}

impl GateDecision {
    pub(super) const ALL: [Self; 5] = [Self::Ignored, Self::Passed, Self::Refused, Self::Warned, Self::Unchecked];

    pub(super) fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// `response` allows the request so far.
pub(super) fn of(
    mut response: AdmissionResponse,
    pending: &PendingRelease,
    judged: Result<Outcome, String>,
    warn_only: bool,
) -> (GateDecision, AdmissionResponse) {
    let verb = if pending.is_rollback { "rollback" } else { "upgrade" };
    let what = format!("the {verb} of release {}/{}", pending.release.namespace, pending.release.name);
    let (decision, lines) = match judged {
        Err(why) => (GateDecision::Unchecked, vec![format!("{what} passes unchecked: {why}")]),
        Ok(outcome) if outcome.exit_code() != REFUSED => doubts(&what, &outcome),
        Ok(outcome) if warn_only => {
            let opening = format!("{what} would be refused, but the gate only warns.");
            (
                GateDecision::Warned,
                [opening].into_iter().chain(blocks(&outcome).concat().lines().map(Into::into)).collect(),
            )
        }
        Ok(outcome) => {
            response = response.deny(refusal(&what, &outcome));
            response.result.code = http::StatusCode::FORBIDDEN.as_u16();
            return (GateDecision::Refused, response);
        }
    };
    let warning =
        |line: String| format!("holdfast: {}", printable(line.trim())).chars().take(MAX_WARNING_CHARS).collect();
    let warnings = Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty()).take(MAX_WARNINGS).map(warning));
    response.warnings = (!warnings.is_empty()).then_some(warnings);
    (decision, response)
}

/// What a passing upgrade was not checked for. The gate fails open, so that includes what it failed to look at.
fn doubts(what: &str, outcome: &Outcome) -> (GateDecision, Vec<String>) {
    let unchecked = outcome.objects.iter().filter(|object| object.is_unchecked()).map(|object| {
        let why = object.findings.first().map(|finding| finding.reason.as_str());
        format!("{} could not be checked. {}", object.id, why.unwrap_or_default())
    });
    let lines = Vec::from_iter(unchecked.chain(outcome.concerns.iter().map(|(_, note)| note.clone())));
    if lines.is_empty() && outcome.exit_code() == PASSED {
        return (GateDecision::Passed, lines);
    }
    (GateDecision::Unchecked, [format!("{what} passes partly unchecked.")].into_iter().chain(lines).collect())
}

/// Each note that stops the upgrade, and the diagnostic of each object that does.
fn blocks(outcome: &Outcome) -> Vec<String> {
    let refusals = outcome.concerns.iter().filter(|(concern, _)| *concern == Concern::Refusal);
    let notes = refusals.map(|(_, note)| format!("\n{}\n", printable(note)));
    let stops = report::entries(outcome).filter(|entry| entry.action == Action::Abort);
    notes.chain(stops.map(|entry| format!("\n{}", report::text::entry(entry, false)))).collect()
}

fn refusal(what: &str, outcome: &Outcome) -> String {
    let mut message = format!("holdfast stopped {} before its first write.", printable(what));
    // The summary counts objects, and a note may be all that stops the upgrade.
    if report::entries(outcome).any(|entry| entry.action == Action::Abort) {
        message.push_str(&format!(" {}", report::summary(outcome, &Setting::default())));
    }
    message.push('\n');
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(concern: Concern, warn_only: bool) -> (GateDecision, AdmissionResponse) {
        let labels = json!({"owner": "helm", "name": "app", "status": "pending-upgrade"});
        let record = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": labels}});
        let pending = PendingRelease::of(record, "shop").expect("it is the record of an upgrade");
        let mut outcome = Outcome::default();
        outcome.raise(concern, "A move is unfinished.");
        let mut response = AdmissionResponse::invalid("");
        response.allowed = true;
        of(response, &pending, Ok(outcome), warn_only)
    }

    #[test]
    fn a_refusal_that_is_no_objects_is_refused_with_its_note() {
        let (decision, response) = answer(Concern::Refusal, false);
        assert_eq!((decision, response.allowed), (GateDecision::Refused, false));
        assert!(response.result.message.contains("first write.\n\nA move is unfinished."), "{response:?}");

        let (decision, response) = answer(Concern::Refusal, true);
        assert_eq!((decision, response.allowed), (GateDecision::Warned, true));
        assert_eq!(response.warnings.unwrap_or_default()[1], "holdfast: A move is unfinished.");
    }

    #[test]
    fn a_failure_to_look_passes_with_its_note_as_a_warning() {
        let (decision, response) = answer(Concern::Failure, false);
        assert_eq!((decision, response.allowed), (GateDecision::Unchecked, true));
        assert_eq!(response.warnings.unwrap_or_default()[1], "holdfast: A move is unfinished.");
    }
}
