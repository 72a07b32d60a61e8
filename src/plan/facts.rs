//! What a planner may know of a cluster: reads, dry runs and the user's rights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::journal::ClusterIdentity;
use crate::live::server::{Reply, Verb, Write};
use crate::live::status::Status;
use crate::model::labels::Selector;
use crate::model::lookup::{List, Lookup, Reader, ServerError, User};
use crate::model::object::{ObjectId, group_and_version, text, uid};
use crate::model::path::FieldPath;
use crate::model::redact::Redactor;

/// The field manager of the writes that no applier would make.
pub(crate) const MANAGER: &str = "holdfast";

/// The requests that change nothing.
pub(crate) trait Inspector: Reader {
    /// The object as it is now. Lacking the right is an error.
    fn read(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, ServerError>;

    /// The objects that a label selector picks in a namespace, or with none in the whole cluster.
    fn labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<List, ServerError>;

    fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool, ServerError>;

    fn dry_run_write(&self, write: &Write) -> Result<Reply, ServerError>;

    fn dry_run_eviction(&self, pod: &Value) -> Result<Reply, ServerError>;

    /// The server's address, without credentials.
    fn url(&self) -> &str;

    fn context(&self) -> &str;

    /// Gives the next request the whole `--timeout`, since prompts and waits come between them.
    fn restart_clock(&self);
}

pub(crate) struct Facts<'a> {
    cluster: &'a dyn Inspector,
    secrets: Arc<[Value]>,
    /// Each list under an id without a name. None if every answer must be fresh.
    lists: Option<RefCell<BTreeMap<ObjectId, List>>>,
}

impl<'a> Facts<'a> {
    /// Asks anew each time. The values of `secrets` are masked in what the server says.
    pub(crate) fn fresh(cluster: &'a dyn Inspector, secrets: Vec<Value>) -> Self {
        Self { cluster, secrets: secrets.into(), lists: None }
    }

    /// For one plan, which reads each list once.
    pub(crate) fn for_one_plan(&self) -> Self {
        Self { cluster: self.cluster, secrets: self.secrets.clone(), lists: Some(RefCell::default()) }
    }

    fn ask(&self) -> &dyn Inspector {
        self.cluster.restart_clock();
        self.cluster
    }

    pub(crate) fn identity(&self) -> Result<ClusterIdentity> {
        let system = ObjectId::new("", "Namespace", None, "kube-system");
        let found = if self.may("get", "v1", &system)? { self.read("v1", &system)? } else { None };
        Ok(ClusterIdentity {
            uid: found.map(|namespace| uid(&namespace).to_owned()),
            server: self.cluster.url().to_owned(),
            context: self.cluster.context().to_owned(),
        })
    }

    pub(crate) fn read(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>> {
        Ok(self.ask().read(api_version, id)?)
    }

    /// What has this object's name now, whatever its uid.
    pub(crate) fn by_name(&self, object: &Value) -> Result<Option<Value>> {
        self.read(text(object, "/apiVersion"), &ObjectId::of(object))
    }

    /// This very object as it is now, unless it is gone.
    pub(crate) fn reread(&self, object: &Value) -> Result<Option<Value>> {
        Ok(self.by_name(object)?.filter(|now| uid(now) == uid(object)))
    }

    /// The objects of a kind that a safe recreation cannot do without.
    pub(crate) fn all(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Rc<[Value]>> {
        required(self.list(api_version, kind, namespace)?)
    }

    pub(crate) fn labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<List> {
        Ok(self.ask().labelled(api_version, kind, namespace, labels)?)
    }

    /// [`Facts::all`], for those that a LabelSelector picks.
    pub(crate) fn selected(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        selector: &Value,
    ) -> Result<Rc<[Value]>> {
        required(self.labelled(api_version, kind, namespace, &Selector::read(selector).query())?)
    }

    pub(crate) fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool> {
        Ok(self.ask().may(verb, api_version, id)?)
    }

    pub(crate) fn may_all(&self, verbs: &[&str], api_version: &str, id: &ObjectId) -> Result<bool> {
        for verb in verbs {
            if !self.may(verb, api_version, id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn dry_run(&self, write: &Write) -> Result<Reply> {
        Ok(self.ask().dry_run_write(write)?)
    }

    pub(crate) fn dry_run_eviction(&self, pod: &Value) -> Result<Reply> {
        Ok(self.ask().dry_run_eviction(pod)?)
    }

    /// Why the server refused a request about this object, safe to show.
    pub(crate) fn refusal(&self, object: &Value, status: &Status) -> String {
        let secrets = &self.secrets;
        let redactor = Redactor::new(false, || secrets.to_vec());
        let said = redactor.server_text(&ObjectId::of(object), &status.message, &[object]);
        format!("the server answered {} ({said})", status.code)
    }
}

impl Reader for Facts<'_> {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        self.ask().get(api_version, id)
    }

    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError> {
        let Some(lists) = &self.lists else { return self.ask().list(api_version, kind, namespace) };
        let key = ObjectId::new(group_and_version(api_version).0, kind, namespace, "");
        if let Some(known) = lists.borrow().get(&key) {
            return Ok(known.clone());
        }
        let list = self.ask().list(api_version, kind, namespace)?;
        lists.borrow_mut().insert(key, list.clone());
        Ok(list)
    }

    fn contents(&self, namespace: &str) -> Result<List, ServerError> {
        self.ask().contents(namespace)
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        self.ask().user()
    }
}

fn required(list: List) -> Result<Rc<[Value]>> {
    match list {
        List::Known(objects) => Ok(objects),
        List::Unknown(why) => bail!("cannot see what a deletion would affect: {why}"),
    }
}

/// A write under holdfast's own name.
pub(crate) fn write_of(object: &Value, verb: Verb, body: Value) -> Write {
    let api_version = text(object, "/apiVersion").to_owned();
    Write { api_version, id: ObjectId::of(object), verb, manager: MANAGER.to_owned(), strict: false, body }
}

/// A merge patch that the server refuses if another object has taken the name.
pub(crate) fn patch_of(object: &Value, mut change: Value) -> Write {
    FieldPath::of(&["metadata", "uid"]).put(&mut change, Some(json!(uid(object))));
    write_of(object, Verb::MergePatch, change)
}
