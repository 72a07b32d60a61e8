//! Keeps Services, network policies and budgets on the pods while their labels change.
//!
//! No pod can match both `app: a` and `app: b`. So the pods get a temporary label that the selector picks meanwhile.
//! A list of peers needs none: it holds both selectors for that time.

use serde_json::{Value, json};

use super::{HandedWorkload, difference};
use crate::kinds::selectors::{self, Form, Scope, Selected};
use crate::kinds::workload::pod_labels;
use crate::model::labels::{Labels, labels, meets, selects};
use crate::model::object::{ObjectId, items, namespace, uid};
use crate::model::path::{FieldPath, PathStep};

const LABEL_PREFIX: &str = "holdfast/bridge-";

/// An object whose selectors follow the pods.
#[derive(Clone)]
pub(crate) struct Bridge {
    pub(crate) object: Value,
    /// Its spec while the labels change.
    pub(crate) during: Value,
    /// Its spec from then on.
    pub(crate) after: Value,
    /// The pods that any of these pick get the temporary label.
    pub(crate) selectors: Vec<Value>,
    /// The places of the hand-over's workloads whose pods it picks, in order.
    pub(crate) workloads: Vec<usize>,
}

/// A workload with the pods that it has now.
pub(super) struct Passing {
    pub(super) workload: HandedWorkload,
    pub(super) pods: Vec<Value>,
}

/// One selector of pods.
pub(super) struct PodSelector {
    path: FieldPath,
    /// As a LabelSelector.
    pub(super) selector: Value,
    pub(super) scope: Scope,
}

impl Bridge {
    /// `wanted` is what the object is about to become; null if it is about to go. `picks_others` tells whether a
    /// selector picks any pod that stays as it is. None if the object needs no bridge, or is meant to lose the pods.
    pub(super) fn new(
        object: &Value,
        wanted: &Value,
        passing: &[&Passing],
        picks_others: impl Fn(&Value) -> bool,
    ) -> Option<Self> {
        let (mut during, mut after) = (object.clone(), object.clone());
        let mut selectors = Vec::new();
        let mut replaced_peers = Vec::new();
        for field in pod_selectors(object) {
            let PodSelector { path, selector, .. } = &field;
            let mut losing = Vec::new();
            for one in passing {
                losing.extend(one.labels_lost_by(&field).map(|new_labels| (&one.workload, new_labels)));
            }
            let Some((first, first_labels)) = losing.first() else { continue };
            let stated = selector_at(wanted, path);
            let picks_new = |selector: &Value| selects(selector, first_labels);
            if stated.as_ref() == Some(selector)
                && !pod_selectors(wanted).iter().any(|other| picks_new(&other.selector))
            {
                continue;
            }
            if let Some(peer) = enclosing_item(path) {
                for (workload, new_labels) in &losing {
                    let mut translated = object.clone();
                    path.put(&mut translated, Some(translate(selector, workload, new_labels)));
                    add_peer(&mut during, &peer, peer.get(&translated)?)?;
                    add_peer(&mut after, &peer, peer.get(&translated)?)?;
                }
                if peer.get(object)?["namespaceSelector"].is_null() && !picks_others(selector) {
                    replaced_peers.push(peer);
                }
            // The temporary label is given only in the object's own namespace.
            } else if losing.iter().all(|(workload, _)| namespace(&workload.from) == namespace(object)) {
                let next = stated.filter(picks_new).unwrap_or_else(|| translate(selector, first, first_labels));
                path.put(&mut during, Some(written(object, &json!({"matchLabels": {label(object): "true"}}))));
                path.put(&mut after, Some(written(object, &next)));
                selectors.extend([selector.clone(), next]);
            }
        }
        for peer in replaced_peers.iter().rev() {
            let old = peer.get(object)?;
            peer.parent()?.get_mut(&mut after)?.as_array_mut()?.retain(|item| item != old);
        }
        if after["spec"] == object["spec"] {
            return None;
        }
        let (during, after) = (during["spec"].take(), after["spec"].take());
        Some(Self { object: object.clone(), during, after, selectors, workloads: Vec::new() })
    }

