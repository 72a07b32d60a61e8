//! Has Helm evaluate Go templates, with sprig, that are no chart's.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use super::program::{private_folder, run};
use crate::manifest;
use crate::model::redact::Redactor;

/// Whose templates they are. Each has a few functions that Helm lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    ApplicationSet,
    ResourceSet,
}

/// A file, unlike values, keeps its nulls.
const EVALUATOR: &str = r#"{{- $given := .Files.Get "given.json" | fromJson }}
{{- $results := list }}
{{- range $given.jobs }}{{ $results = append $results (tpl .text (index $given.data (int .data))) }}{{ end }}
{{ dict "results" $results | toJson }}
"#;
const NORMALIZE: &str = r#"{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}"#;
const SLUG: &str = r#"{{ $slug := regexReplaceAll "[^a-z0-9_]+" (lower .) "-" | trimAll "-_" }}"#;

pub(super) static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}").expect("the pattern is a valid one"));
/// A string, a field or a variable, which stay as they are, or the name of a function that Helm lacks.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""(?:[^"\\]|\\.)*"|`[^`]*`|[.$]\w+|\b(inputs|normalize|slugify)\b(?: +(\d+))?(?: +(true|false))?"#;
    Regex::new(pattern).expect("the pattern is a valid one")
});

/// The result of each template with its data. Helm runs once, and only if some template has an action.
pub(crate) fn evaluate(jobs: &[(&str, &Value)], dialect: Dialect) -> Result<Vec<String>> {
    let mut results = Vec::from_iter(jobs.iter().map(|(text, _)| (*text).to_owned()));
    let places = Vec::from_iter((0..jobs.len()).filter(|at| jobs[*at].0.contains("{{")));
    if places.is_empty() {
        return Ok(results);
    }
    let mut helpers = BTreeMap::new();
    let (mut data, mut given) = (Vec::<&Value>::new(), Vec::new());
    for (text, own) in places.iter().map(|at| jobs[*at]) {
        if data.last().is_none_or(|last| !std::ptr::eq(*last, own)) {
            data.push(own);
        }
        given.push(json!({"text": for_helm(text, dialect, &mut helpers), "data": data.len() - 1}));
    }
    let folder = private_folder()?;
    let templates = folder.path().join("templates");
    std::fs::create_dir(&templates)?;
    std::fs::write(folder.path().join("Chart.yaml"), "{apiVersion: v2, name: templates, version: 1.0.0}")?;
    std::fs::write(folder.path().join("given.json"), json!({"jobs": given, "data": data}).to_string())?;
    std::fs::write(templates.join("all.yaml"), EVALUATOR)?;
    let defined = helpers.iter().map(|(name, body)| format!(r#"{{{{ define "{name}" }}}}{body}{{{{ end }}}}"#));
    std::fs::write(templates.join("_helpers.tpl"), String::from_iter(defined))?;
    let output = run(Command::new("helm").arg("template").arg(folder.path()), &Redactor::new(false, Vec::new));
    let output = manifest::parse(&output.context("its templates")?)?.pop().context("Helm has evaluated nothing")?;
    let evaluated = serde_json::from_value::<Vec<String>>(output["results"].clone())?;
    for (at, text) in places.into_iter().zip(evaluated) {
        results[at] = text;
    }
    Ok(results)
}

/// The template with an `include` for each function that Helm lacks. Adds what those include to `helpers`.
fn for_helm(text: &str, dialect: Dialect, helpers: &mut BTreeMap<String, String>) -> String {
    let mut convert = |word: &Captures| {
        let (name, body) = match (word.get(1).map(|name| name.as_str()), dialect) {
            (Some("inputs"), Dialect::ResourceSet) => return "$".to_owned(),
            (Some("normalize"), Dialect::ApplicationSet) => ("normalize".to_owned(), NORMALIZE.to_owned()),
            (Some("slugify"), _) => {
                let usual = if dialect == Dialect::ApplicationSet { "50" } else { "63" };
                let length = word.get(2).map_or(usual, |length| length.as_str());
                let keeps_words = word.get(3).is_none_or(|switch| switch.as_str() == "true");
                (format!("slugify-{length}-{keeps_words}"), slugify(length, keeps_words, dialect))
            }
            _ => return word[0].to_owned(),
        };
        let call = format!(r#"include "{name}""#);
        helpers.insert(name, body);
        call
    };
    ACTION.replace_all(text, |action: &Captures| WORD.replace_all(&action[0], &mut convert).into_owned()).into_owned()
}

fn slugify(length: &str, keeps_words: bool, dialect: Dialect) -> String {
    // Argo CD normalizes the name first.
    let slug = if dialect == Dialect::ApplicationSet { SLUG.replace("0-9_]", "0-9]") } else { SLUG.to_owned() };
    let whole_words = if keeps_words { format!(r#"regexFind "^.{{1,{length}}}(-|$)" $slug"#) } else { r#""""#.into() };
    format!(r#"{slug}{{{{ {whole_words} | trimSuffix "-" | default (trunc {length} $slug) }}}}"#)
}
