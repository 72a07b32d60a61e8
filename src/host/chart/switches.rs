//! Guesses which values turn a chart's claims and workloads on, from the conditions in its templates.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::model::object::{items, text};
use crate::model::path::FieldPath;
use crate::render::chart::ChartFile;
use crate::{input, manifest};

/// A key with one of these in its name has the settings of a claim below it.
const STORAGE_WORDS: [&str; 3] = ["persist", "volumeclaim", "pvc"];

static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{-?\s*(.*?)\s*-?\}\}"));
/// The text at which a template has a workload or a claim.
static TARGET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^kind: *(?:Deployment|StatefulSet|DaemonSet|Job|PersistentVolumeClaim|$)|volumeClaimTemplates:|persistentVolumeClaim:",
    )
});
/// A value in a condition, with what stands before it and the text that follows it.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:\b(not|empty|eq|ne) +(?:\((?:lower +|toString +)?)?)?\$?\.Values\.([\w.]+)(?: *\| *lower)?\)?(?: +"([\w-]+)")?"#,
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid one")
}

/// One value that is not the default.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Switch {
    /// Its keys, with dots between them.
    path: String,
    /// None for `true`.
    word: Option<String>,
}

impl Switch {
    fn on(path: &str) -> Self {
        Self { path: path.to_owned(), word: None }
    }

    pub(super) fn as_values(&self) -> Value {
        let value = self.word.as_deref().map_or(Value::Bool(true), Value::from);
        self.path.rsplit('.').fold(value, |inner, key| json!({key: inner}))
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.path, self.word.as_deref().unwrap_or("true"))
    }
}

/// Each set of switches that is worth a try.
pub(super) fn guess(metadata: &Value, files: &[ChartFile]) -> Vec<Vec<Switch>> {
    let file = files.iter().find(|file| file.path == Path::new("values.yaml"));
    let stated = file.and_then(|file| manifest::parse(&input::text(file.content.as_slice()).ok()?).ok()?.pop());
    let defaults = &stated.unwrap_or_default();
    let mut found = BTreeSet::new();
    let own =
        files.iter().filter(|file| file.path.starts_with("templates") && !file.path.starts_with("templates/tests"));
    found.extend(own.filter_map(ChartFile::text).map(|template| of_template(template, defaults)));
    for dependency in items(metadata, "/dependencies") {
        let condition = text(dependency, "/condition").split(',').next().unwrap_or_default();
        found.insert(Vec::from_iter(is_off(condition, defaults).then(|| Switch::on(condition))));
    }
    for switches in of_storage_keys("", defaults, false) {
        if !found.iter().any(|known| switches.iter().all(|switch| known.contains(switch))) {
            found.insert(switches);
        }
    }
    found.into_iter().filter(|switches| !switches.is_empty()).collect()
}

fn default_at<'a>(path: &str, defaults: &'a Value) -> Option<&'a Value> {
    FieldPath::of(&Vec::from_iter(path.split('.'))).get(defaults)
}

fn is_off(path: &str, defaults: &Value) -> bool {
    default_at(path, defaults) == Some(&Value::Bool(false))
}

/// What the conditions around a template's workloads and claims ask for.
fn of_template(template: &str, defaults: &Value) -> Vec<Switch> {
    let (mut open, mut wanted, mut read_to) = (Vec::new(), Vec::<Switch>::new(), 0);
    for action in ACTION.captures_iter(&format!("{template}{{{{}}}}")) {
        let whole = action.get(0).expect("a match has a whole");
        if TARGET.is_match(template.get(read_to..whole.start()).unwrap_or_default()) {
            for switch in open.iter().flat_map(|condition: &String| of_condition(condition, defaults)) {
                if wanted.iter().all(|known| known.path != switch.path) {
                    wanted.push(switch);
                }
            }
        }
        read_to = whole.end();
        match action[1].split([' ', '(', '\n']).next() {
            Some("if" | "with" | "range" | "define" | "block") => open.push(action[1].to_owned()),
            Some("else") => open.last_mut().into_iter().for_each(|last| action[1].clone_into(last)),
            Some("end") => drop(open.pop()),
            _ => {}
        }
    }
    wanted.sort();
    wanted
}

fn of_condition(condition: &str, defaults: &Value) -> Vec<Switch> {
    let mut found = Vec::new();
    for test in TEST.captures_iter(condition) {
        let (path, word) = (&test[2], test.get(3).map(|word| word.as_str()));
        match (test.get(1).map(|operator| operator.as_str()), word) {
            (None, _) if is_off(path, defaults) => found.push(Switch::on(path)),
            (Some("eq"), Some(word)) => {
                let stated = default_at(path, defaults).and_then(Value::as_str).unwrap_or_default();
                let is_met = stated.eq_ignore_ascii_case(word);
                found.extend((!is_met).then(|| Switch { path: path.to_owned(), word: Some(word.to_owned()) }));
            }
            _ => {}
        }
    }
    found
}

/// Each `enabled: false` of a claim, with those of the components that it is in. This finds what a helper tests, and what
/// a subchart does.
fn of_storage_keys(path: &str, values: &Value, is_storage: bool) -> Vec<Vec<Switch>> {
    let own = (values["enabled"] == false).then(|| Switch::on(&format!("{path}enabled")));
    let mut found = Vec::from_iter((is_storage && own.is_some()).then(Vec::new));
    for (key, inner) in values.as_object().into_iter().flatten().filter(|(key, _)| !key.contains('.')) {
        let is_storage = STORAGE_WORDS.iter().any(|word| key.to_lowercase().contains(word));
        found.extend(of_storage_keys(&format!("{path}{key}."), inner, is_storage));
    }
    for switches in &mut found {
        switches.splice(..0, own.clone());
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guessed(values: &str, template: &str) -> Vec<String> {
        let file = |path: &str, text: &str| ChartFile { path: path.into(), content: text.into() };
        let all = guess(&Value::Null, &[file("values.yaml", values), file("templates/all.yaml", template)]);
        all.iter().map(|switches| Vec::from_iter(switches.iter().map(Switch::to_string)).join(",")).collect()
    }

    #[test]
    fn only_the_conditions_around_a_workload_or_a_claim_count() {
        let template = r#"{{- if and .Values.db.enabled (not .Values.external) (eq (lower .Values.mode) "set") }}
kind: StatefulSet
{{- if .Values.debug }}debug: true{{ end }}
{{- if .Values.hostPath }}hostPath: {}{{ else if $.Values.disk }}
volumeClaimTemplates:{{ end }}{{ end }}"#;
        let values = "{db: {enabled: false}, external: false, mode: plain, debug: false, hostPath: false, disk: false}";
        assert_eq!(guessed(values, template), ["db.enabled=true,disk=true,mode=set"]);
    }

    #[test]
    fn a_claim_of_a_component_brings_that_component_along() {
        let values = "{cache: {enabled: false, persistence: {enabled: false}}, ingress: {enabled: false}}";
        assert_eq!(guessed(values, ""), ["cache.enabled=true,cache.persistence.enabled=true"]);
    }
}
