//! The diagnostics that people read in a terminal or a log.

use std::collections::HashMap;
use std::hash::Hash;

use super::{ReportedObject, Rerun, Setting, Subject, advice, diff, entries, fleet, remedy, summary};
use crate::model::outcome::{Action, Finding, Outcome};
use crate::model::redact::{HIDDEN, HIDDEN_CHANGE, printable};
use crate::model::words::first_few;

/// An object with more findings than this has the rest counted; the JSON report has them all.
const MAX_FINDINGS: usize = 20;
const FLAGS_ARE_KEYS: &str =
    "A flag is a key of the function's config: `onChange: pin` in a Policy's spec, `on-change: pin` in a ConfigMap.";

/// Whether the run has anything to tell. The filter is silent otherwise.
pub(crate) fn is_eventful(outcome: &Outcome) -> bool {
    !outcome.notes.is_empty() || entries(outcome).next().is_some()
}

/// Every finding, with like conflicts together; then the notes, a closing sentence and what resolves the run.
pub fn render(outcome: &Outcome, setting: &Setting) -> String {
    let mut blocks = Vec::from_iter(groups(entries(outcome), likeness).iter().map(|group| block(group)));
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
    let mut remedies = outcome.objects.iter().flat_map(|object| &object.remedies);
    if matches!(setting.rerun, Rerun::Config) && remedies.any(|remedy| remedy.action.is_some()) {
        closing.push((Tone::Plain, FLAGS_ARE_KEYS.to_owned()));
    }
    blocks.push(closing);
    blocks.extend(advice::of(outcome, setting).map(|(sentence, lines)| {
        [(Tone::Plain, sentence)].into_iter().chain(lines.into_iter().map(|line| (Tone::Command, line))).collect()
    }));
    let lines = |block: &Vec<Line>| block.iter().map(|(tone, text)| tone.line(text, setting.colour)).collect();
    blocks.iter().filter(|block| !block.is_empty()).map(lines).collect::<Vec<String>>().join("\n")
}

pub(crate) fn of(subject: &Subject, colour: bool) -> String {
    match subject {
        Subject::Run(run) => {
            let findings = render(run.outcome, &Setting { colour, ..run.setting.clone() });
            findings + &run.jobs_block() + &run.closing_block("")
        }
        #[cfg(feature = "cli")]
        Subject::Plan(planned) => super::plan::with_steps(planned),
        Subject::Charts(charts) => super::chart::text(charts, colour),
        Subject::Fleet(members) => fleet::text(members, colour),
    }
}

/// What a run whose stdout holds manifests has for stderr. It is empty if there is nothing to tell.
pub(crate) fn diagnostics(outcome: &Outcome, setting: &Setting) -> String {
    match failed_open(outcome, setting) {
        Some(warning) => warning,
        None if is_eventful(outcome) => render(outcome, setting),
        None => String::new(),
    }
}

/// The warning to give in place of findings, if `--on-error pass` has let the run through.
pub(crate) fn failed_open(outcome: &Outcome, setting: &Setting) -> Option<String> {
    outcome.has_failed_open.then(|| warning(&outcome.notes[0], setting.colour))
}

/// [`entry`] without colour, and without the label that opens it.
pub(super) fn unlabelled(entry: ReportedObject) -> Vec<String> {
    let mut lines = block(&[entry]).into_iter();
    let first = lines.next().map(|(_, text)| text);
    first.into_iter().chain(lines.map(|(tone, text)| tone.line(&text, false).trim_end().to_owned())).collect()
}

/// Every finding, and nothing of the run as a whole.
pub(super) fn findings(outcome: &Outcome, colour: bool) -> String {
    Vec::from_iter(entries(outcome).map(|object| entry(object, colour))).join("\n")
}

/// What there is to tell of one object.
pub(crate) fn entry(entry: ReportedObject, colour: bool) -> String {
    block(&[entry]).iter().map(|(tone, text)| tone.line(text, colour)).collect()
}

/// One line that tells of an error.
pub(crate) fn error(text: &str, colour: bool) -> String {
    Tone::Error.line(text, colour)
}

/// One line that adds to the findings.
pub(super) fn note(text: &str, colour: bool) -> String {
    Tone::Note.line(text, colour)
}

/// One line that gives a warning.
pub(crate) fn warning(text: &str, colour: bool) -> String {
    Tone::Warning.line(text, colour)
}

/// How to see what the findings hide, if it can be seen.
pub(super) fn hint(outcome: &Outcome) -> Option<&'static str> {
    let hides = |finding: &Finding| finding.live.has_more_on_request() || finding.desired.has_more_on_request();
    let mut findings = outcome.objects.iter().flat_map(|object| &object.findings);
    findings.any(hides).then_some("Free text is hidden; --show-values shows it.")
}

type Line = (Tone, String);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tone {
    Error,
    Warning,
    Pinned,
    Note,
    Plain,
    Removed,
    Added,
    /// To be pasted.
    Command,
}

