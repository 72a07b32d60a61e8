//! The cluster as a recreation uses it: writes that name a uid, bounded waits, and progress.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

use super::backup::Identity;
use super::interrupt;
use crate::cluster::Cluster;
use crate::live::server::{Reply, Server, Verb, Write};
use crate::live::status::{Refusal, Status};
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, text, uid};
use crate::model::path::FieldPath;
use crate::model::redact::{Redactor, printable};

/// The field manager of the writes that no applier would make.
pub(super) const MANAGER: &str = "holdfast";
const FIRST_POLL: Duration = Duration::from_millis(50);
const MAX_POLL: Duration = Duration::from_secs(1);
const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// How long the server may go on holding a deleted Service's address and ports.
const RELEASE_LAG: Duration = Duration::from_secs(10);

/// Each request gets the whole `--timeout`, since prompts and waits come between them.
pub(crate) struct Api<'a> {
    cluster: &'a Cluster,
    wait: Duration,
    redactor: Redactor<'a>,
    tell: fn(&str),
    /// What points kubectl at the cluster, each flag after a space.
    pub(crate) kubectl_flags: String,
    /// Whether a signal ends a wait.
    interruptible: Cell<bool>,
    max_poll: Cell<Duration>,
}

impl<'a> Api<'a> {
    /// `wait` bounds each wait. The values of `secrets` are masked in what the server says.
    pub(crate) fn new(cluster: &'a Cluster, wait: Duration, secrets: Vec<Value>, tell: fn(&str)) -> Self {
        Self {
            cluster,
            wait,
            redactor: Redactor::new(false, move || secrets.clone()),
            tell,
            kubectl_flags: String::new(),
            interruptible: Cell::new(true),
            max_poll: Cell::new(MAX_POLL),
        }
    }

    /// Runs a step that would do more harm if it stopped halfway.
    pub(crate) fn to_the_end<T>(&self, step: impl FnOnce() -> T) -> T {
        let before = self.interruptible.replace(false);
        let result = step();
        self.interruptible.set(before);
        result
    }

    /// Runs steps whose waits are downtime.
    pub(super) fn briskly<T>(&self, steps: impl FnOnce() -> T) -> T {
        let before = self.max_poll.replace(FIRST_POLL);
        let result = steps();
        self.max_poll.set(before);
        result
    }

    /// The bound of one wait.
    pub(super) fn patience(&self) -> Duration {
        self.wait
    }

    pub(super) fn cluster(&self) -> &Cluster {
        self.cluster.restart_clock();
        self.cluster
    }

    pub(super) fn say(&self, line: &str) {
        (self.tell)(&format!("{}\n", printable(line)));
    }

    /// The cluster, as a plan names it.
    pub(crate) fn place(&self) -> String {
        format!("context {}", self.cluster.context())
    }

    pub(super) fn identity(&self) -> Result<Identity> {
        let system = ObjectId::new("", "Namespace", None, "kube-system");
        let found = if self.may("get", "v1", &system)? { self.get("v1", &system)? } else { None };
        Ok(Identity {
            uid: found.map(|namespace| uid(&namespace).to_owned()),
            server: self.cluster.url().to_owned(),
            context: self.cluster.context().to_owned(),
        })
    }

    pub(super) fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>> {
        Ok(self.cluster().read(api_version, id)?)
    }

    /// What has this object's name now, whatever its uid.
    pub(super) fn get_by_name(&self, object: &Value) -> Result<Option<Value>> {
        self.get(text(object, "/apiVersion"), &ObjectId::of(object))
    }

    /// This very object as it is now, unless it is gone.
    pub(super) fn reread(&self, object: &Value) -> Result<Option<Value>> {
        Ok(self.get_by_name(object)?.filter(|now| uid(now) == uid(object)))
    }

    /// The objects of a core kind, which a safe recreation cannot do without.
    pub(super) fn all(&self, kind: &str, namespace: Option<&str>) -> Result<Rc<[Value]>> {
        self.list("v1", kind, namespace)
    }

    pub(super) fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Rc<[Value]>> {
        match self.cluster().list(api_version, kind, namespace)? {
            List::Known(all) => Ok(all),
            List::Unknown(why) => bail!("cannot see what a deletion would affect: {why}"),
        }
    }

