//! Who selects whom. Pins and hand-overs both ask it, so that no selector is tried on every pod.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use crate::model::labels::{Labels, Requirement, Selector, labels, selects};
use crate::model::lookup::List;

/// The kinds that are searched for selectors of pods. Other kinds count where the manifests have them.
pub(crate) const SELECTING: [(&str, &str); 3] =
    [("v1", "Service"), ("policy/v1", "PodDisruptionBudget"), NETWORK_POLICY];
/// The one of those whose selectors can reach into another namespace.
pub(crate) const NETWORK_POLICY: (&str, &str) = ("networking.k8s.io/v1", "NetworkPolicy");

/// Finds the entries of a list by their labels.
#[derive(Default)]
pub(crate) struct LabelIndex {
    by_label: HashMap<String, HashMap<Value, Vec<usize>>>,
    len: usize,
}

impl LabelIndex {
    /// Adds the next entry, with each version of its labels.
    pub(crate) fn push<'a>(&mut self, versions: impl IntoIterator<Item = &'a Labels>) {
        for (key, value) in HashSet::<(&String, &Value)>::from_iter(versions.into_iter().flatten()) {
            self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default().push(self.len);
        }
        self.len += 1;
    }

    /// The entries that have a label which the requirement names.
    fn named_by(&self, requirement: &Requirement) -> Vec<&[usize]> {
        let Some(by_value) = self.by_label.get(requirement.label()) else { return Vec::new() };
        match &requirement.values {
            Some(values) => values.iter().filter_map(|value| by_value.get(value)).map(Vec::as_slice).collect(),
            None => by_value.values().map(Vec::as_slice).collect(),
        }
    }

    /// Whether any entry has a label which the requirement names.
    pub(crate) fn has(&self, requirement: &Requirement) -> bool {
        match requirement.values {
            Some(_) => !self.named_by(requirement).is_empty(),
            None => self.by_label.contains_key(requirement.label()),
        }
    }

    /// The entries that a selector picks, in order, and maybe more.
    pub(crate) fn find(&self, selector: &Selector) -> Vec<usize> {
        let narrowing = selector.0.iter().filter(|requirement| !requirement.negated && requirement.values.is_some());
        let candidates = narrowing.map(|requirement| self.named_by(requirement));
        let fewest = candidates.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let mut found = fewest.map_or_else(|| Vec::from_iter(0..self.len), |lists| lists.concat());
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// Live objects, found by the labels that they really have.
pub(crate) struct Labelled {
    objects: Rc<[Value]>,
    index: LabelIndex,
}

impl Labelled {
    /// The error is why the list is unknown.
    pub(crate) fn of(list: List) -> Result<Self, String> {
        let objects = match list {
            List::Known(objects) => objects,
            List::Unknown(why) => return Err(why),
        };
        let mut index = LabelIndex::default();
        for object in objects.iter() {
            index.push([&labels(object)]);
        }
        Ok(Self { objects, index })
    }

    /// Those that a LabelSelector picks.
    pub(crate) fn selected(&self, selector: &Value) -> Vec<&Value> {
        let candidates = self.index.find(&Selector::read(selector)).into_iter().map(|at| &self.objects[at]);
        candidates.filter(|object| selects(selector, &labels(object))).collect()
    }
}
