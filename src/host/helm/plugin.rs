//! What Helm reads from holdfast: the plugins' manifests, and an error that Helm 4 will show.

use serde_json::{Value, json};

use crate::manifest::to_yaml;

/// The name of both plugins.
pub(crate) const NAME: &str = "holdfast";
/// The first argument with which Helm starts `helm holdfast`.
pub(crate) const WRAPPER_ENTRY: &str = "helm-wrapper";
/// The first argument with which Helm 4 starts the post-renderer.
pub(crate) const POST_RENDERER_ENTRY: &str = "helm4-post-renderer";
/// The folder of plugins, inside the wrapper's, that only Helm 4 may see. Helm looks one level deep.
pub(crate) const HELM4_FOLDER: &str = "helm4";

/// The `plugin.yaml` of `helm holdfast`, in the legacy form that both versions read.
pub(crate) fn wrapper_manifest(program: &str) -> String {
    to_yaml(&json!({
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "usage": "upgrade, install or template, with changes to immutable fields caught first",
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "platformCommand": command(program, WRAPPER_ENTRY),
    }))
}

/// The `plugin.yaml` of Helm 4's post-renderer. Helm 3 loads no plugin at all from a folder that holds it.
pub(crate) fn post_renderer_manifest(program: &str) -> String {
    to_yaml(&json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": command(program, POST_RENDERER_ENTRY)},
    }))
}

/// Helm splits a command at spaces and then expands it, so only a path below the variable is safe.
fn command(program: &str, entry: &str) -> Value {
    json!([{"command": format!("${{HELM_PLUGIN_DIR}}/{program}"), "args": [entry]}])
}

/// Printable lines as a YAML block scalar. Helm 4 drops a post-renderer's stderr, but quotes a document that is
/// no object in its own error, and applies nothing. Helm 3's `template` would print it and succeed.
pub(crate) fn as_helm4_error(lines: &str) -> String {
    // Neither may stand in YAML, and `printable` lets them pass.
    let lines = lines.replace(['\u{fffe}', '\u{ffff}', '\u{feff}'], "\u{fffd}");
    let body: String = lines.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
    format!("|-\n  holdfast stopped this run.\n\n{body}")
}
