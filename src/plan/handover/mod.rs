//! Hands a workload's pods to its successor, so that they serve until it rolls them by its own strategy.
//!
//! All that a hand-over will do is in the journal before it begins, and it can be reversed from any point.

mod bridge;
mod propose;
pub(super) mod steps;
mod workload;

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::Facts;
use crate::kinds::workload::has_same_selector;
use crate::model::object::{ObjectId, uid};

pub(crate) use bridge::Bridge;
pub(super) use bridge::is_bridged;
pub(super) use propose::HandoverProposal;
pub(crate) use propose::template_of_revision;
pub(crate) use workload::{HandedWorkload, has_same_hash, is_owned_by};

/// The hand-overs of one run.
#[derive(Clone, Default)]
pub(crate) struct Handover {
    pub(crate) workloads: Vec<HandedWorkload>,
    pub(crate) bridges: Vec<Bridge>,
    /// Whether it leads to the journal's old objects.
    pub(crate) goes_back: bool,
}

impl Handover {
    pub(crate) fn has_work(&self) -> bool {
        !self.workloads.is_empty()
    }

    pub(super) fn workload_ids(&self) -> BTreeSet<ObjectId> {
        self.workloads.iter().map(HandedWorkload::id).collect()
    }

    /// The hand-over that takes the pods to the old objects from wherever this one has stopped.
    pub(super) fn reversed(&self, facts: &Facts) -> Result<Self> {
        let mut reversed = self.clone();
        if self.goes_back {
            // The undo assesses each workload anew.
            for workload in &mut reversed.workloads {
                // Someone may have created the replacement again meanwhile.
                let is_to_go =
                    |now: &Value| uid(now) == uid(&workload.from) || !has_same_selector(now, &workload.next.body);
                if let Some(now) = facts.by_name(&workload.from)?.filter(is_to_go) {
                    workload.from = now;
                }
            }
            return Ok(reversed);
        }
        for workload in &mut reversed.workloads {
            let successor = facts.by_name(&workload.from)?.filter(|now| uid(now) != uid(&workload.from));
            let from = successor.unwrap_or_else(|| workload.next.body.clone());
            *workload = HandedWorkload {
                replica_sets: std::mem::take(&mut workload.replica_sets),
                current_template: workload.current_template.take(),
                ..HandedWorkload::back(facts, from, &workload.from)?
            };
        }
        reversed.bridges = self.bridges.iter().map(Bridge::reversed).collect();
        Ok(reversed)
    }
}

/// The merge patch that turns one value into another.
pub(crate) fn difference(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let mut patch = serde_json::Map::new();
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, value) in new {
        if old.get(key) != Some(value) {
            patch.insert(key.clone(), difference(&from[key], value));
        }
    }
    patch.into()
}
