//! Judges the deletion of a claim. An uninstall, a prune, a hook and a namespace's deletion all end in one.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::judge::Gate;
use super::record::{self, PendingRelease};
use crate::cluster::Cluster;
use crate::kinds::writers::is_part_of_copy;
use crate::kinds::{claim, pod, stateful_set, volume};
use crate::model::consent;
use crate::model::helm;
use crate::model::lookup::{List, Lookup, Reader};
use crate::model::object::{
    LAST_APPLIED, ObjectId, annotation, is_terminating, items, name, namespace, owner_references, text,
};
use crate::model::pruner::Pruner;
use crate::plan::MANAGER;

/// Those that create claims and leave no other mark: the StatefulSet controller, holdfast in its place after a move,
/// and Terraform's provider.
const MAKERS: [&str; 3] = ["kube-controller-manager", MANAGER, "HashiCorp"];
/// helm-controller stamps it. Its records are in that namespace by default, whichever the release's is.
const FLUX_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

pub(super) enum ClaimVerdict {
    /// With the reason.
    Passes(&'static str),
    /// With what would be lost.
    Erases(String),
}

impl Gate {
    /// The error says why it cannot be judged. The gate reads with its own rights, since a tenant may read no volume,
    /// and tells no more than that the volume is not retained.
    pub(super) fn judge_deletion(&self, claim: &Value, timeout: Duration) -> Result<ClaimVerdict, String> {
        use ClaimVerdict::{Erases, Passes};
        let (id, now) = (ObjectId::of(claim), Timestamp::now());
        if !claim::has_volume(claim) || is_terminating(claim) {
            return Ok(Passes("it has no volume, or is going already"));
        }
        if !is_of_applier_or_set(claim) {
            return Ok(Passes("no applier and no StatefulSet made it"));
        }
        let policy = &self.request.policy;
        if consent::is_given(claim, now) || policy.consent.iter().chain(&policy.skip).any(|named| named.covers(&id)) {
            return Ok(Passes("it has consent"));
        }
        let cluster = self.cluster.fork(timeout);
        let found = read(&cluster, &claim::volume_id(claim))?;
        if !volume::is_reserved_for(&found, claim) || volume::is_retained(&found) {
            return Ok(Passes("its volume stays"));
        }
        // What cannot be read from here on is no reason to let data go.
        let home = read(&cluster, &ObjectId::new("", "Namespace", None, namespace(claim).unwrap_or_default()));
        if home.is_ok_and(|home| is_terminating(&home) && consent::is_given(&home, now)) {
            return Ok(Passes("its namespace goes, and has consent"));
        }
        if came_with_failed_revision(claim, &cluster) {
            return Ok(Passes("it came with the failed revision that Helm takes back"));
        }
        Ok(Erases(format!("Its volume {} is not set to Retain, so it would be erased.", claim::volume_name(claim))))
    }
}

/// Null if there is none.
fn read(cluster: &Cluster, id: &ObjectId) -> Result<Value, String> {
    match cluster.get("v1", id).map_err(|why| why.to_string())? {
        Lookup::Present(object) => Ok(object),
        Lookup::Absent => Ok(Value::Null),
        Lookup::Unknown(why) => Err(why),
    }
}

fn is_of_applier_or_set(claim: &Value) -> bool {
    // A set that scales down has the replica's pod own its claim, which is named `TEMPLATE-POD`.
    let is_set = |owner: &Value| {
        owner["kind"] == stateful_set::KIND
            || (owner["kind"] == pod::KIND && name(claim).ends_with(&format!("-{}", text(owner, "/name"))))
    };
    let owners = owner_references(claim);
    if owners.iter().any(is_set) {
        return true;
    }
    let is_scratch = owners.iter().any(|owner| owner["kind"] == pod::KIND || owner["kind"] == "Job");
    if is_scratch || is_part_of_copy(claim) {
        return false;
    }
    // The volume controller writes to every claim, but only its maker states the access modes.
    let is_maker = |entry: &Value| {
        entry["fieldsV1"]["f:spec"].get("f:accessModes").is_some()
            && (entry["operation"] == "Apply" || MAKERS.contains(&text(entry, "/manager")))
    };
    Pruner::of(claim).is_some()
        || helm::is_hook(claim)
        || annotation(claim, LAST_APPLIED).is_some()
        || items(claim, "/metadata/managedFields").iter().any(is_maker)
}

/// Whether a rollback of its release is under way, from a failed revision that is no younger than the claim.
fn came_with_failed_revision(claim: &Value, cluster: &Cluster) -> bool {
    let Some(release) = helm::release_of(claim) else { return false };
    let born = |object: &Value| text(object, "/metadata/creationTimestamp").parse::<Timestamp>().ok();
    let is_taken_back = |home: &str, kind: &str| {
        let Ok(List::Known(records)) = cluster.labelled("v1", kind, Some(home), "owner=helm,status=pending-rollback")
        else {
            return false;
        };
        let rollbacks = records.iter().filter_map(|stored| PendingRelease::of(stored.clone(), home));
        let last = rollbacks.filter(|rollback| rollback.release.name == release.name).filter_map(|it| it.predecessor());
        last.flat_map(|id| read(cluster, &id)).any(|last| record::has_failed(&last) && born(&last) <= born(claim))
    };
    let homes = [Some(release.namespace.as_str()), claim["metadata"]["labels"][FLUX_NAMESPACE].as_str()];
    homes.into_iter().flatten().any(|home| record::KINDS.iter().any(|kind| is_taken_back(home, kind)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::writers::COPY_LABEL;

    #[test]
    fn the_claims_of_appliers_and_sets_are_guarded_and_no_others() {
        let by = |manager: &str, operation: &str, field: &str| json!({"managedFields": [{"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}}]});
        let owned = |kind: &str, name: &str| {
            let mut metadata = by("kube-controller-manager", "Update", "f:accessModes");
            metadata["ownerReferences"] = json!([{"kind": kind, "name": name}]);
            metadata
        };
        let cases = [
            (true, by("kube-controller-manager", "Update", "f:accessModes")),
            (true, by("anyone", "Apply", "f:accessModes")),
            (true, json!({"annotations": {"helm.sh/hook": "pre-install"}})),
            (true, json!({"annotations": {LAST_APPLIED: "{}"}})),
            (true, owned("StatefulSet", "db")),
            (true, owned("Pod", "db-1")),
            (false, owned("Pod", "data")),
            (false, owned("Job", "build")),
            (false, by("kube-controller-manager", "Update", "f:volumeName")),
            (false, by("an-operator", "Update", "f:accessModes")),
            (false, json!({"labels": {COPY_LABEL: "a"}, "annotations": {LAST_APPLIED: "{}"}})),
        ];
        for (is_guarded, mut metadata) in cases {
            metadata["name"] = "data-db-1".into();
            assert_eq!(is_of_applier_or_set(&json!({"metadata": metadata})), is_guarded, "{metadata}");
        }
    }
}
