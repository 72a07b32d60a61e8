//! Changes a selector as little as it takes to let some labels in and keep others out.

use serde_json::Value;

use crate::model::labels::{Labels, Requirement, Selector};

/// The values that these pods have for a label; None if one of them lacks it.
fn values_of(label: &str, pods: &[&Labels]) -> Option<Vec<Value>> {
    let mut values = Vec::from_iter(pods.iter().filter_map(|labels| labels.get(label)));
    let complete = values.len() == pods.len() && !pods.is_empty();
    values.sort_by_key(|value| value.as_str());
    values.dedup();
    complete.then(|| values.into_iter().cloned().collect())
}

/// The selector with each requirement eased until all the `needed` pods meet it, or else dropped. Of the values that an
/// eased `In` had, it keeps those that `keeps` accepts.
pub(super) fn admit(selector: &Selector, needed: &[&Labels], keeps: impl Fn(&str, &Value) -> bool) -> Selector {
    let ease = |requirement: &Requirement| {
        if needed.iter().all(|labels| requirement.is_met(labels)) {
            return Some(requirement.clone());
        }
        let (label, mut values) = (requirement.label(), requirement.values.clone()?);
        if requirement.negated {
            values.retain(|value| needed.iter().all(|labels| labels.get(label) != Some(value)));
        } else {
            let theirs = values_of(label, needed)?;
            values.retain(|value| keeps(label, value) && !theirs.contains(value));
            values.extend(theirs);
        }
        (!values.is_empty()).then(|| Requirement { values: Some(values), ..requirement.clone() })
    };
    Selector(selector.0.iter().filter_map(ease).collect())
}

/// That a pod has the one value which all the `needed` ones have for a label.
pub(super) fn shared(label: &str, needed: &[&Labels]) -> Option<Requirement> {
    values_of(label, needed).filter(|values| values.len() == 1).map(|values| Requirement::one_of(label, values))
}

/// A requirement on a label that all the `needed` pods meet, and `barred` does not.
pub(super) fn parting(label: &str, needed: &[&Labels], barred: &Labels, plain: bool) -> Option<Requirement> {
    let unlike = barred.get(label).map(|value| Requirement::one_of(label, vec![value.clone()]).negation());
    let among = || values_of(label, needed).map(|values| Requirement::one_of(label, values));
    let ways = shared(label, needed).into_iter().chain(unlike.or_else(among).filter(|_| !plain));
    ways.into_iter().find(|way| !way.is_met(barred) && needed.iter().all(|labels| way.is_met(labels)))
}
