//! `holdfast install helm`: writes the plugin, with a copy of this program, into Helm's folder of plugins.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::plugin::{COMMAND_SUFFIX, HELM4_FOLDER, NAME, helm4_manifests, post_renderer_manifest, wrapper_manifest};
use crate::model::redact::printable;
use crate::model::words::shell_word;
use crate::policy::Applier;

pub(crate) fn run(helm4_only: bool) -> Result<u8> {
    let folders = plugin_folders()?;
    let plugin = folders.first().context("HELM_PLUGINS names no folder")?.join(NAME);
    install(&plugin, &folders, helm4_only)
}

/// Helm has unpacked the archive, which has a program for each platform. This makes it the plugin that this Helm needs.
pub(super) fn finish_archive() -> Result<u8> {
    install(
        &hooked_plugin()?,
        &plugin_folders()?,
        super::parent::ask_version(&super::helm_program())? == Applier::Helm4,
    )
}

/// Helm 4 has removed the post-renderer, and this program is that of the command beside it.
pub(super) fn remove_command() -> Result<u8> {
    fs::remove_dir_all(command_folder(&hooked_plugin()?))?;
    Ok(0)
}

/// The folder of the plugin whose hook Helm runs.
fn hooked_plugin() -> Result<PathBuf> {
    Ok(std::env::var_os("HELM_PLUGIN_DIR").context("only Helm runs this")?.into())
}

fn command_folder(plugin: &Path) -> PathBuf {
    plugin.with_file_name(format!("{NAME}{COMMAND_SUFFIX}"))
}

fn install(plugin: &Path, folders: &[PathBuf], helm4_only: bool) -> Result<u8> {
    write(plugin, helm4_only).with_context(|| format!("cannot write the plugin to {}", plugin.display()))?;
    let mut lines = vec![format!("Installed the plugin in {}.", plugin.display()), String::new()];
    if helm4_only {
        lines.push("With Helm 4:  helm holdfast upgrade RELEASE CHART".to_owned());
        lines.push("         or:  helm upgrade RELEASE CHART --post-renderer holdfast".to_owned());
        lines.push("Helm 3 now loads no plugin from that folder. `holdfast install helm` undoes that.".to_owned());
    } else {
        let own = plugin.join(HELM4_FOLDER);
        let list = std::env::join_paths(folders.iter().filter(|folder| **folder != own).chain([&own]))?;
        lines.push("With Helm 3 or 4:  helm holdfast upgrade RELEASE CHART".to_owned());
        lines.push(String::new());
        lines.push("For `--post-renderer holdfast`, Helm 3 needs only holdfast on PATH.".to_owned());
        lines.push("If you use Helm 4 alone, run this again with --helm4-only.".to_owned());
        lines.push("If you use both, give Helm 4 this. Helm 3 must not see it, as it would load no plugin:".to_owned());
        lines.push(format!("  export HELM_PLUGINS={}", shell_word(&list.to_string_lossy())));
    }
    crate::console::succeed(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

fn plugin_folders() -> Result<Vec<PathBuf>> {
    let asked = Command::new(super::helm_program())
        .args(["env", "HELM_PLUGINS"])
        .output()
        .context("cannot run helm; put it on PATH, or name it in HELM_BIN")?;
    ensure!(asked.status.success(), "`helm env` failed: {}", String::from_utf8_lossy(&asked.stderr).trim_end());
    let list = String::from_utf8(asked.stdout).context("Helm's folder of plugins is not UTF-8")?;
    let folders = std::env::split_paths(list.trim_end_matches(['\r', '\n']));
    Ok(folders.filter(|folder| !folder.as_os_str().is_empty()).map(std::path::absolute).collect::<Result<_, _>>()?)
}

fn write(plugin: &Path, helm4_only: bool) -> Result<()> {
    let program = format!("{NAME}{}", std::env::consts::EXE_SUFFIX);
    let inner = plugin.join(HELM4_FOLDER).join(NAME);
    fs::create_dir_all(&inner)?;
    let sibling = command_folder(plugin);
    if helm4_only {
        fs::create_dir_all(&sibling)?;
        copy_program(&sibling, &program)?;
    }
    copy_program(plugin, &program)?;
    fs::write(inner.join("plugin.yaml"), post_renderer_manifest(&format!("../../{program}")))?;
    if !helm4_only {
        if sibling.exists() {
            fs::remove_dir_all(sibling)?;
        }
        return Ok(fs::write(plugin.join("plugin.yaml"), wrapper_manifest(&program))?);
    }
    for (folder, manifest) in [plugin, &sibling].into_iter().zip(helm4_manifests(&program)) {
        fs::write(folder.join("plugin.yaml"), manifest)?;
    }
    Ok(())
}

/// The old copy may be running, and may be this very program, so it is replaced and not written to.
fn copy_program(folder: &Path, program: &str) -> Result<()> {
    let staged = folder.join(format!(".{program}.{}", std::process::id()));
    fs::copy(std::env::current_exe()?, &staged)?;
    Ok(fs::rename(&staged, folder.join(program))?)
}
