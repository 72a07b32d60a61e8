//! Where each node of a document is written. Built only when a splice or a message needs it.

use std::collections::HashSet;

use libyaml_safer::{Event, EventData, MappingStyle, ScalarStyle, SequenceStyle};

use super::apostrophe;
use super::events::Events;
use super::scalar::Scalar;
use super::split::skip_comments;
use crate::model::path::{FieldPath, PathStep};

pub(super) struct Layout {
    pub(super) root: LaidOutNode,
    /// Each anchor's name and offset, in order.
    pub(super) anchors: Vec<(String, usize)>,
}

/// A node from its anchor or tag to its last character. An empty value has no length.
pub(super) struct LaidOutNode {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) anchor: Option<String>,
    pub(super) shape: NodeShape,
}

pub(super) enum NodeShape {
    Scalar(ScalarStyle),
    Alias(String),
    Mapping(LaidOutCollection),
    Sequence(LaidOutCollection),
}

pub(super) struct LaidOutCollection {
    pub(super) is_flow: bool,
    /// False for `? key`, `{key}`, `[key: value]` and keys with anchors or aliases, which are not edited in place.
    pub(super) is_regular: bool,
    pub(super) entries: Vec<LaidOutEntry>,
}

/// A key with its value, or a list item.
pub(super) struct LaidOutEntry {
    /// `None` for a list item, a merge key or an alias.
    pub(super) key: Option<String>,
    /// Where the key or the dash is.
    pub(super) start: usize,
    /// Just after the colon or the dash.
    pub(super) lead: usize,
    pub(super) lines_before: usize,
    pub(super) value: LaidOutNode,
}

impl Layout {
    pub(super) fn of(text: &str, is_json: bool) -> Option<Self> {
        // YAML has no surrogate escapes. Others of the same length leave every offset as it is.
        let text = if is_json { text.replace(r"\ud", r"\u0").replace(r"\uD", r"\u0") } else { apostrophe::mask(text) };
        let mut builder = LayoutBuilder { events: Events::of(&text, 0).ok()?, text: &text, anchors: Vec::new() };
        let event = builder.events.next().ok()?;
        Some(Self { root: builder.node(event)?, anchors: builder.anchors })
    }

    /// How many lines come before the deepest written part of `path`, if any part is written.
    pub(super) fn lines_before(&self, path: &FieldPath) -> Option<usize> {
        let mut node = &self.root;
        let entries = path.steps().iter().map_while(|step| {
            let entry = match (&node.shape, step) {
                (NodeShape::Mapping(map), PathStep::Key(key)) => {
                    map.entries.iter().rfind(|at| at.key.as_ref() == Some(key))?
                }
                (NodeShape::Sequence(list), PathStep::Index(index)) => list.entries.get(*index)?,
                _ => return None,
            };
            node = &entry.value;
            Some(entry.lines_before)
        });
        entries.last()
    }
}

impl LaidOutNode {
    /// The first key `within` a field that its mapping has twice, and how many lines come before the second. This
    /// node is at `path`.
    pub(super) fn repeated_key(&self, path: &FieldPath, within: &FieldPath) -> Option<(FieldPath, usize)> {
        let (NodeShape::Mapping(collection) | NodeShape::Sequence(collection)) = &self.shape else { return None };
        let mut seen = HashSet::new();
        collection.entries.iter().enumerate().find_map(|(index, entry)| {
            let place = entry.key.as_ref().map_or_else(|| path.index(index), |key| path.key(key));
            match &entry.key {
                _ if !place.overlaps(within) => None,
                Some(key) if !seen.insert(key) => Some((place, entry.lines_before)),
                _ => entry.value.repeated_key(&place, within),
            }
        })
    }
}

struct LayoutBuilder<'a> {
    events: Events<'a>,
    text: &'a str,
    anchors: Vec<(String, usize)>,
}

