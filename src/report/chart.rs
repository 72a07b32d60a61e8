//! What `holdfast chart` has found, and the upgrade note that it writes.

use serde_json::{Value, json};

use super::markdown::{self, code, prose};
use super::{entries, github, json, text};
use crate::model::command::ShellCommand;
use crate::model::object::ObjectId;
use crate::model::outcome::{Finding, Outcome};
use crate::model::redact::printable;
use crate::model::status::{FAILED, REFUSED};

const NO_CHARTS: &str = "No chart has changed.";

/// What became of one chart.
#[derive(Default)]
pub(crate) struct ChartReport {
    /// Its path.
    name: String,
    pub(crate) version: String,
    /// The sets of values that it was tried with.
    pub(crate) tried: Vec<String>,
    /// The guesses that do not render, each with why.
    pub(crate) skipped: Vec<String>,
    /// What had to be looked at, and could not be.
    pub(crate) failures: Vec<String>,
    /// What will break in the next release.
    pub(crate) next: Outcome,
    pub(crate) last: Option<LastRelease>,
}

/// The upgrade from the last release to this one.
pub(crate) struct LastRelease {
    pub(crate) version: String,
    /// What it breaks. That stops the run unless the chart's version declares it.
    pub(crate) outcome: Outcome,
    /// Empty unless a break is declared.
    pub(crate) steps: Vec<UpgradeSteps>,
}

/// What the users with some values have to do. Each way is None if it would lose data, or not go through.
pub(crate) struct UpgradeSteps {
    /// None for the defaults.
    pub(crate) values: Option<String>,
    pub(crate) objects: Vec<BrokenObject>,
    pub(crate) replacing: Option<ShellCommand>,
    pub(crate) pinning: Option<ShellCommand>,
    pub(crate) by_hand: Option<Vec<ShellCommand>>,
}

pub(crate) enum BrokenObject {
    Changed(ObjectId, Vec<Finding>),
    Deleted(ObjectId),
}

/// A refusal is certain, and so comes before a failure to look.
fn worst(statuses: impl IntoIterator<Item = u8>) -> u8 {
    let all = Vec::from_iter(statuses);
    [REFUSED, FAILED].into_iter().find(|status| all.contains(status)).unwrap_or(0)
}

pub(crate) fn status(charts: &[ChartReport]) -> u8 {
    worst(charts.iter().map(ChartReport::status))
}

impl ChartReport {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn status(&self) -> u8 {
        let failed = (!self.failures.is_empty()).then_some(FAILED);
        worst(self.outcomes().map(Outcome::exit_code).chain(failed))
    }

    pub(crate) fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        [&self.next].into_iter().chain(self.last.iter().map(|last| &last.outcome))
    }

    /// Each outcome that has findings, with its heading.
    fn parts(&self) -> Vec<(String, &Outcome)> {
        let mut parts = vec![(format!("{}: the upgrade to its next release", self.name), &self.next)];
        if let Some(last) = &self.last {
            parts
                .push((format!("{}: the upgrade from {} to {}", self.name, last.version, self.version), &last.outcome));
        }
        parts.retain(|(_, outcome)| entries(outcome).next().is_some());
        parts
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        let all = self.failures.iter().chain(self.outcomes().flat_map(|outcome| &outcome.notes));
        all.map(|why| format!("{}: {why}", self.name))
    }

    fn summary(&self) -> String {
        let mut sentences = vec![format!("{} {}", self.name, self.version).trim_end().to_owned() + ":"];
        if self.next.exit_code() == REFUSED {
            sentences.push("The next release will break.".to_owned());
        } else if !self.tried.is_empty() {
            sentences.push("The next release will upgrade.".to_owned());
        }
        match &self.last {
            Some(last) if last.outcome.exit_code() == REFUSED => {
                sentences.push(format!("This release breaks {}, and its version does not say so.", last.version));
            }
            Some(last) if !last.steps.is_empty() => {
                sentences.push(format!("This release breaks {}, as its version says.", last.version));
            }
            Some(last) if self.failures.is_empty() => {
                sentences.push(format!("This release upgrades {}.", last.version))
            }
            Some(_) | None => {}
        }
        sentences.push(match self.tried.len() {
            0 => "Nothing was tried.".to_owned(),
            1 => "It was tried with one set of values.".to_owned(),
            count => format!("It was tried with {count} sets of values."),
        });
        sentences.join(" ")
    }

    /// In Markdown, for the chart's own documentation.
    fn upgrade_note(&self) -> Option<String> {
        let last = self.last.as_ref().filter(|last| !last.steps.is_empty())?;
        let mut note = format!("## Upgrading from {} to {}\n\n", prose(&last.version), prose(&self.version));
        note += "Put the names of your repository, release, namespace and objects into the commands.\n";
        Some(note + &String::from_iter(last.steps.iter().map(UpgradeSteps::markdown)))
    }
}

