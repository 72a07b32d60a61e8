//! Follows owner references, to learn what the garbage collector would take along.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::deletion::{Assessor, Severity};
use super::{Family, Read, claim, pod, stateful_set, volume};
use crate::model::lookup::{List, Lookup, Reader};
use crate::model::object::{
    DEFINITION_GROUP, DEFINITION_KIND, ObjectId, listing, namespace, owner_id, owner_references, text, uid,
};

/// The owners of an object, theirs, and so on.
#[derive(Default)]
pub(super) struct Ancestry {
    pub(super) uids: Vec<String>,
    /// Its direct owners, as far as they could be read.
    parents: Vec<Value>,
    /// Why the chain may go on beyond `uids`.
    pub(super) unknown: Option<String>,
}

type Dependent = (Rc<Value>, Rc<Ancestry>);

/// The objects of one list that have owners, by the uid of each ancestor.
#[derive(Default)]
struct Dependents {
    below: HashMap<String, Vec<Dependent>>,
    /// Why the list itself is unknown.
    unread: Option<String>,
    /// The chains that break off, and why.
    unknown: Vec<(String, Rc<Ancestry>)>,
}

/// A kind and a namespace.
type KindInNamespace = (String, Option<String>);

pub(super) struct Owners<'a> {
    reader: &'a dyn Reader,
    dependents: RefCell<HashMap<KindInNamespace, Rc<Dependents>>>,
}

impl<'a> Owners<'a> {
    pub(super) fn new(reader: &'a dyn Reader) -> Self {
        Self { reader, dependents: RefCell::default() }
    }

    pub(super) fn ancestry(&self, object: &Value) -> Read<Ancestry> {
        let mut ancestry = Ancestry::default();
        let mut open = owner_references(object).to_vec();
        while let Some(reference) = open.pop() {
            if ancestry.uids.iter().any(|known| reference["uid"] == *known) {
                continue;
            }
            ancestry.uids.push(text(&reference, "/uid").to_owned());
            match self.owner(&reference, object)? {
                Lookup::Present(owner) => {
                    open.extend_from_slice(owner_references(&owner));
                    ancestry.parents.extend(owner_references(object).contains(&reference).then_some(owner));
                }
                Lookup::Absent => {}
                Lookup::Unknown(why) => ancestry.unknown = Some(why),
            }
        }
        Ok(ancestry)
    }

    /// One list serves all the owners of a kind, but the right to get this one is enough.
    pub(super) fn owner(&self, reference: &Value, dependent: &Value) -> Read<Lookup> {
        let (api_version, id) = (text(reference, "/apiVersion"), owner_id(reference, dependent));
        let is_it = |owner: &Value| reference["uid"] == uid(owner);
        let unlisted = match self.reader.list(api_version, &id.kind, id.namespace.as_deref())? {
            List::Known(all) => match all.iter().find(|owner| is_it(owner)) {
                Some(owner) => return Ok(Lookup::Present(owner.clone())),
                // A live object's owner is rarely gone, so a file that lacks it more likely leaves its kind out.
                None if self.reader.is_export() => format!("the live objects lack {id}"),
                None => return Ok(Lookup::Absent),
            },
            List::Unknown(why) => why,
        };
        Ok(match self.reader.get(api_version, &id)? {
            Lookup::Present(owner) if is_it(&owner) => Lookup::Present(owner),
            _ => Lookup::Unknown(format!("{} hangs below {id}, but {unlisted}", ObjectId::of(dependent))),
        })
    }

