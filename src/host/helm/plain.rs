//! `--post-renderer holdfast`: learns the target from Helm's process, and gets diagnostics past Helm to the user.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use super::again::HelmCommand;
use super::parent::{Parent, ask_version};
use super::plugin::as_helm4_error;
use super::render::{self, PostRendered, render};
use super::{FlagReader, HelmFlags, hooks};
use crate::console;
use crate::input;
use crate::policy::Applier;
use crate::report::Rerun;

/// `is_plugin` says that holdfast's own Helm 4 plugin started this process.
pub(super) fn run(arguments: &[OsString], parent: Option<Parent>, is_plugin: bool, reader: FlagReader) -> Result<u8> {
    let helm = match &parent {
        _ if is_plugin => Applier::Helm4,
        // Helm 4 sets this for any post-renderer, but Helm 3 inherits it when a plugin runs Helm.
        Some(parent) if std::env::var_os("HELM_PLUGIN_DIR").is_some() => {
            ask_version(parent.program.as_ref().context("cannot find Helm's program to ask its version")?.as_os_str())?
        }
        _ => Applier::Helm3,
    };
    let invocation = parent.as_ref().and_then(|parent| parent.invocation.as_ref());
    let rendered = PostRendered::catching(false, || {
        let text = input::stdin()?;
        let HelmFlags { given, operator } = (reader.read)(arguments)?;
        ensure!(operator.approved_digest().is_none(), "a post-renderer has no plan to approve; run `helm holdfast`");
        let again = parent.as_ref().and_then(Parent::command);
        let hooks = match again.as_ref().zip(invocation) {
            _ if helm == Applier::Helm4 => Ok(Some(String::new())),
            Some((again, invocation)) => hooks::of_parent(again, invocation),
            None => Ok(None),
        };
        let mut session = render::open(&given, helm, invocation, again.map(HelmCommand::into_renderer))?;
        session.style.colour = false;
        session.style.rerun = Rerun::PostRenderer;
        render(session, invocation, &text, hooks, |_, _| {})
    });
    let PostRendered { status, manifests, diagnostics } = rendered;
    let helm4_reads_stdout = is_plugin || (helm == Applier::Helm4 && parent.as_ref().is_some_and(|p| p.is_direct));
    if manifests.is_none() && helm4_reads_stdout {
        return crate::console::succeed(&as_helm4_error(&diagnostics));
    }
    match &parent {
        // Helm 3 quotes the stderr of a post-renderer that fails. In every other case Helm drops it.
        Some(parent) if manifests.is_some() || helm == Applier::Helm4 => parent.ends_with(&diagnostics),
        _ => console::tell(&diagnostics),
    }
    console::print(&manifests.unwrap_or_default())?;
    Ok(status)
}
