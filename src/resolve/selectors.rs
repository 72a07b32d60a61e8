//! Keeps Services, budgets, network policies and monitors selecting the pods that they are meant for, when a pin
//! gives those pods other labels than the chart did. They must select the running pods and their successors alike.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::record;
use crate::judge::{Rendered, Upgrade};
use crate::kinds::workload::pod_labels;
use crate::kinds::{Family, Kind};
use crate::model::labels::{Labels, labels_at, meets, selects};
use crate::model::object::{ObjectId, items, text};
use crate::model::outcome::Action;
use crate::model::path::FieldPath;

/// Where a workload's own pods select others for scheduling. These need to match the successors only.
const SCHEDULING: [&str; 3] = [
    "spec.template.spec.topologySpreadConstraints[*].labelSelector",
    "spec.template.spec.affinity[*].requiredDuringSchedulingIgnoredDuringExecution[*].labelSelector",
    "spec.template.spec.affinity[*].preferredDuringSchedulingIgnoredDuringExecution[*].podAffinityTerm.labelSelector",
];

/// An object, its manifest with the pins so far, and its action.
pub(crate) type State<'a> = (&'a Rendered<'a>, &'a Value, Action);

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

pub(crate) fn repair(upgrade: &Upgrade, states: &[State]) -> Repairs {
    let mut repairs = Repairs::default();
    if states
        .iter()
        .all(|(rendered, _, action)| *action != Action::Pin || Kind::for_id(&rendered.id).pod_template.is_none())
    {
        return repairs;
    }
    let workloads: Vec<Workload> =
        states.iter().enumerate().filter_map(|(at, state)| workload(upgrade, at, *state)).collect();
    for (at, (rendered, manifest, _)) in states.iter().enumerate() {
        let listed = Some(Kind::for_id(&rendered.id).selectors).filter(|fields| !fields.is_empty());
        let patterns = listed.unwrap_or(if rendered.id.group == "apps" { &SCHEDULING } else { &[] });
        let paths = patterns
            .iter()
            .filter_map(|pattern| pattern.parse().ok())
            .flat_map(|pattern: FieldPath| pattern.expand(&[manifest]));
        for path in paths.filter(|path| path.get(manifest).is_some_and(Value::is_object)) {
            // A peer or a monitor with a namespace selector reaches beyond its own namespace.
            let anywhere = path.parent().and_then(|parent| parent.key("namespaceSelector").get(manifest)).is_some();
            let near = workloads.iter().filter(|workload| anywhere || workload.id.namespace == rendered.id.namespace);
            let labels = near.clone().flat_map(|own| [&own.wanted, &own.next].into_iter().chain(&own.running));
            let templated: HashSet<_> = labels.flat_map(|labels| labels.keys().map(String::as_str)).collect();
            let site =
                Site { upgrade, rendered, at, path, near: near.collect(), templated, for_scheduling: listed.is_none() };
            site.repair(manifest, &mut repairs);
        }
    }
    repairs
}

fn workload<'a>(upgrade: &Upgrade, at: usize, (rendered, manifest, action): State<'a>) -> Option<Workload<'a>> {
    Kind::for_id(&rendered.id).pod_template?;
    let (wanted, next) = (pod_labels(rendered.manifest), pod_labels(manifest));
    let moved = action == Action::Pin
        && (wanted != next || manifest["spec"]["selector"] != rendered.manifest["spec"]["selector"]);
    let running = moved.then(|| pod_labels(&live_or_previous(upgrade, &rendered.id)));
    Some(Workload {
        at,
        id: &rendered.id,
        wanted,
        next,
        running,
        lasting: labels_at(manifest, "/spec/selector/matchLabels"),
    })
}

/// The live object or, where only renders are compared, its last manifest.
fn live_or_previous(upgrade: &Upgrade, id: &ObjectId) -> Value {
    upgrade.live.get(id).present().or_else(|| upgrade.live.previous(id)).unwrap_or_default()
}

/// One selector of one object.
struct Site<'a> {
    upgrade: &'a Upgrade<'a>,
    rendered: &'a Rendered<'a>,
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
        Kind::for_id(&self.rendered.id).family == Family::Service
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

        let live = live_or_previous(self.upgrade, &self.rendered.id);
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
                    self.path, self.rendered.id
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
