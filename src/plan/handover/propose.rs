//! Finds out whether pods can be handed over, and dry-runs what that takes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde_json::{Value, json};

use super::bridge::{Bridge, Passing, PodSelector, pod_selectors};
use super::{HandedWorkload, Handover};
use crate::kinds::index::{LabelIndex, Labelled, NETWORK_POLICY, SELECTING};
use crate::kinds::selectors::Scope;
use crate::kinds::workload::{self, pod_labels};
use crate::kinds::{Family, pod, stateful_set};
use crate::live::server::Verb;
use crate::model::helm::{ReleaseId, release_of};
use crate::model::labels::{Selector, labels, selects};
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, namespace, text, uid};
use crate::model::path::FieldPath;
use crate::plan::note::{HandoverObstacle, Note};
use crate::plan::review::refusal;
use crate::plan::{Facts, patch_of, write_of};

/// The hand-overs that can be made.
#[derive(Default)]
pub(in crate::plan) struct HandoverProposal {
    pub(in crate::plan) handover: Handover,
    /// The notes on each workload, also on one whose pods cannot be handed over.
    pub(in crate::plan) notes: BTreeMap<ObjectId, Vec<Note>>,
    /// The objects of the manifests that select the pods, as they are now.
    pub(in crate::plan) selecting: Vec<Value>,
    /// The StatefulSets whose successors know the revision at which their pods are held back.
    pub(in crate::plan) revisions_kept: BTreeSet<ObjectId>,
}

/// What is around the workloads, in all their namespaces.
#[derive(Default)]
struct Surroundings {
    /// The pods and ReplicaSets of each namespace, or why they cannot be listed.
    pods: HashMap<Option<String>, Result<Labelled, String>>,
    replica_sets: HashMap<Option<String>, Result<Labelled, String>>,
    /// The live objects that may select pods.
    selecting: Vec<Value>,
    /// Why there may be more of those.
    unread: Vec<String>,
    /// What each of the manifests is about to become.
    manifests: BTreeMap<ObjectId, Value>,
}

/// One object's part in the hand-overs.
struct Selection<'a> {
    object: &'a Value,
    /// The places of the workloads whose pods it picks now.
    picked: Vec<usize>,
    /// Those of them whose pods it would not pick by their new labels.
    losing: Vec<usize>,
    bridge: Option<Bridge>,
}

impl HandoverProposal {
    /// `stream` holds what the Services, policies and budgets are about to become.
    pub(in crate::plan) fn new(facts: &Facts, mut workloads: Vec<HandedWorkload>, stream: &[Value]) -> Result<Self> {
        let mut proposal = Self::default();
        if workloads.is_empty() {
            return Ok(proposal);
        }
        workloads.sort_by_key(|workload| workload.id().namespace);
        let around = Surroundings::read(facts, &workloads, stream)?;
        let mut passing = Vec::new();
        for mut workload in workloads {
            match around.obstacle(facts, &mut workload)? {
                Some(obstacle) => proposal.note(&workload, Note::NotHandedOver(obstacle)),
                None => passing.push(Passing { pods: around.pods_of(&workload), workload }),
            }
        }
        // A bridge depends on all its workloads, so one that drops out changes the others'.
        let selections = loop {
            let selections = around.selections(&passing);
            let blocked = blocked_by_bridges(facts, &selections)?;
            if blocked.is_empty() {
                break selections;
            }
            for (at, obstacle) in blocked.into_iter().rev() {
                proposal.note(&passing.remove(at).workload, Note::NotHandedOver(obstacle));
            }
        };
        proposal.explain(&passing, &selections, &around);
        for Selection { object, bridge, .. } in selections {
            if around.manifests.contains_key(&ObjectId::of(object)) {
                proposal.selecting.push(object.clone());
            }
            proposal.handover.bridges.extend(bridge);
        }
        proposal.handover.workloads = passing.into_iter().map(|passing| passing.workload).collect();
        Ok(proposal)
    }

    fn note(&mut self, workload: &HandedWorkload, note: Note) {
        self.notes.entry(workload.id()).or_default().push(note);
    }

