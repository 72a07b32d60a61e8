//! Finds the pins that live objects record.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Session;
use crate::model::helm::release_of;
use crate::model::object::{ObjectId, controller_of, text};
use crate::model::redact::Redactor;
use crate::report::pins::{PinnedObject, Pins};
use crate::resolve::record;

impl Session {
    /// Those of a namespace, or with none all of them.
    pub(crate) fn pins(&self, namespace: Option<&str>) -> Result<Pins> {
        ensure!(!self.compares_renders(), "pins are read from a cluster or from --live, not from --previous");
        let (live, unreadable) = match self.usable_cluster()? {
            Some(cluster) => cluster.metadata_of_everything(namespace)?,
            None => (self.live.everything().collect(), Vec::new()),
        };
        // Anyone who may edit an object can write its record, so a value in it is hidden like any other free text.
        let policy = &self.request.policy;
        let secrets = Vec::from_iter(self.live.known("", "Secret", None));
        let redactor = Redactor::new(policy.show_env, || secrets.clone()).showing_values(policy.show_values);
        let mut objects = Vec::new();
        for object in live.iter().filter(|object| !is_derived(object)) {
            let id = ObjectId::of(object);
            let mut fields = record::read(object);
            if fields.is_empty() || (namespace.is_some() && id.namespace.as_deref() != namespace) {
                continue;
            }
            for (path, wanted) in &mut fields {
                *wanted = redactor.show(&id, path, Some(wanted)).value().clone();
            }
            let api_version = text(object, "/apiVersion").to_owned();
            objects.push(PinnedObject { id, api_version, fields, release: release_of(object) });
        }
        objects.sort_by_key(|PinnedObject { id, .. }| (id.namespace.clone(), id.kind.clone(), id.name.clone()));
        Ok(Pins { objects, unreadable })
    }
}

/// Controllers copy a workload's annotations to its ReplicaSets and revisions, which outlive the pin.
fn is_derived(object: &Value) -> bool {
    controller_of(object).is_some() && ["ReplicaSet", "ControllerRevision"].contains(&text(object, "/kind"))
}
