//! References that kustomize resolves only after every function has run.

use std::collections::HashMap;

use serde_json::Value;

use super::not_final;
use crate::judge::{ApplyRequest, Category, Judgement, Problem, Rendered, Upgrade};
use crate::kinds::{Family, Kind, binding, pod};
use crate::model::object::{annotation, items_mut, text};
use crate::model::path::FieldPath;
use crate::model::redact::is_withheld;
use crate::schema::Shape;

pub(super) const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";
const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const PREVIOUS_NAMESPACES: &str = "internal.config.kubernetes.io/previousNamespaces";
const HASH_LENGTH: usize = 10;

/// The references that can be immutable, beside a pod's: the kind that is named, and the last two keys of the path.
const REFERENCES: [(&str, &[(&str, &str)]); 6] = [
    ("Secret", &[("azureFile", "secretName")]),
    ("Service", &[("spec", "serviceName")]),
    ("PersistentVolume", &[("spec", "volumeName")]),
    ("StorageClass", &[("spec", "storageClassName")]),
    ("Role", &[("roleRef", "name")]),
    ("ClusterRole", &[("roleRef", "name")]),
];

/// The objects whose names have changed or will change, by each name that a reference may still hold.
#[derive(Default)]
pub(super) struct Renames(HashMap<String, Vec<RenamedTarget>>);

struct RenamedTarget {
    kind: String,
    /// Without its hash.
    name: String,
    hashed: bool,
}

impl RenamedTarget {
    fn may_be_called(&self, name: &str) -> bool {
        let is_hash = |hash: &str| hash.len() == HASH_LENGTH && hash.bytes().all(|byte| byte.is_ascii_alphanumeric());
        name.strip_prefix(&self.name)
            .is_some_and(|rest| if self.hashed { rest.strip_prefix('-').is_some_and(is_hash) } else { rest.is_empty() })
    }
}

