//! Reads JSON, whose escapes and concatenated values a YAML 1.1 parser refuses, within the same limits as YAML.

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::document::{Parsed, object};
use super::error::{ErrorKind, ReadError};
use super::limits::{ReadBudget, check_depth};
use super::scalar;
use super::split::{BOM, count_lines, skip_comments};

/// Reads one or more values from text that starts on `line`.
pub(super) fn read<'a>(text: &'a str, mut line: usize, budget: &mut ReadBudget) -> Result<Vec<Parsed<'a>>, ReadError> {
    let mut documents = Vec::new();
    let mut end = 0;
    loop {
        let rest = skip_comments(skip_comments(&text[end..]).trim_start_matches(BOM));
        if rest.is_empty() {
            return Ok(documents);
        }
        let offset = text.len() - rest.len();
        line += count_lines(&text[end..offset]);
        budget.start_document();
        let mut builder = JsonBuilder { budget, depth: 0, in_items: false, exceeded: None, overrides: false };
        let mut parser = serde_json::Deserializer::from_str(rest);
        let value: Value = builder.deserialize(&mut parser).map_err(|error| {
            // Every value is acceptable here, so the message is one of serde_json's fixed phrases.
            let message = error.to_string();
            let phrase = message.split(" at line ").next().unwrap_or_default();
            let kind = builder.exceeded.take().unwrap_or_else(|| ErrorKind::Json(phrase.to_owned()));
            kind.at(line + error.line().saturating_sub(1))
        })?;
        end = offset + parser.into_iter::<de::IgnoredAny>().byte_offset();
        let own = &text[offset..end];
        let item_lines = value.get("items").and_then(|_| item_lines(own, line)).unwrap_or_default();
        documents.push(Parsed {
            value,
            text: own,
            offset,
            line,
            item_lines,
            overrides: builder.overrides,
            unreadable: None,
        });
        line += count_lines(own);
    }
}

fn item_lines(text: &str, mut line: usize) -> Option<Vec<usize>> {
    let mut counted = 0;
    let line_of = |item: Range<usize>| {
        line += count_lines(&text[counted..item.start]);
        counted = item.start;
        line
    };
    Some(item_spans(text)?.into_iter().map(line_of).collect())
}

/// Where each element of the top-level `items` is written.
pub(super) fn item_spans(text: &str) -> Option<Vec<Range<usize>>> {
    #[derive(Deserialize)]
    struct JsonList<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let span = |item: &RawValue| {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + item.get().len()
    };
    Some(serde_json::from_str::<JsonList>(text).ok()?.items.into_iter().map(span).collect())
}

/// Builds a `Value` as serde_json would, but counts as it goes and reads `1.0` as the YAML reader does.
struct JsonBuilder<'b> {
    budget: &'b mut ReadBudget,
    depth: usize,
    /// Whether the document's own key `items` is being read.
    in_items: bool,
    exceeded: Option<ErrorKind>,
    overrides: bool,
}

impl JsonBuilder<'_> {
    fn count<E: de::Error>(&mut self) -> Result<(), E> {
        self.exceeded = self.budget.add_nodes(1).and_then(|()| check_depth(self.depth)).err();
        self.exceeded.as_ref().map_or(Ok(()), |kind| Err(E::custom(kind)))
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        self.exceeded = check_depth(self.depth).err();
        self.exceeded.as_ref().map_or(Ok(()), |kind| Err(E::custom(kind)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut JsonBuilder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.count()?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut JsonBuilder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(scalar::number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
            if self.in_items && self.depth == 2 {
                self.budget.start_object();
            }
        }
        self.depth -= 1;
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut entries = Vec::with_capacity(8);
        while let Some(key) = access.next_key::<String>()? {
            self.count()?;
            if self.depth == 1 {
                self.in_items = key == "items";
            }
            entries.push((key, access.next_value_seed(&mut *self)?));
        }
        self.depth -= 1;
        Ok(object(entries, &mut self.overrides))
    }
}
