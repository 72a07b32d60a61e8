//! Keeps Services, network policies and budgets on the pods while their labels change.
//!
//! No pod can match both `app: a` and `app: b`. So the pods get a temporary label that the selector picks meanwhile.
//! A list of peers needs none: it holds both selectors for that time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Move, difference};
use crate::kinds::selectors::{self, Field, Form, Scope, Target};
use crate::kinds::workload::pod_labels;
use crate::model::labels::{Labels, labels, meets, selects};
use crate::model::object::{ObjectId, items, namespace, uid};
use crate::model::path::{FieldPath, Step};

const LABEL_PREFIX: &str = "holdfast/bridge-";

/// An object whose selectors follow the pods.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bridge {
    pub(super) object: Value,
    /// Its spec while the labels change.
    pub(super) during: Value,
    /// Its spec from then on.
    pub(super) after: Value,
    /// The pods that any of these picks get the temporary label.
    selectors: Vec<Value>,
}

impl Bridge {
    /// `wanted` is what the object is about to become; null if it is about to go. None if it needs no bridge, or is
    /// meant to lose the pods.
    pub(super) fn new(object: &Value, wanted: &Value, moves: &[&Move], pods: &[Value]) -> Option<Self> {
        let (mut during, mut after, mut selectors) = (object.clone(), object.clone(), Vec::new());
        let mut replaced_peers = Vec::new();
        for field in selectors_of(object) {
            let Picking { path, selector, .. } = &field;
            let losing = Vec::from_iter(moves.iter().filter_map(|own| Some((*own, own.lost_by(&field, pods)?))));
            let Some((first, first_labels)) = losing.first() else { continue };
            let meant = selector_at(wanted, path);
            let picks = |selector: &Value| selects(selector, first_labels);
            if meant.as_ref() == Some(selector) && !selectors_of(wanted).iter().any(|other| picks(&other.selector)) {
                continue;
            }
            let Some(peer) = enclosing_item(path) else {
                // The temporary label is given only in the object's own namespace.
                if losing.iter().any(|(own, _)| namespace(&own.from) != namespace(object)) {
                    continue;
                }
                let next = meant.filter(picks).unwrap_or_else(|| translate(selector, first, first_labels));
                path.put(&mut during, Some(written(object, &json!({"matchLabels": {label(object): "true"}}))));
                path.put(&mut after, Some(written(object, &next)));
                selectors.extend([selector.clone(), next]);
                continue;
            };
            for (own, new_labels) in &losing {
                let mut translated = object.clone();
                path.put(&mut translated, Some(translate(selector, own, new_labels)));
                let item = peer.get(&translated)?;
                for copy in [&mut during, &mut after] {
                    let list = peer.parent()?.get_mut(copy)?.as_array_mut()?;
                    list.extend((!list.contains(item)).then(|| item.clone()));
                }
            }
            let stays = |pod: &Value| selects(selector, &labels(pod)) && !moves.iter().any(|own| own.has_pod(pod));
            if !pods.iter().any(stays) && peer.get(object)?["namespaceSelector"].is_null() {
                replaced_peers.push(peer);
            }
        }
        for peer in replaced_peers.iter().rev() {
            let old = peer.get(object)?;
            peer.parent()?.get_mut(&mut after)?.as_array_mut()?.retain(|item| item != old);
        }
        let (during, after) = (during["spec"].take(), after["spec"].take());
        (after != object["spec"]).then(|| Self { object: object.clone(), during, after, selectors })
    }

    pub(super) fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        std::mem::swap(&mut reversed.object["spec"], &mut reversed.after);
        reversed
    }

    pub(super) fn label(&self) -> String {
        label(&self.object)
    }

    pub(super) fn covers(&self, pod: &Value) -> bool {
        namespace(pod) == namespace(&self.object) && self.selectors.iter().any(|own| selects(own, &labels(pod)))
    }

    /// The patch that gives the object the selectors of this spec, and touches nothing else.
    pub(super) fn patch(&self, now: &Value, spec: &Value) -> Option<Value> {
        let keys = self.after.as_object()?.keys().filter(|key| self.after[key] != self.object["spec"][key]);
        let keys = keys.filter(|key| now["spec"][key] != spec[key]);
        let change = Labels::from_iter(keys.map(|key| (key.clone(), difference(&now["spec"][key], &spec[key]))));
        (!change.is_empty()).then(|| json!({"spec": change}))
    }
}

impl Move {
    /// The new labels of a pod that the selector picks now, and would not then. A pod has labels that its template
    /// lacks, such as its name or a role, so both count.
    fn lost_by(&self, field: &Picking, pods: &[Value]) -> Option<Labels> {
        if !self.relabels() || !field.scope.reaches(&self.id()) {
            return None;
        }
        let of_template = (pod_labels(&self.from), pod_labels(&self.next.body));
        let of_pods = pods.iter().filter(|pod| self.has_pod(pod)).map(|pod| (labels(pod), self.labels_after(pod)));
        let mut changes = [of_template].into_iter().chain(of_pods);
        let lost = changes.find(|(old, new)| selects(&field.selector, old) && !selects(&field.selector, new));
        lost.map(|(_, new)| new)
    }

    /// Whether the object picks these pods now, and would not with their new labels.
    pub(super) fn leaves(&self, object: &Value, pods: &[Value]) -> bool {
        selectors_of(object).iter().any(|field| self.lost_by(field, pods).is_some())
    }
}

