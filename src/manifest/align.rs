//! Decides which items of a changed list are the old ones, so that each keeps its comments.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

/// For each new item, the index of the old item that becomes it. The indexes rise.
pub(super) fn align(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let mut positions: HashMap<String, VecDeque<usize>> = HashMap::new();
    for (index, item) in old.iter().enumerate() {
        positions.entry(identity(item)).or_default().push_back(index);
    }
    let mut free = 0;
    let mut origin_of = |item: &Value| {
        let candidates = positions.get_mut(&identity(item))?;
        let index = std::iter::from_fn(|| candidates.pop_front()).find(|index| *index >= free)?;
        free = index + 1;
        Some(index)
    };
    let mut origins: Vec<_> = new.iter().map(&mut origin_of).collect();

    // Between two matches, what is left on both sides was most likely edited in place.
    let mut free = 0;
    for run in origins.split_inclusive_mut(Option::is_some) {
        let next_match = run.last().copied().flatten().unwrap_or(old.len());
        for (origin, index) in run.iter_mut().filter(|origin| origin.is_none()).zip(free..next_match) {
            *origin = Some(index);
        }
        free = next_match + 1;
    }
    origins
}

fn identity(item: &Value) -> String {
    let metadata = &item["metadata"];
    if item["name"].is_null() && metadata["name"].is_null() {
        return item.to_string();
    }
    format!("{} {} {} {}", item["name"], item["kind"], metadata["namespace"], metadata["name"])
}
