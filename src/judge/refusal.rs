//! What the server's reply to a dry run means for an object.

use serde_json::Value;

use super::{ApplyRequest, Category, Problem, order, preconditions, prerequisites};
use crate::kinds::{Family, Kind};
use crate::live::server::Reply;
use crate::live::status::{Refusal, Status};
use crate::model::object::{group_and_version, owner_references, text};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means};
use crate::schema;

pub(super) enum RefusalMeaning {
    Passed,
    /// A create that passed validation and admission, and met the live object.
    Exists,
    /// The user may not make this write, so it tells nothing.
    NoRights,
    /// It needs something that the applier brings first.
    Waits,
    /// No dry run can decide.
    Unsure(String),
    /// The server failed to decide.
    Failed(String),
    Blocked(Box<Problem>),
    OverQuota(Box<Problem>),
    /// Other managers own these fields.
    FieldConflicts(Vec<Problem>),
    /// Validation or admission refused the object.
    Refused,
}

pub(super) fn read(request: &ApplyRequest, reply: &Reply) -> RefusalMeaning {
    let Err(status) = reply else { return RefusalMeaning::Passed };
    let blocked = |rule: &str, reason: &str| request.problem(Category::Blocked, rule, &FieldPath::default(), reason);
    let shown = || request.show_server_text(&status.message);
    let refusal = status.refusal();
    if let Some(answer) = order::lifted(request, &refusal) {
        return answer;
    }
    let problem = match refusal {
        Refusal::AlreadyExists => return RefusalMeaning::Exists,
        Refusal::FieldConflicts(fields) => {
            let conflict = |(path, manager): &(_, String)| preconditions::field_conflict(request, path, manager);
            return RefusalMeaning::FieldConflicts(fields.iter().map(conflict).collect());
        }
        Refusal::NamespaceMissing => match prerequisites::missing_namespace(request) {
            Some(problem) => problem,
            None => return RefusalMeaning::Waits,
        },
        Refusal::NamespaceTerminating => preconditions::namespace_terminating(request),

        Refusal::DryRunUnsupported => {
            return RefusalMeaning::Unsure(format!("A webhook takes no dry runs: {}", shown()));
        }
        Refusal::DefinitionTerminating => preconditions::definition_terminating(request),
        refusal @ (Refusal::BlocksOwner { .. } | Refusal::ChangesOwners) => owner_reference(request, &refusal),
        Refusal::OverQuota(_) => {
            return RefusalMeaning::OverQuota(
                blocked("quota", &format!("A ResourceQuota has no room for it: {}", shown())).into(),
            );
        }
        Refusal::Escalation => blocked("escalation", "It grants rights that this user does not hold.")
            .with_remedy(Goal::GetRights, Means::HoldRights),
        Refusal::Unauthorized => return RefusalMeaning::NoRights,
        Refusal::NotFound if Kind::for_id(&request.rendered.id).family == Family::Binding => {
            blocked("role-missing", "Its role does not exist, and this user may not bind a missing role.")
        }
        Refusal::NotFound => {
            return RefusalMeaning::Unsure("The server found no such object or kind at the dry run.".into());
        }
        Refusal::Failed => return RefusalMeaning::Failed(format!("The dry run failed: {}", shown())),
        Refusal::Denied { .. }
        | Refusal::MissingReference(_)
        | Refusal::OutsideLimits
        | Refusal::PodSecurity
        | Refusal::NotExpandable
        | Refusal::AlreadyAllocated
        | Refusal::Undecodable
        | Refusal::Invalid => return RefusalMeaning::Refused,
    };
    RefusalMeaning::Blocked(problem.into())
}

/// Names the owner reference that the user may not set, with the RBAC rule that would allow it.
fn owner_reference(request: &ApplyRequest, refusal: &Refusal) -> Problem {
    let references = FieldPath::of(&["metadata", "ownerReferences"]);
    let blocks = |(_, owner): &(usize, &Value)| {
        owner["blockOwnerDeletion"] == true && !owner_references(&request.live).contains(owner)
    };
    let blocking: Vec<_> = owner_references(request.merged()).iter().enumerate().filter(blocks).collect();
    let rule = |api_version: &str, kind: &str, subresource: &str, verb: &str| {
        let group = group_and_version(api_version).0;
        let definition = request.upgrade.live.definition(group, kind);
        let plural = match (schema::resource(group, kind), &definition) {
            (Some(resource), _) => resource.plural.to_owned(),
            (None, Some(definition)) => text(definition, "/spec/names/plural").to_owned(),
            (None, None) => schema::usual_plural(kind),
        };
        format!(
            "{{apiGroups: [{}], resources: [{}], verbs: [{verb}]}}",
            Value::from(group),
            Value::from(plural + subresource)
        )
    };
    let Some((index, _)) = blocking.first().filter(|_| *refusal != Refusal::ChangesOwners) else {
        let reason = "Changing an object's owners takes the right to delete it.";
        let grant = rule(request.rendered.api_version, &request.rendered.id.kind, "", "delete");
        return request
            .problem(Category::Blocked, "owner-reference", &references, reason)
            .with_remedy(Goal::GrantRule, Means::Grant(grant));
    };
    let path = references.index(*index).key("blockOwnerDeletion");
    if *refusal == (Refusal::BlocksOwner { kind_is_known: false }) {
        return request.problem(
            Category::Blocked,
            "owner-reference",
            &path,
            "The server does not know the owner's kind.",
        );
    }
    let grant =
        |(_, owner): &(usize, &Value)| rule(text(owner, "/apiVersion"), text(owner, "/kind"), "/finalizers", "update");
    let grants = blocking.iter().map(grant).collect::<Vec<String>>().join(", ");
    let reason = "Blocking an owner's deletion takes the right to update its finalizers; grant it, or drop the field.";
    request
        .problem(Category::Blocked, "owner-reference", &path, reason)
        .with_remedy(Goal::GrantRule, Means::Grant(grants))
}

/// The fields that a refusal names, each with a reason that is safe to show. There is always at least one.
pub(super) fn reasons(request: &ApplyRequest, status: &Status) -> Vec<(FieldPath, String)> {
    let mut reasons = Vec::new();
    for (path, message) in status.complaints() {
        let reason = (path, format!("{} refuses it: {}", status.author(), request.show_server_text(message)));
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons
}
