//! Makes the hand-overs. Each step looks at the cluster first, so that it can be repeated.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bridge::Bridge;
use super::{Handover, Move, difference, is_owned_by};
use crate::kinds::workload::{self, GENERATION_LABEL, HASH_LABEL, REVISION_LABEL, has_ended, pod_labels};
use crate::kinds::{pod, stateful_set};
use crate::live::server::Verb;
use crate::model::labels::{Labels, labels, selects};
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, has_condition, is_terminating, namespace, text, uid};
use crate::model::path::FieldPath;
use crate::recreate::api::{Api, MANAGER, write_of};
use crate::recreate::store::Journal;
use crate::recreate::verify::Verified;
use crate::recreate::{remove, saved, stateful};

/// Controllers and network plugins watch pods and selectors apart, and none reports what it has seen. Each change gets
/// this long to reach them before the one that relies on it.
const WATCH_LAG: Duration = Duration::from_millis(1500);

/// Makes the journal's hand-overs, or the rest of them. A signal does not stop it halfway.
pub(crate) fn run(api: &Api, journal: &mut Journal) -> Result<()> {
    if !journal.backup.handover.has_work() {
        return Ok(());
    }
    api.to_the_end(|| {
        // An undo must not need room to write.
        let save = |journal: &mut Journal| {
            journal.save(api).or_else(|error| journal.backup.handover.goes_back.then_some(()).ok_or(error))
        };
        if !std::mem::replace(&mut journal.backup.handover.under_way, true) {
            save(journal).inspect_err(|_| journal.backup.handover.under_way = false)?;
        }
        // Pods that have come since an earlier run was killed are served first, whatever stands in the way then.
        journal.backup.handover.label_bridges(api, true)?;
        if follow_scaling(api, journal)? {
            save(journal)?;
        }
        let mut handover = journal.backup.handover.clone();
        let mut idle = Vec::new();
        for own in handover.moves.iter_mut().filter(|own| own.is_deployment()) {
            idle.extend(own.freeze(api)?);
        }
        let sets =
            |own: &Handover| BTreeSet::from_iter(own.moves.iter().flat_map(|own| &own.replica_sets).map(ObjectId::of));
        if sets(&handover) != sets(&journal.backup.handover) {
            journal.backup.handover = handover.clone();
            save(journal)?;
        }
        handover.carry_out(api, &idle, journal)?;
        journal.backup.handover = Handover::default();
        journal.enter(api, journal.backup.state);
        Ok(())
    })
}

/// Takes in that an old owner was scaled since it was verified, and tells whether any was. Its successor gets that
/// count too, unless its manifest states another.
fn follow_scaling(api: &Api, journal: &mut Journal) -> Result<bool> {
    let mut has_changed = false;
    for own in &mut journal.backup.handover.moves {
        let Some(now) = api.reread(&own.from)? else { continue };
        let (before, count) = (own.from["spec"]["replicas"].clone(), &now["spec"]["replicas"]);
        if *count == before {
            continue;
        }
        own.from["spec"]["replicas"] = count.clone();
        own.from["metadata"]["generation"] = now["metadata"]["generation"].clone();
        let next = &mut own.next.body["spec"]["replicas"];
        let is_unstated = next.is_null();
        if is_unstated || *next == before {
            *next = count.clone();
        }
        let mut entries = journal.backup.entries.iter_mut();
        if let Some(entry) = entries.find(|entry| entry.id() == own.id() && (is_unstated || entry.replicas.is_some())) {
            entry.replicas = count.as_u64();
        }
        has_changed = true;
    }
    Ok(has_changed)
}

