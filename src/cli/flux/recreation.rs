//! The commands that replace objects while Flux keeps its hands off.

use std::path::PathBuf;

use clap::ValueEnum;

use super::Flags;
use crate::cli::args::Shared;
use crate::host::flux::release::HelmRelease;
use crate::kinds;
use crate::model::gitops::{self, Controller};
use crate::model::object::ObjectId;
use crate::model::words::shell_word;
use crate::policy::consent_flag;

/// The HelmRelease or Kustomization that applies the objects.
pub(super) struct Owner {
    pub(super) id: ObjectId,
    /// The namespace of manifests that name none.
    pub(super) target_namespace: String,
    pub(super) is_remote: bool,
}

impl Owner {
    pub(super) fn of(release: &HelmRelease) -> Self {
        Self {
            id: release.object_id(),
            target_namespace: release.target_namespace().into(),
            is_remote: release.is_remote(),
        }
    }
}

pub(super) fn commands(objects: &[ObjectId], owner: &Owner, flags: &Flags, shared: &Shared) -> Vec<String> {
    if objects.is_empty() {
        return Vec::new();
    }
    let flag =
        |name: &str, value: Option<&str>| value.map(|v| format!(" {name} {}", shell_word(v))).unwrap_or_default();
    let file = |name: &str, path: &Option<PathBuf>| flag(name, path.as_ref().map(|p| p.to_string_lossy()).as_deref());
    let cluster = file("--kubeconfig", &shared.kubeconfig) + &flag("--context", shared.context.as_deref());
    let is_named = |id: &&ObjectId| kinds::holds_data(id) || shared.consent.iter().any(|own| own.covers(id));
    let consents = String::from_iter(objects.iter().filter(is_named).map(|id| format!(" {}", consent_flag(id))));
    let renames = shared.renamed.iter().map(|own| flag("--renamed", Some(&format!("{}={}", own.old, own.new))));
    let moves = String::from_iter(shared.move_data.then(|| " --move-data".to_owned()).into_iter().chain(renames));
    let policies = String::from_iter(shared.policy.iter().map(|path| file("--policy", &Some(path.clone()))));
    let common = format!("{moves}{consents}{policies}{cluster}");

    let (id, namespace) = (&owner.id, owner.id.namespace.as_deref().unwrap_or_default());
    let this = [
        "holdfast flux".to_owned(),
        flag("--release", flags.release.as_deref()),
        file("--repo", &flags.repo) + &file("--path", &flags.path),
        flags.paths.iter().map(|path| format!(" {}", shell_word(&path.to_string_lossy()))).collect(),
        file("--chart", &flags.chart),
        match flags.repo {
            Some(_) => flag("--name", Some(&format!("{}/{namespace}/{}", id.kind, id.name))),
            None => flag("--name", flags.name.as_deref()),
        },
        flags.api_versions.iter().map(|version| flag("--api-versions", Some(version))).collect(),
        flag("-n", shared.namespace.as_deref()),
        flag("--on-change", word(shared.on_change).as_deref()),
        common.clone(),
    ]
    .concat();
    let (applier, manager) = match gitops::is_helm_release(id) {
        true => ("--applier helm4 --field-manager", super::upgrade::MANAGER),
        false => ("--applier server --field-manager", Controller::Kustomize.manager()),
    };
    let recreate = [
        flag("holdfast recreate --on-change recreate -n", Some(&owner.target_namespace)),
        flag(applier, shared.field_manager.as_deref().or(Some(manager))),
        " --force-conflicts".to_owned(),
        flag("--old-volume", word(shared.old_volume).as_deref()),
        flag("--copy-image", shared.copy_image.as_deref()),
        if shared.clear_finalizers { " --clear-finalizers".to_owned() } else { String::new() },
        common,
    ]
    .concat();
    // The flags name the cluster that the release is installed in, which need not hold the HelmRelease.
    let home = if owner.is_remote { "" } else { &cluster };
    let object = format!("{} {} -n {}{home}", id.kind.to_lowercase(), shell_word(&id.name), shell_word(namespace));
    let mut steps = vec![
        format!("flux suspend {object}"),
        format!("{this} --manifests |{recreate} --yes"),
        format!("{this} --in-place"),
        format!("# Commit and push, and wait until the cluster has the new {}.", id.kind),
        format!("flux resume {object}"),
    ];
    if flags.reads_stdin() {
        steps.insert(0, "# Pipe the same manifests to each `holdfast flux`.".to_owned());
    }
    steps
}

fn word(value: Option<impl ValueEnum>) -> Option<String> {
    Some(value?.to_possible_value()?.get_name().to_owned())
}
