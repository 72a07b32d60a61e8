//! Gives the new claim and volume what guarded the old ones: their labels, their annotations and `Retain`.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::ClaimMove;
use crate::kinds::volume::{RECLAIM_POLICY, RETAIN, is_retained, provisioner};
use crate::live::Live;
use crate::model::helm::{RESOURCE_POLICY, release_of};
use crate::model::object::{LAST_APPLIED, ObjectId, annotation, name, set_annotation, text};
use crate::plan::{Facts, saved};

const MAPS: [&str; 2] = ["labels", "annotations"];
/// How the keys begin that describe one binding or one piece of storage.
const OF_THE_STORAGE: [&str; 11] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.alpha.kubernetes.io/",
    "control-plane.alpha.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "kubernetes.io/hostname",
    "kubernetes.io/createdby",
    "topology.",
    "holdfast/",
    LAST_APPLIED,
];
/// How the keys begin by which an applier knows an object of one name, and would prune one of another.
const OF_THE_NAME: [&str; 6] = [
    "meta.helm.sh/",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "applyset.kubernetes.io/",
    "kapp.k14s.io/app",
];

/// The keys of the labels and annotations that a claim's last manifest stated. The next manifest decides on those.
pub(super) fn stated_keys(claim: &Value, live: &Live) -> Vec<String> {
    let applied = || serde_json::from_str(annotation(claim, LAST_APPLIED)?).ok();
    let last = live.previous(&ObjectId::of(claim)).or_else(applied).unwrap_or_default();
    MAPS.iter().flat_map(|map| entries(&last, map)).map(|(key, _)| key.clone()).collect()
}

impl ClaimMove {
    /// Takes in what the old claim and volume have got during the first copy.
    pub(crate) fn reread_safeguards(&mut self, facts: &Facts) -> Result<()> {
        if let Some(now) = facts.reread(&self.source)? {
            take_metadata(&mut self.source, &now);
        }
        if let Some(now) = facts.reread(&self.old)? {
            take_metadata(&mut self.old, &now);
            // An interrupted run may have set it, as a precaution.
            if is_retained(&now) && !saved::has_set(&now, RECLAIM_POLICY) {
                self.old["spec"][RECLAIM_POLICY] = RETAIN.into();
            }
        }
        Ok(())
    }

    /// The merge patch that gives the new claim the old one's labels and annotations, if it lacks any.
    pub(crate) fn claim_safeguards(&self, claim: &Value) -> Option<Value> {
        let mut patch = json!({"metadata": missing_metadata(&self.source, claim, &self.stated)});
        // A plain rollback would delete it, and the next upgrade would make an empty one.
        if self.leaves_placeholder && release_of(claim).is_some() && annotation(claim, RESOURCE_POLICY).is_none() {
            set_annotation(&mut patch, RESOURCE_POLICY, "keep");
        }
        if patch["metadata"] == json!({}) { None } else { Some(patch) }
    }

    /// The merge patch that gives the new volume the old one's labels and annotations.
    pub(crate) fn volume_safeguards(&self, new: &Value) -> Value {
        json!({"metadata": missing_metadata(&self.old, new, &[])})
    }

    /// A move takes `Retain` from no volume. After a rename, a plain rollback may delete the claim that has the data.
    pub(super) fn retains_volume(&self) -> bool {
        is_retained(&self.old) || self.leaves_placeholder
    }

    /// The new volume with the reclaim policy that it ends with.
    pub(crate) fn guarded_volume(&self, new: &Value) -> Value {
        let mut guarded = new.clone();
        if self.retains_volume() {
            guarded["spec"][RECLAIM_POLICY] = RETAIN.into();
        }
        guarded
    }
}

fn entries<'a>(object: &'a Value, map: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object["metadata"][map].as_object().into_iter().flatten()
}

fn take_metadata(saved: &mut Value, now: &Value) {
    for map in MAPS {
        if let Some(entries) = now["metadata"].get(map) {
            saved["metadata"][map] = entries.clone();
        }
    }
}

/// The labels and annotations of `old` that `new` lacks and should have.
fn missing_metadata(old: &Value, new: &Value, stated: &[String]) -> Map<String, Value> {
    let mut metadata = Map::new();
    for map in MAPS {
        let mut missing = Map::new();
        for (key, value) in entries(old, map) {
            if new["metadata"][map][key].is_null() && !stated.contains(key) && carries_over(key, old, new) {
                missing.insert(key.clone(), value.clone());
            }
        }
        if !missing.is_empty() {
            metadata.insert(map.to_owned(), missing.into());
        }
    }
    metadata
}

fn carries_over(key: &str, old: &Value, new: &Value) -> bool {
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
    let drivers = [provisioner(old).unwrap_or_default(), text(old, "/spec/csi/driver")];
    let is_drivers = key.split_once('/').is_some_and(|(domain, _)| drivers.contains(&domain));
    let is_of_other_name = name(old) != name(new) && has_prefix(&OF_THE_NAME);
    !(has_prefix(&OF_THE_STORAGE) || is_drivers || is_of_other_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_guards_the_data_carries_over_and_what_describes_the_storage_does_not() {
        let old = json!({"spec": {"csi": {"driver": "disk.test"}}, "metadata": {
            "name": "old",
            "labels": {"backup": "daily", "tier": "old", "dropped": "x", "topology.kubernetes.io/zone": "a"},
            "annotations": {
                "helm.sh/resource-policy": "keep", "meta.helm.sh/release-name": "app", "disk.test/pool": "1",
                "pv.kubernetes.io/bind-completed": "yes", "holdfast/kept-for": "{}",
            },
        }});
        let new = json!({"metadata": {"name": "new", "labels": {"tier": "new"}}});
        assert_eq!(
            Value::from(missing_metadata(&old, &new, &["dropped".to_owned()])),
            json!({"labels": {"backup": "daily"}, "annotations": {"helm.sh/resource-policy": "keep"}})
        );
    }
}