    fn dependents(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Read<Rc<Dependents>> {
        let key = (kind.to_owned(), namespace.map(str::to_owned));
        if let Some(known) = self.dependents.borrow().get(&key) {
            return Ok(known.clone());
        }
        let mut found = Dependents::default();
        match self.reader.list(api_version, kind, namespace)? {
            List::Unknown(why) => found.unread = Some(why),
            List::Known(objects) => {
                for object in objects.iter().filter(|object| !owner_references(object).is_empty()) {
                    let (ancestry, object) = (Rc::new(self.ancestry(object)?), Rc::new(object.clone()));
                    found.unknown.extend(ancestry.unknown.clone().map(|why| (why, ancestry.clone())));
                    for owner in &ancestry.uids {
                        found.below.entry(owner.clone()).or_default().push((object.clone(), ancestry.clone()));
                    }
                }
            }
        }
        Ok(self.dependents.borrow_mut().entry(key).or_insert(Rc::new(found)).clone())
    }
}

/// The objects of a kind below any of `owners`, each with its direct owners. A gap in what is known is a hazard.
pub(super) fn below(
    deletion: &mut Assessor,
    owners: &[Value],
    (api_version, kind, namespace): (&str, &str, Option<&str>),
) -> Read<Vec<(Value, Vec<Value>)>> {
    let dependents = deletion.owners().dependents(api_version, kind, namespace)?;
    dependents.unread.iter().for_each(|why| deletion.unread(why));
    let is_below =
        |ancestry: &Ancestry| owners.iter().any(|owner| ancestry.uids.iter().any(|ancestor| ancestor == uid(owner)));
    if let Some((why, _)) = dependents.unknown.iter().find(|(_, ancestry)| !is_below(ancestry)) {
        deletion.unknown(why);
    }
    let found = owners.iter().filter_map(|owner| dependents.below.get(uid(owner))).flatten();
    Ok(found.map(|(object, ancestry)| (Value::clone(object), ancestry.parents.clone())).collect())
}

/// The data that a cascading delete takes along, below any chain of owners.
pub(super) fn hazards(deletion: &mut Assessor) -> Read {
    let (owner, home) = (std::slice::from_ref(deletion.object), namespace(deletion.object));
    let family = Family::of(deletion.object);
    let (ephemeral, mut lost): (Vec<_>, Vec<_>) = below(deletion, owner, ("v1", claim::KIND, home))?
        .into_iter()
        .partition(|(claim, parents)| parents.iter().any(|pod| pod::has_ephemeral_volume(pod, claim)));
    if !ephemeral.is_empty() {
        let names = listing(ephemeral.iter().map(|(claim, _)| claim));
        // Any rollout does that to a workload's pods, but no update does it to a Job's, or to a bare one.
        let severity = if family.runs_once() { Severity::Risk } else { Severity::Note };
        deletion.add(severity, format!("The claims of ephemeral volumes go with their pods: {names}."));
    }
    if family == Family::Custom && lost.is_empty() {
        let sets = below(deletion, owner, ("apps/v1", stateful_set::KIND, home))?;
        for (set, _) in sets.iter().filter(|(set, _)| stateful_set::deletes_claims_when(set, "whenDeleted")) {
            let id = ObjectId::of(set);
            deletion.add(Severity::Loss, format!("It owns {id}, whose whenDeleted: Delete would delete its claims."));
        }
    }
    if home.is_none() {
        let definitions = format!("{DEFINITION_GROUP}/v1");
        for (api_version, kind) in [("v1", volume::KIND), ("v1", "Namespace"), (&definitions, DEFINITION_KIND)] {
            lost.extend(below(deletion, owner, (api_version, kind, None))?);
        }
    }
    // A StatefulSet's own hazards speak of the claims that its retention policy ties to it.
    let is_by_policy = |object: &Value| {
        stateful_set::deletes_claims_when(deletion.object, "whenDeleted")
            && stateful_set::has_claim(deletion.object, object)
    };
    lost.retain(|(object, _)| !is_by_policy(object));
    if !lost.is_empty() {
        let what = if lost.iter().all(|(object, _)| object["kind"] == claim::KIND) { "claims" } else { "data" };
        let names = listing(lost.iter().map(|(object, _)| object));
        let text = format!("It owns {what}, which would go with it. Remove the ownerReferences of {names}.");
        deletion.add(Severity::Loss, text);
    }
    Ok(())
}
