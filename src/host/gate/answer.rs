//! Words an outcome as an admission response, within the sizes that the API server and its clients keep.

use kube::core::admission::AdmissionResponse;
use serde_json::Value;

use super::deletion::ClaimVerdict;
use super::judge::JudgedRelease;
use crate::model::consent;
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;
use crate::model::status::{Concern, PASSED, REFUSED};
use crate::model::words::first_few;
use crate::report::{self, Setting};

/// The refusal ends up in a HelmRelease's status and in events.
const MAX_MESSAGE_BYTES: usize = 4000;
/// The API server cuts a longer warning, and drops all that are past 4096 characters together.
const MAX_WARNING_CHARS: usize = 256;
const MAX_WARNINGS: usize = 15;

const WAY_OUT: &str = "The gate changes nothing: give those flags to `helm holdfast` or `holdfast flux`. Under \
                       Flux, consent takes the kubectl command too. Skips come from the gate's own policy alone.";
const ONLY_WARNS: &str = "the gate only warns";

/// What became of a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GateDecision {
    /// It is no upgrade, no rollback and no deletion of a claim.
    Ignored,
    Passed,
    Refused,
    /// It would be refused, but for `--warn-only` or the failure that it takes back.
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

pub(super) struct Answer {
    pub(super) decision: GateDecision,
    /// One line for the log.
    pub(super) reason: String,
    /// The message of a refusal, or else a warning on each line.
    text: String,
}

impl Answer {
    pub(super) fn unchecked(what: &str, why: String) -> Self {
        Self { decision: GateDecision::Unchecked, text: format!("{what} passes unchecked: {why}"), reason: why }
    }

    fn passed(reason: &str) -> Self {
        Self { decision: GateDecision::Passed, reason: reason.to_owned(), text: String::new() }
    }

    pub(super) fn to_release(what: &str, judged: &JudgedRelease, warn_only: bool) -> Self {
        let outcome = &judged.outcome;
        if outcome.exit_code() != REFUSED {
            return Self::with_doubts(what, outcome);
        }
        let reason = reasons(outcome);
        let but = match (judged.undoes_failure, warn_only) {
            (true, _) => "it takes back a revision that has failed",
            (false, true) => ONLY_WARNS,
            (false, false) => return Self { decision: GateDecision::Refused, reason, text: refusal(what, outcome) },
        };
        let text = format!("{what} would be refused, but {but}.\n{}", blocks(outcome).concat());
        Self { decision: GateDecision::Warned, reason, text }
    }

    pub(super) fn to_deletion(what: &str, claim: &Value, verdict: ClaimVerdict, warn_only: bool) -> Self {
        let reason = match verdict {
            ClaimVerdict::Passes(why) => return Self::passed(why),
            ClaimVerdict::Erases(loss) => loss,
        };
        if warn_only {
            let text = format!("{what} would be refused, but {ONLY_WARNS}.\n{reason}");
            return Self { decision: GateDecision::Warned, reason, text };
        }
        let text =
            format!("holdfast stopped {what}. {reason} To delete it with its data:  {}", consent::command(claim));
        Self { decision: GateDecision::Refused, reason, text }
    }

    /// What a passing upgrade was not checked for. The gate fails open, so that includes what it failed to look at.
    fn with_doubts(what: &str, outcome: &Outcome) -> Self {
        let unchecked = outcome.objects.iter().filter(|object| object.is_unchecked()).map(|object| {
            let why = object.findings.first().map(|finding| finding.reason.as_str());
            format!("{} could not be checked. {}", object.id, why.unwrap_or_default())
        });
        let mut lines = Vec::from_iter(unchecked.chain(outcome.concerns.iter().map(|(_, note)| note.clone())));
        if lines.is_empty() && outcome.exit_code() == PASSED {
            return Self::passed("nothing stands in its way");
        }
        for removed in &outcome.removed {
            lines.extend(removed.warnings.first().map(|warning| format!("{} goes. {warning}", removed.id)));
        }
        let reason = lines.first().cloned().unwrap_or_default();
        let text = format!("{what} passes partly unchecked.\n{}", lines.join("\n"));
        Self { decision: GateDecision::Unchecked, reason, text }
    }

    /// `response` allows the request so far.
    pub(super) fn into_response(self, mut response: AdmissionResponse) -> AdmissionResponse {
        if self.decision == GateDecision::Refused {
            response = response.deny(self.text);
            response.result.code = http::StatusCode::FORBIDDEN.as_u16();
            return response;
        }
        let warning =
            |line: &str| format!("holdfast: {}", printable(line.trim())).chars().take(MAX_WARNING_CHARS).collect();
        let lines = self.text.lines().filter(|line| !line.is_empty());
        let warnings = Vec::from_iter(lines.take(MAX_WARNINGS).map(warning));
        response.warnings = (!warnings.is_empty()).then_some(warnings);
        response
    }
}

/// Each object that stops the upgrade, with the field or the delete that does. It holds no value.
fn reasons(outcome: &Outcome) -> String {
    let conflicts = outcome.with_action(Action::Abort).map(|object| {
        let fields = Vec::from_iter(object.findings.iter().map(|finding| finding.path.to_string()));
        format!("{} is refused at {}", object.id, fields.join(", "))
    });
    let removed = outcome.removed.iter().filter(|removed| removed.action == Action::Abort);
    let losses = removed.map(|removed| format!("{} would be deleted with data", removed.id));
    let refusals = outcome.concerns.iter().filter(|(concern, _)| *concern == Concern::Refusal);
    first_few(conflicts.chain(losses).chain(refusals.map(|(_, note)| note.clone())))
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
    use super::*;

    fn answer(concern: Concern, warn_only: bool) -> (GateDecision, AdmissionResponse) {
        let mut outcome = Outcome::default();
        outcome.raise(concern, "A move is unfinished.");
        let mut response = AdmissionResponse::invalid("");
        response.allowed = true;
        let answer = Answer::to_release("the upgrade", &JudgedRelease { outcome, undoes_failure: false }, warn_only);
        (answer.decision, answer.into_response(response))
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
