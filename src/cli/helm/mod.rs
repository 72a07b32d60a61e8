//! Helm's two ways to run holdfast: as `helm holdfast`, and as a plain post-renderer.

mod again;
mod around;
mod crds;
mod handoff;
mod history;
mod hooks;
pub(super) mod install;
mod parent;
mod pending;
mod plain;
mod recreate;
mod render;
mod rollback;
mod uninstall;
mod values;
mod wrapper;

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;

use super::args::Shared;
use crate::host::helm_plugin::{POST_RENDERER_ENTRY, WRAPPER_ENTRY};
use parent::Parent;

// What holdfast takes under Helm. It has no commands there: Helm would take their output for the release.
#[derive(Debug, Parser)]
#[command(name = "holdfast", no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    recreating: super::deleting::Recreating,
}

/// Does the whole run if Helm started it, and gives the exit status.
pub(super) fn run_if_called_by_helm(arguments: &[OsString]) -> Option<Result<u8>> {
    let entry = arguments.first().and_then(|first| first.to_str());
    if entry == Some(WRAPPER_ENTRY) {
        return Some(wrapper::run(&arguments[1..]));
    }
    let is_plugin = entry == Some(POST_RENDERER_ENTRY);
    let arguments = &arguments[usize::from(is_plugin)..];
    if let Some(handed) = std::env::var_os(handoff::VARIABLE) {
        return Some(handoff::receive(&handed, is_plugin));
    }
    let parent = Parent::find();
    // A script between Helm and holdfast may run any command; only the filter is its post-renderer.
    let is_post_renderer = |parent: &Parent| parent.is_direct || Flags::try_parse_from(arguments).is_ok();
    (is_plugin || parent.as_ref().is_some_and(is_post_renderer)).then(|| plain::run(arguments, parent, is_plugin))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The Helm that runs a plugin, else the one on `PATH`.
fn helm_program() -> OsString {
    std::env::var_os("HELM_BIN").unwrap_or_else(|| "helm".into())
}
