//! Manifests as text: reads a stream as Kubernetes does, and writes it back with only the changes asked for.

mod align;
mod apostrophe;
mod document;
mod error;
mod events;
mod items;
mod json;
mod kubectl;
mod layout;
mod limits;
mod list;
mod plan;
mod render;
mod scalar;
mod splice;
mod split;
mod yaml;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::path::FieldPath;
use document::Document;
use error::ErrorKind;
pub use error::ReadError;
pub(crate) use items::ItemChange;
use items::RenderDocument;
pub use kubectl::Unreadable;
#[cfg(feature = "cli")]
pub(crate) use limits::MAX_INPUT_BYTES;
pub use limits::{MAX_DEPTH, MAX_OBJECT_NODES};
use limits::{MAX_JUDGED_OBJECTS, ReadBudget};
pub(crate) use list::{append, take_items};
pub use render::to_yaml;
pub(crate) use render::{flow, to_yaml_by_item};

/// One object of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The object, always a mapping.
    pub value: Value,
    /// The template that rendered it, from Helm 3's `# Source:` comment or Helm 4's annotation.
    pub source: Option<String>,
    /// The line on which it starts, counted from 1.
    pub line: usize,
}

/// A YAML or JSON stream that remembers where each of its objects is written.
pub struct Stream<'a> {
    text: &'a str,
    documents: Vec<Document<'a>>,
    manifests: Vec<Manifest>,
    /// For each manifest, the index of its document and its path there, which is empty outside a List.
    places: Vec<(usize, FieldPath)>,
}

impl<'a> Stream<'a> {
    /// Reads every object, skipping empty documents and unwrapping Lists other than `ResourceList`.
    pub fn read(text: &'a str) -> Result<Self, ReadError> {
        Self::read_within(text, ReadBudget::default(), usize::MAX)
    }

    /// [`Stream::read`], with the lower limits that bound the memory of judging the objects.
    pub(crate) fn read_to_judge(text: &'a str) -> Result<Self, ReadError> {
        Self::read_within(text, ReadBudget::to_judge(text.len()), MAX_JUDGED_OBJECTS).map_err(|error| {
            match error.kind {
                ErrorKind::TooManyNodes => ErrorKind::TooManyJudgedNodes.at(error.line),
                _ => error,
            }
        })
    }

    fn read_within(text: &'a str, budget: ReadBudget, objects: usize) -> Result<Self, ReadError> {
        let mut stream = Self { text, documents: Vec::new(), manifests: Vec::new(), places: Vec::new() };
        document::read_each(text, budget, |document, value, item_lines| {
            if let Some(line) = item_lines.get(objects)
                && value["kind"] == "ResourceList"
            {
                return Err(ErrorKind::TooManyJudgedObjects.at(*line));
            }
            let whole = Manifest { value, source: document.source.map(str::to_owned), line: document.line };
            for (path, manifest) in list::unwrap(whole, item_lines)? {
                if stream.manifests.len() == objects {
                    return Err(ErrorKind::TooManyJudgedObjects.at(manifest.line));
                }
                stream.places.push((stream.documents.len(), path));
                stream.manifests.push(manifest);
            }
            stream.documents.push(document);
            Ok(())
        })?;
        Ok(stream)
    }

    /// The objects, in order.
    pub fn manifests(&self) -> &[Manifest] {
        &self.manifests
    }

    /// Whether it has no document at all, as a failed render or export leaves. An empty List is a document.
    pub(crate) fn is_blank(&self) -> bool {
        self.documents.is_empty()
    }

    /// Where kubectl, or Helm, would refuse this text or read other objects from it, in order.
    pub fn unreadable(&self) -> Vec<Unreadable> {
        kubectl::defects(self.text, &self.documents)
    }

    /// Those of [`Stream::unreadable`] that [`Stream::write`] leaves, with the lines that they have in the input.
    pub(crate) fn unreadable_after(&self, changed: &BTreeMap<usize, Value>) -> Vec<Unreadable> {
        let mut found = self.unreadable();
        if found.is_empty() || changed.is_empty() {
            return found;
        }
        let written = self.write(changed);
        let Ok(output) = Stream::read(&written) else { return found };
        let left = output.unreadable();
        found.retain(|unreadable| left.iter().any(|other| other.defect == unreadable.defect));
        for (index, value) in changed.range(..self.manifests.len()) {
            let (document, place) = &self.places[*index];
            if place.steps().is_empty() && *value != self.manifests[*index].value {
                found.retain(|unreadable| Some(*unreadable) != self.documents[*document].unreadable);
            }
        }
        if found.is_empty() { left } else { found }
    }

    /// The objects, in order, without the text.
    pub fn into_manifests(self) -> Vec<Manifest> {
        self.manifests
    }

