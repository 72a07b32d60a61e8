//! A changed selector, template or other structure, as the lines of YAML that differ.

use std::collections::BTreeSet;
use std::hash::Hash;

use serde_json::Value;
use similar::{Algorithm, ChangeTag, DiffOp, capture_diff_slices};

use crate::manifest::flow;
use crate::model::outcome::Finding;
use crate::model::redact::{HIDDEN, HIDDEN_CHANGE, UNCHANGED, shorten};

/// A diff shows this many lines, and counts the rest.
const MAX_SHOWN: usize = 30;
/// A list of plain values is shown whole up to this many lines.
const MAX_WHOLE: usize = 10;
/// Values with more lines than this are not compared.
const MAX_COMPARED: usize = 10_000;
/// Two other values stay on one line while they take no more than this.
const MAX_INLINE: usize = 60;

/// What a diff's signs mean.
pub(super) const LEGEND: &str = "- live, + rendered";

struct DiffLine {
    /// A list item is as deep as its dash, so that its first line leads to the others.
    depth: usize,
    text: String,
}

/// Whether the field is, or is in, a selector or a template.
pub(super) fn is_in_workload(finding: &Finding) -> bool {
    ["selector", "template", "volumeClaimTemplates"].iter().any(|key| finding.path.passes(key))
}

/// The lines that differ and those that lead to them, each after its sign. None where one line tells it better.
pub(super) fn of(finding: &Finding) -> Option<Vec<String>> {
    let Finding { path, live, desired, .. } = finding;
    let is_nested =
        |value: &Value| value.is_object() || value.as_array().is_some_and(|list| list.iter().any(Value::is_object));
    let is_plain = !is_nested(live.value()) && !is_nested(desired.value());
    let (was, is) = (live.to_string(), desired.to_string());
    let is_short = was.len() + is.len() <= MAX_INLINE && !is_in_workload(finding);
    if path.steps().is_empty() || is_short || (is_plain && was == is && live != desired) {
        return None;
    }
    let sides = [live, desired].map(|side| {
        let mut lines = Vec::new();
        match (side.value(), path.last_key()) {
            (Value::Null, _) => {}
            (value, Some(key)) if is_plain => write_entry(key, value, 0, &mut lines),
            (value, _) => write(value, 0, &mut lines),
        }
        lines
    });
    if sides.iter().any(|side| side.len() > MAX_COMPARED) {
        return None;
    }
    // A hidden value that stays the same says so, and any other differs.
    let [old, new] = [0, 1].map(|side| {
        Vec::from_iter(sides[side].iter().map(|line| (&line.text, line.text.ends_with(HIDDEN).then_some(side))))
    });
    let operations = compare(&old, &new);
    let changes = Vec::from_iter(operations.iter().flat_map(|operation| operation.iter_changes(&old, &new)));

    let (mut shown, mut leading) = (BTreeSet::new(), [Vec::<(usize, usize)>::new(), Vec::new()]);
    for (at, change) in changes.iter().enumerate() {
        for (side, index) in [change.old_index(), change.new_index()].into_iter().enumerate() {
            let Some(DiffLine { depth, .. }) = index.map(|index| &sides[side][index]) else { continue };
            leading[side].retain(|(_, outer)| outer < depth);
            leading[side].push((at, *depth));
            if change.tag() != ChangeTag::Equal {
                shown.extend(leading[side].iter().map(|(at, _)| *at));
            }
        }
    }
    // Only its neighbours tell which item of a short list has changed.
    if is_plain && !shown.is_empty() && changes.len() <= MAX_WHOLE {
        shown.extend(0..changes.len());
    }
    let line = |at: &usize| {
        let (tag, text) = (changes[*at].tag(), changes[*at].value().0);
        let reads_as_live = tag == ChangeTag::Insert && sides[0].iter().any(|line| line.text == *text);
        let marked = text.strip_suffix(HIDDEN).filter(|_| reads_as_live).map(|start| format!("{start}{HIDDEN_CHANGE}"));
        format!("{tag} {}", shorten(marked.as_ref().unwrap_or(text)))
    };
    let rest = shown.len().checked_sub(MAX_SHOWN).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("  and {rest} more lines; the JSON report has both values whole"));
    (!shown.is_empty()).then(|| shown.iter().take(MAX_SHOWN).map(line).chain(rest).collect())
}