/// Whether an object picks the pods of a workload.
pub(super) fn selecting(object: &Value, workload: &Value) -> bool {
    let (id, labels) = (ObjectId::of(workload), pod_labels(workload));
    selectors_of(object).iter().any(|field| field.scope.reaches(&id) && selects(&field.selector, &labels))
}

/// Whether one of an object's selectors may reach the namespace of a workload.
pub(super) fn reaches(object: &Value, workload: &Value) -> bool {
    selectors_of(object).iter().any(|field| field.scope.reaches(&ObjectId::of(workload)))
}

fn label(object: &Value) -> String {
    format!("{LABEL_PREFIX}{}", uid(object))
}

/// Whether one of its selectors has the label of a bridge.
pub(in crate::recreate) fn is_bridged(object: &Value) -> bool {
    let label = label(object);
    selectors_of(object).iter().any(|field| field.selector.to_string().contains(&label))
}

/// One selector of pods.
struct Picking {
    path: FieldPath,
    /// As a LabelSelector.
    selector: Value,
    scope: Scope,
}

fn selectors_of(object: &Value) -> Vec<Picking> {
    let fields = selectors::fields(&ObjectId::of(object), object).into_iter();
    let fields = fields.filter(|field| !field.schedules && field.style.target == Target::Pods);
    let read = |field: Field| {
        Some(Picking { selector: selector_at(object, &field.path)?, path: field.path, scope: field.scope })
    };
    fields.filter_map(read).collect()
}

fn selector_at(object: &Value, path: &FieldPath) -> Option<Value> {
    let stated = path.get(object)?.as_object()?;
    match selectors::style(&ObjectId::of(object)).form {
        Form::Map => (!stated.is_empty()).then(|| json!({"matchLabels": stated})),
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
    outward.find(|path| matches!(path.steps().last(), Some(Step::Index(_))))
}

/// The selector nearest to this one that picks the pods by their new labels. Where it must give up a requirement, it
/// takes on the successor's own, so that it does not widen.
fn translate(selector: &Value, own: &Move, new: &Labels) -> Value {
    let (stated, expressions) = (selector["matchLabels"].as_object(), items(selector, "/matchExpressions"));
    let keys = Vec::from_iter(stated.into_iter().flat_map(Labels::keys));
    let mut matched = Labels::from_iter(keys.iter().filter_map(|key| Some(((*key).clone(), new.get(*key)?.clone()))));
    let met = Vec::from_iter(expressions.iter().filter(|expression| meets(expression, new)));
    if matched.len() < keys.len() || met.len() < expressions.len() {
        let successors = own.next.body["spec"]["selector"]["matchLabels"].as_object();
        matched.extend(successors.filter(|own| !own.is_empty()).unwrap_or(new).clone());
    }
    match met.is_empty() {
        true => json!({"matchLabels": matched}),
        false => json!({"matchLabels": matched, "matchExpressions": met}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moving(from: Value, to: Value) -> Move {
        let workload = |labels| {
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "web", "namespace": "shop"},
                "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}})
        };
        Move::to_stand_in(&workload(from), &workload(to))
    }

    fn service(selector: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"uid": "1", "namespace": "shop"},
            "spec": {"selector": selector}})
    }

    #[test]
    fn a_service_follows_its_manifest_and_only_where_it_would_lose_the_pods() {
        let own = moving(json!({"app": "a", "tier": "web"}), json!({"app": "b", "tier": "web"}));
        let after = |live, wanted| Bridge::new(&service(live), &wanted, &[&own], &[]).map(|bridge| bridge.after);
        let spec = |selector| Some(json!({"selector": selector}));
        assert_eq!(after(json!({"app": "a"}), service(json!({"tier": "web"}))), spec(json!({"tier": "web"})));
        assert_eq!(after(json!({"app": "a"}), Value::Null), spec(json!({"app": "b"})));
        assert_eq!(after(json!({"app": "a"}), service(json!({"app": "a"}))), None);
        assert_eq!(after(json!({"tier": "web"}), service(json!({"app": "b"}))), None);
    }

    #[test]
    fn a_selector_whose_key_goes_does_not_widen() {
        let own = moving(json!({"app": "a"}), json!({"name": "b"}));
        let translated = translate(&json!({"matchLabels": {"app": "a"}}), &own, &pod_labels(&own.next.body));
        assert_eq!(translated, json!({"matchLabels": {"name": "b"}}));
    }

    #[test]
    fn a_peer_stays_for_as_long_as_it_picks_any_pod() {
        let own = moving(json!({"app": "a"}), json!({"app": "b"}));
        let peer = |app| json!({"podSelector": {"matchLabels": {"app": app}}});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"namespace": "shop"},
            "spec": {"podSelector": {}, "ingress": [{"from": [peer("a")]}]}});
        let peers = |pods: &[Value]| {
            let bridge = Bridge::new(&policy, &Value::Null, &[&own], pods).expect("the peer would lose the pods");
            [bridge.during, bridge.after].map(|spec| spec["ingress"][0]["from"].clone())
        };
        let both = json!([peer("a"), peer("b")]);
        assert_eq!(peers(&[]), [both.clone(), json!([peer("b")])]);
        assert_eq!(peers(&[json!({"metadata": {"labels": {"app": "a"}}})]), [both.clone(), both]);
    }
}
