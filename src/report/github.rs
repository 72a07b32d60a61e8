//! GitHub Actions' workflow commands, which become annotations. Every line is one, so no manifest can forge another.

use super::{ReportedObject, Setting, Subject, advice, entries, summary, text};
use crate::model::outcome::{Action, Outcome};
use crate::model::redact::printable;

/// Where an object is written: a file from the top of the repository, and a line in it.
pub(crate) type FileLine = (String, Option<usize>);

/// Finds where the objects of an outcome are written.
pub(crate) type Locate<'a> = &'a dyn Fn(&ReportedObject) -> Option<FileLine>;

pub(crate) fn of(subject: &Subject, locate: Locate) -> String {
    match subject {
        Subject::Run(run) => {
            let mut lines = render(run.outcome, run.setting, locate);
            if !run.closing.is_empty() {
                lines += &message(if run.outcome.exit_code() == 0 { "notice" } else { "error" }, run.closing.clone());
            }
            let jobs = run.jobs_block();
            if !jobs.is_empty() {
                lines += &message("notice", jobs.trim().lines().map(str::to_owned));
            }
            lines
        }
        #[cfg(feature = "cli")]
        Subject::Plan(planned) => {
            let lines = Vec::from_iter(super::plan::with_steps(planned).lines().map(str::to_owned));
            of(&Subject::Run(planned.run), locate) + &message("notice", lines)
        }
        Subject::Charts(charts) => super::chart::annotations(charts),
        Subject::Fleet(members) => {
            let annotations = members.iter().map(|member| match &member.result {
                Ok(outcome) => render(outcome, &member.setting, locate),
                Err(why) => message("error", [format!("context {}: {why}", member.context)]),
            });
            annotations.collect()
        }
    }
}

fn render(outcome: &Outcome, setting: &Setting, locate: Locate) -> String {
    let lines = annotations(outcome, Some(setting.place.as_str()).filter(|place| !place.is_empty()), locate);
    let advice =
        advice::of(outcome, setting).into_iter().flat_map(|(sentence, lines)| [sentence].into_iter().chain(lines));
    lines + &message("notice", outcome.notes.iter().cloned().chain([summary(outcome, setting)]).chain(advice))
}

/// An annotation for each object that has something to tell, refusals first, since GitHub shows only ten of a level.
pub(super) fn annotations(outcome: &Outcome, place: Option<&str>, locate: Locate) -> String {
    let mut objects = Vec::from_iter(entries(outcome));
    objects.sort_by_key(|object| object.action != Action::Abort);
    let mut lines = String::new();
    for object in objects {
        let level = match object.action {
            Action::Abort => "error",
            Action::Recreate | Action::None => "warning",
            Action::Pin => "notice",
        };
        let (file, line) = locate(&object).unzip();
        let title = format!("{} {}", object.id, object.headline.unwrap_or("has a warning"));
        let properties =
            [("file", file), ("line", line.flatten().map(|line| line.to_string())), ("title", Some(title))];
        let properties = properties.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", property(&value?))));
        let place = place.map(|place| format!("  In {place}."));
        lines +=
            &command(level, &Vec::from_iter(properties).join(","), text::unlabelled(object).into_iter().chain(place));
    }
    lines
}

/// An annotation of the whole run.
pub(super) fn message(level: &str, lines: impl IntoIterator<Item = String>) -> String {
    command(level, "title=holdfast", lines)
}

fn command(level: &str, properties: &str, lines: impl IntoIterator<Item = String>) -> String {
    format!("::{level} {properties}::{}\n", Vec::from_iter(lines.into_iter().map(|line| data(&line))).join("%0A"))
}

fn data(line: &str) -> String {
    printable(line).replace('%', "%25")
}

fn property(value: &str) -> String {
    data(value).replace(':', "%3A").replace(',', "%2C")
}