impl LayoutBuilder<'_> {
    fn node(&mut self, event: Event) -> Option<LaidOutNode> {
        let start = event.start_mark.index as usize;
        let end = (event.end_mark.index as usize).min(self.text.len());
        let anchor = match &event.data {
            EventData::Scalar { anchor, .. }
            | EventData::MappingStart { anchor, .. }
            | EventData::SequenceStart { anchor, .. } => anchor.clone(),
            _ => None,
        };
        self.anchors.extend(anchor.clone().map(|name| (name, start)));
        let (shape, end) = match event.data {
            EventData::Alias { anchor } => (NodeShape::Alias(anchor), end),
            EventData::Scalar { style: style @ (ScalarStyle::Literal | ScalarStyle::Folded), value, .. } => {
                // The parser's span takes in the blank lines that follow, whether or not the value keeps them.
                let written = self.text.get(start..end)?;
                let keeps_blank_lines = value == "\n" || value.ends_with("\n\n");
                let own = if keeps_blank_lines {
                    written.strip_suffix('\n').unwrap_or(written).trim_end_matches('\r')
                } else {
                    written.trim_end_matches(['\r', '\n'])
                };
                (NodeShape::Scalar(style), start + own.len())
            }
            EventData::Scalar { style, .. } => (NodeShape::Scalar(style), end),
            EventData::MappingStart { style, .. } => self.mapping(style == MappingStyle::Flow, end)?,
            EventData::SequenceStart { style, .. } => self.sequence(style == SequenceStyle::Flow, end)?,
            _ => return None,
        };
        Some(LaidOutNode { start, end, anchor, shape })
    }

    /// The offset of the first token at or after `offset`.
    fn token_at(&self, offset: usize) -> Option<usize> {
        Some(self.text.len() - skip_comments(self.text.get(offset..)?).len())
    }

    fn mapping(&mut self, is_flow: bool, opening_end: usize) -> Option<(NodeShape, usize)> {
        let has_braces = is_flow && self.text.get(..opening_end)?.ends_with('{');
        let mut map = LaidOutCollection { is_flow, is_regular: is_flow == has_braces, entries: Vec::new() };
        let mut end = opening_end;
        loop {
            let event = self.events.next().ok()?;
            let key = match &event.data {
                EventData::MappingEnd if has_braces => {
                    return Some((NodeShape::Mapping(map), event.end_mark.index as usize));
                }
                EventData::MappingEnd => return Some((NodeShape::Mapping(map), end)),
                EventData::Scalar { value, tag, style, .. } => {
                    match Scalar::resolve(value.clone(), tag.as_deref(), *style).ok()? {
                        Scalar::Merge => None,
                        scalar => Some(scalar.into_key().ok()?),
                    }
                }
                _ => None,
            };
            let lines_before = event.start_mark.line as usize;
            let written = self.node(event)?;
            let colon = self.token_at(written.end)?;
            let has_colon = self.text[colon..].starts_with(':');
            map.is_regular &= has_colon
                && written.anchor.is_none()
                && matches!(written.shape, NodeShape::Scalar(_))
                && !self.text.get(..written.start)?.trim_end_matches([' ', '\t']).ends_with('?')
                && !self.text[written.end..colon].contains('\n');
            let lead = if has_colon { colon + 1 } else { written.end };
            let event = self.events.next().ok()?;
            let value = self.value(event, lead)?;
            end = value.end;
            map.entries.push(LaidOutEntry { key, start: written.start, lead, lines_before, value });
        }
    }

    fn sequence(&mut self, is_flow: bool, opening_end: usize) -> Option<(NodeShape, usize)> {
        let mut list = LaidOutCollection { is_flow, is_regular: true, entries: Vec::new() };
        // The opening of a list that is not indented under its key takes in the first dash.
        let past_dash = !is_flow && !self.text.get(opening_end..)?.starts_with('-');
        let mut end = opening_end.checked_sub(usize::from(past_dash))?;
        loop {
            let event = self.events.next().ok()?;
            if matches!(event.data, EventData::SequenceEnd) {
                return Some((NodeShape::Sequence(list), if is_flow { event.end_mark.index as usize } else { end }));
            }
            let start = if is_flow { event.start_mark.index as usize } else { self.token_at(end)? };
            let has_dash = !is_flow && self.text[start..].starts_with('-');
            list.is_regular &= is_flow || has_dash;
            let (lead, lines_before) = (start + usize::from(has_dash), event.start_mark.line as usize);
            let value = self.value(event, lead)?;
            end = value.end;
            list.entries.push(LaidOutEntry { key: None, start, lead, lines_before, value });
        }
    }

    /// In flow style the parser puts an empty value at the next token, which may be lines away.
    fn value(&mut self, event: Event, lead: usize) -> Option<LaidOutNode> {
        let node = self.node(event)?;
        Some(if node.start == node.end { LaidOutNode { start: lead, end: lead, ..node } } else { node })
    }
}
