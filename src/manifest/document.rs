//! One document of a stream: reading it as JSON or YAML, and writing it afresh in the same form.

use std::sync::OnceLock;

use serde_json::{Map, Value};

use super::error::{ErrorKind, ReadError};
use super::kubectl::Unreadable;
use super::layout::Layout;
use super::limits::{MAX_INPUT_BYTES, ReadBudget};
use super::split::{BOM, Bodies, Body, indent};
use super::{json, render, yaml};
use crate::model::parallel;
use crate::model::path::FieldPath;

/// How many bodies are read side by side.
const BATCH: usize = 256;

/// The documents of a body, and whether they are JSON.
type Documents<'a> = (Vec<Parsed<'a>>, bool);

/// A value, and the part of a body that it was read from.
pub(super) struct Parsed<'a> {
    pub(super) value: Value,
    pub(super) text: &'a str,
    pub(super) offset: usize,
    pub(super) line: usize,
    /// The line of each element of the top-level `items`.
    pub(super) item_lines: Vec<usize>,
    /// Whether an entry of some mapping has overridden another, by a repeated key or a merge.
    pub(super) overrides: bool,
    /// The first place in it that kubectl's YAML parser does not read so.
    pub(super) unreadable: Option<Unreadable>,
}

/// The mapping of these entries, in which the last of a key counts. Sets `overrides` if that drops one.
pub(super) fn object(entries: Vec<(String, Value)>, overrides: &mut bool) -> Value {
    let written = entries.len();
    // A map that grows key by key takes twice the memory.
    let map = Map::from_iter(entries);
    *overrides |= map.len() < written;
    Value::Object(map)
}

pub(super) struct Document<'a> {
    /// The content, without the markers and comments before it.
    pub(super) text: &'a str,
    pub(super) start: usize,
    pub(super) line: usize,
    pub(super) source: Option<&'a str>,
    pub(super) is_json: bool,
    pub(super) line_ending: &'static str,
    pub(super) unreadable: Option<Unreadable>,
    /// Whether the content shares a line with its marker, where block style cannot start.
    follows_marker: bool,
    /// What starts each line when it is written afresh. Only a [`part`](Self::part) has any.
    indent: &'a str,
    overrides: bool,
    layout: OnceLock<Option<Layout>>,
}

/// Hands over each document that is not null, with its value and the lines of its `items`.
pub(super) fn read_each<'a>(
    text: &'a str,
    mut budget: ReadBudget,
    mut take: impl FnMut(Document<'a>, Value, &[usize]) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(ErrorKind::TooLarge.at(1));
    }
    let usual_ending = line_ending(text).unwrap_or("\n");
    for (body, read) in read_ahead(text) {
        let (documents, is_json) = match read {
            Some((documents, advance)) if budget.covers(advance) => documents,
            _ => read_body(&body, &mut budget)?,
        };
        let before = text[..body.start].trim_end_matches(BOM);
        let line_ending = line_ending(body.text).unwrap_or(usual_ending);
        for parsed in documents.into_iter().filter(|parsed| !parsed.value.is_null()) {
            let document = Document {
                text: parsed.text,
                start: body.start + parsed.offset,
                line: parsed.line,
                source: body.source,
                is_json,
                line_ending,
                unreadable: parsed.unreadable,
                follows_marker: !before.is_empty() && !before.ends_with('\n'),
                indent: "",
                overrides: parsed.overrides,
                layout: OnceLock::new(),
            };
            take(document, parsed.value, &parsed.item_lines)?;
        }
    }
    Ok(())
}

/// Each body, with its documents and what they have cost, unless it is large, faulty or alone.
fn read_ahead(text: &str) -> impl Iterator<Item = (Body<'_>, Option<(Documents<'_>, ReadBudget)>)> {
    let mut bodies = Bodies::of(text);
    let batches = std::iter::repeat_with(move || Vec::from_iter(bodies.by_ref().take(BATCH)));
    batches.take_while(|batch| !batch.is_empty()).flat_map(|batch| {
        let read = parallel::map(&batch, |body| {
            let mut advance = (batch.len() > 1).then_some(ReadBudget::ADVANCE)?;
            Some((read_body(body, &mut advance).ok()?, advance))
        });
        batch.into_iter().zip(read)
    })
}

fn read_body<'a>(body: &Body<'a>, budget: &mut ReadBudget) -> Result<Documents<'a>, ReadError> {
    let mut json_error = None;
    if body.text.trim_start().starts_with(['{', '[']) {
        let unspent = *budget;
        match json::read(body.text, body.line, budget) {
            Ok(documents) => return Ok((documents, true)),
            Err(error) if matches!(error.kind, ErrorKind::Json(_)) => json_error = Some(error),
            Err(limit) => return Err(limit),
        }
        *budget = unspent;
    }
    match yaml::read(body.text, body.line, budget) {
        Ok(document) => Ok((vec![document], false)),
        // The parser that got further is the one that the text was written for.
        Err(error) => Err(json_error.filter(|json_error| json_error.line > error.line).unwrap_or(error)),
    }
}

fn line_ending(text: &str) -> Option<&'static str> {
    text.split_once('\n').map(|(line, _)| if line.ends_with('\r') { "\r\n" } else { "\n" })
}

impl Document<'_> {
    /// Some of this document's text, to be edited by itself.
    pub(super) fn part<'b>(&self, text: &'b str) -> Document<'b> {
        // JSON starts in the middle of a line, and its closing bracket shows the indentation.
        let indent = indent(if self.is_json { text.rsplit('\n').next().unwrap_or_default() } else { text });
        let Self { start, line, is_json, line_ending, overrides, .. } = *self;
        let layout = OnceLock::new();
        Document {
            text,
            start,
            line,
            source: None,
            is_json,
            line_ending,
            unreadable: None,
            follows_marker: false,
            indent,
            overrides,
            layout,
        }
    }

    /// The value of this document's text, or of an edited copy of it.
    pub(super) fn reread(&self, text: &str) -> Option<Value> {
        let mut bodies = Bodies::of(text);
        let (mut documents, is_json) = read_body(&bodies.next()?, &mut ReadBudget::default()).ok()?;
        let is_alone = documents.len() == 1 && bodies.next().is_none();
        documents.pop().filter(|_| is_alone && (is_json || !self.is_json)).map(|parsed| parsed.value)
    }

    /// Text to stand in this document's place. JSON stays JSON: kubectl picks one decoder for a whole stream.
    pub(super) fn rewrite(&self, value: &Value) -> String {
        let text = match (self.is_json, self.follows_marker) {
            (true, _) => render::json(value, self.text.contains('\n')),
            (false, true) => format!("\n{}", render::to_yaml(value)),
            (false, false) => render::to_yaml(value),
        };
        let indent = |(number, line): (usize, &str)| match (self.is_json, number) {
            (true, 0) => line.to_owned(),
            _ => format!("{}{line}", self.indent),
        };
        String::from_iter(text.split_inclusive('\n').enumerate().map(indent)).replace('\n', self.line_ending)
    }

    pub(super) fn line_of(&self, path: &FieldPath) -> Option<usize> {
        Some(self.line + self.layout()?.lines_before(path)?)
    }

    pub(super) fn repeated_key(&self, within: &FieldPath) -> Option<(FieldPath, usize)> {
        // The layout costs a second parse.
        if !self.overrides {
            return None;
        }
        let (path, before) = self.layout()?.root.repeated_key(&FieldPath::default(), within)?;
        Some((path, self.line + before))
    }

    fn layout(&self) -> Option<&Layout> {
        self.layout.get_or_init(|| Layout::of(self.text, self.is_json)).as_ref()
    }
}
