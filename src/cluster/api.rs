//! The cluster as a plan's steps use it: fresh reads, writes that name a uid, and a clock.

use std::cell::Cell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::Value;

use super::Cluster;
use crate::console;
use crate::kinds::deletion::Propagation;
use crate::live::server::{Reply, Server, Write};
use crate::model::lookup::{List, ServerError};
use crate::model::object::{ObjectId, text};
use crate::model::redact::printable;
use crate::plan::{Facts, Inspector, Phase, patch_of};

/// All that the executor asks of the world. The tests of plans put a cluster in memory behind it.
pub(crate) trait ApiServer: Inspector {
    fn write(&self, write: &Write) -> Result<Reply, ServerError>;

    fn delete(&self, api_version: &str, id: &ObjectId, options: &DeleteOptions) -> Result<Reply, ServerError>;

    fn evict(&self, pod: &Value) -> Result<Reply, ServerError>;

    /// A resourceVersion of pods that is no later than now.
    fn version_of_pods(&self, namespace: &str) -> Result<String, ServerError>;

    /// The pods that were created after a resourceVersion, also those that have gone again. `ends_at` is a
    /// text that was written to a pod when the time of interest ended.
    fn pods_created_since(
        &self,
        namespaces: &[&str],
        version: &str,
        ends_at: Option<&str>,
    ) -> Result<Vec<Value>, ServerError>;

    fn last_log_line(&self, pod: &ObjectId, container: &str) -> Option<String>;

    fn forget_discovery(&self);

    fn now(&self) -> Instant;

    fn sleep(&self, time: Duration);
}

pub(crate) struct Api<'a> {
    facts: Facts<'a>,
    server: &'a dyn ApiServer,
    tell: fn(&str),
    /// The bound of one wait.
    pub(crate) patience: Duration,
    /// Whether the backups of runs that have ended stay in the cluster, because no disk outlasts this process.
    pub(crate) keeps_backups: bool,
    /// That of the step that is being carried out.
    pub(crate) phase: Cell<Phase>,
    /// Set while a move keeps pods stopped: since when, and for how long it may.
    pub(crate) downtime: Cell<Option<(Instant, Duration)>>,
}

impl<'a> Deref for Api<'a> {
    type Target = Facts<'a>;

    fn deref(&self) -> &Facts<'a> {
        &self.facts
    }
}

impl<'a> Api<'a> {
    /// The values of `secrets` are masked in what the server says. `tell` gets the progress.
    pub(crate) fn new(server: &'a dyn ApiServer, patience: Duration, secrets: Vec<Value>, tell: fn(&str)) -> Self {
        let facts = Facts::fresh(server, secrets);
        let (phase, downtime) = (Cell::new(Phase::Preparing), Cell::new(None));
        Self { facts, server, tell, patience, keeps_backups: false, phase, downtime }
    }

    /// The server, with the whole `--timeout` for the next request.
    pub(crate) fn server(&self) -> &dyn ApiServer {
        self.server.restart_clock();
        self.server
    }

    pub(crate) fn say(&self, text: &str) {
        (self.tell)(&String::from_iter(text.lines().map(|line| printable(line) + "\n")));
    }

    pub(crate) fn tell_error(&self, error: &anyhow::Error) {
        (self.tell)(&console::error_text(error, console::stderr_has_colour()));
    }

    pub(crate) fn warn(&self, error: &anyhow::Error) {
        self.say(&format!("warning: {error:#}"));
    }

    /// Sends a write, and gives the object as it then is. `verb` names it in an error.
    pub(crate) fn send(&self, verb: &str, write: &Write) -> Result<Value> {
        let reply = self.server().write(write)?;
        reply.map_err(|status| anyhow!("cannot {verb} {}: {}", write.id, self.refusal(&write.body, &status)))
    }

    /// Patches this very object, and gives it as it then is.
    pub(crate) fn patch(&self, object: &Value, change: Value) -> Result<Value> {
        let write = patch_of(object, change);
        let reply = self.server().write(&write)?;
        reply.map_err(|status| anyhow!("cannot patch {}: {}", write.id, self.refusal(object, &status)))
    }

    /// Deletes an object, unless it has gone already.
    pub(crate) fn delete(&self, object: &Value, options: &DeleteOptions) -> Result<()> {
        let id = ObjectId::of(object);
        match self.server().delete(text(object, "/apiVersion"), &id, options)? {
            Err(status) if status.code != 404 => Err(anyhow!("cannot delete {id}: {}", self.refusal(object, &status))),
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

/// The options that delete this version of this object, and no other.
pub(crate) fn exactly(object: &Value, propagation: Propagation) -> DeleteOptions {
    let field = |key: &str| object["metadata"][key].as_str().map(str::to_owned);
    DeleteOptions {
        preconditions: Some(Preconditions { uid: field("uid"), resource_version: field("resourceVersion") }),
        propagation_policy: Some(format!("{propagation:?}")),
        ..DeleteOptions::default()
    }
}

impl Inspector for Cluster {
    fn read(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, ServerError> {
        Cluster::read(self, api_version, id)
    }

    fn labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<List, ServerError> {
        Cluster::labelled(self, api_version, kind, namespace, labels)
    }

    fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool, ServerError> {
        Cluster::may(self, verb, api_version, id)
    }

    fn dry_run_write(&self, write: &Write) -> Result<Reply, ServerError> {
        Ok(self.dry_run(std::slice::from_ref(write))?.remove(0))
    }

    fn dry_run_eviction(&self, pod: &Value) -> Result<Reply, ServerError> {
        Cluster::evict(self, pod, true)
    }

    fn url(&self) -> &str {
        Cluster::url(self)
    }

    fn context(&self) -> &str {
        Cluster::context(self)
    }

    fn restart_clock(&self) {
        Cluster::restart_clock(self);
    }
}

impl ApiServer for Cluster {
    fn write(&self, write: &Write) -> Result<Reply, ServerError> {
        Cluster::write(self, write)
    }

    fn delete(&self, api_version: &str, id: &ObjectId, options: &DeleteOptions) -> Result<Reply, ServerError> {
        Cluster::delete(self, api_version, id, options)
    }

    fn evict(&self, pod: &Value) -> Result<Reply, ServerError> {
        Cluster::evict(self, pod, false)
    }

    fn version_of_pods(&self, namespace: &str) -> Result<String, ServerError> {
        Cluster::version_of_pods(self, namespace)
    }

    fn pods_created_since(
        &self,
        namespaces: &[&str],
        version: &str,
        ends_at: Option<&str>,
    ) -> Result<Vec<Value>, ServerError> {
        Cluster::pods_created_since(self, namespaces, version, ends_at)
    }

    fn last_log_line(&self, pod: &ObjectId, container: &str) -> Option<String> {
        Cluster::last_log_line(self, pod, container)
    }

    fn forget_discovery(&self) {
        Cluster::forget_discovery(self);
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}
