//! The files that `--in-place` writes and removes. The private copy of the repository gets them first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::blocks;
use super::tree::Tree;
use crate::input;
use crate::manifest::Stream;
use crate::model::object::items;
use crate::model::redact::printable;
use crate::recreation::job::intent::JobIntent;
use crate::recreation::job::manifests;
use crate::render::kustomize;

/// Paths are from the top.
pub(crate) struct FileEdits<'a> {
    tree: &'a Tree,
    pub(crate) changed: BTreeMap<PathBuf, String>,
    pub(crate) removed: BTreeSet<PathBuf>,
}

impl<'a> FileEdits<'a> {
    /// `changed` is what the copy has got so far.
    pub(crate) fn new(tree: &'a Tree, changed: BTreeMap<PathBuf, String>) -> Self {
        Self { tree, changed, removed: BTreeSet::new() }
    }

    pub(crate) fn read(&self, file: &Path) -> Result<String> {
        input::file(&self.tree.locate(file))
    }

    pub(crate) fn put(&mut self, file: &Path, text: String) -> Result<()> {
        create(&self.tree.locate(file), &text)?;
        self.removed.remove(file);
        self.changed.insert(file.to_owned(), text);
        Ok(())
    }

    pub(crate) fn remove(&mut self, file: &Path) -> Result<()> {
        std::fs::remove_file(self.tree.locate(file))?;
        self.removed.insert(file.to_owned());
        Ok(())
    }

    /// Gives a folder the file of a Job's objects.
    pub(crate) fn add_job(&mut self, folder: &Path, intent: &JobIntent, objects: &[Value]) -> Result<()> {
        let index =
            objects.iter().position(|object| manifests::intent_in(object).is_some()).context("it has an intent")?;
        // As a block, a reviewer can read the intent. Only a value that is not quoted can become one.
        let mut unquoted = objects.to_vec();
        unquoted[index] = manifests::with_intent(&objects[index], "intent");
        let text = kustomize::stream(unquoted.iter());
        let with = |texts: Vec<String>| manifests::with_intent(&objects[index], &texts[0]);
        let text = blocks::rewrite(&Stream::read(&text)?, index, &[intent.text()], with)?;
        let steps = String::from_iter(intent.describe().iter().map(|step| format!("#   {}\n", printable(step))));
        let held = printable(&intent.applier.as_ref().context("it holds an applier")?.id().to_string());
        let header = format!("# Written by holdfast, which removes it again. It holds {held} back, to:\n{steps}");
        self.put(&folder.join(intent.file_name()), header + &text)?;
        self.list_in_overlay(folder, &intent.file_name(), true)
    }

    /// `file` has the Job's intent.
    pub(crate) fn remove_job(&mut self, intent: &JobIntent, file: Option<&Path>) -> Result<()> {
        let name = intent.file_name();
        let file = file.filter(|file| file.ends_with(&name));
        let file =
            file.with_context(|| format!("the Job {} is no longer in {name}; remove it yourself", intent.name))?;
        self.remove(file)?;
        self.list_in_overlay(file.parent().unwrap_or(Path::new("")), &name, false)
    }

    fn list_in_overlay(&mut self, folder: &Path, name: &str, is_listed: bool) -> Result<()> {
        let Some(file) = self.tree.overlay_path(folder) else { return Ok(()) };
        let text = self.read(&file)?;
        let stream = Stream::read(&text)?;
        let mut overlay = stream.manifests().first().context("its kustomization.yaml is empty")?.value.clone();
        let mut resources = items(&overlay, "/resources").to_vec();
        resources.retain(|listed| listed != name);
        resources.extend(is_listed.then(|| name.into()));
        overlay["resources"] = resources.into();
        self.put(&file, stream.splice(&BTreeMap::from([(0, overlay)])))
    }
}

/// Writes a file, with the folders above it.
pub(super) fn create(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.parent().context("it is in no folder")?)?;
    Ok(std::fs::write(path, text)?)
}
