//! The JSON report. Programs read it, so keys may be added but never changed or removed.

use serde_json::{Value, json};

use super::{Subject, fleet, remedy};
use crate::model::outcome::{Finding, Judged, Outcome, Removed};
use crate::model::remedy::Remedy;

/// The version of the report's format.
pub(crate) const VERSION: u32 = 1;

/// The report as a value.
pub(crate) fn value(outcome: &Outcome) -> Value {
    json!({
        "version": VERSION,
        "objects": outcome.objects.iter().map(object).collect::<Value>(),
        "removed": outcome.removed.iter().map(removed).collect::<Value>(),
        "notes": outcome.notes,
    })
}

pub(crate) fn of(subject: &Subject) -> Value {
    match subject {
        Subject::Run(run) => {
            let mut report = value(run.outcome);
            if let Some((key, value)) = &run.host_key {
                report[key] = value.clone();
            }
            report
        }
        Subject::Charts(charts) => super::chart::json(charts),
        Subject::Fleet(members) => fleet::json(members),
        #[cfg(feature = "cli")]
        Subject::Plan(planned) => {
            let mut report = of(&Subject::Run(planned.run));
            report["plan"] = super::plan::json(planned);
            report
        }
    }
}

/// The report as indented text, with nothing in it that a terminal would act on.
pub fn render(outcome: &Outcome) -> String {
    text(&value(outcome))
}

/// The same for any report.
pub(crate) fn text(report: &Value) -> String {
    format!("{report:#}").lines().map(|line| crate::model::redact::printable(line) + "\n").collect()
}

fn object(object: &Judged) -> Value {
    json!({
        "apiVersion": object.api_version,
        "kind": object.id.kind,
        "namespace": object.id.namespace,
        "name": object.id.name,
        "source": object.source,
        "verdict": object.verdict,
        "action": object.action,
        "probed": object.probed,
        "skipped": object.skipped,
        "fields": object.findings.iter().map(field).collect::<Value>(),
        "warnings": object.warnings,
        "remedies": remedies(&object.remedies),
    })
}

fn removed(object: &Removed) -> Value {
    json!({
        "apiVersion": object.api_version,
        "kind": object.id.kind,
        "namespace": object.id.namespace,
        "name": object.id.name,
        "cause": object.cause.name(),
        "holds": object.holds,
        "action": object.action,
        "warnings": object.warnings,
        "remedies": remedies(&object.remedies),
    })
}

fn remedies(all: &[Remedy]) -> Value {
    let worded = |way: &Remedy| json!({"goal": remedy::goal(&way.goal), "means": remedy::means(&way.means), "command": remedy::command(way)});
    all.iter().map(worded).collect()
}

fn field(finding: &Finding) -> Value {
    json!({
        "path": finding.path,
        "live": finding.live.value(),
        "desired": finding.desired.value(),
        "reason": finding.reason,
        "rule": finding.rule,
    })
}
