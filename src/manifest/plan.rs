//! Turns the difference between two values into the smallest edits of the text that holds the first.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use libyaml_safer::ScalarStyle;
use serde_json::{Map, Value, json};

use super::align::align;
use super::layout::{LaidOutCollection, LaidOutEntry, LaidOutNode, NodeShape};
use super::render;
use super::split::{self, skip_comments};

pub(super) struct TextEdit {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

/// New entries as a mapping or list of one, each after the kept entry with this index, or else first.
type Additions = Vec<(Option<usize>, Value)>;

pub(super) struct EditPlanner<'a> {
    /// Ends in a line break.
    text: &'a str,
    is_json: bool,
    /// Whether to leave aliases and merged keys alone, since an edit at their anchor may be all they need.
    trusts_anchors: bool,
    lost_anchors: HashSet<&'a str>,
    edits: Vec<TextEdit>,
}

impl<'a> EditPlanner<'a> {
    pub(super) fn new(text: &'a str, is_json: bool, trusts_anchors: bool) -> Self {
        Self { text, is_json, trusts_anchors, lost_anchors: HashSet::new(), edits: Vec::new() }
    }

    /// The edits in order, or `None` if the root itself must be replaced.
    pub(super) fn plan(&mut self, root: &LaidOutNode, old: &Value, new: &Value) -> Option<Vec<TextEdit>> {
        self.edit_inside(root, old, new)?;
        // The sort is stable: at one offset, what is added to an inner collection comes first.
        self.edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        Some(std::mem::take(&mut self.edits))
    }

    /// Makes later plans write out the aliases of these anchors. Returns whether any of them is new.
    pub(super) fn expand_aliases_of(&mut self, anchors: HashSet<&'a str>) -> bool {
        let known = self.lost_anchors.len();
        self.lost_anchors.extend(anchors);
        self.lost_anchors.len() > known
    }

    fn dangles(&self, node: &LaidOutNode) -> bool {
        match &node.shape {
            _ if self.lost_anchors.is_empty() => false,
            NodeShape::Scalar(_) => false,
            NodeShape::Alias(name) => self.lost_anchors.contains(name.as_str()),
            NodeShape::Mapping(inner) | NodeShape::Sequence(inner) => {
                inner.entries.iter().any(|at| self.dangles(&at.value))
            }
        }
    }

    fn push(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.edits.push(TextEdit { range, text: text.into() });
    }

    fn edit(&mut self, entry: &LaidOutEntry, in_flow: bool, old: &Value, new: &Value) {
        let is_trusted = self.trusts_anchors && matches!(entry.value.shape, NodeShape::Alias(_));
        if (is_trusted || old == new) && !self.dangles(&entry.value) {
            return;
        }
        let planned = self.edits.len();
        if self.edit_inside(&entry.value, old, new).is_none() {
            self.edits.truncate(planned);
            self.replace(entry, in_flow, new);
        }
    }

    fn edit_inside(&mut self, node: &LaidOutNode, old: &Value, new: &Value) -> Option<()> {
        let (collection, (kept, additions)) = match (&node.shape, old, new) {
            (NodeShape::Mapping(map), Value::Object(old), Value::Object(new)) if map.is_regular => {
                (map, self.edit_mapping(map, old, new)?)
            }
            (NodeShape::Sequence(list), Value::Array(old), Value::Array(new)) if list.is_regular => {
                (list, self.edit_sequence(list, old, new)?)
            }
            _ => return None,
        };
        let last_kept = kept.iter().rposition(|kept| *kept)?;
        if collection.is_flow {
            self.resize_flow(&collection.entries, &kept, last_kept, additions);
        } else {
            self.resize_block(&collection.entries, &kept, additions);
        }
        Some(())
    }

