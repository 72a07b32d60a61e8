//! The one answer to "what would deleting this take along, and could it come back?"

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::owners::Owners;
use super::{Family, Kind, Read};
use crate::model::lookup::{List, Lookup, Reader};
use crate::model::object::{ObjectId, is_terminating, name, uid};

/// A delete's `propagationPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Propagation {
    Orphan,
    Background,
    Foreground,
}

/// Who sends the delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deleter {
    /// holdfast, which saves a backup and first puts data out of harm's way.
    Recreate,
    /// The same, to make room for the saved object.
    Restore,
    /// Helm, Flux, Argo CD or kapp, with a cascade and no precautions.
    Applier,
}

/// An object that is to be deleted.
#[derive(Clone, Copy)]
pub(crate) struct Deletion<'a> {
    pub(crate) object: &'a Value,
    /// What is to take its place; null if nothing is.
    pub(crate) successor: &'a Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    /// A cost that belongs in a plan.
    Note,
    /// The same, where the cost is a time in which something does not serve.
    Downtime,
    /// A risk that the operator can take, by consent.
    Risk,
    /// The delete would hang, or the successor would not work.
    Obstacle,
    /// Something that could hide a loss was not read.
    Unknown,
    /// Data would be destroyed.
    Loss,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hazard {
    pub(crate) severity: Severity,
    pub(crate) text: String,
}

/// What one deletion means.
#[derive(Debug, Default)]
pub(crate) struct Assessment {
    pub(crate) hazards: Vec<Hazard>,
    /// Why the claims, pods, Services or volume that every such deletion reads are unknown. It is a hazard too.
    pub(crate) unread: Option<String>,
    /// The verbs that the deletion takes on other objects.
    pub(crate) rights: Vec<(&'static str, Value)>,
    /// A claim's volume, which outlives it.
    pub(crate) volume: Option<Value>,
    /// The objects that go with it, and that a backup must hold.
    pub(crate) contents: Vec<Value>,
    /// The claims that are to grow with its successor, each with its new size.
    pub(crate) growth: Vec<(Value, Value)>,
    /// Whether it must go before the others, with its pods.
    pub(crate) goes_first: bool,
}

/// What the deletions of one run have in common.
pub(crate) struct Batch<'a> {
    deletions: &'a [Deletion<'a>],
    families: HashMap<&'a str, Family>,
    deleter: Deleter,
    /// The manifests that will be applied.
    stream: &'a [&'a Value],
    reader: &'a dyn Reader,
    owners: Owners<'a>,
    /// Whether notes are wanted. Some take requests of their own.
    for_plan: bool,
    /// The claims whose writers holdfast stops, to move their data or to go back, and the StatefulSets of those.
    moving: &'a [ObjectId],
}

impl<'a> Batch<'a> {
    pub(crate) fn new(
        deletions: &'a [Deletion<'a>],
        deleter: Deleter,
        stream: &'a [&'a Value],
        reader: &'a dyn Reader,
    ) -> Self {
        let objects = deletions.iter().map(|deletion| deletion.object).filter(|object| !uid(object).is_empty());
        let families = objects.map(|object| (uid(object), Family::of(object))).collect();
        Self { deletions, families, deleter, stream, reader, owners: Owners::new(reader), for_plan: false, moving: &[] }
    }

    pub(crate) fn for_plan(self) -> Self {
        Self { for_plan: true, ..self }
    }

    pub(crate) fn moving(self, moving: &'a [ObjectId]) -> Self {
        Self { moving, ..self }
    }

    /// Assesses each deletion, in order. Claims and volumes must come before the workloads that use them.
    pub(crate) fn assess(&self) -> Read<Vec<Assessment>> {
        let mut first = HashSet::new();
        let assess = |&Deletion { object, successor }| {
            let result = Assessment { goes_first: first.contains(uid(object)), ..Assessment::default() };
            let mut assessor = Assessor { object, successor, batch: self, result, after: Vec::new() };
            let kind = Kind::of(object);
            (kind.hazards)(&mut assessor)?;
            // What a namespace or a CRD takes along is its contents, whatever the propagation is.
            if self.deleter == Deleter::Applier || (kind.family > Family::Definition && cascades(object)) {
                super::owners::hazards(&mut assessor)?;
            }
            first.extend(assessor.after);
            // If it never goes, the run stops before anything else has.
            assessor.result.goes_first |= is_terminating(object);
            for Hazard { severity, text } in &assessor.result.hazards {
                log::debug!("deleting {} ({:?}): {severity:?}: {text}", ObjectId::of(object), self.deleter);
            }
            Ok(assessor.result)
        };
        self.deletions.iter().map(assess).collect()
    }
}

