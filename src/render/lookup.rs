//! Tells whether a render calls `lookup`, and renders against a cluster so that it finds what Flux's would.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::chart::{ChartFile, write_copy};
use crate::cluster::Access;
use crate::manifest::{Manifest, Stream};
use crate::model::helm;
use crate::model::object::text;

/// The variables that would point Helm at another cluster, or user, than the session's.
const OVERRIDES: [&str; 8] = [
    "HELM_KUBECONTEXT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBETOKEN",
    "HELM_KUBEASUSER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBECAFILE",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
];

static CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([\s({|=])lookup(\s)").expect("the pattern is a valid one"));

/// Whether a text may call `lookup`. Values and other files can be templates too, through `tpl`.
fn mentions(text: &str) -> bool {
    text.contains("lookup") && text.contains("{{") && CALL.is_match(text)
}

/// The text with a function that takes one argument in the place of `lookup`, so that each call fails when it is reached.
fn trapped(text: &str) -> String {
    if mentions(text) { CALL.replace_all(text, "${1}nospace${2}").into_owned() } else { text.to_owned() }
}

fn trap_values(values: &mut Value) {
    match values {
        Value::String(text) => *text = trapped(text),
        Value::Array(items) => items.iter_mut().for_each(trap_values),
        Value::Object(map) => map.values_mut().for_each(trap_values),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Whether a file can bear on the objects that a chart renders.
fn is_input(file: &ChartFile) -> bool {
    !file.path.ends_with("templates/NOTES.txt") && !file.path.ends_with("README.md")
}

/// A copy of a chart, and values, that fail to render if they call `lookup`. None if nothing in them could.
pub(crate) fn trap(files: &[ChartFile], values: &Value) -> Result<Option<(TempDir, Value)>> {
    let mut trapped_values = values.clone();
    trap_values(&mut trapped_values);
    let inputs = Vec::from_iter(files.iter().filter(|file| is_input(file)));
    if trapped_values == *values && !inputs.iter().any(|file| file.text().is_some_and(mentions)) {
        return Ok(None);
    }
    let trap_file = |file: &ChartFile| match file.text() {
        Some(text) => ChartFile { path: file.path.clone(), content: trapped(text).into() },
        None => file.clone(),
    };
    Ok(Some((write_copy(&Vec::from_iter(inputs.into_iter().map(trap_file)))?, trapped_values)))
}

/// Points Helm at the session's cluster.
pub(crate) fn connect(helm: &mut Command, access: &Access) {
    for name in OVERRIDES {
        helm.env_remove(name);
    }
    if let Some(path) = &access.kubeconfig {
        helm.arg("--kubeconfig").arg(path);
    }
    if let Some(context) = &access.context {
        helm.arg(format!("--kube-context={context}"));
    }
}

/// Reads what `helm template --output-dir` has written, in the order in which Helm prints it: `crds/`, the manifests
/// in their install order, and the hooks.
pub(crate) fn read_output(folder: &Path) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            manifests.extend(Stream::read(&std::fs::read_to_string(entry.path())?)?.into_manifests());
        }
    }
    manifests.sort_by_cached_key(|manifest| {
        let (place, kind) = helm::install_order(text(&manifest.value, "/kind"));
        (is_template(manifest), helm::is_hook(&manifest.value), place, kind.to_owned())
    });
    Ok(manifests)
}

/// Whether it comes from a template, and not from `crds/`.
pub(crate) fn is_template(manifest: &Manifest) -> bool {
    manifest.source.as_ref().is_some_and(|source| source.contains("/templates/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_call_is_trapped_and_no_key_or_name_is() {
        for call in ["{{lookup a}}", "{{- if not (lookup\n a) }}", "{{ $a:=lookup a }}", "{{ a |lookup b }}"] {
            assert_eq!(trapped(call), call.replace("lookup", "nospace"));
        }
        for other in ["{{ .Values.lookup }}", "lookup: {{ $lookup }}", "{{ include \"a.lookup\" . }}", "a lookup fails"]
        {
            assert_eq!(trapped(other), other);
        }
    }
}
