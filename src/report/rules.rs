//! The built-in rules as `holdfast rules` prints them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::kinds::rules::{AllowedChange, Effect, FieldRule, RULES};
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::model::words::closest;
use crate::policy::kinds::{KindName, built_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum RulesFormat {
    Text,
    Json,
    Markdown,
}

/// The rules for one kind or for all, in one release or in any.
pub(crate) fn render(kind: Option<&str>, version: Option<KubeVersion>, format: RulesFormat) -> Result<String, String> {
    let ids = match kind {
        Some(kind) => find_kind(kind)?,
        None => Vec::new(),
    };
    let wanted = |rule: &&FieldRule| {
        (kind.is_none() || ids.iter().any(|id| rule.is_for(id))) && version.is_none_or(|version| rule.holds_in(version))
    };
    let rules = RULES.iter().filter(wanted);
    Ok(match format {
        RulesFormat::Text => rules.map(text).collect::<Vec<String>>().join("\n"),
        RulesFormat::Json => format!("{:#}\n", json!({"version": 1, "rules": rules.map(object).collect::<Value>()})),
        RulesFormat::Markdown => {
            let head = "| Rule | Kinds | Fields | Holds | Reason |\n| --- | --- | --- | --- | --- |\n";
            rules.map(row).fold(head.to_owned(), |table, row| table + &row)
        }
    })
}

fn find_kind(kind: &str) -> Result<Vec<ObjectId>, String> {
    let in_rules =
        RULES.iter().flat_map(|rule| &rule.kinds).filter_map(|kind| kind.split_once('.')).map(|(k, g)| (g, k));
    let known =
        BTreeSet::from_iter(built_in().chain(in_rules.map(|(group, kind)| ObjectId::new(group, kind, None, ""))));
    let name = KindName::from(kind.to_owned());
    let found = Vec::from_iter(known.iter().filter(|id| name.names(id)).cloned());
    match closest(kind, known.iter().map(|id| id.kind.as_str())) {
        _ if !found.is_empty() => Ok(found),
        Some(meant) => Err(format!("{kind:?} is not a built-in kind; did you mean {meant}?")),
        None => Err(format!("{kind:?} is not a built-in kind; a custom kind's rules are in its CRD")),
    }
}

fn kinds(rule: &FieldRule) -> String {
    let short = |kind: &String| if kind == "*" { "every kind".to_owned() } else { kind.split('.').take(1).collect() };
    rule.kinds.iter().map(short).collect::<Vec<String>>().join(", ")
}

fn fields(rule: &FieldRule, quote: &str) -> String {
    let list = |paths: &[FieldPath]| {
        paths.iter().map(|path| format!("{quote}{path}{quote}")).collect::<Vec<String>>().join(", ")
    };
    if rule.except.is_empty() {
        list(&rule.paths)
    } else {
        format!("{}, except {}", list(&rule.paths), list(&rule.except))
    }
}

fn conditions(rule: &FieldRule) -> String {
    let parts = [
        (rule.change == AllowedChange::SetOnce).then(|| "once set".to_owned()),
        (rule.change == AllowedChange::Reorder).then(|| "in any order".to_owned()),
        rule.condition.clone(),
        rule.since.map(|since| format!("from {since}")),
        rule.until.map(|until| format!("up to {until}")),
        (rule.effect == Effect::Ignored).then(|| "a change is accepted and ignored".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "always".to_owned() } else { parts.join("; ") }
}

fn text(rule: &FieldRule) -> String {
    format!(
        "{}: {}\n  fields: {}\n  holds:  {}\n  {}\n",
        rule.id,
        kinds(rule),
        fields(rule, ""),
        conditions(rule),
        rule.reason
    )
}

fn row(rule: &FieldRule) -> String {
    format!("| `{}` | {} | {} | {} | {} |\n", rule.id, kinds(rule), fields(rule, "`"), conditions(rule), rule.reason)
}

fn object(rule: &FieldRule) -> Value {
    json!({
        "id": rule.id, "kinds": rule.kinds, "paths": rule.paths, "except": rule.except, "change": rule.change,
        "condition": rule.condition, "since": rule.since, "until": rule.until, "effect": rule.effect, "reason": rule.reason,
    })
}
