//! A summary fit for a pull request's comment. Text from manifests never becomes markup.

use super::{ReportedObject, Setting, Subject, advice, diff, entries, fleet, remedy, summary};
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;

/// GitHub refuses a comment over 65,536 characters, so objects past this size are only counted.
pub(crate) const MAX_BYTES: usize = 60_000;

pub(crate) fn of(subject: &Subject) -> String {
    match subject {
        Subject::Run(run) => {
            let mut text = page(run.command, run.outcome.exit_code(), run.outcome, run.setting, MAX_BYTES);
            if !run.closing.is_empty() {
                // Nothing in an indented block is markup.
                text += &format!("\n#### What to do\n{}", run.closing_block("    "));
            }
            #[cfg(feature = "cli")]
            let text = with_lines(text, &Vec::from_iter(run.jobs.iter().flat_map(|job| job.markdown())));
            text
        }
        Subject::Charts(charts) => super::chart::markdown(charts),
        Subject::Fleet(members) => fleet::markdown(members),
        #[cfg(feature = "cli")]
        Subject::Plan(planned) => super::plan::markdown(planned),
    }
}

/// Adds as many lines to a page as fit in a pull request's comment, and counts the rest.
pub(super) fn with_lines(mut page: String, lines: &[String]) -> String {
    for (at, line) in lines.iter().enumerate() {
        if page.len() + line.len() > MAX_BYTES {
            return page
                + &format!("\n{} more lines do not fit here; `--output json` has them all.\n", lines.len() - at);
        }
        page += &format!("{line}\n");
    }
    page
}

/// The summary, then each object that has something to tell, refusals first.
pub(crate) fn page(command: &str, status: u8, outcome: &Outcome, setting: &Setting, room: usize) -> String {
    let mut state = if status == 0 { "passed" } else { "failed" }.to_owned();
    if outcome.count_unchecked() > 0 {
        state += &format!(", {} unchecked", outcome.count_unchecked());
    }
    let mut page = format!("### {}: {state}\n\n{}\n", prose(command), prose(&summary(outcome, setting)));
    page.extend(outcome.notes.iter().map(|note| format!("\n> {}\n", prose(note))));
    page.extend(super::text::hint(outcome).map(|hint| format!("\n> {hint}\n")));
    let advice = advice::of(outcome, setting)
        .map(|(sentence, lines)| format!("\n{}\n{}", prose(&sentence), fenced("sh", &lines)));
    let advice = advice.filter(|advice| advice.len() < room / 2).unwrap_or_default();
    let mut objects = Vec::from_iter(entries(outcome));
    objects.sort_by_key(|object| object.action != Action::Abort);
    let mut left_out = 0;
    for section in objects.into_iter().map(section) {
        if page.len() + section.len() + advice.len() > room {
            left_out += 1;
        } else {
            page.push_str(&section);
        }
    }
    if left_out > 0 {
        page.push_str(&format!("\n{left_out} more objects do not fit here; `--output json` has them all.\n"));
    }
    page + &advice
}

pub(super) fn section(object: ReportedObject) -> String {
    let headline = object.headline.unwrap_or("has a warning");
    let mut lines = vec![format!("\n#### {} {headline}\n", code(&object.id.to_string()))];
    lines.extend(object.source.iter().map(|source| format!("From {}\n", code(source))));
    lines.extend(object.holds.map(|holds| prose(holds) + "\n"));
    let diff_of = |finding| if diff::is_in_workload(finding) { diff::of(finding) } else { None };
    let diffs = Vec::from_iter(object.findings.iter().map(|finding| (finding, diff_of(finding))));
    if diffs.iter().any(|(_, diff)| diff.is_none()) {
        lines.push("| Field | Live | Rendered | Why |\n| --- | --- | --- | --- |".to_owned());
        lines.extend(diffs.iter().filter(|(_, diff)| diff.is_none()).map(|(finding, _)| {
            let cells = [finding.path.to_string(), finding.live.to_string(), super::text::desired(finding)];
            let [path, live, desired] = cells.map(|cell| code(&cell).replace('|', "\\|"));
            format!("| {path} | {live} | {desired} | {} |", prose(&finding.reason))
        }));
        lines.push(String::new());
    }
    for (finding, diff) in diffs.iter().filter_map(|(finding, diff)| Some((finding, diff.as_ref()?))) {
        let diff = Vec::from_iter(diff.iter().map(|line| line.replace('<', "\\u003c")));
        let (path, reason) = (code(&finding.path.to_string()), prose(&finding.reason));
        lines.push(format!("{path} ({}): {reason}\n{}", diff::LEGEND, fenced("diff", &diff)));
    }
    lines.extend(object.warnings.iter().map(|warning| format!("- **Warning:** {}", prose(warning))));
    for way in object.remedies {
        lines.push(format!("- {}: {}", prose(&remedy::goal(&way.goal)), code(&remedy::text(way))));
    }
    lines.join("\n").trim_end().to_owned() + "\n"
}

/// A code block after an empty line, fenced by more backticks than its lines have in a row.
pub(super) fn fenced(language: &str, lines: &[String]) -> String {
    let text = String::from_iter(lines.iter().map(|line| printable(line) + "\n"));
    let fence = "`".repeat(backticks(&text).max(2) + 1);
    if lines.is_empty() { text } else { format!("\n{fence}{language}\n{text}{fence}\n") }
}

fn backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// A code span, fenced by more backticks than the text has in a row. Angle brackets are written as JSON escapes,
/// since a renderer that splits table cells differently would see them outside the span.
pub(super) fn code(text: &str) -> String {
    let text = printable(text).replace('<', "\\u003c");
    let fence = "`".repeat(backticks(&text) + 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    if text.is_empty() { text } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

/// Text with its markup escaped, and with mentions, references and bare links broken by a word joiner.
pub(super) fn prose(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' | '#' => format!("\\{c}&#8288;"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '!' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    printable(text).chars().map(escape).collect::<String>().replace("://", ":&#8288;//").replace("www.", "www&#8288;.")
}