    fn explain(&mut self, passing: &[Passing], selections: &[Selection], around: &Surroundings) {
        let mut following = vec![Vec::new(); passing.len()];
        let mut losing = vec![Vec::new(); passing.len()];
        for selection in selections {
            let id = ObjectId::of(selection.object);
            for at in &selection.losing {
                if selection.bridge.is_some() {
                    following[*at].push(id.clone());
                } else {
                    let is_service = Family::of(selection.object) == Family::Service;
                    losing[*at].push(Note::LosesPods { selecting: id.clone(), is_service });
                }
            }
        }
        for ((Passing { workload, .. }, following), losing) in passing.iter().zip(following).zip(losing) {
            let notes = self.notes.entry(workload.id()).or_default();
            if !following.is_empty() {
                notes.push(Note::Bridged(following));
            }
            notes.extend(losing);
            if workload.relabels() {
                notes.extend(around.unread.iter().map(|why| Note::SelectorsUnread { why: why.clone() }));
            }
            if workload.current_template.is_some() {
                notes.push(Note::KeepsRevision);
            }
            if workload.current_template.is_some() || !is_at_older_revision(workload) {
                self.revisions_kept.insert(workload.id());
            }
        }
    }
}

impl Surroundings {
    fn read(facts: &Facts, workloads: &[HandedWorkload], stream: &[Value]) -> Result<Self> {
        let mut around = Self::default();
        let mut relabelled = BTreeMap::new();
        for workload in workloads {
            let home = workload.id().namespace;
            if !around.pods.contains_key(&home) {
                around.pods.insert(home.clone(), Labelled::of(facts.list("v1", pod::KIND, home.as_deref())?));
            }
            if workload.is_deployment() && !around.replica_sets.contains_key(&home) {
                let sets = facts.list("apps/v1", workload::REPLICA_SET, home.as_deref())?;
                around.replica_sets.insert(home.clone(), Labelled::of(sets));
            }
            if workload.relabels() {
                relabelled.insert(home, workload.id());
            }
        }
        for home in relabelled.keys() {
            for (api_version, kind) in SELECTING {
                match facts.list(api_version, kind, home.as_deref())? {
                    List::Known(objects) => around.selecting.extend(objects.iter().cloned()),
                    List::Unknown(why) => around.unread.push(why),
                }
            }
        }
        around.selecting.extend(policies_elsewhere(facts, &relabelled)?);
        // Other kinds count where the manifests have them, as do other namespaces for a user who cannot list them all.
        let mut listed = BTreeSet::from_iter(around.selecting.iter().map(ObjectId::of));
        for manifest in stream {
            let id = ObjectId::of(manifest);
            let selectors = pod_selectors(manifest);
            let reaches = |workload: &ObjectId| selectors.iter().any(|selector| selector.scope.reaches(workload));
            if relabelled.values().any(reaches) && listed.insert(id.clone()) {
                around.selecting.extend(facts.get(text(manifest, "/apiVersion"), &id)?.present());
            }
            around.manifests.entry(id).or_insert_with(|| manifest.clone());
        }
        Ok(around)
    }

    /// The pods that a LabelSelector picks in a namespace.
    fn pods_selected(&self, home: Option<&str>, selector: &Value) -> Vec<&Value> {
        match self.pods.get(&home.map(str::to_owned)) {
            Some(Ok(pods)) => pods.selected(selector),
            Some(Err(_)) | None => Vec::new(),
        }
    }

    fn pods_of(&self, workload: &HandedWorkload) -> Vec<Value> {
        let selected = self.pods_selected(namespace(&workload.from), &workload.from["spec"]["selector"]);
        selected.into_iter().filter(|pod| workload.has_pod(pod)).cloned().collect()
    }

    /// Why the pods cannot be handed over. It also finds a Deployment's ReplicaSets, and a StatefulSet's revision.
    fn obstacle(&self, facts: &Facts, workload: &mut HandedWorkload) -> Result<Option<HandoverObstacle>> {
        let home = workload.id().namespace;
        if let Err(why) = &self.pods[&home] {
            return Ok(Some(HandoverObstacle::Unread { why: why.clone() }));
        }
        if workload.keeps_template()
            && let Some(volume) = stateful_set::mount_without_template(&workload.from, &workload.next.body)
        {
            return Ok(Some(HandoverObstacle::NoClaimTemplate { volume: volume.to_owned() }));
        }
        if workload.is_deployment()
            && let Some(obstacle) = self.find_replica_sets(facts, workload)?
        {
            return Ok(Some(obstacle));
        }
        find_current_template(facts, workload)?;

        let mut creates = vec![(workload.next.write(), &workload.from)];
        creates
            .extend(workload.replica_sets.iter().map(|set| (write_of(set, Verb::Create, workload.copy_of(set)), set)));
        for (write, current) in creates {
            if let Some(why) = refusal(facts, &write, current)? {
                return Ok(Some(HandoverObstacle::CannotCreate { id: write.id, why }));
            }
        }
        if !workload.relabels() {
            return Ok(None);
        }
        if let Some(rival) = rival(facts, workload)? {
            return Ok(Some(HandoverObstacle::Rival(rival)));
        }
        match self.pods_of(workload).first() {
            Some(pod) => try_patch(facts, pod, json!({"metadata": {"labels": workload.new_labels(pod)}})),
            None => Ok(None),
        }
    }

