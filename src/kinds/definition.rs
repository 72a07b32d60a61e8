//! CustomResourceDefinitions, and the custom resources that they define.

use serde_json::{Value, json};

use super::deletion::{Assessor, Deleter, Propagation, Severity};
use super::{Family, Kind, Read, claim, owners};
use crate::model::lookup::{List, Query, Reader};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, finalizers, items, listing, text, uid};

pub(super) const KINDS: &[Kind] = &[Kind {
    group: DEFINITION_GROUP,
    name: DEFINITION_KIND,
    family: Family::Definition,
    assume_live: |definition| {
        let stored = items(definition, "/spec/versions").iter().filter(|version| version["storage"] == true);
        definition["status"] = json!({"storedVersions": Vec::from_iter(stored.map(|version| &version["name"]))});
    },
    related: |live, _| Vec::from_iter(served_api_version(live).map(|version| Query::all(&version, kind(live), None))),
    data: Some(|definition, reader| {
        let count = match resources(definition, reader)? {
            List::Known(all) => all.len().to_string(),
            List::Unknown(_) => "all of its".to_owned(),
        };
        Ok(format!("{count} {} objects would be deleted with it", kind(definition)))
    }),
    // The server holds it by a finalizer of its own until it is empty.
    propagation: |_| Propagation::Background,
    hazards,
    ..Kind::PLAIN
}];

/// Any kind that is not built in.
pub(super) const CUSTOM: Kind = Kind {
    family: Family::Custom,
    hazards: |deletion| {
        let held = finalizers(deletion.object).join(", ");
        if !held.is_empty() {
            let text = format!("Its operator may destroy what it manages, data included, when it runs {held}.");
            deletion.add(Severity::Risk, text);
        }
        deletion.note("What it owns, claims included, is orphaned and stays, for its operator to adopt.");
        Ok(())
    },
    ..Kind::PLAIN
};

fn kind(definition: &Value) -> &str {
    text(definition, "/spec/names/kind")
}

/// Whether an object is of the kind that a CRD defines.
pub(crate) fn defines(definition: &Value, id: &ObjectId) -> bool {
    id.is(text(definition, "/spec/group"), kind(definition))
}

fn api_version(definition: &Value, version: &Value) -> String {
    format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"))
}

pub(crate) fn serves(definition: &Value, wanted: &str) -> bool {
    let is_it = |version: &Value| version["served"] != false && api_version(definition, version) == wanted;
    items(definition, "/spec/versions").iter().any(is_it)
}

/// The version to read its objects in: the stored one, if that is served.
fn served_api_version(definition: &Value) -> Option<String> {
    let served = items(definition, "/spec/versions").iter().filter(|version| version["served"] == true);
    served.max_by_key(|version| version["storage"] == true).map(|version| api_version(definition, version))
}

/// Its custom resources, in all namespaces.
pub(crate) fn resources(definition: &Value, reader: &dyn Reader) -> Read<List> {
    match served_api_version(definition) {
        Some(version) => reader.list(&version, kind(definition), None),
        None => Ok(List::Unknown("the CRD serves no version in which to list its objects".to_owned())),
    }
}

fn hazards(deletion: &mut Assessor) -> Read {
    let Some(objects) = deletion.known(resources(deletion.object, deletion.reader())?) else { return Ok(()) };
    let Some(first) = objects.first() else {
        deletion.note("It has no custom resources.");
        return Ok(());
    };
    let (count, names) = (objects.len(), listing(&*objects));
    if deletion.by(Deleter::Applier) {
        deletion.add(Severity::Loss, format!("Its {count} custom resource(s) would be deleted with it: {names}."));
        return Ok(());
    }
    deletion.result.rights.extend(["create", "patch"].map(|verb| (verb, first.clone())));
    let finalized = listing(objects.iter().filter(|object| !finalizers(object).is_empty()));
    if !finalized.is_empty() {
        let text = format!("A finalizer may destroy what no backup holds. Delete these yourself first: {finalized}.");
        deletion.add(Severity::Loss, text);
    }
    let claims = owners::below(deletion, &objects, ("v1", claim::KIND, None))?;
    if !claims.is_empty() {
        let names = listing(claims.iter().map(|(claim, _)| claim));
        deletion.add(Severity::Loss, format!("Its custom resources own claims, which would be deleted: {names}."));
    }
    if let Some(inner) = objects.iter().find(|object| deletion.also_deletes(uid(object))) {
        let text = format!("{} is to be replaced too; replace the CRD alone first.", ObjectId::of(inner));
        deletion.add(Severity::Obstacle, text);
    }
    let text = format!(
        "Its {count} custom resource(s) are deleted with all they own, and are not created again; the backup holds \
         them: {names}."
    );
    deletion.add(Severity::Risk, text);
    deletion.result.contents = objects.to_vec();
    Ok(())
}
