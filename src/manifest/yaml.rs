//! Builds the value of one YAML document straight from its events, expanding aliases and merge keys.

use std::collections::HashMap;

use libyaml_safer::{Event, EventData};
use serde_json::Value;

use super::apostrophe;
use super::document::{Parsed, object};
use super::error::{ErrorKind, ReadError};
use super::events::Events;
use super::kubectl::Defect;
use super::limits::{ReadBudget, check_depth};
use super::scalar::Scalar;

/// Reads the document in text that starts on `line`.
pub(super) fn read<'a>(text: &'a str, line: usize, budget: &mut ReadBudget) -> Result<Parsed<'a>, ReadError> {
    budget.start_document();
    let unescaped = text.contains(r"\'").then(|| apostrophe::unescape(text));
    let events = Events::of(unescaped.as_deref().unwrap_or(text), line)?;
    let mut builder = YamlBuilder {
        events,
        budget,
        anchors: HashMap::new(),
        item_lines: Vec::new(),
        bytes: 0,
        overrides: false,
        decoded: 1,
        aliased: 0,
    };
    let root = builder.events.next()?;
    let value = builder.value(root, false)?;
    let unreadable = builder.events.unreadable;
    builder.events.finish()?;
    Ok(Parsed {
        value,
        text,
        offset: 0,
        line,
        item_lines: builder.item_lines,
        overrides: builder.overrides,
        unreadable,
    })
}

#[derive(Clone)]
enum YamlNode {
    Scalar(Scalar),
    Collection(Value),
}

/// An anchored node, and what a copy of it costs.
struct Anchored {
    node: YamlNode,
    nodes: usize,
    bytes: usize,
    height: usize,
    decoded: usize,
}

struct YamlBuilder<'a> {
    events: Events<'a>,
    budget: &'a mut ReadBudget,
    /// `None` while the anchored node is still open.
    anchors: HashMap<String, Option<Anchored>>,
    item_lines: Vec<usize>,
    /// The length of all scalars so far, aliases expanded.
    bytes: usize,
    overrides: bool,
    /// How many nodes go-yaml would have decoded so far, and how many of them for an alias.
    decoded: usize,
    aliased: usize,
}

