//! RoleBindings and ClusterRoleBindings.

use serde_json::Value;

use super::deletion::{Assessor, Severity};
use super::{Family, Kind, Read};
use crate::model::lookup::{Query, User};
use crate::model::object::{ObjectId, items, namespace, text};

pub(crate) const GROUP: &str = "rbac.authorization.k8s.io";

const BINDING: Kind = Kind {
    group: GROUP,
    family: Family::Binding,
    related: |live, _| Vec::from_iter(Query::related(&format!("{GROUP}/v1"), role_id(live))),
    hazards,
    ..Kind::PLAIN
};

pub(super) const KINDS: &[Kind] =
    &[Kind { name: "RoleBinding", ..BINDING }, Kind { name: "ClusterRoleBinding", ..BINDING }];

/// The role that a binding names.
pub(crate) fn role_id(binding: &Value) -> ObjectId {
    let kind = text(binding, "/roleRef/kind");
    ObjectId::new(GROUP, kind, namespace(binding).filter(|_| kind == "Role"), text(binding, "/roleRef/name"))
}

/// Whether a ClusterRoleBinding names a ServiceAccount without its namespace, which the server refuses.
pub(crate) fn lacks_account_namespace(binding: &Value) -> bool {
    let lacks = |subject: &Value| subject["kind"] == "ServiceAccount" && text(subject, "/namespace").is_empty();
    binding["kind"] == "ClusterRoleBinding" && items(binding, "/subjects").iter().any(lacks)
}

fn binds(binding: &Value, user: &User) -> bool {
    items(binding, "/subjects").iter().any(|subject| match (text(subject, "/kind"), text(subject, "/name")) {
        ("Group", name) => user.groups.iter().any(|group| group == name),
        ("ServiceAccount", name) => {
            let home = subject["namespace"].as_str().or(namespace(binding)).unwrap_or_default();
            user.name == format!("system:serviceaccount:{home}:{name}")
        }
        (_, name) => user.name == name,
    })
}

/// A user who deletes the binding that gives them their rights can create neither its successor nor itself.
fn hazards(deletion: &mut Assessor) -> Read {
    if deletion.is_for_plan()
        && let Some(user) = deletion.reader().user()?
        && binds(deletion.object, &user)
        && !user.groups.iter().any(|group| group == "system:masters")
    {
        let text = "It gives rights to this very user, who may be unable to create it again without them.";
        deletion.add(Severity::Risk, text);
    }
    deletion.note("Its subjects lack its rights for a moment.");
    Ok(())
}
