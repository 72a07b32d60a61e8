//! Undoes a fault of Helm 4 where it causes a conflict.
//!
//! Before it calls any post-renderer, Helm 4 trims each document of a template. A block scalar that ends one loses
//! its last line break, so an immutable field that plain Helm installed looks changed.

use serde_json::Value;

use super::{Class, Judgement, Run, Subject};
use crate::options::{Applier, Host};
use crate::path::FieldPath;

/// A manifest with the line break put back.
pub(super) struct Mended {
    pub(super) manifest: Value,
    pub(super) warning: String,
}

pub(super) fn mend(run: &Run, subject: &Subject, found: &Judgement) -> Option<Mended> {
    let conflicts = |found: &Judgement| found.causes.iter().filter(|cause| cause.class == Class::Frozen).count();
    if run.options.host != Host::Helm || run.options.applier != Some(Applier::Helm4) || conflicts(found) == 0 {
        return None;
    }
    let path = last_value(subject.manifest, FieldPath::default());
    let text = path.get(subject.manifest)?.as_str().filter(|text| !text.ends_with('\n'))?;
    let mut manifest = subject.manifest.clone();
    path.put(&mut manifest, Some(format!("{text}\n").into()));
    let warning = format!("{path} keeps its last line break, which Helm 4 drops when there is a post-renderer");
    (conflicts(&run.judge(subject, &manifest)) < conflicts(found)).then_some(Mended { manifest, warning })
}

fn last_value(value: &Value, path: FieldPath) -> FieldPath {
    match (value.as_object().and_then(|map| map.iter().next_back()), value.as_array().and_then(|list| list.last())) {
        (Some((key, last)), _) => last_value(last, path.key(key)),
        (_, Some(last)) => last_value(last, path.index(value.as_array().map_or(0, Vec::len) - 1)),
        (None, None) => path,
    }
}
