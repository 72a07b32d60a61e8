//! The new object, written as its applier would write it, so that later applies treat it as their own.

use anyhow::Result;
use serde_json::Value;

use super::{Facts, MANAGER, write_of};
use crate::applier::{Method, Strategy};
use crate::kinds::Family;
use crate::kinds::service::{keep_addresses, keep_node_ports, without_ports_of};
use crate::live::Live;
use crate::live::server::{Verb, Write};
use crate::model::helm;
use crate::model::object::{
    LAST_APPLIED, ObjectId, annotation, name, remove_annotation, set_annotation, set_namespace,
};
use crate::model::path::FieldPath;
use crate::policy::Applier;
use crate::policy::mark;
use crate::run::Request;
use crate::schema::Shape;

/// What the server sets, and refuses or ignores in a create.
const SERVER_FIELDS: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

#[derive(Clone)]
pub(crate) struct Replacement {
    pub(crate) body: Value,
    pub(crate) manager: String,
    pub(crate) server_side: bool,
    /// Whether the applier creates it, after the objects that it needs.
    pub(crate) left_to_applier: bool,
}

impl Replacement {
    pub(super) fn new(manifest: &Value, old: &Value, live: &Live, run: &Request) -> Self {
        let id = ObjectId::of(old);
        let method = Method::of(&id, Some(&mut old.clone()), Shape::Unknown, live, run);
        let mut body = manifest.clone();
        mark::remove(&mut body);
        remove_annotation(&mut body, helm::FILENAME);
        strip_server_fields(&mut body);
        set_namespace(&mut body, id.namespace.as_deref());
        // A claim can get its new name from another release.
        let is_of_other_release = name(manifest) != name(old) && helm::release_of(manifest).is_some();
        if method.applier.is_helm() && !is_of_other_release {
            helm::stamp(&mut body, old, run.target.release.as_ref());
        }
        // An object from `kubectl create` can be too large for the annotation.
        if method.applier == Applier::Client
            && (run.applier.method.is_some() || annotation(old, LAST_APPLIED).is_some())
        {
            remove_annotation(&mut body, LAST_APPLIED);
            let applied = format!("{body}\n");
            set_annotation(&mut body, LAST_APPLIED, &applied);
        }
        let server_side = matches!(method.strategy, Strategy::Apply { .. });
        Self { body, manager: method.manager, server_side, left_to_applier: false }
    }

    /// One that no applier would write.
    pub(crate) fn by_holdfast(body: Value) -> Self {
        Self { body, manager: MANAGER.to_owned(), server_side: false, left_to_applier: false }
    }

    pub(crate) fn write(&self) -> Write {
        let verb = if self.server_side { Verb::Apply { force: false } } else { Verb::Create };
        Write { manager: self.manager.clone(), ..write_of(&self.body, verb, self.body.clone()) }
    }

    /// Carries over the addresses and node ports of a Service that the manifest leaves to the server. The server
    /// keeps them through a later apply that omits them.
    pub(super) fn keep_allocations(&mut self, facts: &Facts, old: &Value) -> Result<()> {
        if Family::of(old) != Family::Service || !self.body["spec"].is_object() {
            return Ok(());
        }
        let mut addressed = self.body.clone();
        if keep_addresses(&mut addressed["spec"], &old["spec"]) {
            // The address can be of a family that is no longer wanted, or of a range that the cluster has dropped.
            let trial = without_ports_of(&addressed, old);
            let reply = facts.dry_run(&write_of(old, Verb::Create, trial))?;
            if !reply.is_err_and(|status| status.code == 422) {
                self.body = addressed;
            }
        }
        keep_node_ports(&mut self.body, old);
        Ok(())
    }
}

pub(super) fn strip_server_fields(object: &mut Value) {
    for key in SERVER_FIELDS {
        FieldPath::of(&["metadata", key]).remove(object);
    }
}
