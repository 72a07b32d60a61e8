//! What holdfast knows of particular kinds.
//!
//! What may not change, and what is invalid, are the rows of `rules.yaml` and `validity.yaml`. Everything else about
//! a kind is in its family's file: accessors, and a [`Kind`] in that file's `KINDS` for each way in which it differs
//! from [`Kind::PLAIN`].

pub(crate) mod binding;
pub(crate) mod claim;
mod config;
pub(crate) mod definition;
pub(crate) mod deletion;
pub(crate) mod formats;
pub(crate) mod harmless;
pub(crate) mod index;
pub(crate) mod mounts;
pub(crate) mod namespace;
mod other;
mod owners;
pub(crate) mod placeholder;
pub(crate) mod pod;
pub(crate) mod quota;
pub(crate) mod references;
pub(crate) mod rules;
pub(crate) mod secret;
pub(crate) mod selectors;
pub(crate) mod service;
pub(crate) mod stateful_set;
#[cfg(test)]
mod tests;
pub(crate) mod validity;
pub(crate) mod volume;
pub(crate) mod workload;
pub(crate) mod writers;

use serde_json::Value;

use crate::model::lookup::{Query, Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::quantity::Quantity;
use crate::schema;
use deletion::{Assessor, Propagation};

const TABLES: [&[Kind]; 11] = [
    workload::KINDS,
    service::KINDS,
    config::KINDS,
    claim::KINDS,
    stateful_set::KINDS,
    pod::KINDS,
    volume::KINDS,
    binding::KINDS,
    definition::KINDS,
    namespace::KINDS,
    other::KINDS,
];

type Read<T = ()> = Result<T, ServerError>;
type Describe = fn(&Value, &dyn Reader) -> Read<String>;

/// The groups of kinds that a recreation tells apart, in the order in which it creates them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Namespace,
    Definition,
    Other,
    Binding,
    /// A ConfigMap or a Secret.
    Config,
    Volume,
    Claim,
    Service,
    Custom,
    StatefulSet,
    /// A Deployment, a DaemonSet, or the like: its pods do not outlive it.
    Controller,
    Job,
    Pod,
}

impl Family {
    pub(crate) fn of(object: &Value) -> Self {
        Kind::of(object).family
    }

    pub(crate) fn runs_pods(self) -> bool {
        self >= Self::StatefulSet
    }

    pub(crate) fn runs_once(self) -> bool {
        self >= Self::Job
    }
}

/// How the objects of one kind behave.
pub(crate) struct Kind {
    group: &'static str,
    name: &'static str,
    pub(crate) family: Family,

    /// What the server does to every object that it decodes, beyond the defaults of single fields.
    pub(crate) decode: fn(&mut Value),
    /// What it does to an update in place of `decode`, given the live object.
    pub(crate) update: Option<fn(&mut Value, &Value)>,
    /// Adds what the cluster would have, where only the manifest that created an object is known.
    pub(crate) assume_live: fn(&mut Value),
    /// The objects that bear on a conflict or on its way out, given the live object and the manifest.
    pub(crate) related: fn(&Value, &Value) -> Vec<Query>,
    /// Why an accepted update would not do what it seems to, given the live object and the manifest.
    pub(crate) warnings: fn(&Value, &Value) -> Vec<String>,
    /// How much of a ResourceQuota's resource an object takes up, for those that do not just count it.
    quota_usage: fn(&Value, &str) -> Option<Quantity>,

    /// The JSON pointer to the template of the pods that it runs.
    pub(crate) pod_template: Option<&'static str>,
    /// The fields that select other objects, or their pods.
    selectors: &'static [&'static str],
    selector_style: selectors::Style,

    /// Describes the data that an object holds. Deleting one of such a kind takes the operator's consent by name.
    pub(crate) data: Option<Describe>,
    /// How holdfast itself deletes it.
    pub(crate) propagation: fn(&Value) -> Propagation,
    /// What deleting it costs or takes along, apart from the data that it owns.
    hazards: fn(&mut Assessor) -> Read,
    /// Makes a saved object fit to be created again.
    pub(crate) restore: fn(&mut Value),
}

impl Kind {
    /// A kind with nothing particular about it.
    const PLAIN: Self = Self {
        group: "",
        name: "",
        family: Family::Other,
        decode: |_| {},
        update: None,
        assume_live: |_| {},
        related: |_, _| Vec::new(),
        warnings: |_, _| Vec::new(),
        quota_usage: |_, _| None,
        pod_template: None,
        selectors: &[],
        selector_style: selectors::Style::USUAL,
        data: None,
        propagation: |_| Propagation::Orphan,
        hazards: |deletion| {
            deletion.note("It is missing for a moment.");
            Ok(())
        },
        restore: |_| {},
    };

    pub(crate) fn for_id(id: &ObjectId) -> &'static Self {
        let listed = TABLES.into_iter().flatten().find(|kind| id.is(kind.group, kind.name));
        listed.unwrap_or_else(|| match schema::resource(&id.group, &id.kind) {
            Some(_) => &Self::PLAIN,
            None => &definition::CUSTOM,
        })
    }

    pub(crate) fn of(object: &Value) -> &'static Self {
        Self::for_id(&ObjectId::of(object))
    }
}

pub(crate) fn holds_data(id: &ObjectId) -> bool {
    Kind::for_id(id).data.is_some()
}