impl Tone {
    fn line(self, text: &str, colour: bool) -> String {
        let text = printable(text);
        let (label, code) = match self {
            Self::Error => ("error", 31),
            Self::Warning => ("warning", 33),
            Self::Pinned => ("pinned", 32),
            Self::Note => ("note", 36),
            Self::Removed if colour => return format!("\x1b[31m{text}\x1b[0m\n"),
            Self::Added if colour => return format!("\x1b[32m{text}\x1b[0m\n"),
            Self::Command if colour => return format!("\x1b[1m{text}\x1b[0m\n"),
            Self::Plain | Self::Removed | Self::Added | Self::Command => return format!("{text}\n"),
        };
        if colour { format!("\x1b[1;{code}m{label}:\x1b[0m {text}\n") } else { format!("{label}: {text}\n") }
    }
}

/// The items that have the same key, in the order in which each key first comes.
fn groups<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

/// What like conflicts share: their fate, their reasons and the goals of their ways out. Any other entry is alone.
fn likeness(object: &ReportedObject) -> String {
    match object.findings {
        [] => object.id.to_string(),
        _ => {
            let goals = Vec::from_iter(object.remedies.iter().map(|way| &way.goal));
            format!("{:?}", (object.action, object.headline, reasons(object), goals))
        }
    }
}

fn shown<'a>(object: &ReportedObject<'a>) -> &'a [Finding] {
    &object.findings[..object.findings.len().min(MAX_FINDINGS)]
}

fn reasons<'a>(object: &ReportedObject<'a>) -> Vec<&'a str> {
    groups(shown(object), |finding| &finding.reason).iter().map(|group| group[0].reason.as_str()).collect()
}

/// Each object's headline, with what they have in common said once.
fn block(group: &[ReportedObject]) -> Vec<Line> {
    let source = |object: &ReportedObject| object.source.map(|source| format!(" ({source})")).unwrap_or_default();
    let Some(headline) = group[0].headline else {
        let warnings = group.iter().flat_map(|object| object.warnings.iter().map(move |text| (object, text)));
        return warnings
            .map(|(object, text)| (Tone::Warning, format!("{}{}: {text}", object.id, source(object))))
            .collect();
    };
    let tone = match group[0].action {
        Action::Abort => Tone::Error,
        Action::Pin => Tone::Pinned,
        Action::Recreate | Action::None => Tone::Warning,
    };
    let same = groups(group.iter().map(|object| (object, details(object, false))), |(_, details)| details.clone());
    let mut lines = Vec::new();
    for objects in &same {
        lines.extend(objects.iter().map(|(object, _)| (tone, format!("{} {headline}{}", object.id, source(object)))));
        lines.extend(if same.len() == 1 { details(objects[0].0, true) } else { objects[0].1.clone() });
    }
    if same.len() > 1 {
        lines.push(detail(&format!("For these {} objects:", group.len())));
        lines.extend(reasons(&group[0]).into_iter().map(detail));
    }
    lines.extend(ways_out(group));
    lines
}

/// The objects of a group have the same goals. Means that differ between them say which objects they are for.
fn ways_out(group: &[ReportedObject]) -> Vec<Line> {
    let goals = Vec::from_iter(group[0].remedies.iter().map(|way| remedy::goal(&way.goal) + ":"));
    let width = goals.iter().map(String::len).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (at, goal) in goals.iter().enumerate() {
        let alike = groups(group, |object| remedy::text(&object.remedies[at]));
        for objects in &alike {
            let way = &objects[0].remedies[at];
            let is_named = objects.len() == 1 && remedy::names(&way.means, objects[0].id);
            let mut text = remedy::text(way);
            if alike.len() > 1 && !is_named {
                text = format!("for {}: {text}", first_few(objects.iter().map(|object| object.id.name.clone())));
            }
            lines.push(detail(&format!("{goal:width$}  {text}")));
        }
    }
    lines
}

/// What changes in one object, and its warnings.
fn details(object: &ReportedObject, with_reasons: bool) -> Vec<Line> {
    let mut lines = Vec::from_iter(object.holds.map(detail));
    let mut legend = Some(diff::LEGEND);
    for findings in shown(object).chunk_by(|a, b| a.reason == b.reason) {
        for finding in findings {
            let Some(changes) = diff::of(finding) else {
                lines.extend(values(finding).as_deref().map(detail));
                continue;
            };
            let legend = legend.take().map(|legend| format!(" ({legend})")).unwrap_or_default();
            lines.push(detail(&format!("{}:{legend}", finding.path)));
            lines.extend(changes.iter().map(|line| {
                let tone =
                    [('-', Tone::Removed), ('+', Tone::Added)].into_iter().find(|(sign, _)| line.starts_with(*sign));
                (tone.map_or(Tone::Plain, |(_, tone)| tone), format!("    {line}"))
            }));
        }
        lines.extend(with_reasons.then(|| detail(&findings[0].reason)));
    }
    if object.findings.len() > MAX_FINDINGS {
        lines.push(detail(&format!("and {} more fields", object.findings.len() - MAX_FINDINGS)));
    }
    lines.extend(object.warnings.iter().map(|warning| detail(&format!("warning: {warning}"))));
    lines
}

fn detail(text: &str) -> Line {
    (Tone::Plain, format!("  {text}"))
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
        (false, false) => Some(format!("{path}: live {live}, rendered {}", self::desired(finding))),
    }
}

/// The value that the manifest leads to. If it is hidden, it must not read as the live one.
pub(super) fn desired(Finding { live, desired, .. }: &Finding) -> String {
    let shown = desired.to_string();
    if desired.is_masked() && shown == live.to_string() { shown.replace(HIDDEN, HIDDEN_CHANGE) } else { shown }
}
