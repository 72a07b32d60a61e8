//! The Applications that an ApplicationSet generates. Mirrors `GenerateApplications`.

mod generators;
mod git;
mod syntax;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::application::{API_VERSION, CASCADE};
use super::source::FindRevision;
use crate::manifest;
use crate::model::object::{at, finalizers, items, merge, name, set_namespace, text};
use generators::Generators;
use syntax::Syntax;

/// More than this come only from a matrix that nobody meant.
const MAX_GENERATED: usize = 5000;

/// `clusters` gives the Secrets of the clusters that Argo CD knows.
pub(super) fn generate(
    set: &Value,
    namespace: Option<&str>,
    find: &impl FindRevision,
    clusters: &dyn Fn() -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let syntax = if is_go(set) { Syntax::Go } else { Syntax::Plain };
    let generators = Generators { syntax, find, clusters };
    let mut jobs = Vec::new();
    for generator in items(set, "/spec/generators") {
        let mut template = at(set, "/spec/template").clone();
        for own in generator.as_object().into_iter().flatten().filter_map(|(_, settings)| settings.get("template")) {
            merge(&mut template, &without_blanks(own));
        }
        let pair = json!([template, at(set, "/spec/templatePatch")]);
        jobs.extend(generators.parameters(generator, &json!({}))?.into_iter().map(|own| (pair.clone(), own)));
        ensure!(jobs.len() <= MAX_GENERATED, "it generates more Applications than the limit of {MAX_GENERATED}");
    }
    let mut applications = Vec::new();
    for filled in syntax.fill(&Vec::from_iter(jobs.iter().map(|(pair, parameters)| (pair, parameters))))? {
        let (metadata, spec) = (&filled[0]["metadata"], &filled[0]["spec"]);
        ensure!(metadata["name"].is_string() && spec.is_object(), "its template lacks a name or a spec");
        let mut application =
            json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec});
        if finalizers(&application).is_empty() && at(set, "/spec/syncPolicy/preserveResourcesOnDeletion") != true {
            application["metadata"]["finalizers"] = json!([CASCADE]);
        }
        for patch in manifest::parse(text(&filled[1], "")).context("its templatePatch")? {
            ensure!(patch.is_object(), "its templatePatch is not a mapping");
            json_patch::merge(&mut application, &patch);
        }
        set_namespace(&mut application, namespace);
        applications.push(application);
    }
    let mut names = BTreeSet::new();
    // The controller reports a name that comes twice, and goes on with the others.
    applications.retain(|application| names.insert(name(application).to_owned()));
    Ok(applications)
}

pub(super) fn is_go(set: &Value) -> bool {
    at(set, "/spec/goTemplate") == true
}

/// Whether the controller deletes an Application that the set no longer generates.
pub(super) fn deletes_applications(set: &Value) -> bool {
    !matches!(text(set, "/spec/syncPolicy/applicationsSync"), "create-only" | "create-update")
}

/// A generator's template must state some fields, and leaves those blank that it does not override.
fn without_blanks(value: &Value) -> Value {
    let Some(map) = value.as_object() else { return value.clone() };
    let kept = map.iter().filter(|(_, value)| !value.is_null() && *value != "");
    kept.map(|(key, value)| (key.clone(), without_blanks(value))).collect()
}