    /// The stream with the manifests at these indexes replaced, and those past its end added.
    ///
    /// A document that holds a change is written afresh below its leading comments; in a List, only the item is,
    /// where it can be cut out. All other bytes stay.
    pub fn write(&self, changed: &BTreeMap<usize, Value>) -> String {
        self.write_pieces(changed).concat()
    }

    /// [`Stream::write`], without a copy of the text that stays.
    pub(crate) fn write_pieces(&self, changed: &BTreeMap<usize, Value>) -> Vec<Cow<'a, str>> {
        let mut pieces = self.replace(changed, |document, _, new| document.rewrite(new));
        let mut starts = pieces.iter().map(|piece| piece.trim_start_matches('\u{feff}').trim_start());
        let is_json = starts.find(|start| !start.is_empty()).is_some_and(|start| start.starts_with('{'))
            && !self.text.contains("\n---");
        for added in changed.range(self.manifests.len()..).map(|(_, value)| value) {
            if pieces.iter().rfind(|piece| !piece.is_empty()).is_some_and(|last| !last.ends_with('\n')) {
                pieces.push("\n".into());
            }
            pieces.push(if is_json { format!("{added}\n") } else { format!("---\n{}", to_yaml(added)) }.into());
        }
        pieces
    }

    /// Like [`Stream::write`], but edits only the nodes that differ, for files that people keep.
    pub(crate) fn splice(&self, changed: &BTreeMap<usize, Value>) -> String {
        self.replace(changed, splice_or_rewrite).concat()
    }

    /// Moves out the value of the first manifest, a list that is then written only by [`Stream::splice_list`].
    pub(crate) fn take_list(&mut self) -> Value {
        self.manifests[0].value.take()
    }

    /// The stream with these changes, which are in order, spliced into the list that was taken.
    pub(crate) fn splice_list(&self, changes: &[ItemChange]) -> Vec<Cow<'a, str>> {
        if changes.is_empty() {
            return vec![self.text.into()];
        }
        let document = &self.documents[self.places[0].0];
        let (before, after) = (&self.text[..document.start], &self.text[document.start + document.text.len()..]);
        let edited = items::replace(document, changes, splice_or_rewrite);
        [before.into()].into_iter().chain(edited).chain([after.into()]).collect()
    }

    /// The line, counted from 1, of the deepest part of `path` that is written in the manifest at `index`.
    pub(crate) fn line_of(&self, index: usize, path: &FieldPath) -> usize {
        let (Some(manifest), Some((document, place))) = (self.manifests.get(index), self.places.get(index)) else {
            return 1;
        };
        self.documents[*document].line_of(&place.join(path)).unwrap_or(manifest.line)
    }

    /// A key that the document of this manifest gives twice `within` a field, with its line. Reading keeps the last,
    /// as kubectl does.
    pub(crate) fn repeated_key(&self, index: usize, within: &FieldPath) -> Option<(FieldPath, usize)> {
        self.documents[self.places.get(index)?.0].repeated_key(within)
    }

    fn replace(&self, changed: &BTreeMap<usize, Value>, render: RenderDocument) -> Vec<Cow<'a, str>> {
        let changes: Vec<_> = changed
            .iter()
            .filter(|(index, value)| self.manifests.get(**index).is_some_and(|manifest| manifest.value != **value))
            .map(|(index, value)| (*index, value))
            .collect();
        let mut pieces = Vec::new();
        let mut copied = 0;
        for group in changes.chunk_by(|a, b| self.places[a.0].0 == self.places[b.0].0) {
            let (first, value) = group[0];
            let (document, place) = &self.places[first];
            let document = &self.documents[*document];
            pieces.push(self.text[copied..document.start].into());
            copied = document.start + document.text.len();
            if place.steps().is_empty() {
                pieces.push(render(document, &self.manifests[first].value, value).into());
                continue;
            }
            let changes = Vec::from_iter(group.iter().map(|&(index, new)| ItemChange {
                place: &self.places[index].1,
                read: &self.manifests[index].value,
                new,
            }));
            pieces.extend(items::replace(document, &changes, render));
        }
        pieces.push(self.text[copied..].into());
        pieces
    }
}

fn splice_or_rewrite(document: &Document, old: &Value, new: &Value) -> String {
    splice::splice(document, old, new).unwrap_or_else(|| document.rewrite(new))
}

/// Reads every document that is not empty or null, whatever its type. Lists stay whole.
pub fn parse(text: &str) -> Result<Vec<Value>, ReadError> {
    let mut values = Vec::new();
    document::read_each(text, ReadBudget::default(), |_, value, _| {
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

/// Reads one of the tables that are built in.
pub(crate) fn embedded<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    let document = parse(yaml).expect("a built-in table is YAML").swap_remove(0);
    serde_json::from_value(document).expect("a built-in table has its rows' form")
}
