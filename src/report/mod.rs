//! Renders an [`Outcome`] for people and for programs.

pub mod json;
pub mod markdown;
pub(crate) mod rules;
pub mod text;

/// Keeps Secret values, environment values and control characters out of everything that is shown.
pub mod redact {
    pub use crate::model::redact::{Shown, printable};
}

use crate::model::outcome::{Action, Judged, Outcome, Verdict};

/// What a report says of the run around the findings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setting {
    /// What was read, such as `context prod, namespace shop`.
    pub place: String,
    /// Whether an abort held manifests back from an applier, as the filter's does.
    pub filtering: bool,
    /// The command that replaces marked objects; empty if the run goes on to replace them itself.
    pub recreate_command: String,
    /// Whether to write terminal colours.
    pub colour: bool,
}

/// What happened to an object, to follow its name; none if there is nothing to tell.
pub(crate) fn headline(object: &Judged) -> Option<&'static str> {
    match (object.action, object.verdict) {
        (Action::Pin, Verdict::Immutable) => Some("keeps its live values"),
        (Action::Pin, _) => Some("follows a pin on another object"),
        (Action::Recreate, _) => Some("is marked for recreation"),
        (_, Verdict::Immutable) => Some("cannot be updated"),
        (_, Verdict::Invalid) => Some("is invalid, and recreating it would not help"),
        (_, Verdict::Blocked) => Some("is blocked"),
        (_, Verdict::Unchecked) => Some("could not be checked"),
        (_, Verdict::New | Verdict::Accepted) => None,
    }
}

/// The closing sentence.
pub(crate) fn summary(outcome: &Outcome, setting: &Setting) -> String {
    let total = outcome.objects.len();
    let count = |test: &dyn Fn(&Judged) -> bool| outcome.objects.iter().filter(|object| test(object)).count();
    let refused = count(&|object| object.action == Action::Abort && object.verdict != Verdict::Unchecked);
    let objects = format!("{total} object{}", if total == 1 { "" } else { "s" });
    let place = if setting.place.is_empty() { String::new() } else { format!(" in {}", setting.place) };
    let others: Vec<_> = [
        (count(&|object| object.action == Action::Pin), "pinned"),
        (count(&|object| object.action == Action::Recreate), "marked for recreation"),
        (count(&|object| object.verdict == Verdict::Unchecked), "unchecked"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0)
    .map(|(count, what)| format!("{count} {what}"))
    .collect();
    let sentence = match (refused, others.join(", ")) {
        (0, others) if others.is_empty() => format!("No conflict in {objects}{place}."),
        (0, others) => format!("Of {objects}{place}: {others}."),
        (_, others) if others.is_empty() => format!("{refused} of {objects} would be refused{place}."),
        (_, others) => format!("{refused} of {objects} would be refused{place}; {others}."),
    };
    if setting.filtering && outcome.exit_code() != 0 { format!("{sentence} Nothing was applied.") } else { sentence }
}