impl Handover {
    fn carry_out(&self, api: &Api, idle: &[Value], journal: &mut Journal) -> Result<()> {
        let serves = |pod: &Value| pod["status"]["phase"] == "Running";
        let lag =
            if !self.bridges.is_empty() && self.pods(api)?.iter().any(serves) { WATCH_LAG } else { Duration::ZERO };
        let pause = || std::thread::sleep(lag);
        self.label_bridges(api, true)?;
        pause();
        self.point(api, |bridge| &bridge.during)?;
        pause();
        // A paused Deployment that has no ReplicaSet with pods would scale one of these up.
        for set in idle {
            remove::delete_leftover(api, set, |now| now["spec"]["replicas"] == 0)?;
        }
        for own in &self.moves {
            own.orphan(api, journal)?;
        }
        // The old owners may have made pods until now.
        self.label_bridges(api, true)?;
        for own in self.moves.iter().filter(|own| own.relabels()) {
            own.relabel(api)?;
        }
        pause();
        self.point(api, |bridge| &bridge.after)?;
        for own in &self.moves {
            own.adopt(api, journal)?;
        }
        for bridge in &self.bridges {
            if let Some(now) = api.reread(&bridge.object)? {
                saved::restore_managers(api, &now, &bridge.object)?;
            }
        }
        pause();
        self.label_bridges(api, false)?;
        self.moves.iter().try_for_each(|own| own.release(api))
    }

    fn pods(&self, api: &Api) -> Result<Vec<Value>> {
        let mut pods = Vec::new();
        for home in BTreeSet::from_iter(self.bridges.iter().map(|bridge| namespace(&bridge.object))) {
            pods.extend(api.all(pod::KIND, home)?.iter().cloned());
        }
        Ok(pods)
    }

    fn label_bridges(&self, api: &Api, on: bool) -> Result<()> {
        for pod in self.pods(api)? {
            let change = |bridge: &Bridge| match (on, labels(&pod).contains_key(&bridge.label())) {
                (true, false) if bridge.covers(&pod) && !has_ended(&pod) => Some((bridge.label(), json!("true"))),
                (false, true) => Some((bridge.label(), Value::Null)),
                _ => None,
            };
            set_labels(api, &pod, self.bridges.iter().filter_map(change).collect())?;
        }
        Ok(())
    }

    fn point(&self, api: &Api, spec: fn(&Bridge) -> &Value) -> Result<()> {
        for bridge in &self.bridges {
            let Some(now) = api.reread(&bridge.object)? else { continue };
            if let Some(change) = bridge.patch(&now, spec(bridge)) {
                api.patch(&now, change)?;
            }
        }
        Ok(())
    }
}

