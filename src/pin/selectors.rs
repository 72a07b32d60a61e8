//! Keeps Services, budgets, network policies and monitors selecting the pods that they are meant for, when a pin
//! gives those pods other labels than the chart did. They must select the running pods and their successors alike.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::labels::{Labels, labels_at, meets, pod_labels_pointer, selects};
use super::record;
use crate::check::{Run, Subject};
use crate::object::{ObjectId, items, text};
use crate::outcome::Action;
use crate::path::FieldPath;

/// The places that select pods, by group and kind. A Service's is a plain map, the others are LabelSelectors.
const SELECTING: [(&str, &str, &[&str]); 8] = [
    ("", "Service", &["spec.selector"]),
    ("policy", "PodDisruptionBudget", &["spec.selector"]),
    (
        "networking.k8s.io",
        "NetworkPolicy",
        &["spec.podSelector", "spec.ingress[*].from[*].podSelector", "spec.egress[*].to[*].podSelector"],
    ),
    ("monitoring.coreos.com", "PodMonitor", &["spec.selector"]),
    (
        "cilium.io",
        "CiliumNetworkPolicy",
        &["spec.endpointSelector", "spec.ingress[*].fromEndpoints[*]", "spec.egress[*].toEndpoints[*]"],
    ),
    ("security.istio.io", "AuthorizationPolicy", &["spec.selector"]),
    ("security.istio.io", "PeerAuthentication", &["spec.selector"]),
    ("security.istio.io", "RequestAuthentication", &["spec.selector"]),
];

/// Where a workload's own pods select others for scheduling. These need to match the successors only.
const SCHEDULING: [&str; 3] = [
    "spec.template.spec.topologySpreadConstraints[*].labelSelector",
    "spec.template.spec.affinity[*].requiredDuringSchedulingIgnoredDuringExecution[*].labelSelector",
    "spec.template.spec.affinity[*].preferredDuringSchedulingIgnoredDuringExecution[*].podAffinityTerm.labelSelector",
];

/// An object, its manifest with the pins so far, and its action.
pub(crate) type State<'a> = (&'a Subject<'a>, &'a Value, Action);

/// A selector to write.
pub(crate) struct Edit {
    /// The object's position among the states.
    pub(crate) at: usize,
    pub(crate) path: FieldPath,
    pub(crate) selector: Value,
    pub(crate) workload: ObjectId,
}

#[derive(Default)]
pub(crate) struct Repairs {
    pub(crate) edits: Vec<Edit>,
    /// The workloads whose pin would break a selector, and how.
    pub(crate) impossible: Vec<(usize, String)>,
}

struct Workload<'a> {
    at: usize,
    id: &'a ObjectId,
    /// The labels that the chart gives its pods.
    wanted: Labels,
    /// The labels that they will get.
    next: Labels,
    /// If its labels or selector are pinned, the labels of its running pods.
    running: Option<Labels>,
    /// The labels that its selector holds for good.
    lasting: Labels,
}

pub(crate) fn repair(run: &Run, states: &[State]) -> Repairs {
    let mut repairs = Repairs::default();
    if states.iter().all(|(subject, _, action)| *action != Action::Pin || pod_labels_pointer(&subject.id).is_none()) {
        return repairs;
    }
    let workloads: Vec<Workload> =
        states.iter().enumerate().filter_map(|(at, state)| workload(run, at, *state)).collect();
    for (at, (subject, manifest, _)) in states.iter().enumerate() {
        let listed = SELECTING.iter().find(|(group, kind, _)| subject.id.is(group, kind)).map(|entry| entry.2);
        let patterns = listed.unwrap_or(if subject.id.group == "apps" { &SCHEDULING } else { &[] });
        let paths = patterns
            .iter()
            .filter_map(|pattern| pattern.parse().ok())
            .flat_map(|pattern: FieldPath| pattern.expand(&[manifest]));
        for path in paths.filter(|path| path.get(manifest).is_some_and(Value::is_object)) {
            // A peer or a monitor with a namespace selector reaches beyond its own namespace.
            let anywhere = path.parent().and_then(|parent| parent.key("namespaceSelector").get(manifest)).is_some();
            let near = workloads.iter().filter(|workload| anywhere || workload.id.namespace == subject.id.namespace);
            let labels = near.clone().flat_map(|own| [&own.wanted, &own.next].into_iter().chain(&own.running));
            let templated: HashSet<_> = labels.flat_map(|labels| labels.keys().map(String::as_str)).collect();
            let site =
                Site { run, subject, at, path, near: near.collect(), templated, for_scheduling: listed.is_none() };
            site.repair(manifest, &mut repairs);
        }
    }
    repairs
}

fn workload<'a>(run: &Run, at: usize, (subject, manifest, action): State<'a>) -> Option<Workload<'a>> {
    let pointer = pod_labels_pointer(&subject.id)?;
    let (wanted, next) = (labels_at(subject.manifest, pointer), labels_at(manifest, pointer));
    let moved = action == Action::Pin
        && (wanted != next || manifest["spec"]["selector"] != subject.manifest["spec"]["selector"]);
    let running = moved.then(|| labels_at(&standing(run, &subject.id), pointer));
    Some(Workload {
        at,
        id: &subject.id,
        wanted,
        next,
        running,
        lasting: labels_at(manifest, "/spec/selector/matchLabels"),
    })
}

