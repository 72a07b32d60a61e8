//! Runs the CEL rules of `x-kubernetes-validations`. Mirrors `cel.Validator` of apiextensions-apiserver.

use serde_json::Value;

use super::node::SchemaNode;
use super::{SchemaViolation, ViolationKind, blame};
use crate::cel::{Budget, CelRule, Fault, Unevaluated};
use crate::model::path::FieldPath;

pub(super) fn check(node: &SchemaNode, budget: &Budget, violations: &mut Vec<SchemaViolation>) {
    if node.new.json.is_null() {
        return;
    }
    let entries = node.new.schema["x-kubernetes-validations"].as_array().into_iter().flatten();
    violations.extend(entries.filter_map(|entry| run(entry, node, budget)));
    node.each_child(|child| check(child, budget, violations));
}

fn run(entry: &Value, node: &SchemaNode, budget: &Budget) -> Option<SchemaViolation> {
    let source = entry["rule"].as_str()?.trim();
    let optional = entry["optionalOldSelf"] == true;
    let old = node.old.filter(|old| !old.json.is_null());
    let unevaluated = |why: Unevaluated, is_transition: bool| {
        let message = format!("{why}: {source}");
        (is_transition || !node.is_forgiven())
            .then(|| node.violation(ViolationKind::Unevaluated, &FieldPath::default(), message))
    };
    let rule = match CelRule::parse(source) {
        Ok(rule) => rule,
        Err(why) => return unevaluated(why, source.contains("oldSelf")),
    };
    if rule.is_transition() && old.is_none() && !optional {
        return None;
    }
    match rule.check(node.new, old, optional, budget) {
        Ok(true) => return None,
        Ok(false) if !rule.is_transition() && node.is_forgiven() => return None,
        // Ratcheting forgives a rule that is false, but not one that ends in an error.
        Ok(false) | Err(Fault::Runtime(_)) => {}
        Err(Fault::Unevaluated(why)) => return unevaluated(why, rule.is_transition()),
    }
    let named: Option<FieldPath> = entry["fieldPath"].as_str().and_then(|path| path.parse().ok());
    let (kind, inside) = if rule.is_transition() {
        (ViolationKind::Transition, named.or_else(|| blame::changed(&rule, node.new, old?, budget)))
    } else {
        (ViolationKind::Value, named)
    };
    let message = match entry["message"].as_str().map(str::trim) {
        Some(message) if !message.is_empty() => message.to_owned(),
        _ => format!("failed rule: {source}"),
    };
    Some(node.violation(kind, &inside.unwrap_or_default(), message))
}
