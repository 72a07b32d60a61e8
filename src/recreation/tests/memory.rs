//! A small cluster in memory: an API server with uids, preconditions, finalizers and immutable fields.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use crate::cluster::api::ApiServer;
use crate::live::server::{Reply, Verb, Write};
use crate::live::status::Status;
use crate::model::labels::labels;
use crate::model::lookup::{List, Lookup, Reader, ServerError, User};
use crate::model::object::{ObjectId, finalizers, namespace, uid};
use crate::plan::Inspector;

pub(super) const CLUSTER_UID: &str = "the-cluster";
const IMMUTABLE: [&str; 4] = ["selector", "storageClassName", "volumeClaimTemplates", "serviceName"];

pub(super) struct Memory {
    state: RefCell<World>,
    /// After this many more writes, holdfast is dead: none of its requests arrives.
    pub(super) writes_left: Cell<Option<usize>>,
    pub(super) requests: Cell<usize>,
    /// How many objects the answers have held.
    pub(super) objects_sent: Cell<usize>,
    now: Cell<Instant>,
    /// Decides whether the controllers get a turn between two writes.
    random: RefCell<fastrand::Rng>,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) objects: BTreeMap<ObjectId, Value>,
    pub(super) version: u64,
    /// Each pod that was ever created, with the version at that time.
    pub(super) created_pods: Vec<(u64, Value)>,
    /// The rows on each volume.
    pub(super) disks: BTreeMap<String, Vec<usize>>,
    /// For each row that a pod has written, the claim that it wrote to.
    pub(super) rows: Vec<String>,
    /// Whether a pod has run on a volume that lacked a row of its claim's name, or beside a pod of another workload.
    pub(super) has_misplaced_pod: bool,
    /// In how many turns of the controllers a Service had no ready pod.
    pub(super) dark_turns: usize,
    /// The fewest ready pods that a Service has had.
    pub(super) fewest_serving: usize,
    /// The most workloads whose pods have had no owner at one time.
    pub(super) most_orphaned: usize,
}

fn refused(code: u16, reason: &str) -> Reply {
    Err(Status { code, reason: reason.to_owned(), message: reason.to_owned(), ..Status::default() })
}

impl World {
    pub(super) fn all(&self, kind: &str) -> Vec<Value> {
        self.objects.iter().filter(|(id, _)| id.kind == kind).map(|(_, object)| object.clone()).collect()
    }

    pub(super) fn named(&self, kind: &str, name: &str) -> Option<Value> {
        self.objects.iter().find(|(id, _)| id.kind == kind && id.name == name).map(|(_, object)| object.clone())
    }

    /// Stores an object, under a new resourceVersion if it has changed.
    pub(super) fn put(&mut self, mut object: Value) -> Value {
        let id = ObjectId::of(&object);
        if self.objects.get(&id) != Some(&object) {
            self.version += 1;
            object["metadata"]["resourceVersion"] = self.version.to_string().into();
            self.objects.insert(id, object.clone());
        }
        object
    }

    pub(super) fn create(&mut self, object: Value) -> Value {
        let created = self.put(self.as_created(object));
        if created["kind"] == "Pod" {
            self.created_pods.push((self.version, created.clone()));
        }
        created
    }

    fn as_created(&self, mut object: Value) -> Value {
        object["metadata"]["uid"] = format!("uid-{}", self.version).into();
        object["metadata"]["generation"] = 1.into();
        if object["kind"] == "PersistentVolumeClaim" {
            object["metadata"]["finalizers"] = json!(["kubernetes.io/pvc-protection"]);
            object["status"] = json!({"phase": "Pending"});
        }
        object
    }

    /// A merge patch, as a person or a controller would send it.
    pub(super) fn patch(&mut self, object: &Value, change: Value) {
        let write = Write { verb: Verb::MergePatch, ..crate::plan::write_of(object, Verb::Create, change) };
        self.write(&write, false).expect("the patch is valid");
    }

    /// What an applier does with a manifest.
    pub(super) fn apply(&mut self, manifest: &Value) -> Reply {
        self.write(&crate::plan::write_of(manifest, Verb::Apply { force: true }, manifest.clone()), false)
    }

    fn write(&mut self, write: &Write, is_dry_run: bool) -> Reply {
        let Some(old) = self.objects.get(&write.id).cloned() else {
            return match write.verb {
                Verb::MergePatch | Verb::Replace => refused(404, "NotFound"),
                Verb::Create | Verb::Apply { .. } if is_dry_run => Ok(self.as_created(write.body.clone())),
                Verb::Create | Verb::Apply { .. } => Ok(self.create(write.body.clone())),
            };
        };
        if write.verb == Verb::Create {
            return refused(409, "AlreadyExists");
        }
        let stated = &write.body["metadata"];
        if ["uid", "resourceVersion"].iter().any(|key| !stated[key].is_null() && stated[key] != old["metadata"][key]) {
            return refused(409, "Conflict");
        }
        let mut new = old.clone();
        json_patch::merge(&mut new, &write.body);
        if write.verb != Verb::MergePatch {
            // An apply takes away the labels that its manifest lacks.
            for key in ["selector", "template"].into_iter().filter(|key| !write.body["spec"][key].is_null()) {
                new["spec"][key] = write.body["spec"][key].clone();
            }
        }
        if new["kind"] != "Service" && IMMUTABLE.iter().any(|key| new["spec"][key] != old["spec"][key]) {
            return refused(422, "Invalid");
        }
        if new["spec"] != old["spec"] {
            new["metadata"]["generation"] = (old["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
        }
        Ok(if is_dry_run { new } else { self.put(new) })
    }

    /// A pod takes a turn to stop, and a finalizer holds any object.
    pub(super) fn delete(&mut self, id: &ObjectId) {
        let Some(mut object) = self.objects.get(id).cloned() else { return };
        if id.kind == "Pod" || !finalizers(&object).is_empty() {
            object["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
            self.put(object);
        } else {
            self.objects.remove(id);
        }
    }
}

impl Memory {
    pub(super) fn new(seed: u64) -> Self {
        let mut world = World::default();
        world.put(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": CLUSTER_UID}}),
        );
        for class in ["slow", "fast"] {
            let metadata = json!({"name": class});
            world.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "memory.test"}));
        }
        Self {
            state: RefCell::new(world),
            writes_left: Cell::new(None),
            requests: Cell::new(0),
            objects_sent: Cell::new(0),
            now: Cell::new(Instant::now()),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
        }
    }

