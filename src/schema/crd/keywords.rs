//! Checks the OpenAPI keywords of a schema: types, required fields, enums, bounds, patterns and their combinations.

use std::collections::HashSet;

use serde_json::Value;

use super::node::{SchemaNode, same_json};
use super::{SchemaViolation, ViolationKind};
use crate::cel::{Budget, Pattern, Unevaluated, fits_format};
use crate::model::path::FieldPath;
use crate::model::redact::is_withheld;

pub(super) struct Keywords<'b> {
    budget: &'b Budget,
    pub(super) violations: Vec<SchemaViolation>,
    /// Whether the server would skip every CEL rule, because their types or costs no longer hold: `hasBlockingErr`.
    pub(super) stops_rules: bool,
}

impl<'b> Keywords<'b> {
    pub(super) fn new(budget: &'b Budget) -> Self {
        Self { budget, violations: Vec::new(), stops_rules: false }
    }

    pub(super) fn check(&mut self, node: &SchemaNode) {
        let (before, stopped) = (self.violations.len(), self.stops_rules);
        if self.check_type(node) {
            self.check_value(node);
            if !node.new.json.is_null() {
                self.check_branches(node);
            }
            node.each_child(|child| self.check(child));
        }
        if self.violations.len() > before && node.is_forgiven() {
            self.violations.truncate(before);
            self.stops_rules = stopped;
        }
    }

    fn refuse(&mut self, node: &SchemaNode, message: String) {
        self.violations.push(node.violation(ViolationKind::Value, &FieldPath::default(), message));
    }

    fn block(&mut self, node: &SchemaNode, message: String) {
        self.refuse(node, message);
        self.stops_rules = true;
    }

    fn check_type(&mut self, node: &SchemaNode) -> bool {
        let fits = node.new.has_declared_type();
        if !fits {
            let wanted = node.new.declared_type().unwrap_or_default();
            let message = format!("must be of type {wanted}, not {}", node.new.actual_type());
            self.violations.push(node.violation(ViolationKind::Type, &FieldPath::default(), message));
            self.stops_rules = true;
        }
        fits
    }

