//! The commands that replace objects while Flux keeps its hands off.

use super::kustomization::Kustomization;
use super::release::HelmRelease;
use super::{FluxFlags, request};
use crate::host::gitops::consents;
use crate::model::command::ShellCommand;
use crate::model::gitops::{self, Controller};
use crate::model::object::ObjectId;
use crate::run::Request;

/// The objects that one HelmRelease or Kustomization needs replaced.
pub(super) struct RecreationSteps {
    pub(super) objects: Vec<ObjectId>,
    pub(super) owner: ObjectId,
    /// The namespace of manifests that name none.
    pub(super) target_namespace: String,
    pub(super) is_remote: bool,
    /// Whether its manifest has `suspend: false`, which Flux would put back.
    pub(super) states_suspend: bool,
}

impl RecreationSteps {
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
    fn flux(&self, verb: &str, run: &Request) -> String {
        let id = &self.owner;
        if id.name.is_empty() {
            return format!("# Run `flux {verb}` on the Kustomization that applies the cluster's folder.");
        }
        let command = ShellCommand::new(&["flux", verb, &id.kind.to_lowercase(), &id.name]);
        let command = command.with_flag("-n", &id.namespace);
        // The target is the cluster that the release is installed in, which need not hold the HelmRelease.
        if self.is_remote { command.to_string() } else { run.target.cluster.aim(command).to_string() }
    }

    /// This command for the owner alone, against the cluster, and with no mode.
    fn judge(&self, flags: &FluxFlags, run: &Request) -> ShellCommand {
        let id = &self.owner;
        let name = match flags.shared.repo {
            Some(_) => Some(format!("{}/{}/{}", id.kind, id.namespace.as_deref().unwrap_or_default(), id.name)),
            None => flags.name.clone(),
        };
        let command = flags
            .shared
            .pass_on(ShellCommand::new(&["holdfast", "flux"]))
            .with_flag("--release", &flags.release)
            .with(flags.paths.iter().map(|path| path.display().to_string()))
            .with_flag("--chart", flags.chart.iter().map(|path| path.display()))
            .with_flag("--name", name)
            .with_switch("--commit-free-text", flags.commit_free_text)
            .with_flag("-n", &run.given.keys.namespace)
            .with_flag("--on-change", run.given.keys.on_change);
        run.pass_on(command, &consents(&self.objects, run))
    }

    fn recreate(&self, run: &Request) -> ShellCommand {
        let (applier, manager) = if gitops::is_helm_release(&self.owner) {
            ("helm4", request::MANAGER)
        } else {
            ("server", Controller::Kustomize.manager())
        };
        let manager = run.applier.field_manager.as_deref().unwrap_or(manager);
        let command = ShellCommand::new(&["holdfast", "recreate", "--on-change", "recreate"])
            .with(["-n", &self.target_namespace])
            .with(["--applier", applier, "--field-manager", manager, "--force-conflicts"]);
        run.pass_on(command, &consents(&self.objects, run))
    }
}

/// One commit carries the change of every owner, so all are suspended before it and resumed after it.
pub(super) fn commands(all: &[RecreationSteps], flags: &FluxFlags, run: &Request) -> Vec<String> {
    let all = Vec::from_iter(all.iter().filter(|recreation| !recreation.objects.is_empty()));
    let mut steps = Vec::new();
    if all.is_empty() {
        return steps;
    }
    if flags.reads_stdin() {
        steps.push("# Pipe the same manifests to each `holdfast flux`.".to_owned());
    }
    for RecreationSteps { owner, .. } in all.iter().filter(|recreation| recreation.states_suspend) {
        steps.push(format!("# First release {owner} without `suspend: false`, or Flux resumes it in the middle."));
    }
    steps.extend(all.iter().map(|recreation| recreation.flux("suspend", run)));
    for recreation in &all {
        steps.push(format!("{} --manifests | {} --yes", recreation.judge(flags, run), recreation.recreate(run)));
    }
    steps.extend(all.iter().map(|recreation| format!("{} --in-place", recreation.judge(flags, run))));
    steps.push("# Commit and push, and wait until Flux has fetched that commit and applied the new specs.".to_owned());
    steps.extend(all.iter().map(|recreation| recreation.flux("resume", run)));
    steps
}