/// The live object or, where only renders are compared, its last manifest.
fn standing(run: &Run, id: &ObjectId) -> Value {
    run.live.get(id).present().or_else(|| run.live.previous(id)).unwrap_or_default()
}

/// One selector of one object.
struct Site<'a> {
    run: &'a Run<'a>,
    subject: &'a Subject<'a>,
    at: usize,
    path: FieldPath,
    /// The workloads that it could select.
    near: Vec<&'a Workload<'a>>,
    /// The label names that any of their templates has or had.
    templated: HashSet<&'a str>,
    for_scheduling: bool,
}

impl Site<'_> {
    fn is_flat(&self) -> bool {
        self.subject.id.is("", "Service")
    }

    /// The selector here as a LabelSelector.
    fn read(&self, object: &Value) -> Option<Value> {
        self.path
            .get(object)
            .map(|selector| if self.is_flat() { json!({"matchLabels": selector}) } else { selector.clone() })
    }

    /// Whether the selector matches, leaving aside labels that no template has: a controller adds those at run time.
    fn matches(&self, selector: &Value, labels: &Labels) -> bool {
        let templated = |key: &str| self.templated.contains(key);
        let mut known = selector.clone();
        if let Some(wanted) = known
            .get_mut("matchLabels")
            .and_then(Value::as_object_mut)
            .filter(|all| all.keys().any(|key| templated(key)))
        {
            wanted.retain(|key, _| templated(key));
        }
        selects(&known, labels)
    }

    fn repair(&self, manifest: &Value, repairs: &mut Repairs) {
        let Some(selector) = self.read(manifest).filter(|selector| !is_empty(selector)) else { return };
        let (meant, others): (Vec<&Workload>, Vec<&Workload>) =
            self.near.iter().partition(|workload| self.matches(&selector, &workload.wanted));
        let caught = |other: &&&Workload| other.running.is_some() && self.matches(&selector, &other.next);
        let Some(pinned) =
            meant.iter().find(|workload| workload.running.is_some()).or_else(|| others.iter().find(caught))
        else {
            return;
        };
        if meant.is_empty() {
            return;
        }
        let running = meant.iter().filter_map(|workload| workload.running.as_ref()).filter(|_| !self.for_scheduling);
        let needed: Vec<_> = meant.iter().map(|workload| &workload.next).chain(running).collect();
        let works = |candidate: &Value| {
            !is_empty(candidate)
                && needed.iter().all(|labels| self.matches(candidate, labels))
                && others.iter().all(|other| !self.matches(candidate, &other.next))
        };

        let live = standing(self.run, &self.subject.id);
        let lasting: Labels = meant.iter().flat_map(|workload| workload.lasting.clone()).collect();
        let mut candidates = vec![selector.clone()];
        // A selector that already follows a pin stays, as older pods may still be running.
        let follows = record::read(&live).iter().any(|(path, _)| *path == self.path);
        candidates
            .splice(usize::from(!follows)..usize::from(!follows), self.read(&live).filter(|_| !self.for_scheduling));
        candidates.extend([&lasting, needed[0]].map(|spare| self.rebuilt(&selector, &needed, spare)));
        match candidates.into_iter().find(works) {
            Some(found) if found == selector => {}
            Some(mut found) => {
                let selector = if self.is_flat() { found["matchLabels"].take() } else { found };
                repairs.edits.push(Edit {
                    at: self.at,
                    path: self.path.clone(),
                    selector,
                    workload: pinned.id.clone(),
                });
            }
            None if self.for_scheduling => {}
            None => repairs.impossible.push((
                pinned.at,
                format!(
                    "with these labels pinned, no {} of {} selects just the pods that it is meant for",
                    self.path, self.subject.id
                ),
            )),
        }
    }

    /// The selector with only what all the needed pods meet, narrowed again by the `spare` labels that they share.
    fn rebuilt(&self, selector: &Value, needed: &[&Labels], spare: &Labels) -> Value {
        let shared =
            |key: &str| needed[0].get(key).filter(|value| needed.iter().all(|labels| labels.get(key) == Some(value)));
        let own = labels_at(selector, "/matchLabels");
        let at_run_time = own
            .iter()
            .filter(|(key, _)| !self.templated.contains(key.as_str()))
            .map(|(key, value)| (key.clone(), value.clone()));
        let (kept, lost): (Vec<_>, Vec<_>) = items(selector, "/matchExpressions")
            .iter()
            .partition(|expression| needed.iter().all(|labels| meets(expression, labels)));
        let keys = own.keys().map(String::as_str).chain(lost.into_iter().map(|expression| text(expression, "/key")));
        let keys = keys.chain(spare.keys().map(String::as_str));
        let labels: Labels =
            keys.filter_map(|key| Some((key.to_owned(), shared(key)?.clone()))).chain(at_run_time).collect();
        if kept.is_empty() {
            json!({"matchLabels": labels})
        } else {
            json!({"matchLabels": labels, "matchExpressions": kept})
        }
    }
}

fn is_empty(selector: &Value) -> bool {
    labels_at(selector, "/matchLabels").is_empty() && items(selector, "/matchExpressions").is_empty()
}