impl Renames {
    pub(super) fn of<'a>(objects: impl Iterator<Item = &'a Value>) -> Self {
        let mut renames = Self::default();
        for object in objects {
            let (name, hashed) = (text(object, "/metadata/name"), annotation(object, NEEDS_HASH).is_some());
            let names = annotation(object, PREVIOUS_NAMES).unwrap_or_default().split(',').chain([name]);
            for early in names.filter(|early| !early.is_empty() && (hashed || *early != name)) {
                let target = RenamedTarget { kind: text(object, "/kind").to_owned(), name: name.to_owned(), hashed };
                renames.0.entry(early.to_owned()).or_default().push(target);
            }
        }
        renames
    }

    /// Whether kustomize may yet turn `wanted` into the live value. If not, they differ whatever it does.
    pub(super) fn may_become_live(&self, request: &ApplyRequest, path: &FieldPath, wanted: &str) -> bool {
        // A kustomization's `configurations` can make a reference of any field of a custom kind.
        let refers = !matches!(request.decoder.shape, Shape::Builtin(..))
            || path.last_key().is_some_and(|key| ["name", "serviceAccount"].contains(&key) || key.ends_with("Name"));
        let live = live_name(request, path);
        let fits = |target: &RenamedTarget| {
            live.and_then(Value::as_str).is_some_and(|live| is_withheld(live) || target.may_be_called(live))
        };
        refers
            && !path.passes("labels")
            && !path.passes("matchLabels")
            && self.0.get(wanted).is_some_and(|targets| targets.iter().any(fits))
    }

    /// Whether an item that is only a reference by name may yet become one of `live`.
    pub(super) fn may_merge_with(&self, item: &Value, live: &[Value]) -> bool {
        let is_live = |target: &RenamedTarget| live.iter().any(|object| target.may_be_called(text(object, "/name")));
        item.as_object().is_some_and(|fields| fields.len() == 1)
            && self.0.get(text(item, "/name")).is_some_and(|targets| targets.iter().any(is_live))
    }

    /// Leaves unchecked the references that agree with the live object only until kustomize renames what they name, and keeps
    /// a dry run from judging those that the server looks up.
    pub(super) fn check_pending_renames(&self, request: &ApplyRequest, found: &mut Judgement) {
        if !request.upgrade.run.input.may_be_renamed {
            return;
        }
        let mut references = Vec::new();
        self.find(request.merged(), &FieldPath::default(), ("", ""), &mut references);
        found.dry_run_misleads |= misleads_a_dry_run(request, !references.is_empty());
        references.retain(|(path, _)| {
            let (live, wanted) = request.values(path);
            live == wanted && request.own_path(path).get(&request.sent) == wanted
        });
        for (path, target) in references {
            let name = format!("{}{}", target.name, if target.hashed { "-HASH" } else { "" });
            let mut renamed = request.sent.clone();
            request.own_path(&path).put(&mut renamed, Some(name.as_str().into()));
            let Ok(trial) = ApplyRequest::new(request.upgrade, request.rendered, &renamed) else { continue };
            let refused = |problem: &Problem| problem.category == Category::Immutable && problem.path().overlaps(&path);
            if crate::judge::verdict::by_rules(&trial).problems.iter().any(refused)
                && !found.problems.iter().any(refused)
            {
                let why = format!(
                    "kustomize is about to make it {name:?}, the new name of that {}, and the field cannot change.",
                    target.kind
                );
                found.problems.push(not_final(request, &path, why));
            }
        }
    }

    /// The references at or under `path`, whose last two keys are `keys`.
    fn find<'a>(
        &'a self,
        value: &Value,
        path: &FieldPath,
        keys: (&str, &str),
        found: &mut Vec<(FieldPath, &'a RenamedTarget)>,
    ) {
        match value {
            Value::Object(map) => {
                map.iter().for_each(|(key, item)| self.find(item, &path.key(key), (keys.1, key), found))
            }
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(index, item)| self.find(item, &path.index(index), keys, found));
            }
            Value::String(name) => {
                let named = |target: &&RenamedTarget| {
                    let mut known = pod::REFERENCES.iter().chain(&REFERENCES);
                    known.any(|(kind, fields)| *kind == target.kind && fields.contains(&keys))
                };
                found.extend(self.0.get(name).into_iter().flatten().find(named).map(|target| (path.clone(), target)));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Admission looks up a Pod's account and priority class, and a binding's role. A ClusterRoleBinding is invalid until
/// kustomize gives its accounts their namespace, which it does along with the names.
fn misleads_a_dry_run(request: &ApplyRequest, has_references: bool) -> bool {
    let is_looked_up = matches!(Kind::for_id(&request.rendered.id).family, Family::Pod | Family::Binding);
    (has_references && is_looked_up) || binding::lacks_account_namespace(&request.sent)
}

/// A binding with the names and namespaces that kustomize is about to give the ServiceAccounts among its subjects.
pub(crate) fn with_final_subjects(upgrade: &Upgrade, binding: &Value) -> Value {
    let mut binding = binding.clone();
    if upgrade.run.input.may_be_renamed {
        for subject in items_mut(&mut binding, "/subjects") {
            let is_named = |Rendered { id, manifest, .. }: &&Rendered| {
                let had = |key, now: &str, wanted| {
                    now == wanted
                        || annotation(manifest, key).is_some_and(|all| all.split(',').any(|listed| listed == wanted))
                };
                let namespace = text(subject, "/namespace");
                (id.is("", "ServiceAccount") && subject["kind"] == "ServiceAccount")
                    && had(PREVIOUS_NAMES, &id.name, text(subject, "/name"))
                    && (namespace.is_empty()
                        || had(PREVIOUS_NAMESPACES, id.namespace.as_deref().unwrap_or_default(), namespace))
            };
            if let Some(Rendered { id, .. }) = upgrade.objects.iter().find(is_named) {
                (subject["name"], subject["namespace"]) = (id.name.clone().into(), id.namespace.clone().into());
            }
        }
    }
    binding
}

/// Leaves unchecked a reference that may become the live one.
pub(super) fn unchecked(request: &ApplyRequest, path: &FieldPath) -> Problem {
    let why = "It names an object that kustomize renames after every function has run.";
    let mut problem = not_final(request, path, why);
    problem.finding.live = request.upgrade.redactor.show(&request.rendered.id, path, live_name(request, path));
    problem
}

/// The name can be its list's key, and then the live item is found only by its position.
fn live_name<'a>(request: &'a ApplyRequest, path: &FieldPath) -> Option<&'a Value> {
    request.values(path).0.or_else(|| path.get(&request.prediction.as_ref()?.old))
}
