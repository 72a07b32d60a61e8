//! An outcome as the `results` of a ResourceList.

use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::model::object::{annotation, text};
use crate::model::outcome::{Action, Finding, Judged, Outcome, Verdict};
use crate::model::redact::{Shown, printable};
use crate::model::remedy::Remedy;
use crate::report::{ReportedObject, headline, remedy};

/// One result for each finding, warning and note. Orchestrators print them, so all text is made printable.
pub(super) fn of(outcome: &Outcome, items: &[Manifest]) -> Vec<Value> {
    let mut results = Vec::new();
    for object in &outcome.objects {
        let about = |severity: &str, message: &str| about(object, &items[object.index], severity, message);
        if let Some(headline) = headline(object) {
            let (severity, ways) = (severity(object.action), ways(&object.remedies));
            let opening = format!("{} {headline}", object.id);
            if object.findings.is_empty() {
                results.push(about(severity, &format!("{opening}.{ways}")));
            }
            for finding in &object.findings {
                let message = format!("{opening}{}. {}{ways}", values(finding), finding.reason);
                results.push(with_finding(about(severity, &message), object, finding));
            }
        }
        results.extend(object.warnings.iter().map(|warning| about("warning", warning)));
    }
    for ReportedObject { id, action, headline, holds, warnings, remedies, .. } in
        outcome.removed.iter().map(ReportedObject::of_removed)
    {
        let Some(headline) = headline else { continue };
        let details = holds
            .into_iter()
            .map(|text| format!(" {text}"))
            .chain(warnings.iter().map(|text| format!(" Warning: {text}.")));
        let message = format!("{id} {headline}.{}{}", String::from_iter(details), ways(remedies));
        results.push(json!({"message": printable(&message), "severity": severity(action), "tags": {"action": action}}));
    }
    results.extend(outcome.notes.iter().map(|note| json!({"message": printable(note), "severity": "warning"})));
    results
}

fn severity(action: Action) -> &'static str {
    if action == Action::Abort { "error" } else { "warning" }
}

fn ways(remedies: &[Remedy]) -> String {
    remedies.iter().map(|way| format!(" To {}: {}.", remedy::goal(&way.goal), remedy::text(way))).collect()
}

/// The `path` or `index` by which an orchestrator remembers an item's file.
pub(super) fn file_annotation<'a>(item: &'a Value, name: &str) -> Option<&'a str> {
    annotation(item, &format!("internal.config.kubernetes.io/{name}"))
        .or_else(|| annotation(item, &format!("config.kubernetes.io/{name}")))
}

fn about(object: &Judged, item: &Manifest, severity: &str, message: &str) -> Value {
    // The reference is to the item as it is written, which may name no namespace.
    let parts: [(&str, &str); 4] = [
        ("apiVersion", &object.api_version),
        ("kind", &object.id.kind),
        ("name", &object.id.name),
        ("namespace", text(&item.value, "/metadata/namespace")),
    ];
    let reference = parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(key, part)| (key, printable(part)));
    let mut result = json!({
        "message": printable(message),
        "severity": severity,
        "resourceRef": reference.collect::<Value>(),
        "tags": {"verdict": object.verdict, "action": object.action},
    });
    if let Some(path) = &item.source {
        let index: Option<u32> = file_annotation(&item.value, "index").and_then(|index| index.parse().ok());
        result["file"] = json!({"path": printable(path), "index": index.unwrap_or(0)});
    }
    result
}

fn values(Finding { live, desired, .. }: &Finding) -> String {
    if live.is_absent() && desired.is_absent() { String::new() } else { format!(": live {live}, rendered {desired}") }
}

fn with_finding(mut result: Value, object: &Judged, finding: &Finding) -> Value {
    result["tags"]["rule"] = finding.rule.as_str().into();
    if finding.path.steps().is_empty() {
        return result;
    }
    result["field"] = json!({"path": printable(&finding.path.to_string())});
    // A tool may write the proposed value into the manifest, so it is given only where that resolves the conflict.
    let can_be_pinned =
        object.action == Action::Pin || object.remedies.iter().any(|way| way.action == Some(Action::Pin));
    let proposed = if object.verdict == Verdict::Immutable && can_be_pinned { scalar(&finding.live) } else { None };
    for (key, value) in [("currentValue", scalar(&finding.desired)), ("proposedValue", proposed)] {
        if let Some(value) = value {
            result["field"][key] = value.clone();
        }
    }
    result
}

/// A map or list may be shown only in part, and a masked value is not the field's own.
fn scalar(shown: &Shown) -> Option<&Value> {
    Some(shown.value()).filter(|value| !(value.is_null() || value.is_object() || value.is_array() || shown.is_masked()))
}
