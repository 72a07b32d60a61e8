//! Label selectors, and the pod labels that they are matched with.

use serde_json::{Map, Value};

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
