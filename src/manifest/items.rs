//! Writes changes into a list's document one item at a time, so that the document is never held a second time.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::{Value, json};

use super::document::Document;
use super::layout::Layout;
use super::split::{OTHER_BREAKS, indent};
use super::{json, list};
use crate::model::path::{FieldPath, PathStep};

/// Gives a document's text with its old value changed to the new one.
pub(super) type RenderDocument = fn(&Document, &Value, &Value) -> String;

/// A new value for an item or a top-level key of a list. A place that does not exist is added.
pub(crate) struct ItemChange<'a> {
    pub(crate) place: &'a FieldPath,
    /// The value that was read there, or null.
    pub(crate) read: &'a Value,
    pub(crate) new: &'a Value,
}

impl ItemChange<'_> {
    /// The index of the top-level item that it is in.
    fn item(&self) -> Option<usize> {
        if let [PathStep::Key(_), PathStep::Index(index), ..] = self.place.steps() { Some(*index) } else { None }
    }

    /// Makes the change at `place`, and tells whether that held the value that was read.
    fn make(&self, place: &FieldPath, root: &mut Value) -> bool {
        if let Some(slot) = place.get_mut(root) {
            let held_it = *slot == list::as_written(self.read, self.read, slot);
            *slot = list::as_written(self.new, self.read, slot);
            return held_it;
        }
        match (place.parent(), place.last_key()) {
            (Some(parent), None) => list::append(root, &parent, self.new.clone()),
            _ => drop(place.put(root, Some(self.new.clone()))),
        }
        self.read.is_null()
    }
}

/// The text of the document with these changes, which are in order.
pub(super) fn replace<'a>(
    document: &Document<'a>,
    changes: &[ItemChange],
    render: RenderDocument,
) -> Vec<Cow<'a, str>> {
    by_item(document, changes, render).unwrap_or_else(|| {
        let old = document.reread(document.text).expect("this text has been read before");
        let mut new = old.clone();
        for change in changes {
            change.make(change.place, &mut new);
        }
        vec![render(document, &old, &new).into()]
    })
}

/// None if a changed item cannot be cut out: it is in flow style, has anchors or aliases, or is new.
fn by_item<'a>(document: &Document<'a>, changes: &[ItemChange], render: RenderDocument) -> Option<Vec<Cow<'a, str>>> {
    let text = document.text;
    let spans = if document.is_json { json::item_spans(text)? } else { block_spans(text)? };
    let (inner, outer): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.item().is_some());
    let all = spans.first()?.start..spans.last()?.end;
    let rest = match document.is_json {
        true => outer.is_empty().then(|| text[all.end..].to_owned())?,
        false => after_items(document, all.clone(), &outer, render)?,
    };
    let mut pieces = Vec::new();
    let mut copied = 0;
    for group in inner.chunk_by(|a, b| a.item() == b.item()) {
        let span = spans.get(group[0].item()?)?;
        let part = document.part(&text[span.clone()]);
        let old = read_alone(&part)?;
        let mut new = old.clone();
        // With its dash, a YAML item is a list of one.
        let root = if !document.is_json { Some(PathStep::Index(0)) } else { None };
        let place = |change: &ItemChange| root.iter().chain(&change.place.steps()[2..]).cloned().collect();
        if !group.iter().all(|change| change.make(&place(change), &mut new)) {
            return None;
        }
        pieces.extend([text[copied..span.start].into(), render(&part, &old, &new).into()]);
        copied = span.end;
    }
    pieces.extend([text[copied..all.end].into(), rest.into()]);
    Some(pieces)
}

/// The YAML that follows the items, with these changes. It is edited with a placeholder in the items' place.
fn after_items(
    document: &Document,
    items: Range<usize>,
    changes: &[&ItemChange],
    render: RenderDocument,
) -> Option<String> {
    let (text, rest) = (document.text, &document.text[items.end..]);
    let ending = if text[..items.end].ends_with('\n') { document.line_ending } else { "" };
    let opening = format!("{}{}- {{}}{ending}", &text[..items.start], indent(&text[items.start..]));
    let whole = format!("{opening}{rest}");
    let frame = document.part(&whole);
    let old = read_alone(&frame).filter(|old| old["items"] == json!([{}]))?;
    if changes.is_empty() {
        return Some(rest.to_owned());
    }
    let mut new = old.clone();
    let fit = changes.iter().all(|change| change.make(change.place, &mut new));
    render(&frame, &old, &new).strip_prefix(&opening).filter(|_| fit).map(str::to_owned)
}

/// The value of a part that no other part can refer to.
fn read_alone(part: &Document) -> Option<Value> {
    let value = part.reread(part.text)?;
    (part.is_json || Layout::of(part.text, false)?.anchors.is_empty()).then_some(value)
}

/// The lines of each item of a top-level `items` in block style, going by indentation. Reading them proves it right.
fn block_spans(text: &str) -> Option<Vec<Range<usize>>> {
    let lines = text.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)));
    let (mut spans, mut column): (Vec<Range<usize>>, Option<usize>) = Default::default();
    for (start, line) in lines.skip_while(|(_, line)| !line.starts_with("items:")).skip(1) {
        if line.trim_end_matches('\n').strip_suffix('\r').unwrap_or(line).contains(OTHER_BREAKS) {
            return None;
        }
        let (own, content) = (indent(line).len(), line.trim_ascii());
        let is_dash = content == "-" || content.starts_with("- ");
        match spans.last_mut() {
            Some(span) if Some(own) > column || content.is_empty() && span.end == start => {
                span.end = start + line.len()
            }
            _ if content.is_empty() || content.starts_with('#') => {}
            _ if is_dash && *column.get_or_insert(own) == own => spans.push(start..start + line.len()),
            _ => break,
        }
    }
    column.map(|_| spans)
}
