//! A renamed object that is refused because its old self still stands. Every applier creates before it deletes.

use serde_json::Value;

use super::{ApplyRequest, Category, Problem};
use crate::kinds::{self, Family, Kind, service};
use crate::live::status::{Refusal, Status};
use crate::model::object::{ObjectId, is_terminating, name};
use crate::model::remedy::{Goal, Means};
use crate::model::words::has_name;
use crate::run::Target;

/// The object that the manifests drop, and that is the reason why the server refuses to create this one.
pub(super) fn find(request: &ApplyRequest, refusal: &Status) -> Option<ObjectId> {
    let ApplyRequest { upgrade, rendered, sent, .. } = request;
    if request.prediction.is_some() {
        return None;
    }
    let alike = upgrade.dropped.iter().map(|(id, _)| id).filter(|id| id.is(&rendered.id.group, &rendered.id.kind));
    let mut standing = alike.filter_map(|id| Some((id, upgrade.live.get(id).present()?)));
    let (id, _) = standing.find(|(_, old)| !is_terminating(old) && stands_in_the_way(old, sent, refusal))?;
    Some(id.clone())
}

/// Admission gives no structured cause. So it counts if it names the old object, or if the two differ only in name.
pub(crate) fn stands_in_the_way(old: &Value, new: &Value, refusal: &Status) -> bool {
    match refusal.refusal() {
        _ if ObjectId::of(old) == ObjectId::of(new) => false,
        Refusal::AlreadyAllocated => {
            let ports = Vec::from_iter(service::node_ports(old).into_iter().map(|(_, port)| port));
            let shares_port = service::node_ports(new).iter().any(|(_, port)| ports.contains(port));
            shares_port
                || (new["spec"]["clusterIP"].is_string() && new["spec"]["clusterIP"] == old["spec"]["clusterIP"])
        }
        Refusal::Denied { policy: None } => {
            let said = refusal.complaints().into_iter().any(|(_, message)| has_name(message, name(old)));
            said || (new["spec"].is_object() && new["spec"] == old["spec"])
        }
        _ => false,
    }
}

/// Nothing is there to pin, so it counts as a leftover. A command that may delete data is no remedy.
pub(super) fn problem(predecessor: &ObjectId, target: &Target) -> Problem {
    let reason = format!(
        "The server refuses it while {predecessor} stands, which this upgrade removes only after it has created this one."
    );
    let problem = Problem::of_object(Category::Leftover, "predecessor-stands", reason);
    if !can_go_first(predecessor) {
        return problem.with_remedy(Goal::KeepName, Means::KeepNameByValues(predecessor.clone()));
    }
    let delete = target.kubectl(&["delete"], predecessor, &[]);
    problem.with_remedy(Goal::DeletePredecessorFirst, Means::Run(delete))
}

/// Whether an object has neither data nor pods of its own.
pub(crate) fn can_go_first(id: &ObjectId) -> bool {
    !kinds::holds_data(id) && Kind::for_id(id).family < Family::StatefulSet
}