    /// Edits the values that stay, and returns which entries those are and what to add.
    fn edit_mapping(
        &mut self,
        map: &LaidOutCollection,
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<(Vec<bool>, Additions)> {
        let written: HashMap<_, _> =
            map.entries.iter().enumerate().filter_map(|(index, entry)| Some((entry.key.as_deref()?, index))).collect();
        let last_merge = map.entries.iter().rposition(|entry| entry.key.is_none());
        let leaves_merged = self.trusts_anchors && last_merge.is_some();
        if !leaves_merged && old.keys().any(|key| !new.contains_key(key) && !written.contains_key(key.as_str())) {
            return None;
        }
        let mut kept = Vec::new();
        for (index, entry) in map.entries.iter().enumerate() {
            // A key whose escapes the layout had to mask is not among the old ones, and stays as it is.
            let key = entry.key.as_ref().filter(|key| old.contains_key(*key));
            kept.push(key.is_none_or(|key| new.contains_key(key)));
            match key {
                Some(key) if !new.contains_key(key) => {}
                // Of duplicate keys the last one counts, and a later merge overrides it.
                Some(key) if written[key.as_str()] == index => {
                    if !self.trusts_anchors && Some(index) < last_merge && old.get(key) != new.get(key) {
                        return None;
                    }
                    self.edit(entry, map.is_flow, old.get(key)?, new.get(key)?);
                }
                _ if self.dangles(&entry.value) => return None,
                _ => {}
            }
        }
        let last_kept = kept.iter().rposition(|kept| *kept);
        let is_added = |(key, value): &(&String, &Value)| {
            !leaves_merged && !written.contains_key(key.as_str()) && old.get(*key) != Some(*value)
        };
        Some((kept, new.iter().filter(is_added).map(|(key, value)| (last_kept, json!({ key: value }))).collect()))
    }

    fn edit_sequence(
        &mut self,
        list: &LaidOutCollection,
        old: &[Value],
        new: &[Value],
    ) -> Option<(Vec<bool>, Additions)> {
        let mut kept = vec![false; list.entries.len()];
        let mut additions = Vec::new();
        let mut previous = None;
        for (origin, item) in align(old, new).into_iter().zip(new) {
            let Some(index) = origin else {
                additions.push((previous, json!([item])));
                continue;
            };
            self.edit(list.entries.get(index)?, list.is_flow, &old[index], item);
            kept[index] = true;
            previous = origin;
        }
        Some((kept, additions))
    }

    fn resize_block(&mut self, entries: &[LaidOutEntry], kept: &[bool], additions: Additions) {
        let indent = self.indent_at(entries[0].start);
        for (after, value) in additions {
            let lines = block(&value, &indent);
            match after.map(|index| self.next_line(entries[index].value.end)) {
                Some(at) => self.push(at..at, format!("{indent}{lines}\n")),
                None => self.push(entries[0].start..entries[0].start, format!("{lines}\n{indent}")),
            }
        }
        // An entry that shares its line with a dash hands that place to the first one kept.
        let shares_line = self.own_indent(entries[0].start).is_none();
        let leading = kept.iter().take_while(|kept| shares_line && !**kept).count();
        if let Some(last) = entries[..leading].last() {
            let rest = self.text[self.next_line(last.value.end)..].trim_ascii_start();
            self.push(entries[0].start..self.text.len() - rest.len(), "");
        }
        for (entry, _) in entries.iter().zip(kept).skip(leading).filter(|(_, kept)| !**kept) {
            self.push(self.line_start(entry.start)..self.next_line(entry.value.end), "");
        }
    }

    fn resize_flow(&mut self, entries: &[LaidOutEntry], kept: &[bool], last_kept: usize, additions: Additions) {
        let indent = self.own_indent(entries[last_kept].start);
        let separator = indent.map_or(", ".to_owned(), |indent| format!(",\n{indent}"));
        for (after, value) in additions {
            let enclosed = self.inline(&value);
            let entry = &enclosed[1..enclosed.len() - 1];
            match after.map(|index| entries[index].value.end) {
                // The parser refuses a comma straight after the colon of an empty value.
                Some(at) if self.text[..at].ends_with(':') => self.push(at..at, format!(" {separator}{entry}")),
                Some(at) => self.push(at..at, format!("{separator}{entry}")),
                None => self.push(entries[0].start..entries[0].start, format!("{entry}{separator}")),
            }
        }
        for (entry, _) in entries[..last_kept].iter().zip(kept).filter(|(_, kept)| !**kept) {
            self.push(entry.start..self.past_comma(entry.value.end), "");
        }
        if let [stays, first, ..] = &entries[last_kept..] {
            let end = entries[entries.len() - 1].value.end;
            // The kept entry's comma stays as a trailing one if a comment follows it or a bare colon precedes it.
            let has_comment = self.text.get(stays.value.end..first.start).is_some_and(|gap| gap.contains('#'));
            let keeps_comma = has_comment || stays.value.start == stays.value.end;
            self.push(if keeps_comma { first.start..self.past_comma(end) } else { stays.value.end..end }, "");
        }
    }

    fn replace(&mut self, entry: &LaidOutEntry, in_flow: bool, new: &Value) {
        let node = &entry.value;
        let (was_block, was_flow) = match &node.shape {
            NodeShape::Mapping(old) | NodeShape::Sequence(old) => {
                (!old.is_flow, old.is_flow && !old.entries.is_empty())
            }
            NodeShape::Scalar(_) | NodeShape::Alias(_) => (false, false),
        };
        let has_entries =
            new.as_object().is_some_and(|map| !map.is_empty()) || new.as_array().is_some_and(|list| !list.is_empty());
        if has_entries && !in_flow && !was_flow {
            let indent = self.indent_at(entry.start) + "  ";
            let lines = block(new, &indent);
            if entry.key.is_none() {
                return self.push(entry.lead..node.end, format!(" {lines}"));
            }
            let at = self.next_line(node.end);
            self.push(entry.lead..if was_block { self.line_end(node.end) } else { node.end }, "");
            return self.push(at..at, format!("{indent}{lines}\n"));
        }
        let text = self.restyle(entry, in_flow, new);
        // A mapping's anchor goes with it, since a merge key could not use whatever replaces it.
        let anchor = if matches!(node.shape, NodeShape::Scalar(_)) { node.anchor.as_ref() } else { None };
        let anchored = anchor.map(|name| format!("&{name} "));
        match anchored.filter(|anchor| self.text[node.start..node.end].starts_with(anchor)) {
            _ if was_block || node.start == entry.lead && entry.lead > entry.start && !self.is_json => {
                self.push(entry.lead..node.end, format!(" {text}"));
            }
            anchor => self.push(node.start + anchor.map_or(0, |anchor| anchor.len())..node.end, text),
        }
    }

    /// `new` in the style of the scalar that it replaces, where that style can hold it.
    fn restyle(&self, entry: &LaidOutEntry, in_flow: bool, new: &Value) -> String {
        let style = if let NodeShape::Scalar(style) = entry.value.shape { style } else { ScalarStyle::Any };
        match (style, new.as_str()) {
            (ScalarStyle::Literal | ScalarStyle::Folded, text) => {
                let (first, rest) = self.text[entry.value.start..].split_once('\n').unwrap_or_default();
                let comment = first.find(" #").map_or("", |at| first[at..].trim_end());
                let least = self.indent_at(entry.start) + "  ";
                let used = split::indent(rest);
                let (header, lines) = text
                    .and_then(|text| render::literal(text, used.max(&least)))
                    .map_or_else(|| (self.inline(new), String::new()), |(header, lines)| (header.to_owned(), lines));
                format!("{header}{comment}{lines}")
            }
            (ScalarStyle::SingleQuoted, Some(text)) if !text.contains(render::needs_escape) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            (ScalarStyle::DoubleQuoted, Some(_)) => render::json(new, false),
            (_, Some(text)) if !in_flow && render::to_yaml(new).strip_suffix('\n') == Some(text) => text.to_owned(),
            _ => self.inline(new),
        }
    }

    fn inline(&self, value: &Value) -> String {
        if self.is_json { render::json(value, false) } else { render::flow(value) }
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |at| at + 1)
    }

