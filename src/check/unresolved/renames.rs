//! References that kustomize resolves only after every function has run.

use std::collections::HashMap;

use serde_json::Value;

use crate::check::{Case, Cause, Class, Judgement};
use crate::object::{annotation, items, text};
use crate::options::Host;
use crate::path::FieldPath;
use crate::pin::RBAC_GROUP;
use crate::schema::Shape;

pub(super) const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";
const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const HASH_LENGTH: usize = 10;

/// The references in built-in kinds that can be immutable: the kind that is named, and the last keys of the path.
const REFERENCES: [(&str, &[&str]); 10] = [
    ("ConfigMap", &["configMap.name", "configMapRef.name", "configMapKeyRef.name"]),
    ("Secret", &["secret.name", "secretRef.name", "secretKeyRef.name", "imagePullSecrets.name", "secretName"]),
    ("Service", &["spec.serviceName"]),
    ("ServiceAccount", &["spec.serviceAccountName"]),
    ("PersistentVolumeClaim", &["persistentVolumeClaim.claimName"]),
    ("PersistentVolume", &["spec.volumeName"]),
    ("StorageClass", &["spec.storageClassName"]),
    ("PriorityClass", &["spec.priorityClassName"]),
    ("Role", &["roleRef.name"]),
    ("ClusterRole", &["roleRef.name"]),
];

/// The objects whose names have changed or will change, by each name that a reference may still hold.
#[derive(Default)]
pub(super) struct Renames(HashMap<String, Vec<Target>>);

struct Target {
    kind: String,
    /// Without its hash.
    name: String,
    hashed: bool,
}

impl Target {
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
                let target = Target { kind: text(object, "/kind").to_owned(), name: name.to_owned(), hashed };
                renames.0.entry(early.to_owned()).or_default().push(target);
            }
        }
        renames
    }

    /// Whether kustomize may yet turn `wanted` into the live value. If not, they differ whatever it does.
    pub(super) fn may_become_live(&self, case: &Case, path: &FieldPath, wanted: &str) -> bool {
        // A kustomization's `configurations` can make a reference of any field of a custom kind.
        let refers = !matches!(case.model.shape, Shape::Builtin(..))
            || path.last_key().is_some_and(|key| ["name", "serviceAccount"].contains(&key) || key.ends_with("Name"));
        let live = live_name(case, path);
        let fits = |target: &Target| live.and_then(Value::as_str).is_some_and(|live| target.may_be_called(live));
        refers
            && !path.passes("labels")
            && !path.passes("matchLabels")
            && self.0.get(wanted).is_some_and(|targets| targets.iter().any(fits))
    }

    /// Doubts the references that agree with the live object only until kustomize renames what they name, and keeps
    /// a dry run from judging those that the server looks up.
    pub(super) fn doubt_agreement(&self, case: &Case, found: &mut Judgement) {
        if case.run.options.host != Host::Kustomize {
            return;
        }
        let mut references = Vec::new();
        self.find(case.merged(), &FieldPath::default(), ("", ""), &mut references);
        found.premature |= misleads_a_dry_run(case, !references.is_empty());
        references.retain(|(path, _)| {
            let (live, wanted) = case.values(path);
            live == wanted && case.own_path(path).get(&case.sent) == wanted
        });
        for (path, target) in references {
            let name = format!("{}{}", target.name, if target.hashed { "-HASH" } else { "" });
            let mut renamed = case.sent.clone();
            case.own_path(&path).put(&mut renamed, Some(name.as_str().into()));
            let Ok(trial) = Case::new(case.run, case.subject, &renamed) else { continue };
            let refused = |cause: &Cause| cause.class == Class::Frozen && cause.place().overlaps(&path);
            if crate::check::judge::by_rules(&trial).causes.iter().any(refused) && !found.causes.iter().any(refused) {
                let why = format!(
                    "kustomize is about to make it {name:?}, the new name of that {}, and the field cannot change.",
                    target.kind
                );
                found.causes.push(case.cause(Class::Doubt, "unresolved-value", &path, why).beyond_probes());
            }
        }
    }

    /// The references at or under `path`, whose last two keys are `keys`.
    fn find<'a>(
        &'a self,
        value: &Value,
        path: &FieldPath,
        keys: (&str, &str),
        found: &mut Vec<(FieldPath, &'a Target)>,
    ) {
        match value {
            Value::Object(map) => {
                map.iter().for_each(|(key, item)| self.find(item, &path.key(key), (keys.1, key), found))
            }
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(index, item)| self.find(item, &path.index(index), keys, found));
            }
            Value::String(name) => {
                let is_here = |field: &&str| *field == keys.1 || field.split_once('.') == Some(keys);
                let named = |target: &&Target| {
                    REFERENCES.iter().any(|(kind, fields)| *kind == target.kind && fields.iter().any(is_here))
                };
                found.extend(self.0.get(name).into_iter().flatten().find(named).map(|target| (path.clone(), target)));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Admission looks up a Pod's account and priority class, and a binding's role. A ClusterRoleBinding is invalid until
/// kustomize gives its accounts their namespace, which it does along with the names.
fn misleads_a_dry_run(case: &Case, has_references: bool) -> bool {
    let id = &case.subject.id;
    let unplaced = |subject: &Value| subject["kind"] == "ServiceAccount" && text(subject, "/namespace").is_empty();
    (has_references && (id.is("", "Pod") || id.group == RBAC_GROUP))
        || (id.is(RBAC_GROUP, "ClusterRoleBinding") && items(&case.sent, "/subjects").iter().any(unplaced))
}

/// The doubt about a reference that may become the live one.
pub(super) fn doubt(case: &Case, path: &FieldPath) -> Cause {
    let why = "It names an object that kustomize renames after every function has run.";
    let mut cause = case.cause(Class::Doubt, "unresolved-value", path, why).beyond_probes();
    cause.finding.live = case.run.redactor.show(&case.subject.id, path, live_name(case, path));
    cause
}

/// The name can be its list's key, and then the live item is found only by its position.
fn live_name<'a>(case: &'a Case, path: &FieldPath) -> Option<&'a Value> {
    case.values(path).0.or_else(|| path.get(&case.prediction.as_ref()?.old))
}
