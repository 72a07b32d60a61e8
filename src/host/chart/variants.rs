//! The sets of values that a chart is tried with.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::switches::Switch;
use crate::model::object::merge;
use crate::render::chart::ChartFile;
use crate::{input, manifest};

#[derive(Clone)]
pub(super) struct Variant {
    /// What a report calls it.
    pub(super) name: String,
    /// Files of values, as their author wrote them. A later one beats an earlier one.
    pub(super) files: Vec<String>,
    /// Whether it is holdfast's own idea, so that the chart need not render with it.
    pub(super) is_guess: bool,
}

impl Variant {
    pub(super) fn defaults() -> Self {
        Self { name: "the default values".to_owned(), files: Vec::new(), is_guess: true }
    }

    pub(super) fn of_file(path: &Path, name: &str) -> Result<Self> {
        let text = input::file(path)?;
        let documents = manifest::parse(&text).with_context(|| name.to_owned())?;
        ensure!(documents.iter().all(Value::is_object), "{name} is not a mapping of values");
        Ok(Self { name: name.to_owned(), files: vec![text], is_guess: false })
    }

    /// Those that chart-testing installs a chart with.
    pub(super) fn of_tests(files: &[ChartFile]) -> Vec<Self> {
        let mut found = Vec::new();
        for file in files.iter().filter(|file| file.path.parent() == Some(Path::new("ci"))) {
            let name = file.path.to_string_lossy().replace('\\', "/");
            if let Ok(text) = input::text(file.content.as_slice())
                && name.ends_with("-values.yaml")
            {
                found.push(Self { name, files: vec![text], is_guess: false });
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        found
    }

    /// The same with more switched on.
    pub(super) fn with(&self, switches: &[Switch]) -> Self {
        let mut values = json!({});
        for switch in switches {
            merge(&mut values, &switch.as_values());
        }
        let mut name = Vec::from_iter(switches.iter().map(Switch::to_string)).join(",");
        if !self.files.is_empty() {
            name = format!("{} and {name}", self.name);
        }
        Self { name, files: [&self.files[..], &[values.to_string()]].concat(), is_guess: true }
    }
}
