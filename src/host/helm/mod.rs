//! Helm's two ways to run holdfast: as `helm holdfast`, and as a plain post-renderer.

mod again;
mod around;
mod command_line;
mod consent;
mod crds;
mod handoff;
mod history;
mod hooks;
pub(crate) mod install;
mod parent;
mod pending;
mod plain;
mod plugin;
mod recreate;
mod render;
pub(super) mod request;
mod rollback;
mod uninstall;
mod values;
mod wrapper;

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::Result;

use crate::model::status::FAILED;
use crate::recreation::operator::Operator;
use crate::run::GivenFlags;
use parent::Parent;
use plugin::{DELETE_ENTRY, INSTALL_ENTRY, POST_RENDERER_ENTRY, WRAPPER_ENTRY};

/// What holdfast's own flags say under Helm.
pub(crate) struct HelmFlags {
    pub(crate) given: GivenFlags,
    pub(crate) operator: Operator,
}

/// The definition of those flags. They come among Helm's, so only this host can pick them out.
#[derive(Clone, Copy)]
pub(crate) struct FlagReader {
    pub(crate) definition: fn() -> clap::Command,
    pub(crate) read: fn(&[OsString]) -> Result<HelmFlags>,
}

impl FlagReader {
    fn read_words(self, words: &[String]) -> Result<HelmFlags> {
        (self.read)(&Vec::from_iter(words.iter().map(OsString::from)))
    }
}

/// Does the whole run if Helm started it, and gives the exit status.
pub(crate) fn run_if_called_by_helm(arguments: &[OsString], reader: FlagReader) -> Option<Result<u8>> {
    let entry = arguments.first().and_then(|first| first.to_str());
    match entry {
        Some(WRAPPER_ENTRY) => return Some(wrapper::run(&arguments[1..], reader)),
        Some(INSTALL_ENTRY) => return Some(install::finish_archive()),
        Some(DELETE_ENTRY) => return Some(install::remove_command()),
        Some(_) | None => {}
    }
    let is_plugin = entry == Some(POST_RENDERER_ENTRY);
    let arguments = &arguments[usize::from(is_plugin)..];
    if let Some(handed) = std::env::var_os(handoff::VARIABLE) {
        return Some(handoff::receive(&handed, is_plugin, reader));
    }
    let parent = Parent::find();
    // A script between Helm and holdfast may run any command; only the filter is its post-renderer.
    let is_post_renderer = parent.as_ref().is_some_and(|parent| parent.is_direct || (reader.read)(arguments).is_ok());
    if is_plugin || is_post_renderer { Some(plain::run(arguments, parent, is_plugin, reader)) } else { None }
}

/// The status of a Helm that has ended. One that a signal has killed has failed.
fn status_of(ended: ExitStatus) -> u8 {
    ended.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(FAILED)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The Helm that runs a plugin, else the one on `PATH`.
fn helm_program() -> OsString {
    std::env::var_os("HELM_BIN").unwrap_or_else(|| "helm".into())
}
