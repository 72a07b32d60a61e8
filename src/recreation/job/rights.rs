//! The rights that the steps of an intent need.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, JobIntent};
use crate::kinds::{Family, Kind};
use crate::schema;

/// A group, its resources and the verbs, each with spaces between them.
type Grant = (&'static str, &'static str, &'static str);

/// For Leases, the backup and Events, and to see what a delete would take along.
const ANY_RUN: [Grant; 6] = [
    ("coordination.k8s.io", "leases", "get create patch delete"),
    ("", "secrets", "get list create patch delete"),
    ("", "events", "create"),
    ("", "persistentvolumeclaims pods", "list"),
    ("apps", "daemonsets deployments statefulsets", "list"),
    ("batch", "cronjobs jobs", "list"),
];
const HAND_OVER: [Grant; 6] = [
    ("", "pods", "get list create patch delete"),
    ("", "services", "get list patch"),
    ("policy", "poddisruptionbudgets", "get list patch"),
    ("networking.k8s.io", "networkpolicies", "get list patch"),
    ("apps", "replicasets controllerrevisions", "get list create patch delete"),
    ("autoscaling", "horizontalpodautoscalers", "list"),
];
const CLAIMS: [Grant; 2] = [("", "persistentvolumeclaims", "get list patch"), ("apps", "statefulsets", "get list")];
const VOLUMES: [Grant; 2] = [("", "persistentvolumes", "get patch"), ("storage.k8s.io", "storageclasses", "get list")];
const MOVE: [Grant; 11] = [
    ("", "persistentvolumeclaims", "get list create patch delete"),
    ("", "pods", "get list watch create patch delete"),
    ("", "pods/log", "get"),
    ("", "pods/eviction", "create"),
    ("apps", "deployments statefulsets replicasets", "get list patch"),
    ("apps", "controllerrevisions", "get list delete"),
    ("batch", "jobs", "get create delete"),
    ("batch", "cronjobs", "get list patch"),
    ("autoscaling", "horizontalpodautoscalers", "get list patch"),
    ("keda.sh", "scaledobjects", "get list patch"),
    ("policy", "poddisruptionbudgets", "list"),
];

/// The verbs for each group and resource.
#[derive(Default)]
struct Rights(BTreeMap<(&'static str, &'static str), BTreeSet<&'static str>>);

impl Rights {
    fn add(&mut self, grants: &[Grant]) {
        for (group, resources, verbs) in grants {
            for resource in resources.split(' ') {
                self.0.entry((group, resource)).or_default().extend(verbs.split(' '));
            }
        }
    }

    fn rules(&self) -> Vec<Value> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for ((group, resource), verbs) in &self.0 {
            alike.entry((group, verbs)).or_default().push(resource);
        }
        let rule = |((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        alike.into_iter().map(rule).collect()
    }
}

/// The rules for each namespace, and under None those for the whole cluster.
pub(super) fn of(intent: &JobIntent) -> BTreeMap<Option<&str>, Vec<Value>> {
    let mut all = BTreeMap::<_, Rights>::new();
    all.entry(Some(intent.workplace())).or_default().add(&ANY_RUN);
    for change in &intent.changes {
        let namespace = change.object.namespace.as_deref();
        all.entry(namespace).or_default().add(&own_kind(change));
        // The Lease of an object with no namespace is in `default`.
        let own = all.entry(namespace.or(Some("default"))).or_default();
        own.add(&ANY_RUN);
        let family = Kind::for_id(&change.object.id()).family;
        if matches!(family, Family::StatefulSet | Family::Controller) {
            own.add(&HAND_OVER);
        }
        if matches!(family, Family::Claim | Family::StatefulSet) {
            own.add(&CLAIMS);
            if intent.policy["moveData"] == true {
                own.add(&MOVE);
            }
            let across = all.entry(None).or_default();
            across.add(&VOLUMES);
            if intent.policy["oldVolume"] == "delete" {
                across.add(&[("", "persistentvolumes", "delete")]);
            }
        }
    }
    let mut rules = BTreeMap::from_iter(all.into_iter().map(|(namespace, rights)| (namespace, rights.rules())));
    rules.entry(Some(&intent.namespace)).or_default().extend(for_hold(intent));
    rules
}

fn own_kind(change: &IntendedChange) -> Vec<Grant> {
    let id = change.object.id();
    let verbs = match change.action {
        ChangeAction::Replace | ChangeAction::Unlock => "get list create patch delete",
        ChangeAction::Follow => "get list patch",
        ChangeAction::Delete => "get delete",
    };
    let resource = schema::resource(&id.group, &id.kind);
    let group = |api_version: &'static str| api_version.split_once('/').map_or("", |(group, _)| group);
    Vec::from_iter(resource.map(|resource| (group(resource.api_version), resource.plural, verbs)))
}

/// To see that the applier is held, to lift the hold, and to end its own Job.
fn for_hold(intent: &JobIntent) -> Vec<Value> {
    let applier = intent.applier.id();
    let named = |group: &str, resource: &str, name: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": verbs});
    let mut rules = vec![
        named("batch", "jobs", &intent.name, &["get", "patch"]),
        named("", "configmaps", &intent.name, &["get"]),
        named("", "serviceaccounts", &intent.name, &["get"]),
        json!({"apiGroups": [""], "resources": ["configmaps", "events"], "verbs": ["create"]}),
    ];
    if intent.has_hold() {
        rules.push(named(&applier.group, &schema::usual_plural(&applier.kind), &applier.name, &["get"]));
    }
    rules
}
