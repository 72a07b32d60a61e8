//! Undoes a fault of Helm 4 where it leads to a conflict.
//!
//! Before it calls any post-renderer, Helm 4.2 trims each document of a template. A block scalar that ends one loses
//! its last line break, so an immutable field that plain Helm installed looks changed.

use serde_json::Value;

use super::{Category, Judgement, Rendered, Upgrade};
use crate::model::path::FieldPath;
use crate::policy::Applier;

/// A manifest with the line break put back.
pub(crate) struct Restored {
    pub(crate) manifest: Value,
    pub(crate) warning: String,
}

pub(crate) fn restore(upgrade: &Upgrade, rendered: &Rendered, found: &Judgement) -> Option<Restored> {
    let conflicts =
        |found: &Judgement| found.problems.iter().filter(|problem| problem.category == Category::Immutable).count();
    if !upgrade.run.input.is_final || upgrade.run.applier.method != Some(Applier::Helm4) || conflicts(found) == 0 {
        return None;
    }
    let path = last_value(rendered.manifest, FieldPath::default());
    let text = path.get(rendered.manifest)?.as_str().filter(|text| !text.ends_with('\n'))?;
    let mut manifest = rendered.manifest.clone();
    path.put(&mut manifest, Some(format!("{text}\n").into()));
    let warning = format!("{path} keeps its last line break, which Helm 4 drops when there is a post-renderer");
    (conflicts(&upgrade.judge(rendered, &manifest)) < conflicts(found)).then_some(Restored { manifest, warning })
}

fn last_value(value: &Value, path: FieldPath) -> FieldPath {
    match (value.as_object().and_then(|map| map.iter().next_back()), value.as_array().and_then(|list| list.last())) {
        (Some((key, last)), _) => last_value(last, path.key(key)),
        (_, Some(last)) => last_value(last, path.index(value.as_array().map_or(0, Vec::len) - 1)),
        (None, None) => path,
    }
}
