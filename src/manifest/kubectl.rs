//! Finds what this reader accepts, and kubectl refuses or reads otherwise. Helm applies a stream with the same code.
//!
//! The parser notes what is wrong inside a document as it reads. What lies between documents is checked here, by
//! cutting the stream as apimachinery's `YAMLOrJSONDecoder` does.

use std::ops::Range;

use libyaml_safer::EventData;
use serde::de::IgnoredAny;

use super::apostrophe;
use super::document::Document;
use super::events::Events;
use super::split::{BOM, count_lines, skip_comments};

/// How far kubectl looks for the `{` that makes a stream JSON.
const JSON_GUESS_BYTES: usize = 4096;
const SEPARATOR: &str = "---";

/// A place that kubectl cannot read, or reads otherwise. The message never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {defect}")]
pub struct Unreadable {
    /// The line, counted from 1.
    pub line: usize,
    pub(super) defect: Defect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Defect {
    #[error("kubectl and Helm cannot read a bare `?` inside brackets or braces; put the value in quotes")]
    QuestionMark,
    #[error(r"kubectl and Helm cannot read the escape `\/` in a YAML stream; write `/`")]
    EscapedSlash,
    #[error("kubectl and Helm cannot read a key that is so large a number; put it in quotes")]
    HugeKey,
    #[error("kubectl and Helm cannot merge an alias of a list; write the list after `<<`")]
    MergedList,
    #[error("kubectl and Helm refuse a document that aliases make so much larger; write more of it out")]
    Aliasing,
    #[error("kubectl and Helm refuse the tag !!timestamp on this value; remove the tag")]
    Timestamp,
    #[error("kubectl takes a line that starts with `---` for a separator, and allows only a comment after that")]
    Separator,
    #[error("kubectl takes a byte order mark in this place for text; remove it")]
    ByteOrderMark,
    #[error("kubectl reads a stream that starts with two JSON values as JSON to its end; put `---` between them")]
    AfterJson,
    #[error("kubectl would drop or refuse this document, since no line of `---` comes before it")]
    Unseparated,
    #[error("kubectl reads this JSON as YAML, which folds the line break in this string; write it as an escape")]
    FoldedBreak,
    #[error("kubectl reads this as YAML between two lines of `---`, and cannot; remove directives and JSON's escapes")]
    NotYaml,
}

impl Defect {
    pub(super) fn at(self, line: usize) -> Unreadable {
        Unreadable { line, defect: self }
    }
}

/// What kubectl hands to its YAML parser at once.
struct Chunk {
    span: Range<usize>,
    line: usize,
}

/// The defects of a stream, in order.
pub(super) fn defects(text: &str, documents: &[Document]) -> Vec<Unreadable> {
    let start = match yaml_start(text) {
        Ok(start) => start,
        Err(found) => return vec![found],
    };
    let (chunks, mut found) = cut(text, start);
    let mut rest = &documents[documents.partition_point(|document| document.start < start)..];
    for chunk in chunks {
        let (inside, later) = rest.split_at(rest.partition_point(|document| document.start < chunk.span.end));
        rest = later;
        let noted = inside.iter().find_map(|document| document.unreadable);
        found.extend(noted.or_else(|| check_frame(text, &chunk, inside)));
    }
    found.sort_by_key(|unreadable| unreadable.line);
    found.dedup_by_key(|unreadable| unreadable.line);
    found
}

/// Where kubectl starts to read YAML. It tries JSON first, and keeps to that once it has read two values.
fn yaml_start(text: &str) -> Result<usize, Unreadable> {
    let content = text.strip_prefix(BOM).unwrap_or(text);
    let start = text.len() - content.len();
    let blanks = content.len() - content.trim_start().len();
    if blanks >= JSON_GUESS_BYTES || !content[blanks..].starts_with('{') {
        return Ok(start);
    }
    let mut values = serde_json::Deserializer::from_str(content).into_iter::<IgnoredAny>();
    let (mut count, mut end) = (0, start);
    while let Some(Ok(_)) = values.next() {
        count += 1;
        end = start + values.byte_offset();
    }
    let rest = text[end..].trim_start_matches([' ', '\t', '\r', '\n']);
    if rest.is_empty() {
        return Ok(text.len());
    }
    if count > 1 {
        return Err(Defect::AfterJson.at(line_at(text, text.len() - rest.len())));
    }
    // It drops the blanks up to the end of the line.
    let rest = text[end..].trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    Ok(text.len() - rest.strip_prefix('\n').unwrap_or(rest).len())
}

/// The chunks from `start` on, and the separators that kubectl refuses, as in `YAMLReader.Read`.
fn cut(text: &str, start: usize) -> (Vec<Chunk>, Vec<Unreadable>) {
    let (mut chunks, mut refused) = (Vec::new(), Vec::new());
    let first_line = line_at(text, start);
    let mut chunk = Chunk { span: start..start, line: first_line };
    for (number, line) in (first_line..).zip(text[start..].split_inclusive('\n')) {
        let end = chunk.span.end + line.len();
        let after = line.strip_prefix(SEPARATOR).map(str::trim);
        if after.is_some_and(|after| !after.is_empty() && !after.starts_with('#')) {
            refused.push(Defect::Separator.at(number));
            // Nothing more is said of what follows, which kubectl never reaches.
            return (chunks, refused);
        }
        // A separator that starts a chunk stays in it.
        if after.is_some() && !chunk.span.is_empty() {
            chunks.push(std::mem::replace(&mut chunk, Chunk { span: end..end, line: number + 1 }));
        }
        chunk.span.end = end;
    }
    chunks.push(chunk);
    (chunks, refused)
}

/// Checks that a chunk gives just these documents.
fn check_frame(text: &str, chunk: &Chunk, documents: &[Document]) -> Option<Unreadable> {
    let whole = &text[chunk.span.clone()];
    let start = chunk.span.end - whole.strip_prefix(BOM).unwrap_or(whole).len();
    let line_of = |offset: usize| chunk.line + count_lines(&text[chunk.span.start..offset]);
    if let Some(second) = documents.get(1) {
        return Some(Defect::Unseparated.at(second.line));
    }
    let Some(document) = documents.first() else {
        let content = &text[start..chunk.span.end];
        return if is_filler(content) { None } else { parse(content, chunk.line, None) };
    };
    let end = document.start + document.text.len();
    if end > chunk.span.end {
        return Some(Defect::Separator.at(line_of(chunk.span.end) - 1));
    }
    let (before, after) = (&text[start.min(document.start)..document.start], &text[end..chunk.span.end]);
    if is_filler(before) && after.is_empty() && !document.is_json {
        return None;
    }
    if let Some(at) = before.find(BOM) {
        return Some(Defect::ByteOrderMark.at(line_of(start + at)));
    }
    if document.is_json
        && let Some(at) = folded_break(document.text)
    {
        return Some(Defect::FoldedBreak.at(line_of(document.start + at)));
    }
    // After `...` or a closing brace, the parser has stopped.
    let is_closed = after.starts_with("...") || document.text.trim_start().starts_with('{');
    if !is_closed && let Some(at) = after.find(BOM) {
        return Some(Defect::ByteOrderMark.at(line_of(end + at)));
    }
    parse(&text[start..chunk.span.end], chunk.line, Some(document))
}

/// Whether it holds only a separator, comments and blank lines that no parser can stumble over.
fn is_filler(text: &str) -> bool {
    let rest = text.strip_prefix(SEPARATOR).filter(|rest| rest.starts_with([' ', '\r', '\n'])).unwrap_or(text);
    skip_comments(rest).is_empty() && rest.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\r' | b'\n'))
}

/// Where a JSON string has a character that YAML takes for a line break, and does not keep as it is.
fn folded_break(json: &str) -> Option<usize> {
    for (at, found) in json.match_indices(['\u{85}', '\u{2028}', '\u{2029}']) {
        if found == "\u{85}" || json[..at].ends_with(' ') || json[at + found.len()..].starts_with(' ') {
            return Some(at);
        }
    }
    None
}

/// Parses a chunk's first document, as go-yaml does, which must be the `expected` one or else empty.
fn parse(chunk: &str, line: usize, expected: Option<&Document>) -> Option<Unreadable> {
    let masked = apostrophe::mask(chunk);
    let walk = || {
        let mut events = Events::whole(&masked, line)?;
        let (mut has_collection, mut has_text) = (false, false);
        loop {
            match events.next()?.data {
                EventData::DocumentEnd { .. } | EventData::StreamEnd => break,
                EventData::MappingStart { .. } | EventData::SequenceStart { .. } => has_collection = true,
                EventData::Scalar { value, .. } => has_text |= !["", "~", "null", "Null", "NULL"].contains(&&*value),
                _ => {}
            }
        }
        Ok(match expected {
            Some(document) if !has_collection => Some(Defect::Unseparated.at(document.line)),
            None if has_collection || has_text => Some(Defect::NotYaml.at(line)),
            Some(_) | None => events.unreadable,
        })
    };
    walk().unwrap_or_else(|error: super::ReadError| Some(Defect::NotYaml.at(error.line)))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + count_lines(&text[..offset])
}
