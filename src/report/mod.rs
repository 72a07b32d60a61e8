//! Renders an [`Outcome`] for people and for programs.

pub(crate) mod advice;
pub(crate) mod chart;
mod diff;
pub(crate) mod fleet;
pub(crate) mod github;
pub mod json;
pub(crate) mod markdown;
pub(crate) mod pins;
#[cfg(feature = "cli")]
pub(crate) mod plan;
pub(crate) mod remedy;
pub(crate) mod rules;
#[cfg(feature = "cli")]
pub(crate) mod status;
pub mod text;
#[cfg(feature = "cli")]
pub(crate) mod wrap;

pub(crate) use advice::Rerun;

use crate::model::remedy::Remedy;
use serde_json::Value;

use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ConflictKind, DeleteCause, Finding, Judged, Outcome, Removed, Verdict};
use crate::model::redact::printable;
use crate::model::status::Concern;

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
    pub(crate) rerun: Rerun,
}

/// The forms in which a command prints its result. Each has a module here, and an arm in `session::publish`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Format {
    Text,
    Json,
    Markdown,
    Github,
}

/// The result of any command that takes `--output`.
pub(crate) enum Subject<'a> {
    Run(&'a RunReport<'a>),
    Fleet(&'a [fleet::FleetMember]),
    Charts(&'a [chart::ChartReport]),
    #[cfg(feature = "cli")]
    Plan(&'a plan::PlanReport<'a>),
}

/// What one run has found.
pub(crate) struct RunReport<'a> {
    /// The command's name, for a heading.
    pub(crate) command: &'static str,
    pub(crate) outcome: &'a Outcome,
    pub(crate) setting: &'a Setting,
    /// What to do next.
    pub(crate) closing: Vec<String>,
    /// The Jobs that replace what is marked.
    #[cfg(feature = "cli")]
    pub(crate) jobs: Vec<&'a plan::JobReport>,
    /// A key of the JSON report that only this host has.
    pub(crate) host_key: Option<(&'static str, Value)>,
}

impl<'a> RunReport<'a> {
    pub(crate) fn of(outcome: &'a Outcome, setting: &'a Setting) -> Self {
        Self {
            command: "holdfast",
            outcome,
            setting,
            closing: Vec::new(),
            #[cfg(feature = "cli")]
            jobs: Vec::new(),
            host_key: None,
        }
    }

    /// What each Job will do, after an empty line.
    fn jobs_block(&self) -> String {
        #[cfg(feature = "cli")]
        return self.jobs.iter().map(|job| format!("\n{}", job.text(&self.setting.place))).collect();
        #[cfg(not(feature = "cli"))]
        String::new()
    }

    /// The closing lines after an empty one, or nothing.
    fn closing_block(&self, indent: &str) -> String {
        let block = String::from_iter(self.closing.iter().map(|line| format!("{indent}{}\n", printable(line))));
        if block.is_empty() { block } else { format!("\n{block}") }
    }
}

/// What there is to tell of one object, whether the stream has it or the upgrade removes it.
pub(crate) struct ReportedObject<'a> {
    pub(crate) id: &'a ObjectId,
    pub(crate) source: Option<&'a str>,
    /// The file to point a reader at.
    pub(crate) file: Option<&'a str>,
    pub(crate) action: Action,
    /// None if there are only warnings.
    pub(crate) headline: Option<&'static str>,
    pub(crate) findings: &'a [Finding],
    /// The data that goes with a removed object.
    pub(crate) holds: Option<&'a str>,
    pub(crate) warnings: &'a [String],
    pub(crate) remedies: &'a [Remedy],
}

/// The objects that have something to tell.
pub(crate) fn entries(outcome: &Outcome) -> impl Iterator<Item = ReportedObject<'_>> {
    let judged = outcome.objects.iter().map(|object| ReportedObject {
        id: &object.id,
        source: object.source.as_deref(),
        file: object.file.as_deref().or(object.source.as_deref()),
        action: object.action,
        headline: headline(object),
        findings: &object.findings,
        holds: None,
        warnings: &object.warnings,
        remedies: &object.remedies,
    });
    judged
        .filter(ReportedObject::is_eventful)
        .chain(outcome.removed.iter().map(ReportedObject::of_removed).filter(ReportedObject::is_eventful))
}

