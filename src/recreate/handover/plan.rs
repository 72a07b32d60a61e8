//! Finds out whether pods can be handed over, and dry-runs what that takes.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::bridge::{Bridge, reaches, selecting};
use super::{Handover, Move};
use crate::kinds::workload::{self, pod_labels};
use crate::kinds::{Family, pod, stateful_set};
use crate::live::server::{Verb, Write};
use crate::model::helm::release_of;
use crate::model::labels::selects;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, listing, namespace, text, uid};
use crate::recreate::api::{Api, patch_of, write_of};
use crate::recreate::verify::refusal;

/// The kinds that are searched for selectors. Other kinds count where the manifests have them.
const SELECTING: [(&str, &str); 3] =
    [("v1", "Service"), ("policy/v1", "PodDisruptionBudget"), ("networking.k8s.io/v1", "NetworkPolicy")];

/// The hand-overs that can be made.
#[derive(Default)]
pub(in crate::recreate) struct Proposal {
    pub(in crate::recreate) handover: Handover,
    /// The plan's lines for each workload, also for one whose pods cannot be handed over.
    pub(in crate::recreate) notes: BTreeMap<ObjectId, Vec<String>>,
    /// The objects of the manifests that select the pods, as they are now.
    pub(in crate::recreate) selecting: Vec<Value>,
}

/// The pods of a namespace, and what may select them.
struct Neighbours {
    pods: List,
    selecting: Vec<Value>,
    unread: Vec<String>,
}

impl Proposal {
    /// `stream` holds what the Services, policies and budgets are about to become.
    pub(in crate::recreate) fn new(api: &Api, mut moves: Vec<Move>, stream: &[Value]) -> Result<Self> {
        let mut proposal = Self::default();
        moves.sort_by_key(|own| own.id().namespace);
        let (mut possible, mut all_around) = (Vec::new(), Vec::new());
        for moves in moves.chunk_by_mut(|a, b| a.id().namespace == b.id().namespace) {
            let around = Neighbours::read(api, moves, stream)?;
            for own in moves {
                match obstacle(api, own, &around, stream)? {
                    Some(why) => proposal.note(own, format!("Its pods cannot be handed over: {why}.")),
                    None => possible.push(&*own),
                }
            }
            all_around.push(around);
        }
        // One policy can have peers in several of these namespaces, and gets one bridge for all.
        let around = Neighbours::joined(all_around);
        let bridges = around.bridges(&possible, stream);
        for own in &possible {
            proposal.explain(own, &around, &bridges);
        }
        let is_bridged = |object: &Value| bridges.iter().any(|bridge| uid(&bridge.object) == uid(object));
        let picks = |object: &&Value| is_bridged(object) || possible.iter().any(|own| selecting(object, &own.from));
        let stated = around.selecting.iter().filter(|object| !manifest_of(object, stream).is_null());
        proposal.selecting.extend(stated.filter(picks).cloned());
        proposal.handover.moves.extend(possible.into_iter().cloned());
        proposal.handover.bridges = bridges;
        Ok(proposal)
    }

    fn note(&mut self, own: &Move, text: String) {
        self.notes.entry(own.id()).or_default().push(text);
    }

    fn explain(&mut self, own: &Move, around: &Neighbours, bridges: &[Bridge]) {
        let leaving = around.selecting.iter().filter(|object| own.leaves(object, around.pods()));
        let (following, lost): (Vec<_>, Vec<_>) =
            leaving.partition(|object| bridges.iter().any(|bridge| uid(&bridge.object) == uid(object)));
        if !following.is_empty() {
            self.note(own, format!("These follow the pods to their new labels: {}.", listing(following)));
        }
        for object in lost {
            let cost = if Family::of(object) == Family::Service { "Downtime: " } else { "" };
            let name = listing([object]);
            self.note(own, format!("{cost}{name} loses these pods, since no manifest gives it their new labels."));
        }
        for why in around.unread.iter().filter(|_| own.relabels()) {
            self.note(own, format!("What else selects its pods was not read: {why}."));
        }
    }
}

impl Neighbours {
    fn read(api: &Api, moves: &[Move], stream: &[Value]) -> Result<Self> {
        let home = namespace(&moves[0].from);
        let pods = api.cluster().list("v1", pod::KIND, home)?;
        let (mut selecting, mut unread) = (Vec::new(), Vec::new());
        if !moves.iter().any(Move::relabels) {
            return Ok(Self { pods, selecting, unread });
        }
        for (api_version, kind) in SELECTING {
            match api.cluster().list(api_version, kind, home)? {
                List::Known(all) => selecting.extend(all.iter().cloned()),
                List::Unknown(why) => unread.push(why),
            }
        }
        for manifest in stream.iter().filter(|manifest| reaches(manifest, &moves[0].from)) {
            let id = ObjectId::of(manifest);
            if selecting.iter().all(|known| ObjectId::of(known) != id) {
                selecting.extend(api.cluster().get(text(manifest, "/apiVersion"), &id)?.present());
            }
        }
        Ok(Self { pods, selecting, unread })
    }

