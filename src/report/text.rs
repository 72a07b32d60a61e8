//! The diagnostics that people read in a terminal or a log.

use super::{Entry, Setting, entries, summary};
use crate::model::outcome::{Action, Finding, Outcome};
use crate::model::redact::printable;

/// An object with more findings than this has the rest counted; the JSON report has them all.
const MAX_FINDINGS: usize = 20;

/// Whether the run has anything to tell. The filter is silent otherwise.
pub fn is_eventful(outcome: &Outcome) -> bool {
    !outcome.notes.is_empty() || entries(outcome).next().is_some()
}

/// Every finding, then the notes and a closing sentence.
pub fn render(outcome: &Outcome, setting: &Setting) -> String {
    let mut blocks: Vec<_> = entries(outcome).map(block).collect();
    blocks.push(outcome.notes.iter().map(|note| (Tone::Note, note.clone())).collect());
    let mut closing = vec![(Tone::Plain, summary(outcome, setting))];
    let marked = outcome.with_action(Action::Recreate).next().is_some();
    if marked && outcome.exit_code() == 0 && !setting.recreate_command.is_empty() {
        closing.push((
            Tone::Plain,
            format!("A mark deletes nothing. To replace what is marked: {}", setting.recreate_command),
        ));
    }
    closing.extend(hint(outcome).map(|hint| (Tone::Plain, hint.to_owned())));
    blocks.push(closing);
    let lines =
        |block: &Vec<(Tone, String)>| block.iter().map(|(tone, text)| tone.line(text, setting.colour)).collect();
    blocks.iter().filter(|block| !block.is_empty()).map(lines).collect::<Vec<String>>().join("\n")
}

/// What there is to tell of one object.
pub(crate) fn entry(entry: Entry, colour: bool) -> String {
    block(entry).iter().map(|(tone, text)| tone.line(text, colour)).collect()
}

/// How to see what the findings hide, if it can be seen.
pub(super) fn hint(outcome: &Outcome) -> Option<&'static str> {
    let hides = |finding: &Finding| finding.live.has_more_on_request() || finding.desired.has_more_on_request();
    let mut findings = outcome.objects.iter().flat_map(|object| &object.findings);
    findings.any(hides).then_some("Free text is hidden; --show-values shows it.")
}

#[derive(Clone, Copy)]
enum Tone {
    Error,
    Warning,
    Pinned,
    Note,
    Plain,
}

impl Tone {
    fn line(self, text: &str, colour: bool) -> String {
        let text = printable(text);
        let (label, code) = match self {
            Self::Error => ("error", 31),
            Self::Warning => ("warning", 33),
            Self::Pinned => ("pinned", 32),
            Self::Note => ("note", 36),
            Self::Plain => return format!("{text}\n"),
        };
        if colour { format!("\x1b[1;{code}m{label}:\x1b[0m {text}\n") } else { format!("{label}: {text}\n") }
    }
}

fn block(object: Entry) -> Vec<(Tone, String)> {
    let source = object.source.map(|source| format!(" ({source})")).unwrap_or_default();
    let Some(headline) = object.headline else {
        return object.warnings.iter().map(|text| (Tone::Warning, format!("{}{source}: {text}", object.id))).collect();
    };
    let tone = match object.action {
        Action::Abort => Tone::Error,
        Action::Pin => Tone::Pinned,
        Action::Recreate | Action::None => Tone::Warning,
    };
    let mut details = Vec::from_iter(object.holds.map(str::to_owned));
    let shown = &object.findings[..object.findings.len().min(MAX_FINDINGS)];
    for group in shown.chunk_by(|a, b| a.reason == b.reason) {
        details.extend(group.iter().filter_map(values));
        details.push(group[0].reason.clone());
    }
    if shown.len() < object.findings.len() {
        details.push(format!("and {} more fields", object.findings.len() - shown.len()));
    }
    details.extend(object.warnings.iter().map(|warning| format!("warning: {warning}")));
    let width = object.remedies.iter().map(|remedy| remedy.goal.len() + 1).max().unwrap_or(0);
    details.extend(object.remedies.iter().map(|way| format!("{:width$}  {}", format!("{}:", way.goal), way.means)));
    let details = details.into_iter().map(|line| (Tone::Plain, format!("  {line}")));
    [(tone, format!("{} {headline}{source}", object.id))].into_iter().chain(details).collect()
}

/// The path with both values, as far as a finding has them.
pub(crate) fn values(finding: &Finding) -> Option<String> {
    let Finding { path, live, desired, .. } = finding;
    match (path.steps().is_empty(), live.is_absent() && desired.is_absent()) {
        (true, _) => None,
        (false, true) => Some(format!("{path}:")),
        (false, false) if live != desired && live.to_string() == desired.to_string() => {
            Some(format!("{path}: both values start with {live}; the JSON report has them whole"))
        }
        (false, false) => Some(format!("{path}: live {live}, rendered {desired}")),
    }
}
