//! RoleBindings and ClusterRoleBindings.

use std::collections::HashSet;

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

/// A subject of `binding` that `other` lacks, by kind and name. A ServiceAccount is in `home` unless it says.
pub(crate) fn subject_beyond(binding: &Value, other: &Value, home: Option<&str>) -> Option<String> {
    let named = |subject: &Value| match (text(subject, "/kind"), text(subject, "/name"), text(subject, "/namespace")) {
        ("ServiceAccount", name, "") => format!("ServiceAccount {}/{name}", home.unwrap_or_default()),
        ("ServiceAccount", name, namespace) => format!("ServiceAccount {namespace}/{name}"),
        (kind, name, _) => format!("{kind} {name}"),
    };
    let known = HashSet::<String>::from_iter(items(other, "/subjects").iter().map(named));
    items(binding, "/subjects").iter().map(named).find(|subject| !known.contains(subject))
}

/// Whether each right that a role gives is given by one of the others too.
pub(crate) fn is_covered(role: &Value, others: &[&Value]) -> bool {
    // The rules of an aggregated role are the controller's to fill in.
    if role["aggregationRule"].is_object() {
        return others.iter().any(|other| other["aggregationRule"] == role["aggregationRule"]);
    }
    let given = Vec::from_iter(others.iter().flat_map(|other| items(other, "/rules")));
    let lists = ["verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"];
    items(role, "/rules").iter().all(|rule| is_given(rule, &lists, &given))
}

/// Whether some one of `given` allows each combination of what a rule has in these lists.
fn is_given(rule: &Value, lists: &[&str], given: &[&Value]) -> bool {
    let Some((list, rest)) = lists.split_first() else { return !given.is_empty() };
    let allows = |other: &Value, wanted: Option<&Value>| match (items(&other[list], ""), *list) {
        ([], "resourceNames") => true,
        (names, "resourceNames") => wanted.is_some_and(|wanted| names.contains(wanted)),
        (values, _) => wanted.is_none_or(|wanted| values.iter().any(|value| value == wanted || value == "*")),
    };
    let values = items(&rule[list], "");
    let mut wanted = values.iter().map(Some).chain(values.is_empty().then_some(None));
    wanted.all(|wanted| {
        is_given(rule, rest, &Vec::from_iter(given.iter().copied().filter(|granted| allows(granted, wanted))))
    })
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