    fn check_value(&mut self, node: &SchemaNode) {
        let (value, schema) = (node.new.json, node.new.schema);
        if value.as_str().is_some_and(is_withheld) {
            return;
        }
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.is_empty())
            && !allowed.iter().any(|choice| same_json(choice, value))
        {
            let choices: Vec<_> = allowed.iter().map(Value::to_string).collect();
            self.block(node, format!("must be one of {}", choices.join(", ")));
        }
        match value {
            Value::String(text) => {
                self.check_size(node, text.chars().count(), ["minLength", "maxLength"], "characters");
                self.check_text(node, text);
            }
            Value::Array(items) => self.check_size(node, items.len(), ["minItems", "maxItems"], "items"),
            Value::Object(fields) => {
                self.check_size(node, fields.len(), ["minProperties", "maxProperties"], "properties");
                if schema["additionalProperties"] == false {
                    for key in fields.keys().filter(|key| schema["properties"].get(key).is_none()) {
                        self.violations.push(node.violation(
                            ViolationKind::Value,
                            &FieldPath::of(&[key]),
                            "is forbidden".into(),
                        ));
                    }
                }
                let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                for key in required.filter(|key| !fields.contains_key(*key)) {
                    self.violations.push(node.violation(
                        ViolationKind::Value,
                        &FieldPath::of(&[key]),
                        "is required".into(),
                    ));
                    self.stops_rules = true;
                }
            }
            Value::Number(number) => self.check_number(node, number.as_f64().unwrap_or_default()),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn check_size(&mut self, node: &SchemaNode, size: usize, [least, most]: [&str; 2], unit: &str) {
        if let Some(least) = node.new.schema[least].as_u64().filter(|least| (size as u64) < *least) {
            self.refuse(node, format!("must have at least {least} {unit}"));
        }
        if let Some(most) = node.new.schema[most].as_u64().filter(|most| size as u64 > *most) {
            self.block(node, format!("must have at most {most} {unit}"));
        }
    }

    fn check_text(&mut self, node: &SchemaNode, text: &str) {
        if let Some(format) = node.new.schema["format"].as_str().filter(|format| !fits_format(format, text)) {
            self.block(node, format!("must have the format {format}"));
        }
        let Some(source) = node.new.schema["pattern"].as_str() else { return };
        self.budget.start_rule();
        match Pattern::of(source, self.budget).and_then(|pattern| pattern.is_match(text, self.budget)) {
            Ok(true) => {}
            Ok(false) => self.refuse(node, format!("must match {source}")),
            Err(fault) => {
                let message = format!("{}: {source}", Unevaluated::from(fault));
                self.violations.push(node.violation(ViolationKind::Unevaluated, &FieldPath::default(), message));
            }
        }
    }

    fn check_number(&mut self, node: &SchemaNode, number: f64) {
        let schema = node.new.schema;
        for (keyword, exclusive, sign, words) in [
            ("minimum", "exclusiveMinimum", -1.0, ["at least", "more than"]),
            ("maximum", "exclusiveMaximum", 1.0, ["at most", "less than"]),
        ] {
            let Some(bound) = schema[keyword].as_f64() else { continue };
            let exclusive = schema[exclusive] == true;
            if sign * number > sign * bound || exclusive && number == bound {
                self.refuse(node, format!("must be {} {bound}", words[usize::from(exclusive)]));
            }
        }
        if let Some(factor) = schema["multipleOf"].as_f64() {
            let times = number / factor;
            // Decimal fractions are inexact: 0.3 is a multiple of 0.1.
            let slack = if factor.fract() == 0.0 { 0.0 } else { 1e-9 * times.abs() };
            if (times - times.round()).abs() > slack {
                self.refuse(node, format!("must be a multiple of {factor}"));
            }
        }
    }

    fn check_branches(&mut self, node: &SchemaNode) {
        let schema = node.new.schema;
        for branch in schema["allOf"].as_array().into_iter().flatten() {
            self.check(&node.under(branch));
        }
        for (keyword, allowed, message) in [
            ("anyOf", 1..=usize::MAX, "must match at least one schema of anyOf"),
            ("oneOf", 1..=1, "must match exactly one schema of oneOf"),
            ("not", 0..=0, "must not match the schema under not"),
        ] {
            let branches = match &schema[keyword] {
                Value::Array(branches) if !branches.is_empty() => branches,
                branch @ Value::Object(_) => std::slice::from_ref(branch),
                _ => continue,
            };
            let mut passed = 0;
            let mut unevaluated = Vec::new();
            for branch in branches {
                let mut trial = Keywords::new(self.budget);
                trial.check(&node.under(branch));
                passed += usize::from(trial.violations.is_empty());
                if trial.violations.iter().all(|violation| violation.kind == ViolationKind::Unevaluated) {
                    unevaluated.extend(trial.violations.pop());
                }
            }
            match (allowed.contains(&passed), allowed.contains(&(passed + unevaluated.len()))) {
                (true, true) => {}
                (false, false) if passed > 0 || unevaluated.is_empty() => self.refuse(node, message.to_owned()),
                _ => self.violations.extend(unevaluated),
            }
        }
    }
}

/// The `apiVersion` and `kind` that embedded resources lack, which ratcheting never forgives.
pub(super) fn missing_type_fields(node: &SchemaNode) -> Vec<SchemaViolation> {
    let mut violations = Vec::new();
    if node.new.schema["x-kubernetes-embedded-resource"] == true && node.new.json.is_object() {
        for key in ["apiVersion", "kind"].into_iter().filter(|key| node.new.json.get(key).is_none()) {
            violations.push(node.violation(ViolationKind::Value, &FieldPath::of(&[key]), "is required".into()));
        }
    }
    node.each_child(|child| violations.extend(missing_type_fields(child)));
    violations
}

/// The items of sets and map lists that repeat an earlier one.
pub(super) fn duplicates(node: &SchemaNode) -> Vec<SchemaViolation> {
    let mut violations = Vec::new();
    if node.new.is_unordered() {
        let mut seen = HashSet::new();
        for (index, _) in node.new.items().enumerate().filter(|(_, item)| !seen.insert(node.new.identity(item.json))) {
            let message = "repeats an earlier item".to_owned();
            violations.push(node.violation(ViolationKind::Value, &FieldPath::default().index(index), message));
        }
    }
    node.each_child(|child| violations.extend(duplicates(child)));
    violations
}