    fn next_line(&self, offset: usize) -> usize {
        self.text[offset..].find('\n').map_or(self.text.len(), |at| offset + at + 1)
    }

    fn line_end(&self, offset: usize) -> usize {
        offset + self.text[offset..self.next_line(offset)].trim_end_matches(['\r', '\n']).len()
    }

    /// Spaces up to the column of `offset`, before which block style allows only spaces and indicators.
    fn indent_at(&self, offset: usize) -> String {
        " ".repeat(offset - self.line_start(offset))
    }

    /// The white space before `offset`, if nothing else precedes it on its line.
    fn own_indent(&self, offset: usize) -> Option<&'a str> {
        let before = self.text[..offset].trim_end_matches([' ', '\t']);
        (before.is_empty() || before.ends_with('\n')).then(|| &self.text[before.len()..offset])
    }

    /// The offset after the comma that follows `offset` and the space after it, or `offset` if no comma follows.
    fn past_comma(&self, offset: usize) -> usize {
        let rest = skip_comments(&self.text[offset..]).strip_prefix(',');
        rest.map_or(offset, |rest| self.text.len() - rest.trim_ascii_start().len())
    }
}

/// A value in block style, with `indent` before each line but the first and no final line break.
fn block(value: &Value, indent: &str) -> String {
    render::to_yaml(value).trim_end_matches('\n').replace('\n', &format!("\n{indent}"))
}