    fn joined(all: Vec<Self>) -> Self {
        let pods = List::Known(all.iter().flat_map(Self::pods).cloned().collect());
        let mut joined = Self { pods, selecting: Vec::new(), unread: Vec::new() };
        let mut seen = HashSet::new();
        for around in all {
            joined.selecting.extend(around.selecting.into_iter().filter(|object| seen.insert(ObjectId::of(object))));
            joined.unread.extend(around.unread);
        }
        joined
    }

    fn pods(&self) -> &[Value] {
        match &self.pods {
            List::Known(pods) => pods,
            List::Unknown(_) => &[],
        }
    }

    /// Only what the manifests or the workload's own release hold is changed.
    fn bridges(&self, moves: &[&Move], stream: &[Value]) -> Vec<Bridge> {
        let bridge = |object: &Value| {
            let (wanted, release) = (manifest_of(object, stream), release_of(object));
            let is_released = release.is_some() && moves.iter().any(|own| release_of(&own.from) == release);
            (is_released || !wanted.is_null()).then(|| Bridge::new(object, wanted, moves, self.pods()))?
        };
        self.selecting.iter().filter_map(bridge).collect()
    }
}

fn manifest_of<'a>(object: &Value, stream: &'a [Value]) -> &'a Value {
    let id = ObjectId::of(object);
    stream.iter().find(|manifest| ObjectId::of(manifest) == id).unwrap_or(&Value::Null)
}

/// Why the pods cannot be handed over. It also finds a Deployment's ReplicaSets.
fn obstacle(api: &Api, own: &mut Move, around: &Neighbours, stream: &[Value]) -> Result<Option<String>> {
    if let List::Unknown(why) = &around.pods {
        return Ok(Some(why.clone()));
    }
    if let Some(volume) =
        stateful_set::mount_without_template(&own.from, &own.next.body).filter(|_| own.keeps_template())
    {
        return Ok(Some(format!("they mount {volume}, for which its successor has no claim template")));
    }
    let mut creates = vec![(own.next.write(), own.from.clone())];
    if own.is_deployment() {
        let idle = match api.cluster().list("apps/v1", workload::REPLICA_SET, namespace(&own.from))? {
            List::Known(all) => own.sort_replica_sets(&all, around.pods()),
            List::Unknown(why) => return Ok(Some(why)),
        };
        if let Some(id) = own.replica_sets.iter().chain(&idle).next().map(ObjectId::of)
            && !api.may("delete", "apps/v1", &id)?
        {
            return Ok(Some(format!("this user may not delete {id}")));
        }
        creates.extend(own.replica_sets.iter().map(|set| (write_of(set, Verb::Create, own.copy_of(set)), set.clone())));
    }
    for (write, current) in &creates {
        if let Some(why) = refusal(api, write, current)? {
            return Ok(Some(format!("{} could not be created to adopt them: {why}", write.id)));
        }
    }
    if !own.relabels() {
        return Ok(None);
    }
    if let Some(rival) = rival(api, own)? {
        return Ok(Some(format!("{} selects them too, and would take them", listing([&rival]))));
    }
    let mut patches = Vec::<Write>::new();
    let pod = around.pods().iter().find(|pod| own.has_pod(pod));
    patches.extend(pod.map(|pod| patch_of(pod, json!({"metadata": {"labels": own.new_labels(pod)}}))));
    for bridge in around.bridges(&[own], stream) {
        let change = |spec| Some(patch_of(&bridge.object, bridge.patch(&bridge.object, spec)?));
        patches.extend([&bridge.during, &bridge.after].into_iter().filter_map(change));
    }
    for write in &patches {
        // A pod may have gone meanwhile.
        if let Some(status) = api.dry_run(write)?.err().filter(|status| status.code != 404) {
            return Ok(Some(format!("{} cannot be patched: {}", write.id, api.refusal(&write.body, &status))));
        }
    }
    Ok(None)
}

/// Another DaemonSet that would adopt the pods while they have no owner, and stop them as its own surplus.
fn rival(api: &Api, own: &Move) -> Result<Option<Value>> {
    let List::Known(all) = api.cluster().list("apps/v1", workload::DAEMON_SET, namespace(&own.from))? else {
        return Ok(None);
    };
    let adopts = |set: &&Value| {
        let picks = |workload: &&Value| selects(&set["spec"]["selector"], &pod_labels(workload));
        uid(set) != uid(&own.from) && [&own.from, &own.next.body].iter().any(picks)
    };
    Ok(all.iter().find(adopts).cloned())
}