    pub(super) fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.object["spec"], &mut reversed.after);
        reversed
    }

    pub(crate) fn label(&self) -> String {
        label(&self.object)
    }

    /// Whether a pod is to have the temporary label.
    pub(crate) fn covers(&self, pod: &Value) -> bool {
        let pod_labels = labels(pod);
        namespace(pod) == namespace(&self.object)
            && self.selectors.iter().any(|selector| selects(selector, &pod_labels))
    }

    /// The patch that gives the object the selectors of this spec, and touches nothing else.
    pub(crate) fn patch(&self, now: &Value, spec: &Value) -> Option<Value> {
        let mut change = Labels::new();
        for key in self.after.as_object()?.keys() {
            let has_selector = self.after[key] != self.object["spec"][key];
            if has_selector && now["spec"][key] != spec[key] {
                change.insert(key.clone(), difference(&now["spec"][key], &spec[key]));
            }
        }
        if change.is_empty() { None } else { Some(json!({"spec": change})) }
    }
}

impl Passing {
    /// A pod has labels that its template lacks, such as its name or a role, so both count.
    pub(super) fn is_picked_by(&self, field: &PodSelector) -> bool {
        let mut versions = self.pods.iter().map(labels).chain([pod_labels(&self.workload.from)]);
        field.scope.reaches(&self.workload.id()) && versions.any(|labels| selects(&field.selector, &labels))
    }

    /// The new labels of a pod that the selector picks now, and would not then.
    pub(super) fn labels_lost_by(&self, field: &PodSelector) -> Option<Labels> {
        let workload = &self.workload;
        if !workload.relabels() || !field.scope.reaches(&workload.id()) {
            return None;
        }
        let of_template = (pod_labels(&workload.from), pod_labels(&workload.next.body));
        let of_pods = self.pods.iter().map(|pod| (labels(pod), workload.labels_after(pod)));
        let mut changes = [of_template].into_iter().chain(of_pods);
        let lost = changes.find(|(old, new)| selects(&field.selector, old) && !selects(&field.selector, new));
        lost.map(|(_, new)| new)
    }
}

fn label(object: &Value) -> String {
    format!("{LABEL_PREFIX}{}", uid(object))
}

/// Whether one of its selectors has the label of a bridge.
pub(in crate::plan) fn is_bridged(object: &Value) -> bool {
    let label = label(object);
    pod_selectors(object).iter().any(|field| !field.selector["matchLabels"][&label].is_null())
}

pub(super) fn pod_selectors(object: &Value) -> Vec<PodSelector> {
    let mut found = Vec::new();
    for field in selectors::fields(&ObjectId::of(object), object) {
        if !field.schedules
            && field.style.target == Selected::Pods
            && let Some(selector) = selector_at(object, &field.path)
        {
            found.push(PodSelector { selector, path: field.path, scope: field.scope });
        }
    }
    found
}

fn selector_at(object: &Value, path: &FieldPath) -> Option<Value> {
    let stated = path.get(object)?.as_object()?;
    match selectors::style(&ObjectId::of(object)).form {
        Form::Map if stated.is_empty() => None,
        Form::Map => Some(json!({"matchLabels": stated})),
        Form::MatchLabels | Form::LabelSelector => Some(stated.clone().into()),
    }
}

/// A LabelSelector as this object states one.
fn written(object: &Value, selector: &Value) -> Value {
    match selectors::style(&ObjectId::of(object)).form {
        Form::Map => selector["matchLabels"].clone(),
        Form::MatchLabels | Form::LabelSelector => selector.clone(),
    }
}

/// The innermost list item that holds a path.
fn enclosing_item(path: &FieldPath) -> Option<FieldPath> {
    let mut outward = std::iter::successors(Some(path.clone()), FieldPath::parent);
    outward.find(|path| matches!(path.steps().last(), Some(PathStep::Index(_))))
}