    pub(super) fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool> {
        Ok(self.cluster().may(verb, api_version, id)?)
    }

    pub(super) fn dry_run(&self, write: &Write) -> Result<Reply> {
        self.cluster().dry_run(std::slice::from_ref(write))?.pop().context("a dry run got no reply")
    }

    /// Patches this very object, and gives it as it then is.
    pub(super) fn patch(&self, object: &Value, change: Value) -> Result<Value> {
        let write = patch_of(object, change);
        self.cluster()
            .write(&write)?
            .map_err(|status| anyhow!("cannot patch {}: {}", write.id, self.refusal(object, &status)))
    }

    /// Creates an object whose predecessor has just gone.
    pub(super) fn create(&self, write: &Write) -> Result<Value> {
        self.once_there_is_room(write, || Ok(self.cluster().write(write)?))
    }

    /// Makes sure that someone else can now create it.
    pub(super) fn dry_run_create(&self, write: &Write) -> Result<()> {
        self.once_there_is_room(write, || self.dry_run(write)).map(drop)
    }

    /// A quota, an address and a node port are each given back a moment after their object has gone.
    fn once_there_is_room(&self, write: &Write, send: impl Fn() -> Result<Reply>) -> Result<Value> {
        let started = Instant::now();
        let mut last = None;
        self.wait(&format!("room for {}", write.id), || {
            let Err(status) = last.insert(send()?) else { return Ok(None) };
            let lags = match status.refusal() {
                Refusal::AlreadyAllocated => started.elapsed() < RELEASE_LAG,
                refusal => matches!(refusal, Refusal::OverQuota(_)),
            };
            Ok(lags.then(|| self.refusal(&write.body, status)))
        })?;
        let failed = |status| anyhow!("cannot create {}: {}", write.id, self.refusal(&write.body, &status));
        last.expect("a wait asks at least once").map_err(failed)
    }

    /// Why the server refused a request about this object, safe to show.
    pub(super) fn refusal(&self, object: &Value, status: &Status) -> String {
        let said = self.redactor.server_text(&ObjectId::of(object), &status.message, &[object]);
        format!("the server answered {} ({said})", status.code)
    }

    /// Polls until `pending` names nothing, and fails with what it last named if `--wait` runs out first.
    pub(super) fn wait(&self, what: &str, pending: impl FnMut() -> Result<Option<String>>) -> Result<()> {
        self.poll(what, pending)?.map_or(Ok(()), |why| bail!(self.gave_up(what, &why)))
    }

    pub(super) fn gave_up(&self, what: &str, why: &str) -> String {
        format!("gave up after {} waiting for {what}: {why}", humantime::format_duration(self.wait))
    }

    /// [`Api::wait`], for a caller that has a way on when the time runs out.
    pub(super) fn poll(
        &self,
        what: &str,
        mut pending: impl FnMut() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let started = Instant::now();
        let (mut pause, mut report_at) = (FIRST_POLL, FIRST_REPORT);
        while let Some(why) = pending()? {
            if self.interruptible.get() {
                interrupt::check()?;
            }
            let waited = started.elapsed();
            if waited >= self.wait {
                return Ok(Some(why));
            }
            if waited >= report_at {
                self.say(&format!("waiting for {what} ({}s): {why}", waited.as_secs()));
                report_at = waited + REPORT_EVERY;
            }
            std::thread::sleep(pause.min(self.wait - waited));
            pause = (pause * 2).min(self.max_poll.get());
        }
        Ok(None)
    }
}

/// A write under holdfast's own name.
pub(super) fn write_of(object: &Value, verb: Verb, body: Value) -> Write {
    let api_version = text(object, "/apiVersion").to_owned();
    Write { api_version, id: ObjectId::of(object), verb, manager: MANAGER.to_owned(), strict: false, body }
}

/// A merge patch that the server refuses if another object has taken the name.
pub(super) fn patch_of(object: &Value, mut change: Value) -> Write {
    FieldPath::of(&["metadata", "uid"]).put(&mut change, Some(json!(uid(object))));
    write_of(object, Verb::MergePatch, change)
}
