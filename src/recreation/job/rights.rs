//! The rights that the steps of an intent need.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, JobIntent};
use crate::kinds::binding::GROUP as RBAC;
use crate::kinds::{Family, Kind};
use crate::model::object::{ObjectId, text};
use crate::schema;

pub(super) const KEDA_GROUP: &str = "keda.sh";
pub(super) const KEDA_API: &str = "keda.sh/v1alpha1";

/// A group, its resources and the verbs, each with spaces between them.
type Grant<'a> = (&'a str, &'a str, &'a str);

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
    (KEDA_GROUP, "scaledobjects", "get list patch"),
    ("policy", "poddisruptionbudgets", "list"),
];

/// The verbs for each group and resource.
#[derive(Default)]
struct Rights {
    verbs: BTreeMap<(String, String), BTreeSet<String>>,
    /// The rules for single objects.
    named: Vec<Value>,
}

impl Rights {
    fn add(&mut self, grants: &[Grant]) {
        for (group, resources, verbs) in grants {
            for resource in resources.split(' ') {
                let known = self.verbs.entry(((*group).to_owned(), resource.to_owned())).or_default();
                known.extend(verbs.split(' ').map(str::to_owned));
            }
        }
    }

    fn add_named(&mut self, (group, resource, verbs): Grant, name: &str) {
        let verbs = Vec::from_iter(verbs.split(' '));
        self.named
            .push(json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": verbs}));
    }

    fn rules(&self) -> Vec<Value> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for ((group, resource), verbs) in &self.verbs {
            alike.entry((group, verbs)).or_default().push(resource);
        }
        let rule = |((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        alike.into_iter().map(rule).chain(self.named.iter().cloned()).collect()
    }
}

/// The rights in each namespace, and under None those in the whole cluster.
type Scopes<'a> = BTreeMap<Option<&'a str>, Rights>;

pub(super) fn scaled_objects(namespace: &str) -> ObjectId {
    ObjectId::new(KEDA_GROUP, "ScaledObject", Some(namespace), "")
}

/// The rules for each namespace, and under None those for the whole cluster.
pub(super) fn of(intent: &JobIntent) -> BTreeMap<Option<&str>, Vec<Value>> {
    let mut all = Scopes::new();
    all.entry(Some(intent.workplace())).or_default().add(&ANY_RUN);
    for change in &intent.changes {
        add_own_kind(change, &mut all);
        if change.action != ChangeAction::Suspend {
            add_steps(change, intent, &mut all);
        }
    }
    add_hold(intent, all.entry(Some(&intent.namespace)).or_default());
    if intent.applier.is_none() {
        for (namespace, rights) in all.iter_mut().filter(|(namespace, _)| **namespace != Some(&intent.namespace)) {
            rights
                .add_named((RBAC, if namespace.is_some() { "roles" } else { "clusterroles" }, "delete"), &intent.name);
        }
    }
    all.into_iter().map(|(namespace, rights)| (namespace, rights.rules())).collect()
}

fn add_own_kind<'a>(change: &'a IntendedChange, all: &mut Scopes<'a>) {
    let id = change.object.id();
    let plural = match (&change.resource, schema::resource(&id.group, &id.kind)) {
        (Some(plural), _) => plural.clone(),
        (None, Some(resource)) => resource.plural.to_owned(),
        (None, None) => schema::usual_plural(&id.kind),
    };
    let own = all.entry(change.object.namespace.as_deref()).or_default();
    match change.action {
        ChangeAction::Replace | ChangeAction::Unlock | ChangeAction::Move => {
            own.add(&[(&id.group, &plural, "get list create patch delete")]);
        }
        ChangeAction::Follow => own.add(&[(&id.group, &plural, "get list patch")]),
        ChangeAction::Delete => own.add(&[(&id.group, &plural, "get delete")]),
        ChangeAction::Retire | ChangeAction::Expect => own.add(&[(&id.group, &plural, "get")]),
        ChangeAction::Suspend => own.add_named((&id.group, &plural, "get patch"), &id.name),
    }
    // The old role too, for the way back.
    for field in change.fields.iter().filter(|field| field.path == ["roleRef"]) {
        for role in [&field.from, &field.to] {
            own.add_named((RBAC, &schema::usual_plural(text(role, "/kind")), "bind"), text(role, "/name"));
        }
    }
    if change.resource.is_some() {
        let definitions = ("apiextensions.k8s.io", "customresourcedefinitions", "get");
        all.entry(None).or_default().add_named(definitions, &format!("{plural}.{}", id.group));
    }
}

fn add_steps<'a>(change: &'a IntendedChange, intent: &JobIntent, all: &mut Scopes<'a>) {
    // The Lease of an object with no namespace is in `default`.
    let own = all.entry(change.object.namespace.as_deref().or(Some("default"))).or_default();
    own.add(&ANY_RUN);
    let family = Kind::for_id(&change.object.id()).family;
    if matches!(family, Family::StatefulSet | Family::Controller) && !change.action.is_of_rename() {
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
    if family == Family::Volume {
        all.entry(None).or_default().add(&[("", "persistentvolumeclaims", "get")]);
    }
}

/// To see that the applier is held, to lift the hold, and to report in its own Job.
fn add_hold(intent: &JobIntent, home: &mut Rights) {
    home.add(&[("", "configmaps events", "create")]);
    let own = [
        ("batch", "jobs", "get patch"),
        ("batch", "jobs/status", "patch"),
        ("", "configmaps", "get"),
        ("", "serviceaccounts", "get"),
    ];
    for grant in own {
        home.add_named(grant, &intent.name);
    }
    if let Some(applier) = intent.held().map(|applier| applier.id()) {
        home.add_named((&applier.group, &schema::usual_plural(&applier.kind), "get"), &applier.name);
    }
}