/// The shortest diff. The search is quadratic in the lines that differ, so it leaves out those that only one side has.
fn compare<T: Ord + Hash + Clone>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let [(old_places, old_shared), (new_places, new_shared)] = [(old, new), (new, old)].map(|(side, other)| {
        let other = BTreeSet::from_iter(other);
        side.iter().enumerate().filter(|(_, line)| other.contains(line)).unzip::<_, _, Vec<_>, Vec<_>>()
    });
    let found = capture_diff_slices(Algorithm::Myers, &old_shared, &new_shared);
    let changes = found.iter().flat_map(|operation| operation.iter_changes(&old_shared, &new_shared));
    let kept = changes.filter_map(|change| Some((old_places[change.old_index()?], new_places[change.new_index()?], 1)));
    let (mut operations, mut old_index, mut new_index) = (Vec::new(), 0, 0);
    for (old_at, new_at, len) in kept.chain([(old.len(), new.len(), 0)]) {
        let (old_len, new_len) = (old_at - old_index, new_at - new_index);
        operations.push(DiffOp::Replace { old_index, old_len, new_index, new_len });
        operations.push(DiffOp::Equal { old_index: old_at, new_index: new_at, len });
        (old_index, new_index) = (old_at + len, new_at + len);
    }
    operations
}

fn write(value: &Value, depth: usize, lines: &mut Vec<DiffLine>) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries = Vec::from_iter(map);
            entries.sort_by_key(|(key, _)| (!["name", "metadata"].contains(&key.as_str()), *key));
            entries.into_iter().for_each(|(key, value)| write_entry(key, value, depth, lines));
        }
        Value::Array(list) if !list.is_empty() => {
            for item in list {
                let first = lines.len();
                write(item, depth + 2, lines);
                lines[first].depth = depth;
                lines[first].text.replace_range(depth..=depth, "-");
            }
        }
        _ => lines.push(DiffLine { depth, text: format!("{:depth$}{}", "", scalar(value)) }),
    }
}

fn write_entry(key: &str, value: &Value, depth: usize, lines: &mut Vec<DiffLine>) {
    let start = format!("{:depth$}{}:", "", flow(&key.into()));
    if value.as_object().is_some_and(|map| !map.is_empty()) || value.as_array().is_some_and(|list| !list.is_empty()) {
        lines.push(DiffLine { depth, text: start });
        write(value, depth + 2, lines);
    } else {
        lines.push(DiffLine { depth, text: format!("{start} {}", scalar(value)) });
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().filter(|text| [HIDDEN, UNCHANGED].contains(text)).map_or_else(|| flow(value), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_holds_both_sides_and_keeps_as_many_lines_as_a_full_search() {
        let sides = ["", "a", "abc", "cba", "xyz", "axbyc", "aabba", "bxaab", "zzabcz"].map(str::as_bytes);
        for (old, new) in sides.iter().flat_map(|old| sides.map(|new| (*old, new))) {
            let without = |operations: &[DiffOp], tags: &[ChangeTag]| {
                let changes = operations.iter().flat_map(|operation| operation.iter_changes(old, new));
                Vec::from_iter(changes.filter(|change| !tags.contains(&change.tag())).map(|change| change.value()))
            };
            let (found, full) = (compare(old, new), capture_diff_slices(Algorithm::Myers, old, new));
            assert_eq!(without(&found, &[ChangeTag::Insert]), old);
            assert_eq!(without(&found, &[ChangeTag::Delete]), new);
            let changed = [ChangeTag::Insert, ChangeTag::Delete];
            assert_eq!(without(&found, &changed).len(), without(&full, &changed).len(), "{old:?} {new:?}");
        }
    }
}