impl UpgradeSteps {
    fn markdown(&self) -> String {
        let values = self.values.as_ref().map_or("the default values".to_owned(), |values| code(values));
        let mut text = format!("\n### With {values}\n\nA plain `helm upgrade` fails, or leaves data behind:\n\n");
        for object in &self.objects {
            match object {
                BrokenObject::Changed(id, findings) => {
                    for alike in findings.chunk_by(|a, b| a.reason == b.reason) {
                        let fields = Vec::from_iter(alike.iter().map(|finding| code(&finding.path.to_string())));
                        text +=
                            &format!("- {} changes {}. {}\n", named(id), fields.join(", "), prose(&alike[0].reason));
                    }
                }
                BrokenObject::Deleted(id) => text += &format!("- {} is deleted, with its data.\n", named(id)),
            }
        }
        let ways = [
            ("With holdfast, this replaces the objects, and keeps their data:", self.replacing.as_slice()),
            ("With holdfast, this keeps the old values instead, and replaces nothing:", self.pinning.as_slice()),
            (
                "Without holdfast, run these commands. The pods of an object that they delete stop until the upgrade, and \
                 claims that exist stay as they are:",
                self.by_hand.as_deref().unwrap_or_default(),
            ),
        ];
        for (sentence, commands) in ways.into_iter().filter(|(_, commands)| !commands.is_empty()) {
            let lines = Vec::from_iter(commands.iter().map(ToString::to_string));
            text += &format!("\n{sentence}\n{}", markdown::fenced("sh", &lines));
        }
        if self.by_hand.is_none() {
            text += "\nWithout holdfast, no command keeps the data. Set values that keep these fields as they were, or back \
                     the data up before the upgrade and restore it afterwards.\n";
        }
        text
    }
}

fn named(id: &ObjectId) -> String {
    format!("The {} {}", prose(&id.kind), code(&id.name))
}

/// What each chart has to tell, and then a line for each.
pub(super) fn text(charts: &[ChartReport], colour: bool) -> String {
    let mut blocks = Vec::new();
    for chart in charts {
        for (heading, outcome) in chart.parts() {
            blocks.push(format!("== {} ==\n{}", printable(&heading), text::findings(outcome, colour)));
        }
        blocks.push(chart.problems().map(|why| text::error(&why, colour)).collect());
        blocks.push(chart.skipped.iter().map(|why| text::note(&format!("{}: {why}", chart.name), colour)).collect());
        blocks.extend(chart.upgrade_note());
    }
    blocks.push(summaries(charts).iter().map(|line| printable(line) + "\n").collect());
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn summaries(charts: &[ChartReport]) -> Vec<String> {
    if charts.is_empty() { vec![NO_CHARTS.to_owned()] } else { charts.iter().map(ChartReport::summary).collect() }
}

pub(super) fn markdown(charts: &[ChartReport]) -> String {
    let state = if status(charts) == 0 { "passed" } else { "failed" };
    let mut lines = Vec::from_iter(summaries(charts).iter().map(|line| format!("- {}", prose(line))));
    for chart in charts {
        lines.extend(chart.problems().map(|why| format!("\n> {}", prose(&why))));
        for (heading, outcome) in chart.parts() {
            lines.push(format!("\n### {}", prose(&heading)));
            lines.extend(entries(outcome).map(markdown::section));
        }
        lines.extend(chart.upgrade_note().map(|note| format!("\n{note}")));
    }
    for chart in charts {
        lines.extend(chart.skipped.iter().map(|why| format!("\n> {}: {}", prose(&chart.name), prose(why))));
    }
    markdown::with_lines(format!("## holdfast chart: {state}\n\n"), &lines)
}

pub(super) fn annotations(charts: &[ChartReport]) -> String {
    let mut lines = String::new();
    for chart in charts {
        for (heading, outcome) in chart.parts() {
            // A template has its line after its name.
            lines += &github::annotations(outcome, Some(&heading), &|entry| {
                let line = entry.source?.rsplit_once(':').and_then(|(_, line)| line.parse().ok());
                Some((entry.file?.to_owned(), line))
            });
        }
        lines.extend(chart.problems().map(|why| github::message("error", [why])));
    }
    lines + &github::message("notice", summaries(charts))
}

pub(super) fn json(charts: &[ChartReport]) -> Value {
    let entry = |chart: &ChartReport| {
        let base = chart.last.as_ref().map(|last| {
            json!({"version": last.version, "report": json::value(&last.outcome), "upgradeNote": chart.upgrade_note()})
        });
        json!({
            "chart": chart.name, "version": chart.version, "status": chart.status(), "tried": chart.tried,
            "skipped": chart.skipped, "errors": chart.failures, "next": json::value(&chart.next), "base": base,
        })
    };
    json!({"version": json::VERSION, "charts": charts.iter().map(entry).collect::<Value>()})
}
