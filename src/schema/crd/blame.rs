//! Narrows a failed transition rule down to the field whose change it objects to.

use serde_json::Value;

use crate::cel::{Budget, CelRule, Typed, same};
use crate::model::path::FieldPath;

/// Choosing among the fields that a rule reads takes quadratic time.
const MAX_READS: usize = 128;

/// The deepest path, from the rule's node, that holds every change to what the rule reads.
pub(super) fn changed(rule: &CelRule, new: Typed, old: Typed, budget: &Budget) -> Option<FieldPath> {
    if rule.reads_new.len() + rule.reads_old.len() > MAX_READS {
        return None;
    }
    budget.start_rule();
    let change = |chain: &Vec<String>| {
        let (mut path, mut new, mut old) = (FieldPath::default(), new, old);
        for key in chain {
            path = path.key(key);
            match (new.field(key), old.field(key)) {
                (Some(a), Some(b)) => (new, old) = (a, b),
                (None, None) => return None,
                _ => return Some(path),
            }
        }
        (!same(new, old, budget)).then(|| narrow(path, new, old, budget))
    };
    let reads = || rule.reads_new.iter().chain(&rule.reads_old);
    // In `has(self.a) && self.a.b == oldSelf.a.b`, the rule is about `a.b` and not about the rest of `a`.
    let leaves = || reads().filter(|chain| !reads().any(|other| other.len() > chain.len() && other.starts_with(chain)));
    // A field that is read on one side only is a condition, such as `oldSelf.locked`.
    let compared = leaves().filter(|chain| rule.reads_new.contains(chain) && rule.reads_old.contains(chain));
    compared.filter_map(change).reduce(common).or_else(|| reads().filter_map(change).reduce(common))
}

fn common(a: FieldPath, b: FieldPath) -> FieldPath {
    a.steps().iter().zip(b.steps()).take_while(|(a, b)| a == b).map(|(step, _)| step.clone()).collect()
}

/// Descends while one child alone differs. It enters a list only where the position means the same on both sides.
fn narrow(path: FieldPath, new: Typed, old: Typed, budget: &Budget) -> FieldPath {
    match (new.json, old.json) {
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            let pair = |key: &str| new.field(key).zip(old.field(key));
            match only(keys.filter(|key| pair(key).is_none_or(|(new, old)| !same(new, old, budget)))) {
                Some(key) => pair(key).map_or_else(|| path.key(key), |(a, b)| narrow(path.key(key), a, b, budget)),
                None => path,
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() && new.list_type() == "map" => {
            match only(new.items().zip(old.items()).enumerate().filter(|(_, (a, b))| !same(*a, *b, budget))) {
                Some((index, (a, b))) if new.identity(a.json) == new.identity(b.json) => {
                    narrow(path.index(index), a, b, budget)
                }
                _ => path,
            }
        }
        _ => path,
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
