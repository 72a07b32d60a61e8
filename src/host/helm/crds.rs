//! Helm installs a chart's `crds/` once, and never upgrades them. This tells which have fallen behind.

use std::path::Path;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::command_line::{CommandLine, HelmVerb};
use super::history::helm;
use super::wrapper::HelmCall;
use super::{HelmFlags, request};
use crate::console;
use crate::manifest::{Manifest, Stream};
use crate::model::command::ShellCommand;
use crate::model::lookup::{Lookup, Query};
use crate::model::object::{ObjectId, text};
use crate::model::parallel;
use crate::model::words::first_few;
use crate::session;

/// The flags that say where the chart is, and may be printed.
const SOURCE: [&str; 3] = ["version", "repo", "devel"];
/// Those that give access to it.
const ACCESS: [&str; 9] = [
    "username",
    "password",
    "pass-credentials",
    "ca-file",
    "cert-file",
    "key-file",
    "insecure-skip-tls-verify",
    "plain-http",
    "registry-config",
];

/// Runs an upgrade while the chart's CRDs are read, and then compares those with the cluster's.
pub(super) fn beside(run: &HelmCall, flags: &HelmFlags, upgrade: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let line = CommandLine::read(&run.words, &|_| false);
    let chart = line.operands.last().map(|(_, chart)| chart.as_str()).filter(|chart| may_have_crds(Path::new(chart)));
    let is_wanted = run.invocation.verb != HelmVerb::Template && line.switch("skip-crds") != Some(true);
    let Some(chart) = chart else { return upgrade() };
    if !is_wanted || line.operands.len() <= 1 {
        return upgrade();
    }
    let show = [vec!["show".to_owned(), "crds".to_owned(), chart.to_owned()], spelt(&line, &SOURCE)].concat();
    let (shown, status) = parallel::beside(|| read(&[show.clone(), spelt(&line, &ACCESS)].concat()), upgrade);
    let warning = match shown.and_then(|definitions| compare(&definitions, &show, run, flags)) {
        Ok(warning) => warning,
        // Helm has said what is wrong with the chart or the cluster.
        Err(_) if !matches!(status, Ok(0)) => None,
        Err(error) => Some(format!("the chart's crds/ was not compared with the cluster: {error:#}")),
    };
    if let Some(warning) = warning {
        console::tell(&console::warning_line(&warning, console::stderr_has_colour()));
    }
    status
}

/// Only a folder can be seen to have none without starting Helm.
fn may_have_crds(chart: &Path) -> bool {
    let tells = |path: &Path| path.ends_with("crds") || path.extension().is_some_and(|extension| extension == "tgz");
    let entries = WalkDir::new(chart).follow_links(true).into_iter();
    let mut entries =
        entries.filter_entry(|entry| entry.file_name() != "templates" && entry.file_name() != ".git").flatten();
    !chart.is_dir() || entries.any(|entry| tells(entry.path()))
}

fn spelt(line: &CommandLine, names: &[&str]) -> Vec<String> {
    let flags = names.iter().filter_map(|name| line.last(name));
    flags.map(|flag| format!("--{}={}", flag.name, flag.value.as_deref().unwrap_or("true"))).collect()
}

fn read(words: &[String]) -> Result<Vec<Manifest>> {
    let Output { status, stdout, .. } = helm(words).output().context("cannot run helm")?;
    ensure!(status.success(), "`helm show crds` has failed");
    let mut manifests = Stream::read(&String::from_utf8(stdout)?)?.into_manifests();
    manifests.retain(|manifest| ObjectId::of(&manifest.value).is_definition());
    Ok(manifests)
}

/// The warning, if any CRD differs or is missing. `show` are the words of the Helm command that prints them.
fn compare(definitions: &[Manifest], show: &[String], run: &HelmCall, flags: &HelmFlags) -> Result<Option<String>> {
    if definitions.is_empty() {
        return Ok(None);
    }
    let mut session = request::open(session::read_request(&flags.given)?, &run.invocation)?;
    if session.cluster().is_none() {
        return Ok(None);
    }
    let id_of = |definition: &Value| ObjectId { namespace: None, ..ObjectId::of(definition) };
    let query =
        |definition: &Manifest| Query::related(text(&definition.value, "/apiVersion"), id_of(&definition.value));
    session.look_up(&Vec::from_iter(definitions.iter().filter_map(query)))?;
    let (mut stale, mut missing) = (Vec::new(), Vec::new());
    for Manifest { value, .. } in definitions {
        let id = id_of(value);
        match session.live.get(&id) {
            Lookup::Present(live) if essence(&live["spec"]["versions"]) == essence(&value["spec"]["versions"]) => {}
            Lookup::Present(_) => stale.push(id.name),
            // A dry run of an install has not created them yet.
            Lookup::Absent if run.invocation.verb == HelmVerb::Install => {}
            Lookup::Absent => missing.push(id.name),
            Lookup::Unknown(why) => anyhow::bail!(why),
        }
    }
    let mut findings = Vec::new();
    if !stale.is_empty() {
        findings.push(format!("These differ from the cluster's: {}.", first_few(stale)));
    }
    if !missing.is_empty() {
        findings.push(format!("These are not in the cluster: {}.", first_few(missing)));
    }
    if findings.is_empty() {
        return Ok(None);
    }
    let show = ShellCommand::new(&["helm"]).with(show);
    let apply = ShellCommand::new(&["kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-"]);
    let apply = session.request().target.cluster.aim(apply);
    Ok(Some(format!(
        "an upgrade leaves the chart's crds/ out. {} To apply them:  {show} | {apply}",
        findings.join(" ")
    )))
}

/// A value without what the server leaves out, or spells otherwise.
fn essence(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut kept = Map::from_iter(fields.iter().map(|(key, field)| (key.clone(), essence(field))));
            kept.retain(|_, field| !field.is_null());
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if !items.is_empty() => items.iter().map(essence).collect(),
        Value::Number(number) => number.as_f64().into(),
        Value::Bool(true) => value.clone(),
        Value::String(text) if !text.is_empty() => value.clone(),
        Value::Null | Value::Bool(false) | Value::String(_) | Value::Array(_) => Value::Null,
    }
}