    fn find_replica_sets(&self, facts: &Facts, workload: &mut HandedWorkload) -> Result<Option<HandoverObstacle>> {
        let selector = &workload.from["spec"]["selector"];
        let sets = match &self.replica_sets[&workload.id().namespace] {
            Ok(sets) => Vec::from_iter(sets.selected(selector).into_iter().cloned()),
            Err(why) => return Ok(Some(HandoverObstacle::Unread { why: why.clone() })),
        };
        let pods = Vec::from_iter(self.pods_selected(namespace(&workload.from), selector).into_iter().cloned());
        let idle = workload.sort_replica_sets(&sets, &pods);
        match workload.replica_sets.iter().chain(&idle).next().map(ObjectId::of) {
            Some(id) if !facts.may("delete", "apps/v1", &id)? => Ok(Some(HandoverObstacle::MayNotDelete(id))),
            Some(_) | None => Ok(None),
        }
    }

    /// The objects that pick any of these workloads' pods, by a template's labels or by a pod's own.
    fn selections(&self, passing: &[Passing]) -> Vec<Selection<'_>> {
        let mut index = LabelIndex::default();
        for Passing { workload, pods } in passing {
            index.push(&Vec::from_iter(pods.iter().map(labels).chain([pod_labels(&workload.from)])));
        }
        let releases = BTreeSet::from_iter(passing.iter().filter_map(|passing| release_of(&passing.workload.from)));
        let mut selections = Vec::new();
        for object in &self.selecting {
            let (mut picked, mut losing) = (BTreeSet::new(), BTreeSet::new());
            for field in pod_selectors(object) {
                for at in index.find(&Selector::read(&field.selector)) {
                    if passing[at].is_picked_by(&field) {
                        picked.insert(at);
                    }
                    if passing[at].labels_lost_by(&field).is_some() {
                        losing.insert(at);
                    }
                }
            }
            if !picked.is_empty() {
                let picked = Vec::from_iter(picked);
                let bridge = self.bridge(object, passing, &picked, &releases);
                selections.push(Selection { object, picked, losing: Vec::from_iter(losing), bridge });
            }
        }
        selections
    }

    /// Only what the manifests or a workload's own release hold is changed.
    fn bridge(
        &self,
        object: &Value,
        passing: &[Passing],
        picked: &[usize],
        releases: &BTreeSet<ReleaseId>,
    ) -> Option<Bridge> {
        let wanted = self.manifests.get(&ObjectId::of(object));
        if wanted.is_none() && !release_of(object).is_some_and(|release| releases.contains(&release)) {
            return None;
        }
        let workloads = Vec::from_iter(picked.iter().map(|at| &passing[*at]));
        let passing_pods = BTreeSet::from_iter(workloads.iter().flat_map(|passing| &passing.pods).map(uid));
        let picks_others = |selector: &Value| {
            let selected = self.pods_selected(namespace(object), selector);
            selected.iter().any(|pod| !passing_pods.contains(uid(pod)))
        };
        let bridge = Bridge::new(object, wanted.unwrap_or(&Value::Null), &workloads, picks_others)?;
        Some(Bridge { workloads: picked.to_vec(), ..bridge })
    }
}

