//! Pairs a workload that goes with its successor, across a rename or a change of kind, and a container with its own.

use std::cmp::Reverse;

use serde_json::Value;

use crate::kinds::formats::repository;
use crate::kinds::mounts::{self, Container};
use crate::kinds::{Kind, workload};
use crate::live::Live;
use crate::model::lookup::Lookup;
use crate::model::object::{ObjectId, text};
use crate::policy::Policy;

/// With less likeness, two workloads have nothing to do with each other.
const LEAST: i32 = 5;
/// With less, or with a rival that is as alike, the pairing is in doubt.
const SURE: i32 = 8;
/// The operator has said that the one becomes the other.
const NAMED: i32 = 100;
/// The labels that tell the parts of one application apart.
const ROLE_LABELS: [&str; 2] = ["app.kubernetes.io/component", "component"];
const NAME_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "name"];

/// A workload and its successor, by their positions.
pub(crate) struct Pair {
    pub(crate) going: usize,
    pub(crate) coming: usize,
    pub(crate) is_in_doubt: bool,
}

/// `going` are the live workloads that the manifests drop, and `stream` all of the manifests. Each is paired once,
/// the most alike first. A Job is left out, since each version of one has a task of its own.
pub(crate) fn pair(
    going: &[(ObjectId, Value)],
    stream: &[(&ObjectId, &Value)],
    live: &Live,
    policy: &Policy,
) -> Vec<Pair> {
    let lasts = |id: &ObjectId| Kind::for_id(id).pod_template.is_some() && !Kind::for_id(id).family.runs_once();
    let is_new = |id: &ObjectId| match live.previous_ids().next() {
        Some(_) => live.previous_api_version(id).is_none(),
        None => live.get(id) == Lookup::Absent,
    };
    let mut candidates = Vec::new();
    for (coming, (new_id, new)) in stream.iter().enumerate().filter(|(_, (id, _))| lasts(id) && is_new(id)) {
        for (at, (old_id, old)) in going.iter().enumerate().filter(|(_, (id, _))| lasts(id)) {
            let is_named = policy.earlier_name(&new_id.name) == Some(&old_id.name);
            let likeness = likeness(old_id, old, new_id, new) + if is_named { NAMED } else { 0 };
            if likeness >= LEAST {
                candidates.push((likeness, at, coming));
            }
        }
    }
    candidates.sort_by_key(|(likeness, ..)| Reverse(*likeness));
    let mut pairs = Vec::<Pair>::new();
    for (likeness, going, coming) in &candidates {
        if pairs.iter().any(|pair| pair.going == *going || pair.coming == *coming) {
            continue;
        }
        let has_rival =
            candidates.iter().any(|(other, old, new)| other == likeness && (old == going) != (new == coming));
        pairs.push(Pair { going: *going, coming: *coming, is_in_doubt: has_rival || *likeness < SURE });
    }
    pairs
}

fn likeness(old_id: &ObjectId, old: &Value, new_id: &ObjectId, new: &Value) -> i32 {
    let (before, after) = (mounts::containers(old_id, old), mounts::containers(new_id, new));
    let holders = before.iter().filter(|old| old.mounts.iter().any(|mount| mount.view.storage.is_claimed()));
    let pairs = holders.filter(|old| !old.is_init).flat_map(|old| after.iter().map(move |new| (old, new)));
    let by_containers = pairs.map(|(old, new)| container_likeness(old, new)).max().unwrap_or(0);

    let (old_labels, new_labels) = (workload::pod_labels(old), workload::pod_labels(new));
    let agree = |keys: &[&str]| keys.iter().find_map(|key| Some(old_labels.get(*key)? == new_labels.get(*key)?));
    let by_role = agree(&ROLE_LABELS).map_or(0, |is_same| if is_same { 2 } else { -2 });
    let by_labels = agree(&NAME_LABELS).map_or(0, |is_same| if is_same { 2 } else { -1 });
    let by_name = match (&old_id.name, &new_id.name) {
        (old, new) if old == new => 5,
        (old, new) if old.contains(new.as_str()) || new.contains(old.as_str()) => 1,
        _ => 0,
    };
    // A scheduled task is seldom what a server becomes.
    let is_scheduled = |id: &ObjectId| id.kind == workload::CRON_JOB;
    let by_kind = if is_scheduled(old_id) == is_scheduled(new_id) { 0 } else { -5 };
    by_containers + by_role + by_labels + by_name + by_kind
}

fn container_likeness(old: &Container, new: &Container) -> i32 {
    let mut by_mounts = 0;
    for mount in old.mounts.iter().filter(|mount| mount.view.storage.is_claimed()) {
        let any = |test: &dyn Fn(&mounts::Mount) -> bool| i32::from(new.mounts.iter().any(test));
        let same_path = any(&|other| other.path == mount.path);
        let same_name = any(&|other| text(other.item, "/name") == text(mount.item, "/name"));
        let same_claims = any(&|other| other.view.storage.is_same(&mount.view.storage));
        by_mounts = by_mounts.max(2 * same_path + same_name + 5 * same_claims);
    }
    // Another program at a path as common as /data is no successor.
    let by_program = if is_same_program(old, new) { 3 } else { -2 };
    by_mounts + by_program + i32::from(old.name() == new.name())
}

/// Images move between registries and publishers, and keep their last name.
fn is_same_program(old: &Container, new: &Container) -> bool {
    let program = |container: &Container| repository(container.image()).rsplit('/').next().map(str::to_owned);
    program(old) == program(new)
}

/// The container that takes an old one's place: by its name, else by its image, else as the pod's only one.
pub(super) fn successor<'c, 'a>(
    old: &Container,
    before: &[Container],
    after: &'c [Container<'a>],
) -> Option<&'c Container<'a>> {
    if let Some(namesake) = after.iter().find(|new| new.name() == old.name()) {
        return Some(namesake);
    }
    let is_added = |new: &&Container| new.is_init == old.is_init && before.iter().all(|any| any.name() != new.name());
    let added = Vec::from_iter(after.iter().filter(is_added));
    let has_its_path = |new: &Container| {
        old.mounts
            .iter()
            .any(|mount| mount.view.storage.is_claimed() && new.mounts.iter().any(|other| other.path == mount.path))
    };
    let is_only = |all: &[Container]| all.iter().filter(|container| !container.is_init).count() == 1;
    let by_image = added.iter().filter(|new| is_same_program(old, new)).max_by_key(|new| has_its_path(new));
    let by_place = || added.iter().find(|new| has_its_path(new) || (!old.is_init && is_only(before) && is_only(after)));
    by_image.or_else(by_place).copied()
}
