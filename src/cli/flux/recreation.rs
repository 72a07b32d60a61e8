//! The commands that replace objects while Flux keeps its hands off.

use std::path::PathBuf;

use clap::ValueEnum;

use super::Flags;
use crate::cli::args::Shared;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::release::HelmRelease;
use crate::kinds;
use crate::model::gitops::{self, Controller};
use crate::model::object::ObjectId;
use crate::model::words::shell_word;
use crate::policy::consent_flag;

/// The objects that one HelmRelease or Kustomization needs replaced.
pub(super) struct Recreation {
    pub(super) objects: Vec<ObjectId>,
    pub(super) owner: ObjectId,
    /// The namespace of manifests that name none.
    pub(super) target_namespace: String,
    pub(super) is_remote: bool,
    /// Whether its manifest has `suspend: false`, which Flux would put back.
    pub(super) states_suspend: bool,
}

impl Recreation {
    pub(super) fn of(release: &HelmRelease, objects: Vec<ObjectId>) -> Self {
        Self {
            objects,
            owner: release.object_id(),
            target_namespace: release.target_namespace().into(),
            is_remote: release.is_remote(),
            states_suspend: release.object["spec"]["suspend"] == false,
        }
    }

    pub(super) fn of_kustomization(kustomization: &Kustomization, objects: Vec<ObjectId>) -> Self {
        Self {
            objects,
            owner: kustomization.id.clone(),
            target_namespace: kustomization.id.namespace.clone().unwrap_or_default(),
            is_remote: false,
            states_suspend: kustomization.object["spec"]["suspend"] == false,
        }
    }

    /// `flux suspend` or `flux resume`.
    fn flux(&self, verb: &str, shared: &Shared) -> String {
        let id = &self.owner;
        if id.name.is_empty() {
            return format!("# Run `flux {verb}` on the Kustomization that applies the cluster's folder.");
        }
        // The flags name the cluster that the release is installed in, which need not hold the HelmRelease.
        let cluster = if self.is_remote { String::new() } else { cluster_flags(shared) };
        let namespace = flag("-n", id.namespace.as_deref());
        format!("flux {verb} {} {}{namespace}{cluster}", id.kind.to_lowercase(), shell_word(&id.name))
    }

    /// The flags that `holdfast flux` and `holdfast recreate` both get.
    fn common_flags(&self, shared: &Shared) -> String {
        let mut words = String::new();
        if shared.move_data {
            words += " --move-data";
        }
        for renamed in &shared.renamed {
            words += &flag("--renamed", Some(&format!("{}={}", renamed.old, renamed.new)));
        }
        for id in &self.objects {
            if kinds::holds_data(id) || shared.consent.iter().any(|consent| consent.covers(id)) {
                words += &format!(" {}", consent_flag(id));
            }
        }
        words += &as_given(shared, "--skip");
        for path in &shared.policy {
            words += &file("--policy", Some(path));
        }
        words + &cluster_flags(shared)
    }

    /// This command for the owner alone, against the cluster, and with no mode.
    fn judge(&self, flags: &Flags, shared: &Shared) -> String {
        let id = &self.owner;
        [
            "holdfast flux".to_owned(),
            flag("--release", flags.release.as_deref()),
            file("--repo", flags.repo.as_ref()) + &file("--path", flags.path.as_ref()),
            flags.paths.iter().map(|path| format!(" {}", shell_word(&path.to_string_lossy()))).collect(),
            file("--chart", flags.chart.as_ref()),
            match flags.repo {
                Some(_) => {
                    let namespace = id.namespace.as_deref().unwrap_or_default();
                    flag("--name", Some(&format!("{}/{namespace}/{}", id.kind, id.name)))
                }
                None => flag("--name", flags.name.as_deref()),
            },
            flags.api_versions.iter().map(|version| flag("--api-versions", Some(version))).collect(),
            if flags.commit_free_text { " --commit-free-text".to_owned() } else { String::new() },
            flag("-n", shared.namespace.as_deref()),
            flag("--on-change", word(shared.on_change).as_deref()),
            // The release may also drop what is not recreated.
            as_given(shared, "--consent"),
            self.common_flags(shared),
        ]
        .concat()
    }

    fn recreate(&self, shared: &Shared) -> String {
        let (applier, manager) = match gitops::is_helm_release(&self.owner) {
            true => ("--applier helm4 --field-manager", super::upgrade::MANAGER),
            false => ("--applier server --field-manager", Controller::Kustomize.manager()),
        };
        [
            "holdfast recreate --on-change recreate".to_owned(),
            flag("-n", Some(&self.target_namespace)),
            flag(applier, shared.field_manager.as_deref().or(Some(manager))),
            " --force-conflicts".to_owned(),
            flag("--old-volume", word(shared.old_volume).as_deref()),
            flag("--copy-image", shared.copy_image.as_deref()),
            if shared.clear_finalizers { " --clear-finalizers".to_owned() } else { String::new() },
            self.common_flags(shared),
        ]
        .concat()
    }
}

/// One commit carries the change of every owner, so all are suspended before it and resumed after it.
pub(super) fn commands(all: &[Recreation], flags: &Flags, shared: &Shared) -> Vec<String> {
    let all = Vec::from_iter(all.iter().filter(|recreation| !recreation.objects.is_empty()));
    let mut steps = Vec::new();
    if all.is_empty() {
        return steps;
    }
    if flags.reads_stdin() {
        steps.push("# Pipe the same manifests to each `holdfast flux`.".to_owned());
    }
    for Recreation { owner, .. } in all.iter().filter(|recreation| recreation.states_suspend) {
        steps.push(format!("# First release {owner} without `suspend: false`, or Flux resumes it in the middle."));
    }
    steps.extend(all.iter().map(|recreation| recreation.flux("suspend", shared)));
    for recreation in &all {
        steps.push(format!("{} --manifests | {} --yes", recreation.judge(flags, shared), recreation.recreate(shared)));
    }
    steps.extend(all.iter().map(|recreation| format!("{} --in-place", recreation.judge(flags, shared))));
    steps.push("# Commit and push, and wait until Flux has fetched that commit and applied the new specs.".to_owned());
    steps.extend(all.iter().map(|recreation| recreation.flux("resume", shared)));
    steps
}

/// Each use of a flag on the command line, with its value.
fn as_given(shared: &Shared, name: &str) -> String {
    let mut found = String::new();
    let mut words = shared.arguments.iter().flatten().map(String::as_str);
    while let Some(word) = words.next() {
        if word == name {
            found += &flag(name, words.next());
        } else if let Some((_, value)) = word.split_once('=').filter(|(key, _)| *key == name) {
            found += &flag(name, Some(value));
        }
    }
    found
}

fn cluster_flags(shared: &Shared) -> String {
    file("--kubeconfig", shared.kubeconfig.as_ref()) + &flag("--context", shared.context.as_deref())
}

/// A flag with a space before it, or nothing if it has no value.
fn flag(name: &str, value: Option<&str>) -> String {
    value.map(|value| format!(" {name} {}", shell_word(value))).unwrap_or_default()
}

fn file(name: &str, path: Option<&PathBuf>) -> String {
    flag(name, path.map(|path| path.to_string_lossy()).as_deref())
}

fn word(value: Option<impl ValueEnum>) -> Option<String> {
    Some(value?.to_possible_value()?.get_name().to_owned())
}
