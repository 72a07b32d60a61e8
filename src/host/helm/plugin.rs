//! What Helm reads from holdfast: the plugins' manifests, and an error that Helm 4 will show.

use serde_json::{Value, json};

use crate::manifest::to_yaml;

/// The name of both plugins.
pub(crate) const NAME: &str = "holdfast";
/// The first argument with which Helm starts `helm holdfast`.
pub(crate) const WRAPPER_ENTRY: &str = "helm-wrapper";
/// The first argument with which Helm 4 starts the post-renderer.
pub(crate) const POST_RENDERER_ENTRY: &str = "helm4-post-renderer";
/// The first argument with which Helm starts holdfast once it has installed the plugin's archive.
pub(crate) const INSTALL_ENTRY: &str = "helm-install-hook";
/// The same, once Helm 4 has uninstalled the post-renderer.
pub(crate) const DELETE_ENTRY: &str = "helm-delete-hook";
/// Helm 4 lets no two plugins have one name, whatever their types. So its `helm holdfast` has this after its name.
pub(crate) const COMMAND_SUFFIX: &str = "-command";
const SUMMARY: &str = "upgrade, install or template, with changes to immutable fields caught first";
/// The folder of plugins, inside the wrapper's, that only Helm 4 may see. Helm looks one level deep.
pub(crate) const HELM4_FOLDER: &str = "helm4";

/// The `plugin.yaml` of `helm holdfast`, in the legacy form that both versions read.
pub(crate) fn wrapper_manifest(program: &str) -> String {
    to_yaml(&json!({
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "usage": SUMMARY,
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "platformCommand": command(program, WRAPPER_ENTRY),
    }))
}

/// The `plugin.yaml` of Helm 4's post-renderer. Helm 3 loads no plugin at all from a folder that holds it.
fn post_renderer(program: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": command(program, POST_RENDERER_ENTRY)},
    })
}

pub(crate) fn post_renderer_manifest(program: &str) -> String {
    to_yaml(&post_renderer(program))
}

/// The `plugin.yaml` files of the post-renderer and of `helm holdfast`, for a folder that only Helm 4 reads. The second
/// goes when the first is uninstalled.
pub(crate) fn helm4_manifests(program: &str) -> [String; 2] {
    let mut first = post_renderer(program);
    let sibling = format!("${{HELM_PLUGIN_DIR}}{COMMAND_SUFFIX}/{program}");
    first["runtimeConfig"]["platformHooks"] = json!({"delete": [{"command": sibling, "args": [DELETE_ENTRY]}]});
    let second = json!({
        "apiVersion": "v1",
        "type": "cli/v1",
        "name": format!("{NAME}{COMMAND_SUFFIX}"),
        "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess",
        "config": {"usage": NAME, "shortHelp": SUMMARY, "longHelp": env!("CARGO_PKG_DESCRIPTION")},
        "runtimeConfig": {"platformCommand": command(program, WRAPPER_ENTRY)},
    });
    [first, second].map(|manifest| to_yaml(&manifest))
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