    pub(super) fn world(&self) -> RefMut<'_, World> {
        self.state.borrow_mut()
    }

    /// The world as one request of holdfast finds it.
    fn request(&self) -> Result<RefMut<'_, World>, ServerError> {
        if self.writes_left.get() == Some(0) {
            return Err(ServerError("holdfast is dead".to_owned()));
        }
        self.requests.set(self.requests.get() + 1);
        Ok(self.world())
    }

    fn after_write(&self) {
        self.writes_left.set(self.writes_left.get().map(|left| left - 1));
        let mut world = self.world();
        world.look_for_harm();
        if self.random.borrow_mut().u8(..3) == 0 {
            world.take_turn();
        }
    }
}

impl Reader for Memory {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        Ok(self.read(api_version, id)?.map_or(Lookup::Absent, Lookup::Present))
    }

    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError> {
        self.labelled(api_version, kind, namespace, "")
    }

    fn contents(&self, _: &str) -> Result<List, ServerError> {
        Ok(List::Unknown("no test replaces a namespace".to_owned()))
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        Ok(None)
    }
}

/// Reads the terms `key=value` and `key in (value)`, which are all that these tests' selectors have.
fn matches(query: &str, object: &Value) -> bool {
    let labels = labels(object);
    query.split_terminator(',').all(|term| {
        let (key, value) =
            term.split_once('=').or_else(|| term.split_once(" in (")).expect("the term is of a known form");
        labels.get(key).is_some_and(|found| found == value.trim_end_matches(')'))
    })
}

impl Inspector for Memory {
    fn read(&self, _: &str, id: &ObjectId) -> Result<Option<Value>, ServerError> {
        Ok(self.request()?.objects.get(id).cloned())
    }

    fn labelled(&self, _: &str, kind: &str, home: Option<&str>, labels: &str) -> Result<List, ServerError> {
        let mut found = self.request()?.all(kind);
        found.retain(|object| (home.is_none() || namespace(object) == home) && matches(labels, object));
        self.objects_sent.set(self.objects_sent.get() + found.len());
        Ok(List::Known(found.into()))
    }

    fn may(&self, _: &str, _: &str, _: &ObjectId) -> Result<bool, ServerError> {
        self.request().map(|_| true)
    }

    fn dry_run_write(&self, write: &Write) -> Result<Reply, ServerError> {
        Ok(self.request()?.write(write, true))
    }

    fn dry_run_eviction(&self, pod: &Value) -> Result<Reply, ServerError> {
        self.request().map(|_| Ok(pod.clone()))
    }

    fn url(&self) -> &str {
        "https://cluster.test"
    }

    fn context(&self) -> &str {
        "memory"
    }

    fn restart_clock(&self) {}
}

impl ApiServer for Memory {
    fn write(&self, write: &Write) -> Result<Reply, ServerError> {
        let reply = self.request()?.write(write, false);
        self.after_write();
        Ok(reply)
    }

    fn delete(&self, _: &str, id: &ObjectId, options: &DeleteOptions) -> Result<Reply, ServerError> {
        let mut world = self.request()?;
        let Some(mut object) = world.objects.get(id).cloned() else { return Ok(refused(404, "NotFound")) };
        let wanted = options.preconditions.clone().unwrap_or_default();
        let is_other_version =
            wanted.resource_version.is_some_and(|version| object["metadata"]["resourceVersion"] != version);
        if wanted.uid.is_some_and(|wanted| wanted != uid(&object)) || is_other_version {
            return Ok(refused(409, "Conflict"));
        }
        if options.dry_run.is_some() {
            return Ok(Ok(object));
        }
        if options.propagation_policy.as_deref() == Some("Orphan") {
            object["metadata"]["finalizers"] = json!(["orphan"]);
            world.put(object.clone());
        }
        world.delete(id);
        drop(world);
        self.after_write();
        Ok(Ok(object))
    }

    fn evict(&self, pod: &Value) -> Result<Reply, ServerError> {
        self.request()?.delete(&ObjectId::of(pod));
        self.after_write();
        Ok(Ok(pod.clone()))
    }

    fn version_of_pods(&self, _: &str) -> Result<String, ServerError> {
        Ok(self.request()?.version.to_string())
    }

    fn pods_created_since(&self, _: &[&str], version: &str, _: Option<&str>) -> Result<Vec<Value>, ServerError> {
        let since: u64 = version.parse().expect("it is a version of this server");
        Ok(self.request()?.created_pods.iter().filter(|(at, _)| *at > since).map(|(_, pod)| pod.clone()).collect())
    }

    fn last_log_line(&self, _: &ObjectId, _: &str) -> Option<String> {
        None
    }

    fn forget_discovery(&self) {}

    fn now(&self) -> Instant {
        self.now.get()
    }

    fn sleep(&self, time: Duration) {
        self.now.set(self.now.get() + time);
        if self.writes_left.get() != Some(0) {
            self.world().take_turn();
        }
    }
}
