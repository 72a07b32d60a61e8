//! The label selectors by which an object picks others: where they are, how they are written, and how far they reach.

use serde_json::Value;

use super::Kind;
use crate::model::labels::{Requirement, Selector};
use crate::model::object::{ObjectId, items};
use crate::model::path::FieldPath;

/// Where a pod selects others for its scheduling.
const SCHEDULING: [&str; 3] = [
    "spec.topologySpreadConstraints[*].labelSelector",
    "spec.affinity[*].requiredDuringSchedulingIgnoredDuringExecution[*].labelSelector",
    "spec.affinity[*].preferredDuringSchedulingIgnoredDuringExecution[*].podAffinityTerm.labelSelector",
];
/// The label in which the server repeats a namespace's name.
pub(crate) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The labels that Cilium gives a pod for its cluster, its namespace, and each label of that.
pub(crate) const CLUSTER_NAME: &str = "io.cilium.k8s.policy.cluster";
const CILIUM_NAMESPACE: &str = "io.kubernetes.pod.namespace";
const CILIUM_NAMESPACE_LABEL: &str = "io.cilium.k8s.namespace.labels.";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// A plain map of labels.
    Map,
    /// A LabelSelector without `matchExpressions`.
    MatchLabels,
    LabelSelector,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Selected {
    Pods,
    Services,
}

/// The namespaces that a selector reaches.
#[derive(Clone, PartialEq)]
pub(crate) enum Scope {
    Named(Vec<String>),
    /// Those whose labels a selector picks, and some more by name.
    Labelled {
        selector: Selector,
        names: Vec<String>,
    },
    Any,
}

impl Scope {
    /// Whether it may reach the object, as far as names tell.
    pub(crate) fn reaches(&self, id: &ObjectId) -> bool {
        match self {
            Self::Named(names) => id.namespace.as_ref().is_some_and(|namespace| names.contains(namespace)),
            Self::Labelled { .. } | Self::Any => true,
        }
    }

    /// The namespaces that it stays within; None if it may reach any.
    pub(crate) fn bounds(&self) -> Option<Vec<String>> {
        match self {
            Self::Named(names) => Some(names.clone()),
            Self::Labelled { selector, names } => {
                let mut by_name = selector.0.iter().filter(|term| term.key == NAMESPACE_NAME && !term.negated);
                let listed = by_name.find_map(|term| term.values.as_deref())?;
                Some([strings(listed), names.clone()].concat())
            }
            Self::Any => None,
        }
    }

    fn labelled(selector: Selector, names: Vec<String>) -> Self {
        if selector.0.is_empty() {
            return Self::Any;
        }
        let scope = Self::Labelled { selector: selector.clone(), names };
        match scope.bounds() {
            Some(names) if selector.0.len() == 1 => Self::Named(names),
            Some(_) | None => scope,
        }
    }

    /// None for an empty list, which stands for the object's own namespace.
    pub(super) fn named(names: &[Value]) -> Option<Self> {
        if names.is_empty() { None } else { Some(Self::Named(strings(names))) }
    }

    /// The scope of a network policy's peer or of an affinity term.
    fn of_term(term: &Value) -> Option<Self> {
        let listed = items(term, "/namespaces");
        let Some(selector) = term.get("namespaceSelector").filter(|stated| stated.is_object()) else {
            return Self::named(listed);
        };
        Some(Self::labelled(Selector::read(selector), strings(listed)))
    }

    /// The scope of a Cilium selector, which names namespaces among the pod's labels. Only a peer can leave `home`.
    fn of_endpoints(selector: &Selector, home: Option<&str>, is_peer: bool) -> Option<Self> {
        let mut terms = Vec::new();
        for term in &selector.0 {
            let key = match term.label() {
                CILIUM_NAMESPACE => NAMESPACE_NAME,
                CLUSTER_NAME => CLUSTER_NAME,
                label => match label.strip_prefix(CILIUM_NAMESPACE_LABEL) {
                    Some(key) => key,
                    None => continue,
                },
            };
            terms.push(Requirement { key: key.to_owned(), ..term.clone() });
        }
        if terms.is_empty() {
            return None;
        }
        if !is_peer || terms.iter().all(|term| term.key == CLUSTER_NAME) {
            terms.insert(0, Requirement::one_of(NAMESPACE_NAME, vec![home?.into()]));
        }
        Some(Self::labelled(Selector(terms), Vec::new()))
    }
}

fn strings(values: &[Value]) -> Vec<String> {
    values.iter().filter_map(Value::as_str).map(Into::into).collect()
}

/// What the selectors of one kind have in common.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) form: Form,
    pub(crate) target: Selected,
    /// Given the map that holds a selector; None for the object's own namespace.
    pub(super) scope: fn(&Value) -> Option<Scope>,
}

impl Style {
    pub(super) const USUAL: Self = Self { form: Form::LabelSelector, target: Selected::Pods, scope: Scope::of_term };
    pub(super) const MAP: Self = Self { form: Form::Map, ..Self::USUAL };

    pub(crate) fn read(self, value: &Value) -> Selector {
        if self.form == Form::Map { Selector::from_map(value) } else { Selector::read(value) }
    }

    /// None if this form cannot say it.
    pub(crate) fn write(self, selector: &Selector) -> Option<Value> {
        let mut written = selector.write();
        let is_plain = !selector.0.is_empty() && written.get("matchExpressions").is_none();
        match self.form {
            Form::Map => is_plain.then(|| written["matchLabels"].take()),
            Form::MatchLabels => is_plain.then_some(written),
            Form::LabelSelector => Some(written),
        }
    }
}

/// One selector of one object.
pub(crate) struct Field {
    pub(crate) path: FieldPath,
    /// The path with `[*]` for each list, which it shares with its like.
    pub(crate) pattern: FieldPath,
    pub(crate) selector: Selector,
    pub(crate) scope: Scope,
    pub(crate) style: Style,
    /// Whether it only places pods, so that pods on their way out do not matter to it.
    pub(crate) schedules: bool,
}

pub(crate) fn style(id: &ObjectId) -> Style {
    Kind::for_id(id).selector_style
}

/// The selectors of an object, but for the one by which a workload finds its own pods.
pub(crate) fn fields(id: &ObjectId, object: &Value) -> Vec<Field> {
    let kind = Kind::for_id(id);
    let style = kind.selector_style;
    let root = FieldPath::of(&Vec::from_iter(kind.pod_template.unwrap_or_default().split('/').skip(1)));
    let schedules = kind.pod_template.is_some();
    let patterns = if schedules { &SCHEDULING } else { kind.selectors };
    let mut fields = Vec::new();
    for pattern in patterns.iter().filter_map(|pattern| Some(root.join(&pattern.parse().ok()?))) {
        for path in pattern.expand(&[object]) {
            let Some(selector) = path.get(object).filter(|stated| stated.is_object()).map(|stated| style.read(stated))
            else {
                continue;
            };
            let scope = path.parent().and_then(|holder| (style.scope)(holder.get(object)?));
            // A peer is an item of a list.
            let scope =
                scope.or_else(|| Scope::of_endpoints(&selector, id.namespace.as_deref(), path.last_key().is_none()));
            let scope = scope.unwrap_or_else(|| Scope::Named(Vec::from_iter(id.namespace.clone())));
            // A Service with an empty selector selects nothing.
            if style.form != Form::Map || !selector.0.is_empty() {
                fields.push(Field { path, pattern: pattern.clone(), selector, scope, style, schedules });
            }
        }
    }
    fields
}