impl<'a> ReportedObject<'a> {
    pub(crate) fn of_removed(object: &'a Removed) -> Self {
        let Removed { id, cause, action, holds, warnings, remedies, .. } = object;
        let (stopped, allowed) = match cause {
            DeleteCause::Dropped => {
                ("is no longer in the manifests, and would be deleted", "is no longer in the manifests")
            }
            DeleteCause::OtherRelease(_) => ("would be deleted, although it is another release's", "is deleted"),
            DeleteCause::Uninstall => ("would be deleted by the uninstall", "is deleted by the uninstall"),
            DeleteCause::Hook => ("is a hook, and Helm would delete the live one", "is a hook, and is deleted"),
            DeleteCause::ScaledDown(_) => ("would be deleted with its replica", "is deleted with its replica"),
            DeleteCause::NewVersion => ("gets another apiVersion, and would be deleted", "is deleted"),
            DeleteCause::Adopted => ("is adopted, and would be deleted if Helm fails", "is deleted if Helm fails"),
        };
        let headline = match action {
            Action::Abort => Some(stopped),
            Action::Pin => Some("is no longer in the manifests, and stays in the release"),
            Action::None | Action::Recreate => (holds.is_some() || !warnings.is_empty()).then_some(allowed),
        };
        let holds = if *action != Action::Pin { holds.as_deref() } else { None };
        Self { id, source: None, file: None, action: *action, headline, findings: &[], holds, warnings, remedies }
    }

    fn is_eventful(&self) -> bool {
        self.headline.is_some() || !self.warnings.is_empty()
    }
}

/// What happened to an object, to follow its name; none if there is nothing to tell.
pub(crate) fn headline(object: &Judged) -> Option<&'static str> {
    match (object.action, object.verdict) {
        (Action::Pin, Verdict::Immutable) => Some("keeps its live values"),
        (Action::Pin, _) => Some("follows a pin on another object"),
        (Action::Recreate, _) => Some("is marked for recreation"),
        (_, Verdict::Immutable) => Some(match object.conflict {
            ConflictKind::Update => "cannot be updated",
            ConflictKind::Predecessor => "cannot be created yet",
            ConflictKind::Reach => "would put data out of reach",
        }),
        (_, Verdict::Invalid) => Some("is invalid, and recreating it would not help"),
        (_, Verdict::Blocked) => Some("is blocked"),
        (_, Verdict::Unchecked) if object.skipped => Some("is skipped"),
        (_, Verdict::Unchecked) => Some("could not be checked"),
        (Action::Abort, Verdict::New | Verdict::Accepted) => Some("would not end up as its manifest says"),
        (_, Verdict::New | Verdict::Accepted) => None,
    }
}

/// The closing sentence.
pub(crate) fn summary(outcome: &Outcome, setting: &Setting) -> String {
    let count = |test: &dyn Fn(&Judged) -> bool| outcome.objects.iter().filter(|object| test(object)).count();
    let refused = count(&|object| object.action == Action::Abort && object.verdict != Verdict::Unchecked);
    let total = objects(outcome.objects.len());
    let place = if setting.place.is_empty() { String::new() } else { format!(" in {}", setting.place) };
    let others: Vec<_> = [
        (count(&|object| object.action == Action::Pin), "pinned"),
        (count(&|object| object.action == Action::Recreate), "marked for recreation"),
        (outcome.count_unchecked(), "unchecked"),
        (count(&|object| object.skipped), "skipped"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0)
    .map(|(count, what)| format!("{count} {what}"))
    .collect();
    let is_accepted = |object: &Judged| {
        object.action == Action::Abort
            && (matches!(object.verdict, Verdict::New | Verdict::Accepted) || object.conflict == ConflictKind::Reach)
    };
    let fate = match count(&is_accepted) {
        0 => "be refused",
        accepted if accepted == refused => "pass the server and do harm",
        _ => "be refused or do harm",
    };
    let sentence = match (refused, others.join(", ")) {
        (0, others) if others.is_empty() => format!("No conflict in {total}{place}."),
        (0, others) => format!("Of {total}{place}: {others}."),
        (_, others) if others.is_empty() => format!("{refused} of {total} would {fate}{place}."),
        (_, others) => format!("{refused} of {total} would {fate}{place}; {others}."),
    };
    let removed = |action: Action| outcome.removed.iter().filter(|object| object.action == action).count();
    let mut sentences = Vec::new();
    let is_stopped = removed(Action::Abort) > 0 || outcome.has(Concern::Refusal);
    let has_more_to_count =
        outcome.count_unchecked() > 0 || outcome.objects.iter().any(|object| headline(object).is_some());
    // "No conflict" must not open the report of an upgrade that is stopped.
    if !is_stopped || has_more_to_count {
        sentences.push(sentence);
    }
    if removed(Action::Abort) > 0 {
        sentences.push(format!("Data would go with {} that the change deletes.", objects(removed(Action::Abort))));
    } else if is_stopped && refused == 0 {
        sentences.push(format!("The change cannot go ahead{place}."));
    }
    if removed(Action::Pin) > 0 {
        sentences.push(format!("The release keeps {} that the manifests drop.", objects(removed(Action::Pin))));
    }
    if setting.filtering && outcome.exit_code() != 0 {
        sentences.push("Nothing was applied.".to_owned());
    }
    sentences.join(" ")
}

fn objects(count: usize) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}
