//! Edits a document in place, reading it back until it holds the wanted value.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::document::Document;
use super::layout::Layout;
use super::plan::{EditPlanner, TextEdit};

/// An edit under an anchor shows up at its aliases, and the next pass repairs those. Each pass is linear.
const MAX_PASSES: usize = 6;

/// The edited text, or `None` if only writing the document afresh gives `wanted`.
pub(super) fn splice(document: &Document, old: &Value, wanted: &Value) -> Option<String> {
    let ending = document.line_ending;
    let lacks_ending = !document.text.ends_with('\n');
    let mut text = format!("{}{}", document.text, if lacks_ending { ending } else { "" });
    let mut current = Cow::Borrowed(old);
    for pass in 0..MAX_PASSES {
        let layout = Layout::of(&text, document.is_json)?;
        let mut planner = EditPlanner::new(&text, document.is_json, pass == 0);
        let mut edits = planner.plan(&layout.root, &current, wanted)?;
        // Writing out an alias can remove more anchors, with the mapping that merges it.
        for _ in 0..MAX_PASSES {
            if !planner.expand_aliases_of(lost_anchors(&layout, &edits)) {
                break;
            }
            edits = planner.plan(&layout.root, &current, wanted)?;
        }
        text = apply(&text, &edits, ending)?;
        current = Cow::Owned(document.reread(&text)?);
        if *current == *wanted {
            let bare = text.strip_suffix(ending).filter(|bare| lacks_ending && !bare.ends_with('\n'));
            return Some(bare.unwrap_or(&text).to_owned());
        }
    }
    None
}

/// The anchors that these edits, which are in order, would remove.
fn lost_anchors<'a>(layout: &'a Layout, edits: &[TextEdit]) -> HashSet<&'a str> {
    let is_removed = |offset: usize| {
        let next = edits.partition_point(|edit| edit.range.end <= offset);
        edits.get(next).is_some_and(|edit| edit.range.contains(&offset))
    };
    layout.anchors.iter().filter(|(_, offset)| is_removed(*offset)).map(|(name, _)| name.as_str()).collect()
}

fn apply(text: &str, edits: &[TextEdit], line_ending: &str) -> Option<String> {
    let mut edited = String::with_capacity(text.len());
    let mut copied = 0;
    for edit in edits {
        edited.push_str(text.get(copied..edit.range.start)?);
        edited.push_str(&edit.text.replace('\n', line_ending));
        copied = edit.range.end;
    }
    Some(edited + text.get(copied..)?)
}