/// A pod that has gone meanwhile is no failure.
pub(in crate::recreate) fn set_labels(api: &Api, pod: &Value, change: Labels) -> Result<()> {
    if change.is_empty() {
        return Ok(());
    }
    match api.patch(pod, json!({"metadata": {"labels": change}})) {
        Err(error) if api.reread(pod)?.is_some() => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}

impl Move {
    fn pods(&self, api: &Api) -> Result<Vec<Value>> {
        Ok(api.all(pod::KIND, namespace(&self.from))?.iter().filter(|pod| self.has_pod(pod)).cloned().collect())
    }

    /// The old owner, if it still stands as it was verified.
    fn old_owner(&self, api: &Api) -> Result<Option<Value>> {
        match api.reread(&self.from)? {
            Some(_) => Verified::from_journal(&self.from).unchanged(api),
            None => Ok(None),
        }
    }

    /// Pauses a Deployment, so that its ReplicaSets can go before it does: as orphans, another Deployment with a wider
    /// selector would adopt them and scale them down. Gives those that have no pods.
    fn freeze(&mut self, api: &Api) -> Result<Vec<Value>> {
        let Some(now) = self.old_owner(api)?.filter(|now| !is_terminating(now)) else { return Ok(Vec::new()) };
        if now["spec"]["paused"] != true {
            api.patch(&now, json!({"spec": {"paused": true}}))?;
        }
        api.wait(&format!("{} to pause", self.id()), || {
            Ok(api.reread(&now)?.filter(workload::is_behind).map(|_| "its controller has not caught up".to_owned()))
        })?;
        let home = namespace(&now);
        let sets = api.list("apps/v1", workload::REPLICA_SET, home)?;
        Ok(self.sort_replica_sets(&sets, &api.all(pod::KIND, home)?))
    }

    /// Deletes the old owner, and leaves its pods running.
    fn orphan(&self, api: &Api, journal: &mut Journal) -> Result<()> {
        for set in &self.replica_sets {
            // A reversed hand-over can find the set that it would create.
            if api.reread(set)?.is_some_and(|now| is_owned_by(&now, &self.from)) {
                remove::orphan_leftover(api, set)?;
            }
            await_deleted(api, set)?;
        }
        if self.old_owner(api)?.is_some() {
            journal.backup.note_deleted(&self.from);
            self.drop_revisions(api, || remove::orphan(api, &Verified::from_journal(&self.from)))?;
        }
        await_deleted(api, &self.from)?;
        if self.is_stateful() && saved::is_copy(&self.next.body) && api.get_by_name(&self.from)?.is_none() {
            stateful::shed(api, &self.next.body)?;
            stateful::drop_stuck(api, &self.next.body, &self.from)?;
        }
        Ok(())
    }

    /// The history of a StatefulSet or a DaemonSet has its old labels, so no successor would ever adopt and prune it.
    fn drop_revisions(&self, api: &Api, delete_owner: impl Fn() -> Result<()>) -> Result<()> {
        let history = match self.relabels() && !self.is_deployment() {
            true => api.cluster().list("apps/v1", "ControllerRevision", namespace(&self.from))?,
            false => List::Known(Default::default()),
        };
        delete_owner()?;
        let List::Known(history) = history else { return Ok(()) };
        await_deleted(api, &self.from)?;
        for revision in history.iter().filter(|revision| is_owned_by(revision, &self.from)) {
            if api.may("delete", "apps/v1", &ObjectId::of(revision))? {
                remove::delete_leftover(api, revision, |_| true)?;
            }
        }
        Ok(())
    }

    /// The change that gives a pod, a ReplicaSet or its template the successor's labels.
    pub(super) fn new_labels(&self, object: &Value) -> Labels {
        difference(&labels(object).into(), &self.labels_after(object).into()).as_object().cloned().unwrap_or_default()
    }

    /// A label that the templates agree on keeps the value that it was given at run time, as a role does.
    pub(super) fn labels_after(&self, object: &Value) -> Labels {
        let (had, new) = (labels(object), pod_labels(&self.next.body));
        let mut templates = self.replica_sets.iter().chain([&self.from]).map(pod_labels).collect::<Vec<_>>();
        templates.iter_mut().for_each(|template| drop(template.remove(HASH_LABEL)));
        let mut wanted = had.clone();
        wanted.retain(|key, _| !templates.iter().any(|template| template.contains_key(key)));
        wanted.extend(new.clone());
        let mut with_own = wanted.clone();
        for (key, value) in had {
            if new.contains_key(&key) && templates.iter().all(|template| template.get(&key) == new.get(&key)) {
                with_own.insert(key, value);
            }
        }
        if selects(&self.next.body["spec"]["selector"], &with_own) {
            wanted = with_own;
        }
        // A DaemonSet takes a pod of its own generation for up to date, and a new one counts from 1 again.
        if !self.keeps_template() {
            wanted.remove(GENERATION_LABEL);
        }
        wanted
    }

    fn relabel(&self, api: &Api) -> Result<()> {
        self.pods(api)?.iter().try_for_each(|pod| set_labels(api, pod, self.new_labels(pod)))
    }

    /// A ReplicaSet with the same name and pods, under the successor's selector.
    pub(super) fn copy_of(&self, set: &Value) -> Value {
        let mut copy = saved::body_of(set);
        FieldPath::of(&["metadata", "ownerReferences"]).remove(&mut copy);
        for path in [FieldPath::default(), FieldPath::of(&["spec", "template"])] {
            if let Some(labelled) = path.get_mut(&mut copy) {
                let change = json!({"metadata": {"labels": self.new_labels(labelled)}});
                json_patch::merge(labelled, &change);
            }
        }
        copy["spec"]["selector"] = self.next.body["spec"]["selector"].clone();
        copy["spec"]["selector"]["matchLabels"][HASH_LABEL] = set["metadata"]["labels"][HASH_LABEL].clone();
        copy
    }

    /// The field that keeps the successor from rolling before it has its pods, with the value that does so.
    fn brake(&self) -> Option<(&'static str, Value)> {
        match self.is_deployment() {
            true => Some(("paused", json!(true))),
            false => self.keeps_revision().then(|| ("updateStrategy", json!({"type": "OnDelete"}))),
        }
    }

    /// Whether a StatefulSet would restart its pods only because their labels are part of a revision's hash.
    fn keeps_revision(&self) -> bool {
        self.is_stateful() && self.relabels() && self.keeps_template()
    }

    /// Creates the successor, and has it take the pods.
    fn adopt(&self, api: &Api, journal: &mut Journal) -> Result<()> {
        let successor = match api.get_by_name(&self.from)? {
            Some(now) => now,
            None => {
                let mut write = self.next.write();
                self.brake().into_iter().for_each(|(key, value)| write.body["spec"][key] = value);
                let created = api.create(&write)?;
                api.say(&format!("created {}, which takes its pods over", self.id()));
                created
            }
        };
        let id = self.id();
        ensure!(
            workload::has_same_selector(&successor, &self.next.body),
            "something has created {id} again, and not as the manifest has it; suspend what manages it first"
        );
        // It may be an interrupted run that deleted the one and created the other.
        journal.backup.note_deleted(&self.from);
        journal.backup.note_successor(&successor);
        for set in &self.replica_sets {
            if api.get_by_name(set)?.is_none() {
                let mut copy = self.copy_of(set);
                copy["metadata"]["ownerReferences"] = json!([{
                    "apiVersion": "apps/v1", "kind": workload::DEPLOYMENT, "name": id.name, "uid": uid(&successor),
                    "controller": true,
                }]);
                api.create(&write_of(set, Verb::Create, copy))?;
            }
        }
        if self.keeps_revision() { self.keep_revision(api, &successor) } else { Ok(()) }
    }

    fn keep_revision(&self, api: &Api, successor: &Value) -> Result<()> {
        let old = text(&self.from, "/status/updateRevision");
        let is_current = |pod: &&Value| {
            stateful_set::has_pod(successor, pod)
                && stateful_set::has_volumes(successor, pod)
                && !old.is_empty()
                && pod["metadata"]["labels"][REVISION_LABEL] == old
        };
        let pods = api.all(pod::KIND, namespace(successor))?;
        let mut new = String::new();
        for pod in pods.iter().filter(is_current) {
            if new.is_empty() {
                let gave_up = api.poll(&format!("the revision of {}", self.id()), || {
                    new = text(&api.reread(successor)?.unwrap_or_default(), "/status/updateRevision").to_owned();
                    Ok(new.is_empty().then(|| "its controller has not caught up".to_owned()))
                })?;
                if gave_up.is_some() {
                    break;
                }
            }
            set_labels(api, pod, Labels::from_iter([(REVISION_LABEL.to_owned(), json!(new))]))?;
        }
        Ok(())
    }

    /// Lets the successor roll, and gives its fields to their managers.
    fn release(&self, api: &Api) -> Result<()> {
        // Until a ReplicaSet has counted its pods as ready, its Deployment would stop them first.
        for set in &self.replica_sets {
            api.wait(&format!("{} to count its pods", ObjectId::of(set)), || {
                let Some(now) = api.get_by_name(set)? else { return Ok(None) };
                let counts = |pod: &&Value| {
                    (is_owned_by(pod, &now) || self.has_pod(pod) && selects(&now["spec"]["selector"], &labels(pod)))
                        && has_condition(pod, "Ready")
                        && !is_terminating(pod)
                };
                let ready = api.all(pod::KIND, namespace(set))?.iter().filter(counts).count() as u64;
                let counted = now["status"]["readyReplicas"].as_u64().unwrap_or(0);
                Ok((counted < ready).then(|| format!("it has {counted} of {ready}")))
            })?;
        }
        let Some(mut now) = api.get_by_name(&self.from)? else { anyhow::bail!("{} has gone again", self.id()) };
        // A reversed hand-over can find the old owner still there, with the precautions on it.
        let wanted = &self.next.body["spec"];
        let retention = wanted.get(stateful_set::RETENTION).filter(|_| self.next.manager == MANAGER);
        for key in self.brake().map(|(key, _)| key).into_iter().chain(retention.map(|_| stateful_set::RETENTION)) {
            if now["spec"][key] != wanted[key] {
                now = api.patch(&now, json!({"spec": {key: wanted[key]}}))?;
            }
        }
        saved::set_managers(api, &now, &self.managers)
    }
}

/// Waits for whatever has the object's name to go, if it is being deleted.
fn await_deleted(api: &Api, object: &Value) -> Result<()> {
    match api.get_by_name(object)?.filter(is_terminating) {
        Some(going) => remove::await_gone(api, &going, false),
        None => Ok(()),
    }
}