/// The network policies of other namespaces that have a peer in one of these, each with a workload that is there.
fn policies_elsewhere(facts: &Facts, homes: &BTreeMap<Option<String>, ObjectId>) -> Result<Vec<Value>> {
    if homes.is_empty() {
        return Ok(Vec::new());
    }
    let (api_version, kind) = NETWORK_POLICY;
    let List::Known(policies) = facts.list(api_version, kind, None)? else { return Ok(Vec::new()) };
    let mut others =
        Vec::from_iter(policies.iter().filter(|policy| !homes.contains_key(&ObjectId::of(policy).namespace)));
    let mut found = Vec::new();
    for (home, workload) in homes {
        if others.is_empty() {
            break;
        }
        let id = ObjectId::new("", "Namespace", None, home.as_deref().unwrap_or_default());
        let namespace_labels = facts.get("v1", &id)?.present().map(|namespace| labels(&namespace));
        let reaches = |peer: &PodSelector| match (&peer.scope, &namespace_labels) {
            (Scope::Labelled { selector, .. }, Some(labels)) => selector.selects(labels),
            (scope, _) => scope.reaches(workload),
        };
        found.extend(others.extract_if(.., |policy| pod_selectors(policy).iter().any(reaches)).cloned());
    }
    Ok(found)
}

/// The places of the workloads whose bridge the server would refuse.
fn blocked_by_bridges(facts: &Facts, selections: &[Selection]) -> Result<BTreeMap<usize, HandoverObstacle>> {
    let mut blocked = BTreeMap::new();
    for selection in selections {
        let Some(bridge) = &selection.bridge else { continue };
        for spec in [&bridge.during, &bridge.after] {
            if let Some(change) = bridge.patch(&bridge.object, spec)
                && let Some(obstacle) = try_patch(facts, &bridge.object, change)?
            {
                let places = if selection.losing.is_empty() { &selection.picked } else { &selection.losing };
                blocked.extend(places.iter().map(|at| (*at, obstacle.clone())));
                break;
            }
        }
    }
    Ok(blocked)
}

fn try_patch(facts: &Facts, object: &Value, change: Value) -> Result<Option<HandoverObstacle>> {
    let write = patch_of(object, change);
    match facts.dry_run(&write)? {
        // A pod may have gone meanwhile.
        Err(status) if status.code != 404 => {
            Ok(Some(HandoverObstacle::CannotPatch { why: facts.refusal(&write.body, &status), id: write.id }))
        }
        Ok(_) | Err(_) => Ok(None),
    }
}

/// Another DaemonSet that would adopt the pods while they have no owner, and stop them as its own surplus.
fn rival(facts: &Facts, workload: &HandedWorkload) -> Result<Option<ObjectId>> {
    let List::Known(sets) = facts.list("apps/v1", workload::DAEMON_SET, namespace(&workload.from))? else {
        return Ok(None);
    };
    let versions = [pod_labels(&workload.from), pod_labels(&workload.next.body)];
    let mut others = sets.iter().filter(|set| uid(set) != uid(&workload.from));
    Ok(others.find(|set| versions.iter().any(|labels| selects(&set["spec"]["selector"], labels))).map(ObjectId::of))
}

/// Whether the current revision of a StatefulSet has another template than its successor.
fn is_at_older_revision(workload: &HandedWorkload) -> bool {
    stateful_set::is_rolling(&workload.from) || !workload.keeps_template()
}

/// Finds the template that a partition or `OnDelete` holds pods back at, if the successor can start with it.
pub(super) fn find_current_template(facts: &Facts, workload: &mut HandedWorkload) -> Result<()> {
    let revision = text(&workload.from, "/status/currentRevision");
    if !stateful_set::holds_pods_back(&workload.next.body) || revision.is_empty() || !is_at_older_revision(workload) {
        return Ok(());
    }
    let mut template = workload.from["spec"]["template"].clone();
    if stateful_set::is_rolling(&workload.from) {
        let Some(current) = template_of_revision(facts, &workload.from, revision)? else { return Ok(()) };
        template = current;
    }
    workload.current_template = Some(template);
    if stateful_set::mount_without_template(&workload.from, &workload.first_successor()).is_some() {
        workload.current_template = None;
    }
    Ok(())
}

/// The pod template of one of a StatefulSet's revisions, if that can be read.
pub(crate) fn template_of_revision(facts: &Facts, set: &Value, revision: &str) -> Result<Option<Value>> {
    let id = ObjectId::new("apps", workload::REVISION, namespace(set), revision);
    let Some(mut stored) = facts.get("apps/v1", &id)?.present() else { return Ok(None) };
    let mut template = stored["data"]["spec"]["template"].take();
    FieldPath::of(&["$patch"]).remove(&mut template);
    Ok(Some(template))
}