impl YamlBuilder<'_> {
    fn value(&mut self, event: Event, is_items: bool) -> Result<Value, ReadError> {
        let line = self.events.line(event.start_mark);
        match self.node(event, is_items)? {
            YamlNode::Scalar(scalar) => scalar.into_value().map_err(|kind| kind.at(line)),
            YamlNode::Collection(value) => Ok(value),
        }
    }

    fn node(&mut self, event: Event, is_items: bool) -> Result<YamlNode, ReadError> {
        let line = self.events.line(event.start_mark);
        let here = |kind: ErrorKind| kind.at(line);
        let (nodes_before, bytes_before) = (self.budget.nodes, self.bytes);
        let decoded_before = self.decoded;
        self.decoded += 1;
        if let EventData::MappingStart { anchor: Some(name), .. }
        | EventData::SequenceStart { anchor: Some(name), .. } = &event.data
        {
            self.anchors.insert(name.clone(), None);
        }
        let (anchor, node) = match event.data {
            EventData::Alias { anchor } => return self.alias(&anchor, line).map_err(here),
            EventData::Scalar { anchor, tag, value, style, .. } => {
                self.bytes += value.len();
                (anchor, YamlNode::Scalar(Scalar::resolve(value, tag.as_deref(), style).map_err(here)?))
            }
            EventData::MappingStart { anchor, .. } => (anchor, YamlNode::Collection(self.mapping()?)),
            EventData::SequenceStart { anchor, .. } => (anchor, YamlNode::Collection(self.sequence(is_items)?)),
            _ => return Ok(YamlNode::Scalar(Scalar::Null)),
        };
        self.budget.add_nodes(1).map_err(here)?;
        // A name that was given again inside a collection stays with the inner node.
        let is_scalar = matches!(node, YamlNode::Scalar(_));
        if let Some(name) = anchor.filter(|name| is_scalar || matches!(self.anchors.get(name), Some(None))) {
            let (nodes, bytes) = (self.budget.nodes - nodes_before, self.bytes - bytes_before);
            self.budget.add_copy(nodes, bytes).map_err(here)?;
            let height = if let YamlNode::Collection(value) = &node { height(value) } else { 0 };
            let decoded = self.decoded - decoded_before;
            self.anchors.insert(name, Some(Anchored { node: node.clone(), nodes, bytes, height, decoded }));
        }
        Ok(node)
    }

    fn alias(&mut self, name: &str, line: usize) -> Result<YamlNode, ErrorKind> {
        let anchored = match self.anchors.get(name) {
            Some(Some(anchored)) => anchored,
            Some(None) => return Err(ErrorKind::Yaml("an alias is inside the value that it refers to")),
            None => return Err(ErrorKind::Yaml("an alias has no anchor before it in its document")),
        };
        check_depth(self.events.depth() + anchored.height)?;
        self.budget.add_copy(anchored.nodes, anchored.bytes)?;
        self.budget.add_nodes(anchored.nodes)?;
        self.bytes += anchored.bytes;
        self.decoded += anchored.decoded;
        self.aliased += anchored.decoded;
        if is_excessive(self.aliased, self.decoded) {
            self.events.note(Defect::Aliasing, line);
        }
        Ok(anchored.node.clone())
    }

    fn sequence(&mut self, is_items: bool) -> Result<Value, ReadError> {
        let mut items = Vec::new();
        if is_items {
            self.item_lines.clear();
        }
        loop {
            let event = self.events.next()?;
            if matches!(event.data, EventData::SequenceEnd) {
                items.shrink_to_fit();
                return Ok(Value::Array(items));
            }
            if is_items {
                self.budget.start_object();
                self.item_lines.push(self.events.line(event.start_mark));
            }
            items.push(self.value(event, false)?);
        }
    }

    fn mapping(&mut self) -> Result<Value, ReadError> {
        let mut entries = Vec::with_capacity(8);
        let is_root = self.events.depth() == 1;
        loop {
            let event = self.events.next()?;
            if matches!(event.data, EventData::MappingEnd) {
                return Ok(object(entries, &mut self.overrides));
            }
            let line = self.events.line(event.start_mark);
            let key = self.node(event, false)?;
            if matches!(key, YamlNode::Scalar(Scalar::Unsigned(_))) {
                self.events.note(Defect::HugeKey, line);
            }
            let key = match key {
                YamlNode::Scalar(Scalar::Merge) => None,
                YamlNode::Scalar(scalar) => Some(scalar.into_key().map_err(|kind| kind.at(line))?),
                YamlNode::Collection(_) => {
                    return Err(
                        ErrorKind::Yaml("a key is a mapping or a list; is a template left unrendered?").at(line)
                    );
                }
            };
            let event = self.events.next()?;
            let is_alias = matches!(event.data, EventData::Alias { .. });
            let value = self.value(event, is_root && key.as_deref() == Some("items"))?;
            if key.is_none() && is_alias && value.is_array() {
                self.events.note(Defect::MergedList, line);
            }
            match key {
                Some(key) => entries.push((key, value)),
                None => merge(&mut entries, value).map_err(|kind| kind.at(line))?,
            }
        }
    }
}

/// As in go-yaml v2, a merge overrides the keys written before it, and the first of several mappings wins.
fn merge(all: &mut Vec<(String, Value)>, merged: Value) -> Result<(), ErrorKind> {
    let sources = if let Value::Array(sources) = merged { sources } else { vec![merged] };
    for source in sources.into_iter().rev() {
        let Value::Object(entries) = source else {
            return Err(ErrorKind::Yaml("a merge key needs a mapping or a list of mappings"));
        };
        all.extend(entries);
    }
    Ok(())
}

/// go-yaml's `allowedAliasRatio`: the share that aliases may have falls from 99% to 10% as a document grows.
fn is_excessive(aliased: usize, decoded: usize) -> bool {
    let growth = (decoded.clamp(400_000, 4_000_000) - 400_000) as f64 / 3_600_000.0;
    aliased > 100 && decoded > 1000 && aliased as f64 / decoded as f64 > 0.99 - 0.89 * growth
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}