/// The objects that go with a CRD or a namespace.
pub(crate) fn contents(object: &Value, reader: &dyn Reader) -> Read<List> {
    match Family::of(object) {
        Family::Definition => super::definition::resources(object, reader),
        Family::Namespace => super::namespace::contents(name(object), reader),
        _ => Ok(List::Known(Rc::default())),
    }
}

fn cascades(object: &Value) -> bool {
    (Kind::of(object).propagation)(object) != Propagation::Orphan
}

/// One deletion, as a kind's `hazards` sees it.
pub(super) struct Assessor<'a> {
    pub(super) object: &'a Value,
    pub(super) successor: &'a Value,
    batch: &'a Batch<'a>,
    pub(super) result: Assessment,
    /// The uids of the objects that must go before this one can.
    pub(super) after: Vec<String>,
}

impl<'a> Assessor<'a> {
    pub(super) fn by(&self, deleter: Deleter) -> bool {
        self.batch.deleter == deleter
    }

    pub(super) fn is_for_plan(&self) -> bool {
        self.batch.for_plan
    }

    pub(super) fn is_moving(&self) -> bool {
        self.moves(self.object)
    }

    pub(super) fn moves(&self, object: &Value) -> bool {
        !self.batch.moving.is_empty() && self.batch.moving.contains(&ObjectId::of(object))
    }

    pub(super) fn is_replaced(&self) -> bool {
        !self.successor.is_null()
    }

    /// Whether the same run deletes the object with this uid.
    pub(super) fn also_deletes(&self, uid: &str) -> bool {
        self.batch.families.contains_key(uid)
    }

    /// The same, for an object that runs pods.
    pub(super) fn also_deletes_pods_of(&self, uid: &str) -> bool {
        self.batch.families.get(uid).is_some_and(|family| family.runs_pods())
    }

    pub(super) fn stream(&self) -> &'a [&'a Value] {
        self.batch.stream
    }

    pub(super) fn reader(&self) -> &'a dyn Reader {
        self.batch.reader
    }

    pub(super) fn owners(&self) -> &'a Owners<'a> {
        &self.batch.owners
    }

    pub(super) fn add(&mut self, severity: Severity, text: impl Into<String>) {
        let hazard = Hazard { severity, text: text.into() };
        if !self.result.hazards.contains(&hazard) {
            self.result.hazards.push(hazard);
        }
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.add(Severity::Note, text);
    }

    pub(super) fn unknown(&mut self, why: &str) {
        self.add(Severity::Unknown, format!("holdfast cannot see what the deletion would affect: {why}."));
    }

    pub(super) fn unread(&mut self, why: &str) {
        self.unknown(why);
        self.result.unread = Some(why.to_owned());
    }

    /// The objects of a list that the assessment cannot do without. If it is unknown, that is a hazard.
    pub(super) fn known(&mut self, list: List) -> Option<Rc<[Value]>> {
        match list {
            List::Known(objects) => return Some(objects),
            List::Unknown(why) => self.unknown(&why),
        }
        None
    }

    /// The objects of a core kind that the assessment cannot do without.
    pub(super) fn list(&mut self, kind: &str, namespace: Option<&str>) -> Read<Option<Rc<[Value]>>> {
        let list = self.reader().list("v1", kind, namespace)?;
        if let List::Unknown(why) = &list {
            self.unread(why);
        }
        Ok(self.known(list))
    }

    /// An object of a core kind. If it is unknown, that is a hazard.
    pub(super) fn get(&mut self, id: &ObjectId) -> Read<Lookup> {
        let found = self.reader().get("v1", id)?;
        if let Lookup::Unknown(why) = &found {
            self.unread(why);
        }
        Ok(found)
    }
}
