//! Label selectors, and the pod labels that they are matched with.

use serde_json::{Map, Value, json};

use crate::model::object::{at, items, text};

pub(crate) type Labels = Map<String, Value>;

pub(crate) fn labels_at(object: &Value, pointer: &str) -> Labels {
    at(object, pointer).as_object().cloned().unwrap_or_default()
}

/// Whether labels meet one of a selector's `matchExpressions`.
pub(crate) fn meets(expression: &Value, labels: &Labels) -> bool {
    let value = labels.get(text(expression, "/key"));
    let listed = value.is_some_and(|value| items(expression, "/values").contains(value));
    match text(expression, "/operator") {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        _ => value.is_none(),
    }
}

/// Whether a LabelSelector selects these labels.
pub(crate) fn selects(selector: &Value, labels: &Labels) -> bool {
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && items(selector, "/matchExpressions").iter().all(|expression| meets(expression, labels))
}

pub(crate) fn labels(object: &Value) -> Labels {
    labels_at(object, "/metadata/labels")
}

/// One condition of a selector.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    /// None stands for every value, as in `Exists`.
    pub(crate) values: Option<Vec<Value>>,
    /// Whether it is `NotIn` or `DoesNotExist`.
    pub(crate) negated: bool,
}

impl Requirement {
    pub(crate) fn one_of(key: &str, values: Vec<Value>) -> Self {
        Self { key: key.to_owned(), values: Some(values), negated: false }
    }

    pub(crate) fn negation(&self) -> Self {
        Self { negated: !self.negated, ..self.clone() }
    }

    /// The label that it is about. Cilium writes a label's source before it, as in `k8s:app`.
    pub(crate) fn label(&self) -> &str {
        self.key.split_once(':').map_or(&self.key, |(_, label)| label)
    }

    fn admits(&self, value: Option<&Value>) -> bool {
        self.negated != value.is_some_and(|value| self.values.as_ref().is_none_or(|values| values.contains(value)))
    }

    pub(crate) fn is_met(&self, labels: &Labels) -> bool {
        self.admits(labels.get(self.label()))
    }
}

/// A label selector, as the requirements that must all be met.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selector(pub(crate) Vec<Requirement>);

impl Selector {
    /// Reads a plain map of labels, such as a Service has.
    pub(crate) fn from_map(labels: &Value) -> Self {
        let labels = labels.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        Self(labels.map(|(key, value)| Requirement::one_of(key, vec![value.clone()])).collect())
    }

    /// Reads a LabelSelector.
    pub(crate) fn read(selector: &Value) -> Self {
        let mut all = Self::from_map(&selector["matchLabels"]);
        all.0.extend(items(selector, "/matchExpressions").iter().map(|expression| {
            let operator = text(expression, "/operator");
            Requirement {
                key: text(expression, "/key").to_owned(),
                values: matches!(operator, "In" | "NotIn").then(|| items(expression, "/values").to_vec()),
                negated: !matches!(operator, "In" | "Exists"),
            }
        }));
        all
    }

    /// The selector as a LabelSelector.
    pub(crate) fn write(&self) -> Value {
        let (mut labels, mut expressions) = (Labels::new(), Vec::new());
        for Requirement { key, values, negated } in &self.0 {
            match (values.as_deref(), negated) {
                (Some([value]), false) if !labels.contains_key(key) => drop(labels.insert(key.clone(), value.clone())),
                (Some(values), false) => expressions.push(json!({"key": key, "operator": "In", "values": values})),
                (Some(values), true) => expressions.push(json!({"key": key, "operator": "NotIn", "values": values})),
                (None, false) => expressions.push(json!({"key": key, "operator": "Exists"})),
                (None, true) => expressions.push(json!({"key": key, "operator": "DoesNotExist"})),
            }
        }
        let labels = (!labels.is_empty()).then(|| ("matchLabels", Value::from(labels)));
        labels.into_iter().chain((!expressions.is_empty()).then(|| ("matchExpressions", expressions.into()))).collect()
    }

    /// The selector as the `labelSelector` of a list.
    pub(crate) fn query(&self) -> String {
        let term = |requirement: &Requirement| {
            let label = requirement.label();
            let values =
                requirement.values.as_ref().map(|values| Vec::from_iter(values.iter().filter_map(Value::as_str)));
            match (values, requirement.negated) {
                (Some(values), false) => format!("{label} in ({})", values.join(",")),
                (Some(values), true) => format!("{label} notin ({})", values.join(",")),
                (None, false) => label.to_owned(),
                (None, true) => format!("!{label}"),
            }
        };
        Vec::from_iter(self.0.iter().map(term)).join(",")
    }

    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.is_met(labels))
    }

    /// What both select.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(other.0.iter().filter(|requirement| !self.0.contains(requirement))).cloned().collect())
    }

    /// Whether any labels that it selects are also selected by one of `others`.
    pub(crate) fn is_within(&self, others: &[&Self]) -> bool {
        let Some((first, rest)) = others.split_first() else { return !self.can_select() };
        first.0.iter().all(|unmet| self.and(&Self(vec![unmet.negation()])).is_within(rest))
    }

    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        self == other || (self.is_within(&[other]) && other.is_within(&[self]))
    }

    /// Whether there are labels that it selects. Null stands for a value that no requirement names.
    fn can_select(&self) -> bool {
        self.0.iter().all(|first| {
            let alike = self.0.iter().filter(|other| other.label() == first.label());
            let named = alike.clone().flat_map(|requirement| requirement.values.iter().flatten()).map(Some);
            named
                .chain([None, Some(&Value::Null)])
                .any(|value| alike.clone().all(|requirement| requirement.admits(value)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn app(operator: &str, values: &[&str]) -> Selector {
        Selector::read(&json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]}))
    }

    #[test]
    fn a_selector_can_lie_within_two_others_and_within_neither_alone() {
        let (old, new, both) = (app("In", &["old"]), app("In", &["new"]), app("In", &["old", "new"]));
        assert!(both.is_within(&[&old, &new]) && !both.is_within(&[&old]) && old.is_within(&[&both]));
        assert!(!app("Exists", &[]).is_within(&[&old, &new]));
        assert!(app("DoesNotExist", &[]).is_within(&[&app("NotIn", &["old"])]));
        assert!(!app("NotIn", &["old"]).is_within(&[&app("DoesNotExist", &[])]));
    }
}
