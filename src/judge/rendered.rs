//! Picks the objects that will be applied out of a stream.

use serde_json::Value;

use super::CheckError;
use crate::manifest::Manifest;
use crate::model::helm;
use crate::model::object::{ObjectId, text};
use crate::model::path::FieldPath;
use crate::policy::Applier;
use crate::policy::annotated;
use crate::run::Request;

/// Annotations that a host adds for its own use and strips before applying.
const HOSTS_OWN: [&str; 5] = [
    "internal.config.kubernetes.io/",
    "config.k8s.io/id",
    "kustomize.config.k8s.io/id",
    "config.kubernetes.io/path",
    "config.kubernetes.io/index",
];

/// When an object is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ApplyPhase {
    /// A hook that runs first, with its weight.
    PreHook(i64),
    Main,
    PostHook(i64),
}

/// One object of the stream.
#[derive(Clone)]
pub(crate) struct Rendered<'a> {
    /// Its position among all manifests.
    pub(crate) index: usize,
    pub(crate) id: ObjectId,
    pub(crate) api_version: &'a str,
    pub(crate) manifest: &'a Value,
    pub(crate) source: Option<&'a str>,
    pub(crate) phase: ApplyPhase,
    /// Whether the operator lets it through unjudged and untouched.
    pub(crate) skipped: bool,
}

impl<'a> Rendered<'a> {
    /// With the id that the manifest states.
    pub(crate) fn new(index: usize, manifest: &'a Value, source: Option<&'a str>) -> Self {
        let (id, api_version) = (ObjectId::of(manifest), text(manifest, "/apiVersion"));
        Self { index, id, api_version, manifest, source, phase: ApplyPhase::Main, skipped: false }
    }
}

/// The objects to judge, and the hooks if Helm applies them.
pub(super) fn read<'a>(manifests: &'a [Manifest], run: &Request) -> Result<[Vec<Rendered<'a>>; 2], CheckError> {
    let by_helm = run.applier.knows_hooks;
    let (mut objects, mut hooks) = (Vec::new(), Vec::new());
    for (index, Manifest { value, source, line }) in manifests.iter().enumerate() {
        let rendered = Rendered::new(index, value, source.as_deref());
        if helm::is_hook(value) && (by_helm || run.applier.method.is_some_and(Applier::is_helm)) {
            // Helm reads no more of a hook than its annotations until it runs it.
            hooks.extend(identify(value).is_ok().then_some(rendered));
        // Helm knows nothing of local configuration, and applies it.
        } else if by_helm || !is_local(value) {
            let wrong = |problem: String| CheckError::Input { index, line: *line, problem };
            identify(value).and_then(|()| annotated(value)).map_err(wrong)?;
            objects.push(rendered);
        }
    }
    Ok([objects, hooks])
}

/// Whether the object configures a tool and is never applied.
pub(super) fn is_local(object: &Value) -> bool {
    let tools = ["holdfast/", "kustomize.config.k8s.io/", "kpt.dev/v1"];
    let local = &object["metadata"]["annotations"]["config.kubernetes.io/local-config"];
    (!local.is_null() && local != "false" && *local != false)
        || (tools.iter().any(|tool| text(object, "/apiVersion").starts_with(tool)) && object["kind"] != "ResourceGroup")
}

fn identify(object: &Value) -> Result<(), String> {
    if object["kind"].is_null() && ["Pulled", "Digest"].iter().any(|key| object[key].is_string()) {
        let why = "these are the `Pulled:` and `Digest:` lines that Helm prints for an OCI chart, and no manifest. \
                   Render a chart that `helm pull` has saved, or drop them with `sed '/^Pulled: /d; /^Digest: /d'`";
        return Err(why.to_owned());
    }
    let unnamed = object["metadata"]["name"].is_null() || object["metadata"]["name"] == "";
    let name = if unnamed && !object["metadata"]["generateName"].is_null() { "generateName" } else { "name" };
    let paths = [FieldPath::of(&["apiVersion"]), FieldPath::of(&["kind"]), FieldPath::of(&["metadata", name])];
    let namespace = FieldPath::of(&["metadata", "namespace"]);
    for path in paths.iter().chain([&namespace]) {
        match path.get(object).unwrap_or(&Value::Null) {
            Value::String(text) if !text.is_empty() => {}
            Value::Null | Value::String(_) if *path == namespace => {}
            Value::Null | Value::String(_) => return Err(format!("the object has no {path}")),
            _ => return Err(format!("{path} is not read as a string; put it in quotes")),
        }
    }
    Ok(())
}

/// Removes the annotations that never reach the server.
pub(super) fn strip_hosts_own(manifest: &mut Value) {
    let Some(annotations) = manifest.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) else {
        return;
    };
    let before = annotations.len();
    annotations.retain(|key, _| key != helm::FILENAME && !HOSTS_OWN.iter().any(|prefix| key.starts_with(prefix)));
    if annotations.is_empty() && before > 0 {
        FieldPath::of(&["metadata", "annotations"]).remove(manifest);
    }
}