/// Adds an item to the list that holds `beside`, unless that has it.
fn add_peer(object: &mut Value, beside: &FieldPath, peer: &Value) -> Option<()> {
    let list = beside.parent()?.get_mut(object)?.as_array_mut()?;
    if !list.contains(peer) {
        list.push(peer.clone());
    }
    Some(())
}

/// The selector nearest to this one that picks the pods by their new labels. Where it must give up a requirement, it
/// takes on the successor's own, so that it does not widen.
fn translate(selector: &Value, workload: &HandedWorkload, new_labels: &Labels) -> Value {
    let keys = Vec::from_iter(selector["matchLabels"].as_object().into_iter().flat_map(Labels::keys));
    let expressions = items(selector, "/matchExpressions");
    let mut matched = new_labels.clone();
    matched.retain(|key, _| keys.contains(&key));
    let met = Vec::from_iter(expressions.iter().filter(|expression| meets(expression, new_labels)));
    if matched.len() < keys.len() || met.len() < expressions.len() {
        let of_successor = workload.next.body["spec"]["selector"]["matchLabels"].as_object();
        matched.extend(of_successor.filter(|labels| !labels.is_empty()).unwrap_or(new_labels).clone());
    }
    if met.is_empty() {
        json!({"matchLabels": matched})
    } else {
        json!({"matchLabels": matched, "matchExpressions": met})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passing(from: Value, to: Value) -> Passing {
        let workload = |labels| {
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "web", "namespace": "shop"},
                "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}})
        };
        Passing { workload: HandedWorkload::to_stand_in(&workload(from), &workload(to)), pods: Vec::new() }
    }

    fn service(selector: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"uid": "1", "namespace": "shop"},
            "spec": {"selector": selector}})
    }

    #[test]
    fn a_service_follows_its_manifest_and_only_where_it_would_lose_the_pods() {
        let web = passing(json!({"app": "a", "tier": "web"}), json!({"app": "b", "tier": "web"}));
        let after = |live, wanted| Bridge::new(&service(live), &wanted, &[&web], |_| false).map(|bridge| bridge.after);
        let spec = |selector| Some(json!({"selector": selector}));
        assert_eq!(after(json!({"app": "a"}), service(json!({"tier": "web"}))), spec(json!({"tier": "web"})));
        assert_eq!(after(json!({"app": "a"}), Value::Null), spec(json!({"app": "b"})));
        assert_eq!(after(json!({"app": "a"}), service(json!({"app": "a"}))), None);
        assert_eq!(after(json!({"tier": "web"}), service(json!({"app": "b"}))), None);
    }

    #[test]
    fn a_selector_whose_key_goes_does_not_widen() {
        let web = passing(json!({"app": "a"}), json!({"name": "b"})).workload;
        let translated = translate(&json!({"matchLabels": {"app": "a"}}), &web, &pod_labels(&web.next.body));
        assert_eq!(translated, json!({"matchLabels": {"name": "b"}}));
    }

    #[test]
    fn a_peer_stays_for_as_long_as_it_picks_any_pod() {
        let web = passing(json!({"app": "a"}), json!({"app": "b"}));
        let peer = |app| json!({"podSelector": {"matchLabels": {"app": app}}});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"namespace": "shop"},
            "spec": {"podSelector": {}, "ingress": [{"from": [peer("a")]}]}});
        let peers = |picks_others: bool| {
            let bridge = Bridge::new(&policy, &Value::Null, &[&web], |_| picks_others).expect("it would lose the pods");
            [bridge.during, bridge.after].map(|spec| spec["ingress"][0]["from"].clone())
        };
        let both = json!([peer("a"), peer("b")]);
        assert_eq!(peers(false), [both.clone(), json!([peer("b")])]);
        assert_eq!(peers(true), [both.clone(), both]);
    }
}
