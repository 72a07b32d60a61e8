//! What an Application tells the plugin in `spec.source.plugin.env`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use crate::host::gitops::tree::Tree;
use crate::input;
use crate::model::object::{items, text};
use crate::model::words::closest;
use crate::policy::{Consent, Policy};
use crate::render::chart::is_chart;
use crate::render::kustomize::kustomization_file;

const NAME: &str = "holdfast";
const PREFIX: &str = "ARGOCD_ENV_";
const KNOWN: [&str; 10] =
    ["ON_CHANGE", "CONSENT", "SKIP", "NO_PRUNE", "POLICY", "CONTEXT", "APPLIER", "RELEASE", "VALUES", "RECURSE"];

/// A flag that has a setting in its place.
static FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"--(on-change|consent|skip|policy) ([^\s;,)`]*[^\s;,)`.])|--no-prune")
        .expect("the pattern is a valid one")
});

pub(in crate::host::argocd) struct PluginSettings(BTreeMap<String, String>);

impl PluginSettings {
    /// None if the source names another plugin.
    pub(in crate::host::argocd) fn of_source(plugin: &Value) -> Option<Self> {
        let entries =
            items(plugin, "/env").iter().map(|entry| (text(entry, "/name").into(), text(entry, "/value").into()));
        (plugin["name"] == NAME).then(|| Self(entries.collect()))
    }

    /// The `plugin` of a source with the settings that Argo CD has put into the environment.
    pub(super) fn stated_in_environment() -> Value {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some(json!({"name": name.to_str()?.strip_prefix(PREFIX)?, "value": value.to_string_lossy()}))
        });
        json!({"name": NAME, "env": Value::from_iter(variables)})
    }

    pub(in crate::host::argocd) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).unwrap_or_default().split([',', '\n']).map(str::trim).filter(|word| !word.is_empty())
    }

    fn switch(&self, name: &str) -> Result<bool> {
        let value = self.get(name).unwrap_or("false").to_lowercase();
        value.parse().ok().with_context(|| format!("{name} takes true or false"))
    }

    fn choice<T: ValueEnum>(&self, name: &str) -> Result<Option<T>> {
        let known =
            T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
        let chosen = self.get(name).map(|value| T::from_str(value, true)).transpose();
        chosen.map_err(|_| anyhow!("{name} takes one of {}", Vec::from_iter(known).join(", ")))
    }

    fn objects(&self, name: &str) -> Result<Vec<Consent>> {
        self.list(name).map(|object| object.parse().map_err(|why| anyhow!("{name}: {why}"))).collect()
    }

    /// A source with no plugin that renders this folder in the same way.
    pub(in crate::host::argocd) fn source(&self, folder: &Path) -> Value {
        if is_chart(folder) {
            json!({"helm": {"releaseName": self.get("RELEASE"), "valueFiles": Vec::from_iter(self.list("VALUES"))}})
        } else if kustomization_file(folder).is_some() {
            json!({"kustomize": {}})
        } else {
            json!({"directory": {"recurse": self.switch("RECURSE").unwrap_or_default()}})
        }
    }

    /// The settings as keys of a policy. `folder` is the source's.
    pub(super) fn keys(&self, tree: &Tree, folder: &Path) -> Result<Policy> {
        for name in self.0.keys().filter(|name| !KNOWN.contains(&name.as_str())) {
            if let Some(meant) = closest(&name.to_uppercase(), KNOWN.into_iter()) {
                bail!("the plugin has no setting {name}; did you mean {meant}?");
            }
        }
        self.switch("RECURSE")?;
        let mut keys = Policy::default();
        if let Some(name) = self.get("POLICY") {
            let read = input::file(&tree.locate(&folder.join(name))).and_then(|text| Ok(Policy::read(&text)?));
            // Its other keys would let whoever can commit choose the sidecar's files and credentials.
            let Policy { on_change, rules, consent, skip, no_prune, .. } =
                read.with_context(|| format!("POLICY {name}"))?;
            keys = Policy { on_change, rules, consent, skip, no_prune, ..keys };
        }
        keys.on_change = self.choice("ON_CHANGE")?.or(keys.on_change);
        keys.applier = self.choice("APPLIER")?;
        keys.consent.extend(self.objects("CONSENT")?);
        keys.skip.extend(self.objects("SKIP")?);
        keys.no_prune |= self.switch("NO_PRUNE")?;
        Ok(keys)
    }
}

/// A report with the plugin's settings in the place of flags. A line about another command keeps that command's flags.
pub(super) fn respell(report: &str) -> String {
    let setting = |flag: &Captures| match flag.get(1) {
        Some(name) => format!("{}={}", name.as_str().to_uppercase().replace('-', "_"), &flag[2]),
        None => "NO_PRUNE=true".to_owned(),
    };
    let respell_line = |line: &str| match line.contains("holdfast recreate") || line.contains("--move-data") {
        true => line.to_owned(),
        false => FLAG.replace_all(line, setting).into_owned(),
    };
    report.split_inclusive('\n').map(respell_line).collect()
}
