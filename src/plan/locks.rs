//! Which Leases keep a second run out: one for each release, or for each object that belongs to none.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::Facts;
use crate::kinds::Family;
use crate::model::helm::{ReleaseId, release_of};
use crate::model::object::{ObjectId, name};
use crate::model::words::short_digest;

pub(crate) const LEASE_API: &str = "coordination.k8s.io/v1";

/// The Leases that guard these objects. None can lie in a namespace that is among them.
pub(super) fn for_objects<'a>(objects: impl Iterator<Item = &'a Value> + Clone) -> BTreeSet<ObjectId> {
    let namespaces = objects.clone().filter(|object| Family::of(object) == Family::Namespace);
    let going = Vec::from_iter(namespaces.map(|namespace| Some(name(namespace))));
    objects.map(for_object).filter(|lease| !going.contains(&lease.namespace.as_deref())).collect()
}

fn for_object(object: &Value) -> ObjectId {
    let owner = release_of(object).unwrap_or_else(|| {
        let id = ObjectId::of(object);
        let name = format!("{}-{}", id.kind.to_lowercase(), short_digest(&format!("{}/{}", id.group, id.name)));
        ReleaseId { namespace: id.namespace.unwrap_or_else(|| "default".to_owned()), name }
    });
    ObjectId::new("coordination.k8s.io", "Lease", Some(&owner.namespace), &format!("holdfast.{}", owner.name))
}

/// The namespaces in which this user cannot hold these Leases. The first Lease of each is asked about.
pub(crate) fn forbidden_namespaces(facts: &Facts, leases: &BTreeSet<ObjectId>) -> Result<Vec<String>> {
    let (mut asked, mut forbidden) = (BTreeSet::new(), Vec::new());
    for lease in leases {
        if asked.insert(&lease.namespace) && !facts.may_all(&["get", "create", "patch", "delete"], LEASE_API, lease)? {
            forbidden.extend(lease.namespace.clone());
        }
    }
    Ok(forbidden)
}

/// The Secret that holds the copy of an unfinished run's backup.
pub(crate) fn copy_id(namespace: &str, run: &str) -> ObjectId {
    ObjectId::new("", "Secret", Some(namespace), &format!("holdfast.backup.{}", run.to_lowercase()))
}

pub(super) fn may_keep_copy(facts: &Facts, namespace: &str) -> Result<bool> {
    facts.may_all(&["get", "list", "create", "patch", "delete"], "v1", &copy_id(namespace, "new"))
}
