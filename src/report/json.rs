//! The JSON report. Programs read it, so keys may be added but never changed or removed.

use serde_json::{Value, json};

use crate::model::outcome::{Finding, Judged, Outcome};

/// The version of the report's format.
pub const VERSION: u32 = 1;

/// The report as a value.
pub fn value(outcome: &Outcome) -> Value {
    json!({"version": VERSION, "objects": outcome.objects.iter().map(object).collect::<Value>(), "notes": outcome.notes})
}

/// The report as indented text, with nothing in it that a terminal would act on.
pub fn render(outcome: &Outcome) -> String {
    format!("{:#}", value(outcome)).lines().map(|line| crate::model::redact::printable(line) + "\n").collect()
}

fn object(object: &Judged) -> Value {
    let remedies = object.remedies.iter().map(|remedy| json!({"goal": remedy.goal, "means": remedy.means}));
    json!({
        "apiVersion": object.api_version,
        "kind": object.id.kind,
        "namespace": object.id.namespace,
        "name": object.id.name,
        "source": object.source,
        "verdict": object.verdict,
        "action": object.action,
        "probed": object.probed,
        "fields": object.findings.iter().map(field).collect::<Value>(),
        "warnings": object.warnings,
        "remedies": remedies.collect::<Value>(),
    })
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
